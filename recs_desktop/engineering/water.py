"""Energy use of water heaters, swimming pools and hot tubs."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.appliances import compute_annual_loads
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.degree_days import TemperatureBins
from recs_desktop.engineering.fuels import COMBUSTION_FUELS, NON_ELECTRIC_FUELS
from recs_desktop.engineering.regions import get_regional_factor
from recs_desktop.engineering.units import ANNUAL_DAYS, ANNUAL_HOURS, BTU_PER_KWH, WATER_HEAT_CAPACITY

RATED_GALLONS = 50
FREEZING_POINT = 32


@dataclass(frozen=True, eq=False)
class WaterHeatingEnergy:
    """Annual energy for water heating."""

    kwh: FloatArray
    fuel_kbtu: dict[str, FloatArray]
    """For each of `NON_ELECTRIC_FUELS`."""
    ambient_kwh: FloatArray
    """The heat that a heat pump delivers, less its electricity."""


def _compute_hot_water_load(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> FloatArray:
    """Return the annual Btu in the hot water used.

    Taps deliver water mixed to a set temperature, whereas appliances draw a volume at the tank's temperature.
    """
    mains_temperature = weather.annual_mean + parameters["mains_warming"]
    inlet_temperature = np.maximum(
        mains_temperature + parameters["ground_water_weight"] * (homes["ground_water"] - mains_temperature),
        FREEZING_POINT,
    )
    people = np.maximum(homes["people"], 1)
    pipe_waste = parameters["pipe_waste"] * people ** parameters["pipe_waste_power"]
    child_count = np.minimum(homes["children"], people - 1)
    further_people = people - 1 - child_count * (1 - parameters["child_draw"])
    daily_gallons = parameters["first_draw"] + parameters["person_draw"] * further_people + pipe_waste
    tap_gallons = ANNUAL_DAYS * daily_gallons * get_regional_factor(homes, "tap_water", parameters)
    hot_share = parameters.get_by_category("washer_hot_share", homes.categorical["wash_temperature"])
    hot_share += parameters.get_by_category("rinse_hot_share", homes.categorical["rinse_temperature"])
    washer_gallons = parameters.get_by_category("washer_water", homes.categorical["washer_style"])
    washer_gallons *= np.minimum(hot_share, 1)
    dishwasher_gallons = parameters.interpolate("dishwasher_water", homes.get_manufacture_year("dishwasher"))
    appliance_gallons = washer_gallons * compute_annual_loads(homes, "washer", parameters)
    appliance_gallons += dishwasher_gallons * compute_annual_loads(homes, "dishwasher", parameters)
    appliance_gallons *= get_regional_factor(homes, "appliance_water", parameters)
    tap_rise = np.maximum(parameters["tap_temperature"] - inlet_temperature, 0)
    return WATER_HEAT_CAPACITY * (
        tap_gallons * tap_rise
        + appliance_gallons * np.maximum(parameters["tank_temperature"] - inlet_temperature, 0)
    )


def estimate_water_heating(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> WaterHeatingEnergy:
    """Return the annual energy of the main and second water heaters, including standby losses."""
    load = _compute_hot_water_load(homes, weather, parameters)
    second_fuel = homes.categorical["second_water_fuel"]
    second_share = parameters["second_heater_share"] * (1 - second_fuel.get_share("none"))
    relative_surface = (homes["tank_gallons"] / RATED_GALLONS) ** (2 / 3)
    degree_hours = ANNUAL_HOURS * (parameters["tank_temperature"] - parameters["tank_room"])
    manufacture_year = homes.get_manufacture_year("water_heater")
    electric_standby, gas_standby = (
        relative_surface * degree_hours * parameters.interpolate(key, manufacture_year)
        for key in ("electric_tank_loss", "gas_tank_loss")
    )

    def compute_btu(fuel: str) -> FloatArray:
        main_count = homes.categorical["water_fuel"].get_share(fuel)
        second_count = second_fuel.get_share(fuel)
        heat = load * (main_count * (1 - second_share) + second_count * second_share)
        tank_count = main_count + second_count
        if fuel == "electric":
            return heat / parameters["electric_recovery"] + tank_count * electric_standby
        if fuel in COMBUSTION_FUELS:
            return heat / parameters["gas_recovery"] + tank_count * gas_standby
        # These fuels heat a tank through a coil. It has no flue, so it loses as much as an electric one.
        return (heat + tank_count * electric_standby) / parameters[f"fuel_efficiency_{fuel}"]

    billed_share = 1 - homes["shared_water_heater"] * (1 - parameters["shared_heater_billed"])
    resistance_kwh = billed_share * compute_btu("electric") / BTU_PER_KWH
    ambient_kwh = resistance_kwh * homes["water_heat_pump"] * (1 - 1 / parameters["water_heat_pump_cop"])
    return WaterHeatingEnergy(
        kwh=resistance_kwh - ambient_kwh,
        fuel_kbtu={fuel: compute_btu(fuel) / 1000 for fuel in NON_ELECTRIC_FUELS},
        ambient_kwh=ambient_kwh,
    )


def estimate_pools(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> tuple[FloatArray, FloatArray]:
    """Return the annual kWh of the pump and any electric heater, and the kBtu that a gas heater would use."""
    months = homes.get_or_default("pool_months", 12 * weather.warm_fraction.mean(axis=1))
    fuel = homes.categorical["pool_fuel"]
    pump_kwh = parameters["pool_pump"] * (
        months + (12 - months) * parameters.interpolate("pool_off_season", weather.annual_mean)
    )
    pump_kwh *= 1 - parameters["variable_speed_saving"] * homes["variable_speed_pump"]
    return (
        homes["pool"] * (pump_kwh + fuel.get_share("electric") * months * parameters["electric_pool_heater"]),
        homes["pool"] * months * parameters["gas_pool_heater"],
    )


def estimate_hot_tubs(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> tuple[FloatArray, FloatArray]:
    """Return the annual kWh of the pump and any electric heater, and the kBtu that a gas heater would use."""
    months_used = homes["hot_tub_months"]
    fuel = homes.categorical["hot_tub_fuel"]
    effective_months = homes["hot_tub"] * (months_used + (12 - months_used) * parameters["hot_tub_idle"])
    temperature_rise = np.maximum(parameters["hot_tub_temperature"] - weather.annual_mean, 0)
    btu = effective_months / 12 * ANNUAL_HOURS * parameters["hot_tub_loss"] * temperature_rise
    return (
        effective_months * parameters["hot_tub_pump"] + fuel.get_share("electric") * btu / BTU_PER_KWH,
        btu / parameters["gas_hot_tub_efficiency"] / 1000,
    )
