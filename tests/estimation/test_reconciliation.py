import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from recs_desktop.estimation.reconciliation import (
    reconcile_by_minimum_variance,
    reconcile_by_ratio,
    reconcile_by_residual,
)

RESIDUAL_INDEX = -1


def sample_homes(rng, home_count, end_use_count):
    values = rng.gamma(1, 1, (home_count, end_use_count)) * (rng.random((home_count, end_use_count)) < 0.7)
    values[:, 0] *= rng.choice([1, -0.3], home_count, p=[0.8, 0.2])
    return values, np.abs(values).sum(axis=1) * rng.lognormal(-0.3, 1, home_count) + 0.01


def sample_correlations(rng, end_use_count):
    return np.atleast_2d(
        np.corrcoef(rng.normal(size=(end_use_count, end_use_count + 3)) + rng.normal(size=end_use_count + 3))
    )


def solve_with_slsqp(values, bill, sds, correlations):
    is_free = sds > 0
    cholesky_factor = sds[is_free, None] * np.linalg.cholesky(correlations[np.ix_(is_free, is_free)])
    constraints = [
        {
            "type": "eq",
            "fun": lambda u: (values[is_free] + cholesky_factor @ u).sum() - bill,
            "jac": lambda u: cholesky_factor.sum(axis=0),
        },
        {
            "type": "ineq",
            "fun": lambda u: values[is_free] + cholesky_factor @ u,
            "jac": lambda u: cholesky_factor,
        },
    ]
    options = {"ftol": 1e-12, "maxiter": 500}
    result = minimize(
        lambda u: (u @ u, 2 * u), np.zeros(is_free.sum()), jac=True, constraints=constraints, options=options
    )
    solution = np.zeros(len(values))
    solution[is_free] = values[is_free] + cholesky_factor @ result.x
    return solution


@pytest.mark.parametrize("correlated", [False, True])
def test_minimum_variance_matches_a_general_solver(correlated):
    rng = np.random.default_rng(3)
    values, bills = sample_homes(rng, 150, 8)
    values[:, RESIDUAL_INDEX] += 0.2
    sds = np.abs(values) * rng.uniform(0.1, 1.0, 8)
    correlations = sample_correlations(rng, 8) if correlated else np.eye(8)
    actual = reconcile_by_minimum_variance(
        values, bills, RESIDUAL_INDEX, sds**2, correlations if correlated else None
    )
    expected = [solve_with_slsqp(*home, correlations) for home in zip(values, bills, sds, strict=True)]
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert ((actual == 0) & (values > 0)).any(axis=1).sum() > 30


@settings(deadline=None, derandomize=True, max_examples=150)
@given(st.integers(0, 10**6), st.integers(1, 30), st.sampled_from([1e-3, 1, 1e7]))
def test_homes_add_up_and_keep_their_zeros(seed, end_use_count, unit):
    rng = np.random.default_rng(seed)
    values, bills = (unit * array for array in sample_homes(rng, 40, end_use_count))
    variances = (values * rng.uniform(0.05, 2, end_use_count)) ** 2
    ratio = reconcile_by_ratio(values, bills, RESIDUAL_INDEX)
    minimum = [
        reconcile_by_minimum_variance(values, bills, RESIDUAL_INDEX, variances, r)
        for r in (None, sample_correlations(rng, end_use_count))
    ]
    for result in (ratio, reconcile_by_residual(values, bills, RESIDUAL_INDEX), *minimum):
        np.testing.assert_allclose(result.sum(axis=1), bills, rtol=1e-7)
    for result in (ratio, *minimum):
        assert (result[:, :-1][values[:, :-1] == 0] == 0).all()
    assert min(result.min() for result in minimum) >= 0


def test_ratio_keeps_negative_values_unless_they_outweigh_the_rest():
    values = np.array([[-1.0, 3, 2], [-6, 3, 1], [-1, 0, 0]])
    np.testing.assert_allclose(
        reconcile_by_ratio(values, np.full(3, 8.0), RESIDUAL_INDEX), [[-2, 6, 4], [0, 6, 2], [0, 0, 8]]
    )
