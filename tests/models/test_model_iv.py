from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import logit

from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.estimation.reconciler import compute_home_sds
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.measurement_error import annual_likelihood, revision_1
from recs_desktop.models.measurement_error.confounding import build_confounding_design
from recs_desktop.models.measurement_error.distributions import GammaBills, MixtureBills
from recs_desktop.models.measurement_error.home_size import estimate_home_sizes
from recs_desktop.models.measurement_error.mixture_density import OUTLIER_LOG_SD
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.measurement_error.parameters import RELIABILITY
from recs_desktop.models.measurement_error.revision_1 import ModelIVRevision1
from recs_desktop.models.prior_distributions import TransformedNormal
from recs_desktop.models.priors import BETA_MEAN, BETA_SD, Priors
from recs_desktop.reporting import registry
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.specification import Specification
from tests.benchmarks.truth import build_unvalidated_dataset
from tests.benchmarks.truth_scenarios import get_numbered_columns
from tests.models.stan_density import evaluate_stan_density
from tests.studies import run_unchecked_study

needs_stan = pytest.mark.usefixtures("stan")
SHORT_SAMPLING = SamplingSettings(chains=2, draws=300)


def replace_columns(source, **changes):
    return replace(source, frame=source.frame.assign(**changes))


def simulate_small_survey(homes=200, end_uses=6, **options):
    return simulate_survey(
        homes, seed=5, end_use_count=end_uses, division_count=2, replicate_count=0, **options
    )


def sample_prior_draws(model, sample_count=4):
    return model.sample_prior(np.random.default_rng(0), sample_count)


def test_gamma_bills_match_scipy():
    bills = GammaBills(np.array([[900.0, 12_000.0]]), np.array([[0.7, 14.0]]))
    exact, points = stats.gamma(bills.shape, scale=bills.mean / bills.shape), np.array([30.0, 15_000.0])
    np.testing.assert_allclose(bills.log_density(points), exact.logpdf(points))
    np.testing.assert_allclose(bills.cdf(points), exact.cdf(points))
    np.testing.assert_allclose(bills.sd, exact.std())
    many = GammaBills(np.repeat(bills.mean, 4000, axis=0), np.repeat(bills.shape, 4000, axis=0))
    assert stats.kstest(exact.cdf(many.sample(np.random.default_rng(0))).ravel(), "uniform").pvalue > 0.01


def test_a_linked_prior_samples_and_scores_as_scipys():
    mean, covariance = np.array([1.0, -0.5]), np.array([[1.0, 0.6], [0.6, 0.8]])
    prior = TransformedNormal(mean, covariance, "logit")
    values = prior.sample(np.random.default_rng(0), 20_000)
    np.testing.assert_allclose(np.cov(logit(values).T), covariance, atol=0.03)
    exact = stats.multivariate_normal(mean, covariance).logpdf(logit(values))
    assert np.ptp(prior.compute_log_kernel(values) - exact + np.log(values * (1 - values)).sum(axis=1)) < 1e-8


def test_mixed_bills_match_scipy():
    inlier = GammaBills(np.array([[900.0, 12_000.0]]), np.array([[0.7, 14.0]]))
    bills, points = (
        MixtureBills(inlier, np.array([[0.3, 0.1]]), np.array([2000.0, 8000.0])),
        np.array([30.0, 5e4]),
    )
    parts = (
        stats.gamma(inlier.shape, scale=inlier.mean / inlier.shape),
        stats.lognorm(OUTLIER_LOG_SD, 0, bills.outlier_median),
    )

    def compute_mixture(statistic):
        return (1 - bills.outlier_probability) * statistic(parts[0]) + bills.outlier_probability * statistic(
            parts[1]
        )

    np.testing.assert_allclose(
        bills.log_density(points), np.log(compute_mixture(lambda part: part.pdf(points)))
    )
    np.testing.assert_allclose(bills.cdf(points), compute_mixture(lambda part: part.cdf(points)))
    np.testing.assert_allclose(bills.mean, compute_mixture(lambda part: part.mean()))
    np.testing.assert_allclose(
        bills.sd**2 + bills.mean**2, compute_mixture(lambda part: part.var() + part.mean() ** 2)
    )
    many = replace(
        bills, inlier=GammaBills(*(np.repeat(item, 4000, axis=0) for item in vars(inlier).values()))
    )
    assert stats.kstest(bills.cdf(many.sample(np.random.default_rng(0))).ravel(), "uniform").pvalue > 0.01


def build_edge_case_model(case):
    """Return a model with an absent end use, unusual priors, held-out homes, and outlier bills."""
    source = simulate_small_survey()
    frame, first = source.frame, np.arange(200) < 25
    changes = {"x2": 0.0, "y": frame["y"] * np.where(np.arange(200) % 40 == 39, 12, 1)}
    if case == "one cell":
        changes |= {"TYPEHUQ": 1, "DIVISION": 1}
    elif case == "meters":
        changes |= {f"metered_x{k}": frame[f"true_x{k}"].where(first) for k in (1, 2, 4)}
    priors = Priors().replace_value(BETA_MEAN, -0.2, "x1").replace_value(RELIABILITY, 0.3, "x3")
    survey = build_unvalidated_dataset(replace_columns(source, **changes))
    return ModelIV(survey, priors, survey.fitted_homes[:150])


def compute_density_and_gradient(target, points):
    position = target.evaluate_prior(points)
    likelihood, gradient = target.compute_value_and_gradient(position.coefficients)
    return likelihood + position.log_prior, position.backpropagate(gradient)


def sample_points(target, sample_count):
    return target.initial_point + np.random.default_rng(1).normal(
        0, 0.5, (sample_count, len(target.initial_point))
    )


EDGE_CASES = pytest.mark.parametrize("case", ["meters", "one cell"])


@EDGE_CASES
def test_the_samplers_density_is_the_models(case):
    model = build_edge_case_model(case)
    target, differences = model.build_target(), []

    def constrain_and_flatten(points):
        return np.hstack(list(target.constrain_points(points).values()))

    for point in sample_points(target, 4)[:, None]:
        jacobian = (
            constrain_and_flatten(point + 1e-7 * np.eye(point.size)) - constrain_and_flatten(point)
        ) / 1e-7
        draws = target.constrain_points(point)
        exact = (
            model.compute_log_likelihood(draws, model.home_indices).sum() + model.compute_log_prior(draws)[0]
        )
        differences.append(
            compute_density_and_gradient(target, point)[0][0] - exact - np.linalg.slogdet(jacobian)[1]
        )
    assert np.ptp(differences) < 2e-3


@EDGE_CASES
def test_gradient_and_information_match_finite_differences(case):
    target = build_edge_case_model(case).build_target()
    point = sample_points(target, 1)
    above, below = (
        compute_density_and_gradient(target, point + step * np.eye(point.size))[0] for step in (0.01, -0.01)
    )
    np.testing.assert_allclose(
        compute_density_and_gradient(target, point)[1][0], (above - below) / 0.02, 0.005, 0.02
    )

    points = target.evaluate_prior(point).coefficients[0]
    direction = 0.001 * points * np.random.default_rng(0).standard_normal(len(points))
    gradients = target.compute_value_and_gradient(np.array([points - direction, points + direction]))[1]
    np.testing.assert_allclose(
        2 * target.compute_information(points) @ direction, gradients[0] - gradients[1], 0.02, 0.02
    )


def test_a_large_surveys_threads_give_the_same_likelihood(monkeypatch):
    target = build_edge_case_model("meters").build_target()
    points = target.evaluate_prior(sample_points(target, 3)).coefficients
    expected_values = (*target.compute_value_and_gradient(points), target.compute_information(points[0]))
    monkeypatch.setattr(annual_likelihood, "MAX_CACHED_VALUES", 0)
    monkeypatch.setattr(annual_likelihood, "THREADED_CHUNK_ELEMENTS", 500)
    for actual, expected in zip(
        (*target.compute_value_and_gradient(points), target.compute_information(points[0])),
        expected_values,
        strict=True,
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())


@needs_stan
@EDGE_CASES
def test_stans_density_is_the_numpy_one(tmp_path, case):
    model = build_edge_case_model(case)
    target = model.build_target()
    points = sample_points(target, 4)
    actual = evaluate_stan_density("noisy", model, points, tmp_path)
    assert np.ptp(actual["lp__"] - compute_density_and_gradient(target, points)[0]) < 2e-3
    for name, values in target.constrain_points(points).items():
        np.testing.assert_allclose(actual.filter(regex=rf"^{name}\."), values, atol=1e-9, err_msg=name)


def test_with_the_new_terms_at_0_it_is_revision_1():
    survey = build_unvalidated_dataset(simulate_small_survey())
    old, new, homes = ModelIVRevision1(survey, Priors()), ModelIV(survey, Priors()), survey.fitted_homes
    parameter_draws = sample_prior_draws(old)
    padded = {name: 0 * draws for name, draws in sample_prior_draws(new).items()} | parameter_draws
    values, bills = (
        old.compute_calibrated(parameter_draws, homes),
        old.build_bill_distribution(parameter_draws, homes),
    )
    np.testing.assert_allclose(values.sum(axis=-1), bills.mean)
    np.testing.assert_allclose(
        old.compute_error_variances(parameter_draws, homes, values).sum(axis=-1), bills.sd**2
    )
    np.testing.assert_array_equal(values[0] > 0, survey.estimates[homes] > 0)
    np.testing.assert_array_equal(new.compute_calibrated(padded, homes), values)
    np.testing.assert_allclose(new.build_bill_distribution(padded, homes).sd, bills.sd, rtol=0.02)


def test_confounding_effects_sum_to_zero_over_the_survey():
    survey = build_unvalidated_dataset(simulate_small_survey())
    actual, sizes = build_confounding_design(survey), estimate_home_sizes(survey)
    relative = sizes.compute_relative_estimates(survey.estimates, slice(None))
    features = np.column_stack([relative, relative > 0, np.ones(len(relative))])
    shifts = features @ np.vstack([actual.loadings, actual.dilution]).T
    assert shifts.std(axis=0).max() > 0.5
    np.testing.assert_allclose(np.average(shifts, 0, survey.design.weights * sizes.sizes), 0, atol=1e-12)


def test_replicates_of_an_end_use_have_its_own_noise():
    survey = build_unvalidated_dataset(simulate_small_survey())
    model, homes = ModelIV(survey, Priors()), np.flatnonzero(survey.estimates[:, 1])
    parameter_draws = {
        name: np.repeat(draws, 500, axis=0) for name, draws in sample_prior_draws(model, 1).items()
    }
    ratios = model.replicate_end_use(parameter_draws, homes, 1, np.random.default_rng(0))
    ratios /= model.compute_calibrated(parameter_draws, homes)[..., 1]
    assert ratios.mean() == pytest.approx(1, abs=0.02)
    assert ratios.std() == pytest.approx(
        np.hypot(parameter_draws["spread"][0, 1], parameter_draws["home_spread"][0, 0]), rel=0.03
    )


def test_sizes_follow_the_estimates_over_orders_of_magnitude_and_ignore_the_bills():
    source = simulate_small_survey(2000, 25, includes_truth=False)
    true = np.random.default_rng(0).lognormal(0, 2, 2000)
    source = replace_columns(
        source, **{f"x{k + 1}": x * true for k, x in enumerate(get_numbered_columns(source, "x").T)}
    )
    actual = estimate_home_sizes(build_unvalidated_dataset(source)).sizes
    assert np.polyfit(np.log(true), np.log(actual), 1)[0] == pytest.approx(1, abs=0.05)
    np.testing.assert_array_equal(
        actual, estimate_home_sizes(build_unvalidated_dataset(replace_columns(source, y=true))).sizes
    )


def test_the_unit_does_not_reach_stan():
    source = simulate_small_survey(includes_truth=False)
    in_btu = replace_columns(source, **(source.frame.filter(regex=r"^(y|x\d+)$") * 3412))
    first, second = (
        ModelIV(build_unvalidated_dataset(item), Priors()).build_stan_input().data
        for item in (source, in_btu)
    )
    # Eigenvectors are unique only up to sign, and up to rotation where eigenvalues are equal.
    for name in first.keys() - {"confounding_axes", "confounding_score", "confounding_score_coefficients"}:
        np.testing.assert_allclose(first[name], second[name], 1e-5, 1e-6, err_msg=name)


def test_only_revision_1_was_fitted_on_a_subsample(monkeypatch):
    survey = build_unvalidated_dataset(simulate_small_survey())
    monkeypatch.setattr(revision_1, "MAX_HOME_COUNT", 80)
    assert ModelIV(survey, Priors()).notes == () and len(ModelIV(survey, Priors()).home_indices) == 200
    model = ModelIVRevision1(survey, Priors())
    assert "subsample of 80 of 200" in model.notes[0]
    np.testing.assert_array_equal(
        model.home_indices, np.sort(np.random.default_rng(4).choice(200, 80, replace=False))
    )


def test_unfitted_homes_are_totalled_and_an_absent_end_use_keeps_its_prior():
    source = replace_columns(simulate_small_survey(includes_truth=False), x2=0.0)
    frame = source.frame.copy()
    frame.loc[2, "y"] = np.nan
    frame.loc[3, [f"x{k}" for k in range(1, 7)]] = 0.0
    survey = build_unvalidated_dataset(replace(source, frame=frame))
    priors = Priors().replace_value(BETA_MEAN, 2.0, "x2").replace_value(BETA_SD, 0.3, "x2")
    fit = fit_model(ModelIV(survey, priors), SamplingSettings(chains=2))
    absent = fit.pooled_draws["beta"][:, 1]
    assert (absent.mean(), absent.std()) == pytest.approx((2.0, 0.3), abs=0.03)
    assert np.median(fit.pooled_draws["reliability"][:, 1]) == pytest.approx(0.8, abs=0.02)
    actual = compute_allocation(fit, "minvar")
    np.testing.assert_allclose(actual.home_values[1:].sum(axis=1), survey.annual_bills[1:])
    assert actual.home_values[0].sum() > 0 and actual.home_values[1, -1] == pytest.approx(
        survey.annual_bills[1]
    )
    assert not actual.draws[..., 1].any()


def test_each_homes_stated_uncertainty_is_about_its_error_for_small_end_uses_too():
    source = simulate_small_survey(1500, 12)
    fit = fit_model(ModelIV(build_unvalidated_dataset(source), Priors()), SHORT_SAMPLING)
    errors = compute_allocation(fit, "minvar").home_values - get_numbered_columns(source, "true_x")
    ratios = np.sqrt((errors**2).sum(axis=0) / (compute_home_sds(fit, "minvar") ** 2).sum(axis=0))
    assert (ratios > 0.45).all() and (ratios < 2).all()
    assert np.median(ratios) == pytest.approx(1, abs=0.2)


def test_a_noisy_estimate_keeps_its_energy_and_is_named_first():
    source = simulate_small_survey(2500, includes_truth=True, scenario="usage")
    noise = np.random.default_rng(0).gamma(1, 1, 2500)
    source = replace_columns(source, x1=source.frame["x1"] * noise)
    survey = build_unvalidated_dataset(source)
    run = run_unchecked_study([survey], Specification(models=("II", "IV"), sampling=SHORT_SAMPLING))
    request = TableContext(run, survey.fuel.name)
    truth = survey.design.compute_total(get_numbered_columns(source, "true_x"))[0]
    heating = {
        name: compute_allocation(fit, fit.model.default_rule).draws[:, 0, 0].mean() / truth
        for name, fit in request.fits.items()
    }
    assert heating["II"] < 0.7 and heating["IV"] == pytest.approx(1, abs=0.15)

    result = registry.TABLE_REGISTRY["reliability"]
    table = registry.get_rated_table(result, request).data
    assert table["end_use"].iloc[0] == "x1" and table["fault"].iloc[0].startswith("Noise")
    assert table["reliability"].iloc[0] < 0.5 and table["error_share"].sum() == pytest.approx(1)
    without = run_unchecked_study([survey], Specification(models=("II",), sampling=SHORT_SAMPLING))
    assert not registry.is_table_available(result, TableContext(without, survey.fuel.name))
