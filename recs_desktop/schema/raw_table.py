"""A table as read from its file, before any column is assigned to a variable."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.record import Record
from recs_desktop.schema.issues import MAX_LISTED_ROWS, ValidationIssue

ORIGIN_FILE_COLUMN = "Read from the file"
"""The column with each row's file, in a table that combines several files."""


def format_code(value: object) -> str:
    """Format `value` as a file would write it: "2", not "2.0"."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


class JoinSummary(Record, frozen=True):
    """The outcome of a join. Row numbers are those that the user sees, and only the first few are stored."""

    file: str
    columns: tuple[str, ...]
    matched: int
    unmatched: int
    """The number of homes of the main file that the joined file lacks."""
    unused: int
    """The number of rows of the joined file that match no home of the main file."""
    unmatched_rows: tuple[int, ...] = ()
    unused_rows: tuple[int, ...] = ()

    @property
    def row_column(self) -> str:
        """The name of the added column of row numbers in the joined file, blank for an unmatched home."""
        return f"Row in {self.file}"


class Exclusion(Record, frozen=True):
    """The number and total weight of the homes that were excluded for one reason."""

    reason: str
    homes: int
    weight: float


class ReadsSummary(Record, frozen=True):
    """The source of a table of smart-meter reads that were summed to days."""

    columns: tuple[str, ...]
    """The column names of the first file."""
    roles: dict[str, str]
    """Those of `columns` that were read, by their field of `BillsFile`."""
    read_count: int
    file_count: int


class TableHistory(Record, frozen=True):
    """A record of how the input files were converted to `RawTable.frame`."""

    sheets: tuple[str, ...] = ()
    """The worksheets or archive members to choose from, starting with the one that was read."""
    decimal: str = "."
    """The decimal mark of numbers that are still text. Empty if the file is ambiguous."""
    remarks: tuple[str, ...] = ()
    """Messages about what was skipped or renamed. They hold no household values."""
    repeated: tuple[str, ...] = ()
    """Names that head more than one column, and so cannot be used."""
    joins: tuple[JoinSummary, ...] = ()
    exclusions: tuple[Exclusion, ...] = ()
    single_precision: tuple[str, ...] = ()
    """The columns that the file held as 32-bit floats."""
    derived: tuple[str, ...] = ()
    """The names of the derived columns."""
    matches_public_file: bool = False
    """Whether every row of the main file, as read, has the digest of a row of one of EIA's public files."""
    units: dict[str, str] = {}
    """By column, the text in the file's row of units."""
    reads: ReadsSummary | None = None
    """Set if the table holds imported reads in place of the file's rows."""
    is_excerpt: bool = False
    """The table holds only the first rows of reads whose import failed, so that its columns can be chosen."""


@dataclass(frozen=True, eq=False)
class RawTable:
    name: str
    """The file's name, for messages and exports."""
    frame: pd.DataFrame
    """Indexed by the row number that a user sees in the file. A column is all numbers or all text."""
    column_labels: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For a column, the label of each code. Codes are text: "2", not 2.0."""
    simulated: bool = False
    history: TableHistory = field(default_factory=TableHistory)
    attached: Mapping[str, RawTable] = field(default_factory=dict)
    """The raw tables of the "bills" and "weather" files that belong to these homes."""
    unfiltered: RawTable | None = None
    """The full sample, if rows have been dropped from it."""
    preamble: Mapping[str, str] = field(default_factory=dict)
    """The keys and values above the column names. They may name a customer, so a project omits them."""
    import_error: UserError | None = None
    """Why the table is only an excerpt. A project omits it."""

    def select_rows(self, keep_mask: BoolArray) -> RawTable:
        return dataclasses.replace(self, frame=self.frame[keep_mask], unfiltered=self.unfiltered or self)

    def add_columns(self, added: pd.DataFrame) -> RawTable:
        """Return the table with the columns of `added`, which replace any of the same names."""
        retained = self.frame.drop(columns=added.columns, errors="ignore")
        return dataclasses.replace(self, frame=pd.concat([retained, added], axis=1))

    @cached_property
    def _column_lookup(self) -> dict[str, str]:
        names = list(self.frame.columns)
        return {name.casefold(): name for name in reversed(names)} | {name: name for name in names}

    def find_column(self, name: str) -> str:
        """Return the file's spelling of the column `name`, ignoring letter case, or "" if it is absent."""
        return self._column_lookup.get(name) or self._column_lookup.get(name.casefold(), "")

    def require_columns(self, names: Iterable[str]) -> None:
        """Raise UserError if any of `names` is missing, or heads more than one column."""
        unique_names = dict.fromkeys(names)
        if missing_names := [name for name in unique_names if not self.find_column(name)]:
            noun = "columns" if len(missing_names) > 1 else "column"
            raise UserError(f"{self.name} has no {noun} {', '.join(missing_names)}.")
        if duplicates := [
            name for name in map(self.find_column, unique_names) if name in self.history.repeated
        ]:
            raise UserError(
                f"{self.name} has more than one column named {duplicates[0]}. Rename all but one."
            )

    def get_column(self, name: str) -> pd.Series:
        self.require_columns([name])
        return self.frame[self.find_column(name)]

    def _find_join(self, column: str) -> JoinSummary | None:
        joins = (join for join in self.history.joins if join.row_column in self.frame)
        return next((join for join in joins if self.find_column(column) in join.columns), None)

    def find_unmatched_rows(self, column: str) -> BoolArray:
        """Return a mask of the homes that are absent from the joined file that `column` came from."""
        join = self._find_join(column)
        return (
            self.frame[join.row_column].isna().to_numpy() if join else np.zeros(len(self.frame), dtype=bool)
        )

    def build_issue(self, position: int, column: str, message: str) -> ValidationIssue:
        """Return an issue for the home at `position`, located in the file that `column` came from."""
        file_name = (
            self.frame[ORIGIN_FILE_COLUMN].iloc[position] if ORIGIN_FILE_COLUMN in self.frame else self.name
        )
        row = self.frame.index[position]
        if (join := self._find_join(column)) and self.find_unmatched_rows(column)[position]:
            message = f"this home is not in {join.file}. Add it there, or leave out the unmatched homes."
        elif join:
            file_name = join.file
            row = self.frame[join.row_column].iloc[position]
        column = self.find_column(column)
        if self.history.reads:
            column = self.history.reads.roles.get(column, column)
        return ValidationIssue(message, file_name, int(row), column)

    def build_issues(self, invalid_mask: BoolArray, column: str, message: str) -> list[ValidationIssue]:
        """Return issues for the first `MAX_LISTED_ROWS` homes in `invalid_mask`. The last counts the rest.

        In `message`, {} is replaced by the home's value in `column`.
        """
        positions = np.flatnonzero(invalid_mask)
        values = self.get_column(column).iloc[positions[:MAX_LISTED_ROWS]].tolist()
        issues = [
            self.build_issue(position, column, message.replace("{}", format_code(value)[:60]))
            for position, value in zip(positions[:MAX_LISTED_ROWS].tolist(), values, strict=True)
        ]
        return [*issues[:-1], replace(issues[-1], homes=len(positions) - len(issues) + 1)] if issues else []
