"""Recognition of smart-meter reads among a user's files, without reading all of them."""

import re
from collections import Counter
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from recs_desktop.billing.detection import find_date_columns
from recs_desktop.billing.reads.files import ListedFile, is_archive, iter_local_paths, list_files
from recs_desktop.billing.reads.home_ids import HomeIds
from recs_desktop.billing.reads.layout import ReadLayout, infer_layout
from recs_desktop.billing.reads.wide_tables import find_day_columns
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.io.chunks import is_green_button, is_streamed, iter_file_chunks
from recs_desktop.schema.data_schema import DataSchema, ReadOptions
from recs_desktop.schema.raw_table import RawTable

MIN_SERIES_FILES = 3
MIN_STREAMED_BYTES = 10_000_000
"""A smaller file is read whole, whatever it holds."""
MAX_SAMPLED_FILES = 5
MIN_HOME_COLUMNS = 100


def _get_name_pattern(name: str) -> str:
    return re.sub(r"[^\W_]*\d[^\W_]*", "#", name)


def list_series_names(names: list[str]) -> list[str]:
    """Return the file `names` that are Green Button XML, or that differ from several others only in codes."""
    counts = Counter(map(_get_name_pattern, names))
    return [
        name
        for name in names
        if is_green_button(Path(name)) or counts[_get_name_pattern(name)] >= MIN_SERIES_FILES
    ]


def _infer_unlinked_layout(table: RawTable) -> ReadLayout:
    no_homes = HomeIds(RawTable("", table.frame.iloc[:0, :1]), table.frame.columns[0])
    return infer_layout(table, DataSchema(), no_homes, is_partial=True, is_one_home=True)


def _iter_samples(files: list[ListedFile], options: ReadOptions, progress: Progress) -> Generator[RawTable]:
    """Yield the first rows of each of the first few `files` that has dated amounts."""
    with closing(iter_local_paths(files[:MAX_SAMPLED_FILES])) as paths:
        for path, _ in paths:
            with suppress(UserError), closing(iter_file_chunks(path, options, progress)) as chunks:
                if _infer_unlinked_layout(table := next(chunks)).amounts:
                    yield table


def _select_series(files: list[ListedFile]) -> list[ListedFile]:
    labels = set(list_series_names([file.label for file in files]))
    return [file for file in files if file.label in labels]


def has_read_series(path: Path) -> bool:
    """Return whether the directory or archive `path` has a series of files of dated amounts."""
    try:
        files = _select_series(list_files([path]))
        if any(is_green_button(Path(file.label)) for file in files):
            return True
        with closing(_iter_samples(files, ReadOptions(), SILENT)) as samples:
            return len(list(islice(samples, MIN_SERIES_FILES))) == MIN_SERIES_FILES
    except UserError:
        return False


def read_reads_sample(path: Path, options: ReadOptions, progress: Progress) -> RawTable | None:
    """Return the first rows of `path` if it is a source of reads that must not be read as one whole table."""
    if path.is_dir() or (is_archive(path) and not options.sheet and has_read_series(path)):
        files = list_files([path])
        with closing(_iter_samples(_select_series(files) or files, options, progress)) as samples:
            if not (sample := next(samples, None)):
                raise UserError(f"{path.name} has no file with a column of dates and one of energy.")
        return sample
    is_large = path.is_file() and path.stat().st_size >= MIN_STREAMED_BYTES
    if not (is_green_button(path) or (is_large and is_streamed(path))):
        return None
    with closing(iter_file_chunks(path, options, progress)) as chunks:
        table = next(chunks)
    if is_green_button(path):
        return table
    if len(table.frame.columns) > MIN_HOME_COLUMNS and not (
        find_date_columns(table) or find_day_columns(table)
    ):
        return None
    layout = _infer_unlinked_layout(table)
    # A column for each home can only be recognised once the homes are known.
    has_amounts = layout.amounts or len(table.frame.columns) > MIN_HOME_COLUMNS
    return table if layout.needs_import and has_amounts else None
