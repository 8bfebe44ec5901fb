"""Inference of the unit of a question's column from its name and values, and of the conversion to apply.

For degree days this module only infers the scale and base temperature. `engineering.degree_days` converts
them.
"""

import math
import re
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from recs_desktop.engineering.questionnaire.patterns import normalize_words
from recs_desktop.engineering.units import DEGREE_DAY_BASE
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping
from recs_desktop.schema.units import LITERS_PER_GALLON, METERS_PER_FOOT

DEGREE_DAY_UNIT = "°F·days"
FAHRENHEIT_PER_CELSIUS = 1.8
FAHRENHEIT_OFFSET = 32.0
DEFAULT_CELSIUS_BASE = 18.0
CELSIUS_BASES = (5, 28)
FAHRENHEIT_BASES = (40, 85)

_CELSIUS_PATTERN = r"\b(c|degc|celsius|centigrade|k|kd|kelvin)\b|\dc\b"
_LITERS_PATTERN = r"\b(l|lit(re|er)s?)\b"
_FEET_PATTERN = r"\b(sq|cu) ?f|\bft ?[23]\b|f(ee|oo)t|\bsf\b|sqft"


@dataclass(frozen=True)
class _SourceUnit:
    """How to recognize one of the model's units and its metric counterpart, and to convert the latter."""

    pattern: str
    metric_pattern: str
    metric_symbol: str
    factor: float
    metric_medians: tuple[float, float] = (0.0, 0.0)
    """A column that names no unit is metric if its median is between these."""
    offset: float = 0.0


_SOURCE_UNITS = {
    "sq ft": _SourceUnit(
        _FEET_PATTERN, r"\bm 2\b|\bsq ?m\b|\bqm\b|\bmet(re|er)s?\b", "m²", METERS_PER_FOOT**-2, (0, 300)
    ),
    "gallons": _SourceUnit(r"\bgal", _LITERS_PATTERN, "litres", 1 / LITERS_PER_GALLON, (90, 1000)),
    "cu ft": _SourceUnit(_FEET_PATTERN, _LITERS_PATTERN, "litres", METERS_PER_FOOT**-3 / 1000, (60, 1000)),
    "inches": _SourceUnit(r"\binch", r"\bcm\b|centimet", "cm", 1 / 2.54),
    "°F": _SourceUnit(
        r"\b(f|degf|fahrenheit)\b", _CELSIUS_PATTERN, "°C", FAHRENHEIT_PER_CELSIUS, (5, 30), FAHRENHEIT_OFFSET
    ),
}


def _parse_base_temperature(title: str) -> float | None:
    """Return the base in a title such as "HDD18", "hdd_15_5" or "CDD base 50", or None, as for "HDD30YR"."""
    pattern = r"(?:dd|days?|base)[\W_]*(?:[cf][\W_]*)?(\d\d)(?:[._,p]?(\d))?(?!\d|[\W_]*y(?:ea)?r)"
    for match in re.finditer(pattern, title, re.IGNORECASE):
        base = float(f"{match[1]}.{match[2] or 0}")
        if any(low <= base <= high for low, high in (CELSIUS_BASES, FAHRENHEIT_BASES)):
            return base
    return None


def _infer_degree_day_unit(question: ResponseMapping, title: str) -> ResponseMapping:
    base = _parse_base_temperature(title)
    if base is None and re.search(_CELSIUS_PATTERN, normalize_words(title)):
        base = DEFAULT_CELSIUS_BASE
    if base is None:
        return question
    if base > CELSIUS_BASES[1]:
        return replace(question, base_temperature=base)
    return replace(
        question,
        factor=FAHRENHEIT_PER_CELSIUS if question.factor == 1 else question.factor,
        base_temperature=round(base * FAHRENHEIT_PER_CELSIUS + FAHRENHEIT_OFFSET, 2),
    )


def assume_celsius_degree_days(question: ResponseMapping) -> ResponseMapping:
    """Return `question` with the conversion of degree days in °C, at the default base."""
    return _infer_degree_day_unit(question, "Celsius")


def has_named_unit(title: str, unit: str) -> bool:
    """Return whether a column's `title` says which unit it has, for a characteristic whose unit is `unit`."""
    words = normalize_words(title)
    if unit == DEGREE_DAY_UNIT:
        return bool(_parse_base_temperature(title) or re.search(_CELSIUS_PATTERN, words))
    return unit in _SOURCE_UNITS and any(
        re.search(pattern, words)
        for pattern in (_SOURCE_UNITS[unit].metric_pattern, _SOURCE_UNITS[unit].pattern)
    )


def describe_source_unit(question: ResponseMapping, unit: str) -> str:
    """Return the unit that `question` reads its column in, or "" if it has no alternative or is unusual."""
    if unit == DEGREE_DAY_UNIT:
        base = question.base_temperature or DEGREE_DAY_BASE
        if question.factor == FAHRENHEIT_PER_CELSIUS:
            return f"degree days from {(base - FAHRENHEIT_OFFSET) / FAHRENHEIT_PER_CELSIUS:.3g} °C"
        return f"degree days from {base:g} °F" if question.factor == 1 else ""
    if not (source := _SOURCE_UNITS.get(unit)):
        return ""
    if math.isclose(question.factor, source.factor, rel_tol=1e-3):
        return source.metric_symbol
    return unit if question.factor == 1 else ""


def _has_metric_values(raw_table: RawTable, question: ResponseMapping, source: _SourceUnit) -> bool:
    # Where the question has numeric codes, the column's numbers are not amounts.
    if any(code.replace(".", "").isdecimal() for code in question.codes):
        return False
    values = read_numbers(raw_table, question.column)[0]
    values = values[values > 0]
    low, high = source.metric_medians
    return bool(len(values) and low < np.median(values) < high)


def infer_conversion(raw_table: RawTable, question: ResponseMapping, unit: str) -> ResponseMapping:
    """Return `question` with the conversion from its column's unit to `unit`, unless it already has one."""
    if not (column := raw_table.find_column(question.column)):
        return question
    title = f"{column} {raw_table.column_labels.get(column, '')}"
    if unit == DEGREE_DAY_UNIT:
        return question if question.base_temperature else _infer_degree_day_unit(question, title)
    if question.factor != 1 or question.offset or not (source := _SOURCE_UNITS.get(unit)):
        return question
    words = normalize_words(title)
    if re.search(source.pattern, words):
        return question
    is_metric = re.search(source.metric_pattern, words) or _has_metric_values(raw_table, question, source)
    return replace(question, factor=source.factor, offset=source.offset) if is_metric else question
