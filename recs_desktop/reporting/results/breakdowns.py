"""Totals, shares and averages by any column or pair of columns, with publication flags."""

from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.estimation.domains import Measure, assign_publication_flags, estimate_by_level
from recs_desktop.estimation.home_selection import split_homes_by_level
from recs_desktop.estimation.ownership import build_ownership_allocation
from recs_desktop.io.levels import (
    MAX_LEVELS,
    MIN_HOMES_PER_LEVEL,
    build_levels,
    compute_max_level_count,
    get_column_label,
)
from recs_desktop.reporting.results.methods import (
    AGGREGATE_COLUMNS,
    BOUNDS_50,
    BOUNDS_95,
    END_USE_COLUMNS,
    METHOD_COLUMN,
    OFFICIAL,
    EndUseAggregate,
    build_aggregate_frame,
    build_estimate_columns,
    build_total_aggregate,
    compute_aggregate_allocation,
    get_method_label,
    list_aggregates,
    list_methods,
    list_single_end_uses,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.design import UNDEFINED_STANDARD_ERROR_NOTE
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import END_USE_SUMS, LevelSums, ScopePart, SummedQuantity
from recs_desktop.tables.table import (
    Column,
    IntervalPlotSpec,
    Table,
    build_energy_column,
    build_percent_column,
    create_table,
)

MEASURES: dict[str, str] = {
    "total": "Total",
    "share": "Share of the fuel",
    "average": "Average per home",
    "user_average": "Average per home that has it",
}
MEASURE_QUANTITIES: dict[str, tuple[SummedQuantity, ...]] = {
    "total": ("energy",),
    "share": ("energy", "fuel"),
    "average": ("energy", "homes"),
    "user_average": ("energy", "owners"),
}
"""The sums that each measure discloses."""
BREAKDOWN_SETTINGS = ("breakdowns", "max_rse", "min_cases")
"""The fields of `Reporting` that a breakdown reads."""
_FLAG_COLUMNS = (Column("cases", "Cases", 0), Column("rse", "RSE", 1, "%"), Column("flag", "Flag"))


def format_breakdown_name(columns: tuple[str, ...]) -> str:
    return " × ".join(columns)


def validate_breakdown(dataset: FuelDataset, columns: tuple[str, ...]) -> None:
    """Raise `UserError` unless `columns` is one or two columns whose levels do not identify homes."""
    if len(columns) not in (1, 2):
        raise UserError(f"A breakdown is by one column or by a pair, not by {len(columns)}.")
    level_count = len(build_levels(dataset.raw_table, columns).codes)
    name = format_breakdown_name(columns)
    home_count = len(dataset.annual_bills)
    if level_count > compute_max_level_count(home_count):
        raise UserError(
            f"{dataset.raw_table.name}: {name} has {level_count:,} levels among {home_count:,} homes. "
            f"A breakdown needs at most {MAX_LEVELS:,} levels, of {MIN_HOMES_PER_LEVEL} homes or more "
            "on average. Choose a column of categories."
        )


def compute_breakdown(
    context: TableContext,
    columns: tuple[str, ...],
    method: str,
    measure: Measure,
    aggregates: list[EndUseAggregate],
) -> pd.DataFrame:
    """Return a row for each level and each of the aggregates that `method` has. No columns give all homes."""
    dataset = context.dataset
    reporting = context.run.specification.reporting
    level_homes = split_homes_by_level(dataset, columns)
    aggregates, allocation = compute_aggregate_allocation(context, method, aggregates, columns)
    denominator = None
    if measure == "share":
        # Official figures may not cover every end use. Prorating gives the bill, or else the estimates' sum.
        denominator_method = "prorated" if method == OFFICIAL else method
        denominator = compute_aggregate_allocation(
            context, denominator_method, [build_total_aggregate(dataset)], columns
        )[1]
    elif measure == "user_average" and method != OFFICIAL:
        denominator = build_ownership_allocation(
            dataset, allocation, [aggregate.end_uses for aggregate in aggregates], columns
        )
    frame = estimate_by_level(allocation, denominator, dataset.design, level_homes, measure, context.progress)
    frame["flag"] = assign_publication_flags(frame, reporting.max_rse, reporting.min_cases)
    return pd.concat([build_level_identifiers(dataset, columns, method, aggregates), frame], axis=1)


def build_level_identifiers(
    dataset: FuelDataset, columns: tuple[str, ...], method: str, aggregates: list[EndUseAggregate]
) -> pd.DataFrame:
    """Return a row for each level of the breakdown by `columns` and each aggregate, which varies fastest."""
    levels = build_levels(dataset.raw_table, columns)
    return build_aggregate_frame(method, aggregates * len(levels.codes)).assign(
        by=format_breakdown_name(columns),
        level=np.repeat(levels.codes, len(aggregates)),
        level_label=np.repeat(levels.labels, len(aggregates)),
    )


def build_measure_column(dataset: FuelDataset, measure: str, frame: pd.DataFrame) -> Column:
    if measure == "share":
        return build_percent_column("estimate", MEASURES[measure])
    max_value = np.nanmax(frame["estimate"].to_numpy(), initial=0.0)
    return build_energy_column("estimate", MEASURES[measure], dataset.fuel.unit, float(max_value))


def _build_notes(context: TableContext, data: pd.DataFrame) -> tuple[str, str]:
    reporting = context.run.specification.reporting
    return (
        f"Q: the RSE is above {reporting.max_rse:g}% or there are fewer than {reporting.min_cases} cases. "
        "N: no cases. Intervals cover calibration and sampling error.",
        UNDEFINED_STANDARD_ERROR_NOTE if (data["se"].isna() & data["estimate"].notna()).any() else "",
    )


def get_breakdowns(context: TableContext) -> dict[str, tuple[str, ...]]:
    """Return the columns of each breakdown, by its name."""
    return {
        format_breakdown_name(columns): columns for columns in context.run.specification.reporting.breakdowns
    }


def get_breakdown_labels(context: TableContext) -> dict[str, str]:
    raw_table = context.dataset.raw_table
    return {
        name: " × ".join(get_column_label(raw_table, column) for column in columns)
        for name, columns in get_breakdowns(context).items()
    }


def get_breakdown_methods(context: TableContext) -> dict[str, str]:
    """Return the labels of the methods that have values for each home, the primary model first."""
    has_home_values = any(official.values is not None for official in context.dataset.officials)
    methods = [method for method in reversed(list_methods(context)) if method != OFFICIAL or has_home_values]
    return {
        method: get_method_label(method)
        for method in sorted(methods, key=lambda name: name != context.primary_model)
    }


BY = TableOption("by", "By", get_breakdown_labels, export_count=None)
MEASURE = TableOption("measure", "Measure", lambda context: MEASURES)
EVERY_MEASURE = TableOption("measure", "Measure", lambda context: MEASURES, export_count=None)
METHOD = TableOption("method", "Method", get_breakdown_methods)
AGGREGATE = TableOption(
    "end_use",
    "End use",
    lambda context: {aggregate.key: aggregate.label for aggregate in list_aggregates(context.dataset)},
)


def _compute_selected_breakdown(
    context: TableContext, method: str, aggregates: list[EndUseAggregate]
) -> pd.DataFrame:
    columns = get_breakdowns(context)[context.selections[BY.key]]
    measure = cast(Measure, context.selections[MEASURE.key])
    return compute_breakdown(context, columns, method, measure, aggregates).assign(
        method=get_method_label(method)
    )


def _format_title(context: TableContext, subject: str, estimate: Column) -> str:
    breakdown_label = get_breakdown_labels(context)[context.selections[BY.key]]
    return f"{subject}: {estimate.label.lower()}, by {breakdown_label}"


def _format_selected_table(
    context: TableContext, title: str, data: pd.DataFrame, figure: IntervalPlotSpec | None = None
) -> Table:
    estimate, *errors = build_estimate_columns(
        build_measure_column(context.dataset, context.selections[MEASURE.key], data)
    )
    level = (Column("level", "Code", shown=False), Column("level_label", "Level"))
    columns = (*level, *END_USE_COLUMNS, METHOD_COLUMN, estimate, *_FLAG_COLUMNS, *errors)
    return create_table(
        _format_title(context, title, estimate), data, columns, *_build_notes(context, data), figure=figure
    )


def build_breakdown_chart(context: TableContext, compare_models: bool = False) -> Table:
    """Chart the primary model or, with `compare_models`, every model and any official values."""
    aggregate = next(
        aggregate
        for aggregate in list_aggregates(context.dataset)
        if aggregate.key == context.selections[AGGREGATE.key]
    )
    methods = [
        method
        for method in get_breakdown_methods(context)
        if method in ((*context.fits, OFFICIAL) if compare_models else (context.primary_model,))
    ]
    data = pd.concat([_compute_selected_breakdown(context, method, [aggregate]) for method in methods])
    flag_by_level = data[data["flag"] != ""].groupby("level")["flag"].first()
    data["level_label"] += (" (" + data["level"].map(flag_by_level).astype("str") + ")").fillna("")
    axis = MEASURES[context.selections[MEASURE.key]]
    return _format_selected_table(
        context,
        aggregate.label,
        data,
        IntervalPlotSpec("level_label", "estimate", axis, "method", BOUNDS_50, BOUNDS_95),
    )


def build_breakdown_table(context: TableContext) -> Table:
    data = _compute_selected_breakdown(
        context, context.selections[METHOD.key], list_aggregates(context.dataset)
    )
    return _format_selected_table(context, context.fuel, data)


def build_breakdown_grid(context: TableContext) -> Table:
    """Return a row for each level and a column for each end use, as in EIA's published tables."""
    data = _compute_selected_breakdown(
        context, context.selections[METHOD.key], list_aggregates(context.dataset)
    )
    estimate = build_measure_column(context.dataset, context.selections[MEASURE.key], data)
    aggregates = data.drop_duplicates("end_use")
    cells = data["estimate"].where(data["flag"] == "").to_numpy().reshape(-1, len(aggregates))
    wide = pd.DataFrame(cells, columns=aggregates["end_use"].tolist())
    wide["level_label"] = data["level_label"].to_numpy()[:: len(aggregates)]
    value_columns = [
        replace(estimate, key=key, label=label)
        for key, label in zip(aggregates["end_use"], aggregates["label"], strict=True)
    ]
    return create_table(
        f"{_format_title(context, context.fuel, estimate)}, "
        f"{get_method_label(context.selections[METHOD.key])}",
        wide,
        (Column("level_label", "Level"), *value_columns),
        "A blank is a cell flagged Q or N. The breakdown table has its flag, and every cell's uncertainty.",
    )


def build_all_methods_breakdown(context: TableContext) -> Table:
    dataset = context.dataset
    data = pd.concat(
        compute_breakdown(context, columns, method, "total", list_single_end_uses(dataset))
        for columns in get_breakdowns(context).values()
        for method in reversed(get_breakdown_methods(context))
    )
    columns = (
        *AGGREGATE_COLUMNS,
        *build_estimate_columns(build_measure_column(dataset, "total", data)),
        Column("by", "By"),
        Column("level", "Code"),
        *_FLAG_COLUMNS,
        Column("level_label", "Level"),
    )
    return create_table(
        f"{context.fuel}: totals by level, under every method", data, columns, *_build_notes(context, data)
    )


def has_breakdowns(context: TableContext) -> bool:
    return bool(get_breakdowns(context))


def _get_disclosure_scope(selections: Mapping[str, str]) -> tuple[ScopePart, ...]:
    return (LevelSums(MEASURE_QUANTITIES[selections[MEASURE.key]]),)


TABLE_SPECS = (
    TableSpec(
        "breakdown_chart",
        "Breakdown chart",
        Section.BREAKDOWNS,
        build_breakdown_chart,
        (BY, AGGREGATE, MEASURE),
        is_applicable=has_breakdowns,
        depends_on=BREAKDOWN_SETTINGS,
        disclosure_scope=_get_disclosure_scope,
    ),
    TableSpec(
        "breakdown_models",
        "Models by level",
        Section.BREAKDOWNS,
        partial(build_breakdown_chart, compare_models=True),
        (BY, AGGREGATE, MEASURE),
        is_applicable=has_breakdowns,
        depends_on=BREAKDOWN_SETTINGS,
        disclosure_scope=_get_disclosure_scope,
    ),
    TableSpec(
        "breakdown_grid",
        "Levels by end use",
        Section.BREAKDOWNS,
        build_breakdown_grid,
        (BY, MEASURE, METHOD),
        is_applicable=has_breakdowns,
        depends_on=BREAKDOWN_SETTINGS,
        disclosure_scope=_get_disclosure_scope,
    ),
    TableSpec(
        "breakdown_table",
        "Breakdown table",
        Section.BREAKDOWNS,
        build_breakdown_table,
        (BY, EVERY_MEASURE, METHOD),
        is_applicable=has_breakdowns,
        depends_on=BREAKDOWN_SETTINGS,
        disclosure_scope=_get_disclosure_scope,
    ),
    TableSpec(
        "breakdown",
        "Every method by level",
        Section.BREAKDOWNS,
        build_all_methods_breakdown,
        is_applicable=has_breakdowns,
        depends_on=BREAKDOWN_SETTINGS,
        disclosure_scope=END_USE_SUMS,
    ),
)
