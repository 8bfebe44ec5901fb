import numpy as np
import pytest

from recs_desktop.reporting.disclosure.imputation import protect_imputed_values
from recs_desktop.reporting.disclosure.suppression import HomeClasses, suppress_sums
from tests.reporting.disclosure.recovery import find_exposed_homes


def suppress_partitions(partitions, contributors, groups=()):
    partitions = [np.zeros(len(contributors), int), *(np.array(partition, int) for partition in partitions)]
    sizes = [partition.max() + 1 for partition in partitions]
    aggregates = np.vstack([np.eye(contributors.shape[1]), *groups, np.ones(contributors.shape[1])]).astype(
        bool
    )
    costs = np.ones((sum(sizes), len(aggregates)))
    costs[0], costs[:, -1] = 50, 20
    levels = [
        indices == level for indices, size in zip(partitions, sizes, strict=True) for level in range(size)
    ]
    sums = np.array(
        [[np.outer(level, aggregate)[contributors] for aggregate in aggregates] for level in levels]
    )
    return suppress_sums(HomeClasses(partitions, sizes), contributors, aggregates, costs), sums


def test_no_combination_of_released_sums_isolates_one_or_two_homes():
    exposed_count = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        home_count = rng.integers(3, 25)
        end_use_count = rng.integers(1, 5)
        partitions = [rng.integers(rng.integers(1, 7), size=home_count) for _ in range(rng.integers(4))]
        contributors = rng.random((home_count, end_use_count)) < rng.choice([0.1, 0.4, 0.9, 1], end_use_count)
        contributors[0, 0] = True
        suppressed, sums = suppress_partitions(
            partitions, contributors, rng.random((rng.integers(3), end_use_count)) < 0.5
        )
        home_of_unknown = np.nonzero(contributors)[0]
        exposed_count += bool(
            exposed := find_exposed_homes(sums.reshape(-1, contributors.sum()), home_of_unknown)
        )
        assert suppressed.any() == bool(exposed), seed
        assert find_exposed_homes(sums[~suppressed], home_of_unknown) is None, seed
    assert 75 < exposed_count < 150


@pytest.mark.parametrize(
    ("sizes", "suppressed_count"),
    [((1, 9, 9), 2), ((1, 2, 9), 2), ((2, 2, 9, 9), 2), ((1, 1, 9, 9), 3), ((1, 1, 1, 9), 3), ((3, 9), 0)],
)
def test_small_levels_cover_each_other_before_a_large_one_is_lost(sizes, suppressed_count):
    suppressed, _ = suppress_partitions([np.repeat(range(len(sizes)), sizes)], np.ones((sum(sizes), 1), bool))
    assert suppressed[:, 0].sum() == suppressed_count
    assert not suppressed[0].any()


def test_a_single_owner_in_one_level_costs_a_rectangle_and_no_total():
    contributors = np.ones((30, 4), bool)
    contributors[1:10, 0] = False
    suppressed, _ = suppress_partitions([np.arange(30) // 10], contributors)
    assert suppressed.sum() == 4
    assert suppressed[1, 0]
    assert not suppressed[0].any()
    assert not suppressed[:, -1].any()


def test_two_breakdowns_that_differ_by_one_home_are_not_both_given():
    suppressed, _ = suppress_partitions([np.arange(20) >= 10, np.arange(20) >= 11], np.ones((20, 1), bool))
    assert suppressed[:, 0].tolist() in ([False, True, True, False, False], [False, False, False, True, True])


def test_no_combination_of_two_methods_sums_isolates_one_or_two_homes():
    extended_count = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        home_count, end_use_count = rng.integers(5, 30), rng.integers(1, 5)
        partitions = [rng.integers(rng.integers(1, 5), size=home_count) for _ in range(rng.integers(3))]
        contributors = rng.random((home_count, end_use_count)) < rng.choice([0.2, 0.9, 1], end_use_count)
        contributors[~contributors.any(axis=1), -1] = True
        unbilled = np.arange(home_count) < rng.integers(1, 5)
        plan, sums = suppress_partitions(partitions, contributors)
        partitions = [np.zeros(home_count, int), *partitions]
        sizes = [partition.max() + 1 for partition in partitions]
        aggregates = np.vstack([np.eye(end_use_count), np.ones(end_use_count)]).astype(bool)
        extended = protect_imputed_values(
            HomeClasses(partitions, sizes), contributors, unbilled, aggregates, plan
        )
        extended_count += (extended != plan).any()

        # The unknowns are the method's values, then each unbilled home's difference from the reference.
        levels = np.vstack(
            [row == np.arange(size)[:, None] for row, size in zip(partitions, sizes, strict=True)]
        )
        method_sums = np.pad(sums[~extended], ((0, 0), (0, unbilled.sum())))
        reference_totals = np.hstack([sums[:, -1], levels[:, unbilled]])[~plan[:, -1]]
        homes = np.append(np.nonzero(contributors)[0], np.flatnonzero(unbilled))
        assert find_exposed_homes(np.vstack([method_sums, reference_totals]), homes) is None, seed
    assert extended_count > 50
