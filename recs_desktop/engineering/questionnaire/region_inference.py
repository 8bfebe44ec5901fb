"""Inference of the region whose defaults suit a survey, from its columns and its weather."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.billing.weather.columns import resolve_weather_columns
from recs_desktop.billing.weather.stations import read_stations
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT
from recs_desktop.engineering.questionnaire.conversions import infer_conversion
from recs_desktop.engineering.questionnaire.patterns import iter_matching_columns, load_patterns
from recs_desktop.engineering.questionnaire.states import is_state_column
from recs_desktop.engineering.regions import DEFAULT_REGION
from recs_desktop.engineering.units import DEGREE_DAY_BASE
from recs_desktop.schema.data_schema import WeatherFile
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping

MIN_SEASONAL_DIFFERENCE = 3.0
"""In °F: how much warmer December to February must be than June to August, in the southern hemisphere."""
MAX_CELSIUS_MEDIAN = 32.0
"""Hardly anyone lives where the median temperature is below this many °F, or above this many °C."""


@dataclass(frozen=True)
class RegionEvidence:
    region: str
    reason: str
    """A clause, such as "the weather is warmest around January"."""
    confidence: float


def _compute_monthly_temperatures(raw_table: RawTable) -> np.ndarray | None:
    """Return the (12,) monthly means in °F over the attached weather's stations that have every month."""
    if "weather" not in raw_table.attached:
        return None
    try:
        records = read_stations(raw_table, WeatherFile(), (), SILENT)
    except UserError:
        return None  # The error is reported when the datasets are built.
    monthly_means = (record.compute_monthly_means() for record in records.values())
    complete = [means for means, year_count in monthly_means if year_count]
    return np.mean(complete, axis=0) if complete else None


def has_metric_columns(raw_table: RawTable) -> bool:
    """Return whether the floor area is in square meters or, with no floor area, the weather is in °C.

    The weather is weaker evidence, because NOAA's daily records of U.S. stations are in °C too.
    """
    area_columns = iter_matching_columns(raw_table, load_patterns().subjects["floor_area"])
    if factors := [
        infer_conversion(raw_table, ResponseMapping(name), "sq ft").factor for name in area_columns
    ]:
        return max(factors) > 1
    if not (file := raw_table.attached.get("weather")):
        return False
    if not (column := resolve_weather_columns(file, WeatherFile(), raw_table).temperature):
        return False
    temperatures = read_numbers(file, column)[0]
    return bool(np.mean(temperatures < MAX_CELSIUS_MEDIAN) > np.mean(temperatures >= MAX_CELSIUS_MEDIAN))


@memoize_on_instance
def infer_region(raw_table: RawTable) -> RegionEvidence:
    """Return the likeliest region of the homes in `raw_table`, which has no column of countries."""
    temperatures = _compute_monthly_temperatures(raw_table)
    if temperatures is not None:
        difference = temperatures[[11, 0, 1]].mean() - temperatures[5:8].mean()
        if difference > MIN_SEASONAL_DIFFERENCE:
            return RegionEvidence("other", "the weather is that of the southern hemisphere", 0.9)
    for column in iter_matching_columns(raw_table, load_patterns().subjects["state"]):
        if is_state_column(raw_table, column):
            return RegionEvidence(DEFAULT_REGION, f"{column} holds U.S. states", 0.95)
    if not has_metric_columns(raw_table):
        return RegionEvidence(DEFAULT_REGION, "the files are not metric and name no country", 0.6)
    if temperatures is not None and temperatures.mean() > DEGREE_DAY_BASE + MIN_SEASONAL_DIFFERENCE:
        return RegionEvidence("other", "the files are metric, and the weather is warmer than Europe's", 0.6)
    return RegionEvidence("europe", "the files are metric and name no country", 0.5)
