"""Horizontal bar charts with intervals, and stacked column charts."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSizeF

from recs_desktop.core.arrays import IndexArray
from recs_desktop.plots.axes import CategoryAxis, ValueAxis, compute_axis_range, compute_bottom_axis_height
from recs_desktop.plots.chart import Chart, DataPoint, build_line_sample, build_swatch
from recs_desktop.plots.items import PlotStyle, Points, build_pen, build_segments
from recs_desktop.plots.palette import DIAMOND, SeriesStyle
from recs_desktop.tables.table import BarChartSpec, StackedBarChartSpec, Table, format_value

MAX_LAYERS = 8
_BAR_THICKNESS = 0.7
_COLUMN_WIDTH = 0.76


class BarChart(Chart):
    zoomable_axes = (True, False)

    def __init__(self, table: Table, figure: BarChartSpec, plot_style: PlotStyle) -> None:
        super().__init__(table, plot_style)
        self.figure = figure
        self.value_key = figure.value
        self.labels = self._format_column(figure.category)
        values = self.get_scaled_values(self.value_key)
        starts = self.get_scaled_values(figure.start, self.value_key) if figure.start else values * np.nan
        is_step = np.isfinite(starts)
        self.starts = np.where(is_step, starts, 0.0)
        self.xs = self.starts + values
        self.ys = np.arange(len(self.labels)) + 0.5
        self.drawn_rows = rows = np.flatnonzero(np.isfinite(self.xs))
        palette = plot_style.palette
        plot = self.add_plot(
            left=CategoryAxis("left", plot_style, 0),
            right=CategoryAxis("right", plot_style),
            bottom=ValueAxis("bottom", plot_style),
        )
        plot.invertY()
        plot.getAxis("right").setTextPen(palette.secondary_text)
        step_colors = np.where(values < 0, palette.negative, palette.layers[2])
        colors = np.where(is_step, step_colors, palette.positive)
        fill_colors = np.where(np.isin(self.labels, figure.muted), palette.muted, colors)[rows].tolist()
        if len(rows):
            bars = {
                "x0": self.starts[rows],
                "x1": self.xs[rows],
                "y": self.ys[rows],
                "height": _BAR_THICKNESS,
            }
            plot.addItem(pg.BarGraphItem(**bars, pen=pg.mkPen(None), brushes=fill_colors))
        extent = [self.xs, np.zeros(1)]
        if figure.interval:
            lower, upper = (
                self.starts + self.get_scaled_values(key, self.value_key) for key in figure.interval
            )
            extent += [lower, upper]
            pen = build_pen(palette.text, 1.6)
            plot.addItem(build_segments(lower, self.ys, upper, self.ys, pen))
            self.legend_entries.append((self.format_interval_label(figure.interval), build_line_sample(pen)))
        if figure.truth:
            extent.append(truth := self.get_scaled_values(figure.truth, self.value_key))
            is_finite = np.isfinite(truth)
            style = SeriesStyle(palette.series[1], DIAMOND)
            plot.addItem(Points(truth[is_finite], self.ys[is_finite], style, 9, plot_style))
            self.legend_entries.append(
                (table.get_column(figure.truth).label, Points([], [], style, 9, plot_style))
            )
        annotation_keys = {figure.share_label: figure.share, "its main information source": figure.basis}
        annotation_names = [name for name, key in annotation_keys.items() if key]
        if annotation_names:
            self.legend_entries.append((f"Beside each bar: {', and '.join(annotation_names)}", None))
        low, high = compute_axis_range(*extent, margin=0.02)
        self.value_range = (low if any((values < 0).any() for values in extent) else 0, high)
        shares = [share and f"{share}%" for share in self._format_column(figure.share)]
        # U+2007 (figure space) is as wide as a digit, so padding with it aligns the shares.
        shares = [share.rjust(max(map(len, shares)), "\u2007") for share in shares]
        self.annotations = [
            "   ".join(filter(None, texts))
            for texts in zip(shares, self._format_column(figure.basis), strict=True)
        ]
        if figure.start:
            signs = np.where(is_step & (values > 0), "+", "")
            self.annotations = list(map("".join, zip(signs, self._format_column(figure.value), strict=True)))

    def _format_column(self, key: str) -> list[str]:
        if not key:
            return [""] * len(self.table.data)
        return [format_value(value, self.table.get_column(key)) for value in self.table.data[key]]

    def _compute_plots_size(self, width: float, max_height: float) -> QSizeF:
        row_count = len(self.labels)
        axis_height = compute_bottom_axis_height(self.plot_style)
        line_height = self.plot_style.build_font_metrics().height()
        height = np.clip(
            max_height - axis_height, row_count * (line_height + 1), row_count * (line_height + 12)
        )
        return QSizeF(width, max(float(height), 40) + axis_height)

    def _arrange_plots(self, area: QRectF, scroll_offset: tuple[int, int]) -> None:
        (plot,) = self.plots
        row_count = max(len(self.labels), 1)
        line_height = self.plot_style.build_font_metrics().height()
        axis_height = compute_bottom_axis_height(self.plot_style)
        height = min(max(area.height() - axis_height, 20), row_count * (line_height + 26))
        visible_count = min(max(int(height // line_height), 1), row_count)
        self.overflow_counts = (0, row_count - visible_count)
        first_row = min(scroll_offset[1], row_count - visible_count)
        plot_width = area.width()
        for side, texts in (("left", self.labels), ("right", self.annotations)):
            label_axis = plot.getAxis(side)
            text_width = max(map(label_axis.metrics.horizontalAdvance, texts), default=0)
            width = math.ceil(min(text_width, area.width() * 0.37))
            label_axis.setWidth(width + 12)
            label_axis.set_labels(
                texts,
                range(len(texts))[first_row : first_row + visible_count],
                width,
                int(height / visible_count // line_height),
            )
            plot_width -= width + 12
        plot.getAxis("bottom").configure_layout(
            self.format_axis_title(self.figure.axis), self.value_range, plot_width
        )
        self.set_plot_geometry(
            plot,
            QRectF(area.topLeft(), QSizeF(area.width(), height + axis_height)),
            self.value_range,
            (first_row, first_row + visible_count),
        )

    def find_point_at(self, plot: pg.PlotItem, position: QPointF) -> DataPoint | None:
        row = int(plot.vb.mapSceneToView(position).y())
        return DataPoint(row, self.value_key) if row in self.drawn_rows else None

    def compute_outline(self, plot: pg.PlotItem, data_point: DataPoint) -> QRectF:
        row = data_point.row
        start = self.starts[row]
        bar = QRectF(start, self.ys[row] - _BAR_THICKNESS / 2, self.xs[row] - start, _BAR_THICKNESS)
        return plot.vb.mapViewToScene(bar).boundingRect()

    def describe_point(self, data_point: DataPoint) -> list[str]:
        figure = self.figure
        row = data_point.row
        extra_lines = self.format_tooltip_lines(row, [figure.share, figure.truth, figure.basis])
        return [
            self.labels[row],
            *self.format_tooltip_lines(row, [figure.value], figure.interval),
            *extra_lines,
        ]

    def get_scroll_position(self, data_point: DataPoint) -> tuple[int, int]:
        return 0, data_point.row


class StackedBarChart(Chart):
    """Stacked columns. The legend lists the layers in stacking order, so it can be read without color."""

    zoomable_axes = (False, True)

    def __init__(self, table: Table, figure: StackedBarChartSpec, plot_style: PlotStyle) -> None:
        super().__init__(table, plot_style)
        self.figure = figure
        self.value_key = figure.value
        self.category_codes, self.category_labels = self.factorize_column(figure.category)
        self.series_codes, self.series_names = self.factorize_column(figure.series)
        values = self.get_scaled_values(self.value_key)
        is_included = ~np.isin(self.category_labels, figure.omitted)
        rows = np.flatnonzero(
            is_included[self.category_codes]
            & ~np.isin(self.series_names, figure.omitted)[self.series_codes]
            & np.isfinite(values)
        )
        self.column_labels = [label for label in self.category_labels if label not in figure.omitted]
        self.plot = self.add_plot(
            left=ValueAxis("left", plot_style), bottom=CategoryAxis("bottom", plot_style)
        )
        self.xs = np.cumsum(is_included)[self.category_codes] - 0.5
        self.bottoms, self.tops = np.full((2, len(values)), np.nan)
        series_totals = np.bincount(self.series_codes[rows], values[rows])
        order = sorted(np.unique(self.series_codes[rows]), key=lambda series: -series_totals[series])
        named_count = len(order) if len(order) <= MAX_LAYERS else MAX_LAYERS - 1
        # Cumulative height of each column: row 0 for positive values, row 1 for negative values.
        stack_heights = np.zeros((2, len(self.category_labels)))
        for layer, series in enumerate(order):
            series_rows = rows[self.series_codes[rows] == series]
            stack_indices = ((values[series_rows] < 0).astype(int), self.category_codes[series_rows])
            self.bottoms[series_rows] = stack_heights[stack_indices]
            self.tops[series_rows] = stack_heights[stack_indices] = (
                stack_heights[stack_indices] + values[series_rows]
            )
            if layer < named_count:
                self._add_layer(series_rows, self.series_names[series], plot_style.palette.layers[layer])
        if merged_series := order[named_count:]:
            self._add_layer(
                rows[np.isin(self.series_codes[rows], merged_series)],
                f"{len(merged_series)} smaller series",
                plot_style.palette.muted,
            )
        self.ys = (self.bottoms + self.tops) / 2
        self.drawn_rows = rows[np.lexsort((self.ys[rows], self.xs[rows]))]
        low, high = compute_axis_range(self.tops, [0.0], margin=0.02)
        self.value_range = (low if (self.tops < 0).any() else 0, high)

    def _add_layer(self, rows: IndexArray, name: str, color: str) -> None:
        """Draw `rows` as one layer. Rows with the same column and sign are merged into one bar."""
        _, bar_codes = np.unique([self.xs[rows], self.tops[rows] < 0], axis=1, return_inverse=True)
        rows_by_bar = [rows[bar_codes.ravel() == code] for code in range(bar_codes.max() + 1)]
        xs = self.xs[[bar_rows[0] for bar_rows in rows_by_bar]]
        separator_pen = build_pen(self.plot_style.palette.background, 0.8)
        ends = [np.append(self.bottoms[bar_rows], self.tops[bar_rows]) for bar_rows in rows_by_bar]
        bottoms = np.array([bounds.min() for bounds in ends])
        geometry = {"x": xs, "width": _COLUMN_WIDTH, "y0": bottoms, "y1": [bounds.max() for bounds in ends]}
        self.plot.addItem(pg.BarGraphItem(**geometry, pen=pg.mkPen(None), brush=color))
        self.plot.addItem(
            build_segments(xs - _COLUMN_WIDTH / 2, bottoms, xs + _COLUMN_WIDTH / 2, bottoms, separator_pen)
        )
        self.legend_entries.insert(0, (name, build_swatch(color)))

    def _position_legend(self, area: QRectF) -> QRectF:
        width = self.legend.wrap_to_width(0).width()
        self.legend.setPos(area.right() - width, area.top() + 4)
        return area.adjusted(0, 0, -width - 14, 0)

    def _arrange_plots(self, area: QRectF, scroll_offset: tuple[int, int]) -> None:
        label_axis = self.plot.getAxis("bottom")
        column_count = max(len(self.column_labels), 1)
        area = area.adjusted(0, 6, 0, 0)
        bottom_height = math.ceil(label_axis.metrics.height() + 8)
        left_width = self.plot.getAxis("left").configure_layout(
            self.format_axis_title(self.figure.axis), self.value_range, area.height() - bottom_height
        )
        column_width = (area.width() - left_width) / column_count
        max_label_width = min(
            max(map(label_axis.metrics.horizontalAdvance, self.column_labels), default=0), 90
        )
        step = math.ceil((max_label_width + 4) / max(column_width, 1))
        label_axis.setHeight(bottom_height)
        label_axis.set_labels(
            self.column_labels, range(0, len(self.column_labels), step), column_width * step
        )
        self.set_plot_geometry(self.plot, area, (0, column_count), self.value_range)

    def find_point_at(self, plot: pg.PlotItem, position: QPointF) -> DataPoint | None:
        coordinates = plot.vb.mapSceneToView(position)
        is_hit = (np.abs(self.xs - coordinates.x()) <= 0.5) & (
            np.abs(self.ys - coordinates.y()) <= np.abs(self.tops - self.ys)
        )
        return DataPoint(int(is_hit.argmax()), self.value_key) if is_hit.any() else None

    def compute_outline(self, plot: pg.PlotItem, data_point: DataPoint) -> QRectF:
        left = self.xs[data_point.row] - _COLUMN_WIDTH / 2
        bottom = self.bottoms[data_point.row]
        top = self.tops[data_point.row]
        return plot.vb.mapViewToScene(QRectF(left, bottom, _COLUMN_WIDTH, top - bottom)).boundingRect()

    def describe_point(self, data_point: DataPoint) -> list[str]:
        row = data_point.row
        series_name = self.series_names[self.series_codes[row]]
        category_label = self.category_labels[self.category_codes[row]]
        return [f"{series_name} · {category_label}", *self.format_tooltip_lines(row, [self.value_key])]
