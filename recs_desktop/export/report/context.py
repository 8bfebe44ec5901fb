"""The inputs of every report section: the run's tables after suppression, fixed text and caption numbers."""

import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from recs_desktop.core.files import get_resource_path
from recs_desktop.core.progress import Progress
from recs_desktop.export.report.elements import Heading, ReportFigure, ReportTable, Text, build_report_table
from recs_desktop.reporting.disclosure.release import WITHHELD_FLAG, get_released_table
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_option_choices, is_table_available
from recs_desktop.reporting.results.table_spec import TableContext, TableOption
from recs_desktop.run import Run
from recs_desktop.tables.table import IntervalPlotSpec, Table

_MAX_CATEGORIES_PER_FIGURE = 30


class ReportContext:
    """Looks up the tables of `run`, and converts them to numbered report elements."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self.run = run
        self.fuels = list(run.provenance.fuels)
        self.progress = progress
        self._paragraphs = tomllib.loads(
            (get_resource_path("resources") / "report" / "paragraphs.toml").read_text("utf-8")
        )
        self._caption_counts: Counter[str] = Counter()

    def find_tables(self, fuel: str, key: str, **selections: str) -> list[Table]:
        """Return a list with the primary model's table `key`, or an empty list if the run lacks it."""
        table_spec = TABLE_REGISTRY.get(key)
        table_context = TableContext(self.run, fuel, selections, self.progress.to_silent())
        if not (
            table_spec
            and is_table_available(table_spec, table_context)
            and (table := get_released_table(table_spec, table_context))
        ):
            return []
        return [table]

    def find_labeled_tables(self, fuel: str, key: str) -> list[Table]:
        """As `find_tables`, for a table whose title does not name `fuel`. It does if there are several."""
        prefix = f"{fuel} · " if len(self.fuels) > 1 else ""
        return [replace(table, title=prefix + table.title) for table in self.find_tables(fuel, key)]

    def find_tables_by_fuel(self, key: str) -> list[tuple[str, Table]]:
        return [(fuel, table) for fuel in self.fuels for table in self.find_tables(fuel, key)]

    def list_choices(self, fuel: str, key: str, option: TableOption) -> dict[str, str]:
        """Return the labels of `option` of the table `key` by value, or {} if the run lacks the table."""
        table_spec = TABLE_REGISTRY[key]
        table_context = TableContext(self.run, fuel)
        if not is_table_available(table_spec, table_context):
            return {}
        return dict(get_option_choices(table_spec, option, table_context))

    def select_primary_rows(self, fuel: str, table: Table) -> Table:
        primary_model = self.run.provenance.fuels[fuel].headline
        return replace(
            table, data=table.data[table.data["method"].isin([primary_model, f"Model {primary_model}"])]
        )

    def get_paragraphs(self, key: str) -> list[Text]:
        return [Text(paragraph) for paragraph in self._paragraphs.get(key, [])]

    def build_fuel_heading(self, fuel: str) -> list[Heading]:
        return [Heading(fuel, 3)] if len(self.fuels) > 1 else []

    def assign_caption(self, prefix: str, title: str) -> str:
        """Return `title` with the next number for `prefix`, which is "Table" or "Figure"."""
        self._caption_counts[prefix] += 1
        return f"{prefix} {self._caption_counts[prefix]}. {title}"

    def build_table(self, table: Table, keys: Sequence[str] = ()) -> ReportTable:
        """Format the columns `keys` of `table`, by default all, under the next table number.

        Rows of zeros are omitted. A table with no rows left takes no number, since the report omits it.
        """
        if keys:
            table = replace(table, columns=tuple(table.get_column(key) for key in keys))
        table = _drop_zero_rows(table)
        caption = self.assign_caption("Table", table.title) if len(table.data) else ""
        report_table = build_report_table(table, caption, _list_table_notes(table))
        if not table.suppression_note:
            return report_table
        rows = _flag_empty_rows(report_table)
        flag_prefix = f"{WITHHELD_FLAG}: " if rows != report_table.rows else ""
        notes = (*report_table.notes, flag_prefix + table.suppression_note)
        return replace(report_table, rows=rows, notes=notes)

    def build_figures(self, table: Table) -> Iterator[ReportFigure]:
        """Yield the figure of `table`, if any, split into parts if its categories would not fit a page."""
        if not table.figure:
            return
        caption = self.assign_caption("Figure", table.title)
        notes = tuple(filter(None, (*_list_table_notes(table), table.suppression_note)))
        pages = [table]
        if isinstance(table.figure, IntervalPlotSpec):
            page_indices = pd.factorize(table.data[table.figure.category])[0] // _MAX_CATEGORIES_PER_FIGURE
            pages = [replace(table, data=rows) for _, rows in table.data.groupby(page_indices)]
        for number, page in enumerate(pages, 1):
            part_label = f" (part {number} of {len(pages)})" * (len(pages) > 1)
            yield ReportFigure(page, caption + part_label, notes if number == len(pages) else ())


def _drop_zero_rows(table: Table) -> Table:
    """Drop the rows whose numbers are all 0 or blank. An entirely blank row may be suppressed, and stays."""
    numbers = table.data[[column.key for column in table.shown_columns if column.decimals is not None]]
    is_zero = numbers == 0
    return replace(table, data=table.data[~(is_zero.any(axis=1) & (is_zero | numbers.isna()).all(axis=1))])


def _flag_empty_rows(report_table: ReportTable) -> list[tuple[str, ...]]:
    """Fill the rows that have no number with the suppression flag, since blanks would look like an error."""
    numeric_indices = [
        index for index, column_type in enumerate(report_table.column_types) if column_type == "number"
    ]
    return [
        row
        if any(row[index] for index in numeric_indices)
        else tuple(
            WITHHELD_FLAG if column_index in numeric_indices else cell
            for column_index, cell in enumerate(row)
        )
        for row in report_table.rows
    ]


def _list_table_notes(table: Table) -> tuple[str, ...]:
    """Return the notes of `table`, after its quality rating if the checks failed.

    Other warnings appear only at the top of the report, but this one must survive being copied out of it.
    """
    if table.rating and table.rating.level == "unsound":
        return table.rating.summary_line, *table.notes
    return table.notes
