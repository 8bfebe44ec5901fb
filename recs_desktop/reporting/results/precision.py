"""The large end uses whose intervals are wide, what would narrow them, and the groups to report them in."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recs_desktop.estimation.precision.evidence import predict_variances
from recs_desktop.estimation.precision.groups import find_confounded_end_uses, list_standard_groups
from recs_desktop.models.seasonal.shape_inference.resolution import get_shapes
from recs_desktop.reporting.results.methods import (
    EndUseAggregate,
    compute_aggregate_estimates,
    compute_end_use_totals,
    compute_method_allocation,
    compute_national_estimates,
    get_reconciliation_rule,
    list_user_groups,
)
from recs_desktop.reporting.results.table_spec import TableContext

LARGE_SHARE = 0.05
MAX_MARGIN = 0.5
"""A margin is half the width of the 95% interval, as a fraction of the estimate."""
PREFERRED_GROUP_MARGIN = 1 / 3
STANDARD_GROUP_ALLOWANCE = 3.0
"""A standard group is preferred to one that the correlations alone suggest, unless it is this much larger."""


def _add_margins(estimates: pd.DataFrame) -> pd.DataFrame:
    half_widths = (estimates["upper_95"] - estimates["lower_95"]) / 2
    return estimates.assign(margin=half_widths / estimates["estimate"])


def select_large_end_uses(context: TableContext) -> pd.DataFrame:
    """Return the estimates and `margin` of the large end uses, largest first, indexed by end-use index."""
    estimates = compute_national_estimates(context, context.fit.model.name)
    estimates = estimates.iloc[: len(context.dataset.fuel.keys)]
    large = estimates[estimates["estimate"] >= LARGE_SHARE * estimates["estimate"].sum()]
    return _add_margins(large).sort_values("estimate", ascending=False, kind="stable")


def select_imprecise_end_uses(context: TableContext) -> pd.DataFrame:
    """Return the rows of `select_large_end_uses` with a margin above `MAX_MARGIN`, the residual last."""
    large = select_large_end_uses(context)
    residual_index = context.dataset.fuel.unknown_index
    imprecise = large[large["margin"] > MAX_MARGIN]
    return imprecise.iloc[np.argsort(imprecise.index == residual_index, kind="stable")]


def predict_margins(context: TableContext) -> pd.DataFrame:
    """Return the expected margins of the large end uses, with a column for each `Evidence` that applies."""
    large = select_large_end_uses(context)
    variances = predict_variances(
        context.fit,
        get_reconciliation_rule(context, context.fit.model.name),
        tuple(large.index),
        tuple(large["se_sampling"]),
        progress=context.progress,
    )
    ratios = pd.DataFrame(variances, large.index).div(large["se"] ** 2, axis=0)
    return ratios.pow(0.5).clip(upper=1).mul(large["margin"], axis=0)


def find_confounded_indices(context: TableContext, end_use_index: int) -> list[int]:
    totals = compute_method_allocation(context, context.fit.model.name).draws[:, 0]
    return find_confounded_end_uses(totals, end_use_index)


def _list_standard_aggregates(context: TableContext) -> list[EndUseAggregate]:
    """Return the survey's own groups, and then those that the load shapes imply."""
    dataset = context.dataset
    groups = list_standard_groups(get_shapes(dataset, context.priors))
    implied = (EndUseAggregate(members, label, dataset.fuel.keys) for label, members in groups.items())
    return [*list_user_groups(dataset), *implied]


def _iter_confounded_aggregates(context: TableContext, end_use_index: int) -> Iterator[EndUseAggregate]:
    """Yield the sums of the end use and one or more of those that it is confounded with."""
    fuel = context.dataset.fuel
    members = [end_use_index]
    for index in find_confounded_indices(context, end_use_index):
        members = sorted([*members, index])
        yield EndUseAggregate(
            tuple(members), " + ".join(fuel.labels[member] for member in members), fuel.keys
        )


def select_reporting_groups(context: TableContext) -> pd.DataFrame:
    """Return the estimates of one well-determined group for each imprecise end use that has one.

    The index is the end use's, and the column `members` holds the indices of the group's end uses. An end use
    whose error is mostly from sampling has no group, because the data does separate it.
    """
    imprecise = select_imprecise_end_uses(context)
    indices = imprecise.index[imprecise["se_calibration"] > imprecise["se_sampling"]].tolist()
    standard = _list_standard_aggregates(context) if indices else []
    confounded = [aggregate for index in indices for aggregate in _iter_confounded_aggregates(context, index)]
    present = set(np.flatnonzero(compute_end_use_totals(context)).tolist())
    aggregates = [
        aggregate
        for aggregate in dict.fromkeys([*standard, *confounded])
        if set(indices) & set(aggregate.end_uses) and not present <= set(aggregate.end_uses)
    ]
    if not aggregates:
        return imprecise.iloc[:0].assign(members=[])
    candidates = _add_margins(compute_aggregate_estimates(context, context.fit.model.name, aggregates))
    candidates["members"] = [aggregate.end_uses for aggregate in aggregates]
    allowances = [STANDARD_GROUP_ALLOWANCE if aggregate in standard else 1.0 for aggregate in aggregates]
    candidates["size"] = candidates["estimate"] / allowances
    candidates["is_marginal"] = candidates["margin"] > PREFERRED_GROUP_MARGIN
    candidates = candidates[candidates["margin"] <= MAX_MARGIN].sort_values(
        ["is_marginal", "size"], kind="stable"
    )
    row_by_end_use = {
        index: rows[0]
        for index in indices
        if (rows := [row for row, members in candidates["members"].items() if index in members])
    }
    return candidates.loc[list(row_by_end_use.values())].set_axis(list(row_by_end_use))
