"""Small simulated tables of homes, bills and weather, and functions that load them as datasets."""

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.billing.audit import ENERGY_LINES, SUBTOTALS
from recs_desktop.core.calendar import format_date
from recs_desktop.schema.data_schema import BillsFile, DataSchema, EndUse

HOME_COUNT = 8
END_USES = tuple(EndUse(f"x{k}", f"Use {k}") for k in (1, 2, 3))


def build_homes(**columns):
    rng = np.random.default_rng(0)
    estimates = {f"x{k}": rng.uniform(1000, 4000, HOME_COUNT).round() for k in (1, 2, 3)}
    return pd.DataFrame({"DOEID": np.arange(1, HOME_COUNT + 1), **estimates, **columns})


def build_monthly_bills(home_ids=range(1, HOME_COUNT + 1), year=2020):
    """Return a bill for each calendar month of `year`, with higher amounts in winter."""
    edges = pd.date_range(f"{year}-01-01", periods=13, freq="MS").strftime("%Y-%m-%d")
    rows = [
        (
            home,
            edges[month],
            edges[month + 1],
            float(round(600 + 25 * home + 300 * np.cos(month * np.pi / 6))),
        )
        for home in home_ids
        for month in range(12)
    ]
    return pd.DataFrame(rows, columns=["DOEID", "start", "end", "amount"])


def build_daily_weather(stations=("A",), start="2019-11-01", end="2021-02-28"):
    days = pd.date_range(start, end)
    temperatures = (
        55 - 20 * np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 15) / 365) + days.day.to_numpy() % 5
    )
    frames = [
        pd.DataFrame(
            {
                "station": name,
                "date": days.strftime("%Y-%m-%d"),
                "tavg_f": (temperatures + 3 * index).round(1),
            }
        )
        for index, name in enumerate(stations)
    ]
    return pd.concat(frames, ignore_index=True)


def load_with_bills(bills, weather=None, homes=None, schema_fields=None, **settings):
    """Load the frames. `schema_fields` are fields of `DataSchema`, and `settings` those of `BillsFile`."""
    schema = DataSchema(**(schema_fields or {}), bills=BillsFile(**settings))
    frames = {"bills": bills} | ({} if weather is None else {"weather": weather})
    return study.load(build_homes() if homes is None else homes, schema, frames=frames)


def load_dataset(*arguments, **settings):
    return load_with_bills(*arguments, **settings).datasets[0]


def replace_first_home_bills(rows, columns=("start", "end", "amount")):
    """Return the default monthly bills, with those of home 1 replaced by `rows`."""
    first_home = pd.DataFrame(rows, columns=list(columns)).assign(DOEID=1)
    return pd.concat([first_home, build_monthly_bills(range(2, HOME_COUNT + 1))], ignore_index=True)


def assert_energy_balances(dataset):
    """Assert that each subtotal of the reconciliation is the previous one plus the lines between them."""
    amounts = {line: entry.amount for line, entry in dataset.bills.energy.items()}
    assert amounts.keys() <= ENERGY_LINES.keys()
    running_total = amounts["read"]
    for line in list(ENERGY_LINES)[1:]:
        if line in SUBTOTALS:
            assert running_total == pytest.approx(amounts[line], rel=1e-9), line
        else:
            running_total += amounts.get(line, 0)
    assert running_total == pytest.approx(np.nansum(dataset.annual_bills))


def list_first_home_bills(dataset):
    bills = dataset.bills.select_bills(dataset.bills.home_index == 0)
    return [
        (format_date(start), format_date(end), round(float(amount), 6))
        for start, end, amount in zip(bills.start, bills.end, bills.amount, strict=True)
    ]
