"""Each program's density against a reference that SciPy evaluates for every home."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recs_desktop.core.errors import UserError
from recs_desktop.inference.stan.programs import find_executable
from recs_desktop.models.linear import non_normal
from recs_desktop.models.priors import Correlation, Priors
from recs_desktop.models.registry import MODELS
from tests.processes import TIMEOUT_SECONDS


def compute_reference_log_density(name, dataset, beta, sigma, alpha):
    x, y, cell = dataset.estimates, dataset.annual_bills, dataset.cells.index
    beta_sd = np.r_[np.full(len(beta) - 1, 0.25), 1.0]
    if name == "I":
        covariance = np.diag(beta_sd**2)
        covariance[0, 1] = covariance[1, 0] = 0.5 * 0.25**2
        prior = stats.multivariate_normal(np.ones(len(beta)), covariance).logpdf(beta)
        prior += stats.gamma(1, scale=dataset.mean_bill / (0.001 * 10_720)).logpdf(sigma[0])
        return prior + stats.norm(x @ beta, sigma[0]).logpdf(y).sum()
    residuals = pd.Series(y - x.sum(axis=1)).groupby(cell)
    total = (
        stats.norm(1, beta_sd).logpdf(beta).sum()
        + stats.norm(residuals.std(), residuals.std()).logpdf(sigma).sum()
    )
    mu = x @ beta
    if name == "III":
        total += stats.norm(residuals.mean(), residuals.std()).logpdf(alpha).sum()
        mu += alpha[cell]
    if name == "II-folded":
        return total + stats.foldnorm(mu / sigma[cell], scale=sigma[cell]).logpdf(y).sum()
    if name == "II-t":
        return total + stats.t(4, mu, sigma[cell]).logpdf(y).sum()
    return total + stats.norm(mu, sigma[cell]).logpdf(y).sum()


@pytest.mark.parametrize("name", ["I", "II", "III", "II-folded", "II-t"])
def test_density_equals_the_reference_up_to_a_constant(stan, small_dataset, tmp_path, name):
    dataset = small_dataset
    rng = np.random.default_rng(0)
    correlation = Correlation(*dataset.fuel.keys[:2], 0.5)
    model = MODELS[name](dataset, Priors(beta_correlations=(correlation,)))
    (tmp_path / "data.json").write_text(stan.export_program_and_data(model)[1])
    sizes = {group.name: len(group.parameter_names) for group in model.parameter_groups}

    def run_stan(arguments):
        command_arguments = f"{arguments} data file=data.json output sig_figs=17".split()
        subprocess.run(
            [find_executable(model.build_stan_input().program), *command_arguments],
            timeout=TIMEOUT_SECONDS,
            cwd=tmp_path,
            check=True,
        )
        return pd.read_csv(tmp_path / "output.csv", comment="#").iloc[0]

    differences = []
    for _ in range(6):
        point = {
            "beta_raw": rng.normal(2, 3, sizes["beta"]).tolist(),
            "alpha_raw": rng.normal(0, 2, sizes.get("alpha", 0)).tolist(),
            "sigma": rng.uniform(0.2, 1.5, sizes["sigma"]).tolist(),
        }
        (tmp_path / "point.json").write_text(json.dumps(point))
        values = run_stan("sample num_samples=1 algorithm=fixed_param init=point.json")
        beta, sigma, alpha = (
            values.filter(like=f"{group}.").to_numpy() for group in ("beta", "sigma", "alpha")
        )
        expected = compute_reference_log_density(
            name, dataset, beta, sigma * dataset.mean_bill, alpha * dataset.mean_bill
        )
        differences.append(run_stan("log_prob constrained_params=point.json jacobian=0")["lp__"] - expected)
    assert np.ptp(differences) < 1e-6


LOCATION, SCALE = np.array([[0.3, 2.0, 40.0]]), np.array([[1.0, 1.5, 2.0]])


@pytest.mark.parametrize(
    ("bills", "expected"),
    [
        (non_normal.FoldedBills(LOCATION, SCALE), stats.foldnorm(LOCATION / SCALE, scale=SCALE)),
        (non_normal.StudentBills(LOCATION, SCALE, 5.0), stats.t(5, LOCATION, SCALE)),
    ],
)
def test_distributions_of_bills_match_scipy(bills, expected):
    values = np.array([0.1, 3.0, 37.0])
    rng = np.random.default_rng(0)
    np.testing.assert_allclose(bills.mean, expected.mean())
    np.testing.assert_allclose(bills.sd, expected.std())
    np.testing.assert_allclose(bills.log_density(values), expected.logpdf(values))
    np.testing.assert_allclose(bills.cdf(values), expected.cdf(values))
    ranks = np.ravel([expected.cdf(bills.sample(rng)) for _ in range(1000)])
    assert stats.kstest(ranks, "uniform").pvalue > 0.001


def test_too_many_homes_for_a_non_normal_likelihood_raise_an_error(simulated_dataset, monkeypatch):
    monkeypatch.setattr(non_normal, "MAX_HOME_COUNT", 1000)
    with pytest.raises(UserError, match="at most 1,000 homes"):
        MODELS["II-t"](simulated_dataset, Priors()).build_stan_input()
