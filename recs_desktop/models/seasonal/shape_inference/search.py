"""The most probable assignment of load shapes, given the names and the bills."""

import itertools
from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.seasonal.shape_inference.regression import (
    CANDIDATE_SHAPES,
    COMPONENT_COUNT,
    HomeComponents,
    ShapeRegression,
    build_covariance,
)
from recs_desktop.models.weather_response.shapes import WEATHER_DRIVEN_SHAPES

IS_WEATHER_DRIVEN = np.array([shape in WEATHER_DRIVEN_SHAPES for shape in CANDIDATE_SHAPES])
REWEIGHTING_COUNT = 3
MIN_IMPROVEMENT = 1e-3


@dataclass(frozen=True, eq=False)
class SearchResult:
    assignment: IndexArray
    """(end uses,): indices into `CANDIDATE_SHAPES`."""
    regression: ShapeRegression
    log_priors: FloatArray
    """(end uses, candidate shapes)"""

    def compute_log_posterior(self, assignments: IndexArray) -> FloatArray:
        """Return the unnormalised log posterior of each row of `assignments`."""
        log_prior = self.log_priors[np.arange(assignments.shape[1]), assignments].sum(axis=1)
        return self.regression.compute_log_evidence(assignments) + log_prior

    def compute_conditionals(self) -> FloatArray:
        """Return (end uses, shapes): the change in log posterior if one end use alone takes another shape."""
        current = np.take_along_axis(self.log_priors, self.assignment[:, None], axis=1)
        return self.regression.compute_conditional_log_evidence(self.assignment) + self.log_priors - current

    def compute_log_marginal(self) -> float:
        """Approximate the log of the posterior's sum over assignments, from each end use's conditional."""
        log_mode = self.compute_log_posterior(self.assignment[None])[0]
        return float(log_mode + scipy.special.logsumexp(self.compute_conditionals(), axis=1).sum())

    def evaluate_swaps(self) -> tuple[IndexArray, FloatArray]:
        """Return the assignments that swap a weather-driven shape, and their changes in log posterior.

        The first is `assignment` itself. A swap moves a shape between correlated estimates.
        """
        swaps = [self.assignment]
        for first, second in itertools.combinations(range(len(self.assignment)), 2):
            pair = self.assignment[[first, second]]
            if pair[0] != pair[1] and IS_WEATHER_DRIVEN[pair].any():
                swaps.append(self.assignment.copy())
                swaps[-1][[second, first]] = pair
        scores = self.compute_log_posterior(np.array(swaps))
        return np.array(swaps), scores - scores[0]


def maximize_posterior(
    regression: ShapeRegression, log_priors: FloatArray, start: IndexArray
) -> SearchResult:
    """Run steepest ascent from `start`. The result does not depend on the order of the end uses."""
    result = SearchResult(start, regression, log_priors)
    while True:
        if (gains := result.compute_conditionals()).max() > MIN_IMPROVEMENT:
            end_use, shape_index = np.unravel_index(gains.argmax(), gains.shape)
            assignment = result.assignment.copy()
            assignment[end_use] = shape_index
        else:
            swaps, gains = result.evaluate_swaps()
            if not gains.max() > MIN_IMPROVEMENT:
                return result
            assignment = swaps[gains.argmax()]
        result = SearchResult(assignment, regression, log_priors)


def fit_regression(components: HomeComponents, log_priors: FloatArray) -> SearchResult:
    """Alternate between the best assignment and the residual covariance that it implies."""
    sizes = components.predictors[..., 0].sum(axis=1, keepdims=True)
    expected = sizes * np.abs(components.observed).mean(axis=0) / sizes.mean()
    # Until there are residuals, a home far from the mean profile is downweighted as an outlier.
    inflation = 1 + ((components.observed - expected) ** 2).sum(axis=1) * COMPONENT_COUNT
    covariance = build_covariance(components, expected) * inflation[:, None, None]
    result = maximize_posterior(
        ShapeRegression(components, covariance), log_priors, log_priors.argmax(axis=1)
    )
    for _ in range(REWEIGHTING_COUNT - 1):
        covariance = result.regression.estimate_covariance(result.assignment)
        result = maximize_posterior(ShapeRegression(components, covariance), log_priors, result.assignment)
    return result
