"""Blocked Gibbs sampling for regressions with a σ for each cell, vectorised over the chains."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.inference import truncated_normal
from recs_desktop.inference.sigma_updates import SigmaUpdates
from recs_desktop.models.linear.regression import CellRegression, CellStatistics

REPORT_INTERVAL = 50
MAX_REJECTION_RATE = 0.3
# A random-walk step yields about a quarter of an effective draw, so very small cells take several.
EXTRA_SIGMA_ROUNDS = 3
MIN_SUM_OF_SQUARES = 1e-14


def sample_gibbs(
    regression: CellRegression,
    chain_count: int,
    draw_count: int,
    rng: np.random.Generator,
    warmup_count: int = 100,
    report_progress: Callable[[float, FloatArray], None] = lambda fraction, traces: None,
) -> dict[str, FloatArray]:
    """Return draws of `beta`, `sigma` and, if there are intercepts, `alpha`, each (chains, draws, size).

    `report_progress` receives the completed fraction and the draws of the first β so far, (chains, draws).
    """
    beta_mode, sigma_mode, is_near_boundary = _find_approximate_mode(_FullConditionals(regression))
    order = np.argsort(is_near_boundary, kind="stable")
    inverse_order = np.argsort(order)
    boundary_count = int(is_near_boundary.sum())
    conditionals = _FullConditionals(_reorder_end_uses(regression, order))

    sigma_updates = SigmaUpdates(
        regression.statistics.home_counts, regression.sigma_mean, regression.sigma_sd
    )
    cell_count = len(sigma_mode)
    beta = np.tile(beta_mode[order], (chain_count, 1))
    sigma = sigma_mode * np.exp(rng.uniform(-0.7, 0.7, (chain_count, cell_count)))
    alpha = None
    rejection_rates = np.zeros(cell_count)
    extra_rounds = 1
    draws = {
        "beta": np.empty((chain_count, draw_count, len(order))),
        "sigma": np.empty((chain_count, draw_count, cell_count)),
    }
    if regression.alpha_prior:
        draws["alpha"] = np.empty((chain_count, draw_count, cell_count))

    for iteration in range(-warmup_count, draw_count):
        if iteration % REPORT_INTERVAL == 0:
            report_progress(
                (iteration + warmup_count) / (draw_count + warmup_count),
                draws["beta"][:, : max(iteration, 0), inverse_order[0]],
            )
        precisions = sigma**-2
        beta = truncated_normal.update_chains(
            beta, *conditionals.compute_beta_conditional(precisions), boundary_count, rng
        )
        sums_of_squares = conditionals.sum_squared_residuals(beta)
        if regression.alpha_prior:
            mean_residuals, within_squares = conditionals.split_residuals(beta, sums_of_squares)
            alpha_offsets = mean_residuals - conditionals.alpha_mean
            for _ in range(max(extra_rounds, 1)):
                sigma = sigma_updates.sample_collapsed_random_walk(
                    sigma, within_squares, alpha_offsets, conditionals.alpha_sd, rng
                )
            mean, sd = conditionals.compute_alpha_conditional(mean_residuals, sigma**-2)
            alpha = mean + sd * rng.standard_normal(mean.shape)
            sums_of_squares = within_squares + conditionals.home_counts * (alpha - mean_residuals) ** 2
        previous_sigma = sigma
        sigma = sigma_updates.sample_overrelaxed(sigma, sums_of_squares, rng)
        if iteration < 0:
            rejection_rates += (sigma == previous_sigma).mean(axis=0) / warmup_count
        elif iteration == 0:
            extra_rounds = EXTRA_SIGMA_ROUNDS if rejection_rates.max() > MAX_REJECTION_RATE else 0
        for _ in range(extra_rounds):
            sigma = sigma_updates.sample_independent(sigma, sums_of_squares, rng)
            sigma = sigma_updates.sample_random_walk(sigma, sums_of_squares, rng)
        if iteration >= 0:
            draws["beta"][:, iteration] = beta
            draws["sigma"][:, iteration] = sigma
            if alpha is not None:
                draws["alpha"][:, iteration] = alpha
    return {**draws, "beta": draws["beta"][..., inverse_order]}


class _FullConditionals:
    """The conditional distributions of the parameter groups. `precisions` is 1/σ², (chains, cells)."""

    def __init__(self, regression: CellRegression) -> None:
        statistics = regression.statistics
        self.regression = regression
        self.home_counts = statistics.home_counts
        self.center = statistics.center
        self.sums = statistics.sums
        self.column_count = len(self.center) + 1
        # Only each symmetric matrix's upper triangle is multiplied, which halves the work.
        self.rows, self.columns = np.triu_indices(self.column_count)
        self.grams = np.ascontiguousarray(statistics.grams[:, self.rows, self.columns])
        self.doubled_grams = np.ascontiguousarray((self.grams * np.where(self.rows == self.columns, 1, 2)).T)
        self.packed_indices = np.empty((self.column_count, self.column_count), dtype=np.intp)
        self.packed_indices[self.rows, self.columns] = np.arange(len(self.rows))
        self.packed_indices[self.columns, self.rows] = np.arange(len(self.rows))
        self.prior_precision = np.diag(np.append(regression.beta_sd**-2.0, 0.0))
        self.alpha_mean, self.alpha_sd = np.array(regression.alpha_prior or (0.0, 0.0))

    def compute_beta_conditional(self, precisions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the precision and precision × mean of β before truncation, with any α integrated out.

        The shapes are (chains, end uses, end uses) and (chains, end uses).
        """
        gram = (precisions @ self.grams).take(self.packed_indices, axis=1) + self.prior_precision
        if self.regression.alpha_prior:
            shrinkage = precisions / (self.home_counts * precisions + self.alpha_sd**-2)
            gram -= (self.sums.T * (shrinkage * precisions)[:, None, :]) @ self.sums
            gram[:, :, -1] -= (shrinkage * self.alpha_mean / self.alpha_sd**2) @ self.sums
        precision = gram[:, :-1, :-1]
        return precision, gram[:, :-1, -1] + precision @ self.center

    def compute_alpha_conditional(
        self, mean_residuals: FloatArray, precisions: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the conditional mean and sd of α, each (chains, cells)."""
        variance = 1 / (self.home_counts * precisions + self.alpha_sd**-2)
        shift = self.home_counts * precisions * mean_residuals + self.alpha_mean / self.alpha_sd**2
        return variance * shift, np.sqrt(variance)

    def sum_squared_residuals(self, beta: FloatArray) -> FloatArray:
        """Return the sums of squares of y − x · `beta`, (chains, cells). No α is subtracted."""
        contrast = self._build_contrast(beta)
        products = contrast.take(self.rows, axis=1) * contrast.take(self.columns, axis=1)
        return np.maximum(products @ self.doubled_grams, MIN_SUM_OF_SQUARES)

    def split_residuals(self, beta: FloatArray, sums_of_squares: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each cell's mean residual and the sum of squares about that mean, each (chains, cells)."""
        mean_residuals = self._build_contrast(beta) @ self.sums.T / np.maximum(self.home_counts, 1)
        within_squares = sums_of_squares - self.home_counts * mean_residuals**2
        return mean_residuals, np.maximum(within_squares, MIN_SUM_OF_SQUARES)

    def _build_contrast(self, beta: FloatArray) -> FloatArray:
        """Return the vectors (chains, end uses + 1) whose product with a row [x, r] is its residual."""
        contrast = np.ones((len(beta), self.column_count))
        contrast[:, :-1] = self.center - beta
        return contrast


def _find_approximate_mode(conditionals: _FullConditionals) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Return the approximate posterior mode of β and of σ, and a mask of the β that are near 0 there."""
    regression = conditionals.regression
    initial_sigma = np.hypot(regression.sigma_mean, regression.sigma_sd)
    prior_home_count = 1 + 0.5 * (regression.sigma_mean / regression.sigma_sd) ** 2
    sigma = initial_sigma
    for _ in range(4):
        precisions = sigma[None] ** -2
        precision, shift = (array[0] for array in conditionals.compute_beta_conditional(precisions))
        beta_mode = truncated_normal.find_mode(precision, np.linalg.solve(precision, shift))
        sums_of_squares = conditionals.sum_squared_residuals(beta_mode[None])
        if regression.alpha_prior:
            mean_residuals, within_squares = conditionals.split_residuals(beta_mode[None], sums_of_squares)
            alpha = conditionals.compute_alpha_conditional(mean_residuals, precisions)[0]
            sums_of_squares = within_squares + conditionals.home_counts * (alpha - mean_residuals) ** 2
        sigma = np.sqrt(
            (sums_of_squares[0] + prior_home_count * initial_sigma**2)
            / (conditionals.home_counts + prior_home_count)
        )
    return beta_mode, sigma, truncated_normal.is_near_boundary(precision, beta_mode)


def _reorder_end_uses(regression: CellRegression, order: IndexArray) -> CellRegression:
    original = regression.statistics
    rows = np.append(order, len(order))
    statistics = CellStatistics(
        original.center[order],
        original.home_counts,
        original.grams[:, rows][:, :, rows],
        original.sums[:, rows],
    )
    return replace(regression, statistics=statistics, beta_sd=regression.beta_sd[order])
