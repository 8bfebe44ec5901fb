"""The reduction of a home's daily reads to four contrasts, two for heating and two for cooling.

A contrast is a weighted sum of the reads whose weights sum to 0 in every month. It is therefore unaffected by
anything that drifts with the seasons, and is treated as independent of the monthly sums. The weights are the
deviations from their monthly mean of the heating and cooling degrees, and of their derivatives in the balance
point. The same weights applied to the basis functions give the contrast's expected value, so it joins the
home's bills as one more row of its regression.
"""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.seasonal.reads.daily_grid import (
    DAYS_PER_WEEK,
    DailyGrid,
    fit_weighted_regressions,
    iter_daily_grids,
)
from recs_desktop.models.weather_response import weather_basis
from recs_desktop.models.weather_response.weather_basis import WeatherBasis
from recs_desktop.schema.bills import Bills

CONTRAST_COUNT = 4
# Each iteration downweights outlier days, such as holidays away, as Student's t would.
REWEIGHTING_COUNT, OUTLIER_DEGREES_OF_FREEDOM = 2, 4
# As a fraction of the mean read. It keeps the covariance positive if the reads have no noise.
MIN_READ_SD = 0.02


def compute_contrasts(reads: Bills, basis: WeatherBasis) -> FloatArray:
    """Return the contrasts (homes, contrasts, basis functions + 1), whitened to unit covariance.

    The last column is the contrast of the reads. The others, times the home's annual total, are those of the
    basis functions. All are 0 for a home with no row in `reads`.
    """
    contrasts = np.zeros((reads.home_count, CONTRAST_COUNT, weather_basis.BASIS_COUNT + 1))
    for grid in iter_daily_grids(reads):
        contrasts[grid.home_indices] = _compute_grid_contrasts(grid, basis)
    return contrasts


def _compute_grid_contrasts(grid: DailyGrid, basis: WeatherBasis) -> FloatArray:
    daily_basis = basis.get_daily_values(grid.home_indices, grid.days)
    knot_weights = weather_basis.compute_knot_weights(np.zeros(1, np.float32), 2)[:, 0]
    regressor_weights = np.zeros((CONTRAST_COUNT, weather_basis.BASIS_COUNT), np.float32)
    regressor_weights[:2, weather_basis.HEATING] = regressor_weights[2:, weather_basis.COOLING] = knot_weights
    regressors = np.tensordot(regressor_weights, daily_basis, (1, 2))
    weights = grid.weights
    for iteration in range(REWEIGHTING_COUNT + 1):
        deviations = grid.center_by_month(regressors, weights)
        response = grid.center_by_month(grid.adjusted_use, weights)
        residuals = fit_weighted_regressions(deviations, response, weights)[1]
        if iteration < REWEIGHTING_COUNT:
            weights = _compute_robust_weights(grid, residuals)
    # (homes, contrasts, days), each with a norm of 1
    coefficients = (deviations * weights).swapaxes(0, 1)
    coefficients /= np.linalg.norm(coefficients, axis=-1, keepdims=True) + 1e-20

    basis_contrasts = (coefficients @ daily_basis) / grid.mean_use[:, None, None]
    basis_contrasts[..., weather_basis.BASE_LOAD] = 0.0
    columns = np.concatenate([basis_contrasts, coefficients @ response[..., None]], axis=-1)
    covariance = _estimate_noise_covariance(coefficients * residuals[:, None])
    return np.linalg.solve(np.linalg.cholesky(covariance), columns)


def _compute_robust_weights(grid: DailyGrid, residuals: FloatArray) -> FloatArray:
    """Return `grid.weights`, reduced on the days whose `residuals` are large for their home."""
    scaled = abs(residuals) * np.sqrt(grid.weights)
    mean_absolute = scaled.sum(axis=1, keepdims=True) / grid.is_observed.sum(axis=1, keepdims=True)
    return grid.weights / (1 + (scaled / (mean_absolute + 1e-6)) ** 2 / OUTLIER_DEGREES_OF_FREEDOM)


def _estimate_noise_covariance(scores: FloatArray) -> FloatArray:
    """Return the Newey-West covariance of the sums over the days of `scores` (homes, contrasts, days).

    Its Bartlett kernel spans a week, so it allows for each home's own autocorrelation and unequal variances.
    """
    padded = np.pad(scores.astype(float), ((0, 0), (0, 0), (DAYS_PER_WEEK, DAYS_PER_WEEK)))
    cumulative = padded.cumsum(axis=-1)
    weekly_sums = cumulative[..., DAYS_PER_WEEK:] - cumulative[..., :-DAYS_PER_WEEK]
    return weekly_sums @ weekly_sums.mT / DAYS_PER_WEEK + MIN_READ_SD**2 * np.eye(CONTRAST_COUNT)
