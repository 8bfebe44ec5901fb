"""Suppression of sums of weights: households and owners, which a total divided by its average also gives."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.reporting.disclosure.suppression import (
    HomeClasses,
    compute_suppression_costs,
    is_small_count,
    suppress_sums,
)

_SINGLE_SET = np.array([[True]])
_NESTED_SETS = np.array([[True, False], [True, True]])
_HOUSEHOLDS_COST = 1000.0
"""Every average and saturation depends on the household totals."""


def are_weights_identifying(weights: FloatArray) -> bool:
    """Whether some weight belongs to only one or two homes. If none does, their sums disclose only counts."""
    return bool(is_small_count(np.unique(weights[weights > 0], return_counts=True)[1]).any())


def suppress_weight_sums(
    classes: HomeClasses,
    weights: FloatArray,
    owners: Mapping[str, Sequence[tuple[BoolArray, float]]],
    is_total_suppressed: BoolArray,
) -> tuple[BoolArray, dict[str, BoolArray]]:
    """Return the suppression masks of households (levels,) and, by fuel, of owners (levels, sets).

    `owners` holds each fuel's sets of owners, with their costs. The fuels are processed together because they
    share the homes' weights. Levels where `is_total_suppressed` have no released averages, so they cost less.
    """
    all_homes = weights > 0
    sets_by_cost = sorted(chain([(all_homes, _HOUSEHOLDS_COST)], *owners.values()), key=lambda pair: pair[1])
    sets = {_pack_mask(members): members for members, _ in sets_by_cost}
    cost_by_set = {_pack_mask(members): cost for members, cost in sets_by_cost}
    counts = {set_key: classes.count_homes(members[:, None]) for set_key, members in sets.items()}
    suppressed = {
        set_key: is_small_count(classes.sum_by_level(entries))[:, 0] for set_key, entries in counts.items()
    }
    if are_weights_identifying(weights):
        cost_by_level = (
            compute_suppression_costs(classes, all_homes[:, None], _SINGLE_SET)
            * np.where(is_total_suppressed, 0.1, 1)[:, None]
        )
        suppressed[_pack_mask(all_homes)] = suppress_sums(
            classes, all_homes[:, None], _SINGLE_SET, cost_by_level
        )[:, 0]
        # The difference of two nested sets is the homes that are only in the outer one.
        for outer, inner in combinations(sorted(sets, key=lambda set_key: -counts[set_key].sum()), 2):
            difference = counts[outer] - counts[inner]
            has_small_count = is_small_count(difference).any() or is_small_count(counts[inner]).any()
            if has_small_count and difference.min() >= 0 and not (sets[inner] & ~sets[outer]).any():
                parts = np.column_stack([sets[inner], sets[outer] & ~sets[inner]])
                cost = cost_by_level * [cost_by_set[inner], cost_by_set[outer]]
                initial = np.column_stack(
                    [suppressed[inner] | suppressed[_pack_mask(all_homes)], suppressed[outer]]
                )
                suppressed[inner], suppressed[outer] = suppress_sums(
                    classes, parts, _NESTED_SETS, cost, initial
                ).T
    suppressed_households = suppressed[_pack_mask(all_homes)]
    # The owners of an end use that every home of a level has would equal the level's households.
    by_fuel = {
        fuel: np.column_stack(
            [suppressed[_pack_mask(members)] | suppressed_households for members, _ in entries]
        )
        for fuel, entries in owners.items()
    }
    return suppressed_households, by_fuel


def _pack_mask(members: BoolArray) -> bytes:
    return np.packbits(members).tobytes()
