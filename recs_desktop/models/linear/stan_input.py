"""The data and the initialisation of the Stan programs for Models I to III and their variants."""

from functools import partial
from typing import Any

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.linear.regression import CellRegression, LinearModel, PooledRegression
from recs_desktop.models.model import ParameterDraws, StanInitialization, StanInput

START_OVERDISPERSION = 1.5
"""Initial values lie this many times as far from the mean as posterior draws, so that R-hat can fail."""

MIN_HOMES_WITHOUT_VARIANCE_FLOOR = 5
SMALL_CELL_ADAPT_DELTA = 0.95
VARIANCE_FLOOR_SDS = 0.3
"""In posterior sds of a fitted bill. See compute_cell_variance in stan/shared.stanfunctions."""


def build_sufficient_statistics_input(model: LinearModel) -> StanInput:
    """Return the input of stan/linear.stan."""
    regression = model.regression
    statistics = regression.statistics
    rows, columns = np.triu_indices(len(statistics.center))
    data: dict[str, Any] = {
        "pooled": False,
        "intercepts": False,
        "home_count": statistics.home_counts,
        "P": len(rows),
        "first_end_use": rows + 1,
        "second_end_use": columns + 1,
        "sum_x_x": statistics.grams[:, rows, columns] * np.where(rows == columns, 1, 2),
        "sum_x_r": statistics.grams[:, :-1, -1],
        "sum_r_r": statistics.grams[:, -1, -1],
        "sum_x": statistics.sums[:, :-1],
        "sum_r": statistics.sums[:, -1],
        **dict.fromkeys(["alpha_mean", "alpha_sd", "sigma_mean", "sigma_sd"], ()),
        **dict.fromkeys(["beta_whitener", "sigma_shape", "sigma_rate"], ()),
    }
    if isinstance(regression, PooledRegression):
        data |= {
            "pooled": True,
            "beta_whitener": np.linalg.inv(np.linalg.cholesky(regression.beta_covariance)),
            "sigma_shape": [regression.sigma_shape],
            "sigma_rate": [regression.sigma_rate],
        }
    elif regression.alpha_prior:
        mean, sd = regression.alpha_prior
        data |= {"intercepts": True, "alpha_mean": mean, "alpha_sd": sd}
    return build_linear_input(model, "linear", data)


def build_linear_input(model: LinearModel, program: str, data: dict[str, Any]) -> StanInput:
    """Return the input of `program`: `data`, plus the sizes and priors that both programs read."""
    regression = model.regression
    grams, home_counts = regression.statistics.grams, regression.statistics.home_counts
    sizes = {"K": len(model.beta_mean), "C": len(home_counts)}
    data = {**sizes, **data, "beta_mean": model.beta_mean, "beta_sd": model.beta_sd}
    if isinstance(regression, PooledRegression):
        data |= {"softplus_scale": model.beta_sd, "variance_floor": [0.0]}
        initialize = partial(_initialize_from_pilot, model.unit_scales, None)
        return StanInput(program, data, model.unit_scales, initialize)

    covariance = _estimate_beta_covariance(regression)
    softplus_scales = np.sqrt(np.diag(covariance))
    is_small_cell = (home_counts > 0) & (home_counts < MIN_HOMES_WITHOUT_VARIANCE_FLOOR)
    fit_variances = np.tensordot(grams[:, :-1, :-1], covariance) / np.maximum(home_counts, 1)
    data |= {
        "softplus_scale": softplus_scales,
        "variance_floor": np.where(is_small_cell, VARIANCE_FLOOR_SDS**2 * fit_variances, 0.0),
        "sigma_mean": regression.sigma_mean,
        "sigma_sd": regression.sigma_sd,
    }
    initialize = partial(_initialize_from_pilot, model.unit_scales, softplus_scales)
    min_adapt_delta = SMALL_CELL_ADAPT_DELTA if is_small_cell.any() else 0.0
    return StanInput(program, data, model.unit_scales, initialize, min_adapt_delta)


def _estimate_beta_covariance(regression: CellRegression) -> FloatArray:
    """Approximate the posterior covariance of β, (end uses, end uses).

    It ignores the truncation, and fixes each σ near its cell's root mean square residual at the prior mean.
    """
    grams, home_counts = regression.statistics.grams, regression.statistics.home_counts
    variances = (grams[:, -1, -1] + regression.sigma_mean**2 + regression.sigma_sd**2) / (home_counts + 1)
    information = np.tensordot(1 / variances, grams[:, :-1, :-1], 1)
    return np.linalg.inv(information + np.diag(regression.beta_sd**-2.0))


def _initialize_from_pilot(
    scales: dict[str, float],
    softplus_scales: FloatArray | None,
    pilot_draws: ParameterDraws,
    chain_count: int,
) -> StanInitialization:
    """Transform `pilot_draws` to Stan's unconstrained scale, and derive initial values and a metric.

    `softplus_scales` (end uses,) are the scales of β's softplus transform, or None if β is unconstrained.
    """
    beta = pilot_draws["beta"]
    log_sigma = np.log(pilot_draws["sigma"] / scales["sigma"])
    if softplus_scales is not None:
        scaled_beta = np.maximum(beta / softplus_scales, 1e-12)
        beta = scaled_beta + np.log(-np.expm1(-scaled_beta))
    alpha = pilot_draws.get("alpha", beta[:, :0])
    draws = np.hstack([beta, (alpha - alpha.mean(axis=0)) / alpha.std(axis=0), log_sigma])

    # Only the β are strongly correlated. The other sample correlations would be mostly noise.
    end_use_count = beta.shape[1]
    covariance = np.diag(draws.var(axis=0))
    covariance[:end_use_count, :end_use_count] = np.cov(beta.T)

    center = draws.mean(axis=0)
    selected = draws[np.linspace(0, len(draws) - 1, chain_count).astype(int)]
    starts = np.split(
        center + START_OVERDISPERSION * (selected - center),
        [end_use_count, end_use_count + alpha.shape[1]],
        axis=1,
    )
    return StanInitialization(
        [
            {"beta_raw": beta_start, "alpha_raw": alpha_start, "sigma": np.exp(log_sigma_start)}
            for beta_start, alpha_start, log_sigma_start in zip(*starts, strict=True)
        ],
        covariance,
    )
