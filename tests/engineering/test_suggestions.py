"""Suggested questions and their evidence, for other countries' surveys."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop.engineering.questionnaire.evidence import assess_question
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.engineering.questionnaire.questions import read_questions
from recs_desktop.engineering.questionnaire.suggestions import suggest_end_uses, suggest_questions
from recs_desktop.io.reading import read_raw_table
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.raw_table import RawTable


def build_raw_table(columns, weather=None):
    attached = {} if weather is None else {"weather": RawTable("weather.csv", weather)}
    return RawTable("homes.csv", pd.DataFrame(columns), attached=attached)


def build_weather(mean_celsius, july_excess):
    days = pd.date_range("2022-01-01", "2022-12-31")
    temperatures = mean_celsius - july_excess * np.cos(2 * np.pi * (days.day_of_year - 20) / 365)
    return pd.DataFrame({"date": days.astype(str), "tavg_c": temperatures})


@pytest.mark.parametrize(
    ("column", "responses", "name", "expected"),
    [
        ("Wohnfläche", [100, 150], "floor_area", [1076.4, 1614.6]),
        ("TOTAL_FLOOR_AREA_M2", [100, 150], "floor_area", [1076.4, 1614.6]),
        ("Baujahr", [1962, 2001], "year_built", [1962, 2001]),
        ("Personen im Haushalt", [2, 4], "people", [2, 4]),
        ("Thermostat setting", [20, 21], "winter_home", [68, 69.8]),
        ("Hot water tank size", [150, 300], "tank_gallons", [39.6, 79.3]),
        ("Property type", ["Semi-detached", "Flat", "Bungalow"], "housing", [2, 4, 0]),
        ("Heizung", ["Erdgas", "Fernwärme", "Holzpellets", "Heizöl"], "heating_fuel", [0, 5, 7, 4]),
        ("Chauffage", ["Bois", "Électricité", "Fioul", "Charbon"], "heating_fuel", [6, 1, 4, 8]),
        ("Main heating", ["Air source heat pump", "Gas boiler"], "heating_equipment", [2, 1]),
        ("Heating", ["Gas", "Electric", "Heat pump"], "heating_equipment", [0, 4, 2]),
        ("Backup heat", ["Wood stove", None, "Electric"], "secondary_wood", [1, 0, 0]),
        ("Country", ["Sweden", "Chile", "USA"], "region", [1, 2, 0]),
    ],
)
def test_columns_are_read_in_other_languages_and_units(column, responses, name, expected):
    raw_table = build_raw_table({column: responses})
    actual = read_questions(raw_table, DataSchema(questions=suggest_questions(raw_table)))
    values = next(response.values for response in actual if response.subject == name)
    np.testing.assert_allclose(values, expected, atol=0.1)


@pytest.mark.parametrize(
    "columns",
    [{"Construction type": ["Brick", "Timber"]}, {"vintage": [1, 2]}, {"Plot area (m2)": [600, 900]}],
)
def test_a_column_about_something_else_is_not_suggested(columns):
    assert list(suggest_questions(build_raw_table(columns))) == ["region"]


@pytest.mark.parametrize(
    ("columns", "weather", "expected", "is_doubtful"),
    [
        ({"state": ["WA"], "area_m2": [120]}, build_weather(10, 8), "us", False),
        ({"state": ["WA"], "area_m2": [120]}, build_weather(18, -6), "other", False),
        ({"sqft": [1500]}, build_weather(10, 8), "us", True),
        ({"area_m2": [120]}, build_weather(10, 8), "europe", True),
        ({"area_m2": [120]}, build_weather(27, 2), "other", True),
    ],
)
def test_the_region_follows_the_hemisphere_the_state_and_the_units(columns, weather, expected, is_doubtful):
    raw_table = build_raw_table(columns, weather)
    questions = suggest_questions(raw_table)
    assert questions["region"].value == expected
    assert assess_question(raw_table, "region", questions["region"]).is_doubtful == is_doubtful
    assert "state" not in questions or expected == "us"


@pytest.mark.parametrize(
    ("column", "responses", "name", "is_doubtful", "text"),
    [
        ("area_m2", [90, 120], "floor_area", False, "gives the unit, m²"),
        ("floor area", [90, 120], "floor_area", True, "values suggest m²"),
        ("size", [1400, 2100], "floor_area", True, "loose match"),
        ("people", [2, None, None], "people", False, "3 of 9 homes answered"),
        ("pool", [1, 2], "pool", True, "numeric codes"),
        ("heating fuel", ["Natural gas", "Oil"], "heating_fuel", False, "Natural gas → gas"),
        ("heating fuel", ["Natural gas", "Type B"], "heating_fuel", True, "not understood"),
    ],
)
def test_evidence_says_what_is_doubtful(column, responses, name, is_doubtful, text):
    raw_table = build_raw_table({column: responses * 3})
    evidence = assess_question(raw_table, name, suggest_questions(raw_table)[name])
    assert text in evidence.text
    assert evidence.is_doubtful == is_doubtful


def test_evidence_quotes_no_rare_response():
    raw_table = build_raw_table({"heating fuel": ["Natural gas"] * 30 + ["Oil from my brother"]})
    assert (
        "brother"
        not in assess_question(raw_table, "heating_fuel", suggest_questions(raw_table)["heating_fuel"]).text
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Firewood", "wood"),
        ("Wood pellets", "pellets"),
        ("Fernwärme", "district"),
        ("Bottled gas", "propane"),
    ],
)
def test_a_fuels_name_gives_its_type(name, expected):
    assert infer_fuel_type(Fuel(name, "kWh")) == expected


def test_uncounted_refrigerators_get_the_consumption_of_all_a_homes():
    def get_amount(columns):
        end_uses = suggest_end_uses(build_raw_table(columns), Fuel())
        return next(end_use.typical.amount for end_use in end_uses if end_use.label == "Refrigerators")

    assert get_amount({"id": [1]}) == pytest.approx(845)
    assert get_amount({"fridges": [1, 2]}) == get_amount({"second fridge": ["yes", "no"]}) == 650


def test_swiss_homes_that_skipped_the_survey_are_not_read_as_having_no_heat_pump(shared):
    raw_table = read_raw_table(shared / "data" / "heapo" / "homes.csv")
    questions = suggest_questions(raw_table)
    assert questions["floor_area"].column == "Survey_Building_LivingArea"
    assert set(questions["heating_equipment"].codes.values()) == {"heat_pump"}
    responses = {
        response.subject: response.values
        for response in read_questions(raw_table, DataSchema(questions=questions))
    }
    assert np.nanmean(responses["water_heat_pump"]) == pytest.approx(133 / 200, abs=0.02)
