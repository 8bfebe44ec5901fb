"""The workbook's first two sheets: the summary and the table of contents."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from recs_desktop.export.metadata import (
    describe_run,
    get_main_fuel,
    get_quality_ratings,
    get_run_title,
    list_run_data_warnings,
    list_run_warnings,
)
from recs_desktop.export.sheets import Worksheet, format_column_header
from recs_desktop.reporting.registry import ExportedTable
from recs_desktop.run import Run
from recs_desktop.tables.table import Table

_SUMMARY_WIDTHS = [34, 16, 16, 16, 12, 22]
_SUMMARY_KEYS = ("label", "estimate", "lower_95", "upper_95", "share", "rests_on")


class TableLocation(NamedTuple):
    export: ExportedTable
    sheet: Worksheet
    row: int


def write_summary(
    sheet: Worksheet, run: Run, summaries: Sequence[ExportedTable], contents_sheet: Worksheet
) -> None:
    sheet.set_widths(_SUMMARY_WIDTHS)
    ratings = get_quality_ratings(run)
    run_description = describe_run(run)
    byline = (
        run.specification.reporting.author.strip(),
        run_description["Data"],
        f"primary model: {run_description['Primary model']}",
    )
    sheet.write_heading(
        get_run_title(run),
        " · ".join(filter(None, byline)),
        list_run_warnings(run),
        ratings[get_main_fuel(run)],
    )
    sheet.write_link(
        0, contents_sheet, sheet.workbook.get_format("link"), "The other tables are listed under Contents"
    )
    sheet.row += 1
    for fuel, rating in ratings.items():
        table = next((summary.table for summary in summaries if summary.fuel == fuel), None)
        sheet.row += 1
        sheet.write_paragraph(table.title if table else fuel, "section")
        if fuel != get_main_fuel(run):
            sheet.write_paragraph(rating.summary_line, rating.level)
        if table:
            for note in table.all_notes:
                sheet.write_paragraph(note, "")
            _write_end_uses(sheet, table)
        for reason in rating.reasons:
            sheet.write_paragraph(f"{reason.step_label}: {reason.text} {reason.remedy}", "note")
    if data_warnings := list_run_data_warnings(run):
        sheet.row += 1
        sheet.write_paragraph("Data warnings", "section")
        for data_warning in data_warnings:
            sheet.write_paragraph(data_warning, "")


def _write_end_uses(sheet: Worksheet, table: Table) -> None:
    get_format = sheet.workbook.get_format
    columns = [table.get_column(key) for key in _SUMMARY_KEYS]
    sheet.write_column_headers(
        list(map(format_column_header, columns)),
        [column.decimals is not None for column in columns],
    )
    first_row = sheet.row
    for row in table.data[list(_SUMMARY_KEYS)].itertuples(index=False, name=None):
        for index, (value, column) in enumerate(zip(row, columns, strict=True)):
            alignment = "indent" if column.decimals is None else "right"
            sheet.write_value(
                index,
                value,
                column,
                get_format("cell", alignment, "minor" * column.minor, decimals=column.decimals),
            )
        sheet.row += 1
    data_bars = {"type": "data_bar", "bar_color": "#A9CDEB", "min_type": "num", "min_value": 0}
    sheet.xlsx.conditional_format(first_row, 1, sheet.row - 1, 1, data_bars)
    sheet.row += 1


def write_contents(
    sheet: Worksheet,
    run: Run,
    locations: Sequence[TableLocation],
    omission_notes: Sequence[str],
) -> None:
    """Write a row for each table, under its section and group, with a link for each fuel that has it."""
    get_format = sheet.workbook.get_format
    fuels = list(run.provenance.fuels)
    sheet.set_widths([34, 70, *[22] * (len(fuels) - 1)])
    subtitle = "Numbers are unrounded, in the unit that heads their column. Only their display is rounded."
    sheet.write_heading(
        "Contents", subtitle, [*list_run_warnings(run), *omission_notes], get_quality_ratings(run)[fuels[0]]
    )
    by_name: dict[str, list[TableLocation]] = {}
    for location in locations:
        by_name.setdefault(location.export.name, []).append(location)
    groups = list(dict.fromkeys(_format_group_label(location.export) for location in locations))
    rows = sorted(by_name.values(), key=lambda row: groups.index(_format_group_label(row[0].export)))
    for group, group_rows in groupby(rows, key=lambda row: _format_group_label(row[0].export)):
        sheet.row += 1
        sheet.write_band(sheet.workbook.translate(group))
        for first, *other_fuels in group_rows:
            sheet.xlsx.set_row(sheet.row, None, None, {"level": 1})
            sheet.write_link(0, first.sheet, get_format("cell", "link", "indent"))
            sheet.write_text(1, first.export.table.title, get_format("cell", "shrink"))
            for export, target, row in other_fuels:
                link_format = get_format("cell", "link")
                sheet.write_link(1 + fuels.index(export.fuel), target, link_format, export.fuel, row)
            sheet.row += 1
    sheet.xlsx.outline_settings(symbols_below=False)
    sheet.row += 1
    sheet.write_band("This run")
    for label, value in describe_run(run).items():
        sheet.write_text(0, label, get_format("cell", "indent"))
        sheet.write_text(1, value, get_format("cell"))
        sheet.row += 1


def _format_group_label(export: ExportedTable) -> str:
    return ": ".join(filter(None, [export.spec.section, export.spec.group]))
