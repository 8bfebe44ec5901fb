"""The partition of the study year into segments that each lie in one reporting period and at most one bill.

As in EIA's method, a bill that crosses the year's boundary is prorated by days. The annual total in excess of
the bills is assigned to the unbilled days, in proportion to the home's load profile.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.calendar import get_month_boundaries
from recs_desktop.models.seasonal.inputs import MAX_BILL_DAYS, SeasonalData
from recs_desktop.models.seasonal.reads.aggregation import sum_reads_by_month
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.fuel_dataset import FuelDataset


@memoize_on_instance
def _select_study_year_bills(dataset: FuelDataset, by_month: bool) -> Bills:
    """A long bill that crosses the year's boundary is dropped, so its days count as unbilled."""
    assert dataset.bills is not None
    bills = sum_reads_by_month(dataset.bills) if by_month else dataset.bills
    days_in_year = bills.days_in_year
    is_prorated = (days_in_year == bills.days) | (bills.days <= MAX_BILL_DAYS)
    return bills.select_bills((days_in_year > 0) & is_prorated)


@dataclass(frozen=True)
class SegmentGroups:
    """An assignment of each home's segments to groups, such as its bills."""

    indices: IndexArray
    """(homes, segments)"""
    group_count: int

    @cached_property
    def _flat_indices(self) -> IndexArray:
        return (self.indices + self.group_count * np.arange(len(self.indices))[:, None]).ravel()

    @cached_property
    def _indicator(self) -> scipy.sparse.csr_array:
        size = self.indices.size
        entries = np.ones(size, np.float32), (self._flat_indices, np.arange(size))
        return scipy.sparse.csr_array(entries, (len(self.indices) * self.group_count, size))

    def sum_segments(self, values: FloatArray) -> FloatArray:
        """Sum `values` (…, homes, segments) to (…, homes, groups)."""
        if self.group_count == 1:
            return values @ np.ones((values.shape[-1], 1), values.dtype)
        sums = self._indicator @ values.reshape(-1, self.indices.size).T
        return sums.T.reshape(*values.shape[:-1], self.group_count)

    def expand_groups(self, values: FloatArray) -> FloatArray:
        """Give each segment its group's entry of `values` (…, homes, groups)."""
        leading_shape = values.shape[:-2]
        expanded = values.reshape(*leading_shape, -1).take(self._flat_indices, axis=-1)
        return expanded.reshape(*leading_shape, *self.indices.shape)


@dataclass(frozen=True)
class PeriodPartition:
    basis_sums: FloatArray
    """(homes, segments, basis functions): from `WeatherBasis.sum_between`, and 0 in the padding."""
    bills: SegmentGroups
    """The last group is for unbilled days."""
    periods: SegmentGroups
    bill_shares: FloatArray
    """(homes, bills + 1): each bill's share of the annual total. A home's shares sum to 1."""

    @property
    def bill_basis_sums(self) -> FloatArray:
        """(homes, bills + 1, basis functions)"""
        return np.moveaxis(self.bills.sum_segments(np.moveaxis(self.basis_sums, -1, 0)), 0, -1)

    def compute_scale_factors(self, use: FloatArray) -> FloatArray:
        """Return the factors that scale the modelled `use` (draws, homes, segments) to match each bill."""
        use_by_bill = self.bills.sum_segments(use)
        return self.bills.expand_groups(self.bill_shares / np.maximum(use_by_bill, 1e-20) * (use_by_bill > 0))


def build_period_partition(
    seasonal_data: SeasonalData, home_indices: IndexArray, boundaries: IndexArray
) -> PeriodPartition:
    """Partition the year of each home at its bills' dates and at the reporting periods' `boundaries`.

    `boundaries` are day numbers, from the first day of the year to the first day of the next. If the periods
    are whole months, the bills of a home with interval reads are its monthly sums.
    """
    dataset = seasonal_data.dataset
    year_start, year_end = seasonal_data.year_boundaries
    is_monthly = np.isin(boundaries, get_month_boundaries(seasonal_data.bills.year)).all()
    bills = _select_study_year_bills(dataset, bool(is_monthly and seasonal_data.revision.models_reads))
    padded_bills = seasonal_data.pad_bills(home_indices, bills)
    start = padded_bills.start.clip(year_start, year_end)
    end = padded_bills.end.clip(year_start, year_end)
    breakpoints = np.sort(np.hstack([start, end, np.tile(boundaries, (len(home_indices), 1))]))
    breakpoints[:, 1:][np.diff(breakpoints) == 0] = year_end
    breakpoints = np.sort(breakpoints)[:, : (breakpoints < year_end).sum(axis=1).max() + 1]
    segment_starts = breakpoints[:, :-1]

    bill_count = start.shape[1]
    bill_indices = _find_last_not_above(np.where(padded_bills.is_valid, start, year_end + 1), segment_starts)
    is_billed = (bill_indices >= 0) & (segment_starts < np.take_along_axis(end, bill_indices, axis=1))
    amounts = padded_bills.amount * (end - start) / np.maximum(padded_bills.end - padded_bills.start, 1)
    excess = np.fmax(dataset.annual_bills[home_indices] - amounts.sum(axis=1), 0.0)
    has_unbilled_days = (~is_billed & (segment_starts < year_end)).any(axis=1)
    amounts = np.column_stack([amounts, excess * has_unbilled_days])
    # A home with no dated bill in the year, or with no annual total, is treated as unbilled throughout.
    has_no_bills = ~(amounts.any(axis=1) & np.isfinite(dataset.annual_bills[home_indices]))
    is_billed[has_no_bills] = False
    amounts[has_no_bills] = np.arange(bill_count + 1) == bill_count
    return PeriodPartition(
        seasonal_data.basis.sum_between(home_indices[:, None], segment_starts, breakpoints[:, 1:]),
        SegmentGroups(np.where(is_billed, bill_indices, bill_count), bill_count + 1),
        SegmentGroups(np.searchsorted(boundaries[:-1], segment_starts, "right") - 1, len(boundaries) - 1),
        (amounts / amounts.sum(axis=1, keepdims=True)).astype(np.float32),
    )


def _find_last_not_above(sorted_rows: IndexArray, values: IndexArray) -> IndexArray:
    """Return the last column in each of `sorted_rows` that is at most each of that row's `values`, or −1."""
    row_numbers = np.arange(len(values))[:, None]
    offsets = row_numbers * (max(sorted_rows.max(), values.max()) - min(sorted_rows.min(), values.min()) + 1)
    positions = np.searchsorted((sorted_rows + offsets).ravel(), values + offsets, "right")
    return positions - 1 - row_numbers * sorted_rows.shape[1]
