"""Finding the columns that date a table's reads: dates and times, timestamps, or the parts of a date."""

import dataclasses
import re

import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import find_default_column, normalize_label
from recs_desktop.billing.detection import TIME_OF_DAY, find_date_columns
from recs_desktop.billing.reads.timestamps import UTC_NAME, split_timestamps
from recs_desktop.core.calendar import format_dates
from recs_desktop.io.dates import read_split_dates
from recs_desktop.schema.data_schema import BillsFile
from recs_desktop.schema.raw_table import RawTable

END_NAME = re.compile(r"(?i)(?<![a-z])(end|ending|to|until)(?![a-z])|(?-i:End)")
START_NAME = re.compile(r"(?i)start|begin|from")
_NUMERIC_TIMESTAMP_NAME = re.compile(r"(?i)time|epoch|unix")
_PERIOD_NUMBER_NAMES = ("period", "settlementperiod", "interval", "halfhour", "hh", "time", "starttime")
_JOINED_DATE_COLUMN = "Date from its parts"


def join_date_parts(table: RawTable) -> RawTable:
    """Add a column of dates, if `table` has columns of the year, the month and the day."""
    parts = [find_default_column(table, role) for role in ("year", "month", "day")]
    if not all(parts) or table.frame[parts[2]].dtype.kind not in "fi":
        return table
    dates = format_dates(read_split_dates(table, parts).days)
    return dataclasses.replace(table, frame=table.frame.assign(**{_JOINED_DATE_COLUMN: dates}))


def is_time_of_day(values: pd.Series) -> bool:
    """Return whether `values` are texts of a time with no date."""
    texts = values.head(1000).dropna().unique()[:20].tolist()
    return values.dtype == "str" and bool(texts) and all(map(TIME_OF_DAY.fullmatch, texts))


def has_several_times(values: pd.Series) -> bool:
    """Return whether `values` are timestamps with more than one time of day."""
    times = split_timestamps(values)[2]
    return times[times != ""].nunique() > 1


def _find_time_column(table: RawTable) -> str:
    """Return a column of times of day, or of the numbers of the day's periods. Start times are preferred."""
    names = [
        name
        for name in table.frame.columns
        if is_time_of_day(values := table.frame[name])
        or (normalize_label(name) in _PERIOD_NUMBER_NAMES and values.dtype != "str" and values.max() <= 2400)
    ]
    return min(names, key=lambda name: bool(END_NAME.search(name)), default="")


def _assign_time_column(table: RawTable, settings: BillsFile, time_column: str) -> BillsFile:
    """Assign `time_column`, and unassign a start or end that is only a time."""
    start, end = (
        name if name not in ("", time_column) and not is_time_of_day(table.get_column(name)) else ""
        for name in (settings.start, settings.end)
    )
    if not (start or end):
        end = next(iter(find_date_columns(table)), "")
    return replace(settings, time=time_column, start=start, end=end)


def _assign_timestamp_columns(table: RawTable, settings: BillsFile) -> BillsFile:
    """Date the rows by their timestamps, unless a column of plain dates distinguishes them already."""
    numeric_columns = filter(_NUMERIC_TIMESTAMP_NAME.search, table.frame.select_dtypes("number").columns)
    names = [
        name for name in (*find_date_columns(table), *numeric_columns) if has_several_times(table.frame[name])
    ]
    if not names or (settings.start in names and settings.end in names):
        return settings
    if (date_column := settings.start or settings.end) and date_column not in names:
        key_columns = list(filter(None, map(table.find_column, (settings.id, date_column))))
        if table.frame.duplicated(key_columns).mean() <= 0.5:
            return settings
    names.sort(key=lambda name: (bool(UTC_NAME.search(name)), name not in (settings.start, settings.end)))
    start = next((name for name in names if not END_NAME.search(name)), "")
    end = next(filter(END_NAME.search, names), "")
    if start and not (end or START_NAME.search(start)):
        # As for bills, a single date that is not named as a start takes the role of the read date.
        return replace(settings, start="", end=start)
    return replace(settings, start=start, end=end)


def resolve_time_columns(table: RawTable, settings: BillsFile, explicit: BillsFile) -> BillsFile:
    """Return the `settings` inferred for bills with the date roles of reads. `explicit` has the user's."""
    if _JOINED_DATE_COLUMN in table.frame and table.find_column(settings.start or settings.end) in (
        find_default_column(table, "month"),
        _JOINED_DATE_COLUMN,
    ):
        settings = replace(settings, start="", end=_JOINED_DATE_COLUMN)
    if not explicit.time and (time_column := settings.time or _find_time_column(table)):
        return _assign_time_column(table, settings, time_column)
    if explicit.start or explicit.end or settings.time:
        return settings
    return _assign_timestamp_columns(table, settings)
