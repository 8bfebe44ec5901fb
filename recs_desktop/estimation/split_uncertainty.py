"""The uncertainty of a home's split into end uses, conditional on the parameters and its bill.

It is available only for models that estimate their error variances.
"""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.progress import Progress
from recs_desktop.estimation.reconciliation import sum_last_axis
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ReconciliationRule

SPLIT_DRAWS = 16
MODEL_SPLIT_DRAWS = 8


@dataclass(frozen=True, eq=False)
class SplitTerms:
    """The covariance of each home's split, diag(d) + hhᵀ − qqᵀ. Each array is (draws, homes, end uses)."""

    independent_variances: FloatArray
    """d: the variances of the errors that are independent between end uses."""
    shared_sds: FloatArray
    """h: the standard deviations of the error that the end uses share."""
    bill_reductions: FloatArray
    """q: the reduction from conditioning on the bill."""

    @property
    def variances(self) -> FloatArray:
        """The diagonal of the covariance."""
        return self.independent_variances + self.shared_sds**2 - self.bill_reductions**2


def compute_split_terms(fit: Fit, rule: ReconciliationRule, home_indices: IndexArray) -> SplitTerms | None:
    """Return the covariance of the splits of `home_indices`, or None if the model has no error variances."""
    draws = fit.thin_draws(SPLIT_DRAWS)
    values = fit.model.compute_calibrated(draws, home_indices)
    metered_indices, readings = fit.model.dataset.meters.find_metered_homes(home_indices)
    values[:, metered_indices] *= np.isnan(readings)
    variances = fit.model.compute_error_variances(draws, home_indices, values)
    if variances is None:
        return None
    shared = fit.model.compute_shared_error_sds(draws, values)
    is_constrained = np.isfinite(fit.model.dataset.annual_bills[home_indices]) & (rule != "none")
    bill_sds = np.sqrt(np.maximum(sum_last_axis(variances), 1e-300))
    bill_reductions = variances * (is_constrained / bill_sds)[..., None]
    return SplitTerms(variances - shared * sum_last_axis(shared)[..., None], shared, bill_reductions)


def compute_model_split_covariance(
    fit: Fit, rule: ReconciliationRule, home_indices: IndexArray
) -> FloatArray | None:
    """Return (homes, end uses, end uses) from a model that does its own reconciliation, or else None."""
    if rule != "minvar":
        return None
    return fit.model.compute_split_covariance(fit.thin_draws(MODEL_SPLIT_DRAWS), home_indices)


def sample_split_noise(
    fit: Fit,
    rule: ReconciliationRule,
    home_indices: IndexArray,
    squared_weights: FloatArray,
    draw_count: int,
    rng: np.random.Generator,
    progress: Progress,
) -> FloatArray:
    """Sample the error (draws, end uses) that the uncertain splits of `home_indices` add to the totals.

    The draws are normal, and centered so that they do not change the mean of a total.
    """
    end_use_count = fit.model.dataset.estimates.shape[1]
    covariance = np.zeros((end_use_count, end_use_count))
    for chunk in iter_chunks(len(home_indices), SPLIT_DRAWS * end_use_count):
        progress.raise_if_cancelled()
        weights = np.sqrt(squared_weights[chunk])
        if (model_covariance := compute_model_split_covariance(fit, rule, home_indices[chunk])) is not None:
            covariance += np.tensordot(weights**2, model_covariance, 1)
            continue
        if (terms := compute_split_terms(fit, rule, home_indices[chunk])) is None:
            return np.zeros((draw_count, end_use_count))
        shared = (terms.shared_sds * weights[:, None]).reshape(-1, end_use_count)
        reductions = (terms.bill_reductions * weights[:, None]).reshape(-1, end_use_count)
        covariance += np.diag(weights**2 @ terms.independent_variances.mean(axis=0))
        covariance += (shared.T @ shared - reductions.T @ reductions) / len(terms.shared_sds)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    eigenvalues[eigenvalues <= 1e-12 * eigenvalues.max()] = 0.0
    covariance_sqrt = (eigenvectors * np.sqrt(eigenvalues)) @ eigenvectors.T
    noise = rng.standard_normal((draw_count, end_use_count)) @ covariance_sqrt * (np.diag(covariance) > 0)
    return noise - noise.mean(axis=0)
