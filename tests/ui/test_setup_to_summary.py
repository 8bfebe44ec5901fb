"""Real and simulated surveys, from dropped files to each fuel's summary in at most four actions."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop.ui.data.review_tab import ReviewTab
from recs_desktop.ui.scripted.automation import get_current_panel
from tests.southern_survey import simulate_southern_survey

MAX_ACTION_COUNT = 4


def reach_summaries(user, *paths):
    """Drop `paths`, accept, and select each other fuel. Return each fuel's estimates by end use's label."""
    action_count = 2
    user.drop_files(*paths)
    user.click(user.window.findChild(ReviewTab).accept_button)
    user.wait_until_idle()
    summaries = {}
    fuel_combo = user.window.top_bar.fuel_combo
    for name in user.workspace.run.calibrations:
        if fuel_combo.value != name:
            user.select_option(fuel_combo, name)
            action_count += 1
        assert user.window.navigation.current_key == "Summary"
        summaries[name] = get_current_panel(user.window).table.data.set_index("label")["estimate"]
    assert action_count <= MAX_ACTION_COUNT
    return summaries


def shorten_sampling(user):
    user.workspace.update_specification(sampling=replace(user.workspace.specification.sampling, draws=200))


def test_real_bills(user, shared):
    directory = shared / "data" / "real_bills"
    shorten_sampling(user)
    summaries = reach_summaries(user, directory / "bills.csv", directory / "homes.csv")
    assert list(summaries) == ["Electricity", "Natural gas"]
    electricity, gas = user.workspace.data.datasets
    assert summaries["Electricity"]["Unknown"] <= 0.25 * np.nansum(electricity.annual_bills)

    homes = pd.read_csv(directory / "homes.csv")
    is_billed = homes["home"].isin(
        pd.read_csv(directory / "bills.csv").query("fuel == 'natural gas'")["home"]
    )
    reports_gas = (homes["heating_fuel"].fillna("") + homes["water_fuel"].fillna("")).str.contains(
        "natural gas"
    )
    gets_gas = gas.estimates.any(axis=1) | (gas.annual_bills > 0)
    assert gets_gas[is_billed].all()
    assert not gets_gas[~is_billed & ~reports_gas].any()


def test_swiss_homes_with_daily_reads(user, shared, tmp_path):
    directory = shared / "data" / "heapo"
    pd.read_csv(directory / "homes.csv")[::6].to_csv(tmp_path / "homes.csv", index=False)
    shorten_sampling(user)
    summaries = reach_summaries(
        user, directory / "weather.csv.gz", directory / "daily.csv.gz", tmp_path / "homes.csv"
    )
    assert summaries["Electricity"].idxmax() == "Space heating"


def test_a_simulated_southern_survey_with_district_heat_and_wood(user, tmp_path):
    survey = simulate_southern_survey(home_count=90)
    survey.write_files(tmp_path)
    shorten_sampling(user)
    summaries = reach_summaries(user, tmp_path)
    assert set(summaries) == {"Electricity", "District heat", "Wood"}
    true_kwh = survey.homes["Weight"] @ survey.truth["District heat", "Space heating"]
    assert 1000 * summaries["District heat"]["Space heating"] == pytest.approx(true_kwh, rel=0.15)
