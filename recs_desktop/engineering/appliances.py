"""Energy use of refrigeration, cooking and cleaning appliances: count × usage × unit consumption."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.degree_days import TemperatureBins
from recs_desktop.engineering.fuels import COMBUSTION_FUELS, SOLID_FUELS
from recs_desktop.engineering.regions import get_regional_factor
from recs_desktop.engineering.units import ANNUAL_WEEKS

RATED_CUBIC_FEET = 20


def has_nth_unit(unit_count: FloatArray, ordinal: int) -> FloatArray:
    """Return 1 where `unit_count` reaches `ordinal`, and 0 elsewhere. A fractional count gives a fraction."""
    return np.clip(unit_count - (ordinal - 1), 0, 1)


def compute_annual_loads(
    homes: HomeCharacteristics, appliance: str, parameters: EngineeringParameters
) -> FloatArray:
    """Return the loads per year of `appliance`, which is "washer", "dryer" or "dishwasher"."""
    return homes[appliance] * ANNUAL_WEEKS * np.minimum(homes[f"{appliance}_loads"], parameters["most_loads"])


def compute_aging_factor(
    homes: HomeCharacteristics, equipment: str, parameters: EngineeringParameters
) -> FloatArray:
    """Return the factor by which the age of `equipment` raises its compressor's energy use."""
    return 1 + parameters["ageing"] * homes[f"{equipment}_age"]


def _compute_cabinet_kwh(
    homes: HomeCharacteristics, name: str, appliance: str, parameters: EngineeringParameters
) -> FloatArray:
    """Return the annual kWh of one refrigerator or freezer, from its volume, age and Energy Star label.

    `name` is the prefix of its characteristics, such as "refrigerator_1". `appliance` is "refrigerator" or
    "freezer", and selects the assumptions.
    """
    fixed_share = parameters[f"cabinet_fixed_{appliance}"]
    size_factor = fixed_share + (1 - fixed_share) * homes[f"{name}_volume"] / RATED_CUBIC_FEET
    size_factor *= 1 - parameters["certified_saving"] * homes[f"{name}_certified"]
    return (
        size_factor
        * parameters.interpolate(appliance, homes.get_manufacture_year(name))
        * compute_aging_factor(homes, name, parameters)
    )


def _compute_location_factor(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> FloatArray:
    """Return the factor on the energy of refrigeration for a home's climate and region."""
    climate_factor = parameters.interpolate("cabinet_climate", weather.annual_mean)
    return climate_factor * get_regional_factor(homes, "refrigeration", parameters)


def estimate_refrigerators(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> FloatArray:
    """Return the annual kWh of all of a home's refrigerators. Only the first two are modeled in detail."""
    unit_count = homes["refrigerators"]
    kwh = has_nth_unit(unit_count, 1) * homes["ice_dispenser"] * parameters["ice_dispenser"]
    kwh += np.maximum(unit_count - 2, 0) * parameters["further_refrigerator"]
    for ordinal, operating_share in (
        (1, has_nth_unit(unit_count, 1)),
        (2, has_nth_unit(unit_count, 2) * homes["refrigerator_2_months"] / 12),
    ):
        door_factor = parameters.get_by_category(
            "refrigerator_doors", homes.categorical[f"refrigerator_{ordinal}_doors"]
        )
        kwh += (
            operating_share
            * door_factor
            * _compute_cabinet_kwh(homes, f"refrigerator_{ordinal}", "refrigerator", parameters)
        )
    return kwh * _compute_location_factor(homes, weather, parameters)


def estimate_freezers(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> FloatArray:
    """Return the annual kWh of separate freezers."""
    unit_kwh = _compute_cabinet_kwh(homes, "freezer", "freezer", parameters)
    unit_kwh *= parameters.get_by_category("freezer_style", homes.categorical["freezer_style"])
    return homes["freezers"] * unit_kwh * _compute_location_factor(homes, weather, parameters)


def estimate_cooking(homes: HomeCharacteristics, fuel: str, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual energy of cooktops and ovens: kWh if `fuel` is "electric", and otherwise kBtu."""
    technology = "electric" if fuel == "electric" else "gas"
    weekly_energy = sum(
        homes.categorical[f"{appliance}_fuel"].get_share(fuel)
        * np.minimum(homes[f"{appliance}_uses"], parameters["most_meals"])
        * parameters[f"{technology}_{appliance}"]
        for appliance in ("cooktop", "oven")
    )
    if fuel in SOLID_FUELS:
        weekly_energy *= parameters["solid_fuel_cooking"]
    return ANNUAL_WEEKS * weekly_energy * parameters.interpolate("meal_size", homes["people"])


def estimate_small_kitchen(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual kWh of microwave ovens, coffee makers and other small kitchen appliances."""
    return (
        homes["microwaves"] * parameters["microwave_standby"]
        + has_nth_unit(homes["microwaves"], 1)
        * ANNUAL_WEEKS
        * homes["microwave_uses"]
        * parameters["microwave"]
        + homes["coffee_maker"] * parameters["coffee_maker"]
        + homes["small_appliances"] * parameters["small_appliance"]
    )


def compute_dryer_loads(
    homes: HomeCharacteristics, fuel: str, parameters: EngineeringParameters
) -> FloatArray:
    """Return the loads per year dried with `fuel`, adjusted for the water that the washer's spin removes."""
    spin_factor = parameters.get_by_category("spin", homes.categorical["washer_style"])
    return (
        homes.categorical["dryer_fuel"].get_share(fuel)
        * compute_annual_loads(homes, "dryer", parameters)
        * spin_factor
        * get_regional_factor(homes, "drying", parameters)
    )


def estimate_cleaning_appliances(
    homes: HomeCharacteristics, parameters: EngineeringParameters
) -> dict[str, FloatArray]:
    """Return the annual kWh of dishwashers, washers and dryers by end use, excluding their hot water."""
    washer_kwh_per_load = parameters.get_by_category("washer", homes.categorical["washer_style"])
    washer_kwh_per_load *= get_regional_factor(homes, "washing", parameters)
    combustion_dryer_loads = sum(compute_dryer_loads(homes, fuel, parameters) for fuel in COMBUSTION_FUELS)
    return {
        "dishwashers": compute_annual_loads(homes, "dishwasher", parameters) * parameters["dishwasher"],
        "clothes_washers": compute_annual_loads(homes, "washer", parameters) * washer_kwh_per_load,
        "dryers": compute_dryer_loads(homes, "electric", parameters) * parameters["electric_dryer"],
        "gas_dryer_motors": np.asarray(combustion_dryer_loads * parameters["gas_dryer_motor"]),
    }
