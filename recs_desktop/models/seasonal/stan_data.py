"""The data that stan/seasonal.stan reads in addition to Model IV's."""

from typing import Any

import numpy as np

from recs_desktop.core.arrays import IndexArray
from recs_desktop.models.prior_distributions import TransformedNormal
from recs_desktop.models.seasonal.bill_statistics import OBSERVED_COLUMN
from recs_desktop.models.seasonal.home_regressions import DEGREES_OF_FREEDOM, MIN_SHIFTED_SHARE
from recs_desktop.models.seasonal.inputs import SeasonalData
from recs_desktop.models.seasonal.seasonal_design import MIN_BILL_NOISE
from recs_desktop.models.seasonal.share_likelihood import compute_likelihood_weights
from recs_desktop.models.seasonal.share_moments import MIN_SHARE_VARIANCE
from recs_desktop.models.weather_response import weather_basis


def build_seasonal_stan_data(
    seasonal_data: SeasonalData, home_indices: IndexArray, priors: dict[str, TransformedNormal]
) -> dict[str, Any]:
    """Return the data for the fitted homes `home_indices`, in their order."""
    design = seasonal_data.design
    degree_day_shares = seasonal_data.basis.compute_degree_day_shares(home_indices)
    fixed_shares, exposure = seasonal_data.compute_exposure(home_indices)
    fixed_weights = (
        design.compute_fixed_weights(degree_day_shares) + design.is_learned * fixed_shares[..., None]
    )
    data = {
        **_build_row_data(seasonal_data, home_indices),
        "L": weather_basis.KNOT_COUNT,
        "M": len(design.minor_shapes),
        "has_daily_reads": int(seasonal_data.contrasts is not None),
        "likelihood_weight": compute_likelihood_weights(seasonal_data, home_indices)[home_indices],
        "knot_polynomials": weather_basis.KNOT_POLYNOMIALS[:3],
        "max_offset": weather_basis.MAX_OFFSET,
        "fixed_weight": fixed_weights,
        "deviation_weight": design.compute_deviation_weights(degree_day_shares),
        "exposure": exposure.T,
        "is_summer": design.is_summer.astype(float),
        "climate": seasonal_data.basis.compute_climate_severity(home_indices).T,
        "is_learned": design.is_learned.astype(float),
        "has_minor_shape": design.minor_shape_indicator.T,
        "degrees_of_freedom": DEGREES_OF_FREEDOM,
        "min_noise": MIN_BILL_NOISE,
        "min_variance": MIN_SHARE_VARIANCE,
        "min_share": MIN_SHIFTED_SHARE,
    }
    for name, prior in priors.items():
        data |= {f"{name}_mean": prior.mean, f"{name}_sd": np.diag(prior.cholesky_factor)}
    return data


def _build_row_data(seasonal_data: SeasonalData, home_indices: IndexArray) -> dict[str, Any]:
    """Return the data of the regressions' rows: each home's bills, followed by its contrasts."""
    bills = seasonal_data.pad_bills(home_indices)
    totals = seasonal_data.dataset.annual_bills[home_indices]
    basis_sums = seasonal_data.basis.sum_between(home_indices[:, None], bills.start, bills.end)
    noise_scales = seasonal_data.compute_noise_scales(home_indices, basis_sums, bills.end - bills.start)
    bill_rows = np.dstack([basis_sums, bills.amount / totals[:, None]])
    contrasts = seasonal_data.get_contrasts(home_indices, totals)
    is_contrast = contrasts.any(axis=-1)
    is_row = np.hstack([bills.is_valid, is_contrast])
    rows = np.hstack([bill_rows, contrasts])[is_row]
    return {
        "B": len(rows),
        "bill_count": bills.is_valid.sum(axis=1),
        "contrast_count": is_contrast.sum(axis=1),
        "observed": rows[:, OBSERVED_COLUMN],
        "noise_scale": np.hstack([noise_scales, is_contrast])[is_row],
        "is_consecutive": np.hstack([bills.is_consecutive, 0 * is_contrast])[is_row],
        "minor_basis": rows[:, [weather_basis.BASE_LOAD, *weather_basis.MINOR_COLUMNS]],
        "weather_basis": np.array([rows[:, weather_basis.HEATING], rows[:, weather_basis.COOLING]]),
    }
