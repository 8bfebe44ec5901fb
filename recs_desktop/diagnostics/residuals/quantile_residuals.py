"""Quantile residuals, which are standard normal under a correct model, with leverage and Cook's distance."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.diagnostics.comparison.loo import is_fitted
from recs_desktop.diagnostics.pointwise import compute_log_mean_exp
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import Model, ParameterDraws

MOMENT_DRAWS = 1000
TAIL_DRAWS = 100
MIN_TAIL_PROBABILITY = 1e-14


@dataclass(frozen=True)
class Residuals:
    """One value for each checked home. `raw` is the bill minus `predicted`."""

    predicted: FloatArray
    raw: FloatArray
    quantile: FloatArray
    leverage: FloatArray
    cooks_distance: FloatArray


def compute_quantile_residuals(model: Model, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
    """Return Φ⁻¹ of each bill's posterior predictive distribution function (Dunn and Smyth, 1996)."""
    distribution = model.build_bill_distribution(draws, home_indices)
    observed = model.dataset.annual_bills[home_indices]
    probability = distribution.cdf(observed).mean(axis=0)
    deviates = scipy.special.ndtri(probability.clip(MIN_TAIL_PROBABILITY, 1 - MIN_TAIL_PROBABILITY))
    # In the far tail the probability rounds to 0 or 1, so the deviate is derived from the density.
    tail_indices = np.flatnonzero(np.minimum(probability, 1 - probability) < MIN_TAIL_PROBABILITY)
    if len(tail_indices):
        log_density = compute_log_mean_exp(
            (distribution.log_density(observed) + np.log(distribution.sd)).T[tail_indices]
        )
        squares = np.maximum(-2 * log_density - np.log(2 * np.pi), deviates[tail_indices] ** 2)
        deviates[tail_indices] = np.copysign(np.sqrt(squares), deviates[tail_indices])
    return deviates


@memoize_on_instance
def compute_residuals(fit: Fit, *, progress: Progress = SILENT) -> Residuals:
    """Compute the residuals and influence measures of the checked homes.

    Leverage is the posterior variance of a home's mean divided by its noise variance. In a linear model, that
    is the diagonal of the hat matrix.
    """
    model = fit.model
    home_indices = sample_checked_homes(fit.model.dataset)
    moment_draws = fit.thin_draws(MOMENT_DRAWS)
    tail_draws = fit.thin_draws(TAIL_DRAWS)
    predicted, leverage, quantile = np.empty((3, len(home_indices)))
    for chunk in iter_chunks(len(home_indices), MOMENT_DRAWS):
        progress.report(f"{model.title}: residuals", chunk.start / len(home_indices))
        distribution = model.build_bill_distribution(moment_draws, home_indices[chunk])
        predicted[chunk] = distribution.mean.mean(axis=0)
        leverage[chunk] = distribution.mean.var(axis=0) / (distribution.sd**2).mean(axis=0)
        quantile[chunk] = compute_quantile_residuals(model, tail_draws, home_indices[chunk])
    leverage = np.minimum(leverage, 0.99) * is_fitted(model, home_indices)
    effective_parameters = max(leverage.mean() * len(model.dataset.fitted_homes), 1.0)
    cooks_distance = quantile**2 * leverage / (1 - leverage) ** 2 / effective_parameters
    return Residuals(
        predicted, model.dataset.annual_bills[home_indices] - predicted, quantile, leverage, cooks_distance
    )
