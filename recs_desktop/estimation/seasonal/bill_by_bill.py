"""A baseline modeled on EIA's method: minimum variance reconciliation over end uses × bills, uncalibrated.

The engineering estimates are distributed over a home's bills by the prior load shapes, and then adjusted as
little as their uncertainties allow so that they sum to every bill. The error covariance is fixed in advance
by each end use's relative uncertainty, the user's correlations between end uses, and one correlation between
bills.
"""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.estimation.allocation import Allocation, build_fixed_allocation
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.estimation.reconciliation import reconcile_by_minimum_variance
from recs_desktop.models.priors import UNCERTAINTY, Priors, build_correlation_matrix
from recs_desktop.models.seasonal.homes.period_partition import build_period_partition
from recs_desktop.models.seasonal.inputs import SeasonalData
from recs_desktop.models.seasonal.shape_inference.resolution import get_seasonal_data
from recs_desktop.schema.fuel_dataset import FuelDataset

BETWEEN_BILL_CORRELATION = 0.8
"""The correlation of an end use's errors in two bills of one home."""
HOME_BATCH_SIZE = 512


def compute_bill_by_bill_allocation(
    dataset: FuelDataset, priors: Priors, columns: tuple[str, ...] = ()
) -> Allocation:
    seasonal_data = get_seasonal_data(dataset, priors)
    fuel = dataset.fuel
    uncertainty = priors.get_end_use_values(UNCERTAINTY, fuel)
    correlations = build_correlation_matrix(priors.error_correlations, fuel)
    covariance = np.outer(uncertainty, uncertainty) * correlations
    return build_fixed_allocation(
        dataset, _compute_home_values(seasonal_data, tuple(covariance.ravel())), columns
    )


@memoize_on_instance
def _compute_home_values(seasonal_data: SeasonalData, flat_covariance: tuple[float, ...]) -> FloatArray:
    """Return the annual values (homes, end uses). The covariance is a flat tuple so that it is hashable."""
    dataset = seasonal_data.dataset
    values = dataset.estimates.copy()
    covariance = np.reshape(flat_covariance, (-1, len(dataset.fuel.keys)))
    values[~is_fuel_user(dataset.home_statuses)] = 0.0
    billed_homes = np.flatnonzero(is_fuel_user(dataset.home_statuses) & (dataset.annual_bills > 0))
    for chunk in iter_chunks(len(billed_homes), 1, HOME_BATCH_SIZE):
        home_indices = billed_homes[chunk]
        values[home_indices] = reconcile_bills(seasonal_data, home_indices, covariance).sum(axis=1)
    return values


def reconcile_bills(
    seasonal_data: SeasonalData, home_indices: IndexArray, covariance: FloatArray
) -> FloatArray:
    """Return the reconciled values (homes, bills, end uses) for the bills of the study year.

    `covariance` (end uses, end uses) is that of the estimates' relative errors.
    """
    dataset = seasonal_data.dataset
    partition = build_period_partition(seasonal_data, home_indices, np.array(seasonal_data.year_boundaries))
    basis_sums = seasonal_data.evaluate_prior_basis(partition.bill_basis_sums)
    load_shapes = np.maximum(
        basis_sums.transpose(1, 2, 0) @ seasonal_data.compute_prior_loadings(home_indices).swapaxes(0, 1), 0.0
    )
    estimates = load_shapes * seasonal_data.compute_predictors(home_indices)[0][:, None]
    shares = partition.bill_shares.astype(float)
    amounts = shares * (dataset.annual_bills[home_indices] / shares.sum(axis=1))[:, None]

    identity = np.eye(amounts.shape[1])
    bill_correlations = BETWEEN_BILL_CORRELATION + (1 - BETWEEN_BILL_CORRELATION) * identity
    leverage = estimates @ covariance
    bill_covariance = leverage @ estimates.mT * bill_correlations
    bill_covariance += identity * (np.diagonal(bill_covariance, axis1=1, axis2=2) == 0)[:, None]
    multipliers = np.linalg.solve(bill_covariance, (amounts - estimates.sum(axis=-1))[..., None])
    adjusted = estimates + estimates * (bill_correlations @ (leverage * multipliers))
    # A negative value is set to 0, and the other end uses of that bill absorb the difference.
    variances = np.diag(covariance) * estimates**2
    return reconcile_by_minimum_variance(
        adjusted, amounts + 1e-9 * (amounts == 0), dataset.fuel.unknown_index, variances
    )
