"""Model VI on a simulator of two parameters, whose derivatives and true values are known."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from recs_desktop.core.errors import UserError
from recs_desktop.estimation.assumption_posterior import compute_assumption_posterior
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.inference.joint_mode import linearize_datasets
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.models.priors import Priors
from recs_desktop.schema.parameter_space import ParameterPrior, ParameterSpace
from tests.studies import build_test_datasets, simulate_small_frame

HOME_COUNT = 1200
TRUE_EXPONENT = 1.25
SPACE = ParameterSpace(
    (
        ParameterPrior("exponent", "Exponent", "", 1.0, 0.2, 0.0, 2.0),
        ParameterPrior("scale", "Scale", "", 1.0, 0.15, 0.0, 1000.0),
        ParameterPrior("twin", "Twin of the scale", "", 1.0, 0.1, 0.0, 1000.0),
        ParameterPrior("rare", "Scale in five homes", "", 1.0, 0.5, 0.0, 1000.0),
        ParameterPrior("unused", "Unused", "", 1.0, 0.2, 0.0, 2.0),
    )
)
PRIORS = {"Electricity": Priors(), "Gas": Priors()}


@dataclass
class PowerSimulator:
    """The first end use is proportional to a power of `load`, and the second to two scales."""

    load: np.ndarray
    is_rare: np.ndarray
    space: ParameterSpace = SPACE

    def select_homes(self, home_indices):
        return PowerSimulator(self.load[home_indices], self.is_rare[home_indices], self.space)

    def simulate(self, values):
        exponent, scale, twin, rare, _ = values
        return {"x1": self.load**exponent, "x2": scale * twin * np.where(self.is_rare, rare, 1.0)}


@pytest.fixture(scope="module")
def simulator():
    return PowerSimulator(np.random.default_rng(0).lognormal(0, 0.6, HOME_COUNT), np.arange(HOME_COUNT) < 5)


@pytest.fixture(scope="module")
def datasets(simulator):
    (base,) = build_test_datasets(simulate_small_frame(HOME_COUNT, end_use_count=3))
    rng = np.random.default_rng(1)
    fuels = []
    for name, cv in (("Electricity", 0.2), ("Gas", 0.1)):
        estimates = rng.gamma(8, 1 / 8, (HOME_COUNT, 3)) * [1, 3000, 1500]
        estimates[:, 0] = 4000 * simulator.load
        estimates[:, 1] *= rng.random(HOME_COUNT) < 0.6
        true_values = estimates * [1, 0.8, 1]
        true_values[:, 0] = 4000 * simulator.load**TRUE_EXPONENT
        bills = true_values.sum(axis=1) * rng.gamma(cv**-2, cv**2, HOME_COUNT)
        fuel = msgspec.structs.replace(base.fuel, name=name)
        fuels.append(replace(base, fuel=fuel, estimates=estimates, annual_bills=bills))
    return fuels


@pytest.fixture(scope="module")
def models(simulator, datasets):
    return [ModelVI(dataset, Priors()) for dataset in linearize_datasets(simulator, datasets, PRIORS)]


@pytest.fixture(scope="module")
def fits(models):
    return [fit_model(model, SamplingSettings(draws=250)) for model in models]


def test_the_posterior_covers_the_truth_and_leaves_the_other_parameters_at_their_priors(fits):
    posterior = compute_assumption_posterior(fits)
    exponent, scale, twin = posterior.values.T[:3]
    assert abs(exponent.mean() - TRUE_EXPONENT) < 2.5 * exponent.std() < 0.35
    assert abs((scale * twin).mean() - 0.8) < 2.5 * (scale * twin).std()
    assert posterior.is_calibrated.tolist() == [True, True, True, False, False]
    assert (posterior.factors[:, 3:] == posterior.prior_factors[:, 3:]).all()


def test_parameters_with_one_effect_share_a_direction_and_a_group(fits):
    posterior = compute_assumption_posterior(fits)
    assert posterior.deviations.shape[1] == 2
    assert sorted(posterior.groups) == [[0], [1, 2]]
    # The combination that leaves their product unchanged keeps its prior.
    unidentified = posterior.factors[:, 1:3] @ np.array([0.1, -0.15]) / np.hypot(0.1, 0.15)
    assert stats.kstest(unidentified, "norm").pvalue > 0.001


def test_every_fuels_sampler_finds_the_same_posterior_of_the_assumptions(fits):
    first, second = (fit.pooled_draws["assumption"] for fit in fits)
    assert (np.abs(first.mean(axis=0) - second.mean(axis=0)) < 0.5 * first.std(axis=0)).all()
    assert_allclose(first.std(axis=0), second.std(axis=0), rtol=0.2)


def test_a_second_fuel_narrows_the_posterior(simulator, datasets, models):
    (alone,) = linearize_datasets(simulator, datasets[:1], PRIORS)
    assert_allclose(alone.linearization.prior_covariance, np.eye(2))
    assert np.linalg.det(models[0].linearization.covariance) < 0.6 * np.linalg.det(
        alone.linearization.covariance
    )


def test_the_emulator_has_the_simulators_estimates_and_derivatives(simulator, datasets, models):
    linearization = models[0].linearization
    exponent = SPACE.compute_values(linearization.basis @ linearization.center)[0]
    weights = datasets[0].design.weights
    loads = simulator.load**exponent
    assert_allclose(models[0].dataset.estimates[:, 0] * linearization.center_levels[0], 4000 * loads)
    assert_allclose(weights @ models[0].dataset.estimates, weights @ datasets[0].estimates)
    exponent_per_factor = 0.2 * exponent * (2 - exponent)
    expected = np.average(np.log(simulator.load), weights=weights * loads) * exponent_per_factor
    assert (linearization.level_slopes @ linearization.basis.T)[0, 0] == pytest.approx(expected, rel=0.03)
    assert (
        np.abs(linearization.slopes @ weights).max() < 1e-5 * (np.abs(linearization.slopes) @ weights).max()
    )
    assert 0 < linearization.errors[0, 0] < 0.03


def test_the_samplers_gradient_matches_finite_differences(models):
    target = models[0].build_target()
    rng = np.random.default_rng(0)
    point = target.initial_point + 0.2 * rng.standard_normal(len(target.initial_point))
    evaluation = target.evaluate_prior(point[None])
    score = rng.standard_normal(evaluation.coefficients.shape)

    def compute_value(points):
        shifted = target.evaluate_prior(points)
        return shifted.log_prior + shifted.coefficients @ score[0]

    steps = 1e-5 * np.eye(len(point))
    expected = (compute_value(point + steps) - compute_value(point - steps)) / 2e-5
    assert_allclose(evaluation.backpropagate(score)[0], expected, rtol=1e-3, atol=1e-3)


def test_the_prior_of_beta_is_a_discrepancy_around_the_assumptions_level(models):
    model = models[0]
    linearization = model.linearization
    draws = model.sample_prior(np.random.default_rng(0), 20_000)
    levels = linearization.levels * np.exp(draws["assumption"] @ linearization.level_slopes.T)
    sds = np.sqrt(np.log1p((0.4 * 0.25) ** 2) + linearization.uncalibrated_sds[1] ** 2)
    sds *= 1 + draws["widening"][:, 0]
    assert stats.kstest(np.log(draws["beta"][:, 1] / levels[:, 1]) / sds, "norm").pvalue > 0.001

    shifted = draws | {"beta": draws["beta"] * [1, 1.1, 1]}
    divisors = [model.beta_prior.compute_cv_divisors(version["beta"]) for version in (draws, shifted)]
    shifted["spread"] = draws["spread"] * divisors[0] / divisors[1]
    expected = [
        stats.lognorm.logpdf(version["beta"][:, 1], sds, scale=levels[:, 1]) + np.log(divisor[:, 1])
        for version, divisor in zip((draws, shifted), divisors, strict=True)
    ]
    actual = model.compute_log_prior(shifted) - model.compute_log_prior(draws)
    assert_allclose(actual, expected[1] - expected[0], atol=1e-6)


def test_a_simulator_with_nothing_to_learn_is_rejected(simulator, datasets):
    priors = [msgspec.structs.replace(prior, sd=0.0) for prior in SPACE.priors[:3]]
    fixed = replace(simulator, space=ParameterSpace((*priors, *SPACE.priors[3:])))
    with pytest.raises(UserError, match="no assumption to learn"):
        linearize_datasets(fixed, datasets, PRIORS)
