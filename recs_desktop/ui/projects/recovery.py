"""Periodic autosave of the open project, and recovery of autosaves after a crash."""

import time
from functools import partial

from PySide6.QtCore import QObject, QTimer
from PySide6.QtWidgets import QWidget

from recs_desktop.ui.projects.autosave import AutosaveDirectory, find_abandoned_autosaves
from recs_desktop.ui.projects.document import Document
from recs_desktop.ui.projects.prompts import show_question

AUTOSAVE_CHANNEL = "autosave"
AUTOSAVE_DELAY_MS = 3000
AUTOSAVE_BACKOFF_FACTOR = 20
"""The minimum interval after an autosave, as a multiple of its duration. It matters for large projects."""


class AutosaveManager(QObject):
    def __init__(self, window: QWidget, document: Document) -> None:
        super().__init__(window)
        self._window = window
        self._document = document
        self._tasks = document.workspace.tasks
        self.directory = AutosaveDirectory()
        self._timer = QTimer(self, singleShot=True, interval=AUTOSAVE_DELAY_MS)
        self._timer.timeout.connect(self._start_autosave)
        self._has_autosave = self._has_failed = False
        document.edited.connect(self._schedule_autosave)
        document.marked_clean.connect(self._discard_autosave)

    def _schedule_autosave(self) -> None:
        if not self._timer.isActive():
            self._timer.start()

    def _discard_autosave(self) -> None:
        self._timer.stop()
        self._tasks.cancel(AUTOSAVE_CHANNEL)
        if self._has_autosave:
            self._discard_in_background(self.directory)
            self.directory = AutosaveDirectory()
            self._has_autosave = False

    def _discard_in_background(self, directory: AutosaveDirectory) -> None:
        """Delete `directory` on a worker thread, since that can be slow. Closing the window waits for it."""
        self._tasks.start(f"discard {directory.path}", lambda _: directory.discard(), lambda _: None)

    def _start_autosave(self) -> None:
        if AUTOSAVE_CHANNEL in self._tasks.active:
            self._timer.start()
            return
        start_time = time.monotonic()
        self._has_autosave = True
        self._tasks.start(
            AUTOSAVE_CHANNEL,
            partial(self.directory.write_project, self._document.workspace.project, self._document.origin),
            lambda _: self._timer.setInterval(
                max(AUTOSAVE_DELAY_MS, int(1000 * AUTOSAVE_BACKOFF_FACTOR * (time.monotonic() - start_time)))
            ),
            on_error=self._handle_failure,
        )

    def _handle_failure(self, message: str) -> None:
        workspace = self._document.workspace
        signal = workspace.status_posted if self._has_failed else workspace.failed
        self._has_failed = True
        signal.emit(f"Autosave is not working, so save your work yourself. {message}")

    def prompt_for_recovery(self) -> None:
        if not (directories := find_abandoned_autosaves()):
            return
        directory = directories[0]
        show_question(
            self._window,
            f"RECS Desktop ended before your work on “{directory.origin.name}” was saved. "
            f"Recover it as it was on {directory.modified_time:%Y-%m-%d at %H:%M}?",
            {
                "&Recover": lambda: self._document.confirm_unsaved_changes(
                    partial(self._recover_abandoned, directory)
                ),
                "&Delete it": partial(self._delete_abandoned, directory),
            },
            cancel_label="Not now",
        )

    def _delete_abandoned(self, directory: AutosaveDirectory) -> None:
        if directory.acquire_lock():
            self._discard_in_background(directory)
        self.prompt_for_recovery()

    def _recover_abandoned(self, directory: AutosaveDirectory) -> None:
        if not (directory.acquire_lock() and directory.project_path.exists()):
            self._document.workspace.failed.emit("Another window has recovered that work.")
            return

        def take_over_directory() -> None:
            """Keep the autosave until the project is saved, so that a second crash loses nothing."""
            self.directory = directory
            self._has_autosave = True
            self._document.mark_recovered(directory.origin)

        self._document.load_project(directory.project_path, take_over_directory)
