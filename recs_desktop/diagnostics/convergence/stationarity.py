"""Stationarity tests for single chains: Geweke's test, and Heidelberger and Welch's tests.

Both take ensembles, (chains, subchains, draws), and test the mean of each chain's parallel subchains. With
one subchain they are the usual tests.
"""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.diagnostics.convergence.spectrum import estimate_spectrum_at_zero

SIGNIFICANCE_LEVEL = 0.05
RELATIVE_HALF_WIDTH = 0.1


def _estimate_spectrum(ensembles: FloatArray) -> FloatArray:
    """Return the spectral density at 0 of each ensemble's mean series.

    Several subchains give it by the variance between their means, which holds however short they are.
    """
    _, subchain_count, draw_count = ensembles.shape
    if subchain_count == 1:
        return estimate_spectrum_at_zero(ensembles[:, 0])
    return ensembles.mean(axis=2).var(axis=1, ddof=1) * draw_count / subchain_count


def compute_geweke_z(ensembles: FloatArray) -> FloatArray:
    """Return the z-score of the first tenth's mean minus the last half's, for each of `ensembles`."""
    last_index = ensembles.shape[2] - 1
    early = ensembles[..., : math.ceil(0.1 * last_index) + 1]
    late = ensembles[..., last_index // 2 :]
    variance = sum(_estimate_spectrum(part) / part.shape[2] for part in (early, late))
    return (early.mean(axis=(1, 2)) - late.mean(axis=(1, 2))) / np.sqrt(variance)


@dataclass(frozen=True)
class HeidelbergerWelchResult:
    """One value for each chain. All but `p` are NaN for a chain that is never stationary.

    The field names are the column keys of the exported table.
    """

    p: FloatArray
    discarded: FloatArray
    mean: FloatArray
    half_width: FloatArray

    @property
    def is_stationary(self) -> BoolArray:
        return self.p > SIGNIFICANCE_LEVEL

    @property
    def is_precise(self) -> BoolArray:
        return self.half_width <= RELATIVE_HALF_WIDTH * np.abs(self.mean)


def run_heidelberger_welch(ensembles: FloatArray) -> HeidelbergerWelchResult:
    """Test each of `ensembles` for stationarity, and compute the half-width of its mean.

    The first 0%, 10%, … 40% of a chain is discarded in turn, until the rest passes the Cramér–von Mises test.
    """
    chains = ensembles.mean(axis=1)
    draw_count = chains.shape[1]
    last_half_spectrum = _estimate_spectrum(ensembles[..., math.ceil(draw_count / 2) - 1 :])
    p, discarded, mean, half_width = np.full((4, len(chains)), np.nan)
    pending = np.arange(len(chains))
    for tenths in range(5):
        start = math.ceil(tenths * draw_count / 10)
        retained = chains[pending, start:]
        length = draw_count - start
        bridge = np.cumsum(retained - retained.mean(axis=1, keepdims=True), axis=1)
        p[pending] = compute_cramer_von_mises_p(
            (bridge**2).sum(axis=1) / (length**2 * last_half_spectrum[pending])
        )
        is_stationary = p[pending] > SIGNIFICANCE_LEVEL
        finished = pending[is_stationary]
        pending = pending[~is_stationary]
        discarded[finished] = start
        mean[finished] = retained[is_stationary].mean(axis=1)
        half_width[finished] = 1.96 * np.sqrt(_estimate_spectrum(ensembles[finished, :, start:]) / length)
    return HeidelbergerWelchResult(p, discarded, mean, half_width)


def compute_cramer_von_mises_p(statistic: FloatArray) -> FloatArray:
    """Return the upper tail probability of `statistic` under the asymptotic Cramér–von Mises distribution."""
    # Above 5 the tail is below 1e-11, but the truncated series rises again and would pass the worst chains.
    statistic = np.minimum(statistic, 5.0)
    k = np.arange(12)[:, None]
    u = (4 * k + 1) ** 2 / (16 * statistic)
    terms = (
        scipy.special.gamma(k + 0.5)
        / scipy.special.gamma(k + 1)
        * np.sqrt((4 * k + 1) / statistic)
        * np.exp(-u)
        * scipy.special.kv(0.25, u)
    )
    return np.maximum(1 - terms.sum(axis=0) / np.pi**1.5, 0.0)
