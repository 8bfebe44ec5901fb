"""The change in each β from prior to posterior: contraction, conflict z-score and KL divergence."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.diagnostics.common import compute_critical_z
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import Model
from recs_desktop.models.priors import BETA_MEAN, BETA_SD

ENGINEERING_ESTIMATE = "engineering estimate"
PRIOR_DRAWS = 20_000
# At this contraction the data have removed half of the prior variance, and so outweigh the prior.
MIN_CONTRACTION = 1 - 0.5**0.5
# A floor on the explained share of the prior variance, so that Monte Carlo error is not amplified.
MIN_EXPLAINED_SHARE = 0.15


@dataclass(frozen=True)
class BetaPrior:
    mean: FloatArray
    sd: FloatArray
    is_bounded: bool
    """Whether the prior is truncated at 0."""


@dataclass(frozen=True)
class BetaUpdate:
    """The prior and the posterior mean and sd of each end use's β."""

    prior: BetaPrior
    mean: FloatArray
    sd: FloatArray

    @property
    def contraction(self) -> FloatArray:
        return 1 - self.sd / self.prior.sd

    @property
    def is_prior_dominated(self) -> BoolArray:
        return self.contraction < MIN_CONTRACTION

    @property
    def conflict_z(self) -> FloatArray:
        """The standardized shift of the mean. Its variance under the prior is the reduction in variance."""
        explained = np.maximum(self.prior.sd**2 - self.sd**2, MIN_EXPLAINED_SHARE * self.prior.sd**2)
        return (self.mean - self.prior.mean) / np.sqrt(explained)

    @property
    def has_conflict(self) -> BoolArray:
        return np.abs(self.conflict_z) > compute_critical_z(len(self.mean))


@memoize_on_instance
def summarize_beta_prior(model: Model) -> BetaPrior:
    """Estimate the mean and sd of each β's prior by simulation."""
    draws = model.fitted_model.sample_prior(np.random.default_rng(0), PRIOR_DRAWS)["beta"]
    return BetaPrior(draws.mean(axis=0), draws.std(axis=0), bool(draws.min() >= 0))


@memoize_on_instance
def compute_beta_update(fit: Fit) -> BetaUpdate:
    beta = fit.pooled_draws["beta"]
    return BetaUpdate(summarize_beta_prior(fit.model), beta.mean(axis=0), beta.std(axis=0, ddof=1))


def identify_information_sources(fit: Fit) -> list[str]:
    """Return each end use's main information source: meters, seasons, bills or the engineering estimate.

    The findings, the checklist and the summary table all use this classification.
    """
    pairs = zip(
        compute_beta_update(fit).is_prior_dominated,
        fit.model.fitted_model.get_information_sources(),
        strict=True,
    )
    return [ENGINEERING_ESTIMATE if is_prior_dominated else source for is_prior_dominated, source in pairs]


def compute_kl_divergence(fit: Fit) -> FloatArray:
    """Return for each β the Kullback–Leibler divergence of its posterior from its prior, in nats."""
    from scipy.stats import differential_entropy

    model = fit.model
    beta = fit.pooled_draws["beta"]
    prior = summarize_beta_prior(fit.model)
    location, scale = (
        model.priors.get_end_use_values(field, model.dataset.fuel) for field in (BETA_MEAN, BETA_SD)
    )
    cross_entropy = 0.5 * (((beta - location) / scale) ** 2).mean(axis=0) + np.log(scale * np.sqrt(2 * np.pi))
    if prior.is_bounded:
        cross_entropy += scipy.special.log_ndtr(location / scale)
    with np.errstate(divide="ignore"):
        divergence = np.maximum(cross_entropy - differential_entropy(beta, method="ebrahimi"), 0.0)
    # If a chain repeats one value many times, the entropy estimate is not finite.
    divergence[np.isinf(divergence)] = np.nan
    return divergence
