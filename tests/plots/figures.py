"""Builders of small tables with each type of figure."""

from calendar import month_abbr

import numpy as np
import pandas as pd

from recs_desktop.tables.table import (
    BarChartSpec,
    Column,
    HeatmapSpec,
    IntervalPlotSpec,
    LinePlotSpec,
    ScatterPlotSpec,
    StackedBarChartSpec,
    Table,
)

ROLES = {"lower": "lower", "upper": "upper"}


def build_interval_table(values, series=("Model II",), labels=None, **fields):
    """`values` are in billions. Each interval extends 10% on either side."""
    labels = labels or [f"Use {index}" for index in range(len(values))]
    rows = [
        (label, name, value * 1e9) for label, value in zip(labels, values, strict=True) for name in series
    ]
    data = pd.DataFrame(rows, columns=["label", "method", "estimate"])
    data = data.assign(lower=data.estimate * 0.9, upper=data.estimate * 1.1)
    labels_by_key = {"estimate": "Estimate", "lower": "From", "upper": "To"}
    columns = [
        Column(key, label, 1, "billion kWh", 1e9, role=ROLES.get(key, ""))
        for key, label in labels_by_key.items()
    ]
    figure = IntervalPlotSpec("label", "estimate", "Total", series="method", outer=("lower", "upper"))
    columns += [Column("label", "End use"), Column("method", "Method")]
    return Table("Totals", data, tuple(columns), figure=figure, **fields)


def build_xy_table(figure_type, xs, ys, **fields):
    """`ys` are in millions."""
    data = pd.DataFrame({"x": np.asarray(xs, float), "y": np.asarray(ys, float) * 1e6})
    columns = (Column("x", "Across", 0, "days"), Column("y", "Up", 0, "million kWh", 1e6))
    return Table("Plane", data, columns, figure=figure_type("x", "y", **fields))


def build_matrix_table(values):
    keys = [f"x{index + 1}" for index in range(len(values))]
    data = pd.DataFrame(values, columns=keys).assign(label=[f"Row {key}" for key in keys])
    columns = (Column("label", "End use"), *(Column(key, f"Column {key}", 2) for key in keys))
    return Table("Correlations", data, columns, figure=HeatmapSpec("label", tuple(keys), -0.2))


def iter_edge_case_tables():
    yield build_interval_table([])
    yield build_interval_table([np.nan, np.nan])
    yield build_interval_table([0.0, 0.0], series=[f"Series {index}" for index in range(40)])
    yield build_matrix_table([[np.nan]])
    yield from (
        build_bar_table([]),
        build_bar_table([np.nan, -1, 0], truth=True),
        build_bar_table(np.arange(200)),
    )
    yield from (
        build_stacked_table([]),
        build_stacked_table([[1, np.nan], [-1, 0]]),
        build_bill_table([]),
        build_bill_table([np.nan, 3]),
    )
    for figure_type in (LinePlotSpec, ScatterPlotSpec):
        yield build_xy_table(figure_type, [], [])
        yield build_xy_table(figure_type, [3], [np.inf])
        yield build_xy_table(figure_type, [1, 1], [1e-12, 1e-12])
    for style in ("steps", "filled"):
        yield build_xy_table(LinePlotSpec, [1, 2, 3, 4, 5], [1, np.nan, 2, 3, 1], style=style)
    yield build_xy_table(LinePlotSpec, np.arange(50_000), np.arange(50_000) % 7)


def build_bar_table(values, truth=False):
    """`values` are in billions. Each interval extends 10% on either side, and the truth is 20% higher."""
    estimate = np.asarray(values, float) * 1e9
    data = pd.DataFrame({"label": [f"Use {index}" for index in range(len(values))], "estimate": estimate})
    data = data.assign(lower=estimate * 0.9, upper=estimate * 1.1, truth=estimate * 1.2)
    data = data.assign(share=estimate / (np.nansum(estimate) or 1), basis="bills")
    labels_by_key = {"estimate": "Estimate", "lower": "From", "upper": "To", "truth": "Truth"}
    columns = [
        Column(key, label, 1, "billion kWh", 1e9, role=ROLES.get(key, ""))
        for key, label in labels_by_key.items()
    ]
    columns += [
        Column("label", "End use"),
        Column("share", "Share", 0, "%", 0.01),
        Column("basis", "Main information source"),
    ]
    figure = BarChartSpec("label", "estimate", "Total", ("lower", "upper"), "share", "truth" * truth, "basis")
    return Table("End uses", data, tuple(columns), figure=figure)


def build_stacked_table(values):
    """`values` has a row of monthly values for each end use. The table also has the monthly totals."""
    rows = [
        (month_abbr[month], f"Use {index}", value)
        for index, monthly_values in enumerate(values)
        for month, value in enumerate(monthly_values, 1)
    ]
    data = pd.DataFrame(rows, columns=["month", "label", "estimate"])
    total = data.groupby("month", as_index=False, sort=False)["estimate"].sum().assign(label="Total")
    columns = (Column("month", "Month"), Column("label", "End use"), Column("estimate", "Use", 0, "kWh"))
    figure = StackedBarChartSpec("month", "estimate", "label", "Use", omitted=("Total",))
    return Table("Months", pd.concat([data, total], ignore_index=True), columns, figure=figure)


def build_bill_table(daily):
    """Monthly bills of 2020, and a model of them that is 10% higher, with a band."""
    edges = pd.date_range("2020-01-01", periods=len(daily) + 1, freq="MS").strftime("%Y-%m-%d")
    billed = pd.DataFrame({"start": edges[:-1], "end": edges[1:], "daily": daily, "series": "Billed"})
    model = billed.assign(
        daily=billed.daily * 1.1, lower=billed.daily, upper=billed.daily * 1.3, series="Model V"
    )
    labels_by_key = {"daily": "Daily use", "lower": "From", "upper": "To"}
    columns = [Column(key, label, 1, "kWh", role=ROLES.get(key, "")) for key, label in labels_by_key.items()]
    columns += [Column("start", "Date"), Column("end", "End"), Column("series", "Series")]
    figure = LinePlotSpec("start", "daily", "series", band=("lower", "upper"), dates=True, until="end")
    return Table("Bills", pd.concat([billed, model], ignore_index=True), tuple(columns), figure=figure)
