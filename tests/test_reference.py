"""The paper's models against answers from other software, and from plain arithmetic."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import recs_desktop as recs
from recs_desktop.core.files import get_resource_path
from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.inference.fit import SamplingSettings
from tests.studies import build_result_table, fit_study, simulate_small_frame


@pytest.fixture(scope="module", params=["simulated", "real"])
def mountain(request):
    """The Mountain homes of RECS 2015, and a simulated equivalent that needs no real data."""
    if request.param == "simulated":
        return simulate_small_frame(home_count=470, end_use_count=8)
    return pd.read_csv(request.getfixturevalue("shared") / "data" / "recs2015_mountain_study.csv.gz")


def estimate_by_importance_sampling(frame, name):
    """Posterior means and sds of β, σ and the totals, from docs/method.md's formulas and none of our code."""
    x = frame[["x1", "x2", "x3"]].to_numpy()
    y = frame["y"].to_numpy()
    weights = frame["NWEIGHT"].to_numpy()
    cell = frame["DIVISION"].to_numpy() - 1 if name == "II" else np.zeros(len(y), dtype=int)
    s = pd.Series(y - x.sum(axis=1)).groupby(cell).std().to_numpy()
    sigma_prior = (
        stats.norm(s, s) if name == "II" else stats.gamma(1, scale=np.average(y, weights=weights) / 10.72)
    )

    def compute_log_posterior(points):
        beta = points[:, :3]
        sigma = s * np.exp(points[:, 3:])
        value = stats.norm.logpdf(y, beta @ x.T, sigma[:, cell]).sum(axis=1)
        value += stats.norm.logpdf(beta, 1, [0.25, 0.25, 1]).sum(axis=1)
        value += (sigma_prior.logpdf(sigma) + np.log(sigma)).sum(axis=1)
        return np.where((name == "II") & (beta.min(axis=1) < 0), -np.inf, value)

    mean = optimize.minimize(
        lambda point: -compute_log_posterior(point[None])[0], [1, 1, 1, *0 * s], method="Powell"
    ).x
    covariance = 0.01 * np.eye(len(mean))
    for draw_count in (5000, 5000, 40_000):
        proposal = stats.multivariate_t(mean, covariance, df=6, seed=0)
        points = proposal.rvs(draw_count)
        ratios = special.softmax(compute_log_posterior(points) - proposal.logpdf(points))
        mean = ratios @ points
        covariance = np.cov(points.T, aweights=ratios)
    assert 1 / (ratios**2).sum() > 10_000
    beta = points[:, :3]
    values = np.hstack([beta, s * np.exp(points[:, 3:]), beta * ((weights * y / (beta @ x.T)) @ x)])
    mean = ratios @ values
    return mean, np.sqrt(ratios @ (values - mean) ** 2)


@pytest.mark.parametrize("engine", ["builtin", "stan"])
@pytest.mark.parametrize("name", ["I", "II"])
def test_posterior_and_totals_match_importance_sampling_on_simulated_homes(request, name, engine):
    if engine == "stan":
        request.getfixturevalue("stan")
    frame = simulate_small_frame(home_count=120, end_use_count=3).drop(columns="TYPEHUQ")
    run = recs.fit(frame, models=[name], engine=engine)
    parameters = run.table("parameters")
    national = run.table("national").query("method == @name")
    mean, sd = estimate_by_importance_sampling(frame, name)
    assert (np.abs([*parameters["mean"], *national["estimate"]] - mean) <= 0.1 * sd).all()
    np.testing.assert_allclose([*parameters["sd"], *national["se_calibration"]], sd, rtol=0.1)


@pytest.mark.parametrize("name", ["recs2015_mountain_study", "recs2009_study"])
def test_posterior_and_totals_match_the_reference(shared, name):
    frame = pd.read_csv(shared / "data" / f"{name}.csv.gz")
    run = fit_study(frame, ("I", "II"), SamplingSettings())
    parameters = build_result_table(run, "parameters").data
    national = build_result_table(run, "national").data
    actual = pd.concat(
        [
            parameters.set_index(["model", "parameter"])["mean"],
            national.set_index(["method", "total[" + national["end_use"] + "]"])["estimate"],
        ]
    )
    reference = pd.read_csv(shared / "reference" / f"{name}_posterior.csv", index_col=[0, 1])
    assert len(parameters) == (~reference.index.get_level_values(1).str.startswith("total")).sum()
    differences = (actual.reindex(reference.index) - reference["mean"]).abs()
    assert (differences <= 0.1 * reference["sd"]).all()

    assert (np.diff(national[["lower_95", "lower_50", "upper_50", "upper_95"]]) >= 0).all()
    assert (np.diff(parameters[["q2.5", "q25", "q50", "q75", "q97.5"]]) > 0).all()
    for fit in run.calibrations["Electricity"].fits.values():
        np.testing.assert_allclose(
            compute_allocation(fit, "ratio").home_values.sum(axis=1), frame["y"], rtol=1e-9
        )


@pytest.mark.parametrize("seed", range(3))
def test_cells_of_one_or_two_homes_move_no_total(mountain, seed):
    moved = mountain.copy()
    differences = (moved["y"] - moved.filter(regex=r"^x\d").sum(axis=1)).sort_values()
    rng = np.random.default_rng(seed)
    # Two homes with almost the same residual are the worst case for a cell's prior on σ.
    pair_index = rng.integers(len(differences) - 1)
    moved.loc[rng.choice(len(moved), 5, replace=False), "DIVISION"] = [101, 102, 103, 104, 104]
    moved.loc[differences.index[[pair_index, pair_index + 1]], ["TYPEHUQ", "DIVISION"]] = [2, 105]
    before, after = (
        build_result_table(fit_study(frame, sampling=SamplingSettings()), "national").data.query(
            "method == 'II'"
        )
        for frame in (mountain, moved)
    )
    assert ((after["estimate"] - before["estimate"]).abs() <= before["se_calibration"]).all()


@pytest.mark.parametrize("factor", [1000, 3412.14, 0.003412])
def test_the_unit_does_not_change_beta(mountain, factor):
    converted = mountain.copy()
    energy = converted.filter(regex=r"^(y|x\d+|official_x\d+)$").columns
    converted[energy] *= factor
    one, other = (
        fit_study(frame, ("I", "II", "III")).calibrations["Electricity"] for frame in (mountain, converted)
    )
    for name, fit in one.fits.items():
        np.testing.assert_allclose(other.fits[name].draws["beta"], fit.draws["beta"], atol=1e-6)
        np.testing.assert_allclose(other.fits[name].draws["sigma"], fit.draws["sigma"] * factor, rtol=1e-6)


def test_the_manuals_table_for_recs_2015_is_what_the_product_gives(shared):
    run = recs.fit(shared / "data" / "recs2015_public_v4.csv.gz", models=["I", "II"])
    totals = run.table("national").set_index(["label", "method"])["estimate"] / 1e9
    page = (get_resource_path("docs") / "recs-2015-study.md").read_text("utf-8")
    rows = re.findall(r"^\| ([\w ]+) \| \d+ \(.*\) \| \d+ \| \d+ \| (.*) \|$", page, re.MULTILINE)
    assert len(rows) == 6
    for label, cells in rows:
        actual = [totals[label, method] for method in ("engineering", "prorated", "I", "II")]
        assert actual == pytest.approx([float(cell) for cell in cells.split("|")], abs=1.5), label
