"""Validation of one fuel's bills, which stops a run where cleaning would have to guess."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.billing.audit import READ, CleaningAudit
from recs_desktop.billing.bill_reader import MAX_GUESSED_SHARE, BillReader
from recs_desktop.billing.bill_rows import BillRows
from recs_desktop.billing.errors import BillsError, confirm_check
from recs_desktop.billing.meter_identity import CandidateColumn, is_possible_fuel_column
from recs_desktop.billing.periods import find_interleaved_reads, find_unchained_rows
from recs_desktop.core.arrays import BoolArray, IndexArray
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.schema.data_schema import BillCheck
from recs_desktop.schema.issues import ValidationIssue, raise_if_invalid

OVERLAP_MESSAGES = {
    "conflict": "have the same dates as another bill of the home and a different amount. Most likely they "
    "are separate meters or tariffs, or versions of one bill",
    "doubtful_duplicate": "repeat another bill's dates and amount, but differ from it in another column. "
    "Most likely they are separate meters or tariffs, or copies of one bill",
    "overlap": "overlap the home's previous bill. Most likely the end column holds another date, such as the "
    "date of issue, or the home has meters that are read on different days",
    "covered": "lie within the dates of another bill of the home. Most likely they are of a separate meter, "
    "or are parts of that bill",
}
FUEL_COLUMN_MESSAGE = (
    "this column splits each home's rows into groups that differ in size or season, so they may be different "
    "fuels. Choose it as the fuel. If the groups are of one fuel, choose it as the meter or the tariff."
)


def build_fuel_column_error(issues: list[ValidationIssue], column: str) -> BillsError:
    resolutions = {"Fuels": {"fuel": column}, "Meters": {"meter": column}, "Tariffs": {"tariff": column}}
    return BillsError(issues, f"What does the column {column} distinguish?", resolutions)


@dataclass(frozen=True, eq=False)
class BillValidator:
    reader: BillReader
    fuel: str
    audit: CleaningAudit

    @property
    def _date_column(self) -> str:
        return self.reader.settings.end or self.reader.settings.start

    def _list_issues(self, origins: IndexArray, column: str, message: str) -> list[ValidationIssue]:
        column = column or self.reader.columns[0].name
        if not len(origins):
            return []
        return self.reader.file.build_issues(self.reader.mark_origins(origins), column, message)

    def _require_confirmation(
        self, check: BillCheck, origins: IndexArray, column: str, message: str, summary: str, label: str
    ) -> None:
        """Raise `BillsError` for the rows `origins`, unless there are none or `check` is confirmed.

        `label` is the text of the button that confirms it.
        """
        settings = self.reader.settings
        if len(origins) and check not in settings.confirmed:
            issues = self._list_issues(origins, column, f"{message}.")
            raise BillsError(issues, summary, {label: confirm_check(settings, check)})

    def drop_undated(self, rows: BillRows) -> BillRows:
        """Drop the rows with neither a date nor an amount. Raise for any other missing or reversed date."""
        settings = self.reader.settings
        needs_end = settings.end or settings.days or settings.register
        is_undated = np.isnan(rows.end if needs_end else rows.start)
        for mask, message in (
            (is_undated & ~np.isnan(rows.amount), "the date is blank."),
            (rows.days < 0, "the bill ends ({}) before it starts."),
        ):
            raise_if_invalid(self._list_issues(rows.origin[mask], self._date_column, message))
        return rows[~is_undated]

    def check_lengths(self, rows: BillRows, max_days: int) -> None:
        message = f"the bill that ends on {{}} runs for over {max_days:,} days. Check its dates."
        raise_if_invalid(self._list_issues(rows.origin[rows.days > max_days], self._date_column, message))

    def check_single_fuel(self, rows: BillRows, candidate: CandidateColumn) -> None:
        """Raise if the inferred meter or tariff column `candidate` may distinguish fuels instead."""
        settings = self.reader.settings
        if is_possible_fuel_column(rows, candidate, settings):
            issues = self._list_issues(rows.origin[:1], candidate.name, FUEL_COLUMN_MESSAGE)
            raise build_fuel_column_error(issues, candidate.name)

    def check_read_cycles(self, rows: BillRows) -> None:
        message = (
            "this home's reads alternate between two monthly cycles. Most likely it has two meters: choose "
            "or add the column of meters. If they are the reads of one meter, confirm that"
        )
        summary = "Some homes' reads alternate between two monthly cycles. Choose the column of meters."
        origins = find_interleaved_reads(rows).origin
        self._require_confirmation(
            "dates", origins, self._date_column, message, summary, "The dates are right"
        )

    def check_chaining(self, rows: BillRows) -> None:
        message = (
            "this bill starts some days after the home's previous bill ends, as many others do. Most likely "
            "the start or end column holds another date: choose the columns of the service period. If those "
            "days are really unbilled, confirm that"
        )
        origins = rows.origin[find_unchained_rows(rows)]
        column = self.reader.settings.start or self._date_column
        summary = "Many bills start some days after the previous one ends. Check the Start and End columns."
        self._require_confirmation("dates", origins, column, message, summary, "The dates are right")

    def check_exports(self, rows: BillRows, is_unexplained: BoolArray) -> None:
        """Raise for the rows in `is_unexplained`, which export energy although no generation is given."""
        settings = self.reader.settings
        if self.reader.counts_imports_only:
            return
        message = (
            "this home exports or generates energy, so its use is its net bill plus its generation. Give its "
            "generation or its system's size. To count only imported energy, confirm that"
        )
        summary = "Some homes export energy, but have no generation given."
        column = settings.direction or settings.exported
        self._require_confirmation(
            "exports", rows.origin[is_unexplained], column, message, summary, "Count imports only"
        )

    def check_credits(self, rows: BillRows, is_credit: BoolArray) -> None:
        """Raise if a home has too many negative amounts, marked by `is_credit`, for them to be refunds."""
        credit_counts, row_counts = np.bincount(rows.home, is_credit), np.bincount(rows.home)
        has_many = (credit_counts >= 3) & (credit_counts >= np.minimum(row_counts / 4, 30))
        message = (
            "the amount is negative ({}), as are too many of this home's to be corrections. If it has "
            "solar panels, give its generation; if this is a code, list it among the missing-value codes."
        )
        raise_if_invalid(self._list_issues(rows.origin[is_credit & has_many[rows.home]], "", message))

    def check_guesses(self, candidates: list[str]) -> None:
        """Raise if unconfirmed guesses together change more than `MAX_GUESSED_SHARE` of the energy.

        `candidates` are the columns with no role that vary within homes.
        """
        settings, audit = self.reader.settings, self.audit
        checks: dict[str, BillCheck] = {"stray": "credits", "long_meter_gap": "meter-gaps"}
        steps = [step for step, check in checks.items() if check not in settings.confirmed]
        if not settings.overlaps:
            steps.extend(OVERLAP_MESSAGES)
        magnitudes = {step: audit.magnitudes.get(step, 0.0) for step in steps}
        certain_steps = ("other_fuel", "unmatched", "filtered", "duplicate", "cancelled", "subtotal")
        energy = audit.magnitudes[READ] - sum(audit.magnitudes.get(step, 0) for step in certain_steps)
        if not magnitudes or sum(magnitudes.values()) <= MAX_GUESSED_SHARE * energy:
            return
        step = max(magnitudes, key=magnitudes.__getitem__)
        origins = np.concatenate(audit.origins[step])
        effect = f"would change {sum(magnitudes.values()) / energy:.1%} of the energy billed for {self.fuel}"
        if step == "stray":
            message = (
                f"this correction or bill of 0 days has no adjacent bill to join. Leaving such rows out "
                f"{effect}. Correct their dates or, to leave them out, confirm that"
            )
            summary = f"Leaving out corrections with no bill to join {effect}."
            self._require_confirmation("credits", origins, "", message, summary, "Leave them out")
        elif step == "long_meter_gap":
            message = (
                f"another meter of this home has no bill for over 100 days around this one. Estimating such "
                f"gaps {effect}. If the meter used nothing, give it rows of 0. To estimate the gaps, "
                "confirm that"
            )
            summary = f"Estimating long gaps in single meters {effect}."
            self._require_confirmation(
                "meter-gaps", origins, settings.meter, message, summary, "Estimate them"
            )
        hint = f" (perhaps {join_with_and(candidates[:3])})" if candidates else ""
        message = (
            f"this bill and others {OVERLAP_MESSAGES[step]}. Counting their days once {effect}. Choose the "
            f"column that distinguishes them{hint} as the meter or tariff, or say whether to add them or "
            "count them once."
        )
        raise BillsError(
            self._list_issues(origins, self._date_column if step == "overlap" else "", message),
            f"Some bills cover the same days. Counting those days once {effect}.",
            {"Add them up": {"overlaps": "add"}, "Count once": {"overlaps": "count-once"}},
        )
