"""Pointwise log-likelihoods, with one value for each home and draw."""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.models.model import Model, ParameterDraws


def compute_log_likelihoods(model: Model, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
    """Return the log-likelihood (homes, draws). Callers pass `home_indices` in chunks to limit memory."""
    return np.ascontiguousarray(model.compute_log_likelihood(draws, home_indices).T)


def compute_annual_log_densities(model: Model, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
    """Return the log density (homes, draws) of the annual bill, on which all models are compared."""
    distribution = model.build_bill_distribution(draws, home_indices)
    return np.ascontiguousarray(distribution.log_density(model.dataset.annual_bills[home_indices]).T)


def sum_log_likelihoods(
    model: Model, draws: ParameterDraws, home_indices: IndexArray, progress: Progress = SILENT
) -> FloatArray:
    """Return the log-likelihood (draws,) summed over `home_indices`."""
    total = np.zeros(len(draws["beta"]))
    for chunk in iter_chunks(len(home_indices), len(total)):
        progress.report(f"{model.title}: likelihood", chunk.start / len(home_indices))
        total += model.compute_log_likelihood(draws, home_indices[chunk]).sum(axis=1)
    return total


def compute_log_mean_exp(values: FloatArray) -> FloatArray:
    """Return log(mean(exp(values))) for each row, without overflow."""
    row_max = values.max(axis=1)
    return row_max + np.log(np.exp(values - row_max[:, None]).mean(axis=1))
