"""Data warnings: anomalies and changes to the data that do not stop a fit. None quotes a household value."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.fuel_dataset import HomeStatus
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.raw_table import JoinSummary, RawTable
from recs_desktop.validation.corrections import iter_correction_warnings

MAX_TOTAL_RATIO = 3.0
"""The limit for total bills / total estimates, which can be large although the median ratio is not."""
MIN_TOP_CODED_COUNT = 3
MAX_UNBILLED_SHARE = 0.25


def _detect_numbering_gaps(columns: Sequence[str], description: str) -> Iterator[ValidationIssue]:
    """Warn if numbered `columns` skip a number, since that column was most likely dropped by accident."""
    matches = [match for name in columns if (match := re.fullmatch(r"(x|\D{3,})(\d{1,4})", name.lower()))]
    if len(matches) == len(columns) and len({match[1] for match in matches}) == 1:
        numbers = {int(match[2]) for match in matches}
        if missing_numbers := sorted(set(range(1, max(numbers))) - numbers):
            first_missing = columns[0][: len(matches[0][1])] + str(missing_numbers[0])
            suffix = f" and {len(missing_numbers) - 1} more" if missing_numbers[1:] else ""
            yield ValidationIssue(f"The numbering of the {description} skips {first_missing}{suffix}.")


def _format_rows(rows: Sequence[int], total_count: int) -> str:
    suffix = " and others" if total_count > len(rows) else ""
    return f"row{'s' if total_count > 1 else ''} {', '.join(map(str, rows))}{suffix}"


def _iter_join_warnings(raw_table: RawTable, join: JoinSummary) -> Iterator[ValidationIssue]:
    if join.unmatched:
        rows = _format_rows(join.unmatched_rows, join.unmatched)
        yield ValidationIssue(
            f"{join.file} lacks {join.unmatched:,} of the homes of {raw_table.name} ({rows})."
        )
    if join.unused:
        rows = _format_rows(join.unused_rows, join.unused)
        yield ValidationIssue(
            f"{raw_table.name} lacks {join.unused:,} of the homes of {join.file} ({rows}): not used."
        )


def _detect_top_coding(bills: FloatArray, fuel: Fuel) -> Iterator[ValidationIssue]:
    """Warn if many bills share the largest value.

    Rounded bills repeat too, so the largest value must also be far more frequent than those just below it.
    """
    positive_bills = bills[bills > 0]
    top_count = int((positive_bills == positive_bills.max(initial=0)).sum())
    if top_count < max(MIN_TOP_CODED_COUNT, len(positive_bills) / 1000):
        return
    counts = np.unique(positive_bills, return_counts=True)[1]
    if len(counts) > 1 and top_count > 2 * np.median(counts[-6:-1]):
        yield ValidationIssue(
            f"The bills ({fuel.bill}) look top-coded: {top_count:,} homes "
            f"({top_count / len(positive_bills):.1%}) share the largest value. If larger bills were capped "
            "at it, the totals are too low.",
            casts_doubt=top_count >= len(positive_bills) / 100,
        )


def iter_bill_warnings(
    bills: FloatArray, estimates: FloatArray, statuses: IndexArray, fuel: Fuel
) -> Iterator[ValidationIssue]:
    """Yield warnings about top-coded bills, implausible totals and a large share of missing bills."""
    yield from _detect_top_coding(bills, fuel)
    bill_total = bills[bills > 0].sum()
    estimate_total = estimates.sum(axis=1)[bills > 0].sum()
    if estimate_total and not 1 / MAX_TOTAL_RATIO < bill_total / estimate_total < MAX_TOTAL_RATIO:
        yield ValidationIssue(
            f"The bills ({fuel.bill}) come to {bill_total / estimate_total:,.4g} times the estimates. "
            "Check that both are in one unit, and that no large end use is left out.",
            casts_doubt=True,
        )
    unbilled_count = (statuses == HomeStatus.NO_BILL).sum()
    user_count = (statuses != HomeStatus.NON_USER).sum()
    if unbilled_count > MAX_UNBILLED_SHARE * user_count:
        yield ValidationIssue(
            f"{unbilled_count:,} of the {user_count:,} homes that use {fuel.name} have no bill.",
            casts_doubt=True,
        )


def iter_table_warnings(raw_table: RawTable, schema: DataSchema, fuel: Fuel) -> Iterator[ValidationIssue]:
    """Yield warnings about how the table was read, joined and corrected, and about its columns."""
    history = raw_table.history
    if len(history.sheets) > 1 and not schema.reading.sheet:
        yield ValidationIssue(
            f"{raw_table.name} holds {len(history.sheets)} tables. “{history.sheets[0]}” was read."
        )
    yield from map(ValidationIssue, history.remarks)
    yield from iter_correction_warnings(schema)
    for join in history.joins:
        yield from _iter_join_warnings(raw_table, join)
    yield from _detect_numbering_gaps([end_use.column for end_use in fuel.end_uses], "estimates")
    for column in schema.cells:
        if (is_blank := raw_table.get_column(column).isna().to_numpy()).any():
            message = f"{column} is blank for {is_blank.sum():,} of the homes, which make cells of their own."
            yield ValidationIssue(
                message, raw_table.name, int(raw_table.frame.index[is_blank.argmax()]), column
            )
