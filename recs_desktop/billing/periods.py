"""Determining each bill's period, which runs from its start up to, but not including, its end."""

from dataclasses import replace

import numpy as np

from recs_desktop.billing.audit import CleaningAudit
from recs_desktop.billing.bill_rows import (
    BillRows,
    compute_group_statistic,
    encode_days,
    get_next,
    get_previous,
    is_same_as_previous,
    sum_within_runs,
)
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import get_month_start, to_month_number, to_year
from recs_desktop.schema.data_schema import PeriodConvention

DEFAULT_BILL_DAYS = 30
MIN_UNCHAINED_COUNT = 5
MIN_DELIVERY_SPAN_DAYS = 120


def _compute_median_days(rows: BillRows, days: FloatArray) -> FloatArray:
    return np.nan_to_num(compute_group_statistic(rows.series, days, "median"), nan=DEFAULT_BILL_DAYS).round()


def _find_previous_read(rows: BillRows) -> FloatArray:
    """Return the previous read date of each of `rows`, sorted by end; NaN for a series' first read."""
    is_new_date = ~is_same_as_previous(rows.series, rows.end)
    previous_ends = np.where(rows.continues_series, get_previous(rows.end), np.nan)
    # Rows with the same read date all take the value of the first of them.
    return previous_ends[is_new_date][np.cumsum(is_new_date) - 1]


def _is_after_missing_read(rows: BillRows, median_days: FloatArray) -> BoolArray:
    """Mark the bills that seem to follow a missing row, as opposed to covering two periods.

    Such a bill is about twice `median_days` long, but judging by the daily rates of the adjacent bills its
    amount fits `median_days` better.
    """
    rate = np.where(rows.amount > 0, rows.amount / rows.days, np.nan)
    adjacent_rates = [
        np.where(rows.continues_series, get_previous(rate), np.nan),
        np.where(get_next(rows.continues_series), get_next(rate), np.nan),
    ]
    expected_rate = np.sqrt(np.fmin(*adjacent_rates) * np.fmax(*adjacent_rates))
    return (rows.days > 1.7 * median_days) & (rate * np.sqrt(rows.days / median_days) < expected_rate)


def convert_register_readings(rows: BillRows) -> BillRows:
    """Convert cumulative meter readings to amounts.

    Where a reading falls, the meter was replaced, and the amount is NaN.
    """
    rows = rows[~np.isnan(rows.amount)]
    rows = rows[np.lexsort((rows.amount, rows.end, rows.series))]
    rows = rows[~is_same_as_previous(rows.series, rows.end)]
    differences = rows.amount - get_previous(rows.amount)
    return replace(rows, amount=np.where(rows.continues_series & (differences >= 0), differences, np.nan))


def find_daily_rows(series: IndexArray, days: FloatArray) -> BoolArray:
    """Mark the rows of each series whose median interval between distinct dates is one day."""
    order = np.lexsort((days, series))
    steps = np.where(is_same_as_previous(series[order]), days[order] - get_previous(days[order]), 0)
    is_daily = np.empty(len(days), dtype=bool)
    is_daily[order] = (
        compute_group_statistic(series[order], np.where(steps > 0, steps, np.nan), "median") == 1
    )
    return is_daily


def find_unchained_rows(rows: BillRows) -> BoolArray:
    """Mark the sorted `rows` that start a few days after the previous end, if many rows do.

    A missing bill leaves a gap of a whole period, so many shorter gaps indicate a wrong date column.
    """
    is_pair = rows.continues_series & (rows.start > get_previous(rows.start))
    gaps = rows.start - get_previous(rows.end)
    is_unchained = is_pair & (gaps > 0) & (gaps < 0.75 * rows.days)
    return is_unchained & (is_unchained.sum() > max(MIN_UNCHAINED_COUNT, is_pair.sum() / 4))


def find_interleaved_reads(rows: BillRows) -> BillRows:
    """Return the rows with a single date whose series alternates between two monthly cycles of reads.

    Such a series has many pairs of unequal intervals that add up to a month.
    """
    rows = replace(rows, end=np.fmax(rows.start, rows.end))[np.isnan(rows.days)]
    rows = rows[np.lexsort((rows.end, rows.series))]
    rows = rows[~is_same_as_previous(rows.series, rows.end)]
    steps = np.where(rows.continues_series, rows.end - get_previous(rows.end), np.nan)
    is_pair = (np.abs(steps + get_previous(steps) - DEFAULT_BILL_DAYS) <= 5) & (
        np.abs(steps - get_previous(steps)) > 4
    )
    min_pair_counts = np.maximum(3, sum_within_runs(rows.continues_series, np.ones(len(rows))) / 4)
    return rows[is_pair & (sum_within_runs(rows.continues_series, is_pair) >= min_pair_counts)]


def infer_ends(rows: BillRows) -> BillRows:
    """End each bill at the next start. The last bill of a series takes the series' median length."""
    # With time reversed, the next start becomes the previous read.
    mirrored = replace(rows, start=-rows.end, end=-rows.start)
    mirrored = mirrored[np.lexsort((mirrored.end, mirrored.series))]
    days = mirrored.end - _find_previous_read(mirrored)
    days = np.where(np.isnan(days), _compute_median_days(mirrored, days), days)
    return replace(mirrored, start=-mirrored.end, end=days - mirrored.end)


def _fill_starts_from_previous_read(rows: BillRows) -> tuple[BillRows, BoolArray]:
    """Return `rows` sorted by end with missing starts filled in, and a mask of those that lacked one.

    The first read of a series still has no start.
    """
    rows = rows[np.lexsort((rows.amount, rows.end, rows.series))]
    is_start_missing = np.isnan(rows.start)
    start = np.where(is_start_missing, _find_previous_read(rows), rows.start)
    return replace(rows, start=start), is_start_missing


def infer_starts(rows: BillRows, audit: CleaningAudit) -> BillRows:
    """Start each bill that has only a read date at the previous read.

    A first bill, or one after a missing read, takes the median length. A first read with no amount is
    dropped.
    """
    rows, is_start_missing = _fill_starts_from_previous_read(rows)
    is_first = np.isnan(rows.start)
    median_days = _compute_median_days(rows, rows.days)
    is_after_missing = is_start_missing & _is_after_missing_read(rows, median_days)
    is_opening_read = is_first & ~(np.abs(rows.amount) > 0)
    audit.count_rows("from_reads", is_start_missing & ~is_first)
    audit.count_rows("first_read", is_first & ~is_opening_read)
    audit.count_rows("lost_read", is_after_missing)
    start = np.where(is_first | is_after_missing, rows.end - median_days, rows.start)
    return replace(rows, start=start)[~is_opening_read]


def infer_delivery_starts(rows: BillRows, audit: CleaningAudit) -> BillRows:
    """Start each delivery's period at the previous delivery, whose use it replaces.

    A home's first delivery therefore only marks the start. If its deliveries span fewer than
    `MIN_DELIVERY_SPAN_DAYS`, their sum is taken as the use in their calendar year instead.
    """
    rows, _ = _fill_starts_from_previous_read(rows)
    is_duplicate = is_same_as_previous(rows.series, rows.end, rows.amount)
    rows = audit.exclude_rows("duplicate", rows, is_duplicate)
    is_first = np.isnan(rows.start)
    span_days = sum_within_runs(rows.continues_series, np.nan_to_num(rows.days))
    is_short_record = (sum_within_runs(rows.continues_series, is_first) > 0) & (
        span_days < MIN_DELIVERY_SPAN_DAYS
    )
    january = (to_year(compute_group_statistic(rows.series, rows.end, "median")) - 1970) * 12
    start, end = np.where(is_short_record, get_month_start([january, january + 12]), [rows.start, rows.end])
    rows = replace(rows, start=start, end=end).merge_rows(rows.continues_series & is_short_record)
    return audit.exclude_rows("first_delivery", rows, np.isnan(rows.start))


def _detect_inclusive_ends(rows: BillRows) -> BoolArray:
    """Mark the rows of each series in which most bills start the day after the previous one ends.

    This is decided for each series, because utilities differ.
    """
    starts, ends = (encode_days(rows.series, days) for days in (rows.start, rows.end))
    is_on_an_end = np.isin(starts, ends) & (rows.days > 0)
    is_after_an_end = np.isin(starts - 1, ends)
    votes = (is_after_an_end & ~(is_on_an_end & (rows.days == 1))).astype(int) - is_on_an_end
    if not votes.any():
        is_month_start = [
            days == get_month_start(to_month_number(np.nan_to_num(days)))
            for days in (rows.start, rows.end + 1)
        ]
        return np.full(len(rows), np.logical_and(*is_month_start).mean() > 0.5)
    series_votes = sum_within_runs(rows.continues_series, votes)
    # A single day's gap between two bills does not outweigh the rest of the file.
    return series_votes + 1.5 * np.sign(votes.sum()) > 0


def make_ends_exclusive(rows: BillRows, period: PeriodConvention, audit: CleaningAudit) -> BillRows:
    """Convert the dates of sorted `rows` from the convention `period`, which is inferred if empty."""
    if period == "after-start":
        return replace(rows, start=rows.start + 1, end=rows.end + 1)
    is_inclusive = np.full(len(rows), period == "through-end") if period else _detect_inclusive_ends(rows)
    is_inclusive &= ~np.isnan(rows.start)
    audit.count_rows("inclusive", is_inclusive)
    return replace(rows, end=rows.end + is_inclusive)
