"""The prior predictive distribution of the bills."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, sample_indices
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.models.model import Model

SIMULATED_SURVEYS = 200
MAX_SIMULATED_HOMES = 1000


@dataclass(frozen=True)
class PriorBills:
    observed: FloatArray
    simulated: FloatArray
    """(surveys, homes), for the same homes as `observed`."""

    @property
    def mean_interval(self) -> FloatArray:
        """The central 95% interval of the simulated surveys' mean bills."""
        return np.quantile(self.simulated.mean(axis=1), [0.025, 0.975])

    @property
    def mean_z(self) -> float:
        """The z-score of the observed mean bill among the simulated mean bills."""
        means = self.simulated.mean(axis=1)
        return float((self.observed.mean() - means.mean()) / means.std())

    @property
    def negative_share(self) -> float:
        return float((self.simulated < 0).mean())


@memoize_on_instance
def simulate_prior_bills(model: Model) -> PriorBills:
    # The seed is fixed, so that the plot changes only when the priors do.
    rng = np.random.default_rng(0)
    home_indices = sample_indices(model.dataset.fitted_homes, MAX_SIMULATED_HOMES)
    simulated = model.build_bill_distribution(
        model.sample_prior(rng, SIMULATED_SURVEYS), home_indices
    ).sample(rng)
    return PriorBills(model.dataset.annual_bills[home_indices], simulated)
