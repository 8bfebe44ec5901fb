"""Export of figures as PNG, SVG and PDF. These functions may be called from a worker thread."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyqtgraph as pg
import shiboken6
from PySide6.QtCore import QBuffer, QMarginsF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QPageSize, QPainter, QPdfWriter, QPicture
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import QGraphicsItem, QGraphicsTextItem, QStyleOptionGraphicsItem

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import write_atomically
from recs_desktop.plots.factory import build_chart
from recs_desktop.plots.headless import call_on_main_thread, find_document_font
from recs_desktop.plots.items import PlotStyle
from recs_desktop.plots.palette import LIGHT
from recs_desktop.tables.table import Table

DPI = 96
_MAX_PIXELS = 24e6


class FigurePage:
    """A complete figure on a white page, below its title, warnings and quality rating unless `omit_header`.

    The plots are built on the main thread in short steps and recorded as QPictures, which any thread can
    paint. `is_raster` selects pens that suit a raster image.
    """

    def __init__(
        self,
        table: Table,
        width: float = 900,
        max_height: float = 1000,
        omit_header: bool = False,
        is_raster: bool = False,
    ) -> None:
        self.title = table.title
        self.size = QSizeF()
        self._pictures: list[QPicture] = []
        plot_style = PlotStyle(LIGHT, find_document_font(), medium="image" if is_raster else "vector")
        steps = self._record_pictures(table, plot_style, QSizeF(width, max_height), omit_header)
        while call_on_main_thread(lambda: next(steps, False)):
            pass

    def _record_pictures(
        self, table: Table, plot_style: PlotStyle, available_size: QSizeF, omit_header: bool
    ) -> Iterator[bool]:
        view = pg.GraphicsView()
        try:
            view.addItem(chart := build_chart(table, plot_style))
            yield True
            top = margin = 2.0 if omit_header else 20.0
            size = chart.compute_full_size(available_size.width() - 2 * margin, available_size.height())
            header_lines = [
                (table.title, 4, LIGHT.text),
                *((text, -1, LIGHT.warning) for text in table.warnings),
            ]
            if table.rating:
                rating_color = LIGHT.secondary_text if table.rating.level == "sound" else LIGHT.warning
                header_lines.append((table.rating.summary_line, -1, rating_color))
            for text, size_offset, color in [] if omit_header else header_lines:
                view.addItem(text_item := QGraphicsTextItem())
                text_item.setPlainText(text)
                text_item.document().setDocumentMargin(0)
                text_item.setFont(plot_style.build_font(size_offset, bold=True))
                text_item.setDefaultTextColor(color)
                text_item.setTextWidth(size.width())
                text_item.setPos(margin, top)
                top += math.ceil(text_item.boundingRect().height()) + 6
            chart.arrange_layout(QRectF(margin, top, size.width(), size.height() + 1))
            self.size = QSizeF(math.ceil(size.width() + 2 * margin), math.ceil(top + size.height() + margin))
            view.scene().prepareForPaint()
            yield True
            for item in view.scene().items(Qt.SortOrder.AscendingOrder):
                if item.isVisible() and not item.flags() & item.GraphicsItemFlag.ItemHasNoContents:
                    self._pictures.append(_record_item(item))
                    yield True
        finally:
            shiboken6.delete(view)

    def paint(self, painter: QPainter) -> None:
        painter.fillRect(QRectF(QPointF(), self.size), QColor(LIGHT.background))
        for picture in self._pictures:
            painter.save()
            # Cancel Qt's scaling of the picture from the screen's DPI to the output device's.
            device = painter.device()
            painter.scale(
                picture.logicalDpiX() / device.logicalDpiX(), picture.logicalDpiY() / device.logicalDpiY()
            )
            picture.play(painter)
            painter.restore()


def _record_item(item: QGraphicsItem) -> QPicture:
    """Record `item` as a separate picture, because no other thread runs while Qt plays one."""
    picture = QPicture()
    option = QStyleOptionGraphicsItem()
    option.exposedRect = item.boundingRect()
    with QPainter(picture) as painter:
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        if isinstance(item, pg.GraphicsObject) and isinstance(view_box := item.getViewBox(), pg.ViewBox):
            painter.setClipRect(view_box.sceneBoundingRect())
        painter.setTransform(item.sceneTransform())
        item.paint(painter, option, None)
    return picture


def _write_png(figure_page: FigurePage, output: QBuffer) -> None:
    width, height = figure_page.size.width(), figure_page.size.height()
    pixel_ratio = min(2.0, math.sqrt(_MAX_PIXELS / (width * height)), 32_000 / height)
    size = (figure_page.size * pixel_ratio).toSize()
    # Initializing a large buffer is slow. NumPy releases the GIL while it does so, and Qt does not.
    pixels = np.ones((size.height(), size.width()), np.uint32)
    image = QImage(pixels.data, size.width(), size.height(), QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        painter.scale(pixel_ratio, pixel_ratio)
        figure_page.paint(painter)
    image.setDotsPerMeterX(round(DPI * pixel_ratio / 0.0254))
    image.setDotsPerMeterY(image.dotsPerMeterX())
    image.save(output, "PNG", 70)  # type: ignore[call-overload]


def _write_svg(figure_page: FigurePage, output: QBuffer) -> None:
    generator = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
    generator.setOutputDevice(output)
    generator.setResolution(DPI)
    generator.setSize(figure_page.size.toSize())
    generator.setViewBox(QRectF(0, 0, figure_page.size.width(), figure_page.size.height()))
    generator.setTitle(figure_page.title)
    generator.setDescription("A figure from RECS Desktop")
    with QPainter(generator) as painter:
        figure_page.paint(painter)


def create_pdf_writer(output: QBuffer, title: str, page_size: QPageSize) -> QPdfWriter:
    """Return a PDF writer without margins, whose painter unit is one pixel at 96 DPI."""
    writer = QPdfWriter(output)
    writer.setResolution(DPI)
    writer.setPageSize(page_size)
    writer.setPageMargins(QMarginsF())
    writer.setTitle(title)
    writer.setCreator("RECS Desktop")
    return writer


def _write_pdf(figure_page: FigurePage, output: QBuffer) -> None:
    page_size = QPageSize(
        figure_page.size * (72 / DPI), QPageSize.Unit.Point, "", QPageSize.SizeMatchPolicy.ExactMatch
    )
    writer = create_pdf_writer(output, figure_page.title, page_size)
    with QPainter(writer) as painter:
        figure_page.paint(painter)


_WRITERS = {".png": _write_png, ".svg": _write_svg, ".pdf": _write_pdf}


def write_to_bytes(write: Callable[[QBuffer], None]) -> bytes:
    """Return the bytes that `write` puts in a buffer.

    Qt does not report a full disk, so callers write these bytes to the file from Python.
    """
    output = QBuffer()
    output.open(QBuffer.OpenModeFlag.WriteOnly)
    write(output)
    return bytes(output.data().data())


def render_figure(figure_page: FigurePage, suffix: str) -> bytes:
    content = write_to_bytes(lambda output: _WRITERS[suffix](figure_page, output))
    if suffix == ".svg":
        # Add fallback fonts. A viewer that lacks the first font would otherwise use a serif font.
        return re.sub(rb'(<[^<>]* font-family="[^"]*)', rb"\1, Arial, sans-serif", content)
    return content


def save_figure(table: Table, path: Path) -> None:
    """Write the figure of `table` to `path`, in the format that its suffix names."""
    if path.suffix.lower() not in _WRITERS:
        raise UserError(f"{path.name}: a figure's file name must end in .png, .svg or .pdf.")
    content = render_figure(FigurePage(table, is_raster=path.suffix.lower() == ".png"), path.suffix.lower())
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
