"""Default saturations (shares of homes with an appliance), for end uses that a survey does not ask about."""

from collections.abc import Set

from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.devices import OTHER_DEVICES
from recs_desktop.engineering.fuels import load_built_in_fuels
from recs_desktop.schema.data_schema import Fuel

COMMON_OWNERSHIP = {
    "heating": ("heating_fuel",),
    "water_heating": ("water_fuel",),
    "cooking": ("cooktop_fuel", "oven_fuel"),
    "dryers": ("dryer", "dryer_fuel"),
    "clothes_washers": ("washer",),
    "dishwashers": ("dishwasher",),
    "televisions": ("televisions",),
    "computers": ("desktops", "laptops"),
    "ceiling_fans": ("ceiling_fans",),
    "other_fans": ("floor_fans", "house_fans", "attic_fans"),
    "small_kitchen": ("microwaves", "coffee_maker", "small_appliances"),
}
"""For each end use that a home has by default, the characteristics that identify its owners."""

OPTIONAL_OWNERSHIP = {
    "cooling": ("central_cooling", "room_coolers"),
    "freezers": ("freezers",),
    "evaporative_coolers": ("evaporative_cooler",),
    "dehumidifiers": ("dehumidifiers",),
    "humidifiers": ("humidifiers",),
    "pools": ("pool",),
    "hot_tubs": ("hot_tub",),
    "vehicles": ("electric_vehicle",),
    "other_reported": OTHER_DEVICES,
}
"""The same for end uses whose characteristics default to 0. Each has an assumption `saturation_<name>`."""

MAIN_INPUTS = {
    **dict.fromkeys(("heating", "cooling", "air_handlers"), ("floor_area", "year_built")),
    **dict.fromkeys(("water_heating", "cooking", "dryers", "clothes_washers", "dishwashers"), ("people",)),
    "refrigerators": ("refrigerators",),
    "lighting": ("floor_area",),
}
"""For the end uses that vary most between owners, the characteristics that determine their size."""

SATURATION_PREDICTORS = {
    "central_cooling": "cooling_degree_days",
    "pool": "cooling_degree_days",
    "electric_vehicle": "year",
    "evaporative_cooler": "climate",
    "dehumidifiers": "climate",
}
"""For each saturation that is not a constant, the characteristic that it depends on."""


def compute_saturation(
    name: str, homes: HomeCharacteristics, parameters: EngineeringParameters
) -> FloatArray | float:
    """Return the national saturation of `name`, before its adjustment for housing type and size."""
    key = f"saturation_{name}"
    predictor = SATURATION_PREDICTORS.get(name)
    if name == "well_pump":
        return parameters[key] * parameters.interpolate("well_pump_location", homes["rural"])
    if predictor is None:
        return parameters[key]
    if predictor in homes.categorical:
        return parameters.get_by_category(key, homes.categorical[predictor])
    return parameters.interpolate(key, homes[predictor])


def list_unasked_characteristics(asked_names: Set[str]) -> list[str]:
    """Return the characteristics of the optional end uses that `asked_names` leaves open.

    A question on one kind of air conditioner covers the other kind. `OTHER_DEVICES` are unrelated to each
    other, so each needs its own question.
    """
    groups = [names for names in OPTIONAL_OWNERSHIP.values() if names != OTHER_DEVICES]
    groups += [(name,) for name in OTHER_DEVICES]
    return [name for names in groups if asked_names.isdisjoint(names) for name in names]


def _find_assumed_columns(asked_names: Set[str]) -> set[str]:
    """Return the built-in columns whose ownership or fuel no characteristic in `asked_names` identifies."""
    columns = set()
    for fuel_type, fuel in load_built_in_fuels().items():
        requirements = [*COMMON_OWNERSHIP.items(), *OPTIONAL_OWNERSHIP.items()]
        requirements += [("dryers", ("dryer_fuel",)), ("gas_dryer_motors", ("dryer_fuel",))]
        if fuel_type != "electricity":
            requirements += [("pools", ("pool_fuel",)), ("hot_tubs", ("hot_tub_fuel",))]
        columns |= {
            fuel.get_column_name(end_use) for end_use, names in requirements if asked_names.isdisjoint(names)
        }
    return columns


def mark_assumed_end_uses(fuel: Fuel, asked_names: Set[str], is_default_region: bool) -> Fuel:
    """Set `saturation_assumed` and `size_assumed` on each end use of `fuel`.

    `asked_names` has the characteristics that the survey gives. Outside the default region, the size of every
    built-in end use depends on a regional factor, which is assumed.
    """
    saturation_columns = _find_assumed_columns(asked_names)
    size_columns = {
        built_in.get_column_name(end_use)
        for built_in in load_built_in_fuels().values()
        for end_use in built_in.end_uses
        if not (is_default_region and asked_names >= set(MAIN_INPUTS.get(end_use, ())))
    }
    end_uses = (
        replace(
            end_use,
            saturation_assumed=end_use.column in saturation_columns,
            size_assumed=end_use.column in size_columns,
        )
        for end_use in fuel.end_uses
    )
    return replace(fuel, end_uses=tuple(end_uses))
