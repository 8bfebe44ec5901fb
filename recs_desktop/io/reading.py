"""The entry points for reading a file or a data frame, and the files joined to it, as a `RawTable`."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from msgspec import structs

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Cancelled, Progress
from recs_desktop.core.windows import normalize_user_path
from recs_desktop.io.joins import join_tables
from recs_desktop.io.public.digests import is_public_file
from recs_desktop.io.readers.compression import DECOMPRESSORS, TEXT_SUFFIXES
from recs_desktop.io.readers.conversion import convert_sheet
from recs_desktop.io.readers.delimited import read_delimited
from recs_desktop.io.readers.sheet import Sheet
from recs_desktop.io.readers.typed_formats import (
    READSTAT_FUNCTIONS,
    convert_frame_to_sheet,
    read_parquet,
    read_statistical,
)
from recs_desktop.io.readers.workbook import read_workbook
from recs_desktop.schema.data_schema import DataSchema, ReadOptions
from recs_desktop.schema.raw_table import RawTable

Reader = Callable[[Path, ReadOptions, Progress, str], Sheet]

FORMATS: dict[str, tuple[Reader, tuple[str, ...]]] = {
    "CSV": (read_delimited, (*TEXT_SUFFIXES, *DECOMPRESSORS, ".zip")),
    "Excel": (read_workbook, (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")),
    "SAS, Stata or SPSS": (read_statistical, tuple(READSTAT_FUNCTIONS)),
    "Parquet": (read_parquet, (".parquet", ".pq")),
}
"""The reader and the extensions of each format. A file with any other extension is read as CSV."""
SUFFIXES = tuple(suffix for _, suffixes in FORMATS.values() for suffix in suffixes)
DEFAULT_SCHEMA = DataSchema()


class EncodingError(UserError):
    """The file at `path`, which may be a joined file, needs another `ReadOptions.encoding`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(
            f"{path.name} holds text in another encoding than expected. Choose its encoding, or save it as "
            "UTF-8.",
            'In a specification, that is reading = { encoding = "cp1252" } or the like.',
        )


def get_format_name(path: Path) -> str:
    return next((name for name, (_, suffixes) in FORMATS.items() if path.suffix.lower() in suffixes), "CSV")


@contextmanager
def translate_read_errors(path: Path, format_name: str) -> Iterator[None]:
    """Check that `path` is a file with contents, and convert any error in reading it to UserError."""
    try:
        if not path.is_file():
            raise UserError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
        if not path.stat().st_size:
            raise UserError(f"{path.name} is empty: it has no rows.")
        yield
    except UserError, Cancelled:
        raise
    except UnicodeError as error:
        raise EncodingError(path) from error
    except MemoryError as error:
        raise UserError(f"{path.name} is too large for this computer's memory.") from error
    except Exception as error:  # Each parser has its own family of errors for a damaged file.
        reason = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise UserError(f"{path.name} could not be read as {format_name}: {reason}.") from error


def read_file(
    path: Path, options: ReadOptions, progress: Progress = SILENT, row_limit_name: str = "homes"
) -> RawTable:
    """Read one file. `row_limit_name` is "homes", or "rows" for a file of bills or weather."""
    path = normalize_user_path(path)
    format_name = get_format_name(path)
    progress.report(f"Reading {path.name}")
    with translate_read_errors(path, format_name):
        sheet = FORMATS[format_name][0](path, options, progress, row_limit_name)
    return convert_sheet(sheet, path.name, progress)


def read_frame(
    frame: pd.DataFrame,
    name: str = "The data frame",
    options: ReadOptions = DEFAULT_SCHEMA.reading,
    row_limit_name: str = "homes",
) -> RawTable:
    """Read `frame` as if it had been saved as Parquet and read back. `frame` is not modified."""
    return convert_sheet(convert_frame_to_sheet(frame, name, options, row_limit_name), name, SILENT)


def mark_public_file(raw_table: RawTable) -> RawTable:
    """Return the main table as read, with `matches_public_file` set if it is one of EIA's files."""
    if not is_public_file(raw_table.frame):
        return raw_table
    return dataclasses.replace(
        raw_table, history=structs.replace(raw_table.history, matches_public_file=True)
    )


def read_raw_table(
    path: Path | str | pd.DataFrame, schema: DataSchema = DEFAULT_SCHEMA, progress: Progress = SILENT
) -> RawTable:
    """Read the main table with the read options and joins of `schema`.

    Its missing-value codes and filters are applied later, when the datasets are built.
    """
    if isinstance(path, pd.DataFrame):
        raw_table = read_frame(path, options=schema.reading)
        directory = Path()
    else:
        raw_table = read_file(Path(path), schema.reading, progress)
        directory = Path(path).parent
    raw_table = mark_public_file(raw_table)
    for join in schema.joins:
        joined_table = read_file(directory / join.path, join.reading, progress)
        raw_table = join_tables(raw_table, schema.id, joined_table, join.id)
    return raw_table
