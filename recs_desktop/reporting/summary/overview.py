"""The summary table: the primary model's end uses by size, with the small ones combined."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.diagnostics.prior.contraction import identify_information_sources
from recs_desktop.reporting.results.methods import (
    BOUNDS_95,
    EndUseAggregate,
    build_interval_columns,
    build_total_column,
    compute_aggregate_estimates,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.reporting.summary.findings import Findings
from recs_desktop.reporting.summary.precision import list_precision_paragraphs
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import LevelSums
from recs_desktop.tables.table import (
    BarChartSpec,
    Column,
    Table,
    build_percent_column,
    create_table,
    format_value,
)

MAX_BARS = 11
SMALL_SHARE = 0.02


def _select_aggregates(findings: Findings) -> tuple[list[EndUseAggregate], EndUseAggregate | None]:
    """Return the residual and the large end uses, largest first, and the aggregate of the others if any."""
    fuel = findings.fuel
    shares = findings.totals / findings.total_estimate["estimate"]
    large = [
        index
        for index in findings.indices_by_size
        if shares[index] >= SMALL_SHARE and index != fuel.unknown_index
    ][: MAX_BARS - 2]
    small = [index for index in findings.indices_by_size if index not in (*large, fuel.unknown_index)]
    if len(findings.indices_by_size) <= MAX_BARS or len(small) < 2:
        small = []
    separate = [
        EndUseAggregate((int(index),), fuel.labels[index], fuel.keys)
        for index in findings.indices_by_size
        if index not in small
    ]
    if not small:
        return separate, None
    return separate, EndUseAggregate(
        tuple(sorted(map(int, small))), f"{len(small)} smaller end uses", fuel.keys
    )


def _compute_true_totals(dataset: FuelDataset) -> FloatArray | None:
    """Return the true total of each end use, or None unless the data is simulated and includes them."""
    columns = [dataset.raw_table.find_column(f"true_{end_use.column}") for end_use in dataset.fuel.end_uses]
    if not (dataset.raw_table.simulated and all(columns)):
        return None
    return np.array(
        [dataset.design.weights @ dataset.raw_table.frame[column].to_numpy() for column in columns]
    )


def _find_main_source(aggregate: EndUseAggregate, sources: list[str], totals: FloatArray) -> str:
    """Return the information source of the largest share of the aggregate's energy."""
    energy = (
        pd.Series(totals[list(aggregate.end_uses)])
        .groupby([sources[index] for index in aggregate.end_uses])
        .sum()
    )
    return str(energy.idxmax())


def build_summary_table(context: TableContext) -> Table:
    """The title gives the fuel's total, and the notes are the summary sentences."""
    dataset = context.dataset
    findings = Findings(context)
    sources = identify_information_sources(context.fit)
    separate, small = _select_aggregates(findings)
    aggregates = [*separate, small] if small else separate
    data = compute_aggregate_estimates(context, context.primary_model, aggregates)
    data["share"] = data["estimate"] / findings.total_estimate["estimate"]
    data["rests_on"] = [_find_main_source(aggregate, sources, findings.totals) for aggregate in aggregates]
    total = build_total_column(dataset)
    columns = [
        Column("end_use", "Key", shown=False),
        Column("label", "End use"),
        total,
        *build_interval_columns(total),
        build_percent_column("share", "Share"),
        Column("rests_on", "Main information source"),
    ]
    if (truth := _compute_true_totals(dataset)) is not None:
        data["truth"] = [truth[list(aggregate.end_uses)].sum() for aggregate in aggregates]
        columns.append(replace(total, key="truth", label="Simulated truth"))
    estimate, lower, upper = (
        format_value(findings.total_estimate[key], findings.total_column) for key in ("estimate", *BOUNDS_95)
    )
    sentences = [*findings.list_summary_sentences(), *list_precision_paragraphs(findings)]
    return create_table(
        f"{context.fuel}: {estimate} {findings.total_column.unit} (95% interval {lower} to {upper})",
        data,
        columns,
        *sentences,
        quotations=findings.quotations,
        figure=BarChartSpec(
            "label",
            "estimate",
            "Total",
            interval=BOUNDS_95,
            share="share",
            truth="" if truth is None else "truth",
            basis="rests_on",
            muted=(small.label,) if small else (),
        ),
    )


TABLE_SPECS = (
    TableSpec(
        "summary",
        "Summary",
        Section.SUMMARY,
        build_summary_table,
        disclosure_scope=(LevelSums(("energy", "fuel")),),
    ),
)
