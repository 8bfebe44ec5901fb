import numpy as np
import pandas as pd

from recs_desktop.tables.table import format_value
from tests.studies import build_result_table, fit_study


def simulate_biased_estimates(**extra):
    """The first estimate is twice too high, the second too low, and the third too small to tell."""
    rng = np.random.default_rng(3)
    x = rng.gamma(2, 1, (600, 4)) * [3000, 1000, 1, 500]
    frame = pd.DataFrame(x, columns=["x1", "x2", "x3", "x4"])
    return frame.assign(y=x @ [0.5, 1.5, 1, 1] + rng.normal(0, 100, 600), **extra)


def get_findings(run):
    return dict(build_result_table(run, "findings").data.to_numpy())


def test_the_findings_match_the_simulated_truth():
    frame = simulate_biased_estimates(official_x1=lambda data: data["x1"])
    run = fit_study(frame, ("I", "II"))
    findings = get_findings(run)
    names = [label.lower() for label in run.specification.layout.fuels[0].labels]
    assert (
        f"down for {names[0]} (β = 0.50); and up for {names[1]} (β = 1.50)" in findings["Corrections"].lower()
    )
    assert findings["Uncertainty"].lower().endswith(f"engineering estimates than on the data: {names[2]}.")
    assert "lower than the official" in findings["Official figures"]
    assert (
        format_value(frame["y"].sum(), build_result_table(run, "national").get_column("estimate"))
        in findings["The total"]
    )


def test_findings_that_do_not_apply_are_omitted():
    assert (
        not {"Official figures", "Choice of model"}
        & get_findings(fit_study(simulate_biased_estimates())).keys()
    )
