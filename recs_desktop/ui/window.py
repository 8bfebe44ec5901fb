"""The main window and the navigation between its pages."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QIcon
from PySide6.QtWidgets import QMainWindow, QMessageBox, QStackedWidget, QWidget

from recs_desktop import study
from recs_desktop.core.files import get_resource_path
from recs_desktop.core.windows import normalize_user_path
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.project.project import PROJECT_SUFFIX
from recs_desktop.reporting.registry import TABLE_REGISTRY, is_table_available
from recs_desktop.reporting.results.scenarios.evaluation import supports_scenarios
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.ui.bars import StatusBar, TopBar
from recs_desktop.ui.data.file_opening import open_files
from recs_desktop.ui.data.files_tab import prompt_for_data_files
from recs_desktop.ui.menus import Menus
from recs_desktop.ui.projects.document import Document
from recs_desktop.ui.projects.recent import RecentPanel
from recs_desktop.ui.screens import PageStack, resize_within_screen, wrap_in_scroll_area
from recs_desktop.ui.start import StartPage
from recs_desktop.ui.terminology import CaptionTranslator
from recs_desktop.ui.theme import Theme
from recs_desktop.ui.widgets import NavigationList, build_column, build_row
from recs_desktop.ui.workspace import FIT_CHANNEL, LOAD_CHANNEL, Workspace

PAGES_BY_HEADING = {
    "Study": ["Data", "Priors", "Fit"],
    "Results": [section.value for section in Section if section is not Section.RECORD],
    "Project": ["Runs"],
}
PRELOADED_PAGES = ("Data", "Summary", "Priors", "Fit", "Runs")


class MainWindow(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowIcon(QIcon(str(get_resource_path("resources") / "icon.svg")))
        self.setAcceptDrops(True)
        if not resize_within_screen(self, 1280, 720):
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self.theme = Theme(self)
        self.workspace = Workspace(self)
        self.theme.apply()
        self.document = Document(self, self.workspace)
        self._pages: dict[str, QWidget] = {}
        self._page_at_fit_start: str | None = None
        self._fit_has_results = False

        self.start_page = StartPage(self.windowIcon(), self.open_example, self.import_data)
        self.start_page.recent_layout.addWidget(
            RecentPanel(self.document.open_project, self.document.prompt_and_open_project)
        )
        self.navigation = NavigationList("Pages", 15)
        self.stack = PageStack()
        for heading, group in PAGES_BY_HEADING.items():
            self.navigation.add_heading(heading)
            for name in group:
                self.navigation.add_entry(name, name)
        self.menus = Menus(
            self, self.document, self.theme, self.page_names, self.import_data, self.open_example
        )
        self.top_bar = TopBar(self.workspace, self.menus.export_menu)
        self._workspace_widget = QWidget()
        self._workspace_widget.setLayout(
            layout := build_row(self.navigation, build_column(self.top_bar, wrap_in_scroll_area(self.stack)))
        )
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        self._central_stack = QStackedWidget()
        self._central_stack.addWidget(wrap_in_scroll_area(self.start_page))
        self._central_stack.addWidget(self._workspace_widget)
        self.setCentralWidget(self._central_stack)
        self.setStatusBar(StatusBar(self.workspace))
        self.caption_translator = CaptionTranslator(self, self.workspace)

        self.navigation.currentRowChanged.connect(lambda _: self.show_page(self.navigation.current_key))
        self.workspace.page_requested.connect(self.show_page)
        self.workspace.result_requested.connect(self.show_result)
        self.workspace.first_stage_fitted.connect(self._handle_first_stage)
        self.workspace.tasks.changed.connect(self._show_summary_after_fit)
        self.workspace.runs_changed.connect(self._show_summary_after_fit)
        self.workspace.displayed_run_changed.connect(self._update_optional_entries)
        self._update_optional_entries()
        self.workspace.failed.connect(self.show_error)
        self.document.cleared.connect(lambda: self._central_stack.setCurrentIndex(0))
        self.start_page.import_button.setFocus()

    @property
    def page_names(self) -> list[str]:
        return [name for group in PAGES_BY_HEADING.values() for name in group]

    def get_page(self, name: str) -> Any:
        """Return the page `name`, creating it on first use to keep startup fast."""
        if name not in self._pages:
            from recs_desktop.ui.pages import PAGE_FACTORIES

            self._pages[name] = PAGE_FACTORIES[name](self.workspace)
            self.stack.addWidget(self._pages[name])
        return self._pages[name]

    def preload_pages(self) -> None:
        """Create pages one at a time while no task runs, so that first showing a page does not block."""
        if pending_names := [name for name in PRELOADED_PAGES if name not in self._pages]:
            if self.workspace.tasks.is_idle:
                self.get_page(pending_names[0])
            QTimer.singleShot(30, self, self.preload_pages)

    def show_page(self, name: str) -> None:
        self.stack.setCurrentWidget(self.get_page(name))
        # Select the entry first: on receiving the focus, the list would otherwise select its first page.
        self.navigation.select_entry(name)
        self._central_stack.setCurrentWidget(self._workspace_widget)

    def get_result_page_name(self, key: str) -> str:
        """Return the name of the page that shows table `key`. A run's record tables are on the Runs page."""
        section = TABLE_REGISTRY[key].section
        return "Runs" if section is Section.RECORD else section.value

    def show_result(self, key: str, selections: Mapping[str, str] | None = None) -> None:
        self.get_page(name := self.get_result_page_name(key)).show_result(key, selections)
        self.show_page(name)

    def _update_optional_entries(self) -> None:
        context = self.workspace.table_context
        for section in (Section.SEASONS, Section.WHY, Section.SCENARIOS):
            specs = (spec for spec in TABLE_REGISTRY.values() if spec.section is section)
            is_visible = any(context and is_table_available(spec, context) for spec in specs)
            if section is Section.SCENARIOS and context:
                is_visible = is_visible or supports_scenarios(context.run)
            self.navigation.set_entry_visible(section.value, is_visible)

    def _handle_first_stage(self) -> None:
        self._fit_has_results = True

    def _show_summary_after_fit(self) -> None:
        """Show the summary once it is final, unless the user opened another page of results meanwhile."""
        page_name = self.navigation.current_key
        is_fitting = FIT_CHANNEL in self.workspace.tasks.active
        if is_fitting and self._page_at_fit_start is None:
            self._page_at_fit_start = page_name
        if is_fitting and (not self._fit_has_results or self.workspace.is_primary_model_pending):
            return
        should_switch = self._fit_has_results and page_name in (self._page_at_fit_start, "Data", "Fit")
        self._fit_has_results = False
        if not is_fitting:
            self._page_at_fit_start = None
        if should_switch and self.workspace.run:
            self.show_result("summary")

    def show_error(self, message: str) -> None:
        box = QMessageBox(QMessageBox.Icon.Warning, "RECS Desktop", "", QMessageBox.StandardButton.Ok, self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(message)
        box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        box.open()

    def import_data(self) -> None:
        if paths := prompt_for_data_files(self, "Import data"):
            self.open_files(paths)

    def open_example(self, with_bills: bool = False) -> None:
        self.document.create_project(
            self._open_billed_example if with_bills else partial(self.workspace.open_data, None)
        )

    def _open_billed_example(self) -> None:
        def handle_loaded(data: LoadedSurvey) -> None:
            self.workspace.set_data(data)
            self.show_page("Data")

        self.workspace.tasks.start(
            LOAD_CHANNEL, study.load_billed_example, handle_loaded, "Opening the example"
        )

    def open_files(self, paths: Sequence[Path], is_dropped: bool = False) -> None:
        """Open the project among `paths` or, if there is none, set up a study from those data files."""
        if project_paths := [path for path in paths if path.suffix.lower() == PROJECT_SUFFIX]:
            self.document.open_project(project_paths[0])
        else:
            open_files(self.get_page("Data").session, paths, self.document.confirm_import, is_dropped)

    def undo(self) -> None:
        """Forward Edit > Undo to the current page when the focus is outside it."""
        if undo := getattr(self.stack.currentWidget(), "undo", None):
            undo()

    def redo(self) -> None:
        if redo := getattr(self.stack.currentWidget(), "redo", None):
            redo()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        urls = event.mimeData().urls()
        event.setAccepted(bool(urls) and all(url.isLocalFile() for url in urls))

    def dropEvent(self, event: QDropEvent) -> None:
        self.open_files(
            [normalize_user_path(url.toLocalFile()) for url in event.mimeData().urls()], is_dropped=True
        )

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.document.confirm_close():
            event.ignore()
            return
        self.workspace.tasks.shut_down()
        super().closeEvent(event)
