"""Decisions on the unit system and on the survey's unit."""

from collections.abc import Iterator

from msgspec.structs import replace

from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.preprocessing.setup.presentation import (
    BUILDINGS,
    collect_unit_evidence,
    find_workplace_column,
)
from recs_desktop.preprocessing.setup.review.decision import Decision, SetupState, Topic
from recs_desktop.schema.data_schema import DEFAULT_SURVEY_UNIT

UNIT_SYSTEM_LABELS = {"metric": "Metric", "us": "US customary"}
SURVEY_UNITS = (DEFAULT_SURVEY_UNIT, ("household", "households"), ("dwelling", "dwellings"), BUILDINGS)


def _describe_unit_system(state: SetupState) -> Decision:
    system = state.schema.unit_system or "us"
    signs = collect_unit_evidence(state.data.source, state.schema)
    is_known = bool(state.schema.recognised or state.data.source.simulated)
    if signs.metric or signs.us:
        evidence = f"The files have {join_with_and([*signs.metric, *signs.us], 6)}."
    else:
        evidence = "Results are shown in these units." + (
            "" if is_known else " The files suit either system."
        )
    return Decision(
        "unit system",
        Topic.UNITS,
        "Unit system",
        system,
        UNIT_SYSTEM_LABELS,
        evidence,
        not is_known and bool(signs.metric) == bool(signs.us),
        lambda schema, value: replace(schema, unit_system=value),
    )


def _describe_survey_unit(state: SetupState) -> Decision:
    units = {unit[1]: unit for unit in (*SURVEY_UNITS, state.schema.survey_unit)}
    column = find_workplace_column(state.data.source)
    return Decision(
        "survey unit",
        Topic.UNITS,
        "The rows are",
        state.schema.survey_unit[1],
        {plural: plural.capitalize() for plural in units},
        f"The column {column} suggests workplaces." if column else "Tables and reports use this word.",
        bool(column) and not state.schema.recognised,
        lambda schema, plural: replace(schema, survey_unit=units[plural]),
    )


def iter_presentation_decisions(state: SetupState) -> Iterator[Decision]:
    yield _describe_unit_system(state)
    yield _describe_survey_unit(state)
