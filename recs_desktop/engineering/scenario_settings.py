"""Validation and description of a scenario's settings, and the scenarios that the window offers."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import msgspec

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import get_resource_path
from recs_desktop.core.text_formatting import to_mid_sentence_case
from recs_desktop.engineering.assumptions import (
    list_assumptions,
    load_characteristic_definitions,
    resolve_assumptions,
)
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.quantities import (
    TEMPERATURE_DIFFERENCE,
    Quantity,
    format_text,
    get_difference_unit,
    parse_label,
)
from recs_desktop.schema.scenario import MAX_SCENARIOS, HomeCondition, Scenario

MAX_WARMING = 20.0
"""In °F, in either direction."""
_DIMENSIONLESS_UNITS = ("share", "count", "year", "factor", "COP", "relative number")


@cache
def load_ready_scenarios() -> tuple[Scenario, ...]:
    text = (get_resource_path("resources") / "engineering" / "scenarios.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, tuple[Scenario, ...]])["scenarios"]


def get_characteristic_label(name: str, system: UnitSystem) -> str:
    definitions = load_characteristic_definitions()
    if categorical := definitions.categorical.get(name):
        return categorical.label
    return format_text(parse_label(definitions.numeric[name].label_template), system)


def _format_number(value: float, unit: str, system: UnitSystem) -> str:
    return f"{value:g}" if unit in _DIMENSIONLESS_UNITS else Quantity(value, unit).format(system)


def _validate_value(name: str, value: HomeCondition, system: UnitSystem) -> None:
    """Raise `UserError` unless the characteristic `name` can have `value`, or each value that it lists."""
    definitions = load_characteristic_definitions()
    if categorical := definitions.categorical.get(name):
        categories = value if isinstance(value, tuple) and value else (value,)
        if invalid := [category for category in categories if category not in categorical.categories]:
            raise UserError(f"{name} must be one of {', '.join(categorical.categories)}, not “{invalid[0]}”.")
        return
    numeric = definitions.numeric[name]
    for number in value.values() if isinstance(value, dict) else (value,):
        if not (isinstance(number, int | float) and numeric.low <= number <= numeric.high):
            low, high = (_format_number(bound, numeric.unit, system) for bound in (numeric.low, numeric.high))
            raise UserError(f"{name} must be a number from {low} to {high}.")
    if isinstance(value, dict) and value.get("min", -math.inf) > value.get("max", math.inf):
        raise UserError(f"the minimum of {name} is above its maximum.")


def _validate_settings(scenario: Scenario, system: UnitSystem) -> None:
    definitions = load_characteristic_definitions()
    changed_names = [*scenario.set, *scenario.add, *scenario.multiply]
    for name in (*scenario.homes, *changed_names):
        if name not in definitions.numeric and name not in definitions.categorical:
            raise UserError(f"there is no characteristic of a home called “{name}”.")
        if changed_names.count(name) > 1:
            raise UserError(f"{name} is changed twice.")
    for name, value in (*scenario.homes.items(), *scenario.set.items()):
        _validate_value(name, value, system)
    for name, operand in (*scenario.add.items(), *scenario.multiply.items()):
        if name in definitions.categorical:
            raise UserError(f"{name} has categories, so it can only be set.")
        if not math.isfinite(operand) or (name in scenario.multiply and operand < 0):
            raise UserError(f"{name} cannot be changed by {operand:g}.")
    if not abs(scenario.warming) <= MAX_WARMING:
        limit = Quantity(MAX_WARMING, TEMPERATURE_DIFFERENCE).format(system)
        raise UserError(f"the outdoor temperature can change by at most {limit}.")
    resolve_assumptions(scenario.assumptions)


def validate_scenario_settings(scenarios: Sequence[Scenario], system: UnitSystem) -> None:
    """Raise `UserError`, naming the scenario, for a setting that is invalid with any data."""
    if len(scenarios) > MAX_SCENARIOS:
        raise UserError(f"There are {len(scenarios)} scenarios, and the limit is {MAX_SCENARIOS}.")
    name_counts = Counter(scenario.name.casefold() for scenario in scenarios)
    for scenario in scenarios:
        if name_counts[scenario.name.casefold()] > 1:
            raise UserError(f"Two scenarios are called “{scenario.name}”. Rename one.")
        try:
            _validate_settings(scenario, system)
        except UserError as error:
            raise UserError(f"Scenario “{scenario.name}”: {error}") from error


def _format_value(name: str, value: HomeCondition, system: UnitSystem) -> str:
    if isinstance(value, str | tuple):
        return " or ".join(value if isinstance(value, tuple) else (value,)).replace("_", " ")
    unit = load_characteristic_definitions().numeric[name].unit
    if isinstance(value, dict):
        prefixes = {"min": "at least", "max": "at most"}
        bounds = (f"{prefixes[key]} {_format_number(bound, unit, system)}" for key, bound in value.items())
        return " and ".join(bounds) or "any"
    if unit == "share" and value in (0, 1):
        return "yes" if value else "no"
    return _format_number(value, unit, system)


def _format_subject(name: str, system: UnitSystem) -> str:
    return to_mid_sentence_case(get_characteristic_label(name, system))


def list_condition_phrases(scenario: Scenario, system: UnitSystem) -> list[str]:
    """Return a phrase for each condition on a characteristic, such as "heating fuel: gas"."""
    return [
        f"{_format_subject(name, system)}: {_format_value(name, condition, system)}"
        for name, condition in scenario.homes.items()
    ]


def iter_change_phrases(scenario: Scenario, system: UnitSystem) -> Iterator[str]:
    """Yield a phrase for each change, such as "heating fuel becomes electric"."""
    for name, value in scenario.set.items():
        yield f"{_format_subject(name, system)} becomes {_format_value(name, value, system)}"
    for name, offset in scenario.add.items():
        unit = get_difference_unit(load_characteristic_definitions().numeric[name].unit)
        verb = "falls" if offset < 0 else "rises"
        yield f"{_format_subject(name, system)} {verb} by {_format_number(abs(offset), unit, system)}"
    for name, factor in scenario.multiply.items():
        yield f"{_format_subject(name, system)} is multiplied by {factor:g}"
    for assumption in list_assumptions():
        if assumption.key in scenario.assumptions:
            text = _format_number(scenario.assumptions[assumption.key], assumption.unit, system)
            yield f"{to_mid_sentence_case(assumption.format_label(system))} becomes {text}"
    if scenario.warming:
        difference = Quantity(abs(scenario.warming), TEMPERATURE_DIFFERENCE).format(system)
        yield f"every day is {difference} {'warmer' if scenario.warming > 0 else 'colder'}"
