"""Guesses about a bills file's columns are checked against its values."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop.billing.column_names import parse_heading_unit, strip_unit_gloss
from recs_desktop.billing.errors import BillsError
from recs_desktop.billing.missing_values import find_undeclared_codes
from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import Fuel
from tests.billing.helpers import END_USES, HOME_COUNT, build_homes, build_monthly_bills, load_dataset

BILLS = build_monthly_bills()
ANNUAL = BILLS.groupby("DOEID").amount.sum().to_numpy()
ELECTRICITY = {"id": "DOEID", "fuels": (Fuel(end_uses=END_USES),)}


def shift_dates(dates, day_count):
    return (pd.to_datetime(dates) + pd.Timedelta(days=day_count)).dt.strftime("%Y-%m-%d")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kWh (thousand Watt-hours)", "kWh"),
        ("MCF (million cubic feet)", "million cubic feet"),
        ("MBtu (million Btu)", "million Btu"),
        ("Gallons (US)", "Gallons"),
        ("Gallons (UK)", "Gallons (UK)"),
    ],
)
def test_unit_glosses(text, expected):
    assert strip_unit_gloss(text) == expected


@pytest.mark.parametrize(
    ("heading", "expected"),
    [("Use [thousand Btu]", "thousand Btu"), ("Gas (m³)", "m3"), ("Usage (GWh)", "GWh"), ("Usage (net)", "")],
)
def test_units_in_headings(heading, expected):
    assert parse_heading_unit(heading) == expected


def test_an_unknown_scale_in_a_heading_stops():
    with pytest.raises(UserError, match="Give the heat content of one kWh x 1000"):
        load_dataset(BILLS.rename(columns={"amount": "Usage (kWh x 1000)"}), schema_fields=ELECTRICITY)


@pytest.mark.parametrize(("name", "form"), [("Amount ($)", "{:.2f}"), ("Amount", "£{:.2f}")])
def test_a_currency_column_is_a_cost(name, form):
    bills = BILLS.assign(**{name: (BILLS.amount * 0.2).map(form.format)}).rename(columns={"amount": "Usage"})
    dataset = load_dataset(bills)
    assert dataset.annual_bills == pytest.approx(ANNUAL)
    assert dataset.raw_table.get_column(dataset.fuel.cost).to_numpy() == pytest.approx(0.2 * ANNUAL)
    with pytest.raises(UserError, match="cost"):
        load_dataset(bills, amount=name)


def test_the_end_column_is_the_one_that_chains():
    bills = BILLS.assign(**{"Bill Date": shift_dates(BILLS.end, 8)})
    assert load_dataset(bills.rename(columns={"end": "Closing"})).annual_bills == pytest.approx(ANNUAL)
    with pytest.raises(BillsError, match=r"column Bill Date: .* the end column holds another date"):
        load_dataset(bills.drop(columns="end"))


def test_short_gaps_after_most_bills_stop():
    with pytest.raises(BillsError, match="starts some days after"):
        load_dataset(BILLS.assign(start=shift_dates(BILLS.start, 8)))


def test_fuels_and_units_are_found_by_their_values():
    gas = BILLS.assign(amount=BILLS.amount / 9, Kind="Natural Gas", Measure="therms")
    demand = BILLS.assign(amount=6.0, Kind="Electric - Grid", Measure="kW")
    bills = pd.concat(
        [BILLS.assign(Kind="Electric - Grid", Measure="kWh (thousand Watt-hours)"), gas, demand]
    )
    dataset = load_dataset(bills)
    assert dataset.annual_bills == pytest.approx(ANNUAL)
    assert dataset.bills.energy["other_fuel"].amount == pytest.approx(-ANNUAL.sum() / 9 * 1e5 / 3412)


def test_an_unrecognized_fuel_stops():
    bills = BILLS.assign(fuel=np.where(BILLS.DOEID == 1, "Tariff 7", "Electricity"))
    with pytest.raises(BillsError, match="“Tariff 7” is not recognised") as error:
        load_dataset(bills, schema_fields=ELECTRICITY)
    resolved = load_dataset(bills, schema_fields=ELECTRICITY, **error.value.resolutions["Electricity"])
    assert resolved.annual_bills == pytest.approx(ANNUAL)


@pytest.mark.parametrize(
    ("column", "code"), [("amount", 9999), ("amount", -999), ("cost", -999), ("cost", -1)]
)
def test_repeated_codes_stop(column, code):
    bills = BILLS.assign(cost=BILLS.amount * 0.2)
    bills.loc[[4, 30], column] = code
    with pytest.raises(BillsError, match=f"column {column}: {code} is far more frequent") as error:
        load_dataset(bills)
    dataset = load_dataset(bills, **error.value.resolutions["Missing"])
    assert dataset.fingerprint == load_dataset(bills.replace({column: code}, np.nan)).fingerprint


def test_ordinary_values_are_not_codes():
    rng = np.random.default_rng(0)
    for size in (100, 1000, 100_000):
        assert find_undeclared_codes(rng.normal(900, 500, size).round()) == []


def test_a_zero_cost_with_use_is_unreported():
    dataset = load_dataset(BILLS.assign(cost=BILLS.amount * 0.2 * (BILLS.index % 3 > 0) * (BILLS.DOEID > 1)))
    costs = dataset.raw_table.get_column(dataset.fuel.cost).to_numpy()
    assert np.isnan(costs[0])
    assert costs[1:] == pytest.approx(0.2 * ANNUAL[1:])


@pytest.mark.parametrize(
    ("column", "marked", "unmarked"),
    [("Remarks", "Reading was estimated", None), ("Estimation?", "Yes", "No"), ("Read flag", "E", "A")],
)
def test_estimated_reads_in_utilities_markings(column, marked, unmarked):
    bills = BILLS.assign(**{column: np.where(BILLS.index % 12 == 4, marked, unmarked)})
    assert load_dataset(bills).bills.cleaning_counts["estimated"] == HOME_COUNT


def test_meter_entries_with_deliveries():
    blank = "Not Available"
    metered = BILLS.assign(fuel="Electric - Grid", unit="kWh (thousand Watt-hours)", delivery=blank)
    rows = [
        (home, blank, blank, 2000.0 + 40 * home, "Propane", "Gallons (US)", date)
        for home in range(1, HOME_COUNT + 1)
        for date in ("2020-01-01", "2020-03-15", "2021-01-01")
    ]
    names = [
        "DOEID",
        "Start Date",
        "End Date",
        "Usage/Quantity",
        "Meter Type",
        "Usage Units",
        "Delivery Date",
    ]
    entries = pd.concat([metered.set_axis(names, axis=1), pd.DataFrame(rows, columns=names)])
    entries = entries.assign(**{"Cost ($)": blank, "Green Power": "No", "Green Power Quantity": blank})
    assert load_dataset(entries, schema_fields=ELECTRICITY).annual_bills == pytest.approx(ANNUAL)
    propane = {"id": "DOEID", "fuels": (Fuel("Propane", "gal", end_uses=END_USES),)}
    dataset = load_dataset(entries, homes=build_homes(), schema_fields=propane)
    assert dataset.annual_bills == pytest.approx(4000 + 80 * np.arange(1, HOME_COUNT + 1))
