"""The publication workbook, in the layout of EIA's end-use tables, and the energy balance."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.export.balance_sheet import write_balance_sheet
from recs_desktop.export.metadata import (
    format_primary_model,
    get_main_fuel,
    list_export_warnings,
)
from recs_desktop.export.sheets import Workbook, Worksheet, create_workbook, format_fuel_prefix
from recs_desktop.io.levels import get_column_label
from recs_desktop.reporting.disclosure.release import WITHHELD_FLAG, get_released_rating
from recs_desktop.reporting.publication import APPLIANCE_KEYS, ESTIMATE_KEYS, Breakdown, PublicationEstimates
from recs_desktop.reporting.registry import TABLE_REGISTRY, is_table_available
from recs_desktop.reporting.results.appliances import build_appliance_columns
from recs_desktop.reporting.results.breakdowns import MEASURES, build_measure_column
from recs_desktop.reporting.results.methods import EndUseAggregate
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.run import Run
from recs_desktop.tables.conversion import get_display_column
from recs_desktop.tables.table import Column

ALL_HOMES = "All homes"
_SHEET_NAMES = {"total": "Totals", "average": "Per home", "user_average": "Per user", "share": "Shares"}
_HOUSEHOLDS_COLUMN = Column("households", "Households", 0)
_RSE_COLUMN = Column("rse", "Relative standard error", 1, "%")
_CHART_COLORS = ("#0B2F6B", "#CF4A0C", "#7FB8E0", "#00855F")
_MAX_LEVELS_PER_CHART = 60
_FIRST_END_USE_COLUMN = 2
"""The sheet's first two columns hold the level labels and the household counts."""


@dataclass(frozen=True)
class Panel:
    """A group of rows under one title. Each cell is a number or a flag."""

    title: str
    row_labels: list[str]
    cells: pd.DataFrame


def write_publication(run: Run, path: Path, progress: Progress = SILENT) -> None:
    """Write each fuel's estimates under its primary model, for all homes and for each breakdown.

    A flagged value is never written.
    """
    if not run.calibrations:
        raise UserError("The publication tables need the household data, which this copy leaves out.")
    with create_workbook(path, run) as workbook:
        for fuel in run.provenance.fuels:
            context = TableContext(run, fuel, {}, progress.to_silent())
            _FuelSheetWriter(workbook, context).write_sheets(progress)
        context = TableContext(run, get_main_fuel(run), {}, progress.to_silent())
        if is_table_available(TABLE_REGISTRY["energy_balance"], context):
            write_balance_sheet(workbook, context)


def _write_heading(sheet: Worksheet, context: TableContext, title: str, subtitle_suffix: str = "") -> None:
    model = format_primary_model(context.run, context.fuel)
    subtitle = f"Estimates from {model}, the primary model · {context.run.provenance.source}{subtitle_suffix}"
    sheet.write_heading(title, subtitle, list_export_warnings(context), get_released_rating(context))


class _FuelSheetWriter:
    """Writes one fuel's sheets: the estimates and RSEs of each measure, the charts and the appliances."""

    def __init__(self, workbook: Workbook, context: TableContext) -> None:
        self.workbook = workbook
        self.context = context
        self.dataset = context.dataset
        self.estimates = PublicationEstimates(context)
        self.households = {by: self.estimates.estimate_households(by) for by in self.estimates.breakdowns}
        is_main_fuel = context.fuel == get_main_fuel(context.run)
        self.name_prefix = "" if is_main_fuel else format_fuel_prefix(context.fuel)

    def write_sheets(self, progress: Progress) -> None:
        for index, (measure, name) in enumerate(_SHEET_NAMES.items()):
            progress.report("Publication tables", index / len(_SHEET_NAMES))
            self._write_measure(measure, name)
        self._write_appliances()

    def _add_sheet(self, name: str) -> Worksheet:
        return self.workbook.add_sheet(self.name_prefix + name)

    def _format_breakdown(self, by: Breakdown) -> str:
        return " × ".join(get_column_label(self.dataset.raw_table, column) for column in by)

    def _format_aggregate(self, aggregate: EndUseAggregate) -> str:
        is_group = 1 < len(aggregate.end_uses) < len(self.dataset.fuel.end_uses)
        return f"Group: {aggregate.label}" if is_group else aggregate.label

    def _write_measure(self, measure: str, name: str) -> None:
        aggregates = self.estimates.aggregates
        panels: dict[str, list[Panel]] = {key: [] for key in ESTIMATE_KEYS}
        for by in self.estimates.breakdowns:
            flagged = self.estimates.estimate_measure(by, measure)
            level_labels = flagged.frame["level_label"].iloc[:: len(aggregates)].tolist()
            for key in ESTIMATE_KEYS:
                cells_by_level = flagged.cells[key].to_numpy().reshape(len(level_labels), -1)
                cells = pd.DataFrame(np.column_stack([self.households[by].cells[key], cells_by_level]))
                panels[key].append(Panel(self._format_breakdown(by), level_labels, cells))
        # The display unit is chosen for the last breakdown's levels, whose values are smaller than the total.
        scale_frame = flagged.frame.assign(estimate=flagged.frame["estimate"] / 4)
        estimate_column = get_display_column(
            build_measure_column(self.dataset, measure, scale_frame), self.context.unit_system
        )
        labels = map(self._format_aggregate, aggregates)
        columns = [_HOUSEHOLDS_COLUMN, *(replace(estimate_column, label=label, unit="") for label in labels)]
        title = f"{self.context.fuel} by end use: {MEASURES[measure].lower()} ({estimate_column.unit})"
        sheet = self._add_sheet(name)
        start_rows = self._write_panels(sheet, title, columns, panels["estimate"])
        self._write_panels(
            self._add_sheet(f"{name} RSE"),
            f"Relative standard errors (%) of “{sheet.xlsx.name}”",
            [replace(_RSE_COLUMN, label=column.label, unit="") for column in columns],
            panels["rse"],
        )
        if measure == "total":
            end_use_columns = [
                column_index
                for column_index, aggregate in enumerate(aggregates, _FIRST_END_USE_COLUMN)
                if len(aggregate.end_uses) == 1
            ]
            chart_writer = _ChartWriter(self._add_sheet("Charts"), sheet, estimate_column.unit, self.context)
            chart_writer.write_charts(panels["estimate"], start_rows, end_use_columns)

    def _write_appliances(self) -> None:
        estimates = {by: self.estimates.estimate_appliances(by) for by in self.estimates.breakdowns}
        panels = []
        for by, flagged in estimates.items():
            for level, rows in flagged.frame.groupby("level_label", sort=False):
                title = f"{self._format_breakdown(by)}: {level}" if by else ALL_HOMES
                panels.append(Panel(title, rows["label"].tolist(), flagged.cells.loc[rows.index]))
        columns = {
            column.key: get_display_column(column, self.context.unit_system)
            for column in build_appliance_columns(self.dataset, estimates[()].frame)
        }
        self._write_panels(
            self._add_sheet("Appliances"),
            f"{self.context.fuel} by appliance: owners, saturation and use per owner",
            [columns[key] for key in APPLIANCE_KEYS],
            panels,
        )

    def _write_panels(
        self, sheet: Worksheet, title: str, columns: list[Column], panels: list[Panel]
    ) -> list[int]:
        """Fill `sheet`, and return the index of its header row followed by each panel's first row."""
        get_format = self.workbook.get_format
        headings = [column.heading for column in columns]
        label_width = max(len(text) for panel in panels for text in (panel.title, *panel.row_labels))
        word_widths = [max(map(len, heading.split() or [""])) for heading in headings]
        widths = [min(max(label_width + 5, 20), 70), *(max(width + 3, 13) for width in word_widths)]
        sheet.set_widths(widths, frozen_count=1)
        _write_heading(sheet, self.context, title)
        start_rows = [sheet.row]
        sheet.write_frozen_header(["", *headings], [False] + [True] * len(headings))
        for panel in panels:
            if panel.title:
                sheet.write_band(self.workbook.translate(panel.title))
            start_rows.append(sheet.row)
            font_style = "" if panel.title else "bold"
            for label, row in zip(panel.row_labels, panel.cells.to_numpy(), strict=True):
                self.context.progress.raise_if_cancelled()
                sheet.write_text(
                    0, self.workbook.translate(label), get_format("cell", font_style or "indent")
                )
                for column_index, (value, column) in enumerate(zip(row, columns, strict=True), 1):
                    cell_format = get_format("cell", "right", font_style, decimals=column.decimals)
                    sheet.write_value(column_index, value, column, cell_format)
                sheet.row += 1
        sheet.write_notes(self._list_notes())
        return start_rows

    def _list_notes(self) -> list[str]:
        reporting = self.context.run.specification.reporting
        return [
            f"Q: not shown, because the relative standard error (RSE) is above {reporting.max_rse:g}% or "
            f"fewer than {reporting.min_cases} sampled homes have this end use. An average or a share is "
            f"also Q when its total is. N: no sampled home has it. {WITHHELD_FLAG}: withheld, so that no "
            "value based on fewer than three households can be derived (complementary suppression).",
            "Totals include flagged cells, and groups repeat their end uses, so columns may not add up. "
            "Households are weighted. “Per user” is the average over the homes that have the end use, its "
            "owners, and saturation is their share of all households.",
            f"RSEs cover calibration and sampling error. Sampling error: {self.dataset.design.description}.",
        ]


class _ChartWriter:
    """Writes native Excel charts. They refer to the cells of the totals sheet, so a flag draws no bar."""

    def __init__(self, sheet: Worksheet, totals_sheet: Worksheet, unit: str, context: TableContext) -> None:
        self.sheet = sheet
        self.totals_name = totals_sheet.xlsx.name
        self.unit = unit
        self.fuel = context.fuel
        self.page_breaks: list[int] = []
        sheet.set_widths([60, 60])
        _write_heading(sheet, context, f"{context.fuel} by end use", ". Flagged cells have no bar.")

    def write_charts(self, panels: list[Panel], start_rows: list[int], end_use_columns: list[int]) -> None:
        """Chart every end use for all homes, then the largest end uses for each breakdown.

        `start_rows` has the totals sheet's header row, then the first row of each of `panels`.
        `end_use_columns` has the indices of its columns that hold a single end use.
        """
        header_row, national_row, *breakdown_rows = start_rows
        left, right = end_use_columns[0], end_use_columns[-1]
        national_series = {
            "categories": self._build_range(header_row, left, header_row, right),
            "values": self._build_range(national_row, left, national_row, right),
        }
        self._add_chart(self.sheet.workbook.translate(ALL_HOMES), [national_series], len(end_use_columns))
        # A panel's cells lack the label column, so their indices are 1 less than the sheet's.
        national_totals = pd.to_numeric(panels[0].cells.iloc[0, left - 1 : right], errors="coerce")
        largest_columns = (national_totals.dropna().nlargest(len(_CHART_COLORS)).index + 1).tolist()
        for panel, top in zip(panels[1:], breakdown_rows, strict=True):
            bottom = top + len(panel.row_labels) - 1
            for first_row in range(top, bottom + 1, _MAX_LEVELS_PER_CHART) if largest_columns else ():
                last_row = min(first_row + _MAX_LEVELS_PER_CHART - 1, bottom)
                series = [
                    {
                        "name": [self.totals_name, header_row, column],
                        "categories": self._build_range(first_row, 0, last_row, 0),
                        "values": self._build_range(first_row, column, last_row, column),
                    }
                    for column in largest_columns
                ]
                self._add_chart(f"The largest end uses, by {panel.title}", series, last_row - first_row + 1)
        self.sheet.xlsx.set_h_pagebreaks(self.page_breaks[:-1])

    def _build_range(self, top: int, left: int, bottom: int, right: int) -> list[str | int]:
        return [self.totals_name, top, left, bottom, right]

    def _add_chart(self, title: str, series: list[dict[str, list[str | int]]], category_count: int) -> None:
        chart = self.sheet.workbook.xlsx.add_chart({"type": "bar"})
        for ranges, color in zip(series, _CHART_COLORS, strict=False):
            chart.add_series({**ranges, "fill": {"color": color}, "gap": 60})
        # The closing bracket keeps XlsxWriter from reading a name like Sheet!A1 as a formula.
        chart.set_title({"name": f"{title} ({self.fuel})", "name_font": {"size": 12}})
        chart.set_y_axis({"reverse": True, "interval_unit": 1, "crossing": "max"})
        gridlines = {"visible": True, "line": {"color": "#DFE3E9"}}
        axis_title = f"Total ({self.unit})"
        chart.set_x_axis({"name": axis_title, "major_gridlines": gridlines, "num_format": "General"})
        chart.set_legend({"position": "top"} if len(series) > 1 else {"none": True})
        height = 140 + category_count * (12 + 9 * len(series))
        chart.set_size({"width": 820, "height": height})
        self.sheet.xlsx.insert_chart(self.sheet.row + 1, 0, chart, {"description": f"Bar chart: {title}"})
        self.sheet.row += height // 20 + 3
        self.page_breaks.append(self.sheet.row)
