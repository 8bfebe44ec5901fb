"""The Export menu. It always exports the selected run, never a preview."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QMenu, QWidget

from recs_desktop.core.progress import Progress
from recs_desktop.export.directory import write_results
from recs_desktop.export.draws import write_draws
from recs_desktop.export.metadata import DEFAULT_TITLE
from recs_desktop.export.publication import write_publication
from recs_desktop.export.report.contents import SECTION_TITLES
from recs_desktop.export.selection import ExportSelection
from recs_desktop.export.workbook import write_workbook
from recs_desktop.project.locking import describe_lock_compliance
from recs_desktop.project.project import Lock
from recs_desktop.run import Run
from recs_desktop.specification import APPENDICES, Reporting
from recs_desktop.ui.widgets import (
    build_column,
    build_label,
    build_row,
    prompt_for_directory,
    prompt_for_save_path,
)
from recs_desktop.ui.workspace import Workspace

WORKBOOK_FILE_TYPES = {".xlsx": "Excel workbook"}
REPORT_FILE_TYPES = {".pdf": "PDF document", ".html": "Web page"}
DRAWS_FILE_TYPES = {".nc": "ArviZ NetCDF", ".csv": "CSV file"}


class ReportDialog(QDialog):
    """Prompts for the report's title, author and sections."""

    def __init__(self, parent: QWidget, reporting: Reporting) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export the report")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.title_edit = QLineEdit(reporting.title, placeholderText=DEFAULT_TITLE)
        self.title_edit.setMinimumWidth(380)
        self.author_edit = QLineEdit(reporting.author)
        self.section_boxes = {section: QCheckBox(title) for section, title in SECTION_TITLES.items()}
        for section, box in self.section_boxes.items():
            box.setChecked(section in reporting.sections)
        form = QFormLayout()
        form.addRow("&Title", self.title_edit)
        form.addRow("&Author", self.author_edit)
        section_boxes = [box for section, box in self.section_boxes.items() if section not in APPENDICES]
        appendix_boxes = [self.section_boxes[section] for section in APPENDICES]
        section_layout = build_row(
            build_column(build_label("Sections", "heading"), *section_boxes),
            build_column(build_label("Appendices", "heading"), *appendix_boxes, None),
        )
        self.buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.buttons.addButton("Export…", QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        note = build_label("A section is left out where this run has nothing for it.", "secondary")
        self.setLayout(build_column(form, section_layout, note, self.buttons))

    def apply_settings(self, reporting: Reporting) -> Reporting:
        sections = tuple(section for section, box in self.section_boxes.items() if box.isChecked())
        return replace(
            reporting,
            title=self.title_edit.text().strip(),
            author=self.author_edit.text().strip(),
            sections=sections,
        )


class ExportMenu(QMenu):
    def __init__(self, window: QWidget, workspace: Workspace) -> None:
        super().__init__("&Export", window)
        self.parent_window = window
        self.workspace = workspace
        self.addAction("&Workbook…", "Ctrl+E", self._export_workbook)
        self.addAction("Tabl&es and figures, to a directory…", "Ctrl+Shift+E", self._export_directory)
        self.addAction("&Report…", "Ctrl+P", self._open_report_dialog)
        self.publication_action = self.addAction(
            "&Publication tables…",
            partial(self._export_file, "publication", WORKBOOK_FILE_TYPES, write_publication),
        )
        self.draws_menu = self.addMenu("&Draws")
        self.addSeparator()
        self.all_results_action = self.addAction("Include &all tables and figures (slower)")
        self.all_results_action.setCheckable(True)
        self.all_results_action.setStatusTip("Export every result, in place of the main ones.")
        self.checks_action = self.addAction("Include the model &checks (slower)")
        self.checks_action.setCheckable(True)
        self.checks_action.triggered.connect(lambda checked: self._update_reporting(checks=checked))
        self.disclose_action = self.addAction("Disclose &small groups (confidential)")
        self.disclose_action.setCheckable(True)
        self.disclose_action.setStatusTip(
            "Also export the values that are based on fewer than three households."
        )
        self.disclose_action.triggered.connect(
            lambda checked: self._update_reporting(disclose_small_groups=checked)
        )
        workspace.displayed_run_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        run = self.workspace.run
        context = self.workspace.table_context
        self.setEnabled(run is not None)
        self.draws_menu.clear()
        if run and context:
            self.checks_action.setChecked(run.specification.reporting.checks)
            self.disclose_action.setChecked(run.specification.reporting.disclose_small_groups)
            self.disclose_action.setEnabled(not run.provenance.screened)
            self.publication_action.setEnabled(bool(run.calibrations))
            self.draws_menu.setEnabled(bool(run.calibrations))
            for model in run.provenance.fuels[context.fuel].models:
                write = partial(export_draws, context.fuel, model)
                self.draws_menu.addAction(
                    f"Model {model}…",
                    partial(self._export_file, f"posterior-{model}", DRAWS_FILE_TYPES, write),
                )

    def _update_reporting(self, **settings: bool) -> None:
        if run := self.workspace.run:
            self.workspace.set_reporting(replace(run.specification.reporting, **settings))

    def _get_exportable_run(self) -> Run | None:
        if self.workspace.preview:
            self.workspace.failed.emit(
                "The results on screen are a preview. To export them, keep them as a run; to export the "
                "earlier run, undo your edits or choose it on the Runs page."
            )
            return None
        return self.workspace.run

    def _export_file(
        self, name: str, file_types: Mapping[str, str], write: Callable[[Run, Path, Progress], None]
    ) -> None:
        if (run := self._get_exportable_run()) and (
            path := prompt_for_save_path(self.parent_window, "Export", name, file_types)
        ):
            self.workspace.write_in_background(path, partial(write, run, path))

    def _open_report_dialog(self) -> None:
        if run := self._get_exportable_run():
            dialog = ReportDialog(self.parent_window, run.specification.reporting)
            dialog.accepted.connect(partial(self._write_report, dialog))
            dialog.open()

    def _write_report(self, dialog: ReportDialog) -> None:
        if run := self.workspace.run:
            self.workspace.set_reporting(dialog.apply_settings(run.specification.reporting))
        self._export_file("report", REPORT_FILE_TYPES, partial(export_report, self.workspace.lock))

    def _export_workbook(self) -> None:
        write = partial(export_workbook, include_all=self.all_results_action.isChecked())
        self._export_file("results", WORKBOOK_FILE_TYPES, write)

    def _export_directory(self) -> None:
        if (run := self._get_exportable_run()) and (
            output_directory := prompt_for_directory(self.parent_window, "Export to a directory")
        ):
            include_all = self.all_results_action.isChecked()
            self.workspace.write_in_background(
                output_directory, partial(export_directory, run, output_directory, include_all=include_all)
            )


def export_workbook(run: Run, path: Path, progress: Progress, include_all: bool = False) -> None:
    write_workbook(run, path, ExportSelection(include_all, run.specification.reporting.checks), progress)


def export_directory(
    run: Run, output_directory: Path, progress: Progress, include_all: bool = False
) -> list[str]:
    # Imported lazily, like the report writer, because importing pyqtgraph would slow startup.
    from recs_desktop.plots.files import save_figure

    selection = ExportSelection(include_all, run.specification.reporting.checks)
    return write_results(run, output_directory, selection, save_figure=save_figure, progress=progress)


def export_report(lock: Lock | None, run: Run, path: Path, progress: Progress) -> None:
    from recs_desktop.export.report.pdf import write_report

    write_report(run, path, lock_statement=describe_lock_compliance(lock, run), progress=progress)


def export_draws(fuel: str, model: str, run: Run, path: Path, progress: Progress) -> None:
    write_draws(run, fuel, model, path, progress)
