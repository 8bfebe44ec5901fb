"""XlsxWriter wrappers with every workbook's styles and print layout. Text is never written as a formula."""

import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from recs_desktop.core.files import write_atomically
from recs_desktop.export.metadata import get_run_title
from recs_desktop.reporting.terminology import build_run_terminology
from recs_desktop.run import Run
from recs_desktop.tables.quality_rating import QualityRating
from recs_desktop.tables.table import Column, format_value
from recs_desktop.tables.terminology import Terminology

MAX_EXCEL_ROWS = 1_048_576
_NAVY = "#1F3A5F"
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 14, "font_color": _NAVY},
    "section": {"bold": True, "font_size": 12, "font_color": _NAVY},
    "shrink": {"shrink": True},
    "note": {"font_color": "#556070"},
    "warning": {"bold": True, "font_color": "#8A3300", "bg_color": "#FFF3E0"},
    "sound": {"font_color": "#14602E"},
    "caution": {"bold": True, "font_color": "#8A3300", "bg_color": "#FFF3E0"},
    "unsound": {"bold": True, "font_color": "#9B1111", "bg_color": "#FDE7E7"},
    "header": {"bold": True, "font_color": "#FFFFFF", "bg_color": _NAVY, "text_wrap": True, "valign": "top"},
    "ruled": {"left": 1, "left_color": "#FFFFFF"},
    "band": {"bold": True, "font_color": _NAVY, "bg_color": "#E8EDF4"},
    "cell": {"bottom": 1, "bottom_color": "#DFE3E9", "valign": "top"},
    "link": {"font_color": "#0B57B0", "underline": 1},
    "minor": {"font_color": "#556070"},
    "bold": {"bold": True},
    "italic": {"italic": True},
    "right": {"align": "right"},
    "indent": {"align": "left", "indent": 1},
    "wrap": {"text_wrap": True, "valign": "top"},
}
_LINE_HEIGHT = 15
_PARAGRAPH_WIDTH = 100
_DEFAULT_WIDTH = 9
_MAX_SINGLE_PAGE_WIDTH = 260
_PAGE_WIDTH = 160
"""In characters, for a sheet that is several pages wide."""
_PAGE_SCALE_PERCENT = 62
_MAX_ROW_HEIGHT = 409
"""Excel's limit, in points."""


def estimate_line_count(text: str, width: float) -> int:
    """Estimate the lines of `text` wrapped at `width` characters. Excel does not size a new file's rows."""
    return sum(math.ceil(len(line) * 1.05 / width) or 1 for line in text.split("\n"))


def format_fuel_prefix(fuel: str) -> str:
    """Abbreviate `fuel` for a sheet name, which has at most 31 characters."""
    return f"{fuel.partition(' and ')[0].strip().rpartition(' ')[2].capitalize()[:8]} · "


def format_column_header(column: Column) -> str:
    return f"{column.label}\n({column.unit})" if column.unit else column.label


def split_columns_into_pages(widths: Sequence[float], frozen_count: int) -> list[range]:
    """Split the unfrozen columns into printed pages of about equal width, and return their indices.

    A sheet that fits on one page gives one range of all its columns.
    """
    if sum(widths) <= _MAX_SINGLE_PAGE_WIDTH:
        return [range(len(widths))]
    available_width = _PAGE_WIDTH - sum(widths[:frozen_count])
    target_width = sum(widths[frozen_count:]) / math.ceil(
        sum(widths[frozen_count:]) / (available_width * 0.9)
    )
    starts = [frozen_count]
    used_width = 0.0
    for column, width in enumerate(widths[frozen_count:], frozen_count):
        if used_width and (used_width >= target_width or used_width + width > available_width):
            starts.append(column)
            used_width = 0
        used_width += width
    return [range(*bounds) for bounds in pairwise([*starts, len(widths)])]


class Workbook:
    """An XlsxWriter workbook, `xlsx`, with a cache of cell formats."""

    def __init__(self, xlsx: Any, terminology: Terminology) -> None:
        self.xlsx = xlsx
        self.translate = terminology.translate
        """Applied to sheet names, paragraphs and headers. Callers translate any cell that needs it."""
        self._formats: dict[tuple[tuple[str, ...], int | None], Any] = {}

    def get_format(self, *style_names: str, decimals: int | None = None) -> Any:
        """Return the format that combines `style_names`. It is a text format if `decimals` is None."""
        if (style_names, decimals) not in self._formats:
            number_format = "@" if decimals is None else f"#,##0.{'0' * decimals}".rstrip(".")
            properties = {key: value for name in style_names if name for key, value in _STYLES[name].items()}
            # Excel shows long text in the text format as ####.
            properties["num_format"] = "General" if "wrap" in style_names else number_format
            self._formats[style_names, decimals] = self.xlsx.add_format(properties)
        return self._formats[style_names, decimals]

    def add_sheet(self, name: str) -> Worksheet:
        """Add a sheet under the closest unused name to `name` that Excel allows."""
        name = " ".join(re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", self.translate(name)).split())
        used_names = {sheet.name.lower() for sheet in self.xlsx.worksheets()} | {"", "history"}
        candidates = (
            name[:31].strip(),
            *(f"{name[:26].strip()} {number}" for number in range(2, len(used_names) + 2)),
        )
        name = next(candidate for candidate in candidates if candidate.lower() not in used_names)
        return Worksheet(self, self.xlsx.add_worksheet(name))


class Worksheet:
    """An XlsxWriter worksheet, `xlsx`, that is written from top to bottom. `row` is the current row index."""

    def __init__(self, workbook: Workbook, xlsx: Any) -> None:
        self.workbook = workbook
        self.xlsx = xlsx
        self.row = 0
        self.widths: Sequence[float] = ()
        self.frozen_count = 0
        self.pages = [range(0)]
        xlsx.hide_gridlines(2)
        xlsx.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})

    def set_widths(self, widths: Sequence[float], frozen_count: int = 0) -> None:
        """Set the column widths and print layout. The first `frozen_count` columns repeat on each page."""
        self.widths = widths
        self.frozen_count = frozen_count
        self.pages = split_columns_into_pages(widths, frozen_count)
        xlsx = self.xlsx
        for column, width in enumerate(widths):
            xlsx.set_column(column, column, width)
        if sum(widths) > 125:
            xlsx.set_landscape()
        xlsx.set_margins(0.5, 0.5, 0.6, 0.7)
        xlsx.set_footer("&L&A&RPage &P of &N")
        if len(self.pages) == 1:
            xlsx.fit_to_pages(1, 0)
        else:
            # Excel ignores page breaks in a sheet that is fitted to pages.
            xlsx.set_print_scale(_PAGE_SCALE_PERCENT)
            xlsx.set_v_pagebreaks([columns.start for columns in self.pages[1:]])

    def write_text(self, column_index: int, text: str, cell_format: Any) -> None:
        # XlsxWriter would parse text of the form <r>…</r> as rich-text markup.
        self.xlsx.write_string(
            self.row, column_index, f"{text} " if text.endswith("</r>") else text, cell_format
        )

    def write_value(self, column_index: int, value: object, column: Column, cell_format: Any) -> None:
        """Write one cell. A number is written unrounded, divided by `column.scale`."""
        if column.decimals is not None and isinstance(value, int | float) and math.isfinite(value):
            self.xlsx.write_number(self.row, column_index, value / column.scale, cell_format)
        elif text := format_value(value, column):
            self.write_text(column_index, text, cell_format)
        else:
            self.xlsx.write_blank(self.row, column_index, None, cell_format)

    def write_link(
        self, column_index: int, target: Worksheet, cell_format: Any, text: str = "", target_row: int = 0
    ) -> None:
        name = target.xlsx.name
        address = f"internal:'{name}'!A{target_row + 1}"
        self.xlsx.write_url(self.row, column_index, address, cell_format, text or name)

    def write_paragraph(self, text: str, style_name: str) -> None:
        """Write `text` as one row, wrapped across the first columns of each printed page."""
        text = self.workbook.translate(text)
        font_scale = {"title": 1.4, "section": 1.2}.get(style_name, 1)
        cell_format = self.workbook.get_format(style_name, "wrap")
        spans = [self._compute_paragraph_span(columns) for columns in self.pages]
        min_width = min(width for _, _, width in spans)
        line_count = estimate_line_count(text, min_width / font_scale)
        self.xlsx.set_row(self.row, min(line_count * _LINE_HEIGHT * font_scale + 2, _MAX_ROW_HEIGHT))
        for first, last, _ in spans:
            if last > first:
                self.xlsx.merge_range(self.row, first, self.row, last, "", cell_format)
            self.write_text(first, text, cell_format)
        self.row += 1

    def _compute_paragraph_span(self, columns: range) -> tuple[int, int, float]:
        """Return (first column, last column, width). The span may exceed a narrow table, but not a page."""
        width = 0.0
        last = columns.start - 1
        is_last_page = columns.stop == len(self.widths)
        while width < _PARAGRAPH_WIDTH:
            last += 1
            width += self.widths[last] if last < len(self.widths) else _DEFAULT_WIDTH
            if last == columns.stop - 1 and (width > _PARAGRAPH_WIDTH * 0.6 or not is_last_page):
                break
        return columns.start, last, width

    def write_heading(
        self, title: str, subtitle: str, warnings: Sequence[str], rating: QualityRating | None = None
    ) -> None:
        self.write_paragraph(title, "title")
        self.write_paragraph(subtitle, "note")
        if rating:
            self.write_paragraph(rating.summary_line, rating.level)
        for warning in warnings:
            self.write_paragraph(warning, "warning")

    def write_band(self, text: str) -> None:
        """Write a shaded row that introduces a group of rows."""
        for column in range(len(self.widths)):
            self.write_text(column, "" if column else text, self.workbook.get_format("band"))
        self.row += 1

    def write_column_headers(
        self, labels: Sequence[str], is_numeric: Sequence[bool], extra_lines: int = 0
    ) -> None:
        """Write a header row. `extra_lines` adds height for the filter buttons."""
        labels = list(map(self.workbook.translate, labels))
        line_count = max(
            estimate_line_count(label, width - 2)
            for label, width in zip(labels, self.widths[: len(labels)], strict=True)
        )
        self.xlsx.set_row(self.row, (line_count + extra_lines) * _LINE_HEIGHT + 4)
        for column, (label, is_right_aligned) in enumerate(zip(labels, is_numeric, strict=True)):
            self.write_text(
                column,
                label,
                self.workbook.get_format("header", "ruled", "right" if is_right_aligned else "indent"),
            )
        self.row += 1

    def write_frozen_header(
        self, labels: Sequence[str], is_numeric: Sequence[bool], extra_lines: int = 0
    ) -> None:
        """Write the header of the sheet's only table, frozen and repeated on each printed page."""
        self.xlsx.repeat_rows(self.row)
        self.write_column_headers(labels, is_numeric, extra_lines)
        if self.frozen_count:
            self.xlsx.repeat_columns(0, self.frozen_count - 1)
        self.xlsx.freeze_panes(self.row, self.frozen_count)

    def set_row_lines(self, line_count: int) -> None:
        if line_count > 1:
            self.xlsx.set_row(self.row, min(line_count * _LINE_HEIGHT + 2, _MAX_ROW_HEIGHT))

    def write_notes(self, notes: Sequence[str]) -> None:
        self.row += 1
        for note in notes:
            self.write_paragraph(note, "note")


@contextmanager
def create_workbook(path: Path, run: Run, is_streamed: bool = False) -> Iterator[Workbook]:
    """Yield a workbook for `run`, and write it atomically to `path` on exit.

    With `is_streamed`, only one row is kept in memory, and the rest go to a private temporary directory.
    """
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    with (
        write_atomically(path) as temporary_path,
        tempfile.TemporaryDirectory(
            prefix=".", dir=temporary_path.parent, ignore_cleanup_errors=True
        ) as temporary_directory,
    ):
        options = {
            "constant_memory": is_streamed,
            "in_memory": not is_streamed,
            "tmpdir": temporary_directory,
        }
        workbook = xlsxwriter.Workbook(temporary_path, {**options, "use_zip64": is_streamed})
        author = run.specification.reporting.author
        workbook.set_properties(
            {"title": get_run_title(run), "author": author, "comments": "Written by RECS Desktop"}
        )
        try:
            yield Workbook(workbook, build_run_terminology(run))
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from error
        finally:
            for worksheet in workbook.worksheets():
                # Free the cells now, since the garbage collector runs on the window's thread.
                worksheet.table.clear()
                if is_streamed:
                    worksheet.row_data_fh.close()
