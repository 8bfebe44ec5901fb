"""Applying a calibration to other homes, using it as priors, and comparing runs on different homes."""

import json

import numpy as np
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop.cli import main
from recs_desktop.project.comparison import build_change_table
from recs_desktop.project.project import SavedRun
from recs_desktop.project.template import read_specification
from tests.studies import simulate_small_frame

KEYS = [f"x{k}" for k in range(1, 6)]
FAST_SAMPLING = {"chains": 2, "draws": 300}


@pytest.fixture(scope="module")
def frame():
    return simulate_small_frame(home_count=400)


@pytest.fixture(scope="module")
def run(frame):
    return recs.fit(frame, models=["II", "III", "IV"], **FAST_SAMPLING)


def test_some_of_the_fitted_homes_get_the_end_uses_that_they_had(run, frame):
    is_selected = ((frame["DIVISION"] == 2) & (frame["TYPEHUQ"] > 1)).to_numpy()
    applied = run.apply(frame[is_selected])
    for model in ("II", "III", "IV"):
        before, after = (fitted_run.table("homes", model=model)[KEYS] for fitted_run in (run, applied))
        np.testing.assert_allclose(after, before[is_selected], rtol=1e-6)
    assert applied.trust() == run.trust()


def test_homes_with_no_bills_get_their_calibrated_estimates(run, frame):
    new_homes = (
        frame.drop(columns=["y", *frame.filter(regex="^(official|BRRWT)")]).head(50).assign(DIVISION=9)
    )
    applied = run.apply(new_homes, by="TYPEHUQ")
    beta = run.table("parameters").query("model == 'II' and parameter.str.startswith('beta')")["mean"]
    totals = applied.table("national").query("method == 'II'")["estimate"]
    np.testing.assert_allclose(totals, beta.to_numpy() * (new_homes["NWEIGHT"] @ new_homes[KEYS]))
    assert "checklist" not in applied.results()
    for key in applied.results():
        assert len(applied.table(key)), key
    assert "fitted to other homes" in applied.table("summary")["warning"][0]


def test_the_command_applies_a_project_and_an_applied_run_can_be_saved(run, frame, tmp_path):
    run.save(project := tmp_path / "study.recs")
    frame.drop(columns="y").tail(60).to_csv(data := tmp_path / "new.csv", index=False)
    (applied := run.apply(data)).save(project)
    argv = ["apply", project, data, "--no-figures", "--out", tmp_path / "out"]
    assert main(list(map(str, argv))) == (0 if run.converged else 3)
    written = pd.read_csv(tmp_path / "out" / "national.csv")["estimate"]
    reopened = recs.open_project(project).runs[-1]
    np.testing.assert_allclose(written, applied.table("national")["estimate"])
    pd.testing.assert_frame_equal(reopened.table("homes"), applied.table("homes"))
    assert json.loads((tmp_path / "out" / "run.json").read_bytes())["source"] == "new.csv"


def test_a_file_that_lacks_an_end_use_is_rejected(run, frame):
    with pytest.raises(recs.UserError, match="no column x2"):
        run.apply(frame.drop(columns="x2"))


def test_a_result_as_priors_gives_about_what_both_samples_give_together():
    homes = simulate_small_frame(home_count=1200, end_use_count=3).drop(columns=["TYPEHUQ", "DIVISION"])

    def fit_beta(frame, **settings):
        return recs.fit(frame, models=["II"], **settings).table("parameters").head(3)

    first = recs.fit(homes.head(600), models=["II"])
    updated = fit_beta(homes.tail(600), spec=first.as_priors())
    separate = fit_beta(homes.tail(600))
    pooled = fit_beta(homes)
    assert (np.abs(updated["mean"] - pooled["mean"]) < pooled["sd"]).all()
    assert (updated["sd"] < 0.8 * separate["sd"]).all()


def test_runs_on_different_homes_are_compared_for_each_home_with_independent_errors():
    all_homes = simulate_small_frame(home_count=900, replicate_count=0)
    halves = all_homes.head(600), all_homes.tail(300)
    first, second = (SavedRun(recs.fit(half, models=["II"], **FAST_SAMPLING).run, "Run") for half in halves)
    change = build_change_table(first, second, "Electricity").data.set_index("label").loc["All end uses"]
    means = [np.average(half["y"], weights=half["NWEIGHT"]) for half in halves]
    variances = [
        len(half) * (half["NWEIGHT"] * (half["y"] - mean) / half["NWEIGHT"].sum()).var()
        for half, mean in zip(halves, means, strict=True)
    ]
    assert change["average_change"] == pytest.approx(means[1] - means[0])
    assert change["average_change_se"] == pytest.approx(sum(variances) ** 0.5)
    assert change["share_change"] == pytest.approx(0, abs=1e-9)


def test_exported_priors_omit_a_posterior_based_on_one_home(frame, tmp_path):
    frame.assign(x3=frame["x3"].where(frame.index == frame["x3"].idxmax(), 0)).to_csv(
        tmp_path / "homes.csv", index=False
    )
    argv = [
        "run",
        tmp_path / "homes.csv",
        "--models",
        "II",
        "--no-figures",
        "--next-priors",
        "--out",
        tmp_path,
    ]
    assert main(list(map(str, argv))) == 0
    priors = read_specification(tmp_path / "next-priors.toml").priors["Electricity"].end_uses
    assert (priors["x3"]["mean"], priors["x3"]["sd"]) == (1, 0.25)
    assert priors["x1"]["sd"] < 0.1


def test_an_end_use_that_one_survey_lacks_is_not_comparable():
    homes = simulate_small_frame(home_count=600, replicate_count=0)
    frames = homes.head(400), homes.tail(200).assign(x3=0.0)
    first, second = (SavedRun(recs.fit(frame, models="I").run, "Run") for frame in frames)
    change = build_change_table(first, second, "Electricity").data.set_index("label")
    assert change.index[change["comparability"] == "Not comparable"].tolist() == ["x3"]
    assert change.index[change["average_change"].isna()].tolist() == ["x3"]


def test_end_uses_that_one_year_of_recs_does_not_ask_about_are_not_comparable(shared):
    paths = (shared / "data" / name for name in ("recs2009_public.csv.gz", "recs2015_mountain.csv.gz"))
    first, second = (SavedRun(recs.fit(path, models="I", **FAST_SAMPLING).run, "Run") for path in paths)
    change = build_change_table(first, second, "Electricity").data
    actual = set(change.query("comparability != ''")["label"])
    assert actual == {"Other reported uses", "Electric vehicles", "Other fans"}
