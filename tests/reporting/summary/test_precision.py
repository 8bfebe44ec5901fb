"""What the summary and the quality rating say of wide intervals, and of intervals that are too narrow."""

import numpy as np
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportTable, Text
from recs_desktop.models.priors import Priors
from recs_desktop.reporting.disclosure.release import get_released_table
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import DataSchema, EndUse, EndUseGroup, Fuel
from tests.diagnostics.surveys import simulate_clean_frame
from tests.export.selections import select_all_sections
from tests.studies import build_result_table, fit_study

KEYS = [f"x{number}" for number in range(1, 8)]
WIDE_PRIORS = {"Electricity": Priors({key: {"sd": 0.8} for key in KEYS[:2]})}


def simulate_confounded_frame():
    """The first two estimates are nearly proportional, so the bills determine only their sum."""
    frame = simulate_clean_frame(homes=400, beta=np.ones(6))
    proportional = frame["x1"] * np.random.default_rng(1).uniform(0.999, 1.001, len(frame))
    return frame.assign(
        y=frame["y"] - frame["x2"] + proportional, x2=proportional, x7=np.linspace(10, 90, 400)
    )


def fit_confounded(frame, groups=()):
    fuel = Fuel(bill="y", end_uses=tuple(EndUse(key, key) for key in KEYS), groups=groups)
    return fit_study(frame, ("I",), schema=DataSchema(fuels=(fuel,)), priors=WIDE_PRIORS)


def list_reason_steps(table):
    return [reason.step for reason in table.rating.reasons]


def test_confounded_end_uses_are_named_rated_and_given_as_a_sum():
    frame = simulate_confounded_frame()
    run = fit_confounded(frame)
    summary = build_result_table(run, "summary")
    rows = build_result_table(run, "precision").data.set_index("end_use")
    assert set(rows.index[rows["margin"] > 0.5]) == {"x1", "x2"}
    assert rows.loc[["x1", "x2"], "confounded_with"].tolist() == ["x2", "x1"]
    assert f"x1 (±{rows['margin']['x1']:.0%})" in summary.notes[-2]
    assert "More homes would not narrow" in summary.notes[-2]
    assert list_reason_steps(summary) == ["Precision"]

    group = rows.loc["x1+x2"]
    assert group["lower_95"] < frame["NWEIGHT"] @ (frame["x1"] + frame["x2"]) < group["upper_95"]
    assert group["margin"] < 0.12
    assert group["estimate"] == pytest.approx(rows["estimate"][["x1", "x2"]].sum())
    assert "“x1 + x2”" in summary.notes[-1]
    elements = build_report(select_all_sections(run), checks=False).elements
    assert set(summary.notes) <= {element.text for element in elements if isinstance(element, Text)}
    assert any("precision" in element.caption for element in elements if isinstance(element, ReportTable))


def test_the_surveys_own_group_is_preferred_if_the_data_determine_it():
    groups = (EndUseGroup("Splits the pair", ("x1", "x7")), EndUseGroup("Has the pair", ("x1", "x2", "x4")))
    rows = build_result_table(fit_confounded(simulate_confounded_frame(), groups), "precision").data
    assert set(rows["group"]) == {"", "Has the pair"}


def test_an_end_use_of_few_homes_needs_more_homes_and_no_group():
    frame = simulate_clean_frame(homes=200, beta=np.ones(6)).assign(x7=np.linspace(10, 90, 200))
    rare = np.where(np.arange(200) < 8, frame["x6"] * 4, 0.0)
    run = fit_study(frame.assign(y=frame["y"] - frame["x1"] + rare, x1=rare), ("I",))
    row = build_result_table(run, "precision").data.set_index("end_use").loc["x1"]
    assert row["margin_with_homes"] == pytest.approx(row["margin"] / np.sqrt(2), rel=0.02)
    assert "would narrow most with twice as many homes" in build_result_table(run, "summary").notes[-1]


@pytest.mark.parametrize("end_use_count", [1, 30])
def test_one_end_use_or_many_small_ones_are_not_imprecise(end_use_count):
    estimates = np.random.default_rng(0).uniform(200, 600, (200, end_use_count))
    frame = pd.DataFrame(estimates, columns=[f"x{number + 1}" for number in range(end_use_count)])
    run = fit_study(frame.assign(y=estimates.sum(axis=1) * np.resize([0.99, 1.01], 200)), ("I",))
    table = build_result_table(run, "precision")
    assert len(table.data) == (end_use_count == 1)
    assert "Precision" not in list_reason_steps(table)


def test_no_sentence_or_group_gives_a_single_owners_total():
    frame = simulate_confounded_frame()
    single = np.where(np.arange(len(frame)) == 7, 600_000.0, 0.0)
    run = fit_confounded(frame.assign(y=frame["y"] - frame["x3"] + single, x3=single))
    context = TableContext(run, "Electricity")
    assert "x3 (±" in " ".join(build_result_table(run, "summary").notes)
    assert "x3 (±" not in " ".join(get_released_table(TABLE_REGISTRY["summary"], context).notes)
    rows = get_released_table(TABLE_REGISTRY["precision"], context).data.set_index("end_use")
    assert rows.select_dtypes(float).loc["x3"].isna().all()


def test_model_ii_does_not_pass_on_the_example_whose_truth_it_misses():
    run = recs.fit(models=["II"])
    large = run.table("summary").query("share >= 0.05")
    assert (~large["truth"].between(large["lower_95"], large["upper_95"])).sum() >= 3
    (reason,) = run.trust().reasons
    assert (reason.level, reason.step) == ("caution", "Measurement error")
    assert "Fit Model IV" in reason.remedy
