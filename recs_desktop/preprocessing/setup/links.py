"""Detection, from their values, of the columns that link the rows of two tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from recs_desktop.billing.column_names import find_default_column
from recs_desktop.billing.detection import find_date_columns
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.schema.raw_table import RawTable

MAX_CANDIDATE_COLUMNS = 40
"""Links are sought among this many leading columns, and among later ones that are named as an ID."""
MIN_UNIQUE_SHARE = 0.9
"""A key may have some blank or duplicate values, which validation then reports by row."""
MIN_LINKED_SHARE = 0.3
"""The share of either column's distinct values that a link between differently named columns must match."""
_ID_NAME = re.compile(r"(?i)(?<![a-z])(id|no|nr|number|key|account|acct)(?![a-z])|id$")


@dataclass(frozen=True)
class Link:
    """A pair of columns with values in common. The counts are of distinct values."""

    home_column: str
    file_column: str
    home_count: int
    file_count: int
    matched_count: int

    @property
    def home_share(self) -> float:
        return self.matched_count / max(self.home_count, 1)

    @property
    def file_share(self) -> float:
        return self.matched_count / max(self.file_count, 1)

    @property
    def has_matching_names(self) -> bool:
        names = (self.home_column.casefold(), self.file_column.casefold())
        return names[0] == names[1] or (is_id_name(self.home_column) and is_id_name(self.file_column))


def is_id_name(column: str) -> bool:
    return bool(_ID_NAME.search(column))


@memoize_on_instance
def _get_distinct_values(table: RawTable, column: str) -> pd.Index:
    """Return the distinct values of `column` as text, without case, punctuation or leading zeros."""
    values = pd.Series(table.frame[column].dropna().unique())
    texts = values.astype("str").str.replace(r"\.0$", "", regex=True).str.lower()
    return pd.Index(texts.str.replace(r"[\s_./#-]+", "", regex=True).str.lstrip("0").unique())


@memoize_on_instance
def list_code_columns(table: RawTable) -> list[str]:
    """Return the columns that could hold identifiers: text other than dates, and whole numbers."""
    names = table.frame.columns
    named_id = find_default_column(table, "id")
    candidates = [
        name
        for index, name in enumerate(names)
        if index < MAX_CANDIDATE_COLUMNS or name == named_id or is_id_name(name)
    ]
    return [
        name
        for name in candidates
        if name not in (*table.history.repeated, *find_date_columns(table))
        and not (table.frame[name].dtype.kind == "f" and (table.frame[name] % 1 > 0).any())
    ]


@memoize_on_instance
def list_key_columns(table: RawTable) -> list[str]:
    """Return the code columns that have a different value in nearly every row."""

    def is_nearly_unique(values: pd.Series) -> bool:
        return values.nunique() >= MIN_UNIQUE_SHARE * len(values)

    columns = (table.frame[name] for name in list_code_columns(table))
    return [
        str(values.name)
        for values in columns
        if is_nearly_unique(values.iloc[:1000]) and is_nearly_unique(values)
    ]


def measure_link(homes: RawTable, home_column: str, file: RawTable, file_column: str) -> Link:
    home_values = _get_distinct_values(homes, homes.find_column(home_column))
    file_values = _get_distinct_values(file, file.find_column(file_column))
    matched_count = int(home_values.isin(file_values).sum())
    return Link(home_column, file_column, len(home_values), len(file_values), matched_count)


def find_link(
    homes: RawTable, home_columns: Iterable[str], file: RawTable, file_columns: Iterable[str]
) -> Link | None:
    """Return the pair of `home_columns` and `file_columns` whose values agree best, or None if none does.

    Either table may cover a part of the other's homes, so agreement in both directions counts.
    """
    file_columns = list(file_columns)
    links = [
        measure_link(homes, home_column, file, file_column)
        for home_column in home_columns
        for file_column in file_columns
    ]

    def is_plausible(link: Link) -> bool:
        if link.has_matching_names or link.home_share >= MIN_LINKED_SHARE:
            return link.matched_count > 0
        # Any column of small whole numbers lies within IDs that count from 1.
        return link.file_share >= MIN_LINKED_SHARE and file.get_column(link.file_column).dtype == "str"

    return max(
        filter(is_plausible, links),
        key=lambda link: link.home_share + link.file_share / 2 + link.has_matching_names / 4,
        default=None,
    )


def infer_id_columns(left: RawTable, left_id: str, right: RawTable, right_id: str) -> tuple[str, str]:
    """Return the ID columns of two tables with a row for each home: those provided, or else the best link."""
    left_id = left.find_column(left_id)
    right_id = right.find_column(right_id or left_id)
    link = find_link(
        left,
        [left_id] if left_id else list_key_columns(left),
        right,
        [right_id] if right_id else list_key_columns(right),
    )
    return (link.home_column, link.file_column) if link else (left_id, right_id)
