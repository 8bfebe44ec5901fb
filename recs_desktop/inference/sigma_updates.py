"""Metropolis updates of each cell's σ given its residual sum of squares. Arrays are (chains, cells)."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.inference.truncated_normal import INNOVATION_SD, OVERRELAXATION


class SigmaUpdates:
    """Kernels whose target is σ⁻ⁿ exp(−`sums_of_squares` / 2σ²) times a normal prior, for a cell of n homes.

    Under a flat prior, 1/σ² has a gamma distribution. Each method returns the updated `sigma`.
    """

    def __init__(self, home_counts: FloatArray, prior_mean: FloatArray, prior_sd: FloatArray) -> None:
        self.home_counts = home_counts
        self.prior_mean = prior_mean
        self.half_precision = 0.5 / prior_sd**2
        # The flat prior's shape, (n − 1) / 2, is improper for a cell of one.
        self.gamma_shape = np.maximum((home_counts - 1) / 2, 0.25)
        self.step_scale = 2.4 / np.sqrt(2 * home_counts + 1 + (prior_mean / prior_sd) ** 2)
        # The cube root of a gamma variable is nearly normal (Wilson and Hilferty).
        shape = np.maximum(self.gamma_shape, 1.0)
        self.cube_root_mean = np.cbrt(shape) * (1 - 1 / (9 * shape))
        self.cube_root_sd = shape ** (-1 / 6) / 3
        self.cube_root_power = (3 * home_counts - 5) / 2

    def sample_overrelaxed(
        self, sigma: FloatArray, sums_of_squares: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Take an over-relaxed step, which is nearly always accepted unless n or the prior sd is small."""
        gamma = sums_of_squares / (2 * sigma * sigma)
        cube_root = np.cbrt(gamma)
        score = (cube_root - self.cube_root_mean) / self.cube_root_sd
        new_score = INNOVATION_SD * rng.standard_normal(sigma.shape) - OVERRELAXATION * score
        ratio = np.maximum((self.cube_root_mean + self.cube_root_sd * new_score) / cube_root, 1e-50)
        cube = ratio * ratio * ratio
        loss = gamma * (cube - 1) - self.cube_root_power * np.log(ratio) + (score**2 - new_score**2) / 2
        return self._accept_or_reject(sigma, sigma / np.sqrt(cube), loss, rng)

    def sample_independent(
        self, sigma: FloatArray, sums_of_squares: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Take an independence step with a heavy-tailed proposal, for very small cells."""
        proposal = np.sqrt(sums_of_squares / (2 * rng.standard_gamma(self.gamma_shape, sigma.shape)))
        return self._accept_or_reject(
            sigma, proposal, (self.home_counts - 1 - 2 * self.gamma_shape) * np.log(proposal / sigma), rng
        )

    def sample_random_walk(
        self, sigma: FloatArray, sums_of_squares: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Take a random-walk step in log σ, for cells where the prior dominates the likelihood."""
        log_step = self.step_scale * rng.standard_normal(sigma.shape)
        proposal = sigma * np.exp(log_step)
        loss = (self.home_counts - 1) * log_step + 0.5 * sums_of_squares * (1 / proposal**2 - 1 / sigma**2)
        return self._accept_or_reject(sigma, proposal, loss, rng)

    def sample_collapsed_random_walk(
        self,
        sigma: FloatArray,
        within_squares: FloatArray,
        alpha_offsets: FloatArray,
        alpha_sd: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Take a random-walk step with α integrated out, since α and σ are strongly coupled in a small cell.

        `within_squares` is the sum of squares about the cell's mean residual, and `alpha_offsets` is that
        mean minus the prior mean of α.
        """
        log_step = self.step_scale * rng.standard_normal(sigma.shape)
        proposal = sigma * np.exp(log_step)
        current_variance, proposed_variance = (
            value**2 + self.home_counts * alpha_sd**2 for value in (sigma, proposal)
        )
        loss = (self.home_counts - 2) * log_step + 0.5 * within_squares * (1 / proposal**2 - 1 / sigma**2)
        loss += 0.5 * (
            np.log(proposed_variance / current_variance)
            + self.home_counts * alpha_offsets**2 * (1 / proposed_variance - 1 / current_variance)
        )
        return self._accept_or_reject(sigma, proposal, loss, rng)

    def _accept_or_reject(
        self, sigma: FloatArray, proposal: FloatArray, loss: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """`loss` is the negative log acceptance ratio, excluding the prior."""
        loss += (proposal - sigma) * (proposal + sigma - 2 * self.prior_mean) * self.half_precision
        return np.where(loss < rng.standard_exponential(sigma.shape), proposal, sigma)
