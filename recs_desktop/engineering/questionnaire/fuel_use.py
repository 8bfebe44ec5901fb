"""Which homes use each fuel, and the fuel shares of appliances that a survey does not ask about.

A fuel use is an array by home: 1 for a user, 0 for a non-user, and NaN where it is undetermined.
"""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.assumptions import CategoricalValues, EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.fuels import NON_ELECTRIC_FUELS
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable

FuelUse = Mapping[str, FloatArray]
"""The fuel use of each fuel type in `NON_ELECTRIC_FUELS`."""

DEFAULT_APPLIANCE_FUELS = {
    "heating_fuel": "other",
    "water_fuel": "electric",
    "cooktop_fuel": "electric",
    "oven_fuel": "electric",
    "dryer_fuel": "electric",
    "pool_fuel": "other",
    "hot_tub_fuel": "electric",
}
"""For each characteristic that names an appliance's fuel, the category that takes the unallocated share."""


def read_billed_use(raw_table: RawTable, fuels: Iterable[Fuel]) -> dict[str, FloatArray]:
    """Return the use of each non-electric fuel among `fuels`, from the annual bills in `raw_table` alone.

    A blank bill means a non-user only where the home has a bill for another fuel.
    """
    bills: dict[str, FloatArray] = {}
    for fuel in fuels:
        amounts = read_numbers(raw_table, fuel.bill)[0]
        bills[infer_fuel_type(fuel)] = np.fmax(amounts, bills.get(infer_fuel_type(fuel), np.nan))
    has_any_bill = ~np.isnan(np.stack([*bills.values()])).all(axis=0)
    return {
        fuel_type: np.where(has_any_bill, amounts > 0, np.nan)
        for fuel_type, amounts in bills.items()
        if fuel_type in NON_ELECTRIC_FUELS
    }


def fill_with_user_share(fuel_use: FloatArray) -> FloatArray:
    """Replace each NaN in `fuel_use` with the share of users among the other homes, or 1 if all are NaN."""
    is_undetermined = np.isnan(fuel_use)
    return np.where(
        is_undetermined, 1.0 if is_undetermined.all() else fuel_use[~is_undetermined].mean(), fuel_use
    )


def _compute_use_probability(
    fuel_type: str, fuel_use: FloatArray, homes: HomeCharacteristics, parameters: EngineeringParameters
) -> FloatArray:
    if fuel_type == "gas":
        return np.where(
            np.isnan(fuel_use), parameters.interpolate("gas_users", homes["heating_degree_days"]), fuel_use
        )
    return np.where(np.isnan(fuel_use), parameters.get(f"fuel_users_{fuel_type}", 0.0), fuel_use)


def _compute_electric_heating_share(
    gas_use: FloatArray, homes: HomeCharacteristics, parameters: EngineeringParameters
) -> FloatArray:
    with_gas = parameters.interpolate("electric_heating_with_gas", homes["heating_degree_days"])
    without_gas = parameters.interpolate("electric_heating_without_gas", homes["heating_degree_days"])
    return gas_use * with_gas + (1 - gas_use) * without_gas


def apply_fuel_shares(
    homes: HomeCharacteristics,
    responses: Mapping[str, FloatArray],
    fuel_use: FuelUse,
    parameters: EngineeringParameters,
) -> HomeCharacteristics:
    """Divide each appliance with no fuel in `responses` among the fuels that its home may use."""
    probabilities = {
        fuel: _compute_use_probability(fuel, fuel_use[fuel], homes, parameters) for fuel in NON_ELECTRIC_FUELS
    }
    categorical = dict(homes.categorical)
    for name, default_category in DEFAULT_APPLIANCE_FUELS.items():
        is_missing = np.isnan(responses.get(name, np.nan))
        if not is_missing.any():
            continue
        keys = {fuel: f"{name}_share_{fuel}" for fuel in NON_ELECTRIC_FUELS}
        shares = {
            fuel: probabilities[fuel] * parameters[key] for fuel, key in keys.items() if key in parameters
        }
        total = np.sum(list(shares.values()), axis=0)
        shares = {fuel: share / np.maximum(total, 1) for fuel, share in shares.items()}
        shares[default_category] = np.maximum(1 - total, 0)
        if name == "heating_fuel":
            electric = _compute_electric_heating_share(probabilities["gas"], homes, parameters)
            shares["electric"] = np.minimum(electric, shares[default_category])
            shares[default_category] = shares[default_category] - shares["electric"]
        reported = categorical[name]
        categorical[name] = CategoricalValues(
            reported.categories,
            reported.codes,
            {
                category: np.where(is_missing, shares.get(category, 0), reported.is_in(category))
                for category in reported.categories
            },
        )
    return dataclasses.replace(homes, categorical=categorical)
