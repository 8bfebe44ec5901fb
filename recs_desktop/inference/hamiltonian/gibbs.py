"""Exact Gibbs updates along curves, for the modes and tails that Hamiltonian trajectories miss.

A curve is the posterior's profile in one coordinate: where the other coordinates peak as that one varies.
Translating a point along it is a shear, which preserves volume whatever the curve is.

The coordinate's Cauchy CDF is shifted by multiples of 1 / n, modulo 1, which is a cyclic group that preserves
the Cauchy measure. Drawing from the point's orbit in proportion to the posterior over the Cauchy density
therefore leaves the posterior invariant. It takes no gradient and has no step size.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.inference.hamiltonian.metric import Metric
from recs_desktop.models.target import PosteriorTarget

ORBIT_SIZE = 6
# Both are in the target's coordinates, whose scale is near 1, and relative to the metric's center.
CAUCHY_SCALE = 1.5
KNOTS = np.array([-10.0, -4.0, -1.5, 0.0, 1.5, 4.0, 10.0])
MAX_PROFILE_EVALUATIONS = 40
OVERFLOW_LOSS = 1e6


@dataclass(frozen=True, eq=False)
class GibbsUpdate:
    """Works in the whitened coordinates of `metric`."""

    target: PosteriorTarget
    metric: Metric
    index: int
    """The target's coordinate that is redrawn."""
    profile: FloatArray
    """(knots, dimensions): the profile's displacement at each of `KNOTS`, orthogonal to `normal`."""

    @property
    def normal(self) -> FloatArray:
        """A whitened point's product with it is the coordinate, relative to the metric's center."""
        return self.metric.factor[:, self.index]

    def apply(
        self, whitened: FloatArray, log_densities: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return the updated `whitened` (chains, dimensions) and its exact `log_densities`."""
        angles = np.arctan(whitened @ self.normal / CAUCHY_SCALE)
        angles = angles + np.pi * np.arange(ORBIT_SIZE)[:, None] / ORBIT_SIZE
        curve = self._evaluate_curve(CAUCHY_SCALE * np.tan(angles))
        orbits = whitened + (curve - curve[0])
        evaluation = self.target.evaluate_prior(
            self.metric.to_points(orbits[1:].reshape(-1, whitened.shape[1]))
        )
        candidate_densities = evaluation.log_prior + self.target.compute_value(evaluation.coefficients)
        # A candidate so far out that its density overflows has no weight.
        candidate_densities[~np.isfinite(candidate_densities)] = -np.inf
        orbit_densities = np.append(log_densities, candidate_densities).reshape(angles.shape)
        log_weights = orbit_densities - 2 * np.log(np.abs(np.cos(angles)))
        selected = (log_weights + rng.gumbel(size=angles.shape)).argmax(axis=0), np.arange(len(whitened))
        return orbits[selected], orbit_densities[selected]

    def _evaluate_curve(self, values: FloatArray) -> FloatArray:
        weights = np.stack([np.interp(values, KNOTS, row) for row in np.eye(len(KNOTS))], axis=-1)
        return weights @ self.profile + values[..., None] * self.metric.inverse_factor[self.index]


def build_gibbs_update(target: PosteriorTarget, metric: Metric, index: int) -> GibbsUpdate:
    """Find the profile in coordinate `index`, by one run of L-BFGS over all the knots together."""
    starts = np.outer(KNOTS, metric.inverse_factor[index])
    normal = metric.factor[:, index] / np.linalg.norm(metric.factor[:, index])

    def project(rows: FloatArray) -> FloatArray:
        return rows - np.outer(rows @ normal, normal)

    def compute_loss(flat: FloatArray) -> tuple[float, FloatArray]:
        evaluation = target.evaluate_prior(metric.to_points(starts + project(flat.reshape(starts.shape))))
        likelihood, gradient = target.compute_value_and_gradient(evaluation.coefficients)
        losses = -(likelihood + evaluation.log_prior)
        gradient = -project(metric.to_whitened_gradient(evaluation.backpropagate(gradient)))
        is_finite = np.isfinite(losses + gradient.sum(axis=1))
        # The line search backs away from a high loss, but stops at one that is not finite.
        losses[~is_finite] = OVERFLOW_LOSS
        gradient[~is_finite] = 0
        return float(losses.sum()), gradient.ravel()

    options = {"maxfun": MAX_PROFILE_EVALUATIONS, "gtol": 0.05, "ftol": 0.0}
    result = scipy.optimize.minimize(
        compute_loss, 0 * starts.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    return GibbsUpdate(target, metric, index, project(result.x.reshape(starts.shape)))
