"""Each home's predicted bill and prediction interval, in sample and leave-one-out."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.diagnostics.comparison.loo import is_fitted, refit_high_k_homes
from recs_desktop.diagnostics.comparison.psis import compute_psis_weights
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import BillDistribution

PREDICTION_DRAW_COUNT = 400
NOMINAL_COVERAGE = 0.95


@dataclass(frozen=True)
class Predictions:
    """One value for each checked home."""

    mean: FloatArray
    pit: FloatArray
    """The probability integral transform: the predictive probability of a bill below the observed one."""
    interval_width: FloatArray
    """The width of the central 95% interval."""


@memoize_on_instance
def compute_predictions(fit: Fit, *, progress: Progress = SILENT) -> tuple[Predictions, Predictions]:
    """Return the in-sample predictions, and the leave-one-out predictions by PSIS or exact refits."""
    model = fit.model
    home_indices = sample_checked_homes(fit.model.dataset)
    draws = fit.thin_draws(PREDICTION_DRAW_COUNT)
    observed = model.dataset.annual_bills[home_indices]
    is_in_fit = is_fitted(model, home_indices)
    rng = np.random.default_rng(fit.settings.seed)
    draw_count = len(draws["beta"])
    summaries = np.empty((2, 3, len(home_indices)))
    for chunk in iter_chunks(len(home_indices), draw_count):
        progress.report(f"{model.title}: held-out predictions", chunk.start / len(home_indices))
        distribution = model.build_bill_distribution(draws, home_indices[chunk])
        weights = np.full((2, chunk.stop - chunk.start, draw_count), 1 / draw_count)
        chunk_is_in_fit = is_in_fit[chunk]
        weights[1, chunk_is_in_fit] = compute_psis_weights(
            -model.compute_log_likelihood(draws, home_indices[chunk]).T[chunk_is_in_fit]
        )[0]
        summaries[..., chunk] = _summarize_predictions(distribution, observed[chunk], weights, rng)
    for index, refit_draws in refit_high_k_homes(fit, progress=progress).items():
        draw_count = len(refit_draws["beta"])
        distribution = model.build_bill_distribution(refit_draws, home_indices[[index]])
        equal_weights = np.full((1, 1, draw_count), 1 / draw_count)
        summaries[1, :, index] = _summarize_predictions(
            distribution, observed[[index]], equal_weights, rng
        ).ravel()
    return Predictions(*summaries[0]), Predictions(*summaries[1])


def _summarize_predictions(
    distribution: BillDistribution, observed: FloatArray, weights: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return the `Predictions` fields (weightings, 3, homes) under `weights` (weightings, homes, draws)."""
    replicates = np.ascontiguousarray(distribution.sample(rng).T)
    order = np.argsort(replicates, axis=1)
    replicates = np.take_along_axis(replicates, order, axis=1)
    sorted_weights = np.take_along_axis(weights, order[None], axis=2)
    cumulative_weights = sorted_weights.cumsum(axis=2)
    rows = np.arange(len(observed))

    def compute_quantile(level: float) -> FloatArray:
        # Averaging the replicates on both sides of `level` avoids a rounding bias under equal weights.
        below = replicates[rows, (cumulative_weights >= level - 1e-9).argmax(axis=2)]
        above = replicates[rows, (cumulative_weights >= level + 1e-9).argmax(axis=2)]
        return (below + above) / 2

    lower = compute_quantile((1 - NOMINAL_COVERAGE) / 2)
    upper = compute_quantile((1 + NOMINAL_COVERAGE) / 2)
    mean = np.vecdot(weights, distribution.mean.T)
    pit = np.vecdot(weights, distribution.cdf(observed).T)
    return np.stack([mean, pit.clip(0, 1), upper - lower], axis=1)
