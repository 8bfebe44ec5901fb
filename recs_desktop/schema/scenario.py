"""A scenario: changes to the engineering model's inputs for selected homes. See docs/scenarios.md."""

from typing import Annotated, Literal

from msgspec import Meta

from recs_desktop.core.record import Record
from recs_desktop.schema.data_schema import Filter

NumericRange = dict[Literal["min", "max"], float]
"""Inclusive bounds, of which either may be omitted."""
CharacteristicValue = str | bool | float
HomeCondition = CharacteristicValue | tuple[str, ...] | NumericRange
"""A value, any of several categories, or a range."""

MAX_SCENARIOS = 20
MAX_NAME_LENGTH = 60


class Scenario(Record, frozen=True):
    """An entry of a specification's `[[scenarios]]`. Its dictionaries are keyed by characteristic."""

    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
    homes: dict[str, HomeCondition] = {}
    """A home is selected if it meets all these conditions and passes all `filters`."""
    filters: tuple[Filter, ...] = ()
    set: dict[str, CharacteristicValue] = {}
    add: dict[str, float] = {}
    multiply: dict[str, float] = {}
    assumptions: dict[str, float] = {}
    """The values of engineering assumptions in the selected homes, by key."""
    warming: float = 0.0
    """The rise in every day's outdoor temperature, in °F."""
    uptake: Annotated[float, Meta(ge=0, le=1)] = 1.0
    """The probability that a selected home makes the change."""
