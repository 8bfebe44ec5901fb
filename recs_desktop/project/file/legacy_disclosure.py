"""Disclosure declarations for the runs that versions 0.1 and 0.2 saved without them.

Those versions found the sentences and rows to suppress by searching for labels. The same search is made here
once, when a run is read, and its matches become `Quotation`s and `Table.row_subjects`. The patterns match the
wording of those versions, so they must never follow later changes of wording.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from recs_desktop.reporting.disclosure.cell_mask import list_identifier_columns, list_value_columns
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.run import FuelRecord, Run
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.tables.disclosure_scope import NO_HOUSEHOLD_DATA, PER_HOME, DisclosureScope, FitStatistics
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Table

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+(?=[^a-z\d])")
_MODEL_SUFFIX = re.compile(r", Model \w+$")
_TOTAL_LABEL = "All end uses"
_RESIDUAL_PHRASES = ("unknown", "no named end use", "the named end uses")
"""A sentence with one of these and a number gives the size of the residual end use."""


class _LabelMatcher:
    """Finds the labels of one fuel's end uses, groups, official figures and cells in text."""

    def __init__(self, fuel: Fuel, cell_labels: Iterable[str]) -> None:
        self.end_use_keys = set(fuel.keys)
        self._cell_labels = set(cell_labels)
        labels = [*fuel.labels, *(entry.label for entry in (*fuel.groups, *fuel.officials)), _TOTAL_LABEL]
        pairs = [(phrase, fuel.labels[fuel.unknown_index]) for phrase in _RESIDUAL_PHRASES]
        pairs += [(label, label) for label in labels if label]
        self._labels_by_phrase: dict[str, list[str]] = {}
        for phrase, label in pairs:
            self._labels_by_phrase.setdefault(phrase.casefold(), []).append(label)
        # Longest first, so that "water heating" does not match as "heating".
        phrases = sorted((phrase for phrase, _ in pairs), key=len, reverse=True)
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, phrases))})(?!\w)", re.IGNORECASE)

    def find_labels(self, text: str) -> tuple[str, ...]:
        """A cell's label may be a bare code, so it matches only all of `text` or all that follows a colon."""
        labels = [
            label
            for phrase in self._pattern.findall(text)
            for label in self._labels_by_phrase.get(phrase.casefold(), ())
        ]
        parts = _MODEL_SUFFIX.sub("", text).split(": ")
        suffixes = (": ".join(parts[start:]) for start in range(len(parts)))
        labels += (suffix for suffix in suffixes if suffix in self._cell_labels)
        return tuple(dict.fromkeys(labels))

    def find_quotations(self, texts: Iterable[str]) -> tuple[Quotation, ...]:
        """Return each sentence of `texts` that has a label, and a digit outside the labels."""
        sentences = dict.fromkeys(sentence for text in texts for sentence in _SENTENCE_BOUNDARY.split(text))
        return tuple(
            Quotation(sentence, labels)
            for sentence in sentences
            if (labels := self.find_labels(sentence)) and re.search(r"\d", self._pattern.sub("", sentence))
        )


def infer_declarations(run: Run) -> Run:
    """Return `run` with the quotations and row subjects that the text of its tables and records implies."""
    if run.provenance.screened:
        return run
    matchers = {
        fuel.name: _LabelMatcher(fuel, _list_cell_labels(run, fuel.name))
        for fuel in run.specification.layout.fuels
    }
    tables = dict(run.tables)
    for key, table in run.tables.items():
        fuel_name, table_key, _ = key
        if fuel_name in matchers and (spec := TABLE_REGISTRY.get(table_key)):
            tables[key] = _add_table_declarations(table, spec.disclosure_scope, matchers[fuel_name])
    records = {
        name: _add_convergence_quotations(record, matchers[name])
        for name, record in run.provenance.fuels.items()
    }
    return replace(run, provenance=structs.replace(run.provenance, fuels=records), tables=tables)


def _list_cell_labels(run: Run, fuel_name: str) -> Iterable[str]:
    if run.calibrations:
        return run.calibrations[fuel_name].survey.cells.labels
    table = run.tables.get((fuel_name, "data_cells", ()))
    return table.data["label"].tolist() if table else ()


def _add_convergence_quotations(record: FuelRecord, matcher: _LabelMatcher) -> FuelRecord:
    models = {
        name: structs.replace(fit, quotations=matcher.find_quotations([fit.verdict]))
        for name, fit in record.models.items()
    }
    return structs.replace(record, models=models)


def _add_table_declarations(table: Table, scope: DisclosureScope, matcher: _LabelMatcher) -> Table:
    if scope == PER_HOME:
        return table
    texts = [*table.warnings, *(reason.text for reason in (table.rating.reasons if table.rating else ()))]
    if scope != NO_HOUSEHOLD_DATA:
        texts += table.notes
        for column in (column for column in table.columns if column.decimals is None):
            texts += (text for text in _list_texts(table, column.key) if text.endswith("."))
    table = replace(table, quotations=(*table.quotations, *matcher.find_quotations(texts)))
    if not callable(scope) and FitStatistics() in scope:
        return replace(table, row_subjects=_find_row_subjects(table, matcher))
    return table


def _list_texts(table: Table, key: str) -> list[str]:
    return [text for text in table.data[key].unique() if isinstance(text, str)]


def _find_row_subjects(table: Table, matcher: _LabelMatcher) -> tuple[tuple[str, ...], ...]:
    """A label in the title or a heading applies to every row, unless the column's key is an end use's."""
    headings = [
        table.get_column(key).label for key in list_value_columns(table) if key not in matcher.end_use_keys
    ]
    common = tuple(label for text in (table.title, *headings) for label in matcher.find_labels(text))
    subjects = [common] * len(table.data)
    for key in list_identifier_columns(table):
        labels_by_text = {text: matcher.find_labels(text) for text in _list_texts(table, key)}
        subjects = [
            labels + labels_by_text.get(text, ())
            for labels, text in zip(subjects, table.data[key], strict=True)
        ]
    return tuple(tuple(dict.fromkeys(labels)) for labels in subjects) if any(subjects) else ()
