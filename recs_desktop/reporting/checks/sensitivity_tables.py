"""Tables of the sensitivity of the predicted bill and the reconciled totals to each β, under the priors."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.diagnostics.prior.identifiability import analyze_collinearity
from recs_desktop.diagnostics.sensitivity.sobol_indices import (
    SimulatedOutputs,
    compute_first_order_indices,
    simulate_mean_bills,
    simulate_reconciled_totals,
)
from recs_desktop.reporting.checks.common import PRIORS, build_end_use_frame
from recs_desktop.reporting.results.methods import END_USE_COLUMNS, get_reconciliation_rule
from recs_desktop.reporting.results.table_spec import MODEL, TableContext, TableOption
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.table import (
    Column,
    HeatmapSpec,
    IntervalPlotSpec,
    Table,
    build_percent_column,
    create_table,
)

BILL = "bill"


def _list_outputs(context: TableContext) -> dict[str, str]:
    fuel = context.dataset.fuel
    totals = {key: f"Total of {label}" for key, label in zip(fuel.keys, fuel.labels, strict=True)}
    return {BILL: "The predicted bill", **totals}


OUTPUT = TableOption("output", "Output", _list_outputs)


def _simulate_totals(context: TableContext) -> SimulatedOutputs:
    model = context.fit.model
    return simulate_reconciled_totals(
        model, get_reconciliation_rule(context, model.name), progress=context.progress
    )


def _compute_indices(context: TableContext, outputs: SimulatedOutputs, output_index: int) -> FloatArray:
    """Return the first-order indices, with exactly 0 instead of noise for an end use that no home has."""
    return compute_first_order_indices(outputs.beta, outputs.values[:, output_index]) * (
        analyze_collinearity(context.dataset).owner_counts > 0
    )


def _build_notes(outputs: SimulatedOutputs) -> tuple[str, ...]:
    point_count = len(outputs.beta)
    sample = (
        f" and a weighted sample of {outputs.sampled_home_count:,} homes"
        if outputs.sampled_home_count
        else ""
    )
    return (
        f"First-order indices by RBD-FAST, from {point_count:,} draws of β from its prior{sample}. The other "
        f"parameters are at their prior medians. An index is accurate to about {200 / point_count**0.5:.0f} "
        "percentage points.",
    )


def build_sensitivity_table(context: TableContext) -> Table:
    selected = context.selections[OUTPUT.key]
    model = context.fit.model
    outputs = (
        simulate_mean_bills(model, progress=context.progress)
        if selected == BILL
        else _simulate_totals(context)
    )
    output_index = 0 if selected == BILL else context.dataset.fuel.keys.index(selected)
    data = build_end_use_frame(context.dataset, share=_compute_indices(context, outputs, output_index))
    return create_table(
        f"{_list_outputs(context)[selected]}: sensitivity to each β, {model.title}",
        data.sort_values("share", ascending=False, kind="stable"),
        (*END_USE_COLUMNS, build_percent_column("share", "Share of variance")),
        "The bills carry little information about a β that hardly affects their weighted mean."
        if selected == BILL
        else "",
        "No β moves this total." if data["share"].isna().all() else "",
        *_build_notes(outputs),
        figure=IntervalPlotSpec("label", "share", "Share of the variance under the priors"),
    )


def build_sensitivity_matrix(context: TableContext) -> Table:
    outputs = _simulate_totals(context)
    fuel = context.dataset.fuel
    rows = []
    for output_index in range(len(fuel.keys)):
        context.progress.report("Sensitivity indices", output_index / len(fuel.keys))
        rows.append(_compute_indices(context, outputs, output_index))
    return create_table(
        f"Share of each total's variance (rows) from each β (columns), {context.fit.model.title}",
        build_end_use_frame(context.dataset, **dict(zip(fuel.keys, np.transpose(rows), strict=True))),
        (Column("label", "Total"), *(Column(*pair, 2) for pair in zip(fuel.keys, fuel.labels, strict=True))),
        "A total depends on other end uses' β because the end uses must sum to the bill.",
        *_build_notes(outputs),
        figure=HeatmapSpec("label", tuple(fuel.keys)),
        row_subjects=[(label,) for label in fuel.labels],
    )


TABLE_SPECS = (
    PRIORS.create_spec(
        "sensitivity",
        "Which corrections matter",
        build_sensitivity_table,
        (MODEL, OUTPUT),
        disclosure_scope=FIT_STATISTICS,
    ),
    PRIORS.create_spec(
        "sensitivity_totals",
        "Sensitivity of totals",
        build_sensitivity_matrix,
        disclosure_scope=FIT_STATISTICS,
    ),
)
