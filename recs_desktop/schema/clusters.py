"""The variance of a total under stratified sampling of clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Clusters:
    """The first sampling stage. It includes every sampled cluster, even one that a filter has emptied."""

    cluster_by_home: IndexArray
    """(homes,): each home's cluster index. In an unclustered sample, each home is a cluster."""
    stratum_by_cluster: IndexArray
    """(clusters,): each cluster's stratum index."""
    factors: FloatArray
    """(strata,): the variance factor (1 − f) n / (n − 1), for n clusters and the sampling fraction f."""
    averaged_strata: tuple[int, ...] = ()
    """Singleton strata that take the other strata's average variance. `factors` includes that inflation for
    the whole sample.
    """

    def count_degrees_of_freedom(self, home_indices: IndexArray | slice = slice(None)) -> int:
        """Return the number of clusters less the number of strata in which `home_indices` lie."""
        clusters = np.unique(self.cluster_by_home[home_indices])
        return len(clusters) - len(np.unique(self.stratum_by_cluster[clusters]))

    @property
    def fingerprint_arrays(self) -> tuple[IndexArray, IndexArray, FloatArray]:
        return self.cluster_by_home, self.stratum_by_cluster, self.factors

    @property
    def is_valid(self) -> bool:
        """Whether the arrays are consistent. Checked when they are read from a project file."""
        return bool(
            (self.cluster_by_home.dtype.kind, self.stratum_by_cluster.dtype.kind, self.factors.dtype.kind)
            == ("i", "i", "f")
            and 0 <= self.cluster_by_home.min() <= self.cluster_by_home.max() < len(self.stratum_by_cluster)
            and np.array_equal(np.unique(self.stratum_by_cluster), np.arange(len(self.factors)))
            and (self.factors >= 0).all()
            and set(self.averaged_strata) < set(range(len(self.factors)))
        )

    @cached_property
    def _cluster_counts(self) -> IndexArray:
        return np.bincount(self.stratum_by_cluster)

    @cached_property
    def _has_one_home_per_cluster(self) -> bool:
        """If true, a batch's values are already cluster totals, and need not be accumulated."""
        return bool(np.bincount(self.cluster_by_home).max() == 1)

    def compute_variance(
        self, weighted_batches: Iterable[tuple[slice | IndexArray, FloatArray]]
    ) -> FloatArray:
        """Return the (columns,) sampling variances of the totals of weighted values.

        Each of `weighted_batches` is a pair of home indices and their (homes, columns) weighted values.

        A stratum contributes its factor times the sum of squared deviations of its cluster totals from their
        mean, where a cluster with none of the homes has a total of 0. A singleton stratum's total deviates
        from the mean of all clusters instead. Strata with none of the homes are omitted, as R's `survey`
        package omits them from a domain.
        """
        cluster_counts = self._cluster_counts
        cluster_totals: Iterable[tuple[IndexArray, FloatArray]] = (
            (self.cluster_by_home[rows], values) for rows, values in weighted_batches
        )
        if not self._has_one_home_per_cluster:
            cluster_totals = [_merge_group_sums([_sum_by_group(*batch) for batch in cluster_totals])]
        strata, moments = _merge_group_sums(
            [
                _sum_by_group(self.stratum_by_cluster[clusters], np.hstack([totals, totals**2]))
                for clusters, totals in cluster_totals
            ]
        )
        sums, sums_of_squares = np.hsplit(moments, 2)
        grand_mean = sums.sum(axis=0) / max(int(cluster_counts[strata].sum()), 1)
        squared_deviations = np.where(
            cluster_counts[strata, None] == 1,
            (sums - grand_mean) ** 2,
            np.maximum(sums_of_squares - sums**2 / cluster_counts[strata, None], 0.0),
        )
        return self.factors[strata] @ squared_deviations * self._compute_averaging_ratio(strata)

    def _compute_averaging_ratio(self, strata: IndexArray) -> float:
        """Return the inflation for the averaged strata among `strata`, over that which `factors` includes."""
        if not (self.averaged_strata and len(strata)):
            return 1.0
        measured_share = 1 - float(np.isin(strata, self.averaged_strata).mean())
        overall_share = 1 - len(self.averaged_strata) / len(self.factors)
        return overall_share / measured_share if measured_share else np.nan


def _sum_by_group(groups: IndexArray, values: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Return the distinct `groups`, and the sum of the rows of `values` in each."""
    order = np.argsort(groups, kind="stable")
    distinct_groups, starts = np.unique(groups[order], return_index=True)
    return distinct_groups, np.add.reduceat(values[order], starts)


def _merge_group_sums(parts: list[tuple[IndexArray, FloatArray]]) -> tuple[IndexArray, FloatArray]:
    groups, values = zip(*parts, strict=True)
    return _sum_by_group(np.concatenate(groups), np.concatenate(values))
