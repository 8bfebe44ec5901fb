"""Primary and complementary cell suppression: no combination of released sums may isolate one or two homes.

A sum runs over the homes of a *level* and the end uses of an *aggregate*. Homes that share every level form a
*class*, and a *cell* is the sum of one end use over one class. A cell is *exposed* if some linear combination
of the sums includes it and involves no more than two homes.

An exposed cell is protected by a *perturbation* that changes it and changes only suppressed sums. A
perturbation transfers energy to another class, to another end use, or around a rectangle of both. Its other
corners must not lie within the same two homes, so that it changes every such combination.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray

MIN_HOMES = 3
ALL_HOMES_LEVEL = 0
"""The index of the level that holds all homes."""

# The information loss from suppressing a sum, relative to that of one end use in one level.
_ALL_HOMES_COST = 50.0
_FUEL_TOTAL_COST = 20.0
_TOLERANCE = 1e-6
# Only this many neighbouring and largest classes are searched, so that time is linear in the table's size.
_NEIGHBOR_CLASS_COUNT = 150
_LARGE_CLASS_COUNT = 50


def is_small_count(home_counts: IndexArray) -> BoolArray:
    """Return where `home_counts` is 1 or 2. A sum over no homes discloses nothing."""
    return (home_counts > 0) & (home_counts < MIN_HOMES)


class HomeClasses:
    """The cross-classification of homes by several partitions, with one sequence of level indices."""

    def __init__(self, partitions: Sequence[IndexArray], sizes: Sequence[int]) -> None:
        """Each partition holds every home's level, or -1 for none. `sizes` holds their level counts."""
        self.class_by_home = np.zeros(len(partitions[0]), np.intp)
        for partition, size in zip(partitions, sizes, strict=True):
            self.class_by_home = pd.factorize(self.class_by_home * (size + 1) + partition + 1, sort=True)[0]
        self.level_offsets = np.cumsum([0, *sizes])
        self.level_count = int(self.level_offsets[-1])
        representative = np.empty(self.class_by_home.max() + 1, np.intp)
        representative[self.class_by_home] = np.arange(len(self.class_by_home))
        class_levels = np.column_stack([partition[representative] for partition in partitions])
        self.levels: IndexArray = np.where(
            class_levels < 0, self.level_count, class_levels + self.level_offsets[:-1]
        )
        """(classes, partitions). `level_count` stands for no level."""

    def count_homes(self, contributors: BoolArray) -> IndexArray:
        """Return the (classes, columns) home counts of the (homes, columns) mask `contributors`."""
        return np.column_stack(
            [np.bincount(self.class_by_home[column], minlength=len(self.levels)) for column in contributors.T]
        )

    def sum_by_level(self, counts: IndexArray) -> IndexArray:
        """Sum the (classes, columns) array `counts` to (levels, columns)."""
        sums = np.zeros((self.level_count + 1, counts.shape[1]), np.intp)
        np.add.at(sums, self.levels, counts[:, None])
        return sums[:-1]


def suppress_sums(
    classes: HomeClasses,
    contributors: BoolArray,
    aggregates: BoolArray,
    costs: FloatArray,
    initial: BoolArray | None = None,
) -> BoolArray:
    """Return the (levels, aggregates) mask of the sums over one or two homes and their complementary sums.

    `contributors` is (homes, end uses) and `aggregates` is (aggregates, end uses). `costs` is the loss from
    suppressing each sum, and `initial` marks the sums that are suppressed already; both have the result's
    shape. Complementary sums are selected greedily, so their total cost may not be minimal.
    """
    suppressed = np.zeros(costs.shape, bool) if initial is None else initial.copy()
    counts = classes.count_homes(contributors)
    exposed = np.column_stack([_find_exposed_classes(classes, end_use) for end_use in counts.T])
    if not exposed.any():
        return suppressed
    aggregate_contributors = np.column_stack(
        [contributors[:, aggregate].any(axis=1) for aggregate in aggregates]
    )
    suppressed |= is_small_count(classes.sum_by_level(classes.count_homes(aggregate_contributors)))
    search = _PerturbationSearch(classes, contributors, counts, exposed, aggregates, costs, suppressed)
    # The rarest end uses have the fewest perturbations, so they go first and others reuse their cells.
    for end_use in np.argsort(counts.sum(axis=0), kind="stable").tolist():
        for class_index in np.flatnonzero(exposed[:, end_use]).tolist():
            search.protect_cell(class_index, end_use)
    return search.suppressed[:-1]


def compute_suppression_costs(
    classes: HomeClasses, contributors: BoolArray, aggregates: BoolArray
) -> FloatArray:
    """Return (levels, aggregates) costs. Among sums of the same type, one over fewer homes costs less."""
    home_counts = classes.sum_by_level(classes.count_homes(contributors)) @ aggregates.T
    costs = 1 + home_counts / max(home_counts.max(), 1)
    costs[ALL_HOMES_LEVEL] *= _ALL_HOMES_COST
    costs[:, aggregates.all(axis=1)] *= _FUEL_TOTAL_COST
    return costs


def suppress_set_sums(
    classes: HomeClasses, members: BoolArray, initial: BoolArray | None = None
) -> BoolArray:
    """Return the (levels,) mask of `suppress_sums` for a single quantity that the homes in `members` have."""
    contributors = members[:, None]
    aggregate = np.ones((1, 1), bool)
    return suppress_sums(
        classes,
        contributors,
        aggregate,
        compute_suppression_costs(classes, contributors, aggregate),
        None if initial is None else initial[:, None],
    )[:, 0]


def _find_exposed_classes(classes: HomeClasses, counts: IndexArray) -> BoolArray:
    """Return whether each class's sum, alone or with one other home's, is determined by the levels' sums.

    `counts` is the (classes,) number of contributors.
    """
    exposed = is_small_count(counts)
    present = np.flatnonzero(counts)
    if not exposed.any():
        return exposed
    levels = classes.levels[present]
    counts = counts[present]
    classes_per_level = np.bincount(levels.ravel(), minlength=classes.level_count + 1)
    classes_per_level[-1] = 0
    if (classes_per_level[levels[is_small_count(counts)]] == 1).any(axis=1).all():
        return exposed
    null_vectors = _sample_null_space(levels, classes_per_level)
    norms = np.linalg.norm(null_vectors, axis=1)
    is_determined = is_small_count(counts) & (norms < _TOLERANCE)
    # If two classes have parallel rows in the null space, a linear combination of them is determined.
    single_home_classes = np.flatnonzero((counts == 1) & ~is_determined)
    direction = (
        null_vectors[single_home_classes]
        / np.copysign(norms[single_home_classes], null_vectors[single_home_classes, 0])[:, None]
    )
    order = np.argsort(direction[:, 0])
    is_parallel = np.abs(np.diff(direction[order], axis=0)).max(axis=1) < _TOLERANCE
    sorted_classes = single_home_classes[order]
    is_determined[sorted_classes[:-1][is_parallel]] = True
    is_determined[sorted_classes[1:][is_parallel]] = True
    exposed[present] = is_determined
    return exposed


def _sample_null_space(levels: IndexArray, classes_per_level: IndexArray) -> FloatArray:
    """Return (classes, 3): random changes to the classes' sums that leave every level's sum unchanged."""
    rows, partition_indices = np.nonzero(classes_per_level[levels])
    columns = levels[rows, partition_indices]
    shape = (len(levels), len(classes_per_level))
    incidence = scipy.sparse.csr_array((classes_per_level[columns] ** -0.5, (rows, columns)), shape)
    perturbations = np.random.default_rng(0).standard_normal((3, len(levels)))
    tolerances = {"atol": 1e-13, "btol": 1e-13, "conlim": 0, "maxiter": 20 * len(classes_per_level)}
    return np.column_stack(
        [z - incidence @ scipy.sparse.linalg.lsmr(incidence, z, **tolerances)[0] for z in perturbations]
    )


class _PerturbationSearch:
    """The greedy search for the cheapest perturbation that protects each exposed cell.

    Arrays are padded with a dummy class and a dummy end use, for perturbations with fewer than four corners.
    """

    def __init__(
        self,
        classes: HomeClasses,
        contributors: BoolArray,
        counts: IndexArray,
        exposed: BoolArray,
        aggregates: BoolArray,
        costs: FloatArray,
        suppressed: BoolArray,
    ) -> None:
        self.levels = np.pad(classes.levels, ((0, 1), (0, 0)), constant_values=classes.level_count)
        self.counts = np.pad(counts, (0, 1), constant_values=MIN_HOMES)
        self.exposed = np.pad(exposed, (0, 1))
        self.aggregates = np.pad(aggregates, ((0, 0), (0, 1)))
        self.costs = np.pad(costs, ((0, 1), (0, 0)))
        self.suppressed = np.pad(suppressed, ((0, 1), (0, 0)))
        self.default_candidates = np.append(np.argsort(-counts.sum(axis=1))[:_LARGE_CLASS_COUNT], len(counts))
        self.exposed_homes: dict[tuple[int, int], set[int]] = {}
        for home, end_use in zip(*np.nonzero(contributors & exposed[classes.class_by_home]), strict=True):
            self.exposed_homes.setdefault((classes.class_by_home[home], end_use), set()).add(home)

    def protect_cell(self, class_index: int, end_use: int) -> None:
        """Suppress the sums that the cheapest valid perturbation of this cell would change."""
        neighbors = np.arange(
            max(class_index - _NEIGHBOR_CLASS_COUNT, 0),
            min(class_index + _NEIGHBOR_CLASS_COUNT, len(self.levels)),
        )
        candidates = np.setdiff1d(np.append(neighbors, self.default_candidates), class_index)
        counts = self.counts[candidates]
        levels = self.levels[candidates]
        changed_aggregates = self.aggregates != self.aggregates[:, [end_use]]
        changed_levels = levels != self.levels[class_index]
        corner_costs = self._compute_added_costs(levels, changed_aggregates) + self._compute_added_costs(
            self.levels[class_index], changed_aggregates
        )
        added_costs = np.einsum("cp,cpk->ck", changed_levels, corner_costs)
        added_costs[:, ~self._find_covering_end_uses(class_index, end_use)] = np.inf
        present = counts > 0
        # Zero-cost perturbations to two other classes suffice, because together they span three homes.
        if np.count_nonzero(((added_costs == 0) & present & present[:, [end_use]]).any(axis=1)) > 1:
            return
        covers = present & ~(
            self.exposed[candidates] & (counts + self.counts[class_index, end_use] < MIN_HOMES)
        )
        added_costs[~(covers & covers[:, [end_use]])] = np.inf
        other_class, other_end_use = np.unravel_index(added_costs.argmin(), added_costs.shape)
        changed = np.append(
            self.levels[class_index, changed_levels[other_class]],
            levels[other_class, changed_levels[other_class]],
        )
        self.suppressed[np.ix_(changed, changed_aggregates[:, other_end_use])] = True

    def _compute_added_costs(self, levels: IndexArray, changed_aggregates: BoolArray) -> FloatArray:
        """Return the cost of the sums in `levels` that a transfer to each other end use would suppress."""
        return (self.costs[levels] * ~self.suppressed[levels]) @ changed_aggregates

    def _find_covering_end_uses(self, class_index: int, end_use: int) -> BoolArray:
        """Return the mask of the end uses that, with `end_use`, have three or more homes in this class."""
        covers = self.counts[class_index] > 0
        for other in np.flatnonzero(self.exposed[class_index]).tolist():
            covers[other] = (
                len(self.exposed_homes[class_index, end_use] | self.exposed_homes[class_index, other])
                >= MIN_HOMES
            )
        return covers
