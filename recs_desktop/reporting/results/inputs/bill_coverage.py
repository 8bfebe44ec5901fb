"""Tables of the bills' cleaning steps, their energy reconciliation, and each home's coverage of the year."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recs_desktop.billing.audit import ENERGY_LINES, READ, SUBTOTALS
from recs_desktop.billing.cleaning_steps import iter_step_counts
from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import format_dates, get_year_boundaries
from recs_desktop.reporting.results.home_columns import build_id_column, get_home_ids
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Reporting
from recs_desktop.tables.disclosure_scope import (
    NO_HOUSEHOLD_DATA,
    PER_HOME,
    CountedRows,
    LevelSums,
    SubsetSums,
)
from recs_desktop.tables.table import Column, Table, build_percent_column, create_table

NO_NORMAL_YEAR_NOTE = "A normal year needs the homes' states, or at least two years of weather."


@memoize_on_instance
def build_cleaning_table(dataset: FuelDataset) -> Table:
    """Return the number of times that each cleaning step was applied."""
    bills = dataset.bills
    weather = dataset.weather
    assert bills is not None
    rows = [
        (step.description, step_count, step.action)
        for step, step_count in iter_step_counts(bills.cleaning_counts)
    ]
    normal_year_note = ""
    if weather:
        normal_year_note = (
            f"A normal year is {weather.normal_description}."
            if weather.normal_description
            else NO_NORMAL_YEAR_NOTE
        )
    return create_table(
        f"What was done to the bills, for {bills.year}",
        pd.DataFrame(rows, columns=["found", "count", "done"]),
        (Column("found", "Found"), Column("count", "Count", 0), Column("done", "What was done")),
        normal_year_note,
    )


@memoize_on_instance
def build_reconciliation(dataset: FuelDataset) -> Table:
    """Return the unweighted energy of the bills, from the file to the study year.

    A subtotal's `min_homes` is the smallest home count among itself and all later lines, up to the last.
    Suppressing by that column removes every subtotal from which a suppressed line could be derived.
    """
    bills = dataset.bills
    assert bills is not None
    lines = [line for line in ENERGY_LINES if line in bills.energy]
    entries = [bills.energy[line] for line in lines]
    data = pd.DataFrame(
        {
            "line": lines,
            "description": [ENERGY_LINES[line] for line in lines],
            "energy": [entry.amount for entry in entries],
            "homes": [entry.home_count for entry in entries],
        }
    )
    data["min_homes"] = data.homes.mask(data.line.isin(SUBTOTALS), data.homes[::-1].cummin())
    return create_table(
        f"Energy reconciliation for {bills.year}",
        data,
        (
            Column("line", "Line", shown=False),
            Column("description", "Energy"),
            Column("energy", "Amount", 0, dataset.fuel.unit),
            Column("homes", "Homes", 0),
            Column("min_homes", "Fewest homes in its terms", 0, shown=False),
        ),
        "Amounts are unweighted sums. Exclusions are negative and additions positive, so the energy read "
        "plus the lines below it gives the energy billed, and then the energy used.",
    )


@memoize_on_instance
def build_coverage_table(dataset: FuelDataset) -> Table:
    """Return a row for each home that uses the fuel, in increasing order of the days that its bills cover."""
    bills = dataset.bills
    unit = dataset.fuel.unit
    assert bills is not None
    has_bills = bills.bill_counts > 0
    first_day, last_day = np.full((2, bills.home_count), np.nan)
    first_day[has_bills] = bills.start[bills.offsets[:-1][has_bills]]
    last_day[has_bills] = bills.end[bills.offsets[1:][has_bills] - 1]
    data = pd.DataFrame(
        {
            "id": get_home_ids(dataset).array,
            "bills": bills.bill_counts,
            "first": format_dates(first_day),
            "last": format_dates(last_day),
            "covered": bills.sum_by_home(bills.days_in_year) / np.diff(get_year_boundaries(bills.year))[0],
            "billed": np.where(
                has_bills, bills.sum_by_home(bills.amount * bills.days_in_year / bills.days), np.nan
            ),
            "y": dataset.annual_bills,
        }
    )
    return create_table(
        f"Each home's bills in {bills.year}",
        data[has_bills | (dataset.annual_bills != 0)].sort_values("covered", kind="stable"),
        (
            build_id_column(dataset),
            Column("bills", "Bills", 0),
            Column("first", "From"),
            Column("last", "Up to"),
            build_percent_column("covered", "Days billed", 0),
            Column("billed", "Billed", 0, unit),
            Column("y", "Whole year", 0, unit),
        ),
        "The least covered come first. Bills are counted after cleaning, in every year. The whole year adds "
        "the modelled use of the days with no bill.",
    )


def _select_by_bill_source(dataset: FuelDataset, _: Reporting) -> Iterator[BoolArray]:
    """Yield the masks of the homes with an annual total and with dated bills, which are summed apart."""
    bills = dataset.bills
    if bills is not None and "annual" in bills.energy:
        first, last = get_year_boundaries(bills.year)
        has_annual_total = bills.sum_by_home((bills.start == first) & (bills.end == last)) > 0
        yield has_annual_total
        yield ~has_annual_total & (bills.bill_counts > 0)


def has_reconciliation(dataset: FuelDataset) -> bool:
    """False for a dataset with no dated bills, or from a project that did not store their energy."""
    return dataset.bills is not None and READ in dataset.bills.energy


def _has_bills(context: TableContext) -> bool:
    return context.dataset.bills is not None


TABLE_SPECS = (
    TableSpec(
        "data_bills",
        "What was done to the bills",
        Section.RECORD,
        lambda context: build_cleaning_table(context.dataset),
        is_applicable=_has_bills,
        disclosure_scope=NO_HOUSEHOLD_DATA,
    ),
    TableSpec(
        "data_energy",
        "Energy reconciliation",
        Section.RECORD,
        lambda context: build_reconciliation(context.dataset),
        is_applicable=lambda context: has_reconciliation(context.dataset),
        disclosure_scope=(
            CountedRows("min_homes"),
            LevelSums(("fuel",), subset="billed"),
            SubsetSums(_select_by_bill_source, "energy"),
        ),
    ),
    TableSpec(
        "bill_coverage",
        "Each home's bills",
        Section.RECORD,
        lambda context: build_coverage_table(context.dataset),
        is_applicable=_has_bills,
        disclosure_scope=PER_HOME,
    ),
)
