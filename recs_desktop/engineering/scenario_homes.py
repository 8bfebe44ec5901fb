"""The homes that a scenario selects, and their characteristics after it."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.assumptions import (
    CategoricalValues,
    EngineeringParameters,
    load_characteristic_definitions,
)
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.degree_days import build_temperature_bins
from recs_desktop.engineering.units import ANNUAL_DAYS, DEGREE_DAY_BASE
from recs_desktop.schema.scenario import HomeCondition, Scenario

REPLACED_EQUIPMENT_AGES = {
    "heating_fuel": "heating_age",
    "heating_equipment": "heating_age",
    "ground_source": "heating_age",
    "water_fuel": "water_heater_age",
    "water_heat_pump": "water_heater_age",
    "central_cooling": "central_cooling_age",
}
"""For each characteristic whose change installs new equipment, the age that becomes 0."""
GAS_INDICATORS = ("secondary_gas", "gas_grill", "gas_lights")
DEPENDENT_AREAS = ("heated_area", "cooled_area")


def _match_categories(
    values: CategoricalValues, categories: tuple[str, ...]
) -> tuple[FloatArray, CategoricalValues]:
    """Return each home's probability of `categories`, and `values` conditional on having one of them."""
    probabilities = np.sum([values.get_share(category) for category in set(categories)], axis=0)
    if values.shares is None:
        return probabilities, values
    divisors = np.where(probabilities > 0, probabilities, 1.0)
    shares = {name: values.shares[name] * (name in categories) / divisors for name in values.categories}
    codes = np.argmax(list(shares.values()), axis=0)
    return probabilities, CategoricalValues(values.categories, codes, shares)


def _match_numbers(name: str, values: FloatArray, condition: HomeCondition) -> tuple[FloatArray, FloatArray]:
    """Return each home's probability of meeting `condition`, and `values` conditional on meeting it."""
    if isinstance(condition, dict):
        is_met = (values >= condition.get("min", -np.inf)) & (values <= condition.get("max", np.inf))
        return is_met.astype(float), values
    assert isinstance(condition, int | float)
    if load_characteristic_definitions().numeric[name].unit == "share" and condition in (0, 1):
        probabilities = np.nan_to_num(values if condition else 1 - values)
        return probabilities, np.full(len(values), float(condition))
    return np.isclose(values, condition).astype(float), values


def match_homes(
    homes: HomeCharacteristics, conditions: Mapping[str, HomeCondition]
) -> tuple[FloatArray, HomeCharacteristics]:
    """Return each home's probability of meeting all `conditions`, and the homes conditional on that.

    A probability is 0 or 1, unless the survey did not ask and the home has a share of each answer.
    """
    probabilities = np.ones(len(homes["year"]))
    numeric = dict(homes.numeric)
    categorical = dict(homes.categorical)
    for name, condition in conditions.items():
        if name in categorical:
            categories = condition if isinstance(condition, tuple) else (str(condition),)
            matches, categorical[name] = _match_categories(categorical[name], categories)
        else:
            matches, numeric[name] = _match_numbers(name, numeric[name], condition)
        probabilities *= matches
    return probabilities, HomeCharacteristics(numeric, categorical)


def _compute_warmer_weather(
    homes: HomeCharacteristics, warming: float, parameters: EngineeringParameters
) -> dict[str, FloatArray]:
    """Return the degree days and ground water temperature after every day is warmer by `warming` °F."""
    weather = build_temperature_bins(homes["heating_degree_days"], homes["cooling_degree_days"], parameters)
    excess = weather.outdoor + warming - DEGREE_DAY_BASE
    return {
        "heating_degree_days": ANNUAL_DAYS * (-excess).clip(min=0).mean(axis=1),
        "cooling_degree_days": ANNUAL_DAYS * excess.clip(min=0).mean(axis=1),
        "ground_water": homes["ground_water"] + warming,
    }


def _compute_changed_numbers(homes: HomeCharacteristics, scenario: Scenario) -> dict[str, FloatArray]:
    """Return the numeric characteristics that `scenario` names, clipped to their bounds."""
    definitions = load_characteristic_definitions().numeric
    changed = {
        name: np.full(len(homes[name]), float(value))
        for name, value in scenario.set.items()
        if name in definitions
    }
    changed |= {name: homes[name] + offset for name, offset in scenario.add.items()}
    changed |= {name: homes[name] * factor for name, factor in scenario.multiply.items()}
    return {
        name: values.clip(definitions[name].low, definitions[name].high) for name, values in changed.items()
    }


def apply_scenario(
    homes: HomeCharacteristics, scenario: Scenario, parameters: EngineeringParameters
) -> HomeCharacteristics:
    """Return all `homes` with the changes of `scenario` to their characteristics and weather.

    Unless the scenario says otherwise, replaced equipment is new, a home that gets a gas appliance uses gas,
    new central cooling serves the whole home, and conditioned areas keep their shares of the floor area.
    """
    changed = _compute_changed_numbers(homes, scenario)
    has_changed = {name: values != homes[name] for name, values in changed.items()}
    categorical = dict(homes.categorical)
    for name in scenario.set.keys() & categorical.keys():
        values = categorical[name]
        category = str(scenario.set[name])
        has_changed[name] = values.get_share(category) < 1
        codes = np.full(len(values.codes), values.categories.index(category))
        categorical[name] = dataclasses.replace(values, codes=codes, shares=None)
    implied = _compute_warmer_weather(homes, scenario.warming, parameters) if scenario.warming else {}
    for name in has_changed.keys() & REPLACED_EQUIPMENT_AGES.keys():
        age = REPLACED_EQUIPMENT_AGES[name]
        implied[age] = np.where(has_changed[name], 0.0, implied.get(age, homes[age]))
    for name, is_changed in has_changed.items():
        if scenario.set.get(name) == "gas" or name in GAS_INDICATORS:
            gains_gas = is_changed & (changed[name] > 0 if name in changed else True)
            implied["uses_gas"] = np.where(gains_gas, 1.0, implied.get("uses_gas", homes["uses_gas"]))
    if "floor_area" in changed:
        area_ratios = changed["floor_area"] / homes["floor_area"]
        implied |= {name: homes[name] * area_ratios for name in DEPENDENT_AREAS}
    if "central_cooling" in changed:
        gains_cooling = changed["central_cooling"] > homes["central_cooling"]
        implied["cooled_area"] = np.where(
            gains_cooling, np.nan, implied.get("cooled_area", homes["cooled_area"])
        )
    return HomeCharacteristics({**homes.numeric, **implied, **changed}, categorical, homes.as_surveyed)
