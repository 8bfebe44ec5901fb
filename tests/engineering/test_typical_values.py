"""Typical values for what a survey does not ask, against RECS and against published European figures."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recs_desktop.datasets.public.recognition import add_estimates, build_public_schema
from recs_desktop.engineering.assumptions import load_characteristic_definitions
from recs_desktop.engineering.questionnaire.questions import use_engineering_end_uses
from recs_desktop.engineering.regions import load_regional_defaults
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping

ELECTRICITY = use_engineering_end_uses(Fuel())
HOUSING_CODES = dict(
    zip("12345", ("mobile", "detached", "attached", "apartment_2_to_4", "apartment_5_or_more"), strict=True)
)


def compute_estimates(raw_table, schema):
    frame = add_estimates(raw_table, schema).frame.filter(like="estimated_electricity_")
    return frame.rename(columns=lambda name: name.removeprefix("estimated_electricity_"))


def estimate_home(assumptions=None, **constants):
    questions = {name: ResponseMapping(value=value) for name, value in constants.items()}
    schema = DataSchema(fuels=(ELECTRICITY,), questions=questions, assumptions=assumptions or {})
    return compute_estimates(RawTable("home.csv", pd.DataFrame({"id": [1]})), schema).iloc[0]


def test_five_answers_reproduce_the_means_of_the_whole_questionnaire(recs2009):
    questions = {
        "year": ResponseMapping(value=2009),
        "housing": ResponseMapping("TYPEHUQ", HOUSING_CODES),
        "floor_area": ResponseMapping("TOTSQFT_EN"),
        "people": ResponseMapping("NHSLDMEM"),
        "heating_degree_days": ResponseMapping("HDD65"),
        "cooling_degree_days": ResponseMapping("CDD65"),
    }
    actual = compute_estimates(recs2009, DataSchema(fuels=(ELECTRICITY,), questions=questions))
    expected = compute_estimates(recs2009, build_public_schema(recs2009))
    weights = recs2009.frame["NWEIGHT"]
    ratios = (weights @ actual) / (weights @ expected)
    print(
        ratios.round(2).to_dict(),
        f"refrigerators: {np.average(actual['refrigerators'], weights=weights):.0f}",
    )
    end_uses = ["refrigerators", "freezers", "televisions", "computers", "clothes_washers", "dishwashers"]
    np.testing.assert_allclose(ratios[end_uses], 1, atol=0.2)
    is_apartment = recs2009.frame["TYPEHUQ"] == 5
    np.testing.assert_allclose(
        actual[is_apartment]["refrigerators"].mean(), expected[is_apartment]["refrigerators"].mean(), rtol=0.1
    )


def test_typical_use_follows_the_year_the_housing_type_and_the_climate():
    assert estimate_home(year=2009)["lighting"] > 1.5 * estimate_home(year=2020)["lighting"]
    pd.testing.assert_series_equal(estimate_home(year=2020), estimate_home(region="us"))
    house = estimate_home(housing="detached")
    apartment = estimate_home(housing="apartment_5_or_more")
    assert (apartment[["freezers", "pools", "dryers"]] < 0.5 * house[["freezers", "pools", "dryers"]]).all()
    warm, cold = (estimate_home(cooling_degree_days=value) for value in (3000, 300))
    assert (warm[["pools", "ceiling_fans"]] > 2 * cold[["pools", "ceiling_fans"]]).all()


def test_a_changed_typical_value_applies_to_every_home():
    actual = estimate_home({"typical_refrigerators": 2}, housing="mobile")
    assert actual["refrigerators"] == estimate_home(refrigerators=2, housing="mobile")["refrigerators"]


def test_each_other_device_that_is_not_asked_about_keeps_its_saturation():
    assert (
        estimate_home(wine_chiller=0)["other_reported"] > 0.8 * estimate_home(region="us")["other_reported"]
    )


def test_a_european_dwelling_is_near_the_eu_average():
    """ODYSSEE-MURE gives 790 kWh for large appliances and 1,091 for small ones in 2021."""
    weather = {"heating_degree_days": 5400, "cooling_degree_days": 300}
    homes = pd.DataFrame(
        estimate_home(region="europe", year=2021, people=2.3, housing=housing, **weather)
        for housing in ("detached", "attached", "apartment_2_to_4", "apartment_5_or_more")
    ).mean()
    large = homes[["refrigerators", "freezers", "clothes_washers", "dishwashers", "dryers"]].sum()
    small = homes[["televisions", "computers", "small_kitchen", "other_reported", "unknown"]].sum()
    print(f"large {large:.0f}, small {small:.0f}")
    np.testing.assert_allclose([large, small], [790, 1091], rtol=0.25)


def test_regional_defaults_name_characteristics_and_stay_in_their_bounds():
    definitions = load_characteristic_definitions()
    assert set(load_regional_defaults()) == set(definitions.categorical["region"].categories[1:])
    for defaults in load_regional_defaults().values():
        assert defaults.factors.keys() <= definitions.numeric.keys()
        for name, value in defaults.values.items():
            assert definitions.numeric[name].low <= value <= definitions.numeric[name].high
        for name, category in defaults.categories.items():
            assert category in definitions.categorical[name].categories


def test_the_regression_recovers_known_coefficients(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "packaging")
    rng = np.random.default_rng(0)
    predictors = np.column_stack([np.ones(20_000), rng.normal(size=(20_000, 2))])
    offsets = rng.uniform(0.5, 2, 20_000)
    counts = rng.poisson(offsets * np.exp(predictors @ [-0.5, 0.4, -0.2]))
    fit_log_linear = importlib.import_module("build_typical_values").fit_log_linear
    assert fit_log_linear(predictors, counts, np.ones(20_000), offsets) == pytest.approx(
        [-0.5, 0.4, -0.2], abs=0.03
    )
