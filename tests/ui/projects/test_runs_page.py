import gc
import weakref

import pytest
from PySide6.QtCore import Qt

from recs_desktop.project.file.archive import open_project
from recs_desktop.ui.bars import TopBar
from recs_desktop.ui.projects.run_tables import TABS
from tests.studies import simulate_small_frame


@pytest.fixture
def page(user, survey_file):
    """The Runs page with two runs. The second has a different prior."""
    user.import_file(survey_file)
    assert user.open_page("Runs").empty_label.isVisible()
    user.fit_models("II")
    priors = user.open_page("Priors").table.prior_model
    assert priors.setData(priors.index(0, 1), "0.3")
    user.fit_models("I", "II")
    return user.open_page("Runs")


def open_tab(user, page, title):
    bar = page.tables.tabs
    user.qtbot.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(TABS.index(title)).center())
    user.wait_until_idle()
    return page.tables.panel.table


def test_names_and_notes_are_saved_without_pressing_enter(user, page, tmp_path):
    user.qtbot.keyClick(page.run_list, Qt.Key.Key_Down)
    page.name_edit.setFocus()
    page.name_edit.selectAll()
    user.qtbot.keyClicks(page.name_edit, "The <b>paper's priors")
    user.qtbot.keyClicks(page.note_edit, "As registered. ")
    assert page.run_list.currentItem().text().startswith("The <b>paper's priors\n")
    user.set_dialog_path(tmp_path / "p.recs")
    user.trigger_action(user.window.menus.file_menu, "Save as")
    runs = open_project(tmp_path / "p.recs").runs
    assert [(saved_run.name, saved_run.note) for saved_run in runs] == [
        ("The <b>paper's priors", "As registered. "),
        ("Run 2", ""),
    ]
    user.qtbot.keyClick(page.run_list, Qt.Key.Key_Up)
    assert (page.name_edit.text(), page.note_edit.toPlainText()) == ("Run 2", "")


def test_any_two_runs_compare(user, page):
    assert open_tab(user, page, "What differed").data.to_numpy().tolist() == [
        ["Models", "II", "I, II"],
        ["Prior mean of x1 (Electricity)", "1", "0.3"],
    ]
    assert open_tab(user, page, "What moved").data.set_index("label").loc["x1", "change"] < 0
    user.fit_models("I", "II")
    user.open_page("Runs")
    assert open_tab(user, page, "What differed").data.empty
    user.select_option(page.tables.comparison_combo, user.workspace.saved_runs[0].id)
    assert page.tables.panel.table.title == "What differs between Run 1 and Run 3"


def test_an_earlier_run_is_shown_verified_and_its_settings_restored(user, page):
    user.qtbot.keyClick(page.run_list, Qt.Key.Key_Down)
    user.click(page.verify_button)
    user.wait_until_idle()
    assert page.tables.panel.title_label.text() == "A new fit agrees exactly"
    assert len(user.workspace.runs) == 2
    user.click(page.show_button)
    assert user.workspace.displayed_run is user.workspace.runs[0]
    assert "Out of date" in user.show_result("national_table").status_banner.label.text()
    user.click(user.open_page("Runs").restore_button)
    user.wait_until_idle()
    assert user.open_page("Priors").table.prior_model.index(0, 1).data() == "1"
    assert not user.open_page("Fit").model_boxes["I"].isChecked()
    assert not user.show_result("national_table").status_banner.isVisible()


def test_a_deleted_run_is_freed_from_memory(user, page):
    for name in user.window.page_names:
        user.open_page(name)
        user.wait_until_idle()
    open_tab(user, page, "What moved")
    user.click(page.verify_button)
    user.wait_until_idle()
    fit = weakref.ref(user.workspace.run.calibrations["Electricity"].fits["II"])
    user.click(page.delete_button)
    user.answer_question("Cancel")
    assert page.run_list.count() == 2
    page.run_list.setFocus()
    user.qtbot.keyClick(page.run_list, Qt.Key.Key_Delete)
    assert "Run 2" in user.answer_question("Delete")
    user.wait_until_idle()
    gc.collect()
    assert fit() is None
    assert page.name_edit.text() == "Run 1"
    user.click(page.delete_button)
    user.answer_question("Delete")
    assert page.empty_label.isVisible()


def test_a_locked_specification_is_followed_departed_from_and_restored(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    page = user.open_page("Runs")
    user.click(page.lock_bar.lock_button)
    user.answer_question("Lock")
    assert "not pre-registered" in page.lock_status_label.text()
    user.fit_models("I")
    assert "Models is I, not II" in user.open_page("Runs").lock_status_label.text()
    user.click(page.lock_bar.restore_button)
    user.wait_until_idle()
    user.trigger_action(user.window.menus.study_menu, "Fit")
    assert user.open_page("Runs").lock_status_label.text().startswith("This run followed")


def test_applying_offers_a_correction_and_the_header_names_the_new_file(user, tmp_path):
    simulate_small_frame().to_csv(tmp_path / "fitted.csv", index=False)
    other = simulate_small_frame(home_count=120, seed=2).drop(columns="y")
    other.assign(x1=other["x1"] * 1000).to_csv(tmp_path / "other.csv", index=False)
    user.import_file(tmp_path / "fitted.csv")
    user.fit_models("I")
    user.set_dialog_path(tmp_path / "other.csv")
    user.click(user.open_page("Runs").apply_button)
    user.wait_until_idle()
    question = user.answer_question("Correct and apply")
    assert "x1 will be divided by 1,000" in question and "--spec" not in question and "[[" not in question
    user.wait_until_idle()
    header = user.window.findChild(TopBar)
    assert header.name_label.text() == "other.csv" and header.details_label.text().startswith("120 homes")
    assert user.workspace.table_context.dataset.estimates[:, 0] == pytest.approx(other["x1"].to_numpy())
    user.workspace.show_run(user.workspace.runs[0])
    assert header.name_label.text() == "fitted.csv"
