"""Redaction of the sentences that are declared, as a `Quotation`, to quote a suppressed value."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.reporting.disclosure.suppression import ALL_HOMES_LEVEL
from recs_desktop.reporting.disclosure.suppression_plan import SuppressionPlan
from recs_desktop.reporting.results.methods import OFFICIAL
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Table


@memoize_on_instance
def find_suppressed_labels(plan: SuppressionPlan, include_sums: bool) -> frozenset[str]:
    """Return the labels of the end uses, aggregates and cells whose parameters are suppressed.

    If `include_sums`, also return those of the end uses and aggregates whose national totals are suppressed.
    """
    contributors = plan.contributors
    single_end_uses = [(label, frozenset([index])) for index, label in enumerate(contributors.fuel.labels)]
    levels = np.array([ALL_HOMES_LEVEL])
    methods = (OFFICIAL, *plan.imputing_methods) if include_sums else ()
    return frozenset(contributors.small_cells).union(
        label
        for label, end_uses in (*contributors.aggregates.items(), *single_end_uses)
        if end_uses <= plan.rare_end_uses
        or any(plan.is_suppressed("energy", end_uses, levels, method)[0] for method in methods)
    )


@dataclass(frozen=True)
class Redactor:
    """Replaces each of `quotations` that has one of `suppressed_labels` by a sentence that says so."""

    suppressed_labels: Collection[str]
    quotations: Collection[Quotation]

    def redact_text(self, text: str) -> str:
        # Longest first, because one quotation may contain another.
        for quotation in sorted(self.quotations, key=lambda quotation: len(quotation.text), reverse=True):
            if labels := [label for label in quotation.labels if label in self.suppressed_labels]:
                names = join_with_and(map(to_mid_sentence_case, labels) if quotation.is_lowercase else labels)
                text = text.replace(quotation.text, f"A sentence with figures on {names} is withheld.")
        return text

    def redact_table(self, table: Table) -> Table:
        """Return `table` with its notes and its text cells redacted."""
        if not (self.suppressed_labels and self.quotations):
            return table
        data = table.data.copy()
        for key in (column.key for column in table.columns if column.decimals is None):
            texts = (text for text in data[key].unique() if isinstance(text, str))
            changes = {text: redacted for text in texts if (redacted := self.redact_text(text)) != text}
            data[key] = data[key].replace(changes)
        return replace(table, data=data, notes=tuple(map(self.redact_text, table.notes)))
