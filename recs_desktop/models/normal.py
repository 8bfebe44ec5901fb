"""The normal distribution of bills, and the normal distribution truncated at 0."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray


@dataclass(frozen=True)
class NormalBills:
    mean: FloatArray
    sd: FloatArray

    def log_density(self, bills: FloatArray) -> FloatArray:
        return -0.5 * (((bills - self.mean) / self.sd) ** 2 + np.log(2 * np.pi)) - np.log(self.sd)

    def cdf(self, bills: FloatArray) -> FloatArray:
        return scipy.special.ndtr((bills - self.mean) / self.sd)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        return self.mean + self.sd * rng.standard_normal(self.mean.shape)


def compute_positive_normal_quantile(
    mean: FloatArray, sd: FloatArray, log_upper_tail: FloatArray
) -> FloatArray:
    """Return the quantile of Normal(`mean`, `sd`) truncated at 0 with log survival `log_upper_tail`.

    The arguments broadcast together. The log scale keeps the result accurate when `mean` is many sds below 0.
    """
    return np.maximum(
        mean - sd * scipy.special.ndtri_exp(log_upper_tail + scipy.special.log_ndtr(mean / sd)), 0.0
    )


def sample_positive_normal(
    rng: np.random.Generator, mean: FloatArray, sd: FloatArray, draw_count: int
) -> FloatArray:
    """Return (`draw_count`, size) draws of normals truncated at 0. `mean` and `sd` are (size,)."""
    return compute_positive_normal_quantile(mean, sd, -rng.standard_exponential((draw_count, len(mean))))


def compute_normal_log_kernel(values: FloatArray, mean: FloatArray, sd: FloatArray) -> FloatArray:
    """Return the unnormalised log density of independent normals, summed over the last axis of `values`."""
    return -0.5 * (((values - mean) / sd) ** 2).sum(axis=-1)
