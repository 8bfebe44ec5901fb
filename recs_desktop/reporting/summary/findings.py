"""The main findings of a run, as sentences."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.diagnostics.prior.contraction import ENGINEERING_ESTIMATE, identify_information_sources
from recs_desktop.reporting.results.differences import build_differences_table
from recs_desktop.reporting.results.methods import (
    build_total_column,
    compute_national_estimates,
    get_method_label,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.tables.conversion import get_display_column
from recs_desktop.tables.disclosure_scope import END_USE_SUMS
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Column, Table, create_table, format_value

MIN_REPORTED_CHANGE = 0.01
"""As a share of the fuel's total."""


def _format_percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{share:.1%}"


class Findings:
    """Each `describe_` method returns one finding, or an empty string if it does not apply."""

    def __init__(self, context: TableContext) -> None:
        self.context = context
        self.fuel = context.dataset.fuel
        self.model = context.fit.model
        self.total_column = get_display_column(build_total_column(context.dataset), context.unit_system)
        self.names = [to_mid_sentence_case(label) for label in self.fuel.labels]
        if self.names[self.fuel.unknown_index] == "unknown":
            self.names[self.fuel.unknown_index] = "the residual end use"
        estimates = compute_national_estimates(context, context.primary_model)
        self.end_use_estimates = estimates.iloc[: len(self.names)]
        self.total_estimate = estimates.iloc[-1]
        self.totals = self.end_use_estimates["estimate"].to_numpy()
        self.indices_by_size = [
            index for index in np.argsort(-self.totals, kind="stable") if self.totals[index] != 0
        ]
        self.largest_named_indices = [
            index for index in self.indices_by_size if index != self.fuel.unknown_index
        ][:3]
        self.quotations: list[Quotation] = []
        """One for each sentence returned so far that quotes an end use's values."""

    def record_quotation(self, text: str, end_uses: Iterable[int], is_lowercase: bool = True) -> str:
        """Record that `text` quotes the values of the end uses at the indices `end_uses`, and return it."""
        if text:
            labels = tuple(self.fuel.labels[index] for index in end_uses)
            self.quotations.append(Quotation(text, labels, is_lowercase))
        return text

    def _format_number(self, value: float) -> str:
        return format_value(value, self.total_column)

    def format_amount(self, value: float) -> str:
        return f"{self._format_number(value)} {self.total_column.unit}"

    def format_interval(self, row: pd.Series) -> str:
        return f"{self._format_number(row['lower_95'])} to {self._format_number(row['upper_95'])}"

    def _format_share(self, end_use: int) -> str:
        return _format_percent(self.totals[end_use] / self.total_estimate["estimate"])

    def describe_total(self) -> str:
        weights = self.context.dataset.design.weights
        weighted_clause = f", which stand for {weights.sum():,.0f} in all," if (weights != 1).any() else ""
        billed = self.total_estimate["estimate"]
        engineering = compute_national_estimates(self.context, "engineering")["estimate"].iloc[-1]
        unbilled_count = np.isnan(self.context.dataset.annual_bills).sum()
        imputation_note = (
            f" Calibrated values stand in for the missing bills of {unbilled_count:,} of the homes."
        )
        return (
            f"The {len(weights):,} homes{weighted_clause} used {self.format_amount(billed)} of "
            f"{to_mid_sentence_case(self.fuel.name)} "
            f"(95% interval {self.format_interval(self.total_estimate)}). "
            f"Before calibration the engineering estimates came to {engineering / billed:.0%} of that."
            + (imputation_note if unbilled_count else "")
        )

    def describe_largest(self) -> str:
        phrases = [
            f"{self.names[index]} at {self.format_amount(self.totals[index])} "
            f"({self.format_interval(self.end_use_estimates.iloc[index])}; "
            f"{self._format_share(index)} of the total)"
            for index in self.largest_named_indices
        ]
        text = f"{self.model.title}, the primary model, puts {join_with_and(phrases)}." if phrases else ""
        return self.record_quotation(text, self.largest_named_indices)

    def describe_residual(self) -> str:
        index = self.fuel.unknown_index
        text = (
            f"Energy that no other end use explains (“{self.fuel.labels[index]}”) is "
            f"{self.format_amount(self.totals[index])} "
            f"({self.format_interval(self.end_use_estimates.iloc[index])}), "
            f"or {self._format_share(index)} of the total."
        )
        return self.record_quotation(text, [index], is_lowercase=False)

    def describe_largest_changes(self) -> str:
        """Name the end uses whose totals calibration moved furthest from their engineering estimates."""
        before = compute_national_estimates(self.context, "engineering")["estimate"].to_numpy()
        changes = self.totals - before[: len(self.totals)]
        min_change = MIN_REPORTED_CHANGE * self.total_estimate["estimate"]
        indices = [index for index in np.argsort(-np.abs(changes))[:3] if abs(changes[index]) >= min_change]
        if not indices:
            return f"Calibration moved no end use by as much as {MIN_REPORTED_CHANGE:.0%} of the total."
        phrases = (
            f"{self.names[index]} (from {self._format_number(before[index])} "
            f"{'up' if changes[index] > 0 else 'down'} to {self.format_amount(self.totals[index])})"
            for index in indices
        )
        text = f"Calibration moved the engineering estimates most for {join_with_and(phrases)}."
        return self.record_quotation(text, indices)

    def describe_corrections(self) -> str:
        beta = self.context.fit.pooled_draws["beta"]
        lower, upper = np.percentile(beta, [2.5, 97.5], axis=0)
        phrases = [f"{name} (β = {beta[:, index].mean():.2f})" for index, name in enumerate(self.names)]
        clauses = [
            f"{direction} for {join_with_and(phrases[index] for index in indices)}"
            for direction, is_significant in (("down", upper < 1), ("up", lower > 1))
            if (indices := [index for index in self.indices_by_size if is_significant[index]])
        ]
        if not clauses:
            return "No correction factor β has a 95% interval that leaves out 1."
        caveat = (
            " This model takes the estimates as exact, so a noisy estimate can get too small a β and lose "
            "energy to end uses that every home has. The intervals do not cover that."
        )
        text = f"The bills clearly move the engineering estimates {'; and '.join(clauses)}."
        quoted_indices = [
            index
            for is_significant in (upper < 1, lower > 1)
            for index in self.indices_by_size
            if is_significant[index]
        ]
        return self.record_quotation(text, quoted_indices) + (caveat if self.model.scales_estimates else "")

    def describe_official_differences(self) -> str:
        if not self.context.dataset.officials:
            return ""
        data = build_differences_table(self.context).data
        differences = data[data["method"] == get_method_label(self.context.primary_model)]
        significant = differences[differences["beyond"] != ""].sort_values(
            "estimate", key=lambda gaps: -gaps.abs()
        )
        if significant.empty:
            return f"{self.model.title} differs from no official figure by more than its uncertainty."
        gaps = [
            f"{to_mid_sentence_case(row['label'])} ({self._format_number(abs(row['estimate']))} "
            f"{row['beyond'].lower()} than the official {self.format_amount(row['official'])})"
            for _, row in significant.head(3).iterrows()
        ]
        text = (
            f"{self.model.title} differs by more than its uncertainty from {len(significant)} of "
            f"{len(differences)} official figures"
            f"{', most for' if len(significant) > len(gaps) else ':'} {join_with_and(gaps)}."
        )
        self.quotations.append(
            Quotation(text, tuple(significant["label"].head(len(gaps))), is_lowercase=True)
        )
        return text

    def describe_model_differences(self) -> str:
        names = list(self.context.fits)
        if len(names) < 2:
            return ""
        totals = np.array(
            [compute_national_estimates(self.context, name)["estimate"][: len(self.names)] for name in names]
        )
        index = int(np.ptp(totals, axis=0).argmax())
        low = totals[:, index].argmin()
        high = totals[:, index].argmax()
        if self._format_number(totals[low, index]) == self._format_number(totals[high, index]):
            return "The models agree on every end use, to the digits shown."
        exceeds_interval = (
            np.ptp(totals[:, index])
            > self.end_use_estimates["upper_95"].iloc[index] - self.end_use_estimates["lower_95"].iloc[index]
        )
        text = (
            f"The models differ most on {self.names[index]}: "
            f"from {self.format_amount(totals[low, index])} in {get_method_label(names[low])} "
            f"to {self._format_number(totals[high, index])} in {get_method_label(names[high])}."
        )
        caveat = " That gap is wider than the primary model's interval, so the choice of model matters here."
        return self.record_quotation(text, [index]) + (caveat if exceeds_interval else "")

    def describe_uncertainty(self) -> str:
        estimates = self.end_use_estimates.iloc[self.indices_by_size]
        end_use_count = int((estimates["se_calibration"] > estimates["se_sampling"]).sum())
        return (
            "Calibration adds more uncertainty than sampling "
            f"for {end_use_count} of {len(estimates)} end uses."
        )

    def describe_information_sources(self) -> str:
        sources = identify_information_sources(self.context.fit)
        prior_driven = [index for index in self.indices_by_size if sources[index] == ENGINEERING_ESTIMATE]
        if not prior_driven:
            return "Every end use depends more on the data than on its engineering estimate."
        share = self.totals[prior_driven].sum() / self.total_estimate["estimate"]
        text = (
            f"{_format_percent(share)} of the energy is in end uses that depend more on their engineering "
            f"estimates than on the data: {join_with_and((self.names[index] for index in prior_driven), 3)}."
        )
        return self.record_quotation(text, prior_driven)

    def list_summary_sentences(self) -> list[str]:
        """Return sentences on the largest end uses, the residual end use and the main information sources."""
        largest = [
            f"{self.names[index]} ({self._format_share(index)})" for index in self.largest_named_indices
        ]
        opening = "The largest end uses are" if len(largest) > 1 else "The largest end use is"
        text = f"{opening} {join_with_and(largest)}." if largest else ""
        return [
            self.record_quotation(text, self.largest_named_indices),
            self.describe_residual(),
            self.describe_information_sources(),
        ]

    def describe_convergence(self) -> str:
        records = self.context.run.provenance.fuels[self.context.fuel].models.values()
        return " ".join(dict.fromkeys(record.verdict for record in records))


def build_findings_table(context: TableContext) -> Table:
    findings = Findings(context)
    # The topics are stored keys, by which the report selects findings.
    rows = {
        "The total": findings.describe_total(),
        "Largest end uses": findings.describe_largest(),
        "The remainder": findings.describe_residual(),
        "Largest changes": findings.describe_largest_changes(),
        "Corrections": findings.describe_corrections(),
        "Official figures": findings.describe_official_differences(),
        "Choice of model": findings.describe_model_differences(),
        "Uncertainty": f"{findings.describe_uncertainty()} {findings.describe_information_sources()}",
        "Convergence": findings.describe_convergence(),
    }
    data = pd.DataFrame([row for row in rows.items() if row[1]], columns=["topic", "finding"])
    columns = (Column("topic", "Topic"), Column("finding", "Finding"))
    return create_table(
        f"{context.fuel}: findings",
        data,
        columns,
        "Ranges are 95% intervals.",
        quotations=findings.quotations,
    )


TABLE_SPECS = (
    TableSpec("findings", "Findings", Section.SUMMARY, build_findings_table, disclosure_scope=END_USE_SUMS),
)
