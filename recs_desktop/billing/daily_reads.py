"""Cleaning steps for one-day rows: days of 0, catch-up reads, and bills that cover the same days.

Every function takes sorted rows and returns them sorted.
"""

from dataclasses import replace

import numpy as np

from recs_desktop.billing.audit import CleaningAudit
from recs_desktop.billing.bill_rows import (
    BillRows,
    encode_days,
    get_next,
    get_previous,
    is_same_as_previous,
    sum_within_runs,
)
from recs_desktop.billing.deduplication import has_previous_period
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.schema.weather import Weather

ADJACENT_ROW_COUNT = 5
MIN_CATCH_UP_RATIO = 2.5
"""A read that is a smaller multiple of the adjacent days' use may be an ordinary day of high use."""
CATCH_UP_SHARE = 0.6
"""A catch-up read includes at least this share of the expected use of the missing days."""
STANDBY_RATIO = 0.25
"""A home that uses less than this share of its mean is taken to be unoccupied."""
MIN_SHUTDOWN_COUNT, MIN_SHUTDOWN_SHARE = 4, 1 / 3
"""With this many runs of 0, over this share of its days, a home is taken to be a second home."""
HEATING_TEMPERATURE_F = 50.0
MIN_COLD_ZERO_DAYS = 3
MIN_SUPERSEDING_SHARE = 0.9
MAX_RATE_RATIO = 1.5


def _compute_adjacent_rate(rows: BillRows, indices: IndexArray, direction: int) -> FloatArray:
    """Return the mean daily use in the few rows before (`direction` −1) or after (+1) each of `indices`.

    Only rows of the same series count. The result is NaN where there is none.
    """
    adjacent = indices[:, None] + direction * np.arange(1, ADJACENT_ROW_COUNT + 1)
    clipped = adjacent.clip(0, len(rows) - 1)
    is_valid = (adjacent == clipped) & (rows.series[clipped] == rows.series[indices, None])
    days = (is_valid * (rows.end[clipped] - rows.start[clipped])).sum(axis=1)
    return (is_valid * rows.amount[clipped]).sum(axis=1) / np.where(days > 0, days, np.nan)


def _find_shutdowns(rows: BillRows, is_zero: BoolArray) -> BoolArray:
    """Mark the runs of `is_zero` in which the supply seems to be switched off, rather than unmetered.

    Such a run lies between days of standby use, or is one of many in its home.
    """
    continues_run = is_zero & get_previous(is_zero) & rows.continues_series
    first_indices = np.flatnonzero(is_zero & ~continues_run)
    last_indices = np.flatnonzero(is_zero & ~get_next(continues_run))
    series = rows.series[first_indices]
    days = np.bincount(rows.series, rows.days)[series]
    zero_days = np.bincount(rows.series, is_zero)[series]
    mean_rates = np.bincount(rows.series, rows.amount)[series] / (days - zero_days).clip(1)

    before = _compute_adjacent_rate(rows, first_indices, -1)
    after = _compute_adjacent_rate(rows, last_indices, 1)
    adjoins_standby = np.fmax(before, after) < STANDBY_RATIO * mean_rates
    is_recurrent = (np.bincount(series)[series] >= MIN_SHUTDOWN_COUNT) & (
        zero_days > MIN_SHUTDOWN_SHARE * days
    )
    is_shutdown = np.zeros(len(rows), dtype=bool)
    is_shutdown[is_zero] = np.repeat(adjoins_standby | is_recurrent, last_indices - first_indices + 1)
    return is_shutdown


def resolve_zero_electricity(rows: BillRows, is_exporting: BoolArray, audit: CleaningAudit) -> BillRows:
    """Drop the days of 0 on which the meter failed, and mark those of a shutdown as vacant.

    A home uses some electricity even while its residents are away. A day of 0 is real if the row is marked
    vacant, if `is_exporting`, or if the supply seems to be switched off.
    """
    is_zero = (rows.amount == 0) & (rows.days == 1) & ~rows.vacant & ~is_exporting
    if not is_zero.any():
        return rows
    is_shutdown = _find_shutdowns(rows, is_zero)
    rows = replace(rows, vacant=rows.vacant | is_shutdown)
    return audit.exclude_rows("zero_day", rows, is_zero & ~is_shutdown)


def drop_cold_zero_days(rows: BillRows, weather: Weather | None, audit: CleaningAudit) -> BillRows:
    """Drop runs of cold days of 0 in homes that heat with the fuel. In mild weather, 0 is a real use."""
    is_day = (rows.days == 1) & ~rows.vacant
    if weather is None or not (is_day & (rows.amount == 0)).any():
        return rows
    day_indices = rows.start.astype(np.intp) - weather.first_day
    is_cold = weather.temperatures[weather.station_by_home[rows.home], day_indices] < HEATING_TEMPERATURE_F
    cold_mean, mild_mean = (
        np.bincount(rows.home, mask * rows.amount) / np.bincount(rows.home, mask).clip(1)
        for mask in (is_day & is_cold, is_day & ~is_cold)
    )
    is_suspect = is_day & is_cold & (rows.amount == 0) & (cold_mean > 2 * mild_mean)[rows.home]
    run_lengths = sum_within_runs(is_suspect & get_previous(is_suspect) & rows.is_contiguous, is_suspect)
    return audit.exclude_rows("zero_day", rows, is_suspect & (run_lengths >= MIN_COLD_ZERO_DAYS))


def extend_catch_up_reads(rows: BillRows, audit: CleaningAudit) -> BillRows:
    """Extend over the preceding gap each one-day read that evidently includes the use of the gap's days."""
    gaps = rows.start - get_previous(rows.end)
    indices = np.flatnonzero(rows.continues_series & (gaps > 0) & (rows.days == 1))
    expected = np.fmax(_compute_adjacent_rate(rows, indices, -1), _compute_adjacent_rate(rows, indices, 1))
    min_ratios = (1 + CATCH_UP_SHARE * gaps[indices]).clip(MIN_CATCH_UP_RATIO)
    is_catch_up = np.zeros(len(rows), dtype=bool)
    is_catch_up[indices] = (expected > 0) & (rows.amount[indices] > min_ratios * expected)
    return replace(rows, start=rows.start - audit.count_rows("catch_up", is_catch_up) * gaps)


def resolve_bills_with_reads(rows: BillRows, audit: CleaningAudit) -> BillRows:
    """Where a meter has both a bill and daily reads of the same energy, keep only one of them.

    The reads are kept if they cover nearly all of the bill's days. If their daily rate differs much from the
    bill's, they may be of another meter, and both are left for the checks of overlaps.
    """
    is_day = rows.days == 1
    bill_indices = np.flatnonzero(rows.days > 1)
    if not (len(bill_indices) and is_day.any()):
        return rows
    day_keys = encode_days(rows.series, rows.start)[is_day]
    bills = rows[bill_indices]
    first = np.searchsorted(day_keys, encode_days(bills.series, bills.start))
    last = np.searchsorted(day_keys, encode_days(bills.series, bills.end))
    cumulative = np.append(0, np.cumsum(rows.amount[is_day]))
    cumulative_days = np.append(0, np.cumsum(~is_same_as_previous(day_keys)))
    read_days = cumulative_days[last] - cumulative_days[first]
    read_rates = (cumulative[last] - cumulative[first]) / read_days.clip(1)
    # A period has a row for each tariff.
    bill_rates = sum_within_runs(has_previous_period(bills), bills.amount) / bills.days
    agrees = (read_rates <= MAX_RATE_RATIO * bill_rates) & (bill_rates <= MAX_RATE_RATIO * read_rates)
    agrees &= read_days > 0
    is_covered = read_days >= MIN_SUPERSEDING_SHARE * bills.days

    is_dropped = np.zeros(len(rows), dtype=bool)
    is_dropped[bill_indices] = agrees & is_covered
    starts, ends = (np.bincount(edge, agrees & ~is_covered, len(day_keys) + 1) for edge in (first, last))
    is_dropped[is_day] = np.cumsum(starts - ends)[:-1] > 0
    return audit.exclude_rows("subtotal", rows, is_dropped)
