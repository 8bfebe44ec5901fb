"""Rank-normalised R-hat and effective sample sizes, vectorised over the parameters.

The values equal ArviZ's, which the tests check. For 250 parameters × 4 chains × 1,000 draws, ArviZ 1.4 took
1.1 s of CPU time and this module 0.25 s. Every fit is checked, and importing ArviZ would add another 1.1 s to
a run that does not otherwise need it.
"""

from functools import lru_cache

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray

TAIL_PROBABILITIES = (0.05, 0.95)


def compute_rhat_and_ess(draws: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return R-hat, bulk ESS and tail ESS, each (parameters,), of `draws` (parameters, chains, draws)."""
    half = draws.shape[-1] // 2
    split = np.concatenate([draws[..., :half], draws[..., -half:]], axis=1)
    sorted_draws = np.sort(draws.reshape(len(draws), -1))
    lower, upper = np.quantile(sorted_draws, TAIL_PROBABILITIES, axis=1)[..., None, None]
    bulk = _compute_normal_scores(split)
    folded = _compute_normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    with np.errstate(invalid="ignore", divide="ignore"):
        tail = np.minimum(
            _compute_ess((split <= lower).astype(float)), _compute_ess((split <= upper).astype(float))
        )
        return np.maximum(_compute_rhat(bulk), _compute_rhat(folded)), _compute_ess(bulk), tail


@lru_cache(maxsize=2)
def _compute_half_rank_scores(draw_count: int) -> FloatArray:
    """Return the normal scores of the ranks 1, 1.5, …, `draw_count`."""
    return scipy.special.ndtri((np.arange(2 * draw_count - 1) / 2 + 1 - 3 / 8) / (draw_count + 1 / 4))


def _compute_normal_scores(draws: FloatArray) -> FloatArray:
    """Rank-normalise each parameter's `draws`. Ties, which rejected proposals cause, get their mean rank."""
    flat = draws.reshape(len(draws), -1)
    order = np.argsort(flat)
    starts = np.flatnonzero(np.diff(np.take_along_axis(flat, order, axis=1), prepend=-np.inf))
    lengths = np.diff(starts, append=flat.size)
    tie_scores = _compute_half_rank_scores(flat.shape[1])[2 * (starts % flat.shape[1]) + lengths - 1]
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, np.repeat(tie_scores, lengths).reshape(flat.shape), axis=1)
    return scores.reshape(draws.shape)


def _compute_rhat(draws: FloatArray) -> FloatArray:
    between = draws.mean(axis=2).var(axis=1, ddof=1)
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / draws.shape[2])


def _compute_ess(draws: FloatArray) -> FloatArray:
    """Return the ESS of `draws` (parameters, chains, draws), by Geyer's initial monotone sequence."""
    parameter_count, chain_count, length = draws.shape
    means = draws.mean(axis=2, keepdims=True)
    fft_length = scipy.fft.next_fast_len(2 * length, real=True)
    spectra = scipy.fft.rfft(draws - means, fft_length)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariances = scipy.fft.irfft(power, fft_length)[:, :length] / length
    pooled_variance = covariances[:, :1] + means.var(axis=1, ddof=1)
    correlations = 1 - (covariances[:, :1] * length / (length - 1) - covariances) / pooled_variance
    correlations[:, 0] = 1.0

    max_pair_count = (length - 3) // 2 + 1
    pairs = correlations[:, : 2 * max_pair_count].reshape(parameter_count, max_pair_count, 2).sum(axis=2)
    is_included = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    rows = np.arange(parameter_count)
    ends = is_included.sum(axis=1)
    last = correlations[rows, 2 * ends]
    autocorrelation_time = 2 * (np.minimum.accumulate(pairs[:, :-1], axis=1) * is_included).sum(axis=1) - 1
    autocorrelation_time += np.where(pairs[rows, ends] >= 0, last, np.maximum(last, 0))
    draw_count = chain_count * length
    return np.where(
        np.ptp(draws, axis=(1, 2)) > 0,
        draw_count / np.maximum(autocorrelation_time, 1 / np.log10(draw_count)),
        draw_count,
    )
