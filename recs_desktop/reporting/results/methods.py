"""The methods that allocate bills to end uses, the aggregates of end uses, and their national totals.

A method is a fitted model, a baseline that needs no fit, or the official figures.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray, IndexArray, LazyArray
from recs_desktop.core.cache import get_or_compute, memoize_on_instance
from recs_desktop.estimation.allocation import (
    Allocation,
    build_fixed_allocation,
    compute_allocation,
    compute_baseline_allocation,
)
from recs_desktop.estimation.intervals import ErrorSource, summarize_draws
from recs_desktop.estimation.seasonal.bill_by_bill import compute_bill_by_bill_allocation
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.models.seasonal import inputs
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.run import Calibration
from recs_desktop.schema.fuel_dataset import FuelDataset, OfficialEstimate
from recs_desktop.tables.table import BOUND_FIELDS, Column, build_energy_column

OFFICIAL = "official"
TOTAL_LABEL = "All end uses"
BILL_BY_BILL = "minvar_bills"
BASELINES: dict[str, ReconciliationRule] = {"engineering": "none", "prorated": "ratio", "minvar": "minvar"}
_METHOD_LABELS = {
    OFFICIAL: "Official",
    "engineering": "Engineering",
    "prorated": "Prorated",
    "minvar": "Minimum variance",
    BILL_BY_BILL: "Minimum variance by bill",
}


@dataclass(frozen=True)
class EndUseAggregate:
    """An end use, or a sum of several."""

    end_uses: tuple[int, ...]
    label: str
    fuel_keys: Sequence[str] = field(compare=False)
    """The keys of all the fuel's end uses."""

    @property
    def key(self) -> str:
        return "+".join(self.fuel_keys[index] for index in self.end_uses)


def list_single_end_uses(dataset: FuelDataset) -> list[EndUseAggregate]:
    return [
        EndUseAggregate((index,), label, dataset.fuel.keys) for index, label in enumerate(dataset.fuel.labels)
    ]


def build_official_aggregate(official: OfficialEstimate, fuel_keys: Sequence[str]) -> EndUseAggregate:
    return EndUseAggregate(tuple(sorted(official.end_uses)), official.label, fuel_keys)


def list_user_groups(dataset: FuelDataset) -> list[EndUseAggregate]:
    keys = dataset.fuel.keys
    return [
        EndUseAggregate(tuple(sorted(map(keys.index, group.end_uses))), group.label, keys)
        for group in dataset.fuel.groups
    ]


def list_group_aggregates(dataset: FuelDataset) -> list[EndUseAggregate]:
    """Return the user's groups of end uses, and then the groups that only an official figure defines."""
    keys = dataset.fuel.keys
    aggregates = list_user_groups(dataset)
    aggregates += (build_official_aggregate(official, keys) for official in dataset.officials)
    distinct: dict[str, EndUseAggregate] = {}
    for aggregate in aggregates:
        if 1 < len(aggregate.end_uses) < len(dataset.fuel.end_uses):
            distinct.setdefault(aggregate.key, aggregate)
    return list(distinct.values())


def build_total_aggregate(dataset: FuelDataset) -> EndUseAggregate:
    return EndUseAggregate(tuple(range(len(dataset.fuel.end_uses))), TOTAL_LABEL, dataset.fuel.keys)


def list_aggregates(dataset: FuelDataset) -> list[EndUseAggregate]:
    """Return the single end uses, their groups, and the total of all."""
    total = [build_total_aggregate(dataset)] if len(dataset.fuel.end_uses) > 1 else []
    return [*list_single_end_uses(dataset), *list_group_aggregates(dataset), *total]


def get_method_label(method: str) -> str:
    return _METHOD_LABELS.get(method, f"Model {method}")


def list_methods(context: TableContext) -> list[str]:
    by_bill = [] if inputs.get_unmet_seasonal_requirement(context.dataset) else [BILL_BY_BILL]
    return [*BASELINES, *by_bill, *([OFFICIAL] if context.dataset.officials else []), *context.fits]


def get_reconciliation_rule(context: TableContext, model: str) -> ReconciliationRule:
    rule = context.run.specification.reconciliation
    return context.fits[model].model.default_rule if rule == "default" else rule


@memoize_on_instance
def _get_baseline_cache(calibration: Calibration) -> dict[Hashable, Allocation]:
    """Return the calibration's cache of baselines, by method and breakdown. They hold only their totals."""
    return {}


def compute_method_allocation(
    context: TableContext, method: str, columns: tuple[str, ...] = ()
) -> Allocation:
    """Return the allocation by end use of a baseline or a model, for the breakdown by `columns`."""
    if method in BASELINES:
        return get_or_compute(
            _get_baseline_cache(context.run.calibrations[context.fuel]),
            (method, columns),
            lambda: compute_baseline_allocation(context.dataset, context.priors, BASELINES[method], columns),
            context.progress,
        )
    if method == BILL_BY_BILL:
        return compute_bill_by_bill_allocation(context.dataset, context.priors, columns)
    return compute_allocation(
        context.fits[method], get_reconciliation_rule(context, method), columns, progress=context.progress
    )


def stack_home_columns(dataset: FuelDataset, columns: Sequence[FloatArray | None]) -> LazyArray:
    """Return a lazy (homes, columns) array of `columns`, in which None stands for zeros."""

    def compute_rows(home_indices: IndexArray) -> FloatArray:
        values = [
            np.zeros(len(home_indices)) if column is None else column[home_indices] for column in columns
        ]
        return np.reshape(values, (len(columns), len(home_indices))).T

    return LazyArray(len(dataset.annual_bills), compute_rows)


def compute_aggregate_allocation(
    context: TableContext, method: str, aggregates: list[EndUseAggregate], columns: tuple[str, ...] = ()
) -> tuple[list[EndUseAggregate], Allocation]:
    """Return those of `aggregates` for which `method` has values for each home, and their allocation."""
    if method != OFFICIAL:
        allocation = compute_method_allocation(context, method, columns)
        return aggregates, allocation.sum_groups([aggregate.end_uses for aggregate in aggregates])
    dataset = context.dataset
    values_by_key = {
        build_official_aggregate(official, dataset.fuel.keys).key: official.values
        for official in dataset.officials
        if official.values is not None
    }
    aggregates = [aggregate for aggregate in aggregates if aggregate.key in values_by_key]
    return aggregates, build_fixed_allocation(
        dataset,
        stack_home_columns(dataset, [values_by_key[aggregate.key] for aggregate in aggregates]),
        columns,
    )


NationalTotals = tuple[list[EndUseAggregate], FloatArray, FloatArray, bool | None]
"""The aggregates, their draws and sampling variances, and whether they can be negative."""


@memoize_on_instance
def _get_totals_cache(calibration: Calibration) -> dict[Hashable, NationalTotals]:
    """Return the calibration's cache of totals, by method and aggregates."""
    return {}


def _compute_national_totals(
    context: TableContext, method: str, aggregates: list[EndUseAggregate]
) -> NationalTotals:
    dataset = context.dataset
    aggregates, allocation = compute_aggregate_allocation(context, method, aggregates)
    draws = allocation.draws[:, 0]
    variance = dataset.design.compute_total_variance(allocation.home_values)
    if method == OFFICIAL:
        published = [official for official in dataset.officials if official.values is None]
        aggregates = [
            *aggregates,
            *(build_official_aggregate(official, dataset.fuel.keys) for official in published),
        ]
        draws = np.append(draws, [official.total for official in published])[None]
        variance = np.append(variance, [official.se**2 for official in published])
    return aggregates, draws, variance, allocation.can_be_negative


def compute_national_estimates(
    context: TableContext, method: str, uncertainty: ErrorSource = "both"
) -> pd.DataFrame:
    """Return a row for each of `list_aggregates` that `method` has."""
    return compute_aggregate_estimates(context, method, list_aggregates(context.dataset), uncertainty)


def compute_aggregate_estimates(
    context: TableContext, method: str, aggregates: list[EndUseAggregate], uncertainty: ErrorSource = "both"
) -> pd.DataFrame:
    """Return the national totals of `aggregates`, with errors and intervals that cover `uncertainty`."""
    cache = _get_totals_cache(context.run.calibrations[context.fuel])
    key = method, tuple(aggregates)
    available, draws, variance, can_be_negative = get_or_compute(
        cache, key, lambda: _compute_national_totals(context, method, aggregates), context.progress
    )
    degrees_of_freedom = context.dataset.design.degrees_of_freedom
    estimates = summarize_draws(draws, variance, uncertainty, can_be_negative, degrees_of_freedom)
    return build_aggregate_frame(method, available).assign(**estimates)


def compute_end_use_totals(context: TableContext) -> FloatArray:
    """Return the (end uses,) posterior mean totals under the selected model, or else the primary model."""
    estimates = compute_national_estimates(context, context.fit.model.name)
    return estimates["estimate"].to_numpy()[: len(context.dataset.fuel.keys)]


def build_aggregate_frame(method: str, aggregates: list[EndUseAggregate]) -> pd.DataFrame:
    keys = [aggregate.key for aggregate in aggregates]
    labels = [aggregate.label for aggregate in aggregates]
    return pd.DataFrame({"method": method, "end_use": keys, "label": labels})


def build_total_column(dataset: FuelDataset, key: str = "estimate", label: str = "Estimate") -> Column:
    """Return a column of totals, with the same scale in every national table of `dataset`."""
    weights = dataset.design.weights
    fuel_total = float(np.nansum(weights * dataset.annual_bills) or (weights @ dataset.estimates).sum())
    return build_energy_column(key, label, dataset.fuel.unit, fuel_total / 4)


END_USE_COLUMNS = (Column("end_use", "Key", shown=False), Column("label", "End use"))
METHOD_COLUMN = Column("method", "Method")
AGGREGATE_COLUMNS = (METHOD_COLUMN, *END_USE_COLUMNS)
_ESTIMATE_LABELS = {
    "se_calibration": "SE from calibration",
    "se_sampling": "SE from sampling",
    "se": "SE from both",
    "lower_50": "50% from",
    "upper_50": "50% to",
    "lower_95": "95% from",
    "upper_95": "95% to",
}
BOUNDS_50 = ("lower_50", "upper_50")
BOUNDS_95 = ("lower_95", "upper_95")


def build_interval_columns(estimate: Column, prefix: str = "") -> tuple[Column, Column]:
    """Return the columns of the 95% interval of `estimate`. Their keys start with `prefix`."""
    return (
        replace(estimate, key=f"{prefix}lower_95", label="95% from", minor=True, role="lower"),
        replace(estimate, key=f"{prefix}upper_95", label="95% to", minor=True, role="upper"),
    )


def build_error_columns(estimate: Column, prefix: str = "") -> tuple[Column, ...]:
    """Return the columns of the standard error and the 95% interval of `estimate`."""
    se = replace(estimate, key=f"{prefix}se", label="SE", minor=True)
    return se, *build_interval_columns(estimate, prefix)


def build_estimate_columns(estimate: Column) -> tuple[Column, ...]:
    return estimate, *(
        replace(estimate, key=key, label=label, **BOUND_FIELDS.get(key, {}))
        for key, label in _ESTIMATE_LABELS.items()
    )
