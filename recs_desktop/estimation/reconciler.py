"""Reconciled end-use values of individual homes, for each posterior draw."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks, sample_indices
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.home_selection import find_fuel_users
from recs_desktop.estimation.reconciliation import (
    reconcile_by_minimum_variance,
    reconcile_by_ratio,
    reconcile_by_residual,
)
from recs_desktop.estimation.split_uncertainty import compute_model_split_covariance, compute_split_terms
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import Model, ParameterDraws, ReconciliationRule
from recs_desktop.models.priors import UNCERTAINTY, Priors, build_correlation_matrix
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus

HOME_DRAWS = 200
SAMPLED_HOMES = 400


@dataclass(frozen=True)
class Reconciler:
    """Applies one reconciliation rule to the homes of a dataset."""

    dataset: FuelDataset
    priors: Priors
    rule: ReconciliationRule

    @cached_property
    def uncertainty(self) -> FloatArray:
        return self.priors.get_end_use_values(UNCERTAINTY, self.dataset.fuel)

    @cached_property
    def correlations(self) -> FloatArray | None:
        pairs = self.priors.error_correlations
        return build_correlation_matrix(pairs, self.dataset.fuel) if pairs else None

    def reconcile_values(
        self,
        values: FloatArray,
        home_indices: IndexArray,
        learned_variances: FloatArray | None = None,
        metered: FloatArray | float = 0.0,
    ) -> FloatArray:
        """Reconcile `values` (..., homes, end uses) to each home's bill minus its `metered` amount.

        `home_indices` must be fuel users. `learned_variances` has the shape of `values`, and replaces the
        prior uncertainties under the minimum variance rule. Homes without a bill keep their values.
        """
        residual_index = self.dataset.fuel.unknown_index
        statuses = self.dataset.home_statuses[home_indices]
        has_no_bill = statuses == HomeStatus.NO_BILL
        has_no_estimate = statuses == HomeStatus.NO_ESTIMATE
        bills = np.where(has_no_bill, 1.0, self.dataset.annual_bills[home_indices])
        # With a remainder of exactly 0, rounding error could make every end use negative.
        bills = np.maximum(bills - metered, 1e-12 * bills)
        if self.rule == "ratio":
            reconciled = reconcile_by_ratio(values, bills, residual_index)
        elif self.rule == "residual":
            reconciled = reconcile_by_residual(values, bills, residual_index)
        elif self.rule == "none":
            reconciled = values.copy()
        elif learned_variances is None:
            variances = (self.uncertainty * values) ** 2
            reconciled = reconcile_by_minimum_variance(
                values, bills, residual_index, variances, self.correlations
            )
        else:
            reconciled = reconcile_by_minimum_variance(values, bills, residual_index, learned_variances)
        reconciled[..., has_no_bill, :] = values[..., has_no_bill, :]
        reconciled[..., has_no_estimate, residual_index] = bills[has_no_estimate]
        return reconciled

    def reconcile_draws(self, model: Model, draws: ParameterDraws, home_indices: IndexArray) -> FloatArray:
        """Return the reconciled values (draws, homes, end uses).

        If the model estimates its error variances, metered end uses are fixed at their readings.
        """
        if (
            self.rule == "minvar"
            and (model_values := model.compute_reconciled(draws, home_indices)) is not None
        ):
            return model_values
        values = model.compute_calibrated(draws, home_indices)
        if (error_variances := model.compute_error_variances(draws, home_indices, values)) is None:
            return self.reconcile_values(values, home_indices)
        if self.rule == "minvar":
            model.adjust_for_outlier_bills(draws, home_indices, values)
        metered_indices, readings = self.dataset.meters.find_metered_homes(home_indices)
        values[:, metered_indices] *= np.isnan(readings)
        error_variances[:, metered_indices] *= np.isnan(readings)
        metered = np.bincount(metered_indices, np.nansum(readings, axis=1), len(home_indices)).astype(float)
        reconciled = self.reconcile_values(values, home_indices, error_variances, metered)
        reconciled[:, metered_indices] += np.nan_to_num(readings)
        return reconciled


def get_chunk_size(model: Model) -> int:
    """Return the number of values to reconcile in one call.

    A model that does its own reconciliation has a high setup cost per call, and subdivides the chunk itself.
    """
    return 2_500_000 if model.max_reconciled_draws else 100_000


def compute_home_sds(fit: Fit, rule: ReconciliationRule, *, progress: Progress = SILENT) -> FloatArray:
    """Return the posterior standard deviations (homes, end uses) of the reconciled values.

    They include parameter uncertainty and, if the model estimates it, the uncertainty of each home's split.
    """
    dataset = fit.model.dataset
    reconciler = Reconciler(dataset, fit.model.priors, rule)
    draws = fit.thin_draws(HOME_DRAWS)
    home_indices = find_fuel_users(dataset)
    variances = np.zeros(dataset.estimates.shape)
    for chunk in iter_chunks(len(home_indices), draws["beta"].size, get_chunk_size(fit.model)):
        progress.report("Homes' end uses", chunk.start / len(home_indices))
        rows = home_indices[chunk]
        variances[rows] = reconciler.reconcile_draws(fit.model, draws, rows).var(axis=0, ddof=1)
        if (covariance := compute_model_split_covariance(fit, rule, rows)) is not None:
            variances[rows] += np.maximum(np.einsum("hkk->hk", covariance), 0.0)
        elif terms := compute_split_terms(fit, rule, rows):
            variances[rows] += np.maximum(terms.variances, 0.0).mean(axis=0)
    return np.sqrt(variances)


def compute_negative_shares(fit: Fit, rule: ReconciliationRule) -> FloatArray:
    """Return the (end uses,) shares of nonzero values that are negative, in a sample of homes and draws."""
    dataset = fit.model.dataset
    reconciler = Reconciler(dataset, fit.model.priors, rule)
    draws = fit.thin_draws(HOME_DRAWS)
    home_indices = sample_indices(find_fuel_users(dataset), SAMPLED_HOMES)
    values = reconciler.reconcile_draws(fit.model, draws, home_indices)
    return (values < 0).sum(axis=(0, 1)) / np.maximum((values != 0).sum(axis=(0, 1)), 1)
