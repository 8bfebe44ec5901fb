"""Weighted end-use totals, from reconciling every home under every posterior draw in chunks."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, LazyArray, RowArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.core.threads import map_in_parallel
from recs_desktop.estimation.home_selection import (
    draw_subsample,
    find_fuel_users,
    is_fuel_user,
    split_homes_by_level,
)
from recs_desktop.estimation.reconciler import Reconciler, get_chunk_size
from recs_desktop.estimation.split_uncertainty import sample_split_noise
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import Model, ParameterDraws, ReconciliationRule
from recs_desktop.models.priors import Priors
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus

# Limits on homes × draws × end uses, above which the draws are thinned evenly.
PRODUCT_BUDGET = 5e9
ELEMENTWISE_BUDGET = 1.5e8
MIN_DRAWS = 200
# The same for a model that supports fast totals. Above the threshold, homes use only the posterior center.
FAST_TOTALS_BUDGET = 5e7
MIN_FAST_TOTALS_DRAWS = 300
POSTERIOR_CENTER_THRESHOLD = 2.5e8
# With more users of the fuel than this, the models of measurement error use the difference estimator.
MAX_EXHAUSTIVE_HOMES = 2000
# In it, each home is reconciled under one draw in this many, and one home in this many under all draws.
INTERLEAVE_COUNT = 10
SUBSAMPLE_SIZE_RANGE, MIN_LEVEL_SUBSAMPLE_SIZE = (1000, 10_000), 500
# Models have a fixed cost per draw and per home. Tiles with many of both amortize it best.
DRAWS_PER_TILE = 50
VALUES_PER_TILE = 250_000
# Above this size, the homes' means are stored as float32 to halve the memory. Totals stay float64.
MAX_FLOAT64_VALUES = 10_000_000


@dataclass(frozen=True, eq=False)
class Allocation:
    """One method's allocation of the bills to end uses."""

    home_values: RowArray
    """(homes, end uses): the posterior mean of each home's values."""
    draws: FloatArray
    """(draws, levels, end uses): weighted totals. A baseline has one draw."""
    can_be_negative: bool | None = None
    """False if no total can be negative, although the normal split noise may take a draw below 0. None if the
    draws decide.
    """

    def sum_groups(self, groups: list[tuple[int, ...]]) -> Allocation:
        """Return an allocation with one column for each group of end-use indices in `groups`."""
        if groups == [(index,) for index in range(self.draws.shape[-1])]:
            return self
        membership = build_membership_matrix(groups, self.draws.shape[-1]).T
        home_values = LazyArray(len(self.home_values), lambda rows: self.home_values[rows] @ membership)
        return Allocation(home_values, self.draws @ membership, self.can_be_negative)


def build_membership_matrix(groups: Sequence[Collection[int]], end_use_count: int) -> FloatArray:
    """Return a (groups, end uses) matrix that is 1 where a group of end-use indices includes the end use."""
    membership = np.zeros((len(groups), end_use_count))
    for row, group in zip(membership, groups, strict=True):
        row[list(group)] = 1.0
    return membership


def build_fixed_allocation(
    dataset: FuelDataset, values: RowArray, columns: tuple[str, ...] = ()
) -> Allocation:
    """Return a one-draw allocation of `values` (homes, end uses), totalled by the levels of `columns`."""
    if not columns:
        return Allocation(values, dataset.design.compute_total(values).reshape(1, 1, -1))
    totals = [
        dataset.design.compute_total(values[home_indices], home_indices)
        for home_indices in split_homes_by_level(dataset, columns)
    ]
    return Allocation(values, np.array([totals]))


def compute_baseline_allocation(
    dataset: FuelDataset, priors: Priors, rule: ReconciliationRule, columns: tuple[str, ...] = ()
) -> Allocation:
    """Reconcile the uncalibrated engineering estimates (β = 1) by `rule`."""
    reconciler = Reconciler(dataset, priors, rule)

    def compute_rows(home_indices: IndexArray) -> FloatArray:
        values = np.zeros((len(home_indices), dataset.estimates.shape[1]))
        uses_fuel = is_fuel_user(dataset.home_statuses[home_indices])
        user_rows = np.flatnonzero(uses_fuel)
        for chunk in iter_chunks(len(user_rows), values.shape[1]):
            chunk_homes = home_indices[user_rows[chunk]]
            values[user_rows[chunk]] = reconciler.reconcile_values(
                dataset.estimates[chunk_homes], chunk_homes
            )
        return values

    return build_fixed_allocation(dataset, LazyArray(len(dataset.annual_bills), compute_rows), columns)


def compute_allocation(
    fit: Fit, rule: ReconciliationRule, columns: tuple[str, ...] = (), *, progress: Progress = SILENT
) -> Allocation:
    """Reconcile the draws of `fit` by `rule`, with totals for each level of the breakdown `columns`."""
    national = _compute_national_allocation(fit, rule, progress=progress)
    if not columns:
        return national
    return replace(national, draws=compute_total_draws(fit, rule, columns, progress=progress))


@memoize_on_instance
def _compute_national_allocation(fit: Fit, rule: ReconciliationRule, *, progress: Progress) -> Allocation:
    estimates = fit.model.dataset.estimates
    home_means = np.zeros(estimates.shape, np.float32 if estimates.size > MAX_FLOAT64_VALUES else np.float64)
    is_nonnegative = rule != "residual" and fit.pooled_draws["beta"].min() >= 0
    draws = _reconcile_totals(fit, rule, (), home_means, progress)
    return Allocation(home_means, draws, can_be_negative=False if is_nonnegative else None)


@memoize_on_instance
def compute_total_draws(
    fit: Fit, rule: ReconciliationRule, columns: tuple[str, ...], *, progress: Progress = SILENT
) -> FloatArray:
    """Return the `draws` of `compute_allocation`, without allocating memory for the homes' values."""
    return _reconcile_totals(fit, rule, columns, None, progress)


def select_reconciled_draws(fit: Fit, rule: ReconciliationRule) -> ParameterDraws:
    """Return the thinned parameter draws that `compute_allocation` uses, in the same order."""
    budget = PRODUCT_BUDGET if _can_use_matrix_products(fit.model, rule) else ELEMENTWISE_BUDGET
    draw_count = max(MIN_DRAWS, int(budget / fit.model.dataset.estimates.size))
    if fit.model.supports_fast_totals:
        draw_count = max(MIN_FAST_TOTALS_DRAWS, int(FAST_TOTALS_BUDGET / fit.model.dataset.estimates.size))
    return fit.thin_draws(min(draw_count, fit.model.max_reconciled_draws or draw_count))


def _can_use_matrix_products(model: Model, rule: ReconciliationRule) -> bool:
    return model.scales_estimates and rule in ("ratio", "none")


def _reconcile_totals(
    fit: Fit,
    rule: ReconciliationRule,
    columns: tuple[str, ...],
    home_means: FloatArray | None,
    progress: Progress,
) -> FloatArray:
    """Return the weighted totals (draws, levels, end uses).

    If `home_means` (homes, end uses) is not None, it is filled with each home's posterior mean.
    """
    model = fit.model
    dataset = fit.model.dataset
    reconciler = Reconciler(dataset, model.priors, rule)
    draws = select_reconciled_draws(fit, rule)
    draw_count, end_use_count = draws["beta"].shape
    homes_by_level = split_homes_by_level(dataset, columns)
    user_indices = find_fuel_users(dataset)
    totals = np.zeros((draw_count, len(homes_by_level), end_use_count))
    rng = np.random.default_rng(fit.settings.seed)
    level_start = completed_count = 0
    # An earlier revision's new tables must add up to those that were saved with it.
    is_current = model.has_measurement_error and model.revision == model.latest_revision
    use_difference_estimator = is_current and len(user_indices) > MAX_EXHAUSTIVE_HOMES
    subsample_size = int(np.clip(len(user_indices) // INTERLEAVE_COUNT, *SUBSAMPLE_SIZE_RANGE))
    subsample_size = max(MIN_LEVEL_SUBSAMPLE_SIZE, subsample_size // len(homes_by_level))
    mean_draws = _split_mean_draws(fit, draws) if use_difference_estimator else []

    def sum_homes(
        draws: ParameterDraws, home_indices: IndexArray, weights: FloatArray, home_means: FloatArray | None
    ) -> FloatArray:
        def report_progress(finished_count: int) -> None:
            nonlocal completed_count
            # The difference estimator makes several passes, and the fraction must not decrease.
            completed_count = max(completed_count, level_start + finished_count)
            progress.report(f"{model.title}: totals", completed_count / len(user_indices))

        return _sum_reconciled(reconciler, model, draws, home_indices, weights, home_means, report_progress)

    for level, level_homes in enumerate(homes_by_level):
        home_indices = remaining_homes = level_homes[is_fuel_user(dataset.home_statuses[level_homes])]
        if _can_use_matrix_products(model, rule):
            remaining_homes = _add_matrix_products(
                draws["beta"], reconciler, home_indices, home_means, totals[:, level], progress
            )
        if use_difference_estimator:
            # Every home counts in the mean totals. A weighted subsample gives each draw's deviation.
            sampled_homes, weights = draw_subsample(
                dataset, home_indices[dataset.design.weights[home_indices] > 0], subsample_size
            )
            subsample_totals = sum_homes(draws, sampled_homes, weights, None)
            totals[:, level] = subsample_totals - subsample_totals.mean(axis=0)
            for remainder, group_draws in enumerate(mean_draws):
                group = home_indices[home_indices % len(mean_draws) == remainder]
                group_totals = sum_homes(group_draws, group, dataset.design.weights[group], home_means)
                totals[:, level] += group_totals.mean(axis=0)
        else:
            sampled_homes = home_indices
            weights = dataset.design.weights[home_indices]
            totals[:, level] += sum_homes(
                draws, remaining_homes, dataset.design.weights[remaining_homes], home_means
            )
        squared_weights = weights * dataset.design.weights[sampled_homes]
        totals[:, level] += sample_split_noise(
            fit, rule, sampled_homes, squared_weights, draw_count, rng, progress
        )
        level_start += len(home_indices)
    return totals


def _split_mean_draws(fit: Fit, draws: ParameterDraws) -> list[ParameterDraws]:
    """Return n sets of draws, of which the home at index i takes its mean over set i mod n.

    The sets cover `draws`, so their Monte Carlo errors cancel in a total. A home has the same mean in every
    breakdown, so the levels add up to the national total.
    """
    value_count = fit.model.dataset.estimates.size * len(draws["beta"])
    if fit.model.supports_fast_totals and value_count > POSTERIOR_CENTER_THRESHOLD:
        return [_compute_posterior_center(fit)]
    return [
        {name: values[start::INTERLEAVE_COUNT] for name, values in draws.items()}
        for start in range(INTERLEAVE_COUNT)
    ]


def _compute_posterior_center(fit: Fit) -> ParameterDraws:
    """Return the posterior mean of β and the medians of the other parameters, which can be long-tailed."""
    medians = {name: np.median(draws, axis=0, keepdims=True) for name, draws in fit.pooled_draws.items()}
    return medians | {"beta": fit.pooled_draws["beta"].mean(axis=0, keepdims=True)}


def _sum_reconciled(
    reconciler: Reconciler,
    model: Model,
    draws: ParameterDraws,
    home_indices: IndexArray,
    weights: FloatArray,
    home_means: FloatArray | None,
    report_progress: Callable[[int], None],
) -> FloatArray:
    """Return the weighted totals (draws, end uses) of `home_indices`, and fill their rows of `home_means`.

    `report_progress` receives the number of homes completed.
    """
    draw_count, end_use_count = draws["beta"].shape
    draws_per_tile = draw_count
    values_per_tile = get_chunk_size(model)
    if model.supports_fast_totals:
        draws_per_tile = min(draw_count, DRAWS_PER_TILE)
        values_per_tile = VALUES_PER_TILE
    draw_tiles = [
        {name: group_draws[span] for name, group_draws in draws.items()}
        for span in iter_chunks(draw_count, 1, draws_per_tile)
    ]

    def sum_chunk(chunk: slice) -> tuple[int, FloatArray]:
        sums: FloatArray | float = 0.0
        totals = []
        for tile in draw_tiles:
            values = reconciler.reconcile_draws(model, tile, home_indices[chunk])
            totals.append(weights[chunk] @ values)
            if home_means is not None:
                sums += values.sum(axis=0)
        if home_means is not None:
            home_means[home_indices[chunk]] = sums / draw_count
        return chunk.stop, np.concatenate(totals)

    totals = np.zeros((draw_count, end_use_count))
    chunks = iter_chunks(len(home_indices), draws_per_tile * end_use_count, values_per_tile)
    results = (map_in_parallel if model.supports_fast_totals else map)(sum_chunk, chunks)
    for finished_count, chunk_totals in results:
        report_progress(finished_count)
        totals += chunk_totals
    return totals


def _add_matrix_products(
    beta: FloatArray,
    reconciler: Reconciler,
    home_indices: IndexArray,
    home_means: FloatArray | None,
    totals: FloatArray,
    progress: Progress,
) -> IndexArray:
    """Add to `totals` the homes whose reconciled value is β × estimate × one factor per home and draw.

    `beta` and `totals` are (draws, end uses). Returns the indices of the homes that need the general
    computation: those without a bill, or with a calibrated sum that is not positive in some draw.
    """
    dataset = reconciler.dataset

    def sum_chunk(chunk: slice) -> tuple[FloatArray, IndexArray]:
        rows = home_indices[chunk]
        estimates = dataset.estimates[rows]
        sums = estimates @ beta.T
        is_regular = (sums.min(axis=1) > 0) & (dataset.home_statuses[rows] != HomeStatus.NO_BILL)
        irregular_rows = rows[~is_regular]
        if len(irregular_rows):
            rows = rows[is_regular]
            estimates = estimates[is_regular]
            sums = sums[is_regular]
        factors = np.divide(
            dataset.annual_bills[rows, None] if reconciler.rule == "ratio" else sums, sums, out=sums
        )
        if home_means is not None:
            home_means[rows] = estimates * (factors @ beta) / len(beta)
        return beta * (factors.T @ (dataset.design.weights[rows, None] * estimates)), irregular_rows

    remaining_homes = [home_indices[:0]]
    for chunk_totals, irregular_rows in map_in_parallel(sum_chunk, iter_chunks(len(home_indices), len(beta))):
        progress.raise_if_cancelled()
        totals += chunk_totals
        remaining_homes.append(irregular_rows)
    return np.concatenate(remaining_homes)
