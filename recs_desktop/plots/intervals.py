"""Interval plots: one row for each category, with points and inner and outer intervals."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtWidgets import QGraphicsRectItem

from recs_desktop.core.arrays import IndexArray
from recs_desktop.plots.axes import (
    AxisRange,
    CategoryAxis,
    ValueAxis,
    compute_axis_range,
    compute_bottom_axis_height,
)
from recs_desktop.plots.chart import Chart, DataPoint, build_line_sample, map_to_pixels
from recs_desktop.plots.items import Line, PlotStyle, Points, build_pen, build_segments
from recs_desktop.tables.table import IntervalPlotSpec, Table

_MIN_PANEL_WIDTH = 400
_MAX_ROWS_PER_PANEL = 60
_MAX_LABEL_FRACTION = 0.48
_RESCALE_THRESHOLD = 0.3
"""A panel after the first gets its own scale if its values span less than this fraction of the full range."""
_PANEL_SPACING = 18
_ROW_FILL_FRACTION = 0.84
"""The fraction of a row's height over which its series are distributed."""


class IntervalChart(Chart):
    zoomable_axes = (True, False)

    def __init__(self, table: Table, figure: IntervalPlotSpec, plot_style: PlotStyle) -> None:
        super().__init__(table, plot_style)
        self.figure = figure
        self.value_key = figure.point
        self.category_codes, self.category_labels = self.factorize_column(figure.category)
        self.series_codes, self.series_names = self._order_series()
        self.series_styles = plot_style.palette.assign_styles(self.series_names, figure.muted)
        self.xs = self.get_scaled_values(figure.point)
        self.ys = (
            self.category_codes
            + 0.5
            + _ROW_FILL_FRACTION * ((self.series_codes + 0.5) / max(len(self.series_names), 1) - 0.5)
        )
        order = np.argsort(self.ys, kind="stable")
        self.drawn_rows = order[np.isfinite(self.xs[order])]

        named_styles = zip(self.series_names, self.series_styles, strict=True)
        self.legend_entries += [
            (name, Points([], [], style, 9, plot_style)) for name, style in named_styles if name
        ]
        self.intervals = []
        for bound_keys, line_width in ((figure.inner, 3.6), (figure.outer, 1.3)):
            if bound_keys:
                lower, upper = (self.get_scaled_values(key, self.value_key) for key in bound_keys)
                self.intervals.append((lower, upper, line_width))
                sample = build_line_sample(build_pen(plot_style.palette.secondary_text, line_width))
                self.legend_entries.append((self.format_interval_label(bound_keys), sample))
        reference_values = [
            reference.value / table.get_column(self.value_key).scale for reference in figure.references
        ]
        self.references = list(
            zip(reference_values, self.build_reference_pens(figure.references), strict=True)
        )
        self.value_range = self._compute_value_range(range(len(self.category_labels)))
        self.line_height = plot_style.build_font_metrics(-1).height()
        self.max_label_width = (
            max(map(plot_style.build_font_metrics(-1).horizontalAdvance, self.category_labels), default=0) + 1
        )
        self._stripes: list[QGraphicsRectItem] = []

    def _order_series(self) -> tuple[IndexArray, list[str]]:
        """Return series codes and names, ordered as in the category with the most rows.

        The first category is not used, because it may lack some series.
        """
        series, names = self.factorize_column(self.figure.series)
        largest_category_series = series[
            self.category_codes == np.bincount(self.category_codes, minlength=1).argmax()
        ]
        order = list(dict.fromkeys([*largest_category_series.tolist(), *range(len(names))]))
        return np.argsort(order)[series], [names[index] for index in order]

    def _compute_row_height(self, series_height: float) -> float:
        return max(self.line_height + 1, series_height * len(self.series_names) / _ROW_FILL_FRACTION)

    def _compute_label_width(self, panel_width: float, row_height: float) -> float:
        """Return the label width in pixels. Labels wrap to two lines if `row_height` allows it."""
        text_width = self.max_label_width
        if row_height >= 2 * self.line_height:
            text_width = min(text_width, max(text_width * 0.65, panel_width * 0.28))
        return text_width + 14

    def _can_fit_panels(self, panel_count: int, size: QSizeF, series_height: float) -> bool:
        width = size.width() / panel_count
        row_height = size.height() / math.ceil(max(len(self.category_labels), 1) / panel_count)
        is_wide_enough = (
            width >= _MIN_PANEL_WIDTH
            and self._compute_label_width(width, row_height) <= width * _MAX_LABEL_FRACTION
        )
        return row_height >= self._compute_row_height(series_height) - 1e-6 and (
            panel_count == 1 or is_wide_enough
        )

    def _choose_panel_count(self, size: QSizeF) -> int:
        """Return how many panels show all rows in `size`, or 0 if the rows need scrolling."""
        for series_height in (5, 3.7):
            for panel_count in (1, 2, 3):
                if self._can_fit_panels(panel_count, size, series_height):
                    return panel_count
        return 0

    def _compute_plots_size(self, width: float, max_height: float) -> QSizeF:
        row_count = len(self.category_labels)
        axis_height = compute_bottom_axis_height(self.plot_style)
        max_row_height = self._compute_row_height(7) + 5
        min_row_height = self._compute_row_height(5)
        if row_count > _MAX_ROWS_PER_PANEL and self._can_fit_panels(
            2, QSizeF(width, math.ceil(row_count / 2) * min_row_height), 5
        ):
            row_count = math.ceil(row_count / 2)
        height = np.clip(max_height - axis_height, row_count * min_row_height, row_count * max_row_height)
        return QSizeF(width, max(float(height), 60) + axis_height)

    def _arrange_plots(self, area: QRectF, scroll_offset: tuple[int, int]) -> None:
        """Split the rows among up to three panels side by side, or scroll them if they still do not fit."""
        category_count = max(len(self.category_labels), 1)
        axis_height = compute_bottom_axis_height(self.plot_style)
        size = QSizeF(area.width(), height := max(area.height() - axis_height, 20))
        panel_count = self._choose_panel_count(size)
        rows_per_panel = (
            math.ceil(category_count / panel_count)
            if panel_count
            else max(int(height // (self._compute_row_height(6) + 2)), 1)
        )
        rows_per_panel = min(rows_per_panel, category_count)
        self.overflow_counts = (0, 0 if panel_count else category_count - rows_per_panel)
        panel_count = max(panel_count, 1)
        first_row = min(scroll_offset[1], self.overflow_counts[1])
        width = (area.width() - _PANEL_SPACING * (panel_count - 1)) / panel_count
        height = min(height, rows_per_panel * (self._compute_row_height(12) + 26))
        label_width = round(
            min(
                self._compute_label_width(width, height / rows_per_panel),
                (width + _PANEL_SPACING) * _MAX_LABEL_FRACTION,
            )
        )
        while len(self.plots) < panel_count:
            self.add_plot(
                left=CategoryAxis("left", self.plot_style), bottom=ValueAxis("bottom", self.plot_style)
            ).invertY()
        while self._stripes:
            self.scene().removeItem(self._stripes.pop())
        for panel_index, plot in enumerate(self.plots):
            plot.setVisible(panel_index < panel_count)
            if panel_index < panel_count:
                panel_area = QRectF(
                    area.left() + panel_index * (width + _PANEL_SPACING),
                    area.top(),
                    width - 6,
                    height + axis_height,
                )
                category_range = range(
                    first_row + panel_index * rows_per_panel, first_row + (panel_index + 1) * rows_per_panel
                )
                self._show_panel(plot, panel_area, category_range, label_width, can_enlarge=panel_index > 0)

    def _show_panel(
        self, plot: pg.PlotItem, area: QRectF, category_range: range, label_width: int, can_enlarge: bool
    ) -> None:
        panel_range = self._compute_value_range(category_range)
        is_enlarged = bool(
            can_enlarge and np.ptp(panel_range) < _RESCALE_THRESHOLD * np.ptp(self.value_range)
        )
        value_range = panel_range if is_enlarged else self.value_range
        title = self.format_axis_title(self.figure.axis) + ", enlarged" * is_enlarged
        axis_height = plot.getAxis("bottom").configure_layout(title, value_range, area.width() - label_width)
        row_height = (area.height() - axis_height) / len(category_range)
        labeled_range = range(category_range.start, min(category_range.stop, len(self.category_labels)))
        label_axis = plot.getAxis("left")
        label_axis.setWidth(label_width)
        label_axis.set_labels(
            self.category_labels, labeled_range, label_width - 12, int((row_height + 1) // self.line_height)
        )
        self.set_plot_geometry(plot, area, value_range, (category_range.start, category_range.stop))
        for row in (row for row in labeled_range if row % 2 == 0):
            stripe = QGraphicsRectItem(
                0, (row - category_range.start) * row_height, plot.width(), row_height, plot
            )
            stripe.setPen(pg.mkPen(None))
            stripe.setBrush(pg.mkBrush(self.plot_style.palette.band))
            stripe.setFlag(stripe.GraphicsItemFlag.ItemStacksBehindParent)
            stripe.setZValue(label_axis.zValue() - 1)
            self._stripes.append(stripe)
        plot.clear()
        for item in self._build_items(
            category_range, row_height * _ROW_FILL_FRACTION / max(len(self.series_names), 1)
        ):
            plot.addItem(item, ignoreBounds=True)

    def _find_rows(self, category_range: range) -> IndexArray:
        return np.flatnonzero(
            (self.category_codes >= category_range.start) & (self.category_codes < category_range.stop)
        )

    def _compute_value_range(self, category_range: range) -> AxisRange:
        rows = self._find_rows(category_range)
        ends = (end[rows] for interval in self.intervals for end in interval[:2])
        return compute_axis_range(self.xs[rows], [value for value, _ in self.references], *ends)

    def _build_items(self, category_range: range, spacing: float) -> list[pg.GraphicsObject]:
        """Build the items for `category_range`. `spacing` is the height of one series in a row, in pixels."""
        xs = self.xs
        ys = self.ys
        rows = self._find_rows(category_range)
        items = [Line([x, x], [category_range.start, category_range.stop], pen) for x, pen in self.references]
        if self.figure.joined:
            path = self.drawn_rows[np.isin(self.drawn_rows, rows)]
            is_same_category = self.category_codes[path[:-1]] == self.category_codes[path[1:]]
            start, end = path[:-1][is_same_category], path[1:][is_same_category]
            items.append(
                build_segments(
                    xs[start], ys[start], xs[end], ys[end], build_pen(self.plot_style.palette.muted, 1.1)
                )
            )
        points = []
        for series, style in enumerate(self.series_styles):
            series_rows = rows[self.series_codes[rows] == series]
            for lower, upper, line_width in self.intervals:
                pen = build_pen(style.color, min(line_width, spacing * 0.62))
                items.append(
                    build_segments(
                        lower[series_rows], ys[series_rows], upper[series_rows], ys[series_rows], pen
                    )
                )
            series_rows = series_rows[np.isfinite(xs[series_rows])]
            marker_size = float(np.clip(spacing + 1.5, 6, 9))
            points.append(Points(xs[series_rows], ys[series_rows], style, marker_size, self.plot_style))
        return [*items, *points]

    def find_point_at(self, plot: pg.PlotItem, position: QPointF) -> DataPoint | None:
        """Return the nearest point, measuring distance to any part of its interval."""
        y_min, y_max = plot.vb.viewRange()[1]
        rows = self.drawn_rows[(self.ys[self.drawn_rows] > y_min) & (self.ys[self.drawn_rows] < y_max)]
        ends = np.array([self.xs[rows], *(end[rows] for interval in self.intervals for end in interval[:2])])
        (left, right), (pixel_ys, _) = map_to_pixels(
            plot, [np.nanmin(ends, 0), np.nanmax(ends, 0)], self.ys[rows]
        )
        return self.find_nearest_point(
            rows, np.hypot(np.clip(position.x(), left, right) - position.x(), pixel_ys - position.y())
        )

    def describe_point(self, data_point: DataPoint) -> list[str]:
        figure = self.figure
        row = data_point.row
        names = (self.category_labels[self.category_codes[row]], self.series_names[self.series_codes[row]])
        heading = " · ".join(filter(None, names))
        return [heading, *self.format_tooltip_lines(row, [figure.point], figure.inner, figure.outer)]

    def get_scroll_position(self, data_point: DataPoint) -> tuple[int, int]:
        return 0, int(self.category_codes[data_point.row])
