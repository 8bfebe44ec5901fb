"""Definitions that all the diagnostics share: the sample of checked homes and the significance threshold."""

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray, sample_indices
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ParameterDraws
from recs_desktop.schema.fuel_dataset import FuelDataset

MAX_CHECKED_HOMES = 20_000
FAMILYWISE_ERROR_RATE = 0.005
MIN_GROUP_SIZE = 10
"""Smaller groups are not summarized: the summary would be noisy, and too close to one home's values."""


@memoize_on_instance
def sample_checked_homes(dataset: FuelDataset) -> IndexArray:
    """Return the indices of the checked homes: the fitted homes, or a random sample if there are too many.

    The sample is the same for every model of `dataset`, so that models can be compared home by home.
    """
    return sample_indices(dataset.fitted_homes, MAX_CHECKED_HOMES)


def compute_critical_z(test_count: int = 1) -> float:
    """Return the Bonferroni critical value for `test_count` two-sided tests at `FAMILYWISE_ERROR_RATE`."""
    return float(-scipy.special.ndtri(FAMILYWISE_ERROR_RATE / (2 * max(test_count, 1))))


def compute_posterior_means(fit: Fit) -> ParameterDraws:
    """Return the posterior mean of every parameter, as a single draw."""
    return {name: draws.mean(axis=0, keepdims=True) for name, draws in fit.pooled_draws.items()}


def replace_beta(fixed_draw: ParameterDraws, beta: FloatArray) -> ParameterDraws:
    """Return the draws `beta` (draws, end uses), with every other parameter at its value in `fixed_draw`."""
    repeated = {
        name: np.broadcast_to(value, (len(beta), value.shape[1])) for name, value in fixed_draw.items()
    }
    return {**repeated, "beta": beta}
