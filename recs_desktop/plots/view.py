"""The interactive figure widget, with scrolling, zooming, tooltips and keyboard navigation."""

import sys
from functools import partial
from html import escape

import pyqtgraph as pg
import shiboken6
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QAccessible,
    QAccessibleAnnouncementEvent,
    QFocusEvent,
    QFontInfo,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QGraphicsPathItem, QGridLayout, QScrollBar, QToolTip, QWidget

from recs_desktop.plots.chart import Chart, DataPoint
from recs_desktop.plots.factory import build_chart
from recs_desktop.plots.items import PlotStyle, build_pen
from recs_desktop.plots.palette import Palette
from recs_desktop.tables.table import Table

_ARROW_OFFSETS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_ZOOM_FACTORS = {Qt.Key.Key_Plus: 0.7, Qt.Key.Key_Equal: 0.7, Qt.Key.Key_Minus: 1 / 0.7}
_TAB_FOCUS_REASONS = (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
_KEYBOARD_HELP = (
    "Arrow keys read the values and Enter opens one. Plus and minus zoom, and 0 shows everything."
)


class FigureView(QWidget):
    cell_activated = Signal(int, str)
    """Emitted with the row index and column key of the value that was clicked or activated by a key."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.canvas = _Canvas()
        self.canvas.cell_activated.connect(self.cell_activated)
        self.setFocusProxy(self.canvas)
        self.setMinimumSize(320, 200)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(0)
        grid.addWidget(self.canvas, 0, 0)
        grid.addWidget(self.canvas.scroll_bars[0], 1, 0)
        grid.addWidget(self.canvas.scroll_bars[1], 0, 1)

    def clear(self) -> None:
        self.canvas.show_chart(None)

    def show_table(self, table: Table, palette: Palette) -> None:
        """Draw the figure of `table` without its title and warnings.

        The scroll position is preserved if the title is unchanged.
        """
        plot_style = PlotStyle(palette, self.font(), max(QFontInfo(self.font()).pixelSize(), 13))
        self.canvas.setBackground(palette.background)
        self.canvas.setAccessibleName(f"Figure: {table.title}")
        self.canvas.show_chart(build_chart(table, plot_style) if table.figure else None)


class _Canvas(pg.GraphicsView):
    cell_activated = Signal(int, str)
    chart: Chart | None = None
    _is_arranged = True

    def __init__(self) -> None:
        super().__init__()
        self.current_point: DataPoint | None = None
        self._press_position = QPointF()
        self._highlight = QGraphicsPathItem()
        self._highlight.setZValue(1)
        self.addItem(self._highlight)
        self.scroll_bars = (QScrollBar(Qt.Orientation.Horizontal), QScrollBar(Qt.Orientation.Vertical))
        for scroll_bar, name in zip(self.scroll_bars, ("columns", "rows"), strict=True):
            scroll_bar.setAccessibleName(f"Scroll the figure's {name}")
            scroll_bar.hide()
            scroll_bar.valueChanged.connect(self._handle_scroll)
        self.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.setAccessibleName("Figure")
        self.setAccessibleDescription(_KEYBOARD_HELP)

    @property
    def plots(self) -> list[pg.PlotItem]:
        self._ensure_layout()
        return [plot for plot in self.chart.plots if plot.isVisible()] if self.chart else []

    def show_chart(self, chart: Chart | None) -> None:
        previous = self.chart
        self.chart = None
        self.current_point = None
        if not (chart and previous and chart.table.title == previous.table.title):
            for scroll_bar in self.scroll_bars:
                scroll_bar.setValue(0)
        if previous:
            self.removeItem(previous)
            # With deleteLater, PySide may free the chart while a layout event for it is still pending.
            shiboken6.delete(previous)
        if chart:
            self.addItem(chart)
            self._highlight.setPen(build_pen(chart.plot_style.palette.text, 2))
        self.chart = chart
        self._is_arranged = False
        self.viewport().update()

    def _handle_scroll(self) -> None:
        x_ranges = [
            plot.vb.viewRange()[0] for plot in self.plots if self.chart and self.chart.zoomable_axes[0]
        ]
        self._update_layout()
        for plot, x_range in zip(self.plots, x_ranges, strict=False):
            plot.vb.setXRange(*x_range, padding=0)

    def _ensure_layout(self) -> None:
        """Lay out the chart lazily, because a page resizes its figure several times when it is shown."""
        if not self._is_arranged:
            self._update_layout()

    def _update_layout(self) -> None:
        self._is_arranged = True
        if self.chart:
            area = QRectF(self.rect()).adjusted(10, 8, -8, -6)
            self.chart.arrange_layout(area, (self.scroll_bars[0].value(), self.scroll_bars[1].value()))
        for scroll_bar, overflow_count in zip(
            self.scroll_bars, self.chart.overflow_counts if self.chart else (0, 0), strict=True
        ):
            scroll_bar.setMaximum(overflow_count)
        self._highlight.hide()
        # Deferred, because this method can be called during a paint event.
        QTimer.singleShot(0, self, self._update_scroll_bars)

    def _update_scroll_bars(self) -> None:
        for scroll_bar in self.scroll_bars:
            scroll_bar.setVisible(scroll_bar.maximum() > 0)

    def _find_point_at(self, position: QPointF) -> DataPoint | None:
        plot = next((plot for plot in self.plots if plot.vb.sceneBoundingRect().contains(position)), None)
        return self.chart.find_point_at(plot, position) if self.chart and plot else None

    def compute_current_outline(self) -> QRectF | None:
        """Return the outline of `current_point` in scene coordinates, or None if it is not in view."""
        if not (self.chart and self.current_point):
            return None
        outlines = (
            (plot.vb.sceneBoundingRect(), self.chart.compute_outline(plot, self.current_point))
            for plot in self.plots
        )
        return next((outline for viewport, outline in outlines if viewport.contains(outline.center())), None)

    def _highlight_point(self, data_point: DataPoint | None) -> None:
        self.current_point = data_point
        self._highlight.hide()
        if self.chart and data_point and (outline := self.compute_current_outline()):
            path = QPainterPath()
            radius = 7 if outline.width() == outline.height() else 2
            path.addRoundedRect(outline, radius, radius)
            self._highlight.setPath(path)
            self._highlight.show()
            heading, *lines = map(escape, self.chart.describe_point(data_point))
            text = f"<p style='white-space:pre'><b>{heading}</b><br>{'<br>'.join(lines)}</p>"
            QToolTip.showText(self.mapToGlobal(outline.bottomRight().toPoint()), text, self)
        else:
            QToolTip.hideText()

    def _move_current_point(self, column_step: int, row_step: int) -> None:
        self._ensure_layout()
        if not (
            self.chart
            and (data_point := self.chart.find_adjacent_point(self.current_point, column_step, row_step))
        ):
            return
        self.current_point = data_point
        if not self.compute_current_outline():
            for scroll_bar, offset in zip(
                self.scroll_bars, self.chart.get_scroll_position(data_point), strict=True
            ):
                scroll_bar.setValue(offset)
            self._update_layout()
        self._highlight_point(data_point)
        QAccessible.updateAccessibility(
            QAccessibleAnnouncementEvent(self, ". ".join(self.chart.describe_point(data_point)))
        )

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._is_arranged = False

    def paintEvent(self, event: QPaintEvent) -> None:
        try:
            self._ensure_layout()
        except Exception:
            # An exception that propagates from a paint event can crash the application.
            QTimer.singleShot(0, partial(sys.excepthook, *sys.exc_info()))
        super().paintEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            super().wheelEvent(event)
            self._highlight_point(None)
        else:
            is_horizontal = abs(event.angleDelta().x()) > abs(event.angleDelta().y())
            QApplication.sendEvent(self.scroll_bars[0 if is_horizontal else 1], event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        data_point = None if event.buttons() else self._find_point_at(event.position())
        if data_point != self.current_point:
            self._highlight_point(data_point)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._press_position = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        is_click = (event.position() - self._press_position).manhattanLength() < 5
        if (
            is_click
            and event.button() == Qt.MouseButton.LeftButton
            and (data_point := self._find_point_at(event.position()))
        ):
            self.cell_activated.emit(*data_point)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._update_layout()

    def focusInEvent(self, event: QFocusEvent) -> None:
        """Highlight a point when the focus arrives by the Tab key, as a focus indicator."""
        super().focusInEvent(event)
        if event.reason() in _TAB_FOCUS_REASONS:
            self._move_current_point(0, 0)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if event.reason() in _TAB_FOCUS_REASONS:
            self._highlight_point(None)

    def leaveEvent(self, event: QEvent) -> None:
        super().leaveEvent(event)
        self._highlight_point(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if key in _ARROW_OFFSETS:
            self._move_current_point(*_ARROW_OFFSETS[Qt.Key(key)])
        elif key in (Qt.Key.Key_PageUp, Qt.Key.Key_PageDown, Qt.Key.Key_Home, Qt.Key.Key_End):
            QApplication.sendEvent(self.scroll_bars[1], event)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space) and self.current_point:
            self.cell_activated.emit(*self.current_point)
        elif key in _ZOOM_FACTORS and self.chart and any(self.chart.zoomable_axes):
            factor = _ZOOM_FACTORS[Qt.Key(key)]
            for plot in self.plots:
                plot.vb.scaleBy([factor if is_zoomable else 1 for is_zoomable in self.chart.zoomable_axes])
            self._highlight_point(self.current_point)
        elif key == Qt.Key.Key_0:
            self._update_layout()
        else:
            event.ignore()
