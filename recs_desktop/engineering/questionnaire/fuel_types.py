"""Matching of a user's fuel to a built-in fuel type, and conversion to the user's unit."""

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.fuels import NON_ELECTRIC_FUELS, load_built_in_fuels
from recs_desktop.engineering.questionnaire.patterns import find_first_category
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.units import ELECTRICITY, fill_btu_per_unit, infer_fuel_from_name

GAS_UNITS = ("therm", "ccf", "mcf")


def infer_fuel_type(fuel: Fuel) -> str:
    """Return "electricity" or one of `NON_ELECTRIC_FUELS`, from the name of `fuel` or else from its unit."""
    is_gas = fuel.unit.casefold().startswith(GAS_UNITS) and infer_fuel_from_name(fuel.name) != ELECTRICITY
    type_by_unit = "gas" if is_gas else "electricity"
    names = f"{fuel.name} {infer_fuel_from_name(fuel.name)}"
    return find_first_category(names, NON_ELECTRIC_FUELS) or type_by_unit


def compute_unit_factor(fuel: Fuel) -> float:
    """Return the factor that converts the built-in unit (kWh or kBtu) to the unit of `fuel`."""
    btu = fill_btu_per_unit(fuel).btu_per_unit
    if not btu > 0:
        raise UserError(
            f"{fuel.name}: give the heat content of its unit ({fuel.unit}), to make estimates in it."
        )
    return load_built_in_fuels()[infer_fuel_type(fuel)].btu_per_unit / btu
