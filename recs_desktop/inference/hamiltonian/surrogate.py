"""A quadratic surrogate of the log likelihood, whose cost does not depend on the number of homes."""

from dataclasses import dataclass, replace

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.target import Likelihood


@dataclass(frozen=True)
class QuadraticSurrogate:
    """A second-order expansion around the coefficients `center`. `information` is the negative Hessian."""

    center: FloatArray
    gradient: FloatArray
    information: FloatArray
    exact_part: Likelihood | None = None
    """A part of the likelihood that the expansion omits, and that is added to it."""

    def __call__(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the value (points,) and the gradient (points, coefficients) at `coefficients`."""
        offsets = coefficients - self.center
        gradient = self.gradient - offsets @ self.information
        values = np.vecdot(offsets, gradient + self.gradient) / 2
        if not self.exact_part:
            return values, gradient
        exact_values, exact_gradient = self.exact_part.compute_value_and_gradient(coefficients)
        return values + exact_values, gradient + exact_gradient


def _expand_likelihood(likelihood: Likelihood, coefficients: FloatArray) -> QuadraticSurrogate:
    """Match the mean gradient over `coefficients` (points, coefficients), and the curvature at their mean."""
    center = coefficients.mean(axis=0)
    gradient = likelihood.compute_value_and_gradient(coefficients)[1].mean(axis=0)
    return QuadraticSurrogate(center, gradient, likelihood.compute_information(center))


def fit_quadratic_surrogate(likelihood: Likelihood, coefficients: FloatArray) -> QuadraticSurrogate:
    """Return a concave surrogate around `coefficients`, which chains can sample without an exact test."""
    surrogate = _expand_likelihood(likelihood, coefficients)
    return replace(surrogate, information=_clip_negative_eigenvalues(surrogate.information))


def fit_refined_surrogate(likelihood: Likelihood, coefficients: FloatArray) -> QuadraticSurrogate:
    """Return a closer surrogate, which keeps the convex directions and has the influential part exactly.

    Only the exact Metropolis test stops a trajectory that diverges along a convex direction.
    """
    surrogate = _expand_likelihood(likelihood, coefficients)
    if not (exact_part := likelihood.build_influential_part(coefficients)):
        return surrogate
    part = _expand_likelihood(exact_part, coefficients)
    return QuadraticSurrogate(
        surrogate.center,
        surrogate.gradient - part.gradient,
        surrogate.information - part.information,
        exact_part,
    )


def _clip_negative_eigenvalues(information: FloatArray) -> FloatArray:
    """Make `information` positive semidefinite. Trajectories would diverge along a convex direction."""
    scales = np.sqrt(np.abs(np.diag(information))) + 1e-6
    curvatures, eigenvectors = np.linalg.eigh(information / np.outer(scales, scales))
    eigenvectors *= scales[:, None]
    return (eigenvectors * np.maximum(curvatures, 0.0)) @ eigenvectors.T
