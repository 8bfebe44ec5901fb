"""Suppression of the totals of a month or a day in which only one or two homes use an end use, or are read.

A withheld day would follow from its month less the other days, and a withheld month from the year. So an end
use is withheld on all the days of a month, or in all the months of the year.
"""

from itertools import pairwise

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import get_month_boundaries
from recs_desktop.estimation.seasonal.day_coverage import sum_homes_by_day
from recs_desktop.models.seasonal.reads.aggregation import find_interval_reads
from recs_desktop.reporting.disclosure.suppression import ALL_HOMES_LEVEL, MIN_HOMES, is_small_count
from recs_desktop.reporting.disclosure.suppression_plan import SuppressionPlan
from recs_desktop.schema.bills import Bills


@memoize_on_instance
def find_suppressed_periods(plan: SuppressionPlan, is_daily: bool) -> BoolArray:
    """Return the (months, end uses + 1) mask of the suppressed totals of those months, or of their days.

    The last column is the sum of all end uses.
    """
    masks = plan.contributors.nonzero_masks
    owners: FloatArray = np.column_stack([masks[0], masks[-1].any(axis=1)]).astype(float)
    if not plan.context.run.calibrations or (bills := plan.context.dataset.bills) is None:
        return np.zeros((12, owners.shape[1]), bool)
    boundaries = get_month_boundaries(bills.year)
    zero_bills = bills.select_bills(bills.amount == 0)
    if not is_daily:
        counts = np.array([_find_using_homes(zero_bills, *month) @ owners for month in pairwise(boundaries)])
        return np.tile(_protect_end_uses(plan, counts, np.zeros(owners.shape[1], bool)), (12, 1))
    user_counts = owners.sum(axis=0) - sum_homes_by_day(zero_bills, owners)
    # The modelled part of a day is a smooth function of the weather, so the rest shows the reads.
    reads = bills.select_bills(find_interval_reads(bills) & (bills.amount > 0))
    read_counts = sum_homes_by_day(reads, owners)
    counts = np.where(read_counts > 0, read_counts, user_counts)
    suppressed_months = find_suppressed_periods(plan, False)[0]
    counts_by_month = np.split(counts, boundaries[1:-1] - boundaries[0])
    return np.array([_protect_end_uses(plan, days, suppressed_months) for days in counts_by_month])


def _find_using_homes(zero_bills: Bills, start: int, end: int) -> BoolArray:
    """Return the (homes,) mask of the homes whose `zero_bills` do not cover all the days [`start`, `end`)."""
    zero_days = zero_bills.end.clip(start, end) - zero_bills.start.clip(start, end)
    return zero_bills.sum_by_home(zero_days) < end - start


def _protect_end_uses(plan: SuppressionPlan, counts: FloatArray, initial: BoolArray) -> BoolArray:
    """Return the (end uses + 1,) mask for periods with these home `counts` (periods, end uses + 1).

    The total less the released end uses must cover three homes, so one end use that has them is withheld too.
    """
    is_exposed = is_small_count(counts.astype(np.intp))
    suppressed = initial | is_exposed.any(axis=0)
    if suppressed[-1] or not suppressed.any():
        return suppressed | suppressed[-1]
    is_cover = (counts[is_exposed.any(axis=1), :-1] >= MIN_HOMES).all(axis=0)
    is_cover &= ~is_exposed[:, :-1].any(axis=0)
    is_withheld = suppressed[:-1] | plan.compute_energy_mask("")[ALL_HOMES_LEVEL, : len(is_cover)]
    if not is_cover.any():
        suppressed[-1] = True
    elif not (is_cover & is_withheld).any():
        suppressed[np.flatnonzero(is_cover)[counts[:, :-1].sum(axis=0)[is_cover].argmin()]] = True
    return suppressed | suppressed[-1]
