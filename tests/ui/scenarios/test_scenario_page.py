import pytest
from PySide6.QtWidgets import QDialogButtonBox

from recs_desktop.engineering.scenario_settings import load_ready_scenarios
from recs_desktop.schema.data_schema import Filter
from recs_desktop.schema.scenario import Scenario
from recs_desktop.ui.scenarios import clauses
from recs_desktop.ui.scenarios.editor import ScenarioEditor
from tests.scenario_survey import fit_survey


@pytest.fixture(scope="module")
def run():
    return fit_survey()


def get_editor(page):
    return next(editor for editor in page.findChildren(ScenarioEditor) if editor.isVisible())


def confirm_editor(user, editor):
    user.click(editor.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok))
    user.wait_until_idle()


def add_clause(user, clause_list, subject, operator, text):
    user.click(clause_list.add_button)
    row = clause_list.rows[-1]
    user.qtbot.waitUntil(row.isVisible)
    row.subject_combo.setCurrentIndex(row.subject_combo.findText(subject))
    user.select_option(row.operator_combo, operator)
    row.value_combo.setEditText(text)
    return row


def test_a_ready_scenario_is_added_edited_and_removed_without_a_fit(user, run):
    user.workspace.restore_project(run.project)
    user.window.show_page("Summary")
    page = user.open_page("Scenarios")
    assert not page.edit_button.isEnabled()
    user.trigger_action(page.add_menu, "Heat pumps for gas furnaces")
    assert page.view.panel.table.title == "Heat pumps for gas furnaces: change in energy"
    full_change = page.view.panel.table.data["change"][0]

    user.click(page.edit_button)
    editor = get_editor(page)
    editor.uptake_box.setValue(25)
    row = add_clause(user, editor.changes, "People in the home", "set", "many")
    confirm_editor(user, editor)
    assert "People in the home" in editor.error_label.text()
    user.click(row.remove_button)
    confirm_editor(user, editor)
    assert page.view.panel.table.data["change"][0] == pytest.approx(full_change / 4)

    user.click(page.edit_button)
    editor = get_editor(page)
    add_clause(user, editor.conditions, "Column zone", "is", "North")
    confirm_editor(user, editor)
    assert user.workspace.specification.reporting.scenarios[0].filters == (Filter("zone", "is", ("North",)),)
    assert full_change / 4 < page.view.panel.table.data["change"][0] < 0

    user.click(page.remove_button)
    user.wait_until_idle()
    assert page.view.panel.table is None and not page.remove_button.isEnabled()
    assert [saved_run.id for saved_run in user.workspace.saved_runs] == [run.run.provenance.id]


@pytest.mark.parametrize("system", ["us", "metric"])
def test_every_setting_survives_the_editors_rows(run, system):
    elaborate = Scenario(
        "A",
        {"floor_area": {"min": 1000.0, "max": 2000.0}, "central_cooling": 0.0, "people": 2.0},
        (Filter("zone", "is not", ("North", "East")), Filter("kwh", "is not blank")),
        set={"central_cooling": 1.0, "summer_home": 77.0},
        multiply={"floor_area": 1.1},
        assumptions={"tank_temperature": 120.0},
    )
    conditions = clauses.list_condition_subjects(run.run.calibrations["Electricity"].survey.raw_table, system)
    changes = clauses.list_change_subjects(system)
    for scenario in (*load_ready_scenarios(), elaborate):
        assert scenario == Scenario(
            scenario.name,
            **clauses.parse_conditions(clauses.iter_conditions(scenario, conditions, system), system),
            **clauses.parse_changes(list(clauses.iter_changes(scenario, changes, system)), system),
        )
