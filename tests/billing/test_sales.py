"""Reading monthly sales, and matching them to the homes."""

import calendar

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.project.template import parse_specification
from tests.sales_survey import SPEC, YEAR, simulate_sales_survey

SURVEY = simulate_sales_survey(homes_per_state=12)
SALES = SURVEY.sales
MONTH_STARTS = pd.to_datetime(SALES[["year", "month"]].assign(day=1))
STATE_NAMES = {"GA": "Georgia", "MN": "MINNESOTA", "OH": "ohio", "TX": "Texas", "VA": "Virginia"}


def load_dataset(sales, homes=SURVEY.homes, year=YEAR, **frames):
    schema = parse_specification({"layout": SPEC["layout"] | {"bills": {"year": year}}}, "").layout
    return study.load(homes, schema, frames={"sales": sales, **frames}).datasets[0]


def get_shapes(dataset):
    amounts = dataset.sales.amounts
    return amounts / np.nanmean(amounts, axis=1, keepdims=True)


EQUIVALENT_TABLES = {
    "shuffled": SALES.sample(frac=1, random_state=0),
    "state names": SALES.assign(state=SALES["state"].map(STATE_NAMES)),
    "month names": SALES.assign(month=[calendar.month_abbr[month] for month in SALES["month"]]),
    "ISO months": SALES.drop(columns="year").assign(month=MONTH_STARTS.dt.strftime("%Y-%m")),
    "day first": SALES.drop(columns=["year", "month"]).assign(Date=MONTH_STARTS.dt.strftime("%d/%m/%Y")),
    "month first": SALES.drop(columns="month").assign(date=MONTH_STARTS.dt.strftime("%m/%d/%Y")),
    "headings": SALES.rename(columns={"amount": "Sales (MWh)", "state": "STATE", "year": "Year"}),
    "mixed units": SALES.assign(
        unit=np.where(SALES["year"] < YEAR, "MWh", "kWh"),
        amount=SALES["amount"] / np.where(SALES["year"] < YEAR, 1000, 1),
    ),
    "growing customers": SALES.assign(
        customers=SALES.index + 50, amount=SALES["amount"] * (SALES.index + 50)
    ),
    "other rows": pd.concat(
        [
            SALES.assign(fuel="Electricity"),
            SALES.assign(fuel="natural gas", amount=1),
            SALES[SALES["state"] == "TX"].assign(fuel="electricity", state="AK"),
        ]
    ),
}


@pytest.mark.parametrize("case", EQUIVALENT_TABLES)
def test_equivalent_tables_give_the_same_sales(case):
    np.testing.assert_allclose(
        get_shapes(load_dataset(EQUIVALENT_TABLES[case])), get_shapes(load_dataset(SALES))
    )


def test_each_home_gets_its_own_states_months():
    sales = load_dataset(SALES).sales
    assert [sales.regions[index] for index in sales.region_by_home] == SURVEY.homes["state"].tolist()
    expected = SALES.query("state == 'OH' and year == @YEAR and month == 3")["amount"].item()
    assert sales.amounts[sales.regions.index("OH"), 12 * (YEAR - 1970) + 2 - sales.first_month] == expected


@pytest.mark.parametrize(
    ("sales", "message"),
    [
        (SALES.assign(state="CA")[:60], "sales are for CA, but the homes' state is GA"),
        (SALES.assign(fuel="natural gas"), "sales of natural gas, but the survey has Electricity"),
        (SALES.assign(unit="therms"), "sales of Natural gas, but the survey has Electricity"),
        (SALES.drop(columns="amount"), "no column of amounts"),
        (SALES.drop(columns="state"), "an earlier row has the same month"),
        (SALES.assign(amount=SALES["amount"].mask(SALES.index == 7, 0)), "amount: “0” is not above 0"),
        (SALES.assign(month=SALES["month"].mask(SALES.index == 7, 13)), "is not a date"),
        (SALES[SALES["month"] < 7], "10 different months"),
        (SALES.assign(year=SALES["year"] - 20), "between 2012 and 2020"),
    ],
)
def test_unusable_sales_are_rejected_with_the_cause(sales, message):
    with pytest.raises(UserError, match=message):
        load_dataset(sales)


def test_a_withheld_month_is_missing_and_an_area_without_sales_is_named():
    sales = SALES.assign(amount=SALES["amount"].astype(str).mask(SALES.index == 7, "W"))
    dataset = load_dataset(sales[sales["state"] != "TX"])
    assert np.isfinite(dataset.sales.amounts).sum(axis=1).tolist() == [59, 60, 60, 0, 60]
    assert any("used for TX" in warning.cause for warning in dataset.data_warnings)


def test_the_study_year_is_inferred_only_from_a_single_year_of_sales():
    assert load_dataset(SALES[SALES["year"] == 2015], year=0).sales.year == 2015
    with pytest.raises(UserError, match="Set the study year"):
        load_dataset(SALES, year=0)


def test_one_series_covers_all_homes_with_their_stations_mean_weather():
    dates = pd.date_range(f"{YEAR}-01-01", f"{YEAR}-12-31")
    seasonal = 50 - 25 * np.cos(2 * np.pi * dates.day_of_year / 366) + np.resize([3, -4, 1], len(dates))
    weather = pd.concat(
        pd.DataFrame({"station": name, "date": dates, "tavg_f": seasonal + offset})
        for name, offset in (("north", 0), ("south", 10))
    )
    homes = SURVEY.homes.drop(columns="state").assign(station=np.resize(["north", "south", "south"], 60))
    totals = SALES.groupby(["year", "month"], as_index=False)["amount"].sum()
    sales = load_dataset(totals, homes, weather=weather).sales
    assert np.isfinite(sales.amounts).sum() == 12, "only the months with weather are used"
    assert sales.weather.temperatures[
        0, (dates[40] - pd.Timestamp(0)).days - sales.weather.first_day
    ] == pytest.approx(seasonal[40] + 20 / 3)
    unlocated = homes.assign(station=homes["station"].mask(homes.index < 6))
    actual = load_dataset(totals, unlocated, weather=weather).sales.weather.temperatures
    np.testing.assert_allclose(actual, sales.weather.temperatures)
    with pytest.raises(UserError, match="need the weather"):
        load_dataset(totals, homes)


def test_recs_uses_the_shipped_sales_only_for_whole_regions(shared):
    path = shared / "data" / "recs2015_mountain.csv.gz"

    def list_sales(**layout):
        datasets = study.load(path, parse_specification({"layout": layout}, "").layout).datasets
        return {dataset.fuel.name: dataset.sales for dataset in datasets if dataset.sales}

    sales = list_sales()
    assert list(sales) == ["Electricity", "Natural gas"]
    electricity = sales["Electricity"]
    assert electricity.regions == ("Mountain North", "Mountain South") and electricity.year == 2015
    source = pd.read_csv(shared / "data" / "eia_state_monthly_sales.csv.gz")
    expected = source.query("state == 'AZ' and year == 2015 and fuel == 'electricity'")["amount"]
    actual = electricity.amounts[electricity.weather.stations.index("AZ"), 48:60]
    np.testing.assert_allclose(actual, expected, atol=0.5)
    assert not list_sales(sales={"source": "none"})
    assert not list_sales(filters=[{"column": "TYPEHUQ", "values": ["2"]}])
    assert list_sales(filters=[{"column": "DIVISION", "values": ["9"]}])["Electricity"].regions == (
        "Mountain South",
    )
