"""Model VI on the southern survey, where two fuels have dated bills and one has annual totals."""

import pytest

from recs_desktop.models.seasonal.inputs import LATEST_REVISION
from recs_desktop.specification import Specification
from tests.engineering.test_every_fuel import TRUE_TOTALS, load_survey
from tests.models.assumption_calibration.surveys import fix_other_assumptions
from tests.studies import FAST_SAMPLING, build_result_table, run_unchecked_study


def test_model_vi_extends_the_latest_model_v():
    data = load_survey()
    specification = Specification(
        ("VI",), sampling=FAST_SAMPLING, layout=data.layout, assumption_priors=fix_other_assumptions()
    )
    run = run_unchecked_study(data.datasets, specification)
    assert run.get_fits("VI")[0].model.seasonal_revision is LATEST_REVISION
    for fuel in ("Electricity", "District heat", "Wood"):
        steps = build_result_table(run, "assumption_effects", fuel).data.query("label == 'Space heating'")
        assert steps["estimate"].iloc[-1] == pytest.approx(TRUE_TOTALS[fuel, "Space heating"], rel=0.2)
    assert set(build_result_table(run, "monthly").data["method"]) == {"VI"}
