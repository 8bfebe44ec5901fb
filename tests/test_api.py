import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop.cli import main
from recs_desktop.core.files import get_resource_path
from tests.processes import TIMEOUT_SECONDS
from tests.studies import simulate_small_frame

FAST_OPTIONS = {"models": ["I", "II"], "chains": 2, "draws": 300}


@pytest.fixture(scope="module")
def run():
    return recs.fit(simulate_small_frame(), by="TYPEHUQ", **FAST_OPTIONS)


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (get_resource_path("docs") / "python.md").read_text("utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    beta = names["again"].to_datatree("II")["posterior"]["beta"].mean(["chain", "draw"])
    np.testing.assert_allclose(beta[:2], [0.8, 1.2], atol=0.05)
    assert "rests_on" in capsys.readouterr().out


def test_importing_loads_nothing_heavy_and_changes_no_variable():
    script = (
        "import os, sys; before = dict(os.environ); import recs_desktop;"
        "assert not {'numpy', 'pandas', 'PySide6'} & set(sys.modules);"
        "recs_desktop.fit(models='I', draws=100).table('national');"
        "assert 'PySide6' not in sys.modules and dict(os.environ) == before"
    )
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    process = subprocess.run(
        [sys.executable, "-c", script],
        timeout=TIMEOUT_SECONDS,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stderr) == (0, "")


def test_a_frame_gives_what_its_file_gives_on_the_command_line(run, tmp_path):
    simulate_small_frame().to_csv(path := tmp_path / "homes.csv", index=False)
    argv = (
        "--models I,II --chains 2 --draws 300 --by TYPEHUQ --all --no-figures --disclose-small-groups --out"
    )
    main(["run", str(path), *argv.split(), str(tmp_path / "out")])
    for key in ("national", "parameters", "correlations", "breakdown"):
        actual = run.table(key)
        expected = pd.read_csv(tmp_path / "out" / f"{key}.csv")
        assert list(actual) == list(expected)
        numeric_columns = list(actual.select_dtypes("float"))
        np.testing.assert_allclose(actual[numeric_columns], expected[numeric_columns], rtol=1e-6, atol=1e-9)


def test_the_callers_frames_are_not_shared_with_the_run():
    frame = simulate_small_frame()
    run = recs.fit(frame, **FAST_OPTIONS)
    pd.testing.assert_frame_equal(frame, simulate_small_frame())
    expected = (frame["y"] * frame["NWEIGHT"]).sum()
    frame.loc[:, ["y", "NWEIGHT"]] = 1.0
    table = run.table("national")
    table.loc[:, "estimate"] = 0.0
    assert run.table("national").query("method == 'II'")["estimate"].sum() == pytest.approx(expected)


def test_saving_adds_to_a_project_once(run, tmp_path):
    path = tmp_path / "study.recs"
    other = recs.fit(simulate_small_frame(), seed=3, **FAST_OPTIONS)
    for fitted_run in (run, other, run):
        fitted_run.save(path)
    first, second = recs.open_project(path).runs
    assert (first.name, second.name) == ("Run 1", "Run 2")
    pd.testing.assert_frame_equal(first.table("national"), run.table("national"))
    pd.testing.assert_frame_equal(second.table("national"), other.table("national"))


def test_the_primary_model_changes_without_a_refit(run):
    run.table("summary")
    other = run.with_reporting(headlines={"Electricity": "I"})
    totals = run.table("national").query("method == 'I'").set_index("end_use")["estimate"]
    actual_totals = other.table("summary").set_index("end_use")["estimate"]
    assert (run.headline(), other.headline()) == ("II", "I")
    np.testing.assert_allclose(actual_totals, totals[actual_totals.index])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.table("nationl"), "no result called nationl"),
        (lambda run: run.table("national", fuel="coal"), "no fuel called coal"),
        (lambda run: run.table("correlations", model="III"), "no Model III"),
        (lambda run: run.table("national", colour="red"), "no choice called colour"),
        (lambda run: run.table("breakdown_table", measure="median"), "cannot be median"),
        (lambda run: run.with_reporting(by="COLOUR"), "no column COLOUR"),
        (lambda run: recs.fit(simulate_small_frame(), sead=1), "sead"),
        (lambda run: recs.fit(simulate_small_frame(), spec={"sampling": {"draws": 1}}), "sampling.draws"),
    ],
)
def test_an_invalid_argument_is_named_in_the_error(run, call, message):
    with pytest.raises(recs.UserError, match=message):
        call(run)
