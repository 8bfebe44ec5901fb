"""Statistics that compare one fuel's bills with its estimates, shared by the detectors of data errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recs_desktop.billing.cleaning import is_delivered
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, sample_indices
from recs_desktop.engineering.fuels import uses_built_in_estimates
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.validation.corrections import (
    find_confirmations,
    find_confirmed_homes,
    select_corrected_homes,
)

MAX_SAMPLE_SIZE = 20_000
"""Medians and regressions use at most this many homes, which bounds their cost in a large file."""


def draw_subsample[Values: (FloatArray, IndexArray)](
    values: Values, max_size: int = MAX_SAMPLE_SIZE
) -> Values:
    """Return a reproducible random sample of at most `max_size` of `values`.

    A systematic sample could miss a level that recurs periodically in the file.
    """
    return values[sample_indices(np.arange(len(values)), max_size)]


def compute_robust_sd(values: FloatArray) -> float:
    """Estimate the standard deviation as 1.4826 times the median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


@dataclass(frozen=True, eq=False)
class RatioStatistics:
    dataset: FuelDataset
    schema: DataSchema

    @cached_property
    def estimate_sums(self) -> FloatArray:
        """The sum of each home's estimates, shape (homes,)."""
        return self.dataset.estimates @ np.ones(self.dataset.estimates.shape[1])

    @cached_property
    def home_indices(self) -> IndexArray:
        """The homes with a positive bill and estimate sum, except in levels that are confirmed to differ."""
        is_usable = (self.dataset.annual_bills > 0) & (self.estimate_sums > 0)
        is_comparable = is_usable.copy()
        for correction in self.schema.corrections:
            if correction.by and correction.action == "confirm":
                is_comparable &= ~select_corrected_homes(self.dataset.raw_table, correction)
        return np.flatnonzero(is_comparable if is_comparable.any() else is_usable)

    @cached_property
    def sample_indices(self) -> IndexArray:
        return draw_subsample(self.home_indices)

    def compute_log_ratios(self, home_indices: IndexArray) -> FloatArray:
        """Return log(bill / sum of estimates) for each of `home_indices`."""
        return np.log(self.dataset.annual_bills[home_indices] / self.estimate_sums[home_indices])

    @cached_property
    def median_ratio(self) -> float:
        """The median ratio of the bill to the sum of the estimates."""
        return float(np.exp(np.median(self.compute_log_ratios(self.sample_indices))))

    @cached_property
    def log_ratio_sd(self) -> float:
        """The robust standard deviation of log(bill / sum of estimates)."""
        return compute_robust_sd(self.compute_log_ratios(self.sample_indices))

    @cached_property
    def median_bill(self) -> float:
        return float(np.median(self.dataset.annual_bills[self.sample_indices]))

    @cached_property
    def user_end_use_indices(self) -> list[int]:
        """The end uses whose estimates the user supplied. Built-in estimates are not screened."""
        raw_table = self.dataset.raw_table
        end_uses = self.dataset.fuel.end_uses
        return [
            index
            for index, end_use in enumerate(end_uses)
            if raw_table.find_column(end_use.column)
            and not uses_built_in_estimates(Fuel(end_uses=(end_use,)))
        ]

    @property
    def is_delivered(self) -> bool:
        """Whether the fuel is delivered to a tank, so that annual bills follow annual use only loosely."""
        return is_delivered(self.dataset.fuel.name, self.schema.bills.delivered)

    def is_column_confirmed(self, column: str) -> bool:
        """Return whether `column` is confirmed as a whole. That does not confirm its rows or levels."""
        return any(
            not (correction.rows or correction.by) for correction in find_confirmations(self.schema, column)
        )

    @property
    def has_confirmed_estimate_column(self) -> bool:
        """Whether a suspect column of estimates was confirmed, so that the sums predict the bills poorly."""
        return any(self.is_column_confirmed(end_use.column) for end_use in self.dataset.fuel.end_uses)

    def find_confirmed_homes(self, column: str) -> BoolArray:
        """Return a mask of the homes whose value in `column` is confirmed, by row or by level."""
        return find_confirmed_homes(self.dataset.raw_table, self.schema, column)
