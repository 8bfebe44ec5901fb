"""The expected variance of each total if the survey had one more kind of evidence.

This is a preposterior analysis that treats the draws of the totals as multivariate normal. It needs no refit.
"""

from enum import StrEnum

import numpy as np

from recs_desktop.core.arrays import FloatArray, sample_indices
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.allocation import compute_allocation, select_reconciled_draws
from recs_desktop.estimation.metering import (
    ADDITIONAL_METER_COUNT,
    compute_explained_variances,
    plan_meter_measurement,
)
from recs_desktop.estimation.seasonal.day_coverage import compute_read_share
from recs_desktop.inference.fit import Fit
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.model import Model, ReconciliationRule
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.shape_inference.resolution import get_shapes
from recs_desktop.models.weather_response.shapes import LoadShape
from recs_desktop.schema.units import COAL, OIL, PELLETS, PROPANE, WOOD, infer_fuel_from_name


class Evidence(StrEnum):
    """In increasing order of the effort to obtain it. Each value is a phrase for use in a sentence."""

    SALES = "monthly sales"
    BILLS = "dated bills"
    READS = "daily reads"
    METERS = f"meters on {ADDITIONAL_METER_COUNT} homes"
    HOMES = "twice as many homes"


SEASONAL_ERRORS = {Evidence.SALES: 0.11, Evidence.BILLS: 0.08, Evidence.READS: 0.05}
"""The relative standard errors with which each measures the sum of all heating, and of all cooling."""
_SEASONAL_LOADINGS = {
    LoadShape.HEATING: (1.0, 0.0),
    LoadShape.COOLING: (0.0, 1.0),
    LoadShape.HEATING_AND_COOLING: (0.5, 0.5),
    LoadShape.SUMMER: (0.0, 0.6),
}
"""The shares of an end use that vary through the year as heating does, and as cooling does."""
_DELIVERED_FUELS = (OIL, PROPANE, WOOD, PELLETS, COAL)
"""Their sales and bills show when a store was filled, and not when the fuel was used."""
MIN_READ_SHARE = 0.5
JACKKNIFE_HOMES = 400
JACKKNIFE_DRAWS = 600


@memoize_on_instance
def predict_variances(
    fit: Fit,
    rule: ReconciliationRule,
    end_uses: tuple[int, ...],
    sampling_sds: tuple[float, ...],
    *,
    progress: Progress = SILENT,
) -> dict[Evidence, FloatArray]:
    """Return the variances of the totals at the indices `end_uses`, for each evidence that could be added.

    `sampling_sds` are their sampling errors. The results include both calibration and sampling error.
    """
    model = fit.model
    all_totals = compute_allocation(fit, rule, progress=progress).draws[:, 0]
    totals = all_totals[:, end_uses]
    explained = {}
    if seasonal_errors := _list_added_seasonal_errors(model):
        shapes = get_shapes(model.dataset, model.priors)
        seasonal_sums = all_totals @ np.array([_SEASONAL_LOADINGS.get(shape, (0.0, 0.0)) for shape in shapes])
        for evidence, error in seasonal_errors.items():
            error_variances = (error * seasonal_sums.mean(axis=0)) ** 2
            explained[evidence] = compute_explained_variances(totals, seasonal_sums, error_variances)
    data_shares: FloatArray = np.zeros(len(end_uses))
    # The homes to which a calibration is applied do not inform its parameters.
    if not model.dataset.calibrated_on:
        data_shares = _estimate_data_shares(fit, rule, totals)
        if model.has_measurement_error:
            explained |= _explain_by_meters(fit, rule, totals, end_uses)
    calibration_variances = totals.var(axis=0)
    sampling_variances = np.square(sampling_sds)
    explained[Evidence.HOMES] = (
        calibration_variances * data_shares / (1 + data_shares) + sampling_variances / 2
    )
    return {
        evidence: calibration_variances + sampling_variances - variances
        for evidence, variances in explained.items()
    }


def _explain_by_meters(
    fit: Fit, rule: ReconciliationRule, totals: FloatArray, end_uses: tuple[int, ...]
) -> dict[Evidence, FloatArray]:
    """Return the variances that meters on all of `end_uses` would remove, if any can be metered."""
    measurements = [plan for index in end_uses if (plan := plan_meter_measurement(fit, rule, index))]
    if not measurements:
        return {}
    measured = np.column_stack([measurement.draws for measurement in measurements])
    error_variances = np.array([measurement.error_variance for measurement in measurements])
    return {Evidence.METERS: compute_explained_variances(totals, measured, error_variances)}


def _list_added_seasonal_errors(model: Model) -> dict[Evidence, float]:
    """Return the relative error of the information that each seasonal evidence would add to the fit's."""
    dataset = model.dataset
    if not model.has_measurement_error or infer_fuel_from_name(dataset.fuel.name) in _DELIVERED_FUELS:
        return {}
    is_used = {
        Evidence.SALES: isinstance(model, ModelIV) and model.has_sales,
        Evidence.BILLS: isinstance(model, ModelV),
        Evidence.READS: isinstance(model, ModelV) and compute_read_share(dataset) >= MIN_READ_SHARE,
    }
    precisions = {evidence: error**-2 for evidence, error in SEASONAL_ERRORS.items()}
    current_precision = max(precisions[evidence] * is_used[evidence] for evidence in precisions)
    return {
        evidence: (precision - current_precision) ** -0.5
        for evidence, precision in precisions.items()
        if precision > current_precision
    }


def _estimate_data_shares(fit: Fit, rule: ReconciliationRule, totals: FloatArray) -> FloatArray:
    """Return the share of the posterior precision of each column of `totals` that grows with the homes.

    It is the infinitesimal jackknife's variance of the posterior mean, the sum over homes of the squared
    covariance of the total with the home's log likelihood, divided by the posterior variance. It is near 0
    where the priors or confounding limit the precision.
    """
    model = fit.model
    stride = -(-len(totals) // JACKKNIFE_DRAWS)
    draws = {name: values[::stride] for name, values in select_reconciled_draws(fit, rule).items()}
    standardized = totals[::stride] / np.maximum(totals.std(axis=0), 1e-300)
    home_indices = sample_indices(model.home_indices, JACKKNIFE_HOMES)
    log_likelihoods = model.compute_log_likelihood(draws, home_indices)
    # The product of estimates from different chains has no bias from Monte Carlo error, as a square would.
    first, second = (
        (half - half.mean(axis=0)).T @ half_log_likelihoods / len(half)
        for half, half_log_likelihoods in zip(
            np.array_split(standardized, 2), np.array_split(log_likelihoods, 2), strict=True
        )
    )
    return (len(model.home_indices) * (first * second).mean(axis=1)).clip(0, 1)
