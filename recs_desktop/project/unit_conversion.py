"""Conversion of a specification's settings between model units and the unit system that its file declares.

A `Specification` always holds model units. Its TOML form holds metric values if `[layout]` has
`unit_system = "metric"`.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.assumptions import list_assumptions, load_characteristic_definitions
from recs_desktop.engineering.questionnaire.metric_questions import convert_question, revert_question
from recs_desktop.models.registry import PRIOR_FIELDS
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.quantities import (
    TEMPERATURE_DIFFERENCE,
    DisplayUnit,
    get_difference_unit,
    get_display_unit,
    get_heat_content_unit,
)
from recs_desktop.schema.responses import ResponseMapping
from recs_desktop.schema.units import get_btu_per_unit

Settings = dict[str, Any]
"""A specification, or one of its tables, as built-in types."""

_HEAT_CONTENT_KEY = "btu_per_unit"
_METRIC_HEAT_CONTENT_KEY = "mj_per_unit"
_MEGAJOULES = get_heat_content_unit("metric")


def is_metric(settings: Settings) -> bool:
    layout = settings.get("layout")
    return isinstance(layout, dict) and layout.get("unit_system") == "metric"


def _get_metric_unit(unit: str) -> DisplayUnit:
    return get_display_unit(unit, "metric")


def _iter_scenario_quantities(scenario: Settings) -> Iterator[tuple[Settings, str, str, tuple[float, float]]]:
    """Yield each number of `scenario`: its table, key, model unit and bounds."""
    unbounded = (-math.inf, math.inf)
    yield scenario, "warming", TEMPERATURE_DIFFERENCE, unbounded
    for entry in list_assumptions():
        yield scenario.get("assumptions", {}), entry.key, entry.unit, (entry.low, entry.high)
    for name, definition in load_characteristic_definitions().numeric.items():
        yield scenario.get("add", {}), name, get_difference_unit(definition.unit), unbounded
        for table in (scenario.get("set", {}), scenario.get("homes", {})):
            if isinstance(value := table.get(name), dict):
                yield from ((value, bound, definition.unit, unbounded) for bound in value)
            elif isinstance(value, int | float):
                yield table, name, definition.unit, unbounded


def _iter_quantities(settings: Settings) -> Iterator[tuple[Settings, str, DisplayUnit, tuple[float, float]]]:
    """Yield each prior and assumption that has a US unit: its table, key, metric unit and bounds."""
    shared_priors = [priors.get("shared", {}) for priors in settings.get("priors", {}).values()]
    candidates = [
        (table, field.key, field.unit, (field.lower_bound, field.upper_bound))
        for table in shared_priors
        for field in PRIOR_FIELDS
    ]
    candidates += [
        (settings["layout"].get("assumptions", {}), entry.key, entry.unit, (entry.low, entry.high))
        for entry in list_assumptions()
    ]
    for entry in list_assumptions():
        prior = settings.get("assumption_priors", {}).get(entry.key, {})
        candidates += [(prior, key, entry.unit, (entry.low, entry.high)) for key in ("low", "high")]
        candidates.append((prior, "sd", get_difference_unit(entry.unit), (0.0, entry.high - entry.low)))
    for scenario in settings.get("reporting", {}).get("scenarios", ()):
        candidates += _iter_scenario_quantities(scenario)
    for table, key, model_unit, bounds in candidates:
        if key in table and not (unit := _get_metric_unit(model_unit)).is_identity:
            yield table, key, unit, bounds


def _map_questions(
    settings: Settings, convert: Callable[[str, ResponseMapping, UnitSystem], ResponseMapping]
) -> None:
    questions = settings["layout"].get("questions", {})
    for name, fields in questions.items():
        question = convert(name, msgspec.convert(fields, ResponseMapping), "metric")
        questions[name] = {
            key: value for key, value in asdict(question).items() if value or (key == "value" and value != "")
        }


def convert_to_metric(settings: Settings) -> None:
    """Convert `settings` in place, from model units to metric units."""
    for table, key, unit, _ in _iter_quantities(settings):
        table[key] = unit.convert_reversibly(table[key])
    _map_questions(settings, convert_question)
    for fuel in settings["layout"].get("fuels", ()):
        btu = fuel.pop(_HEAT_CONTENT_KEY, 0.0)
        if btu and btu != get_btu_per_unit(fuel["unit"]):
            fuel[_METRIC_HEAT_CONTENT_KEY] = _MEGAJOULES.convert_reversibly(btu)
    bills = settings["layout"].get("bills", {})
    if heat_contents := bills.pop(_HEAT_CONTENT_KEY, None):
        bills[_METRIC_HEAT_CONTENT_KEY] = {
            unit: _MEGAJOULES.convert_reversibly(btu) for unit, btu in heat_contents.items()
        }


def rename_heat_contents(settings: Settings) -> None:
    """Replace each `mj_per_unit` of `settings`, in either unit system, by the same `btu_per_unit`."""
    layout = settings.get("layout")
    if not isinstance(layout, dict):
        return
    fuels = layout.get("fuels")
    for table in [layout.get("bills"), *(fuels if isinstance(fuels, list | tuple) else ())]:
        if isinstance(table, dict) and _METRIC_HEAT_CONTENT_KEY in table:
            table[_HEAT_CONTENT_KEY] = _revert_heat_content(table.pop(_METRIC_HEAT_CONTENT_KEY))


def _revert_heat_content(value: Any) -> Any:
    if isinstance(value, dict):
        return {unit: _revert_heat_content(megajoules) for unit, megajoules in value.items()}
    if not isinstance(value, int | float):
        raise UserError(f"{_METRIC_HEAT_CONTENT_KEY} must be a number, not {value!r}.")
    return _MEGAJOULES.revert(value)


def revert_from_metric(settings: Settings) -> None:
    """Convert `settings`, whose types have been validated, in place from metric units to model units.

    Raises `UserError`, with the bounds in metric units, for a prior or an assumption that is out of range.
    """
    for table, key, unit, (low, high) in _iter_quantities(settings):
        value = unit.revert(table[key])
        if not low <= value <= high:
            raise UserError(
                f"{key} must be from {unit.format_number(low)} to {unit.format_number(high)} {unit.symbol}, "
                f"not {table[key]:g}."
            )
        table[key] = value
    _map_questions(settings, revert_question)
