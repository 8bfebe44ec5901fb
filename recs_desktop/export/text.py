"""Formatting of a table as CSV, and as tab-separated text and HTML for the clipboard."""

import csv
import io
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

import pandas as pd

from recs_desktop.core.files import write_atomically
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.tables.table import Column, Table, format_value

_SHORT_WARNING_WIDTH = 72
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_CELL_BATCH_SIZE = 20_000


def escape_formula(value: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would otherwise evaluate as a formula."""
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def list_table_warnings(table: Table) -> tuple[str, ...]:
    """Return the warnings of `table`, after its quality rating unless all checks passed."""
    if table.rating and table.rating.level != "sound":
        return table.rating.summary_line, *table.warnings
    return table.warnings


def build_csv_frame(table: Table) -> pd.DataFrame:
    """Return every column under its key, unrounded and in the data's unit, then the rating and warnings."""
    data = table.data[[column.key for column in table.columns]]
    if table.rating and "trust" not in data:
        data = data.assign(trust=table.rating.level)
    reasons = [reason.text for reason in table.rating.reasons] if table.rating else []
    if warning := " ".join(dict.fromkeys((*table.warnings, *reasons))):
        short_warning = textwrap.shorten(warning, _SHORT_WARNING_WIDTH, placeholder="… (see the first row)")
        texts = pd.Series(short_warning, data.index, "str")
        texts.iloc[:1] = warning
        data = data.assign(**{"warning" if "warning" not in data else "warnings": texts})
    return data


def iter_csv_chunks(table: Table) -> Iterator[str]:
    data = build_csv_frame(table)
    text_keys = [key for key in data if not pd.api.types.is_numeric_dtype(data[key])]
    header = [escape_formula(key) for key in data]
    rows_per_chunk = max(_CELL_BATCH_SIZE // len(header), 1)
    for start in range(0, max(len(data), 1), rows_per_chunk):
        rows = data.iloc[start : start + rows_per_chunk]
        for key in text_keys:
            rows[key] = (
                rows[key]
                .astype(object)
                .map(lambda value: escape_formula(value) if isinstance(value, str) else value)
            )
        yield rows.to_csv(index=False, header=header if start == 0 else False, lineterminator="\r\n")


def format_csv(table: Table) -> str:
    return "".join(iter_csv_chunks(table))


def write_csv(table: Table, path: Path, progress: Progress = SILENT, encoding: str = "utf-8-sig") -> None:
    """Write `table` atomically. The default encoding's byte order mark lets Excel display β and σ."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding=encoding, newline="") as file,
    ):
        for chunk in iter_csv_chunks(table):
            progress.raise_if_cancelled()
            file.write(chunk)


@dataclass(frozen=True)
class ClipboardData:
    """The arguments of `QMimeData.setText` and `QMimeData.setHtml`."""

    text: str
    html: str


def build_clipboard_data(
    table: Table,
    row_indices: Sequence[int] | None = None,
    keys: Sequence[str] | None = None,
    decimal_separator: str = ".",
) -> ClipboardData:
    """Format a selection of `table`, with its headings and warnings, in the displayed units.

    `row_indices` and the column `keys` are used in the order provided, and default to all that are shown.
    `decimal_separator` is the one that the user's spreadsheet expects.
    """
    columns = table.shown_columns if keys is None else [table.get_column(key) for key in keys]
    data = table.data if row_indices is None else table.data.iloc[list(row_indices)]
    rows = list(zip(*(data[column.key].tolist() for column in columns), strict=True))
    buffer = io.StringIO()
    writer = csv.writer(buffer, dialect="excel-tab", lineterminator="\n")
    writer.writerow([escape_formula(column.heading) for column in columns])
    writer.writerows(
        [
            _format_text_value(value, column, decimal_separator)
            for value, column in zip(row, columns, strict=True)
        ]
        for row in rows
    )
    writer.writerows([escape_formula(warning)] for warning in list_table_warnings(table))

    lines = ["".join(_format_html_text_cell(column.heading, "th") for column in columns)]
    lines += [
        "".join(
            _format_html_cell(value, column, decimal_separator)
            for value, column in zip(row, columns, strict=True)
        )
        for row in rows
    ]
    lines += [
        _format_html_text_cell(warning, "td", span=len(columns)) for warning in list_table_warnings(table)
    ]
    body = "\n".join(f"<tr>{line}</tr>" for line in lines)
    html = (
        '<html xmlns:x="urn:schemas-microsoft-com:office:excel"><head><meta charset="utf-8"></head><body>'
        f'<table border="1" cellpadding="4" style="border-collapse:collapse">\n{body}\n</table></body></html>'
    )
    return ClipboardData(buffer.getvalue(), html)


def _is_number(value: object, column: Column) -> bool:
    return column.decimals is not None and not isinstance(value, str) and not pd.isna(value)


def _format_text_value(value: float, column: Column, decimal_separator: str) -> str:
    if not _is_number(value, column):
        return escape_formula(format_value(value, column))
    return f"{value / column.scale:.15g}".replace(".", decimal_separator)


def _format_html_text_cell(text: str, tag: str, span: int = 1) -> str:
    attributes = f' colspan="{span}"' if span > 1 else ""
    return f"<{tag}{attributes} style='mso-number-format:\"\\@\"'>{escape(escape_formula(text))}</{tag}>"


def _format_html_cell(value: float, column: Column, decimal_separator: str) -> str:
    """Format a cell. Word reads the rounded text, and Excel the unrounded number in x:num."""
    text = format_value(value, column)
    if not _is_number(value, column):
        return _format_html_text_cell(text, "td")
    if decimal_separator != ".":
        text = text.replace(",", "").replace(".", decimal_separator)
    return f'<td align="right" x:num="{value / column.scale:.15g}">{text}</td>'
