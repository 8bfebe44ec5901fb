"""The entry points that read any source of bills or reads as one `RawTable`.

A table of bills or daily reads in long format is returned as it is. Everything else becomes a table of reads,
whose columns are the home's ID, others named after their roles in `BillsFile`, and `READS_AUDIT_COLUMNS`.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import NO_COLUMN, find_month_headings
from recs_desktop.billing.columns import BILL_COLUMN_ROLES
from recs_desktop.billing.ids import build_missing_id_error
from recs_desktop.billing.reads.collector import HomeKey, ReadCollector
from recs_desktop.billing.reads.files import is_archive, iter_local_paths, list_archive_members, list_files
from recs_desktop.billing.reads.home_ids import HomeIds, IdCandidates, list_file_candidates
from recs_desktop.billing.reads.layout import ReadLayout, get_preamble_defaults, infer_layout
from recs_desktop.billing.reads.store import LabelEncoder
from recs_desktop.core.calendar import format_dates
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.core.text_formatting import format_count
from recs_desktop.core.windows import normalize_user_path
from recs_desktop.io.chunks import is_green_button, iter_file_chunks, iter_frame_chunks
from recs_desktop.io.readers.compression import TEXT_SUFFIXES
from recs_desktop.io.readers.conversion import NoRowsError
from recs_desktop.io.reading import EncodingError, read_file, read_frame
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.limits import validate_limit
from recs_desktop.schema.raw_table import ORIGIN_FILE_COLUMN, RawTable, ReadsSummary, TableHistory
from recs_desktop.schema.units import normalize_unit

EXCERPT_ROW_COUNT = 1000
UTC_REMARK = "Its times are in UTC, so its days may not be the homes' days. Set the time zone."


def describe_reads(reads: ReadsSummary, row_count: int) -> str:
    files = f" in {reads.file_count:,} files" if reads.file_count > 1 else ""
    return f"{format_count(reads.read_count, 'read')}{files}, as {row_count:,} days or bills"


class ReadImporter:
    """Builds a table of reads from the chunks of one or more files."""

    def __init__(self, name: str, home_table: RawTable, schema: DataSchema, cleanup: ExitStack) -> None:
        self.name = name
        self.home_ids = HomeIds.select_column(home_table, schema.id, schema.bills.id)
        self._schema = schema
        self._cleanup = cleanup
        self._collectors: dict[tuple[object, ...], ReadCollector] = {}
        self._homes = LabelEncoder[HomeKey]()
        self._files = LabelEncoder[str]()
        self._source_keys = LabelEncoder[tuple[object, ...]]()
        self._sources: list[IdCandidates] = []
        self._skipped_files: dict[int, UserError | None] = {}
        """By source: the error to raise if its name is a home's, or None for a file with no rows."""
        self.first_rows: RawTable | None = None
        """The start of the first table that has reads or, until one has, of the latest table."""

    def register_source(self, label: str, preamble: dict[str, str]) -> int:
        index = int(self._source_keys.encode(np.zeros(1, np.intp), [(label, *preamble.items())])[0])
        if index == len(self._sources):
            self._sources.append(list_file_candidates(label, preamble))
        return index

    def skip_file(self, label: str, error: UserError | None) -> None:
        self._skipped_files[self.register_source(label, {})] = error

    def add_table(self, table: RawTable, label: str, layout: ReadLayout | None = None) -> bool:
        """Add the reads of `table`, and return whether it has any. Its `layout` is inferred if it is None."""
        key = (layout,) if layout else (*table.frame.columns, *get_preamble_defaults(table))
        if not self._collectors:
            self.first_rows = dataclasses.replace(table, frame=table.frame.head(EXCERPT_ROW_COUNT).copy())
        if key not in self._collectors:
            layout = layout or infer_layout(
                table, self._select_settings(table), self.home_ids, is_one_home=True
            )
            if not layout.amounts:
                return False
            self._collectors[key] = ReadCollector(layout, self._schema.bills, self._homes, self._files)
            self._cleanup.callback(self._collectors[key].store.close)
        self._collectors[key].add_table(table, self.register_source(label, dict(table.preamble)), label)
        return True

    def _select_settings(self, table: RawTable) -> DataSchema:
        """Return the schema without the columns that `table` lacks, which other files may have."""
        settings = self._schema.bills
        absent = {
            role: ""
            for role in BILL_COLUMN_ROLES
            if getattr(settings, role) not in ("", NO_COLUMN)
            and not table.find_column(getattr(settings, role))
        }
        return replace(self._schema, bills=replace(settings, **absent))

    def _validate_skipped_files(self, source_ids: list[str]) -> None:
        for index, error in self._skipped_files.items():
            if error and (source_ids[index] or not self._collectors):
                raise error
        if not self._collectors:
            raise NoRowsError(self.name)

    def _concatenate_frames(self, progress: Progress) -> pd.DataFrame:
        frames = []
        row_count = 0
        for collector in self._collectors.values():
            for frame in collector.iter_frames(progress):
                frames.append(_convert_watt_hours(frame))
                row_count += len(frame)
                validate_limit("rows", row_count, self.name)
        if not row_count:
            raise UserError(f"Every amount in {self.name} is blank.")
        return pd.concat(frames).set_index("row").rename_axis(None)

    def _build_history(self) -> TableHistory:
        assert self.first_rows
        settings = next(iter(self._collectors.values())).layout.settings
        roles = {role: self.first_rows.find_column(getattr(settings, role)) for role in BILL_COLUMN_ROLES}
        summary = ReadsSummary(
            columns=tuple(self.first_rows.frame.columns),
            roles={role: column for role, column in roles.items() if column},
            read_count=sum(len(collector.store) for collector in self._collectors.values()),
            file_count=len(self._files),
        )
        file_history = self.first_rows.history if len(self._files) == 1 else TableHistory()
        remarks = list(file_history.remarks)
        if self._skipped_files:
            remarks.append(f"Files that hold no reads were skipped ({len(self._skipped_files):,}).")
        if any(collector.has_utc_days for collector in self._collectors.values()):
            remarks.append(UTC_REMARK)
        return TableHistory(sheets=file_history.sheets, remarks=tuple(remarks), reads=summary)

    def build_table(self, progress: Progress) -> RawTable:
        source_ids = self.home_ids.assign_ids(self._sources)
        self._validate_skipped_files(source_ids)
        frame = self._concatenate_frames(progress)
        ids = [
            key if isinstance(key, str) else source_ids[key] or self._sources[key]["file"]
            for key in self._homes.labels
        ]
        columns = {self.home_ids.column: pd.array(ids, dtype="str").take(frame.pop("home").to_numpy())}
        file_codes = frame.pop("file").to_numpy()
        for name in list(frame.columns):
            values = frame.pop(name)
            if name in ("start", "end"):
                columns[name] = format_dates(values.to_numpy())
            elif values.dtype == "str":
                columns[name] = values.mask(values == "").array
            elif name == "amount" or values.notna().any():
                columns[name] = values.array
        if self._files.labels != [self.name]:
            columns[ORIGIN_FILE_COLUMN] = pd.array(self._files.labels, dtype="str").take(file_codes)
        return RawTable(
            self.name, pd.DataFrame(columns, frame.index, copy=False), history=self._build_history()
        )


def _convert_watt_hours(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert Wh to kWh, since a proposed setup reports its results in the unit of the bills."""
    if "unit" in frame:
        is_converted = frame["unit"].isin(
            [unit for unit in frame["unit"].unique() if normalize_unit(unit) == "wh"]
        )
        names = frame.columns.intersection(["amount", "repeated", "conflicting"])
        frame.loc[is_converted, names] /= 1000
        frame.loc[is_converted, "unit"] = "kWh"
    return frame


def _build_missing_columns_error(file_name: str) -> UserError:
    return UserError(f"{file_name} has no column of energy amounts, or none of dates. Choose those columns.")


def _build_excerpt(table: RawTable, name: str, error: UserError) -> RawTable:
    """Return the first rows of `table`, from which the user can choose columns that avoid `error`."""
    history = replace(table.history, is_excerpt=True)
    return RawTable(
        name,
        table.frame.head(EXCERPT_ROW_COUNT).copy(),
        history=history,
        import_error=error.with_traceback(None),
    )


def _import_chunks(
    chunks: Iterator[RawTable], home_table: RawTable, schema: DataSchema, progress: Progress
) -> tuple[RawTable, bool]:
    """Import the chunks of one table, if it needs that. Otherwise return its first chunk.

    Also returns whether the result is to be used, which a chunk is not if more rows follow it.
    """
    first, *others = islice(chunks, 2)
    with ExitStack() as cleanup:
        importer = ReadImporter(first.name, home_table, schema, cleanup)
        try:
            layout = infer_layout(first, schema, importer.home_ids, is_partial=bool(others))
            is_one_home = not layout.settings.id and importer.home_ids.is_home_file(first)
            if not (layout.needs_import or is_one_home):
                return first, not others
            if not (layout.settings.id or is_one_home):
                raise build_missing_id_error(first.name, schema.id)
            if not layout.amounts:
                raise _build_missing_columns_error(first.name)
            for chunk in chain([first], others, chunks):
                importer.add_table(chunk, first.name, layout)
            return importer.build_table(progress), True
        except EncodingError:
            raise
        except UserError as error:
            return _build_excerpt(first, first.name, error), True


def _import_files(
    paths: Sequence[Path], home_table: RawTable, schema: DataSchema, progress: Progress
) -> RawTable:
    files = list_files(paths)
    name = " and ".join(path.name for path in paths)
    with ExitStack() as cleanup:
        importer = ReadImporter(name, home_table, schema, cleanup)
        try:
            for index, (path, label) in enumerate(cleanup.enter_context(closing(iter_local_paths(files)))):
                progress.report(f"Reading {name}", index / len(files))
                file_progress = progress if len(files) == 1 else progress.to_silent()
                with closing(iter_file_chunks(path, schema.bills.reading, file_progress)) as chunks:
                    _add_file(importer, chunks, label, is_optional=path not in paths)
            return importer.build_table(progress)
        except UserError as error:
            if isinstance(error, EncodingError) or not importer.first_rows:
                raise
            return _build_excerpt(importer.first_rows, name, error)


def _add_file(importer: ReadImporter, chunks: Iterator[RawTable], label: str, is_optional: bool) -> None:
    """Add a file's chunks. A file that `is_optional` may be empty, a note, or a table of something else."""
    try:
        first = next(chunks)
    except UserError as error:
        if not (is_optional and (isinstance(error, NoRowsError) or label.lower().endswith(".txt"))):
            raise
        importer.skip_file(label, None if isinstance(error, NoRowsError) else error)
        return
    if not all(importer.add_table(chunk, label) for chunk in chain([first], chunks)):
        if not is_optional:
            raise _build_missing_columns_error(label)
        importer.skip_file(label, _build_missing_columns_error(label))


def _is_archive_of_files(path: Path, home_table: RawTable, schema: DataSchema, progress: Progress) -> bool:
    """Return whether to read all members of `path`. A table of several homes' bills is read alone."""
    members = list_archive_members(path)
    if schema.bills.reading.sheet or not members:
        return False
    if not any(name.lower().endswith(TEXT_SUFFIXES) for name in members):
        return True
    with closing(iter_file_chunks(path, schema.bills.reading, progress)) as chunks:
        largest = next(chunks)
    layout = infer_layout(largest, schema, HomeIds.select_column(home_table, schema.id), is_one_home=True)
    has_homes = (
        bool(layout.settings.id) and not layout.wide and largest.get_column(layout.settings.id).nunique() > 1
    )
    return len(members) > 1 and (layout.needs_import or not (has_homes or find_month_headings(largest)))


def read_bills(directory: Path, home_table: RawTable, schema: DataSchema, progress: Progress) -> RawTable:
    """Read the files, directories or archives that `schema.bills` names, relative to `directory`."""
    settings = schema.bills
    paths = [normalize_user_path(directory / name) for name in (settings.path, *settings.more_paths)]
    path = paths[0]
    if (
        paths[1:]
        or path.is_dir()
        or is_green_button(path)
        or (is_archive(path) and _is_archive_of_files(path, home_table, schema, progress))
    ):
        return _import_files(paths, home_table, schema, progress)
    with closing(iter_file_chunks(path, settings.reading, progress)) as chunks:
        table, is_usable = _import_chunks(chunks, home_table, schema, progress)
    return table if is_usable else read_file(path, settings.reading, progress, "rows")


def read_bills_frame(
    frame: pd.DataFrame, home_table: RawTable, schema: DataSchema, progress: Progress
) -> RawTable:
    name = "The table of bills"
    table, is_usable = _import_chunks(iter_frame_chunks(frame, name, progress), home_table, schema, progress)
    return table if is_usable else read_frame(frame, name, row_limit_name="rows")


def convert_attached_reads(home_table: RawTable, schema: DataSchema, progress: Progress) -> RawTable:
    """Return the attached bills, imported first if they are reads. Raises the error of a failed import.

    Reads are not yet imported if the user has just chosen their columns, or an earlier release saved them.
    """
    file = home_table.attached["bills"]
    if not (file.history.reads or file.history.is_excerpt):
        file, _ = _import_chunks(iter([file]), home_table.unfiltered or home_table, schema, progress)
    if file.history.is_excerpt:
        raise file.import_error or UserError(f"The reads in {file.name} were not imported. Choose it again.")
    return file
