"""Matching the IDs in a file of bills to the homes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.io.joins import normalize_id_columns
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.raw_table import RawTable


@dataclass(frozen=True, eq=False)
class IdMatches:
    """The home of each row in the bills file. The arrays have one value for each row."""

    home: IndexArray
    """The home's index. Each ID that matches no selected home has its own index, from `home_count` up."""
    home_count: int
    is_filtered: BoolArray
    """The ID is that of a home which a filter excludes."""
    is_normalized: BoolArray
    """The ID matches only after normalisation."""

    @property
    def is_selected(self) -> BoolArray:
        return self.home < self.home_count

    @property
    def is_unmatched(self) -> BoolArray:
        return ~self.is_selected & ~self.is_filtered


def build_missing_id_error(file_name: str, id_column: str) -> UserError:
    return UserError(
        f"{file_name} has no column {id_column or 'DOEID'}. Choose the column of its homes' IDs."
    )


def _find_indices(home_ids: pd.Series, bill_ids: pd.Series) -> IndexArray:
    """Return the index in `home_ids` of each of `bill_ids`, or −1 where there is none."""
    indices = np.flatnonzero(~home_ids.duplicated() & home_ids.notna())
    return np.append(indices, -1)[pd.Index(home_ids.iloc[indices]).get_indexer(bill_ids)]


def _mask_duplicates(ids: pd.Series) -> pd.Series:
    return ids.mask(ids.duplicated(keep=False))


def _match_normalized(home_ids: pd.Series, bill_ids: pd.Series, indices: IndexArray) -> IndexArray:
    """Fill in `indices` by ignoring case, then also punctuation and leading zeros, where unambiguous."""
    home_ids, bill_ids = (ids.str.strip().str.casefold() for ids in (home_ids, bill_ids))
    indices = np.where(indices < 0, _find_indices(_mask_duplicates(home_ids), bill_ids), indices)
    home_ids, bill_ids = (
        _mask_duplicates(ids.str.replace(r"[\s_./#-]+", "", regex=True).str.lstrip("0"))
        for ids in (home_ids, bill_ids)
    )
    return np.where(indices < 0, _find_indices(home_ids, bill_ids), indices)


def match_ids(file: RawTable, column: str, home_table: RawTable, id_column: str) -> IdMatches:
    """Match `column` of the bills `file` to `id_column` of `home_table`."""
    id_index, distinct_ids = file.get_column(column).factorize()
    raise_if_invalid(file.build_issues(id_index < 0, column, "the ID is blank."))
    all_homes = home_table.unfiltered or home_table
    home_ids, bill_ids = normalize_id_columns(all_homes.get_column(id_column), pd.Series(distinct_ids))
    indices = exact_indices = _find_indices(home_ids, bill_ids)
    if (indices < 0).any() and home_ids.dtype == "str":
        indices = _match_normalized(home_ids, bill_ids, indices)
    selected = np.append(home_table.frame.index.get_indexer(all_homes.frame.index), -1)[indices]
    if (selected < 0).all():
        raise UserError(f"No {column} in {file.name} matches a home's {id_column} in {home_table.name}.")
    home_count = len(home_table.frame)
    return IdMatches(
        np.where(selected < 0, home_count + np.cumsum(selected < 0) - 1, selected)[id_index],
        home_count,
        ((selected < 0) & (indices >= 0))[id_index],
        (indices != exact_indices)[id_index],
    )
