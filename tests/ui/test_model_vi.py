"""The priors of the assumptions, and Model VI in one click."""

from recs_desktop import study
from recs_desktop.project.template import read_specification
from tests.models.assumption_calibration.surveys import SCHEMA, fix_other_assumptions, simulate_homes
from tests.studies import FAST_SAMPLING
from tests.ui.analyst import Analyst


def test_an_assumptions_prior_is_edited_validated_and_undone(user, tmp_path):
    analyst = Analyst(user, tmp_path)
    user.workspace.set_data(study.load(simulate_homes(100), SCHEMA))
    page = user.open_page("Priors")
    page.tabs.setCurrentIndex(list(page.fields_by_tab).index("Engineering"))
    editor = page.assumption_editor
    user.qtbot.keyClicks(editor.search, "tank temp")
    assert editor.table.texts == [["Tank temperature", "125", "3", "100", "160", "°F"]]

    analyst.type_in_cell(editor.table, 0, 2, "5,5")
    assert user.workspace.specification.assumption_priors == {"tank_temperature": {"sd": 5.5}}
    analyst.type_in_cell(editor.table, 0, 3, "130")
    assert "which exclude 125" in user.close_message_boxes()[0]
    assert editor.table.texts[0][2:4] == ["5.5", "100"]
    user.click(page.undo_button)
    assert user.workspace.specification.assumption_priors == {} and editor.table.texts[0][2] == "3"


def test_one_click_adds_model_vi_to_a_run_and_keeps_its_fits(user, tmp_path):
    workspace = user.workspace
    workspace.set_data(study.load(simulate_homes(150), SCHEMA))
    workspace.update_specification(sampling=FAST_SAMPLING, assumption_priors=fix_other_assumptions())
    user.fit_models("I")
    first_run = workspace.run
    button = user.open_page("Summary").view.calibrate_button
    user.click(button)
    user.wait_until_idle()
    assert workspace.table_context.primary_model == "VI" and not button.isVisible()
    assert workspace.runs[0] is first_run and workspace.run.get_fits("I") == first_run.get_fits("I")
    assert workspace.specification.models == ("I", "VI") and not workspace.list_changes_since(workspace.run)

    page = user.open_page("Why")
    user.wait_until_idle()
    assert page.view.panel.table.figure.start
    user.set_dialog_path(path := tmp_path / "assumptions.toml")
    user.click(page.save_assumptions_button)
    user.wait_until_idle()
    assert read_specification(path).layout.assumptions["electric_heat_shell"] < 0.9
