"""Validation of a fit against end-use meters, and the expected gain from metering more homes."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import scipy
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks, sample_indices
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.allocation import compute_allocation, select_reconciled_draws
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.estimation.reconciler import Reconciler
from recs_desktop.estimation.split_uncertainty import compute_split_terms
from recs_desktop.inference.fit import Fit
from recs_desktop.models.measurement_error.meter_likelihood import METER_ERROR
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.schema.fuel_dataset import HomeStatus

ADDITIONAL_METER_COUNT = 30
SAMPLED_OWNERS = 60
# Limit on homes × draws × end uses. Among many metered homes each has little influence, so few draws suffice.
HELD_OUT_BUDGET = 2e7
MIN_HELD_OUT_DRAWS = 100


@memoize_on_instance
def predict_held_out_readings(
    fit: Fit, rule: ReconciliationRule, *, progress: Progress = SILENT
) -> FloatArray:
    """Predict each metered home's end uses without its readings. Returns (metered homes, end uses).

    It uses truncated importance sampling: draws are weighted by the inverse likelihood of the home's
    readings, and the weights are capped at √draws times their mean.
    """
    model = fit.model
    dataset = model.dataset
    unmetered_fuel = replace(
        dataset.fuel, end_uses=tuple(replace(end_use, metered="") for end_use in dataset.fuel.end_uses)
    )
    unmetered_model = model.replace_dataset(dataclasses.replace(dataset, fuel=unmetered_fuel))
    reconciler = Reconciler(unmetered_model.dataset, model.priors, rule)
    home_indices = dataset.meters.home_indices
    draw_count = max(MIN_HELD_OUT_DRAWS, int(HELD_OUT_BUDGET / dataset.meters.readings.size))
    draws = fit.thin_draws(draw_count)
    predicted = np.zeros(dataset.meters.readings.shape)
    user_indices = np.flatnonzero(is_fuel_user(dataset.home_statuses[home_indices]))
    for chunk in iter_chunks(len(user_indices), draws["beta"].size, 2_000_000):
        progress.report("Holding out the meters", chunk.start / len(user_indices))
        rows = home_indices[user_indices[chunk]]
        log_weights = np.zeros((len(draws["beta"]), len(rows)))
        is_fitted = (dataset.home_statuses[rows] == HomeStatus.FITTED) & (dataset.calibrated_on is None)
        if is_fitted.any():
            log_weights[:, is_fitted] = unmetered_model.compute_log_likelihood(draws, rows[is_fitted])
            log_weights[:, is_fitted] -= model.compute_log_likelihood(draws, rows[is_fitted])
        weights = scipy.special.softmax(log_weights, axis=0).clip(max=len(log_weights) ** -0.5)
        values = reconciler.reconcile_draws(unmetered_model, draws, rows)
        predicted[user_indices[chunk]] = np.einsum("dh,dhk->hk", weights / weights.sum(axis=0), values)
    return predicted


@dataclass(frozen=True)
class MeteringGains:
    """For each end use, the effect of metering it alone in more homes.

    The standard deviations are those of the calibration error of its total.
    """

    home_counts: IndexArray
    """`ADDITIONAL_METER_COUNT`, or the number of unmetered owners if that is smaller."""
    sd_before: FloatArray
    sd_after: FloatArray
    variance_removed: FloatArray
    """As a share of the summed variances of all the end uses' totals."""


@dataclass(frozen=True, eq=False)
class MeterMeasurement:
    """What new meters on one end use would measure: its mean log share of its owners' bills."""

    home_count: int
    draws: FloatArray
    """(draws,): the true value under each of the draws of the totals."""
    error_variance: float


def plan_meter_measurement(fit: Fit, rule: ReconciliationRule, end_use_index: int) -> MeterMeasurement | None:
    """Return the measurement by more meters, or None for the residual or if every owner has a meter."""
    model = fit.model
    dataset = model.dataset
    is_candidate = (dataset.home_statuses == HomeStatus.FITTED) & (dataset.estimates[:, end_use_index] > 0)
    has_reading = ~np.isnan(dataset.meters.readings[:, end_use_index])
    is_candidate[dataset.meters.home_indices[has_reading]] = False
    if end_use_index == dataset.fuel.unknown_index or not is_candidate.any():
        return None
    owner_indices = sample_indices(np.flatnonzero(is_candidate), SAMPLED_OWNERS)
    home_count = min(ADDITIONAL_METER_COUNT, len(owner_indices))
    values = model.compute_calibrated(select_reconciled_draws(fit, rule), owner_indices)
    mean_log_share = np.log(values[..., end_use_index] / values.sum(axis=-1)).mean(axis=1)
    terms = compute_split_terms(fit, "minvar", owner_indices)
    assert terms is not None
    variances = np.maximum(terms.variances[..., end_use_index].mean(axis=0), 0)
    relative_variances = variances / (values[..., end_use_index] ** 2).mean(axis=0) + METER_ERROR**2
    return MeterMeasurement(home_count, mean_log_share, 1 / (home_count * np.mean(1 / relative_variances)))


def compute_explained_variances(
    totals: FloatArray, measured: FloatArray, error_variances: FloatArray
) -> FloatArray:
    """Return the variances (end uses,) that noisy measurements would remove from `totals` (draws, end uses).

    `measured` (draws, measurements) holds the measured quantities under the same draws, and
    `error_variances` (measurements,) their independent errors. All are treated as jointly normal.
    """
    centered = measured - measured.mean(axis=0)
    cross_covariance = totals.T @ centered / len(totals)
    covariance = centered.T @ centered / len(totals) + np.diag(error_variances)
    return np.sum(cross_covariance @ np.linalg.pinv(covariance, hermitian=True) * cross_covariance, axis=1)


def estimate_metering_gains(fit: Fit, rule: ReconciliationRule, progress: Progress = SILENT) -> MeteringGains:
    """Estimate how much additional meters on each end use would reduce the variance of each total."""
    totals = compute_allocation(fit, rule, progress=progress).draws[:, 0]
    end_use_count = totals.shape[1]
    home_counts = np.zeros(end_use_count, dtype=np.intp)
    explained_variance = np.zeros((end_use_count, end_use_count))
    for index in range(end_use_count):
        progress.report("Choosing a meter", index / end_use_count)
        if measurement := plan_meter_measurement(fit, rule, index):
            home_counts[index] = measurement.home_count
            explained_variance[index] = compute_explained_variances(
                totals, measurement.draws[:, None], np.array([measurement.error_variance])
            )
    variance_before = totals.var(axis=0)
    variance_after = np.maximum(variance_before - np.diag(explained_variance), 0.0)
    return MeteringGains(
        home_counts,
        np.sqrt(variance_before),
        np.sqrt(variance_after),
        explained_variance.sum(axis=1) / max(variance_before.sum(), 1e-300),
    )
