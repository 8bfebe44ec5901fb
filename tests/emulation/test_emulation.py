import numpy as np
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop import study
from recs_desktop.emulation.gaussian_process import fit_output, measure_errors, predict_linearly
from recs_desktop.emulation.homes import OUTSIDE_COLUMN, read_emulated_homes
from recs_desktop.emulation.inputs import CategoricalInput
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.template import parse_specification
from tests import resstock_survey
from tests.project.projects import read_members
from tests.simulator_runs import OUTPUTS, build_layout, simulate_homes, simulate_survey, write_runs


@pytest.fixture(scope="module")
def runs_path(tmp_path_factory):
    return write_runs(tmp_path_factory.mktemp("simulator"))


@pytest.fixture(scope="module")
def run(runs_path):
    return recs.fit(simulate_survey(), spec={"layout": build_layout(runs_path)}, models="I")


def load_survey(homes, layout):
    return study.load(homes, parse_specification({"layout": layout}, "test").layout)


def get_estimates(run):
    return run.run.calibrations["Electricity"].survey.estimates


def test_estimates_match_the_closed_form_and_absent_end_uses_are_exactly_zero(run):
    expected = simulate_survey()[OUTPUTS].to_numpy()
    np.testing.assert_allclose(get_estimates(run), expected, rtol=0.03)
    validation = run.table("emulator_validation")
    assert (validation["r_squared"] > 0.995).all()
    assert (validation["linear_r_squared"][:2] < 0.95).all()


def test_validation_detects_an_output_that_the_inputs_do_not_explain(tmp_path):
    runs = simulate_homes(150, seed=1).assign(other=np.random.default_rng(0).uniform(1500, 3500, 150))
    runs.to_csv(tmp_path / "runs.csv", index=False)
    (dataset,) = load_survey(simulate_survey(), build_layout(tmp_path / "runs.csv")).datasets
    assert [warning.cause[:32] for warning in dataset.data_warnings] == ["The emulator of Other has an R² "]


def test_a_rare_category_that_is_zero_by_chance_keeps_its_end_use():
    rng = np.random.default_rng(0)
    codes = np.repeat([0.0, 1.0, 2.0], [100, 100, 2])
    outputs = np.where((codes == 1) & (rng.random(202) < 0.6), 100.0, 0.0)
    assert fit_output([CategoricalInput("kind", ("a", "b", "c"))], codes[:, None], outputs).zeros == [
        (0, 0.0)
    ]


def test_units_suffixes_letter_case_and_derived_columns_give_the_same_estimates(run, tmp_path):
    runs = simulate_homes(150, seed=1)
    runs[OUTPUTS] *= 3.412
    runs.assign(setpoint=runs["setpoint"].astype(str) + " C").to_csv(tmp_path / "runs.csv", index=False)
    homes = simulate_survey()
    homes = homes.assign(walls=homes["walls"].str.upper(), half_area=homes.pop("area") / 2)
    layout = build_layout(tmp_path / "runs.csv", unit="kBtu", columns={"area": "full_area"})
    (dataset,) = load_survey(homes, layout | {"derived": {"full_area": "2 * half_area"}}).datasets
    np.testing.assert_allclose(dataset.estimates, get_estimates(run), rtol=2e-3)


def test_homes_outside_the_runs_are_counted_flagged_and_can_be_filtered(runs_path):
    homes = simulate_survey()
    homes.loc[:1, "area"] = [260, np.nan]
    homes.loc[2, "walls"] = "Straw"
    (dataset,) = load_survey(homes, build_layout(runs_path)).datasets
    assert np.flatnonzero(dataset.raw_table.get_column(OUTSIDE_COLUMN)).tolist() == [0, 1, 2]
    assert (dataset.estimates[:3, 0] > 0).all()
    assert any(f"3 of the {len(homes)} homes" in warning.cause for warning in dataset.data_warnings)
    filters = [{"column": OUTSIDE_COLUMN, "values": ["0"]}]
    (filtered,) = load_survey(homes, build_layout(runs_path) | {"filters": filters}).datasets
    np.testing.assert_allclose(filtered.estimates, dataset.estimates[3:])


def set_cell(column, value):
    return lambda frame: frame.assign(**{column: frame[column].astype(object).mask(frame.index == 3, value)})


@pytest.mark.parametrize(
    ("edit_runs", "settings", "expected"),
    [
        (set_cell("area", "12O"), {}, "runs.csv, row 5, column area: “12O” is not a number"),
        (set_cell("area", np.nan), {}, "runs.csv, row 5, column area: the input is blank"),
        (set_cell("heating", np.nan), {}, "runs.csv, row 5, column heating: the output is blank"),
        (set_cell("heating", -9), {}, "runs.csv, row 5, column heating: the output is negative"),
        (lambda runs: runs.head(20), {}, "has 20 runs"),
        (lambda runs: runs.assign(area=runs["area"] * 10.76), {}, "column area: .* outside the runs"),
        (lambda runs: runs.drop(columns="walls"), {}, "runs.csv has no column walls"),
        (lambda runs: runs.assign(age=1), {"inputs": ["area", "age"]}, "has no column age"),
        (pd.DataFrame, {"calibrated": ["walls"]}, "only a numeric input"),
        (pd.DataFrame, {"categorical": ["colour"]}, "colour is not among"),
        (pd.DataFrame, {"unit": "furlongs"}, "not a unit of energy"),
    ],
)
def test_invalid_runs_or_settings_are_named(tmp_path, edit_runs, settings, expected):
    edit_runs(simulate_homes(150, seed=1)).to_csv(tmp_path / "runs.csv", index=False)
    with pytest.raises(recs.UserError, match=expected):
        load_survey(simulate_survey(), build_layout(tmp_path / "runs.csv", **settings))


def test_a_project_holds_the_runs_and_applies_them_to_new_homes(run, runs_path, tmp_path):
    run.save(path := tmp_path / "study.recs")
    project = open_project(path)
    (dataset,) = build_datasets(project.data.source, project.data.layout)
    np.testing.assert_allclose(dataset.estimates, get_estimates(run))
    applied = recs.open_project(path).runs[0].apply(simulate_survey().head(40).drop(columns="kwh"))
    np.testing.assert_allclose(get_estimates(applied), get_estimates(run)[:40])
    save_project(project, tmp_path / "copy.recs", household_data=False)
    assert not any(
        runs_path.parent.name.encode() in member for member in read_members(tmp_path / "copy.recs").values()
    )
    assert len(recs.open_project(tmp_path / "copy.recs").runs[0].table("emulator_validation")) == 3


def test_the_emulator_beats_a_linear_regression_on_resstock(shared, tmp_path):
    homes = resstock_survey.read_homes(shared / "data")
    homes.head(resstock_survey.RUN_COUNT).to_csv(tmp_path / "runs.csv", index=False)
    survey = homes.tail(2000)
    loaded = load_survey(survey, resstock_survey.build_layout(tmp_path / "runs.csv", ["Electricity"]))
    (dataset,) = loaded.datasets
    emulated = read_emulated_homes(dataset.raw_table, loaded.layout.simulator)
    runs = emulated.runs
    for output in ("electric_heating", "cooling"):
        expected = survey[output].to_numpy()
        linear = predict_linearly(runs.inputs, runs.values, runs.read_outputs(output), emulated.values)
        actual = measure_errors(expected, dataset.raw_table.get_column(f"emulated_{output}").to_numpy())
        assert actual.r_squared > measure_errors(expected, linear).r_squared
        assert actual.absolute_error < 0.7 * measure_errors(expected, linear).absolute_error


def test_model_vi_recovers_an_input_that_the_survey_did_not_ask(runs_path):
    homes = simulate_survey(200, setpoint=22.0).drop(columns="setpoint")
    specification = {
        "layout": build_layout(runs_path, calibrated=["setpoint"]),
        # Both heating and the residual follow the floor area, so the bills alone hardly separate them.
        "priors": {"Electricity": {"shared": {"discrepancy_scale": 0.1}, "end_uses": {"x3": {"sd": 0.1}}}},
    }
    calibrated = recs.fit(homes, spec=specification, models="VI", chains=2, draws=200)
    (row,) = calibrated.table("calibrated_assumptions").itertuples()
    assert 20 < row.lower_95 < 22 < row.upper_95
    assert row.sd < row.prior_sd / 2

    with pytest.raises(recs.UserError, match="Mark an input of the simulator as calibrated"):
        recs.fit(simulate_survey(), spec={"layout": build_layout(runs_path)}, models="VI")
    with pytest.raises(recs.UserError, match="“area”, which is not a calibrated input"):
        recs.fit(homes, spec=specification | {"assumption_priors": {"area": {"sd": 1}}}, models="VI")
