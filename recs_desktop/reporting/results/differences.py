"""The difference between each model's totals and the official figures."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import LazyArray
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.reporting.results.methods import (
    AGGREGATE_COLUMNS,
    BOUNDS_50,
    BOUNDS_95,
    OFFICIAL,
    build_aggregate_frame,
    build_estimate_columns,
    build_official_aggregate,
    build_total_column,
    compute_method_allocation,
    get_method_label,
    stack_home_columns,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.tables.disclosure_scope import LevelSums
from recs_desktop.tables.table import (
    Column,
    IntervalPlotSpec,
    ReferenceLine,
    Table,
    build_percent_column,
    create_table,
)


def _compute_differences(context: TableContext, model: str) -> pd.DataFrame:
    """Return a row for each official figure. The sampling variance is that of the paired home differences."""
    design = context.dataset.design
    officials = context.dataset.officials
    allocation = compute_method_allocation(context, model).sum_groups(
        [official.end_uses for official in officials]
    )
    official_values = stack_home_columns(context.dataset, [official.values for official in officials])
    published, se = np.transpose(
        [(official.total, official.se) if official.values is None else (0.0, 0.0) for official in officials]
    )
    totals = design.compute_total(official_values) + published
    variance = design.compute_total_variance(
        LazyArray(
            len(official_values),
            lambda home_indices: allocation.home_values[home_indices] - official_values[home_indices],
        )
    )
    variance += se**2
    frame = build_aggregate_frame(
        get_method_label(model),
        [build_official_aggregate(official, context.dataset.fuel.keys) for official in officials],
    )
    differences = summarize_draws(
        allocation.draws[:, 0] - totals, variance, "both", True, design.degrees_of_freedom
    )
    frame = frame.assign(official=totals, **differences)
    direction = np.select([frame["lower_95"] > 0, frame["upper_95"] < 0], ["Higher", "Lower"], "")
    return frame.assign(beyond=direction, relative=frame["estimate"] / frame["official"].replace(0, np.nan))


def build_differences_table(context: TableContext) -> Table:
    dataset = context.dataset
    models = sorted(context.fits, key=lambda name: name != context.primary_model)
    difference, *error_columns = build_estimate_columns(build_total_column(dataset, label="Difference"))
    has_published_totals = any(official.values is None for official in dataset.officials)
    return create_table(
        "Model less official figure",
        pd.concat([_compute_differences(context, model) for model in models]),
        (
            *AGGREGATE_COLUMNS,
            build_total_column(dataset, "official", "Official"),
            difference,
            build_percent_column("relative", "Relative"),
            Column("beyond", "Beyond its uncertainty"),
            *error_columns,
        ),
        "A difference is beyond its uncertainty when its 95% interval leaves out 0. Both figures come from "
        "the same homes, so the sampling error is that of the home-by-home differences.",
        "A published total cannot be paired with the homes, so its error is taken as independent."
        if has_published_totals
        else "",
        figure=IntervalPlotSpec(
            "label", "estimate", "Difference", "method", BOUNDS_50, BOUNDS_95, (ReferenceLine(0.0),)
        ),
    )


TABLE_SPECS = (
    TableSpec(
        "differences",
        "Against official figures",
        Section.NATIONAL,
        build_differences_table,
        group="Methods compared",
        is_applicable=lambda context: bool(context.dataset.officials),
        disclosure_scope=(LevelSums(method=OFFICIAL),),
    ),
)
