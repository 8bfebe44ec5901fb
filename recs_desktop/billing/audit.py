"""The audit trail of cleaning one fuel's bills: the rows that each step affects and the energy it changes."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from recs_desktop.billing.bill_rows import BillRows
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.schema.bills import EnergyEntry

READ, BILLED, TOTAL = SUBTOTALS = ("read", "billed", "total")
ENERGY_LINES = {
    READ: "Read from the file",
    "other_fuel": "Another fuel with no estimates, by heat content",
    "unmatched": "ID that matches no home",
    "filtered": "Home that a filter excludes",
    "duplicate": "Exact duplicate",
    "doubtful_duplicate": "Duplicate that differs in another column",
    "cancelled": "Cancelled bill and its credit",
    "subtotal": "Also counted in other rows",
    "estimated": "Estimate replaced by an actual read",
    "conflict": "Averaged with a bill for the same dates",
    "covered": "Within the dates of another bill",
    "overlap": "Days shared with the previous bill",
    "stray": "Correction with no bill to join",
    "incomplete": "Period that lacks most reads or meters",
    "first_delivery": "First delivery, which replaces earlier use",
    "ignored_export": "Exports not subtracted, as generation is unknown",
    "daily_export": "Daily exports, which the first line subtracts",
    "production": "Gross generation rows",
    "battery": "Days on which a battery hides the use",
    "replaced": "Replaced by the home's annual total",
    "net": "Solar generation added back",
    "self_consumption": "Estimated: solar generation used in the home",
    "annual": "Annual totals from the file of homes",
    "part_day": "Filled: missing interval reads",
    "meter_gap": "Filled: gap in one of a home's meters",
    "long_meter_gap": "Filled: long gap in one of a home's meters",
    "outside_year": "Outside the study year",
    BILLED: "Billed in the study year",
    "unbilled": "Filled: days with no bill",
    "corrected": "Corrections to the data",
    TOTAL: "Used for the study year",
}
"""The lines of the energy reconciliation, in order.

Each of the `SUBTOTALS` after the first equals the previous one plus the lines between them.
"""


def summarize_energy(amounts: FloatArray) -> EnergyEntry:
    """Return the total of `amounts`, shape (homes,), and the number of homes that contribute to it."""
    return EnergyEntry(float(amounts.sum()), int(np.count_nonzero(amounts.round(6))))


@dataclass(eq=False)
class CleaningAudit:
    home_count: int
    """The number of selected homes, plus one for each ID in the bills that matches none of them."""
    counts: Counter[str] = field(default_factory=Counter)
    """The count for each key of `CLEANING_STEPS`."""
    changes: dict[str, FloatArray] = field(default_factory=dict)
    """For each key of `ENERGY_LINES`, the signed change in energy, shape (home_count,)."""
    magnitudes: dict[str, float] = field(default_factory=dict)
    """For each such key, the sum of absolute changes, in which credits and charges do not cancel."""
    origins: dict[str, list[IndexArray]] = field(default_factory=dict)
    """For each such key, the `BillRows.origin` of the affected rows."""

    def count_rows(self, step: str, mask: BoolArray) -> BoolArray:
        """Add the number of rows in `mask` to the count of `step`, and return `mask`."""
        self.counts[step] += int(mask.sum())
        return mask

    def add_energy(self, line: str, home_indices: IndexArray, amounts: FloatArray) -> None:
        """Add `amounts` to the homes' entries in `line`. NaN amounts are ignored."""
        amounts = np.nan_to_num(amounts)
        self.changes[line] = self.changes.get(line, 0) + np.bincount(home_indices, amounts, self.home_count)
        self.magnitudes[line] = self.magnitudes.get(line, 0) + float(np.abs(amounts).sum())

    def record_change(self, step: str, rows: BillRows, changes: FloatArray) -> None:
        self.counts[step] += len(rows)
        self.add_energy(step, rows.home, changes)
        self.origins.setdefault(step, []).append(rows.origin)

    def exclude_rows(self, step: str, rows: BillRows, mask: BoolArray) -> BillRows:
        """Return `rows` without those in `mask`, and record their energy under `step`."""
        if not mask.any():
            return rows
        self.record_change(step, rows[mask], -rows.amount[mask])
        return rows[~mask]

    def rescale_rows(self, step: str, rows: BillRows, factors: FloatArray) -> BillRows:
        """Return `rows` multiplied by `factors`, and record the change in energy under `step`."""
        mask = factors != 1
        self.record_change(step, rows[mask], (rows.amount * (factors - 1))[mask])
        return rows.rescale_amounts(factors)

    def summarize_changes(self) -> dict[str, EnergyEntry]:
        entries = {line: summarize_energy(amounts) for line, amounts in self.changes.items()}
        return {line: entry for line, entry in entries.items() if entry.home_count}
