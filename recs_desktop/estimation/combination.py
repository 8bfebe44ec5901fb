"""Sums of the allocations of several fuels, and their intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, IndexArray, LazyArray
from recs_desktop.estimation.allocation import Allocation
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.schema.design import SurveyDesign


def scale_allocation(allocation: Allocation, factor: float) -> Allocation:
    values = allocation.home_values
    home_values = LazyArray(len(values), lambda home_indices: values[home_indices] * factor)
    return Allocation(home_values, allocation.draws * factor, allocation.can_be_negative)


def add_allocations(allocations: Sequence[Allocation], keep_order: bool = False) -> Allocation:
    """Return the sum of national allocations that have the same homes, columns and unit.

    Fuels are fitted independently, so their draws are paired at random unless `keep_order` is set.
    """
    rng = np.random.default_rng(0)
    draws = [allocation.draws for allocation in allocations]
    shape = (max(map(len, draws)), *draws[0].shape[1:])
    ordered = draws if keep_order else map(rng.permutation, draws)
    paired = np.sum([np.resize(fuel_draws, shape) for fuel_draws in ordered], axis=0)
    # Recentring corrects for unequal numbers of draws.
    paired += sum(fuel_draws.mean(axis=0) for fuel_draws in draws) - paired.mean(axis=0)

    def compute_rows(home_indices: IndexArray) -> FloatArray:
        return np.sum([allocation.home_values[home_indices] for allocation in allocations], axis=0)

    is_nonnegative = all(allocation.can_be_negative is False for allocation in allocations)
    home_values = LazyArray(len(allocations[0].home_values), compute_rows)
    return Allocation(home_values, paired, False if is_nonnegative else None)


def summarize_allocation(allocation: Allocation, design: SurveyDesign) -> pd.DataFrame:
    """Return a row of `summarize_draws` for each column of a national allocation."""
    estimates = summarize_draws(
        allocation.draws[:, 0],
        design.compute_total_variance(allocation.home_values),
        can_be_negative=allocation.can_be_negative,
        degrees_of_freedom=design.degrees_of_freedom,
    )
    return pd.DataFrame(estimates)
