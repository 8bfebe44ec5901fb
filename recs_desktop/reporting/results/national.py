"""The survey's totals by end use and method, including the paper's Table 3 and Figure 5."""

from typing import cast

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import sample_indices
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.estimation.allocation import compute_total_draws, select_reconciled_draws
from recs_desktop.estimation.home_selection import find_fuel_users
from recs_desktop.estimation.intervals import ErrorSource
from recs_desktop.estimation.reconciler import compute_negative_shares
from recs_desktop.estimation.reconciliation import RULE_LABELS
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.reporting.results.methods import (
    AGGREGATE_COLUMNS,
    BOUNDS_50,
    BOUNDS_95,
    END_USE_COLUMNS,
    OFFICIAL,
    build_estimate_columns,
    build_interval_columns,
    build_total_aggregate,
    build_total_column,
    compute_national_estimates,
    get_method_label,
    get_reconciliation_rule,
    list_aggregates,
    list_group_aggregates,
    list_methods,
)
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableOption, TableSpec
from recs_desktop.tables.disclosure_scope import END_USE_SUMS, LevelSums
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import (
    BOUND_FIELDS,
    Column,
    IntervalPlotSpec,
    Table,
    build_energy_column,
    build_percent_column,
    create_table,
)

_MIN_NATIONAL_HOMES = 100e6
"""Every RECS since 1997 represents more homes than this, and none of its regions does."""
COMPARISON_GROUP = "Methods compared"
_UNCERTAINTY_LABELS = {
    "both": "Calibration and sampling",
    "calibration": "Calibration only",
    "sampling": "Sampling only",
}
UNCERTAINTY = TableOption("uncertainty", "Uncertainty", lambda context: _UNCERTAINTY_LABELS)
INTERVAL_LEVEL = TableOption("interval", "Interval", lambda context: {"95": "95%", "50": "50%"})


def _describe_negative_shares(fit: Fit, rule: ReconciliationRule) -> list[Quotation]:
    """Return the sentence on end uses with negative values, or an empty list if there are none."""
    if rule == "minvar":
        return []
    shares = zip(fit.model.dataset.fuel.labels, compute_negative_shares(fit, rule), strict=True)
    negative = {label: f"{label} ({share:.1%})" for label, share in shares if share > 0}
    text = f"It gives negative values, in this share of homes and draws: {', '.join(negative.values())}."
    return [Quotation(text, tuple(negative))] if negative else []


@memoize_on_instance
def _list_fit_quotations(fit: Fit, rule: ReconciliationRule) -> list[Quotation]:
    """Return the sentences of a fit's note that quote end uses' values."""
    dataset = fit.model.dataset
    residual_label = dataset.fuel.labels[dataset.fuel.unknown_index]
    home_indices = sample_indices(find_fuel_users(dataset), 2000)
    sentences = fit.model.describe_calibrated_values(fit.thin_draws(100), home_indices)
    return [
        *(Quotation(text, (residual_label,)) for text in sentences),
        *_describe_negative_shares(fit, rule),
    ]


def _list_method_quotations(context: TableContext) -> list[Quotation]:
    """Return the quotations in `list_method_notes(context)`."""
    return [
        quotation
        for name, fit in context.fits.items()
        for quotation in _list_fit_quotations(fit, get_reconciliation_rule(context, name))
    ]


@memoize_on_instance
def _describe_fit(fit: Fit, rule: ReconciliationRule) -> str:
    model = fit.model
    draw_count = len(select_reconciled_draws(fit, rule)["beta"])
    reconciliation = (
        "is not reconciled" if rule == "none" else f"is reconciled by {RULE_LABELS[rule].lower()}"
    )
    notes = [
        f"{model.title} {reconciliation}"
        + (f", on {draw_count:,} of its {fit.draw_count:,} draws." if draw_count < fit.draw_count else ".")
    ]
    notes += [*model.notes, *(quotation.text for quotation in _list_fit_quotations(fit, rule))]
    return " ".join(notes)


def list_method_notes(context: TableContext) -> list[str]:
    notes = [_describe_fit(fit, get_reconciliation_rule(context, name)) for name, fit in context.fits.items()]
    primary_note = f"The primary model is Model {context.primary_model}."
    return [primary_note, *notes, f"Sampling error: {context.dataset.design.description}."]


def _stack_estimates(context: TableContext, methods: list[str], keys: list[str]) -> pd.DataFrame:
    uncertainty = cast(ErrorSource, context.selections.get(UNCERTAINTY.key, "both"))
    frame = pd.concat([compute_national_estimates(context, method, uncertainty) for method in methods])
    return frame[frame["end_use"].isin(keys)]


def _describe_uncertainty(context: TableContext) -> str:
    return _UNCERTAINTY_LABELS[context.selections[UNCERTAINTY.key]].lower()


def _order_methods(context: TableContext) -> list[str]:
    """Return the primary model, the official figures if any, and then the other models."""
    others = [name for name in reversed(list(context.fits)) if name != context.primary_model]
    return [context.primary_model, *([OFFICIAL] if context.dataset.officials else []), *others]


def describe_coverage(context: TableContext) -> str:
    """Return "national" for an unfiltered public survey of the whole nation, and "survey" otherwise."""
    schema = context.run.specification.layout
    is_unfiltered_public = (
        schema.recognised and not schema.filters and not context.dataset.raw_table.simulated
    )
    return (
        "national"
        if is_unfiltered_public and context.dataset.design.weights.sum() >= _MIN_NATIONAL_HOMES
        else "survey"
    )


def build_end_uses_table(context: TableContext) -> Table:
    dataset = context.dataset
    total = build_total_column(context.dataset, label="Total")
    estimates = compute_national_estimates(context, context.primary_model).set_index("end_use", drop=False)
    fuel_total = estimates.loc[build_total_aggregate(dataset).key]
    weighted_home_count = dataset.design.weights.sum()
    by_size = estimates.loc[list(dataset.fuel.keys)].sort_values("estimate", ascending=False, kind="stable")
    data = pd.concat([estimates.loc[[fuel_total.name]], by_size]).drop_duplicates("end_use")
    per_home = fuel_total["estimate"] / weighted_home_count
    return create_table(
        f"{context.fuel} by end use: {describe_coverage(context)} totals",
        data.assign(
            share=data["estimate"] / fuel_total["estimate"], per_home=data["estimate"] / weighted_home_count
        ),
        (
            *END_USE_COLUMNS,
            total,
            *build_interval_columns(total),
            build_percent_column("share", "Share"),
            build_energy_column("per_home", "Per home", dataset.fuel.unit, per_home),
        ),
        f"Model {context.primary_model}, the primary model. Intervals cover calibration and sampling error "
        f"together. Per home is the average over all {weighted_home_count:,.0f} homes that the survey "
        "represents, with or without the end use.",
    )


def build_side_by_side_table(context: TableContext) -> Table:
    dataset = context.dataset
    level = context.selections[INTERVAL_LEVEL.key]
    aggregates = list_aggregates(dataset)
    groups = list_group_aggregates(dataset)
    keys = [aggregate.key for aggregate in aggregates]
    labels = [
        f"Group: {aggregate.label}" if aggregate in groups else aggregate.label for aggregate in aggregates
    ]
    data = pd.DataFrame({"end_use": keys, "label": labels}, index=keys)
    columns = list(END_USE_COLUMNS)
    total = build_total_column(dataset)
    for method in [*_order_methods(context), "engineering"]:
        estimates = _stack_estimates(context, [method], keys).drop_duplicates("end_use").set_index("end_use")
        headings = {"estimate": get_method_label(method)}
        if method != "engineering":
            headings |= {
                f"lower_{level}": f"{50 - int(level) / 2:g}%",
                f"upper_{level}": f"{50 + int(level) / 2:g}%",
            }
        for key, heading in headings.items():
            data[f"{method}_{key}"] = estimates[key]
            columns.append(
                replace(
                    total,
                    key=f"{method}_{key}",
                    label=heading,
                    minor=key != "estimate",
                    **BOUND_FIELDS.get(key, {}),
                )
            )
    interval_note = f"Beside each estimate is its {level}% interval: {_describe_uncertainty(context)}."
    return create_table(
        f"{context.fuel} by end use: {describe_coverage(context)} totals, by method",
        data,
        columns,
        interval_note,
        *list_method_notes(context),
        quotations=_list_method_quotations(context),
    )


def build_national_chart(context: TableContext) -> Table:
    dataset = context.dataset
    data = _stack_estimates(context, [*_order_methods(context), "engineering"], dataset.fuel.keys)
    order = data[data["method"] == context.primary_model].set_index("end_use")["estimate"]
    data = data.iloc[np.argsort(-data["end_use"].map(order).to_numpy(), kind="stable")]
    data = data.assign(
        method=data["method"].map(get_method_label),
        label=data["end_use"].map(dict(zip(dataset.fuel.keys, dataset.fuel.labels, strict=True))),
    )
    return create_table(
        f"{context.fuel} by end use: {describe_coverage(context)} totals",
        data,
        (*AGGREGATE_COLUMNS, *build_estimate_columns(build_total_column(dataset))),
        f"Thick bars are 50% intervals and thin bars 95%: {_describe_uncertainty(context)}.",
        figure=IntervalPlotSpec(
            "label", "estimate", "Total", "method", BOUNDS_50, BOUNDS_95, muted=("Engineering",)
        ),
    )


def _build_detailed_table(context: TableContext, title: str, keys: list[str]) -> Table:
    return create_table(
        title,
        _stack_estimates(context, list_methods(context), keys),
        (*AGGREGATE_COLUMNS, *build_estimate_columns(build_total_column(context.dataset))),
        "Intervals cover calibration and sampling error together. The baselines use β = 1: engineering is "
        "not reconciled, prorated is reconciled by ratio and minvar by minimum variance.",
        *list_method_notes(context),
        quotations=_list_method_quotations(context),
    )


def build_national_table(context: TableContext) -> Table:
    return _build_detailed_table(
        context, f"{context.fuel} by end use, under every method", context.dataset.fuel.keys
    )


def build_groups_table(context: TableContext) -> Table:
    keys = [aggregate.key for aggregate in list_aggregates(context.dataset) if len(aggregate.end_uses) > 1]
    return _build_detailed_table(context, f"{context.fuel} by group of end uses, under every method", keys)


def build_calibration_steps_table(context: TableContext) -> Table:
    dataset = context.dataset
    fit = context.fit
    unreconciled = compute_total_draws(fit, "none", (), progress=context.progress)[:, 0]
    stages = {
        "Engineering": compute_national_estimates(context, "engineering")["estimate"].to_numpy(),
        "Calibrated": unreconciled.mean(axis=0),
        "Reconciled": compute_national_estimates(context, fit.model.name)["estimate"].to_numpy(),
    }
    order = np.argsort(-stages["Reconciled"][: len(dataset.fuel.labels)], kind="stable")
    rows = [
        (dataset.fuel.labels[index], stage, totals[index])
        for index in order
        for stage, totals in stages.items()
    ]
    return create_table(
        f"From engineering estimate to reconciled total, {fit.model.title}",
        pd.DataFrame(rows, columns=["label", "stage", "estimate"]),
        (Column("label", "End use"), Column("stage", "Stage"), build_total_column(dataset)),
        "Calibration corrects each end use for all homes; reconciliation then meets each home's own bill.",
        figure=IntervalPlotSpec("label", "estimate", "Total", "stage", muted=("Engineering",), joined=True),
    )


TABLE_SPECS = (
    TableSpec(
        "end_uses",
        "End uses",
        Section.NATIONAL,
        build_end_uses_table,
        disclosure_scope=(LevelSums(("energy", "fuel")),),
    ),
    TableSpec(
        "national_table",
        "Totals side by side",
        Section.NATIONAL,
        build_side_by_side_table,
        (INTERVAL_LEVEL, UNCERTAINTY),
        COMPARISON_GROUP,
        disclosure_scope=END_USE_SUMS,
    ),
    TableSpec(
        "national_chart",
        "Totals by method",
        Section.NATIONAL,
        build_national_chart,
        (UNCERTAINTY,),
        COMPARISON_GROUP,
        disclosure_scope=END_USE_SUMS,
    ),
    TableSpec(
        "national",
        "Every method",
        Section.NATIONAL,
        build_national_table,
        group=COMPARISON_GROUP,
        disclosure_scope=END_USE_SUMS,
    ),
    TableSpec(
        "groups",
        "Groups of end uses",
        Section.NATIONAL,
        build_groups_table,
        group=COMPARISON_GROUP,
        is_applicable=lambda context: len(context.dataset.fuel.end_uses) > 1,
        disclosure_scope=END_USE_SUMS,
    ),
    TableSpec(
        "calibration_steps",
        "What calibration did",
        Section.NATIONAL,
        build_calibration_steps_table,
        (MODEL,),
        COMPARISON_GROUP,
        disclosure_scope=END_USE_SUMS,
    ),
)
