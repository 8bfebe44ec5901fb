"""A simulated survey in the southern hemisphere, in metric units, with dated bills and daily weather.

Its homes use electricity, district heat and wood. The true end uses come from a daily degree-day model with a
lag and from per-person rules, which share no formula or constant with the product's engineering model.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

YEAR = 2022
DAYS = pd.date_range(f"{YEAR - 1}-11-01", f"{YEAR + 1}-02-28")
STATIONS = pd.DataFrame(
    {"mean_c": [13.5, 10.5, 8.0], "amplitude_c": [5.0, 6.0, 7.0], "households": [60_000, 30_000, 10_000]},
    index=["Harbour", "Plains", "Lakes"],
)
MEGAJOULES_PER_KWH = 3.6
WOOD_MEGAJOULES_PER_KILOGRAM = 16.0
HEATING_SYSTEMS = {
    "District heating": 0.3,
    "Wood stove": 0.25,
    "Heat pump": 0.3,
    "Electric panel heaters": 0.15,
}
METERED_FUELS = {"Electricity": ("kWh", 1.0), "District heat": ("MWh", 1e-3)}
"""For each metered fuel: its unit, and the number of those in a kWh."""


@dataclass(frozen=True)
class SouthernSurvey:
    homes: pd.DataFrame
    bills: pd.DataFrame
    """Monthly readings of electricity and district heat, and each home's firewood for the year."""
    weather: pd.DataFrame
    truth: pd.DataFrame
    """Each home's true kWh in `YEAR`, with a column for each (fuel, end use), including "Ambient heat"."""

    def compute_true_totals(self):
        """Return the weighted total kWh by fuel and end use."""
        return self.truth.mul(self.homes["Weight"].to_numpy(), axis=0).sum()

    def write_files(self, directory: Path):
        """Write the homes, the bills and the weather as CSV files, and return their paths."""
        paths = tuple(directory / f"Simulated {name}.csv" for name in ("homes", "bills", "weather"))
        for frame, path in zip((self.homes, self.bills, self.weather), paths, strict=True):
            frame.to_csv(path, index=False)
        return paths


def _simulate_temperatures(rng):
    """Return daily means in °C, with a row for each day and a column for each station. January is warmest."""
    season = np.cos(2 * np.pi * (DAYS.day_of_year.to_numpy() - 22) / 365.25)[:, None]
    shocks = rng.normal(0, 3, (len(DAYS), 1)) + rng.normal(0, 2, (len(DAYS), len(STATIONS)))
    anomalies = 1.4 * pd.DataFrame(shocks).ewm(alpha=0.35).mean().to_numpy()
    temperatures = STATIONS["mean_c"].to_numpy() + STATIONS["amplitude_c"].to_numpy() * season + anomalies
    return pd.DataFrame(temperatures.round(1), DAYS, STATIONS.index)


def _simulate_homes(rng, home_count):
    stations = np.resize(STATIONS.index, home_count)
    heating = rng.permutation(
        np.repeat(
            list(HEATING_SYSTEMS), np.ceil(home_count * np.array(list(HEATING_SYSTEMS.values()))).astype(int)
        )
    )[:home_count]
    has_district_heat = heating == "District heating"
    is_flat = rng.random(home_count) < np.where(has_district_heat, 0.6, 0.1)
    homes = pd.DataFrame(
        {
            "Household ID": [f"SIM{number:04d}" for number in range(1, home_count + 1)],
            "Station": stations,
            "Dwelling type": np.where(is_flat, "Flat", "Detached house"),
            "Floor area (m²)": (np.where(is_flat, 70, 135) * rng.lognormal(0, 0.25, home_count)).round(),
            "Occupants": 1 + rng.poisson(np.where(is_flat, 0.9, 1.8)),
            "Year built": rng.integers(1940, 2020, home_count),
            "Main heating": heating,
            "Secondary heating": np.where(
                ~is_flat & (heating != "Wood stove") & (rng.random(home_count) < 0.2), "Wood stove", "None"
            ),
            "Hot water": np.where(
                has_district_heat & (rng.random(home_count) < 0.8), "District heating", "Electric"
            ),
            "Clothes dryer": np.where(rng.random(home_count) < 0.45, "Yes", "No"),
            "Freezer": np.where(rng.random(home_count) < np.where(is_flat, 0.2, 0.6), "Yes", "No"),
        }
    )
    sample_sizes = homes.groupby("Station")["Station"].transform("size")
    return homes.assign(Weight=(homes["Station"].map(STATIONS["households"]) / sample_sizes).round(2))


def _simulate_daily_use(rng, homes, temperatures):
    """Return (days, homes) kWh by fuel and end use."""
    home_count = len(homes)

    def draw_factor(log_sd):
        return rng.lognormal(-(log_sd**2) / 2, log_sd, home_count)

    def has_response(column, response):
        return (homes[column] == response).to_numpy()

    area = homes["Floor area (m²)"].to_numpy()
    people = homes["Occupants"].to_numpy()
    outdoor = temperatures[homes["Station"]].to_numpy()
    lagged = temperatures.ewm(alpha=0.6).mean()[homes["Station"]].to_numpy()
    watts_per_kelvin = area * np.interp(homes["Year built"], [1950, 2015], [2.7, 1.3]) * draw_factor(0.2)
    watts_per_kelvin *= np.where(has_response("Dwelling type", "Flat"), 0.65, 1)
    heat = 0.024 * watts_per_kelvin * np.maximum(rng.normal(14.5, 1, home_count) - lagged, 0)
    stove_heat = heat * has_response("Secondary heating", "Wood stove") * rng.uniform(0.1, 0.4, home_count)
    main_heat = heat - stove_heat
    pump_heat = main_heat * has_response("Main heating", "Heat pump")
    pump_kwh = pump_heat / (2.5 + 0.07 * outdoor)
    hot_water = (600 + 620 * people) / 365 * draw_factor(0.25) * (1 + 0.015 * (11 - lagged))
    darkness = 1 + 0.3 * np.cos(2 * np.pi * (DAYS.day_of_year.to_numpy() - 172) / 365.25)[:, None]
    appliance_kwh = (
        (1150 + 260 * people + 3 * area)
        + 330 * has_response("Freezer", "Yes")
        + 90 * people * has_response("Clothes dryer", "Yes")
    )
    every_day = np.ones_like(outdoor) / 365
    return {
        ("Electricity", "Space heating"): pump_kwh
        + 0.8 * main_heat * has_response("Main heating", "Electric panel heaters"),
        ("Electricity", "Water heating"): hot_water * has_response("Hot water", "Electric"),
        ("Electricity", "Cooking"): every_day * (250 + 70 * people) * draw_factor(0.3),
        ("Electricity", "Lighting and appliances"): every_day
        * (appliance_kwh + 3 * area * darkness)
        * draw_factor(0.25),
        ("District heat", "Space heating"): 1.1
        * main_heat
        * has_response("Main heating", "District heating"),
        ("District heat", "Water heating"): 1.15 * hot_water * has_response("Hot water", "District heating"),
        ("Wood", "Space heating"): (main_heat * has_response("Main heating", "Wood stove") + stove_heat)
        / 0.6,
        ("Ambient heat", "Space heating"): pump_heat - pump_kwh,
    }


def _simulate_bills(rng, homes, daily_use):
    rows = []
    for fuel, (unit, units_per_kwh) in METERED_FUELS.items():
        kwh = sum(values for (name, _), values in daily_use.items() if name == fuel)
        for index in np.flatnonzero(kwh.any(axis=0)):
            dates = pd.date_range(f"{YEAR - 1}-12-01", periods=14, freq="MS") + pd.Timedelta(
                days=rng.integers(27)
            )
            for start, end in pairwise(dates):
                amount = kwh[(start <= DAYS) & (end > DAYS), index].sum() * rng.lognormal(0, 0.06)
                rows.append(
                    (homes["Household ID"][index], fuel, unit, start, end, round(amount) * units_per_kwh)
                )
    wood_kwh = daily_use["Wood", "Space heating"][DAYS.year == YEAR].sum(axis=0)
    for index in np.flatnonzero(wood_kwh):
        kilograms = (
            wood_kwh[index] * MEGAJOULES_PER_KWH / WOOD_MEGAJOULES_PER_KILOGRAM * rng.lognormal(-0.02, 0.2)
        )
        period = pd.Timestamp(YEAR, 1, 1), pd.Timestamp(YEAR + 1, 1, 1)
        rows.append((homes["Household ID"][index], "Firewood", "kg", *period, max(round(kilograms, -1), 10)))
    return pd.DataFrame(rows, columns=["Household ID", "Fuel", "Unit", "Start", "End", "Amount"]).round(
        {"Amount": 3}
    )


def simulate_southern_survey(seed=1, home_count=150):
    """Draw equal samples from three stations of unequal size. A few homes omit their floor area."""
    rng = np.random.default_rng(seed)
    temperatures = _simulate_temperatures(rng)
    homes = _simulate_homes(rng, home_count)
    daily_use = _simulate_daily_use(rng, homes, temperatures)
    truth = pd.DataFrame({key: kwh[DAYS.year == YEAR].sum(axis=0) for key, kwh in daily_use.items()})
    weather = temperatures.rename_axis("Date").melt(
        var_name="Station", value_name="Mean temperature (°C)", ignore_index=False
    )
    bills = _simulate_bills(rng, homes, daily_use)
    homes["Floor area (m²)"] = homes["Floor area (m²)"].mask(rng.random(home_count) < 0.03)
    return SouthernSurvey(homes, bills, weather.reset_index(), truth)
