"""Annual meter readings of end uses that are submetered in some homes."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.numeric_columns import read_amounts
from recs_desktop.schema.raw_table import RawTable

# Meters have errors of a few percent, so the readings of a fully metered home may slightly exceed its bill.
MAX_METERED_TO_BILL_RATIO = 1.1


@dataclass(frozen=True, eq=False)
class MeterReadings:
    home_indices: IndexArray
    """The indices of the homes with at least one reading, in increasing order."""
    readings: FloatArray
    """(metered homes, end uses): NaN where not metered. A home's readings sum to at most its bill."""

    def find_metered_homes(self, home_indices: IndexArray) -> tuple[IndexArray, FloatArray]:
        """Return the positions in `home_indices` of the metered homes, and their rows of `readings`."""
        if not len(self.home_indices):
            return self.home_indices, self.readings
        rows = np.searchsorted(self.home_indices, home_indices).clip(max=len(self.home_indices) - 1)
        positions = np.flatnonzero(self.home_indices[rows] == home_indices)
        return positions, self.readings[rows[positions]]


def read_meters(
    raw_table: RawTable, fuel: Fuel, bills: FloatArray
) -> tuple[MeterReadings, list[ValidationIssue]]:
    """Read the metered columns of `fuel`, and scale down the readings of a home that exceed its bill.

    `bills` is (homes,), with NaN for a home that has none. Readings whose sum exceeds
    `MAX_METERED_TO_BILL_RATIO` times the bill are also reported as issues.
    """
    values_by_end_use = {}
    issues = []
    is_metered = np.zeros(len(bills), dtype=bool)
    for index, end_use in enumerate(fuel.end_uses):
        if end_use.metered:
            values_by_end_use[index], column_issues = read_amounts(
                raw_table, end_use.metered, "meter reading"
            )
            issues += column_issues
            is_metered |= ~np.isnan(values_by_end_use[index])
    home_indices = np.flatnonzero(is_metered)
    readings = np.full((len(home_indices), len(fuel.end_uses)), np.nan)
    for index, values in values_by_end_use.items():
        readings[:, index] = values[home_indices]

    sums = np.nansum(readings, axis=1)
    metered_bills = bills[home_indices]
    is_invalid = sums > MAX_METERED_TO_BILL_RATIO * metered_bills
    largest_end_uses = np.nan_to_num(readings).argmax(axis=1)
    for index in np.unique(largest_end_uses[is_invalid]):
        row_mask = np.zeros(len(bills), dtype=bool)
        row_mask[home_indices[is_invalid & (largest_end_uses == index)]] = True
        message = (
            f"the home's meter readings come to more than its bill. They must be for the same year, and in "
            f"{fuel.unit}. Correct the reading or the bill, or leave the reading blank."
        )
        issues += raw_table.build_issues(row_mask, fuel.end_uses[index].metered, message)
    exceeds_bill = sums > np.maximum(metered_bills, 0)
    readings[exceeds_bill] *= (metered_bills[exceeds_bill] / sums[exceeds_bill])[:, None]
    return MeterReadings(home_indices, readings), issues
