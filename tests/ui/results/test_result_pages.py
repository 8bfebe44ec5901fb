"""Tests of the result pages: table layout, empty states, copying and saving."""

from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from recs_desktop.project.file.archive import save_project
from recs_desktop.run import FitRecord
from recs_desktop.specification import Reporting
from recs_desktop.tables.table import Column, create_table
from recs_desktop.ui.projects.rates_dialog import RatesDialog
from recs_desktop.ui.tables.panel import TablePanel
from tests.export.runs import CONVERGENCE_WARNING, fit_base_run
from tests.studies import simulate_small_frame


@pytest.fixture
def panel(user):
    panel = TablePanel(user.workspace)
    user.qtbot.addWidget(panel)
    panel.resize(600, 400)
    panel.show()
    return panel


def build_wide_table(*notes):
    data = pd.DataFrame(np.ones((200, 20))).add_prefix("c").assign(name="Lighting")
    data.loc[7, "c0"] = 123_456_789
    columns = [Column("name", "End use"), *(Column(f"c{index}", "Total", 0) for index in range(20))]
    return create_table("Wide", data, columns, *notes)


def test_long_notes_collapse_and_expand(user, panel):
    notes = panel.notes_view
    panel.show_table(build_wide_table("A long note. " * 40))
    user.wait_until(notes.more_button.isVisible)
    assert notes.text_edit.verticalScrollBar().maximum() > 0
    user.click(notes.more_button)
    user.wait_until(lambda: notes.text_edit.verticalScrollBar().maximum() == 0)
    panel.show_table(build_wide_table("A short one."))
    assert not notes.more_button.isVisible()


def test_rows_keep_their_names_while_a_table_scrolls_sideways(user, panel):
    panel.show_table(build_wide_table())
    table_view = panel.table_view
    pinned = panel.table_view.pinned_columns
    user.qtbot.wait(1)
    assert not pinned.isVisible()
    table_view.setCurrentIndex(table_view.model().index(150, 20))
    assert pinned.isVisible()
    assert pinned.rowViewportPosition(150) == table_view.rowViewportPosition(150)
    for _ in range(15):
        user.qtbot.keyClick(table_view, Qt.Key.Key_Left)
        assert table_view.visualRect(table_view.currentIndex()).left() >= pinned.width()


def test_a_table_is_sized_for_its_own_text(panel):
    table_view = panel.table_view
    panel.show_table(
        create_table("Words", pd.DataFrame({"text": ["word " * 90] * 3}), [Column("text", "Text")])
    )
    assert table_view.rowHeight(0) > table_view.verticalHeader().defaultSectionSize()
    panel.show_table(build_wide_table())
    assert table_view.rowHeight(0) == table_view.rowHeight(100)
    assert table_view.columnWidth(1) > table_view.fontMetrics().horizontalAdvance("123,456,789")


def test_the_keyboard_switches_to_the_numbers_and_reaches_the_options_before_the_figure(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    view = user.show_result("national_chart")
    view.panel.save_button.setFocus()
    user.wait_until(view.panel.save_button.hasFocus)
    for expected in (
        user.window.get_page("Totals").result_combo,
        view.option_controls[0][1],
        view.panel.figure_view.canvas,
    ):
        user.qtbot.keyClick(QApplication.focusWidget(), Qt.Key.Key_Tab)
        assert expected.hasFocus()
    assert view.panel.figure_view.canvas.compute_current_outline()
    view.panel.figure_button.setFocus()
    user.qtbot.keyClick(view.panel.figure_button, Qt.Key.Key_Right)
    assert view.panel.table_view.isVisible()


def test_breakdowns_show_instructions_and_remove_the_displayed_one(user, survey_file, tmp_path):
    simulate_small_frame()[["y", "x1"]].to_csv(minimal_file := tmp_path / "bare.csv", index=False)
    for file, expected_text in ((minimal_file, "no column to break down by"), (survey_file, "click Add")):
        user.import_file(file)
        user.fit_models("II")
        page = user.open_page("Breakdowns")
        assert expected_text in page.view.panel.message_label.text()
    bar = page.breakdown_bar
    for name in ("TYPEHUQ", "DIVISION"):
        user.select_option(bar.first_combo, name)
        user.click(bar.add_button)
        user.wait_until_idle()
    user.select_option(page.view.option_controls[0][1], "TYPEHUQ")
    user.click(bar.remove_button)
    assert user.workspace.specification.reporting.breakdowns == (("DIVISION",),)


def test_a_run_reports_which_selected_models_it_lacks(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    user.qtbot.keyClick(user.open_page("Fit").model_boxes["III"], Qt.Key.Key_Space)
    view = user.show_result("national_table")
    assert "lacks Model III" in view.status_banner.label.text()
    user.click(view.fit_button)
    user.wait_until_idle()
    assert not view.status_banner.isVisible()


def test_a_copy_without_household_data_is_labeled(user, survey_file, tmp_path):
    user.import_file(survey_file)
    user.fit_models("II")
    save_project(user.workspace.project, copy := tmp_path / "copy.recs", household_data=False)
    user.window.document.mark_clean()
    user.window.open_files([copy])
    user.wait_until_idle()
    assert "without household data" in user.window.top_bar.details_label.text()
    assert "no household data" in user.open_page("Breakdowns").view.panel.message_label.text()


def test_long_warnings_are_elided_until_expanded(user, panel):
    warning = "Model I failed." + " Take more draws." * 30
    panel.show_table(replace(build_wide_table(), warnings=(warning,)))
    elided = panel.warning_banner.label.text()
    assert elided.startswith("Model I failed.") and elided.endswith("…") and len(elided) < len(warning) / 2
    user.click(panel.details_button)
    assert panel.warning_banner.label.text() == warning


def test_the_fit_monitor_names_a_failure_of_a_fuel_that_is_not_shown(user):
    run = fit_base_run(fuels=("Electricity", "Gas"))
    fuels = dict(run.provenance.fuels)
    fuels["Gas"] = structs.replace(
        fuels["Gas"], models={"II": FitRecord("builtin", 1.0, False, CONVERGENCE_WARNING)}
    )
    user.workspace.show_run(replace(run, provenance=structs.replace(run.provenance, fuels=fuels)))
    assert (
        user.window.get_page("Fit")
        .monitor.convergence_text.toPlainText()
        .startswith(f"✗ Gas: {CONVERGENCE_WARNING}")
    )


def test_what_is_copied_or_saved_withholds_a_group_of_one_home(user, tmp_path):
    frame = simulate_small_frame()
    frame.assign(kind=np.where(frame.index == 0, "single", np.where(frame.index % 2, "odd", "even"))).to_csv(
        file := tmp_path / "homes.csv", index=False
    )
    user.import_file(file)
    user.fit_models("II")
    user.workspace.set_reporting(Reporting((("kind",),)))
    panel = user.show_result("breakdown").panel
    is_singleton = panel.table.data.eq("single").any(axis=1)
    assert panel.table.data.loc[is_singleton, "estimate"].notna().all()
    user.set_dialog_path(saved := tmp_path / "saved.csv")
    for button in (panel.save_button, panel.copy_button):
        user.click(button)
        user.wait_until_idle()
    assert pd.read_csv(saved).loc[is_singleton, "estimate"].isna().all()
    copied = pd.read_csv(StringIO(QApplication.clipboard().text()), sep="\t").iloc[: len(is_singleton)]
    assert copied.filter(like="Total")[is_singleton].isna().all(axis=None)
    assert copied.filter(like="Total").notna().any(axis=None)


def test_a_price_entered_on_the_emissions_tab_adds_the_cost_table(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    user.show_result("emissions")
    page = user.window.get_page("Totals")
    user.click(page.rates_button)
    dialog = page.findChild(RatesDialog)
    dialog.rows[0].price_box.setValue(0.1)
    user.qtbot.keyClick(dialog, Qt.Key.Key_Return)
    user.select_option(page.result_combo, "costs")
    costs = page.view.panel.table.data.set_index("end_use").query("method == 'II'")["estimate"]
    energy = user.show_result("end_uses").panel.table.data.set_index("end_use")["estimate"]
    assert costs["x1"] == pytest.approx(0.1 * energy["x1"])
