import numpy as np
import pandas as pd
import pytest

from recs_desktop.core.calendar import get_month_boundaries, to_day_number
from recs_desktop.core.errors import UserError
from tests.billing.helpers import (
    HOME_COUNT,
    build_daily_weather,
    build_homes,
    build_monthly_bills,
    load_dataset,
)

BILLS, WEATHER = build_monthly_bills(), build_daily_weather(("A", "B"))
HOMES_WITH_STATIONS = build_homes(station=["A", "B"] * (HOME_COUNT // 2))
CELSIUS = (WEATHER.tavg_f - 32) / 1.8
DATES = pd.to_datetime(WEATHER.date)


def compute_monthly_means(weather, home=0, year=2020):
    edges = get_month_boundaries(year)
    return weather.compute_mean_temperatures(np.array(home), edges[:-1], edges[1:])


def build_noaa_frame(**columns):
    return pd.DataFrame(
        {"STATION": WEATHER.station, "NAME": "SOMEWHERE, US", "DATE": WEATHER.date, **columns}
    )


FILE_LAYOUTS = {
    "°C": lambda: WEATHER.drop(columns="tavg_f").assign(tavg_c=CELSIUS),
    "shuffled": lambda: WEATHER.sample(frac=1, random_state=0).assign(
        station=lambda rows: rows.station.str.lower()
    ),
    "NOAA, standard": lambda: build_noaa_frame(TAVG=np.nan, TMAX=WEATHER.tavg_f + 9, TMIN=WEATHER.tavg_f - 9),
    "NOAA, metric": lambda: build_noaa_frame(TAVG=CELSIUS),
    "NOAA, tenths": lambda: build_noaa_frame(TMAX=10 * CELSIUS + 50, TMIN=10 * CELSIUS - 50),
    "split dates": lambda: WEATHER.drop(columns="date").assign(
        year=DATES.dt.year, month=DATES.dt.month, day=DATES.dt.day
    ),
}


@pytest.fixture(scope="module")
def reference():
    return load_dataset(BILLS, WEATHER, HOMES_WITH_STATIONS)


def test_each_home_has_its_own_station(reference):
    station_b = WEATHER[(WEATHER.station == "B") & (DATES.dt.year == 2020)]
    assert compute_monthly_means(reference.weather, 1) == pytest.approx(
        station_b.groupby(DATES.dt.month).tavg_f.mean().to_numpy()
    )
    assert reference.weather.normal_temperatures is None


@pytest.mark.parametrize("form", FILE_LAYOUTS)
def test_every_file_layout_gives_the_same_numbers(reference, form):
    assert load_dataset(BILLS, FILE_LAYOUTS[form](), HOMES_WITH_STATIONS).fingerprint == reference.fingerprint


def test_a_few_homes_with_no_station_take_the_mean_weather():
    dataset = load_dataset(BILLS, WEATHER, build_homes(nearest_station=[None, None, *"AAABBB"]))
    temperatures = dataset.weather.temperatures[dataset.weather.station_by_home]
    assert temperatures[0] == pytest.approx(temperatures[2:].mean(axis=0))
    assert any("no station or state: 2" in warning.message for warning in dataset.data_warnings)
    with pytest.raises(UserError, match="row 1, column station: this is blank"):
        load_dataset(BILLS, WEATHER, build_homes(station=[None] * 6 + ["A", "B"]))


def test_monthly_means_are_kept(reference):
    months = WEATHER.groupby(["station", DATES.dt.strftime("%Y-%m")]).tavg_f.mean().reset_index()
    weather = load_dataset(BILLS, months, HOMES_WITH_STATIONS).weather
    assert compute_monthly_means(weather) == pytest.approx(compute_monthly_means(reference.weather))
    assert np.abs(np.diff(weather.temperatures)).max() < 0.6
    assert weather.daily_sd.all()


def test_short_gaps_are_filled_and_long_ones_named(reference):
    def drop_days(first, last):
        return WEATHER[~((WEATHER.station == "B") & WEATHER.date.between(first, last))]

    assert (
        load_dataset(BILLS, drop_days("2020-03-01", "2020-03-05"), HOMES_WITH_STATIONS).bills.cleaning_counts[
            "weather_filled"
        ]
        == 5
    )
    borrowed = load_dataset(BILLS, drop_days("2020-03-01", "2020-03-20"), HOMES_WITH_STATIONS)
    assert borrowed.weather.temperatures == pytest.approx(reference.weather.temperatures, abs=0.01)
    with pytest.raises(UserError, match="no weather for station B from 2020-03-01 to 2020-04-20"):
        load_dataset(BILLS, drop_days("2020-03-01", "2020-04-20"), HOMES_WITH_STATIONS)
    with pytest.raises(UserError, match="no weather for station B from 2020-01-01 to 2020-12-31"):
        load_dataset(BILLS, drop_days("2019", "2022"), HOMES_WITH_STATIONS)


@pytest.mark.parametrize(
    ("weather", "message"),
    [
        (WEATHER.assign(tavg_f=CELSIUS), "too low for °F"),
        (WEATHER.rename(columns={"tavg_f": "tavg_c"}), "implausible in °C"),
    ],
)
def test_a_mislabeled_unit_is_rejected(weather, message):
    with pytest.raises(UserError, match=message):
        load_dataset(BILLS, weather, HOMES_WITH_STATIONS)


def test_states_take_the_temperatures_of_noaa():
    dataset = load_dataset(BILLS, homes=build_homes(state=["MN", "minnesota", "DC", "MD"] * 2))
    weather = dataset.weather
    assert weather.stations == ("DC", "MD", "MN")
    assert np.array_equal(weather.temperatures[0], weather.temperatures[1])
    assert 10 < weather.normal_temperatures[2, :31].mean() < 12
    assert dataset.bills.cleaning_counts["stand_in_state"] == 2
    assert any("NOAA" in note for note in dataset.notes)


def test_the_bundled_temperatures_match_noaa(shared):
    table = pd.read_csv(shared / "data" / "noaa_state_monthly.csv.gz").query("state == 'TX' and year == 2020")
    weather = load_dataset(BILLS, homes=build_homes(state="TX")).weather
    assert compute_monthly_means(weather) == pytest.approx(table.tavg_f.to_numpy())


def test_dates_and_states_outside_noaa_data_are_reported():
    with pytest.raises(UserError, match=r"no weather for TX from 2025-09-\d\d to 2025-12-31 in NOAA's"):
        load_dataset(build_monthly_bills(year=2025), homes=build_homes(state="TX"))
    with pytest.raises(UserError, match="column state: “Guam” is not a state"):
        load_dataset(BILLS, homes=build_homes(state=["Guam"] + ["TX"] * (HOME_COUNT - 1)))


def test_a_normal_year_is_the_mean_of_a_long_record():
    record = build_daily_weather(start="2010-01-01")
    warm = record.assign(tavg_f=record.tavg_f + 11 * record.date.str.startswith("2020"))
    weather = load_dataset(BILLS, warm).weather
    july = to_day_number(["2020-07-01", "2020-08-01"])
    assert weather.compute_mean_temperatures(np.array(0), *july) - weather.normal_temperatures[
        0, 181:212
    ].mean() == pytest.approx(10, abs=0.1)


def test_bills_with_no_weather_still_give_a_year():
    dataset = load_dataset(BILLS)
    assert dataset.weather is None
    assert any("no weather" in warning.message for warning in dataset.data_warnings)
