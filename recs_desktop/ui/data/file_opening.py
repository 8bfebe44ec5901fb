"""Opening the files that a user drops or chooses, either as a new survey or as additions to the open one."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from recs_desktop.billing.errors import BillsError
from recs_desktop.core.progress import Progress
from recs_desktop.io.reading import EncodingError
from recs_desktop.preprocessing.setup.assembly import assemble_setup, is_other_survey
from recs_desktop.preprocessing.setup.file_roles import FileRole, select_homes_file
from recs_desktop.preprocessing.setup.input_files import (
    FileLocation,
    InputFile,
    UnusedFile,
    iter_input_files,
    list_locations,
)
from recs_desktop.project.loading import (
    LoadResult,
    add_data_files,
    change_file_role,
    load_setup,
    reopen_data_file,
)
from recs_desktop.ui.data.edit_session import SETUP_TASK_TITLE, SchemaEditSession
from recs_desktop.ui.workspace import LOAD_CHANNEL
from recs_desktop.validation.suspected_errors import SuspectedErrorsDetected

type Files = list[InputFile | UnusedFile]


def _read_files(
    session: SchemaEditSession,
    paths: Sequence[Path],
    on_read: Callable[[Files], object],
    encodings: Mapping[Path, str] | None = None,
) -> None:
    """Read `paths` on a worker, and ask for the encoding of any file that cannot be decoded."""
    homes_path = session.data.path if session.load_result else None
    known_encodings = {homes_path: session.schema.reading.encoding} if homes_path else {}
    known_encodings |= encodings or {}

    def read_files(progress: Progress) -> Files | Path:
        try:
            return list(iter_input_files(list_locations(paths, known_encodings), progress))
        except EncodingError as error:
            return error.path

    def retry_reading(path: Path, encoding: str) -> None:
        _read_files(session, paths, on_read, known_encodings | {path: encoding})

    def handle_result(result: Files | Path) -> None:
        if isinstance(result, Path):
            session.encoding_requested.emit(result.name, partial(retry_reading, result))
        else:
            on_read(result)

    session.workspace.tasks.start(LOAD_CHANNEL, read_files, handle_result, "Opening the data")


def _show_opened(session: SchemaEditSession, fit_if_public: bool, load_result: LoadResult) -> None:
    workspace = session.workspace
    session.replace_data(load_result)
    workspace.page_requested.emit("Data")
    if not load_result.failure:
        if fit_if_public and load_result.data.layout.recognised:
            workspace.start_fit()
    # The page shows every error. A message is added where earlier data would silently stay in use.
    elif workspace.dataset and not isinstance(load_result.failure, SuspectedErrorsDetected | BillsError):
        workspace.failed.emit(load_result.error)


def _start_setup(session: SchemaEditSession, files: Files, fit_if_public: bool) -> None:
    """Load `files` on a worker. Invalid data stays in the session to be corrected."""
    previous = session.data if session.load_result else None
    path = files[0].location.path
    is_one_path = all(file.location.path == path for file in files)

    def load_files(progress: Progress) -> LoadResult:
        # The other sheets of another workbook may hold its bills, which the previous roles would omit.
        can_reuse_roles = previous and is_one_path and (len(files) == 1 or path == previous.path)
        reopened = previous and can_reuse_roles and reopen_data_file(path, previous, progress)
        return reopened or load_setup(assemble_setup(files, {}, progress), progress)

    on_loaded = partial(_show_opened, session, fit_if_public)
    session.workspace.tasks.start(LOAD_CHANNEL, load_files, on_loaded, SETUP_TASK_TITLE)


def _add_read_files(session: SchemaEditSession, files: Files, role: FileRole | None = None) -> None:
    roles = {files[0].location: role} if role else {}
    session.start_file_change(lambda current, progress: add_data_files(current, files, roles, progress))


def open_files(
    session: SchemaEditSession,
    paths: Sequence[Path],
    confirm_import: Callable[[Callable[[], object]], object] = lambda proceed: proceed(),
    is_dropped: bool = False,
) -> None:
    """Propose a setup for `paths`, or add them to the open survey if they have no homes of their own.

    `confirm_import` is called before the open survey is replaced. Dropped files replace it only if they do
    not belong to it, and one of EIA's files is fitted at once if it is dropped.
    """
    data = session.data if session.load_result else None

    def has_own_homes(files: Files, _: Progress) -> bool:
        if data and is_dropped:
            return is_other_survey(files, data)
        return bool(select_homes_file([file for file in files if isinstance(file, InputFile)]))

    def use_files(files: Files, has_homes: bool) -> None:
        if has_homes or not any(isinstance(file, InputFile) for file in files):
            confirm_import(partial(_start_setup, session, files, is_dropped))
            return
        if data:
            _add_read_files(session, files)
        else:
            session.queued_locations = [file.location for file in files]
        session.section_requested.emit(None)
        session.workspace.page_requested.emit("Data")

    def inspect_files(files: Files) -> None:
        session.workspace.tasks.start(
            LOAD_CHANNEL, partial(has_own_homes, files), partial(use_files, files), SETUP_TASK_TITLE
        )

    _read_files(session, [*paths, *(location.path for location in session.queued_locations)], inspect_files)


def set_file_role(session: SchemaEditSession, location: FileLocation, role: FileRole) -> None:
    session.start_file_change(lambda current, progress: change_file_role(current, location, role, progress))


def add_files(session: SchemaEditSession, paths: Sequence[Path], role: FileRole | None = None) -> None:
    """Add `paths` to the open survey, in `role` or else in their inferred roles, as one undo step."""
    if role == "bills" and paths[0].is_dir():
        # A directory is otherwise replaced by its files.
        set_file_role(session, FileLocation(paths[0].absolute()), role)
    else:
        _read_files(session, paths, lambda files: _add_read_files(session, files, role))
