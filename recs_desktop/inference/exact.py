"""Independent posterior draws for a regression with one σ."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.linear.regression import PooledRegression

GRID_POINTS = 2001
NEGLIGIBLE_LOG_DENSITY = -30.0


def sample_pooled_regression(
    regression: PooledRegression, chain_count: int, draw_count: int, rng: np.random.Generator
) -> dict[str, FloatArray]:
    """Draw σ from its marginal posterior by inversion on a grid, then β from its normal conditional.

    Returns `beta` (chains, draws, end uses) and `sigma` (chains, draws, 1).
    """
    statistics = regression.statistics
    gram = statistics.grams[0]
    home_count = statistics.home_counts[0]
    # In this basis the prior is standard normal and the likelihood is diagonal too.
    cholesky_factor = np.linalg.cholesky(regression.beta_covariance)
    information, rotation = np.linalg.eigh(cholesky_factor.T @ gram[:-1, :-1] @ cholesky_factor)
    information = np.maximum(information, 0.0)
    basis = cholesky_factor @ rotation
    score = basis.T @ gram[:-1, -1]

    def compute_log_marginal(log_sigma: FloatArray) -> FloatArray:
        variance = np.exp(2 * log_sigma)[:, None]
        unexplained = gram[-1, -1] - (score**2 / (information + variance)).sum(axis=1)
        unexplained = np.maximum(unexplained, 1e-14 * gram[-1, -1])
        deviance = np.log1p(information / variance).sum(axis=1) + unexplained / variance[:, 0]
        return (
            (regression.sigma_shape - home_count) * log_sigma
            - regression.sigma_rate * np.exp(log_sigma)
            - 0.5 * deviance
        )

    grid = np.linspace(-25.0, 25.0, GRID_POINTS)
    for _ in range(2):
        log_density = compute_log_marginal(grid)
        support = np.flatnonzero(log_density - log_density.max() > NEGLIGIBLE_LOG_DENSITY)
        first_index = max(int(support[0]) - 1, 0)
        last_index = min(int(support[-1]) + 1, len(grid) - 1)
        grid = np.linspace(grid[first_index], grid[last_index], GRID_POINTS)
    log_density = compute_log_marginal(grid)
    density = np.exp(log_density - log_density.max())
    cumulative = np.concatenate([[0.0], np.cumsum(density[1:] + density[:-1])])
    sigma = np.exp(np.interp(rng.random((chain_count, draw_count, 1)) * cumulative[-1], cumulative, grid))

    precision = information + sigma**2
    # The noise is drawn by end use and then rotated, so that the eigenvectors' arbitrary signs cancel.
    noise = rng.standard_normal(precision.shape) @ rotation
    rotated = score / precision + noise * sigma / np.sqrt(precision)
    return {"beta": statistics.center + rotated @ basis.T, "sigma": sigma}
