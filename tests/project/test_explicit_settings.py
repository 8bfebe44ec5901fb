"""A specification's explicit settings are obeyed, and its omitted settings are inferred."""

import numpy as np
import pytest

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.io.reading import read_raw_table
from recs_desktop.models.priors import Priors
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.project.template import read_specification, write_specification
from recs_desktop.specification import Specification
from tests.studies import build_result_table, fit_study, simulate_small_frame

FIRST_RELEASE_HEADER = (
    "# A RECS Desktop specification: columns, priors and settings. What is left out takes its default.\n"
)


@pytest.fixture
def path(tmp_path):
    homes = simulate_small_frame().rename(columns=lambda name: name.replace("BRRWT", "NWEIGHT"))
    homes.assign(heat=homes.x1, cool=homes.x2, water=homes.x3).to_csv(tmp_path / "homes.csv", index=False)
    return tmp_path / "homes.csv"


def read_schema(path, text):
    """Return the schema in `text`, after checking that it survives a round trip through a template."""
    (toml := path.with_suffix(".toml")).write_text(text)
    specification = read_specification(toml)
    write_specification(specification, toml)
    assert read_specification(toml) == specification
    return specification.layout


def format_fuel_toml(*labels, extra_settings=""):
    end_uses = zip(("heat", "cool", "water"), labels, strict=True)
    entries = ", ".join(f'{{column = "{column}", label = "{label}"}}' for column, label in end_uses)
    return f'[[layout.fuels]]\nbill = "y"\nend_uses = [{entries}]\n{extra_settings}'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {"scheme": "", "weight": "NWEIGHT", "cells": ("TYPEHUQ", "DIVISION")}),
        ('layout.scheme = "fay"', {"scheme": "fay", "weight": "NWEIGHT"}),
        ("layout.cells = []", {"cells": (), "scheme": ""}),
        ('layout.weight = ""', {"weight": "", "replicates": ()}),
        ("layout.replicates = []", {"weight": "NWEIGHT", "replicates": ()}),
        ('layout.id = ""', {"id": ""}),
        (FIRST_RELEASE_HEADER + '[layout]\nscheme = "fay"\nfay = 0.5', {"scheme": ""}),
        (format_fuel_toml("a", "b", "Unknown"), {"weight": "", "cells": ()}),
    ],
)
def test_an_explicit_default_overrides_the_files_names(path, text, expected):
    schema = resolve_schema(read_raw_table(path), read_schema(path, text))
    assert {name: getattr(schema, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("text", "residual_index"),
    [
        (format_fuel_toml("Unknown", "Cooling", "Other"), 0),
        (format_fuel_toml("Heating", "Other uses", "Water"), 1),
        (format_fuel_toml("Unknown", "Cooling", "Water", extra_settings='unknown = "x2"'), 1),
        (FIRST_RELEASE_HEADER + format_fuel_toml("Heating", "Cooling", "Water"), 2),
    ],
)
def test_the_residual_end_use_is_the_one_so_labelled(path, text, residual_index):
    fuel = study.load(path, read_schema(path, text)).datasets[0].fuel
    assert (fuel.unknown_index, len(fuel.end_uses)) == (residual_index, 3)


def test_a_missing_residual_end_use_is_added_once(path):
    loaded_survey = study.load(path, read_schema(path, format_fuel_toml("Heating", "Cooling", "Water")))
    dataset = loaded_survey.datasets[0]
    assert (dataset.fuel.labels[2:], dataset.fuel.unknown_index) == (["Water", "Unknown"], 3)
    sums = dataset.estimates[:, :3].sum(axis=1)
    np.testing.assert_allclose(dataset.estimates[:, 3], np.median(sums[sums > 0]) / 10, rtol=0.05)
    write_specification(Specification(layout=loaded_survey.layout), path.with_suffix(".toml"))
    reloaded = study.load(path, read_specification(path.with_suffix(".toml")).layout)
    assert reloaded.datasets[0].fingerprint == dataset.fingerprint


def test_a_generic_column_keeps_its_key_when_an_earlier_one_is_absent():
    homes = simulate_small_frame().drop(columns="x3")
    run = fit_study(homes, priors={"Electricity": Priors({"x4": {"mean": 1.7, "sd": 1e-4}})})
    national = build_result_table(run, "national").data.pivot(
        index="end_use", columns="method", values="estimate"
    )
    assert national.index.tolist() == ["x1", "x2", "x4", "x5"]
    assert national.engineering["x4"] == pytest.approx(homes.x4 @ homes.NWEIGHT)
    beta = run.calibrations["Electricity"].fits["II"].pooled_draws["beta"]
    assert beta[:, 2].mean() == pytest.approx(1.7, 1e-3)
    with pytest.raises(UserError, match="x3"):
        fit_study(homes, priors={"Electricity": Priors({"x3": {"mean": 1.7}})})
