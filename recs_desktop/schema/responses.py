"""The parts of the data schema that map survey responses to home characteristics and estimates."""

from typing import Literal

from msgspec import UNSET, UnsetType

from recs_desktop.core.record import Record

ScalingVariable = Literal["people", "floor_area", "heating_degree_days", "cooling_degree_days"]


class ResponseMapping(Record, frozen=True):
    """The source of one home characteristic: a column and its coding, or a constant."""

    column: str = ""
    codes: dict[str, float | str] = {}
    """The meaning of each response: a number, a category name, or "unknown". The key "" is a blank.

    Numbers, yes, no and the category names themselves need no entry.
    """
    factor: float = 1.0
    """Multiplies the numbers: 10.764 for a floor area in square metres."""
    value: float | str = ""
    """The response of every home, if there is no column."""
    offset: float = 0.0
    """Added after `factor`: 32 for a temperature in °C."""
    base_temperature: float = 0.0
    """The base of degree days, in °F. With 0, it is the base in the column's name, or else 65."""


class UecSettings(Record, frozen=True):
    """An end use estimated as the number owned times a unit energy consumption (UEC), scaled to the home."""

    kind: str = ""
    """The key of a built-in appliance, which supplies the defaults of the other fields."""
    owned: ResponseMapping = ResponseMapping()
    """The number that each home owns. With no column, every home owns one."""
    amount: float | UnsetType = UNSET
    """The annual consumption of one appliance in an average home, in the fuel's unit."""
    scales_with: tuple[ScalingVariable, ...] | UnsetType = UNSET
