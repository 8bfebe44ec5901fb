"""Exact Markov updates of a multivariate normal truncated to the positive orthant, for several chains."""

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.models.normal import compute_positive_normal_quantile

PROPOSAL_COUNT = 3
# Adler's over-relaxation: a step has this negative autocorrelation, so that coupled parameters mix faster.
OVERRELAXATION = 0.4
INNOVATION_SD = np.sqrt(1 - OVERRELAXATION**2)
BOUNDARY_DISTANCE_SDS = 3.0


def find_mode(precision: FloatArray, mean: FloatArray) -> FloatArray:
    """Return the non-negative point of highest density under Normal(`mean`, `precision`⁻¹)."""
    if (mean >= 0).all():
        return mean
    from scipy.optimize import nnls

    cholesky_factor = np.linalg.cholesky(precision).T
    return nnls(cholesky_factor, cholesky_factor @ mean, maxiter=100 * len(mean))[0]


def is_near_boundary(precision: FloatArray, mode: FloatArray) -> BoolArray:
    """Return a mask of the coordinates of `mode` so near 0 that unconstrained proposals often cross it."""
    return mode < BOUNDARY_DISTANCE_SDS * np.sqrt(np.diag(np.linalg.inv(precision)))


def update_chains(
    current: FloatArray,
    precision: FloatArray,
    shift: FloatArray,
    boundary_count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Take a step that leaves Normal(`precision`⁻¹ `shift`, `precision`⁻¹), truncated at 0, invariant.

    `current` and `shift` are (chains, size), and `precision` is (chains, size, size). The last
    `boundary_count` coordinates are those near 0.

    `PROPOSAL_COUNT` unconstrained draws are made. If all are feasible, the bound barely matters and the step
    is over-relaxed. If only some are, the first of those is an exact draw. If none is,
    `_update_near_boundary` takes the step. The draws do not depend on `current`, so selecting the kernel by
    them is valid.
    """
    chain_count, size = current.shape
    candidates = rng.standard_normal((chain_count, 2 + PROPOSAL_COUNT, size))
    candidates[:, 0] = 0.0
    lapack = scipy.linalg.lapack
    for chain, noise in enumerate(candidates):
        # LAPACK is called directly because at this size NumPy's wrappers cost more than the arithmetic.
        cholesky_factor, lapack_status = lapack.dpotrf(precision[chain], 1)
        if lapack_status:
            raise np.linalg.LinAlgError
        whitened_mean = lapack.dtrtrs(cholesky_factor, shift[chain], 1)[0]
        noise[:] = lapack.dtrtrs(cholesky_factor, (noise + whitened_mean).T, 1, 1)[0].T
    relaxed = candidates[:, 1] = (
        (1 + OVERRELAXATION - INNOVATION_SD) * candidates[:, 0]
        + INNOVATION_SD * candidates[:, 1]
        - OVERRELAXATION * current
    )
    if candidates.min() > 0:
        return relaxed
    is_feasible = candidates.min(axis=2) > 0
    first_feasible = candidates[np.arange(chain_count), 2 + is_feasible[:, 2:].argmax(axis=1)]
    feasible_counts = is_feasible[:, 2:].sum(axis=1)
    updated = np.where(
        feasible_counts[:, None] < PROPOSAL_COUNT,
        first_feasible,
        np.where(is_feasible[:, 1:2], relaxed, current),
    )
    if not feasible_counts.all():
        is_infeasible = feasible_counts == 0
        updated[is_infeasible] = _update_near_boundary(
            current[is_infeasible], precision[is_infeasible], shift[is_infeasible], boundary_count, rng
        )
    return updated


def _update_near_boundary(
    current: FloatArray,
    precision: FloatArray,
    shift: FloatArray,
    boundary_count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """Update the last `boundary_count` coordinates by collapsed Gibbs, then draw the others given them.

    A random order makes the sweep reversible, so rejecting a result outside the orthant keeps it exact.
    """
    chain_count, size = current.shape
    interior_count = size - boundary_count
    cholesky_factor = np.linalg.cholesky(precision)
    mean = np.linalg.solve(precision, shift[..., None])[..., 0]
    boundary_factor = cholesky_factor[:, interior_count:, interior_count:]
    marginal_precision = boundary_factor @ boundary_factor.mT
    variance = 1 / np.diagonal(marginal_precision, axis1=1, axis2=2)
    sd = np.sqrt(variance)
    log_tails = -rng.standard_exponential((boundary_count, chain_count))
    bounded = current[:, interior_count:].copy()
    for index in rng.permutation(boundary_count):
        deviations = bounded - mean[:, interior_count:]
        score = np.vecdot(marginal_precision[:, index], deviations)
        center = bounded[:, index] - variance[:, index] * score
        bounded[:, index] = compute_positive_normal_quantile(center, sd[:, index], log_tails[index])
    whitened_interior = rng.standard_normal((chain_count, interior_count, 1))
    whitened_boundary = boundary_factor.mT @ (bounded - mean[:, interior_count:])[..., None]
    whitened = np.concatenate([whitened_interior, whitened_boundary], axis=1)
    proposal = mean + np.linalg.solve(cholesky_factor.mT, whitened)[..., 0]
    proposal[:, interior_count:] = bounded
    return np.where(proposal.min(axis=1, keepdims=True) >= 0, proposal, current)
