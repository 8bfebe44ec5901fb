"""Model V's density against a dense implementation, against Stan, and by simulation."""

import numpy as np
import pytest
import scipy

from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.inference.hamiltonian.surrogate import fit_quadratic_surrogate
from recs_desktop.models.priors import Priors
from recs_desktop.models.seasonal import share_likelihood
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.seasonal_design import GLOBAL_COUNT
from recs_desktop.models.seasonal.share_likelihood import ShareLikelihood
from recs_desktop.models.seasonal.share_moments import ShareMoments
from recs_desktop.models.weather_response import weather_basis
from tests.models.seasonal.surveys import (
    FAST_SAMPLING,
    build_frames,
    compute_dense_moments,
    load_edge_case_survey,
    load_frames,
    load_mixed_survey,
    merge_minor_end_uses,
    simulate_bills_from_model,
)
from tests.models.stan_density import evaluate_stan_density


@pytest.fixture(scope="module")
def model():
    return ModelV(load_edge_case_survey().datasets[0], Priors())


@pytest.fixture(scope="module", params=["bills", "reads"])
def any_model(request, model):
    return model if request.param == "bills" else ModelV(load_mixed_survey().datasets[0], Priors())


def sample_prior_draws(model, draw_count, seed=0):
    return model.sample_prior(np.random.default_rng(seed), draw_count)


def build_small_model(home_count):
    return ModelV(merge_minor_end_uses(load_frames(*build_frames(home_count)).datasets[0]), Priors())


def test_the_density_is_students_t_of_the_bills_contrasts(any_model):
    model = any_model
    draws = sample_prior_draws(model, 3)
    home_indices = np.array([4, 9, 13, 21] if model.has_daily_parameters else [4, 5, 9, 30])

    def compute_dense_density(single_draw, home):
        shares, mean, covariance, base_load = compute_dense_moments(model, single_draw, home)
        contrasts = scipy.linalg.null_space(base_load[None]).T
        shape = contrasts @ covariance @ contrasts.T * 3 / 5
        return scipy.stats.multivariate_t(contrasts @ mean, shape, df=5).logpdf(contrasts @ shares)

    single_draws = [{name: values[[draw]] for name, values in draws.items()} for draw in range(3)]
    expected = np.array(
        [[compute_dense_density(single_draw, home) for home in home_indices] for single_draw in single_draws]
    )
    actual = model.compute_log_likelihood(draws, home_indices) - super(ModelV, model).compute_log_likelihood(
        draws, home_indices
    )
    np.testing.assert_allclose(actual - actual[0], expected - expected[0], atol=1e-6)


def test_a_home_with_only_a_total_adds_only_model_ivs_likelihood(model):
    draws = sample_prior_draws(model, 3)
    home_indices = np.array([0])
    assert home_indices[0] in model.home_indices
    annual = super(ModelV, model).compute_log_likelihood(draws, home_indices)
    np.testing.assert_array_equal(model.compute_log_likelihood(draws, home_indices), annual)


def test_the_expected_shares_are_those_of_simulated_homes():
    rng = np.random.default_rng(0)
    means = np.array([0.3, 0.2, 0.5])
    cvs = np.array([0.2, 0.15, 0.1])
    uses = means * rng.lognormal(-(cvs**2) / 2, cvs, (400_000, 3))
    totals = uses.sum(axis=1) * rng.lognormal(-0.005, 0.1, len(uses))
    shares = (uses[:, :2] / uses.sum(axis=1, keepdims=True))[abs(totals - 1.15) < 0.01]
    heating, cooling, other = (means * cvs / 1.15) ** 2
    sums = np.r_[
        np.r_[1, means[:2], 0, 0, 0] / 1.15, heating + cooling + other, heating, cooling, heating, 0, cooling
    ]
    global_coefficients = np.r_[np.zeros(10), 0.1**2][:, None, None]
    actual = ShareMoments(sums[:, None, None], global_coefficients, np.ones((2, 1)), np.ones(1))
    np.testing.assert_allclose(actual.mean.ravel(), shares.mean(axis=0), atol=0.002)
    np.testing.assert_allclose(actual.covariance[..., 0, 0], np.cov(shares.T), rtol=0.12)


def test_gradient_and_curvature_are_the_densitys(any_model):
    model = any_model
    likelihood = ShareLikelihood(model.seasonal_data, model.home_indices, np.float64)
    draws = sample_prior_draws(model, 2)
    rng = np.random.default_rng(1)
    coefficients, backpropagate = likelihood.compute_coefficients(draws)
    for name, gradient in backpropagate(likelihood.compute_value_and_gradient(coefficients)[1]).items():
        step = 1e-6 * rng.standard_normal(gradient.shape)
        up, down = (
            likelihood.compute_coefficients({**draws, name: draws[name] + offset})[0]
            for offset in (step, -step)
        )
        change = (likelihood.compute_value(up) - likelihood.compute_value(down)) / 2
        np.testing.assert_allclose(change, (gradient * step).sum(axis=1), rtol=1e-4, atol=1e-11, err_msg=name)
    step = 1e-4 * (coefficients[1] - coefficients[0])
    up, down = likelihood.compute_value_and_gradient(coefficients[0] + np.array([step, -step]))[1]
    change = likelihood.compute_information(coefficients[0]) @ step
    np.testing.assert_allclose(change, (down - up) / 2, atol=0.01 * abs(change).max())
    float32_values = ShareLikelihood(model.seasonal_data, model.home_indices).compute_value(coefficients)
    np.testing.assert_allclose(float32_values, likelihood.compute_value(coefficients), atol=0.02)


def test_the_surrogate_keeps_the_curvature_of_the_global_coefficients():
    target = build_small_model(60).build_target()
    likelihood = target.terms[-1]
    center = likelihood.compute_coefficients(target.constrain_points(target.initial_point[None]))[0]
    curvatures = abs(np.diag(likelihood.compute_information(center[0])))[:GLOBAL_COUNT]
    clipped = np.diag(fit_quadratic_surrogate(likelihood, center).information)[:GLOBAL_COUNT]
    assert clipped.max() < 10 * curvatures.max()


def test_the_interpolated_basis_matches_degree_day_shares(model):
    weather, (first, last) = model.dataset.weather, model.seasonal_data.year_boundaries
    home_indices = np.arange(20)[:, None]
    edges = np.linspace(first, last, 13).astype(int)
    daily = 2 * np.logaddexp(0, (61.5 - weather.temperatures) / 2)
    expected = weather.sum_over_periods(
        daily, home_indices, edges[:-1], edges[1:]
    ) / weather.sum_over_periods(daily, home_indices, first, last)
    knots = model.seasonal_data.basis.sum_between(home_indices, edges[:-1], edges[1:])[
        ..., weather_basis.HEATING
    ]
    np.testing.assert_allclose(
        knots @ weather_basis.compute_knot_weights(np.array([3.5]))[0, 0], expected, atol=0.004
    )


def test_a_large_surveys_share_likelihood_is_tempered(model, monkeypatch):
    monkeypatch.setattr(share_likelihood, "MAX_EFFECTIVE_BILL_COUNT", 130)
    monkeypatch.setattr(share_likelihood, "MAX_SAMPLED_BILL_COUNT", 520)
    large = ModelV(model.dataset, Priors())
    draws = sample_prior_draws(model, 3)
    assert "counts there as 0.25 of a bill" in large.notes[0]
    assert not model.select_homes(model.home_indices[:9]).notes
    annual = super(ModelV, large).compute_log_likelihood(draws, large.home_indices)
    by_home = (large.compute_log_likelihood(draws, large.home_indices) - annual).sum(axis=1)
    likelihood = large.build_terms()[-1]
    assert np.ptp(by_home - likelihood.compute_value(likelihood.compute_coefficients(draws)[0])) < 0.01


def test_stans_density_is_the_numpy_one(stan, any_model, tmp_path, monkeypatch):
    model = any_model
    monkeypatch.setattr(share_likelihood, "MAX_EFFECTIVE_BILL_COUNT", 150)
    target = model.build_target()
    points = target.initial_point + 0.5 * np.random.default_rng(0).standard_normal(
        (4, len(target.initial_point))
    )
    evaluation = target.evaluate_prior(points)
    expected = evaluation.log_prior + target.compute_value(evaluation.coefficients)
    actual = evaluate_stan_density("seasonal", model, points, tmp_path)["lp__"]
    assert np.ptp(expected) > 10
    assert np.ptp(actual - expected) < 0.02


def test_stans_posterior_is_the_built_in_one(stan):
    model = build_small_model(12)
    builtin_fit = fit_model(model, SamplingSettings(draws=500))
    stan_fit = fit_model(model, SamplingSettings("stan", chains=2, draws=250))
    for name in ("beta", "balance_point", "balance_spread", "warmth", "bill_noise", "persistence"):
        sds = builtin_fit.pooled_draws[name].std(axis=0)
        assert (
            abs(builtin_fit.pooled_draws[name].mean(axis=0) - stan_fit.pooled_draws[name].mean(axis=0))
            < 0.25 * sds
        ).all(), name
        np.testing.assert_allclose(stan_fit.pooled_draws[name].std(axis=0), sds, rtol=0.25, err_msg=name)


def test_true_values_rank_uniformly_among_the_draws():
    """Simulation-based calibration, over the parameters that the bills inform."""
    model = build_small_model(25)
    rng = np.random.default_rng(3)
    ranks = []
    while len(ranks) < 16:
        truth = model.sample_prior(rng, 1)
        totals = model.build_bill_distribution(truth, model.home_indices).sample(rng)[0]
        # Selecting surveys by their data does not change their posteriors.
        if totals.min() < 1:
            continue
        draws = fit_model(
            ModelV(simulate_bills_from_model(model, truth, totals, rng), Priors()), FAST_SAMPLING
        ).pooled_draws
        names = ("beta", "balance_point", "shape_spread", "bill_noise", "persistence")
        ranks.append(np.concatenate([(draws[name] < truth[name]).mean(axis=0) for name in names]))
        assert draws["bill_noise"].std() < 0.2 * truth["bill_noise"] + 0.01
    assert scipy.stats.kstest(np.ravel(ranks), "uniform").pvalue > 0.01
    assert (abs(np.mean(ranks, axis=0) - 0.5) < 0.25).all()
    assert 0.83 < np.mean(abs(np.array(ranks) - 0.5) < 0.45) < 0.96
