"""Leave-one-out cross-validation by importance sampling, and WAIC (Vehtari, Gelman and Gabry, 2017)."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.diagnostics.comparison.psis import compute_pareto_k_limit, compute_psis_weights
from recs_desktop.diagnostics.pointwise import (
    compute_annual_log_densities,
    compute_log_likelihoods,
    compute_log_mean_exp,
)
from recs_desktop.diagnostics.refitting import has_fast_refit, refit_without_homes
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import Model, ParameterDraws

# The limit on homes × draws, above which the draws are thinned evenly.
MAX_LOG_LIKELIHOOD_VALUES = 2.4e7
# A refit reads every home once and every cell at each iteration, so a large problem gets fewer refits.
MAX_REFITS = 30
MIN_REFITS = 3
REFIT_BUDGET = 2e8
REFIT_CANDIDATE_COUNT = 600
SCREENING_DRAWS = 50


@dataclass(frozen=True, eq=False)
class LooResult:
    """One value for each checked home. `elpd` is the held-out log predictive density."""

    elpd: FloatArray
    pareto_k: FloatArray
    in_sample_lpd: FloatArray
    """The log predictive density with the home included in the fit."""
    waic_penalty: FloatArray
    draw_count: int
    refit_indices: list[int]
    """The indices, among the checked homes, of those whose elpd comes from an exact refit."""

    @property
    def k_limit(self) -> float:
        return compute_pareto_k_limit(self.draw_count)

    @property
    def is_unreliable(self) -> BoolArray:
        is_unreliable = self.pareto_k > self.k_limit
        is_unreliable[self.refit_indices] = False
        return is_unreliable


def is_fitted(model: Model, home_indices: IndexArray) -> BoolArray:
    """Return whether each of `home_indices` is in the model's likelihood. The others are already held out."""
    return np.isin(home_indices, model.home_indices, kind="table")


def compute_pointwise_scores(
    log_likelihood: FloatArray, is_in_fit: BoolArray, full_log_likelihood: FloatArray | None = None
) -> FloatArray:
    """Return (4, homes): the elpd, Pareto k, in-sample log predictive density and WAIC penalty.

    Args:
        log_likelihood: (homes, draws), of the outcome that is scored.
        is_in_fit: (homes,). Where it is False, the elpd is the in-sample value.
        full_log_likelihood: (homes, draws), of all the data that are left out with a home, if that is more
            than the scored outcome.
    """
    weights, pareto_k = compute_psis_weights(
        -(log_likelihood if full_log_likelihood is None else full_log_likelihood)
    )
    row_max = log_likelihood.max(axis=1)
    likelihood = np.exp(log_likelihood - row_max[:, None])
    in_sample_lpd = row_max + np.log(likelihood.mean(axis=1))
    held_out_density = np.vecdot(weights, likelihood)
    # If an extreme bill makes the density underflow, unsmoothed importance sampling gives a finite score.
    has_underflow = held_out_density < 1e-280
    elpd = row_max + np.log(np.where(has_underflow, 1.0, held_out_density))
    elpd[has_underflow] = -compute_log_mean_exp(-log_likelihood[has_underflow])
    waic_penalty = log_likelihood.var(axis=1, ddof=1)
    return np.array(
        [
            np.where(is_in_fit, elpd, in_sample_lpd),
            np.where(is_in_fit, pareto_k, 0.0),
            in_sample_lpd,
            waic_penalty * is_in_fit,
        ]
    )


def _thin_draws(fit: Fit) -> ParameterDraws:
    return fit.thin_draws(int(MAX_LOG_LIKELIHOOD_VALUES / len(sample_checked_homes(fit.model.dataset))))


def _compute_home_scores(
    model: Model, draws: ParameterDraws, home_indices: IndexArray, progress: Progress
) -> FloatArray:
    is_in_fit = is_fitted(model, home_indices)
    parts = []
    has_other_data = set(model.get_information_sources()) != {"bills"} or model.dataset.bills is not None
    for chunk in iter_chunks(len(home_indices), len(draws["beta"])):
        progress.report(f"{model.title}: leave-one-out", chunk.start / len(home_indices))
        full_log_likelihood = (
            compute_log_likelihoods(model, draws, home_indices[chunk]) if has_other_data else None
        )
        parts.append(
            compute_pointwise_scores(
                compute_annual_log_densities(model, draws, home_indices[chunk]),
                is_in_fit[chunk],
                full_log_likelihood,
            )
        )
    return np.hstack(parts)


@memoize_on_instance
def refit_high_k_homes(fit: Fit, *, progress: Progress = SILENT) -> dict[int, ParameterDraws]:
    """Refit without each home whose Pareto k exceeds the limit, if the model refits quickly.

    Returns the draws of each refit, keyed by the home's index among the checked homes.
    """
    model = fit.model
    home_indices = sample_checked_homes(fit.model.dataset)
    if not has_fast_refit(model):
        return {}
    # A high k requires a variable log-likelihood. Screening on its variance avoids computing every home's k.
    variances = compute_log_likelihoods(model, fit.thin_draws(SCREENING_DRAWS), home_indices).var(axis=1)
    candidates = np.argsort(-variances)[:REFIT_CANDIDATE_COUNT]
    draws = _thin_draws(fit)
    pareto_k = _compute_home_scores(model, draws, home_indices[candidates], progress)[1]
    end_use_count = model.dataset.estimates.shape[1]
    cost = len(model.home_indices) * end_use_count + 20 * len(model.dataset.cells.codes) * end_use_count**2
    max_refits = min(MAX_REFITS, max(MIN_REFITS, int(REFIT_BUDGET / cost)))
    refit_indices = candidates[pareto_k > compute_pareto_k_limit(len(draws["beta"]))][:max_refits]
    refits = {}
    for completed_count, index in enumerate(refit_indices.tolist()):
        progress.report(
            f"{model.title}: refitting without single homes", completed_count / len(refit_indices)
        )
        refits[index] = refit_without_homes(fit, home_indices[[index]], progress)
    return refits


@memoize_on_instance
def compute_loo(fit: Fit, *, progress: Progress = SILENT) -> LooResult:
    """Compute PSIS-LOO for the checked homes, with exact refits where `refit_high_k_homes` provides them."""
    model = fit.model
    home_indices = sample_checked_homes(fit.model.dataset)
    draws = _thin_draws(fit)
    elpd, pareto_k, in_sample_lpd, waic_penalty = _compute_home_scores(model, draws, home_indices, progress)
    refits = refit_high_k_homes(fit, progress=progress)
    for index, refit_draws in refits.items():
        elpd[index] = compute_log_mean_exp(
            compute_annual_log_densities(model, refit_draws, home_indices[[index]])
        )[0]
    return LooResult(elpd, pareto_k, in_sample_lpd, waic_penalty, len(draws["beta"]), list(refits))
