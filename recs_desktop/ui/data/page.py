"""The Data page: the review of the setup, the settings in detail, and the data checks."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QShortcut, QShowEvent
from PySide6.QtWidgets import QPushButton, QTabBar, QWidget

from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.preprocessing.setup.review.decision import Decision, Topic
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.ui.billing.tab import BillsTab
from recs_desktop.ui.data.accordion import Accordion
from recs_desktop.ui.data.checks_tab import ChecksTab
from recs_desktop.ui.data.controls import DataSection
from recs_desktop.ui.data.derived_tab import DerivedTab
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.end_uses.assumptions_tab import AssumptionsTab
from recs_desktop.ui.data.end_uses.fuel_tab import FuelTab
from recs_desktop.ui.data.end_uses.groups_tab import GroupsTab, OfficialsTab
from recs_desktop.ui.data.end_uses.meters_tab import MetersTab
from recs_desktop.ui.data.end_uses.questions_tab import QuestionsTab
from recs_desktop.ui.data.end_uses.simulator_tab import SimulatorTab
from recs_desktop.ui.data.files_tab import FilesTab
from recs_desktop.ui.data.missing_tab import MissingTab
from recs_desktop.ui.data.preview_tab import PreviewTab
from recs_desktop.ui.data.quick_fixes import QuickFix, ask_for_encoding, list_quick_fixes
from recs_desktop.ui.data.review_tab import REVIEW_CHANNEL, ReviewTab
from recs_desktop.ui.data.sample_tab import SampleTab
from recs_desktop.ui.data.status import describe_status
from recs_desktop.ui.data.undo_keys import KEYS, UndoKeyFilter
from recs_desktop.ui.screens import PageStack
from recs_desktop.ui.widgets import PAGE_MARGINS, Banner, build_button, build_column, build_label, build_row
from recs_desktop.ui.workspace import Workspace

TABS: dict[str, dict[str, type[DataSection]]] = {
    "Review": {"Review": ReviewTab},
    "Homes": {
        "Rows and columns": PreviewTab,
        "File and joined files": FilesTab,
        "Sample design and filters": SampleTab,
        "Missing values": MissingTab,
        "Derived columns": DerivedTab,
    },
    "Bills and weather": {"Bills and weather": BillsTab},
    "End uses": {
        "Fuel and end uses": FuelTab,
        "Own simulator": SimulatorTab,
        "Meters": MetersTab,
        "Groups": GroupsTab,
        "Official figures": OfficialsTab,
    },
    "Estimates": {"Questions": QuestionsTab, "Assumptions": AssumptionsTab},
    "Checks": {"Checks": ChecksTab},
}
"""The sections of each tab, by title. A tab is hidden while none of its sections applies."""
SECTIONS_BY_TOPIC: dict[Topic, type[DataSection]] = {
    Topic.FILE: FilesTab,
    Topic.BILLS: BillsTab,
    Topic.FUEL: FuelTab,
    Topic.SAMPLE: SampleTab,
    Topic.UNITS: SampleTab,
    Topic.QUESTION: QuestionsTab,
}
EMPTY_STATE_TEXT = "No data is open. Choose File > Import data, or drop your files here."


class DataPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.session = SchemaEditSession(workspace, self)
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.setAccessibleName("Tabs of the Data page")
        self._stack = PageStack()
        self._accordions = [Accordion(self.session, sections) for sections in TABS.values()]
        for title, accordion in zip(TABS, self._accordions, strict=True):
            self.tabs.addTab(title)
            self._stack.addWidget(accordion)
            accordion.section_created.connect(self._connect_section)
        self.undo_button = build_button("Undo", self.undo)
        self.redo_button = build_button("Redo", self.redo)
        self.banner = Banner("warning")
        self.quick_fix_buttons: dict[str, QPushButton] = {}
        """By title. Those that do not resolve the current error are hidden."""
        self._quick_fixes: dict[str, QuickFix] = {}
        self.discard_button = build_button("Discard", self._discard_edits)
        self.banner.row_layout.addWidget(self.discard_button)
        self.placeholder = build_label(role="secondary", wrap=True)
        self.placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._stack.addWidget(self.placeholder)
        self._build_layout()
        self.tabs.currentChanged.connect(self._refresh)
        self.session.changed.connect(self._refresh)
        self.session.replaced.connect(self._reset_sections)
        self.session.section_requested.connect(
            lambda section_class: self.show_tab(section_class or ReviewTab)
        )
        self.session.encoding_requested.connect(lambda *question: ask_for_encoding(self.window(), *question))
        QShortcut(KEYS["undo"], self, self.undo)
        QShortcut(KEYS["redo"], self, self.redo)
        UndoKeyFilter(self)

    def _build_layout(self) -> None:
        top = build_column(build_row(self.tabs, None, self.undo_button, self.redo_button), self.banner)
        top.setContentsMargins(PAGE_MARGINS[0], 6, PAGE_MARGINS[2], 4)
        top.setSpacing(8)
        self.setLayout(layout := build_column(top, self._stack))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.setStretchFactor(self._stack, 1)

    def show_tab[T: DataSection](self, section_class: type[T]) -> T:
        """Show the section `section_class` in its tab, and return it."""
        tab_index = next(index for index, tab in enumerate(self._accordions) if section_class in tab.headers)
        section = self._accordions[tab_index].expand(section_class)
        assert isinstance(section, section_class)
        with QSignalBlocker(self.tabs):
            self.tabs.setCurrentIndex(tab_index)
        self._refresh()
        return section

    def undo(self) -> None:
        self.session.undo()

    def redo(self) -> None:
        self.session.redo()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _connect_section(self, section: DataSection) -> None:
        if isinstance(section, ChecksTab | ReviewTab):
            section.issue_selected.connect(self._show_issue)
        if isinstance(section, ReviewTab):
            section.settings_requested.connect(self._show_settings)

    def _discard_edits(self) -> None:
        self.session.discard()
        self.tabs.setFocus()

    def _show_issue(self, issue: ValidationIssue) -> None:
        if issue.row or issue.column:
            self.show_tab(PreviewTab).show_issue(issue)

    def _show_settings(self, decision: Decision) -> None:
        fuel_names = [fuel.name for fuel in self.session.schema.fuels]
        if decision.topic is Topic.FUEL and decision.subject in fuel_names:
            self.session.select_fuel(fuel_names.index(decision.subject))
        section = self.show_tab(SECTIONS_BY_TOPIC[decision.topic])
        if isinstance(section, QuestionsTab) and decision.subject in section.names:
            section.table.setCurrentCell(section.names.index(decision.subject), 0)

    def _reset_sections(self) -> None:
        self.workspace.tasks.cancel(REVIEW_CHANNEL)
        for accordion in self._accordions:
            accordion.clear()
        with QSignalBlocker(self.tabs):
            self.tabs.setCurrentIndex(0)
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        session = self.session
        for control in (self.tabs, self.undo_button, self.redo_button):
            control.setVisible(session.load_result is not None)
        self.undo_button.setEnabled(bool(session.history.undo_stack))
        self.redo_button.setEnabled(bool(session.history.redo_stack))
        if not session.is_validating:
            self.banner.show_text(describe_status(session) if session.load_result else "")
        self.discard_button.setVisible(session.is_pending and self.workspace.data is not None)
        if not session.load_result:
            self._show_placeholder()
            return
        with QSignalBlocker(self.tabs):
            for index, accordion in enumerate(self._accordions):
                # If setTabVisible is called with the current value, Qt leaves a gap for the hidden tab.
                if self.tabs.isTabVisible(index) != (is_applicable := bool(accordion.list_applicable())):
                    self.tabs.setTabVisible(index, is_applicable)
        accordion = self._accordions[self.tabs.currentIndex()]
        self._stack.setCurrentWidget(accordion)
        accordion.refresh()
        self._show_quick_fixes(
            [fix for fix in list_quick_fixes(session) if fix.section_class is not accordion.expanded_class]
        )

    def _show_placeholder(self) -> None:
        names = [location.name for location in self.session.queued_locations]
        queued_text = (
            f"Received {join_with_and(names)}. Now drop the file with a row for each home." if names else ""
        )
        self.placeholder.setText(queued_text or EMPTY_STATE_TEXT)
        self._stack.setCurrentWidget(self.placeholder)

    def _show_quick_fixes(self, quick_fixes: Sequence[QuickFix]) -> None:
        self._quick_fixes = {quick_fix.title: quick_fix for quick_fix in quick_fixes}
        for title in self._quick_fixes:
            if title not in self.quick_fix_buttons:
                button = self.quick_fix_buttons[title] = build_button(
                    title, partial(self._run_quick_fix, title)
                )
                self.banner.row_layout.insertWidget(self.banner.row_layout.count() - 1, button)
        for title, button in self.quick_fix_buttons.items():
            button.setVisible(title in self._quick_fixes)

    def _run_quick_fix(self, title: str) -> None:
        quick_fix = self._quick_fixes[title]
        if quick_fix.section_class:
            self.show_tab(quick_fix.section_class)
        else:
            quick_fix.start(self)
