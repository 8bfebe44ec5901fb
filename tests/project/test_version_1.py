"""Format 1 projects of simulated data. Never regenerate the fixtures, which represent users' files."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import recs_desktop as recs
from recs_desktop import study
from recs_desktop.cli import main
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.project.file.archive import open_project, write_project
from recs_desktop.project.locking import describe_lock_compliance
from recs_desktop.project.verification import Agreement, verify_run
from tests.project.projects import assert_deep_equal, read_saved_tables
from tests.studies import build_result_table

EXPECTED_TOTALS = {
    "II": [583207132031.5348, 703293103482.4404, 136221102829.6012],
    "IV": [612220250039.7871, 735956879774.8666, 74544208528.92084],
}


@pytest.fixture
def project():
    return open_project(Path(__file__).with_name("version_1.recs"))


def get_totals(run, model):
    return build_result_table(run, "national").data.query("method == @model")["estimate"].tolist()


def test_it_opens_with_the_numbers_that_were_saved(project, tmp_path):
    first, second = project.runs
    assert (first.name, first.note, second.name) == ("Registered", "Simulated data.", "Run 2")
    assert {"II": get_totals(first.run, "II"), "IV": get_totals(second.run, "IV")} == EXPECTED_TOTALS
    assert describe_lock_compliance(project.lock, first.run).startswith("This run followed")
    write_project(project, tmp_path / "again.recs")
    assert_deep_equal(project, open_project(tmp_path / "again.recs"))


def test_its_draws_still_mean_what_they_did(project):
    for saved_run, model in zip(project.runs, EXPECTED_TOTALS, strict=True):
        assert get_totals(dataclasses.replace(saved_run.run, tables={}), model) == pytest.approx(
            EXPECTED_TOTALS[model], rel=0.01
        )


def test_its_settings_still_build_the_same_data_and_fit(project):
    (dataset,) = build_datasets(project.data.source, project.data.layout)
    assert dataset.fingerprint == project.latest_run.provenance.fuels["Electricity"].data_hash
    assert study.resolve_defaults(project.latest_run.specification, [dataset]).models == ("IV",)
    assert verify_run(project.runs[0].run, study.run_study).agreement is not Agreement.NONE


@pytest.mark.parametrize("name", ["version_1_two_fuels.recs", "version_1_for_sharing.recs"])
def test_two_fuels_with_checks_open_completely_and_export(name, tmp_path):
    path = Path(__file__).with_name(name)
    run = open_project(path).latest_run
    saved_tables = list(read_saved_tables(path))
    assert len(saved_tables) > 200
    for fuel, key, selections, data in saved_tables:
        actual = build_result_table(run, key, fuel, **selections)
        numeric_columns = list(data.select_dtypes("float"))
        np.testing.assert_array_equal(actual.data[numeric_columns], data[numeric_columns], err_msg=key)
    assert build_result_table(run, "checklist").get_values_by_role("link") is not None
    assert main(["export", str(path), "--no-figures", "--out", str(tmp_path)]) in (0, 3)
    assert (tmp_path / "natural_gas" / "breakdown.csv").exists() and (tmp_path / "checklist.csv").exists()


def test_its_draws_take_a_new_breakdown_that_adds_up_to_the_saved_totals():
    run = recs.open_project(Path(__file__).with_name("version_1_two_fuels.recs")).runs[-1]
    for fuel in run.fuels:
        levels = run.with_reporting(by="TYPEHUQ").table("breakdown", fuel).query("by == 'TYPEHUQ'")
        level_sums = levels.query("method == 'IV'").groupby("end_use")["estimate"].sum()
        np.testing.assert_allclose(
            level_sums, run.table("national", fuel).query("method == 'IV'")["estimate"], rtol=1e-9
        )
