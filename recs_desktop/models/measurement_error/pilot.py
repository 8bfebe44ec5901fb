"""Pilot least-squares estimates, from which both engines choose a parameterisation that samples well.

They affect the sampler's efficiency, and never the posterior.
"""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.models.measurement_error.annual_likelihood import AnnualLikelihood

# As a share of an average home's estimates. It limits the weight of a home whose estimates are near 0.
MIN_EXPECTED_BILL = 0.3
# Keeps the log finite for an end use that no fitted home has.
MIN_LEVERAGE = 1e-9


@dataclass(frozen=True)
class PilotEstimates:
    home_count: int
    overall_bias: float
    """The median ratio of a bill to its summed estimates."""
    total_cv: float
    """A robust estimate of a bill's coefficient of variation."""
    energy_shares: FloatArray
    """(end uses,): the weights of the sum of β that the bills determine best."""
    leverage: FloatArray
    """(3, end uses): the weights of x², 2xp and p² in an average bill's relative variance."""
    base_leverage: float
    """The same weight for the squared base CV."""
    axes: FloatArray
    """The confounding effects are `axes` @ z, where z is standard normal and stays independent given the
    bills.
    """
    precisions: FloatArray
    """The likelihood's precision for each z, at a confounding scale of 1."""
    score: FloatArray
    score_coefficients: FloatArray
    """At z = 0 and a scale of 1, the score in z is `score` − [βλ, β(1 − λ), ε] @ `score_coefficients`.

    Model VI appends the deviations of its assumptions to that vector.
    """


def compute_pilot_estimates(likelihood: AnnualLikelihood) -> PilotEstimates:
    """Fit the bills of `likelihood` by weighted least squares, after clipping them at three sds."""
    mean_estimates = likelihood.design.mean_estimates
    confounding = likelihood.design.confounding
    log_ratios = np.log(likelihood.bills / likelihood.inputs.estimated_totals)
    center = np.median(log_ratios)
    bias = np.exp(center)
    cv = np.clip(1.48 * np.median(np.abs(log_ratios - center)), 0.05, 1.0)
    end_use_count = len(mean_estimates)
    feature_count = 2 * end_use_count + 1
    gram = np.zeros((feature_count + len(likelihood.inputs.slopes), feature_count))
    moment = np.zeros(feature_count)
    for chunk in iter_chunks(len(likelihood.bills), feature_count):
        features = likelihood.get_mean_features(chunk).astype(float)
        expected = likelihood.inputs.estimated_totals[chunk]
        sds = cv * bias * np.hypot(expected, MIN_EXPECTED_BILL)
        bills = np.clip(likelihood.bills[chunk], bias * expected - 3 * sds, bias * expected + 3 * sds)
        features /= sds
        gram += features @ features[:feature_count].T
        moment += features[:feature_count] @ (bills / sds)
    gram, slope_products = np.vsplit(gram, [feature_count])

    precisions, rotation = np.linalg.eigh(confounding.loadings @ gram @ confounding.loadings.T)
    loadings = rotation.T @ confounding.loadings
    products = gram * cv**2 / len(likelihood.bills)
    energy = mean_estimates * (gram[:end_use_count, :end_use_count] @ mean_estimates)
    x_columns = np.arange(end_use_count)
    p_columns = x_columns + end_use_count
    leverage = (
        mean_estimates**2 * products[[x_columns, x_columns, p_columns], [x_columns, p_columns, p_columns]]
    )
    estimate_products = np.tile(mean_estimates, 2)[:, None] * gram[:-1]
    return PilotEstimates(
        len(likelihood.bills),
        float(bias),
        float(cv),
        energy / energy.sum(),
        leverage + MIN_LEVERAGE,
        float(products[-1, -1]),
        rotation,
        np.maximum(precisions, 0.0),
        loadings @ moment,
        np.vstack([estimate_products, confounding.dilution @ gram, slope_products]) @ loadings.T,
    )
