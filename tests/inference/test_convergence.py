from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from recs_desktop.inference.convergence import check_convergence
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.inference.rank_diagnostics import compute_rhat_and_ess
from tests.studies import fit_study, simulate_small_frame


@pytest.fixture(scope="module")
def fit():
    return (
        fit_study(simulate_small_frame(), sampling=SamplingSettings()).calibrations["Electricity"].fits["II"]
    )


def test_a_shifted_chain_fails_and_its_parameter_is_named(fit):
    assert check_convergence(fit).converged
    beta = fit.draws["beta"].copy()
    beta[0, :, 2] += beta[..., 2].std()
    status = check_convergence(replace(fit, draws={**fit.draws, "beta": beta}))
    assert not status.converged
    assert fit.model.dataset.fuel.labels[2] in status.message


@pytest.mark.parametrize(
    ("failing_statistic", "converged", "expected_text"),
    [
        ("", True, "no divergence"),
        ("diverging", False, "adapt_delta"),
        ("tree_depth", True, "tree depth"),
        ("energy", False, "E-BFMI"),
    ],
)
def test_stans_diagnostics_determine_the_convergence_status(fit, failing_statistic, converged, expected_text):
    energy = np.random.default_rng(0).normal(size=(4, 1000))
    passing = {"diverging": np.zeros((4, 1000)), "tree_depth": np.full((4, 1000), 3), "energy": energy}
    failing = {
        "diverging": np.eye(4, 1000),
        "tree_depth": np.full((4, 1000), 10),
        "energy": energy.cumsum(axis=1),
    }
    sampler_stats = {name: failing[name] if name == failing_statistic else passing[name] for name in passing}
    status = check_convergence(replace(fit, sampler_stats=sampler_stats))
    assert status.converged == converged
    assert expected_text in status.message


@pytest.mark.parametrize("chains, length", [(4, 1000), (2, 101), (3, 110)])
def test_rhat_and_ess_are_arvizs(chains, length):
    rng = np.random.default_rng(length)
    shape = (chains, length)
    lagged = [lfilter([1], [1, -lag], rng.standard_normal(shape)) for lag in (0, -0.6, 0.5, 0.95, 1.0)]
    tied = lagged[2].round(1)
    shifted = np.exp(lagged[0]) + np.arange(chains)[:, None]
    draws = np.array([*lagged, tied, shifted])
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(
        compute_rhat_and_ess(draws), [array_stats.rhat(draws), array_stats.ess(draws), tail]
    )
