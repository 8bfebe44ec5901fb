"""Departures of quantile residuals from independent standard normals."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.diagnostics.common import MIN_GROUP_SIZE, compute_critical_z

# Residuals are clipped to ± this value, so that a single outlier, which has its own check, is no pattern.
RESIDUAL_CLIP = 4.0
MAX_BANDS = 10


@dataclass(frozen=True)
class EffectEstimate:
    """An estimate that is 0 under a correct model. It is one of `test_count` simultaneous tests."""

    value: float
    se: float
    tolerance: float
    test_count: int = 1

    @property
    def is_detected(self) -> bool:
        """Whether `value` both exceeds `tolerance` and is statistically significant."""
        return abs(self.value) > max(self.tolerance, compute_critical_z(self.test_count) * self.se)


@dataclass(frozen=True)
class ResidualPatterns:
    skewness: EffectEstimate
    excess_kurtosis: EffectEstimate
    log_sd_ratio: EffectEstimate
    """The log ratio of the residual sd in the top third of the predictions to that in the bottom third."""
    trend: EffectEstimate
    """The mean residual in the band of predictions, `trend_band`, in which it is furthest from 0."""
    trend_band: int
    serial_correlation: EffectEstimate
    """The lag-1 autocorrelation in file order."""


def split_into_bands(values: FloatArray, max_bands: int = MAX_BANDS) -> list[IndexArray]:
    """Return the indices of `values` in groups of nearly equal size, in increasing order of value."""
    return np.array_split(
        np.argsort(values, kind="stable"), max(1, min(max_bands, len(values) // MIN_GROUP_SIZE))
    )


def compute_skewness(values: FloatArray) -> FloatArray:
    """Return the sample skewness along the last axis."""
    centered = values - values.mean(axis=-1, keepdims=True)
    squares = centered**2
    return (squares * centered).mean(axis=-1) / squares.mean(axis=-1) ** 1.5


def compute_durbin_watson(ordered_residuals: FloatArray) -> float:
    return float((np.diff(ordered_residuals) ** 2).sum() / (ordered_residuals**2).sum())


def measure_residual_patterns(residuals: FloatArray, predicted: FloatArray) -> ResidualPatterns:
    """Measure the patterns in the quantile `residuals`. Both arguments are (homes,), in file order."""
    z = residuals.clip(-RESIDUAL_CLIP, RESIDUAL_CLIP)
    home_count = len(residuals)
    centered = z - z.mean()
    kurtosis = float((centered**4).mean() / z.var() ** 2)
    thirds = split_into_bands(predicted, 3)
    bands = split_into_bands(predicted)
    log_sd_ratio = float(np.log(z[thirds[-1]].std() / z[thirds[0]].std()))
    means = np.array([z[indices].mean() for indices in bands])
    trend_band = int(np.abs(means).argmax())
    return ResidualPatterns(
        EffectEstimate(float(compute_skewness(z)), np.sqrt(6 / home_count), 0.3),
        EffectEstimate(max(kurtosis - 3, 0.0), np.sqrt(24 / home_count), 1.5),
        EffectEstimate(log_sd_ratio, np.sqrt((max(kurtosis, 3.0) - 1) / (2 * len(thirds[0]))), np.log(1.25)),
        EffectEstimate(
            float(means[trend_band]),
            z[bands[trend_band]].std() / np.sqrt(len(bands[trend_band]) - 1),
            0.2,
            len(bands),
        ),
        trend_band,
        EffectEstimate(
            float(centered[1:] @ centered[:-1] / (centered @ centered)), 1 / np.sqrt(home_count), 0.1
        ),
    )
