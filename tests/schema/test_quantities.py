"""Conversions, against the factors of NIST Special Publication 811 as SciPy holds them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import constants

from recs_desktop.engineering.assumptions import list_assumptions
from recs_desktop.models.registry import PRIOR_FIELDS
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.quantities import Quantity, format_text, get_display_unit, parse_label
from recs_desktop.schema.units import (
    compute_energy_factor,
    fill_btu_per_unit,
    get_heat_content,
    infer_fuel_from_name,
)
from tests.visible_text import US_UNIT_PATTERN

WATTS_PER_BTU_PER_HOUR = constants.Btu / constants.hour


@pytest.mark.parametrize(
    ("unit", "value", "symbol", "expected"),
    [
        ("°F", 68, "°C", 20),
        ("Δ°F", 9, "°C", 5),
        ("°F·days", 1800, "°C·days", 1000),
        ("share per °F", 1, "share per °C", 1.8),
        ("Btu/h·sq ft·°F", 1, "W/(m²·K)", WATTS_PER_BTU_PER_HOUR / constants.foot**2 * 1.8),
        ("Btu/h·°F per sq ft", 1, "W/K per m²", WATTS_PER_BTU_PER_HOUR / constants.foot**2 * 1.8),
        ("kWh per sq ft a year", 1, "kWh per m² a year", constants.foot**-2),
        ("per 1,000 sq ft", 1, "per 100 m²", 0.1 / constants.foot**2),
        ("kWh per million Btu", 1, "kWh per GJ", 1000 / constants.Btu),
        ("gallons a day", 1, "litres a day", constants.gallon / constants.liter),
        ("kWh a mile", 1, "kWh per km", 1000 / constants.mile),
        ("cfm", 1, "m³/h", 60 * constants.foot**3),
        ("Therms", 1, "MJ", constants.Btu / 10),
        ("pounds", 3, "pounds", 3),
        ("kWh a year", 3, "kWh a year", 3),
    ],
)
def test_metric_units_match_their_definitions(unit, value, symbol, expected):
    display_unit = get_display_unit(unit, "metric")
    assert (display_unit.symbol, display_unit.convert(value)) == (symbol, pytest.approx(expected))
    assert get_display_unit(unit, "us").convert(value) == value


def test_every_assumption_and_prior_has_a_metric_unit_and_label():
    texts = [
        f"{entry.format_label('metric')} {get_display_unit(entry.unit, 'metric').symbol}"
        for entry in (*list_assumptions(), *PRIOR_FIELDS)
    ]
    assert [text for text in texts if re.search(US_UNIT_PATTERN, text)] == []


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sampled_from(["°F", "Δ°F", "sq ft", "Btu/h·°F"]), st.integers(-999, 9999))
def test_an_entered_value_is_written_back_as_it_was_entered(model_unit, hundredths):
    unit = get_display_unit(model_unit, "metric")
    assert unit.convert_reversibly(unit.revert(hundredths / 100)) == hundredths / 100


def test_text_converts_its_quantities_and_nothing_else():
    label = "<40 °F>"
    text = t"{label} is {Quantity(50, '°F')} ± {Quantity(9, 'Δ°F')}, or {0.5:.0%}"
    assert format_text(text, "metric") == "<40 °F> is 10 °C ± 5 °C, or 50%"
    assert format_text(text, "us") == "<40 °F> is 50 °F ± 9 °F, or 50%"
    assert format_text(parse_label("COP at [32 °F], 1985"), "metric") == "COP at 0 °C, 1985"


@pytest.mark.parametrize(
    ("name", "unit", "low_megajoules", "high_megajoules"),
    [
        ("Erdgas", "m³", 35, 42),
        ("Heizöl", "Liter", 36, 40),
        ("LPG", "kg", 48, 52),
        ("Bois de chauffage", "stères", 5_000, 8_000),
        ("Holzpellets", "tonnes", 17_000, 20_000),
        ("Coal", "t", 24_000, 31_000),
        ("Fernwärme", "Gcal", 4_186, 4_187),
    ],
)
def test_common_billing_units_have_a_plausible_heat_content(name, unit, low_megajoules, high_megajoules):
    assert infer_fuel_from_name(name)
    assert low_megajoules < get_heat_content(unit, name, {}) * constants.Btu / 1e6 < high_megajoules


def test_metric_energy_units_convert_exactly_and_btu_as_eia_rounds():
    electricity = fill_btu_per_unit(Fuel())
    assert compute_energy_factor(electricity, "MJ") == pytest.approx(3.6, rel=1e-15)
    assert compute_energy_factor(electricity, "Btu") == 3412
