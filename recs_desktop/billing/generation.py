"""Adding annual solar generation back to net bills."""

from dataclasses import replace

import numpy as np

from recs_desktop.billing.audit import CleaningAudit
from recs_desktop.billing.bill_rows import BillRows
from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.calendar import DAYS_PER_YEAR, get_year_boundaries
from recs_desktop.schema.weather import Weather

SOLAR_AMPLITUDE = 0.33
"""At middle latitudes, fixed panels yield about twice as much at midsummer as at midwinter."""
JUNE_SOLSTICE, WARMEST_NORTHERN_DAY = 172, 200
"""Days of the year."""
TEMPERATE_AMPLITUDE_F = 5.0
"""A station with a smaller annual temperature amplitude is tropical, so generation varies less there."""


def compute_solar_amplitudes(weather: Weather | None, year: int, home_count: int) -> FloatArray:
    """Return the relative amplitude of the annual cycle in each home's generation, shape (homes,).

    It is negative where January is in the warm season, as in the southern hemisphere.
    """
    if weather is None:
        return np.full(home_count, SOLAR_AMPLITUDE)
    days = np.arange(*get_year_boundaries(year))
    harmonic = np.cos(2 * np.pi * (days - WARMEST_NORTHERN_DAY) / DAYS_PER_YEAR)
    amplitudes = (
        2 * weather.temperatures[:, days - weather.first_day] @ (harmonic - harmonic.mean()) / len(days)
    )
    return SOLAR_AMPLITUDE * (amplitudes / TEMPERATE_AMPLITUDE_F).clip(-1, 1)[weather.station_by_home]


def compute_generation_shares(rows: BillRows, amplitudes: FloatArray) -> FloatArray:
    """Return each bill's share of a year's generation.

    Daily generation is proportional to 1 + amplitude × cos(angle from the June solstice), which is integrated
    over the bill's period. `amplitudes` has shape (homes,).
    """
    start_angle, end_angle = (
        2 * np.pi * (day - JUNE_SOLSTICE) / DAYS_PER_YEAR for day in (rows.start, rows.end)
    )
    seasonal_terms = amplitudes[rows.home] * (np.sin(end_angle) - np.sin(start_angle))
    return (end_angle - start_angle + seasonal_terms) / (2 * np.pi)


def add_generation(
    rows: BillRows, generation: FloatArray, amplitudes: FloatArray, audit: CleaningAudit
) -> BillRows:
    """Add to each net bill its share of the home's annual `generation`, which has shape (homes,)."""
    if not generation.any():
        return rows
    added = generation[rows.home] * compute_generation_shares(rows, amplitudes)
    audit.count_rows("net", added > 0)
    audit.add_energy("net", rows.home, added)
    return replace(rows, amount=rows.amount + added)
