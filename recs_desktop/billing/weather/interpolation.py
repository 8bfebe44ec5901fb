"""Daily temperatures from monthly means or from an incomplete daily record."""

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import DAYS_PER_YEAR, get_month_start

DAILY_ANOMALY_SD_F = 6.0
"""The approximate sd of daily temperatures about a curve through monthly means, in the United States."""


def find_runs(mask: BoolArray) -> IndexArray:
    """Return the start index and exclusive end index of each run of True in `mask`, shape (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _interpolate_consecutive_months(edges: IndexArray, means: FloatArray) -> FloatArray:
    lengths = np.diff(edges)
    days = np.arange(edges[0], edges[-1])
    midpoints = edges[:-1] + (lengths - 1) / 2
    knot_values = means.copy()
    # Each iteration at least halves the error in the curve's monthly means.
    for _ in range(32):
        daily = np.interp(days, midpoints, knot_values)
        knot_values += means - np.add.reduceat(daily, edges[:-1] - edges[0]) / lengths
    return daily


def interpolate_monthly_means(first_month: int, means: FloatArray) -> FloatArray:
    """Return daily values that preserve each month's mean and are linear between the months' midpoints.

    `means` has shape (months,) and starts at `first_month`, counted from January 1970. The days of a month
    whose mean is NaN are NaN.
    """
    edges = get_month_start(first_month + np.arange(len(means) + 1))
    edges -= edges[0]
    daily = np.full(edges[-1], np.nan)
    for start, end in find_runs(~np.isnan(means)):
        daily[edges[start] : edges[end]] = _interpolate_consecutive_months(
            edges[start : end + 1], means[start:end]
        )
    return daily


def build_harmonic_basis(days: IndexArray) -> FloatArray:
    """Return a constant and the annual and semiannual harmonics at `days`, shape (days, 5)."""
    angles = 2 * np.pi * days[:, None] / DAYS_PER_YEAR * [1, 2]
    return np.column_stack([np.ones(len(days)), np.cos(angles), np.sin(angles)])


def predict_climatology(observed_days: IndexArray, temperatures: FloatArray, days: IndexArray) -> FloatArray:
    """Predict the temperatures on `days` from a least-squares harmonic fit to the observed ones."""
    return build_harmonic_basis(days) @ np.linalg.lstsq(build_harmonic_basis(observed_days), temperatures)[0]
