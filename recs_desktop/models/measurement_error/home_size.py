"""Each home's size as its estimates imply it, and each end use's mean estimate for a home of size 1.

No bill is read, so the sizes are also valid for unbilled and held-out homes.
"""

from dataclasses import dataclass, replace

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.schema.fuel_dataset import FuelDataset

REWEIGHTING_COUNT = 2
MIN_RELATIVE_VARIANCE = 0.01
# A cell's mean size is shrunk toward the survey's, with the weight of this many homes.
CELL_PRIOR_HOME_COUNT = 5


@dataclass(frozen=True)
class SizeEstimator:
    """A shrinkage estimator of size from estimates. It is fitted to one survey, and applies to others."""

    levels: FloatArray
    """(end uses,): the mean of estimate / size among owners."""
    weights: FloatArray
    """(end uses,): the precision of each end use as a measure of size."""
    cell_means: FloatArray
    """The mean log size of each cell. The last entry is for a cell that the survey did not have."""
    signal_variance: float
    """The variance of true log sizes around those means."""
    center: float = 0.0

    def estimate_log_sizes(self, estimates: FloatArray, cells: IndexArray) -> FloatArray:
        """Return (homes,) log sizes, each shrunk toward its cell's mean according to its precision."""
        sizes, precisions = _compute_weighted_sizes(estimates, estimates > 0, self.levels, self.weights)
        means = self.cell_means.take(cells, mode="clip")
        shrunk = means + (np.log(sizes) - means) * self.signal_variance * precisions / (
            self.signal_variance * precisions + 1
        )
        return np.where(precisions > 0, shrunk, 0.0) - self.center


@dataclass(frozen=True)
class HomeSizes:
    sizes: FloatArray
    """(homes,). Their logs have a mean of 0 when weighted by the estimated energy."""
    mean_estimates: FloatArray
    """For each end use, the estimate of an owner of size 1; 0 where no home has it."""
    excess_log_variance: FloatArray
    """For each end use, the log relative variance of its estimates around mean × size, less the median's."""
    cell_shares: FloatArray
    """Each cell's share of the survey's estimated energy."""
    estimator: SizeEstimator

    def compute_relative_estimates(
        self, estimates: FloatArray, home_indices: IndexArray | slice
    ) -> FloatArray:
        """Return `estimates` (homes, end uses) over the mean estimates for owners of the same size."""
        return (
            estimates
            / self.sizes[home_indices, None]
            / np.where(self.mean_estimates > 0, self.mean_estimates, 1.0)
        )


@memoize_on_instance
def estimate_home_sizes(dataset: FuelDataset) -> HomeSizes:
    if dataset.calibrated_on is not None:
        return _apply_fitted_sizes(estimate_home_sizes(dataset.calibrated_on), dataset)
    estimates = dataset.estimates
    cells = dataset.cells.index
    is_owned = estimates > 0
    is_present = is_owned.any(axis=0)
    estimator = _fit_size_estimator(estimates, is_owned, cells)
    log_sizes = estimator.estimate_log_sizes(estimates, cells)
    energy = dataset.design.weights * estimates.sum(axis=1)
    estimator = replace(estimator, center=float(np.average(log_sizes, weights=energy)))
    sizes = np.exp(log_sizes - estimator.center)
    log_variance = np.log(_compute_owner_moments(sizes, estimates, is_owned)[1])
    return HomeSizes(
        sizes,
        _compute_mean_estimates(sizes, estimates, is_owned),
        is_present * (log_variance - np.median(log_variance[is_present])).clip(-2, 2),
        np.bincount(cells, energy, len(dataset.cells.codes)) / energy.sum(),
        estimator,
    )


def _apply_fitted_sizes(fitted: HomeSizes, dataset: FuelDataset) -> HomeSizes:
    """Return the sizes of the homes of another `dataset`, whose cells start with those of `fitted`."""
    estimates = dataset.estimates
    is_fitted = fitted.mean_estimates > 0
    sizes = np.exp(fitted.estimator.estimate_log_sizes(estimates * is_fitted, dataset.cells.index))
    mean_estimates = np.where(
        is_fitted, fitted.mean_estimates, _compute_mean_estimates(sizes, estimates, estimates > 0)
    )
    cell_shares = np.pad(fitted.cell_shares, (0, len(dataset.cells.codes) - len(fitted.cell_shares)))
    return replace(fitted, sizes=sizes, mean_estimates=mean_estimates, cell_shares=cell_shares)


def _fit_size_estimator(estimates: FloatArray, is_owned: BoolArray, cells: IndexArray) -> SizeEstimator:
    """Estimate sizes and end-use weights alternately, then the variance components of the log sizes."""
    is_present = is_owned.any(axis=0)
    is_user = is_owned.any(axis=1)
    sizes: FloatArray = np.ones(len(estimates))
    weights: FloatArray = np.ones(estimates.shape[1])
    for step in range(REWEIGHTING_COUNT + 1):
        levels, relative_variance = _compute_owner_moments(sizes, estimates, is_owned)
        if step:
            # Adding the median variance keeps one low-variance end use from dominating the weights.
            weights = 2 / (relative_variance + np.median(relative_variance[is_present]))
        sizes, precisions = _compute_weighted_sizes(estimates, is_owned, levels, weights)

    log_sizes, cells = np.log(sizes[is_user]), cells[is_user]
    sums = np.bincount(cells, log_sizes) + CELL_PRIOR_HOME_COUNT * log_sizes.mean()
    means = sums / (np.bincount(cells) + CELL_PRIOR_HOME_COUNT)
    variance = (log_sizes - means[cells]).var()
    signal_variance = max(variance - np.mean(1 / precisions[is_user]), 0.1 * variance)
    return SizeEstimator(levels, weights, np.append(means, log_sizes.mean()), float(signal_variance))


def _compute_weighted_sizes(
    estimates: FloatArray, is_owned: BoolArray, levels: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each home's weighted mean of estimate / level (1 if it has none), and the sum of weights."""
    precisions = np.einsum("ik,k->i", is_owned, weights)
    sums = estimates @ (weights / levels)
    return np.divide(sums, precisions, out=np.ones(len(sums)), where=precisions > 0), precisions


def _compute_mean_estimates(sizes: FloatArray, estimates: FloatArray, is_owned: BoolArray) -> FloatArray:
    summed_sizes = np.einsum("i,ik->k", sizes, is_owned)
    return estimates.sum(axis=0) / np.where(summed_sizes > 0, summed_sizes, 1.0)


def _compute_owner_moments(
    sizes: FloatArray, estimates: FloatArray, is_owned: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return each end use's mean of estimate / size among its owners, and the relative variance around it."""
    owner_counts = np.maximum(is_owned.sum(axis=0), 1)
    level = (1 / sizes) @ estimates / owner_counts
    level[level == 0] = 1.0
    squares = np.einsum("i,ik,ik->k", sizes**-2.0, estimates, estimates) / owner_counts
    return level, np.maximum(squares / level**2 - 1, MIN_RELATIVE_VARIANCE)
