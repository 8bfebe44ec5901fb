"""Estimates, standard errors and intervals from posterior draws and a sampling variance."""

import math
from functools import partial
from typing import Literal

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray

ErrorSource = Literal["both", "calibration", "sampling"]

BOUND_PROBABILITIES = {"lower_50": 0.25, "upper_50": 0.75, "lower_95": 0.025, "upper_95": 0.975}
MIN_CONVOLUTION_POINTS = 2000


def summarize_draws(
    draws: FloatArray,
    sampling_variance: FloatArray,
    error_source: ErrorSource = "both",
    can_be_negative: BoolArray | bool | None = None,
    degrees_of_freedom: float = math.inf,
) -> dict[str, FloatArray]:
    """Return the estimate, standard errors and interval bounds of each quantity.

    Args:
        draws: (draws, quantities).
        sampling_variance: (quantities,). Where it is NaN, so are the standard error and the bounds.
        error_source: The errors that the intervals include.
        can_be_negative: Where False, the bounds are truncated at 0. If None, a quantity can be negative if
            one of its draws is.
        degrees_of_freedom: Of the t distribution of the sampling error.
    """
    estimate = draws.mean(axis=0)
    calibration_se = draws.std(axis=0, ddof=1) if len(draws) > 1 else np.zeros_like(estimate)
    sampling_se = np.sqrt(sampling_variance)
    included_sampling_se = np.zeros_like(sampling_se) if error_source == "calibration" else sampling_se
    bounds = _compute_bounds(
        estimate[None] if error_source == "sampling" else draws, included_sampling_se, degrees_of_freedom
    )
    if can_be_negative is None:
        can_be_negative = draws.min(axis=0) < 0
    bounds = np.where(can_be_negative, bounds, np.maximum(bounds, 0.0))
    return {
        "estimate": estimate,
        "se_calibration": calibration_se,
        "se_sampling": sampling_se,
        "se": np.hypot(calibration_se, sampling_se),
        **dict(zip(BOUND_PROBABILITIES, bounds, strict=True)),
    }


def _compute_bounds(draws: FloatArray, sampling_se: FloatArray, degrees_of_freedom: float) -> FloatArray:
    """Return the quantiles (bounds, quantities) of `draws` convolved with the sampling error."""
    is_normal = math.isinf(degrees_of_freedom)
    quantile = scipy.special.ndtri if is_normal else partial(scipy.special.stdtrit, degrees_of_freedom)
    probabilities = np.array(list(BOUND_PROBABILITIES.values()))
    if len(draws) == 1:
        return draws + quantile(probabilities)[:, None] * sampling_se
    points = np.tile(draws.T, -(-MIN_CONVOLUTION_POINTS // len(draws)))
    # Evenly spaced quantiles in a fixed permutation add less Monte Carlo error than random draws.
    point_count = points.shape[1]
    errors = np.random.default_rng(0).permutation(quantile((np.arange(point_count) + 0.5) / point_count))
    return np.quantile(np.sort(points + sampling_se[:, None] * errors), probabilities, axis=1, method="hazen")
