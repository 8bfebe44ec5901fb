"""The load shapes that an end use can have, and the shape that its name implies."""

import re
from collections.abc import Mapping
from enum import StrEnum

from recs_desktop.core.errors import UserError
from recs_desktop.core.record import Record
from recs_desktop.schema.data_schema import Fuel


class LoadShape(StrEnum):
    STEADY = "steady"
    HEATING = "heating"
    COOLING = "cooling"
    HEATING_AND_COOLING = "heating_and_cooling"
    WATER_HEATING = "water_heating"
    REFRIGERATION = "refrigeration"
    SUMMER = "summer"
    LIGHTING = "lighting"
    LEARNED = "learned"

    @property
    def label(self) -> str:
        return self.value.replace("_", " ").capitalize()


class ShapeSource(StrEnum):
    SPECIFICATION = "specification"
    NAME = "name"
    BILLS = "bills"
    DEFAULT = "default"


class ResolvedShape(Record, frozen=True):
    """The shape that an end use is fitted with, and its origin."""

    shape: LoadShape
    source: ShapeSource
    conflicting_shape: LoadShape | None = None
    """The name's shape where the bills overrode it, or the bills' where they contradict a specified one."""

    @property
    def refutes_name(self) -> bool:
        """Whether the name is another end use's. A heating system that also cools does not count."""
        is_overridden = self.source == ShapeSource.BILLS and self.conflicting_shape is not None
        return is_overridden and self.shape != LoadShape.HEATING_AND_COOLING

    def describe_conflict(self, label: str) -> str:
        """Return a sentence on `conflicting_shape`, for the end use called `label`."""
        assert self.conflicting_shape
        used = self.shape.label.lower()
        other = self.conflicting_shape.label.lower()
        if self.source == ShapeSource.SPECIFICATION:
            return f"The load shape of {label} is {used}, as specified, but the bills suggest {other}."
        return f"The load shape of {label} is {used}, from the bills, although its name implies {other}."

    def describe_source(self) -> str:
        conflict = self.conflicting_shape and self.conflicting_shape.label.lower()
        match self.source:
            case ShapeSource.SPECIFICATION:
                return f"Specified (bills: {conflict})" if conflict else "Specified"
            case ShapeSource.BILLS:
                return f"Bills (name: {conflict})" if conflict else "Bills"
            case _:
                return self.source.capitalize()


WEATHER_DRIVEN_SHAPES = frozenset({LoadShape.HEATING, LoadShape.COOLING, LoadShape.HEATING_AND_COOLING})

SHAPE_DESCRIPTIONS = {
    LoadShape.STEADY: "Nearly the same every day, whatever the weather.",
    LoadShape.HEATING: "Follows the degrees below the heating balance point.",
    LoadShape.COOLING: "Follows the degrees above the cooling balance point.",
    LoadShape.HEATING_AND_COOLING: "Runs with both, as an air handler does, in the climate's proportions.",
    LoadShape.WATER_HEATING: "Rises as the weather, and with it the mains water, gets colder.",
    LoadShape.REFRIGERATION: "Rises a little with the temperature.",
    LoadShape.SUMMER: "Rises steeply with the temperature but runs all year, as pool pumps and fans do.",
    LoadShape.LIGHTING: "Rises as the days get shorter.",
    LoadShape.LEARNED: "A mixture of base load, heating and cooling, in proportions learned from the bills.",
}

PAPER_END_USE_COUNT = 25
# By the end use's number in the paper. The others are base load.
_PAPER_SHAPES = {
    1: LoadShape.HEATING,
    2: LoadShape.COOLING,
    3: LoadShape.WATER_HEATING,
    4: LoadShape.REFRIGERATION,
    7: LoadShape.REFRIGERATION,
    8: LoadShape.LIGHTING,
    13: LoadShape.HEATING_AND_COOLING,
    14: LoadShape.COOLING,
    15: LoadShape.SUMMER,
    16: LoadShape.SUMMER,
    17: LoadShape.SUMMER,
    18: LoadShape.HEATING,
    20: LoadShape.SUMMER,
    21: LoadShape.WATER_HEATING,
    25: LoadShape.LEARNED,
}

# "Heat pump" names equipment that can heat or cool, so the rest of the label or the bills decide.
_HEAT = r"heat(?! ?pump)"
# The first match applies, so "heat pump water heater" and "furnace fan" precede the heating patterns.
_LABEL_PATTERNS = (
    (r"water ?heat|hot water|\bdhw\b|\bwth\b|hot tub|\bspas?\b", LoadShape.WATER_HEATING),
    (r"pool|dehumid", LoadShape.SUMMER),
    (r"refrig|fridge|freez|\brfg\b|water cooler|wine", LoadShape.REFRIGERATION),
    (r"dryer|cook|oven", LoadShape.STEADY),
    (
        rf"{_HEAT}.*(cool|condition)|cool.*{_HEAT}|hvac|air ?handl|furnace fan|blower",
        LoadShape.HEATING_AND_COOLING,
    ),
    (r"cool|air ?con|\ba ?c\b|central air|chiller|\bcol\b", LoadShape.COOLING),
    (r"^heat ?pumps?$", LoadShape.HEATING_AND_COOLING),
    (rf"{_HEAT}|furnace|boiler|fireplace|humidif|\bsph\b", LoadShape.HEATING),
    (r"\bfans?\b", LoadShape.SUMMER),
    (r"light|lamp|\blgt\b", LoadShape.LIGHTING),
    (
        r"\btvs?\b|television|computer|electronic|washer|laundry|microwave|kitchen|vehicle|other reported",
        LoadShape.STEADY,
    ),
)


def infer_shape_from_label(label: str) -> LoadShape | None:
    normalized_label = " ".join(re.findall("[a-z]+", label.lower()))
    return next((shape for pattern, shape in _LABEL_PATTERNS if re.search(pattern, normalized_label)), None)


def get_named_shapes(fuel: Fuel) -> list[LoadShape | None]:
    """Return the shape that each end use's label or column name implies, or None."""
    return [
        infer_shape_from_label(end_use.label) or infer_shape_from_label(end_use.column)
        for end_use in fuel.end_uses
    ]


def get_paper_shapes() -> list[LoadShape | None]:
    """Return the shapes of the paper's end uses, in its order."""
    return [_PAPER_SHAPES.get(number, LoadShape.STEADY) for number in range(1, PAPER_END_USE_COUNT + 1)]


def validate_shape_keys(shapes: Mapping[str, LoadShape], fuel: Fuel) -> None:
    if unknown_keys := sorted(shapes.keys() - set(fuel.keys)):
        raise UserError(f"The load shapes of {fuel.name} name “{unknown_keys[0]}”, which is no end use.")
