"""The same survey gives the same results in both unit systems."""

from dataclasses import replace

import pandas as pd
import pytest
from scipy import constants

import recs_desktop as recs
from tests.southern_survey import simulate_southern_survey
from tests.visible_text import US_UNIT_PATTERN, find_matches, iter_export_texts

FAST_OPTIONS = {"models": "I", "chains": 2, "draws": 200}
US_BILL_UNITS = {"MWh": ("kBtu", 3.6e6 / constants.Btu), "kg": ("lb", 1 / constants.pound)}


def convert_to_us_units(survey):
    homes = survey.homes.rename(columns={"Floor area (m²)": "Floor area (sq ft)"})
    homes["Floor area (sq ft)"] /= constants.foot**2
    weather = survey.weather.rename(columns={"Mean temperature (°C)": "Mean temperature (°F)"})
    weather["Mean temperature (°F)"] = weather["Mean temperature (°F)"] * 1.8 + 32
    bills = survey.bills.astype({"Amount": float})
    for unit, (us_unit, factor) in US_BILL_UNITS.items():
        bills.loc[bills["Unit"] == unit, "Amount"] *= factor
        bills.loc[bills["Unit"] == unit, "Unit"] = us_unit
    return replace(survey, homes=homes, weather=weather, bills=bills)


def test_files_in_metric_and_in_us_units_give_the_same_balance(tmp_path):
    survey = simulate_southern_survey(home_count=90)
    balances = {}
    for system, files in {"metric": survey, "": convert_to_us_units(survey)}.items():
        (directory := tmp_path / f"survey-{system}").mkdir()
        files.write_files(directory)
        proposal = recs.propose(directory)
        fitted = recs.fit(proposal.data, spec=proposal.spec, **FAST_OPTIONS)
        assert fitted.run.specification.layout.unit_system == system
        balances[system] = fitted.table("energy_balance").set_index(["fuel", "end_use"])["estimate"]
    pd.testing.assert_series_equal(*balances.values(), rtol=1e-4)


def test_a_us_survey_is_exported_in_metric_with_the_same_energy(shared, tmp_path):
    path = shared / "data" / "recs2015_mountain.csv.gz"
    fitted = recs.fit(path, unit_system="metric", **FAST_OPTIONS)
    assert find_matches(US_UNIT_PATTERN, iter_export_texts(fitted.run, tmp_path)) == []
    homes = pd.read_csv(path, usecols=["NWEIGHT", "BTUNG"])
    megajoules = homes["NWEIGHT"] @ homes["BTUNG"] * constants.Btu / 1000
    gas = pd.read_csv(tmp_path / "natural_gas" / "end_uses.csv")
    assert gas["estimate"].iloc[0] == pytest.approx(megajoules)
    gigajoules = pd.read_csv(tmp_path / "all_fuels.csv")["fuel_2"].iloc[-1]
    assert gigajoules == pytest.approx(megajoules / 1000)
