"""Format 2 projects of a simulated survey with bills, meters and Model V. Never regenerate the fixtures."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from recs_desktop.cli import EXIT_NOT_CONVERGED, main
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.project.file.archive import open_project, write_project
from recs_desktop.project.locking import describe_lock_compliance
from recs_desktop.project.staleness import list_changes_since
from tests.project.projects import assert_deep_equal, read_saved_tables
from tests.studies import build_result_table

FULL_PROJECT = Path(__file__).with_name("version_2.recs")
SHARED_COPY = Path(__file__).with_name("version_2_for_sharing.recs")


@pytest.mark.parametrize("path", [FULL_PROJECT, SHARED_COPY], ids=["full", "shared"])
def test_saved_tables_open_unchanged_and_export(path, tmp_path):
    project = open_project(path)
    saved_tables = list(read_saved_tables(path))
    assert {"national", "monthly", "meters", "savings", "breakdown"} <= {key for _, key, *_ in saved_tables}
    for fuel, key, selections, expected in saved_tables:
        actual = build_result_table(project.latest_run, key, fuel, **selections).data
        columns = list(expected.select_dtypes("float"))
        np.testing.assert_array_equal(actual[columns], expected[columns], err_msg=key)
    assert describe_lock_compliance(project.lock, project.latest_run).startswith("This run followed")
    # The fixture has 200 draws, too few to converge.
    assert main(["export", str(path), "--no-figures", "--out", str(tmp_path)]) == EXIT_NOT_CONVERGED
    assert (tmp_path / "monthly.csv").exists()


@pytest.mark.parametrize("key", ["national", "monthly"])
def test_saved_draws_reproduce_the_saved_estimates(key):
    run = open_project(FULL_PROJECT).latest_run
    actual = build_result_table(dataclasses.replace(run, tables={}), key).data["estimate"]
    np.testing.assert_allclose(actual, build_result_table(run, key).data["estimate"], rtol=1e-4)


def test_saved_settings_rebuild_the_same_data():
    project = open_project(FULL_PROJECT)
    (dataset,) = build_datasets(project.data.source, project.data.layout)
    assert len(dataset.meters.home_indices) == 12
    assert dataset.fingerprint == project.latest_run.provenance.fuels["Electricity"].data_hash
    assert list_changes_since(project, project.latest_run) == []


def test_project_survives_a_round_trip_through_the_current_format(tmp_path):
    project = open_project(FULL_PROJECT)
    write_project(project, tmp_path / "copy.recs")
    assert_deep_equal(project, open_project(tmp_path / "copy.recs"))
