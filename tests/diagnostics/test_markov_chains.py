import dataclasses

import numpy as np
import pytest
import scipy

from recs_desktop.diagnostics.convergence.markov_chains import split_markov_chains
from recs_desktop.diagnostics.convergence.raftery_lewis import estimate_run_length
from recs_desktop.diagnostics.convergence.spectrum import compute_pooled_autocorrelations
from recs_desktop.diagnostics.convergence.stationarity import compute_geweke_z, run_heidelberger_welch
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.run import Calibration
from tests.diagnostics.surveys import get_fit
from tests.studies import build_result_table, fit_study, simulate_small_frame


@pytest.fixture(scope="module")
def run():
    return fit_study(
        simulate_small_frame(home_count=100), ("I", "IV"), SamplingSettings(chains=4, draws=800, warmup=40)
    )


def test_only_the_hamiltonian_samplers_chains_are_split(run):
    draws = np.arange(3200).reshape(4, 800)
    assert split_markov_chains(get_fit(run, "I"), draws).shape == (4, 1, 800)
    np.testing.assert_array_equal(
        split_markov_chains(get_fit(run, "IV"), draws), draws[:, :782].reshape(4, 23, 34)
    )


def test_geweke_finds_a_transient_that_every_markov_chain_starts_with(run):
    fit = get_fit(run, "IV")
    beta = np.random.default_rng(0).normal(1, 0.01, fit.draws["beta"].shape)
    beta[..., 0] += 0.05 * (np.arange(800) % 34 < 4)
    fits = {"IV": dataclasses.replace(fit, draws=fit.draws | {"beta": beta})}
    changed = dataclasses.replace(run, calibrations={"Electricity": Calibration(fit.model.dataset, fits)})
    p_values = build_result_table(changed, "geweke", model="IV").data.set_index("parameter")["p"]
    assert len(p_values["beta[1]"]) == 4 and (p_values["beta[1]"] < 0.05).all()
    assert (p_values["beta[2]"] < 0.05).sum() < 2


@pytest.mark.parametrize("rho", [0.0, 0.6])
def test_the_ensemble_tests_hold_their_level_on_short_autoregressive_subchains(rho):
    noise = np.random.default_rng(0).standard_normal((2000, 31, 62))
    ensembles = scipy.signal.lfilter([1], [1, -rho], noise)[..., 30:]
    assert 0.03 < np.mean(np.abs(compute_geweke_z(ensembles)) > 1.96) < 0.08
    assert run_heidelberger_welch(ensembles).is_stationary.mean() > 0.95
    autocorrelations = compute_pooled_autocorrelations(ensembles, 3).mean(axis=0)
    np.testing.assert_allclose(autocorrelations, rho ** np.arange(4), atol=0.01)


def test_raftery_lewis_counts_no_transition_between_chains():
    chains = np.ones((80, 50))
    chains[[10, 40]] = 0
    chains += np.random.default_rng(0).uniform(0, 0.1, chains.shape)
    assert np.isnan(estimate_run_length(chains, 0.01).total)
    assert estimate_run_length(chains.ravel(), 0.01).total > 0


def test_in_sample_cv_rmse_divides_by_the_residual_degrees_of_freedom(run):
    dataset = get_fit(run, "I").model.dataset
    residuals = dataset.annual_bills - dataset.estimates @ get_fit(run, "I").pooled_draws["beta"].mean(axis=0)
    expected = np.sqrt((residuals**2).sum() / (100 - 5)) / dataset.annual_bills.mean()
    actual = (
        build_result_table(run, "fit_measures")
        .data.query("model == 'I' and homes == 'In sample'")["cv_rmse"]
        .item()
    )
    assert actual == pytest.approx(expected, rel=0.005)
