"""The checks report as passed only what they tested."""

import numpy as np
import pytest

from recs_desktop.diagnostics.comparison.psis import compute_pareto_k_limit
from tests.diagnostics.surveys import build_checklist_steps, fit_to_convergence, simulate_clean_frame
from tests.studies import build_result_table


def test_a_step_that_cannot_be_tested_is_not_counted_as_passed():
    run = fit_to_convergence(simulate_clean_frame(homes=24))
    steps = build_checklist_steps(run)
    untested = ["Fit by cell", "Shape of residuals", "Trends in residuals", "Model comparison"]
    assert list(steps.query("status == 'Not tested'").index) == untested
    passed = (steps["status"] == "Passed").sum()
    assert build_result_table(run, "checklist").notes[0].startswith(f"{passed} of {len(steps)} steps passed.")


def test_a_quantity_beyond_every_replicate_is_never_called_reproduced():
    frame = simulate_clean_frame(homes=12_000)
    errors = (frame["y"] - frame["mu"]) * (frame["mu"] / frame["mu"].mean()) ** 0.15
    tests = build_result_table(
        fit_to_convergence(frame.assign(y=frame["mu"] + errors)), "predictive_tests"
    ).data
    extreme = tests[np.isin(tests["p"], (0.0, 1.0))]
    assert len(extreme) and extreme["finding"].str.endswith("slightly").all()


def test_few_draws_lower_the_limit_on_pareto_k():
    assert [compute_pareto_k_limit(draws) for draws in (100, 1000, 4000)] == pytest.approx([0.5, 2 / 3, 0.7])
