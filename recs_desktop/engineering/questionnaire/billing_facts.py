"""What the bills and the weather add to a survey's responses: the fuels, the year and the degree days."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy

from recs_desktop.billing.pipeline import BillingData
from recs_desktop.billing.weather.matching import build_weather, match_weather_locations
from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.calendar import get_year_boundaries, to_month_number
from recs_desktop.core.progress import Progress
from recs_desktop.engineering.questionnaire.fuel_use import FuelUse, read_billed_use
from recs_desktop.engineering.units import ANNUAL_DAYS, DEGREE_DAY_BASE
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.weather import Weather

MIN_YEAR_COVERAGE = 0.9
"""Of the observed days of the best covered year."""


@dataclass(frozen=True, eq=False)
class BillingFacts:
    """Each array has a value for each home, and NaN for a home that a filter dropped. No amount is used."""

    fuel_use: FuelUse = field(default_factory=dict)
    """For each billed fuel but electricity, which homes have a bill."""
    characteristics: Mapping[str, FloatArray] = field(default_factory=dict)
    """The study year and its degree days by name, if they are known. Responses override them."""


def compute_degree_days(weather: Weather, year: int) -> dict[str, FloatArray]:
    """Return each home's heating and cooling degree days in `year`, at base 65 °F, by characteristic.

    Where a station has only monthly means, the days are normal around them with `weather.daily_sd`.
    """
    start, end = np.array(get_year_boundaries(year)) - weather.first_day
    excess = weather.temperatures[:, start:end] - DEGREE_DAY_BASE
    sd = np.maximum(weather.daily_sd, 1e-9)[:, None]
    z_scores = excess / sd
    cooling = excess * scipy.special.ndtr(z_scores) + sd * np.exp(-(z_scores**2) / 2) / np.sqrt(2 * np.pi)
    daily = {"heating_degree_days": cooling - excess, "cooling_degree_days": cooling}
    return {
        name: ANNUAL_DAYS * values.mean(axis=1)[weather.station_by_home] for name, values in daily.items()
    }


def _read_annual_weather(raw_table: RawTable, schema: DataSchema, progress: Progress) -> tuple[Weather, int]:
    """Return the attached weather of homes without dated bills, and the study year.

    Unless `schema` sets it, that is the latest of the calendar years that the weather covers about best.
    """
    match = match_weather_locations(
        raw_table, schema.weather, np.ones(len(raw_table.frame), dtype=bool), progress, schema.missing
    )
    assert match
    locations, location_indices = match
    year = schema.bills.year
    if not year:
        records = [location.record for location in locations if location.record]
        days = np.unique(np.concatenate([[0], *(record.observed_days for record in records)]))
        years, day_counts = np.unique(to_month_number(days) // 12 + 1970, return_counts=True)
        year = int(years[day_counts >= MIN_YEAR_COVERAGE * day_counts.max()].max())
    no_bills = np.zeros(0, dtype=np.intp)
    return build_weather(locations, location_indices, year, (no_bills,) * 3, progress)[0], year


def read_billing_facts(billing: BillingData, row_index: pd.Index, progress: Progress) -> BillingFacts:
    """Return the facts of `billing`, for the unfiltered homes `row_index`.

    Degree days come only from a user's file of weather. A state's mean temperature is that of its area, which
    can be far from that of its homes.
    """
    raw_table = billing.raw_table

    def align(values: FloatArray) -> FloatArray:
        return pd.Series(values, raw_table.frame.index).reindex(row_index).to_numpy()

    year = next((fuel.bills.year for fuel in billing.fuels.values()), billing.schema.bills.year)
    characteristics = {}
    if "weather" in raw_table.attached:
        weather = billing.weather
        if weather is None:
            weather, year = _read_annual_weather(raw_table, billing.schema, progress)
        characteristics = {name: align(values) for name, values in compute_degree_days(weather, year).items()}
    if year:
        characteristics["year"] = np.full(len(row_index), float(year))
    fuel_use = read_billed_use(raw_table, billing.schema.fuels)
    return BillingFacts({fuel_type: align(values) for fuel_type, values in fuel_use.items()}, characteristics)
