"""Which homes contribute to which sums. This is all that cell suppression needs to know of a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, iter_chunks
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.estimation.ownership import compute_ownership
from recs_desktop.io.levels import build_levels
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.reporting.disclosure.suppression import is_small_count
from recs_desktop.reporting.results.breakdowns import format_breakdown_name
from recs_desktop.reporting.results.methods import (
    BASELINES,
    BILL_BY_BILL,
    OFFICIAL,
    compute_method_allocation,
    get_reconciliation_rule,
    list_aggregates,
)
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus, Levels

EndUseSet = frozenset[int]


@dataclass(frozen=True, eq=False)
class ContributorMatrix:
    """The contributors to one fuel's sums. A home of weight 0 adds nothing to a sum, and so is never one."""

    fuel: Fuel
    weights: FloatArray
    nonzero_masks: tuple[BoolArray, ...]
    """(homes, end uses) masks of nonzero values: first of the estimates, then of each method that differs."""
    ownership: BoolArray
    """(homes, end uses): the homes that have each end use, including those that consumed nothing."""
    aggregates: Mapping[str, EndUseSet]
    """The end-use indices of each end use, group, official figure and the total, by label."""
    breakdowns: Mapping[str, Levels]
    """By name."""
    subsets: Mapping[str, BoolArray]
    """(homes,) masks of the homes with a bill ("billed") and of those in the fit ("fitted")."""
    small_cells: tuple[str, ...]
    """The labels of the cells with one or two homes in the fit."""
    method_masks: Mapping[str, Callable[[], BoolArray]] = field(default_factory=dict)
    """For each method with its own pattern of zeros, a function that returns its (homes, end uses) mask."""
    unbilled: BoolArray | None = None
    """The users with no bill, whose values each method imputes. None if there are none."""
    compared_methods: tuple[str, ...] = ()
    """The reconciled methods whose totals differ from the reference method's only by `unbilled` homes."""


def build_contributor_matrix(context: TableContext) -> ContributorMatrix:
    if not context.run.calibrations:
        return _build_from_saved_counts(context)
    dataset = context.dataset
    is_counted = is_fuel_user(dataset.home_statuses) & (dataset.design.weights > 0)
    estimated = (dataset.estimates != 0) & is_counted[:, None]
    reconciled = estimated.copy()
    reconciled[:, dataset.fuel.unknown_index] |= is_counted & (
        dataset.home_statuses == HomeStatus.NO_ESTIMATE
    )
    rules = BASELINES | {name: get_reconciliation_rule(context, name) for name in context.fits}
    masks = [estimated, reconciled]
    # Some models and rules allocate the residual end use to homes that have no estimate of it.
    masks += [
        _find_allocated_homes(context, name)
        for name, fit in context.fits.items()
        if rules[name] == "residual" or not (rules[name] == "minvar" or fit.model.scales_estimates)
    ]
    # Minimum variance holds some values at 0.
    method_masks: dict[str, Callable[[], BoolArray]] = {
        method: partial(_find_allocated_homes, context, method)
        for method, rule in rules.items()
        if rule == "minvar"
    }
    if dataset.officials:
        method_masks[OFFICIAL] = partial(_find_official_contributors, dataset, reconciled)
    fitted_by_cell = np.bincount(
        dataset.cells.index[dataset.fitted_homes], minlength=len(dataset.cells.codes)
    )
    breakdowns = context.run.specification.reporting.breakdowns
    aggregates = {aggregate.label: frozenset(aggregate.end_uses) for aggregate in list_aggregates(dataset)}
    unbilled = is_counted & (dataset.home_statuses == HomeStatus.NO_BILL)
    return ContributorMatrix(
        dataset.fuel,
        dataset.design.weights,
        tuple({np.packbits(mask).tobytes(): mask for mask in masks}.values()),
        compute_ownership(dataset) & (dataset.design.weights > 0)[:, None],
        {official.label: frozenset(official.end_uses) for official in dataset.officials} | aggregates,
        {format_breakdown_name(columns): build_levels(dataset.raw_table, columns) for columns in breakdowns},
        {"billed": dataset.annual_bills > 0, "fitted": dataset.home_statuses == HomeStatus.FITTED},
        tuple(np.array(dataset.cells.labels)[is_small_count(fitted_by_cell)]),
        method_masks,
        unbilled if unbilled.any() else None,
        _list_compared_methods(context, rules),
    )


def _list_compared_methods(context: TableContext, rules: Mapping[str, ReconciliationRule]) -> tuple[str, ...]:
    """Return the reconciled methods but the reference, which is the primary model if that is reconciled."""
    reconciled = [method for method in (context.primary_model, *rules) if rules[method] != "none"]
    return (*(method for method in reconciled if method != reconciled[0]), BILL_BY_BILL)


def _find_allocated_homes(context: TableContext, method: str) -> BoolArray:
    """Return the (homes, end uses) mask of the nonzero values that `method` allocates."""
    values = compute_method_allocation(context, method).home_values
    weights = context.dataset.design.weights
    is_nonzero = np.concatenate(
        [values[chunk] != 0 for chunk in iter_chunks(len(values), len(context.dataset.fuel.keys))]
    )
    return is_nonzero & (weights > 0)[:, None]


def _find_official_contributors(dataset: FuelDataset, mask: BoolArray) -> BoolArray:
    """Return `mask` with each end use's homes replaced by those of its narrowest official figure.

    A figure less the narrower figures that it contains is a sum too, so only that remainder counts.
    """
    mask = mask.copy()
    covered: set[int] = set()
    remainders: list[tuple[set[int], FloatArray]] = []
    for official in sorted(dataset.officials, key=lambda official: len(official.end_uses)):
        if official.values is not None:
            end_uses = set(official.end_uses)
            contained = sum(values for inner, values in remainders if inner < end_uses)
            differs = ~np.isclose(official.values, contained, rtol=1e-9, atol=0)
            mask[:, sorted(end_uses - covered)] = (differs & (dataset.design.weights > 0))[:, None]
            remainders.append((end_uses, official.values - contained))
            covered |= end_uses
    return mask


def _build_from_saved_counts(context: TableContext) -> ContributorMatrix:
    """Build synthetic homes from the counts in a copy for sharing of version 0.1, which has only tables.

    The owners of different end uses overlap as far as possible, which is the worst case. The counts do not
    say how two breakdowns cross, so only the first breakdown is used if any count is small.
    """
    fuel = next(fuel for fuel in context.run.specification.layout.fuels if fuel.name == context.fuel)
    saved = {key[1]: table.data for key, table in context.run.tables.items() if key[0] == context.fuel}
    owners = saved["data_estimates"]["homes"].to_numpy()[None]
    levels: dict[str, pd.DataFrame] = {}
    if "breakdown" in saved:
        rows = saved["breakdown"].query("method == 'engineering'")
        levels = {
            str(by): level_rows.drop_duplicates("level") for by, level_rows in rows.groupby("by", sort=False)
        }
        first = next(iter(levels))
        owners = rows.loc[rows["by"] == first, "cases"].to_numpy().reshape(len(levels[first]), -1)
        if is_small_count(rows["cases"].to_numpy()).any():
            levels = {first: levels[first]}
    sizes = np.maximum(owners.max(axis=1), 1)
    level_by_home = np.repeat(np.arange(len(sizes)), sizes)
    mask = np.concatenate([np.arange(size) for size in sizes])[:, None] < owners[level_by_home]
    groups = saved.get("groups", pd.DataFrame(columns=["label", "end_use"]))
    keys = dict(zip([*fuel.labels, *groups["label"]], [*fuel.keys, *groups["end_use"]], strict=True))
    breakdowns = {
        by: Levels(
            np.full(len(level_by_home), -1) if position else level_by_home,
            tuple(level_rows["level"]),
            tuple(level_rows["level_label"]),
        )
        for position, (by, level_rows) in enumerate(levels.items())
    }
    status_counts = saved["data_kinds"]["homes"].to_numpy()
    unbilled_count = status_counts[HomeStatus.NO_BILL]
    unfitted_count = status_counts[HomeStatus.NO_BILL :].sum()
    cells = saved.get("data_cells", pd.DataFrame({"label": [], "fitted": []}))
    return ContributorMatrix(
        fuel,
        np.ones(len(level_by_home)),
        (mask,),
        mask,
        {label: frozenset(map(fuel.keys.index, key.split("+"))) for label, key in keys.items()},
        breakdowns,
        {
            "billed": np.arange(len(level_by_home)) >= unbilled_count,
            "fitted": np.arange(len(level_by_home)) >= unfitted_count,
        },
        tuple(cells["label"][is_small_count(cells["fitted"].to_numpy())]),
    )
