"""The same bills give the same dataset, whatever the layout and format of their file."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.core.calendar import format_date
from recs_desktop.core.errors import UserError
from recs_desktop.io.dates import parse_date
from recs_desktop.schema.data_schema import BillsFile, DataSchema, Fuel
from tests.billing.helpers import (
    END_USES,
    HOME_COUNT,
    build_homes,
    build_monthly_bills,
    load_dataset,
    load_with_bills,
    replace_first_home_bills,
)

BILLS = build_monthly_bills()
START, END = pd.to_datetime(BILLS.start), pd.to_datetime(BILLS.end)
TWO_FUELS = {
    "id": "DOEID",
    "fuels": (Fuel(end_uses=END_USES), Fuel("Natural gas", "therms", end_uses=END_USES)),
}


def build_wide_bills(heading):
    return (
        BILLS.assign(heading=START.map(heading))
        .pivot(index="DOEID", columns="heading", values="amount")
        .reset_index()
    )


def format_dates(date_format):
    return BILLS.assign(start=START.dt.strftime(date_format), end=END.dt.strftime(date_format))


def build_reads():
    opening = pd.DataFrame({"DOEID": range(1, HOME_COUNT + 1), "end": "2020-01-01"})
    return pd.concat([opening, BILLS.drop(columns="start")]).rename(columns={"end": "read_date"})


def build_register_readings():
    counts = build_reads().fillna({"amount": 5000}).reset_index(drop=True)
    return counts.assign(reading=counts.groupby("DOEID").amount.cumsum()).drop(columns="amount")


FILE_LAYOUTS = {
    "shuffled": lambda: BILLS.sample(frac=1, random_state=1).iloc[:, ::-1],
    "inclusive": lambda: BILLS.assign(end=(END - pd.Timedelta(days=1)).dt.strftime("%m/%d/%Y")).assign(
        start=START.dt.strftime("%m/%d/%Y")
    ),
    "inclusive, day first": lambda: BILLS.assign(end=(END - pd.Timedelta(days=1)).dt.strftime("%d.%m.%y")),
    "month names": lambda: format_dates("%d %B %Y"),
    "SAS dates": lambda: format_dates("%d%b%Y"),
    "digits": lambda: format_dates("%Y%m%d"),
    "timestamps": lambda: BILLS.assign(start=START + pd.Timedelta(hours=9), end=END),
    "serial numbers": lambda: BILLS.assign(start=(START - pd.Timestamp("1899-12-30")).dt.days),
    "other names": lambda: BILLS.set_axis(["doeid", "From date", "To Date", "Usage (kWh)"], axis=1),
    "megawatt-hours": lambda: BILLS.assign(amount=BILLS.amount / 1000, unit="MWh", fuel="ELEC"),
    "end and days": lambda: BILLS.assign(days=(END - START).dt.days).drop(columns="start"),
    "reads": build_reads,
    "registers": build_register_readings,
    "month": lambda: BILLS[["DOEID", "amount"]].assign(month=START.dt.strftime("%Y-%m")),
    "year and month": lambda: BILLS[["DOEID", "amount"]].assign(year=2020, month=START.dt.month),
    "year and month's name": lambda: BILLS[["DOEID", "amount"]].assign(
        year=2020, month=START.dt.strftime("%b")
    ),
    "month as its first day": lambda: BILLS[["DOEID", "amount"]].assign(date=BILLS.start),
    "reads, as date": lambda: build_reads().rename(columns={"read_date": "date"}),
    "twice": lambda: pd.concat([BILLS, BILLS]),
    "wide": lambda: build_wide_bills(lambda day: f"{day:%Y-%m}"),
    "wide, dates": lambda: build_wide_bills(lambda day: f"{day:%Y-%m-%d}"),
    "wide, names": lambda: build_wide_bills(lambda day: f"{day:%b-%y}"),
    "wide, prefixed": lambda: build_wide_bills(lambda day: f"kwh_{day:%Y%m}").assign(days_202001=31),
    "wide, with a year": lambda: build_wide_bills(lambda day: f"m{day.month}").assign(
        year=2020, address_1="x"
    ),
}


@pytest.fixture(scope="module")
def reference():
    return load_dataset(BILLS)


def test_whole_months_add_up_to_the_year(reference):
    assert reference.annual_bills == pytest.approx(BILLS.groupby("DOEID").amount.sum().to_numpy())
    assert (reference.bills.year, len(reference.bills)) == (2020, len(BILLS))


@pytest.mark.parametrize("file_layout", FILE_LAYOUTS)
def test_every_file_layout_gives_the_same_numbers(reference, file_layout):
    assert load_dataset(FILE_LAYOUTS[file_layout]()).fingerprint == reference.fingerprint


@pytest.mark.parametrize("name", ["bills.xlsx", "bills.parquet", "bills.dta", "bills.csv"])
def test_every_format_gives_the_same_numbers(reference, tmp_path, name):
    dated, path = BILLS.assign(start=START, end=END), tmp_path / name
    {
        "xlsx": lambda: dated.to_excel(path, index=False),
        "parquet": lambda: dated.to_parquet(path),
        "dta": lambda: dated.to_stata(path, write_index=False, convert_dates={"start": "td", "end": "td"}),
        "csv": lambda: dated.to_csv(path, index=False, sep=";", decimal=","),
    }[path.suffix[1:]]()
    build_homes().to_csv(tmp_path / "homes.csv", index=False)
    data = study.load(tmp_path / "homes.csv", DataSchema(bills=BillsFile(path=name)))
    assert data.datasets[0].fingerprint == reference.fingerprint


def test_months_with_no_year_ask_for_it(reference):
    months = build_wide_bills(lambda day: f"{day:%B}")
    with pytest.raises(UserError, match="names months but no year"):
        load_dataset(months)
    assert load_dataset(months, year=2020).fingerprint == reference.fingerprint


@pytest.mark.parametrize(("date_format", "order"), [("%d/%m/%Y", "day-first"), ("%m/%d/%Y", "month-first")])
def test_monthly_periods_decide_the_date_order(reference, date_format, order):
    assert load_dataset(format_dates(date_format)).fingerprint == reference.fingerprint
    assert load_dataset(format_dates(date_format), date_order=order).fingerprint == reference.fingerprint
    read_dates = build_reads().assign(
        read_date=lambda frame: pd.to_datetime(frame.read_date).dt.strftime(date_format)
    )
    assert load_dataset(read_dates).fingerprint == reference.fingerprint


def test_ambiguous_dates_raise():
    bills = BILLS.groupby("DOEID", as_index=False).amount.sum().assign(start="01/02/2020", end="01/02/2021")
    with pytest.raises(UserError, match="column start: its dates may have the day or the month first"):
        load_dataset(bills)
    assert format_date(load_dataset(bills, date_order="day-first").bills.start[0]) == "2020-02-01"


@pytest.mark.parametrize(
    "text", ["2020-03-04", "2020/3/4", "March 4th, 2020", "Wed, 4 Mar 2020", "04-Mar-20", "20200304", "43894"]
)
def test_common_date_formats_are_parsed(text):
    assert format_date(parse_date(text)[0]) == "2020-03-04"


@pytest.mark.parametrize(
    "text", ["2020-02-30", "soon", "12", "March", "3/4", "9999-12-31", "May June", "1 2 3 4"]
)
def test_invalid_dates_parse_as_nan(text):
    assert np.isnan(parse_date(text)[0])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("2020-01-01", "2020-02-30", 5), "row 2, column end: “2020-02-30” is not a date"),
        (
            ("2020-02-01", "2020-01-01", 5),
            r"row 2, column end: the bill ends \(2020-01-01\) before it starts",
        ),
        (("2002-01-01", "2020-02-01", 5), "row 2, column end: .* runs for over 400 days"),
        (("2020-01-01", None, 5), "row 2, column end: the date is blank"),
        (("2020-01-01", "2020-02-01", "lots"), "row 2, column amount: “lots” is not a number"),
    ],
)
def test_an_invalid_value_is_reported_with_its_row_and_column(tmp_path, row, message):
    replace_first_home_bills([row]).to_csv(tmp_path / "bills.csv", index=False)
    with pytest.raises(UserError, match=f"bills.csv, {message}"):
        study.load(build_homes(), DataSchema(bills=BillsFile(path=str(tmp_path / "bills.csv"))))


def test_fuels_and_units():
    gas = BILLS.assign(fuel="gas", unit=np.where(BILLS.DOEID == 1, "CCF", "Therms"))
    others = BILLS.head(3).assign(fuel="wood", unit="cords")
    both = pd.concat([BILLS.assign(fuel="Electric", unit="kWh"), gas, others])
    electricity, gas = load_with_bills(both, schema_fields=TWO_FUELS).datasets
    assert gas.annual_bills == pytest.approx(electricity.annual_bills * np.r_[1.037, np.ones(HOME_COUNT - 1)])
    assert (gas.bills.cleaning_counts["converted"], gas.bills.cleaning_counts["other_fuel"]) == (12, 3)
    overridden = load_with_bills(both, schema_fields=TWO_FUELS, btu_per_unit={"ccf": 1e5}).datasets[1]
    assert overridden.annual_bills == pytest.approx(electricity.annual_bills)


def test_a_row_may_hold_two_fuels():
    both = BILLS.rename(columns={"amount": "kwh"}).assign(therms=BILLS.amount / 2)
    electricity, gas = load_with_bills(both, schema_fields=TWO_FUELS).datasets
    assert gas.annual_bills == pytest.approx(electricity.annual_bills / 2)


def test_a_generic_schema_takes_the_fuel_of_its_bills(reference):
    dataset = load_dataset(BILLS.assign(unit="therms"))
    assert (dataset.fuel.name, dataset.fuel.unit) == ("Natural gas", "therms")
    assert dataset.annual_bills == pytest.approx(reference.annual_bills)


def test_an_unknown_unit_is_rejected():
    with pytest.raises(UserError, match="column unit: Electricity is in kWh and this bill in sacks"):
        load_dataset(BILLS.assign(unit=["sacks"] + ["kWh"] * (len(BILLS) - 1)))
