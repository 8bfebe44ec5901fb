"""Collection of all the text that a user reads in the exports, and patterns to search it for."""

import re

import openpyxl

from recs_desktop.export.directory import write_results
from recs_desktop.export.publication import write_publication
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportFigure
from recs_desktop.export.report.html import render_element
from recs_desktop.export.selection import ExportSelection
from recs_desktop.tables.table import format_value
from tests.export.selections import select_all_sections

US_UNIT_PATTERN = (
    r"(?i)°F|fahrenheit|\b(k|mm)?btu\b|\btherms?\b|\bgal(lons?)?\b|\bft\b|\bf(ee|oo)t\b|\binch(es)?\b"
    r"|\bmiles?\b|\b(ccf|mcf|cfm|lbs?|cords?)\b"
)
HOME_PATTERN = r"(?i)\b(home|household)s?\b"


def iter_table_texts(table):
    yield from (table.title, *table.all_notes, *table.warnings, getattr(table.figure, "axis", ""))
    for column in table.shown_columns:
        yield column.heading
        if column.decimals is None:
            yield from (format_value(value, column) for value in table.data[column.key].unique())


def iter_export_texts(run, directory, checks=False):
    """Export `run` to `directory`, and yield the text of its workbooks and its report."""
    writers = {"publication.xlsx": lambda path: write_publication(run, path)}
    write_results(run, directory, ExportSelection(True, checks), extra_writers=writers)
    for path in directory.glob("*.xlsx"):
        for sheet in openpyxl.load_workbook(path, read_only=True):
            yield sheet.title
            yield from (value for row in sheet.values for value in row if isinstance(value, str))
    for element in build_report(select_all_sections(run), checks=checks).elements:
        yield render_element(element)
        if isinstance(element, ReportFigure):
            yield from iter_table_texts(element.table)


def find_matches(pattern, texts):
    """Return each match of `pattern` in `texts`, with its context."""
    matches = ((text, match) for text in set(texts) for match in re.finditer(pattern, text))
    return sorted({text[max(match.start() - 40, 0) : match.end() + 20] for text, match in matches})
