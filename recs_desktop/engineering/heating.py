"""Space heating: the load in each temperature bin, and the energy that the equipment uses to meet it."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.appliances import compute_aging_factor
from recs_desktop.engineering.assumptions import CategoricalValues, EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.degree_days import TemperatureBins, compute_ramp
from recs_desktop.engineering.envelope import Envelope, compute_conditioned_share, compute_indoor_temperature
from recs_desktop.engineering.fuels import COMBUSTION_FUELS, NON_ELECTRIC_FUELS, SECONDARY_HEATING_FUELS
from recs_desktop.engineering.regions import get_regional_factor
from recs_desktop.engineering.units import ANNUAL_HOURS, BTU_PER_KWH

HEAT_PUMP_RATING_TEMPERATURE = 47
"""In °F."""
REFERENCE_TIME_CONSTANT = 15
"""In hours."""


@dataclass(frozen=True, eq=False)
class HeatingEnergy:
    """Annual energy for space heating. `fan_kwh`, for the air handler or pump, is not in `kwh`."""

    kwh: FloatArray
    fuel_kbtu: dict[str, FloatArray]
    """For each of `NON_ELECTRIC_FUELS`."""
    fan_kwh: FloatArray
    ambient_kwh: FloatArray
    """The heat that a heat pump delivers, less its electricity."""


def _resolve_equipment(homes: HomeCharacteristics) -> CategoricalValues:
    """Return the heating equipment. An electric furnace with a central heat pump counts as the heat pump."""
    reported = homes.categorical["heating_equipment"]
    is_electric = homes.categorical["heating_fuel"].is_in("electric")
    is_air_handler = reported.is_in("furnace") & is_electric & (homes["cooling_heat_pump"] > 0.5)
    return CategoricalValues(
        reported.categories, np.where(is_air_handler, reported.categories.index("heat_pump"), reported.codes)
    )


def compute_net_heat_loss(loss: FloatArray, gains: FloatArray, time_constant: FloatArray) -> FloatArray:
    """Return `loss` minus the usable part of `gains`, by the gain utilization factor of ISO 13790.

    `time_constant` is the building's, in hours. The arguments broadcast together.
    """
    exponent = 1 + time_constant / REFERENCE_TIME_CONSTANT
    # The usable gain is symmetric in loss and gains. Using the ratio that is below 1 avoids overflow.
    smaller = np.minimum(loss, gains)
    larger = np.maximum(loss, gains).clip(min=1e-9)
    ratio = (smaller / larger).clip(max=1 - 1e-9)
    ratio_power = ratio**exponent
    return loss - smaller * (1 - ratio_power) / (1 - ratio_power * ratio)


def _compute_heating_load(
    homes: HomeCharacteristics,
    envelope: Envelope,
    weather: TemperatureBins,
    internal_gains: FloatArray,
    parameters: EngineeringParameters,
) -> FloatArray:
    """Return the heating load in Btu/h, of shape (homes, bins): heat loss minus usable gains."""
    conductance = envelope.compute_conductance(envelope.infiltration)
    electric_share = homes.as_surveyed.categorical["heating_fuel"].get_share("electric")
    conductance *= 1 + electric_share * (parameters["electric_heat_shell"] - 1)
    # In series with the coupling between rooms: a higher loss leaves other rooms further below the setpoint.
    conductance = 1 / (1 / conductance + 1 / (parameters["room_coupling"] * homes["floor_area"]))
    indoor_temperature = compute_indoor_temperature(homes, "winter", parameters)[:, None]
    temperature_difference = np.maximum(
        indoor_temperature - envelope.compute_ambient_temperature(weather, envelope.infiltration), 0
    )
    total_gains = (
        internal_gains + envelope.solar_aperture * parameters["blinds_winter"] * parameters["winter_sun"] / 24
    )
    time_constant = parameters["heat_capacity"] * homes["floor_area"] / conductance
    net_loss = compute_net_heat_loss(
        conductance[:, None] * temperature_difference, total_gains[:, None], time_constant[:, None]
    )
    heated_share = compute_conditioned_share(homes, "heated_area", parameters["unheated_coupling"])
    served_share = homes["heated"] * heated_share
    served_share *= parameters.get_by_category("heating_habit", homes.categorical["heating_habit"])
    return served_share[:, None] * net_loss


def _compute_heat_pump_input(
    homes: HomeCharacteristics, weather: TemperatureBins, load: FloatArray, parameters: EngineeringParameters
) -> FloatArray:
    """Return the load-weighted electricity per unit of heat, including resistance backup on cold days."""
    initial_cop = parameters.interpolate("heat_pump_cop", homes.get_manufacture_year("heating"))
    rated_cop = initial_cop / compute_aging_factor(homes, "heating", parameters)
    cop = rated_cop[:, None] * (
        1 + parameters["heat_pump_slope"] * (weather.outdoor - HEAT_PUMP_RATING_TEMPERATURE)
    )
    backup_share = compute_ramp(parameters["backup_start"] - weather.outdoor, parameters["backup_range"])
    backup_share *= get_regional_factor(homes, "backup_heat", parameters)[:, None]
    input_ratio = backup_share + (1 - backup_share) / np.maximum(cop, 1)
    air_source = (load * input_ratio).sum(axis=1) / np.maximum(load.sum(axis=1), 1e-9)
    return air_source + homes["ground_source"] * (1 / parameters["ground_source_cop"] - air_source)


def _compute_secondary_heat(
    homes: HomeCharacteristics, load: FloatArray, parameters: EngineeringParameters
) -> FloatArray:
    """Return the annual Btu from secondary heating. Occasional use is capped at the room heaters' output."""
    usage_level = homes.categorical["secondary_use"]
    portable_output = homes["portable_heaters"] * parameters["portable_output"]
    max_output = np.where(usage_level.is_in("regular", "heavy"), np.inf, portable_output)
    demand = load * parameters.get_by_category("secondary_share", usage_level)[:, None]
    output = np.minimum(demand, max_output[:, None])
    return ANNUAL_HOURS * output.mean(axis=1)


def estimate_space_heating(
    homes: HomeCharacteristics,
    envelope: Envelope,
    weather: TemperatureBins,
    internal_gains: FloatArray,
    parameters: EngineeringParameters,
) -> HeatingEnergy:
    """Return the annual energy of main and secondary space heating.

    `internal_gains` is the heat from occupants and appliances, in Btu/h.
    """
    equipment = _resolve_equipment(homes)
    fuel = homes.categorical["heating_fuel"]
    load = (
        _compute_heating_load(homes, envelope, weather, internal_gains, parameters)
        * parameters.get_by_category("heating_zoning", _resolve_equipment(homes.as_surveyed))[:, None]
    )
    annual_load = load.mean(axis=1) * ANNUAL_HOURS

    secondary_count = sum(
        homes[f"secondary_{name}"] for name in ("electric", *SECONDARY_HEATING_FUELS, "other")
    )
    heat_per_secondary = _compute_secondary_heat(homes, load, parameters) / np.maximum(secondary_count, 1)
    duct_efficiency = np.where(equipment.is_in("furnace", "heat_pump"), envelope.duct_efficiency, 1)
    main_output = (annual_load - heat_per_secondary * secondary_count) / duct_efficiency

    fan_rate = parameters.get_by_category("heating_fan", equipment)
    # Without ducts, a furnace or a heat pump has a boiler's circulation pump in place of its fan.
    pump_difference = equipment.is_in("furnace", "heat_pump") * (parameters["heating_fan_boiler"] - fan_rate)
    fan_kwh = main_output / 1e6 * (fan_rate + (1 - homes["ducted"]) * pump_difference)
    is_heat_pump = equipment.is_in("heat_pump", "ductless")
    electric_input = (
        main_output
        * np.where(is_heat_pump, _compute_heat_pump_input(homes, weather, load, parameters), 1)
        / BTU_PER_KWH
    )
    # The fan is subtracted: a heat pump's COP includes it, and in an electric furnace it supplies heat.
    main_kwh = fuel.get_share("electric") * np.maximum(electric_input - fan_kwh, 0)
    efficiency = parameters.interpolate("furnace_efficiency", homes.get_manufacture_year("heating"))
    main_input = main_output / (efficiency * parameters.get_by_category("burner_efficiency", equipment))

    def compute_kbtu(name: str) -> FloatArray:
        secondary_output = heat_per_secondary * homes.numeric.get(f"secondary_{name}", 0.0)
        if name in COMBUSTION_FUELS:
            btu = fuel.get_share(name) * main_input + secondary_output / parameters["fireplace_efficiency"]
        else:
            btu = (fuel.get_share(name) * main_output + secondary_output) / parameters[
                f"fuel_efficiency_{name}"
            ]
        return btu / 1000

    return HeatingEnergy(
        kwh=main_kwh + heat_per_secondary * homes["secondary_electric"] / BTU_PER_KWH,
        fuel_kbtu={name: compute_kbtu(name) for name in NON_ELECTRIC_FUELS},
        fan_kwh=fan_kwh,
        ambient_kwh=fuel.get_share("electric") * np.maximum(main_output / BTU_PER_KWH - electric_input, 0),
    )
