"""Reading a file of hourly, daily or monthly temperatures into a daily record for each station."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from recs_desktop.billing.column_names import NO_COLUMN, find_default_column
from recs_desktop.billing.weather.columns import (
    Statistic,
    encode_timestamps,
    normalize_station_name,
    resolve_weather_columns,
)
from recs_desktop.billing.weather.observations import Observations, read_observations
from recs_desktop.billing.weather.records import StationRecord
from recs_desktop.billing.weather.units import UNIT_LABELS, TemperatureUnit, convert_to_fahrenheit, infer_unit
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, split_by_group
from recs_desktop.core.calendar import to_month_number
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.io.dates import infer_date_order, read_dates, read_split_dates
from recs_desktop.schema.data_schema import WeatherFile
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.raw_table import RawTable, format_code

TEMPERATURE_RANGE_F = (-90.0, 135.0)
RECORD_YEARS = range(1700, 2100)
CODE_TOLERANCES = {-99.99: 35, -99.9: 35, -99.0: 35, 0.0: 50, 99.0: 35, 99.9: 35, 99.99: 35}
"""Missing-value codes that can also be temperatures. Such a value is a code if it lies more than this many °F
from the station's median for the calendar month."""


def _read_days(file: RawTable, settings: WeatherFile) -> IndexArray:
    year, month, day = (find_default_column(file, role) for role in ("year", "month", "day"))
    if not settings.date:
        raise UserError(f"{file.name} has no column date. Choose the column of its dates.")
    if (
        year
        and month
        and file.find_column(settings.date) in (month, day)
        and file.get_column(year).dtype.kind in "if"
    ):
        days = read_split_dates(file, list(filter(None, (year, month, day))), RECORD_YEARS).days
    else:
        order = infer_date_order(file, [settings.date], settings.date_order)
        days = read_dates(file, settings.date, order, RECORD_YEARS).days
    raise_if_invalid(file.build_issues(np.isnan(days), settings.date, "the date is blank."))
    return days.astype(np.intp)


def _encode_stations(file: RawTable, column: str) -> tuple[IndexArray, list[str]]:
    """Return each row's station index, and the stations' names. With no `column`, the only name is ""."""
    if not column:
        return np.zeros(len(file.frame), np.intp), [""]
    indices, spellings = file.get_column(column).factorize()
    raise_if_invalid(file.build_issues(indices < 0, column, "the station is blank."))
    key_indices = spellings.map(normalize_station_name).factorize()[0]
    first_indices = np.unique(key_indices, return_index=True)[1]
    return key_indices[indices], list(map(format_code, spellings[first_indices].tolist()))


def _validate_single_station(file: RawTable, date_column: str, observations: Observations) -> None:
    """Reject a file without a station column in which most timestamps have a few different values."""
    values = pd.Series(observations.values).groupby(encode_timestamps(file, date_column))
    has_conflict = (values.max() > values.min())[values.count() > 0]
    # Eight or more rows for a date are hourly or three-hourly values without their times.
    if has_conflict.mean() > 0.5 and values.count().median() < 8:
        row_index = int((values.ngroup() == has_conflict.idxmax()).to_numpy().nonzero()[0][1])
        message = (
            "this date has another row with a different temperature, as most dates have. Add or choose the "
            f"column of each row's station. To average the rows, set the station column to {NO_COLUMN}."
        )
        raise_if_invalid([file.build_issue(row_index, date_column, message)])


def _aggregate_daily(
    values: Mapping[Statistic, FloatArray], stations: IndexArray, days: IndexArray
) -> pd.DataFrame:
    """Return a row for each station and day that has a temperature, in the format of `infer_unit`."""
    rows = pd.DataFrame(values).reindex(columns=["mean", "max", "min"])
    rows["is_integer"] = ~(rows % 1 > 0).any(axis=1)
    by_day = rows.groupby([pd.Index(stations, name="station"), pd.Index(days, name="day")])
    daily = by_day[["mean", "max", "min"]].mean().assign(is_integer=by_day["is_integer"].all())
    daily = daily.assign(value_count=by_day["mean"].count().replace(0, np.nan)).reset_index()
    # The mean of a few hours, such as those of the night, is not the mean of the day.
    expected_counts = daily.groupby(["station", to_month_number(daily["day"])])["value_count"].transform(
        "median"
    )
    is_incomplete = (expected_counts >= 8) & (2 * daily["value_count"] <= expected_counts)
    daily["value"] = daily["mean"].fillna((daily["max"] + daily["min"]) / 2).mask(is_incomplete)
    daily["diurnal_range"] = daily["max"] - daily["min"]
    return daily.dropna(subset="value")


def _is_impossible(fahrenheit: FloatArray) -> BoolArray:
    return (fahrenheit < TEMPERATURE_RANGE_F[0]) | (fahrenheit > TEMPERATURE_RANGE_F[1])


def _convert_observations(
    file: RawTable, observations: Observations, unit: TemperatureUnit, stations: IndexArray, days: IndexArray
) -> FloatArray:
    """Return the values in °F, with NaN for missing-value codes. Reject any other impossible value."""
    fahrenheit = convert_to_fahrenheit(observations.values, unit)
    tolerances = pd.Series(observations.values).map(CODE_TOLERANCES).to_numpy()
    if (may_be_code := ~np.isnan(tolerances)).any():
        other_values = pd.Series(np.where(may_be_code, np.nan, fahrenheit))
        medians = other_values.groupby([stations, to_month_number(days) % 12]).transform("median").to_numpy()
        # A whole month of one such value is a run of codes, but a single monthly mean may be real.
        code_counts = (
            pd.Series(may_be_code).groupby([stations, to_month_number(days)]).transform("sum").to_numpy()
        )
        is_far = np.where(np.isnan(medians), code_counts >= 28, np.abs(fahrenheit - medians) > tolerances)
        fahrenheit[may_be_code & (is_far | _is_impossible(fahrenheit))] = np.nan
    message = (
        f"{{}} is not a possible temperature in {UNIT_LABELS[unit]}. Correct it, or blank it if it is a code."
    )
    raise_if_invalid(file.build_issues(_is_impossible(fahrenheit), observations.column, message))
    return fahrenheit


def _build_record(days: IndexArray, values: FloatArray, has_daily_rows: bool) -> StationRecord:
    """Build a record from one value for each of `days`. They are monthly means if no month has two.

    A single value is a daily mean if the file `has_daily_rows` for other stations.
    """
    months = to_month_number(days)
    is_monthly = len(np.unique(months)) == len(days) and not (has_daily_rows and len(days) == 1)
    steps = months if is_monthly else days
    first_step = int(steps.min())
    means = np.full(steps.max() - first_step + 1, np.nan)
    # Rounding removes floating-point differences that depend on the unit or on the order of the rows.
    means[steps - first_step] = values.round(6)
    return (
        StationRecord.from_monthly_means(first_step, means)
        if is_monthly
        else StationRecord(first_step, means)
    )


def read_stations(
    home_table: RawTable, user_settings: WeatherFile, missing_codes: Sequence[str], progress: Progress
) -> dict[str, StationRecord]:
    """Return the records in the weather file attached to `home_table`, by normalised station name.

    The only key is "" if the file has no station column.
    """
    file = home_table.attached["weather"]
    settings = resolve_weather_columns(file, user_settings, home_table)
    days = _read_days(file, settings)
    stations, station_names = _encode_stations(file, settings.station)
    observations = read_observations(file, settings.temperature, missing_codes)
    primary = next(iter(observations.values()))
    location = f"{file.name}, column {primary.column}"
    if not (settings.station or user_settings.station):
        _validate_single_station(file, settings.date, primary)
    progress.raise_if_cancelled()

    nonzero_codes = [code for code in CODE_TOLERANCES if code]
    raw_values = {
        statistic: np.where(np.isin(entry.values, nonzero_codes), np.nan, entry.values)
        for statistic, entry in observations.items()
    }
    raw_daily = _aggregate_daily(raw_values, stations, days)
    if raw_daily.empty:
        raise UserError(f"{location}: every temperature is blank.")
    file_unit = next((entry.unit for entry in observations.values() if entry.unit), None)
    unit = infer_unit(raw_daily, station_names, location, settings.unit or None, file_unit)
    progress.raise_if_cancelled()

    fahrenheit = {
        statistic: _convert_observations(file, entry, unit, stations, days)
        for statistic, entry in observations.items()
    }
    daily = _aggregate_daily(fahrenheit, stations, days)
    daily_days, daily_values = daily["day"].to_numpy(), daily["value"].to_numpy()
    station_rows = split_by_group(np.arange(len(daily)), daily["station"].to_numpy(), len(station_names))
    has_daily_rows = bool((np.diff(daily_days) == 1).any())
    records = {}
    for name, rows in zip(station_names, station_rows, strict=True):
        progress.raise_if_cancelled()
        if len(rows):
            records[normalize_station_name(name)] = _build_record(
                daily_days[rows], daily_values[rows], has_daily_rows
            )
    return records
