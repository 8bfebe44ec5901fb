"""The daily temperature record of one station."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from recs_desktop.billing.weather.interpolation import (
    DAILY_ANOMALY_SD_F,
    find_runs,
    interpolate_monthly_means,
)
from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.calendar import get_month_start, to_month_number

MAX_INTERPOLATED_GAP_DAYS = 7
MAX_BORROWED_GAP_DAYS = 31
MIN_SHARED_DAYS = 90
MAX_DIFFERENCE_SD_F = 3.0
"""A station whose daily differences from another vary less than this has the same weather."""


@dataclass(frozen=True, eq=False)
class StationRecord:
    first_day: int
    temperatures: FloatArray
    """Daily means in °F from `first_day`, with NaN for a missing day."""
    anomaly_sd: float = 0.0
    """The sd of the true daily means about `temperatures`. It is 0 unless they come from monthly means."""

    @classmethod
    def from_monthly_means(cls, first_month: int, means: FloatArray) -> StationRecord:
        return cls(
            int(get_month_start(first_month)),
            interpolate_monthly_means(first_month, means),
            DAILY_ANOMALY_SD_F,
        )

    @property
    def days(self) -> IndexArray:
        return self.first_day + np.arange(len(self.temperatures))

    @property
    def observed_days(self) -> IndexArray:
        return self.days[~np.isnan(self.temperatures)]

    def get_temperatures(self, days: IndexArray) -> FloatArray:
        """Return the temperatures on `days`, with NaN for a day that is missing or outside the record."""
        padded = np.pad(self.temperatures, 1, constant_values=np.nan)
        return padded[(days - self.first_day + 1).clip(0, len(padded) - 1)]

    def fill_short_gaps(self) -> StationRecord:
        """Interpolate short gaps linearly, and extend each end by a few days at its nearest temperature."""
        padding_days = MAX_INTERPOLATED_GAP_DAYS // 2
        padded = np.pad(self.temperatures, padding_days, constant_values=np.nan)
        observed_indices = np.flatnonzero(~np.isnan(padded))
        filled = np.interp(np.arange(len(padded)), observed_indices, padded[observed_indices])
        for start, end in find_runs(np.isnan(padded)):
            if end - start > MAX_INTERPOLATED_GAP_DAYS:
                filled[start:end] = np.nan
        return StationRecord(self.first_day - padding_days, filled, self.anomaly_sd)

    def fill_from_neighbor(self, others: Iterable[StationRecord]) -> StationRecord:
        """Fill gaps of up to `MAX_BORROWED_GAP_DAYS` from the most similar of `others`, plus their offset."""
        is_gap = np.zeros(len(self.temperatures), dtype=bool)
        for start, end in find_runs(np.isnan(self.temperatures)):
            is_gap[start:end] = MAX_INTERPOLATED_GAP_DAYS < end - start <= MAX_BORROWED_GAP_DAYS
        filled = self.temperatures
        min_sd = MAX_DIFFERENCE_SD_F
        for other in others if is_gap.any() else ():
            temperatures = other.get_temperatures(self.days)
            differences = self.temperatures - temperatures
            differences = differences[~np.isnan(differences)]
            is_usable = len(differences) >= MIN_SHARED_DAYS and not np.isnan(temperatures[is_gap]).any()
            if is_usable and differences.std() < min_sd:
                min_sd = float(differences.std())
                filled = np.where(is_gap, temperatures + differences.mean(), self.temperatures)
        return StationRecord(self.first_day, filled, self.anomaly_sd)

    def compute_monthly_means(self, first_day: int = -(2**31), end: int = 2**31) -> tuple[FloatArray, int]:
        """Return the mean of each calendar month from `first_day` up to `end`, shape (12,).

        Also returns the number of years of data in the month that has fewest.
        """
        days = self.observed_days
        days = days[(first_day <= days) & (days < end)]
        month = to_month_number(days) % 12
        counts = np.bincount(month, minlength=12)
        return np.bincount(month, self.get_temperatures(days), 12) / counts.clip(1), int(counts.min() // 28)
