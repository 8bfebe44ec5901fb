"""The adjustment of a metered home's end uses to its meter readings."""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.schema.fuel_dataset import FuelDataset

RAKING_ITERATIONS = 40


def compute_metered_shares(dataset: FuelDataset, home_indices: IndexArray) -> tuple[IndexArray, FloatArray]:
    """Return the rows of `home_indices` that have a bill and a reading, and their readings / bill."""
    rows, readings = dataset.meters.find_metered_homes(home_indices)
    bills = dataset.annual_bills[home_indices[rows]]
    return rows[bills > 0], readings[bills > 0] / bills[bills > 0, None]


def compute_meter_factors(shares: FloatArray, readings: FloatArray) -> FloatArray:
    """Return the factors that scale `shares` (…, homes, end uses) to match `readings` and to sum to 1.

    `readings` (homes, end uses) are shares of the bill, with NaN for an unmetered end use.
    """
    is_unmetered = np.isnan(readings)
    unmetered_share = np.maximum(1 - np.nansum(readings, axis=-1, keepdims=True), 0.0)
    unmetered_factors = unmetered_share / np.maximum(
        (shares * is_unmetered).sum(axis=-1, keepdims=True), 1e-20
    )
    return np.where(is_unmetered, unmetered_factors, readings / np.maximum(shares, 1e-20))


def compute_conditional_covariance(covariance: FloatArray, readings: FloatArray) -> FloatArray:
    """Condition `covariance` (homes, end uses, end uses) on the end uses whose `readings` are not NaN."""
    is_metered = ~np.isnan(readings)
    cross_covariance = covariance * is_metered[:, None, :]
    inverse = np.linalg.pinv(cross_covariance * is_metered[..., None], 1e-6, hermitian=True)
    return (
        (covariance - cross_covariance @ inverse @ cross_covariance.mT)
        * ~is_metered[:, None, :]
        * ~is_metered[..., None]
    )
