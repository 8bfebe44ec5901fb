"""Reconciliation rules, which adjust a home's end uses so that they sum to its bill.

In every rule, `values` is (..., end uses), `bills` broadcasts to (...), and `residual_index` is the column of
the residual end use.
"""

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.models.model import ReconciliationRule

RULE_LABELS: dict[ReconciliationRule, str] = {
    "ratio": "Ratio",
    "residual": "Residual to unknown",
    "minvar": "Minimum variance",
    "none": "None",
}

BLOCK_PIVOTS = 10
MAX_PIVOTS = 2000


def sum_last_axis(values: FloatArray) -> FloatArray:
    # A product with ones is several times faster than summing along a short last axis.
    return (values.reshape(-1, values.shape[-1]) @ np.ones(values.shape[-1])).reshape(values.shape[:-1])


def reconcile_by_residual(values: FloatArray, bills: FloatArray, residual_index: int) -> FloatArray:
    """Add the difference between the bill and the sum of `values` to the residual end use."""
    reconciled = values.copy()
    reconciled[..., residual_index] += bills - sum_last_axis(values)
    return reconciled


def reconcile_by_ratio(values: FloatArray, bills: FloatArray, residual_index: int) -> FloatArray:
    """Scale `values` by the ratio of the bill to their sum.

    Where the sum is not positive, negative values are first set to 0. If all are then 0, the residual end use
    receives the whole bill.
    """
    sums = sum_last_axis(values)
    if (sums <= 0).any():
        values = np.where((sums <= 0)[..., None], np.maximum(values, 0.0), values)
        values[..., residual_index] += sum_last_axis(values) == 0
        sums = sum_last_axis(values)
    return values * (bills / sums)[..., None]


def reconcile_by_minimum_variance(
    values: FloatArray,
    bills: FloatArray,
    residual_index: int,
    variances: FloatArray,
    correlations: FloatArray | None = None,
) -> FloatArray:
    """Minimize ΔᵀP⁻¹Δ over adjustments Δ, such that the values sum to the bill and none is negative.

    The covariance P is built from `variances`, which has the shape of `values`, and `correlations` (end uses,
    end uses). A value with variance 0 is not adjusted. If all of a home's variances are 0, the residual end
    use takes the adjustment.
    """
    end_use_count = values.shape[-1]
    rows = values.reshape(-1, end_use_count)
    row_variances = variances.reshape(-1, end_use_count)
    row_bills = np.broadcast_to(bills, values.shape[:-1]).ravel()
    if (has_no_variance := sum_last_axis(row_variances) == 0).any():
        row_variances = row_variances.copy()
        row_variances[has_no_variance, residual_index] = 1.0
    if correlations is None:
        return _solve_independent(rows, row_bills, row_variances).reshape(values.shape)
    return _solve_correlated(rows, row_bills, np.sqrt(row_variances), correlations).reshape(values.shape)


def _solve_independent(values: FloatArray, bills: FloatArray, variances: FloatArray) -> FloatArray:
    """Distribute the discrepancy in proportion to `variances`, for (homes, end uses).

    A value that becomes negative is 0 at the optimum, so it is fixed at 0 and the rest are solved again.
    """
    reconciled = variances * ((bills - sum_last_axis(values)) / sum_last_axis(variances))[:, None]
    reconciled += values
    is_negative = reconciled < 0
    constrained_rows = np.unique(np.flatnonzero(is_negative) // values.shape[1])
    if len(constrained_rows):
        is_free = ~is_negative[constrained_rows]
        reconciled[constrained_rows] = _solve_independent(
            values[constrained_rows] * is_free, bills[constrained_rows], variances[constrained_rows] * is_free
        )
    return reconciled


def _solve_correlated(
    values: FloatArray, bills: FloatArray, sds: FloatArray, correlations: FloatArray
) -> FloatArray:
    """Solve the problem with correlated errors by block principal pivoting, for (homes, end uses).

    It starts from the solution with only the sum constraint, and pivots on the active set of end uses fixed
    at 0 until the optimality conditions hold.
    """
    leverage = sds @ correlations
    total_variance = sum_last_axis(leverage * sds)
    unconstrained = values + sds * leverage * ((bills - sum_last_axis(values)) / total_variance)[:, None]
    reconciled = unconstrained.copy()
    is_active: BoolArray = unconstrained < 0
    pending = np.flatnonzero(is_active.any(axis=1))
    identity = np.eye(values.shape[1])
    for pivot in range(MAX_PIVOTS):
        if not len(pending):
            return np.maximum(reconciled, 0.0)
        active = is_active[pending]
        sd = sds[pending]
        row_leverage = leverage[pending]
        # The covariance of the standardized errors, conditional on their sum.
        conditional_covariance = (
            correlations
            - row_leverage[:, :, None] * (row_leverage / total_variance[pending, None])[:, None, :]
        )
        system = np.where(active[:, :, None] & active[:, None, :], conditional_covariance, identity)
        shortfall = np.divide(-unconstrained[pending], sd, out=np.zeros_like(sd), where=active)
        multipliers = np.linalg.solve(system, shortfall[..., None])
        solution = np.where(
            active, 0.0, unconstrained[pending] + sd * (conditional_covariance @ multipliers)[..., 0]
        )
        reconciled[pending] = solution
        is_violated = (solution < -1e-12 * bills[pending, None]) | (multipliers[..., 0] < -1e-12)
        if pivot >= BLOCK_PIVOTS:
            # Pivoting on only the first violated condition cannot cycle (Murty's rule).
            is_violated &= is_violated.cumsum(axis=1) == 1
        is_active[pending] ^= is_violated
        pending = pending[is_violated.any(axis=1)]
    raise ArithmeticError(f"Minimum variance reconciliation did not converge in {MAX_PIVOTS} pivots")
