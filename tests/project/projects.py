"""Builders of small projects, and helpers that inspect and modify their files."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping

import numpy as np
import pandas as pd

from recs_desktop import study
from recs_desktop.models.model import Model
from recs_desktop.project.project import Project
from recs_desktop.specification import Specification
from tests.studies import FAST_SAMPLING, run_unchecked_study


def fit_run(loaded_survey, models=("II",), sampling=FAST_SAMPLING, **settings):
    specification = Specification(models=models, sampling=sampling, layout=loaded_survey.layout, **settings)
    return run_unchecked_study(loaded_survey.datasets, specification)


def load_frame(frame, directory, schema=None):
    frame.to_csv(path := directory / "homes.csv", index=False)
    return study.load(path, schema)


def build_project(frame, directory, schema=None, **settings):
    loaded_survey = load_frame(frame, directory, schema)
    return Project.from_run(loaded_survey, fit_run(loaded_survey, **settings))


def assert_deep_equal(expected, actual, path="project"):
    """Compare recursively, field by field, so that a field which is not saved is detected."""
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(expected, actual, check_exact=True, obj=path)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(expected, actual, strict=True, err_msg=path)
    elif isinstance(expected, Model):
        assert type(expected) is type(actual)
        assert_deep_equal(
            (expected.dataset, expected.priors, expected.home_indices),
            (actual.dataset, actual.priors, actual.home_indices),
        )
    elif dataclasses.is_dataclass(expected):
        for name in (field.name for field in dataclasses.fields(expected)):
            expected_value = getattr(expected, name)
            actual_value = getattr(actual, name)
            if name == "frame":
                assert_deep_equal(expected_value[actual_value.columns], actual_value, f"{path}.frame")
            elif name in ("column_labels", "value_labels"):
                assert {
                    key: expected_value[key] for key in actual.frame if key in expected_value
                } == actual_value
            # The homes that filters drop are not saved.
            elif name != "unfiltered":
                assert_deep_equal(expected_value, actual_value, f"{path}.{name}")
    elif isinstance(expected, Mapping | tuple):
        keys = list(expected) if isinstance(expected, Mapping) else range(len(expected))
        assert keys == (list(actual) if isinstance(expected, Mapping) else range(len(actual))), path
        for key in keys:
            assert_deep_equal(expected[key], actual[key], f"{path}[{key}]")
    else:
        assert expected == actual, path


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def find_member(members, prefix):
    return next(name for name in members if name.startswith(prefix))


def edit_json(members, prefix, change):
    name = find_member(members, prefix)
    document = json.loads(members[name])
    change(document)
    members[name] = json.dumps(document).encode()


def read_saved_tables(path):
    """Yield (fuel, result key, picks, data) for each table of the latest run, read with zipfile."""
    members = read_members(path)
    run = json.loads(members[json.loads(members["project.json"])["runs"][-1]])
    for table in run["tables"]:
        parts = [pd.read_parquet(io.BytesIO(members[part])) for part in table["parts"]]
        yield table["fuel"], table["result"], dict(table["picks"]), pd.concat(parts, axis=1)
