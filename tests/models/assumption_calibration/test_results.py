"""Model VI on the built-in engineering model, through the API, projects, exports and the report."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose

from recs_desktop import api, study
from recs_desktop.cli import main
from recs_desktop.core.errors import UserError
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportFigure, ReportTable
from recs_desktop.project.sharing import remove_household_data
from recs_desktop.project.template import read_specification, write_specification
from recs_desktop.specification import Specification
from tests.export.selections import select_all_sections
from tests.models.assumption_calibration.surveys import (
    SCHEMA,
    TRUE_ASSUMPTIONS,
    UNCERTAIN_KEYS,
    fix_other_assumptions,
    simulate_homes,
)
from tests.studies import FAST_SAMPLING, simulate_small_frame


@pytest.fixture(scope="module")
def frame():
    return simulate_homes()


@pytest.fixture(scope="module")
def fitted(frame):
    specification = Specification(
        sampling=FAST_SAMPLING, layout=SCHEMA, assumption_priors=fix_other_assumptions()
    )
    return api.fit(frame, spec=specification, models="I,VI")


@pytest.fixture(scope="module")
def project_path(fitted, tmp_path_factory):
    fitted.save(path := tmp_path_factory.mktemp("project") / "study.recs")
    return path


def test_the_changed_assumptions_are_recovered(fitted):
    assert [fitted.headline(fuel) for fuel in fitted.fuels] == ["VI", "VI"]
    table = fitted.table("calibrated_assumptions")
    assert " ".join(table.columns[:9]) == "key label unit default mean sd lower_95 upper_95 contraction"
    table = table.set_index("key")
    assert set(table.index) == set(UNCERTAIN_KEYS)
    for key, value in TRUE_ASSUMPTIONS.items():
        row = table.loc[key]
        assert row["lower_95"] < value < row["upper_95"]
        assert abs(row["mean"] - value) < abs(row["default"] - value) and row["contraction"] > 0.1
    assert table.loc["pool_pump", ["contraction", "shift"]].tolist() == [0, 0]


@pytest.mark.parametrize("fuel", ["Electricity", "Natural gas"])
def test_the_steps_lead_from_the_engineering_estimate_to_the_calibrated_total(fitted, fuel):
    national = fitted.table("national", fuel).set_index(["method", "end_use"])["estimate"]
    for key, steps in fitted.table("assumption_effects", fuel).groupby("end_use"):
        values = steps["estimate"].to_numpy()
        assert_allclose(values[[0, -1]], [national["engineering", key], national["VI", key]])
        assert_allclose(np.cumsum(values[:-1]), [*steps["start"].iloc[1:-1], values[-1]])


def test_the_waterfall_names_the_assumption_that_was_changed(fitted):
    steps = fitted.table("waterfall", end_use="x1").set_index("component")["estimate"]
    assert steps.index[1] == "Heat loss of homes built for electric heat"
    assert steps.iloc[1] < 0.5 * (steps["Calibrated total"] - steps["Engineering estimate"]) < 0


def test_a_reopened_project_rebuilds_the_same_tables(fitted, project_path):
    (reopened,) = api.open_project(project_path).runs
    reopened.run.tables.clear()
    for key in ("calibrated_assumptions", "assumption_effects", "emulator_error"):
        pd.testing.assert_frame_equal(reopened.table(key), fitted.table(key))


def test_exports_withhold_a_rare_end_use_and_save_the_assumptions(frame, fitted, project_path, tmp_path):
    main(["export", str(project_path), "--out", str(tmp_path), "--no-figures", "--next-assumptions"])
    steps = pd.read_csv(tmp_path / "assumption_effects.csv")
    assert steps.query("end_use == 'x20'")["estimate"].isna().tolist() == [True] * 4
    assert steps.query("end_use == 'x1'")["estimate"].notna().all()

    saved = read_specification(tmp_path / "next-assumptions.toml")
    assert saved == fitted.as_assumptions()
    means = pd.read_csv(tmp_path / "calibrated_assumptions.csv").set_index("key")["mean"]
    assert saved.layout.assumptions == pytest.approx(
        means[list(saved.layout.assumptions)].to_dict(), rel=1e-4
    )
    errors = [
        np.std(np.log(dataset.annual_bills / dataset.estimates.sum(axis=1)))
        for assumptions in ({}, saved.layout.assumptions)
        for dataset in study.load(frame, replace(SCHEMA, assumptions=assumptions)).datasets[:1]
    ]
    assert errors[1] < 0.8 * errors[0]


def test_the_report_and_a_copy_for_sharing_have_the_results(fitted):
    shared = remove_household_data(fitted.project).latest_run
    assert not shared.calibrations
    elements = build_report(select_all_sections(shared), checks=False).elements
    captions = " ".join(item.caption for item in elements if isinstance(item, ReportFigure | ReportTable))
    assert "to the calibrated total: space heating" in captions and "assumptions that moved most" in captions


def test_the_checklist_tests_the_emulator(fitted):
    steps = fitted.table("checklist", "Natural gas", model="VI").set_index("step")["status"]
    assert steps[["Emulator", "Interval coverage", "Priors against data"]].tolist() == ["Passed"] * 3


def test_applying_the_run_to_its_own_homes_gives_its_totals(frame, fitted):
    totals = [
        run.table("national").query("method == 'VI'")["estimate"] for run in (fitted, fitted.apply(frame))
    ]
    assert_allclose(*totals, rtol=0.02)


def test_priors_in_a_metric_specification_keep_their_meaning(tmp_path):
    overrides = {"tank_temperature": {"sd": 9.0, "low": 104.0}}
    specification = Specification(layout=replace(SCHEMA, unit_system="metric"), assumption_priors=overrides)
    write_specification(specification, path := tmp_path / "study.toml")
    assert "sd = 5.0" in path.read_text("utf-8") and "low = 40.0" in path.read_text("utf-8")
    assert read_specification(path).assumption_priors == overrides


def test_estimates_from_columns_cannot_take_model_vi():
    with pytest.raises(UserError, match="needs estimates from the built-in engineering model"):
        api.fit(simulate_small_frame(), models="VI")
