"""Energy units and heat contents, and the recognition of fuel and unit names."""

import re
import unicodedata
from collections.abc import Mapping

from msgspec.structs import replace

from recs_desktop.schema.data_schema import Fuel, UnitSystem

JOULES_PER_BTU = 1055.05585262
METERS_PER_FOOT = 0.3048
LITERS_PER_GALLON = 3.785411784
KILOGRAMS_PER_POUND = 0.45359237
STERES_PER_CORD = 128 * METERS_PER_FOOT**3

_SI_FAMILIES = (
    {"Wh": 3.6e3, "kWh": 3.6e6, "MWh": 3.6e9, "GWh": 3.6e12, "TWh": 3.6e15},
    {"kJ": 1e3, "MJ": 1e6, "GJ": 1e9, "TJ": 1e12, "PJ": 1e15, "EJ": 1e18},
)
JOULES_PER_UNIT = {
    **_SI_FAMILIES[0],
    **_SI_FAMILIES[1],
    "Mcal": 4.1868e6,
    "Gcal": 4.1868e9,
    "toe": 4.1868e10,
    "ktoe": 4.1868e13,
    "Mtoe": 4.1868e16,
}
"""The metric energy units. They convert to one another exactly."""

BTU_PER_UNIT = {
    **{unit: joules / JOULES_PER_BTU for unit, joules in JOULES_PER_UNIT.items()},
    **{unit: 3.412 * joules / 3600 for unit, joules in _SI_FAMILIES[0].items()},
    "kWh": 3_412.0,
    "Wh": 3.412,
    "MWh": 3_412_000.0,
    "MJ": 947.817,
    "GJ": 947_817.0,
    "Btu": 1.0,
    "thousand Btu": 1e3,
    "kBtu": 1e3,
    "million Btu": 1e6,
    "MMBtu": 1e6,
    "billion Btu": 1e9,
    "trillion Btu": 1e12,
    "quadrillion Btu": 1e15,
    "therms": 1e5,
}
"""A kWh is rounded as EIA rounds it. Volumes and masses are absent, since their heat content varies."""

ELECTRICITY = "Electricity"
GAS = "Natural gas"
PROPANE = "Propane"
OIL = "Fuel oil"
DISTRICT_HEAT = "District heat"
WOOD = "Wood"
PELLETS = "Wood pellets"
COAL = "Coal"

_CUBIC_FEET_PER_CUBIC_METER = 35.3147
_GAS_BTU_PER_CUBIC_FOOT = 1_037.0
_PROPANE_BTU_PER_GALLON = 91_452.0
_OIL_BTU_PER_GALLON = 137_381.0
_WOOD_BTU_PER_CORD = 20e6
_PELLET_BTU_PER_POUND = 330_000 / 40
_BTU_PER_MEGAJOULE = 1e6 / JOULES_PER_BTU


def _list_mass_heat_contents(btu_per_kilogram: float) -> dict[str, float]:
    btu_per_pound = btu_per_kilogram * KILOGRAMS_PER_POUND
    return {
        "kg": btu_per_kilogram,
        "t": 1000 * btu_per_kilogram,
        "lb": btu_per_pound,
        "shortton": 2000 * btu_per_pound,
    }


def _list_liquid_heat_contents(btu_per_gallon: float, kilograms_per_liter: float) -> dict[str, float]:
    btu_per_liter = btu_per_gallon / LITERS_PER_GALLON
    return {
        "gal": btu_per_gallon,
        "l": btu_per_liter,
        **_list_mass_heat_contents(btu_per_liter / kilograms_per_liter),
    }


DEFAULT_HEAT_CONTENTS = {
    GAS: {
        "cf": _GAS_BTU_PER_CUBIC_FOOT,
        "ccf": 100 * _GAS_BTU_PER_CUBIC_FOOT,
        "mcf": 1000 * _GAS_BTU_PER_CUBIC_FOOT,
        "mmcf": 1e6 * _GAS_BTU_PER_CUBIC_FOOT,
        "m3": _CUBIC_FEET_PER_CUBIC_METER * _GAS_BTU_PER_CUBIC_FOOT,
    },
    PROPANE: _list_liquid_heat_contents(_PROPANE_BTU_PER_GALLON, 0.508),
    OIL: {
        **_list_liquid_heat_contents(_OIL_BTU_PER_GALLON, 0.845),
        "m3": 1000 * _OIL_BTU_PER_GALLON / LITERS_PER_GALLON,
    },
    WOOD: {
        "cord": _WOOD_BTU_PER_CORD,
        "stere": _WOOD_BTU_PER_CORD / STERES_PER_CORD,
        "m3": _WOOD_BTU_PER_CORD / STERES_PER_CORD,
        **_list_mass_heat_contents(16 * _BTU_PER_MEGAJOULE),
    },
    PELLETS: _list_mass_heat_contents(_PELLET_BTU_PER_POUND / KILOGRAMS_PER_POUND),
    COAL: _list_mass_heat_contents(27 * _BTU_PER_MEGAJOULE),
}
"""The gross calorific value in Btu of a volume or a mass of each fuel. A cubic metre of wood is stacked."""

_FUEL_NAME_PATTERNS = {
    DISTRICT_HEAT: r"district|heat network|\bsteam\b|(fern|nah)w(ä|ae)rme|fj[äe]r[rn]v[äa]rme|kaukolämpö"
    r"|stadsverwarming|réseau de chaleur|chauffage urbain|teleriscaldamento",
    PROPANE: r"propan|butan|\blpg?\b|\b(gpl|glp)\b|flüssiggas|bottled gas",
    OIL: r"\boil\b|fueloil|kerosene|\bfo\b|heiz(ö|oe)l|\b(fioul|mazout|gasóleo|gasolio|stookolie)\b",
    GAS: r"gas\b|\bng\b|^g$|\bgaz\b",
    PELLETS: r"pellet|granulé",
    WOOD: r"wood|biomass|holz\b|\b(bois|leña|legna|lenha)\b",
    COAL: r"\bcoal\b|anthracite|lignite|kohle\b|\b(charbon|carbón)\b",
    ELECTRICITY: r"\b[eé]le[ck]|\belettr|\bel\b|power|strom\b|^e$",
}
_UNIT_ALIASES = {
    "kilowatthour": "kwh",
    "thousandwatthour": "kwh",
    "watthour": "wh",
    "megawatthour": "mwh",
    "millionwatthour": "mwh",
    "gigawatthour": "gwh",
    "megajoule": "mj",
    "gigajoule": "gj",
    "terajoule": "tj",
    "gigacalorie": "gcal",
    "thousandbtu": "kbtu",
    "millionbtu": "mmbtu",
    "kcf": "mcf",
    "millioncubicfeet": "mmcf",
    "thm": "therm",
    "dth": "mmbtu",
    "dekatherm": "mmbtu",
    "decatherm": "mmbtu",
    "gallon": "gal",
    "ft3": "cf",
    "cubicfeet": "cf",
    "hcf": "ccf",
    "hundredcubicfeet": "ccf",
    "thousandcubicfeet": "mcf",
    **dict.fromkeys(("litre", "liter", "litro", "ltr"), "l"),
    **dict.fromkeys(("cubicmetre", "cubicmeter", "cbm", "sm3", "nm3", "smc"), "m3"),
    **dict.fromkeys(("kilogram", "kilogramme", "kilo"), "kg"),
    **dict.fromkeys(("tonne", "tonnen", "metricton"), "t"),
    **dict.fromkeys(("stère", "ster", "raummeter", "rm"), "stere"),
}
_US_UNIT_CHOICES = ("kWh", "MWh", "therms", "kBtu", "million Btu", "ccf", "mcf", "gallons", "cords", "lb")
_METRIC_UNIT_CHOICES = ("kWh", "MWh", "MJ", "GJ", "Gcal", "m³", "litres", "steres", "kg", "tonnes")


def normalize_unit(unit: str) -> str:
    """Return the canonical spelling of `unit`: "Gallons" and "gal." both give "gal"."""
    key = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", unit).casefold()).removesuffix("s")
    return _UNIT_ALIASES.get(key, key)


_BTU_BY_KEY = {normalize_unit(unit): btu for unit, btu in BTU_PER_UNIT.items()}
_JOULES_BY_KEY = {normalize_unit(unit): joules for unit, joules in JOULES_PER_UNIT.items()}


def get_btu_per_unit(unit: str) -> float:
    """Return the Btu in one energy `unit`, or 0 if it is not recognized."""
    return _BTU_BY_KEY.get(normalize_unit(unit), 0.0)


def list_energy_units(system: UnitSystem) -> list[str]:
    return list(JOULES_PER_UNIT if system == "metric" else BTU_PER_UNIT)


def find_energy_unit(text: str) -> str:
    """Return the standard spelling of the energy unit `text`, or "" if it is not one."""
    if text in BTU_PER_UNIT:
        return text
    return next((unit for unit in BTU_PER_UNIT if normalize_unit(unit) == normalize_unit(text)), "")


def fill_btu_per_unit(fuel: Fuel, overrides: Mapping[str, float] | None = None) -> Fuel:
    """Return `fuel` with the heat content that `get_heat_content` gives, unless it has one already."""
    btu = fuel.btu_per_unit or get_btu_per_unit(fuel.unit)
    return replace(fuel, btu_per_unit=btu or get_heat_content(fuel.unit, fuel.name, overrides or {}))


def compute_energy_factor(fuel: Fuel, energy_unit: str) -> float:
    """Return the amount of `energy_unit` in one unit of `fuel`, or 0 if the fuel has no heat content.

    Between metric units the factor is exact, although `BTU_PER_UNIT` is rounded.
    """
    target_joules = _JOULES_BY_KEY.get(normalize_unit(energy_unit))
    if target_joules is None:
        return fuel.btu_per_unit / get_btu_per_unit(energy_unit)
    exact_joules = _JOULES_BY_KEY.get(normalize_unit(fuel.unit))
    if exact_joules and fuel.btu_per_unit == get_btu_per_unit(fuel.unit):
        return exact_joules / target_joules
    return fuel.btu_per_unit * JOULES_PER_BTU / target_joules


def list_si_multiples(unit: str) -> list[tuple[str, float]]:
    """Return `unit` and its larger SI multiples, each with its size in `unit`, or [] if it has none."""
    size = _JOULES_BY_KEY.get(normalize_unit(unit), 0.0)
    family = next((family for family in _SI_FAMILIES if size in family.values()), {})
    return [(name, joules / size) for name, joules in family.items() if joules >= size]


def list_fuel_units(fuel_name: str, system: UnitSystem) -> list[str]:
    """Return the usual units of `system` that have a default heat content for the fuel."""
    units = _METRIC_UNIT_CHOICES if system == "metric" else _US_UNIT_CHOICES
    return [unit for unit in units if get_heat_content(unit, fuel_name, {})]


def infer_fuel_from_name(name: str) -> str:
    """Return the built-in fuel that `name` denotes, or "" for none."""
    normalized_name = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    matches = (fuel for fuel, pattern in _FUEL_NAME_PATTERNS.items() if re.search(pattern, normalized_name))
    return next(matches, "")


def infer_fuel_from_unit(unit: str) -> str:
    """Return the built-in fuel that `unit` implies, or "" if several fuels use it."""
    key = normalize_unit(unit)
    if key in ("kwh", "mwh", "wh"):
        return ELECTRICITY
    if key in ("cord", "stere"):
        return WOOD
    return GAS if key == "therm" or key in DEFAULT_HEAT_CONTENTS[GAS] else ""


def get_heat_content(unit: str, fuel_name: str, overrides: Mapping[str, float]) -> float:
    """Return the Btu in one `unit` of the fuel, from `overrides` or else the defaults; 0 if unknown."""
    btu_by_key = _BTU_BY_KEY | DEFAULT_HEAT_CONTENTS.get(infer_fuel_from_name(fuel_name), {})
    btu_by_key |= {normalize_unit(name): btu for name, btu in overrides.items()}
    return btu_by_key.get(normalize_unit(unit), 0.0)
