"""Reading a file or a data frame as a sequence of tables, so that its rows need not fit in memory."""

from collections.abc import Generator, Iterator
from pathlib import Path

import pandas as pd

from recs_desktop.core.arrays import iter_chunks
from recs_desktop.core.progress import Progress
from recs_desktop.core.windows import normalize_user_path
from recs_desktop.io.readers.conversion import NoRowsError, convert_sheet
from recs_desktop.io.readers.delimited import iter_delimited_sheets
from recs_desktop.io.readers.green_button import iter_green_button_sheets
from recs_desktop.io.readers.typed_formats import (
    MAX_BATCH_VALUES,
    convert_frame_to_sheet,
    iter_parquet_sheets,
)
from recs_desktop.io.reading import get_format_name, read_file, translate_read_errors
from recs_desktop.schema.data_schema import ReadOptions
from recs_desktop.schema.raw_table import RawTable

GREEN_BUTTON_SUFFIX = ".xml"
_SHEET_READERS = {
    "CSV": iter_delimited_sheets,
    "Parquet": iter_parquet_sheets,
    "Green Button XML": iter_green_button_sheets,
}


def is_green_button(path: Path) -> bool:
    return path.suffix.lower() == GREEN_BUTTON_SUFFIX


def is_streamed(path: Path) -> bool:
    """Return whether the format of `path` can be read in parts."""
    return get_format_name(path) in _SHEET_READERS


def iter_file_chunks(path: Path, options: ReadOptions, progress: Progress) -> Generator[RawTable]:
    """Yield at least one table of consecutive rows of `path`. A column's type may differ between tables.

    Workbooks and statistical formats cannot be streamed, and give one table.
    """
    path = normalize_user_path(path)
    format_name = "Green Button XML" if is_green_button(path) else get_format_name(path)
    if format_name not in _SHEET_READERS:
        yield read_file(path, options, progress, "rows")
        return
    has_rows = False
    with translate_read_errors(path, format_name):
        for sheet in _SHEET_READERS[format_name](path, options, progress):
            try:
                table = convert_sheet(sheet, path.name, progress)
            except NoRowsError:
                continue
            has_rows = True
            yield table
    if not has_rows:
        raise NoRowsError(path.name)


def iter_frame_chunks(frame: pd.DataFrame, name: str, progress: Progress) -> Iterator[RawTable]:
    """Yield at least one table of consecutive rows of `frame`, numbered from 1."""
    if frame.empty:
        raise NoRowsError(name)
    for rows in iter_chunks(len(frame), len(frame.columns), MAX_BATCH_VALUES):
        sheet = convert_frame_to_sheet(frame.iloc[rows], name, ReadOptions(), "reads")
        sheet.row_numbers += rows.start
        yield convert_sheet(sheet, name, progress)
