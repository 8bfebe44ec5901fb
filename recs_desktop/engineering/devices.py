"""Energy use of lighting, electronics, electric vehicles and the residual end use."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.appliances import has_nth_unit
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.envelope import compute_finished_area
from recs_desktop.engineering.units import ANNUAL_DAYS

OTHER_DEVICES = (
    "well_pump",
    "engine_heater",
    "aquarium",
    "wine_chiller",
    "medical_devices",
    "home_business",
    "unusual_activity",
)
"""The characteristics that identify the owners of the end use `other_reported`."""

LAMP_TYPES = ("incandescent", "fluorescent", "led")
AREA_PER_SQUARED_DIAGONAL = 16 * 9 / (16**2 + 9**2)
"""The area of a 16:9 screen divided by the square of its diagonal."""


def _sum_unit_consumption(
    homes: HomeCharacteristics, parameters: EngineeringParameters, **parameter_keys: str
) -> FloatArray:
    """Return Σ count × unit consumption. Each keyword maps a characteristic to its parameter's key."""
    return np.sum([homes[name] * parameters[key] for name, key in parameter_keys.items()], axis=0)


def _compute_lamp_watts(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the mean lamp power in W: that of the reported lamp types, shrunk toward the year's default."""
    watts_by_type = np.array([parameters[f"lamp_power_{lamp}"] for lamp in LAMP_TYPES])
    default_mix = np.array([parameters[f"typical_{lamp}_lamps"] for lamp in LAMP_TYPES]) + 1e-9
    led_share = parameters.interpolate("led_replacement", homes["year"])
    default_mix_watts = watts_by_type @ default_mix / default_mix.sum()
    default_watts = (1 - led_share) * default_mix_watts + led_share * parameters["lamp_power_led"]
    reported_mix = np.array([homes[f"{lamp}_lamps"] for lamp in LAMP_TYPES])
    total = reported_mix.sum(axis=0)
    reported_watts = np.divide(watts_by_type @ reported_mix, total, out=default_watts.copy(), where=total > 0)
    return reported_watts + parameters["unreported_mix"] * (default_watts - reported_watts)


def estimate_lighting(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual kWh of indoor and outdoor lighting."""
    indoor_count = homes.get_or_default(
        "lamps", compute_finished_area(homes, parameters) / 1000 * parameters["lamp_density"]
    )
    outdoor_count = homes.get_or_default(
        "outdoor_lamps", parameters.get_by_category("outdoor_lamps", homes.categorical["housing"])
    )
    lamp_counts = {usage_class: homes[f"lamps_{usage_class}"] for usage_class in ("all_day", "long", "short")}
    unclassified = np.maximum(indoor_count - sum(lamp_counts.values()), 0)
    lamp_counts["under_an_hour"] = unclassified * homes["regular_lamps_counted"]
    lamp_counts["seldom"] = unclassified - lamp_counts["under_an_hour"]
    for usage_class in ("long", "short"):
        lamp_counts[usage_class] = lamp_counts[usage_class] * (
            1 + homes["summer_lamps"] * (parameters["year_round_lamps"] - 1)
        )
    lamp_counts["night"] = np.fmin(homes["night_lamps"], homes["outdoor_lamps"])
    lamp_counts["outdoor"] = np.maximum(outdoor_count - lamp_counts["night"], 0)
    daily_lamp_hours = sum(
        lamp_count * parameters[f"lamp_hours_{usage_class}"]
        for usage_class, lamp_count in lamp_counts.items()
    )
    return ANNUAL_DAYS * daily_lamp_hours * _compute_lamp_watts(homes, parameters) / 1000


def estimate_televisions(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual kWh of televisions and peripherals. Only the first three are modeled in detail."""
    television_count = homes["televisions"]
    kwh = (
        television_count * parameters["television_standby"]
        + np.maximum(television_count - 3, 0) * parameters["further_television"]
    )
    for ordinal in (1, 2, 3):
        name = f"television_{ordinal}"
        screen_watts = AREA_PER_SQUARED_DIAGONAL * homes[f"{name}_size"] ** 2
        screen_watts *= parameters.get_by_category("screen_power", homes.categorical[f"{name}_screen"])
        screen_watts *= parameters.interpolate("screen_year", homes["year"])
        watts = parameters["television_base"] + screen_watts
        hours = ANNUAL_DAYS * (5 * homes[f"{name}_weekday"] + 2 * homes[f"{name}_weekend"]) / 7
        kwh += has_nth_unit(television_count, ordinal) * watts * hours / 1000
    peripheral_kwh = _sum_unit_consumption(
        homes,
        parameters,
        set_top_boxes="set_top_box",
        recorders="recorder",
        consoles="console",
        players="player",
        audio_systems="audio_system",
    )
    return kwh + has_nth_unit(television_count, 1) * peripheral_kwh


def estimate_computers(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual kWh of computers, handheld devices, printers and network equipment."""
    other_kwh = _sum_unit_consumption(
        homes, parameters, laptops="laptop", handhelds="handheld", printers="printer", internet="network"
    )
    return homes["desktops"] * parameters.interpolate("desktop", homes["year"]) + other_kwh


def estimate_vehicles(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual kWh of charging electric vehicles at home."""
    annual_kwh = parameters["vehicle_miles"] * parameters["vehicle_energy"]
    return homes["electric_vehicle"] * homes["home_charging"] * annual_kwh


def estimate_other_reported(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual kWh of the devices that a survey asks about and no other end use includes."""
    return _sum_unit_consumption(
        homes, parameters, small_electronics="small_electronic", **{name: name for name in OTHER_DEVICES}
    )


def estimate_residual_electricity(
    homes: HomeCharacteristics, parameters: EngineeringParameters
) -> FloatArray:
    """Return the annual kWh of the residual end use, which covers whatever the survey does not ask about."""
    area_kwh = compute_finished_area(homes, parameters) * parameters["unknown_area"]
    return (
        parameters["unknown_home"]
        + area_kwh
        + _sum_unit_consumption(homes, parameters, people="unknown_person", rural="unknown_rural")
    )


def estimate_residual_gas(homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
    """Return the annual kBtu of the residual end use of natural gas."""
    return parameters["unknown_gas"] + _sum_unit_consumption(
        homes, parameters, gas_grill="gas_grill", gas_lights="gas_light"
    )
