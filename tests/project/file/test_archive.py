import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.core.progress import Cancelled, Progress
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.project.file.archive import open_project, save_project, write_project
from recs_desktop.project.locking import lock_specification
from recs_desktop.project.project import Project
from recs_desktop.reporting.registry import TABLE_REGISTRY, iter_exported_tables
from recs_desktop.schema.data_schema import DataSchema, Filter, Join
from recs_desktop.tables.table import Column, Table
from tests.processes import TIMEOUT_SECONDS
from tests.project.projects import assert_deep_equal, build_project, fit_run, load_frame, read_members
from tests.studies import build_result_table, simulate_small_frame


def write_and_reopen(project, directory):
    write_project(project, directory / "again.recs")
    return open_project(directory / "again.recs")


def test_every_field_survives_a_round_trip(project, tmp_path):
    build_result_table(project.latest_run, "homes")
    project = lock_specification(project, project.latest_run.specification)
    project = project.replace_run(dataclasses.replace(project.runs[0], name="Ünï <b>", note="Two\nlines"))
    assert_deep_equal(project, write_and_reopen(project, tmp_path))


def test_tables_built_after_reopening_equal_those_built_before(project, project_path):
    run = open_project(project_path).latest_run
    stored = list(iter_exported_tables(run))
    rebuilt = list(iter_exported_tables(dataclasses.replace(run, tables={})))
    assert len(stored) > 10
    for before, after in zip(stored, rebuilt, strict=True):
        assert_deep_equal(before.table, after.table)


def test_a_later_version_shows_the_saved_numbers_without_computing(project_path, monkeypatch):
    for key, table_spec in TABLE_REGISTRY.items():
        monkeypatch.setitem(TABLE_REGISTRY, key, dataclasses.replace(table_spec, build=None))
    assert {"national", "parameters", "breakdown"} <= {
        export.name for export in iter_exported_tables(open_project(project_path).latest_run)
    }


def test_export_in_a_new_process_writes_the_same_files_without_the_data(tmp_path):
    def run_cli(*argv):
        process = subprocess.run(
            [sys.executable, "-m", "recs_desktop", *argv, "--no-figures"],
            timeout=TIMEOUT_SECONDS,
            cwd=tmp_path,
        )
        assert process.returncode == 0

    simulate_small_frame().to_csv(tmp_path / "homes.csv", index=False)
    run_cli("run", "homes.csv", "--models", "I,II", "--by", "TYPEHUQ", "--out", "a", "--save", "p.recs")
    (tmp_path / "homes.csv").unlink()
    run_cli("export", "p.recs", "--out", "b")
    first, second = (
        {path.name: path.read_bytes() for path in tmp_path.glob(f"{name}/*.csv")} for name in "ab"
    )
    assert {"national.csv", "parameters.csv", "breakdown.csv"} <= first.keys()
    assert first == second


def test_stan_fits_keep_their_sampler_statistics(stan, project, tmp_path):
    run = fit_run(project.data, ("II", "IV"), SamplingSettings("stan", chains=2, draws=100))
    assert run.calibrations["Electricity"].fits["IV"].sampler_stats
    project = Project.from_run(project.data, run)
    assert_deep_equal(project, write_and_reopen(project, tmp_path))


def test_runs_share_one_dataset_and_the_weights_are_not_copied(project, tmp_path):
    rebuilt = dataclasses.replace(
        project.data, datasets=build_datasets(project.data.source, project.data.layout)
    )
    reopened = write_and_reopen(project.add_run(fit_run(rebuilt)), tmp_path)
    (dataset,) = {saved_run.run.calibrations["Electricity"].survey for saved_run in reopened.runs}
    assert dataset is reopened.data.datasets[0]
    assert np.shares_memory(dataset.design.replicates[0], reopened.data.source.frame["BRRWT1"].to_numpy())
    members = read_members(tmp_path / "again.recs")
    assert sum(name.startswith("surveys/") for name in members) == 1
    assert {name.rpartition(".")[2] for name in members} == {"json", "parquet", "npy"}


def test_used_and_categorical_columns_are_kept_and_the_rest_dropped(tmp_path):
    frame = simulate_small_frame().assign(
        address=lambda f: [f"{index} High Street" for index in range(len(f))],
        tenure=lambda f: np.resize(["Owned", "Rented", None], len(f)),
        area=lambda f: np.arange(len(f)) + 0.5,
    )
    frame[["DOEID", "x1"]].iloc[::-1].to_csv(tmp_path / "more.csv", index=False)
    schema = DataSchema(id="DOEID", joins=(Join("more.csv"),), filters=(Filter("AREA", ">", ("20",)),))
    project = build_project(frame.drop(columns="x1"), tmp_path, schema)
    reopened = write_and_reopen(project, tmp_path)
    assert_deep_equal(project, reopened)
    assert {"tenure", "area", "x1"} <= set(reopened.data.source.frame)
    assert "address" not in reopened.data.source.frame
    (dataset,) = build_datasets(reopened.data.source, reopened.data.layout)
    assert dataset.fingerprint == project.data.datasets[0].fingerprint


def test_data_without_roles_keeps_every_column(tmp_path):
    raw_table = load_frame(
        simulate_small_frame().assign(area=lambda f: np.arange(len(f)) + 0.5), tmp_path
    ).source
    reopened = write_and_reopen(Project(LoadedSurvey(raw_table, DataSchema(), ())), tmp_path)
    pd.testing.assert_frame_equal(reopened.data.source.frame, raw_table.frame)


def test_a_public_file_can_be_reestimated_from_its_project(shared, tmp_path):
    loaded_survey = study.load(shared / "data" / "recs2015_mountain.csv.gz")
    project = Project.from_run(loaded_survey, fit_run(loaded_survey))
    reopened = write_and_reopen(project, tmp_path)
    assert_deep_equal(project, reopened)
    assert len(reopened.data.source.frame.columns) < len(loaded_survey.source.frame.columns)
    rebuilt_datasets = build_datasets(reopened.data.source, reopened.data.layout)
    assert [dataset.fingerprint for dataset in rebuilt_datasets] == [
        dataset.fingerprint for dataset in loaded_survey.datasets
    ]


@pytest.mark.parametrize("rows", [0, 4])
def test_tables_with_edge_case_values_survive_a_round_trip(project, tmp_path, rows):
    frame = pd.DataFrame(
        {
            "mixed": [1.5, "Q", np.inf, None],
            "number": [np.nan, np.inf, -0.0, 1e-310],
            "single": np.float32([1, 2, 3, 0.1]),
            "count": pd.array([1, None, 3, 4], dtype="Int64"),
            "flag": [True, False, True, True],
            "text": ["é", None, "", "007"],
        }
    ).iloc[:rows]
    frame = frame if rows else frame.drop(columns="count")
    table = Table("Odd", frame, tuple(Column(key, key, scale=np.float64(2)) for key in frame))
    run = dataclasses.replace(project.latest_run, tables={("Electricity", "odd", ()): table})
    assert_deep_equal(
        run.tables, write_and_reopen(Project.from_run(project.data, run), tmp_path).latest_run.tables
    )


def test_a_table_that_cannot_be_built_does_not_stop_the_save(project, tmp_path, monkeypatch):
    monkeypatch.setitem(
        TABLE_REGISTRY, "beta", dataclasses.replace(TABLE_REGISTRY["beta"], build=lambda _: 1 / 0)
    )
    save_project(Project.from_run(project.data, fit_run(project.data)), tmp_path / "p.recs")
    keys = {key[1] for key in open_project(tmp_path / "p.recs").latest_run.tables}
    assert "national" in keys
    assert "beta" not in keys


def test_a_cancelled_save_leaves_the_earlier_file(project, project_path):
    before = project_path.read_bytes()
    progress = Progress(
        lambda update: "Saving" in update.stage and update.fraction and progress.cancelled.set()
    )
    changed = dataclasses.replace(project, specification=replace(project.specification, models=("III",)))
    with pytest.raises(Cancelled):
        save_project(changed, project_path, progress)
    assert project_path.read_bytes() == before
    assert list(project_path.parent.iterdir()) == [project_path]
