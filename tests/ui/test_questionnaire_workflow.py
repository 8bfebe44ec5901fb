"""Fuels, questions, dropped files and undo on the Data page, with simulated homes."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QApplication, QMenu

from recs_desktop.models.priors import BETA_MEAN, Priors
from recs_desktop.ui.billing.tab import BillsTab
from recs_desktop.ui.data.end_uses.assumptions_tab import AssumptionsTab
from recs_desktop.ui.data.end_uses.fuel_tab import FuelTab
from recs_desktop.ui.data.end_uses.questions_tab import QuestionsTab
from recs_desktop.ui.data.end_uses.response_codes import MEANING_COLUMN
from recs_desktop.ui.data.files_tab import FilesTab
from recs_desktop.ui.data.missing_tab import MissingTab
from recs_desktop.ui.data.sample_tab import SampleTab
from tests.ui.analyst import Analyst

HOME_COUNT = 30
UNDO = QKeySequence.StandardKey.Undo
REDO = QKeySequence.StandardKey.Redo


def simulate_homes():
    rng = np.random.default_rng(1)
    has_gas = np.arange(HOME_COUNT) % 5 > 0
    therms = np.resize([1300, 650], HOME_COUNT) * rng.uniform(0.8, 1.2, HOME_COUNT)
    return pd.DataFrame(
        {
            "home": [f"house{index}" for index in range(HOME_COUNT)],
            "state": np.resize(["MN", "NC"], HOME_COUNT),
            "sqft": rng.uniform(1200, 2600, HOME_COUNT).round(),
            "heating_fuel": np.where(has_gas, "natural gas", "electricity"),
            "yearly_power": rng.uniform(8000, 12000, HOME_COUNT).round() + 12000 * ~has_gas,
            "yearly_gas": np.where(has_gas, therms.round(), np.nan),
            "factor": rng.uniform(50, 90, HOME_COUNT).round(),
        }
    )


def simulate_bills(*fuels):
    totals = simulate_homes().set_index("home")
    columns = {"electricity": ("kWh", "yearly_power"), "natural gas": ("therms", "yearly_gas")}
    rows = [
        (home, fuel, columns[fuel][0], start, end, round(total * (end - start).days / 365, 2))
        for fuel in fuels
        for home, total in totals[columns[fuel][1]].dropna().items()
        for start, end in pairwise(pd.date_range("2021-01-01", periods=13, freq="MS"))
    ]
    return pd.DataFrame(rows, columns=["home", "fuel", "unit", "start", "end", "amount"])


def simulate_weather():
    dates = pd.date_range("2021-01-01", "2021-12-31")
    temperatures = 52 - 25 * np.cos(2 * np.pi * (dates.day_of_year - 20) / 365)
    return pd.DataFrame({"date": dates, "tavg_f": np.round(temperatures, 1)})


@pytest.fixture
def analyst(user, tmp_path):
    return Analyst(user, tmp_path)


def select_estimate_source(analyst, estimate_source):
    tab = analyst.page.show_tab(FuelTab)
    analyst.user.select_option(tab.estimates.estimate_source, estimate_source)
    analyst.wait()
    return tab


def open_annual_survey(analyst, homes, estimate_source="engineering"):
    """Open `homes` with electricity as their only fuel."""
    analyst.open_file(homes.drop(columns="yearly_gas", errors="ignore"))
    return select_estimate_source(analyst, estimate_source)


def drop_file(analyst, frame, name):
    frame.to_csv(path := analyst.directory / name, index=False)
    analyst.user.drop_files(path)


def press_keys(analyst, key):
    window = analyst.user.window
    window.activateWindow()
    analyst.qtbot.waitUntil(window.isActiveWindow)
    analyst.qtbot.keySequence(QApplication.focusWidget() or window, QKeySequence(key))
    analyst.wait()


def select_question(analyst, name):
    tab = analyst.page.show_tab(QuestionsTab)
    tab.table.setCurrentCell(tab.names.index(name), 0)
    return tab


@pytest.mark.parametrize("estimate_source", ["engineering", "ownership"])
def test_a_fuel_named_natural_gas_gets_gas_end_uses_from_dated_bills(analyst, estimate_source):
    homes = simulate_homes()
    analyst.open_file(homes.drop(columns=["yearly_power", "yearly_gas"]))
    analyst.stage_file(simulate_bills("electricity", "natural gas"), "bills.csv")
    analyst.click(analyst.page.show_tab(BillsTab).bills.choose_button)
    tab = analyst.page.show_tab(FuelTab)
    analyst.user.select_option(tab.fuels, "1")
    select_estimate_source(analyst, estimate_source)

    assert not analyst.page.session.load_result.failure
    gas = analyst.workspace.data.datasets[1]
    assert (gas.fuel.unit, gas.fuel.labels[:2]) == ("therms", ["Space heating", "Water heating"])
    assert "Lighting" not in gas.fuel.labels
    np.testing.assert_allclose(gas.annual_bills, homes["yearly_gas"].fillna(0), rtol=0.005)


def test_a_fuel_named_natural_gas_gets_gas_end_uses_from_annual_bills(analyst):
    tab = open_annual_survey(analyst, simulate_homes().rename(columns={"yearly_gas": "q7 (ccf)"}))
    analyst.user.select_option(tab.fuels, "1")
    analyst.click(tab.remove_button)
    analyst.click(tab.add_button)
    analyst.type_text(tab.name, "Natural gas")
    analyst.type_text(tab.bill, "q7 (ccf)")
    assert not analyst.page.session.load_result.failure
    fuel = analyst.workspace.data.datasets[1].fuel
    assert (len(fuel.end_uses), fuel.unit, fuel.btu_per_unit) == (7, "ccf", 103_700)


def test_uecs_follow_a_change_of_unit(analyst):
    homes = simulate_homes()
    tab = open_annual_survey(analyst, homes.assign(yearly_power=homes["yearly_power"] / 1000), "ownership")
    analyst.type_text(tab.unit, "MWh")
    fuel = analyst.workspace.dataset.fuel
    assert fuel.end_uses[fuel.labels.index("Refrigerators")].typical.amount == pytest.approx(0.845)


def test_celsius_degree_days_are_converted_and_the_conversion_is_shown(analyst):
    homes = simulate_homes().drop(columns="state")
    open_annual_survey(analyst, homes.assign(hdd18=3000.0), "ownership")
    tab = select_question(analyst, "heating_degree_days")
    analyst.page.session.edit_schema(unit_system="metric")
    analyst.wait()
    assert (tab.factor.text(), tab.base.text()) == ("1", "18")
    assert tab.table.texts[tab.table.currentRow()][1] == "hdd18, from base 18 °C"
    analyst.type_text(tab.base, "15")
    assert analyst.page.session.schema.questions["heating_degree_days"].base_temperature == pytest.approx(59)
    analyst.type_text(tab.base, "18")
    analyst.page.session.edit_schema(unit_system="us")
    analyst.wait()
    assert (tab.factor.text(), tab.base.text()) == ("1.8", "64.4")
    assert tab.table.texts[tab.table.currentRow()][1] == "hdd18 × 1.8, from base 64.4 °F"
    converted = analyst.workspace.dataset.estimates[:, 0].sum()
    analyst.type_text(tab.base, "65")
    # 0.6 °F on about 250 heating days is about 3% of 5,400 degree days.
    assert converted / analyst.workspace.dataset.estimates[:, 0].sum() == pytest.approx(1.03, abs=0.01)


def test_the_questions_table_shows_the_degree_days_of_the_states(analyst):
    open_annual_survey(analyst, simulate_homes())
    tab = select_question(analyst, "heating_degree_days")
    origins = dict(zip(tab.names, (origin for _, origin in tab.table.texts), strict=True))
    bounds = origins["heating_degree_days"].removeprefix("From the state: ").replace(",", "").split(" to ")
    # NOAA's normals for North Carolina and Minnesota, rounded.
    assert list(map(float, bounds)) == pytest.approx([3400, 8500], rel=0.1)
    assert origins["climate"] == "From the state: humid"
    assert "typical saturation" in origins["freezers"]


def test_files_dropped_later_are_added_as_bills_and_weather(analyst):
    open_annual_survey(analyst, simulate_homes())
    drop_file(analyst, simulate_bills("electricity"), "first.csv")
    drop_file(analyst, simulate_weather(), "second.csv")
    raw_table = analyst.workspace.data.source
    assert raw_table.name == "homes.csv"
    assert {role: file.name for role, file in raw_table.attached.items()} == {
        "bills": "first.csv",
        "weather": "second.csv",
    }


@pytest.mark.parametrize(("answer", "expected_name"), [("Cancel", "homes.csv"), ("Don't save", "other.csv")])
def test_dropped_homes_replace_the_open_ones_only_after_a_prompt(analyst, answer, expected_name):
    open_annual_survey(analyst, simulate_homes(), "ownership")
    drop_file(analyst, simulate_homes(), "other.csv")
    analyst.user.answer_question(answer)
    analyst.wait()
    assert analyst.workspace.data.source.name == expected_name


def change_meaning(analyst):
    tab = select_question(analyst, "heating_fuel")
    tab.response_codes.cellWidget(0, MEANING_COLUMN).setFocus()
    analyst.user.select_option(tab.response_codes.cellWidget(0, MEANING_COLUMN), "propane")


def join_file(analyst):
    analyst.join_file(simulate_homes()[["home"]].assign(income=5), "extra.csv")
    analyst.confirm()


def add_bills(analyst):
    analyst.stage_file(simulate_bills("electricity"), "bills.csv")
    analyst.click(analyst.page.show_tab(BillsTab).bills.choose_button)


def test_every_edit_is_undone_and_redone(analyst):
    open_annual_survey(analyst, simulate_homes())
    show_tab = analyst.page.show_tab
    edits = [
        change_meaning,
        lambda analyst: analyst.type_text(select_question(analyst, "floor_area").factor, "1.2"),
        lambda analyst: analyst.type_in_cell(show_tab(AssumptionsTab).table, 0, 1, "0.5"),
        lambda analyst: analyst.type_text(show_tab(SampleTab).weight, "factor"),
        lambda analyst: analyst.type_text(show_tab(MissingTab).codes, "-9"),
        lambda analyst: analyst.type_text(show_tab(FuelTab).solar_size, "factor"),
        lambda analyst: analyst.type_text(show_tab(FuelTab).name, "Power"),
        lambda analyst: select_estimate_source(analyst, "ownership"),
        lambda analyst: analyst.user.select_option(show_tab(FilesTab).decimal, "."),
        join_file,
        add_bills,
        lambda analyst: analyst.click(show_tab(FuelTab).add_button),
    ]

    def get_state():
        return analyst.page.session.schema, analyst.workspace.dataset.fingerprint

    for edit in edits:
        before = get_state()
        edit(analyst)
        after = get_state()
        assert after[0] != before[0]
        press_keys(analyst, UNDO)
        assert get_state() == before
        press_keys(analyst, REDO)
        assert get_state() == after
        press_keys(analyst, UNDO)


def test_the_edit_menu_undoes_a_meaning_and_the_table_shows_it(analyst):
    open_annual_survey(analyst, simulate_homes())
    change_meaning(analyst)
    window = analyst.user.window
    window.navigation.setFocus()
    analyst.user.trigger_action(
        next(menu for menu in window.findChildren(QMenu) if menu.title() == "&Edit"), "Undo"
    )
    assert (
        select_question(analyst, "heating_fuel").response_codes.cellWidget(0, MEANING_COLUMN).value == "gas"
    )


def test_undo_reverts_uncommitted_typing_before_any_edit(analyst):
    tab = open_annual_survey(analyst, simulate_homes())
    schema = analyst.page.session.schema
    tab.name.setFocus()
    analyst.qtbot.keyClicks(tab.name, "abc")
    press_keys(analyst, UNDO)
    assert (tab.name.text(), analyst.page.session.schema) == ("Electricity", schema)


def test_undo_restores_the_priors_that_an_edit_dropped(analyst):
    open_annual_survey(analyst, simulate_homes())
    priors = Priors({"x1": {BETA_MEAN.key: 2.0}})
    analyst.workspace.update_specification(priors={"Electricity": priors})
    select_estimate_source(analyst, "ownership")
    assert not analyst.workspace.priors.end_uses
    press_keys(analyst, UNDO)
    assert analyst.workspace.priors == priors
