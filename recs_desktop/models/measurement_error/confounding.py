"""Confounding effects: homes that have an end use, or much of it, may also use more of everything else.

A regression cannot separate that from the end use's own energy, so these effects absorb such slopes in place
of β. They move energy between homes, and add nothing to the survey's total or to any calibrated value. They
use the same features as β, so no sample size separates the two.
"""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.models.measurement_error.home_size import MIN_RELATIVE_VARIANCE, estimate_home_sizes
from recs_desktop.schema.fuel_dataset import FuelDataset

# The owners of a rare end use lie many sds from the mean. Their distance is capped at this many.
MAX_STANDARDIZED_DISTANCE = 4.0
# The parts of an effect's sd that are proportional to its end use, as multiples of the confounding scale.
# The residual end use's estimate only indicates which homes are large, so its slope is mostly confounding.
OWNERSHIP_SCALE, INTENSITY_SCALE, RESIDUAL_INTENSITY_SCALE = 1.5, 8.0, 30.0
# The sd of the effect that all end uses share, as a multiple of one end use's.
SHARED_EFFECT_SCALE = 1.2
# Bounds the attenuation by misreporting for an end use that almost every home has.
MIN_NON_OWNER_SHARE = 0.1
SHARED_LABELS = ("Having anything", "More of anything")


@dataclass(frozen=True)
class ConfoundingDesign:
    """The contribution of each effect to a home's bill, in units of `energy_unit` × the home's size.

    With K end uses, each contribution has 2K + 1 coefficients: for the K relative estimates, the K ownership
    indicators, and a constant.
    """

    owner_moments: FloatArray
    """(3, K): the weighted saturations, and the mean and mean square of the owners' relative estimates."""
    energy_unit: float
    """The summed estimates of an average home of size 1."""
    loadings: FloatArray
    """(2K + 2, 2K + 1): the ownership effects, then the intensity effects, then those of `SHARED_LABELS`."""
    dilution: FloatArray
    """(2K + 1,): the effect of misreporting.

    If a share ε of owners deny an end use, they are about ε / (1 − saturation) of the apparent non-owners,
    and the contrast in bills shrinks by that fraction.
    """


@memoize_on_instance
def build_confounding_design(dataset: FuelDataset) -> ConfoundingDesign:
    """Return the design of `dataset`, or of the dataset that its calibration was fitted to."""
    if dataset.calibrated_on is not None:
        return build_confounding_design(dataset.calibrated_on)
    sizes = estimate_home_sizes(dataset)
    end_use_count = dataset.estimates.shape[1]
    sums = np.zeros((3, end_use_count))
    total_weight = 0.0
    for chunk in iter_chunks(len(sizes.sizes), end_use_count):
        relative = sizes.compute_relative_estimates(dataset.estimates[chunk], chunk)
        weights = dataset.design.weights[chunk] * sizes.sizes[chunk] * relative.any(axis=1)
        sums += [weights @ (relative > 0), weights @ relative, weights @ relative**2]
        total_weight += float(weights.sum())
    saturation = sums[0] / total_weight
    is_present = sums[0] > 0
    owner_mean, owner_mean_square = sums[1:] / np.where(is_present, sums[0], 1.0)
    energy_unit = sizes.mean_estimates @ (saturation * owner_mean)

    # Both sets of contrasts sum to 0 over the survey.
    ownership = np.column_stack([np.zeros((end_use_count, end_use_count)), np.diag(is_present), -saturation])
    intensity = np.column_stack([np.diag(is_present), -np.diag(owner_mean), np.zeros(end_use_count)])
    ownership_sd = np.sqrt(
        np.maximum(
            saturation * (1 - saturation),
            (np.maximum(saturation, 1 - saturation) / MAX_STANDARDIZED_DISTANCE) ** 2,
        )
    )
    intensity_sd = np.sqrt(
        np.maximum(owner_mean_square - owner_mean**2, MIN_RELATIVE_VARIANCE)
        * np.maximum(saturation, MAX_STANDARDIZED_DISTANCE**-2)
    )
    # The sum of the effects then has the same sd for any number of end uses.
    effect_scale = 1 / np.sqrt(2 * np.count_nonzero(is_present))
    shares = sizes.mean_estimates / energy_unit
    intensity_scales = np.full(end_use_count, INTENSITY_SCALE)
    intensity_scales[dataset.fuel.unknown_index] = RESIDUAL_INTENSITY_SCALE
    attenuation = shares / np.maximum(1 - saturation, MIN_NON_OWNER_SHARE)
    loadings = [
        ownership * np.hypot(effect_scale / ownership_sd, OWNERSHIP_SCALE * attenuation)[:, None],
        intensity * np.hypot(effect_scale / intensity_sd, intensity_scales * shares)[:, None],
        SHARED_EFFECT_SCALE * effect_scale / ownership_sd @ ownership,
        SHARED_EFFECT_SCALE * effect_scale / intensity_sd @ intensity,
    ]
    owner_moments = np.array([saturation, owner_mean, owner_mean_square])
    return ConfoundingDesign(owner_moments, float(energy_unit), np.vstack(loadings), -attenuation @ ownership)
