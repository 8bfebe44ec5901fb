"""The log-likelihood as a function of β, and its maximization with some components fixed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, sample_indices
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import compute_posterior_means, replace_beta
from recs_desktop.diagnostics.pointwise import compute_log_likelihoods
from recs_desktop.diagnostics.prior.contraction import summarize_beta_prior
from recs_desktop.diagnostics.refitting import has_fast_refit
from recs_desktop.inference import truncated_normal
from recs_desktop.inference.fit import Fit
from recs_desktop.models.linear.regression import CellRegression, LinearModel
from recs_desktop.models.model import Model, ParameterDraws

# Smaller cells share one σ. Otherwise a cell could be fitted exactly, making the likelihood unbounded.
MIN_HOMES_PER_SIGMA = 20
MAX_LIKELIHOOD_HOMES = 15_000
FINITE_DIFFERENCE_BUDGET = 2e7
"""The limit on homes × end uses², to which the time of a maximization is proportional."""
FINITE_DIFFERENCE_STEP = 1e-6
MAX_ITERATIONS = 100
RIDGE = 1e-10


@dataclass(frozen=True)
class QuadraticApproximation:
    """The second-order expansion of the log-likelihood around `beta`. `information` is minus its Hessian."""

    beta: FloatArray
    value: float
    gradient: FloatArray
    information: FloatArray

    def evaluate_at(self, beta: FloatArray) -> QuadraticApproximation:
        """Return the same quadratic, expanded around `beta`."""
        step = beta - self.beta
        gradient_change = self.information @ step
        return QuadraticApproximation(
            beta,
            self.value + float(step @ (self.gradient - gradient_change / 2)),
            self.gradient - gradient_change,
            self.information,
        )

    def find_maximizer(self, is_free: BoolArray, fixed_beta: FloatArray, is_bounded: bool) -> FloatArray:
        """Return the β that maximizes the quadratic, with `fixed_beta` wherever `is_free` is False.

        If `is_bounded`, the free components are constrained to be nonnegative.
        """
        beta = np.where(is_free, self.beta, fixed_beta)
        if is_free.any():
            information = self.information[np.ix_(is_free, is_free)]
            # The ridge term keeps β unchanged in directions that the data do not identify.
            diagonal = np.diag(information)
            precision = information + np.diag(np.where(diagonal > 0, RIDGE * diagonal, 1.0))
            gradient = self.evaluate_at(beta).gradient[is_free]
            step = np.linalg.solve(precision, gradient)
            optimum = beta[is_free] + step
            beta[is_free] = truncated_normal.find_mode(precision, optimum) if is_bounded else optimum
        return beta


@dataclass(frozen=True)
class BetaLikelihood:
    """A log-likelihood of β. `expand` returns its quadratic approximation at a given β."""

    expand: Callable[[FloatArray], QuadraticApproximation]
    start: FloatArray
    is_observed: BoolArray
    """True for the end uses that at least one home has."""
    is_bounded: bool
    home_count: int
    sigma_count: int = 0
    intercept_count: int = 0
    """`sigma_count` and `intercept_count` are the numbers of σ and α that are profiled out."""

    @property
    def is_exact(self) -> bool:
        """Whether the other parameters are profiled out. If not, they are fixed at their posterior means."""
        return self.sigma_count > 0

    @memoize_on_instance
    def find_maximum(self, *, progress: Progress = SILENT) -> QuadraticApproximation:
        """Maximize over all the observed components of β."""
        return self.maximize_from(self.is_observed, self.start, progress)

    def maximize_nearby(
        self,
        nearby: QuadraticApproximation,
        is_free: BoolArray,
        fixed_beta: FloatArray,
        progress: Progress = SILENT,
    ) -> QuadraticApproximation:
        """Maximize with `fixed_beta` wherever `is_free` is False, starting from the solution `nearby`."""
        start = nearby.find_maximizer(is_free, fixed_beta, self.is_bounded)
        # Starting exactly on the bound could give some home a mean of 0.
        return self.maximize_from(is_free, np.where(is_free & (start == 0), 1e-6, start), progress)

    def maximize_from(
        self, is_free: BoolArray, start: FloatArray, progress: Progress = SILENT
    ) -> QuadraticApproximation:
        """Maximize by Newton's method with step halving. β stays at `start` wherever `is_free` is False."""
        current = self.expand(start)
        tolerance = 1e-8 if self.is_exact else 2e-3
        step = current.find_maximizer(is_free, start, self.is_bounded) - start
        for _ in range(MAX_ITERATIONS):
            progress.raise_if_cancelled()
            if not current.evaluate_at(current.beta + step).value - current.value > tolerance:
                break
            candidate = self.expand(current.beta + step)
            if candidate.value > current.value:
                current = candidate
                step = candidate.find_maximizer(is_free, start, self.is_bounded) - candidate.beta
            else:
                step = step / 2
        return current


@memoize_on_instance
def build_beta_likelihood(fit: Fit) -> BetaLikelihood:
    model = fit.model
    is_bounded = summarize_beta_prior(model).is_bounded
    if isinstance(model, LinearModel) and has_fast_refit(model):
        return _build_exact_likelihood(model, fit.pooled_draws["beta"].mean(axis=0), is_bounded)
    return _build_finite_difference_likelihood(model, compute_posterior_means(fit), is_bounded)


def _build_exact_likelihood(model: LinearModel, start: FloatArray, is_bounded: bool) -> BetaLikelihood:
    """Build the likelihood of a linear model from its sufficient statistics, with σ and α profiled out.

    Both have closed forms given β. Each step is then one of iteratively reweighted least squares, which never
    decreases the likelihood.
    """
    regression = model.regression
    statistics = regression.statistics
    unit = model.dataset.mean_bill
    grams = statistics.grams
    home_counts = statistics.home_counts
    center = statistics.center
    has_intercepts = isinstance(regression, CellRegression) and regression.alpha_prior is not None
    if has_intercepts:
        cell_means = statistics.sums / np.maximum(home_counts, 1)[:, None]
        grams = grams - statistics.sums[:, :, None] * cell_means[:, None]
    is_pooled = home_counts < MIN_HOMES_PER_SIGMA
    if 0 < home_counts[is_pooled].sum() < MIN_HOMES_PER_SIGMA:
        is_pooled[np.where(is_pooled, np.inf, home_counts).argmin()] = True
    intercept_count = len(home_counts) if has_intercepts else 0
    if is_pooled.any():
        grams = np.concatenate([grams[~is_pooled], grams[is_pooled].sum(axis=0, keepdims=True)])
        home_counts = np.append(home_counts[~is_pooled], home_counts[is_pooled].sum())

    def expand(beta: FloatArray) -> QuadraticApproximation:
        contrast = np.append(center - beta, 1.0)
        variances = np.maximum(grams @ contrast @ contrast / home_counts, 1e-12)
        weighted = np.tensordot(1 / variances, grams, 1)
        value = -0.5 * home_counts @ (np.log(2 * np.pi * variances * unit**2) + 1)
        return QuadraticApproximation(beta, float(value), weighted[:-1] @ contrast, weighted[:-1, :-1])

    is_observed = np.diag(grams.sum(axis=0))[:-1] > 0
    return BetaLikelihood(
        expand, start, is_observed, is_bounded, int(home_counts.sum()), len(home_counts), intercept_count
    )


def _build_finite_difference_likelihood(
    model: Model, means: ParameterDraws, is_bounded: bool
) -> BetaLikelihood:
    """Build a likelihood with the parameters other than β fixed at `means`.

    Each home's score is a forward difference, and the outer product of the scores estimates the information.
    """
    start = means["beta"][0]
    home_indices = sample_indices(
        model.home_indices, min(MAX_LIKELIHOOD_HOMES, int(FINITE_DIFFERENCE_BUDGET / len(start) ** 2))
    )
    is_observed = model.dataset.estimates[home_indices].max(axis=0) > 0
    perturbations = np.vstack([np.zeros(len(start)), FINITE_DIFFERENCE_STEP * np.eye(len(start))])

    def expand(beta: FloatArray) -> QuadraticApproximation:
        # A step may give some home a mean of 0. The value is then NaN, and the step is halved.
        with np.errstate(all="ignore"):
            values = compute_log_likelihoods(model, replace_beta(means, beta + perturbations), home_indices)
            scores = (values[:, 1:] - values[:, :1]) * (is_observed / FINITE_DIFFERENCE_STEP)
            return QuadraticApproximation(
                beta, float(values[:, 0].sum()), scores.sum(axis=0), scores.T @ scores
            )

    return BetaLikelihood(expand, start, is_observed, is_bounded, len(home_indices))
