"""Comparison of the sales with what the homes imply without them, before and after a fit."""

from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.sales.likelihood import SalesLikelihood
from recs_desktop.models.weather_response.shapes import WEATHER_DRIVEN_SHAPES

WEATHER_NAMES = ("cold", "hot")
# Sales are rejected if a share is this many sds from the prior prediction, and the two shares' odds ratios
# multiply to this much. The second condition admits engineering estimates that are merely poor.
MAX_PRIOR_Z, MAX_ODDS_RATIO, MIN_COMPARED_SHARE = 4.0, 10.0, 0.025
MAX_NOISE_SD = 0.25
"""In logs. EIA's states have up to about half of this."""
MIN_UNEXPLAINED_SHARE = 0.1
"""Bounds the part of an error's variance that the posterior leaves, which Monte Carlo error could make 0."""


@dataclass(frozen=True)
class ShareComparison:
    """The shares (2,) of the use that follows cold and hot weather, in some regions together."""

    observed: FloatArray
    predicted: FloatArray
    """The mean of the prediction that does not use `observed`."""
    covariance: FloatArray
    """(2, 2): of the difference between them."""

    @property
    def z_scores(self) -> FloatArray:
        return (self.observed - self.predicted) / np.sqrt(np.diag(self.covariance))


def get_mean_contrast(likelihood: SalesLikelihood) -> FloatArray:
    """Return the matrix (regions × 2, 2) that averages the regions with sales, weighted by energy."""
    weights = likelihood.energy_shares * likelihood.has_sales
    return np.kron(weights[:, None] / weights.sum(), np.eye(2))


def compare_overall(likelihood: SalesLikelihood, draws: ParameterDraws) -> ShareComparison:
    """Compare the mean shares of all sales with the rest of the evidence behind the posterior `draws`."""
    contrast = get_mean_contrast(likelihood)
    observed = likelihood.observed_shares.ravel() @ contrast
    residuals = observed - likelihood.predict_shares(draws).reshape(-1, len(contrast)) @ contrast
    return _remove_observation(observed, residuals, contrast.T @ likelihood.errors.covariance @ contrast)


def compare_left_out(likelihood: SalesLikelihood, draws: ParameterDraws) -> dict[int, ShareComparison]:
    """Predict each region's shares from the homes and the other regions' sales. The keys are indices."""
    precision = likelihood.errors.precision
    differences = likelihood.observed_shares - likelihood.predict_shares(draws)
    scores = differences.reshape(len(differences), -1) @ precision
    comparisons = {}
    for region in np.flatnonzero(likelihood.has_sales).tolist():
        block = slice(2 * region, 2 * region + 2)
        covariance = np.linalg.inv(precision[block, block])
        comparisons[region] = _remove_observation(
            likelihood.observed_shares[region], scores[:, block] @ covariance, covariance
        )
    return comparisons


def _remove_observation(
    observed: FloatArray, residuals: FloatArray, covariance: FloatArray
) -> ShareComparison:
    """Divide an observation's normal likelihood out of a normal approximation to the posterior.

    `residuals` (draws, 2) are `observed` minus its conditional mean, and `covariance` is its conditional one.
    This is the cavity distribution of expectation propagation. Unlike importance sampling, it stays accurate
    where one observation moves the posterior far.
    """
    explained_shares, axes = scipy.linalg.eigh(np.cov(residuals.T), covariance)
    inflation = 1 / np.maximum(1 - explained_shares, MIN_UNEXPLAINED_SHARE)
    loadings = covariance @ axes
    mean_residual = loadings @ (inflation * (residuals.mean(axis=0) @ axes))
    return ShareComparison(observed, observed - mean_residual, (loadings * inflation) @ loadings.T)


def validate_sales(likelihood: SalesLikelihood, fuel_name: str, prior_draws: ParameterDraws) -> None:
    """Raise a `UserError` if the sales cannot be those of this fuel in the homes' climate."""
    sales = likelihood.sales
    if WEATHER_DRIVEN_SHAPES.isdisjoint(likelihood.shapes):
        raise UserError(
            f"No end use of {fuel_name} is named as heating or cooling, so the sales in {sales.source} "
            "cannot inform one. Label the end uses, or set their load shapes among the priors."
        )
    if not likelihood.has_sales.any():
        raise UserError(f"No home uses {fuel_name} in the areas for which {sales.source} has its sales.")
    advice = (
        f"Check that they are residential sales of {fuel_name}, for the homes' area and the weather's dates."
    )
    contrast = get_mean_contrast(likelihood)
    noise_sd = contrast[::2, 0] @ sales.aggregation @ likelihood.responses.noise_sds
    if noise_sd > MAX_NOISE_SD:
        raise UserError(
            f"{sales.source}: the sales of {fuel_name} do not follow the weather, which leaves errors of "
            f"about {noise_sd:.0%} in a month. {advice}"
        )
    observed = likelihood.observed_shares.ravel() @ contrast
    predicted = likelihood.predict_shares(prior_draws).reshape(-1, len(contrast)) @ contrast
    covariance = contrast.T @ likelihood.errors.covariance @ contrast + np.cov(predicted.T)
    comparison = ShareComparison(observed, predicted.mean(axis=0), covariance)
    log_odds = scipy.special.logit(np.clip([observed, comparison.predicted], MIN_COMPARED_SHARE, 0.95))
    log_odds_distance = np.ptp(log_odds, axis=0).sum()
    if np.abs(comparison.z_scores).max() > MAX_PRIOR_Z and log_odds_distance > np.log(MAX_ODDS_RATIO):
        raise UserError(
            f"{sales.source} does not look like the sales of {fuel_name} to these homes. "
            f"{describe_shares(comparison, 'the estimates')} {advice}"
        )


def describe_shares(comparison: ShareComparison, source: str) -> str:
    """Return a sentence that compares the sales with the prediction of `source`, a plural noun phrase."""
    observed, predicted = comparison.observed.clip(0), comparison.predicted.clip(0)
    return (
        f"In the sales, {observed[0]:.0%} of the use follows cold weather and {observed[1]:.0%} hot weather, "
        f"where {source} imply {predicted[0]:.0%} and {predicted[1]:.0%}."
    )
