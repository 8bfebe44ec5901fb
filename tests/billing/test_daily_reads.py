"""Daily reads: days of 0, gaps, solar exports, and their mixture with bills."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.billing.self_consumption import estimate_self_consumption
from recs_desktop.core.calendar import to_month_number
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project
from recs_desktop.schema.data_schema import BillsFile, DataSchema, WeatherFile
from recs_desktop.schema.fuel_dataset import HomeStatus
from recs_desktop.specification import Specification
from tests.billing.helpers import (
    HOME_COUNT,
    assert_energy_balances,
    build_daily_weather,
    build_homes,
    list_first_home_bills,
    load_dataset,
    load_with_bills,
)

WEATHER = build_daily_weather(start="2020-01-01", end="2020-12-31")
HEATING = (58 - WEATHER.tavg_f.to_numpy()).clip(0)
READS = pd.concat(
    [
        pd.DataFrame({"DOEID": home, "date": WEATHER.date, "kwh": 10 + home + (0.8 + home / 10) * HEATING})
        for home in range(1, HOME_COUNT + 1)
    ],
    ignore_index=True,
)
ANNUAL = READS.groupby("DOEID").kwh.sum().to_numpy()


def select_first_home_days(first, last):
    return (READS.DOEID == 1) & READS.date.between(first, last)


def load_balanced(reads, **settings):
    dataset = load_dataset(reads, WEATHER, **settings)
    assert_energy_balances(dataset)
    return dataset


@pytest.mark.parametrize("last_day", ["2020-01-10", "2020-03-15"])
def test_a_dead_meter_is_missing_and_not_vacant(last_day):
    is_dead = select_first_home_days("2020-01-10", last_day)
    dataset = load_balanced(READS.assign(kwh=READS.kwh.mask(is_dead, 0)))
    assert dataset.bills.cleaning_counts["zero_day"] == is_dead.sum()
    assert not dataset.bills.is_vacant.any()
    assert dataset.annual_bills == pytest.approx(ANNUAL, rel=0.015)


def test_a_meter_that_never_worked_gives_no_bill():
    dataset = load_balanced(READS.assign(kwh=READS.kwh.mask(READS.DOEID == 1, 0)))
    assert dataset.home_statuses[0] == HomeStatus.NO_BILL


def test_zeros_between_days_of_standby_use_are_a_vacancy():
    kwh = READS.kwh.mask(select_first_home_days("2020-03-01", "2020-05-31"), 1.5)
    is_off = select_first_home_days("2020-03-10", "2020-05-20")
    reads = READS.assign(kwh=kwh.mask(is_off, 0))
    dataset = load_balanced(reads)
    assert dataset.bills.is_vacant.sum() == is_off.sum()
    assert dataset.annual_bills == pytest.approx(reads.groupby("DOEID").kwh.sum().to_numpy())


@pytest.mark.parametrize("outage_value", [0, np.nan])
def test_a_catch_up_read_is_counted_once(outage_value):
    is_outage = select_first_home_days("2020-02-01", "2020-02-09")
    kwh = READS.kwh.mask(is_outage, outage_value)
    kwh[select_first_home_days("2020-02-10", "2020-02-10")] += READS.kwh[is_outage].sum()
    dataset = load_balanced(READS.assign(kwh=kwh))
    assert list_first_home_bills(dataset)[31][:2] == ("2020-02-01", "2020-02-11")
    assert dataset.annual_bills == pytest.approx(ANNUAL)


def test_gas_may_be_zero_in_summer_but_not_in_a_cold_spell():
    therms = np.tile(HEATING, HOME_COUNT) * (1.5 + READS.DOEID / 10)
    expected = therms.groupby(READS.DOEID).sum().to_numpy()
    is_dead = select_first_home_days("2020-01-10", "2020-02-10")
    dataset = load_balanced(READS.drop(columns="kwh").assign(therms=therms.mask(is_dead, 0)))
    assert dataset.bills.cleaning_counts["zero_day"] == is_dead.sum()
    assert not dataset.bills.is_vacant.any()
    assert dataset.annual_bills[1:] == pytest.approx(expected[1:])
    assert dataset.annual_bills[0] == pytest.approx(expected[0], rel=0.04)


@pytest.mark.parametrize("first_read_day", ["2020-01-01", "2020-08-20"])
def test_bills_and_reads_of_the_same_days_count_once(first_read_day):
    days = pd.to_datetime(READS.date)
    reads = READS.drop(columns="date").assign(start=days, end=days + pd.Timedelta(days=1))
    bills = reads.groupby(["DOEID", days.dt.month]).agg({"start": "min", "end": "max", "kwh": "sum"})
    dataset = load_balanced(pd.concat([bills.reset_index("DOEID"), reads[days >= first_read_day]]))
    assert dataset.annual_bills == pytest.approx(ANNUAL)
    assert dataset.bills.days[-100:].max() == 1


def test_reads_bills_and_annual_totals_mix_in_one_survey():
    second = READS[READS.DOEID == 2]
    next_months = (pd.to_datetime(second.date) + pd.offsets.MonthBegin()).dt.strftime("%Y-%m-%d")
    bills = second.groupby(["DOEID", next_months]).kwh.sum().reset_index()
    homes = build_homes(y=[ANNUAL[0], *[np.nan] * (HOME_COUNT - 1)])
    dataset = load_balanced(pd.concat([bills, READS[READS.DOEID > 2]]), homes=homes)
    assert dataset.bills.bill_counts[:3].tolist() == [1, 12, 366]
    assert dataset.annual_bills == pytest.approx(ANNUAL, rel=0.005)


def test_self_consumption_is_the_mean_minimum_of_generation_and_load():
    rng = np.random.default_rng(0)
    expected = np.minimum(rng.gamma(4, 30 / 4, 400_000), rng.exponential(9, 400_000)).mean()
    imports = 9.0 / 0.6 - expected
    actual = estimate_self_consumption(np.array([imports]), np.array([30 - expected]), np.array([0.6]))
    assert actual[0] == pytest.approx(expected, rel=0.01)


def simulate_solar_reads():
    """Return `READS` with hourly netting of solar panels in homes 1 to 3, and each home's generation."""
    rng = np.random.default_rng(1)
    season = np.cos(2 * np.pi * (np.tile(np.arange(366), HOME_COUNT)[:, None] - 172) / 366)
    sun = np.cos(np.pi * ((np.arange(24) - 11.5) / (12 + 3 * season)).clip(-0.5, 0.5))
    production = (
        sun * rng.beta(2, 1.5, (len(READS), 1)) * (4 + season) * (READS.DOEID <= 3).to_numpy()[:, None]
    )
    net = READS.kwh.to_numpy()[:, None] * rng.dirichlet(np.full(24, 2.0), len(READS)) - production
    reads = READS.assign(kwh=net.clip(0).sum(axis=1), exported_kwh=(-net).clip(0).sum(axis=1))
    return reads, np.bincount(READS.DOEID - 1, production.sum(axis=1))


def test_daily_exports_give_the_use_of_solar_homes(tmp_path):
    reads, generation = simulate_solar_reads()
    imports = reads.groupby("DOEID").kwh.sum().to_numpy()
    assert (imports[:3] < 0.76 * ANNUAL[:3]).all()
    data = load_with_bills(reads, WEATHER)
    (dataset,) = data.datasets
    assert_energy_balances(dataset)
    assert dataset.annual_bills == pytest.approx(ANNUAL, rel=0.07)
    assert dataset.bills.is_exporter.tolist() == (generation > 0).tolist()
    save_project(Project(data, Specification(layout=data.layout), ()), tmp_path / "study.recs")
    assert open_project(tmp_path / "study.recs").data.datasets[0].fingerprint == dataset.fingerprint

    assert load_balanced(reads, confirmed=("exports",)).annual_bills == pytest.approx(imports)
    known = load_balanced(reads, homes=build_homes(generation=generation))
    assert known.annual_bills == pytest.approx(ANNUAL, rel=0.003)
    assert (known.bills.days == 1).all()


def load_real_meters(shared, name, reads=None, **settings):
    directory = shared / "data" / name
    homes = pd.read_csv(directory / "homes.csv").iloc[:, :2]
    homes["x1"] = np.linspace(8000, 12_000, len(homes))
    schema = DataSchema(
        bills=BillsFile(path=str(directory / "daily.csv.gz") if reads is None else "", **settings),
        weather=WeatherFile(path=str(directory / "weather.csv.gz")),
    )
    return study.load(homes, schema, frames={} if reads is None else {"bills": reads}).datasets[0]


def test_real_solar_homes_have_the_seasons_of_the_others(shared):
    bills = load_real_meters(shared, "heapo").bills
    assert bills.is_exporter.sum() == 313
    groups = [bills.is_exporter[bills.home_index], to_month_number(bills.start)]
    means = pd.Series(bills.amount / bills.days).groupby(groups).mean()
    assert (means[True] / means[False]).to_numpy() == pytest.approx(1, abs=0.08)


def test_the_total_of_real_circuits_is_the_amount(shared):
    reads = pd.read_csv(shared / "data" / "rbsa" / "daily.csv.gz")
    assert load_real_meters(shared, "rbsa").bills.amount.sum() == pytest.approx(reads.total.sum())


@pytest.mark.parametrize("months", [(1, 2, 12), (6, 7, 8)])
def test_the_season_of_a_gap_does_not_bias_real_totals(shared, months):
    reads = pd.read_csv(shared / "data" / "heapo" / "daily.csv.gz", parse_dates=["date"])
    reads = reads[~reads.id.isin(reads.id[reads.exported_kwh > 0])].drop(columns="exported_kwh")
    reads = reads[reads.id.isin(reads.id.unique()[:200])]
    is_gap = (reads.id % 2 == 0) & reads.date.dt.month.isin(months)
    dataset = load_real_meters(shared, "heapo", reads[~is_gap])
    expected = reads[reads.id % 2 == 0].groupby("id").kwh.sum()
    actual = pd.Series(dataset.annual_bills, dataset.raw_table.frame.id)[expected.index]
    assert actual.sum() == pytest.approx(expected.sum(), rel=0.02)
