"""Plot axes and the legend, styled by a PlotStyle. User text is escaped, so it is never parsed as markup."""

import math
import textwrap
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QPainter

from recs_desktop.plots.items import Line, PlotStyle, build_pen, elide_text

AxisRange = tuple[float, float]
LegendEntry = tuple[str, pg.GraphicsObject | None]
"""A label and its sample item. The item is None for an entry that has only text."""

LABEL_ROTATION_DEGREES = 38
MAX_LEGEND_ENTRIES = 30


def compute_axis_range(*values: ArrayLike, margin: float = 0.04) -> AxisRange:
    """Return a range that contains all finite `values`, padded on each side by `margin` times its length."""
    finite = np.concatenate([np.ravel(array) for array in values])
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    padding = (high - low) * margin if high - low > 1e-9 * abs(high) else abs(high) * 0.1 or 1.0
    return low - padding, high + padding


class Axis(pg.AxisItem):
    def __init__(self, side: str, plot_style: PlotStyle, size_offset: float = -1) -> None:
        super().__init__(side, maxTickLength=0)
        self.plot_style = plot_style
        self.metrics = plot_style.build_font_metrics(size_offset)
        self.enableAutoSIPrefix(False)
        self.label.setFont(plot_style.build_font())
        self.setStyle(tickFont=plot_style.build_font(size_offset), tickAlpha=255, autoExpandTextSpace=False)
        self.setPen(None)
        self.setTextPen(plot_style.palette.text)

    def boundingRect(self) -> QRectF:
        """Enlarge the rectangle to include the end labels, which pyqtgraph would otherwise omit."""
        return super().boundingRect().adjusted(-14, -10, 14, 10)


class ValueAxis(Axis):
    """A numeric axis with a grid line at each major tick."""

    def __init__(self, side: str, plot_style: PlotStyle) -> None:
        super().__init__(side, plot_style)
        grid_pen = build_pen(plot_style.palette.grid)
        edge_pen = build_pen(plot_style.palette.muted)
        for pen in (grid_pen, edge_pen):
            pen.setCosmetic(plot_style.medium == "screen")
        self.setPen(edge_pen if side == "bottom" else None)
        self.setTickPen(grid_pen)
        self.setTextPen(plot_style.palette.secondary_text)
        self.setStyle(maxTickLevel=0, tickTextOffset=5)
        self.setGrid(255)

    def configure_layout(self, title: str, axis_range: AxisRange, length: float) -> float:
        """Set `title` and the tick density for an axis of `length` pixels, and return its thickness."""
        metrics = self.plot_style.build_font_metrics()
        self.setLabel(escape(elide_text(title, metrics, length)), color=self.plot_style.palette.text)
        labels = self.tickStrings(axis_range, 1, (axis_range[1] - axis_range[0]) / 20)
        max_label_width = max(map(self.metrics.horizontalAdvance, labels))
        if self.orientation == "left":
            self.setTickDensity(1.5)
            self.setWidth(thickness := math.ceil(max_label_width + metrics.height() + 14))
        else:
            self.setTickDensity(1.5 if max_label_width < 42 else 1)
            self.setHeight(thickness := compute_bottom_axis_height(self.plot_style))
        return thickness

    def tickStrings(self, values: Sequence[float], scale: float, spacing: float) -> list[str]:
        decimals = max(0, -math.floor(math.log10(spacing) + 1e-9))
        format_spec = f"z,.{decimals}f" if decimals <= 6 else "z.4g"
        return [format(value, format_spec).replace("-", "−") for value in values]


class DateAxis(ValueAxis, pg.DateAxisItem):
    """An axis whose values are seconds since 1970. No time zone offset is applied."""

    def __init__(self, side: str, plot_style: PlotStyle) -> None:
        super().__init__(side, plot_style)
        self.utcOffset = 0

    def configure_layout(self, title: str, axis_range: AxisRange, length: float) -> float:
        self.setLabel(escape(title), color=self.plot_style.palette.text)
        self.setHeight(thickness := compute_bottom_axis_height(self.plot_style))
        return thickness

    def tickValues(self, low: float, high: float, size: float) -> list[Any]:
        """Return the ticks of a shorter axis, because each tick also draws a grid line."""
        return super().tickValues(low, high, size / 1.5)

    tickStrings = pg.DateAxisItem.tickStrings


def compute_bottom_axis_height(plot_style: PlotStyle) -> int:
    return math.ceil(2 * plot_style.build_font_metrics().height() + 10)


class CategoryAxis(Axis):
    """An axis of category labels. Category i spans the coordinates i to i + 1."""

    is_rotated = False

    def set_labels(self, labels: Sequence[str], indices: range, max_width: float, max_lines: int = 1) -> None:
        """Show the `labels` at `indices`, each within `max_width` pixels and `max_lines` lines."""
        ticks = [
            (index + 0.5, _fit_label(labels[index], self.metrics, max_width, max_lines)) for index in indices
        ]
        self.setTicks([ticks])

    def boundingRect(self) -> QRectF:
        return super().boundingRect().adjusted(-150 * self.is_rotated, 0, 150 * self.is_rotated, 0)

    def drawPicture(self, painter: QPainter, line: object, ticks: object, texts: list[Any]) -> None:
        if not self.is_rotated:
            super().drawPicture(painter, line, [], texts)
            return
        painter.setPen(self.textPen())
        for box, _, text in texts:
            painter.save()
            painter.translate(box.center().x() - 1, self.height() - 5)
            painter.rotate(-LABEL_ROTATION_DEGREES)
            painter.drawText(QPointF(), text)
            painter.restore()


def _fit_label(text: str, metrics: QFontMetricsF, max_width: float, max_lines: int) -> str:
    """Wrap `text` to at most `max_lines` lines of `max_width` pixels, or elide it if that is impossible."""
    for line_length in range(len(text), 3, -1) if max_lines > 1 else ():
        lines = textwrap.wrap(text, line_length, break_long_words=False)
        if len(lines) > max_lines:
            break
        if all(metrics.horizontalAdvance(line) <= max_width for line in lines):
            return "\n".join(lines)
    return elide_text(text, metrics, max_width)


class _LegendSample(pg.ItemSample):
    """A legend sample. A line is long enough to show its dash pattern, and a swatch is as wide as its bar."""

    def __init__(self, item: pg.GraphicsObject | None) -> None:
        super().__init__(item)
        is_bar = isinstance(item, pg.BarGraphItem)
        self.setFixedWidth(0 if item is None else item.opts["width"] if is_bar else 14)
        if isinstance(item, Line):
            self.setFixedWidth(22 if item.opts["pen"].isSolid() else 30)

    def boundingRect(self) -> QRectF:
        return self.rect().adjusted(-3, 0, 3, 0)

    def paint(self, painter: QPainter, *_: object) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if isinstance(self.item, Line):
            painter.setPen(self.item.opts["pen"])
            painter.drawLine(QLineF(0, 10, self.width(), 10))
        elif isinstance(self.item, pg.BarGraphItem):
            painter.setPen(pg.mkPen(self.item.opts["pen"]))
            painter.setBrush(pg.mkBrush(self.item.opts["brush"]))
            painter.drawRect(QRectF(0, 4.5, self.width(), 11))
        elif self.item is not None:
            painter.translate(-3, 0)
            super().paint(painter)


class Legend(pg.LegendItem):
    """A legend that is laid out outside the plots, so that it never covers data."""

    def __init__(self, entries: Sequence[LegendEntry], plot_style: PlotStyle) -> None:
        # An explicit size stops pyqtgraph from measuring the legend again after each entry is added.
        super().__init__(size=(0, 0), horSpacing=5, frame=False, colCount=MAX_LEGEND_ENTRIES + 1)
        self.setEnabled(False)
        self.layout.setContentsMargins(0, 0, 0, 0)
        self.setLabelTextSize(f"{plot_style.build_font(-1).pixelSize()}px")
        if len(entries) > MAX_LEGEND_ENTRIES:
            entries = [*entries[:MAX_LEGEND_ENTRIES], (f"and {len(entries) - MAX_LEGEND_ENTRIES} more", None)]
        for name, item in entries:
            self.opts["labelTextColor"] = (
                plot_style.palette.secondary_text if item is None else plot_style.palette.text
            )
            self.addItem(
                _LegendSample(item), escape(elide_text(name, plot_style.build_font_metrics(-1), 440))
            )
            label = self.items[-1][1]
            label.item.setFont(plot_style.build_font(-1))
            label.item.document().setDocumentMargin(0)
            label.updateMin()
            label.setMaximumHeight(label.minimumHeight())

    def wrap_to_width(self, width: float) -> QRectF:
        """Use as many columns as fit in `width` pixels, and return the legend's rectangle."""
        widths = np.array([[part.minimumWidth() for part in entry] for entry in self.items]).reshape(-1, 2)

        def compute_width(column_count: int) -> float:
            return (
                sum(widths[first::column_count].max(axis=0).sum() + 21 for first in range(column_count)) - 16
            )

        if not self.items:
            return QRectF()
        column_count = len(widths)
        while column_count > 1 and compute_width(column_count) > width:
            column_count -= 1
        self.setColumnCount(column_count)
        for column in range(1, 2 * len(widths), 2):
            self.layout.setColumnSpacing(column, 16)
        for _, label in self.items:
            self.layout.setAlignment(label, Qt.AlignmentFlag.AlignVCenter)
        self.layout.invalidate()
        self.resize(0, 0)
        self.layout.activate()
        return self.rect()
