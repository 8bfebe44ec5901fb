"""Summing interval reads, and differencing register readings, to days.

The functions take `BillRows` whose dates are local times in seconds since 1970.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recs_desktop.billing.bill_rows import (
    BillRows,
    compute_group_statistic,
    get_next,
    get_previous,
    is_same_as_previous,
    sum_within_runs,
)
from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.calendar import SECONDS_PER_DAY, SECONDS_PER_HOUR, to_month_number

LATEST_CLOCK_CHANGE_SECONDS = 4 * SECONDS_PER_HOUR


@dataclass(frozen=True, eq=False)
class DailySums:
    rows: BillRows
    """A row for each series and day, with dates in days."""
    coverage: FloatArray
    """The share of the day that has reads."""
    hours_per_read: FloatArray


def _is_possible_clock_change(days: FloatArray) -> BoolArray:
    """Return whether each day is a Sunday in a month in which some daylight saving time starts or ends."""
    return (days % 7 == 3) & np.isin(to_month_number(days) % 12 + 1, (3, 4, 9, 10, 11))


def adjust_repeated_hour(rows: BillRows) -> BillRows:
    """Shift by half a second the second set of reads of the hour that repeats when clocks go back.

    They then count as neither duplicates nor conflicts. `rows` are sorted.
    """
    is_same_time = is_same_as_previous(rows.series, rows.start)
    if not is_same_time.any():
        return rows
    indices = np.flatnonzero(rows.start % SECONDS_PER_DAY < LATEST_CLOCK_CHANGE_SECONDS)
    indices = indices[_is_possible_clock_change(rows.start[indices] // SECONDS_PER_DAY)]
    counts = sum_within_runs(is_same_time, np.ones(len(rows)))
    usual_counts = compute_group_statistic(rows.series, counts, "median")[indices]
    ranks = indices - np.maximum.accumulate(np.where(is_same_time[indices], 0, indices))
    timestamps = rows.start.copy()
    timestamps[indices] += ((counts[indices] == 2 * usual_counts) & (ranks >= usual_counts)) / 2
    return replace(rows, start=timestamps, end=timestamps).sort_rows()


def sum_to_days(rows: BillRows) -> DailySums:
    """Sum the sorted `rows`, which have one series for each meter and no blank amounts."""
    days = np.floor(rows.start / SECONDS_PER_DAY)
    seconds = rows.start - days * SECONDS_PER_DAY
    is_same_day = is_same_as_previous(rows.series, days)
    day_indices = np.cumsum(~is_same_day) - 1
    steps = np.where(is_same_day, rows.start - get_previous(rows.start), 0)
    read_counts = np.bincount(day_indices, ~is_same_day | (steps >= 1))
    median_steps = pd.Series(np.where(steps >= 1, steps, np.nan)).groupby(day_indices).median().to_numpy()
    # Loggers' clocks drift by seconds.
    median_steps = np.where(median_steps > 60, (median_steps / 60).round() * 60, median_steps)

    daily = replace(rows, start=days, end=days + 1).merge_rows(is_same_day)
    is_regular = median_steps <= SECONDS_PER_HOUR
    usual_counts = compute_group_statistic(daily.series, read_counts, "median")
    read_seconds = np.where(is_regular, median_steps, SECONDS_PER_DAY / np.maximum(usual_counts, read_counts))
    coverage = (read_counts * read_seconds / SECONDS_PER_DAY).clip(max=1)
    skips_early_hour = (
        np.bincount(day_indices, (seconds <= LATEST_CLOCK_CHANGE_SECONDS) & (steps > SECONDS_PER_HOUR)) > 0
    )
    # Numbered periods do not skip an hour on the day when clocks go forward, but end an hour early.
    ends_early = seconds[~get_next(is_same_day)] < 23 * SECONDS_PER_HOUR
    is_short_day = _is_possible_clock_change(daily.start) & (skips_early_hour | ends_early)
    coverage[is_short_day & np.isclose(coverage, 23 / 24)] = 1
    return DailySums(daily, coverage, read_seconds / SECONDS_PER_HOUR)


def difference_registers(rows: BillRows) -> BillRows:
    """Convert sorted cumulative readings to amounts between midnights, with dates in days.

    The register is interpolated at each midnight that is nearest to a reading, so a gap of several days gives
    one longer period. A period in which the register falls has a NaN amount.
    """
    rows = rows[~is_same_as_previous(rows.series, rows.start)]
    is_inner = rows.continues_series & get_next(rows.continues_series)
    previous, following = get_previous(rows.amount), get_next(rows.amount)
    is_glitch = is_inner & (previous <= following) & ((rows.amount < previous) | (rows.amount > following))
    is_dropout = (rows.amount == 0) & rows.continues_series
    rows = rows[~(is_glitch | is_dropout)]
    differences = np.where(rows.continues_series, rows.amount - get_previous(rows.amount), 0)
    days = (rows.start / SECONDS_PER_DAY).round()
    first_times = compute_group_statistic(rows.series, rows.start, "min")
    last_times = compute_group_statistic(rows.series, rows.start, "max")
    midnights = (days * SECONDS_PER_DAY).clip(first_times, last_times)
    is_edge = ~is_same_as_previous(rows.series, days) & (
        np.abs(midnights - days * SECONDS_PER_DAY) <= SECONDS_PER_HOUR
    )

    shifts = rows.series * 1e10
    totals, fall_counts = (
        np.interp((shifts + midnights)[is_edge], shifts + rows.start, np.cumsum(values))
        for values in (differences.clip(0), differences < 0)
    )
    amounts = np.where(fall_counts > get_previous(fall_counts), np.nan, totals - get_previous(totals))
    edges = rows[is_edge]
    periods = replace(edges, start=get_previous(days[is_edge]), end=days[is_edge], amount=amounts.round(6))
    return periods[edges.continues_series]
