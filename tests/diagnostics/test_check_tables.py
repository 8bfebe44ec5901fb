"""Every check builds for every model and edge case, can be cancelled, and discloses no home's values."""

from dataclasses import replace

import numpy as np
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Cancelled, Progress
from recs_desktop.models.registry import MODELS
from recs_desktop.reporting.checks import registry
from recs_desktop.reporting.checks.comparison_tables import build_comparison_table
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table, iter_exported_tables
from recs_desktop.reporting.results.table_spec import Section, TableContext
from recs_desktop.run import Calibration
from recs_desktop.schema.data_schema import Correction, DataSchema
from tests.diagnostics.surveys import get_fit, simulate_clean_frame
from tests.studies import build_result_table, build_test_datasets, fit_study, simulate_small_frame

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PLANTED_BILL = 876_543.0
PLANTED_ID = 987_654_321
PER_HOME = [result.key for result in registry.TABLE_SPECS if result.is_per_home]


def build_all_checks(run):
    return {export.name: export.table for export in iter_exported_tables(run, [Section.CHECKS], PER_HOME)}


def test_every_check_builds_for_every_model_of_annual_bills(stan):
    dataset, *_ = build_test_datasets(frame := simulate_small_frame(200))
    models = {name for name, model in MODELS.items() if not model.get_unmet_requirement(dataset)}
    run = fit_study(frame, tuple(models))
    tables = build_all_checks(run)
    assert next(iter(tables)) == "checklist"
    assert all(set(tables[key].data["model"]) == models for key in ("checklist", "stepwise-forward", "kfold"))
    assert " ".join(tables["comparison"].data) == "model elpd_loo se p_loo elpd_diff se_diff elpd_waic"
    assert tables["comparison"].data.notna().all(axis=None)


def test_stan_models_can_be_refitted_fold_by_fold(stan):
    run = fit_study(simulate_small_frame(200), ("II-t",))
    fast, refitted = (
        build_result_table(run, "kfold", refit=route).data.iloc[0] for route in ("quick", "all")
    )
    assert (fast["route"], refitted["route"]) == ("Leave-one-out, not refitted", "10 refits")
    assert refitted["elpd"] == pytest.approx(fast["elpd"], abs=4)


EDGE_CASES = {
    "one end use": lambda frame: frame[["y", "x6"]].rename(columns={"x6": "x1"}),
    "a dozen homes": lambda frame: frame.head(12),
    "tiny cells": lambda frame: frame.assign(DIVISION=np.arange(len(frame)) // 4),
    "a copy and an absent end use": lambda frame: frame.assign(x2=frame["x1"], x3=0.0),
    "unbilled homes": lambda frame: frame.assign(y=frame["y"].mask(frame.index % 7 == 0)),
    "equal estimates": lambda frame: frame[["y"]].assign(x1=4000.0, x2=5000.0),
}


@pytest.mark.parametrize("transform", EDGE_CASES.values(), ids=EDGE_CASES)
def test_every_check_builds_on_an_edge_case(transform):
    tables = build_all_checks(fit_study(transform(simulate_clean_frame(homes=80)), ("I", "III")))
    assert np.isfinite(tables["comparison"].data["elpd_loo"]).all()
    assert not tables["checklist"].data["finding"].str.contains(r"\b(?:nan|inf)\b").any()


@pytest.mark.parametrize("alone_in_its_cell", [False, True])
def test_no_planted_bill_or_id_is_exported(alone_in_its_cell):
    frame = simulate_clean_frame(homes=301)
    frame.loc[5, ["y", "DOEID", "DIVISION"]] = PLANTED_BILL, PLANTED_ID, 9 if alone_in_its_cell else 1
    confirmed = DataSchema(corrections=(Correction(("y",), "confirm", rows=(7,)),))
    run = fit_study(frame, ("I", "II", "III"), schema=confirmed)
    tables = [
        table
        for entry in iter_exported_tables(run, tuple(Section))
        for table in (entry.table, *entry.figures.values())
    ]
    # A project shared without its homes also keeps the summaries that were opened with other options.
    tables += [
        build_result_table(run, "residual_groups", against=f"column:{name}") for name in ("y", "DOEID")
    ]
    for entry in tables:
        numbers = entry.data.select_dtypes("number").to_numpy(dtype=float).ravel()
        text_columns = entry.data.select_dtypes(exclude="number").to_csv()
        text = f"{entry.title} {entry.notes} {entry.figure} {text_columns}"
        assert not np.isclose(numbers[:, None], [PLANTED_BILL, PLANTED_ID], rtol=1e-5).any(), entry.title
        assert not np.isin(numbers, frame["y"]).any(), entry.title
        assert not any(str(int(value)) in text.replace(",", "") for value in (PLANTED_BILL, PLANTED_ID)), (
            entry.title
        )
    for key in PER_HOME:
        home = build_result_table(run, key).data.set_index("row").loc[5]
        assert (home["bill"], home["id"]) == (PLANTED_BILL, str(PLANTED_ID))


def test_two_homes_are_checked_as_far_as_they_can_be():
    checklist = build_all_checks(fit_study(simulate_small_frame().iloc[:2]))["checklist"]
    statuses = checklist.data.set_index("step")["status"]
    assert (statuses[["Fit by cell", "Shape of residuals"]] == "Not tested").all()


def test_row_is_the_position_in_the_survey_where_homes_are_not_fitted():
    frame = simulate_clean_frame(homes=100)
    frame.loc[:9, "y"] = np.nan
    actual = build_result_table(fit_study(frame), "residuals", against="column:x2").data
    assert list(actual["row"]) == list(range(10, 100))
    assert list(actual["against"]) == list(frame["x2"][10:])


def test_residuals_group_by_text_and_by_columns_with_blanks():
    frame = simulate_clean_frame(homes=200)
    frame = frame.assign(
        roof=np.where(frame.index % 2, "tile", "slate"), age=frame["x6"].mask(frame.index < 30), no=np.nan
    )
    run = fit_study(frame.assign(y=frame["y"] + 600 * (frame["roof"] == "tile")))
    roofs = build_result_table(run, "residual_groups", against="column:roof").data.set_index("group")
    assert roofs["upper"]["slate"] < 0 < roofs["lower"]["tile"]
    ages = build_result_table(run, "residual_groups", against="column:age").data.set_index("group")["homes"]
    assert ages["Missing"] == 30 and ages.sum() == 200
    assert list(build_result_table(run, "residual_groups", against="column:no").data["homes"]) == [200]
    assert build_result_table(run, "residual_order", along="column:roof").data["autocorrelation"][0] > 0.1


def test_the_pair_plot_marks_divergences():
    run = fit_study(simulate_clean_frame(homes=100))
    fit = get_fit(run)
    diverging = np.zeros((2, 200))
    diverging[1, 17] = 1
    fit = replace(fit, sampler_stats={"diverging": diverging})
    run = replace(run, calibrations={"Electricity": Calibration(fit.model.dataset, {"II": fit})})
    marked = build_result_table(run, "pair", first="beta[3]", second="beta[1]").data.query(
        "series == 'Divergences'"
    )
    assert marked[["first", "second"]].to_numpy().tolist() == [fit.draws["beta"][1, 17, [2, 0]].tolist()]


def test_runs_on_different_homes_are_rejected_with_the_reason():
    frame = simulate_clean_frame(homes=100)
    first = get_fit(fit_study(frame))
    second = get_fit(fit_study(frame, ("I",)), "I")
    assert set(build_comparison_table({"A": first, "B": second}).data["model"]) == {"A", "B"}
    frames_by_reason = {
        "100 homes and the other to 90": frame.head(90),
        "bills differ": frame.assign(y=frame["y"] + 1),
    }
    for reason, other in frames_by_reason.items():
        with pytest.raises(UserError, match=f"A and B cannot be compared: .*{reason}"):
            build_comparison_table({"A": first, "B": get_fit(fit_study(other))})


@pytest.mark.parametrize(
    "key", ["checklist", "comparison", "kfold", "stepwise", "sensitivity_totals", "loo_pit"]
)
def test_a_slow_check_can_be_cancelled_and_then_built(key):
    run = fit_study(simulate_clean_frame())
    progress = Progress(lambda update: progress.cancelled.set())
    with pytest.raises(Cancelled):
        get_rated_table(TABLE_REGISTRY[key], TableContext(run, "Electricity", {}, progress))
    assert not run.tables
    assert len(build_result_table(run, key).data)
