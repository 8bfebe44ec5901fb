"""The report's results by day: the chart of the year, and the end uses on its extreme days."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from recs_desktop.export.report.context import ReportContext
from recs_desktop.export.report.elements import ReportElement
from recs_desktop.reporting.results.methods import BOUNDS_95
from recs_desktop.tables.table import Table

_MAX_ROWS = 9


def build_day_elements(context: ReportContext, fuel: str) -> Iterator[ReportElement]:
    for chart in context.find_tables(fuel, "daily_chart"):
        yield from context.build_figures(chart)
    for table in context.find_tables(fuel, "extreme_days"):
        yield context.build_table(_pivot_extreme_days(table))


def _pivot_extreme_days(table: Table) -> Table:
    """Return the total and the largest end uses in rows, with the estimate and interval of each day."""
    data = table.data.drop_duplicates("end_use").set_index("end_use")[["label"]].head(_MAX_ROWS)
    columns = [table.get_column("label")]
    for day, rows in table.data.set_index("end_use").groupby("day", sort=False):
        for key in ("estimate", *BOUNDS_95):
            column = structs.replace(table.get_column(key), key=f"{day} {key}")
            if key == "estimate":
                column = structs.replace(column, label=str(day))
            columns.append(column)
            data[column.key] = rows[key]
    is_abridged = len(data) < table.data["end_use"].nunique()
    notes = (*table.notes, "The workbook has the smaller end uses.") if is_abridged else table.notes
    return replace(table, data=data, columns=tuple(columns), notes=notes, figure=None)
