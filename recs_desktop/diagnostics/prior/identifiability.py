"""Identifiability of the end uses, from the collinearity of their engineering estimates."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.schema.fuel_dataset import FuelDataset

# The model has no intercept, so the variance inflation factor (VIF) is uncentered and higher than usual.
COLLINEAR_VIF = 30.0
# Low enough to detect a duplicate column that was rounded to about four digits.
SINGULAR_VIF = 1e6
RIDGE = 1e-11


class IdentifiabilityStatus(StrEnum):
    DISTINCT = "Distinct"
    ABSENT = "Absent"
    PROPORTIONAL = "Proportional"
    COMBINATION = "A sum of others"
    COLLINEAR = "Nearly collinear"


@dataclass(frozen=True)
class CollinearityAnalysis:
    """One value for each end use."""

    owner_counts: IndexArray
    variance_inflation: FloatArray
    """The factor by which the other end uses inflate the variance of its β. NaN if no home has it."""
    statuses: tuple[IdentifiabilityStatus, ...]
    collinear_indices: tuple[tuple[int, ...], ...]
    """The indices of the end uses that are collinear with it, the strongest first."""


@memoize_on_instance
def analyze_collinearity(dataset: FuelDataset) -> CollinearityAnalysis:
    """Compute variance inflation factors from the Gram matrix of the fitted homes' estimates."""
    home_indices = dataset.fitted_homes
    end_use_count = dataset.estimates.shape[1]
    gram = np.zeros((end_use_count, end_use_count))
    owner_counts = np.zeros(end_use_count, dtype=np.intp)
    for chunk in iter_chunks(len(home_indices), end_use_count):
        estimates = dataset.estimates[home_indices[chunk]]
        gram += estimates.T @ estimates
        owner_counts += np.count_nonzero(estimates, axis=0)
    norms = np.where(owner_counts > 0, np.sqrt(np.diag(gram)), 1.0)
    cosines = gram / np.outer(norms, norms)
    np.fill_diagonal(cosines, 1.0)
    inverse = np.linalg.inv(cosines + RIDGE * np.eye(end_use_count))
    classifications = [
        _classify_end_use(k, cosines[k], inverse[k])
        if owner_counts[k]
        else (IdentifiabilityStatus.ABSENT, ())
        for k in range(end_use_count)
    ]
    statuses, collinear_indices = zip(*classifications, strict=True)
    return CollinearityAnalysis(
        owner_counts, np.where(owner_counts > 0, np.diag(inverse), np.nan), statuses, collinear_indices
    )


def _classify_end_use(
    end_use_index: int, cosines: FloatArray, inverse: FloatArray
) -> tuple[IdentifiabilityStatus, tuple[int, ...]]:
    """Return the status and collinear end uses, given one row of the cosine matrix and of its inverse."""
    inflation = inverse[end_use_index]
    if inflation < COLLINEAR_VIF:
        return IdentifiabilityStatus.DISTINCT, ()
    proportional_indices = [
        int(k) for k in np.flatnonzero(1 - cosines**2 < 1 / SINGULAR_VIF) if k != end_use_index
    ]
    if proportional_indices:
        return IdentifiabilityStatus.PROPORTIONAL, tuple(proportional_indices)
    # A row of the inverse holds the coefficients of this end use's regression on the others.
    coefficients = np.abs(inverse)
    coefficients[end_use_index] = 0.0
    is_singular = inflation > SINGULAR_VIF
    collinear_indices = [
        int(k)
        for k in np.argsort(-coefficients)
        if coefficients[k] >= (0.01 if is_singular else 0.4) * coefficients.max()
    ]
    status = IdentifiabilityStatus.COMBINATION if is_singular else IdentifiabilityStatus.COLLINEAR
    return status, tuple(collinear_indices)
