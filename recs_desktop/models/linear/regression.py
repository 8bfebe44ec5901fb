"""The base of Models I to III, which depend on the homes only through each cell's sufficient statistics."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.models.model import BillDistribution, Model, ParameterDraws
from recs_desktop.models.normal import NormalBills
from recs_desktop.models.priors import BETA_MEAN, BETA_SD


@dataclass(frozen=True)
class CellStatistics:
    """Each cell's count, Gram matrix and sum of the rows [x, r], where r = y − x · `center`.

    Centring prevents cancellation in the residual sums of squares.
    """

    center: FloatArray
    home_counts: FloatArray
    grams: FloatArray
    """(cells, end uses + 1, end uses + 1)"""
    sums: FloatArray
    """(cells, end uses + 1)"""


def compute_cell_statistics(
    estimates: FloatArray,
    bills: FloatArray,
    homes_by_cell: list[IndexArray],
    center: FloatArray,
    scale: float = 1.0,
) -> CellStatistics:
    """Return the sufficient statistics of `estimates` (homes, end uses) and `bills` (homes,).

    `homes_by_cell` holds each cell's home indices, and `center` (end uses,) is the β at which the residuals
    are taken. The rows are divided by `scale`.
    """
    column_count = len(center) + 1
    grams = np.zeros((len(homes_by_cell), column_count, column_count))
    sums = np.zeros((len(homes_by_cell), column_count))
    for cell, home_indices in enumerate(homes_by_cell):
        for chunk in iter_chunks(len(home_indices), column_count):
            x = estimates[home_indices[chunk]]
            rows = np.column_stack([x, bills[home_indices[chunk]] - x @ center]) / scale
            grams[cell] += rows.T @ rows
            sums[cell] += rows.sum(axis=0)
    home_counts = np.array([len(home_indices) for home_indices in homes_by_cell], float)
    return CellStatistics(center, home_counts, grams, sums)


@dataclass(frozen=True)
class PooledRegression:
    """A regression with one σ ~ Gamma(`sigma_shape`, `sigma_rate`).

    The prior of β is Normal(`statistics.center`, `beta_covariance`).
    """

    statistics: CellStatistics
    beta_covariance: FloatArray
    sigma_shape: float
    sigma_rate: float


@dataclass(frozen=True)
class CellRegression:
    """A regression with a σ, and optionally an intercept α, for each cell.

    β ~ Normal(`statistics.center`, `beta_sd`) and σ ~ Normal(`sigma_mean`, `sigma_sd`), both truncated at 0.
    """

    statistics: CellStatistics
    beta_sd: FloatArray
    sigma_mean: FloatArray
    sigma_sd: FloatArray
    alpha_prior: tuple[FloatArray, FloatArray] | None = None
    """The prior means and sds of α, each (cells,)."""


class LinearModel(Model):
    scales_estimates = True
    sampler_names: ClassVar[tuple[str, ...]] = ("conjugate", "stan")

    @property
    @abstractmethod
    def regression(self) -> PooledRegression | CellRegression:
        """The statistics and priors in units of the mean bill, so that no sampler depends on the unit."""

    @abstractmethod
    def get_sigma(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Return σ as (draws, homes), or as (draws, 1) if all homes share it."""

    @cached_property
    def beta_mean(self) -> FloatArray:
        return self.priors.get_end_use_values(BETA_MEAN, self.dataset.fuel)

    @cached_property
    def beta_sd(self) -> FloatArray:
        return self.priors.get_end_use_values(BETA_SD, self.dataset.fuel)

    @property
    def unit_scales(self) -> dict[str, float]:
        """By parameter group, the factor that converts the unit of `regression` to the data's unit."""
        return {group.name: self.dataset.mean_bill if group.unit else 1.0 for group in self.parameter_groups}

    def summarize_cells(self, homes_by_cell: list[IndexArray]) -> CellStatistics:
        dataset = self.dataset
        return compute_cell_statistics(
            dataset.estimates, dataset.annual_bills, homes_by_cell, self.beta_mean, dataset.mean_bill
        )

    def compute_location(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Return the location parameter of the bills, (draws, homes)."""
        return draws["beta"] @ self.dataset.estimates[home_indices].T

    def build_bill_distribution(self, draws: ParameterDraws, home_indices: IndexArray) -> BillDistribution:
        mean = self.compute_location(draws, home_indices)
        return NormalBills(mean, np.broadcast_to(self.get_sigma(draws, home_indices), mean.shape))

    def compute_calibrated(self, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        return draws["beta"][:, None, :] * self.dataset.estimates[home_indices]

    def replicate_end_use(
        self, draws: ParameterDraws, home_indices: IndexArray, end_use: int, rng: np.random.Generator
    ) -> FloatArray:
        if self.scales_estimates or end_use != self.dataset.fuel.unknown_index:
            return np.outer(draws["beta"][:, end_use], self.dataset.estimates[home_indices, end_use])
        return super().replicate_end_use(draws, home_indices, end_use, rng)
