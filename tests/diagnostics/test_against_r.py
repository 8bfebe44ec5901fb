"""Diagnostics of stored draws, against reference/make.R's results from R's posterior, coda and loo."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from recs_desktop.diagnostics.comparison.loo import compute_pointwise_scores
from recs_desktop.diagnostics.comparison.psis import compute_psis_weights
from recs_desktop.diagnostics.comparison.ranking import rank_by_elpd
from recs_desktop.diagnostics.convergence.stationarity import run_heidelberger_welch
from recs_desktop.run import Calibration
from tests.diagnostics.surveys import get_fit
from tests.studies import build_result_table, fit_study, simulate_small_frame


def read_reference(name):
    return pd.read_csv(Path(__file__).parent / "reference" / name)


@pytest.fixture(scope="module")
def run():
    """Model I on three end uses has four parameters, which are given the stored draws."""
    run = fit_study(simulate_small_frame(home_count=100, end_use_count=3), ("I",))
    values = read_reference("draws.csv.gz").drop(columns="chain").to_numpy().reshape(4, 1000, 4)
    fit = replace(get_fit(run, "I"), draws={"beta": values[..., :3], "sigma": values[..., 3:]})
    return replace(
        run, calibrations={fuel: Calibration(fit.model.dataset, {"I": fit}) for fuel in run.calibrations}
    )


@pytest.mark.parametrize("measure", ["rhat", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd"])
def test_convergence_matches_posterior(run, measure):
    assert_allclose(
        build_result_table(run, "convergence").data[measure],
        read_reference("each_parameter.csv")[measure],
        rtol=1e-6,
    )


def test_geweke_matches_coda(run):
    assert_allclose(
        build_result_table(run, "geweke").data["z"], read_reference("each_chain.csv")["z"], rtol=1e-8
    )


def test_heidelberger_welch_matches_coda(run):
    actual = build_result_table(run, "heidelberger_welch").data
    expected = read_reference("each_chain.csv")
    assert set(expected["stest"]) == {0, 1} and expected["start"].max() > 1
    assert_array_equal(actual["stationarity"] == "Passed", expected["stest"] == 1)
    assert_array_equal(actual["precision"] == "Passed", expected["htest"] == 1)
    assert_array_equal(actual["discarded"] + 1, expected["start"])
    assert_allclose(actual["p"], expected["pvalue"], atol=1e-5)
    assert_allclose(actual[["mean", "half_width"]], expected[["mean", "halfwidth"]], rtol=1e-8)


def test_a_chain_far_from_stationary_fails_heidelberger_welch():
    chain = np.random.default_rng(0).standard_normal((1, 1000)) + 100.0 * (np.arange(1000) < 480)
    assert not run_heidelberger_welch(chain[:, None]).is_stationary[0]


def test_raftery_lewis_matches_coda(run):
    """coda was given all the draws as one chain."""
    fit = get_fit(run, "I")
    fit = replace(fit, draws={name: values[None] for name, values in fit.pooled_draws.items()})
    run = replace(run, calibrations={"Electricity": Calibration(fit.model.dataset, {"I": fit})})
    actual = build_result_table(run, "raftery_lewis").data
    expected = read_reference("each_parameter.csv")
    assert_array_equal(actual[["burn_in", "total", "minimum"]], expected[["M", "N", "Nmin"]])
    assert_allclose(actual["dependence"], expected["I"], rtol=5e-3)


def test_loo_and_waic_match_loo():
    draws = read_reference("draws.csv.gz")
    expected = read_reference("each_bill.csv")
    log_likelihood = stats.norm.logpdf(expected[["bill"]], draws["location"], draws["scale"])
    elpd, k, in_sample, penalty = compute_pointwise_scores(log_likelihood, np.ones(len(expected), dtype=bool))
    assert k.min() < 0.3 and k.max() > 1
    actual = np.column_stack([elpd, in_sample - elpd, k, in_sample - penalty, penalty])
    assert_allclose(actual, expected[["elpd_loo", "p_loo", "k", "elpd_waic", "p_waic"]], rtol=1e-8)
    assert rank_by_elpd({"one": elpd}, len(elpd))[0].se == pytest.approx(expected["se"][0])


def test_smoothing_matches_arviz():
    from arviz_stats.base import array_stats

    log_ratios = np.random.default_rng(1).standard_normal((6, 900)) * np.linspace(0.1, 3, 6)[:, None]
    weights, k = compute_psis_weights(log_ratios)
    expected_log_weights, expected_k = array_stats.psislw(-log_ratios)
    assert_allclose(weights, np.exp(expected_log_weights), rtol=1e-7)
    assert_allclose(k, expected_k, rtol=1e-7)


def test_smoothing_handles_equal_and_extreme_ratios():
    log_ratios = np.array([np.zeros(400), np.linspace(0, 1e7, 400)])
    weights, k = compute_psis_weights(log_ratios)
    assert_allclose(weights.sum(axis=1), 1)
    assert k[0] < 0.7 < k[1]
    assert np.isfinite(compute_pointwise_scores(-log_ratios, np.ones(2, dtype=bool))[0]).all()
