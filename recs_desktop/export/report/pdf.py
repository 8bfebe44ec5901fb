"""PDF layout of the report, and the entry point for both formats. It may be called from a worker thread."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from PySide6.QtCore import QBuffer, QRectF, Qt
from PySide6.QtGui import QFont, QPageSize, QPainter, QTextDocument, QTextOption

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import write_atomically
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import Heading, Report, ReportElement, ReportFigure, ReportTable
from recs_desktop.export.report.html import TEMPLATES, render_element, write_html
from recs_desktop.plots.files import FigurePage, create_pdf_writer, render_figure, write_to_bytes
from recs_desktop.plots.headless import find_document_font
from recs_desktop.plots.palette import LIGHT
from recs_desktop.run import Run
from recs_desktop.tables.table import BarChartSpec, StackedBarChartSpec, Table

_BODY = QRectF(68, 64, 680, 916)
"""The text area of a US Letter page, in pixels."""
_WEB_FIGURE_WIDTH = 840
_MIN_CONTINUED_ROWS = 4
_MAX_FIGURE_HEIGHTS: dict[type, float] = {BarChartSpec: 340, StackedBarChartSpec: 320}
"""In pixels, by figure type, so that these figures share a page with their text."""


def write_report(
    run: Run, path: Path, *, lock_statement: str = "", checks: bool = True, progress: Progress = SILENT
) -> None:
    """Write the report as HTML or PDF, by the suffix of `path`. The options are those of `build_report`."""
    suffix = path.suffix.lower()
    if suffix not in (".html", ".htm", ".pdf"):
        raise UserError(f"{path.name}: a report's name must end in .html or .pdf.")
    report = build_report(run, lock_statement, checks, progress)
    if suffix == ".pdf":
        content = write_to_bytes(lambda output: _write_pdf(report, output, progress))
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    else:
        write_html(
            report,
            path,
            lambda table: render_figure(_create_figure_page(table, 1000, _WEB_FIGURE_WIDTH), ".svg"),
            progress,
        )


def _create_figure_page(table: Table, max_height: float, width: float = _BODY.width()) -> FigurePage:
    """Lay out a figure at its printed size, so that its text is not scaled."""
    return FigurePage(
        table,
        width,
        min(max_height, _MAX_FIGURE_HEIGHTS.get(type(table.figure), max_height)),
        omit_header=True,
    )


@dataclass(frozen=True)
class _Box:
    """A paintable block as wide as the text area."""

    paint: Callable[[QPainter], None]
    height: float


def _create_scaled_box(paint: Callable[[QPainter], None], height: float, scale: float) -> _Box:
    def paint_scaled(painter: QPainter) -> None:
        painter.scale(scale, scale)
        paint(painter)

    return _Box(paint_scaled, height * scale)


class _Typesetter:
    """Lays out elements on pages, keeping a heading with the next element and avoiding split tables.

    Each page is a list of (top offset, box). `pending_boxes` are placed on the same page as the next box.
    """

    def __init__(self, font: QFont) -> None:
        self.font = font
        self.style = (TEMPLATES / "print.css").read_text("utf-8")
        self.pages: list[list[tuple[float, _Box]]] = [[]]
        self.used_height = 0.0
        self.pending_boxes: list[_Box] = []
        self.heading_level = 0

    @property
    def remaining_height(self) -> float:
        return _BODY.height() - self.used_height - sum(box.height for box in self.pending_boxes)

    def add_element(self, element: ReportElement, next_element: ReportElement | None) -> None:
        if isinstance(element, ReportTable):
            for part in self._split_columns(element):
                self._add_table(part)
        elif isinstance(element, ReportFigure):
            self._add_figure(element)
        elif isinstance(element, Heading):
            if element.starts_page:
                self._start_page()
            self.heading_level = element.level
            self.pending_boxes += [
                _create_spacer({1: 0, 2: 18, 3: 8}[element.level]),
                self._create_text_box(element),
                _create_spacer(7),
            ]
        elif self.pending_boxes and self._continues_section(next_element):
            self.pending_boxes += [self._create_text_box(element), _create_spacer(8)]
        else:
            self._append_boxes([self._create_text_box(element)], 7)

    def _continues_section(self, element: ReportElement | None) -> bool:
        """Return whether `element` is a table, a figure or a subheading of the current heading."""
        if isinstance(element, Heading):
            return element.level > self.heading_level
        return isinstance(element, ReportTable | ReportFigure)

    def _create_document(self, element: ReportElement) -> QTextDocument:
        document = QTextDocument()
        document.setDefaultFont(self.font)
        document.setDefaultStyleSheet(self.style)
        document.setDocumentMargin(0)
        options = QTextOption()
        options.setWrapMode(QTextOption.WrapMode.WordWrap)
        options.setUseDesignMetrics(True)
        document.setDefaultTextOption(options)
        document.setHtml(render_element(element))
        document.setTextWidth(_BODY.width())
        return document

    def _create_text_box(self, element: ReportElement) -> _Box:
        document = self._create_document(element)
        # Wide tables are already split, so only a word wider than the page is scaled down.
        document.setTextWidth(width := max(document.size().width(), _BODY.width()))
        return _create_scaled_box(document.drawContents, document.size().height(), _BODY.width() / width)

    def _append_boxes(self, boxes: Sequence[_Box], gap: float) -> None:
        if sum(box.height for box in boxes) > self.remaining_height:
            self._start_page()
        for box in (*self.pending_boxes, *boxes):
            if self.used_height or box.paint is not _paint_nothing:
                self.pages[-1].append((self.used_height, box))
                self.used_height += box.height
        self.used_height += gap
        self.pending_boxes = []

    def _start_page(self) -> None:
        if self.used_height:
            self.pages.append([])
            self.used_height = 0.0

    def _split_columns(self, table: ReportTable) -> list[ReportTable]:
        """Split a table that is too wide for the page into parts that each repeat the first column."""
        column_count = len(table.column_types)
        # An interval stays beside its estimate.
        starts = [
            index for index in range(1, column_count) if index == 1 or table.column_types[index] != "range"
        ]
        for part_count in range(1, len(starts) + 1):
            bounds = pairwise([*(group[0] for group in np.array_split(starts, part_count)), column_count])
            parts = (
                [table.select_columns([0, *range(*group)]) for group in bounds] if part_count > 1 else [table]
            )
            if part_count == len(starts) or all(
                self._create_document(part).size().width() <= _BODY.width() + 1 for part in parts
            ):
                first, *rest = (replace(part, notes=part.notes * (part is parts[-1])) for part in parts)
                return [first, *(replace(part, is_continued=True) for part in rest)]
        return [table]

    def _add_table(self, table: ReportTable) -> None:
        def create_head_box(row_count: int) -> _Box:
            return self._create_text_box(replace(table, rows=table.rows[:row_count], notes=()))

        full_box = (
            self._create_text_box(table) if len(table.rows) <= 60 else _create_spacer(_BODY.height() + 1)
        )
        fits_on_one_page = full_box.height <= _BODY.height() - sum(box.height for box in self.pending_boxes)
        # A table is not split, unless keeping it together would leave half a page empty.
        if full_box.height > self.remaining_height and self.remaining_height < (
            _BODY.height() / 2 if fits_on_one_page else 220
        ):
            self._start_page()
        if full_box.height <= self.remaining_height or len(table.rows) <= 1:
            self._append_boxes([full_box], 16)
            return
        row_counts = range(1, min(max(len(table.rows) - _MIN_CONTINUED_ROWS, len(table.rows) // 2), 60) + 1)
        row_count = max(
            bisect_left(
                row_counts,
                True,
                key=lambda candidate: create_head_box(candidate).height > self.remaining_height,
            ),
            1,
        )
        self._append_boxes([create_head_box(row_count)], 0)
        self._start_page()
        self._add_table(replace(table, rows=table.rows[row_count:], is_continued=True))

    def _add_figure(self, figure: ReportFigure) -> None:
        caption_box = self._create_text_box(replace(figure, notes=()))
        notes_box = self._create_text_box(replace(figure, caption=""))
        text_height = caption_box.height + notes_box.height + 8
        for _ in range(2):
            # The figure may reduce its row spacing to fit the rest of the page.
            figure_page = _create_figure_page(
                figure.table, max(self.remaining_height - text_height - 60, 250)
            )
            scale = _BODY.width() / figure_page.size.width()
            if figure_page.size.height() * scale <= self.remaining_height - text_height:
                break
            self._start_page()
        figure_box = _create_scaled_box(
            figure_page.paint,
            figure_page.size.height(),
            min(scale, (self.remaining_height - text_height) / figure_page.size.height()),
        )
        self._append_boxes([caption_box, _create_spacer(4), figure_box, _create_spacer(3), notes_box], 14)


def _paint_nothing(painter: QPainter) -> None:
    pass


def _create_spacer(height: float) -> _Box:
    return _Box(_paint_nothing, height)


def _write_pdf(report: Report, output: QBuffer, progress: Progress) -> None:
    font = find_document_font()
    typesetter = _Typesetter(font)
    footer_font = QFont(font)
    footer_font.setPixelSize(11)
    for index, (element, next_element) in enumerate(
        zip(report.elements, [*report.elements[1:], None], strict=True)
    ):
        progress.report("Laying out the report", index / len(report.elements))
        typesetter.add_element(element, next_element)
    writer = create_pdf_writer(output, report.title, QPageSize(QPageSize.PageSizeId.Letter))
    footer = QRectF(_BODY.left(), _BODY.bottom() + 22, _BODY.width(), 16)
    with QPainter(writer) as painter:
        for number, page in enumerate(typesetter.pages, 1):
            progress.report("Writing the report", number / len(typesetter.pages))
            if number > 1:
                writer.newPage()
            for top, box in page:
                painter.save()
                painter.translate(_BODY.left(), _BODY.top() + top)
                box.paint(painter)
                painter.restore()
            painter.setFont(footer_font)
            painter.setPen(LIGHT.secondary_text)
            footer_text = painter.fontMetrics().elidedText(report.footer, Qt.TextElideMode.ElideMiddle, 590)
            painter.drawText(footer, Qt.AlignmentFlag.AlignLeft, footer_text)
            painter.drawText(footer, Qt.AlignmentFlag.AlignRight, f"Page {number} of {len(typesetter.pages)}")
