"""Expected values of the characteristics that a survey does not ask about.

Each is a log-linear regression on a home's housing type, size, age and climate. The coefficients, in
resources/engineering/typical_values.csv, are fitted to each RECS year by packaging/build_typical_values.py.
Predictions are interpolated between those years, and are constant before the first and after the last.
"""

import dataclasses
from collections.abc import Mapping, Set
from functools import cache

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.files import get_resource_path
from recs_desktop.engineering.assumptions import (
    CategoricalValues,
    EngineeringParameters,
    load_characteristic_definitions,
)
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.envelope import compute_finished_area
from recs_desktop.engineering.regions import DEFAULT_REGION, load_regional_defaults
from recs_desktop.engineering.saturation import compute_saturation, list_unasked_characteristics

COEFFICIENT_FILE = "engineering/typical_values.csv"
SIZE_CHARACTERISTICS = ("floor_area", "people")
"""These are predictors too, so they are filled in first, in this order."""


def build_predictors(homes: HomeCharacteristics, parameters: EngineeringParameters) -> dict[str, FloatArray]:
    """Return the regressors by name. Each is limited to the range that RECS covers well."""
    housing = homes.categorical["housing"]
    climate = homes.categorical["climate"]
    log_area = np.log(compute_finished_area(homes, parameters).clip(400, 5000) / 1800)
    return {
        "constant": np.ones(len(log_area)),
        **{category: housing.get_share(category) for category in housing.categories[1:]},
        **{category: climate.get_share(category) for category in climate.categories[1:]},
        "heating_degree_days": homes["heating_degree_days"].clip(max=9000) / 4000 - 1,
        "cooling_degree_days": homes["cooling_degree_days"].clip(max=4000) / 1500 - 1,
        "year_built": (homes["year_built"].clip(1930, 2015) - 1975) / 50,
        "floor_area": log_area,
        "people": np.log(homes["people"].clip(1, 6) / 2.5),
    }


@cache
def _load_coefficients() -> dict[tuple[str, str], tuple[FloatArray, FloatArray]]:
    """Return the years and the (years, predictors) coefficients, by characteristic and category or ""."""
    frame = pd.read_csv(get_resource_path("resources") / COEFFICIENT_FILE, keep_default_na=False)
    return {
        (str(name), str(category)): (rows["year"].to_numpy(float), rows.iloc[:, 3:].to_numpy(float))
        for (name, category), rows in frame.groupby(["characteristic", "category"])
    }


@cache
def _list_regressed_characteristics() -> frozenset[str]:
    return frozenset(name for name, _ in _load_coefficients())


@cache
def list_varying_characteristics() -> frozenset[str]:
    """Return the characteristics whose typical value depends on the home or on its region."""
    regions = load_regional_defaults().values()
    return _list_regressed_characteristics().union(
        *({*defaults.factors, *defaults.values, *defaults.categories} for defaults in regions)
    )


def _has_custom_value(name: str, parameters: EngineeringParameters) -> bool:
    """Return whether the user changed `typical_<name>`, which then replaces any other typical value."""
    key = f"typical_{name}"
    return key in parameters and parameters[key] != load_characteristic_definitions().numeric[name].default


class _Regressions:
    """Predicts characteristics for a batch of homes."""

    def __init__(self, homes: HomeCharacteristics, parameters: EngineeringParameters) -> None:
        self._predictors = np.array(list(build_predictors(homes, parameters).values()))
        self._year = homes["year"]

    def predict(self, name: str, category: str = "") -> FloatArray:
        years, coefficients = _load_coefficients()[name, category]
        weights = np.array([np.interp(self._year, years, indicator) for indicator in np.eye(len(years))])
        is_used = weights.any(axis=1)
        return (weights[is_used] * np.exp(coefficients[is_used] @ self._predictors)).sum(axis=0)


def _compute_typical_number(
    name: str,
    homes: HomeCharacteristics,
    regressions: _Regressions,
    is_saturation: bool,
    parameters: EngineeringParameters,
) -> FloatArray:
    values = regressions.predict(name) if name in _list_regressed_characteristics() else homes[name]
    if is_saturation:
        values = values * compute_saturation(name, homes, parameters)
    region = homes.categorical["region"]
    for region_name, defaults in load_regional_defaults().items():
        if name in defaults.values or name in defaults.factors:
            regional = defaults.values.get(name, values * defaults.factors.get(name, 1.0))
            values = np.where(region.is_in(region_name), regional, values)
    if name == "room_coolers":
        split_units = parameters.interpolate("saturation_split_cooling", homes["cooling_degree_days"])
        values = np.where(region.is_in(DEFAULT_REGION), values, split_units)
    definition = load_characteristic_definitions().numeric[name]
    return values.clip(definition.low, definition.high)


def _fill_categories(
    name: str, homes: HomeCharacteristics, regressions: _Regressions, is_missing: BoolArray
) -> CategoricalValues:
    """Return the characteristic `name`, with a regional category or RECS's shares where `is_missing`."""
    reported = homes.categorical[name]
    categories = reported.categories
    codes = reported.codes
    for region_name, defaults in load_regional_defaults().items():
        if name in defaults.categories:
            is_regional = is_missing & homes.categorical["region"].is_in(region_name)
            codes = np.where(is_regional, categories.index(defaults.categories[name]), codes)
            is_missing = is_missing & ~is_regional
    if name not in _list_regressed_characteristics() or not is_missing.any():
        return CategoricalValues(categories, codes)
    predicted = np.array([regressions.predict(name, category) for category in categories])
    shares = np.where(is_missing, predicted / predicted.sum(axis=0), np.eye(len(categories))[codes].T)
    return CategoricalValues(categories, codes, dict(zip(categories, shares, strict=True)))


def apply_typical_values(
    homes: HomeCharacteristics,
    responses: Mapping[str, FloatArray],
    asked_names: Set[str],
    parameters: EngineeringParameters,
) -> HomeCharacteristics:
    """Return `homes` with expected values for the characteristics that are not in `asked_names`.

    `responses` has the values that `homes` was built from. One that is not NaN there, because another
    response implies it, is retained. An end use that is asked about in part gets no saturation.
    """
    numeric = dict(homes.numeric)
    categorical = dict(homes.categorical)
    filled = dataclasses.replace(homes, numeric=numeric, categorical=categorical)
    all_missing = np.full(len(homes["year"]), np.nan)
    saturation_names = list_unasked_characteristics(asked_names)
    names = set(list_varying_characteristics() - asked_names)
    names -= set(list_unasked_characteristics(set())) - set(saturation_names)
    predictor_names = [name for name in ("climate", *SIZE_CHARACTERISTICS) if name in names]
    for group in (*([name] for name in predictor_names), names.difference(predictor_names)):
        regressions = _Regressions(filled, parameters)
        for name in group:
            is_missing = np.isnan(responses.get(name, all_missing))
            if name in categorical:
                categorical[name] = _fill_categories(name, filled, regressions, is_missing)
            elif not _has_custom_value(name, parameters):
                values = _compute_typical_number(
                    name, filled, regressions, name in saturation_names, parameters
                )
                numeric[name] = np.where(is_missing, values, numeric[name])
    if "water_heat_pump" not in asked_names and not _has_custom_value("water_heat_pump", parameters):
        hydronic_share = homes.categorical["heating_equipment"].get_share("heat_pump") * (
            1 - filled["ducted"]
        )
        is_european = homes.categorical["region"].is_in("europe")
        numeric["water_heat_pump"] = is_european * hydronic_share * parameters["saturation_water_heat_pump"]
    return filled
