"""Tests of the Summary page and of the quality rating's widgets."""

import time

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtWidgets import QWidget

from recs_desktop.inference import workers
from recs_desktop.inference.engines import fit_model
from recs_desktop.models.priors import BETA_MEAN, BETA_SD
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.tables.quality_rating import RATING_LABELS, QualityRating, RatingReason
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.tables.quality_rating import RatingCard
from recs_desktop.ui.widgets import build_column


def get_summary_view(user):
    assert user.window.navigation.current_key == "Summary"
    return user.window.stack.currentWidget().view


def test_two_clicks_give_the_examples_summary_and_a_third_its_truth(user, monkeypatch):
    displayed_tables = []
    original_show_table = TablePanel.show_table
    monkeypatch.setattr(
        TablePanel,
        "show_table",
        lambda panel, table: (displayed_tables.append(table), original_show_table(panel, table)),
    )
    for button in (user.window.start_page.example_button, user.window.top_bar.fit_button):
        user.click(button)
        user.wait_until_idle()
    view = get_summary_view(user)
    panel = view.panel
    assert view.primary_model_combo.value == "IV"
    assert len([table for table in displayed_tables if table.rating]) == 1, (
        "an earlier model's answer was shown first"
    )
    assert panel.findings_label.text().count("<p>") == 3
    assert panel.rating_card.level_label.text().lower().endswith(RATING_LABELS[panel.table.rating.level])
    assert not any(
        bar.isVisible()
        for bar in (
            *panel.figure_view.canvas.scroll_bars,
            panel.rating_card.reasons_browser.verticalScrollBar(),
        )
    )
    assert "truth" not in panel.table.data
    user.qtbot.keyClick(panel.truth_box, Qt.Key.Key_Space)
    assert panel.figure_view.canvas.chart.figure.truth


def test_the_primary_model_changes_without_a_refit_and_the_totals_follow(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("I", "II")
    view = get_summary_view(user)
    fits = user.workspace.table_context.fits
    assert not view.panel.truth_box.isVisible()
    user.select_option(view.primary_model_combo, "I")
    assert all(user.workspace.table_context.fits[name] is fits[name] for name in fits)
    bars = view.panel.table.data.set_index("end_use")["estimate"]
    first = (
        user.show_result("national").panel.table.data.query("method == 'I'").set_index("end_use")["estimate"]
    )
    np.testing.assert_allclose(bars, first[bars.index])
    assert "Model I," in user.show_result("end_uses").panel.table.notes[0]


def test_the_totals_open_on_the_primary_model_with_shares_and_use_per_home(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    view = user.open_page("Totals").view
    user.wait_until_idle()
    table = view.panel.table
    homes = pd.read_csv(survey_file)
    total_row, *uses = table.data.itertuples()
    assert table.title.endswith("survey totals")
    assert total_row.per_home == pytest.approx(np.average(homes["y"], weights=homes["NWEIGHT"]))
    assert sum(use.share for use in uses) == pytest.approx(1)
    assert [use.estimate for use in uses] == sorted((use.estimate for use in uses), reverse=True)


def test_a_prior_far_from_the_data_fails_the_checks_on_the_summary_and_beside_every_table(user, survey_file):
    user.import_file(survey_file)
    conflicting_priors = user.workspace.priors.replace_value(BETA_MEAN, 5, "x1").replace_value(
        BETA_SD, 0.02, "x1"
    )
    user.open_page("Priors").set_priors(conflicting_priors)
    user.fit_models("II")
    card = get_summary_view(user).panel.rating_card
    reason = card.rating.reasons[0]
    assert "Checks failed" in card.level_label.text()
    assert reason.remedy in card.reasons_browser.toPlainText()
    card.reasons_browser.anchorClicked.emit(QUrl(reason.link))
    assert user.window.stack.currentWidget().view.spec.key == reason.link
    for key in ("end_uses", "beta"):
        panel = user.show_result(key).panel
        assert "Checks failed" in panel.rating_badge.text()
        assert "Do not use" in panel.warning_banner.label.text()
    user.click(panel.rating_badge)
    assert reason.text in panel.warning_banner.label.text()


def test_a_result_page_opened_during_a_fit_stays_current(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II", wait=False)
    user.open_page("Intervals")
    user.wait_until_idle()
    assert user.window.navigation.current_key == "Intervals"


@pytest.mark.parametrize("width", [240, 430])
@pytest.mark.parametrize("level", ["sound", "unsound"])
def test_a_rating_card_with_enough_space_clips_none_of_its_text(user, level, width):
    reasons = (
        () if level == "sound" else (RatingReason(level, "A step", "A finding. " * 12, "A remedy. " * 8),)
    )
    user.qtbot.addWidget(container := QWidget())
    container.setLayout(layout := build_column(card := RatingCard("verdict"), None))
    layout.setStretch(0, 1)
    container.resize(width, 700)
    container.show()
    card.show_rating(QualityRating(level, reasons))
    user.qtbot.wait(20)
    assert card.meaning_label.height() >= card.meaning_label.heightForWidth(card.meaning_label.width())
    assert 0 <= card.reasons_browser.height() - card.reasons_browser.document().size().height() < 10


def test_the_main_fuels_summary_is_shown_while_another_fuel_is_fitted(user, survey_file, monkeypatch):
    def fit_or_wait_for_cancel(model, settings, progress):
        while (model.name, model.dataset.fuel.name) == ("IV", "Natural gas"):
            progress.raise_if_cancelled()
            time.sleep(0.01)
        return fit_model(model, settings, progress)

    monkeypatch.setattr(workers, "MAX_WORKER_COUNT", 0)
    monkeypatch.setattr(workers, "fit_model", fit_or_wait_for_cancel)
    end_uses = tuple(EndUse(f"x{number}", f"End use {number}") for number in range(1, 6))
    fuels = tuple(Fuel(name, "kWh", "y", end_uses) for name in ("Electricity", "Natural gas"))
    workspace = user.workspace
    workspace.open_data(survey_file, DataSchema(weight="NWEIGHT", fuels=fuels))
    user.wait_until_idle()
    user.fit_models("II", "IV", wait=False)
    user.wait_until(lambda: user.window.navigation.current_key == "Summary")
    view = get_summary_view(user)
    user.wait_until(lambda: view.panel.table)
    assert view.primary_model_combo.value == "IV" and "fit" in workspace.tasks.active

    workspace.select_fuel("Natural gas")
    user.wait_until(lambda: "waits for the primary model" in view.panel.message_label.text())
    assert not view.panel.table
    workspace.tasks.cancel("fit")
    user.wait_until_idle()
    assert view.primary_model_combo.isHidden() and workspace.unfitted_models == ["IV"]
    assert workspace.run.provenance.fuels["Natural gas"].headline == "II"
    save_project(workspace.project, path := survey_file.with_suffix(".recs"))
    assert [list(fuel.fits) for fuel in open_project(path).latest_run.calibrations.values()] == [
        ["II", "IV"],
        ["II"],
    ]
