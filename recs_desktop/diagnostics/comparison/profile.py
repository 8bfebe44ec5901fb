"""The profile likelihood of one β: the likelihood maximized over the others at each of its values."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.comparison.likelihood import BetaLikelihood

GRID_POINT_COUNT = 25
CHI_SQUARE_95 = 3.841458820694124
"""The 95th percentile of χ² with one degree of freedom."""


def compute_profile_likelihood(
    likelihood: BetaLikelihood, end_use_index: int, prior_sd: float, progress: Progress = SILENT
) -> tuple[FloatArray, FloatArray]:
    """Return a grid of values of the β of `end_use_index`, and twice the log-likelihood's drop at each."""
    maximum = likelihood.find_maximum(progress=progress)
    grid = _build_grid(likelihood, end_use_index, prior_sd)
    log_likelihoods = np.empty(GRID_POINT_COUNT)
    is_fixed = np.arange(len(maximum.beta)) == end_use_index
    is_free = likelihood.is_observed & ~is_fixed
    nearest_index = int(np.abs(grid - maximum.beta[end_use_index]).argmin())
    # Moving outward from the maximum lets each point start from its neighbor's solution.
    sides = (range(nearest_index, GRID_POINT_COUNT), range(nearest_index - 1, -1, -1))
    for side_number, side in enumerate(sides):
        current = maximum
        for index in side:
            progress.report("Profile likelihood", side_number / 2 + side.index(index) / len(side) / 2)
            current = likelihood.maximize_nearby(
                current, is_free, np.where(is_fixed, grid[index], current.beta), progress
            )
            log_likelihoods[index] = current.value
    return grid, np.round(2 * (np.nanmax([maximum.value, *log_likelihoods]) - log_likelihoods), 5)


def _build_grid(likelihood: BetaLikelihood, end_use_index: int, prior_sd: float) -> FloatArray:
    """Return a grid of ±4 standard errors around the maximum, or of ±4 `prior_sd` for a flat likelihood."""
    maximum = likelihood.find_maximum()
    ridge = np.diag(1e-9 * np.diag(maximum.information) + 1e-9 / prior_sd**2)
    se = np.sqrt(np.linalg.inv(maximum.information + ridge)[end_use_index, end_use_index])
    center = maximum.beta[end_use_index]
    half_width = 4 * se
    if se > 20 * prior_sd:
        center = likelihood.start[end_use_index]
        half_width = 4 * prior_sd
    return np.linspace(
        max(center - half_width, 0.0 if likelihood.is_bounded else -np.inf),
        center + half_width,
        GRID_POINT_COUNT,
    )
