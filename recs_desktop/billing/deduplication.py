"""Resolving duplicates, credits, overlaps and estimated reads, so that no two bills of a series overlap.

A series is one time sequence of bills: those of a tariff, a meter or a home, depending on the cleaning stage.
Every function takes sorted rows. Those that return rows keep them sorted, and record changes in the audit.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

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
from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.schema.data_schema import OverlapPolicy

MAX_DATE_ERROR_DAYS = 2
"""An overlap of up to this many days is treated as an error in a date, not as energy billed twice."""
MAX_CORRECTED_BILLS = 12
SIMILAR_RATIO = 0.05
"""Amounts for one period that differ by less than this share may be versions of one bill."""


def has_previous_period(rows: BillRows) -> BoolArray:
    """Return whether each row has the same series, start and end as the previous row."""
    return is_same_as_previous(rows.series, rows.start, rows.end)


def _count_distinct_amounts(rows: BillRows) -> FloatArray:
    """Return the number of distinct positive amounts of each period in its first row; NaN in the others."""
    is_same_period = has_previous_period(rows)
    is_distinct = (rows.amount > 0) & ~rows.estimated & ~(is_same_period & is_same_as_previous(rows.amount))
    return np.where(is_same_period, np.nan, sum_within_runs(is_same_period, is_distinct))


def _count_expected_rows(rows: BillRows) -> FloatArray:
    """Return the median number of distinct amounts in the seven periods around each row; at least 1."""
    counts = _count_distinct_amounts(rows)
    is_first = ~np.isnan(counts)
    medians = pd.Series(counts[is_first]).rolling(7, min_periods=1, center=True).median().to_numpy()
    return medians.clip(1)[np.cumsum(is_first) - 1]


def drop_duplicates(rows: BillRows, audit: CleaningAudit, labels: np.ndarray | None = None) -> BillRows:
    """Drop repeated bills, and each pair of a bill and the credit that cancels it.

    `labels` has a key of the columns with no role for each row of the file. A duplicate that differs from the
    original in that key, or in its cost, is recorded as "doubtful_duplicate".
    """
    is_same_period = has_previous_period(rows)
    if not is_same_period.any():
        return rows
    rows = rows[np.lexsort((-rows.amount, np.abs(rows.amount), np.cumsum(~is_same_period)))]
    is_same_magnitude = is_same_period & is_same_as_previous(np.abs(rows.amount))
    balance = sum_within_runs(is_same_magnitude, np.sign(rows.amount))
    has_credit = sum_within_runs(is_same_magnitude, rows.amount < 0) > 0
    # Charges are sorted before credits, so the first row of a magnitude is a charge if there is any.
    is_retained = np.where(balance < 0, ~get_next(is_same_magnitude), ~is_same_magnitude)
    is_retained &= ~(has_credit & (balance == 0))
    is_cancelled = ~is_retained & has_credit & (sum_within_runs(is_same_magnitude, rows.amount > 0) > 0)
    # Two meters may show the same amount by chance.
    has_extra_rows = sum_within_runs(is_same_period, np.ones(len(rows))) > _count_expected_rows(rows)
    is_duplicate = ~is_retained & ~is_cancelled & has_extra_rows
    is_doubtful = is_duplicate & (np.abs(rows.cost - get_previous(rows.cost)) > 0)
    if labels is not None:
        is_doubtful |= is_duplicate & ~is_same_as_previous(labels[rows.origin % len(labels)])
    audit.exclude_rows("cancelled", rows, is_cancelled)
    audit.exclude_rows("doubtful_duplicate", rows, is_doubtful)
    audit.exclude_rows("duplicate", rows, is_duplicate & ~is_doubtful)
    return rows[~(is_cancelled | is_duplicate)]


def _find_separate_meters(rows: BillRows) -> BoolArray:
    """Mark the rows of each series that has several amounts for most periods.

    A series is not marked if those amounts resemble versions of one bill, or a total and its parts.
    """
    is_same_period = has_previous_period(rows)
    amounts = rows.amount
    period = np.cumsum(~is_same_period)
    smallest, largest = (compute_group_statistic(period, amounts, name) for name in ("min", "max"))
    row_counts = sum_within_runs(is_same_period, np.ones(len(rows)))
    has_total = (row_counts > 2) & np.isclose(
        sum_within_runs(is_same_period, amounts), 2 * largest, rtol=0.002
    )
    is_suspect = np.where(
        is_same_period, has_total | np.isclose(smallest, largest, rtol=SIMILAR_RATIO), np.nan
    )
    counts = _count_distinct_amounts(rows)
    has_several = compute_group_statistic(rows.series, counts, "median") >= 2
    has_several &= sum_within_runs(rows.continues_series, counts > 1) > 1
    return has_several & (compute_group_statistic(rows.series, is_suspect, "mean") < 0.75)


def merge_same_periods(rows: BillRows, policy: OverlapPolicy, audit: CleaningAudit) -> BillRows:
    """Merge each period's rows into one: the sum of separate meters, or the mean of versions of a bill."""
    if not has_previous_period(rows).any():
        return rows
    has_actual = sum_within_runs(has_previous_period(rows), ~rows.estimated & (rows.amount >= 0)) > 0
    if policy != "add":
        rows = audit.exclude_rows(
            "estimated", rows, rows.estimated & has_actual & ~_find_separate_meters(rows)
        )
    is_same_period = has_previous_period(rows)
    is_charge = rows.amount > 0
    charge_counts = sum_within_runs(is_same_period, is_charge)
    is_added = np.full(len(rows), policy == "add") if policy else _find_separate_meters(rows)
    audit.count_rows("correction", (rows.amount < 0) & (charge_counts > 0))
    audit.count_rows("meters", is_same_period & (charge_counts > 1) & is_added)
    factors = np.where(is_charge & ~is_added, 1 / charge_counts.clip(1), 1)
    return audit.rescale_rows("conflict", rows, factors).merge_rows(is_same_period)


def find_latest_end(rows: BillRows) -> FloatArray:
    """Return the latest end among the earlier bills of each row's series; −inf for its first bill."""
    latest = get_previous(np.maximum.accumulate(encode_days(rows.series, rows.end)))
    return np.where(rows.continues_series, latest - encode_days(rows.series, np.zeros(len(rows))), -np.inf)


def resolve_overlaps(rows: BillRows, audit: CleaningAudit) -> BillRows:
    """Drop or merge the bills that lie inside another, and trim those that overlap the previous one."""
    if not (rows.start < find_latest_end(rows)).any() and rows.days.all():
        return rows
    # A row that is the sum of others, such as a year's total above its months, is replaced by them.
    is_inside = rows.end <= find_latest_end(rows)
    is_sum = np.isclose(sum_within_runs(is_inside, rows.amount), 2 * rows.amount, rtol=0.01)
    rows = audit.exclude_rows(
        "subtotal", rows, is_sum & get_next(is_inside) & ~is_inside & (rows.amount != 0)
    )

    is_inside = rows.end <= find_latest_end(rows)
    audit.count_rows("correction", is_inside & (rows.amount < 0))
    audit.count_rows("no_days", is_inside & (rows.days == 0) & (rows.amount >= 0))
    rows = audit.exclude_rows("covered", rows, is_inside & (rows.amount >= 0) & (rows.days > 0))
    rows = rows.merge_rows(rows.end <= find_latest_end(rows))
    rows = audit.exclude_rows("stray", rows, rows.days == 0)

    shared_days = (find_latest_end(rows) - rows.start).clip(0)
    is_billed_twice = (shared_days > MAX_DATE_ERROR_DAYS) & (rows.amount > 0)
    audit.count_rows("overlap", (shared_days > 0) & ~is_billed_twice)
    trimmed = audit.rescale_rows("overlap", rows, 1 - is_billed_twice * shared_days / rows.days)
    return replace(trimmed, start=rows.start + shared_days)


def merge_estimated_reads(rows: BillRows, audit: CleaningAudit) -> BillRows:
    """Merge each estimated read with the next actual read, which compensates for its error."""
    return rows.merge_rows(audit.count_rows("estimated", rows.is_contiguous & get_previous(rows.estimated)))


def merge_credits(rows: BillRows, audit: CleaningAudit) -> BillRows:
    """Merge each negative bill with the bills that it refunds, until their sum is not negative."""
    audit.count_rows("correction", rows.amount < 0)
    for _ in range(MAX_CORRECTED_BILLS):
        is_credit = rows.amount < 0
        joins_previous = rows.is_contiguous & (is_credit | get_previous(is_credit & ~rows.is_contiguous))
        if not joins_previous.any():
            break
        rows = rows.merge_rows(joins_previous)
    return audit.exclude_rows("stray", rows, rows.amount < 0)
