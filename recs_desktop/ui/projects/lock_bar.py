"""Controls for locking (pre-registering) the specification and for restoring it."""

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.project.locking import format_timestamp, lock_specification
from recs_desktop.ui.projects.prompts import show_question
from recs_desktop.ui.projects.templates import apply_settings
from recs_desktop.ui.widgets import Banner, build_button
from recs_desktop.ui.workspace import Workspace


def prompt_to_lock(parent: QWidget, workspace: Workspace) -> None:
    def lock_current_specification() -> None:
        if not workspace.data:
            return
        try:
            specification = study.resolve_defaults(workspace.specification, workspace.data.datasets)
        except UserError as error:
            workspace.failed.emit(str(error))
            return
        workspace.update_runs_and_lock(lock_specification(workspace.project, specification))
        workspace.status_posted.emit("The specification is locked.")

    question = (
        "Lock the columns, models, priors and settings as they are now, with today's date and a hash? "
        "You can still change them, and the report will say whether a run followed them."
    )
    if workspace.lock:
        question += f" This replaces the lock of {format_timestamp(workspace.lock.date)}."
    show_question(parent, question, {"&Lock": lock_current_specification})


class LockBar(Banner):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.restore_button = build_button("Restore it", self._restore_specification)
        self.restore_button.setAccessibleName("Restore the locked specification")
        self.lock_button = build_button("", lambda: prompt_to_lock(self, workspace))
        self.row_layout.addWidget(self.restore_button)
        self.row_layout.addWidget(self.lock_button)
        workspace.runs_changed.connect(self._refresh)
        workspace.data_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        lock = self.workspace.lock
        self.label.setText(
            f"The specification was locked on {format_timestamp(lock.date)}. "
            f"Its SHA-256 begins {lock.hash[:16]}."
            if lock
            else "No specification is locked. Lock one before fitting to pre-register your models and priors."
        )
        self.lock_button.setText("Lock again…" if lock else "Lock…")
        self.lock_button.setEnabled(self.workspace.dataset is not None)
        self.restore_button.setVisible(bool(lock and self.workspace.data))

    def _restore_specification(self) -> None:
        workspace = self.workspace
        if workspace.data and workspace.lock:
            specification = replace(workspace.lock.specification, reporting=workspace.specification.reporting)
            apply_settings(workspace, workspace.data, specification, "the lock")
