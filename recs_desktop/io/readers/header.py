"""Detection of the column names among the first rows of a file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import NULL_TEXTS
from recs_desktop.io.readers.sheet import is_number

MAX_HEADER_ROWS = 60
"""The number of rows that are searched for the column names."""

Row = Sequence[str]

_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|^\d{4}-\d\d$")
_TEMPERATURE_UNIT = re.compile(
    r"(?i)[(\[]?(0\.1 ?|tenths (of )?)?((°|º|deg(rees?)?\.?)[ _]?[cfk]"
    r"|(°|deg(rees?)?)?[ _]?(celsius|fahrenheit|kelvins?)|[℃℉])[)\]]?"
)
_OTHER_UNIT = re.compile(r"(?i)[(\[]?([cfk]|[kmg]?wh|therms?|[cm]cf|m[3³]|[mg]j|(k|mm)?btu|gal(lons)?)[)\]]?")


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_data_row: int
    """A zero-based row index."""
    messages: list[str]
    units: list[str] = field(default_factory=list)
    preamble: dict[str, str] = field(default_factory=dict)


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in NULL_TEXTS and not is_number(cell)


def _compute_header_score(row: Row) -> tuple[int, int]:
    """Return the counts of distinct words and of identifiers in `row`, which are highest for the header.

    Titles and units have fewer distinct words, and descriptive labels contain spaces.
    """
    words = {cell.strip() for cell in row if _is_word(cell) and not _TEMPERATURE_UNIT.fullmatch(cell.strip())}
    return len(words), sum(map(str.isidentifier, words))


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(_DATE.search(cell))


def _is_unit(cell: str) -> bool:
    return any(pattern.fullmatch(cell.strip()) for pattern in (_TEMPERATURE_UNIT, _OTHER_UNIT))


def _is_unit_row(row: Row, next_row: Row) -> bool:
    """Return whether `row` has no number or date, and has words above the numbers in `next_row`.

    A single word must be a known unit, or the only text in a row of three or more columns.
    """
    words = [
        cell
        for cell, next_cell in zip(row, next_row, strict=False)
        if _is_word(cell) and is_number(next_cell)
    ]
    is_only_text = len(words) == len(_get_filled_cells(row)) == 1 and len(_get_filled_cells(next_row)) >= 3
    return (len(words) >= 2 or is_only_text or any(map(_is_unit, words))) and not any(map(_is_value, row))


def _get_filled_cells(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_name_row(row: Row) -> bool:
    cells = _get_filled_cells(row)
    return len(set(cells)) == len(cells) >= 2 and all(
        _is_word(cell) and not _is_value(cell) for cell in cells
    )


def _is_metadata(rows: Sequence[Row]) -> bool:
    """Return whether `rows` are one record, pairs of a key and a value, or a list of locations.

    Any other table is data, which must not be skipped.
    """
    filled_rows = [cells for cells in map(_get_filled_cells, rows) if len(cells) > 1]
    records = [cells for cells in filled_rows if any(map(_is_value, cells))]
    has_keys = 2 * sum(not re.search(r"\d", cells[0]) for cells in records) > len(records)
    is_key_value = has_keys and all(len(cells) == 2 for cells in records)
    is_locations = bool(filled_rows) and {"latitude", "longitude", "elevation"} <= set(filled_rows[0])
    return len(records) <= 1 or is_key_value or is_locations


def _count_metadata_rows(top_rows: Sequence[Row]) -> int:
    """Return the number of rows in a block of metadata above the column names, or 0."""
    row_count = 0
    for index in range(2, len(top_rows) - 1):
        if not _is_name_row(top_rows[index]) or not any(
            map(is_number, chain(*top_rows[index + 1 : index + 3]))
        ):
            continue
        names = _get_filled_cells(top_rows[index])
        rows_above = list(filter(None, map(_get_filled_cells, top_rows[:index])))
        if len(rows_above) < 2 or names in rows_above or not _is_metadata(top_rows[:index]):
            continue
        follows_record = any(map(_is_value, rows_above[-1]))
        follows_empty_row = not _get_filled_cells(top_rows[index - 1])
        has_other_width = len(names) != len(rows_above[-1])
        if follows_empty_row:
            is_separate = follows_record or has_other_width
        else:
            # A row that fills the same columns as the names two rows above is data with words for numbers.
            is_separate = follows_record and has_other_width and abs(len(names) - len(rows_above[-2])) > 1
        # A sparse row of words is a heading or a data row, and cannot name the columns below it.
        if is_separate and all(
            len(_get_filled_cells(row)) <= len(names) + 1 for row in top_rows[index + 1 : index + 3]
        ):
            row_count = index
    return row_count


def _is_subheader(upper: Row, lower: Row, data_row: Row) -> bool:
    """Return whether `lower` names numeric columns that `upper` leaves blank, as a spanning heading does."""
    cells = zip(upper[1:], lower[1:], data_row[1:], strict=False)
    fills_gap = any(
        not upper_cell.strip() and _is_word(name) and is_number(value) for upper_cell, name, value in cells
    )
    return fills_gap and not any(map(is_number, lower))


def _needs_row_above(upper: Row, lower: Row) -> bool:
    """Return whether `lower` has blank or repeated names that the headings in `upper` can resolve."""
    pairs = list(zip(upper, lower, strict=False))
    names = [name for name in map(str.strip, lower) if name]
    has_gaps = any(_is_word(upper_cell) and not name.strip() for upper_cell, name in pairs)
    return sum(map(_is_word, upper)) >= 2 and (has_gaps or len(set(names)) < len(names))


def _merge_header_rows(upper: Row, lower: Row, prefer_lower: bool) -> list[str]:
    """Return one name per column from two header rows.

    Under a spanning heading, a column takes its name in `lower`, prefixed by the heading if that name is
    ambiguous.
    """
    pairs = [
        (upper_cell.strip(), name.strip()) for upper_cell, name in zip_longest(upper, lower, fillvalue="")
    ]
    headings: list[str] = []
    for upper_cell, _ in pairs:
        headings.append(upper_cell or "".join(headings[-1:]))
    column_counts = Counter(heading for heading, (_, name) in zip(headings, pairs, strict=True) if name)
    name_counts = Counter(name for _, name in pairs)
    names = []
    for heading, (upper_cell, name) in zip(headings, pairs, strict=True):
        if not name or (upper_cell and column_counts[heading] == 1 and not prefer_lower):
            names.append(upper_cell)
        else:
            names.append(
                name if name_counts[name] == 1 and not is_number(name) else f"{heading} {name}".strip()
            )
    return names


def _is_numbered_header(top_rows: Sequence[Row], index: int) -> bool:
    """Return whether the mostly numeric row `index` names a column of dates, and others by numbers.

    No row above it may be wide enough to be the header.
    """
    if index + 1 >= len(top_rows):
        return False
    row = top_rows[index]
    cells = zip(row, top_rows[index + 1], strict=False)
    names_dates = any(_is_word(name) and not _is_value(name) and _DATE.search(value) for name, value in cells)
    width = len(_get_filled_cells(row))
    return names_dates and all(2 * len(_get_filled_cells(above)) <= width for above in top_rows[:index])


def _parse_preamble(rows: Sequence[Row]) -> dict[str, str]:
    """Return the rows that hold a key and a value, in two cells or separated by a colon."""
    pairs = (
        cells if len(cells) > 1 else "".join(cells).split(":", 1) for cells in map(_get_filled_cells, rows)
    )
    return {pair[0].strip(" :"): pair[1].strip() for pair in pairs if len(pair) > 1}


def find_header(top_rows: Sequence[Row], file_name: str, merged_rows: Collection[int] = ()) -> Header:
    """Find the column names, in one or two rows, and any row of units among `top_rows`.

    `merged_rows` are the rows in which a merged cell starts, for formats that record them.
    """
    if not any(cell.strip() for row in top_rows for cell in row):
        raise UserError(f"{file_name} is empty: it has no rows.")
    all_rows = top_rows
    metadata_row_count = _count_metadata_rows(top_rows)
    top_rows = [*([[]] * metadata_row_count), *top_rows[metadata_row_count:]]
    # The header is never below a mostly numeric row, however much text a later row has.
    max_filled_count = max(len(list(filter(str.strip, row))) for row in top_rows)
    data_rows = (
        index for index, row in enumerate(top_rows) if 2 * sum(map(is_number, row)) > max_filled_count
    )
    first_data_row = next(data_rows, len(top_rows))
    if _is_numbered_header(top_rows, first_data_row):
        top_rows = [*([[]] * first_data_row), *top_rows[first_data_row:]]
        first_data_row += 1
    scores = [_compute_header_score(row) for row in top_rows[: first_data_row or 1]]
    first_row = last_row = scores.index(max(scores))
    if not scores[first_row][0]:
        raise UserError(f"{file_name} has no row of column names above its numbers.")
    names = list(top_rows[first_row])
    next_rows = top_rows[first_row + 1 : first_row + 3]
    if len(next_rows) == 2 and (
        _is_subheader(names, *next_rows) or _is_heading(names, next_rows[0], first_row in merged_rows)
    ):
        names = _merge_header_rows(names, next_rows[0], prefer_lower=False)
        last_row = first_row + 1
    elif first_row and _needs_row_above(top_rows[first_row - 1], names):
        names = _merge_header_rows(top_rows[first_row - 1], names, prefer_lower=True)
        first_row -= 1
    messages = []
    if last_row > first_row:
        messages.append(f"The column names are in rows {first_row + 1} and {last_row + 1}.")
    elif first_row:
        messages.append(f"The column names are in row {first_row + 1}; the rows above it were skipped.")
    units: list[str] = []
    if len(top_rows) > last_row + 2 and _is_unit_row(top_rows[last_row + 1], top_rows[last_row + 2]):
        last_row += 1
        units = list(top_rows[last_row])
        messages.append(f"Row {last_row + 1} holds units or labels, and was skipped.")
    return Header(names, last_row + 1, messages, units, _parse_preamble(all_rows[:first_row]))


def _is_heading(upper: Row, lower: Row, is_merged: bool) -> bool:
    """Return whether `upper` is a merged heading, as over years, whose first name spans both rows."""
    first_column = next(position for position, cell in enumerate(upper) if cell.strip())
    return is_merged and not lower[first_column].strip()
