"""Each end use's total on every day of the study year.

The point estimates are the load profiles' sums, raked so that each end use's days add up to its months, and
each day's end uses add up to that day's use. The draws add the months' uncertainty and each day's own error.
"""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.calendar import get_month_boundaries
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.seasonal.day_coverage import compute_day_coverage, find_weighted_users
from recs_desktop.estimation.seasonal.load_profiles import get_load_profiles
from recs_desktop.estimation.seasonal.periods import (
    MONTH_ERROR_SHARE,
    PeriodTotals,
    build_home_value_function,
    compute_fractions,
    compute_monthly_totals,
    rake_to_margins,
    sum_period_use,
)
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.schema.fuel_dataset import FuelDataset

# The variation within a month depends little on the parameters, so a few draws of it suffice.
PROFILE_DRAWS = 8
# The profiles of about 10,000 homes, in about 100 MB. Those of a larger survey are recomputed in each pass.
CACHED_BATCH_COUNT = 44
# The standard deviations of an end use's deviation from its load shape on one day, as fractions of that
# day's use and of an average day's.
DAY_ERROR_SHARE = 0.06
AVERAGE_DAY_ERROR_SHARE = 0.04
# The relative standard deviation of the error in the use of all homes on a day that was not read, which
# weekends, holidays, wind and sunshine cause.
UNREAD_DAY_ERROR_SHARE = 0.06


def has_daily_weather(dataset: FuelDataset) -> bool:
    """Whether the homes' temperatures are daily records, and not interpolated from monthly means."""
    weather = dataset.weather
    return weather is not None and not weather.daily_sd[weather.station_by_home].any()


def compute_mean_temperatures(dataset: FuelDataset, year: int) -> FloatArray:
    """Return the weighted mean temperature of the users of the fuel on each day of `year`, in °F."""
    weather = dataset.weather
    assert weather is not None
    weights = dataset.design.weights * find_weighted_users(dataset)
    station_weights = np.bincount(weather.station_by_home, weights, len(weather.stations))
    boundaries = get_month_boundaries(year) - weather.first_day
    return station_weights @ weather.temperatures[:, boundaries[0] : boundaries[-1]] / weights.sum()


def compute_daily_totals(fit: Fit, rule: ReconciliationRule, *, progress: Progress = SILENT) -> PeriodTotals:
    """Return each end use's totals for the days of the study year. The dataset must have dated bills."""
    month_boundaries = get_month_boundaries(get_load_profiles(fit).year)
    boundaries = np.arange(month_boundaries[0], month_boundaries[-1] + 1)
    month_starts = month_boundaries[:-1] - month_boundaries[0]
    month_lengths = np.diff(month_boundaries)
    monthly_draws = compute_monthly_totals(fit, rule, progress=progress).draws
    profile_draws = sum_period_use(fit, fit.thin_draws(PROFILE_DRAWS), boundaries, progress)

    estimates = np.hstack(
        [
            rake_to_margins(days, month_totals, days.sum(axis=0))
            for days, month_totals in zip(
                np.split(profile_draws.mean(axis=0), month_starts[1:], axis=1),
                monthly_draws.mean(axis=0).T,
                strict=True,
            )
        ]
    )
    profile_months = np.add.reduceat(profile_draws, month_starts, axis=-1)
    fractions = compute_fractions(profile_draws, profile_months.repeat(month_lengths, axis=-1))
    profile_indices = np.arange(len(monthly_draws)) % len(profile_draws)
    errors = monthly_draws.repeat(month_lengths, axis=-1) * fractions[profile_indices]

    rng = np.random.default_rng(fit.settings.seed)
    average_day = estimates.mean(axis=1, keepdims=True)
    shape_sds = np.hypot(DAY_ERROR_SHARE * estimates, AVERAGE_DAY_ERROR_SHARE * average_day)
    errors += shape_sds * rng.standard_normal(errors.shape)
    errors -= errors.mean(axis=0)

    # The bills determine the sum of the end uses better than any one, so the errors are conditioned on it.
    total_errors = profile_draws.sum(axis=1)[profile_indices]
    total_errors += _compute_total_sds(fit.model.dataset, estimates) * rng.standard_normal(total_errors.shape)
    total_errors -= total_errors.mean(axis=0)
    variances = errors.var(axis=0)
    errors += (total_errors - errors.sum(axis=1))[:, None] * compute_fractions(
        variances, variances.sum(axis=0)
    )

    posterior_means = {name: values.mean(axis=0, keepdims=True) for name, values in fit.pooled_draws.items()}
    return PeriodTotals(
        estimates + errors, build_home_value_function(fit, posterior_means, boundaries, CACHED_BATCH_COUNT)
    )


def _compute_total_sds(dataset: FuelDataset, estimates: FloatArray) -> FloatArray:
    """Return the sd (days,) of the error in the sum of `estimates` (end uses, days), given the parameters."""
    coverage = compute_day_coverage(dataset)
    unread_error = UNREAD_DAY_ERROR_SHARE * (1 - coverage.read_shares)
    unbilled_error = MONTH_ERROR_SHARE * (1 - coverage.billed_shares)
    return estimates.sum(axis=0) * np.hypot(unread_error, unbilled_error)
