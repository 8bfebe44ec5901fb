"""The map from unconstrained coordinates to β.

The bills determine a weighted sum of the β. A log transform would bend that ridge, whereas softplus bends it
only where a β nears 0. There a shear moves the other β, which keeps the sum linear in the coordinates.
"""

from collections.abc import Callable

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.measurement_error.pilot import PilotEstimates
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.prior_distributions import ScaledTruncatedNormal

MAX_SOFTPLUS_SCALE = 0.5
# The shear moves only the β whose prior mean is this many softplus scales above 0.
MIN_SHEARED_CENTER = 2.5
# It compensates in full only if those β have this share of the sum's variance.
MIN_SHEARED_VARIANCE_SHARE = 0.1

type Step = tuple[FloatArray, Callable[[ParameterDraws, ParameterDraws], None]]
"""A log prior with its Jacobian, and its backward pass. That reads the gradients by parameter group, sets
those in the unconstrained coordinates, and adds to those of earlier groups.
"""


def softplus(values: FloatArray) -> FloatArray:
    """Return log(1 + exp(`values`)). `np.logaddexp` is not vectorised, and is several times slower."""
    tail = np.exp(-np.abs(values))
    return np.maximum(values, 0) + np.log1p(tail)


class BetaTransform:
    def __init__(self, prior: ScaledTruncatedNormal, pilot: PilotEstimates) -> None:
        self.prior = prior
        self.scales = np.minimum(prior.sd, MAX_SOFTPLUS_SCALE)
        self.centers = np.maximum(prior.mean, 0) / self.scales
        self.sum_weights = pilot.energy_shares * self.scales
        """The derivative of the weighted sum of β in each coordinate, away from 0."""
        direction = self.sum_weights * (self.centers > MIN_SHEARED_CENTER)
        min_norm = MIN_SHEARED_VARIANCE_SHARE * self.sum_weights @ self.sum_weights
        self.shear_direction = direction / max(direction @ direction, min_norm)
        is_flexible = prior.sd > 0.1 * np.abs(prior.mean)
        self.start = (pilot.overall_bias - 1) * self.centers * is_flexible

    def apply(self, unconstrained: ParameterDraws, draws: ParameterDraws) -> Step:
        """Set β in `draws`, which must have the prior scale inflation."""
        prior = self.prior
        unsheared = self.centers + unconstrained["beta"]
        excess = softplus(-unsheared)
        excess_slopes = -np.expm1(-excess)
        determinant = 1 + excess_slopes @ (self.sum_weights * self.shear_direction)
        raw = unsheared - np.outer(excess @ self.sum_weights, self.shear_direction)
        scaled_beta = softplus(raw)
        draws["beta"] = self.scales * scaled_beta
        sds = prior.compute_sds(draws)
        z_scores = (draws["beta"] - prior.mean) / sds
        mean_z_scores = prior.mean / sds
        log_positive_mass = scipy.special.log_ndtr(mean_z_scores)

        def run_backward(grad_parameters: ParameterDraws, grad_unconstrained: ParameterDraws) -> None:
            slopes = np.exp(raw - scaled_beta)
            grad_raw = (grad_parameters["beta"] - z_scores / sds) * self.scales * slopes + 1 - slopes
            grad_shear = (grad_raw @ self.shear_direction)[:, None]
            grad_determinant = (excess_slopes - 1) * self.shear_direction / determinant[:, None]
            grad_unconstrained["beta"] = grad_raw + self.sum_weights * excess_slopes * (
                grad_shear + grad_determinant
            )
            inverse_mills_ratios = np.exp(-0.5 * mean_z_scores**2 - log_positive_mass) / np.sqrt(2 * np.pi)
            grad_sd = (z_scores**2 - 1 + mean_z_scores * inverse_mills_ratios) / sds * prior.sd
            grad_inflation = (grad_sd @ prior.inflation_multipliers)[:, None]
            grad_parameters["widening"] = grad_parameters.get("widening", 0.0) + grad_inflation

        log_densities = raw - scaled_beta - 0.5 * z_scores**2 - np.log(sds) - log_positive_mass
        return log_densities.sum(axis=1) + np.log(determinant), run_backward
