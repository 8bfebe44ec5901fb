"""Cleaning of anomalous bills, and their calendarisation."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.datasets.simulated.daily import simulate_daily
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.schema.data_schema import Correction, Filter, Fuel
from recs_desktop.schema.fuel_dataset import HomeStatus
from tests.billing.helpers import (
    END_USES,
    HOME_COUNT,
    assert_energy_balances,
    build_daily_weather,
    build_homes,
    build_monthly_bills,
    list_first_home_bills,
    load_dataset,
    replace_first_home_bills,
)

JAN, FEB, MAR, APR, MAY = (f"2020-0{month}-01" for month in range(1, 6))
LATER_BILLS = [(APR, MAY, 700), (MAY, "2021-01-01", 5000)]

CLEANING_CASES = {
    "duplicate": ([(JAN, FEB, 900), (JAN, FEB, 900)], [(JAN, FEB, 900)]),
    "cancelled": ([(JAN, FEB, 900), (JAN, FEB, -900), (JAN, FEB, 800)], [(JAN, FEB, 800)]),
    "cancelled, and billed alike": ([(JAN, FEB, 900), (JAN, FEB, -900), (JAN, FEB, 900)], [(JAN, FEB, 900)]),
    "conflict": ([(JAN, FEB, 900), (JAN, FEB, 800)], [(JAN, FEB, 850)]),
    "correction, of the same days": ([(JAN, FEB, 900), (JAN, FEB, -100)], [(JAN, FEB, 800)]),
    "correction, a bill later": ([(JAN, FEB, 1900), (FEB, MAR, -100)], [(JAN, MAR, 1800)]),
    "no_days": ([(JAN, FEB, 900), (FEB, FEB, 50), (FEB, MAR, 800)], [(JAN, FEB, 900), (FEB, MAR, 850)]),
    "overlap": ([(JAN, FEB, 900), ("2020-01-21", MAR, 800)], [(JAN, FEB, 900), (FEB, MAR, 580)]),
    "overlap, by a date error": (
        [(JAN, FEB, 900), ("2020-01-31", MAR, 800)],
        [(JAN, FEB, 900), (FEB, MAR, 800)],
    ),
    "covered": ([(JAN, FEB, 900), (JAN, MAR, 1500)], [(JAN, MAR, 1500)]),
    "subtotal": (
        [(JAN, FEB, 900), (FEB, MAR, 800), (JAN, MAR, 1700)],
        [(JAN, FEB, 900), (FEB, MAR, 800)],
    ),
    "blank": ([(JAN, FEB, None), (FEB, MAR, 800)], [(FEB, MAR, 800)]),
    "stray": ([(JAN, FEB, -50)], []),
}


@pytest.mark.parametrize("case", CLEANING_CASES)
def test_each_anomaly_is_cleaned_and_counted(case):
    rows, expected = CLEANING_CASES[case]
    dataset = load_dataset(replace_first_home_bills(rows + LATER_BILLS), overlaps="count-once")
    assert list_first_home_bills(dataset) == expected + LATER_BILLS
    assert_energy_balances(dataset)
    assert dataset.bills.cleaning_counts[case.partition(",")[0]] >= 1


def test_two_meters_are_added():
    bills = build_monthly_bills()
    second = bills[bills.DOEID == 1].assign(amount=100.0)
    assert (
        load_dataset(pd.concat([bills, second])).annual_bills[0] == load_dataset(bills).annual_bills[0] + 1200
    )


def test_an_estimate_joins_the_next_actual_read():
    rows = [(JAN, FEB, 300, "E"), (FEB, MAR, 300, "Estimated"), (MAR, APR, 1900, "A"), (APR, MAY, 700, "A")]
    dataset = load_dataset(replace_first_home_bills(rows, ("start", "end", "amount", "read_type")))
    assert list_first_home_bills(dataset) == [(JAN, APR, 2500), (APR, MAY, 700)]


def test_a_vacancy_is_zero_and_a_gap_is_not():
    bills = build_monthly_bills()
    complete, winter = load_dataset(bills).annual_bills[0], bills.index < 2
    vacant = bills.assign(amount=bills.amount.mask(winter), status=np.where(winter, "vacant", "actual"))
    assert load_dataset(vacant).annual_bills[0] == complete - bills.amount[winter].sum()
    # Prorating the other months by days would fall 8% short.
    assert load_dataset(bills[~winter]).annual_bills[0] == pytest.approx(complete, rel=0.04)


def test_a_missing_read_is_distinguished_from_a_two_monthly_bill():
    reads = build_monthly_bills().drop(columns="start")
    missing_read, two_monthly = reads.drop(index=5), reads.drop(index=5)
    two_monthly.loc[6, "amount"] += reads.amount[5]
    assert list_first_home_bills(load_dataset(missing_read))[5][:2] == ("2020-07-01", "2020-08-01")
    assert list_first_home_bills(load_dataset(two_monthly))[5][:2] == ("2020-06-01", "2020-08-01")


@pytest.mark.parametrize(
    ("period", "expected"), [("after-start", 1176.5), ("", 193 * 6 / 29 + 1017 + 138 * 28 / 33)]
)
def test_the_worked_example_of_eia(period, expected):
    """EIA counts a read's own day in the bill that it ends, and prints 1,177."""
    days = "01-07 02-05 03-06 04-07 05-06 06-05 07-07 08-05 09-04 10-05 11-03 12-04"
    dates = ["2019-12-09", *(f"2020-{day}" for day in days.split()), "2021-01-06"]
    ccf = [None, 193, 241, 297, 174, 76, 32, 27, 19, 19, 20, 24, 88, 138]
    reads = pd.concat(
        pd.DataFrame({"DOEID": home, "read_date": dates, "ccf": np.array(ccf, float) * (0.9 + home / 10)})
        for home in range(1, HOME_COUNT + 1)
    )
    dataset = load_dataset(reads, homes=build_homes() / [1, 5, 5, 5], period=period)
    assert (dataset.bills.year, dataset.fuel.unit) == (2020, "ccf")
    assert dataset.annual_bills[0] == pytest.approx(expected, abs=0.05)


def test_deliveries_scale_the_modeled_year():
    fuel = {"id": "DOEID", "fuels": (Fuel("Fuel oil", "gal", end_uses=END_USES),)}

    def load_deliveries(dates):
        rows = [(home, date, 1500 + 50 * home) for home in range(1, HOME_COUNT + 1) for date in dates]
        deliveries = pd.DataFrame(rows, columns=["DOEID", "delivery_date", "gallons"])
        return load_dataset(deliveries, build_daily_weather(), schema_fields=fuel, year=2020)

    # The first delivery replaces earlier use.
    complete = load_deliveries([JAN, FEB, APR, "2020-11-01", "2021-01-01"])
    assert list_first_home_bills(complete) == [(JAN, "2021-01-01", 6200)]
    assert complete.annual_bills[0] == pytest.approx(6200)
    # January to June is half the days, and more than half the heating.
    assert 1.5 * 4650 < load_deliveries([JAN, FEB, APR, "2020-07-01"]).annual_bills[0] < 1.9 * 4650


def test_an_annual_total_is_used_for_a_home_without_dated_bills():
    homes = build_homes(y=[9000, np.nan, 20_000] + [np.nan] * (HOME_COUNT - 3))
    dataset = load_dataset(build_monthly_bills(range(3, HOME_COUNT + 1)), homes=homes)
    assert list_first_home_bills(dataset) == [(JAN, "2021-01-01", 9000)]
    assert list(dataset.home_statuses[:3]) == [HomeStatus.FITTED, HomeStatus.NO_BILL, HomeStatus.FITTED]
    assert dataset.annual_bills[2] == build_monthly_bills([3]).amount.sum()
    assert dataset.bills.cleaning_counts["disagree"] == 1


def test_bills_of_another_year_are_kept_and_give_the_year():
    dataset = load_dataset(
        pd.concat([build_monthly_bills([1], 2018), build_monthly_bills(range(2, HOME_COUNT + 1))])
    )
    assert (dataset.bills.year, dataset.bills.bill_counts[0], dataset.home_statuses[0]) == (
        2020,
        12,
        HomeStatus.FITTED,
    )
    assert dataset.annual_bills[0] == pytest.approx(build_monthly_bills([1]).amount.sum(), rel=0.01)
    with pytest.raises(
        UserError, match=r"No bill .* lies in 2015\. The year with the most billed days is 2020"
    ):
        load_dataset(build_monthly_bills(), year=2015)


def test_a_home_with_one_bill_counts_as_imputed():
    assert (
        load_dataset(replace_first_home_bills([(JAN, FEB, 900)])).home_statuses[0] == HomeStatus.IMPUTED_BILL
    )


def test_generation_is_added_to_net_bills():
    bills = build_monthly_bills()
    generation = np.where(bills.DOEID == 1, 500 - 160 * np.cos((bills.index % 12 + 0.8) * np.pi / 6), 0)
    net = bills.assign(amount=bills.amount - generation)
    with pytest.raises(UserError, match="If it has solar panels"):
        load_dataset(net)
    dataset = load_dataset(net, homes=build_homes(generation=[6000] + [0] * (HOME_COUNT - 1)))
    assert dataset.bills.amount[:12] == pytest.approx(bills.amount[:12].to_numpy(), abs=35)
    assert dataset.annual_bills[0] == pytest.approx(dataset.bills.amount[:12].sum())


def test_costs_follow_the_bills():
    bills = build_monthly_bills()
    dataset = load_dataset(bills.assign(cost=bills.amount * 0.2).drop(index=3))
    assert dataset.raw_table.get_column(dataset.fuel.cost).to_numpy() == pytest.approx(
        0.2 * dataset.annual_bills
    )


def test_bills_follow_filters_and_corrections():
    bills, complete = build_monthly_bills(), load_dataset(build_monthly_bills())
    filtered = load_dataset(bills, schema_fields={"filters": (Filter("DOEID", ">", ("2",)),)})
    assert np.array_equal(filtered.bills.amount, complete.bills.amount[24:])
    assert filtered.bills.cleaning_counts["strangers"] == 24
    halved = Correction(columns=(complete.fuel.bill,), action="rescale", factor=0.5)
    assert load_dataset(bills, schema_fields={"corrections": (halved,)}).bills.amount == pytest.approx(
        complete.bills.amount / 2
    )


@pytest.mark.parametrize("seed", range(5))
def test_random_rows_give_valid_bills_in_any_order(seed):
    rng, bills = np.random.default_rng(seed), build_monthly_bills()
    start = pd.Timestamp(JAN) + pd.to_timedelta(rng.integers(0, 36, 25) * 10, "D")
    end = start + pd.to_timedelta(rng.integers(0, 7, 25) * 10, "D")
    extra = pd.DataFrame(
        {"DOEID": rng.integers(1, HOME_COUNT + 1, 25), "amount": rng.integers(-1, 9, 25) * 100.0}
    )
    extra = extra.assign(start=start.strftime("%Y-%m-%d"), end=end.strftime("%Y-%m-%d"))
    rows = pd.concat([bills.sample(frac=0.8, random_state=seed), extra, extra.head(5)])
    rows["status"] = rng.choice(["A", "E"], len(rows), p=[0.9, 0.1])
    settings = {"overlaps": ("count-once", "add")[seed % 2], "confirmed": ("credits", "meter-gaps", "dates")}
    dataset = load_dataset(rows, **settings)
    assert_energy_balances(dataset)
    cleaned = dataset.bills
    assert (cleaned.days > 0).all()
    assert (cleaned.amount >= 0).all()
    assert (cleaned.start[1:] >= cleaned.end[:-1])[np.diff(cleaned.home_index) == 0].all()
    assert load_dataset(rows.sample(frac=1, random_state=seed), **settings).fingerprint == dataset.fingerprint


def test_calendar_years_match_a_simulated_truth():
    simulation = simulate_daily(300, missing_share=0.2, replicate_count=0)
    (dataset,) = build_datasets(simulation.raw_table, resolve_schema(simulation.raw_table, simulation.schema))
    errors = dataset.annual_bills / simulation.true_uses.sum(axis=1) - 1
    assert abs(errors.mean()) < 0.005
    assert errors.std() < 0.03
    assert dataset.design.weights @ simulation.true_uses == pytest.approx(simulation.true_totals)
