"""The reader of Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import AMBIGUOUS_NUMBER_PATTERN, detect_decimal_marks
from recs_desktop.core.progress import Progress
from recs_desktop.io.readers.compression import move_selected_first
from recs_desktop.io.readers.header import MAX_HEADER_ROWS, find_header
from recs_desktop.io.readers.sheet import ColumnValues, Sheet
from recs_desktop.io.readers.worksheet_format import CellPosition, read_worksheet_format
from recs_desktop.schema.data_schema import ReadOptions
from recs_desktop.schema.limits import validate_limit, validate_table_size
from recs_desktop.schema.raw_table import format_code


def _format_cell(cell: Any, decimal_mark: str = ".") -> str:
    """Format `cell` so that a number parses back to the same value with `decimal_mark`."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    text = format_code(cell).replace(".", decimal_mark or ".")
    return text + ("0" if not decimal_mark and re.match(AMBIGUOUS_NUMBER_PATTERN, text) else "")


def _select_data_sheet(
    workbook: CalamineWorkbook, progress: Progress, load_merged_cells: bool
) -> CalamineSheet:
    """Return the visible sheet with the most numbers in its first rows. Notes often precede the data."""

    def count_numbers(sheet: CalamineSheet) -> int:
        progress.raise_if_cancelled()
        top_rows = sheet.to_python(nrows=MAX_HEADER_ROWS)
        return sum(isinstance(cell, float | int) for row in top_rows for cell in row)

    visible_names = [
        sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
    ]
    best_sheet = None
    best_number_count = best_cell_count = 0
    for name in visible_names or workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=load_merged_cells)
        number_count = count_numbers(sheet)
        cell_count = sheet.height * sheet.width
        # A later sheet needs over twice the numbers, because the first of two similar tables is expected.
        if (
            best_sheet is None
            or number_count > 2 * best_number_count
            or (not best_number_count and cell_count > best_cell_count)
        ):
            best_sheet = sheet
            best_number_count = number_count
            best_cell_count = cell_count
    assert best_sheet is not None
    return best_sheet


def _is_numeric(cells: Sequence[Any]) -> bool:
    return set(map(type, cells)) <= {float, int, type(None)}


def _fill_merged_cells(
    grid: list[list[Any]], merged_ranges: list[tuple[CellPosition, CellPosition]], first_column: int
) -> set[int]:
    """Copy each merged cell's value to the rows that it covers. Return the indices of the changed columns.

    An otherwise empty row is not filled, because it only continues the row above.
    """
    columns = set()
    covered_cells = [
        (top, row, column - first_column)
        for (top, column), (bottom, _) in merged_ranges
        for row in range(top + 1, min(bottom + 1, len(grid)))
    ]
    for top, row, column in covered_cells:
        if 0 <= column < len(grid[row]) and any(cell is not None for cell in grid[row]):
            grid[row][column] = grid[top][column]
            columns.add(column)
    return columns


def read_workbook(path: Path, options: ReadOptions, progress: Progress, row_limit_name: str) -> Sheet:
    file_name = path.name
    load_merged_cells = path.suffix.lower() != ".ods"
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        validate_limit("bytes of worksheets once unzipped", size, file_name)
    with CalamineWorkbook.from_path(path) as workbook:
        sheet_names = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
        ]
        if not sheet_names:
            raise UserError(f"{file_name} has no worksheet.")
        selected_name = move_selected_first(sheet_names, options.sheet, file_name)[0] if options.sheet else ""
        sheet = (
            workbook.get_sheet_by_name(selected_name, load_merged_cells=load_merged_cells)
            if selected_name
            else _select_data_sheet(workbook, progress, load_merged_cells)
        )
    validate_table_size(sheet.height, sheet.width, file_name, row_limit_name)
    grid: list[list[Any]] = []
    for row in sheet.iter_rows(preserve_errors=True, empty_as_none=True) if sheet.height else ():
        if len(grid) % 100 == 0:
            progress.report(f"Reading {file_name}", len(grid) / (sheet.total_height + 1))
        grid.append(row)
    top_rows = [[_format_cell(cell) for cell in row] for row in grid[:MAX_HEADER_ROWS]]
    worksheet_format = read_worksheet_format(path, sheet.name)
    merged_ranges = sheet.merged_cell_ranges if load_merged_cells else worksheet_format.merged_ranges
    header = find_header(
        top_rows, f"{file_name}, sheet {sheet.name},", {row for (row, _), _ in merged_ranges}
    )
    # The grid starts at the sheet's first row, but at its first column that has a value.
    first_column = sheet.start[1] if sheet.start else 0
    messages = list(header.messages)
    if filled_columns := _fill_merged_cells(
        grid, [area for area in merged_ranges if area[0][0] >= header.first_data_row], first_column
    ):
        column_list = ", ".join(header.names[position] for position in sorted(filled_columns))
        messages.append(f"In {column_list}, a cell merged over several rows gives its value to each of them.")
    hidden_rows = (
        row
        for rows in worksheet_format.hidden_rows
        for row in rows[: len(grid)]
        if header.first_data_row <= row < len(grid)
    )
    if hidden_count := sum(any(cell is not None for cell in grid[row]) for row in hidden_rows):
        messages.append(
            f"Hidden rows were counted like the others ({hidden_count:,}). Filter out any that do not belong."
        )
    body = grid[header.first_data_row :]
    columns: list[Any] = []
    for position in range(len(header.names)):
        progress.raise_if_cancelled()
        cells = [row[position] for row in body]
        columns.append(np.array(cells, dtype=np.float64) if _is_numeric(cells) else cells)
    mixed_columns = [cells for cells in columns if isinstance(cells, list)]
    decimal_marks = detect_decimal_marks(
        pa.array([cell_value for cell_value in cells if isinstance(cell_value, str)], pa.string())
        for cells in mixed_columns
    )
    decimal_mark = options.decimal or (decimal_marks.pop() if len(decimal_marks) == 1 else "")
    values: list[ColumnValues] = [
        pa.array([_format_cell(cell, decimal_mark) for cell in cells], pa.string())
        if isinstance(cells, list)
        else cells
        for cells in columns
    ]
    rows = np.arange(len(body)) + header.first_data_row + 1
    ordered_names = move_selected_first(sheet_names, sheet.name, file_name)
    return Sheet(
        header.names,
        values,
        rows,
        decimal_mark,
        sheet_names=ordered_names,
        messages=messages,
        units=header.units,
        preamble=header.preamble,
    )
