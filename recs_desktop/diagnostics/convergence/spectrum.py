"""Autocorrelations, and the spectral density at 0, which is n times the variance of a chain's mean."""

import numpy as np

from recs_desktop.core.arrays import FloatArray


def compute_autocorrelations(series: FloatArray, max_lag: int) -> FloatArray:
    """Return the autocorrelations along the last axis of `series`, at lags 0 to `max_lag`."""
    from arviz_stats.base import array_stats

    return array_stats.autocorr(series)[..., : max_lag + 1]


def compute_pooled_autocorrelations(ensembles: FloatArray, max_lag: int) -> FloatArray:
    """Return the autocorrelations (chains, lags) of `ensembles` (chains, subchains, draws).

    The subchains share one mean. Their own means would bias the estimates of short subchains downward.
    """
    if ensembles.shape[1] == 1:
        return compute_autocorrelations(ensembles[:, 0], max_lag)
    centered = ensembles - ensembles.mean(axis=(1, 2), keepdims=True)
    length = centered.shape[2]
    lags = range(min(max_lag, length // 2) + 1)
    covariances = np.transpose(
        [(centered[..., lag:] * centered[..., : length - lag]).mean(axis=(1, 2)) for lag in lags]
    )
    return covariances / covariances[:, :1]


def estimate_spectrum_at_zero(series: FloatArray) -> FloatArray:
    """Return the spectral density at 0 of each row of `series`, or NaN for a constant row.

    It is that of the autoregression with the lowest AIC, as in R's coda package.
    """
    from arviz_stats.base import array_stats

    length = series.shape[1]
    max_order = min(length - 2, int(10 * np.log10(length)))
    covariances = array_stats.autocov(series)[:, : max_order + 1]
    coefficients = covariances[:, :0]
    variance = covariances[:, 0]
    aic_values = []
    densities = []
    with np.errstate(invalid="ignore", divide="ignore"):
        # Levinson's recursion gives the Yule–Walker fit of each order from the one before.
        for order in range(max_order + 1):
            if order:
                explained = np.vecdot(coefficients, covariances[:, order - 1 : 0 : -1])
                partial = ((covariances[:, order] - explained) / variance)[:, None]
                coefficients = np.hstack([coefficients - partial * coefficients[:, ::-1], partial])
                variance = variance * (1 - partial[:, 0] ** 2)
            aic_values.append(length * np.log(variance) + 2 * order)
            densities.append(variance * length / (length - order - 1) / (1 - coefficients.sum(axis=1)) ** 2)
    return np.array(densities)[np.argmin(aic_values, axis=0), np.arange(len(series))]
