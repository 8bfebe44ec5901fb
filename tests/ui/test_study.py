"""End-to-end tests of the window, from import to export."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog

from recs_desktop.cli import main
from recs_desktop.models.priors import BETA_SD, Priors
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.ui.scripted.automation import list_result_keys
from recs_desktop.ui.tables.panel import TablePanel
from tests.studies import simulate_small_frame

Key = Qt.Key
CONTROL = Qt.KeyboardModifier.ControlModifier


def type_prior(user, row, column, text):
    table = user.open_page("Priors").table
    table.setCurrentIndex(table.prior_model.index(row, column))
    user.qtbot.keyClick(table, Key.Key_F2)
    editor = table.indexWidget(table.currentIndex())
    editor.selectAll()
    user.qtbot.keyClicks(editor, text)
    user.qtbot.keyClick(editor, Key.Key_Return)
    user.qtbot.wait(1)


def paste_priors(user, table, text, row=0, column=1):
    QApplication.clipboard().setText(text)
    table.setCurrentIndex(table.prior_model.index(row, column))
    user.qtbot.keyClick(table, Key.Key_V, CONTROL)


def read_displayed_priors(table):
    return [
        [float(table.prior_model.index(row, column).data()) for column in (1, 2)]
        for row in range(table.prior_model.rowCount())
    ]


def test_from_import_through_an_edited_prior_to_every_tab_and_the_export(user, survey_file, tmp_path):
    user.import_file(survey_file)
    assert "Fit the models" in user.open_page("Totals").view.panel.message_label.text()
    type_prior(user, 0, 1, "0.4")
    type_prior(user, 0, 2, "0.001")
    page = user.fit_models("I", "II")
    assert page.monitor.convergence_text.toPlainText().count("converged:") == 2
    assert user.window.navigation.current_key == "Summary"

    frame = pd.read_csv(survey_file)
    fit = user.workspace.table_context.fit
    estimates = frame.filter(regex=r"^x\d").to_numpy()
    draws = [
        (frame["NWEIGHT"] * frame["y"] / (estimates @ beta)) @ (estimates * beta)
        for beta in fit.pooled_draws["beta"][::8]
    ]
    table_view = user.show_result("national_table").panel.table_view.model()
    displayed_totals = [float(table_view.index(row, 1).data().replace(",", "")) for row in range(5)]
    np.testing.assert_allclose(displayed_totals, np.mean(draws, axis=0) / 1e9, rtol=0.03)
    beta = user.show_result("beta").panel.table.data.query("parameter == 'beta[1]'")
    assert beta["series"].tolist() == ["Prior", "Model II"]
    np.testing.assert_allclose(beta["mean"], 0.4, atol=0.002)
    correlations = user.show_result("correlations").panel.table.data
    assert correlations.loc[3, "x5"] == pytest.approx(np.corrcoef(fit.pooled_draws["beta"][:, 3:].T)[0, 1])
    billed = user.show_result("replicated_total").panel.table.figure.vertical[0]
    assert billed.value == pytest.approx(frame["NWEIGHT"] @ frame["y"])
    for key in list_result_keys(user.window):
        if user.window.get_result_page_name(key) != Section.CHECKS:
            assert len(user.show_result(key).panel.table.data), key

    user.set_dialog_path(tmp_path / "window")
    user.trigger_action(user.window.menus.export_menu, "Include all tables")
    user.trigger_action(user.window.menus.export_menu, "Tables and figures")
    (spec := tmp_path / "same.toml").write_text("[priors.Electricity.end_uses.x1]\nmean = 0.4\nsd = 0.001\n")
    arguments = [
        "run",
        survey_file,
        "--models",
        "I,II",
        "--spec",
        spec,
        "--no-figures",
        "--out",
        tmp_path / "command",
    ]
    assert main(list(map(str, arguments))) == 0
    for name in ("national.csv", "parameters.csv"):
        assert (tmp_path / "window" / name).read_bytes() == (tmp_path / "command" / name).read_bytes()
    assert (tmp_path / "window" / "figures" / "beta.pdf").is_file()
    user.set_dialog_path(tmp_path / "book.xlsx")
    user.trigger_action(user.window.menus.export_menu, "Workbook")
    cells = [
        value
        for row in openpyxl.load_workbook(tmp_path / "book.xlsx")["Totals side by side"].values
        for value in row
    ]
    assert any(
        value == pytest.approx(displayed_totals[0], abs=0.06) for value in cells if isinstance(value, float)
    )


def test_the_example_takes_one_click_and_is_labeled_as_simulated(user):
    user.click(user.window.start_page.example_button)
    user.wait_until_idle()
    assert "5,686 homes, 25 end uses" in user.window.top_bar.details_label.text()
    assert "simulated" in user.window.top_bar.details_label.text()
    assert user.window.top_bar.fit_button.isEnabled()


def test_a_dropped_bad_file_gets_one_message_and_changes_nothing(user, survey_file, tmp_path):
    user.import_file(survey_file)
    user.fit_models("II")
    before = (user.workspace.data, user.workspace.run)
    simulate_small_frame().assign(x3=-1.0).to_csv(bad := tmp_path / "bad.csv", index=False)
    user.drop_files(bad)
    (message,) = user.close_message_boxes()
    assert "bad.csv, row 2, column x3" in message
    assert (user.workspace.data, user.workspace.run) == before


def test_a_dropped_public_file_gives_the_full_study(user, shared, stan):
    user.drop_files(shared / "data" / "recs2015_mountain.csv.gz")
    run = user.workspace.run
    view = user.show_result("national_table")
    assert run.converged
    assert {name: list(fuel.models) for name, fuel in run.provenance.fuels.items()} == {
        name: ["I", "II", "IV"] for name in ("Electricity", "Natural gas", "Propane")
    }
    total_row = view.panel.table.data.iloc[-1]
    assert list(view.panel.table.data)[2] == "IV_estimate"
    assert total_row["IV_estimate"] == pytest.approx(80.16e9, rel=1e-4)
    assert view.panel.table.data["official_estimate"][0] == pytest.approx(8.0e9, rel=0.01)
    top_bar = user.window.top_bar
    collapsed_text = top_bar.details_label.text()
    assert "not EIA's" in collapsed_text
    user.click(top_bar.notes_button)
    assert all(note in top_bar.details_label.text() for note in user.workspace.dataset_notes)
    assert len(top_bar.details_label.text()) > len(collapsed_text)

    user.open_page("Priors").set_priors(Priors().replace_value(BETA_SD, 0.1, "x1"))
    user.wait_until_idle()
    assert "preview" in user.show_result("national_table").status_banner.label.text()
    assert user.workspace.table_context.primary_model == "IV"


def test_priors_are_pasted_atomically_and_can_be_undone(user, survey_file):
    user.import_file(survey_file)
    page = user.open_page("Priors")
    table = page.table
    defaults = read_displayed_priors(page.table)
    paste_priors(user, table, "Mean\tSd\r\n0,8\t0,1\r\n1.2\t0.3\r\n", row=1)
    assert read_displayed_priors(table)[:4] == [[1, 0.25], [0.8, 0.1], [1.2, 0.3], [1, 0.25]]
    pasted = read_displayed_priors(table)
    for text, expected_message in (
        ("2\t0.5\n2\t0", "above 0"),
        ("2\n2\nmany", "not a number"),
        ("1,250", "thousands"),
        ("1\n" * 6, "past the table"),
    ):
        paste_priors(user, table, text)
        assert expected_message in user.close_message_boxes()[0]
    type_prior(user, 0, 2, "0")
    assert "Prior sd of x1 is 0" in user.close_message_boxes()[0]
    assert read_displayed_priors(table) == pasted
    paste_priors(user, table, "X5\t3\t2")
    assert read_displayed_priors(table)[4] == [3, 2]
    user.trigger_action(page.presets_menu, "Wide unknown")
    assert read_displayed_priors(table) == [*defaults[:4], [5, 5]]
    user.click(page.reset_button)
    assert read_displayed_priors(table) == defaults
    for _ in range(3):
        user.click(page.undo_button)
    assert read_displayed_priors(table) == pasted


def test_rapid_edits_end_on_the_last_and_stale_results_are_marked(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    page = user.open_page("Priors")
    page.implications.view_combo.setCurrentIndex(2)
    view = page.implications.preview_view
    user.wait_until_idle()

    def check_current_or_marked(mean):
        if view.panel.table is not None and "Out of date" not in view.status_banner.label.text():
            assert view.panel.table.data["mean"].iloc[[0, 5]].tolist() == pytest.approx([mean] * 2, abs=0.002)
        return user.workspace.tasks.is_idle

    for step, mean in enumerate([0.5, 0.6, 0.7, 0.8, 0.9, 1.3]):
        paste_priors(user, page.table, f"{mean}\t0.001")
        for _ in range(step * 8):
            check_current_or_marked(mean)
            user.qtbot.wait(5)
    user.wait_until(lambda: check_current_or_marked(1.3))
    assert "preview" in view.status_banner.label.text()
    preview = view.panel.table.data
    user.trigger_action(user.window.menus.export_menu, "Workbook")
    assert "preview" in user.close_message_boxes()[0]
    user.click(view.fit_button)
    user.wait_until_idle()
    assert len(user.workspace.runs) == 2
    user.open_page("Priors")
    user.wait_until_idle()
    assert not view.status_banner.isVisible()
    pd.testing.assert_frame_equal(view.panel.table.data, preview)


def test_clicks_lead_to_the_pair_plot_a_checks_plot_and_one_home(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    user.show_result("correlations").panel.figure_view.cell_activated.emit(3, "x2")
    view = user.window.get_page("Model checks").view
    user.wait_until_idle()
    assert (view.spec.key, view.selections["first"], view.selections["second"]) == (
        "pair",
        "beta[2]",
        "beta[4]",
    )

    table_view = user.show_result("checklist").panel.table_view
    link = view.panel.table.data["link"][2]
    position = table_view.visualRect(table_view.model().index(2, 0)).center()
    user.qtbot.mouseClick(table_view.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert view.spec.key == link

    home = pd.read_csv(survey_file).iloc[int(user.show_result("residuals").panel.table.data["row"][7])]
    view.panel.figure_view.cell_activated.emit(7, "")
    home_table = view.findChild(QDialog).findChild(TablePanel).table
    assert f"DOEID {home['DOEID']:.0f}" in home_table.title
    assert home_table.data["Reconciled"].iloc[-1] == pytest.approx(home["y"])


def test_runs_are_compared_by_prediction_only_on_the_same_homes(user, survey_file, tmp_path):
    user.import_file(survey_file)
    user.fit_models("II")
    paste_priors(user, user.open_page("Priors").table, "3\t0.01")
    user.fit_models("II")
    tables = user.open_page("Runs").tables
    tables.tabs.setCurrentIndex(3)
    user.wait_until_idle()
    assert tables.panel.table.data["model"].tolist() == ["Run 1: II", "Run 2: II"]
    simulate_small_frame(200).to_csv(other := tmp_path / "other.csv", index=False)
    user.import_file(other)
    user.fit_models("II")
    user.open_page("Runs")
    user.wait_until_idle()
    assert tables.panel.table is None
    assert "homes" in tables.panel.message_label.text()


def test_results_are_marked_once_the_data_changes(user, survey_file, tmp_path):
    user.import_file(survey_file)
    user.fit_models("II")
    simulate_small_frame(seed=2).to_csv(other := tmp_path / "other.csv", index=False)
    user.import_file(other)
    assert "Out of date: the data" in user.show_result("national_table").status_banner.label.text()
    user.import_file(survey_file)
    assert not user.show_result("national_table").status_banner.isVisible()


@pytest.mark.parametrize("action", ["cancel", "close"])
def test_a_long_fit_shows_its_chains_and_stops_on_cancel_or_close(user, survey_file, action):
    user.import_file(survey_file)
    user.open_page("Fit").spin_boxes["draws"].setValue(50_000)
    monitor = user.fit_models("II", wait=False).monitor
    task = user.workspace.tasks.active["fit"]
    user.wait_until(lambda: monitor.chain_bars[3].value() > 1)
    assert len(monitor.trace_plot.listDataItems()) == 4
    if action == "cancel":
        user.click(monitor.cancel_button)
    else:
        user.close_without_saving()
        assert task.isFinished()
    user.wait_until_idle()
    assert task.latest_update.fraction < 0.9
    assert not user.workspace.runs


def test_tables_sort_and_copy_and_labels_stay_text(user, tmp_path):
    frame = simulate_small_frame().assign(
        kind=lambda frame: np.where(frame["TYPEHUQ"] == 2, "=1+1", "<b>x</b>")
    )
    frame.to_csv(file := tmp_path / "homes.csv", index=False)
    user.import_file(file)
    user.fit_models("II")
    bar = user.open_page("Breakdowns").breakdown_bar
    user.select_option(bar.first_combo, "kind")
    user.click(bar.add_button)
    user.wait_until_idle()
    table_view = user.show_result("breakdown_table").panel.table_view
    table_view.setCurrentIndex(table_view.model().index(0, 3))
    user.qtbot.keyClick(table_view, Key.Key_Space)
    assert table_view.model().index(0, 0).data() in ("=1+1", "<b>x</b>")
    user.qtbot.keyClick(table_view, Key.Key_C, CONTROL)
    user.wait_until_idle()
    copied = QApplication.clipboard().mimeData()
    rows = [line.split("\t") for line in copied.text().splitlines()[1:13]]
    assert {row[0] for row in rows} == {"'=1+1", "<b>x</b>"}
    assert (np.diff([float(row[3]) for row in rows]) >= 0).all()
    assert "<b>x" not in copied.html()
    bar.min_cases_box.setValue(1000)
    user.wait_until_idle()
    assert set(user.show_result("breakdown").panel.table.data["flag"]) == {"Q"}
