"""Survey weights, and the sampling variance of weighted totals and ratios."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, LazyArray, RowArray, iter_chunks
from recs_desktop.core.threads import map_in_parallel
from recs_desktop.schema.clusters import Clusters

type Rows = slice | IndexArray

HOME_BATCH_SIZE = 4000
UNDEFINED_STANDARD_ERROR_NOTE = (
    "A ratio has no standard error where its homes all lie in one cluster, or one replicate drops them all: "
    "the sample then says nothing of how it varies. Nor has a total whose strata all have one cluster."
)


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Weights and a variance estimator: replicates, clusters, or else the with-replacement formula."""

    weights: FloatArray
    replicates: tuple[FloatArray, ...] = ()
    """One (homes,) array per replicate, so that a large file's columns are not copied."""
    variance_factor: float = 1.0
    """Multiplies the replicates' summed squared deviations from the full-sample estimate."""
    description: str = "with-replacement formula (approximate: the data has no replicate weights)"
    clusters: Clusters | None = None
    replicate_factors: tuple[float, ...] = ()
    """For a stratified jackknife: the multiplier of each replicate's squared deviation."""

    @cached_property
    def degrees_of_freedom(self) -> float:
        """The degrees of freedom of an estimate over all homes."""
        return self.count_degrees_of_freedom(np.arange(len(self.weights)))

    def count_degrees_of_freedom(self, home_indices: IndexArray) -> float:
        """Return the degrees of freedom of an estimate over `home_indices`: at least 1, or infinite.

        As in R's `degf`, they are the domain's clusters less its strata or, for a stratified jackknife, the
        rank of its replicate weights less 1.
        """
        if not (self.clusters or self.replicate_factors):
            return math.inf
        home_indices = home_indices[self.weights[home_indices] > 0]
        if self.clusters:
            return max(self.clusters.count_degrees_of_freedom(home_indices), 1)
        if not len(home_indices):
            return 1
        # The homes of one cluster have the same multipliers, so one home of each gives the rank.
        home_indices = home_indices[np.unique(self._dropping_replicates[home_indices], return_index=True)[1]]
        multipliers = (
            np.array([replicate[home_indices] for replicate in self.replicates]) / self.weights[home_indices]
        )
        return max(int(np.linalg.matrix_rank(multipliers, rtol=1e-5)) - 1, 1)

    @cached_property
    def _dropping_replicates(self) -> IndexArray:
        """For each home, the index of the jackknife replicate in which its weight is 0, or -1."""
        indices = np.full(len(self.weights), -1)
        for index, replicate in enumerate(self.replicates):
            indices[replicate == 0] = index
        return indices

    def compute_total(self, values: RowArray, home_indices: IndexArray | None = None) -> FloatArray:
        """Return the (columns,) weighted totals of `values` (homes, columns).

        If `home_indices` is given, `values` has only the rows of those homes.
        """
        return _sum_batches(lambda rows, batch: self.weights[rows] @ batch, values, home_indices)

    def count_cases(self, values: RowArray, home_indices: IndexArray | None = None) -> IndexArray:
        """Return the (columns,) numbers of homes with a nonzero value and a positive weight."""

        def count_batch(rows: Rows, batch: FloatArray) -> FloatArray:
            return (self.weights[rows] > 0).astype(np.float32) @ (batch != 0).astype(np.float32)

        return _sum_batches(count_batch, values, home_indices).astype(np.intp)

    def compute_total_variance(self, values: RowArray, home_indices: IndexArray | None = None) -> FloatArray:
        """Return the (columns,) sampling variances of `compute_total`.

        Homes outside `home_indices` count as zeros, as in domain estimation.
        """
        if self.replicates:
            totals = self._compute_replicate_totals(values, home_indices)
            return self._compute_replicate_variance(totals[1:], totals[0])
        if self.clusters:
            return self.clusters.compute_variance(
                _map_batches(
                    lambda rows, batch: (rows, self.weights[rows, None] * batch), values, home_indices
                )
            )

        def sum_powers(rows: Rows, batch: FloatArray) -> FloatArray:
            weights = self.weights[rows]
            return np.array([weights @ batch, weights**2 @ np.square(batch, dtype=float)])

        home_count = len(self.weights)
        total, sum_of_squares = _sum_batches(sum_powers, values, home_indices)
        return np.maximum(sum_of_squares - total**2 / home_count, 0.0) * home_count / max(home_count - 1, 1)

    def compute_ratio_variance(
        self, numerators: RowArray, denominators: RowArray, home_indices: IndexArray | None = None
    ) -> FloatArray:
        """Return the (columns,) sampling variances of total(numerators) / total(denominators).

        Both arguments are (homes, columns); `denominators` may have a single column. Without replicates, the
        ratio is linearized. The result is NaN in the cases that `UNDEFINED_STANDARD_ERROR_NOTE` describes.
        """
        column_count = numerators[:0].shape[1]
        joined = LazyArray(len(numerators), lambda rows: np.hstack([numerators[rows], denominators[rows]]))
        totals = self._compute_replicate_totals(joined, home_indices)
        denominator_total = totals[0, column_count:]
        with np.errstate(invalid="ignore", divide="ignore"):
            ratios = totals[:, :column_count] / totals[:, column_count:]
            if self.replicates:
                finite_ratios = np.where(np.isfinite(ratios), ratios, np.nan)
                return self._compute_replicate_variance(finite_ratios[1:], ratios[0])
            linearized = LazyArray(
                len(numerators),
                lambda rows: (numerators[rows] - ratios[0] * denominators[rows]) / denominator_total,
            )
            variance = self.compute_total_variance(linearized, home_indices)
        return np.where(self._is_in_one_cluster(denominators, home_indices), np.nan, variance)

    def _is_in_one_cluster(self, values: RowArray, home_indices: IndexArray | None) -> BoolArray | bool:
        """Return, for each column, whether all its non-zero values lie in one non-certainty cluster."""
        if not self.clusters or not len(values):
            return False
        rows = slice(None) if home_indices is None else home_indices
        contributes = (values[:] != 0) & (self.weights[rows, None] > 0)
        clusters = self.clusters.cluster_by_home[rows]
        first_cluster = clusters[contributes.argmax(axis=0)]
        is_sampled = self.clusters.factors[self.clusters.stratum_by_cluster[first_cluster]] > 0
        return is_sampled & ~(contributes & (clusters[:, None] != first_cluster)).any(axis=0)

    def _compute_replicate_variance(
        self, replicate_estimates: FloatArray, estimate: FloatArray
    ) -> FloatArray:
        squares = (replicate_estimates - estimate) ** 2
        sum_of_squares = (
            np.array(self.replicate_factors) @ squares if self.replicate_factors else squares.sum(axis=0)
        )
        return self.variance_factor * sum_of_squares

    def _compute_replicate_totals(self, values: RowArray, home_indices: IndexArray | None) -> FloatArray:
        """Return the (1 + replicates, columns) totals: with the full-sample weights, then each replicate."""
        weight_sets = (self.weights, *self.replicates)
        return _sum_batches(
            lambda rows, batch: np.array([weights[rows] for weights in weight_sets]) @ batch,
            values,
            home_indices,
        )


def _map_batches[T](
    function: Callable[[Rows, FloatArray], T], values: RowArray, home_indices: IndexArray | None
) -> Iterator[T]:
    """Yield `function(homes, their values)` for each batch of rows, in order and on several threads."""

    def apply_function(chunk: slice) -> T:
        return function(chunk if home_indices is None else home_indices[chunk], values[chunk])

    chunks = iter_chunks(max(len(values), 1), 1, HOME_BATCH_SIZE)
    return (map_in_parallel if len(values) > HOME_BATCH_SIZE else map)(apply_function, chunks)


def _sum_batches(
    function: Callable[[Rows, FloatArray], FloatArray], values: RowArray, home_indices: IndexArray | None
) -> FloatArray:
    return np.sum(list(_map_batches(function, values, home_indices)), axis=0, dtype=float)
