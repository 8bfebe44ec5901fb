"""Conversion of quantities from the units in which they are computed to the user's unit system.

Models and project files always hold values in model units: °F, square feet, Btu and each fuel's own unit. A
value is converted only when it is displayed, exported or entered. See docs/units.md.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from string.templatelib import Interpolation, Template
from typing import Any

from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.units import (
    JOULES_PER_BTU,
    KILOGRAMS_PER_POUND,
    LITERS_PER_GALLON,
    METERS_PER_FOOT,
    STERES_PER_CORD,
    normalize_unit,
)

TEMPERATURE = "°F"
TEMPERATURE_DIFFERENCE = "Δ°F"
DEGREE_DAYS = "°F·days"

Text = str | Template
"""A template string may interpolate a `Quantity`. `format_text` renders both types."""


@dataclass(frozen=True)
class DisplayUnit:
    """A unit that users see. A value in it is `factor` times the value in the model unit, plus `offset`."""

    symbol: str
    factor: float = 1.0
    offset: float = 0.0

    @property
    def is_identity(self) -> bool:
        return self.factor == 1 and not self.offset

    def convert(self, value: Any) -> Any:
        """Convert a number or an array from the model unit to this unit."""
        return value if self.is_identity else value * self.factor + self.offset

    def revert(self, value: Any) -> Any:
        """Convert a number or an array from this unit to the model unit."""
        return value if self.is_identity else (value - self.offset) / self.factor

    def convert_reversibly(self, value: float) -> float:
        """As `convert`, rounded to the fewest digits from which `revert` gives `value` again."""
        converted = float(self.convert(value))
        candidates = (round(converted, decimals) for decimals in range(17))
        return next((candidate for candidate in candidates if self.revert(candidate) == value), converted)

    def format_number(self, value: float, significant_digits: int = 3) -> str:
        """Convert and format `value`. It is rounded to `significant_digits` only if it is converted."""
        if self.is_identity:
            return f"{value:,.10g}"
        rounded = float(f"{round(self.convert(value), 12):.{significant_digits}g}")
        return f"{rounded:z,.12g}"


NO_UNIT = DisplayUnit("")

_KELVINS_PER_FAHRENHEIT = 5 / 9
_SQUARE_METERS_PER_SQUARE_FOOT = METERS_PER_FOOT**2
_CUBIC_METERS_PER_CUBIC_FOOT = METERS_PER_FOOT**3
_CENTIMETERS_PER_INCH = 2.54
_KILOMETERS_PER_MILE = 1.609344
_WATT_HOURS_PER_BTU = JOULES_PER_BTU / 3600
_CONDUCTANCE_FACTOR = _WATT_HOURS_PER_BTU / _KELVINS_PER_FAHRENHEIT

_METRIC_UNITS = {
    TEMPERATURE: DisplayUnit("°C", _KELVINS_PER_FAHRENHEIT, -32 * _KELVINS_PER_FAHRENHEIT),
    TEMPERATURE_DIFFERENCE: DisplayUnit("°C", _KELVINS_PER_FAHRENHEIT),
    DEGREE_DAYS: DisplayUnit("°C·days", _KELVINS_PER_FAHRENHEIT),
    "°F²": DisplayUnit("°C²", _KELVINS_PER_FAHRENHEIT**2),
    "ft": DisplayUnit("m", METERS_PER_FOOT),
    "inches": DisplayUnit("cm", _CENTIMETERS_PER_INCH),
    "miles": DisplayUnit("km", _KILOMETERS_PER_MILE),
    "kWh a mile": DisplayUnit("kWh per km", 1 / _KILOMETERS_PER_MILE),
    "sq ft": DisplayUnit("m²", _SQUARE_METERS_PER_SQUARE_FOOT),
    "1,000 sq ft": DisplayUnit("100 m²", 10 * _SQUARE_METERS_PER_SQUARE_FOOT),
    "sq inch": DisplayUnit("cm²", _CENTIMETERS_PER_INCH**2),
    "cu ft": DisplayUnit("litres", 1000 * _CUBIC_METERS_PER_CUBIC_FOOT),
    "cfm": DisplayUnit("m³/h", 60 * _CUBIC_METERS_PER_CUBIC_FOOT),
    "Btu/h": DisplayUnit("W", _WATT_HOURS_PER_BTU),
    "Btu/Wh": DisplayUnit("W/W", _WATT_HOURS_PER_BTU),
    "Btu/sq ft": DisplayUnit("Wh/m²", _WATT_HOURS_PER_BTU / _SQUARE_METERS_PER_SQUARE_FOOT),
    "Btu/°F": DisplayUnit("kJ/K", JOULES_PER_BTU / 1000 / _KELVINS_PER_FAHRENHEIT),
    "Btu/h·°F": DisplayUnit("W/K", _CONDUCTANCE_FACTOR),
    "Btu/h·ft·°F": DisplayUnit("W/(m·K)", _CONDUCTANCE_FACTOR / METERS_PER_FOOT),
    "Btu/h·sq ft·°F": DisplayUnit("W/(m²·K)", _CONDUCTANCE_FACTOR / _SQUARE_METERS_PER_SQUARE_FOOT),
}
"""The metric equivalent of each model unit, by its exact spelling."""

_METRIC_FUEL_UNITS = {
    "btu": DisplayUnit("kJ", JOULES_PER_BTU / 1000),
    "kbtu": DisplayUnit("MJ", JOULES_PER_BTU / 1000),
    "therm": DisplayUnit("MJ", JOULES_PER_BTU / 10),
    "mmbtu": DisplayUnit("GJ", JOULES_PER_BTU / 1000),
    "gal": DisplayUnit("litres", LITERS_PER_GALLON),
    "cf": DisplayUnit("m³", _CUBIC_METERS_PER_CUBIC_FOOT),
    "ccf": DisplayUnit("m³", 1e2 * _CUBIC_METERS_PER_CUBIC_FOOT),
    "mcf": DisplayUnit("m³", 1e3 * _CUBIC_METERS_PER_CUBIC_FOOT),
    "mmcf": DisplayUnit("m³", 1e6 * _CUBIC_METERS_PER_CUBIC_FOOT),
    "cord": DisplayUnit("steres", STERES_PER_CORD),
    "lb": DisplayUnit("kg", KILOGRAMS_PER_POUND),
    "shortton": DisplayUnit("tonnes", 2 * KILOGRAMS_PER_POUND),
}
"""The same for amounts of fuel, whose units users spell freely, by the result of `normalize_unit`."""

_BRACKETED_QUANTITY = re.compile(r"\[([\d.]+) ([^]]+)]")
_COMPOUND_UNIT = re.compile(r"(?P<numerator>.*?)(?: ?\bper (?P<denominator>.+?))?(?P<period> an? .+)?")


def get_difference_unit(unit: str) -> str:
    """Return the unit of a difference or a standard deviation of values in `unit`."""
    return TEMPERATURE_DIFFERENCE if unit == TEMPERATURE else unit


def _get_simple_unit(unit: str, system: UnitSystem) -> DisplayUnit:
    if system == "metric" and (
        metric := _METRIC_UNITS.get(unit) or _METRIC_FUEL_UNITS.get(normalize_unit(unit))
    ):
        return metric
    return DisplayUnit(TEMPERATURE if unit == TEMPERATURE_DIFFERENCE else unit)


@cache
def get_display_unit(unit: str, system: UnitSystem) -> DisplayUnit:
    """Return the unit in which `system` displays values that are computed in the model unit `unit`.

    `unit` may be a ratio or a rate, such as "kWh per sq ft a year". A unit that is not a US one is unchanged.
    """
    parts = _COMPOUND_UNIT.fullmatch(unit)
    if not parts or unit in _METRIC_UNITS or parts["numerator"] == unit:
        return _get_simple_unit(unit, system)
    numerator = _get_simple_unit(get_difference_unit(parts["numerator"]), system)
    if parts["denominator"]:
        denominator = _get_simple_unit(get_difference_unit(parts["denominator"]), system)
        symbol = f"{numerator.symbol} per {denominator.symbol}".lstrip()
        numerator = DisplayUnit(symbol, numerator.factor / denominator.factor)
    return replace(numerator, symbol=numerator.symbol + (parts["period"] or ""))


def get_heat_content_unit(system: UnitSystem) -> DisplayUnit:
    """Return the unit in which users read and enter a heat content, which is stored in Btu."""
    return DisplayUnit("MJ", JOULES_PER_BTU / 1e6) if system == "metric" else DisplayUnit("Btu")


def adjust_decimals(decimals: int, unit: DisplayUnit) -> int:
    """Return the decimals that give values in `unit` about the precision of `decimals` in the model unit."""
    return max(decimals - round(math.log10(unit.factor)), 0)


@dataclass(frozen=True)
class Quantity:
    """A value in the model unit `unit`, for interpolation in a template string."""

    value: float
    unit: str

    def format(self, system: UnitSystem) -> str:
        unit = get_display_unit(self.unit, system)
        return f"{unit.format_number(self.value)} {unit.symbol}"


def parse_label(label: str) -> Template:
    """Parse a label of a resource file, in which a quantity stands in brackets: "COP at [47 °F]"."""
    parts = _BRACKETED_QUANTITY.split(label)
    quantities = [Quantity(float(value), unit) for value, unit in zip(parts[1::3], parts[2::3], strict=True)]
    pairs = zip(map(Interpolation, quantities), parts[3::3], strict=True)
    return Template(parts[0], *chain.from_iterable(pairs))


def format_text(text: Text, system: UnitSystem) -> str:
    """Render `text` as an f-string would, with each `Quantity` converted to `system`."""
    if isinstance(text, str):
        return text
    return "".join(part if isinstance(part, str) else _format_interpolation(part, system) for part in text)


def _format_interpolation(interpolation: Interpolation[Any], system: UnitSystem) -> str:
    value = interpolation.value
    return value.format(system) if isinstance(value, Quantity) else format(value, interpolation.format_spec)
