"""Worksheet formatting that calamine does not read: hidden rows, and OpenDocument's merged cells."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

CellPosition = tuple[int, int]
"""A zero-based row index and column index."""

_TABLE_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row\b(?=[^>]*\bhidden="(?:1|true)")[^>]*\br="(\d+)"')
_CHUNK_SIZE = 4_000_000


@dataclass
class WorksheetFormat:
    hidden_rows: list[range] = field(default_factory=list)
    """Ranges of zero-based row indices."""
    merged_ranges: list[tuple[CellPosition, CellPosition]] = field(default_factory=list)
    """The first and the last cell of each merged range."""


def read_worksheet_format(path: Path, sheet_name: str) -> WorksheetFormat:
    """Return the formatting of `sheet_name`, which is empty for Excel's binary formats."""
    if not zipfile.is_zipfile(path):
        return WorksheetFormat()
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return _read_ods_format(archive, sheet_name)
        return WorksheetFormat([range(row - 1, row) for row in _iter_hidden_excel_rows(archive, sheet_name)])


def _iter_hidden_excel_rows(archive: zipfile.ZipFile, sheet_name: str) -> Iterator[int]:
    member_names = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if not set(member_names) <= set(archive.namelist()):
        return
    workbook, relations = (ElementTree.fromstring(archive.read(member)) for member in member_names)
    entry = next(entry for entry in workbook.iterfind(".//{*}sheet") if entry.get("name") == sheet_name)
    relation_id = next(value for name, value in entry.items() if name.endswith("}id"))
    target = next(relation.get("Target", "") for relation in relations if relation.get("Id") == relation_id)
    # Searching the bytes is much faster than parsing the XML a second time.
    with archive.open(str(PurePosixPath("/xl", target)).lstrip("/")) as stream:
        remainder = b""
        while chunk := stream.read(_CHUNK_SIZE):
            complete_tags, _, remainder = (remainder + chunk).rpartition(b">")
            if b"hidden=" in complete_tags:
                yield from map(int, _HIDDEN_ROW.findall(complete_tags))


def _read_ods_format(archive: zipfile.ZipFile, sheet_name: str) -> WorksheetFormat:
    def get_count(element: ElementTree.Element, attribute: str) -> int:
        return int(element.get(f"{_TABLE_NAMESPACE}number-{attribute}", 1))

    worksheet_format = WorksheetFormat()
    row = 0
    with archive.open("content.xml") as stream:
        for _, element in ElementTree.iterparse(stream):
            if element.tag == f"{_TABLE_NAMESPACE}table":
                if element.get(f"{_TABLE_NAMESPACE}name") == sheet_name:
                    return worksheet_format
                worksheet_format = WorksheetFormat()
                row = 0
            elif element.tag == f"{_TABLE_NAMESPACE}table-row":
                column = 0
                row_count = get_count(element, "rows-repeated")
                for cell in element:
                    row_span = get_count(cell, "rows-spanned")
                    column_span = get_count(cell, "columns-spanned")
                    if row_span * column_span > 1:
                        worksheet_format.merged_ranges.append(
                            ((row, column), (row + row_span - 1, column + column_span - 1))
                        )
                    column += get_count(cell, "columns-repeated")
                if element.get(f"{_TABLE_NAMESPACE}visibility", "visible") != "visible":
                    worksheet_format.hidden_rows.append(range(row, row + row_count))
                row += row_count
                element.clear()
    return WorksheetFormat()
