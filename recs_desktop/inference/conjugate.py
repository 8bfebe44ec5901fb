"""The built-in sampler of Models I to III, which uses their sufficient statistics."""

import time

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.progress import SILENT, ChainProgress, Progress
from recs_desktop.inference.exact import sample_pooled_regression
from recs_desktop.inference.fit import Fit, SamplingSettings
from recs_desktop.inference.gibbs import sample_gibbs
from recs_desktop.models.linear.regression import LinearModel, PooledRegression


def sample_conjugate(model: LinearModel, settings: SamplingSettings, progress: Progress = SILENT) -> Fit:
    """Fit `model` by independent draws if it has one σ, and otherwise by blocked Gibbs sampling."""
    start_time = time.perf_counter()

    def report_progress(fraction: float, traces: FloatArray) -> None:
        progress.report(model.title, fraction, tuple(ChainProgress(fraction, trace) for trace in traces))

    regression = model.regression
    rng = np.random.default_rng(settings.seed)
    if isinstance(regression, PooledRegression):
        draws = sample_pooled_regression(regression, settings.chains, settings.draws, rng)
    else:
        draws = sample_gibbs(
            regression, settings.chains, settings.draws, rng, settings.warmup, report_progress
        )
    report_progress(1.0, draws["beta"][..., 0])
    scaled_draws = {name: draws[name] * scale for name, scale in model.unit_scales.items()}
    return Fit(model, settings, scaled_draws, time.perf_counter() - start_time)
