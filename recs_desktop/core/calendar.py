"""Calendar arithmetic on day numbers (days since 1970-01-01), the date type of bills and weather."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recs_desktop.core.arrays import FloatArray, IndexArray

DAYS_PER_YEAR = 365.25
SECONDS_PER_HOUR = 3_600
SECONDS_PER_DAY = 86_400


def to_day_number(dates: ArrayLike) -> IndexArray:
    """Convert ISO strings or NumPy dates to day numbers. A month or a year gives its first day."""
    return np.asarray(dates, dtype="datetime64[D]").astype(np.intp)


def format_date(day: float) -> str:
    return str(np.datetime64(int(day), "D"))


def format_dates(days: IndexArray | FloatArray) -> pd.api.extensions.ExtensionArray:
    """Format day numbers as ISO dates. A day that is not finite gives a missing value."""
    indices, distinct_days = pd.factorize(np.where(np.isfinite(days), days, np.nan))
    return pd.array(list(map(format_date, distinct_days)), dtype="str").take(indices, allow_fill=True)


def to_month_number(days: ArrayLike) -> IndexArray:
    """Convert day numbers to months since January 1970, so that January is 0 modulo 12."""
    return np.asarray(days, dtype=np.int64).astype("datetime64[D]").astype("datetime64[M]").astype(np.intp)


def get_month_start(months: ArrayLike) -> IndexArray:
    """Return the day number on which each of `months` (months since January 1970) starts."""
    return to_day_number(np.asarray(months, dtype=np.int64).astype("datetime64[M]"))


def to_year(days: ArrayLike) -> IndexArray:
    return to_month_number(days) // 12 + 1970


def get_month_boundaries(year: int) -> IndexArray:
    """Return the (13,) day numbers on which each month of `year`, and the next year, start."""
    return get_month_start((year - 1970) * 12 + np.arange(13))


def get_year_boundaries(year: int) -> tuple[int, int]:
    """Return the day numbers of 1 January of `year` and of the next year."""
    boundaries = get_month_boundaries(year)
    return int(boundaries[0]), int(boundaries[-1])
