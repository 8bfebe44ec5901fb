"""The page for one section of results. Each group of tables has a tab and a combo box of its members."""

from collections.abc import Mapping

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QStackedWidget, QTabBar, QWidget

from recs_desktop.reporting.registry import FIT_SECTIONS, TABLE_REGISTRY, is_table_available
from recs_desktop.reporting.results.table_spec import Section, TableSpec
from recs_desktop.ui.projects.balance_dialog import BalanceDialog
from recs_desktop.ui.projects.rates_dialog import RatesDialog
from recs_desktop.ui.results.assumption_buttons import build_save_assumptions_button
from recs_desktop.ui.results.breakdown_bar import BreakdownBar
from recs_desktop.ui.results.summary import SummaryView
from recs_desktop.ui.results.view import ResultView
from recs_desktop.ui.widgets import (
    MAX_TABS,
    PAGE_MARGINS,
    ValueComboBox,
    build_button,
    build_column,
    build_label,
    build_row,
)
from recs_desktop.ui.workspace import Workspace

EMPTY_MESSAGES = {
    Section.SUMMARY: "Click Fit to see consumption by end use, with its quality rating.",
    Section.NATIONAL: "Fit the models to see weighted totals for each end use, with intervals and shares.",
    Section.SEASONS: "Add dated bills or monthly sales to see each end use month by month.",
    Section.WHY: "Fit Model VI to see which engineering assumptions explain each end use's correction.",
    Section.INTERVALS: "Fit the models to see how far each engineering estimate is corrected.",
    Section.CORRELATIONS: "Fit the models to see which end uses the bills cannot tell apart.",
    Section.PREDICTIVE: "Fit the models to compare what they generate with the bills and official figures.",
    Section.BREAKDOWNS: "Fit the models, then add a column above to see totals, shares and averages by it.",
    Section.SCENARIOS: "Fit estimates from the built-in engineering model to evaluate scenarios.",
    Section.CHECKS: "Fit the models to see the checklist of diagnostics for each one.",
}


def group_by_tab(specs: list[TableSpec]) -> dict[str, list[TableSpec]]:
    """Return `specs` by tab title. Groups that exceed MAX_TABS are merged into a last tab, "More"."""
    groups: dict[str, list[TableSpec]] = {}
    for spec in specs:
        groups.setdefault(spec.group or spec.title, []).append(spec)
    if len(groups) > MAX_TABS:
        groups["More"] = [spec for title in list(groups)[MAX_TABS - 1 :] for spec in groups.pop(title)]
    return groups


class ResultPage(QWidget):
    def __init__(self, workspace: Workspace, section: Section) -> None:
        super().__init__()
        self.workspace = workspace
        self.section = section
        self._section_specs = [spec for spec in TABLE_REGISTRY.values() if spec.section == section]
        self.available_specs: list[TableSpec] = []
        self._groups: list[list[TableSpec]] = []
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.setAccessibleName(f"{section}: results")
        self._views = QStackedWidget()
        self.top_layout = top = build_row(self.tabs)
        top.setStretch(0, 1)
        self.setLayout(layout := build_column(top, self._views))
        layout.setContentsMargins(*PAGE_MARGINS)
        layout.setSpacing(8)
        if section is Section.BREAKDOWNS:
            # Created before the view, whose empty message depends on the columns that the bar lists.
            self.breakdown_bar = BreakdownBar(workspace)
            layout.insertWidget(0, self.breakdown_bar)
        self._table_view = ResultView(workspace, self._get_empty_message)
        self._summary_view = (
            SummaryView(workspace, self._get_empty_message) if section is Section.SUMMARY else None
        )
        for view in filter(None, (self._summary_view, self._table_view)):
            self._views.addWidget(view)
        self.result_combo = ValueComboBox("Result")
        self._caption = build_label("Show", "secondary")
        self._table_view.prepend_control(self._caption, self.result_combo)

        if section is Section.BREAKDOWNS:
            self.breakdown_bar.breakdown_added.connect(
                lambda name: self.view.show_result(self.view.spec, {"by": name})
            )
            self.view.selections_resolved.connect(
                lambda selections: self.breakdown_bar.select_breakdown(selections.get("by", ""))
            )
        if section is Section.WHY:
            self.save_assumptions_button = build_save_assumptions_button(workspace)
            top.addWidget(self.save_assumptions_button)
        if section is Section.CHECKS:
            top.addWidget(build_button("Glossary", lambda: workspace.help_requested.emit("glossary"), "link"))
        self.rates_button = build_button(
            "Prices and emission factors…", lambda: RatesDialog(self, workspace).open()
        )
        self._table_view.panel.controls_layout.addWidget(self.rates_button)
        self.balance_button = build_button("Balance settings…", lambda: BalanceDialog(self, workspace).open())
        self._table_view.panel.controls_layout.addWidget(self.balance_button)
        self.tabs.currentChanged.connect(lambda index: self.show_result(self._groups[index][0].key))
        self.result_combo.activated.connect(lambda: self.show_result(self.result_combo.value))
        workspace.displayed_run_changed.connect(self._update_tabs)
        self._update_tabs()

    @property
    def view(self) -> ResultView:
        if self._summary_view and self._views.currentWidget() is self._summary_view:
            return self._summary_view
        return self._table_view

    def show_result(self, key: str, selections: Mapping[str, str] | None = None) -> None:
        """Show the table `key`, or the first available table if the run does not have it."""
        spec = next(
            (spec for spec in self.available_specs if spec.key == key),
            next(iter(self.available_specs), None),
        )
        group = next((group for group in self._groups if spec in group), [])
        if spec:
            with QSignalBlocker(self.tabs):
                self.tabs.setCurrentIndex(self._groups.index(group))
            self.result_combo.set_options({member.key: member.title for member in group}, spec.key)
        for widget in (self._caption, self.result_combo):
            widget.setVisible(len(group) > 1)
        self.rates_button.setVisible(any(member.key in ("costs", "emissions") for member in group))
        has_data = bool(self.workspace.displayed_run and self.workspace.displayed_run.calibrations)
        self.balance_button.setVisible(has_data and any(member.combines_fuels for member in group))
        view = (
            self._summary_view if self._summary_view and spec and spec.key == "summary" else self._table_view
        )
        view.show_result(spec, selections)
        self._views.setCurrentWidget(view)

    def _get_empty_message(self) -> str:
        if not (run := self.workspace.displayed_run):
            return EMPTY_MESSAGES[self.section]
        if not run.calibrations:
            return "This copy has no household data, and none of this page's tables was saved with it."
        if run.provenance.applied_from and self.section in FIT_SECTIONS:
            return "This run applies another run's calibration. Choose that one under Runs to see its fit."
        if self.section in (Section.SEASONS, Section.SCENARIOS):
            return EMPTY_MESSAGES[self.section]
        if self.section is not Section.BREAKDOWNS:
            return "This run has no such results."
        if self.breakdown_bar.first_combo.count():
            return "Choose a column above and click Add, to see totals, shares and averages by it."
        return "The data has no column to break down by. Join a file that has one, under Data, and fit again."

    def _update_tabs(self) -> None:
        context = self.workspace.table_context
        specs = [spec for spec in self._section_specs if context and is_table_available(spec, context)]
        if specs and specs == self.available_specs:
            return
        self.available_specs = specs
        groups = group_by_tab(specs)
        self._groups = list(groups.values())
        self.tabs.setVisible(len(groups) > 1)
        with QSignalBlocker(self.tabs):
            while self.tabs.count():
                self.tabs.removeTab(0)
            for title in groups:
                self.tabs.addTab(title)
        self.show_result(self.view.spec.key if self.view.spec else "")
