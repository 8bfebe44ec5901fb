"""The reader of delimited text. It detects the encoding, the separator, the header and the decimal mark."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import AMBIGUOUS_NUMBER_PATTERN, detect_decimal_marks, match_pattern
from recs_desktop.core.progress import Progress
from recs_desktop.io.readers.compression import open_decompressed
from recs_desktop.io.readers.csv_body import BLOCK_SIZE, CsvBody, read_line, split_rows
from recs_desktop.io.readers.header import MAX_HEADER_ROWS, Header, find_header
from recs_desktop.io.readers.sheet import FOOTNOTE_PATTERN, ColumnValues, Sheet, is_number
from recs_desktop.io.readers.short_rows import ShortRows
from recs_desktop.schema.data_schema import ReadOptions
from recs_desktop.schema.limits import validate_limit

SEPARATORS = ",;\t|"
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")


def _detect_encoding(sample: bytes, file_name: str) -> str:
    import chardet

    encoding = chardet.detect(
        sample, max_bytes=len(sample), include_encodings=ENCODINGS, no_match_encoding="utf-8"
    )["encoding"]
    if encoding is None:
        raise UserError(
            f"{file_name} is not a table: it is a PDF, an image or another binary file. Export the data as "
            "CSV or as a workbook. If it is a workbook already, give it the right extension, such as .xlsx."
        )
    # The rest of a file that starts in ASCII is decoded as UTF-8, which rejects invalid bytes.
    return "utf-8" if encoding == "ascii" else encoding


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that isolates the most numbers or, if there are none, the most fields."""

    def compute_score(separator: str) -> tuple[int, int]:
        rows = [line.replace('"', "").split(separator, 100) for line in lines]
        return sum(is_number(cell) for row in rows if len(row) > 1 for cell in row), sum(map(len, rows))

    nonblank_lines = [line.strip() for line in lines if line.strip()]
    separated_lines = [line for line in nonblank_lines if any(separator in line for separator in SEPARATORS)]
    if separated_lines and all(map(is_number, separated_lines)):
        # The file has one column, and its commas are part of the numbers.
        return ";"
    return " " if _is_space_delimited(nonblank_lines) else max(SEPARATORS, key=compute_score)


def _is_space_delimited(lines: list[str]) -> bool:
    """Return whether `lines` are as R's write.table writes them, with or without row names."""
    if len(lines) < 2 or any(separator in lines[0] for separator in SEPARATORS):
        return False
    name_count, *field_counts = (len(row) for row in split_rows(lines, " "))
    has_several_names = name_count > 2 or '" "' in lines[0]
    return has_several_names and set(field_counts) in ({name_count}, {name_count + 1})


def _complete_column_names(header: Header, lines: list[str], separator: str) -> list[str]:
    """Return the header's names, with "" for an unnamed column: R's row names, or a trailing separator."""
    names = header.names
    lines = [line for line in lines if line.strip() and not FOOTNOTE_PATTERN.match(line)]
    rows = list(split_rows(lines, separator))
    if not rows or any(len(row) != len(names) + 1 for row in rows):
        return names
    first_fields = [row[0] for row in rows]
    is_quoted = all(line.startswith('"') for line in lines)
    if not any(row[-1].strip() for row in rows):
        return [*names, ""]
    # Between commas, one value too many is as likely to be a decimal comma.
    if len(set(first_fields)) == len(first_fields) and (is_quoted or separator != ","):
        header.messages.append("The first column has no name, and was taken for row names.")
        return ["", *names]
    return names


def _is_padded(lines: list[str], separator: str) -> bool:
    text = "".join(lines)
    return f'{separator} "' in text or 2 * text.count(f"{separator} ") > text.count(separator)


def _try_cast_numbers(texts: pa.Array, decimal_marks: set[str], separator: str) -> FloatArray | None:
    """Cast `texts` to floats with a decimal point, or return None if they need the full parser.

    Adds "." to `decimal_marks` if the texts require it.
    """
    try:
        texts[:20].cast(pa.float64())  # A cast that fails is slow in proportion to its length.
        numbers = texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    magnitudes = np.abs(numbers)
    starts_with_zero = pc.starts_with(texts, "0").fill_null(False).to_numpy(zero_copy_only=False)
    has_leading_zero = starts_with_zero & (magnitudes >= 1)
    if has_leading_zero.any() or (magnitudes >= 1e15).any():
        return None
    # With another separator, later decimal commas could make a column of values like 1.234 ambiguous.
    if "." not in decimal_marks or separator != ",":
        texts_with_point = texts.filter(pc.match_substring(texts, "."))
        if len(texts_with_point):
            if "," in decimal_marks or match_pattern(texts_with_point, AMBIGUOUS_NUMBER_PATTERN).all():
                return None
            decimal_marks.add(".")
    return numbers


def _read_columns(
    body: CsvBody, decimal_marks: set[str], note_rows: list[int], short_rows: ShortRows
) -> tuple[list[ColumnValues], IndexArray]:
    """Return the columns of `body`, as numbers where a fast cast succeeds, and the row numbers."""
    blocks_by_column: list[list[ColumnValues]] = [[] for _ in range(body.column_count)]
    row_number_blocks = [np.empty(0, dtype=np.intp)]
    text_columns: set[int] = set()
    reread_columns: list[int] = []
    for table, row_numbers in body.iter_tables(note_rows, short_rows):
        for column_index, column in enumerate(table.columns):
            texts = column.combine_chunks()
            numbers = (
                None
                if column_index in text_columns
                else _try_cast_numbers(texts, decimal_marks, body.separator)
            )
            if numbers is None and column_index not in text_columns:
                text_columns.add(column_index)
                reread_columns += [column_index] if len(row_number_blocks) > 1 else []
            blocks_by_column[column_index].append(texts if numbers is None else numbers)
        row_number_blocks.append(row_numbers)
    if reread_columns:
        # These columns turned out to be text after earlier blocks were cast, so their text is read again.
        for block_index, (table, _) in enumerate(body.iter_tables([], ShortRows())):
            for column_index in reread_columns:
                blocks_by_column[column_index][block_index] = table.column(column_index).combine_chunks()
    columns: list[ColumnValues] = []
    for column_index in range(body.column_count):
        blocks = blocks_by_column[column_index]
        blocks_by_column[column_index] = []
        columns.append(
            pa.concat_arrays(blocks) if column_index in text_columns else np.concatenate([[], *blocks])
        )
        if column_index % 16 == 0:
            pa.default_memory_pool().release_unused()
    return columns, np.concatenate(row_number_blocks)


def _select_decimal_mark(decimal_marks: set[str], separator: str) -> str:
    if len(decimal_marks) == 1:
        return min(decimal_marks)
    return "." if separator == "," else ""


@contextmanager
def _open_delimited(
    path: Path, options: ReadOptions, progress: Progress, row_limit_name: str
) -> Iterator[tuple[CsvBody, Sheet]]:
    """Yield the file's body, and a sheet with no rows that holds what its header says."""
    file_name = path.name
    file_size = max(path.stat().st_size, 1)
    with path.open("rb") as file:
        stream, member_names = open_decompressed(file, file_name, options.sheet)
        encoding = codecs.lookup(
            options.encoding or _detect_encoding(stream.read(BLOCK_SIZE), file_name)
        ).name
        text_stream = io.TextIOWrapper(stream, encoding)
        text_stream.seek(0)
        lines = [read_line(text_stream, file_name).removeprefix("\ufeff") for _ in range(MAX_HEADER_ROWS)]
        separator = _detect_separator(lines)
        validate_limit("columns", max(line.count(separator) for line in lines), file_name)
        top_rows = list(split_rows(lines, separator))
        header = find_header(top_rows, file_name)
        header_reader = split_rows(lines, separator)
        # Consuming the header's rows counts their lines, which differ if a field has a line break.
        list(islice(header_reader, header.first_data_row))
        names = _complete_column_names(header, lines[header_reader.line_num :], separator)
        body = CsvBody(
            file_name,
            text_stream,
            separator,
            column_count=len(names),
            first_line=header_reader.line_num,
            first_row=header.first_data_row + 1,
            is_padded=_is_padded(lines[header_reader.line_num :], separator),
            row_limit_name=row_limit_name,
            report_progress=lambda: progress.report(f"Reading {file_name}", file.tell() / file_size),
        )
        messages = header.messages
        if not options.encoding and not encoding.startswith("utf-8"):
            messages.append(
                f"The text is not UTF-8, and was read as {encoding}. If it looks wrong, choose its encoding."
            )
        units = [""] * (len(names) - len(header.names) if not names[0] else 0) + header.units
        no_rows = np.empty(0, np.intp)
        yield (
            body,
            Sheet(
                names,
                [],
                no_rows,
                sheet_names=member_names,
                messages=messages,
                units=units,
                preamble=header.preamble,
            ),
        )


def _list_row_messages(note_rows: list[int], short_rows: ShortRows) -> list[str]:
    messages = [f"The note from row {row:,} on was skipped." for row in note_rows[:1]]
    if short_rows.row_count:
        messages.append(
            f"Fields omitted at the end of a row were read as blank ({short_rows.row_count:,} of the rows)."
        )
    return messages


def read_delimited(path: Path, options: ReadOptions, progress: Progress, row_limit_name: str) -> Sheet:
    decimal_marks = set(options.decimal)
    note_rows: list[int] = []
    short_rows = ShortRows()
    with _open_delimited(path, options, progress, row_limit_name) as (body, sheet):
        sheet.columns, sheet.row_numbers = _read_columns(body, decimal_marks, note_rows, short_rows)
    short_rows.validate(sheet.columns, sheet.row_numbers, path.name)
    if not options.decimal:
        decimal_marks |= detect_decimal_marks(
            column for column in sheet.columns if isinstance(column, pa.Array)
        )
    sheet.decimal_mark = _select_decimal_mark(decimal_marks, body.separator)
    sheet.messages += _list_row_messages(note_rows, short_rows)
    return sheet


def iter_delimited_sheets(path: Path, options: ReadOptions, progress: Progress) -> Iterator[Sheet]:
    """Yield a sheet for each block of the file. The decimal mark is that of the blocks so far."""
    decimal_marks = set(options.decimal)
    note_rows: list[int] = []
    short_rows = ShortRows()
    with _open_delimited(path, options, progress, "reads") as (body, header):
        for table, row_numbers in body.iter_tables(note_rows, short_rows):
            columns: list[ColumnValues] = []
            for column in table.columns:
                texts = column.combine_chunks()
                numbers = _try_cast_numbers(texts, decimal_marks, body.separator)
                columns.append(texts if numbers is None else numbers)
                if numbers is None and not options.decimal:
                    decimal_marks |= detect_decimal_marks([texts.unique()])
            if (
                len(row_numbers)
                and short_rows.last_rows.get(min(short_rows.row_counts, default=0), 0) >= row_numbers[0]
            ):
                short_rows.validate(columns, row_numbers, path.name)
            yield replace(
                header,
                columns=columns,
                row_numbers=row_numbers,
                decimal_mark=_select_decimal_mark(decimal_marks, body.separator),
                messages=header.messages + _list_row_messages(note_rows, short_rows),
            )
