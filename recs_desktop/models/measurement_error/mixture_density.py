"""The log density of Gamma inliers mixed with lognormal outliers, in a form that suits single precision."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray

OUTLIER_LOG_SD = 1.2
"""With this sd in logs, 95% of outliers lie within a factor of 10 of their median."""

# Up to these relative variances (1 / shape), three terms of Stirling's series err by under 4e-6 and 1e-12.
SAMPLER_STIRLING_LIMIT, EXACT_STIRLING_LIMIT = 0.5, 0.05
HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class DensityGradient(NamedTuple):
    """The derivative of the log density with respect to each of its arguments."""

    log_ratio: FloatArray
    relative_variance: FloatArray
    outlier_log_odds: FloatArray


class GammaLogDensity(NamedTuple):
    """A log density, with the intermediate arrays that its gradient reuses."""

    value: FloatArray
    shape: FloatArray
    ratio: FloatArray
    deviance: FloatArray
    exact_indices: IndexArray
    """The flat indices at which Stirling's series is not accurate enough."""


def compute_gamma_log_density(
    log_ratio: FloatArray, relative_variance: FloatArray, stirling_limit: float
) -> GammaLogDensity:
    """Return the log density of the log of a Gamma variable over its mean, plus ½ log 2π."""
    ratio = np.exp(log_ratio)
    shape = 1 / relative_variance
    deviance = log_ratio - ratio
    deviance += 1
    exact_indices = np.flatnonzero(relative_variance > stirling_limit)
    value = shape * deviance
    value += _compute_log_normalizer(relative_variance, exact_indices)
    return GammaLogDensity(value, shape, ratio, deviance, exact_indices)


def compute_outlier_log_density(values: FloatArray, median: FloatArray) -> FloatArray:
    """Return the log density of log(`values`) for lognormal outliers with this `median`."""
    return -0.5 * (np.log(values / median) / OUTLIER_LOG_SD) ** 2 - np.log(
        OUTLIER_LOG_SD * np.sqrt(2 * np.pi)
    )


def compute_log_density(
    log_ratio: FloatArray,
    relative_variance: FloatArray,
    odds: FloatArray,
    outlier_log_density: FloatArray,
    with_gradient: bool,
    stirling_limit: float = SAMPLER_STIRLING_LIMIT,
) -> tuple[FloatArray, DensityGradient | None]:
    """Return the mixture's log density of the log of a value, plus ½ log 2π, and optionally its gradient.

    Parameters
    ----------
    log_ratio
        The log of the value over its inlier mean, (points, values).
    relative_variance
        The inliers' squared coefficient of variation, which is 1 / shape.
    odds
        The prior odds that the value is an outlier.
    outlier_log_density
        From `compute_outlier_log_density`.
    """
    gamma = compute_gamma_log_density(log_ratio, relative_variance, stirling_limit)
    inlier, shape, ratio, deviance, exact_indices = gamma
    density = _add_log_values(inlier, np.log(odds) + (outlier_log_density + HALF_LOG_TWO_PI))
    gradient = None
    if with_gradient:
        inlier -= density
        inlier_probability = np.exp(inlier, out=inlier)
        weight = inlier_probability * shape
        deviance += _compute_log_normalizer_derivative(relative_variance, exact_indices)
        deviance *= weight
        deviance *= -shape
        weight *= 1 - ratio
        gradient = DensityGradient(weight, deviance, 1 / (1 + odds) - inlier_probability)
    density -= np.log(1 + odds)
    return density, gradient


def _compute_log_normalizer(variance: FloatArray, exact_indices: IndexArray) -> FloatArray:
    """Return a log a − a − log Γ(a) + ½ log 2π for a = 1 / `variance`.

    Stirling's series is used, except at the flat indices `exact_indices`.
    """
    square = variance * variance
    series = square * (-1 / 1260)
    series += 1 / 360
    series *= square
    series -= 1 / 12
    series *= variance
    series -= 0.5 * np.log(variance)
    shape = 1 / variance.take(exact_indices)
    series.put(exact_indices, shape * (np.log(shape) - 1) - scipy.special.gammaln(shape) + HALF_LOG_TWO_PI)
    return series


def _compute_log_normalizer_derivative(variance: FloatArray, exact_indices: IndexArray) -> FloatArray:
    """Return log a − ψ(a), the derivative of `_compute_log_normalizer` with respect to a."""
    square = variance * variance
    series = square * (1 / 252)
    series -= 1 / 120
    series *= square
    series += 1 / 12
    series *= square
    series += 0.5 * variance
    shape = 1 / variance.take(exact_indices)
    series.put(exact_indices, np.log(shape) - scipy.special.digamma(shape))
    return series


def _add_log_values(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return log(exp(`first`) + exp(`second`)). `np.logaddexp` is not vectorised, and is ten times slower."""
    larger, smaller = np.maximum(first, second), np.minimum(first, second)
    smaller -= larger
    np.exp(smaller, out=smaller)
    smaller += 1
    larger += np.log(smaller, out=smaller)
    return larger
