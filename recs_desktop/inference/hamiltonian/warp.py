"""A monotone map of each skewed or long-tailed coordinate, under which its marginal is nearly normal.

Where two variance components trade off, the posterior lies along a monotone curve. Normal marginals make that
curve a straight line, which a linear metric can follow. The target includes the map's Jacobian, so the draws
are exact however well it is fitted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.target import Likelihood, PosteriorTarget, PriorEvaluation

KNOT_SPACING = 0.8
KNOTS = KNOT_SPACING * np.arange(-2, 3)
"""Normal scores. The log of the map's slope is linear between them, and constant beyond them."""
MIN_LOG_SLOPE_RANGE = 0.7
"""A coordinate whose log slopes vary less than this is normal enough, and is left as it is."""
MAX_LOG_SLOPE = 1.8
_SEGMENT_STARTS = np.append(KNOTS[0], KNOTS)


@dataclass(frozen=True, eq=False)
class Warp:
    """Maps the sampler's points to the model's. Each median is a fixed point, where the slope is 1."""

    indices: IndexArray
    """(warped,): the coordinates that change."""
    medians: FloatArray
    scales: FloatArray
    """(warped,): the distance in the sampler's coordinate that is one normal score."""
    log_slopes: FloatArray
    """(knots, warped)."""

    @cached_property
    def _segments(self) -> FloatArray:
        """(3, knots + 1, warped): each segment's initial value and log slope, and the log slope's rate."""
        log_slopes = self.log_slopes
        rates = np.diff(log_slopes, axis=0) / KNOT_SPACING
        rises = KNOT_SPACING * np.exp(log_slopes[:-1]) * scipy.special.exprel(rates * KNOT_SPACING)
        values = np.cumulative_sum(rises, axis=0, include_initial=True)
        values -= values[len(KNOTS) // 2]
        first_row = ((1, 0), (0, 0))
        return np.array(
            [
                np.pad(values, first_row, "edge"),
                np.pad(log_slopes, first_row, "edge"),
                np.pad(rates, ((1, 1), (0, 0))),
            ]
        )

    def apply(self, points: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the model's points, and the log slopes (points, warped) with their derivatives."""
        scores = (points[:, self.indices] - self.medians) / self.scales
        segments = np.searchsorted(KNOTS, scores)
        values, log_slopes, rates = self._segments[:, segments, np.arange(len(self.indices))]
        offsets = scores - _SEGMENT_STARTS[segments]
        values += offsets * np.exp(log_slopes) * scipy.special.exprel(rates * offsets)
        model_points = points.copy()
        model_points[:, self.indices] = self.medians + self.scales * values
        return model_points, log_slopes + rates * offsets, rates / self.scales

    def invert(self, model_points: FloatArray) -> FloatArray:
        targets = (model_points[:, self.indices] - self.medians) / self.scales
        segments = (targets[:, None] > self._segments[0, 1:]).sum(axis=1)
        values, log_slopes, rates = self._segments[:, segments, np.arange(len(self.indices))]
        rises = (targets - values) * np.exp(-log_slopes)
        offsets = np.divide(np.log1p(rates * rises), rates, out=rises, where=rates != 0)
        points = model_points.copy()
        points[:, self.indices] = self.medians + self.scales * (_SEGMENT_STARTS[segments] + offsets)
        return points


def fit_warp(model_points: FloatArray, candidates: IndexArray) -> Warp:
    """Warp those coordinates `candidates` that need it, by the quantiles of the draws `model_points`."""
    scores = np.append(KNOTS, KNOTS[-1] + KNOT_SPACING) - KNOT_SPACING / 2
    slopes = np.diff(np.quantile(model_points, scipy.special.ndtr(scores), axis=0), axis=0) / KNOT_SPACING
    is_skewed = slopes.max(axis=0) > np.exp(MIN_LOG_SLOPE_RANGE) * slopes.min(axis=0)
    indices = candidates[(is_skewed & (slopes.min(axis=0) > 0))[candidates]]
    scales = slopes[len(KNOTS) // 2, indices]
    log_slopes = np.log(slopes[:, indices] / scales).clip(-MAX_LOG_SLOPE, MAX_LOG_SLOPE)
    return Warp(indices, np.median(model_points[:, indices], axis=0), scales, log_slopes)


class WarpedTarget(PosteriorTarget):
    """The posterior `base` in the sampler's coordinates."""

    def __init__(self, base: PosteriorTarget, warp: Warp) -> None:
        self.base = base
        self.warp = warp
        self.initial_point = warp.invert(base.initial_point[None])[0]
        self.is_small = base.is_small
        self.is_large = base.is_large
        self.gibbs_indices = base.gibbs_indices

    def evaluate_prior(self, points: FloatArray) -> PriorEvaluation:
        model_points, log_slopes, derivatives = self.warp.apply(points)
        evaluation = self.base.evaluate_prior(model_points)

        def backpropagate(coefficient_gradient: FloatArray) -> FloatArray:
            gradient = evaluation.backpropagate(coefficient_gradient)
            gradient[:, self.warp.indices] = gradient[:, self.warp.indices] * np.exp(log_slopes) + derivatives
            return gradient

        log_prior = evaluation.log_prior + log_slopes.sum(axis=1)
        return PriorEvaluation(log_prior, evaluation.coefficients, backpropagate)

    def constrain_points(self, points: FloatArray) -> ParameterDraws:
        return self.base.constrain_points(self.warp.apply(points)[0])

    def compute_value(self, coefficients: FloatArray) -> FloatArray:
        return self.base.compute_value(coefficients)

    def compute_value_and_gradient(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.base.compute_value_and_gradient(coefficients)

    def compute_information(self, coefficients: FloatArray) -> FloatArray:
        return self.base.compute_information(coefficients)

    def build_influential_part(self, coefficients: FloatArray) -> Likelihood | None:
        return self.base.build_influential_part(coefficients)
