from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats

from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import MODELS
from recs_desktop.schema.fuel_dataset import Levels

pytestmark = pytest.mark.usefixtures("stan")

STAN = SamplingSettings(engine="stan")


def build_draws_frame(fit):
    names = [name for group in fit.model.parameter_groups for name in group.parameter_names]
    totals = compute_allocation(fit, "ratio").draws[:, 0]
    names += [f"total[x{index + 1}]" for index in range(totals.shape[1])]
    return pd.DataFrame(np.hstack([*fit.pooled_draws.values(), totals]), columns=names)


def assert_converged(fit):
    assert not fit.sampler_stats["diverging"].any()
    assert array_stats.rhat(fit.draws_by_parameter).max() < 1.01
    assert array_stats.ess(fit.draws_by_parameter, method="bulk").min() > 1000


def assert_matches_builtin(fit):
    expected = fit_model(fit.model, SamplingSettings(chains=16)).draws_by_parameter
    sd = expected.std(axis=(1, 2))
    assert np.abs((fit.draws_by_parameter.mean(axis=(1, 2)) - expected.mean(axis=(1, 2))) / sd).max() < 0.1
    np.testing.assert_allclose(fit.draws_by_parameter.std(axis=(1, 2)), sd, rtol=0.15)


@pytest.mark.parametrize("file", ["recs2015_mountain", "recs2009"])
@pytest.mark.parametrize("name", ["I", "II"])
def test_stan_agrees_with_the_reference_and_the_builtin_engine(shared, load_real_dataset, file, name):
    model = MODELS[name](load_real_dataset(file), Priors())
    fit = fit_model(model, STAN)
    assert_converged(fit)
    reference = pd.read_csv(shared / "reference" / f"{file}_study_posterior.csv", index_col="quantity")
    reference = reference[reference["model"] == name]
    means = build_draws_frame(fit).mean()
    assert set(means.index) == set(reference.index)
    for other in (reference["mean"], build_draws_frame(fit_model(model, SamplingSettings())).mean()):
        assert (means - other).abs().sub(0.1 * reference["sd"]).max() <= 0


def test_model_iii_agrees_with_the_builtin_engine(small_dataset):
    fit = fit_model(MODELS["III"](small_dataset, Priors()), STAN)
    assert_converged(fit)
    assert_matches_builtin(fit)


def test_factors_near_zero_agree_with_the_builtin_engine(small_dataset):
    dataset = small_dataset
    priors = Priors(end_uses={key: {"mean": -1.0, "sd": 0.5} for key in dataset.fuel.keys})
    fit = fit_model(MODELS["II"](dataset, priors), STAN)
    assert_converged(fit)
    assert_matches_builtin(fit)


@pytest.mark.parametrize("name", ["II", "III"])
def test_cells_of_one_or_two_homes_do_not_make_it_diverge(small_dataset, name):
    dataset = small_dataset
    index = dataset.cells.index.copy()
    codes = (*dataset.cells.codes, "a", "b", "c", "d")
    index[:6] = len(dataset.cells.codes) + np.array([0, 1, 2, 2, 3, 3])
    fit = fit_model(MODELS[name](replace(dataset, cells=Levels(index, codes, codes)), Priors()), STAN)
    assert_converged(fit)
    assert_matches_builtin(fit)


class ModelWithoutPilot(MODELS["II"]):
    def build_stan_input(self):
        return replace(super().build_stan_input(), initialize_from_pilot=None, min_adapt_delta=0.85)


def test_a_mode_with_low_curvature_still_gives_the_correct_posterior(small_dataset, monkeypatch):
    monkeypatch.setattr("recs_desktop.inference.stan.initialization.MIN_CURVATURE", 2.0)
    assert_matches_builtin(fit_model(ModelWithoutPilot(small_dataset, Priors()), STAN))


def test_a_model_with_no_pilot_starts_from_the_laplace_approximation(small_dataset):
    fit = fit_model(ModelWithoutPilot(small_dataset, Priors()), STAN)
    assert fit.settings.adapt_delta == 0.85
    assert fit.sampler_stats["tree_depth"].mean() < 4.5
    assert_converged(fit)
    assert_matches_builtin(fit)


def test_a_single_end_use_and_cell_fit(small_dataset):
    dataset = small_dataset
    fuel = msgspec.structs.replace(dataset.fuel, end_uses=dataset.fuel.end_uses[-1:])
    cells = Levels(np.zeros_like(dataset.cells.index), ("all",), ("All",))
    single = replace(dataset, fuel=fuel, estimates=dataset.estimates.sum(axis=1, keepdims=True), cells=cells)
    for name in ("I", "II", "III"):
        assert_matches_builtin(fit_model(MODELS[name](single, Priors()), STAN))


def test_outlier_bills_influence_student_t_less_than_the_normal(small_dataset):
    dataset = small_dataset
    bills = dataset.annual_bills.copy()
    bills[::40] *= 10
    shifts = {}
    for name in ("II", "II-t"):
        clean, contaminated = (
            fit_model(MODELS[name](version, Priors()), STAN).pooled_draws["beta"].mean(axis=0)
            for version in (dataset, replace(dataset, annual_bills=bills))
        )
        shifts[name] = np.abs(contaminated - clean).sum()
    assert shifts["II-t"] < 0.5 * shifts["II"]


def test_the_folded_normal_recovers_the_truth_where_bills_do_fold(small_dataset):
    dataset = small_dataset
    total = dataset.estimates.sum(axis=1)
    rng = np.random.default_rng(1)
    sigma = total.mean()
    one_cell = Levels(np.zeros_like(dataset.cells.index), ("all",), ("All",))
    folded = replace(dataset, annual_bills=np.abs(rng.normal(total, sigma)), cells=one_cell)
    errors = {}
    for name in ("II", "II-folded"):
        draws = fit_model(MODELS[name](folded, Priors()), STAN).pooled_draws["sigma"]
        errors[name] = abs(draws.mean() - sigma) / draws.std()
    assert errors["II-folded"] < 3 < errors["II"]
