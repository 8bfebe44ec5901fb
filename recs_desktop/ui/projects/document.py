"""The open project's file and modification state, and the commands that open and save it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from recs_desktop.core.progress import Progress
from recs_desktop.core.write_lock import lock_for_writing
from recs_desktop.preprocessing.loaded_survey import warm_caches
from recs_desktop.project.project import PROJECT_SUFFIX, Project
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.ui.projects.autosave import FileOrigin
from recs_desktop.ui.projects.prompts import show_question
from recs_desktop.ui.projects.recent import add_recent_project
from recs_desktop.ui.widgets import prompt_for_open_path, prompt_for_save_path
from recs_desktop.ui.workspace import LOAD_CHANNEL, Workspace

SAVE_CHANNEL = "save"
PROJECT_FILE_TYPES = {PROJECT_SUFFIX: "RECS Desktop project"}

Callback = Callable[[], object]


def _ignore_completion() -> None:
    pass


class Document(QObject):
    edited = Signal()
    marked_clean = Signal()
    """Emitted when the changes have been saved or discarded."""
    cleared = Signal()

    def __init__(self, window: QWidget, workspace: Workspace) -> None:
        super().__init__(window)
        self._window = window
        self.workspace = workspace
        self.origin = FileOrigin()
        # Edits are counted, because a copy of the saved project would keep deleted runs in memory.
        self._edit_count = self._saved_edit_count = 0
        self._project_generation = 0
        """Incremented when the project is replaced, so that an earlier save does not affect the new one."""
        self._was_empty = True
        self._last_save = FileOrigin()
        """Set by the saving thread, so it is newer than `origin` if a cancelled save still completed."""
        workspace.specification_changed.connect(self._handle_edit)
        workspace.runs_changed.connect(self._handle_edit)
        self._update_title()

    @property
    def is_modified(self) -> bool:
        return self._edit_count != self._saved_edit_count

    def _handle_edit(self) -> None:
        """Count an edit, unless it only opened the first data file."""
        if not self._was_empty:
            self._edit_count += 1
            self.edited.emit()
        self._was_empty = self.workspace.project.is_empty
        self._update_title()

    def mark_clean(self) -> None:
        """Mark the current state as having no unsaved changes."""
        self._saved_edit_count = self._edit_count
        self.marked_clean.emit()
        self._update_title()

    def _update_title(self) -> None:
        name = self.origin.name.replace("[*]", "[*][*]")
        is_open = self.origin.path or not self._was_empty
        self._window.setWindowTitle(f"{name}[*] — RECS Desktop" if is_open else "RECS Desktop[*]")
        self._window.setWindowModified(self.is_modified)

    def confirm_unsaved_changes(self, on_finished: Callback, question_suffix: str = "") -> None:
        """Call `on_finished` once unsaved changes are saved, or the user has chosen to discard them."""
        if not self.is_modified:
            on_finished()
            return
        show_question(
            self._window,
            f"“{self.origin.name}” has unsaved changes. Save them{question_suffix}?",
            {
                "&Save": lambda: self.save(
                    lambda: self.confirm_unsaved_changes(on_finished, question_suffix)
                ),
                "&Don't save": on_finished,
            },
        )

    def confirm_import(self, on_finished: Callback) -> None:
        """Prompt before an import only if no run holds the current settings. An import preserves the runs."""
        run = self.workspace.run
        if run and "priors" not in self.workspace.list_changes_since(run):
            on_finished()
        else:
            self.confirm_unsaved_changes(on_finished, " before other data is imported")

    def confirm_close(self) -> bool:
        """Return whether the window can close now. If not, prompt the user, and close it if they agree."""
        tasks = self.workspace.tasks
        write_channel = next((name for name in tasks.active if name.startswith((SAVE_CHANNEL, "write "))), "")

        def discard_and_close() -> None:
            self.mark_clean()
            self._window.close()

        def cancel_write_and_close() -> None:
            tasks.cancel(write_channel)
            self._window.close()

        if write_channel:
            question = f"{tasks.active[write_channel].title} is not finished. Close without it?"
            show_question(
                self._window, question, {"Close &anyway": cancel_write_and_close}, cancel_label="Wait"
            )
        elif self.is_modified:
            self.confirm_unsaved_changes(discard_and_close, " before closing")
        return not (write_channel or self.is_modified)

    def create_project(self, on_finished: Callback = _ignore_completion) -> None:
        def reset_project() -> None:
            self._replace_project(Project())
            on_finished()

        self.confirm_unsaved_changes(reset_project)

    def prompt_and_open_project(self) -> None:
        if path := prompt_for_open_path(
            self._window, "Open a project", f"{PROJECT_FILE_TYPES[PROJECT_SUFFIX]} (*{PROJECT_SUFFIX})"
        ):
            self.open_project(path)

    def open_project(self, path: Path) -> None:
        def start_loading() -> None:
            # Taken before the read, so that a save by another program meanwhile counts as a change.
            self.load_project(path, partial(self._set_origin, FileOrigin.from_path(path.resolve())))

        self.confirm_unsaved_changes(start_loading)

    def load_project(self, path: Path, on_finished: Callback) -> None:
        """Load the project at `path` in the background. If that fails, the open project is unchanged."""
        edit_count = self._edit_count

        def read_project(progress: Progress) -> Project:
            from recs_desktop.project.file.archive import open_project

            project = open_project(path, progress)
            warm_caches(project.data)
            return project

        def install_project(project: Project) -> None:
            self._replace_project(project)
            on_finished()

        def handle_loaded(project: Project) -> None:
            if self._edit_count == edit_count:
                install_project(project)
            else:
                self.confirm_unsaved_changes(partial(install_project, project))

        self.workspace.tasks.start(LOAD_CHANNEL, read_project, handle_loaded, f"Opening {path.name}")

    def mark_recovered(self, origin: FileOrigin) -> None:
        self.origin = origin
        self._edit_count += 1
        self._update_title()

    def _replace_project(self, project: Project) -> None:
        self.workspace.restore_project(project)
        self.origin = FileOrigin()
        self._project_generation += 1
        self.mark_clean()
        if project.is_empty:
            self.cleared.emit()
        else:
            self.workspace.page_requested.emit(Section.SUMMARY.value if project.runs else "Data")

    def _set_origin(self, origin: FileOrigin) -> None:
        self.origin = origin
        add_recent_project(Path(origin.path))
        self._update_title()

    def save(self, on_finished: Callback = _ignore_completion) -> None:
        if self.origin.path:
            self.save_to(Path(self.origin.path), on_finished, check_for_changes=True)
        else:
            self.save_as(on_finished)

    def save_as(self, on_finished: Callback = _ignore_completion) -> None:
        if path := prompt_for_save_path(
            self._window, "Save the project", self.origin.name + PROJECT_SUFFIX, PROJECT_FILE_TYPES
        ):
            self.save_to(path, on_finished)

    def save_to(
        self, path: Path, on_finished: Callback = _ignore_completion, check_for_changes: bool = False
    ) -> None:
        """Save the project to `path` in the background, then call `on_finished`.

        If `check_for_changes`, prompt before replacing a file that another program has modified.
        """
        project = self.workspace.project
        edit_count = self._edit_count
        generation = self._project_generation
        path = path.resolve()
        expected_origin = self.origin

        def write_project(progress: Progress) -> FileOrigin | None:
            # The lock also stops a cancelled save that is nearly done from replacing a later one.
            with lock_for_writing(path, progress):
                actual_origin = FileOrigin.from_path(path)
                if (
                    check_for_changes
                    and actual_origin.changed_ns
                    and actual_origin not in (expected_origin, self._last_save)
                ):
                    return None
                _write_project(project, path, True, progress)
                self._last_save = FileOrigin.from_path(path)
                return self._last_save

        def handle_saved(origin: FileOrigin | None) -> None:
            # The save is complete, but its task stays active until its thread ends.
            self.workspace.tasks.cancel(SAVE_CHANNEL)
            if origin is None:
                if generation == self._project_generation:
                    self._prompt_for_conflict(path, on_finished)
                return
            self.workspace.status_posted.emit(f"Saved {path}")
            if generation != self._project_generation:
                return
            self._set_origin(origin)
            if edit_count == self._edit_count:
                self.mark_clean()
            on_finished()

        self.workspace.tasks.start(SAVE_CHANNEL, write_project, handle_saved, f"Saving {path.name}")

    def _prompt_for_conflict(self, path: Path, on_finished: Callback) -> None:
        show_question(
            self._window,
            f"{path.name} has changed on disk since you opened or saved it, perhaps in another window.",
            {
                "Save &as…": partial(self.save_as, on_finished),
                "&Replace it": partial(self.save_to, path, on_finished),
            },
        )

    def save_for_sharing(self) -> None:
        name = f"{self.origin.name} (no household data){PROJECT_SUFFIX}"
        title = "Save a copy without household data"
        if not (path := prompt_for_save_path(self._window, title, name, PROJECT_FILE_TYPES)):
            return
        if str(path.resolve()) == self.origin.path:
            self.workspace.failed.emit(
                f"{path.name} is this project's own file, and would lose its household data. "
                "Give the copy another name."
            )
        else:
            self.workspace.write_in_background(
                path, partial(_write_project, self.workspace.project, path, False)
            )


def _write_project(project: Project, path: Path, household_data: bool, progress: Progress) -> None:
    from recs_desktop.project.file.archive import save_project

    save_project(project, path, progress, household_data)
