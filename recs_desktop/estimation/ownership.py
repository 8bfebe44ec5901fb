"""Ownership indicators: which homes have each end use."""

from collections.abc import Sequence

import numpy as np

from recs_desktop.core.arrays import BoolArray, IndexArray, LazyArray, iter_chunks
from recs_desktop.core.threads import map_in_parallel
from recs_desktop.estimation.allocation import Allocation, build_fixed_allocation, build_membership_matrix
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus


def compute_ownership(dataset: FuelDataset, home_indices: IndexArray | slice = slice(None)) -> BoolArray:
    """Return (homes, end uses), True where the estimate is nonzero, even if the home is vacant."""
    is_owned = dataset.estimates[home_indices] != 0
    is_owned[:, dataset.fuel.unknown_index] |= np.isin(
        dataset.home_statuses[home_indices], (HomeStatus.NO_ESTIMATE, HomeStatus.ZERO_BILL)
    )
    return is_owned


def build_ownership_allocation(
    dataset: FuelDataset,
    allocation: Allocation,
    aggregates: Sequence[tuple[int, ...]],
    columns: tuple[str, ...] = (),
) -> Allocation:
    """Return an allocation of 1 where a home has any end use of an aggregate, and 0 elsewhere.

    `allocation` has one column for each of `aggregates`. A nonzero value in it also counts as ownership,
    because a method can assign the residual end use to a home with no estimate of it. Totals are by the
    levels of `columns`.
    """
    membership = build_membership_matrix(aggregates, len(dataset.fuel.end_uses)).T.astype(np.float32)

    def find_owners(homes: slice) -> BoolArray:
        has_estimate = compute_ownership(dataset, homes).astype(np.float32) @ membership > 0
        return has_estimate | (allocation.home_values[homes] != 0)

    is_owner = np.concatenate(list(map_in_parallel(find_owners, iter_chunks(*dataset.estimates.shape))))
    indicators = LazyArray(len(is_owner), lambda rows: is_owner.take(rows, axis=0).astype(float))
    return build_fixed_allocation(dataset, indicators, columns)
