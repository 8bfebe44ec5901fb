"""Inferring the roles of a weather file's columns from their names and values."""

import re
from typing import Literal

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import find_default_column, resolve_column
from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.io.levels import normalize_text
from recs_desktop.schema.data_schema import WeatherFile
from recs_desktop.schema.raw_table import RawTable, format_code

type Statistic = Literal["mean", "max", "min"]

MAX_REPEATED_SHARE = 0.01
"""The share of rows that may repeat a timestamp within one station, as they do when clocks change."""

_TEMPERATURE_WORDS = {"t", "temp", "temps", "temperature", "temperatures", "drybulb", "bulb"}
_STATISTIC_WORDS: dict[Statistic, set[str]] = {
    "max": {"max", "maximum", "high", "highest"},
    "min": {"min", "minimum", "low", "lowest"},
    "mean": {"mean", "avg", "average"},
}
_QUALIFIER_WORDS = {
    *("air", "outdoor", "outside", "ambient", "daily", "hourly", "monthly", "dry", "2", "m"),
    *("f", "c", "k", "deg", "degf", "degc", "degk", "fahrenheit", "celsius", "kelvin"),
}
_TIMESTAMP_NAME = r"timestamp|dtiso|valid|(local|utc|obs|observation)?(date|time|datetime)(local|utc|lst)?"
_TIME_OF_DAY_NAME = r"(local|utc)?(hour|hr|hh|he|minute|time)(ending|beginning|ofday|local|utc|lst)?"


def normalize_station_name(value: object) -> str:
    """Return a key for a station that ignores letter case, a final full stop and leading zeros."""
    return re.sub(r"^0+(?=\d+$)", "", normalize_text(format_code(value)))


def _split_words(name: str) -> list[str]:
    """Return the lower-case words and numbers of `name` that precede any bracket."""
    name = re.sub(r"(?i)\bt(?=(avg|mean|max|min))", "t ", re.sub(r"[(\[].*", "", name))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?i:(?<=max|min|avg)|(?<=mean))(?=[Tt])", " ", name)
    return re.findall(r"[a-z]+|\d+", name.lower())


def _match_columns(file: RawTable, pattern: str) -> list[str]:
    return [name for name in file.frame.columns if re.fullmatch(pattern, "".join(_split_words(name)))]


def classify_statistic(name: str) -> Statistic | None:
    """Return the statistic of air temperature that a column or element called `name` holds, if any."""
    words = set(_split_words(name)) - _QUALIFIER_WORDS
    if not words & _TEMPERATURE_WORDS:
        return None
    words -= _TEMPERATURE_WORDS
    if not words:
        return "mean"
    return next((statistic for statistic, names in _STATISTIC_WORDS.items() if words <= names), None)


def find_statistic_column(file: RawTable, statistic: Statistic) -> str:
    role = {"mean": "mean", "max": "highest", "min": "lowest"}[statistic]
    matches = (name for name in file.frame.columns if classify_statistic(name) == statistic)
    return find_default_column(file, role) or next(matches, "")


@memoize_on_instance
def find_element_column(file: RawTable) -> str:
    """Return the column of element names, such as TMAX and TMIN, in a long-format file; otherwise ""."""
    if find_statistic_column(file, "max") and find_statistic_column(file, "min"):
        return ""
    for name, values in file.frame.select_dtypes(exclude="number").items():
        # A lone T is NOAA's flag for a trace of precipitation.
        elements = [text for text in values.dropna().unique()[:500] if len(text) > 2]
        if any(map(classify_statistic, elements)):
            return str(name)
    return ""


def find_unit_column(file: RawTable) -> str:
    return next(iter(_match_columns(file, "(temp|temperature)?units?")), "")


def find_quality_columns(file: RawTable, value_column: str) -> list[str]:
    """Return the columns of NOAA's attributes or quality flags that describe `value_column`."""
    prefix = "".join(_split_words(value_column))
    return _match_columns(file, f"({prefix})?(attributes|qflag)|qflag{prefix}")


def _find_value_column(file: RawTable) -> str:
    numeric_columns = file.frame.select_dtypes("float").columns.tolist()
    matches = _match_columns(file, "(data|obs)?val(ue)?")
    return matches[0] if matches else numeric_columns[0] if len(numeric_columns) == 1 else ""


def _list_timestamp_columns(file: RawTable, date_column: str) -> list[str]:
    """Return the columns that identify an observation within a station: date, time of day and element."""
    date_parts = (find_default_column(file, role) for role in ("year", "month", "day"))
    names = [file.find_column(date_column), *date_parts, *_match_columns(file, _TIME_OF_DAY_NAME)]
    return list(dict.fromkeys(filter(None, [*names, find_element_column(file)])))


@memoize_on_instance
def encode_timestamps(file: RawTable, date_column: str) -> IndexArray:
    """Return an index for each row that is equal for equal timestamps."""
    columns = _list_timestamp_columns(file, date_column)
    return file.frame.groupby(columns, sort=False, dropna=False).ngroup().to_numpy()


@memoize_on_instance
def _find_splitting_columns(file: RawTable, date_column: str) -> list[str]:
    """Return the columns that distinguish rows with the same timestamp, likely identifiers first."""
    if not file.find_column(date_column):
        return []
    timestamps = encode_timestamps(file, date_column)
    row_counts = np.bincount(timestamps)
    repeat_count = len(timestamps) - len(row_counts)
    if repeat_count <= MAX_REPEATED_SHARE * len(timestamps):
        return []
    columns = []
    for name in file.frame.columns.difference(_list_timestamp_columns(file, date_column), sort=False):
        indices, levels = file.frame[name].factorize(use_na_sentinel=False)
        # A measurement also differs between stations, but it has many more values than there are stations.
        if 1 < len(levels) <= 2 * row_counts.max() and not classify_statistic(name):
            remaining_count = pd.Series(timestamps * len(levels) + indices).duplicated().sum()
            if remaining_count <= 0.1 * repeat_count:
                columns.append(name)
    return sorted(columns, key=lambda name: file.frame[name].dtype.kind == "f")


def _collect_station_keys(values: pd.Series) -> set[str]:
    return set(map(normalize_station_name, values.dropna().unique().tolist()))


def _find_station_column(file: RawTable, settings: WeatherFile, home_table: RawTable | None) -> str:
    """Find the station column by name, else by the homes' station values, else by how it splits rows."""
    if settings.station:
        return resolve_column(file, settings.station)
    if named_column := find_default_column(file, "station") or file.find_column(settings.home_station):
        return named_column
    splitting_columns = _find_splitting_columns(file, settings.date)
    if home_table and (
        home_column := home_table.find_column(resolve_column(home_table, settings.home_station, "station"))
    ):
        home_keys = _collect_station_keys(home_table.frame[home_column])
        text_columns = file.frame.select_dtypes(exclude="number").columns
        for name in (*splitting_columns, *text_columns.difference([settings.date], sort=False)):
            if home_keys & _collect_station_keys(file.frame[name]):
                return str(name)
    shared_columns = [name for name in splitting_columns if home_table and home_table.find_column(name)]
    return next(filter(None, [*shared_columns, find_default_column(file, "state"), *splitting_columns]), "")


def resolve_weather_columns(
    file: RawTable, user_settings: WeatherFile, home_table: RawTable | None = None
) -> WeatherFile:
    """Return `user_settings` with the unset date, temperature and station columns of `file` inferred."""
    date = resolve_column(file, user_settings.date, "date", "month")
    temperature = resolve_column(file, user_settings.temperature)
    if not (date or user_settings.date):
        date = next(iter(_match_columns(file, _TIMESTAMP_NAME)), "")
    if not user_settings.temperature:
        temperature = find_statistic_column(file, "mean") or (
            _find_value_column(file) if find_element_column(file) else ""
        )
    settings = replace(user_settings, date=date, temperature=temperature)
    return replace(settings, station=_find_station_column(file, settings, home_table))
