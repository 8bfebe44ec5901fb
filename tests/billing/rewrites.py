"""Random rewrites of clean bills that leave each home's electricity use unchanged."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from tests.billing.helpers import HOME_COUNT, build_homes

DAYS = pd.date_range("2019-11-01", "2021-03-01")
COLUMN_NAMES = {
    "start": ("start", "Start Date", "Service From", "Period Begins"),
    "end": ("end", "End Date", "Service End Date", "Period Ends"),
    "date": ("date", "Timestamp", "Usage Date", "When"),
    "meter": ("meter", "Meter ID", "Device", "Zähler", None),
    "tariff": ("tariff", "TOU", "Component", "Zone", None),
    "fuel": ("fuel", "Meter Type", "Product", "Sparte"),
    "unit": ("unit", "Usage Units", "Measure"),
}
UNITS = {"kWh": 1, "MWh": 1e-3, "Wh": 1e3, "thousand Btu": 3.412}
TARIFF_LABELS = (("peak", "off-peak", "flat"), ("T1", "T2", "T0"))


@dataclass
class Rewrite:
    homes: pd.DataFrame
    bills: pd.DataFrame
    expected_total: float
    """The sum over 2020 of the clean bills, prorated by days."""
    description: str


def choose_option(rng, options):
    return options[rng.integers(len(options))]


def draw_reads(rng):
    """Return indices into `DAYS`, about a month apart, that span 2020."""
    return rng.integers(0, 28) + np.r_[0, rng.integers(29, 33, 14).cumsum()]


def simulate_daily_use(rng, home, reads):
    """Return daily use that is constant within each clean bill, so that prorating those bills is exact."""
    rates = (18 + home) * (1 + 0.3 * np.cos(2 * np.pi * (reads[:-1] - 60) / 365)) * rng.uniform(0.9, 1.1, 14)
    return rates[(np.searchsorted(reads, np.arange(len(DAYS)), "right") - 1).clip(0, 13)]


def build_rows(rng, daily_use, reads, resolution):
    if resolution == "monthly":
        amounts = [daily_use[start:end].sum() for start, end in pairwise(reads)]
        return pd.DataFrame({"start": DAYS[reads[:-1]], "end": DAYS[reads[1:]], "amount": amounts})
    if resolution == "daily":
        return pd.DataFrame({"start": DAYS, "amount": daily_use})
    times = pd.date_range("2020-01-01", "2021-01-01", freq="h", tz="America/Chicago", inclusive="left")
    times = times.tz_localize(None)
    day, shares = DAYS.get_indexer(times.normalize()), rng.gamma(4, size=len(times))
    return pd.DataFrame({"start": times, "amount": daily_use[day] * shares / np.bincount(day, shares)[day]})


def split_tariffs(rng, rows, mode, labels):
    is_split = rows.start.dt.month.isin((6, 7, 8, 9)) | (mode == "all year")
    split = rows[is_split]
    shares = rng.uniform(0.15, 0.6) + rng.uniform(-0.05, 0.05, len(split))
    parts = (split.assign(amount=split.amount * shares), split.assign(amount=split.amount * (1 - shares)))
    return pd.concat(
        part.assign(tariff=label) for part, label in zip((*parts, rows[~is_split]), labels, strict=True)
    )


def add_columns(rng, bills):
    """Add random columns that carry no information about the energy."""
    row_count = len(bills)
    columns = {
        "Invoice": rng.permutation(row_count),
        "Batch": rng.choice(list("PQR"), row_count),
        "Heating": np.where(bills.DOEID % 2, "gas", "electric"),
        choose_option(rng, ("Amount ($)", "Cost", "Total charges")): (bills.amount * 0.14 + 3).round(2),
        "Month": bills.start.dt.month,
    }
    if "end" in bills:
        columns["Bill Date"] = bills.end + pd.Timedelta(days=rng.integers(3, 12))
    return bills.assign(**{name: values for name, values in columns.items() if rng.random() < 0.3})


def rewrite_bills(seed):
    rng = np.random.default_rng([21, seed])
    resolution = rng.choice(["monthly", "daily", "hourly"], p=[0.75, 0.15, 0.1])
    meter_mode = choose_option(rng, ("one", "same days", "other days"))
    tariff_mode, tariff_labels = (
        choose_option(rng, ("one", "all year", "summer")),
        choose_option(rng, TARIFF_LABELS),
    )
    home_count = 3 if resolution == "hourly" else HOME_COUNT
    frames, expected_total = [], 0.0
    for home in range(1, home_count + 1):
        reads = draw_reads(rng)
        daily_use = simulate_daily_use(rng, home, reads)
        expected_total += daily_use[DAYS.year == 2020].sum()
        share = rng.uniform(0.1, 0.6) if meter_mode != "one" and home % 2 else 0
        second_reads = draw_reads(rng) if meter_mode == "other days" else reads
        for meter, meter_share, meter_reads in (("A", 1 - share, reads), ("B", share, second_reads)):
            if meter_share:
                rows = build_rows(rng, daily_use * meter_share, meter_reads, resolution)
                rows = rows if tariff_mode == "one" else split_tariffs(rng, rows, tariff_mode, tariff_labels)
                frames.append(rows.assign(DOEID=home, meter=meter))
    bills = add_columns(rng, pd.concat(frames, ignore_index=True))
    if is_inclusive := "end" in bills and rng.random() < 0.4:
        bills["end"] -= pd.Timedelta(days=1)

    names = {role: choose_option(rng, options) for role, options in COLUMN_NAMES.items()}
    unit = choose_option(rng, list(UNITS))
    bills["amount"] = bills.amount.round(2) * UNITS[unit]
    if rng.random() < 0.5:
        bills["unit"], names["amount"] = unit, choose_option(rng, ("amount", "Usage", "Usage/Quantity"))
        if rng.random() < 0.5:
            gas = bills[bills.meter == "A"].assign(amount=lambda rows: rng.uniform(5, 90, len(rows)).round())
            bills = pd.concat([bills.assign(fuel="Electric"), gas.assign(fuel="Natural Gas", unit="therms")])
    else:
        names["amount"] = choose_option(
            rng, (unit, f"Usage ({unit})", f"Consumption [{unit}]", f"Total {unit}")
        )
    if rng.random() < 0.2:
        bills = pd.concat([bills, bills.sample(frac=0.05, random_state=rng)])
    if resolution != "monthly":
        names["start"] = names["date"]
    elif rng.random() < 0.2:
        names["start"], names["end"] = None, "Read Date"
        bills = bills.assign(end=bills.end + pd.Timedelta(days=int(is_inclusive)))
        bills = bills.drop(columns="Bill Date", errors="ignore")
    bills = bills.drop(columns=[role for role, name in names.items() if not name and role in bills])
    bills = (
        bills.rename(columns=names).sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
    )
    description = f"seed {seed}: {resolution}, meters {meter_mode}, tariffs {tariff_mode}, {sorted(bills)}"
    return Rewrite(build_homes().head(home_count), bills, expected_total, description)
