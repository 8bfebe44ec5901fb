"""A question's conversion as the user reads and enters it: to the characteristic's unit in their system."""

import math

from msgspec.structs import replace

from recs_desktop.engineering.assumptions import load_characteristic_definitions
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.quantities import TEMPERATURE, DisplayUnit, get_display_unit
from recs_desktop.schema.responses import ResponseMapping


def _get_unit(name: str, system: UnitSystem) -> DisplayUnit:
    definition = load_characteristic_definitions().numeric.get(name)
    return get_display_unit(definition.unit if definition else "", system)


def _remove_rounding_error(value: float) -> float:
    """Return 1.8 for 1.7999999999999998, but leave a number with many digits as it is."""
    rounded = round(value, 6)
    return rounded + 0.0 if math.isclose(value, rounded, rel_tol=1e-13, abs_tol=1e-13) else value


def convert_question(name: str, question: ResponseMapping, system: UnitSystem) -> ResponseMapping:
    """Return the mapping that gives the characteristic `name` in the unit of `system`, not the model's."""
    unit = _get_unit(name, system)
    if unit.is_identity:
        return question
    if not question.column and not isinstance(question.value, str):
        value = unit.convert(question.value * question.factor + question.offset)
        question = replace(question, value=_remove_rounding_error(value), factor=1.0, offset=0.0)
    else:
        factor = _remove_rounding_error(question.factor * unit.factor)
        question = replace(
            question, factor=factor, offset=_remove_rounding_error(unit.convert(question.offset))
        )
    base = question.base_temperature and get_display_unit(TEMPERATURE, system).convert(
        question.base_temperature
    )
    return replace(question, base_temperature=_remove_rounding_error(base))


def revert_question(name: str, question: ResponseMapping, system: UnitSystem) -> ResponseMapping:
    """Invert `convert_question`."""
    unit = _get_unit(name, system)
    if unit.is_identity or (not question.column and question.value == ""):
        return question
    base = question.base_temperature and get_display_unit(TEMPERATURE, system).revert(
        question.base_temperature
    )
    return replace(
        question,
        factor=_remove_rounding_error(question.factor / unit.factor),
        offset=_remove_rounding_error(unit.revert(question.offset)),
        base_temperature=_remove_rounding_error(base),
    )
