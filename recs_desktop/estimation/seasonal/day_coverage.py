"""Which homes have a daily read or a longer bill on each day of the study year."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import get_year_boundaries
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.models.seasonal.reads.aggregation import find_interval_reads
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.fuel_dataset import FuelDataset


def sum_homes_by_day(bills: Bills, home_values: FloatArray) -> FloatArray:
    """Sum `home_values` (homes, columns) over the homes with a bill on each day of the study year.

    The result is (days, columns).
    """
    first_day, end_day = get_year_boundaries(bills.year)
    shape = (end_day - first_day + 1, bills.home_count)

    def sum_by_day(days: IndexArray) -> FloatArray:
        indices = (days.clip(first_day, end_day) - first_day, bills.home_index)
        return scipy.sparse.csr_array((np.ones(len(bills)), indices), shape) @ home_values

    return (sum_by_day(bills.start) - sum_by_day(bills.end)).cumsum(axis=0)[:-1]


def find_weighted_users(dataset: FuelDataset) -> BoolArray:
    """Return the (homes,) mask of the homes that contribute to the totals."""
    return is_fuel_user(dataset.home_statuses) & (dataset.design.weights > 0)


@dataclass(frozen=True, eq=False)
class DayCoverage:
    """Each array is (days of the study year,). Shares are of the users of the fuel, and are unweighted."""

    read_counts: IndexArray
    """The number of homes with a read of that day alone."""
    read_shares: FloatArray
    billed_shares: FloatArray
    """The share of homes with a bill of any length."""


@memoize_on_instance
def compute_day_coverage(dataset: FuelDataset) -> DayCoverage:
    bills = dataset.bills
    assert bills is not None
    users = find_weighted_users(dataset).astype(float)[:, None]
    read_counts = sum_homes_by_day(bills.select_bills(find_interval_reads(bills, max_days=1)), users)[:, 0]
    billed_counts = sum_homes_by_day(bills, users)[:, 0]
    return DayCoverage(read_counts.astype(np.intp), read_counts / users.sum(), billed_counts / users.sum())


def compute_read_share(dataset: FuelDataset) -> float:
    """Return the share of the billed days of the study year that have a daily read."""
    if dataset.bills is None:
        return 0.0
    coverage = compute_day_coverage(dataset)
    return float(coverage.read_shares.sum()) / max(float(coverage.billed_shares.sum()), 1e-300)
