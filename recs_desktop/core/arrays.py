"""Array type aliases, and helpers for processing large arrays in chunks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating]
IndexArray = NDArray[np.intp]
BoolArray = NDArray[np.bool_]


@dataclass(frozen=True)
class LazyArray:
    """A (rows, columns) array whose rows are computed on access, so that it is never held in memory."""

    row_count: int
    compute_rows: Callable[[IndexArray], FloatArray]

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, indices: slice | IndexArray) -> FloatArray:
        return self.compute_rows(
            np.arange(*indices.indices(self.row_count)) if isinstance(indices, slice) else indices
        )


RowArray = FloatArray | LazyArray


def select_rows(values: RowArray, indices: IndexArray, max_stored_rows: int = 50_000) -> RowArray:
    """Return the rows `indices` of `values`. More than `max_stored_rows` are computed only on access."""
    if len(indices) <= max_stored_rows:
        return values[indices]
    return LazyArray(len(indices), lambda rows: values[indices[rows]])


def iter_chunks(row_count: int, column_count: int, max_elements: int = 250_000) -> Iterator[slice]:
    """Return slices that cover `row_count` rows, each with at most `max_elements` values or one row.

    The default size keeps a chunk within the CPU cache.
    """
    chunk_size = max(1, max_elements // max(1, column_count))
    return (slice(start, min(start + chunk_size, row_count)) for start in range(0, row_count, chunk_size))


def sample_indices(indices: IndexArray, max_count: int) -> IndexArray:
    """Return `indices`, or a sorted random sample of `max_count` of them. The seed is fixed."""
    if len(indices) <= max_count:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, max_count, replace=False))


def split_by_group(indices: IndexArray, group_by_index: IndexArray, group_count: int) -> list[IndexArray]:
    """Split `indices` into one array for each group. `group_by_index` holds values below `group_count`."""
    groups = group_by_index[indices]
    ends = np.cumsum(np.bincount(groups, minlength=group_count))
    return np.split(indices[np.argsort(groups, kind="stable")], ends[:-1])
