"""Selection of the chart class for each type of figure."""

from recs_desktop.plots.bars import BarChart, StackedBarChart
from recs_desktop.plots.chart import Chart
from recs_desktop.plots.intervals import IntervalChart
from recs_desktop.plots.items import PlotStyle
from recs_desktop.plots.matrix import MatrixChart
from recs_desktop.plots.xy_charts import CurveChart, ScatterChart
from recs_desktop.tables.table import (
    BarChartSpec,
    HeatmapSpec,
    IntervalPlotSpec,
    LinePlotSpec,
    ScatterPlotSpec,
    StackedBarChartSpec,
    Table,
)


def build_chart(table: Table, plot_style: PlotStyle) -> Chart:
    match table.figure:
        case IntervalPlotSpec():
            return IntervalChart(table, table.figure, plot_style)
        case HeatmapSpec():
            return MatrixChart(table, table.figure, plot_style)
        case LinePlotSpec():
            return CurveChart(table, table.figure, plot_style)
        case ScatterPlotSpec():
            return ScatterChart(table, table.figure, plot_style)
        case BarChartSpec():
            return BarChart(table, table.figure, plot_style)
        case StackedBarChartSpec():
            return StackedBarChart(table, table.figure, plot_style)
    raise ValueError(f"{table.title} has no figure")
