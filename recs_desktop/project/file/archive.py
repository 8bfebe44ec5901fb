"""Saving and opening a project file."""

import logging
import re
import zipfile
from pathlib import Path

from recs_desktop.core.error_log import report_error
from recs_desktop.core.errors import UserError
from recs_desktop.core.files import write_atomically
from recs_desktop.core.progress import SILENT, Cancelled, Progress
from recs_desktop.core.version import __version__
from recs_desktop.core.write_lock import lock_for_writing
from recs_desktop.project.file import records
from recs_desktop.project.file.members import InvalidProjectError, MemberReader, MemberWriter
from recs_desktop.project.file.packing import Packer
from recs_desktop.project.file.unpacking import Unpacker
from recs_desktop.project.project import Project
from recs_desktop.project.sharing import remove_household_data
from recs_desktop.reporting.registry import (
    RESULT_SECTIONS,
    TABLE_REGISTRY,
    iter_exported_tables,
    list_section_keys,
)
from recs_desktop.reporting.results.table_spec import Section


def save_project(
    project: Project, path: Path, progress: Progress = SILENT, household_data: bool = True
) -> None:
    """Save `project` atomically, with all its main tables, so that a later version shows the same numbers.

    With `household_data=False`, the file is a copy for sharing.
    """
    build_saved_tables(project, not household_data, progress)
    stored = project if household_data else remove_household_data(project)
    with lock_for_writing(path, progress):
        write_project(stored, path, progress)


def build_saved_tables(project: Project, is_for_sharing: bool, progress: Progress) -> None:
    """Build and cache the tables to be saved with each run.

    The checks are slow. They are built only if they were requested and `is_for_sharing` is true, since a
    copy for sharing cannot build them later.
    """
    tasks = [
        (saved_run.run, key)
        for saved_run in project.runs
        for key in list_section_keys(
            tuple(Section)
            if is_for_sharing and saved_run.run.specification.reporting.checks
            else RESULT_SECTIONS
        )
    ]
    for index, (run, key) in enumerate(tasks):
        progress.report("Completing the tables", index / len(tasks))
        try:
            list(iter_exported_tables(run, (), [key], progress.to_silent()))
        except Cancelled:
            raise
        except Exception as error:
            if is_for_sharing:
                raise UserError(
                    f"The copy was not saved, because it would lack “{TABLE_REGISTRY[key].title}”, "
                    f"which could not be built. {report_error(error)}"
                ) from error
            # A full project can build the table later, so the failure must not stop the save.
            logging.getLogger(__name__).warning("Saved without %s: %s", key, type(error).__name__)


def write_project(project: Project, path: Path, progress: Progress = SILENT) -> None:
    """Write `project` atomically, with only the tables that are already cached."""
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        writer = MemberWriter(archive, progress)
        writer.write_record(
            records.FormatHeader(records.FORMAT, records.VERSION, __version__), member=records.HEADER_MEMBER
        )
        writer.write_record(Packer(project, writer, progress).pack_project(), member=records.PROJECT_MEMBER)


def open_project(path: Path, progress: Progress = SILENT) -> Project:
    """Read and validate a project file. Raise `UserError` if it is unreadable, damaged or too new."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise UserError(f"{path} could not be opened: {error.strerror}.") from error
    header = None
    try:
        with file, zipfile.ZipFile(file) as archive:
            stage = f"Opening {path.name}"
            reader = MemberReader(
                archive, path.stat().st_size, lambda fraction: progress.report(stage, fraction)
            )
            header = reader.read_record(records.HEADER_MEMBER, records.FormatHeader)
            if header.format != records.FORMAT or not 1 <= header.version <= records.VERSION:
                raise InvalidProjectError("its format is unknown")
            reader.version = header.version
            return Unpacker(reader).unpack_project(
                reader.read_record(records.PROJECT_MEMBER, records.StoredProject)
            )
    except Cancelled:
        raise
    except MemoryError as error:
        raise UserError(f"There is not enough memory to open {path.name}.") from error
    except Exception as error:
        # zipfile, zlib, json, NumPy and Arrow each raise several exception types for damaged bytes.
        raise UserError(
            f"{_describe_open_failure(path, header, error)} The file has not been changed."
        ) from error


def _describe_open_failure(path: Path, header: records.FormatHeader | None, error: Exception) -> str:
    if header is None or header.format != records.FORMAT:
        return f"{path.name} is not a RECS Desktop project, or it is damaged or incomplete."
    if header.version > records.VERSION or (
        isinstance(error, InvalidProjectError)
        and _parse_version(header.written_by) > _parse_version(__version__)
    ):
        return (
            f"{path.name} was saved by a newer RECS Desktop ({header.written_by[:40]}). "
            f"This is version {__version__}: install the newer one to open it."
        )
    reason = error if isinstance(error, InvalidProjectError) else "part of it cannot be read"
    return f"{path.name} is damaged: {reason}. Open a backup, or ask for another copy."


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)[:3]]
