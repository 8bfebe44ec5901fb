import dataclasses
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.models.priors import Priors
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.project.comparison import build_change_table, build_input_differences_table
from recs_desktop.project.locking import describe_lock_compliance, lock_specification
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.project.sharing import remove_household_data
from recs_desktop.project.verification import Agreement, verify_run
from recs_desktop.specification import Reporting
from tests.project.projects import fit_run, load_frame
from tests.studies import FAST_SAMPLING, build_result_table, simulate_small_frame

TIGHT_PRIORS = {"Electricity": Priors({"x1": {"mean": 0.5, "sd": 0.01}})}


def test_names_stay_distinct_and_a_later_stage_keeps_its_name(project):
    second = fit_run(project.data)
    third = fit_run(project.data)
    project = project.add_run(second).remove_run(project.runs[0].id).add_run(third)
    assert [saved_run.name for saved_run in project.runs] == ["Run 2", "Run 3"]
    project = project.add_run(later := dataclasses.replace(second))
    assert (project.runs[0].name, project.runs[0].run, project.latest_run) == ("Run 2", later, third)
    with pytest.raises(UserError, match="no results yet"):
        _ = Project().latest_run


def test_only_the_inputs_that_differ_are_listed(project):
    first = SavedRun(fit_run(project.data), "A")
    second = SavedRun(
        fit_run(project.data, sampling=replace(FAST_SAMPLING, seed=5), priors=TIGHT_PRIORS), "B"
    )
    assert build_input_differences_table(first, second).data.to_numpy().tolist() == [
        ["Seed", "2018", "5"],
        ["Prior mean of x1 (Electricity)", "1", "0.5"],
        ["Prior sd of x1 (Electricity)", "0.25", "0.01"],
    ]


def test_revised_weights_show_in_the_hash_and_move_every_total_alike(project, tmp_path):
    frame = simulate_small_frame()
    frame[[name for name in frame if "WT" in name or name == "NWEIGHT"]] *= 1.1
    first = SavedRun(fit_run(project.data), "A")
    second = SavedRun(fit_run(load_frame(frame, tmp_path)), "B")
    assert build_input_differences_table(first, second).data["setting"].tolist() == [
        "Data hash (Electricity)"
    ]
    changes = build_change_table(first, second, "Electricity").data
    np.testing.assert_allclose(changes["relative"], 0.1, rtol=1e-6)
    assert changes["change"].is_monotonic_decreasing
    national = build_result_table(first.run, "national").data.query("method == 'II'").set_index("label")
    np.testing.assert_allclose(changes["second_se"], 1.1 * national["se"][changes["label"]], rtol=1e-6)


def test_end_uses_are_matched_by_label_and_units_must_agree(project):
    def fit_modified_fuel(**fields):
        schema = replace(loaded_survey.layout, fuels=(replace(fuel, officials=(), **fields),))
        datasets = build_datasets(loaded_survey.source, schema)
        return SavedRun(fit_run(dataclasses.replace(loaded_survey, layout=schema, datasets=datasets)), "B")

    loaded_survey = project.data
    fuel = project.data.layout.fuels[0]
    changes = build_change_table(
        project.runs[0], fit_modified_fuel(end_uses=fuel.end_uses[1:]), "Electricity"
    ).data
    assert changes.loc[changes["second"].isna(), "label"].tolist() == ["x1"]
    with pytest.raises(UserError, match="different units"):
        build_change_table(project.runs[0], fit_modified_fuel(unit="MJ"), "Electricity")


def refit_with(datasets, specification, progress, **changes):
    return study.run_study(datasets, replace(specification, **changes), progress)


def test_verify_distinguishes_exact_monte_carlo_and_no_agreement(project):
    run = project.latest_run
    assert verify_run(run, study.run_study).table.title == "A new fit agrees exactly"
    for seed in range(8):
        verification = verify_run(run, partial(refit_with, sampling=replace(FAST_SAMPLING, seed=seed)))
        assert verification.agreement is Agreement.MONTE_CARLO
    shifted_priors = {"Electricity": Priors({"x2": {"mean": 1.3}})}
    assert verify_run(run, partial(refit_with, priors=shifted_priors)).agreement is Agreement.NONE
    with pytest.raises(UserError, match="leaves out the household data"):
        verify_run(remove_household_data(project).latest_run, study.run_study)


def test_verify_notices_a_saved_total_that_the_draws_do_not_give(project):
    run = fit_run(project.data)
    national = build_result_table(run, "national").data
    national.loc[national["method"] == "prorated", "estimate"] *= 1.0001
    findings = verify_run(run, study.run_study).table.data["finding"].tolist()
    assert findings == ["Agrees exactly", "Agrees exactly", "Does not agree"]


def test_the_lock_statement_reports_compliance_and_deviations(project):
    loaded_survey = project.data
    specification = fit_run(project.data).specification
    lock = lock_specification(Project(loaded_survey), specification).lock
    assert (
        lock.hash
        == lock_specification(project, replace(specification, reporting=Reporting(max_rse=9))).lock.hash
    )
    assert lock.hash != lock_specification(project, replace(specification, models=("I",))).lock.hash
    followed = describe_lock_compliance(lock, fit_run(loaded_survey, reporting=Reporting((("TYPEHUQ",),))))
    assert followed.startswith(f"This run followed the specification locked on {lock.date[:10]}")
    assert lock.hash[:16] in followed
    departed = describe_lock_compliance(lock, fit_run(loaded_survey, priors=TIGHT_PRIORS))
    assert "departed" in departed
    assert "Prior mean of x1 (Electricity) is 0.5, not 1" in departed


def test_locking_after_a_fit_is_no_pre_registration(project):
    run = fit_run(project.data)
    lock = lock_specification(Project.from_run(project.data, run), run.specification).lock
    assert "was not pre-registered" in describe_lock_compliance(lock, run)
    assert "already held 1 run when" in describe_lock_compliance(lock, fit_run(project.data))
