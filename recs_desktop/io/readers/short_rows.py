"""Distinguishing CSV rows that omit their trailing empty fields from truncated rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.io.readers.sheet import ColumnValues, is_blank


def build_field_count_error(file_name: str, row: int, field_count: int, column_count: int) -> UserError:
    return UserError(
        f"{file_name}, row {row}: it has {field_count:,} value{'s' if field_count > 1 else ''} where there "
        f"are {column_count:,} column names. Look for a stray separator or quotation mark, or a "
        "truncated file."
    )


@dataclass
class ShortRows:
    """The data rows that have fewer fields than the header."""

    row_counts: Counter[int] = field(default_factory=Counter)
    """The number of rows, by field count."""
    last_rows: dict[int, int] = field(default_factory=dict)
    """The last row number, by field count."""
    has_final_newline: bool = True

    @property
    def row_count(self) -> int:
        return self.row_counts.total()

    def add_row(self, row: int, field_count: int) -> None:
        self.row_counts[field_count] += 1
        self.last_rows[field_count] = row

    def validate(self, columns: Sequence[ColumnValues], row_numbers: IndexArray, file_name: str) -> None:
        """Reject the shortest row, unless other rows show that its missing fields can be empty."""
        field_count = min(self.row_counts, default=0)
        if self.row_counts[field_count] != 1:
            return
        row = self.last_rows[field_count]
        is_last = row == row_numbers[-1]
        if self.row_count > 1 and not is_last:
            return
        is_terminated = self.has_final_newline or not is_last
        is_optional = all(is_blank(column).sum() > 1 for column in columns[field_count:])
        # A writer that omits trailing empty fields ends no row with one.
        ends_with_value = not is_blank(columns[field_count - 1])[row_numbers == row].any()
        if not (is_terminated and is_optional and ends_with_value):
            error = build_field_count_error(file_name, row, field_count, len(columns))
            raise UserError(f"{error} If the last fields are empty, add their separators.")
