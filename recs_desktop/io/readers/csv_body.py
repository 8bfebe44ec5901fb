"""Parsing the data rows of a CSV file with Arrow, one block at a time so that memory stays bounded."""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.io.readers.sheet import FOOTNOTE_PATTERN, is_number
from recs_desktop.io.readers.short_rows import ShortRows, build_field_count_error
from recs_desktop.schema.limits import LIMITS, validate_limit, validate_table_size

BLOCK_SIZE = 8_000_000
MAX_LINES_PER_FIELD = 200


def read_line(stream: IO[str], file_name: str) -> str:
    line = stream.readline(LIMITS["characters in a line"] + 1)
    validate_limit("characters in a line", len(line), file_name)
    return line


def split_rows(lines: list[str], separator: str) -> Any:
    """Return a `csv.reader` of `lines`, which yields lists of cells and counts lines in `line_num`."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class CsvBody:
    """The lines below the header of a CSV file."""

    file_name: str
    stream: IO[str]
    separator: str
    column_count: int
    first_line: int
    """The number of lines before the first data row."""
    first_row: int
    """The row number of the first data row, as the user sees it."""
    is_padded: bool
    """Spaces stand between separators and quotes, which Arrow's parser does not allow."""
    row_limit_name: str
    report_progress: Callable[[], None]

    def _iter_blocks(self) -> Iterator[str]:
        """Yield blocks of text that end at a line break outside a quoted field."""
        self.stream.seek(0)
        for _ in range(self.first_line):
            self.stream.readline()
        total_size = 0
        while block := self.stream.read(BLOCK_SIZE):
            self.report_progress()
            parts = [block, read_line(self.stream, self.file_name)]
            quote_count = sum(part.count('"') for part in parts)
            while quote_count % 2 and len(parts) < MAX_LINES_PER_FIELD:
                parts.append(read_line(self.stream, self.file_name))
                quote_count += parts[-1].count('"')
            total_size += len(block)
            validate_limit("bytes of text once unzipped", total_size, self.file_name)
            yield "".join(parts)

    def _remove_padding(self, block: str) -> str:
        output = io.StringIO()
        writer = csv.writer(output, delimiter=self.separator)
        # writerows would hold the GIL for the whole block, which would freeze the window.
        for row in split_rows(list(io.StringIO(block)), self.separator):
            writer.writerow(row)
        return output.getvalue()

    def _read_csv(
        self, data: bytes, handle_invalid_row: Callable[[arrow_csv.InvalidRow], str], pad_short_rows: bool
    ) -> pa.Table:
        names = [str(index) for index in range(self.column_count)]
        return arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
                pad_short_rows=pad_short_rows,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )

    def _parse_block(
        self, block: str, first_row: int, short_rows: ShortRows
    ) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        """Return the data rows, and the skipped rows, which are blank or notes. Adds to `short_rows`."""
        skipped_rows: list[arrow_csv.InvalidRow] = []
        long_rows: list[arrow_csv.InvalidRow] = []

        def handle_invalid_row(row: arrow_csv.InvalidRow) -> str:
            if self._is_blank(row) or self._is_note(row):
                skipped_rows.append(row)
            elif row.actual_columns < self.column_count:
                short_rows.add_row(first_row + row.number - 1, row.actual_columns)
            else:
                long_rows.append(row)
                return "error"
            return "skip"

        data = block.encode()
        earlier_short_row_count = short_rows.row_count
        try:
            table = self._read_csv(data, handle_invalid_row, pad_short_rows=False)
        except pa.ArrowInvalid:
            if not long_rows:
                raise
            row = first_row + long_rows[0].number - 1
            field_count = long_rows[0].actual_columns
            raise build_field_count_error(self.file_name, row, field_count, self.column_count) from None
        if short_rows.row_count > earlier_short_row_count:
            # Arrow does not report the rows that it pads, so the first pass has to identify them.
            table = self._read_csv(data, lambda _: "skip", pad_short_rows=True)
            long_indices = [row.number - 1 for row in skipped_rows if row.actual_columns > self.column_count]
            indices = np.delete(np.arange(len(table) + len(long_indices)), long_indices)
            table = table.filter(~np.isin(indices, [row.number - 1 for row in skipped_rows]))
        if len(table) and block.count('"') % 2:
            last_values = [value for value in table.slice(len(table) - 1).to_pylist()[0].values() if value]
            if last_values and "\n" in last_values[-1]:
                row = first_row + len(table) + len(skipped_rows) - 1
                raise UserError(f"{self.file_name}, row {row}: a quotation mark is opened and never closed.")
        return table, skipped_rows

    def _is_blank(self, row: arrow_csv.InvalidRow) -> bool:
        return not row.text.replace(self.separator, "").strip()

    def _is_note(self, row: arrow_csv.InvalidRow) -> bool:
        is_single_text = row.actual_columns == 1 and not is_number(row.text)
        return (is_single_text or bool(FOOTNOTE_PATTERN.match(row.text))) and "\n" not in row.text.strip()

    def iter_tables(
        self, note_rows: list[int], short_rows: ShortRows
    ) -> Iterator[tuple[pa.Table, IndexArray]]:
        """Yield each block's text columns and row numbers. Row numbers of footnotes go into `note_rows`."""
        first_row = self.first_row
        for block in self._iter_blocks():
            short_rows.has_final_newline = block.endswith("\n")
            if self.is_padded:
                block = self._remove_padding(block)
            # Counted before parsing, which would spend memory on every column of every empty line.
            validate_table_size(
                first_row - self.first_row + block.count("\n") - 1,
                self.column_count,
                self.file_name,
                self.row_limit_name,
            )
            # Spreadsheets can leave a million empty rows at the end, which need no parsing.
            end = block.find("\n", len(block.rstrip(f"{self.separator} \n"))) + 1 or len(block)
            table, skipped_rows = self._parse_block(block[:end], first_row, short_rows)
            row_count = len(table) + len(skipped_rows)
            row_numbers = np.delete(
                np.arange(first_row, first_row + row_count), [row.number - 1 for row in skipped_rows]
            )
            note_rows += [first_row + row.number - 1 for row in skipped_rows if not self._is_blank(row)]
            if note_rows and any(
                column.null_count < len(column) for column in table.filter(row_numbers > note_rows[0]).columns
            ):
                raise build_field_count_error(self.file_name, note_rows[0], 1, self.column_count)
            first_row += row_count + block.count("\n", end)
            yield table, row_numbers
