"""The distribution of bills: a mixture of Gamma inliers and lognormal outliers."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.measurement_error.mixture_density import (
    EXACT_STIRLING_LIMIT,
    HALF_LOG_TWO_PI,
    OUTLIER_LOG_SD,
    SAMPLER_STIRLING_LIMIT,
    compute_gamma_log_density,
    compute_log_density,
    compute_outlier_log_density,
)


@dataclass(frozen=True)
class GammaBills:
    """Gamma distributions by mean and shape. Both arrays are (draws, homes)."""

    mean: FloatArray
    shape: FloatArray

    @property
    def sd(self) -> FloatArray:
        return self.mean / np.sqrt(self.shape)

    def log_density(self, bills: FloatArray) -> FloatArray:
        gamma = compute_gamma_log_density(np.log(bills / self.mean), 1 / self.shape, EXACT_STIRLING_LIMIT)
        return gamma.value - HALF_LOG_TWO_PI - np.log(bills)

    def cdf(self, bills: FloatArray) -> FloatArray:
        return scipy.special.gammainc(self.shape, bills * self.shape / self.mean)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        return rng.standard_gamma(self.shape) * self.mean / self.shape


@dataclass(frozen=True)
class MixtureBills:
    """Each bill is a lognormal outlier with `outlier_probability`, and otherwise follows `inlier`."""

    inlier: GammaBills
    outlier_probability: FloatArray
    outlier_median: FloatArray

    @property
    def mean(self) -> FloatArray:
        return self._combine_components(self.inlier.mean, self.outlier_median * np.exp(OUTLIER_LOG_SD**2 / 2))

    @property
    def sd(self) -> FloatArray:
        inlier_second_moment = self.inlier.mean**2 * (1 + 1 / self.inlier.shape)
        return np.sqrt(
            self._combine_components(
                inlier_second_moment, self.outlier_median**2 * np.exp(2 * OUTLIER_LOG_SD**2)
            )
            - self.mean**2
        )

    def log_density(self, bills: FloatArray) -> FloatArray:
        return self._compute_log_density(bills, EXACT_STIRLING_LIMIT) - HALF_LOG_TWO_PI - np.log(bills)

    def compute_outlier_posterior(self, bills: FloatArray) -> FloatArray:
        """Return the probability that each of `bills` is an outlier, given its value."""
        density = self._compute_log_density(bills, SAMPLER_STIRLING_LIMIT)
        outlier = compute_outlier_log_density(bills, self.outlier_median) + HALF_LOG_TWO_PI
        return self.outlier_probability * np.exp(outlier - density)

    def cdf(self, bills: FloatArray) -> FloatArray:
        return self._combine_components(
            self.inlier.cdf(bills), scipy.special.ndtr(np.log(bills / self.outlier_median) / OUTLIER_LOG_SD)
        )

    def sample(self, rng: np.random.Generator) -> FloatArray:
        bills = self.inlier.sample(rng)
        is_outlier = rng.random(bills.shape) < self.outlier_probability
        bills[is_outlier] = rng.lognormal(
            np.log(np.broadcast_to(self.outlier_median, bills.shape)[is_outlier]), OUTLIER_LOG_SD
        )
        return bills

    def _compute_log_density(self, bills: FloatArray, stirling_limit: float) -> FloatArray:
        """Return the log density of log(`bills`), plus ½ log 2π."""
        return compute_log_density(
            np.log(bills / self.inlier.mean),
            1 / self.inlier.shape,
            self.outlier_probability / (1 - self.outlier_probability),
            compute_outlier_log_density(bills, self.outlier_median),
            with_gradient=False,
            stirling_limit=stirling_limit,
        )[0]

    def _combine_components(self, inlier: FloatArray, outlier: FloatArray) -> FloatArray:
        return (1 - self.outlier_probability) * inlier + self.outlier_probability * outlier
