"""A simulated utility's homes, bills, weather and sales, which tests rename and rearrange."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

HOME_COUNT = 40
GAS_HOME_COUNT = 24
STATION_OFFSETS = {"North": -2.0, "South": 2.0}


@dataclass(frozen=True)
class UtilityTables:
    homes: pd.DataFrame
    bills: pd.DataFrame
    weather: pd.DataFrame
    sales: pd.DataFrame

    def compute_annual_totals(self, fuel):
        """Return each home's billed total, with 0 for a home that has no bill for `fuel`."""
        totals = self.bills[self.bills["fuel"] == fuel].groupby("id")["amount"].sum()
        return totals.reindex(self.homes["id"], fill_value=0).to_numpy()


@cache
def simulate_tables(seed=0):
    """Bills are for the calendar months of 2021. IDs count from 1, so small numbers resemble them."""
    rng = np.random.default_rng(seed)
    has_gas = np.arange(HOME_COUNT) % 5 < 3
    station = np.resize(list(STATION_OFFSETS), HOME_COUNT)
    homes = pd.DataFrame(
        {
            "id": np.arange(1, HOME_COUNT + 1),
            "station": station,
            "floor area": rng.uniform(70, 220, HOME_COUNT).round(),
            "residents": rng.integers(1, 6, HOME_COUNT),
            "year built": rng.integers(1950, 2015, HOME_COUNT),
            "heating fuel": np.where(has_gas, "natural gas", "electricity"),
            "weight": np.where(station == "North", 150.0, 400.0),
        }
    )
    days = pd.date_range("2020-12-01", "2022-01-31")
    climate = 10 - 9 * np.cos(2 * np.pi * (days.day_of_year - 20) / 365) + rng.normal(0, 2, len(days))
    weather = pd.concat(
        pd.DataFrame({"station": name, "date": days, "tavg_c": np.round(climate + offset, 1)})
        for name, offset in STATION_OFFSETS.items()
    )
    starts = pd.date_range("2021-01-01", periods=12, freq="MS")
    periods = {"start": starts, "end": starts + pd.offsets.MonthBegin()}
    parts = []
    for home, uses_gas in zip(homes.to_dict("records"), has_gas, strict=True):
        temperatures = pd.Series(climate + STATION_OFFSETS[home["station"]], days).loc["2021"]
        heat = (15 - temperatures).clip(0).resample("MS").sum().to_numpy() * home["floor area"] / 30
        kwh = (200 + 60 * home["residents"] + 0.7 * heat * (not uses_gas)) * rng.lognormal(0, 0.1, 12)
        amounts = {("electricity", "kWh"): kwh.round()}
        if uses_gas:
            amounts["natural gas", "m3"] = ((20 + heat / 9) * rng.lognormal(0, 0.1, 12)).round(1)
        for (fuel, unit), amount in amounts.items():
            parts.append(
                pd.DataFrame({"id": home["id"], "fuel": fuel, "unit": unit, **periods, "amount": amount})
            )
    bills = pd.concat(parts, ignore_index=True)
    megawatt_hours = bills[bills["fuel"] == "electricity"].groupby("start")["amount"].sum().to_numpy() * 0.275
    sales = pd.DataFrame({"year": 2021, "month": starts.month, "amount": megawatt_hours.round()})
    return UtilityTables(homes, bills, weather, sales)


def write_tables(directory, *frames, **options):
    """Save `frames` as CSV files whose names say nothing of their contents, and return their paths."""
    paths = [directory / f"export {number}.csv" for number in range(1, len(frames) + 1)]
    for frame, path in zip(frames, paths, strict=True):
        frame.to_csv(path, index=False, **options)
    return paths
