"""Matching homes to stations or states, and building daily temperatures for their bills and study year."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from recs_desktop.billing.column_names import NO_COLUMN, resolve_column
from recs_desktop.billing.weather import states
from recs_desktop.billing.weather.columns import normalize_station_name, resolve_weather_columns
from recs_desktop.billing.weather.interpolation import (
    DAILY_ANOMALY_SD_F,
    find_runs,
    interpolate_monthly_means,
    predict_climatology,
)
from recs_desktop.billing.weather.records import StationRecord
from recs_desktop.billing.weather.stations import TEMPERATURE_RANGE_F, read_stations
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, split_by_group
from recs_desktop.core.calendar import DAYS_PER_YEAR, format_date, get_year_boundaries, to_month_number
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.io.levels import encode_categories, get_code_labels
from recs_desktop.schema.data_schema import WeatherFile
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.schema.weather import Weather

MAX_STATION_DAYS = 100_000_000
MIN_CLIMATOLOGY_DAYS = 150
MIN_NORMAL_YEARS = 10
MAX_NORMAL_YEARS = 30
MEAN_STATION_NAME = "Mean of the other stations"


@dataclass(frozen=True, eq=False)
class WeatherLocation:
    """A station or a state whose temperatures some homes use."""

    name: str
    origin: str
    """The name of the source of its temperatures, for messages."""
    record: StationRecord | None
    state: str = ""
    is_station: bool = True
    """False for a state, whose temperatures are NOAA's monthly means."""


def resolve_home_columns(home_table: RawTable, user_settings: WeatherFile) -> WeatherFile:
    """Return `user_settings` with the homes' unset station and state columns inferred by name."""
    station = resolve_column(home_table, user_settings.home_station, "station")
    if not (station or user_settings.home_station) and (file := home_table.attached.get("weather")):
        station = home_table.find_column(resolve_weather_columns(file, user_settings, home_table).station)
        names = [name for name in home_table.frame.columns if "station" in name.casefold()]
        station = station or (names[0] if len(names) == 1 else "")
    return replace(
        user_settings,
        home_station=station,
        home_state=resolve_column(home_table, user_settings.home_state, "state"),
    )


def _read_column_as_text(home_table: RawTable, column: str, use_labels: bool = False) -> np.ndarray:
    """Return each home's code, or its label with `use_labels`, as text. A blank becomes ""."""
    if not column:
        return np.full(len(home_table.frame), "")
    indices, codes = encode_categories(home_table.get_column(column))
    texts = get_code_labels(home_table, column, codes) if use_labels else codes
    return np.where(home_table.get_column(column).isna(), "", np.array(texts)[indices])


def match_weather_locations(
    home_table: RawTable,
    user_settings: WeatherFile,
    is_billed: BoolArray,
    progress: Progress,
    missing_codes: Sequence[str] = (),
) -> tuple[list[WeatherLocation], IndexArray] | None:
    """Return the locations in use and each home's index among them, or None if there is no weather.

    `is_billed` has shape (homes,). The index is −1 for a home with neither a station nor a state. That is an
    error for billed homes, unless a file of weather covers most of them.
    """
    settings = resolve_home_columns(home_table, user_settings)
    file = home_table.attached.get("weather")
    records = read_stations(home_table, user_settings, missing_codes, progress) if file else {}
    spellings, indices = np.unique(
        _read_column_as_text(home_table, settings.home_state, use_labels=True), return_inverse=True
    )
    state = np.array([states.parse_state_code(text) for text in spellings])[indices]
    if not file and user_settings.home_state in ("", NO_COLUMN) and (state == "").all():
        return None
    station = _read_column_as_text(home_table, settings.home_station if file and "" not in records else "")
    if file and (station == "").all():
        station_column = resolve_weather_columns(file, user_settings, home_table).station
        if len(records) > 1:
            raise UserError(
                f"{file.name}, column {station_column}: it splits the rows into {len(records):,} stations, "
                f"but {home_table.name} has no station column. Add or choose that column."
            )
        station = np.full(
            len(station),
            format_code(file.get_column(station_column).iloc[0]) if station_column else file.name,
        )
        records = dict.fromkeys([normalize_station_name(station[0])], *records.values())
    is_unlocated = is_billed & (station == "") & (state == "")
    if is_unlocated.sum() > (is_billed.sum() / 2 if file else 0):
        is_blank = is_unlocated if file else is_unlocated & (spellings[indices] == "")
        column = settings.home_station if file else settings.home_state
        raise_if_invalid(
            home_table.build_issues(is_blank, column, "this is blank, so the home's bills have no weather.")
        )
        raise_if_invalid(
            home_table.build_issues(
                is_unlocated, settings.home_state, "“{}” is not a state. Give a file of weather."
            )
        )

    names, indices = np.unique(station, return_inverse=True)
    keys, key_indices = np.unique([normalize_station_name(name) for name in names], return_inverse=True)
    locations: list[WeatherLocation] = []
    location_indices = np.full(len(station), -1)
    for key, members in zip(
        keys, split_by_group(np.arange(len(station)), key_indices[indices], len(keys)), strict=True
    ):
        if file and key and (key in records or is_billed[members].any()):
            location_indices[members] = len(locations)
            modal_state = max(
                sorted(set(state[members]) - {""}), key=state[members].tolist().count, default=""
            )
            locations.append(
                WeatherLocation(str(min(station[members])), file.name, records.get(key), modal_state)
            )
    for code in sorted(set(state[location_indices < 0]) - {""}):
        location_indices[(location_indices < 0) & (state == code)] = len(locations)
        locations.append(
            WeatherLocation(
                str(code), states.NOAA_SOURCE_NAME, states.load_state_record(code), code, is_station=False
            )
        )
    return locations, location_indices


def _build_missing_weather_error(
    location: WeatherLocation, days: IndexArray, is_missing: BoolArray, purpose: str
) -> UserError:
    gaps = [
        f"{format_date(days[start])} to {format_date(days[end - 1])}" for start, end in find_runs(is_missing)
    ]
    dates = ", ".join(gaps[:3]) + (f" and {len(gaps) - 3:,} more periods" if gaps[3:] else "")
    advice = "Add those days" if location.is_station else "Give a file of weather"
    name = f"station {location.name}" if location.is_station else location.name
    return UserError(
        f"There is no weather for {name} from {dates} in {location.origin}, which {purpose}. {advice}."
    )


def _build_daily_temperatures(
    location: WeatherLocation,
    neighbors: list[StationRecord],
    days: IndexArray,
    is_billed: BoolArray,
    in_year: BoolArray,
    step_counts: Counter[str],
) -> FloatArray:
    """Return the temperatures of `location` on `days`, with gaps filled and counted in `step_counts`.

    `is_billed` and `in_year` are masks over `days`. Short gaps are interpolated or taken from the
    most similar of `neighbors`. A longer gap is an error on billed days, and otherwise takes the location's
    climatology.
    """
    if location.record is None:
        raise _build_missing_weather_error(location, days, is_billed, "bills need")
    daily = location.record.fill_from_neighbor(neighbors).fill_short_gaps().get_temperatures(days)
    is_missing = np.isnan(daily)
    if (is_missing & is_billed).any():
        raise _build_missing_weather_error(location, days, is_missing & is_billed, "bills need")
    step_counts["weather_filled"] += int(
        (np.isnan(location.record.get_temperatures(days)) & ~is_missing & (is_billed | in_year)).sum()
    )
    if is_missing.any():
        observed_days = location.record.observed_days
        if len(observed_days) < MIN_CLIMATOLOGY_DAYS and (is_missing & in_year).any():
            raise _build_missing_weather_error(location, days, is_missing & in_year, "the study year needs")
        daily[is_missing] = predict_climatology(
            observed_days, location.record.get_temperatures(observed_days), days[is_missing]
        ).clip(*TEMPERATURE_RANGE_F)
        step_counts["weather_usual"] += int((is_missing & in_year).sum())
    return daily


def _compute_monthly_normals(location: WeatherLocation) -> tuple[FloatArray, str] | None:
    """Return the normal monthly means in °F, shape (12,), and a description of their basis.

    Returns None if the record is too short to give them.
    """
    record = location.record
    assert record
    basis = "NOAA's state means for {} to {}".format(*states.NORMAL_YEARS)
    if not location.is_station:
        return states.compute_state_normals(location.state), basis
    first_day = int(record.observed_days[-1] - MAX_NORMAL_YEARS * DAYS_PER_YEAR) + 1
    station_means, year_count = record.compute_monthly_means(first_day)
    if location.state and year_count < MIN_NORMAL_YEARS:
        # Assume that the station has the same anomalies as its state on the days that both records cover.
        state_temperatures = states.load_state_record(location.state).get_temperatures(record.days)
        differences = StationRecord(record.first_day, record.temperatures - state_temperatures)
        offsets, shared_year_count = differences.compute_monthly_means()
        if shared_year_count:
            normals = states.compute_state_normals(location.state) + offsets
            return normals, f"{basis}, moved to each station's level"
    return (station_means, "the mean of the years in the file of weather") if year_count >= 2 else None


def _build_normal_year(
    locations: list[WeatherLocation], year: int, temperatures: FloatArray
) -> tuple[FloatArray | None, str]:
    """Shift each month of the study year to its normal mean, which preserves warm and cold spells.

    `temperatures` has shape (locations, days in `year`). Returns an array (locations, 365) without 29
    February and a description of its basis, or (None, "") if some location has no normals.
    """
    days = np.arange(*get_year_boundaries(year))
    month = to_month_number(days) % 12
    rows = []
    bases = set()
    for location, daily in zip(locations, temperatures, strict=True):
        if not (normals := _compute_monthly_normals(location)):
            return None, ""
        normal_means, basis = normals
        shift = normal_means - np.bincount(month, daily) / np.bincount(month)
        normal = daily + interpolate_monthly_means(int(to_month_number(days[0])), shift)
        rows.append(np.delete(normal, 59) if len(days) > 365 else normal)
        bases.add(basis)
    return np.array(rows), " or ".join(sorted(bases))


def build_weather(
    locations: list[WeatherLocation],
    location_indices: IndexArray,
    year: int,
    periods: tuple[IndexArray, IndexArray, IndexArray],
    progress: Progress,
) -> tuple[Weather, Counter[str]]:
    """Return the daily weather for `year` and all billed days, and counts by key of `CLEANING_STEPS`.

    `location_indices` has each home's index in `locations`, or −1 for the mean of the other homes' weather.
    `periods` has each bill's home index, start and end.
    """
    home_indices, start, end = periods
    year_start, year_end = get_year_boundaries(year)
    days = np.arange(start.min(initial=year_start), end.max(initial=year_end))
    if len(locations) * len(days) > MAX_STATION_DAYS:
        raise UserError(f"The weather has more than {MAX_STATION_DAYS:,} station-days, which is the limit.")
    in_year = (year_start <= days) & (days < year_end)
    step_counts = Counter[str]()
    rows = []
    records = [location.record for location in locations if location.record]
    bill_locations = location_indices[home_indices]
    for location, bill_indices in zip(
        locations,
        split_by_group(np.flatnonzero(bill_locations >= 0), bill_locations, len(locations)),
        strict=True,
    ):
        progress.raise_if_cancelled()
        start_counts, end_counts = (
            np.bincount(edge[bill_indices] - days[0], minlength=len(days) + 1) for edge in (start, end)
        )
        is_billed = np.cumsum(start_counts - end_counts)[:-1] > 0
        rows.append(_build_daily_temperatures(location, records, days, is_billed, in_year, step_counts))
    temperatures = np.array(rows)
    names = [location.name for location in locations]
    anomaly_sds = np.array([record.anomaly_sd for record in records])
    normal, basis = _build_normal_year(locations, year, temperatures[:, in_year])
    step_counts["no_station"] = len(np.unique(home_indices[bill_locations < 0]))
    step_counts["no_place"] = int((location_indices < 0).sum()) - step_counts["no_station"]
    home_counts = np.bincount(location_indices[location_indices >= 0], minlength=len(locations))
    for location, home_count in zip(locations, home_counts.tolist(), strict=True):
        if not location.is_station:
            step_counts["state_weather"] += home_count
            step_counts["stand_in_state"] += home_count * (location.state in states.SUBSTITUTE_STATES)
    if (location_indices < 0).any():
        temperatures = np.vstack([temperatures, np.average(temperatures, 0, home_counts)])
        normal = None if normal is None else np.vstack([normal, np.average(normal, 0, home_counts)])
        anomaly_sds = np.append(anomaly_sds, DAILY_ANOMALY_SD_F)
        names.append(MEAN_STATION_NAME)
    station_by_home = location_indices % len(names)
    weather = Weather(tuple(names), station_by_home, int(days[0]), temperatures, anomaly_sds, normal, basis)
    return weather, step_counts
