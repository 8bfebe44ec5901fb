"""Summaries of the residuals. They contain no individual home's values, so they are exported by default."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import IndexArray
from recs_desktop.diagnostics.common import MIN_GROUP_SIZE, compute_critical_z, sample_checked_homes
from recs_desktop.diagnostics.convergence.spectrum import compute_autocorrelations
from recs_desktop.diagnostics.residuals.outliers import MAX_COOKS_DISTANCE
from recs_desktop.diagnostics.residuals.patterns import (
    RESIDUAL_CLIP,
    compute_durbin_watson,
    measure_residual_patterns,
    split_into_bands,
)
from recs_desktop.diagnostics.residuals.quantile_residuals import compute_residuals
from recs_desktop.io.levels import build_levels
from recs_desktop.reporting.checks.common import RESIDUALS, format_sample_note
from recs_desktop.reporting.checks.covariates import ALONG, COLUMN_PREFIX, GROUPED_BY, get_selected_covariate
from recs_desktop.reporting.checks.home_plots import RESIDUAL_NOTE
from recs_desktop.reporting.results.table_spec import MODEL, TableContext
from recs_desktop.tables.conversion import get_display_column
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS, CountedRows
from recs_desktop.tables.table import (
    Column,
    IntervalPlotSpec,
    LinePlotSpec,
    ReferenceLine,
    Table,
    create_table,
    format_value,
)

MAX_GROUPS = 60
MAX_LAG = 30


def build_residual_patterns_table(context: TableContext) -> Table:
    residuals = compute_residuals(context.fit, progress=context.progress)
    patterns = measure_residual_patterns(residuals.quantile, residuals.predicted)
    home_count = len(residuals.quantile)
    effects = {
        "Skewness": patterns.skewness,
        "Excess kurtosis": patterns.excess_kurtosis,
        "Log of the spread in the top third of predictions over the bottom third": patterns.log_sd_ratio,
        "Mean in the band of predictions where it is furthest from 0": patterns.trend,
        "Correlation of neighbours in the file": patterns.serial_correlation,
    }
    rows = [
        (label, "Found" if effect.is_detected else "Not found", effect.value, effect.se, effect.tolerance)
        for label, effect in effects.items()
    ]
    critical_z = compute_critical_z(home_count)
    return create_table(
        f"Patterns in the quantile residuals, {context.fit.model.title}",
        pd.DataFrame(rows, columns=["measure", "finding", "value", "se", "matters_from"]),
        (
            Column("measure", "Measure"),
            Column("finding", "Pattern"),
            Column("value", "Value", 2),
            Column("se", "SE", 2, minor=True),
            Column("matters_from", "Tolerance, ±", 2),
        ),
        "Each measure is 0 under a correct model. A pattern must both exceed the tolerance and be "
        f"significant. Residuals are clipped to ±{RESIDUAL_CLIP:g} here, so that one outlier is no pattern.",
        f"Of {home_count:,} homes, {(np.abs(residuals.quantile) > critical_z).sum():,} have a residual "
        f"beyond ±{critical_z:.1f}, {(residuals.leverage > 0.2).sum():,} a leverage above 0.2, and "
        f"{(residuals.cooks_distance > MAX_COOKS_DISTANCE).sum():,} a Cook's distance above "
        f"{MAX_COOKS_DISTANCE:g}.",
        RESIDUAL_NOTE,
        format_sample_note(context.dataset),
    )


def _group_homes(context: TableContext, values: pd.Series, column: Column) -> dict[str, IndexArray]:
    """Return the indices of the checked homes in each group, by label.

    A text column, or one with few values, is grouped by level. Any other is cut into bands of equal size.
    """
    selected = context.selections[GROUPED_BY.key]
    if selected.startswith(COLUMN_PREFIX) and (column.decimals is None or values.nunique() <= 20):
        levels = build_levels(context.dataset.raw_table, [selected.removeprefix(COLUMN_PREFIX)])
        level_by_home = levels.index[sample_checked_homes(context.dataset)]
        largest = np.sort(np.argsort(-np.bincount(level_by_home), kind="stable")[:MAX_GROUPS])
        return {levels.labels[level]: np.flatnonzero(level_by_home == level) for level in largest}
    nonmissing_indices = np.flatnonzero(values.notna())
    column = get_display_column(column, context.unit_system)
    groups = {}
    for number, band in enumerate(split_into_bands(values.to_numpy()[nonmissing_indices]), 1):
        mean = format_value(values.iloc[nonmissing_indices[band]].mean(), column)
        groups[f"Band {number}: mean {mean} {column.unit}".strip()] = nonmissing_indices[band]
    return groups | {"Missing": np.flatnonzero(values.isna())}


def build_residual_groups_table(context: TableContext) -> Table:
    residuals = compute_residuals(context.fit, progress=context.progress).quantile
    values, column = get_selected_covariate(context, GROUPED_BY)
    rows = [
        (label, len(home_indices), residuals[home_indices].mean(), residuals[home_indices].std(ddof=1))
        for label, home_indices in _group_homes(context, values, column).items()
        if len(home_indices) >= MIN_GROUP_SIZE
    ]
    data = pd.DataFrame(rows, columns=["group", "homes", "mean", "sd"])
    half_width = 1.96 * data["sd"] / data["homes"] ** 0.5
    offsets = {"lower": -half_width, "upper": half_width, "below": -data["sd"], "above": data["sd"]}
    references = (ReferenceLine(0.0), ReferenceLine(-1.0, "±1"), ReferenceLine(1.0, "±1"))
    return create_table(
        f"Quantile residuals by “{column.label}”, {context.fit.model.title}",
        data.assign(**{key: data["mean"] + offset for key, offset in offsets.items()}),
        (
            Column("group", "Group"),
            Column("homes", "Homes", 0),
            Column("mean", "Mean", 2),
            Column("lower", "95% from", 2, minor=True, role="lower"),
            Column("upper", "95% to", 2, minor=True, role="upper"),
            Column("sd", "Sd", 2),
            Column("below", "−1 sd", 2, shown=False),
            Column("above", "+1 sd", 2, shown=False),
        ),
        "Thick bars, the mean's 95% interval, should cross 0. Thin bars, one sd to each side, should reach "
        "±1.",
        f"Groups of under {MIN_GROUP_SIZE} homes are left out, and any beyond the {MAX_GROUPS} largest.",
        format_sample_note(context.dataset),
        figure=IntervalPlotSpec(
            "group", "mean", "Quantile residual", "", ("lower", "upper"), ("below", "above"), references
        )
        if rows
        else None,
    )


def build_residual_order_plot(context: TableContext) -> Table:
    residuals = compute_residuals(context.fit, progress=context.progress).quantile
    values, column = get_selected_covariate(context, ALONG)
    ordered = residuals[values.sort_values(kind="stable").index]
    correlations = compute_autocorrelations(ordered, MAX_LAG)[1:]
    half_width = 1.96 / np.sqrt(len(ordered))
    band = tuple(ReferenceLine(end, "95% of lags if independent") for end in (-half_width, half_width))
    return create_table(
        f"Autocorrelation of residuals along “{column.label}”, {context.fit.model.title}",
        pd.DataFrame({"lag": np.arange(len(correlations)) + 1, "autocorrelation": correlations}),
        (Column("lag", "Lag", 0), Column("autocorrelation", "Autocorrelation", 3)),
        f"Durbin–Watson is {compute_durbin_watson(ordered):.3f}; independent residuals give "
        f"2 ± {2 * half_width:.3f} (95%). Below that, nearby homes in this order have correlated errors. "
        "Ties keep the order of the file.",
        format_sample_note(context.dataset),
        figure=LinePlotSpec("lag", "autocorrelation", horizontal=band),
    )


TABLE_SPECS = (
    RESIDUALS.create_spec(
        "residual_patterns",
        "Patterns in the residuals",
        build_residual_patterns_table,
        disclosure_scope=FIT_STATISTICS,
    ),
    RESIDUALS.create_spec(
        "residual_groups",
        "Residuals by group",
        build_residual_groups_table,
        (MODEL, GROUPED_BY),
        disclosure_scope=(CountedRows("homes"),),
    ),
    RESIDUALS.create_spec(
        "residual_order",
        "Runs of like residuals",
        build_residual_order_plot,
        (MODEL, ALONG),
        disclosure_scope=FIT_STATISTICS,
    ),
)
