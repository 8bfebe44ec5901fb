"""The prior distributions of Model IV, which Model V uses too."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.normal import compute_normal_log_kernel, sample_positive_normal

MIN_DIVISOR = 0.1
"""Keeps a coefficient of variation finite where its β is near 0."""

type Link = Literal["logit", "log", "identity"]


@dataclass(frozen=True)
class TransformedNormal:
    """Parameters that are multivariate normal after the function `link`."""

    mean: FloatArray
    covariance: FloatArray
    link: Link = "identity"

    @cached_property
    def cholesky_factor(self) -> FloatArray:
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def _independent_sds(self) -> FloatArray | None:
        """The sds if the covariance is diagonal, and otherwise None."""
        sds = np.diag(self.cholesky_factor)
        return sds if np.array_equal(self.cholesky_factor, np.diag(sds)) else None

    def apply_cholesky_factor(self, rows: FloatArray, transposed: bool = False) -> FloatArray:
        """Return `rows` (points, parameters) times the Cholesky factor, or times its transpose."""
        if self._independent_sds is not None:
            return rows * self._independent_sds
        return rows @ (self.cholesky_factor.T if transposed else self.cholesky_factor)

    def apply_inverse_link(self, unconstrained: FloatArray) -> FloatArray:
        if self.link == "logit":
            return scipy.special.expit(unconstrained)
        return np.exp(unconstrained) if self.link == "log" else unconstrained

    def compute_inverse_link_derivative(self, values: FloatArray) -> FloatArray | float:
        """Return the derivative of the inverse link at the points that it maps to `values`."""
        if self.link == "logit":
            return values * (1 - values)
        return values if self.link == "log" else 1.0

    def sample(self, rng: np.random.Generator, draw_count: int) -> FloatArray:
        return self.apply_inverse_link(
            self.mean + rng.standard_normal((draw_count, len(self.mean))) @ self.cholesky_factor.T
        )

    def compute_log_kernel(self, values: FloatArray) -> FloatArray:
        """Return the log density of `values` (draws, parameters) up to a constant, with the Jacobian."""
        unconstrained, log_jacobian = values, np.zeros_like(values)
        if self.link == "logit":
            # A stored draw can round to 1.
            values = values.clip(1e-12, 1 - 1e-12)
            unconstrained, log_jacobian = scipy.special.logit(values), -np.log(values * (1 - values))
        elif self.link == "log":
            unconstrained, log_jacobian = np.log(values), -np.log(values)
        z_scores = np.linalg.solve(self.cholesky_factor, (unconstrained - self.mean).T).T
        return (log_jacobian - 0.5 * z_scores**2).sum(axis=1)


@dataclass(frozen=True)
class ScaledTruncatedNormal:
    """The prior of β: normal, truncated at 0, with sds that the prior scale inflation w multiplies."""

    mean: FloatArray
    sd: FloatArray
    inflation_multipliers: FloatArray
    """Each sd is multiplied by 1 + w times this. It is 0 for an end use that no home has."""

    @cached_property
    def divisor_slopes(self) -> FloatArray:
        return (self.inflation_multipliers > 0) * (1 - MIN_DIVISOR) / np.maximum(self.mean, self.sd)

    def compute_cv_divisors(self, beta: FloatArray) -> FloatArray:
        """Return approximately `beta` over its prior mean.

        The prior of each CV applies to its product with this, so it is on the error as a fraction of the
        estimate. Otherwise the variance of the bills, which measures CV × β, would count as evidence on β.
        """
        return np.where(self.inflation_multipliers, MIN_DIVISOR, 1.0) + self.divisor_slopes * beta

    def compute_sds(self, draws: ParameterDraws) -> FloatArray:
        return (
            self.sd * (1 + draws["widening"] * self.inflation_multipliers) if "widening" in draws else self.sd
        )

    def sample(self, draws: ParameterDraws, rng: np.random.Generator, draw_count: int) -> FloatArray:
        """Return (`draw_count`, end uses) values of β, given `draws` of the other parameters."""
        return sample_positive_normal(rng, self.mean, self.compute_sds(draws), draw_count)

    def compute_log_kernel(self, draws: ParameterDraws) -> FloatArray:
        sds = self.compute_sds(draws)
        log_normalizers = np.log(sds) + scipy.special.log_ndtr(self.mean / sds)
        return compute_normal_log_kernel(draws["beta"], self.mean, sds) - log_normalizers.sum(axis=-1)


def build_independent_normal(
    mean: float, sd: float, size: int = 1, link: Link = "identity"
) -> TransformedNormal:
    """Return the prior of `size` independent parameters, each Normal(`mean`, `sd`) after `link`."""
    return TransformedNormal(np.full(size, mean), sd**2 * np.eye(size), link)
