"""Metrics of the accuracy of predicted bills, and of the calibration of their intervals."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.diagnostics.predictive.held_out import NOMINAL_COVERAGE, Predictions

COVERAGE_PENALTY = 50.0


def compute_accuracy(
    observed: FloatArray, predicted: FloatArray, parameter_count: int = 0
) -> dict[str, float]:
    """Return R², CV(RMSE) and NMBE.

    NMBE is positive if `observed` exceeds `predicted`, as in ASHRAE Guideline 14. CV(RMSE) divides by n −
    `parameter_count`, which is 0 for held-out predictions.
    """
    errors = observed - predicted
    degrees_of_freedom = len(observed) - parameter_count
    mean_square = (errors**2).sum() / degrees_of_freedom if degrees_of_freedom > 0 else np.nan
    return {
        "r2": float(1 - (errors**2).mean() / observed.var()),
        "cv_rmse": float(np.sqrt(mean_square) / observed.mean()),
        "nmbe": float(errors.mean() / observed.mean()),
    }


def compute_coverage(pit: FloatArray, nominal: float) -> float:
    """Return the share of bills inside their central `nominal` interval, given their PIT values."""
    return float((np.abs(pit - 0.5) <= nominal / 2).mean())


def compute_cwc(width: float, coverage: float, home_count: int) -> float:
    """Return the coverage-width criterion: `width`, with an exponential penalty for undercoverage.

    The penalty at least doubles the width, so it applies only to a shortfall of more than two standard
    errors. Otherwise a correct model would be penalized half of the time.
    """
    shortfall = NOMINAL_COVERAGE - coverage
    if shortfall <= 2 * (NOMINAL_COVERAGE * (1 - NOMINAL_COVERAGE) / home_count) ** 0.5:
        return width
    return width * (1 + float(np.exp(COVERAGE_PENALTY * shortfall)))


def compute_fit_metrics(
    observed: FloatArray, predicted: Predictions, parameter_count: int = 0
) -> dict[str, float]:
    """Return the accuracy metrics, the coverage, the mean relative interval width and the CWC."""
    width = float(predicted.interval_width.mean() / observed.mean())
    coverage = compute_coverage(predicted.pit, NOMINAL_COVERAGE)
    return {
        **compute_accuracy(observed, predicted.mean, parameter_count),
        "coverage_50": compute_coverage(predicted.pit, 0.5),
        "coverage_95": coverage,
        "width": width,
        "cwc": compute_cwc(width, coverage, len(observed)),
    }
