"""Export of a run's tables as one formatted Excel workbook."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.export.front_sheets import TableLocation, write_contents, write_summary
from recs_desktop.export.metadata import format_primary_model, get_main_fuel
from recs_desktop.export.selection import MAIN_RESULTS, ExportSelection, collect_tables
from recs_desktop.export.sheets import (
    MAX_EXCEL_ROWS,
    Worksheet,
    create_workbook,
    estimate_line_count,
    format_column_header,
    format_fuel_prefix,
)
from recs_desktop.reporting.registry import ExportedTable
from recs_desktop.reporting.results.all_fuels import get_all_fuels_unit
from recs_desktop.run import Run
from recs_desktop.tables.table import Column, LinePlotSpec, Table, format_value

MAX_TABLE_ROWS = MAX_EXCEL_ROWS - 200
"""Excel's limit, less the rows for the title and the notes."""
_SHEET_NAMES = {"trust": "Verdict", "normal_year": "Normal year", "data_remarks": "Remarks on the data"}
"""By table key, where the title has changed since a release. Users' formulas refer to sheets by name."""
_MAX_SHARED_ROWS = 5000
"""A longer table needs the filter and the frozen header of a sheet of its own."""
_STREAMING_CELL_THRESHOLD = 500_000
_AUTOFILTER_ROW_THRESHOLD = 40
_MAX_COLUMN_WIDTH = 80


def write_workbook(
    run: Run, path: Path, selection: ExportSelection = MAIN_RESULTS, progress: Progress = SILENT
) -> None:
    exports = collect_tables(run, selection.sheet_keys, progress)
    for export in exports:
        if len(export.table.data) > MAX_TABLE_ROWS:
            raise UserError(describe_row_overflow(export.table) + " Export it as CSV instead.")
    write_sheets(run, exports, path, selection, progress)


def describe_row_overflow(table: Table) -> str:
    return f"“{table.title}” has {len(table.data):,} rows, and an Excel sheet holds about {MAX_TABLE_ROWS:,}."


def write_sheets(
    run: Run, exports: Sequence[ExportedTable], path: Path, selection: ExportSelection, progress: Progress
) -> None:
    """Write the workbook. A table that exceeds Excel's row limit is omitted, with a note in the contents."""
    summaries = [export for export in exports if export.spec.key == "summary"]
    sheet_keys = selection.sheet_keys - {"summary"}
    exports = [export for export in exports if export.spec.key in sheet_keys]
    written_exports = [export for export in exports if len(export.table.data) <= MAX_TABLE_ROWS]
    omission_notes = [
        f"{describe_row_overflow(omitted.table)} It is in {omitted.name}.csv alone."
        for omitted in exports
        if omitted not in written_exports
    ]
    is_streamed = sum(export.table.data.size for export in written_exports) > _STREAMING_CELL_THRESHOLD
    with create_workbook(path, run, is_streamed) as workbook:
        summary = workbook.add_sheet("Summary")
        contents = workbook.add_sheet("Contents")
        groups = _group_by_sheet(written_exports, share_sheets=not selection.include_all)
        sheets = [workbook.add_sheet(_format_sheet_name(run, group)) for group in groups]
        links = []
        for index, (group, sheet) in enumerate(zip(groups, sheets, strict=True)):
            progress.report("Writing the workbook", index / len(sheets))
            links += _write_sheet(run, sheet, group, progress)
        write_summary(summary, run, summaries, contents)
        write_contents(contents, run, links, omission_notes)


def _group_by_sheet(exports: Sequence[ExportedTable], share_sheets: bool) -> list[list[ExportedTable]]:
    """With `share_sheets`, the fuels' tables of one name share a sheet, unless they have a row per home."""
    groups: dict[tuple[str, str], list[ExportedTable]] = {}
    for export in exports:
        is_shared = (
            share_sheets and not export.spec.is_per_home and len(export.table.data) <= _MAX_SHARED_ROWS
        )
        groups.setdefault((export.name, "" if is_shared else export.fuel), []).append(export)
    return list(groups.values())


def _format_sheet_name(run: Run, group: Sequence[ExportedTable]) -> str:
    export = group[0]
    prefix = format_fuel_prefix(export.fuel) * (len(group) == 1 and export.fuel != get_main_fuel(run))
    suffix = export.name.removeprefix(export.spec.key).replace("-", " ").replace("_", " ")[:21]
    title = _SHEET_NAMES.get(export.spec.key, export.spec.title)
    if export.spec.key == "all_fuels":
        title = f"All fuels in {get_all_fuels_unit(run)}"
    while len(prefix + title + suffix) > 31 and " " in title:
        title = title.rsplit(" ", 1)[0]
    return prefix + title + suffix


def _reshape_curves(export: ExportedTable) -> Table:
    """Pivot curves that share one grid to a column each, which takes fewer cells and suits an Excel chart."""
    table = export.table
    figure = next((figure_table.figure for figure_table in export.figures.values()), None)
    if not (isinstance(figure, LinePlotSpec) and figure.line):
        return table
    line_keys = [key for key in (figure.series, figure.line) if key]
    index_columns = [column for column in table.columns if column.key not in (*line_keys, figure.y)]
    index_keys = [column.key for column in index_columns]
    row_indices, line_indices = (
        table.data.groupby(group_keys, sort=False, dropna=False).ngroup()
        for group_keys in (index_keys, line_keys)
    )
    if table.data.empty or (row_indices.max() + 1) * (line_indices.max() + 1) != len(table.data):
        return table
    values = np.full((row_indices.max() + 1, line_indices.max() + 1), np.nan)
    values[row_indices, line_indices] = table.data[figure.y]
    names = [" ".join(map(str, line)) for line in table.data[line_keys].drop_duplicates().to_numpy()]
    value_column = table.get_column(figure.y)
    columns = [msgspec.structs.replace(value_column, key=name, label=name) for name in names]
    data = (
        table.data[index_keys]
        .drop_duplicates()
        .reset_index(drop=True)
        .join(pd.DataFrame(values, columns=names))
    )
    notes = (*table.notes, f"Each line's column holds its {value_column.label.lower()}.")
    return replace(table, data=data, columns=(*index_columns, *columns), notes=notes)


def _compute_column_width(column: Column, values: pd.Series) -> float:
    if column.decimals is not None and pd.api.types.is_numeric_dtype(values):
        samples = [values.min(), values.max()]
    else:
        samples = values.head(2000).unique().tolist()
    value_width = max((len(format_value(value, column)) for value in samples), default=0)
    heading_width = max(
        *map(len, column.label.split() or [""]), len(column.label) / 2, min(len(column.unit) + 2, 16)
    )
    return min(max(value_width, heading_width, 7) + 3, _MAX_COLUMN_WIDTH)


def _write_sheet(
    run: Run, sheet: Worksheet, exports: Sequence[ExportedTable], progress: Progress
) -> list[TableLocation]:
    """Write the tables of `exports` one below the other, and return where each starts."""
    tables = list(map(_reshape_curves, exports))
    widths_by_table = (
        [_compute_column_width(column, table.data[column.key]) for column in table.shown_columns]
        for table in tables
    )
    widths = list(map(max, zip_longest(*widths_by_table, fillvalue=0.0)))
    is_numeric = [column.decimals is not None for column in tables[0].shown_columns]
    label_count = is_numeric.index(True) if any(is_numeric) else 0
    sheet.set_widths(widths, frozen_count=label_count if sum(widths[:label_count]) <= 70 else 0)
    locations = []
    for export, table in zip(exports, tables, strict=True):
        locations.append(TableLocation(export, sheet, sheet.row))
        model = format_primary_model(run, export.fuel)
        subtitle = f"{export.fuel} · {run.provenance.source} · primary model: {model}"
        sheet.write_heading(table.title, subtitle, table.warnings, table.rating)
        _write_table(sheet, table, len(tables) == 1, progress)
        sheet.row += 2
    return locations


def _write_table(sheet: Worksheet, table: Table, is_only_table: bool, progress: Progress) -> None:
    """A sheet has one frozen header and one filter, so only a table that is alone on it gets them."""
    columns = table.shown_columns
    data = table.data
    workbook = sheet.workbook
    widths = sheet.widths[: len(columns)]
    is_numeric = [column.decimals is not None for column in columns]
    labels = list(map(format_column_header, columns))
    if is_only_table:
        has_filter = len(data) > _AUTOFILTER_ROW_THRESHOLD
        if has_filter:
            sheet.xlsx.autofilter(sheet.row, 0, sheet.row + len(data), len(columns) - 1)
        sheet.write_frozen_header(labels, is_numeric, extra_lines=has_filter)
    else:
        sheet.write_column_headers(labels, is_numeric)
    wrapped_indices = [index for index, width in enumerate(widths) if width == _MAX_COLUMN_WIDTH]
    cell_formats = [
        workbook.get_format("cell", "minor" * column.minor, "right", decimals=column.decimals)
        if is_numeric[index]
        else workbook.get_format("cell", "indent", "wrap" * (index in wrapped_indices))
        for index, column in enumerate(columns)
    ]
    for row in data[[column.key for column in columns]].itertuples(index=False, name=None):
        progress.raise_if_cancelled()
        line_counts = (
            estimate_line_count(str(row[index]), _MAX_COLUMN_WIDTH - 2) for index in wrapped_indices
        )
        sheet.set_row_lines(max(line_counts, default=1))
        for index, value in enumerate(row):
            sheet.write_value(index, value, columns[index], cell_formats[index])
        sheet.row += 1
    sheet.write_notes(table.all_notes)
