"""Prior probabilities of an end use's load shape, in the order of `CANDIDATE_SHAPES`."""

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.models.seasonal.shape_inference.regression import CANDIDATE_SHAPES
from recs_desktop.models.seasonal.shape_inference.search import IS_WEATHER_DRIVEN
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.schema.fuel_dataset import FuelDataset

# For an end use whose name implies no shape.
PRIOR_PROBABILITIES = {
    LoadShape.STEADY: 0.5,
    LoadShape.HEATING: 0.08,
    LoadShape.COOLING: 0.08,
    LoadShape.HEATING_AND_COOLING: 0.04,
    LoadShape.WATER_HEATING: 0.1,
    LoadShape.REFRIGERATION: 0.04,
    LoadShape.SUMMER: 0.12,
    LoadShape.LIGHTING: 0.04,
}
# Fans, pools and dehumidifiers are small end uses. Above the first share of the estimated energy, the log
# prior of the summer shape falls by 1 for each further second share.
MAX_SUMMER_SHARE, SUMMER_SHARE_SCALE = 0.05, 0.03
# Few surveys have heating or cooling in every home, and fewer give every home the same estimate of it.
UNIVERSAL_PENALTY, CONSTANT_PENALTY = 1.5, 2.0
# A fuel that heats and does not cool is a combustion fuel, whose largest other end use is usually water
# heating. Where all homes have both, only this prior separates its winter peak from space heating.
MIN_COOLING_SHARE, WATER_HEATING_BONUS = 0.02, 3.0
# The log Bayes factor by which the bills must favour another shape to contradict a named or specified one.
CONTRADICTION_THRESHOLD = 8.0
# Finite, so that differences of log priors are defined.
EXCLUDED_LOG_PRIOR = -1e6


def build_unnamed_log_priors(dataset: FuelDataset, assignment: IndexArray | None = None) -> FloatArray:
    """Return (end uses, shapes), from the estimates alone.

    A first `assignment`, if there is one, shows whether the fuel is a combustion fuel.
    """
    shares = compute_energy_shares(dataset)
    estimates = dataset.estimates[dataset.fitted_homes]
    log_priors = np.log(np.tile([PRIOR_PROBABILITIES[shape] for shape in CANDIDATE_SHAPES], (len(shares), 1)))
    excess_shares = (shares - MAX_SUMMER_SHARE).clip(0)
    log_priors[:, get_shape_index(LoadShape.SUMMER)] -= excess_shares / SUMMER_SHARE_SCALE
    is_constant = np.ptp(estimates, axis=0) == 0
    penalties = UNIVERSAL_PENALTY * estimates.all(axis=0) + CONSTANT_PENALTY * is_constant
    log_priors -= np.outer(penalties, IS_WEATHER_DRIVEN)
    if assignment is not None:
        is_heating = assignment == get_shape_index(LoadShape.HEATING)
        is_minor = ~IS_WEATHER_DRIVEN[assignment]
        if is_heating.any() and shares[~is_heating & ~is_minor].sum() < MIN_COOLING_SHARE:
            largest_minor = (shares * is_minor).argmax()
            log_priors[largest_minor, get_shape_index(LoadShape.WATER_HEATING)] += WATER_HEATING_BONUS
    return scipy.special.log_softmax(log_priors, axis=1)


def build_named_log_prior(shape: LoadShape, extra_penalty: float) -> FloatArray:
    """Return the log prior over `CANDIDATE_SHAPES` of an end use that is expected to have `shape`.

    The bills barely separate the minor shapes, so one of those never replaces another. Nor does the summer
    shape replace cooling, which it resembles when the estimate of cooling is too high.
    """
    index = get_shape_index(shape)
    is_allowed = IS_WEATHER_DRIVEN | IS_WEATHER_DRIVEN[index]
    if shape == LoadShape.COOLING:
        is_allowed[get_shape_index(LoadShape.SUMMER)] = False
    log_prior = np.where(is_allowed, extra_penalty - CONTRADICTION_THRESHOLD, EXCLUDED_LOG_PRIOR)
    log_prior[index] = 0.0
    return log_prior


def compute_energy_shares(dataset: FuelDataset) -> FloatArray:
    totals = dataset.estimates.sum(axis=0)
    return totals / totals.sum()


def get_shape_index(shape: LoadShape) -> int:
    """The learned shape is base load in the regression, which has an intercept for unreported use."""
    return CANDIDATE_SHAPES.index(LoadShape.STEADY if shape == LoadShape.LEARNED else shape)
