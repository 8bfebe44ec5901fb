"""The report's section on Model VI: the steps to the largest calibrated totals, and the assumptions."""

from collections.abc import Iterator
from dataclasses import replace

from recs_desktop.export.report.context import ReportContext
from recs_desktop.export.report.elements import ReportElement

_MAX_ASSUMPTIONS = 12
_ASSUMPTION_KEYS = ("label", "unit", "default", "mean", "lower_95", "upper_95")


def build_why_section(context: ReportContext) -> Iterator[ReportElement]:
    """Yield the waterfall of each fuel's largest end use, then the assumptions that moved most."""
    for fuel in context.fuels:
        for table in context.find_labeled_tables(fuel, "waterfall"):
            yield from context.build_figures(table if fuel == context.fuels[0] else replace(table, notes=()))
    for _, table in context.find_tables_by_fuel("calibrated_assumptions"):
        title = "The assumptions that moved most, Model VI"
        leading = (
            replace(table, title=title, data=table.data.head(_MAX_ASSUMPTIONS)).drop_note(0).drop_note(0)
        )
        yield context.build_table(leading, _ASSUMPTION_KEYS)
