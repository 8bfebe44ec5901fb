"""The Runs page: the list of saved runs and the commands that act on the selected one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFormLayout, QGridLayout, QLineEdit, QPlainTextEdit, QWidget

from recs_desktop.project.locking import describe_lock_compliance, format_timestamp
from recs_desktop.project.project import SavedRun
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.ui.data.files_tab import DATA_FILE_FILTER
from recs_desktop.ui.projects.apply_run import apply_to_file
from recs_desktop.ui.projects.lock_bar import LockBar
from recs_desktop.ui.projects.prompts import show_question
from recs_desktop.ui.projects.run_tables import RunTables
from recs_desktop.ui.projects.templates import apply_settings
from recs_desktop.ui.widgets import (
    PAGE_MARGINS,
    NavigationList,
    build_button,
    build_column,
    build_label,
    build_row,
    prompt_for_open_path,
)
from recs_desktop.ui.workspace import Workspace

MAX_NAME_LENGTH = 60
_NOTE_STYLE_SHEET = """
QPlainTextEdit { border: 1px solid palette(placeholder-text); border-radius: 3px }
QPlainTextEdit:focus { border-color: palette(link) }
"""


def _format_entry(saved_run: SavedRun, is_displayed: bool) -> str:
    run = saved_run.run
    tags = ["shown"] * is_displayed + ["unconverged"] * (not run.converged)
    title = f"{saved_run.name}  ({', '.join(tags)})" if tags else saved_run.name
    return f"{title}\n{format_timestamp(run.provenance.created)} · {', '.join(run.specification.models)}"


class RunsPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.lock_bar = LockBar(workspace)
        self.run_list = NavigationList("Runs", 29)
        self.run_list.setWordWrap(True)
        self.run_list.setStyleSheet("QListWidget { border: none; border-radius: 6px }")
        self.show_button = build_button("Show results", self._show_results)
        self.restore_button = build_button("Restore settings", self._restore_settings)
        self.verify_button = build_button("Verify", self._verify_run)
        self.delete_button = build_button("Delete…", self._prompt_to_delete)
        self.apply_button = build_button("Apply to homes…", self._apply_to_file)
        self.apply_button.setToolTip("Apply this calibration to the homes of another file, with no refit")
        self.priors_button = build_button("Use as priors", self._use_as_priors)
        self.priors_button.setToolTip(
            "Start the next study, on other homes, with this run's posterior as the prior"
        )
        buttons = QGridLayout()
        for index, button in enumerate(
            (
                self.show_button,
                self.restore_button,
                self.apply_button,
                self.priors_button,
                self.verify_button,
                self.delete_button,
            )
        ):
            buttons.addWidget(button, *divmod(index, 2))

        self.name_edit = QLineEdit(maxLength=MAX_NAME_LENGTH)
        self.note_edit = QPlainTextEdit(tabChangesFocus=True)
        self.note_edit.setPlaceholderText("Why this run was made, and what it showed")
        self.note_edit.setStyleSheet(_NOTE_STYLE_SHEET)
        self.note_edit.setFixedHeight(self.fontMetrics().lineSpacing() * 2 + 16)
        form = QFormLayout()
        for title, field in (("Name", self.name_edit), ("Note", self.note_edit)):
            field.setAccessibleName(f"{title} of the run")
            form.addRow(title, field)
        self.lock_status_label = build_label(role="secondary", wrap=True)
        self.tables = RunTables(workspace)

        self._body = QWidget()
        details_layout = build_column(form, self.lock_status_label, self.tables)
        details_layout.setStretchFactor(self.tables, 1)
        self._body.setLayout(body := build_row(build_column(self.run_list, buttons), details_layout))
        body.setContentsMargins(0, 4, 0, 0)
        body.setSpacing(18)
        body.setStretch(1, 1)
        for sublayout in (details_layout, form, buttons):
            sublayout.setSpacing(6)
        self.empty_label = build_label(
            "Every fit is kept here as a run, to name, compare and verify.", "secondary"
        )
        self.empty_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(layout := build_column(self.lock_bar, self._body, self.empty_label))
        layout.setContentsMargins(*PAGE_MARGINS)
        layout.setStretchFactor(self._body, 1)
        layout.setStretchFactor(self.empty_label, 1)
        self.lock_bar.show()

        self._run_ids: list[str] = []
        self.run_list.currentRowChanged.connect(self._show_details)
        self.run_list.itemActivated.connect(self._show_results)
        QShortcut(
            QKeySequence.StandardKey.Delete,
            self.run_list,
            self._prompt_to_delete,
            context=Qt.ShortcutContext.WidgetShortcut,
        )
        self.name_edit.textEdited.connect(self._store_name_and_note)
        self.name_edit.editingFinished.connect(self._show_details)
        self.note_edit.textChanged.connect(self._store_name_and_note)
        workspace.runs_changed.connect(self._refresh)
        workspace.displayed_run_changed.connect(self._refresh)
        self._refresh()

    @property
    def selected_run(self) -> SavedRun | None:
        return self.workspace.project.find_run(self.run_list.current_key)

    @property
    def view(self) -> RunTables:
        return self.tables

    def show_result(self, key: str, selections: Mapping[str, str] | None = None) -> None:
        """Select the displayed run and show its record table `key`."""
        if run := self.workspace.run:
            self.run_list.select_entry(run.provenance.id)
        self.tables.show_record_table(key)

    def _refresh(self) -> None:
        runs = self.workspace.saved_runs[::-1]
        displayed_run = self.workspace.run
        ids = [saved_run.id for saved_run in runs]
        selected_id = self.run_list.current_key
        item_size = QSize(0, 2 * self.fontMetrics().lineSpacing() + 16)
        with QSignalBlocker(self.run_list):
            if ids != self._run_ids:
                is_added = bool(ids) and ids[0] not in self._run_ids
                if is_added:
                    row = 0
                else:
                    row = ids.index(selected_id) if selected_id in ids else self.run_list.currentRow()
                self.run_list.clear()
                for saved_run in runs:
                    self.run_list.add_entry(saved_run.id, "")
                    self.run_list.item(self.run_list.count() - 1).setSizeHint(item_size)
                self.run_list.setCurrentRow(min(row, len(ids) - 1))
            for row, saved_run in enumerate(runs):
                self.run_list.item(row).setText(_format_entry(saved_run, saved_run.run is displayed_run))
        self._run_ids = ids
        self._body.setVisible(bool(runs))
        self.empty_label.setVisible(not runs)
        self._show_details()

    def _show_details(self) -> None:
        self.tables.show_run(self.run_list.current_key)
        if not (saved_run := self.selected_run):
            return
        is_typing = self.name_edit.hasFocus() and self.name_edit.property("run") == saved_run.id
        if not is_typing:
            self.name_edit.setText(saved_run.name)
            self.name_edit.setProperty("run", saved_run.id)
        if self.note_edit.toPlainText() != saved_run.note:
            with QSignalBlocker(self.note_edit):
                self.note_edit.setPlainText(saved_run.note)
        self.lock_status_label.setText(describe_lock_compliance(self.workspace.lock, saved_run.run))
        self.lock_status_label.setVisible(self.workspace.lock is not None)
        self.restore_button.setEnabled(self.workspace.data is not None)
        was_fitted = bool(saved_run.run.calibrations) and not saved_run.run.provenance.applied_from
        self.verify_button.setEnabled(was_fitted)
        self.apply_button.setEnabled(was_fitted)
        self.priors_button.setEnabled(was_fitted and self.workspace.data is not None)

    def _store_name_and_note(self) -> None:
        """Store the fields on each keystroke, so that saving or closing does not need Enter first."""
        if saved_run := self.selected_run:
            edited_run = replace(
                saved_run,
                name=self.name_edit.text().strip() or saved_run.name,
                note=self.note_edit.toPlainText(),
            )
            if edited_run != saved_run:
                self.workspace.update_runs_and_lock(self.workspace.project.replace_run(edited_run))

    def _show_results(self) -> None:
        if saved_run := self.selected_run:
            self.workspace.show_run(saved_run.run)
            self.workspace.page_requested.emit(Section.SUMMARY.value)

    def _restore_settings(self) -> None:
        if (saved_run := self.selected_run) and self.workspace.data:
            self.workspace.show_run(saved_run.run)
            apply_settings(self.workspace, self.workspace.data, saved_run.run.specification, saved_run.name)

    def _apply_to_file(self) -> None:
        if (saved_run := self.selected_run) and (
            path := prompt_for_open_path(self, f"Apply {saved_run.name} to other homes", DATA_FILE_FILTER)
        ):
            apply_to_file(self, self.workspace, saved_run, path)

    def _use_as_priors(self) -> None:
        if saved_run := self.selected_run:
            self.workspace.load_priors_from_run(saved_run)

    def _verify_run(self) -> None:
        if saved_run := self.selected_run:
            self.tables.verify_run(saved_run)

    def _prompt_to_delete(self) -> None:
        if saved_run := self.selected_run:
            question = f"Delete “{saved_run.name}” with its draws and tables? This cannot be undone."
            show_question(self, question, {"&Delete": partial(self.workspace.delete_run, saved_run.id)})
