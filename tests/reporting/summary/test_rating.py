import numpy as np
import openpyxl
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop.export.directory import write_results
from recs_desktop.tables.table import format_value
from tests.diagnostics.surveys import simulate_clean_frame
from tests.export.selections import ALL_RESULTS
from tests.studies import build_result_table


def simulate_frame(**changes):
    """The last column of a clean frame is large, so a small one is added as the residual end use."""
    homes = simulate_clean_frame(homes=600, beta=np.ones(6))
    return homes.assign(x7=np.random.default_rng(0).gamma(2, 3, len(homes))).assign(**changes)


def fit_model_ii(homes, **settings):
    return recs.fit(homes, models=["II"], **settings)


def test_a_clean_survey_passes_before_and_after_the_checklist():
    run = fit_model_ii(simulate_frame())
    assert (run.trust().level, run.trust().reasons) == ("sound", ())
    run.table("checklist")
    assert run.trust().level == "sound"


def test_a_prior_far_from_the_data_fails_with_advice():
    priors = {"Electricity": {"end_uses": {"x3": {"mean": 2.5, "sd": 0.05}}}}
    rating = fit_model_ii(simulate_frame(), spec={"priors": priors}).trust()
    assert (rating.level, rating.reasons[0].step) == ("unsound", "Priors against data")
    assert "x3" in rating.reasons[0].text and "widen" in rating.reasons[0].remedy


def test_a_fit_that_did_not_converge_fails():
    rating = fit_model_ii(simulate_frame(), chains=2, draws=100).trust()
    assert (rating.level, rating.reasons[0].step) == ("unsound", "Convergence")


@pytest.mark.parametrize(("multiplier", "level"), [(0.15, "sound"), (0.6, "caution"), (2, "unsound")])
def test_the_residual_share_sets_the_rating(multiplier, level):
    homes = simulate_clean_frame(homes=600, beta=np.ones(6))
    residual = multiplier * homes["x6"]
    run = fit_model_ii(homes.assign(y=homes["y"] - homes["x6"] + residual, x6=residual))
    assert run.trust().level == level
    assert [reason.step for reason in run.trust().reasons] == ["Size of the unknown"] * (level != "sound")


def test_the_rating_is_the_same_after_the_checklist_is_viewed():
    homes = simulate_frame()
    run = fit_model_ii(homes.assign(y=homes["mu"] + (homes["y"] - homes["mu"]) * (homes["mu"] / 1e4) ** 2))
    expected = run.trust()
    assert "Failed" in set(run.table("checklist")["status"])
    assert run.trust() == build_result_table(run.run, "national").rating == expected


def get_residual_step(labels, has_dated_bills=False):
    """Fit two end uses and a base load of about 70%, which is the residual end use."""
    homes = simulate_clean_frame(homes=300, beta=[1, 1, 0, 0, 0, 2])
    end_uses = [{"column": column, "label": label} for column, label in labels.items()]
    schema = {"id": "DOEID", "fuels": [{"bill": "y", "end_uses": end_uses, "unknown": "x3"}]}
    bills = None
    if has_dated_bills:
        edges = pd.date_range("2021-01-01", periods=13, freq="MS")
        bills = homes[["DOEID"]].assign(amount=homes["y"] / 12)
        bills = bills.merge(pd.DataFrame({"start": edges[:-1], "end": edges[1:]}), how="cross")
    run = fit_model_ii(homes.assign(x6=2 * homes["x6"]), spec={"layout": schema}, bills=bills)
    return run.table("trust").set_index("step").loc["Size of the unknown"]


def test_a_large_base_load_passes_only_beside_heating_and_cooling():
    assert get_residual_step({"x1": "Heating", "x2": "Cooling", "x6": "Base load"})["status"] == "Passed"
    assert get_residual_step({"x1": "Heating", "x2": "Lighting", "x6": "Other"})["status"] == "Failed"


@pytest.mark.parametrize("has_dated_bills", [False, True])
def test_monthly_bills_are_advised_only_without_them(has_dated_bills):
    advice = get_residual_step({"x1": "Heating", "x2": "Lighting", "x6": "Other"}, has_dated_bills)["advice"]
    assert ("Monthly bills" in advice) == (not has_dated_bills)


def test_the_summary_the_findings_and_the_checks_agree_on_the_information_source():
    run = fit_model_ii(simulate_frame())
    sources = run.table("summary").set_index("label")["rests_on"]
    assert list(sources[sources != "bills"].items()) == [("x7", "engineering estimate")]
    assert run.table("findings").set_index("topic")["finding"]["Uncertainty"].endswith("the data: x7.")
    assert run.table("checklist").set_index("step")["finding"]["Reliance on priors"].endswith("do: x7.")
    assert run.table("power_scaling").query("finding == 'Rests on the prior'")["label"].tolist() == ["x7"]


def test_the_summary_groups_small_end_uses_and_adds_up_to_the_bills_and_the_truth():
    run = recs.fit(models=["I"])
    summary, dataset = run.table("summary"), run.run.calibrations["Electricity"].survey
    billed = dataset.design.weights @ dataset.annual_bills
    assert len(summary) <= 11 and summary["label"].iloc[-1].endswith("smaller end uses")
    assert summary["estimate"].iloc[:-1].is_monotonic_decreasing
    assert summary[["estimate", "truth", "share"]].sum().tolist() == pytest.approx([billed, billed, 1])


def test_files_keep_the_stored_names_and_the_display_uses_standard_ones(tmp_path):
    homes = simulate_clean_frame(homes=600, beta=np.ones(6))
    run = fit_model_ii(homes.assign(y=homes["y"] - 0.4 * homes["x6"], x6=0.6 * homes["x6"]))
    write_results(run.run, tmp_path, ALL_RESULTS)
    row = pd.read_csv(tmp_path / "trust.csv").query("status == 'Needs a look'").iloc[0]
    assert (row["step"], row["trust"]) == ("Size of the unknown", "caution")
    assert "Verdict" in openpyxl.load_workbook(tmp_path / "results.xlsx", read_only=True).sheetnames
    table = build_result_table(run.run, "trust")
    labels = [format_value(row[key], table.get_column(key)) for key in ("step", "status")]
    assert labels == ["Residual end use", "Warning"]
    assert run.trust().summary_line.startswith("Quality rating: passed with warnings (residual end use).")
