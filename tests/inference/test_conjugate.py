"""The built-in samplers against a known truth: simulation-based calibration, and rejection sampling."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from recs_desktop.core.arrays import split_by_group
from recs_desktop.inference import truncated_normal
from recs_desktop.inference.exact import sample_pooled_regression
from recs_desktop.inference.gibbs import sample_gibbs
from recs_desktop.inference.sigma_updates import SigmaUpdates
from recs_desktop.models.linear.regression import CellRegression, PooledRegression, compute_cell_statistics

CELL_SIZES = (1, 2, 7, 20)
CELLS = np.repeat(np.arange(len(CELL_SIZES)), CELL_SIZES)
DRAW_COUNT = 19


def sample_truncated_normal(rng, mean, sd):
    return stats.truncnorm.rvs(-mean / sd, np.inf, mean, sd, random_state=rng)


def simulate_estimates(rng):
    """The first three end uses are strongly correlated, which makes the truncation hard to sample."""
    x = rng.gamma(2, 0.5, (len(CELLS), 5))
    x[:, :3] = 0.2 * x[:, :3] + x[:, 3:4]
    return x


def simulate_pooled_fit(rng):
    mean = np.array([1, 0.1, -0.5, 1, 2])
    covariance = 0.25 * (0.4 + 0.6 * np.eye(5))
    x = simulate_estimates(rng)
    beta = rng.multivariate_normal(mean, covariance)
    sigma = rng.gamma(2, 1 / 3)
    statistics = compute_cell_statistics(x, rng.normal(x @ beta, sigma), [np.arange(len(x))], mean)
    return {"beta": beta, "sigma": [sigma]}, sample_pooled_regression(
        PooledRegression(statistics, covariance, 2, 3), 1, DRAW_COUNT, rng
    )


def simulate_cell_fit(rng, mean, sigma_sd=1.0, intercepts=False, prior_sd_factor=1.0):
    sd = np.array([0.5, 0.5, 0.5, 0.25, 1])
    sigma_prior = (np.ones(4), np.full(4, sigma_sd))
    truth = {
        "beta": sample_truncated_normal(rng, mean, sd),
        "sigma": sample_truncated_normal(rng, *sigma_prior),
    }
    alpha_prior = (np.array([1.0, -1, 0, 2]), np.full(4, 0.7))
    alpha = rng.normal(*alpha_prior) * intercepts
    x = simulate_estimates(rng)
    y = rng.normal(alpha[CELLS] + x @ truth["beta"], truth["sigma"][CELLS])
    statistics = compute_cell_statistics(x, y, split_by_group(np.arange(len(x)), CELLS, 4), mean)
    regression = CellRegression(statistics, sd * prior_sd_factor, *sigma_prior)
    if intercepts:
        truth["alpha"] = alpha
        regression = replace(regression, alpha_prior=alpha_prior)
    draws = sample_gibbs(regression, 1, DRAW_COUNT * 5, rng, warmup_count=30)
    return truth, {name: values[:, ::5] for name, values in draws.items()}


def compute_calibration_p_value(simulate_fit, simulation_count):
    """Test that each true parameter's rank among the draws is uniform, with a Bonferroni correction."""
    rng = np.random.default_rng(11)
    ranks = []
    for _ in range(simulation_count):
        truth, draws = simulate_fit(rng)
        ranks.append(np.concatenate([(draws[name][0] < truth[name]).sum(axis=0) for name in truth]))
    counts = [np.bincount(column // 4, minlength=5) for column in np.transpose(ranks)]
    return stats.chisquare(counts, axis=1).pvalue.min() * len(counts)


INTERIOR_MEAN, BOUNDARY_MEAN = np.ones(5), np.array([-1.5, -0.5, 0.0, 1, -4])


@pytest.mark.parametrize(
    ("simulate_fit", "simulation_count"),
    [
        (simulate_pooled_fit, 600),
        (lambda rng: simulate_cell_fit(rng, INTERIOR_MEAN), 250),
        (lambda rng: simulate_cell_fit(rng, BOUNDARY_MEAN), 250),
        (lambda rng: simulate_cell_fit(rng, INTERIOR_MEAN, sigma_sd=0.02), 120),
        (lambda rng: simulate_cell_fit(rng, BOUNDARY_MEAN, intercepts=True), 200),
    ],
    ids=["exact", "gibbs", "near the boundary", "tight prior on sigma", "intercepts"],
)
def test_the_truth_ranks_uniformly_among_the_draws(simulate_fit, simulation_count):
    assert compute_calibration_p_value(simulate_fit, simulation_count) > 0.01


def test_calibration_detects_a_wrong_prior():
    assert (
        compute_calibration_p_value(
            lambda rng: simulate_cell_fit(rng, INTERIOR_MEAN, prior_sd_factor=0.4), 80
        )
        < 0.01
    )


@pytest.mark.parametrize("boundary_count", [2, 4])
def test_truncated_normal_updates_match_rejection_sampling(boundary_count):
    rng = np.random.default_rng(0)
    chain_count = 4000
    mean = np.array([1.5, 0.8, -1.0, -1.2])
    covariance = np.array(
        [[1, -0.5, -0.3, 0.1], [-0.5, 1, 0.2, -0.2], [-0.3, 0.2, 1, -0.3], [0.1, -0.2, -0.3, 1]]
    )
    candidates = rng.multivariate_normal(mean, covariance, 3_000_000)
    expected = candidates[(candidates > 0).all(axis=1)]
    precision = np.tile(np.linalg.inv(covariance), (chain_count, 1, 1))
    state = np.ones((chain_count, 4))
    for _ in range(30):
        state = truncated_normal.update_chains(state, precision, precision @ mean, boundary_count, rng)
    assert stats.ks_2samp(state, expected).pvalue.min() > 0.002


def test_overrelaxed_updates_match_a_normal_truncated_at_0():
    rng = np.random.default_rng(0)
    chain_count = 4000
    mean = np.array([1.0, 1.5])
    state = np.full((chain_count, 2), 3.0)
    for _ in range(20):
        state = truncated_normal.update_chains(
            state, np.tile(np.eye(2), (chain_count, 1, 1)), np.tile(mean, (chain_count, 1)), 1, rng
        )
    assert all(
        stats.kstest(state[:, index], stats.truncnorm(-mean[index], np.inf, mean[index]).cdf).pvalue > 0.005
        for index in (0, 1)
    )


@pytest.mark.parametrize(
    "step", ["sample_overrelaxed", "sample_independent", "sample_random_walk", "sample_collapsed_random_walk"]
)
def test_each_sigma_update_preserves_its_posterior(step):
    rng = np.random.default_rng(0)
    counts = np.array([1.0, 2, 6, 300])
    sums_of_squares = np.array([0.2, 3, 4, 500])
    grid = np.linspace(1e-4, 8, 40_000)[:, None]
    intercept = ()
    if step == "sample_collapsed_random_walk":
        sums_of_squares[0], intercept = 0.0, (1.5, 0.6)
        mean_log_density = stats.norm.logpdf(1.5, 0, np.sqrt(grid**2 / counts + 0.6**2)) + np.log(grid)
    log_density = -counts * np.log(grid) - sums_of_squares / (2 * grid**2) + stats.norm.logpdf(grid, 1, 0.7)
    if intercept:
        log_density += mean_log_density
    cumulative = np.exp(log_density - log_density.max(axis=0)).cumsum(axis=0)
    cumulative /= cumulative[-1]
    start = np.column_stack([np.interp(rng.random(20_000), cdf, grid[:, 0]) for cdf in cumulative.T])
    sigma = start
    updates = SigmaUpdates(counts, np.ones(4), np.full(4, 0.7))
    for _ in range(15):
        sigma = getattr(updates, step)(sigma, sums_of_squares, *intercept, rng)
    assert (sigma != start).mean() > 0.9
    for cell in range(4):
        assert (
            stats.kstest(np.interp(sigma[:, cell], grid[:, 0], cumulative[:, cell]), "uniform").pvalue > 0.002
        )
