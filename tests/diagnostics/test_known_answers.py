"""Diagnostics against closed forms, least squares and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from recs_desktop.diagnostics import common
from recs_desktop.diagnostics.comparison import loo
from recs_desktop.diagnostics.comparison.kfold import assign_folds, cross_validate
from recs_desktop.diagnostics.comparison.likelihood import build_beta_likelihood
from recs_desktop.diagnostics.comparison.likelihood_ratio import compare_with_fixed_beta
from recs_desktop.diagnostics.comparison.loo import compute_loo
from recs_desktop.diagnostics.predictive.metrics import compute_accuracy, compute_cwc
from recs_desktop.diagnostics.residuals.quantile_residuals import compute_quantile_residuals
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import Fit, SamplingSettings
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import MODELS
from tests.diagnostics.surveys import CONVERGED_SAMPLING, fit_to_convergence, get_fit, simulate_clean_frame
from tests.studies import build_result_table, build_test_datasets, fit_study, simulate_small_frame

KEYS = [f"x{k}" for k in range(1, 7)]


def build_priors(**by_end_use):
    return {"Electricity": Priors(end_uses=by_end_use)}


@pytest.fixture(scope="module")
def frame():
    return simulate_clean_frame(3, homes=300, cells=3, beta=[1.3, 1, 0.7, 1, 1, 1])


@pytest.fixture(scope="module")
def diffuse_run(frame):
    """With priors so wide that Model I is least squares."""
    wide = build_priors(**{key: {"sd": 50.0} for key in KEYS})
    return fit_study(frame, ("I", "II", "III"), SamplingSettings(), priors=wide)


def compute_ols_residuals(frame, free_keys=KEYS, fixed_beta=1.0):
    """Return the residuals, with the β outside `free_keys` fixed at `fixed_beta`."""
    target = frame["y"] - fixed_beta * frame[[key for key in KEYS if key not in free_keys]].sum(axis=1)
    return (target - frame[free_keys] @ np.linalg.lstsq(frame[free_keys], target)[0]).to_numpy()


def compute_deviance(frame, *arguments):
    return len(frame) * np.log((compute_ols_residuals(frame, *arguments) ** 2).sum())


def compute_leverage(frame):
    return (np.linalg.qr(frame[KEYS].to_numpy())[0] ** 2).sum(axis=1)


def compute_held_out_score(fit, excluded_homes):
    model = fit.model
    reduced_model = type(model)(model.dataset, model.priors, np.setdiff1d(model.home_indices, excluded_homes))
    draws = fit_model(reduced_model, SamplingSettings(chains=16, draws=200, warmup=40, seed=7)).pooled_draws
    distribution = model.build_bill_distribution(draws, excluded_homes)
    log_densities = distribution.log_density(model.dataset.annual_bills[excluded_homes])
    return np.log(np.exp(log_densities).mean(axis=0))


def test_sensitivity_of_the_bill_is_the_linear_models(frame):
    sds = np.array([0.25, 0.5, 0.1, 0.25, 0.6, 0.1])
    run = fit_study(
        frame, ("I",), priors=build_priors(**{key: {"sd": sd} for key, sd in zip(KEYS, sds, strict=True)})
    )
    variances = (frame["NWEIGHT"] @ frame[KEYS] * sds) ** 2
    actual = build_result_table(run, "sensitivity").data.set_index("end_use")["share"]
    assert_allclose(actual[KEYS], variances / variances.sum(), atol=0.02)
    assert actual.index[0] == "x2"


def test_sensitivity_of_ratio_totals_is_the_delta_methods():
    frame = simulate_clean_frame(homes=2000)
    run = fit_study(frame, priors=build_priors(**{key: {"sd": 0.03} for key in KEYS}))
    shares = frame[KEYS].div(frame[KEYS].sum(axis=1), axis=0).to_numpy()
    totals = shares * (frame["y"] * frame["NWEIGHT"]).to_numpy()[:, None]
    jacobian = np.diag(totals.sum(axis=0)) - totals.T @ shares
    expected = jacobian**2 / (jacobian**2).sum(axis=1, keepdims=True)
    assert_allclose(build_result_table(run, "sensitivity_totals").data[KEYS], expected, atol=0.05)


@pytest.mark.parametrize("model", ["I", "II"])
def test_loo_matches_refitting_without_each_home(model):
    fit = get_fit(fit_study(simulate_clean_frame(1, homes=50, cells=1), (model,), SamplingSettings()), model)
    exact = np.concatenate([compute_held_out_score(fit, np.array([home])) for home in fit.model.home_indices])
    actual = compute_loo(fit)
    assert_allclose(actual.elpd, exact, atol=0.2)
    assert actual.elpd.sum() == pytest.approx(exact.sum(), abs=0.6)
    assert actual.in_sample_lpd.sum() > exact.sum() + 4


def test_a_home_with_a_high_k_is_refitted(frame):
    with_outlier = frame.assign(y=frame["y"] + 12_000 * (frame.index == 7))
    run = fit_to_convergence(with_outlier)
    actual = compute_loo(get_fit(run))
    assert actual.pareto_k[7] > 0.7 and 7 in actual.refit_indices and not actual.is_unreliable.any()
    assert actual.elpd[7] < actual.in_sample_lpd[7] - 50
    assert build_result_table(run, "pareto_k").data["refitted"][0] == len(actual.refit_indices)


def test_homes_outside_a_subsample_count_as_held_out(frame):
    dataset = build_test_datasets(frame)[0]
    actual = compute_loo(fit_model(MODELS["I"](dataset, Priors(), np.arange(200)), CONVERGED_SAMPLING))
    assert (actual.elpd[200:] == actual.in_sample_lpd[200:]).all()
    assert (actual.elpd[:200] < actual.in_sample_lpd[:200]).all()


def test_a_sample_of_homes_is_labelled_and_scaled_up(monkeypatch):
    unsampled = build_result_table(fit_to_convergence(simulate_clean_frame()), "comparison").data.iloc[0]
    monkeypatch.setattr(common, "MAX_CHECKED_HOMES", 500)
    monkeypatch.setattr(loo, "MAX_LOG_LIKELIHOOD_VALUES", 500_000)
    run = fit_to_convergence(simulate_clean_frame())
    sampled = build_result_table(run, "comparison")
    assert sampled.data["elpd_loo"][0] == pytest.approx(
        unsampled["elpd_loo"], abs=2.5 * sampled.data["se"][0]
    )
    assert any("500 of the 1,500 homes" in note for note in sampled.notes)
    assert build_result_table(run, "pareto_k").data["draws"][0] == 1000


def test_each_fold_is_predicted_without_it(diffuse_run):
    fit = get_fit(diffuse_run)
    folds = assign_folds(fit.model.dataset)
    elpd, _ = cross_validate(fit)
    assert set(np.bincount(folds)) == {30}
    assert_allclose(elpd[folds == 4], compute_held_out_score(fit, np.flatnonzero(folds == 4)), atol=0.08)
    assert elpd.sum() < compute_loo(fit).in_sample_lpd.sum() - 5


def test_residuals_leverage_and_cooks_distance_are_least_squares(frame, diffuse_run):
    actual = build_result_table(diffuse_run, "leverage", model="I").data.sort_values("row")
    errors = compute_ols_residuals(frame)
    leverage = compute_leverage(frame)
    variance = (errors**2).sum() / (len(frame) - 6)
    assert_allclose(actual["leverage"], leverage, rtol=0.15)
    assert_allclose(actual["standard"], errors / np.sqrt(variance), atol=0.15)
    cooks = errors**2 / (6 * variance) * leverage / (1 - leverage) ** 2
    assert_allclose(actual["cooks_distance"], cooks, rtol=0.25, atol=1e-3)


def test_a_residual_keeps_its_size_far_in_the_tail(frame):
    model = MODELS["I"](build_test_datasets(frame)[0], Priors())
    draws = {"beta": np.ones((1, 6)), "sigma": np.full((1, 1), 50.0)}
    homes = np.arange(len(frame))
    expected = (frame["y"] - frame[KEYS].sum(axis=1)) / 50
    assert expected.max() > 30
    assert_allclose(compute_quantile_residuals(model, draws, homes), expected, atol=0.01)


def test_fit_measures_are_least_squares_in_sample_and_press_held_out(frame, diffuse_run):
    actual = build_result_table(diffuse_run, "fit_measures").data.query("model == 'I'").set_index("homes")
    errors = compute_ols_residuals(frame)
    bills = frame["y"]
    press_residuals = errors / (1 - compute_leverage(frame))
    for homes, residuals, parameter_count in (("In sample", errors, 6), ("Held out", press_residuals, 0)):
        assert actual["cv_rmse"][homes] == pytest.approx(
            np.sqrt((residuals**2).sum() / (len(frame) - parameter_count)) / bills.mean(), rel=0.004
        )
        assert 1 - actual["r2"][homes] == pytest.approx((residuals**2).mean() / bills.var(ddof=0), rel=0.008)
    widths = (
        2 * stats.t.ppf(0.975, len(frame) - 6) * errors.std(ddof=6) * np.sqrt(1 + compute_leverage(frame))
    )
    assert_allclose(actual["width"], widths.mean() / bills.mean(), rtol=0.02)
    assert actual["coverage_95"]["In sample"] == pytest.approx(
        (np.abs(errors) < widths / 2).mean(), abs=0.007
    )


def test_accuracy_by_hand():
    actual = compute_accuracy(np.array([10.0, 20.0, 30.0]), np.array([10.0, 17.0, 30.0]))
    assert actual == pytest.approx({"r2": 1 - 9 / 200, "cv_rmse": np.sqrt(3) / 20, "nmbe": 0.05})


def test_cwc_penalises_only_a_real_shortfall():
    assert compute_cwc(0.5, 0.949, 5000) == compute_cwc(0.5, 0.99, 5000) == 0.5
    assert compute_cwc(0.5, 0.9, 5000) == pytest.approx(0.5 * (1 + np.exp(2.5)))


def test_durbin_watson_follows_the_selected_column(frame):
    visit = np.random.default_rng(0).permutation(len(frame))
    drifting = frame.assign(visit=visit, y=frame["y"] + 700 * np.sin(visit / 10))
    run = fit_to_convergence(drifting, ("I",))
    errors = compute_ols_residuals(drifting)[visit.argsort()]
    along = build_result_table(run, "residual_order", along="column:visit")
    assert float(along.notes[0].split()[2].rstrip(";")) == pytest.approx(
        (np.diff(errors) ** 2).sum() / (errors**2).sum(), abs=0.03
    )
    assert along.data["autocorrelation"][0] > 0.4
    assert build_result_table(run, "residual_order").data["autocorrelation"][0] < 0.15


def test_divergence_is_that_of_two_normals(frame):
    actual = build_result_table(fit_study(frame, ("I",), SamplingSettings()), "learning").data
    sd = np.where(actual["end_use"] == "x6", 1.0, 0.25)
    expected = np.log(sd / actual["sd"]) + (actual["sd"] ** 2 + (actual["mean"] - 1) ** 2) / (2 * sd**2) - 0.5
    assert_allclose(actual["divergence"], expected, atol=0.04)
    assert_allclose(actual["narrowing"], 1 - actual["sd"] / sd, atol=0.01)


def test_an_absent_end_use_has_no_contraction_even_where_its_prior_is_truncated(frame):
    run = fit_study(
        frame.assign(x4=0.0), sampling=SamplingSettings(), priors=build_priors(x4={"mean": 0.2, "sd": 1.0})
    )
    actual = build_result_table(run, "learning").data.set_index("end_use").loc["x4"]
    assert actual["divergence"] < 0.03 and abs(actual["narrowing"]) < 0.05
    assert (
        build_result_table(run, "power_scaling").data.set_index("end_use")["finding"]["x4"] == "Cannot move"
    )
    assert "do not bound" in build_result_table(run, "profile", end_use="x4").notes[0]


def test_power_scaling_predicts_a_refit_with_a_stronger_prior(frame):
    def build_scaling_table(sd):
        run = fit_study(frame, sampling=SamplingSettings(), priors=build_priors(x3={"sd": sd}))
        return build_result_table(run, "power_scaling").data.set_index("end_use")

    before = build_scaling_table(0.012)
    after = build_scaling_table(0.012 / np.sqrt(1.25))
    change = after["total"]["x3"] / before["total"]["x3"] - 1
    assert before["shift"]["x3"] * np.log2(1.25) == pytest.approx(change, rel=0.2)
    assert build_scaling_table(0.002)["finding"]["x3"] == "Rests on the prior"
    assert set(build_scaling_table(0.25)["finding"]) == {"Rests on the data"}


def test_profile_and_ratio_tests_are_least_squares(frame, diffuse_run):
    full = compute_deviance(frame)
    curve = build_result_table(diffuse_run, "profile", model="I", end_use="x1").data
    assert_allclose(
        curve["fall"], [compute_deviance(frame, KEYS[1:], beta) - full for beta in curve["beta"]], atol=1e-4
    )
    tests = build_result_table(diffuse_run, "likelihood_ratio", model="I").data.iloc[2:]
    expected = [
        compute_deviance(frame, []),
        *(compute_deviance(frame, [k for k in KEYS if k != key]) for key in KEYS),
    ]
    assert_allclose(tests["statistic"], np.array(expected) - full, atol=1e-4)
    assert list(tests["freedom"]) == [6, 1, 1, 1, 1, 1, 1]
    assert_allclose(tests["p"], stats.chi2.sf(tests["statistic"], tests["freedom"]))


def test_nested_models_match_a_general_optimiser(frame, diffuse_run):
    cell = frame["TYPEHUQ"].to_numpy() - 1
    x = frame[KEYS].to_numpy() / 1000
    y = frame["y"].to_numpy() / 1000

    def maximize(has_cell_sigmas, has_intercepts):
        def compute_loss(p):
            return -stats.norm.logpdf(
                y, x @ p[:6] + has_intercepts * p[6:9][cell], np.exp(p[9:][cell * has_cell_sigmas])
            ).sum()

        return -optimize.minimize(compute_loss, np.r_[np.ones(6), np.zeros(6)]).fun

    maxima = {"Model I": maximize(0, 0), "Model II": maximize(1, 0), "Model III": maximize(1, 1)}
    tests = build_result_table(diffuse_run, "likelihood_ratio", model="II").data.head(2)
    assert [*tests["larger"], *tests["freedom"]] == ["Model II", "Model III", 2, 3]
    assert_allclose(
        tests["statistic"], 2 * (tests["larger"].map(maxima) - tests["nested"].map(maxima)), atol=1e-3
    )


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_stepwise_frees_the_two_biased_end_uses(frame, diffuse_run, direction):
    actual = build_result_table(diffuse_run, "stepwise", model="I", direction=direction)
    labels = get_fit(diffuse_run).model.dataset.fuel.labels
    assert actual.notes[0] == f"BIC frees the β of {labels[0]} and {labels[2]}."
    expected = compute_deviance(frame, []) - compute_deviance(frame, ["x1", "x3"]) - 2 * np.log(len(frame))
    assert actual.data.set_index("free")["bic"][0] == pytest.approx(expected, abs=1e-4)


def test_a_likelihood_with_no_summaries_is_maximised_like_a_general_optimiser():
    frame = simulate_small_frame(300)
    model = MODELS["IV"](build_test_datasets(frame.assign(x3=0.0))[0], Priors())
    draws = {name: values[None] for name, values in model.sample_prior(np.random.default_rng(0), 400).items()}
    fit = Fit(model, CONVERGED_SAMPLING, draws, 0.0)
    means = common.compute_posterior_means(fit)
    bills = model.dataset.annual_bills[model.home_indices]

    def maximize(fixed_indices):
        def compute_loss(beta):
            distribution = model.build_bill_distribution({**means, "beta": beta[None]}, model.home_indices)
            return -distribution.log_density(bills).sum()

        bounds = [(1, 1) if k in fixed_indices else (1e-6, None) for k in range(5)]
        return -optimize.minimize(compute_loss, np.ones(5), bounds=bounds).fun

    for fixed_indices, degrees_of_freedom in (([0], 1), ([4], 1), ([2], 0), ([0, 1, 2], 2)):
        actual = compare_with_fixed_beta(build_beta_likelihood(fit), np.isin(range(5), fixed_indices))
        assert actual.statistic == pytest.approx(2 * (maximize([]) - maximize(fixed_indices)), abs=0.05)
        assert actual.degrees_of_freedom == degrees_of_freedom


def test_proportional_end_uses_have_a_flat_profile_and_one_degree_of_freedom(frame):
    run = fit_to_convergence(frame.assign(x5=frame["x4"], y=frame["y"] + frame["x4"] - frame["x5"]), ("I",))
    assert build_result_table(run, "profile", end_use="x4").data["fall"].max() < 1e-3
    assert list(build_result_table(run, "likelihood_ratio").data["freedom"]) == [5, 1, 1, 1, 0, 0, 1]
