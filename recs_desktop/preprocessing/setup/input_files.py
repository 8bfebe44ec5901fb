"""Reading of the files, directories and worksheets that a user provides together."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.io.chunks import is_green_button
from recs_desktop.io.reading import SUFFIXES, EncodingError, read_file
from recs_desktop.preprocessing.setup.meter_reads import has_read_series, list_series_names, read_reads_sample
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.schema.data_schema import ReadOptions
from recs_desktop.schema.raw_table import RawTable

MAX_TABLE_COUNT = 20
"""The limit on the files of one setup, and on the worksheets that are read from one workbook."""


@dataclass(frozen=True)
class FileLocation:
    """A file, or one worksheet of it."""

    path: Path
    reading: ReadOptions = ReadOptions()  # noqa: RUF009

    @property
    def name(self) -> str:
        return self.path.name + (f" [{self.reading.sheet}]" if self.reading.sheet else "")


@dataclass(frozen=True, eq=False)
class InputFile:
    location: FileLocation
    table: RawTable
    is_reads_sample: bool = False
    """`table` has only the first rows of smart-meter reads, which are imported once the homes are known."""


@dataclass(frozen=True)
class UnusedFile:
    location: FileLocation
    reason: str
    is_doubtful: bool = True
    """False if the user chose not to use it."""


def _list_directory(directory: Path) -> list[Path]:
    """Return the data files in `directory`, without hidden files and the lock files of Excel.

    A series of files of reads, such as one for each home, is represented by its directory.
    """
    try:
        entries = sorted(directory.iterdir())
    except OSError as error:
        raise UserError(f"{directory} could not be read: {error.strerror}.") from error
    paths = [
        path
        for path in entries
        if path.suffix.lower() in SUFFIXES and path.is_file() and not path.name.startswith((".", "~$"))
    ]
    data_paths = set(paths)
    names = [path.name for path in entries if path in data_paths or is_green_button(path)]
    if (series := set(list_series_names(names))) and has_read_series(directory):
        return [directory, *(path for path in paths if path.name not in series)]
    paths += [path for path in entries if path.is_dir() and has_read_series(path)]
    if not paths:
        raise UserError(f"{directory} has no data file, such as a CSV file or a workbook.")
    return paths


def list_locations(paths: Iterable[Path], encodings: Mapping[Path, str] | None = None) -> list[FileLocation]:
    """Return the location of each of `paths`, with directories replaced by their data files."""
    files = [file for path in paths for file in (_list_directory(path) if path.is_dir() else [path])]
    files = sorted({file.absolute() for file in files})
    if len(files) > MAX_TABLE_COUNT:
        raise UserError(f"There are {len(files):,} files, and a setup takes at most {MAX_TABLE_COUNT}.")
    return [FileLocation(file, ReadOptions(encoding=(encodings or {}).get(file, ""))) for file in files]


def read_input_file(location: FileLocation, progress: Progress) -> InputFile:
    if sample := read_reads_sample(location.path, location.reading, progress):
        return InputFile(location, sample, is_reads_sample=True)
    return InputFile(location, read_file(location.path, location.reading, progress, "rows"))


def _list_other_sheets(file: InputFile) -> list[FileLocation]:
    """Return the other worksheets of `file`, unless one was requested or the first needs no setup."""
    location = file.location
    sheets = file.table.history.sheets[1:MAX_TABLE_COUNT]
    if file.is_reads_sample or location.reading.sheet or not sheets or propose_schema(file.table).fuels:
        return []
    return [FileLocation(location.path, replace(location.reading, sheet=sheet)) for sheet in sheets]


def iter_input_files(locations: list[FileLocation], progress: Progress) -> Iterator[InputFile | UnusedFile]:
    """Read `locations` and their other worksheets. One among several that cannot be read is unused."""
    queue = list(locations)
    for location in queue:
        try:
            file = read_input_file(location, progress)
        except UserError as error:
            if len(queue) == 1 or isinstance(error, EncodingError):
                raise
            yield UnusedFile(location, str(error))
        else:
            queue += _list_other_sheets(file)
            yield file
