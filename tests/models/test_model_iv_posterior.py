"""Model IV's fits: against its prior, against Stan, and against a known truth."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.estimation import allocation
from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.inference.convergence import check_convergence
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.io.reading import read_raw_table
from recs_desktop.models.measurement_error import annual_likelihood
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.priors import BETA_MEAN, BETA_SD, Priors
from recs_desktop.project.file.archive import open_project
from tests.benchmarks.model_iv_checks import (
    compute_calibration_p_value,
    compute_max_mean_difference,
    simulate_calibration_ranks,
)
from tests.benchmarks.truth import build_unvalidated_dataset, compute_misallocation
from tests.benchmarks.truth_misfits import simulate_habits
from tests.benchmarks.truth_scenarios import get_numbered_columns
from tests.studies import build_result_table, fit_study, simulate_small_frame

SHORT_SAMPLING = SamplingSettings(chains=2, draws=150)
# The means and sds of the first housing type's totals, as the first release gives them from version_1.recs.
RELEASED_TOTALS = [
    [508802573969.4343, 651229755405.1097, 63857556893.81943],
    [27355894326.52576, 41119028809.88415, 38218172095.15302],
]


def simulate_homes(homes, end_uses=6, seed=5):
    return simulate_survey(homes, seed=seed, end_use_count=end_uses, division_count=2, replicate_count=0)


def fit_model_iv(source, priors=None, settings=SHORT_SAMPLING):
    return fit_model(ModelIV(build_unvalidated_dataset(source), priors or Priors()), settings)


def test_it_passes_simulation_based_calibration():
    assert compute_calibration_p_value(simulate_calibration_ranks(100, 20)) > 0.01


def test_calibration_notices_a_wrong_prior():
    assert (
        compute_calibration_p_value(simulate_calibration_ranks(100, 6, Priors(shared={"base_spread": 0.002})))
        < 0.01
    )


@pytest.mark.parametrize("homes", ["simulated", "real"])
def test_it_agrees_with_stan(request, stan, monkeypatch, homes):
    """The simulated homes use the surrogate gradient, and the real ones exact gradients."""
    if homes == "simulated":
        source = simulate_homes(500)
        monkeypatch.setattr(annual_likelihood, "MIN_SURROGATE_HOMES", 0)
    else:
        source = read_raw_table(request.getfixturevalue("shared") / "data" / "recs2015_mountain_study.csv.gz")
    builtin_fit, stan_fit = (
        fit_model_iv(source, settings=SamplingSettings(engine)) for engine in ("builtin", "stan")
    )
    assert (builtin_fit.settings.engine, stan_fit.settings.engine) == ("builtin", "stan")
    assert compute_max_mean_difference(builtin_fit, stan_fit) < 0.15


@pytest.mark.parametrize("homes", [30, 200])
def test_a_small_survey_converges_by_default(homes):
    assert check_convergence(
        fit_model_iv(simulate_homes(homes, seed=homes), settings=SamplingSettings())
    ).converged


def test_bills_with_no_error_at_all_are_fitted():
    survey, beta = build_unvalidated_dataset(simulate_homes(300)), np.array([1.2, 0.8, 1, 1, 1, 1])
    model = ModelIV(dataclasses.replace(survey, annual_bills=survey.estimates @ beta), Priors())
    totals = compute_allocation(fit_model(model, SHORT_SAMPLING), "minvar").draws.mean(axis=(0, 1))
    assert compute_misallocation(totals, survey.design.compute_total(survey.estimates) * beta) < 2


def test_confounding_is_detected_and_its_bias_is_reduced():
    source = simulate_habits(3, 3000)
    unconfounded, confounded = (
        fit_model_iv(source, Priors(shared={"company_spread": 1e-6})),
        fit_model_iv(source),
    )
    truth = confounded.model.dataset.design.compute_total(get_numbered_columns(source, "true_x"))
    errors = [
        compute_misallocation(compute_allocation(fit, "minvar").draws.mean(axis=(0, 1)), truth)
        for fit in (unconfounded, confounded)
    ]
    assert errors[1] < 0.75 * errors[0]
    assert (
        confounded.pooled_draws["company_spread"].mean()
        > 2 * fit_model_iv(simulate_homes(3000, 25)).pooled_draws["company_spread"].mean()
    )


def test_outlier_bills_are_detected_and_barely_affect_the_fit():
    source = simulate_homes(1500)
    clean = fit_model_iv(source).pooled_draws["beta"]
    source.frame["y"] *= np.resize([20, 0.03, *[1] * 38], 1500)
    draws = fit_model_iv(source).pooled_draws
    # An outlier can also fall near its estimate, so the probability exceeds the 5% that were altered.
    assert 0.05 < draws["odd_share"].mean() < 0.15
    assert (np.abs(draws["beta"].mean(axis=0) - clean.mean(axis=0)) < clean.std(axis=0)).all()


def test_a_tight_prior_holds_against_the_bills():
    priors = Priors().replace_value(BETA_MEAN, 2.0, "x1").replace_value(BETA_SD, 0.01, "x1")
    assert fit_model_iv(simulate_homes(1500), priors).pooled_draws["beta"][:, 0].mean() == pytest.approx(
        2, abs=0.05
    )


@pytest.mark.parametrize("center_threshold", [0, np.inf], ids=["posterior center", "interleaved draws"])
def test_difference_estimator_matches_the_full_totals(monkeypatch, center_threshold):
    fit = fit_model_iv(simulate_homes(1500))
    survey, full = fit.model.dataset, compute_allocation(fit, "minvar").draws[:, 0]
    monkeypatch.setattr(allocation, "MAX_EXHAUSTIVE_HOMES", 0)
    monkeypatch.setattr(allocation, "POSTERIOR_CENTER_THRESHOLD", center_threshold)
    monkeypatch.setattr(allocation, "SUBSAMPLE_SIZE_RANGE", (600, 600))
    approximated = compute_allocation(dataclasses.replace(fit), "minvar")
    by_level = compute_allocation(dataclasses.replace(fit), "minvar", ("DIVISION",))
    draws = approximated.draws[:, 0]
    assert not np.allclose(draws, full)
    np.testing.assert_allclose(by_level.draws.sum(axis=1).mean(axis=0), draws.mean(axis=0))
    assert (np.abs(draws.mean(axis=0) - full.mean(axis=0)) < 0.15 * full.std(axis=0)).all()
    np.testing.assert_allclose(draws.std(axis=0), full.std(axis=0), rtol=0.12)
    np.testing.assert_allclose(draws.mean(axis=0), survey.design.compute_total(approximated.home_values))
    np.testing.assert_allclose(draws.sum(axis=1), survey.design.weights @ survey.annual_bills)


def test_a_saved_fit_of_revision_1_gives_the_released_numbers_in_a_new_breakdown():
    run = open_project(Path(__file__).parents[1] / "project" / "version_1.recs").latest_run
    fit = run.calibrations["Electricity"].fits["IV"]
    assert fit.model.revision == 1 and "company" not in fit.draws
    actual = compute_allocation(fit, "minvar", ("TYPEHUQ",)).draws[:, 0]
    np.testing.assert_allclose([actual.mean(axis=0), actual.std(axis=0)], RELEASED_TOTALS, rtol=1e-9)


def test_parameters_table_omits_confounding_effects():
    names = set(
        build_result_table(fit_study(simulate_small_frame(), ("IV",)), "parameters").data["parameter"]
    )
    assert "company_spread" in names and "company[1]" not in names


@pytest.mark.parametrize(
    "case", ["three homes", "one end use", "flat estimates", "bills 30 times", "one owner"]
)
def test_degenerate_survey_gives_totals_that_add_up(case):
    survey = build_unvalidated_dataset(simulate_homes(150))
    model, estimates = ModelIV(survey, Priors()), survey.estimates.copy()
    if case == "three homes":
        model = model.select_homes(model.home_indices[:3])
    elif case == "bills 30 times":
        model = ModelIV(dataclasses.replace(survey, annual_bills=30 * survey.annual_bills), Priors())
    else:
        if case == "one end use":
            estimates[:, :-1] = 0
        elif case == "flat estimates":
            estimates[:] = estimates.mean(axis=0)
        else:
            estimates[1:, 3] = 0
        model = ModelIV(dataclasses.replace(survey, estimates=estimates), Priors())
    actual = compute_allocation(fit_model(model, SHORT_SAMPLING), "minvar")
    np.testing.assert_allclose(actual.home_values.sum(axis=1), model.dataset.annual_bills)
    assert np.isfinite(actual.draws).all() and actual.home_values.min() >= 0
