"""The data of stan/model_iv_data.stanfunctions."""

from typing import Any

import numpy as np

from recs_desktop.models.measurement_error.annual_design import BILL_ERROR
from recs_desktop.models.measurement_error.annual_likelihood import AnnualLikelihood
from recs_desktop.models.measurement_error.meter_likelihood import (
    METER_ERROR,
    OUTLIER_READING_ODDS,
    MeterLikelihood,
)
from recs_desktop.models.measurement_error.mixture_density import OUTLIER_LOG_SD
from recs_desktop.models.measurement_error.transform import ParameterTransform
from recs_desktop.schema.fuel_dataset import FuelDataset

SCALAR_PRIORS = (
    "home_spread",
    "base_spread",
    "company_spread",
    "odd_share",
    "widening",
    "misreporting",
    "size_effect",
    "cell_effect",
)


def build_stan_data(
    dataset: FuelDataset, bills: AnnualLikelihood, meters: MeterLikelihood, transform: ParameterTransform
) -> dict[str, Any]:
    pilot, priors = transform.pilot, transform.priors
    design, home_indices = bills.design, bills.home_indices
    beta = transform.beta_prior
    data = {
        "N": len(bills.bills),
        "K": len(design.mean_estimates),
        "C": len(design.sizes.cell_shares),
        "E": len(design.confounding.loadings),
        "mean_estimate": design.mean_estimates,
        "estimate": dataset.estimates[home_indices] / design.confounding.energy_unit,
        "annual_bill": dataset.annual_bills[home_indices] / design.confounding.energy_unit,
        "home_size": design.sizes.sizes[home_indices],
        "cell": dataset.cells.index[home_indices] + 1,
        "cell_share": design.sizes.cell_shares,
        "owner_moments": design.confounding.owner_moments,
        "residual_index": dataset.fuel.unknown_index + 1,
        "bill_error": BILL_ERROR,
        "outlier_log_sd": OUTLIER_LOG_SD,
        "beta_mean": beta.mean,
        "beta_sd": beta.sd,
        "inflation_multiplier": beta.inflation_multipliers,
        "divisor_base": beta.compute_cv_divisors(0 * beta.mean),
        "divisor_slope": beta.divisor_slopes,
        "sum_weight": transform.beta_transform.sum_weights,
        "shear_direction": transform.beta_transform.shear_direction,
        "leverage": pilot.leverage,
        "base_leverage": pilot.base_leverage,
        "total_cv": pilot.total_cv,
        "share_width": transform.cv_transform.width,
        "share_center": transform.cv_transform.centers,
        "centering": transform.cv_transform.centering,
        "confounding_axes": pilot.axes,
        "confounding_precision": pilot.precisions,
        "confounding_score": pilot.score,
        "confounding_score_coefficients": np.ascontiguousarray(pilot.score_coefficients.T),
        "H": len(meters.positions),
        "R": len(meters),
        # JSON cannot give an empty matrix its shape, so Stan takes these flat.
        "metered_flat": meters.relative_estimates.ravel(order="F"),
        "reading_home": meters.rows + 1,
        "reading_end_use": meters.end_uses + 1,
        "reading_share": meters.shares,
        "reading_offset": meters.offsets,
        "meter_error": METER_ERROR,
        "reading_outlier_median": meters.estimated_shares,
        "outlier_reading_odds": OUTLIER_READING_ODDS,
    }
    for name in ("reliability", "spread"):
        data |= {f"{name}_mean": priors[name].mean, f"{name}_cholesky": priors[name].cholesky_factor}
    for name in SCALAR_PRIORS:
        # Stan has no parameter for a group that the model omits, but still reads its prior.
        mean, sd = (
            (priors[name].mean[0], priors[name].cholesky_factor[0, 0]) if name in priors else (0.0, 1.0)
        )
        data |= {f"{name}_mean": float(mean), f"{name}_sd": float(sd)}
    return data
