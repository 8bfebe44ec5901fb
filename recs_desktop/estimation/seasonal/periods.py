"""Totals for each month, and for a year of normal weather, from any fit that has `LoadProfiles`.

Both are computed as fractions of each end use's annual total, for each draw, and then multiplied by the draws
of the national totals. The months therefore sum to those totals and inherit all of their uncertainty.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, LazyArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import get_month_boundaries
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.allocation import compute_allocation, select_reconciled_draws
from recs_desktop.estimation.home_selection import draw_subsample, find_fuel_users, is_fuel_user
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.estimation.seasonal.day_coverage import compute_read_share
from recs_desktop.estimation.seasonal.load_profiles import MAX_HOMES_PER_CALL, get_load_profiles
from recs_desktop.estimation.seasonal.period_use import PeriodUse
from recs_desktop.inference.fit import Fit, select_draw_indices
from recs_desktop.models.model import ParameterDraws, ReconciliationRule
from recs_desktop.schema.design import SurveyDesign
from recs_desktop.schema.fuel_dataset import FuelDataset

# The fractions vary much less than the totals, so this many draws of the totals share one draw of them.
FRACTION_THINNING = 2
# The monthly values of individual homes are used only for the sampling variance.
HOME_DRAWS = 4
FULL_SAMPLE_DRAWS, SUBSAMPLE_SIZE = 3, 400
# Bills do not identify an end use's deviations from its load shape, such as holidays or thermal lag. These
# are their standard deviations, as fractions of the month's use and of an average month's use.
MONTH_ERROR_SHARE = 0.05
AVERAGE_MONTH_ERROR_SHARE = 0.03
# The limit on aggregates × periods in one pass over the homes, which bounds the memory of results by day.
MAX_COLUMNS_PER_PASS = 2000
RAKING_ITERATIONS = 100

UseFunction = Callable[[ParameterDraws, IndexArray], Iterator[PeriodUse]]
"""Maps draws and home indices to their use, as the methods of `LoadProfiles` do."""
HomeValueFunction = Callable[[FloatArray, IndexArray], FloatArray]
"""Maps a membership matrix (aggregates, end uses) and home indices to (homes, aggregates × periods)."""


@dataclass(frozen=True, eq=False)
class PeriodTotals:
    draws: FloatArray
    """(draws, end uses, periods): weighted totals."""
    compute_home_values: HomeValueFunction

    def summarize_aggregates(
        self, membership: FloatArray, design: SurveyDesign, can_be_negative: bool | None, progress: Progress
    ) -> dict[str, FloatArray]:
        """Return `summarize_draws` for each row of `membership` and each period, which varies fastest."""
        parts = []
        for chunk in iter_chunks(len(membership), self.draws.shape[-1], MAX_COLUMNS_PER_PASS):
            progress.report("Sampling errors", chunk.start / len(membership))
            home_values = LazyArray(len(design.weights), partial(self.compute_home_values, membership[chunk]))
            variance = design.compute_total_variance(home_values)
            draws = (membership[chunk] @ self.draws).reshape(len(self.draws), -1)
            parts.append(summarize_draws(draws, variance, "both", can_be_negative, design.degrees_of_freedom))
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _sum_use(
    iter_use: UseFunction,
    draws: ParameterDraws,
    home_indices: IndexArray,
    weights: FloatArray,
    period_count: int,
    progress: Progress,
) -> FloatArray:
    """Return the totals (draws, end uses, periods) of `home_indices` under their `weights`."""
    totals = np.zeros((*draws["beta"].shape, period_count))
    for chunk in iter_chunks(len(home_indices), 1, MAX_HOMES_PER_CALL):
        for use in iter_use(draws, home_indices[chunk]):
            progress.report("End uses through the year", chunk.start / len(home_indices))
            totals[use.draw_slice] += use.sum_homes(weights[chunk])
    return totals


def _estimate_use(
    dataset: FuelDataset, iter_use: UseFunction, draws: ParameterDraws, period_count: int, progress: Progress
) -> FloatArray:
    """Return the weighted use (draws, end uses, periods) of all homes.

    In a large survey this is a difference estimator: every home counts under a few of the draws, and a
    weighted subsample gives each draw's deviation from their mean.
    """
    user_indices = find_fuel_users(dataset)
    weights = dataset.design.weights[user_indices]
    draw_count = len(draws["beta"])
    if np.count_nonzero(weights) <= 2 * SUBSAMPLE_SIZE or draw_count <= FULL_SAMPLE_DRAWS:
        return _sum_use(iter_use, draws, user_indices, weights, period_count, progress)
    indices = select_draw_indices(draw_count, FULL_SAMPLE_DRAWS)
    few_draws = {name: values[indices] for name, values in draws.items()}
    full_totals = _sum_use(iter_use, few_draws, user_indices, weights, period_count, progress)
    subsample = draw_subsample(dataset, user_indices[weights > 0], SUBSAMPLE_SIZE)
    totals = _sum_use(iter_use, draws, *subsample, period_count, progress)
    return (totals + (full_totals - totals[indices]).mean(axis=0)).clip(0)


def sum_period_use(fit: Fit, draws: ParameterDraws, boundaries: IndexArray, progress: Progress) -> FloatArray:
    """Return the weighted use (draws, end uses, periods) in the periods between `boundaries`."""
    iter_use = partial(get_load_profiles(fit).iter_period_use, boundaries=boundaries)
    return _estimate_use(fit.model.dataset, iter_use, draws, len(boundaries) - 1, progress)


def build_home_value_function(
    fit: Fit, draws: ParameterDraws, boundaries: IndexArray, cached_batch_count: int = 0
) -> HomeValueFunction:
    """Return a function for each home's mean use over `draws`, in the periods between `boundaries`.

    It retains the profiles of up to `cached_batch_count` batches of homes for its later passes.
    """
    profiles = get_load_profiles(fit)

    @lru_cache(cached_batch_count)
    def list_use(home_indices: tuple[int, ...]) -> list[PeriodUse]:
        return list(profiles.iter_period_use(draws, np.array(home_indices), boundaries))

    def compute_home_values(membership: FloatArray, home_indices: IndexArray) -> FloatArray:
        values = np.zeros((len(home_indices), len(membership), len(boundaries) - 1))
        user_rows = np.flatnonzero(is_fuel_user(fit.model.dataset.home_statuses[home_indices]))
        for chunk in iter_chunks(len(user_rows), 1, MAX_HOMES_PER_CALL):
            rows = user_rows[chunk]
            for use in list_use(tuple(home_indices[rows].tolist())):
                values[rows] += use.sum_draws(membership / len(draws["beta"]))
        return values.reshape(len(home_indices), -1)

    return compute_home_values


def compute_fractions(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    """Return `numerators / denominators`, or 0 where the denominator is 0."""
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators != 0)


def rake_to_margins(values: FloatArray, row_sums: FloatArray, column_sums: FloatArray) -> FloatArray:
    """Scale `values` (rows, columns) to `row_sums` and to the proportions of `column_sums`.

    This is iterative proportional fitting. It ends with the rows, so their sums are exact.
    """
    for _ in range(RAKING_ITERATIONS):
        values = values * compute_fractions(column_sums, values.sum(axis=0))
        values *= compute_fractions(row_sums, values.sum(axis=1))[:, None]
    return values


def _select_fraction_draws(fit: Fit, rule: ReconciliationRule) -> ParameterDraws:
    return {name: values[::FRACTION_THINNING] for name, values in select_reconciled_draws(fit, rule).items()}


def _apply_fractions(
    fit: Fit, rule: ReconciliationRule, fractions: FloatArray, progress: Progress
) -> FloatArray:
    """Multiply the draws of the national totals by `fractions` (thinned draws, end uses, periods)."""
    national = compute_allocation(fit, rule, progress=progress).draws[:, 0]
    return national[..., None] * fractions.repeat(FRACTION_THINNING, axis=0)[: len(national)]


@memoize_on_instance
def compute_monthly_totals(
    fit: Fit, rule: ReconciliationRule, *, progress: Progress = SILENT
) -> PeriodTotals:
    """Return each end use's totals for the 12 months of the study year."""
    boundaries = get_month_boundaries(get_load_profiles(fit).year)
    totals = sum_period_use(fit, _select_fraction_draws(fit, rule), boundaries, progress)
    fractions = compute_fractions(totals, totals.sum(axis=-1, keepdims=True))
    draws = _apply_fractions(fit, rule, fractions, progress)
    if compute_read_share(fit.model.dataset):
        # The reads give each month's total, which the thinned fractions match only approximately.
        means = draws.mean(axis=0)
        draws *= compute_fractions(rake_to_margins(means, means.sum(axis=1), totals.sum(axis=(0, 1))), means)
    return PeriodTotals(
        draws + _sample_load_shape_errors(draws, fit.settings.seed),
        build_home_value_function(fit, fit.thin_draws(HOME_DRAWS), boundaries),
    )


def _sample_load_shape_errors(draws: FloatArray, seed: int) -> FloatArray:
    """Sample errors with the shape of `draws` (draws, end uses, months).

    They sum to 0 over the months and over the draws, so they change no annual total and no point estimate.
    """
    monthly_means = draws.mean(axis=0)
    sds = np.hypot(
        MONTH_ERROR_SHARE * monthly_means,
        AVERAGE_MONTH_ERROR_SHARE * monthly_means.mean(axis=-1, keepdims=True),
    )
    errors = sds * np.random.default_rng(seed).standard_normal(draws.shape)
    errors -= (
        errors.sum(axis=-1, keepdims=True) * sds**2 / np.maximum((sds**2).sum(axis=-1, keepdims=True), 1e-300)
    )
    return errors - errors.mean(axis=0)


@memoize_on_instance
def compute_normal_year_totals(
    fit: Fit, rule: ReconciliationRule, *, progress: Progress = SILENT
) -> PeriodTotals:
    """Return the weather-normalized annual totals as one period. It requires normal temperatures."""
    profiles = get_load_profiles(fit)
    dataset = fit.model.dataset
    draws = _select_fraction_draws(fit, rule)
    totals = _estimate_use(dataset, profiles.iter_normal_year_use, draws, 2, progress)
    user_indices = find_fuel_users(dataset)
    identity = np.eye(totals.shape[1])
    ratios = np.ones(dataset.estimates.shape, np.float32)
    for chunk in iter_chunks(len(user_indices), 1, MAX_HOMES_PER_CALL):
        progress.report("A normal year", chunk.start / len(user_indices))
        home_indices = user_indices[chunk]
        uses = profiles.iter_normal_year_use(fit.thin_draws(HOME_DRAWS), home_indices)
        home_sums = np.sum([use.sum_draws(identity) for use in uses], axis=0)
        ratios[home_indices] = compute_fractions(home_sums[..., 0], home_sums[..., 1])
    home_means = compute_allocation(fit, rule, progress=progress).home_values

    def compute_home_values(membership: FloatArray, home_indices: IndexArray) -> FloatArray:
        return (home_means[home_indices] * ratios[home_indices]) @ membership.T

    fractions = compute_fractions(totals[..., :1], totals[..., 1:])
    return PeriodTotals(_apply_fractions(fit, rule, fractions, progress), compute_home_values)
