"""`BillRows`, the bills during cleaning, and array operations on consecutive and grouped rows."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class BillRows:
    """Unvalidated bills, which may overlap. Each field has shape (rows,). Dates are days since 1970-01-01."""

    home: IndexArray
    """The index of the row's home."""
    start: FloatArray
    """NaN where only the read date is known."""
    end: FloatArray
    amount: FloatArray
    cost: FloatArray
    estimated: BoolArray
    vacant: BoolArray
    origin: IndexArray
    """The row's index in the file, plus the file's length for each earlier amount column."""
    series: IndexArray
    """Identifies the rows that form one sequence in time: those of a tariff, of a meter or of a home,
    depending on the stage of cleaning. It increases with `home`."""

    def __len__(self) -> int:
        return len(self.home)

    def __getitem__(self, rows: BoolArray | IndexArray) -> BillRows:
        if rows.dtype == bool and rows.all():
            return self
        return BillRows(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[BillRows]) -> BillRows:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @property
    def days(self) -> FloatArray:
        return self.end - self.start

    @property
    def first_date(self) -> FloatArray:
        """The start or, for a row that has only a read date, the end."""
        return np.where(np.isnan(self.start), self.end, self.start)

    @property
    def continues_series(self) -> BoolArray:
        """Whether the previous row belongs to the same series."""
        return is_same_as_previous(self.series)

    @property
    def is_contiguous(self) -> BoolArray:
        """Whether each bill starts on the day that the previous bill of its series ends."""
        return self.continues_series & (self.start == get_previous(self.end))

    def sort_rows(self) -> BillRows:
        """Sort by series, start and descending end.

        The other values break ties, so the result does not depend on the order of the file.
        """
        starts = np.nan_to_num(self.start, nan=np.inf)
        # Most rows are in order of date already, for which one stable sort is much faster.
        order = np.argsort(self.series, kind="stable")
        if (is_same_as_previous(self.series[order]) & (starts[order] < get_previous(starts[order]))).any():
            order = np.lexsort((starts, self.series))
        is_tied = is_same_as_previous(self.series[order], starts[order])
        positions = np.flatnonzero(is_tied | get_next(is_tied))
        keys = (self.cost, self.vacant, self.estimated, self.amount, -self.end, self.start, self.series)
        order[positions] = order[positions][np.lexsort([key[order[positions]] for key in keys])]
        return self[order] if (np.diff(order) < 0).any() else self

    def merge_rows(self, joins_previous: BoolArray) -> BillRows:
        """Merge each row that `joins_previous` marks into the previous row."""
        if not joins_previous.any():
            return self
        first_indices = np.flatnonzero(~joins_previous)
        return replace(
            self[first_indices],
            start=np.minimum.reduceat(self.start, first_indices),
            end=np.maximum.reduceat(self.end, first_indices),
            amount=np.add.reduceat(self.amount, first_indices),
            cost=np.add.reduceat(self.cost, first_indices),
            estimated=self.estimated[np.append(first_indices[1:], len(self)) - 1],
            vacant=np.logical_and.reduceat(self.vacant, first_indices),
        )

    def assign_series(self, *keys: IndexArray) -> BillRows:
        """Return the rows with one series for each combination of the home and `keys`."""
        return replace(self, series=combine_keys(self.home, *keys))

    def rescale_amounts(self, factor: FloatArray) -> BillRows:
        return replace(self, amount=self.amount * factor, cost=self.cost * factor)


def combine_keys(first: IndexArray, *others: IndexArray) -> IndexArray:
    """Return one key for each combination of non-negative keys, in their lexicographic order."""
    for key in others:
        if key.any():
            first = pd.factorize(first.astype(np.int64) * (key.max() + 1) + key, sort=True)[0]
    return first


def encode_days(group: IndexArray, days: FloatArray) -> FloatArray:
    """Return a sort key that orders by `group` and then by `days`. The groups' ranges never overlap."""
    return group * 1e6 + days


def compute_group_statistic(group: IndexArray, values: np.ndarray, statistic: str) -> FloatArray:
    """Return for each row a pandas `statistic`, such as "median", of the `values` in its group."""
    return pd.Series(values, dtype=float).groupby(group).transform(statistic).to_numpy()


def get_previous(values: np.ndarray) -> np.ndarray:
    """Return the value in each row's predecessor. The first row wraps around to the last."""
    return np.roll(values, 1)


def get_next(values: np.ndarray) -> np.ndarray:
    return np.roll(values, -1)


def is_same_as_previous(*keys: np.ndarray) -> BoolArray:
    """Return whether each row equals the previous one in all `keys`. It is False for the first row."""
    is_same = np.logical_and.reduce([key == get_previous(key) for key in keys])
    is_same[:1] = False
    return is_same


def sum_within_runs(continues_run: BoolArray, values: np.ndarray) -> FloatArray:
    """Return for each row the sum of `values` over its run.

    A new run starts at each row where `continues_run` is False.
    """
    run_indices = np.cumsum(~continues_run) - 1
    return np.bincount(run_indices, values)[run_indices]
