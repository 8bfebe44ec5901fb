"""The first-order expansion of a fuel's estimates in a simulator's parameters, for Model VI."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.schema.parameter_space import ParameterSpace

DEVIATION_GROUP = "assumption"
"""The parameter group of the coordinates' deviations from `Linearization.center`."""


@dataclass(frozen=True, eq=False)
class Linearization:
    """With F factors, J coordinates and K end uses. Every fuel of a run has the same first five fields.

    The dataset that holds it has the simulator's estimates at `center`, each end use rescaled to its total
    at the defaults. β is therefore still the bias of the default estimates.
    """

    space: ParameterSpace
    basis: FloatArray
    """(F, J): orthonormal directions among the factors of `space`. Unselected factors have zeros."""
    center: FloatArray
    """(J,): the point of expansion, in the coordinates along those directions."""
    mode: FloatArray
    covariance: FloatArray
    """Laplace's approximation of the deviations from `center`, given all fuels."""
    prior_mean: FloatArray
    prior_covariance: FloatArray
    """The same given only the other fuels, which is this fuel's prior."""
    center_levels: FloatArray
    """(K,): each end use's total at `center` over its total at the defaults."""
    levels: FloatArray
    """(K,): the geometric mean of that ratio over the posterior around `center`."""
    level_slopes: FloatArray
    """(K, J): the derivatives of log(`levels`)."""
    factor_slopes: FloatArray
    """(K, F): the same in each factor, averaged from the defaults to `center`; 0 if it affects few homes."""
    uncalibrated_sds: FloatArray
    """(K,): the sd of log(`levels`) from the directions outside `basis` and from the emulator's error."""
    slopes: FloatArray
    """(J, homes): the derivatives of each home's expected bill, with every end use's total held constant."""
    errors: FloatArray
    """(2, K + 1): the relative RMS errors of homes and of totals. The last column is the whole fuel."""


def expand_coordinates(basis: FloatArray, coordinates: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return factors (draws, F) with `coordinates` (draws, J), and prior draws in every other direction."""
    factors = rng.standard_normal((len(coordinates), len(basis)))
    return factors + (coordinates - factors @ basis) @ basis.T
