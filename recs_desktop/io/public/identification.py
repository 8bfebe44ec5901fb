"""Identifying which public survey a file belongs to, from its columns and responses."""

import re
from collections.abc import Iterable

import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.io.public.definitions import PublicSurvey, load_public_surveys
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable


def _has_signature_columns(survey: PublicSurvey, names: set[str]) -> bool:
    signature = survey.marks
    is_match = signature.questions & names or any(columns <= names for columns in signature.columns)
    return bool(is_match) and survey.weight in names and not signature.never & names


def identify_survey_by_columns(columns: Iterable[str]) -> PublicSurvey | None:
    """Identify a survey by column names. If they match no single year, return the series' definition."""
    names = {column.upper() for column in columns}
    matches = [survey for survey in load_public_surveys().values() if _has_signature_columns(survey, names)]
    single_year_surveys = [survey for survey in matches if not survey.any_year]
    return (
        single_year_surveys[0]
        if len(single_year_surveys) == 1
        else next((survey for survey in matches if survey.any_year), None)
    )


def _has_signature_responses(survey: PublicSurvey, raw_table: RawTable) -> bool:
    return any(
        pd.to_numeric(raw_table.frame[raw_table.find_column(column)], errors="coerce").isin(codes).any()
        for column, codes in survey.marks.answers.items()
        if raw_table.find_column(column)
    )


def identify_public_survey(raw_table: RawTable) -> PublicSurvey | None:
    """Identify a survey by column names or, if they leave the year open, by a code unique to one year."""
    survey = identify_survey_by_columns(raw_table.frame.columns)
    if survey is None or not survey.any_year:
        return survey
    single_year_surveys = [
        candidate
        for candidate in load_public_surveys().values()
        if candidate.weight == survey.weight and _has_signature_responses(candidate, raw_table)
    ]
    return single_year_surveys[0] if len(single_year_surveys) == 1 else survey


def get_recognized_survey(schema: DataSchema) -> PublicSurvey | None:
    if schema.recognised and schema.recognised not in load_public_surveys():
        valid_keys = ", ".join(load_public_surveys())
        raise UserError(
            f"“{schema.recognised}” is not a public survey that this version knows: {valid_keys}."
        )
    return load_public_surveys().get(schema.recognised)


def _filter_replicate_names(names: Iterable[str], survey: PublicSurvey) -> set[str]:
    pattern = re.compile(re.escape(survey.replicates.prefix) + r"\d+")
    return set(filter(pattern.fullmatch, map(str.upper, names)))


def find_complete_replicates(raw_table: RawTable, survey: PublicSurvey) -> tuple[str, ...]:
    """Return the survey's replicate weight columns as the file spells them, or () if any is missing."""
    # An unrecognized year may have more replicates than the defined years.
    file_replicate_count = len(_filter_replicate_names(raw_table.frame.columns, survey))
    replicates = replace(survey.replicates, count=max(file_replicate_count, survey.replicates.count))
    columns = tuple(map(raw_table.find_column, replicates.columns))
    return columns if all(columns) else ()


def validate_public_replicates(raw_table: RawTable, schema: DataSchema) -> None:
    """Raise UserError if `schema` selects only some of a public survey's replicate weights."""
    survey = identify_public_survey(raw_table)
    if survey is None:
        return
    all_replicates = set(survey.replicates.columns)
    selected = _filter_replicate_names(schema.replicates, survey)
    if selected and selected < all_replicates:
        raise UserError(
            f"{raw_table.name} is {survey.title} data, but only {len(selected)} of its "
            f"{len(all_replicates)} replicate weights are chosen, which would understate the sampling error. "
            "Use them all, or none for the approximate formula.",
            "In a specification, none is replicates = [].",
        )
