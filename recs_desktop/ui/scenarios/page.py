"""The Scenarios page: the results of the run's scenarios, and the buttons that add and edit them."""

from collections.abc import Mapping
from functools import partial
from itertools import count

from msgspec.structs import replace
from PySide6.QtWidgets import QMenu

from recs_desktop.engineering.scenario_settings import load_ready_scenarios
from recs_desktop.reporting.results.scenarios.evaluation import supports_scenarios, validate_scenarios
from recs_desktop.reporting.results.scenarios.tables import CHART_KEY, SCENARIO
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.schema.scenario import MAX_SCENARIOS, Scenario
from recs_desktop.ui.data.controls import remove_item, replace_item
from recs_desktop.ui.results.page import ResultPage
from recs_desktop.ui.scenarios.editor import ScenarioEditor
from recs_desktop.ui.widgets import build_button
from recs_desktop.ui.workspace import Workspace


class ScenarioPage(ResultPage):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, Section.SCENARIOS)
        self._displayed_name = ""
        self.add_menu = QMenu(self)
        for scenario in load_ready_scenarios():
            self.add_menu.addAction(scenario.name, partial(self._add_ready_scenario, scenario))
        self.add_menu.addSeparator()
        self.add_menu.addAction("Your own…", self._create_scenario)
        self.add_button = build_button("Add a scenario", role="primary")
        self.add_button.setMenu(self.add_menu)
        self.edit_button = build_button("Edit…", self._edit_scenario)
        self.remove_button = build_button("Remove", self._remove_scenario)
        self.top_layout.addStretch()
        for button in (self.add_button, self.edit_button, self.remove_button):
            self.top_layout.addWidget(button)
        self.view.selections_resolved.connect(self._handle_selections)
        workspace.displayed_run_changed.connect(self._update_buttons)
        self._update_buttons()

    @property
    def _scenarios(self) -> tuple[Scenario, ...]:
        return self.workspace.reporting.scenarios

    @property
    def _displayed_index(self) -> int:
        """The index of the scenario in the chart, or -1 if no chart is shown."""
        names = [scenario.name for scenario in self._scenarios]
        return names.index(self._displayed_name) if self._displayed_name in names else -1

    def _get_empty_message(self) -> str:
        run = self.workspace.displayed_run
        if not (run and supports_scenarios(run)):
            return super()._get_empty_message()
        return (
            "What would heat pumps, insulation or a warmer climate change?\n"
            "Click Add a scenario. It needs no new fit."
        )

    def _handle_selections(self, selections: Mapping[str, str]) -> None:
        self._displayed_name = selections.get(SCENARIO.key, "")
        self._update_buttons()

    def _update_buttons(self) -> None:
        run = self.workspace.displayed_run
        is_editable = bool(run and supports_scenarios(run))
        self.add_button.setEnabled(is_editable and len(self._scenarios) < MAX_SCENARIOS)
        for button in (self.edit_button, self.remove_button):
            button.setEnabled(is_editable and self._displayed_index >= 0)

    def _find_free_name(self, name: str) -> str:
        used_names = {scenario.name.casefold() for scenario in self._scenarios}
        candidates = (name if number == 1 else f"{name} {number}" for number in count(1))
        return next(candidate for candidate in candidates if candidate.casefold() not in used_names)

    def _set_scenarios(self, scenarios: tuple[Scenario, ...]) -> None:
        self.workspace.set_reporting(replace(self.workspace.reporting, scenarios=scenarios))

    def _store_scenario(self, index: int, scenario: Scenario) -> None:
        """Validate `scenario`, store it at `index`, which may be the end, and show its chart."""
        context = self.workspace.table_context
        assert context
        scenarios = replace_item(self._scenarios, index, scenario)
        validate_scenarios(scenarios, context.dataset, context.run.specification.layout)
        self._set_scenarios(scenarios)
        self.show_result(CHART_KEY, {SCENARIO.key: scenario.name})

    def _add_ready_scenario(self, scenario: Scenario) -> None:
        self._store_scenario(
            len(self._scenarios), replace(scenario, name=self._find_free_name(scenario.name))
        )

    def _open_editor(self, index: int, scenario: Scenario) -> None:
        if context := self.workspace.table_context:
            apply = partial(self._store_scenario, index)
            ScenarioEditor(self, scenario, context.dataset.raw_table, context.unit_system, apply).open()

    def _create_scenario(self) -> None:
        self._open_editor(len(self._scenarios), Scenario(self._find_free_name("Scenario")))

    def _edit_scenario(self) -> None:
        self._open_editor(self._displayed_index, self._scenarios[self._displayed_index])

    def _remove_scenario(self) -> None:
        self._set_scenarios(remove_item(self._scenarios, self._displayed_index))
