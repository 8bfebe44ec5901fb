"""The elements of a report, which both the HTML and the PDF writer render."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from recs_desktop.reporting.results.energy_balance.estimates import ALL_FUELS_LABEL
from recs_desktop.reporting.results.methods import TOTAL_LABEL
from recs_desktop.tables.quality_rating import RatingLevel
from recs_desktop.tables.table import Column, Table, are_interval_bounds, format_interval_label, format_value
from recs_desktop.tables.terminology import Terminology

ColumnType = Literal["text", "label", "number", "range"]


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    starts_page: bool = False


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["body", "small", "byline", "warning", "code"] = "body"
    lead: str = ""
    """Opening words, in bold."""


@dataclass(frozen=True)
class RatingBox:
    """The quality rating, in a box that is coloured by `level`."""

    level: RatingLevel
    title: str
    lines: tuple[str, ...]


@dataclass(frozen=True)
class ReportTable:
    """A table of formatted cells."""

    rows: list[tuple[str, ...]]
    column_types: tuple[ColumnType, ...]
    headings: tuple[str, ...] = ()
    caption: str = ""
    notes: tuple[str, ...] = ()
    is_continued: bool = False
    """Whether it continues a table that was split to fit the page."""

    @staticmethod
    def is_total(row: tuple[str, ...]) -> bool:
        """Whether `row` is the total of all end uses or of all fuels."""
        return row[0] in (TOTAL_LABEL, ALL_FUELS_LABEL)

    def select_columns(self, indices: Sequence[int]) -> ReportTable:
        def select[T](row: tuple[T, ...]) -> tuple[T, ...]:
            return tuple(row[index] for index in indices)

        rows = list(map(select, self.rows))
        return replace(
            self, rows=rows, column_types=select(self.column_types), headings=select(self.headings)
        )


@dataclass(frozen=True)
class ReportFigure:
    table: Table
    caption: str
    notes: tuple[str, ...] = ()


ReportElement = Heading | Text | RatingBox | ReportTable | ReportFigure


@dataclass(frozen=True)
class Report:
    title: str
    footer: str
    elements: list[ReportElement]
    author: str = ""


def translate_element(element: ReportElement, terminology: Terminology) -> ReportElement:
    translate = terminology.translate
    translate_all = terminology.translate_all
    match element:
        case Text(style="code") | ReportFigure():
            return element
        case Text():
            return replace(element, text=translate(element.text), lead=translate(element.lead))
        case Heading():
            return replace(element, text=translate(element.text))
        case RatingBox():
            return replace(element, lines=translate_all(element.lines))
    return replace(
        element,
        rows=list(map(translate_all, element.rows)),
        headings=translate_all(element.headings),
        notes=translate_all(element.notes),
    )


def build_report_table(table: Table, caption: str, notes: tuple[str, ...]) -> ReportTable:
    """Format `table`. An interval's bounds share a column, and a common unit moves to the caption."""
    columns = table.shown_columns
    units = {column.unit for column in columns if column.decimals is not None}
    shared_unit = units.pop() if len(units) == 1 else ""
    headings = []
    column_types: list[ColumnType] = []
    cells = []
    for group in _iter_column_groups(columns):
        texts = [_format_column(table.data[column.key], column) for column in group]
        if len(group) == 2:
            headings.append(format_interval_label(*group))
            cells.append([lower and f"{lower} to {upper}" for lower, upper in zip(*texts, strict=True)])
            column_types.append("range")
        else:
            (column,) = group
            unit = "" if shared_unit else column.unit.replace(" ", "\N{NO-BREAK SPACE}")
            headings.append(f"{column.label} ({unit})" if unit else column.label)
            cells.append(texts[0])
            column_types.append("number" if column.decimals is not None else classify_text_column(texts[0]))
    caption = f"{caption} ({shared_unit})" if shared_unit else caption
    return ReportTable(list(zip(*cells, strict=True)), tuple(column_types), tuple(headings), caption, notes)


def classify_text_column(texts: Iterable[str]) -> ColumnType:
    """Return "label" if every value is short enough not to wrap, and otherwise "text"."""
    return "label" if max(map(len, texts), default=0) <= 32 else "text"


def _iter_column_groups(columns: list[Column]) -> Iterator[list[Column]]:
    """Yield each pair of interval bounds together, and every other column alone."""
    while columns:
        is_range = len(columns) > 1 and are_interval_bounds(*columns[:2])
        yield columns[: 1 + is_range]
        columns = columns[1 + is_range :]


def format_number(value: object, column: Column) -> str:
    return format_value(value, column).replace("-", "−")


def _format_column(values: pd.Series, column: Column) -> list[str]:
    return [(format_value if column.decimals is None else format_number)(value, column) for value in values]
