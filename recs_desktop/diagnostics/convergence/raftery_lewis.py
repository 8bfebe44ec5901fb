"""Raftery and Lewis's estimate of the run length needed to estimate a posterior quantile."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray

QUANTILE = 0.025
ACCURACIES = (0.005, 0.01, 0.0125, 0.025)
PROBABILITY = 0.95
TOLERANCE = 0.001
_Z = NormalDist().inv_cdf((1 + PROBABILITY) / 2)


@dataclass(frozen=True)
class RunLength:
    """Numbers of draws, which are NaN if the chain does not cross the quantile in both directions.

    The field names are the column keys of the exported table.
    """

    burn_in: float = math.nan
    total: float = math.nan


def count_independent_draws(accuracy: float) -> int:
    """Return how many independent draws estimate `QUANTILE` to within ±`accuracy` in probability."""
    return math.ceil(QUANTILE * (1 - QUANTILE) * (_Z / accuracy) ** 2)


def select_accuracy(draw_count: int) -> float:
    """Return the finest of `ACCURACIES` that `draw_count` supports.

    The method needs a pilot run at least as long as the equivalent independent sample.
    """
    return next(
        (accuracy for accuracy in ACCURACIES if count_independent_draws(accuracy) <= draw_count),
        ACCURACIES[-1],
    )


def estimate_run_length(chains: FloatArray, accuracy: float) -> RunLength:
    """Estimate the run length from `chains`, which is (draws,) or (chains, draws) with pooled transitions."""
    is_below = (np.atleast_2d(chains) <= np.quantile(chains, QUANTILE)).astype(np.intp)
    thinning = next((k for k in range(1, is_below.shape[1] // 4) if _is_first_order(is_below[:, ::k])), 0)
    if not thinning:
        return RunLength()
    states = is_below[:, ::thinning]
    transitions = np.bincount((2 * states[:, :-1] + states[:, 1:]).ravel(), minlength=4).reshape(2, 2)
    if not (transitions[0, 1] and transitions[1, 0] and transitions.trace()):
        return RunLength()
    # The probabilities of crossing the quantile downward and upward, in Raftery and Lewis's notation.
    alpha = transitions[0, 1] / transitions[0].sum()
    beta = transitions[1, 0] / transitions[1].sum()
    second_eigenvalue = max(abs(1 - alpha - beta), 1e-300)
    burn_in = math.ceil(math.log(TOLERANCE * (alpha + beta) / max(alpha, beta)) / math.log(second_eigenvalue))
    retained_count = math.ceil((2 - alpha - beta) * alpha * beta / (alpha + beta) ** 3 * (_Z / accuracy) ** 2)
    return RunLength(burn_in * thinning, (burn_in + retained_count) * thinning)


def _is_first_order(states: IndexArray) -> bool:
    """Return whether BIC prefers a first-order to a second-order Markov chain for the binary `states`."""
    codes = 4 * states[:, :-2] + 2 * states[:, 1:-1] + states[:, 2:]
    triples = np.bincount(codes.ravel(), minlength=8).reshape(2, 2, 2)
    middle_counts = np.maximum(triples.sum(axis=(0, 2), keepdims=True), 1)
    expected = triples.sum(axis=2, keepdims=True) * triples.sum(axis=0, keepdims=True) / middle_counts
    deviance = 2 * (scipy.special.xlogy(triples, triples) - scipy.special.xlogy(triples, expected)).sum()
    return bool(deviance < 2 * math.log(codes.size))
