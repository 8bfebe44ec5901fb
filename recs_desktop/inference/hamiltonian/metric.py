"""The affine transform that whitens the posterior: fitted at the mode, then adapted to warm-up draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.progress import Progress
from recs_desktop.inference.hamiltonian.surrogate import QuadraticSurrogate, fit_quadratic_surrogate
from recs_desktop.models.target import PosteriorTarget, estimate_hessian

MAX_ROUNDS = 8
ITERATIONS_PER_ROUND = 25
# A round that gains less log density than this began in the bulk of the posterior.
MIN_LOG_DENSITY_GAIN = 5.0
# Targets have a prior scale near 1, so no direction is much flatter than this.
MIN_CURVATURE = 0.5
# The current metric has the weight of this many draws in the adapted one.
PREVIOUS_METRIC_WEIGHT = 30
MAX_GRADIENT_RATIO = 6.0


@dataclass(frozen=True)
class Metric:
    """A point equals `center + whitened @ factor`, so `factor.T @ factor` is the posterior covariance."""

    center: FloatArray
    factor: FloatArray

    @cached_property
    def _float32_factor(self) -> FloatArray:
        # These products are most of a step's work when there are many parameters.
        return self.factor.astype(np.float32)

    @cached_property
    def inverse_factor(self) -> FloatArray:
        """Row i is the whitened displacement that adds 1 to coordinate i and changes no other."""
        return np.linalg.inv(self.factor)

    def to_points(self, whitened: FloatArray) -> FloatArray:
        return self.center + whitened.astype(np.float32) @ self._float32_factor

    def to_whitened(self, points: FloatArray) -> FloatArray:
        return np.linalg.solve(self.factor.T, (points - self.center).T).T

    def to_whitened_gradient(self, gradient: FloatArray) -> FloatArray:
        return gradient.astype(np.float32) @ self._float32_factor.T

    def compute_variance_inflation(self) -> FloatArray:
        """Return each coordinate's marginal variance over its variance given all the others."""
        return (self.factor**2).sum(axis=0) * (self.inverse_factor**2).sum(axis=1)

    def widen_to_draws(self, points: FloatArray, indices: IndexArray) -> Metric:
        """Return the metric stretched where the coordinates `indices` of `points` are wider than it.

        A curved or long-tailed posterior has large gradients, so `adapt_to_draws` makes that direction too
        narrow for trajectories to cross. Stretching it halfway, in logs, keeps the steps long.
        """
        basis = np.linalg.qr(self.factor[:, indices]).Q
        projected = self.to_whitened(points) @ basis
        variances, rotation = np.linalg.eigh(np.atleast_2d(np.cov(projected.T)))
        directions = basis @ rotation
        stretches = variances.clip(1.0) ** 0.25 - 1
        return Metric(self.center, self.factor + (directions * stretches) @ (directions.T @ self.factor))

    def adapt_to_draws(self, whitened: FloatArray, gradients: FloatArray) -> Metric:
        """Return the metric adapted to draws and their gradients, both (draws, dimensions) and whitened.

        Its covariance is the geometric mean of the draws' covariance and the inverse of the gradients'
        covariance. For a normal posterior their sampling errors cancel, so it needs far fewer draws than
        either.
        """
        # One chain far in a tail would otherwise dominate the covariance of the gradients.
        norms = np.nan_to_num(np.linalg.norm(gradients, axis=1), nan=np.inf)
        is_inlier = norms < MAX_GRADIENT_RATIO * np.median(norms)
        whitened, gradients = whitened[is_inlier], gradients[is_inlier]

        def estimate_covariance(rows: FloatArray) -> FloatArray:
            rows = rows - rows.mean(axis=0, dtype=float)
            regularizer = PREVIOUS_METRIC_WEIGHT * np.eye(rows.shape[1])
            return (rows.T @ rows + regularizer) / (len(rows) + PREVIOUS_METRIC_WEIGHT)

        cholesky_factor = np.linalg.cholesky(estimate_covariance(gradients))
        eigenvalues, eigenvectors = np.linalg.eigh(
            cholesky_factor.T @ estimate_covariance(whitened) @ cholesky_factor
        )
        factor = np.linalg.solve(cholesky_factor.T, eigenvectors * eigenvalues**0.25).T
        return Metric(self.center + whitened.mean(axis=0) @ self.factor, factor @ self.factor)


def fit_laplace_approximation(
    target: PosteriorTarget, progress: Progress
) -> tuple[Metric, QuadraticSurrogate]:
    """Return the metric of the Laplace approximation at the mode, and a surrogate of the likelihood.

    Each round of L-BFGS runs in coordinates that are whitened at the previous round's result.
    """
    point, gain = target.initial_point, np.inf
    for _ in range(MAX_ROUNDS):
        surrogate = fit_quadratic_surrogate(target, target.evaluate_prior(point[None]).coefficients)
        metric = _build_laplace_metric(target, surrogate, point)
        point, gain = _maximize_log_density(target, metric, progress)
        if gain < MIN_LOG_DENSITY_GAIN:
            break
    return Metric(point, metric.factor), surrogate


def _build_laplace_metric(
    target: PosteriorTarget, surrogate: QuadraticSurrogate, point: FloatArray
) -> Metric:
    def compute_gradient(points: FloatArray) -> FloatArray:
        evaluation = target.evaluate_prior(points)
        return evaluation.backpropagate(surrogate(evaluation.coefficients)[1])

    curvatures, eigenvectors = np.linalg.eigh(-estimate_hessian(compute_gradient, point, 1e-5))
    return Metric(point, (eigenvectors / np.sqrt(np.maximum(np.abs(curvatures), MIN_CURVATURE))).T)


def _maximize_log_density(
    target: PosteriorTarget, metric: Metric, progress: Progress
) -> tuple[FloatArray, float]:
    """Run L-BFGS from `metric.center`. Return the final point and the gain in log density."""
    losses: list[float] = []

    def compute_loss(whitened: FloatArray) -> tuple[float, FloatArray]:
        progress.raise_if_cancelled()
        evaluation = target.evaluate_prior((metric.center + whitened @ metric.factor)[None])
        likelihood, likelihood_gradient = target.compute_value_and_gradient(evaluation.coefficients)
        value = -(likelihood + evaluation.log_prior)[0]
        gradient = -metric.factor @ evaluation.backpropagate(likelihood_gradient)[0]
        if not np.isfinite(value + gradient.sum()):
            # The line search backs away from a high value, but stops at one that is not finite.
            value = losses[0] + 1e3
            gradient = np.zeros_like(gradient)
        losses.append(value)
        return value, gradient

    options = {"maxiter": ITERATIONS_PER_ROUND, "maxfun": 2 * ITERATIONS_PER_ROUND, "gtol": 0.05, "ftol": 0.0}
    result = scipy.optimize.minimize(
        compute_loss, 0 * metric.center, jac=True, method="L-BFGS-B", options=options
    )
    return metric.center + result.x @ metric.factor, losses[0] - min(losses)
