"""Energy use of air conditioning, evaporative coolers, fans, humidifiers and dehumidifiers."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.appliances import compute_aging_factor
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.degree_days import TemperatureBins, compute_humidity_ratio, compute_ramp
from recs_desktop.engineering.envelope import Envelope, compute_conditioned_share, compute_indoor_temperature
from recs_desktop.engineering.units import AIR_LATENT_HEAT_FACTOR, ANNUAL_DAYS, ANNUAL_HOURS


@dataclass(frozen=True, eq=False)
class CoolingEnergy:
    """Annual electricity for air conditioning. `fan_kwh`, for the central air handler, is not in `kwh`."""

    kwh: FloatArray
    fan_kwh: FloatArray


def _compute_cooling_load(
    homes: HomeCharacteristics,
    envelope: Envelope,
    weather: TemperatureBins,
    internal_gains: FloatArray,
    parameters: EngineeringParameters,
) -> FloatArray:
    """Return the sensible plus latent cooling load in Btu/h, of shape (homes, bins)."""
    climate = homes.categorical["climate"]
    infiltration = envelope.infiltration * parameters["summer_infiltration"]
    conductance = envelope.compute_conductance(infiltration)
    roof_sol_air_excess = parameters["roof_sun"] * (1 - parameters["tile_roof_saving"] * homes["tile_roof"])
    opaque_solar_gain = envelope.roof * roof_sol_air_excess + envelope.walls * parameters["wall_sun"]
    window_solar_gain = envelope.solar_aperture * parameters["blinds_summer"] * parameters["summer_sun"] / 24
    solar_gain = window_solar_gain + opaque_solar_gain * parameters.get_by_category("sunshine", climate)
    solar_gain *= 1 - parameters["tree_shade"] * homes["shade_trees"]
    balance_point = (
        compute_indoor_temperature(homes, "summer", parameters) - (internal_gains + solar_gain) / conductance
    )
    excess_temperature = envelope.compute_ambient_temperature(weather, infiltration) - balance_point[:, None]
    sensible = conductance[:, None] * excess_temperature.clip(min=0)

    outdoor_humidity = compute_humidity_ratio(
        weather.outdoor - parameters.get_by_category("dew_point_depression", climate)[:, None]
    )
    infiltration_latent = (
        AIR_LATENT_HEAT_FACTOR
        * infiltration[:, None]
        * (outdoor_humidity - compute_humidity_ratio(parameters["indoor_dew_point"]))
    )
    latent = np.maximum(infiltration_latent + parameters["person_moisture"] * homes["people"][:, None], 0)
    served_share = compute_conditioned_share(homes, "cooled_area", parameters["uncooled_coupling"])
    served_share *= 1 - parameters["evaporative_share"] * homes["evaporative_cooler"]
    return served_share[:, None] * weather.warm_fraction * (sensible + latent * (sensible > 0))


def estimate_air_conditioning(
    homes: HomeCharacteristics,
    envelope: Envelope,
    weather: TemperatureBins,
    internal_gains: FloatArray,
    parameters: EngineeringParameters,
) -> CoolingEnergy:
    """Return the annual electricity of central and room air conditioners.

    `internal_gains` is the heat from occupants and appliances, in Btu/h.
    """
    load = _compute_cooling_load(homes, envelope, weather, internal_gains, parameters)
    temperature_factor = np.exp(parameters["cooling_slope"] * (weather.outdoor - parameters["rated_day"]))

    def compute_kwh(heat_removed: FloatArray, equipment: str, rating_key: str) -> FloatArray:
        initial_rating = parameters.interpolate(rating_key, homes.get_manufacture_year(equipment))
        rating = initial_rating / compute_aging_factor(homes, equipment, parameters)
        btu = (heat_removed * temperature_factor).mean(axis=1) * ANNUAL_HOURS
        return btu / (1000 * rating * parameters["field_efficiency"])

    has_central = homes["central_cooling"]
    room_share = np.minimum(homes["room_coolers"], 1) * (1 - has_central * (1 - parameters["room_share"]))
    capacity = homes["room_coolers"] * parameters["room_cooler_output"]
    room_usage = parameters.get_by_category("cooling_habit", homes.categorical["room_cooling_habit"])
    room_demand = load * room_share[:, None]
    room_output = np.minimum(room_demand, capacity[:, None])
    room_load = room_usage[:, None] * room_output
    central_usage = parameters.get_by_category("cooling_habit", homes.categorical["central_cooling_habit"])
    ducted_load = load * (central_usage * has_central * (1 - room_share) / envelope.duct_efficiency)[:, None]
    # SEER includes an indoor fan that is weaker than real ducts need, so that share is removed and the
    # fan is estimated separately.
    rated_kwh = compute_kwh(ducted_load, "central_cooling", "central_seer")
    outdoor_kwh = rated_kwh * (1 - parameters["cooling_fan_share"])
    return CoolingEnergy(
        kwh=outdoor_kwh + compute_kwh(room_load, "room_cooler", "room_eer"),
        fan_kwh=ducted_load.mean(axis=1) * ANNUAL_HOURS / 1e6 * parameters["cooling_fan"],
    )


def _estimate_evaporative_coolers(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> FloatArray:
    excess_temperature = weather.outdoor - parameters["cooling_start"]
    hours = ANNUAL_HOURS * compute_ramp(excess_temperature, parameters["evaporative_range"]).mean(axis=1)
    has_air_conditioning = np.minimum(homes["central_cooling"] + homes["room_coolers"], 1)
    share = homes["evaporative_cooler"] * (1 - has_air_conditioning * (1 - parameters["evaporative_share"]))
    return share * hours * homes["floor_area"] * parameters["evaporative_power"] / 1000


def estimate_air_appliances(
    homes: HomeCharacteristics, weather: TemperatureBins, parameters: EngineeringParameters
) -> dict[str, FloatArray]:
    """Return the annual kWh of evaporative coolers, fans, dehumidifiers and humidifiers, by end use."""
    warm_days = ANNUAL_DAYS * weather.warm_fraction.mean(axis=1)
    first_fan = np.minimum(homes["ceiling_fans"], 1)
    effective_fan_count = first_fan + parameters["further_fans"] * (homes["ceiling_fans"] - first_fan)
    all_year_share = homes.categorical["ceiling_fan_habit"].get_share("all_year")
    cool_day_use = all_year_share + (1 - all_year_share) * parameters["cool_day_fans"]
    fan_days = warm_days + cool_day_use * (ANNUAL_DAYS - warm_days)
    daily_fan_hours = parameters.get_by_category("ceiling_fan_hours", homes.categorical["ceiling_fan_habit"])
    fan_hours = fan_days * daily_fan_hours
    other_fan_daily_kwh = sum(
        homes[f"{fan}s"] * parameters[fan] for fan in ("floor_fan", "house_fan", "attic_fan")
    )
    dehumidifier_months = homes["dehumidifiers"] * homes["dehumidifier_months"]
    dehumidifier_monthly_kwh = parameters.get_by_category("dehumidifier", homes.categorical["climate"])
    return {
        "evaporative_coolers": _estimate_evaporative_coolers(homes, weather, parameters),
        "ceiling_fans": effective_fan_count * fan_hours * parameters["ceiling_fan_power"] / 1000,
        "other_fans": other_fan_daily_kwh * warm_days,
        "dehumidifiers": dehumidifier_months * dehumidifier_monthly_kwh,
        "humidifiers": homes["humidifiers"] * homes["humidifier_months"] * parameters["humidifier"],
    }
