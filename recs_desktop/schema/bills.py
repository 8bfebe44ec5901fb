"""The validated, dated bills of one fuel, for all homes."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import get_year_boundaries
from recs_desktop.core.record import Record


class EnergyEntry(Record, frozen=True):
    amount: float
    """Unweighted, in the fuel's unit. Negative for energy that is excluded."""
    home_count: int
    """The number of homes, or of unmatched IDs, that contribute to `amount`."""


@dataclass(frozen=True, eq=False)
class Bills:
    """One row per bill, sorted by home and then by date. A home's bills never overlap, but may have gaps.

    Bills outside the study year are retained. A home with only an annual total has one bill that spans the
    year, and a sequence of fuel deliveries is one long bill. A home with no bill, or that does not use the
    fuel, has no row.
    """

    home_count: int
    """The number of homes in the dataset, including those with no bill."""
    year: int
    """The calendar year that totals are for. A home's bills may all lie in other years."""
    home_index: IndexArray
    """(bills,): the index of each bill's home in the dataset."""
    start: IndexArray
    """(bills,): the first day, as days since 1970-01-01."""
    end: IndexArray
    """(bills,): the day after the last day, always later than `start`."""
    amount: FloatArray
    """(bills,): the energy used, in the fuel's unit; finite and not negative."""
    is_vacant: BoolArray
    """(bills,): the home was vacant, so the amount counts in totals but says nothing of occupied use."""
    cost: FloatArray | None = None
    """(bills,): NaN where a bill has no cost."""
    change_days: FloatArray | None = None
    """(homes,): the day of each home's change, such as a retrofit; NaN for a home with none."""
    cleaning_counts: dict[str, int] = field(default_factory=dict)
    """The number of times that each cleaning step was applied to the file, by the step's key."""
    energy: dict[str, EnergyEntry] = field(default_factory=dict)
    """The reconciliation of the file's energy with the study year's, by the key of each line."""
    is_exporter: BoolArray | None = None
    """(homes,): the home has daily exports, so its daily amounts depend on sunshine. None if none has."""

    def __len__(self) -> int:
        return len(self.home_index)

    @property
    def days(self) -> IndexArray:
        """(bills,): the length of each bill in days."""
        return self.end - self.start

    @cached_property
    def offsets(self) -> IndexArray:
        """(homes + 1,): the bills of home i are the rows from offsets[i] up to offsets[i + 1]."""
        return np.searchsorted(self.home_index, np.arange(self.home_count + 1))

    @property
    def bill_counts(self) -> IndexArray:
        """(homes,): the number of bills of each home."""
        return np.diff(self.offsets)

    @property
    def days_in_year(self) -> IndexArray:
        """(bills,): the number of each bill's days that lie in the study year."""
        year_start, year_end = get_year_boundaries(self.year)
        return self.end.clip(year_start, year_end) - self.start.clip(year_start, year_end)

    def sum_by_home(self, values: FloatArray | IndexArray | BoolArray) -> FloatArray:
        """Sum `values` (bills,) over each home's bills, giving shape (homes,)."""
        return np.bincount(self.home_index, values, self.home_count).astype(float)

    def select_bills(self, keep_mask: BoolArray) -> Bills:
        """Return the bills in `keep_mask`, with the same set of homes."""
        return replace(
            self,
            home_index=self.home_index[keep_mask],
            start=self.start[keep_mask],
            end=self.end[keep_mask],
            amount=self.amount[keep_mask],
            is_vacant=self.is_vacant[keep_mask],
            cost=None if self.cost is None else self.cost[keep_mask],
        )

    @property
    def fingerprint_arrays(self) -> tuple[np.ndarray, ...]:
        """The arrays on which results depend, for `FuelDataset.fingerprint`."""
        optional = (
            values for values in (self.cost, self.change_days, self.is_exporter) if values is not None
        )
        return (
            np.array([self.year]),
            self.home_index,
            self.start,
            self.end,
            self.amount,
            self.is_vacant,
            *optional,
        )
