"""A specification that declares metric units holds metric numbers, and any other holds US ones."""

import tomllib

import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.project.template import parse_specification, read_specification, write_specification


def build_settings(system, balance_point=15.0):
    layout = {
        "unit_system": system,
        "assumptions": {"tank_temperature": 60.0, "backup_range": 10.0, "window_u_double": 1.2},
        "questions": {"floor_area": {"column": "area"}, "winter_home": {"value": 20.0}},
        "fuels": [{"name": "Natural gas", "unit": "m³", "mj_per_unit": 40.0}],
    }
    priors = {"Natural gas": {"shared": {"heating_balance": balance_point, "balance_sd": 2.5}}}
    return {"layout": layout, "priors": priors}


def test_metric_numbers_are_read_into_model_units():
    specification = parse_specification(build_settings("metric"), "study.toml")
    schema = specification.layout
    assert specification.priors["Natural gas"].shared == pytest.approx(
        {"heating_balance": 59, "balance_sd": 4.5}
    )
    assert list(schema.assumptions.values()) == pytest.approx([140, 18, 1.2 / 5.678263])
    assert schema.questions["floor_area"].factor == pytest.approx(10.76391)
    thermostat = schema.questions["winter_home"]
    assert thermostat.value * thermostat.factor + thermostat.offset == 68
    assert schema.fuels[0].btu_per_unit == pytest.approx(37_912.7)


def test_they_are_written_as_they_were_given(tmp_path):
    settings = build_settings("metric")
    specification = parse_specification(settings, "study.toml")
    write_specification(specification, path := tmp_path / "study.toml")
    written = tomllib.loads(path.read_text("utf-8"))
    assert written["priors"] == settings["priors"]
    assert written["layout"]["assumptions"] == settings["layout"]["assumptions"]
    assert written["layout"]["fuels"][0]["mj_per_unit"] == 40
    assert written["layout"]["questions"]["floor_area"]["factor"] == 1
    assert read_specification(path) == specification


@pytest.mark.parametrize("system", ["", "us"])
def test_other_specifications_keep_their_numbers(system):
    specification = parse_specification(build_settings(system, 59.0), "study.toml")
    assert specification.priors["Natural gas"].shared["heating_balance"] == 59
    assert specification.layout.assumptions["tank_temperature"] == 60


def test_a_fahrenheit_value_in_a_metric_specification_is_rejected_with_metric_bounds():
    with pytest.raises(UserError, match=r"study.toml: heating_balance must be from -1.11 to 26.7 °C, not 58"):
        parse_specification(build_settings("metric", 58.0), "study.toml")
