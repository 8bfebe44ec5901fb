"""The monthly sums of interval reads, which Model V treats as bills."""

from dataclasses import replace

import numpy as np

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.calendar import get_month_start, to_month_number
from recs_desktop.schema.bills import Bills

MAX_READ_DAYS = 7
MIN_READ_COUNT = 20
"""A home with fewer short periods has off-cycle bills, not interval reads."""
MAX_BRIDGED_DAYS = 7


def find_interval_reads(bills: Bills, max_days: int = MAX_READ_DAYS) -> BoolArray:
    """Return (bills,): whether each has at most `max_days`, in a home with `MIN_READ_COUNT` such rows."""
    is_short = bills.days <= max_days
    return is_short & (bills.sum_by_home(is_short) >= MIN_READ_COUNT)[bills.home_index]


def sum_reads_by_month(bills: Bills) -> Bills:
    """Return `bills` with each home's successive interval reads in one calendar month merged into one bill.

    A gap of at most `MAX_BRIDGED_DAYS` takes the mean daily use of the merged reads. A longer gap ends the
    bill. The result has no costs.
    """
    is_read = find_interval_reads(bills)
    if not is_read.any():
        return bills
    first_month, last_month = to_month_number([bills.start.min(), bills.start.max()])
    months = np.searchsorted(get_month_start(np.arange(first_month, last_month + 1)), bills.start, "right")
    is_continuation = (
        is_read[1:]
        & is_read[:-1]
        & (np.diff(bills.home_index) == 0)
        & (np.diff(months) == 0)
        & (bills.start[1:] - bills.end[:-1] <= MAX_BRIDGED_DAYS)
    )
    first_rows = np.flatnonzero(np.r_[True, ~is_continuation])
    start = bills.start[first_rows]
    end = np.maximum.reduceat(bills.end, first_rows)
    observed_shares = np.add.reduceat(bills.days, first_rows) / (end - start)
    return replace(
        bills,
        home_index=bills.home_index[first_rows],
        start=start,
        end=end,
        amount=np.add.reduceat(bills.amount, first_rows) / observed_shares,
        is_vacant=np.logical_and.reduceat(bills.is_vacant, first_rows),
        cost=None,
    )
