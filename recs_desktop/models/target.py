"""The interface between a model's posterior and the built-in Hamiltonian sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.model import Model, ParameterDraws

DIFFERENCE_STEP = 2e-3


class PriorEvaluation(NamedTuple):
    """The quantities at a batch of unconstrained points that require no pass over the bills."""

    log_prior: FloatArray
    """(points,): includes the log Jacobian, and any likelihood term that is evaluated at every step."""
    coefficients: FloatArray
    """(points, coefficients): the arguments of the likelihood."""
    backpropagate: Callable[[FloatArray], FloatArray]
    """Maps the log likelihood's gradient in the coefficients to the log posterior's in the points."""


class Likelihood(ABC):
    """A log likelihood, up to a constant, as a function of coefficients (points, coefficients).

    The closer it is to quadratic, the less often the sampler evaluates it. The draws are exact in either
    case.
    """

    is_small: bool = False
    """The data are too few for a quadratic surrogate, and few enough for an exact gradient at every step."""
    is_large: bool = False
    """One exact evaluation costs more than a trajectory on the quadratic surrogate."""

    @abstractmethod
    def compute_value_and_gradient(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log likelihood (points,) and its gradient (points, coefficients)."""

    def compute_value(self, coefficients: FloatArray) -> FloatArray:
        """Return the log likelihood (points,), with the same constant as `compute_value_and_gradient`."""
        return self.compute_value_and_gradient(coefficients)[0]

    def compute_information(self, coefficients: FloatArray) -> FloatArray:
        """Return the observed information, or negative Hessian, at one vector of `coefficients`."""
        return -estimate_hessian(
            lambda batch: self.compute_value_and_gradient(batch)[1], coefficients, DIFFERENCE_STEP
        )

    def build_influential_part(self, coefficients: FloatArray) -> Likelihood | None:
        """Return the likelihood of the few observations that are least quadratic over `coefficients`.

        It must be cheap enough to evaluate exactly at every step.
        """
        return None


class LikelihoodTerm(Likelihood):
    """A factor of a model's likelihood."""

    @abstractmethod
    def compute_coefficients(
        self, draws: ParameterDraws
    ) -> tuple[FloatArray, Callable[[FloatArray], ParameterDraws]]:
        """Return the coefficients (draws, coefficients) and their vector-Jacobian product.

        The second maps a gradient in the coefficients to one in each parameter group that the term reads.
        """


class PosteriorTarget(Likelihood):
    """A posterior over unconstrained points (points, dimensions) whose prior scale is near 1."""

    initial_point: FloatArray
    """(dimensions,): the starting point of the search for the mode."""
    gibbs_indices: tuple[int, ...] = ()
    """The coordinates that can have a second mode if `is_small`. The warm-up may miss that mode."""

    @abstractmethod
    def evaluate_prior(self, points: FloatArray) -> PriorEvaluation: ...

    @abstractmethod
    def constrain_points(self, points: FloatArray) -> ParameterDraws:
        """Return the model's parameters at the unconstrained `points`."""


class HamiltonianModel(Model):
    """A model that the built-in Hamiltonian sampler can fit."""

    @abstractmethod
    def build_target(self) -> PosteriorTarget: ...


def measure_nonlinearity(
    compute_log_densities: Callable[[FloatArray], FloatArray], coefficients: FloatArray
) -> FloatArray:
    """Return how far each observation's log density is from quadratic over `coefficients`.

    The measure is the third difference along the lines from the mean of `coefficients` to each of its rows.
    `compute_log_densities` maps (points, coefficients) to (points, observations).
    """
    segments = np.linspace(coefficients.mean(axis=0), coefficients, 4)
    differences = sum(
        factor * compute_log_densities(points)
        for factor, points in zip((-1, 3, -3, 1), segments, strict=True)
    )
    return np.linalg.norm(differences, axis=0)


def estimate_hessian(
    gradient: Callable[[FloatArray], FloatArray], point: FloatArray, step: float
) -> FloatArray:
    """Return the Hessian at `point` by central differences of `gradient`, which takes a batch of points."""
    steps = step * np.eye(len(point))
    differences = (gradient(point + steps) - gradient(point - steps)) / (2 * step)
    return (differences + differences.T) / 2
