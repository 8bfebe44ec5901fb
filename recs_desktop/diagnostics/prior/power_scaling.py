"""Power-scaling sensitivity of the national totals to the priors and the likelihood (Kallioinen, 2024)."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import compute_posterior_means, replace_beta
from recs_desktop.diagnostics.pointwise import sum_log_likelihoods
from recs_desktop.diagnostics.prior.contraction import compute_beta_update
from recs_desktop.estimation.allocation import compute_allocation, select_reconciled_draws
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ReconciliationRule

POWER = 1.01
SENSITIVITY_THRESHOLD = 0.05
NULL_SAMPLE_COUNT = 20


@dataclass(frozen=True)
class Sensitivity:
    """The Jensen–Shannon distance that each end use's total moves when a density's power is doubled."""

    values: FloatArray
    noise_floor: float
    """The largest value among simulated quantities that are independent of the density."""

    @property
    def is_sensitive(self) -> BoolArray:
        return self.values > max(SENSITIVITY_THRESHOLD, self.noise_floor)


@dataclass(frozen=True)
class PowerScaling:
    totals: FloatArray
    beta_prior: Sensitivity
    other_priors: Sensitivity
    likelihood: Sensitivity
    shift: FloatArray
    """The first-order change in each total if the priors on β were raised to the power 2."""
    draw_count: int
    is_prior_dominated: BoolArray
    """Whether the prior outweighs the data for the end use's β."""

    @property
    def depends_on_prior(self) -> BoolArray:
        # Slightly scaling a very tight prior changes nothing, although that prior determines the total.
        return self.is_prior_dominated & (self.totals != 0)


def compute_sensitivity(draws: FloatArray, log_density: FloatArray) -> FloatArray:
    """Return the sensitivity of each column of `draws` (draws, quantities), or NaN for a constant column.

    `log_density` (draws,) is the component of the log posterior that is scaled.
    """
    from arviz_stats.base import array_stats

    sensitivities = np.full(draws.shape[1], np.nan)
    is_varying = np.ptp(draws, axis=0) > 1e-9 * np.abs(draws).max(axis=0)
    if is_varying.any():
        rows = draws.T[is_varying, None]
        powers = (1 / POWER, POWER)
        lower_weights, upper_weights = (
            np.broadcast_to(scipy.special.softmax((power - 1) * log_density), rows.shape) for power in powers
        )
        sensitivities[is_varying] = array_stats.power_scale_sense(rows, lower_weights, upper_weights, *powers)
    return sensitivities


@memoize_on_instance
def compute_power_scaling(fit: Fit, rule: ReconciliationRule, *, progress: Progress = SILENT) -> PowerScaling:
    """Scale the priors on β, the other priors and the likelihood in turn, for the totals under `rule`."""
    model = fit.model
    draws = select_reconciled_draws(fit, rule)
    totals = compute_allocation(fit, rule, progress=progress).draws[:, 0]
    null_draws = np.random.default_rng(0).standard_normal((len(totals), NULL_SAMPLE_COUNT))

    def measure_sensitivity(log_density: FloatArray) -> Sensitivity:
        progress.raise_if_cancelled()
        return Sensitivity(
            compute_sensitivity(totals, log_density),
            float(compute_sensitivity(null_draws, log_density).max()),
        )

    beta_log_prior = model.compute_log_prior(replace_beta(compute_posterior_means(fit), draws["beta"]))
    return PowerScaling(
        totals.mean(axis=0),
        measure_sensitivity(beta_log_prior),
        measure_sensitivity(model.compute_log_prior(draws) - beta_log_prior),
        measure_sensitivity(sum_log_likelihoods(model, draws, model.home_indices, progress)),
        np.log(2) * (beta_log_prior - beta_log_prior.mean()) @ totals / len(totals),
        len(totals),
        compute_beta_update(fit).is_prior_dominated,
    )
