"""A heat map whose cells show their values."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QBrush, QColor

from recs_desktop.plots.axes import LABEL_ROTATION_DEGREES, CategoryAxis
from recs_desktop.plots.chart import Chart, DataPoint, build_swatch
from recs_desktop.plots.items import Line, PlotStyle, TextLabels, build_pen
from recs_desktop.tables.table import HeatmapSpec, Table, format_value

_MAX_HEADING_WIDTH = 150
_COLOR_BAR_WIDTH = 90


class MatrixChart(Chart):
    def __init__(self, table: Table, figure: HeatmapSpec, plot_style: PlotStyle) -> None:
        super().__init__(table, plot_style)
        self.figure = figure
        self.row_labels = [
            format_value(value, table.get_column(figure.rows)) for value in table.data[figure.rows]
        ]
        columns_by_key = {column.key: column for column in table.columns}
        self.columns = [columns_by_key[key] for key in figure.columns]
        self.values = table.data[list(figure.columns)].to_numpy(dtype=float, na_value=np.nan)
        scaled_values = self.values / [column.scale for column in self.columns]
        self.max_magnitude = float(np.abs(scaled_values[np.isfinite(scaled_values)]).max(initial=0)) or 1.0
        self.normalized_values = scaled_values / self.max_magnitude

        metrics = plot_style.build_font_metrics(-2)
        palette = plot_style.palette
        first_column = self.columns[0]
        longest_text = self._format_cell(-self.max_magnitude * first_column.scale * 0.99, 0)
        self.min_cell_size = QSizeF(
            plot_style.build_font_metrics(-3).horizontalAdvance(longest_text) + 3.5, metrics.height()
        )
        self.label_width = math.ceil(
            min(max(map(metrics.horizontalAdvance, self.row_labels), default=0), 230) + 9
        )
        self.heading_widths = [metrics.horizontalAdvance(column.label) + 1 for column in self.columns]
        self.max_heading_width = max(self.heading_widths)

        self.color_map = pg.ColorMap([-1, 0, 1], [palette.negative, palette.band, palette.positive])
        lower_limit = -1 if (scaled_values < 0).any() else 0
        legend_map = pg.ColorMap(None, self._map_to_colors(np.linspace(lower_limit, 1, 9)))
        low, high = (
            self._format_number(end * self.max_magnitude * first_column.scale, 0) for end in (lower_limit, 1)
        )
        gradient = QBrush(legend_map.getGradient(QPointF(), QPointF(_COLOR_BAR_WIDTH, 0)))
        self.legend_entries.append(
            (f"{low} to {high} {first_column.unit}".strip(), build_swatch(gradient, width=_COLOR_BAR_WIDTH))
        )
        if figure.mark_at_or_below is not None:
            threshold_swatch = build_swatch(None, build_pen(palette.text, 1.3), 20)
            self.legend_entries.append(
                (f"At or below {self._format_number(figure.mark_at_or_below, 0)}", threshold_swatch)
            )
        self.add_plot(
            left=CategoryAxis("left", plot_style, -2), top=CategoryAxis("top", plot_style, -2)
        ).invertY()

    def _format_number(self, value: float, column: int) -> str:
        return format_value(value, self.columns[column]).replace("-", "−")

    def _format_cell(self, value: float, column: int) -> str:
        """Omit the leading zero if all values are within ±1, so that 25 columns fit in a small window."""
        text = self._format_number(value, column)
        return text.replace("0.", ".") if self.max_magnitude < 1.001 else text

    def _map_to_colors(self, normalized_values: np.ndarray) -> list[QColor]:
        """Map values in [-1, 1] to colors. The exponent 0.75 makes small magnitudes more visible."""
        return self.color_map.map(
            np.sign(normalized_values) * np.abs(normalized_values) ** 0.75, mode="qcolor"
        )

    def _compute_heading_size(self, width: float) -> QSizeF:
        """Return the space that the headings need above the cells and, if rotated, to their right."""
        if self.max_heading_width + 6 <= (width - self.label_width) / len(self.columns):
            return QSizeF(0, self.min_cell_size.height() + 6)
        lengths = np.minimum(self.heading_widths, _MAX_HEADING_WIDTH)
        angle = math.radians(LABEL_ROTATION_DEGREES)
        distances_to_edge = (np.arange(len(lengths))[::-1] + 0.5) * self.min_cell_size.width()
        overhang = (lengths * math.cos(angle) - distances_to_edge).max()
        return QSizeF(max(overhang, 20), math.ceil(lengths.max() * math.sin(angle) + 12))

    def _compute_plots_size(self, width: float, max_height: float) -> QSizeF:
        cells_width = len(self.columns) * (self.min_cell_size.width() + 3)
        width = max(width, self.label_width + cells_width + self._compute_heading_size(0).width())
        row_count = len(self.row_labels)
        heading_height = self._compute_heading_size(width).height()
        line_height = self.min_cell_size.height()
        compact_height = row_count * line_height + heading_height
        padded_height = row_count * (line_height + 10) + heading_height
        return QSizeF(width, float(np.clip(max_height, compact_height, padded_height)))

    def _arrange_plots(self, area: QRectF, scroll_offset: tuple[int, int]) -> None:
        (plot,) = self.plots
        heading_size = self._compute_heading_size(area.width())
        cell_size = self.min_cell_size
        top_axis, left_axis = plot.getAxis("top"), plot.getAxis("left")
        top_axis.is_rotated = heading_size.width() > 0
        width = area.width() - self.label_width
        if top_axis.is_rotated and len(self.columns) * cell_size.width() + heading_size.width() > width:
            # With horizontal scrolling, any heading can be the rightmost, so reserve the widest overhang.
            heading_size.setWidth(
                min(self.max_heading_width, _MAX_HEADING_WIDTH)
                * math.cos(math.radians(LABEL_ROTATION_DEGREES))
            )
        width -= heading_size.width()
        height = area.height() - heading_size.height()
        column_count = max(min(int(width / cell_size.width()), len(self.columns)), 1)
        row_count = max(min(int(height / cell_size.height()), len(self.row_labels)), 1)
        self.overflow_counts = (len(self.columns) - column_count, max(len(self.row_labels) - row_count, 0))
        first_column, first_row = map(min, scroll_offset, self.overflow_counts, strict=True)
        columns = range(first_column, first_column + column_count)
        rows = range(first_row, min(first_row + row_count, len(self.row_labels)))
        grid_size = QSizeF(
            min(width, column_count * max(self.max_heading_width + 12, 110)), min(height, row_count * 40)
        )
        grid_size = grid_size.expandedTo(QSizeF(20, 20))
        left_axis.setWidth(self.label_width)
        left_axis.set_labels(self.row_labels, rows, self.label_width - 8)
        top_axis.setHeight(heading_size.height())
        max_heading_width = _MAX_HEADING_WIDTH if top_axis.is_rotated else grid_size.width() / column_count
        top_axis.set_labels([column.label for column in self.columns], columns, max_heading_width)
        plot_area = QRectF(area.topLeft(), grid_size + QSizeF(self.label_width, heading_size.height()))
        self.set_plot_geometry(
            plot, plot_area, (first_column, first_column + column_count), (first_row, first_row + row_count)
        )
        plot.clear()
        for item in self._build_cell_items(
            columns, rows, gap=QSizeF(column_count / grid_size.width(), row_count / grid_size.height())
        ):
            plot.addItem(item, ignoreBounds=True)

    def _build_cell_items(self, columns: range, rows: range, gap: QSizeF) -> list[pg.GraphicsObject]:
        palette = self.plot_style.palette
        threshold = self.figure.mark_at_or_below
        ys, xs = np.nonzero(np.isfinite(self.values[rows.start : rows.stop, columns.start : columns.stop]))
        if not len(xs):
            return []
        xs, ys = xs + columns.start, ys + rows.start
        values = self.values[ys, xs]
        normalized_values = self.normalized_values[ys, xs]
        is_marked = values <= (-np.inf if threshold is None else threshold)
        width, height = 1 - gap.width(), 1 - gap.height()
        tiles = pg.BarGraphItem(
            x=xs + 0.5,
            y=ys + 0.5,
            width=width,
            height=height,
            pen=pg.mkPen(None),
            brushes=self._map_to_colors(normalized_values),
        )
        unit_square = np.array([[-1, 1, 1, -1, -1, np.nan], [-1, -1, 1, 1, -1, np.nan]]) / 2
        frames = Line(
            np.add.outer(xs[is_marked] + 0.5, unit_square[0] * width).ravel(),
            np.add.outer(ys[is_marked] + 0.5, unit_square[1] * height).ravel(),
            build_pen(palette.text, 1.3),
        )
        is_emphasized = is_marked | (np.abs(normalized_values) >= 0.1)
        text_labels = [
            (
                x + 0.5,
                y + 0.5,
                self._format_cell(value, x),
                palette.text if emphasize else palette.secondary_text,
            )
            for x, y, value, emphasize in zip(
                xs.tolist(), ys.tolist(), values.tolist(), is_emphasized, strict=True
            )
        ]
        return [tiles, frames, TextLabels(text_labels, self.plot_style.build_font(-3))]

    def find_point_at(self, plot: pg.PlotItem, position: QPointF) -> DataPoint | None:
        coordinates = plot.vb.mapSceneToView(position)
        column, row = int(coordinates.x()), int(coordinates.y())
        has_value = (
            row < len(self.row_labels)
            and column < len(self.columns)
            and np.isfinite(self.values[row, column])
        )
        return DataPoint(row, self.columns[column].key) if has_value else None

    def compute_outline(self, plot: pg.PlotItem, data_point: DataPoint) -> QRectF:
        return plot.vb.mapViewToScene(QRectF(*self.get_scroll_position(data_point), 1, 1)).boundingRect()

    def find_adjacent_point(
        self, data_point: DataPoint | None, column_step: int, row_step: int
    ) -> DataPoint | None:
        if not self.row_labels:
            return None
        target = (
            np.add(self.get_scroll_position(data_point), (column_step, row_step)) if data_point else (0, 0)
        )
        column, row = np.clip(target, 0, (len(self.columns) - 1, len(self.row_labels) - 1))
        return DataPoint(int(row), self.columns[column].key)

    def describe_point(self, data_point: DataPoint) -> list[str]:
        return [
            f"{self.row_labels[data_point.row]} · {self.table.get_column(data_point.key).label}",
            self.format_exact_value(*data_point),
        ]

    def get_scroll_position(self, data_point: DataPoint) -> tuple[int, int]:
        return self.figure.columns.index(data_point.key), data_point.row
