"""First-order Sobol indices by RBD-FAST: the share of an output's prior variance due to each β alone."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import replace_beta
from recs_desktop.estimation.home_selection import draw_subsample, find_fuel_users
from recs_desktop.estimation.reconciler import Reconciler
from recs_desktop.models.model import Model, ParameterDraws, ReconciliationRule

BILL_POINTS = 10_000
TOTAL_POINTS = 2000
HARMONICS = 10
BILL_HOMES = 6000
TOTAL_HOMES = 400


@dataclass(frozen=True)
class SimulatedOutputs:
    """Prior draws of β (points, end uses), and the outputs at each."""

    beta: FloatArray
    values: FloatArray
    """(points, outputs)"""
    sampled_home_count: int
    """The size of the subsample of homes, or 0 if all were used."""


def compute_first_order_indices(inputs: FloatArray, output: FloatArray) -> FloatArray:
    """Return the first-order index of `output` (points,) for each column of `inputs` (points, inputs).

    It uses RBD-FAST, with Tissot and Prieur's bias correction. The indices are NaN if `output` is constant.
    """
    if np.ptp(output) <= 1e-9 * np.abs(output).max():
        return np.full(inputs.shape[1], np.nan)
    # Ordering by one input, ascending then descending, makes its effect periodic. The others act as noise.
    order = np.argsort(inputs, axis=0)
    spectra = np.fft.rfft(output[np.vstack([order[::2], order[1::2][::-1]])], axis=0, norm="forward")
    explained = 2 * (np.abs(spectra[1 : HARMONICS + 1]) ** 2).sum(axis=0) / output.var()
    bias = 2 * HARMONICS / len(output)
    return np.clip((explained - bias) / (1 - bias), 0.0, 1.0)


@memoize_on_instance
def simulate_mean_bills(model: Model, *, progress: Progress = SILENT) -> SimulatedOutputs:
    """Return the weighted mean of the predicted bills for each prior draw of β."""
    draws = _sample_inputs(model, BILL_POINTS)
    dataset = model.dataset
    home_indices, weights = draw_subsample(dataset, dataset.fitted_homes, BILL_HOMES)
    values = np.zeros(BILL_POINTS)
    for chunk in iter_chunks(len(home_indices), BILL_POINTS, 1_000_000):
        progress.report(f"{model.title}: sensitivity of the bill", chunk.start / len(home_indices))
        values += (
            model.build_bill_distribution(draws, home_indices[chunk]).mean @ weights[chunk] / weights.sum()
        )
    sampled_home_count = len(home_indices) if len(dataset.fitted_homes) > BILL_HOMES else 0
    return SimulatedOutputs(draws["beta"], values[:, None], sampled_home_count)


@memoize_on_instance
def simulate_reconciled_totals(
    model: Model, rule: ReconciliationRule, *, progress: Progress = SILENT
) -> SimulatedOutputs:
    """Return each end use's total, reconciled by `rule`, for each prior draw of β."""
    draws = _sample_inputs(model, TOTAL_POINTS)
    user_indices = find_fuel_users(model.dataset)
    home_indices, weights = draw_subsample(model.dataset, user_indices, TOTAL_HOMES)
    reconciler = Reconciler(model.dataset, model.priors, rule)
    values = np.zeros(draws["beta"].shape)
    for chunk in iter_chunks(len(home_indices), values.size, 500_000):
        progress.report(f"{model.title}: sensitivity of the totals", chunk.start / len(home_indices))
        values += weights[chunk] @ reconciler.reconcile_draws(model, draws, home_indices[chunk])
    return SimulatedOutputs(
        draws["beta"], values, len(home_indices) if len(user_indices) > TOTAL_HOMES else 0
    )


def _sample_inputs(model: Model, point_count: int) -> ParameterDraws:
    """Return draws of β from its prior, with every other parameter at its prior median."""
    draws = model.sample_prior(np.random.default_rng(0), point_count)
    medians = {name: np.median(values, axis=0, keepdims=True) for name, values in draws.items()}
    return replace_beta(medians, draws["beta"])
