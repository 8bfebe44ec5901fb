"""Validation issues in input data, and the exception that carries them."""

from collections.abc import Sequence

from recs_desktop.core.errors import UserError, build_cell_error
from recs_desktop.core.record import Record

MAX_LISTED_ROWS = 10
"""The maximum number of rows that are listed for one type of issue in one column."""


class ValidationIssue(Record, frozen=True):
    cause: str
    file: str = ""
    row: int = 0
    """0 for an issue that is not in a single row."""
    column: str = ""
    homes: int = 1
    """The number of homes that it represents: more than 1 if later rows are not listed."""
    casts_doubt: bool = False
    """For a data warning: it is a reason to doubt the totals, not only a record of how the file was read."""
    quoted_column: str = ""
    """For a data warning: the end use's column whose statistic `cause` quotes, if any."""

    @property
    def message(self) -> str:
        return str(build_cell_error(self.file, self.row, self.column, self.cause)) if self.row else self.cause


class DataValidationError(UserError):
    """Invalid input data. The message gives the first of `issues`, and the Data page lists them all."""

    def __init__(self, issues: Sequence[ValidationIssue], hint: str = "") -> None:
        self.issues = tuple(issues)
        message = issues[0].message
        if other_count := sum(issue.homes for issue in issues) - 1:
            message += f" The data has {other_count:,} more problem{'s' if other_count > 1 else ''}."
        super().__init__(message, hint)


def raise_if_invalid(issues: Sequence[ValidationIssue]) -> None:
    if issues:
        raise DataValidationError(issues)
