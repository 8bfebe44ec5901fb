"""Inference of the unit system and of the survey's unit, such as homes or buildings."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from recs_desktop.billing.column_names import parse_heading_unit
from recs_desktop.billing.weather.columns import find_statistic_column, resolve_weather_columns
from recs_desktop.billing.weather.units import parse_unit
from recs_desktop.preprocessing.setup.billed_fuels import list_billed_fuels
from recs_desktop.schema.data_schema import DEFAULT_SURVEY_UNIT, DataSchema
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import normalize_unit

BUILDINGS = ("building", "buildings")
MAX_MEDIAN_CELSIUS = 32
"""Temperatures with no unit are taken as °C if their median is lower, which in °F would be freezing."""

_SQUARE_METERS = re.compile(r"(?i)(?<![a-z])(m2|m²|sq.?m|qm)(?![a-z\d])")
_SQUARE_FEET = re.compile(r"(?i)sq.?f|ft2|ft²|square f")
_WORKPLACE_NAME = re.compile(r"(?i)employees|workers|nwker|building.activity|^pba$")
_HOUSEHOLD_NAME = re.compile(r"(?i)resident|occupant|household|bedroom|dwelling|people|person")


@dataclass
class UnitEvidence:
    """Phrases that describe the metric and the US units in a survey's files."""

    metric: list[str] = field(default_factory=list)
    us: list[str] = field(default_factory=list)


def _is_celsius(weather: RawTable, schema: DataSchema) -> bool | None:
    """Return whether the temperatures in `weather` are metric, or None if their column is not known."""
    column = resolve_weather_columns(weather, schema.weather).temperature or find_statistic_column(
        weather, "max"
    )
    if unit := schema.weather.unit or parse_unit(column):
        return unit != "F"
    if not weather.find_column(column) or (values := weather.get_column(column)).dtype.kind not in "fiu":
        return None
    return bool(values.median() < MAX_MEDIAN_CELSIUS)


def collect_unit_evidence(raw_table: RawTable, schema: DataSchema) -> UnitEvidence:
    evidence = UnitEvidence()
    names = list(raw_table.frame.columns)
    floor_area = schema.questions.get("floor_area")
    if any(map(_SQUARE_METERS.search, names)) or (floor_area and floor_area.factor > 10):
        evidence.metric.append("areas in square metres")
    elif any(map(_SQUARE_FEET.search, names)) or (floor_area and floor_area.factor == 1):
        evidence.us.append("areas in square feet")
    if (weather := raw_table.attached.get("weather")) and (
        is_celsius := _is_celsius(weather, schema)
    ) is not None:
        (evidence.metric if is_celsius else evidence.us).append(
            f"temperatures in °{'C' if is_celsius else 'F'}"
        )
    units = [fuel.unit for fuel in list_billed_fuels(raw_table, schema)]
    units += [parse_heading_unit(fuel.bill) for fuel in schema.fuels]
    for unit in dict.fromkeys(units):
        # Kilowatt-hours are used everywhere.
        if unit and not normalize_unit(unit).endswith("wh"):
            is_metric = get_display_unit(unit, "metric").is_identity
            (evidence.metric if is_metric else evidence.us).append(f"bills in {unit}")
    if "state" in schema.questions:
        evidence.us.append("US states")
    return evidence


def propose_unit_system(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Return `schema` as metric if it has no unit system, and most units in its files are metric."""
    if schema.unit_system or schema.recognised:
        return schema
    evidence = collect_unit_evidence(raw_table, schema)
    return replace(schema, unit_system="metric") if len(evidence.metric) > len(evidence.us) else schema


def find_workplace_column(raw_table: RawTable) -> str:
    """Return a column that only a survey of workplaces has, unless another is about households."""
    names = list(raw_table.frame.columns)
    return "" if any(map(_HOUSEHOLD_NAME.search, names)) else next(filter(_WORKPLACE_NAME.search, names), "")


def propose_survey_unit(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    is_default = schema.survey_unit == DEFAULT_SURVEY_UNIT
    return (
        replace(schema, survey_unit=BUILDINGS) if is_default and find_workplace_column(raw_table) else schema
    )
