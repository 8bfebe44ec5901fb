"""Each step flags a survey that is simulated with its defect, and no step flags a clean survey."""

from dataclasses import replace

import numpy as np
import pytest

from recs_desktop import study
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.priors import Priors
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.run import Calibration
from recs_desktop.schema.data_schema import Correction, DataSchema
from recs_desktop.specification import Specification
from tests.diagnostics.surveys import (
    build_checklist_steps,
    fit_to_convergence,
    get_fit,
    list_flagged_steps,
    simulate_clean_frame,
)
from tests.studies import build_result_table, run_unchecked_study

SEEDS = pytest.mark.parametrize("seed", range(3))


def get_label(run, end_use):
    return get_fit(run).model.dataset.fuel.labels[end_use]


@SEEDS
@pytest.mark.parametrize(("homes", "cells"), [(200, 2), (1500, 50)])
def test_a_clean_survey_passes_every_step(seed, homes, cells):
    assert list_flagged_steps(fit_to_convergence(simulate_clean_frame(seed, homes, cells))) == []


def test_a_negligible_defect_passes_however_many_homes_show_it():
    frame = simulate_clean_frame(homes=12_000)
    errors = (frame["y"] - frame["mu"]) * (frame["mu"] / frame["mu"].mean()) ** 0.15
    run = fit_to_convergence(frame.assign(y=frame["mu"] + errors))
    log_sd_ratio = build_result_table(run, "residual_patterns").data.iloc[2]
    assert log_sd_ratio["value"] > 4 * log_sd_ratio["se"]
    assert list_flagged_steps(run) == []


@SEEDS
def test_a_duplicated_end_use(seed):
    frame = simulate_clean_frame(seed)
    run = fit_to_convergence(frame.assign(x2=frame["x2"] / 2, x7=frame["x6"], x6=(frame["x2"] / 3).round(1)))
    step = build_checklist_steps(run).loc["Identifiability"]
    assert step["status"] == "Failed"
    assert step["finding"] == f"{get_label(run, 1)} and {get_label(run, 5)} are proportional."


def test_absent_summed_and_nearly_collinear_end_uses():
    frame = simulate_clean_frame()
    rng = np.random.default_rng(0)
    collinear = frame["x4"] * rng.normal(1, 0.05, len(frame))
    run = fit_to_convergence(frame.assign(x5=collinear, x7=0.0, x8=frame["x1"] + 2 * frame["x2"]))
    actual = build_result_table(run, "identifiability").data
    assert list(actual["standing"]) == [
        *["A sum of others"] * 2,
        "Distinct",
        *["Nearly collinear"] * 2,
        "Distinct",
        "Absent",
        "A sum of others",
    ]
    assert actual["partners"][3] == get_label(run, 4)
    others = frame[["x1", "x2", "x3", "x6"]].assign(near=collinear)
    unexplained = np.linalg.lstsq(others, frame["x4"])[1][0]
    assert actual["inflation"][3] == pytest.approx((frame["x4"] ** 2).sum() / unexplained, rel=1e-3)
    assert f"In no home: {get_label(run, 6)}." in build_checklist_steps(run)["finding"]["Identifiability"]


@SEEDS
@pytest.mark.parametrize("cells", [6, 50])
def test_an_outlier(seed, cells):
    frame = simulate_clean_frame(seed, 600, cells)
    frame.loc[11, "y"] += 8000
    run = fit_to_convergence(frame)
    step = build_checklist_steps(run).loc["Outliers"]
    dataset = get_fit(run).model.dataset
    assert (
        step["status"] == "Needs a look" and dataset.cells.labels[dataset.cells.index[11]] in step["finding"]
    )
    assert list(build_result_table(run, step["link"]).data.query("series == 'Outliers'")["row"]) == [11]


@SEEDS
def test_a_prior_that_conflicts_with_the_data(seed):
    priors = Priors(end_uses={"x3": {"mean": 2.5, "sd": 0.05}})
    run = fit_to_convergence(simulate_clean_frame(seed), priors={"Electricity": priors})
    step = build_checklist_steps(run).loc["Priors against data"]
    assert step["status"] == "Failed"
    assert get_label(run, 2) in step["finding"] and get_label(run, 1) not in step["finding"]


def test_estimates_in_another_unit():
    frame = simulate_clean_frame()
    confirmed = DataSchema(corrections=(Correction(("y",), "confirm"),))
    step = build_checklist_steps(
        fit_to_convergence(frame.assign(y=frame["y"] * 3.412), schema=confirmed)
    ).loc["Prior predictive"]
    assert step["status"] != "Passed" and "raise" in step["advice"]


def test_a_large_total_that_depends_on_its_prior():
    priors = Priors(end_uses={"x1": {"mean": 1.0, "sd": 0.001}})
    run = fit_to_convergence(
        simulate_clean_frame(beta=np.ones(6), homes=100),
        priors={"Electricity": priors},
        reconciliation="none",
    )
    step = build_checklist_steps(run).loc["Reliance on priors"]
    assert step["status"] == "Needs a look" and step["finding"].endswith(f": {get_label(run, 0)}.")


def test_chains_that_have_not_mixed():
    run = fit_to_convergence(simulate_clean_frame())
    fit = get_fit(run)
    beta = fit.draws["beta"].copy()
    beta[0, :, 3] += 2 * beta[..., 3].std()
    unmixed = replace(fit, draws={**fit.draws, "beta": beta})
    run = replace(run, calibrations={"Electricity": Calibration(fit.model.dataset, {"II": unmixed})})
    step = build_checklist_steps(run).loc["Convergence"]
    assert step["status"] == "Failed" and get_label(run, 3) in step["finding"]
    assert list(build_result_table(run, "convergence").data.query("finding == 'Failed'")["parameter"]) == [
        "beta[4]"
    ]
    ranks = build_result_table(run, "ranks", parameter="beta[4]").data
    assert ranks.query("chain == 'Chain 1'")["draws"].iloc[-1] > 75


@SEEDS
def test_variance_that_grows_with_the_bill(seed):
    frame = simulate_clean_frame(seed)
    steps = build_checklist_steps(
        fit_to_convergence(frame.assign(y=frame["mu"] + (frame["y"] - frame["mu"]) * frame["mu"] / 1e4))
    )
    shape = steps.loc["Shape of residuals"]
    assert shape["status"] == "Failed" and "grow with the bill" in shape["finding"]
    assert "are skewed" not in shape["finding"] and "Model IV" in shape["advice"]
    assert "correlation of an error's size" in steps["finding"]["Replicated surveys"]


@SEEDS
def test_skewed_errors(seed):
    frame = simulate_clean_frame(seed)
    errors = 500 * (np.random.default_rng(seed).lognormal(0, 0.9, len(frame)) - np.exp(0.405))
    steps = build_checklist_steps(fit_to_convergence(frame.assign(y=frame["mu"] + errors)))
    assert "residuals are skewed:" in steps["finding"]["Shape of residuals"]
    assert steps["status"]["Interval coverage"] != "Passed"


def test_a_cell_with_higher_bills_is_named_and_the_model_with_intercepts_wins():
    frame = simulate_clean_frame()
    run = fit_to_convergence(frame.assign(y=frame["y"] + 1500 * (frame["TYPEHUQ"] == 3)), ("II", "III"))
    steps = build_checklist_steps(run)
    cell = get_fit(run).model.dataset.cells.labels[3]
    assert steps["finding"]["Fit by cell"].startswith(f"Bills are predicted too low in “{cell}”.")
    assert steps["advice"]["Model comparison"] == "Prefer Model III."
    assert list_flagged_steps(run, "III") == []
    assert set(steps["link"]) <= set(TABLE_REGISTRY)


def test_a_curved_relation_and_a_drift_along_the_file():
    frame = simulate_clean_frame()
    curved = frame.assign(y=frame["y"] + (frame["mu"] - frame["mu"].mean()) ** 2 / 2e4)
    assert build_checklist_steps(fit_to_convergence(curved))["finding"]["Trends in residuals"].startswith(
        "Bills are predicted too low"
    )
    drifting = frame.assign(y=frame["y"] + np.linspace(-500, 500, len(frame)))
    assert (
        build_checklist_steps(fit_to_convergence(drifting))["link"]["Trends in residuals"] == "residual_order"
    )


def test_recs_2009_checklist_reports_the_misfit_of_model_ii(shared, stan):
    datasets = study.load(shared / "data" / "recs2009_study.csv.gz").datasets
    specification = Specification(models=("II", "IV"), sampling=SamplingSettings(chains=2, draws=150))
    run = run_unchecked_study(datasets, specification)
    for model in specification.models:
        findings = " ".join(build_checklist_steps(run, model)["finding"])
        assert "Model II's residuals are skewed and grow with the bill" in findings
        assert "Model IV predicts better than Model II" in findings
