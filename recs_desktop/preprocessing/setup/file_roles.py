"""Inference from a table's contents of whether it holds homes, dated bills, weather or monthly sales."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from recs_desktop.billing.column_names import (
    find_default_column,
    find_month_headings,
    parse_heading_unit,
)
from recs_desktop.billing.columns import resolve_bill_columns
from recs_desktop.billing.detection import find_date_columns
from recs_desktop.billing.reads.wide_tables import find_day_columns
from recs_desktop.billing.weather.columns import (
    find_element_column,
    find_statistic_column,
    resolve_weather_columns,
)
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import DAYS_PER_YEAR
from recs_desktop.datasets.public.recognition import recognize_survey
from recs_desktop.engineering.questionnaire.suggestions import suggest_questions
from recs_desktop.io.dates import parse_days
from recs_desktop.preprocessing.setup.billed_fuels import list_amount_columns
from recs_desktop.preprocessing.setup.input_files import InputFile
from recs_desktop.preprocessing.setup.links import Link, find_link, list_code_columns, list_key_columns
from recs_desktop.preprocessing.setup.proposal import find_numbered_columns
from recs_desktop.schema.data_schema import DataSchema, WeatherFile
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import infer_fuel_from_name

type FileRole = Literal["homes", "joined", "bills", "weather", "sales", "unused"]

CALENDAR_ROLES = ("year", "month", "day", "hour")
SAMPLE_ROW_COUNT = 50_000
QUESTION_SAMPLE_ROW_COUNT = 500
MIN_QUESTION_COUNT = 3
"""A table with dates holds homes, and not a time series, if it also answers this many questions."""
MIN_REFERENCED_SHARE = 0.8
"""Failing that, it holds homes if another file has rows for this share of its keys."""
TEMPERATURE_RANGE = (-60, 125)
"""The range of daily mean temperatures, in either °C or °F."""
MIN_SEASONAL_R2 = 0.4
"""The share of a temperature's variance that an annual sine wave explains."""
MAX_SHARED_COLUMN_SHARE = 0.5
"""A table that shares more of its columns with the homes is another version of them, and is not joined."""


_DEGREE_DAY_NAME = re.compile(r"(?i)[hc]dd|degree.?day")


def _get_head(table: RawTable, row_count: int) -> RawTable:
    return dataclasses.replace(table, frame=table.frame.head(row_count))


@memoize_on_instance
def find_time_column(table: RawTable) -> str:
    """Return a column of dates or months, found by its values or else by its name, or ""."""
    sample = _get_head(table, SAMPLE_ROW_COUNT)
    named_columns = (find_default_column(table, role) for role in ("date", "end", "start", "month"))
    candidates = (*find_date_columns(sample), *named_columns)
    return next(filter(None, candidates), "") or resolve_weather_columns(sample, WeatherFile()).date


def list_monthly_amount_columns(table: RawTable) -> list[str]:
    """Return the columns that are named after a month and a fuel or unit, such as kwh_2020_01."""
    return [
        name
        for name, (_, _, words) in find_month_headings(table).items()
        if parse_heading_unit(words) or infer_fuel_from_name(words) or not words
    ]


@memoize_on_instance
def find_seasonal_column(table: RawTable) -> str:
    """Return the numeric column whose range and annual cycle are most like a temperature's, or ""."""
    if not (time_column := find_time_column(table)):
        return ""
    frame = table.frame.iloc[:: len(table.frame) // SAMPLE_ROW_COUNT + 1]
    days = max(
        (parse_days(frame[time_column], order) for order in ("day-first", "month-first")),
        key=lambda days: np.isfinite(days).sum(),
    )
    angles = 2 * np.pi * days / DAYS_PER_YEAR
    harmonics = np.column_stack([np.ones(len(days)), np.sin(angles), np.cos(angles)])
    r2_by_column = {}
    for name, column in frame.select_dtypes("number").items():
        values = column.to_numpy(float)
        is_valid = np.isfinite(days) & (values > TEMPERATURE_RANGE[0]) & (values < TEMPERATURE_RANGE[1])
        is_calendar = name in (find_default_column(table, role) for role in CALENDAR_ROLES)
        is_excluded = is_calendar or _DEGREE_DAY_NAME.search(str(name))
        if is_valid.mean() > 0.8 and is_valid.sum() >= 12 and np.ptp(values[is_valid]) and not is_excluded:
            coefficients = np.linalg.lstsq(harmonics[is_valid], values[is_valid])[0]
            r2_by_column[str(name)] = (harmonics[is_valid] @ coefficients).var() / values[is_valid].var()
    best = max(r2_by_column, key=r2_by_column.__getitem__, default="")
    return best if r2_by_column.get(best, 0) >= MIN_SEASONAL_R2 else ""


def has_energy_amounts(table: RawTable) -> bool:
    settings = resolve_bill_columns(_get_head(table, SAMPLE_ROW_COUNT), DataSchema())
    named_column = settings.amount or settings.register or find_default_column(table, "sales")
    return bool(named_column or any(map(parse_heading_unit, table.frame.columns)))


def _has_named_temperatures(table: RawTable) -> bool:
    """Return whether `table` names temperatures. Bills may carry the mean temperature of their period."""
    sample = _get_head(table, SAMPLE_ROW_COUNT)
    has_column = find_statistic_column(sample, "mean") or find_statistic_column(sample, "max")
    return bool(find_element_column(sample) or (has_column and not has_energy_amounts(table)))


@memoize_on_instance
def _count_questions(table: RawTable) -> int:
    questions = suggest_questions(_get_head(table, QUESTION_SAMPLE_ROW_COUNT)).values()
    return len({question.column for question in questions} - {""})


def _has_known_layout(table: RawTable) -> bool:
    return bool(recognize_survey(table) or find_numbered_columns(table, "x"))


def _has_repeated_ids(table: RawTable) -> bool:
    id_column = find_default_column(table, "id")
    return bool(id_column) and len(table.frame) >= 2 * table.frame[id_column].nunique()


def _is_time_series(table: RawTable) -> bool:
    """Return whether the rows of `table` are periods, as opposed to homes that have a date."""
    if not find_time_column(table) or _has_known_layout(table):
        return False
    if _has_repeated_ids(table):
        return True
    if _count_questions(table) >= MIN_QUESTION_COUNT:
        return False
    has_id = find_default_column(table, "id") in list_key_columns(table)
    has_text_key = any(table.frame[name].dtype == "str" for name in list_key_columns(table))
    return not (has_id or has_text_key)


def find_home_link(homes: RawTable, id_column: str, file: RawTable) -> Link | None:
    """Return the link from a column of `file` to `id_column` of `homes` or, failing that, to another key.

    Once a file is joined by `id_column`, no other key can take its place.
    """
    id_column = homes.find_column(id_column)
    excluded = (find_seasonal_column(file), *(find_default_column(file, role) for role in CALENDAR_ROLES))
    file_columns = [name for name in list_code_columns(file) if name not in excluded]
    link = find_link(homes, [id_column], file, file_columns) if id_column else None
    if link or homes.history.joins:
        return link
    return find_link(homes, list_key_columns(homes), file, file_columns)


def select_homes_file(files: Sequence[InputFile]) -> InputFile | None:
    """Return the one of `files` that is most likely the survey, or None if all are time series."""

    def rank_file(file: InputFile) -> tuple[int, ...]:
        table = file.table
        has_periods = bool(find_time_column(table) or list_monthly_amount_columns(table))
        return _has_known_layout(table), _count_questions(table), not has_periods, *table.frame.shape[::-1]

    def is_referenced(file: InputFile) -> bool:
        """Return whether another file has several rows for each key of `file`."""
        if _has_repeated_ids(file.table) or _has_monthly_rows(file.table):
            return False
        tables = (other.table for other in files if len(other.table.frame) >= 2 * len(file.table.frame))
        links = (find_home_link(file.table, "", table) for table in tables)
        return any(link and link.home_share >= MIN_REFERENCED_SHARE for link in links)

    tables = [file for file in files if not (file.is_reads_sample or find_day_columns(file.table))]
    candidates = [file for file in tables if not _is_time_series(file.table)]
    candidates = candidates or list(filter(is_referenced, tables))
    return max(candidates, key=rank_file) if len(candidates) > 1 else next(iter(candidates), None)


def _has_monthly_rows(table: RawTable) -> bool:
    column = find_time_column(table)
    if column == find_default_column(table, "month"):
        return True
    days = np.unique(parse_days(table.frame[column].head(SAMPLE_ROW_COUNT), "day-first"))
    steps = np.diff(days[np.isfinite(days)])
    return bool(len(steps) and np.median(steps) >= 28)


def infer_series_role(table: RawTable) -> FileRole:
    """Return the role of a table with dates that no home's ID links to."""
    has_amounts = has_energy_amounts(table)
    if _has_named_temperatures(table) or (find_seasonal_column(table) and not has_amounts):
        return "weather"
    settings = resolve_bill_columns(_get_head(table, SAMPLE_ROW_COUNT), DataSchema())
    if settings.id or not _has_monthly_rows(table):
        return "bills" if has_amounts or settings.id else "unused"
    calendar_columns = [find_default_column(table, role) for role in CALENDAR_ROLES]
    quantities = [name for name in list_amount_columns(table) if name not in calendar_columns]
    is_one_quantity = len(quantities) == 1 and not _DEGREE_DAY_NAME.search(quantities[0])
    return "sales" if has_amounts or is_one_quantity else "unused"


def infer_file_role(table: RawTable, homes: RawTable, id_column: str) -> FileRole:
    """Return the role of `table` beside `homes`. It is "homes" for another version of their file."""
    is_dated = bool(find_time_column(table))
    if is_dated and _has_named_temperatures(table):
        return "weather"
    shared_count = sum(bool(homes.find_column(name)) for name in table.frame.columns)
    is_other_version = shared_count > max(2, MAX_SHARED_COLUMN_SHARE * table.frame.shape[1])
    link = find_home_link(homes, id_column, table)
    has_home_rows = link is not None and link.file_column in list_key_columns(table)
    if not _is_time_series(table) and (is_other_version or (not link and _has_known_layout(table))):
        return "homes"
    if not link:
        if _is_time_series(table):
            return infer_series_role(table)
        return "homes" if _count_questions(table) >= MIN_QUESTION_COUNT else "unused"
    if list_monthly_amount_columns(table):
        return "bills"
    if not has_home_rows:
        return "bills" if is_dated else "unused"
    has_periods = len(find_date_columns(table)) > 1 and has_energy_amounts(table)
    return "bills" if has_periods else "joined"
