"""Weather files in other units and layouts, built from simulated temperatures."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop.billing.weather.stations import read_stations
from recs_desktop.core.calendar import to_day_number
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT
from recs_desktop.io.reading import read_file, read_frame
from recs_desktop.schema.data_schema import ReadOptions, WeatherFile
from recs_desktop.schema.raw_table import RawTable
from tests.billing.helpers import HOME_COUNT, build_homes, build_monthly_bills, load_dataset

DATES = pd.date_range("2020-01-01", "2020-12-31")
WINTER = slice(0, 75)
CLIMATES = {
    "continental": (7, 15, 5),
    "maritime": (9, 6, 2.5),
    "subarctic": (-3, 19, 6),
    "desert": (24, 11, 2.5),
    "tropical": (27, 1.5, 0.8),
}
"""The annual mean, the seasonal amplitude and the sd of daily anomalies, in °C."""


def simulate_celsius(climate="continental", seed=0):
    mean, amplitude, sd = CLIMATES[climate]
    shocks = np.random.default_rng(seed).normal(0, sd * 0.71, len(DATES))
    anomalies = np.convolve(shocks, 0.7 ** np.arange(30))[: len(DATES)]
    return (mean - amplitude * np.cos(2 * np.pi * (np.arange(len(DATES)) - 15) / 366) + anomalies).round(1)


def convert_celsius(celsius):
    return celsius * 1.8 + 32


def build_frame(**columns):
    return pd.DataFrame({"date": DATES.strftime("%Y-%m-%d"), **columns})


def read_temperatures(weather, homes=None, missing_codes=(), **settings):
    """Return the temperatures in °F on each of `DATES`, by normalised station name."""
    file = weather if isinstance(weather, RawTable) else read_frame(weather, "weather")
    raw_table = RawTable("homes", build_homes() if homes is None else homes, attached={"weather": file})
    records = read_stations(raw_table, WeatherFile(**settings), missing_codes, SILENT)
    return {key: record.get_temperatures(to_day_number(DATES.to_numpy())) for key, record in records.items()}


CELSIUS = simulate_celsius()
FAHRENHEIT = convert_celsius(CELSIUS)
ENCODERS = {
    "F": lambda celsius: convert_celsius(celsius).round(),
    "C": lambda celsius: celsius,
    "K": lambda celsius: celsius + 273.15,
    "tenths": lambda celsius: (10 * celsius).round(),
}


@pytest.mark.parametrize("climate", CLIMATES)
@pytest.mark.parametrize("unit", ENCODERS)
def test_unit_is_inferred_from_a_year_of_extremes(climate, unit):
    celsius, encode = simulate_celsius(climate), ENCODERS[unit]
    actual = read_temperatures(build_frame(TMAX=encode(celsius + 4.5), TMIN=encode(celsius - 4.5)))[""]
    np.testing.assert_allclose(actual, convert_celsius(celsius), atol=0.51)


@pytest.mark.parametrize("climate", CLIMATES)
@pytest.mark.parametrize("unit", ENCODERS)
@pytest.mark.parametrize("days", [slice(None), WINTER, slice(160, 250)], ids=["year", "winter", "summer"])
def test_unnamed_unit_is_right_or_requested(climate, unit, days):
    celsius = simulate_celsius(climate)
    frame = build_frame(temp=ENCODERS[unit](celsius))[days]
    try:
        actual = read_temperatures(frame)[""]
    except UserError as error:
        if "Set the unit" not in str(error):
            raise
        actual = read_temperatures(frame, unit=unit)[""]
    np.testing.assert_allclose(actual[days], convert_celsius(celsius)[days], atol=0.51)


def test_cool_record_in_tenths_is_inferred_from_its_diurnal_range():
    celsius = simulate_celsius("maritime")
    frame = build_frame(TMAX=(10 * celsius + 30).round(), TMIN=(10 * celsius - 30).round())[WINTER]
    np.testing.assert_allclose(read_temperatures(frame)[""][WINTER], convert_celsius(celsius)[WINTER])


@pytest.mark.parametrize(
    "header",
    ["Mean Temp (°C)", "temperature_2m_mean (°C)", "AirTemp [degC]", "T2M (℃)", "temp\nyyyy-mm-dd,°C"],
)
def test_stated_unit_settles_a_winter_record(tmp_path, header):
    path = tmp_path / "weather.csv"
    rows = build_frame(value=CELSIUS)[WINTER].to_csv(index=False, header=False)
    path.write_text(f"date,{header}\n{rows}", encoding="utf-8")
    np.testing.assert_allclose(
        read_temperatures(read_file(path, ReadOptions()))[""][WINTER], FAHRENHEIT[WINTER]
    )


@pytest.mark.parametrize("column", ["tavg_f", "temp"])
@pytest.mark.parametrize("days", [slice(None), WINTER, slice(160, 250)], ids=["year", "winter", "summer"])
def test_station_in_celsius_among_fahrenheit_is_named(column, days):
    frames = [
        build_frame(station=name, **{column: convert_celsius(simulate_celsius(seed=seed))})[days]
        for seed, name in enumerate(["north", "south"])
    ]
    frames.append(build_frame(station="east", **{column: simulate_celsius(seed=2)})[days])
    with pytest.raises(UserError, match="station east appear to be in °C"):
        read_temperatures(pd.concat(frames))


@pytest.mark.parametrize("days", [slice(None), WINTER], ids=["year", "winter"])
def test_different_climates_are_not_taken_for_different_units(days):
    frames = [
        build_frame(station=name, tavg_f=convert_celsius(simulate_celsius(name)))[days] for name in CLIMATES
    ]
    assert read_temperatures(pd.concat(frames)).keys() == CLIMATES.keys()


def test_year_in_celsius_within_a_fahrenheit_record_is_named():
    earlier = build_frame(tavg_f=FAHRENHEIT).assign(date=DATES - pd.Timedelta(days=366))
    with pytest.raises(UserError, match="in °C in 2020, and in °F in other years"):
        read_temperatures(pd.concat([earlier.astype({"date": str}), build_frame(tavg_f=CELSIUS)]))


def test_unit_column_converts_each_row():
    frames = [
        build_frame(station="a", temp=CELSIUS, unit="C"),
        build_frame(station="b", temp=FAHRENHEIT, unit="°F"),
    ]
    actual = read_temperatures(pd.concat(frames))
    np.testing.assert_allclose([actual["a"], actual["b"]], [FAHRENHEIT, FAHRENHEIT])


@pytest.mark.parametrize("code", [-9999, 9999.9, -999, -99, -99.9, 99.9, "M", "no data"])
@pytest.mark.parametrize("unit", ["F", "C", "K"])
def test_missing_value_code_is_a_gap(code, unit):
    is_missing = np.arange(len(DATES)) % 9 == 4
    is_missing[100:300] = False
    values = pd.Series(ENCODERS[unit](CELSIUS), dtype=object).mask(is_missing, code)
    actual = read_temperatures(build_frame(temp=values), missing_codes=["No data", "-2"])[""]
    np.testing.assert_allclose(actual, np.where(is_missing, np.nan, FAHRENHEIT), atol=0.51)


def test_zero_is_a_code_only_where_it_is_out_of_season():
    values = FAHRENHEIT.copy()
    values[[10, 200]] = 0
    np.testing.assert_array_equal(read_temperatures(build_frame(tavg_f=values))[""][[10, 200]], [0, np.nan])


@pytest.mark.parametrize(
    ("file_column", "home_column", "names"),
    [("Site No", "station", [71, 72]), ("airport", "Airport", ["KAAA", "KBBB"])],
)
def test_station_column_is_found_under_any_name(file_column, home_column, names):
    frames = [
        build_frame(town=f"town {index}", **{file_column: name}, tavg_c=CELSIUS + 5 * index)
        for index, name in enumerate(names)
    ]
    homes = build_homes(**{home_column: names * (HOME_COUNT // 2)})
    weather = load_dataset(build_monthly_bills(), pd.concat(frames), homes).weather
    np.testing.assert_allclose(
        weather.temperatures[weather.station_by_home[:2]], [FAHRENHEIT, FAHRENHEIT + 9]
    )


def test_station_spellings_are_merged_and_a_single_day_is_no_month():
    frame = build_frame(station="Ayr", tavg_c=CELSIUS)
    frame.loc[:2, "station"] = ["AYR.", "\uff21yr", "Oban"]
    actual = read_temperatures(frame)
    assert {key: np.isfinite(values).sum() for key, values in actual.items()} == {"ayr": 365, "oban": 1}


def test_stations_that_cannot_be_matched_are_rejected():
    weather = pd.concat([build_frame(town=name, tavg_c=CELSIUS + len(name)) for name in ("Ayr", "Perth")])
    with pytest.raises(UserError, match="column town: it splits the rows into 2 stations"):
        load_dataset(build_monthly_bills(), weather)
    with pytest.raises(UserError, match="row 367, column date: this date has another row"):
        read_temperatures(weather.drop(columns="town"))
    np.testing.assert_allclose(read_temperatures(weather, station="(none)")[""], FAHRENHEIT + 7.2)


@pytest.mark.parametrize("settings", [{}, {"temperature": "value"}])
def test_row_per_element_gives_the_midrange(settings):
    wide = build_frame(PRCP=0.0, TMAX=FAHRENHEIT + 8, TMIN=FAHRENHEIT - 8, SNOW=1.0)
    long = wide.melt("date", var_name="datatype").assign(attributes=",,W,2400")
    long.loc[(long.datatype == "TMIN") & (long.date == "2020-01-06"), "attributes"] = ",I,W,2400"
    expected = np.where(DATES == "2020-01-06", np.nan, FAHRENHEIT)
    np.testing.assert_allclose(read_temperatures(long, **settings)[""], expected)
    with pytest.raises(UserError, match="both TMAX and TMIN"):
        read_temperatures(long[long.datatype != "TMIN"], **settings)


@pytest.mark.parametrize(
    ("column", "passed", "failed"), [("TMAX_ATTRIBUTES", "H,,S", ",X,7"), ("qflag_tmax", None, "G")]
)
def test_value_that_failed_a_quality_check_is_a_gap(column, passed, failed):
    has_failed = np.isin(np.arange(len(DATES)), [20, 21])
    frame = build_frame(TMAX=np.where(has_failed, 120, FAHRENHEIT + 8), TMIN=FAHRENHEIT - 8)
    frame[column] = np.where(has_failed, failed, passed)
    np.testing.assert_allclose(read_temperatures(frame)[""], np.where(has_failed, np.nan, FAHRENHEIT))


def test_old_record_is_read_and_its_normal_is_recent():
    dates = pd.date_range("1885-01-01", "2020-12-31")
    recent = FAHRENHEIT[dates.day_of_year - 1]
    frame = pd.DataFrame({"date": dates.strftime("%Y-%m-%d"), "tavg_f": recent - 5 * (dates.year < 1980)})
    weather = load_dataset(build_monthly_bills(), frame).weather
    assert weather.normal_temperatures.mean() == pytest.approx(FAHRENHEIT.mean(), abs=0.15)


@pytest.mark.parametrize("time_format", ["timestamp", "hour column", "date only"])
def test_hourly_rows_are_averaged_and_partial_days_are_gaps(time_format):
    hours = pd.date_range(DATES[0], periods=24 * len(DATES), freq="h")
    values = FAHRENHEIT.repeat(24) - 9 * np.cos(2 * np.pi * hours.hour.to_numpy() / 24)
    dates = hours.strftime("%Y-%m-%dT%H:%M" if time_format == "timestamp" else "%Y-%m-%d")
    frame = pd.DataFrame({"date": dates, "temp": values, "sky": np.resize(["clear", "cloud"], len(hours))})
    if time_format == "hour column":
        frame["Hour"] = hours.hour
    frame = frame[(hours.day_of_year != 40) | (hours.hour < 5)]
    actual = read_temperatures(frame)
    assert actual.keys() == {""}
    np.testing.assert_allclose(actual[""], np.where(DATES.day_of_year == 40, np.nan, FAHRENHEIT), atol=1e-5)


@pytest.mark.parametrize("name", ["rbsa/weather.csv.gz", "heapo/weather.csv.gz", "noaa_state_monthly.csv.gz"])
def test_real_weather_is_accepted_for_a_year_or_a_season(shared, name):
    frame = pd.read_csv(shared / "data" / name)
    dates = pd.to_datetime(frame["date"] if "date" in frame else frame[["year", "month"]].assign(day=1))
    station_count = frame.iloc[:, 0].nunique()
    for months in (range(1, 13), (12, 1, 2), (6, 7, 8)):
        assert len(read_temperatures(frame[dates.dt.month.isin(months)])) == station_count
