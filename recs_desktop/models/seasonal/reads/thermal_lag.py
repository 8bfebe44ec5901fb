"""Each home's thermal lag, estimated from its daily reads by empirical Bayes before Model V is fitted."""

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.seasonal.reads.daily_grid import (
    DailyGrid,
    fit_weighted_regressions,
    iter_daily_grids,
)
from recs_desktop.models.weather_response.weather_basis import (
    SOFTPLUS_SCALE,
    apply_lag,
    compute_degrees,
)
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.weather import Weather

CANDIDATE_LAGS = np.array([0.0, 0.4, 1.0, 2.0, 3.0, 4.5])
"""In days."""
LEAD_IN_DAYS = 30
# The regressors, each a mode and the offset of its balance point in °F. Two let heating start elsewhere.
REGRESSOR_OFFSETS = ((0, -5.0), (0, 5.0), (1, 0.0))
# Daily residuals are autocorrelated, so a read counts as this fraction of an independent one.
EFFECTIVE_READ_FRACTION = 0.15
EM_ITERATIONS = 30


def estimate_thermal_lags(reads: Bills, weather: Weather, balance_points: FloatArray) -> FloatArray:
    """Return each home's lag (homes,): the entry of `CANDIDATE_LAGS` nearest to its posterior mean.

    The survey's distribution of lags is estimated by expectation maximisation. A home with no row in `reads`
    takes that distribution's mean, and a home whose use hardly follows the weather stays near it.
    """
    log_likelihoods = np.concatenate(
        [_compute_log_likelihoods(grid, weather, balance_points) for grid in iter_daily_grids(reads)]
    )
    prior = np.full(len(CANDIDATE_LAGS), 1 / len(CANDIDATE_LAGS))
    for _ in range(EM_ITERATIONS):
        posteriors = scipy.special.softmax(log_likelihoods + np.log(prior), axis=1)
        # One more home, spread over the candidates, keeps each of them possible.
        prior = (posteriors.sum(axis=0) + 1 / len(prior)) / (len(posteriors) + 1)
    means = np.full(reads.home_count, prior @ CANDIDATE_LAGS)
    means[reads.bill_counts > 0] = posteriors @ CANDIDATE_LAGS
    return CANDIDATE_LAGS[abs(means[:, None] - CANDIDATE_LAGS).argmin(axis=1)]


def _compute_log_likelihoods(grid: DailyGrid, weather: Weather, balance_points: FloatArray) -> FloatArray:
    """Return the profile log likelihoods (homes, lags) of regressions within months."""
    stations, station_rows = np.unique(weather.station_by_home[grid.home_indices], return_inverse=True)
    end = grid.days[-1] + 1 - weather.first_day
    temperatures = weather.temperatures[stations, max(end - len(grid.days) - LEAD_IN_DAYS, 0) : end]
    lagged = apply_lag(temperatures, CANDIDATE_LAGS[:, None])[..., -len(grid.days) :].astype(np.float32)
    degrees = [
        compute_degrees(lagged, mode, float(balance_points[mode] + offset), SOFTPLUS_SCALE)
        for mode, offset in REGRESSOR_OFFSETS
    ]
    response = grid.center_by_month(grid.adjusted_use, grid.weights)
    sums_of_squares = []
    for regressors in np.stack(degrees, axis=1):
        centered = grid.center_by_month(regressors[:, station_rows], grid.weights)
        residuals = fit_weighted_regressions(centered, response, grid.weights)[1]
        sums_of_squares.append(np.vecdot(residuals * grid.weights, residuals))
    effective_counts = EFFECTIVE_READ_FRACTION * grid.is_observed.sum(axis=1, keepdims=True)
    return -effective_counts / 2 * np.log(np.transpose(sums_of_squares).astype(float) + 1e-6)
