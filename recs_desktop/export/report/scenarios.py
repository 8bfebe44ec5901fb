"""The report's section on scenarios: one table of their totals, and a chart of each."""

from collections.abc import Iterator
from dataclasses import replace

from recs_desktop.export.report.context import ReportContext
from recs_desktop.export.report.elements import ReportElement
from recs_desktop.reporting.results.scenarios.impacts import ALL, ALL_FUELS
from recs_desktop.reporting.results.scenarios.tables import CHART_KEY, IMPACTS_KEY, MEASURE, SCENARIO


def build_scenarios_section(context: ReportContext) -> Iterator[ReportElement]:
    fuel = context.fuels[0]
    for name in context.list_choices(fuel, CHART_KEY, SCENARIO):
        for chart in context.find_tables(fuel, CHART_KEY, scenario=name):
            yield from context.build_figures(chart)
    for measure in context.list_choices(fuel, IMPACTS_KEY, MEASURE):
        for table in context.find_tables(fuel, IMPACTS_KEY, measure=measure):
            data = table.data
            totals = replace(
                table, data=data[(data["by"] == "") & (data["fuel"] == ALL_FUELS) & (data["end_use"] == ALL)]
            )
            # The charts' notes have described the scenarios, which the first notes do.
            totals = replace(totals, notes=table.notes[len(totals.data) + 1 :])
            yield context.build_table(totals, ["scenario", "change", "lower_95", "upper_95", "relative"])
