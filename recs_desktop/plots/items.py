"""pyqtgraph items that render identically on any screen and in a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from recs_desktop.plots.palette import CIRCLE, DIAMOND, DOWN, LEFT, RIGHT, SQUARE, UP, Palette, SeriesStyle

_SYMBOL_SCALES = {CIRCLE: 1.0, SQUARE: 0.86, DIAMOND: 1.35}
"""Size factors that give the symbols about the same visual weight. Triangles use 1.1."""
_SYMBOL_VERTICES = {
    SQUARE: ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)),
    DIAMOND: ((0, -0.5), (-0.4, 0), (0, 0.5), (0.4, 0)),
    UP: ((-0.5, 0.5), (0, -0.5), (0.5, 0.5)),
    DOWN: ((-0.5, -0.5), (0, 0.5), (0.5, -0.5)),
    LEFT: ((0.5, 0.5), (0.5, -0.5), (-0.5, 0)),
    RIGHT: ((-0.5, -0.5), (-0.5, 0.5), (0.5, 0)),
}
"""Polygon vertices for a symbol of size 1, with y increasing downwards."""


@dataclass(frozen=True)
class PlotStyle:
    """The palette, font and output medium of one figure."""

    palette: Palette
    base_font: QFont
    text_size: float = 13
    """The base font size in pixels."""
    medium: Literal["screen", "image", "vector"] = "screen"

    def build_font(self, size_offset: float = 0, bold: bool = False) -> QFont:
        font = QFont(self.base_font)
        # Pixel sizes without horizontal hinting give text the same width in a file as when measured.
        font.setPixelSize(round(self.text_size + size_offset))
        font.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)
        font.setBold(bold)
        return font

    def build_font_metrics(self, size_offset: float = 0) -> QFontMetricsF:
        return QFontMetricsF(self.build_font(size_offset))


def make_translucent(color: str, opacity: float) -> QColor:
    translucent_color = QColor(color)
    translucent_color.setAlphaF(opacity)
    return translucent_color


def build_pen(color: str | QColor, width: float = 1.0, dash: Sequence[int] = ()) -> QPen:
    pen = pg.mkPen(color=color, width=width, dash=list(dash) or None, cosmetic=False)
    pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    return pen


def elide_text(text: str, metrics: QFontMetricsF, width: float) -> str:
    """Fit `text` on one line of `width` pixels by eliding its middle, as labels often differ at the end."""
    return metrics.elidedText(re.sub(r"[\t\r\n]+", " ", text), Qt.TextElideMode.ElideMiddle, width + 1)


def _switch_to_pixel_coordinates(item: pg.GraphicsObject, painter: QPainter) -> QTransform:
    """Switch `painter` from the data coordinates of `item` to scene pixels, and return that transform.

    pyqtgraph uses a cosmetic pen instead. That is too thin on a high-DPI screen, becomes a very large outline
    in a PDF, and needs an SVG feature that some programs do not support.
    """
    to_pixels = item.sceneTransform()
    painter.setTransform(to_pixels.inverted()[0], combine=True)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    return to_pixels


def _build_symbol_path(symbol: str, size: float) -> QPainterPath:
    path = QPainterPath()
    if symbol == CIRCLE:
        path.addEllipse(QPointF(), size / 2, size / 2)
    else:
        path.addPolygon(QPolygonF([QPointF(x * size, y * size) for x, y in _SYMBOL_VERTICES[symbol]]))
        path.closeSubpath()
    return path


class Line(pg.PlotCurveItem):
    """A polyline that breaks at missing values or, if `brush` is given, the filled area that it encloses."""

    def __init__(self, xs: ArrayLike, ys: ArrayLike, pen: QPen | None, brush: QColor | None = None) -> None:
        super().__init__(np.asarray(xs, float), np.asarray(ys, float), pen=pen, connect="finite")
        self.fill = brush
        self._line_pen = pg.mkPen(pen)
        self._data_path = pg.arrayToQPath(*self.getData(), connect="finite")

    def paint(self, painter: QPainter, *_: object) -> None:
        path = _switch_to_pixel_coordinates(self, painter).map(self._data_path)
        if self.fill is None:
            painter.strokePath(path, self._line_pen)
        else:
            painter.fillPath(path, self.fill)


def build_segments(x1: ArrayLike, y1: ArrayLike, x2: ArrayLike, y2: ArrayLike, pen: QPen) -> Line:
    """Build a separate line segment from each (x1, y1) to its (x2, y2)."""
    x1, y1, x2, y2, separator = np.broadcast_arrays(x1, y1, x2, y2, np.nan)
    return Line(
        np.column_stack([x1, x2, separator]).ravel(), np.column_stack([y1, y2, separator]).ravel(), pen
    )


class Points(pg.ScatterPlotItem):
    """The markers of one series. If `is_dense`, they are translucent, so that overlap is visible."""

    def __init__(
        self,
        xs: ArrayLike,
        ys: ArrayLike,
        style: SeriesStyle,
        size: float,
        plot_style: PlotStyle,
        is_dense: bool = False,
    ) -> None:
        background = plot_style.palette.background
        if is_dense:
            edge_pen = pg.mkPen(None)
            fill_color = make_translucent(style.color, 0.45)
        elif style.is_hollow:
            edge_pen = build_pen(style.color, 1.3)
            fill_color = QColor(background)
            size = size - 0.8
        else:
            edge_pen = build_pen(background, 0.6)
            fill_color = QColor(style.color)
            size = size + 0.6
        size *= _SYMBOL_SCALES.get(style.symbol, 1.1)
        self._edge_pen = QPen(edge_pen)
        self._uses_pixmaps = is_dense and plot_style.medium == "screen"
        self._fill = fill_color
        self._symbol_path = _build_symbol_path(style.symbol, size)
        # pyqtgraph draws a symbol of size 1, and scales it together with its pen.
        edge_pen.setWidthF(edge_pen.widthF() / size)
        super().__init__(
            x=xs, y=ys, symbol=style.symbol, size=size, pen=edge_pen, brush=fill_color, antialias=True
        )

    def paint(self, painter: QPainter, *args: Any) -> None:
        """Draw vector symbols unless the series is dense. pyqtgraph's pixmaps are rounded to whole pixels."""
        if self._uses_pixmaps:
            super().paint(painter, *args)
            return
        positions = pg.transformCoordinates(
            _switch_to_pixel_coordinates(self, painter), np.array(self.getData())
        )
        painter.setPen(self._edge_pen)
        painter.setBrush(self._fill)
        for x, y in positions.T.tolist():
            painter.drawPath(self._symbol_path.translated(x, y))


class TextLabels(pg.GraphicsObject):
    """Plain-text labels, each given as (x, y, text, color). One TextItem per label would be too slow."""

    def __init__(self, texts: Sequence[tuple[float, float, str, str]], font: QFont) -> None:
        super().__init__()
        self.texts = texts
        self._font = font

    def boundingRect(self) -> QRectF:
        return self.viewRect() or QRectF()

    def paint(self, painter: QPainter, *_: object) -> None:
        to_pixels = _switch_to_pixel_coordinates(self, painter)
        painter.setFont(self._font)
        box = QRectF(-200, -20, 400, 40)
        for x, y, text, color in self.texts:
            painter.setPen(QColor(color))
            painter.drawText(box.translated(to_pixels.map(QPointF(x, y))), Qt.AlignmentFlag.AlignCenter, text)
