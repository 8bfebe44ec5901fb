import numpy as np
import pandas as pd
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.questionnaire.questions import read_questions
from recs_desktop.engineering.questionnaire.suggestions import suggest_questions
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping


def read_values(columns, questions=None):
    raw_table = RawTable("homes.csv", pd.DataFrame(columns))
    responses = read_questions(raw_table, DataSchema(questions=questions or suggest_questions(raw_table)))
    return {response.subject: response.values for response in responses}


def simulate_temperatures():
    """Return (climates, days) temperatures in °F: thirty years of a sinusoid with noise."""
    days = np.arange(30 * 365)
    means, amplitudes = np.array([[45, 55, 68], [26, 20, 14]])[:, :, None]
    noise = np.random.default_rng(1).normal(0, 7, len(days))
    return means + amplitudes * np.cos(2 * np.pi * days / 365) + noise


def sum_degree_days(differences):
    return 365 * np.maximum(differences, 0).mean(axis=1)


@pytest.mark.parametrize(
    ("heating", "cooling", "heating_base", "cooling_base", "degrees_per_unit"),
    [
        ("hdd18", "cdd18", 64.4, 64.4, 1.8),
        ("HDD_15.5", "CDD_22", 59.9, 71.6, 1.8),
        ("Heating degree days (°C)", "Cooling degree days (°C)", 64.4, 64.4, 1.8),
        ("HDD60", "CDD50", 60, 50, 1),
        ("HDD30YR", "CDD 2019", 65, 65, 1),
    ],
)
@pytest.mark.parametrize("is_suggested", [True, False])
def test_degree_days_are_converted_to_fahrenheit_base_65(
    heating, cooling, heating_base, cooling_base, degrees_per_unit, is_suggested
):
    temperatures = simulate_temperatures()
    columns = {
        heating: sum_degree_days(heating_base - temperatures) / degrees_per_unit,
        cooling: sum_degree_days(temperatures - cooling_base) / degrees_per_unit,
    }
    questions = {
        "heating_degree_days": ResponseMapping(heating),
        "cooling_degree_days": ResponseMapping(cooling),
    }
    values = read_values(columns, None if is_suggested else questions)
    for name, differences in (("heating", 65 - temperatures), ("cooling", temperatures - 65)):
        np.testing.assert_allclose(values[f"{name}_degree_days"], sum_degree_days(differences), 0.03, 120)


@pytest.mark.parametrize(
    ("name", "column", "value", "expected"),
    [
        ("floor_area", "Floor area (m²)", 400, 4305.6),
        ("floor_area", "area", 100, 1076.4),
        ("floor_area", "area_sqft", 250, 250),
        ("floor_area", "area", 1500, 1500),
        ("winter_home", "Thermostat (°C)", 20, 68),
        ("tank_gallons", "tank_litres", 150, 39.6),
    ],
)
def test_metric_columns_are_converted(name, column, value, expected):
    assert read_values({column: [value]}, {name: ResponseMapping(column)})[name] == pytest.approx(
        expected, abs=0.1
    )


def test_an_explicit_base_overrides_the_column_name():
    questions = {"heating_degree_days": ResponseMapping("hdd18", base_temperature=65)}
    assert read_values({"hdd18": [5000]}, questions)["heating_degree_days"] == 5000


def test_a_base_in_celsius_is_rejected():
    with pytest.raises(UserError, match="from 40 to 85 °F, not 18"):
        read_values({"hdd": [3000]}, {"heating_degree_days": ResponseMapping("hdd", base_temperature=18)})
