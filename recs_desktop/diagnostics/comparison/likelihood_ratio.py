"""Likelihood-ratio tests of nested models."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.comparison.likelihood import BetaLikelihood


@dataclass(frozen=True)
class LikelihoodRatioTest:
    statistic: float
    degrees_of_freedom: int

    @property
    def p_value(self) -> float:
        if not self.degrees_of_freedom:
            return np.nan
        return float(scipy.special.chdtrc(self.degrees_of_freedom, self.statistic))


def compute_ratio_test(
    full_log_likelihood: float, nested_log_likelihood: float, degrees_of_freedom: int
) -> LikelihoodRatioTest:
    """Return the test for two maximized log-likelihoods."""
    return LikelihoodRatioTest(
        max(2 * (full_log_likelihood - nested_log_likelihood), 0.0), degrees_of_freedom
    )


def compare_with_fixed_beta(
    likelihood: BetaLikelihood, is_fixed: BoolArray, progress: Progress = SILENT
) -> LikelihoodRatioTest:
    """Test the model with all β free against the one with β = 1 wherever `is_fixed`."""
    is_observed = likelihood.is_observed
    full = likelihood.find_maximum(progress=progress)
    nested = likelihood.maximize_nearby(full, is_observed & ~is_fixed, np.ones(len(is_fixed)), progress)
    scales = np.sqrt(np.where(is_observed, np.diag(full.information), 1.0))
    scaled_information = full.information / np.outer(scales, scales)
    # Proportional end uses together contribute one degree of freedom.
    ranks = [
        np.linalg.matrix_rank(scaled_information * np.outer(is_free, is_free), 1e-9)
        for is_free in (is_observed, ~is_fixed)
    ]
    return compute_ratio_test(full.value, nested.value, int(ranks[0] - ranks[1]))


def compare_nested_models(full: BetaLikelihood, nested: BetaLikelihood) -> LikelihoodRatioTest | None:
    """Test `full` against `nested`. Returns None unless `nested` is `full` with equal σ or without α."""
    extra_counts = full.sigma_count - nested.sigma_count, full.intercept_count - nested.intercept_count
    if not (full.is_exact and nested.is_exact) or min(extra_counts) < 0 or not sum(extra_counts):
        return None
    # The models are nested only if β has the same range in both.
    is_bounded = full.is_bounded and nested.is_bounded
    maxima = [
        replace(likelihood, is_bounded=is_bounded).find_maximum().value for likelihood in (full, nested)
    ]
    return compute_ratio_test(maxima[0], maxima[1], sum(extra_counts))
