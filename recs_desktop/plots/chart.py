"""The base class of charts: plot layout, hit testing, keyboard navigation and tooltip text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRectF, QSizeF
from PySide6.QtGui import QBrush, QColor, QPen

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.plots.axes import AxisRange, Legend, LegendEntry
from recs_desktop.plots.items import Line, PlotStyle, build_pen
from recs_desktop.plots.palette import DASHES
from recs_desktop.tables.table import ReferenceLine, Table, format_interval_label, format_value

_HIT_RADIUS_PIXELS = 14


class DataPoint(NamedTuple):
    """A plotted value, identified by its row index and column key in the table."""

    row: int
    key: str


class Chart(pg.GraphicsWidget):
    """A legend and one or more plots. By default, each table row is drawn as a point at (`xs`, `ys`)."""

    zoomable_axes = (False, False)
    """Whether the user can zoom the x axis and the y axis."""
    value_key: str
    xs: FloatArray
    ys: FloatArray
    drawn_rows: IndexArray
    """The indices of the plotted rows, in the order of arrow-key navigation."""

    def __init__(self, table: Table, plot_style: PlotStyle) -> None:
        super().__init__()
        self.table = table
        self.plot_style = plot_style
        self.legend_entries: list[LegendEntry] = []
        self.plots: list[pg.PlotItem] = []
        self.overflow_counts = (0, 0)
        """The numbers of columns and of rows that did not fit in the last layout."""
        self._legend: Legend | None = None

    @property
    def legend(self) -> Legend:
        if self._legend is None:
            self._legend = Legend(self.legend_entries, self.plot_style)
            self._legend.setParentItem(self)
        return self._legend

    def arrange_layout(self, area: QRectF, scroll_offset: tuple[int, int] = (0, 0)) -> None:
        """Lay out the chart in `area` of the scene, starting at the (column, row) `scroll_offset`."""
        self._arrange_plots(self._position_legend(area), scroll_offset)

    def compute_full_size(self, width: float, max_height: float) -> QSizeF:
        """Return a size, about `width` pixels wide, at which the chart needs no scrolling."""
        size = self._compute_plots_size(width, max_height)
        return size + QSizeF(0, self._position_legend(QRectF(QPointF(), size)).top())

    def _position_legend(self, area: QRectF) -> QRectF:
        """Position the legend in `area`, and return the part of `area` that remains for the plots."""
        height = self.legend.wrap_to_width(area.width()).height()
        self.legend.setPos(area.topLeft())
        return area.adjusted(0, height and height + 6, 0, 0)

    def _arrange_plots(self, area: QRectF, scroll_offset: tuple[int, int]) -> None:
        raise NotImplementedError

    def _compute_plots_size(self, width: float, max_height: float) -> QSizeF:
        return QSizeF(width, min(width * 0.5, max_height))

    def add_plot(self, **axes: pg.AxisItem) -> pg.PlotItem:
        """Add a plot that shows only `axes`, which are keyed by side."""
        view_box = pg.ViewBox(enableMenu=False, defaultPadding=0)
        view_box.setMouseEnabled(*self.zoomable_axes)
        view_box.disableAutoRange()
        plot = pg.PlotItem(self, viewBox=view_box, axisItems=axes, enableMenu=False)
        plot.hideButtons()
        plot.layout.setContentsMargins(0, 0, 0, 0)
        for side in ("left", "bottom", "top", "right"):
            plot.showAxis(side, side in axes)
            plot.getAxis(side).setZValue(view_box.zValue() - 1)
        self.plots.append(plot)
        return plot

    def set_plot_geometry(
        self, plot: pg.PlotItem, area: QRectF, x_range: AxisRange, y_range: AxisRange
    ) -> None:
        """Position `plot` in `area`, and set both its view and its zoom limits to `x_range` and `y_range`."""
        plot.layout.invalidate()
        plot.setGeometry(QRectF(area.toRect()))
        plot.layout.activate()
        plot.vb.setLimits(xMin=x_range[0], xMax=x_range[1], minXRange=np.ptp(x_range) / 500)
        plot.vb.setLimits(yMin=y_range[0], yMax=y_range[1], minYRange=np.ptp(y_range) / 500)
        plot.vb.setRange(xRange=x_range, yRange=y_range, padding=0)
        plot.vb.updateMatrix()

    def find_point_at(self, plot: pg.PlotItem, position: QPointF) -> DataPoint | None:
        """Return the data point at the scene `position` in `plot`, or None if there is none."""
        rows = self.drawn_rows
        pixel_xs, pixel_ys = map_to_pixels(plot, self.xs[rows], self.ys[rows])
        return self.find_nearest_point(rows, np.hypot(pixel_xs - position.x(), pixel_ys - position.y()))

    def find_nearest_point(self, rows: IndexArray, distances: FloatArray) -> DataPoint | None:
        return (
            DataPoint(int(rows[distances.argmin()]), self.value_key)
            if len(rows) and distances.min() <= _HIT_RADIUS_PIXELS
            else None
        )

    def compute_outline(self, plot: pg.PlotItem, data_point: DataPoint) -> QRectF:
        """Return the rectangle, in scene coordinates, that highlights `data_point`."""
        center = plot.vb.mapViewToScene(QPointF(self.xs[data_point.row], self.ys[data_point.row]))
        return QRectF(-7, -7, 14, 14).translated(center)

    def find_adjacent_point(
        self, data_point: DataPoint | None, column_step: int, row_step: int
    ) -> DataPoint | None:
        """Return the point that an arrow key moves to, or the first point if `data_point` is None."""
        if not len(self.drawn_rows):
            return None
        index = (
            int(np.argmax(self.drawn_rows == data_point.row)) + column_step + row_step if data_point else 0
        )
        return DataPoint(int(self.drawn_rows[np.clip(index, 0, len(self.drawn_rows) - 1)]), self.value_key)

    def describe_point(self, data_point: DataPoint) -> list[str]:
        """Return the tooltip's lines: a heading followed by the unrounded values."""
        raise NotImplementedError

    def get_scroll_position(self, data_point: DataPoint) -> tuple[int, int]:
        """Return the (column, row) scroll offset that brings `data_point` into view."""
        return 0, 0

    def get_scaled_values(self, key: str, scale_key: str = "") -> FloatArray:
        """Return column `key` divided by its display scale, or by that of `scale_key`.

        Infinite values become NaN.
        """
        values = self.table.data[key].to_numpy(dtype=float, na_value=np.nan)
        values = values / self.table.get_column(scale_key or key).scale
        values[np.isinf(values)] = np.nan
        return values

    def factorize_column(self, key: str) -> tuple[IndexArray, list[str]]:
        """Return each row's group code, and the group labels in order of appearance.

        An empty `key` puts all rows in one group.
        """
        if not key:
            return np.zeros(len(self.table.data), dtype=np.int64), [""]
        codes, values = pd.factorize(self.table.data[key], use_na_sentinel=False)
        return codes, [format_value(value, self.table.get_column(key)) for value in values]

    def format_axis_title(self, title: str) -> str:
        unit = self.table.get_column(self.value_key).unit
        return f"{title} ({unit})" if unit else title

    def _format_exact_number(self, row: int, key: str) -> str:
        return format_value(self.table.data[key].iloc[row], self.table.get_column(key), exact=True)

    def format_exact_value(self, row: int, key: str) -> str:
        text = self._format_exact_number(row, key)
        return text and f"{text} {self.table.get_column(key).unit}".strip()

    def format_tooltip_lines(
        self, row: int, keys: Sequence[str], *intervals: tuple[str, str] | None
    ) -> list[str]:
        texts = {key: self.format_exact_value(row, key) for key in keys if key}
        lines = [f"{self.table.get_column(key).label}: {text}" for key, text in texts.items() if text]
        for bound_keys in filter(None, intervals):
            lower_key, upper_key = bound_keys
            lower = self._format_exact_number(row, lower_key)
            upper = self.format_exact_value(row, upper_key)
            if lower and upper:
                lines.append(f"{self.format_interval_label(bound_keys)}: {lower} to {upper}")
        return lines

    def format_interval_label(self, bound_keys: tuple[str, str]) -> str:
        return format_interval_label(*map(self.table.get_column, bound_keys))

    def build_reference_pens(self, references: Sequence[ReferenceLine]) -> list[QPen]:
        """Return a pen for each reference line, and add the labeled ones to the legend.

        Lines with the same label have the same dash pattern.
        """
        labels = list(dict.fromkeys(reference.label for reference in references if reference.label))
        pens = {"": build_pen(self.plot_style.palette.muted, 1.2)}
        for index, label in enumerate(labels):
            pens[label] = build_pen(self.plot_style.palette.text, 1.3, DASHES[1 + index % (len(DASHES) - 1)])
            self.legend_entries.append((label, build_line_sample(pens[label])))
        return [pens[reference.label] for reference in references]


def map_to_pixels(plot: pg.PlotItem, xs: ArrayLike, ys: ArrayLike) -> FloatArray:
    """Map data coordinates to scene pixels. The result has shape (2, ...), with x first."""
    plot.vb.updateMatrix()
    return pg.transformCoordinates(plot.vb.childGroup.sceneTransform(), np.array(np.broadcast_arrays(xs, ys)))


def build_line_sample(pen: QPen) -> Line:
    return Line([], [], pen)


def build_swatch(
    brush: QBrush | QColor | str | None, edge_pen: QPen | None = None, width: int = 14
) -> pg.BarGraphItem:
    return pg.BarGraphItem(x=[0], height=[1], width=width, brush=pg.mkBrush(brush), pen=pg.mkPen(edge_pen))
