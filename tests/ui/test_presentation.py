"""The unit system and the survey's unit, in the window and in every export."""

import shutil

import pandas as pd
import pytest
from PySide6.QtWidgets import QDialogButtonBox

import recs_desktop as recs
from recs_desktop.ui.projects.balance_dialog import BalanceDialog
from tests.southern_survey import simulate_southern_survey
from tests.studies import simulate_small_frame
from tests.ui.visible_text import iter_window_texts
from tests.visible_text import HOME_PATTERN, US_UNIT_PATTERN, find_matches, iter_export_texts

FAST_OPTIONS = {"models": "I", "chains": 2, "draws": 200}


def test_cbecs_reports_buildings(shared, user, tmp_path):
    buildings = pd.read_csv(shared / "data" / "cbecs2012_public.csv.gz", nrows=300).dropna(subset="ELBTU")
    intensities = {"Heating": buildings["HDD65"] / 500, "Cooling": buildings["CDD65"] / 200, "Home office": 9}
    columns = {label: buildings["SQFT"] * value for label, value in {**intensities, "Other": 14}.items()}
    buildings = buildings[["PUBID", "FINALWT", "PBA", "REGION", "ELBTU"]].assign(**columns)
    end_uses = [{"column": label, "label": label} for label in columns]
    fuel = {"unit": "kBtu", "bill": "ELBTU", "end_uses": end_uses}
    layout = {"weight": "FINALWT", "fuels": [fuel]}
    fitted = recs.fit(buildings, spec={"layout": layout}, by="REGION", **FAST_OPTIONS)
    user.workspace.restore_project(fitted.project)
    texts = [*iter_export_texts(fitted.run, tmp_path), *iter_window_texts(user)]
    assert "Home office" in texts
    assert "Per building (kBtu)" in texts
    assert (
        find_matches(
            HOME_PATTERN, (text.replace("Home office", "").replace("home office", "") for text in texts)
        )
        == []
    )
    assert "per_home" in pd.read_csv(tmp_path / "end_uses.csv")


def test_the_balance_settings_change_the_table_without_a_refit(user):
    fitted = recs.fit(simulate_small_frame(), **FAST_OPTIONS)
    user.workspace.restore_project(fitted.project)
    view = user.show_result("energy_balance_grid")
    user.click(user.window.stack.currentWidget().balance_button)
    dialog = user.window.findChild(BalanceDialog)
    ok_button = dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok)
    user.select_option(dialog.unit_combo, "GWh")
    user.select_option(dialog.category_tree.combos["Electricity", "x1"], "SH")
    user.qtbot.keyClicks(dialog.control_edits["Electricity"], "-36")
    user.click(ok_button)
    assert "must be above 0" in dialog.error_banner.label.text()
    dialog.control_edits["Electricity"].setText("36")
    user.click(ok_button)
    user.wait_until_idle()
    electricity = view.panel.table.data.iloc[0]
    assert electricity["total"] == pytest.approx(10)
    assert 0 < electricity["SH"] < 10
    assert user.workspace.run.calibrations is fitted.run.calibrations


def test_the_unit_system_changes_the_results_without_a_refit(user):
    fitted = recs.fit(simulate_small_frame(), **FAST_OPTIONS)
    user.workspace.restore_project(fitted.project)
    user.open_page("Data").session.edit_schema(unit_system="metric")
    user.wait_until_idle()
    run = user.workspace.run
    assert run.specification.layout.unit_system == "metric"
    assert run.calibrations is fitted.run.calibrations
    assert not user.workspace.list_changes_since(run)


def fit_proposal(directory, **options):
    proposal = recs.propose(directory)
    return recs.fit(proposal.data, spec=proposal.spec, chains=2, draws=100, **options)


def list_us_units(user, fitted, directory):
    user.workspace.restore_project(fitted.project)
    texts = [*iter_export_texts(fitted.run, directory), *iter_window_texts(user)]
    assert "Mean temperature (°C)" in texts
    return find_matches(US_UNIT_PATTERN, texts)


def test_swiss_heat_pumps_have_no_us_unit(shared, user, tmp_path):
    source = shared / "data" / "heapo"
    homes = pd.read_csv(source / "homes.csv").iloc[::12]
    reads = pd.read_csv(source / "daily.csv.gz")
    homes.to_csv(tmp_path / "homes.csv", index=False)
    reads[reads.iloc[:, 0].isin(homes.iloc[:, 0])].to_csv(tmp_path / "daily.csv", index=False)
    shutil.copy(source / "weather.csv.gz", tmp_path)
    assert list_us_units(user, fit_proposal(tmp_path, models="V"), tmp_path / "results") == []


def test_the_southern_survey_has_no_us_unit(user, tmp_path):
    simulate_southern_survey(home_count=60).write_files(tmp_path)
    scenarios = [{"name": "Warmer", "warming": 2}, {"name": "Thermostats", "add": {"winter_home": -1}}]
    fitted = fit_proposal(tmp_path, models="I,V,VI").with_scenarios(scenarios)
    assert {"District heat", "Wood", "Ambient heat"} <= set(fitted.table("energy_balance")["fuel"])
    assert set(fitted.table("scenarios")["scenario"]) == {"Warmer", "Thermostats"}
    assert "°C" in set(fitted.table("calibrated_assumptions")["unit"])
    assert list_us_units(user, fitted, tmp_path / "results") == []
