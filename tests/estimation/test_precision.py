"""The forecasts of precision against refits and closed forms, and the groups against known covariances."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.estimation.precision.evidence import SEASONAL_ERRORS, Evidence, predict_variances
from recs_desktop.estimation.precision.groups import find_confounded_end_uses
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import MODELS
from tests.diagnostics.surveys import simulate_clean_frame
from tests.studies import FAST_SAMPLING, build_test_datasets, simulate_small_frame


def test_twice_the_homes_narrow_only_what_the_bills_determine():
    """The first two estimates are nearly proportional, so only the prior can split them."""
    frame = simulate_clean_frame(homes=400, beta=np.ones(6))
    proportional = 0.5 * frame["x1"] * np.random.default_rng(1).uniform(0.999, 1.001, len(frame))
    frame = frame.assign(y=frame["y"] - frame["x2"] + proportional, x2=proportional)
    doubled = pd.concat([frame, frame.assign(DOEID=frame["DOEID"] + 1000)]).assign(NWEIGHT=500.0)
    fit, doubled_fit = (
        fit_model(
            MODELS["I"](build_test_datasets(homes)[0], Priors()), SamplingSettings(chains=2, draws=2000)
        )
        for homes in (frame.assign(NWEIGHT=1000.0), doubled)
    )
    before, expected = (
        compute_allocation(fitted, "none").draws[:, 0].std(axis=0) for fitted in (fit, doubled_fit)
    )
    variances = predict_variances(fit, "none", tuple(range(6)), (0.0,) * 6)
    assert list(variances) == [Evidence.HOMES]
    assert (expected / before).round(1).tolist() == [1, 1, 0.7, 0.7, 0.7, 0.7]
    np.testing.assert_allclose(np.sqrt(variances[Evidence.HOMES]), expected, rtol=0.1)


@pytest.fixture(scope="module")
def annual_fit():
    priors = Priors(shapes={"x1": "heating", **dict.fromkeys(["x2", "x3", "x4", "x5"], "steady")})
    return fit_model(MODELS["IV"](build_test_datasets(simulate_small_frame())[0], priors), FAST_SAMPLING)


def test_seasonal_evidence_adds_its_precision_to_that_of_heating(annual_fit):
    heating = compute_allocation(annual_fit, "minvar").draws[:, 0, 0]
    variances = predict_variances(annual_fit, "minvar", (0,), (1e6,))
    assert list(variances) == list(Evidence)
    for evidence, error in SEASONAL_ERRORS.items():
        expected = 1 / (1 / heating.var() + 1 / (error * heating.mean()) ** 2) + 1e12
        assert variances[evidence] == pytest.approx([expected])


def test_a_delivered_fuel_gains_nothing_from_dates(annual_fit):
    dataset = annual_fit.model.dataset
    dataset = replace(dataset, fuel=structs.replace(dataset.fuel, name="Fuel oil"))
    fit = replace(annual_fit, model=annual_fit.model.replace_dataset(dataset))
    assert list(predict_variances(fit, "minvar", (0,), (0.0,))) == [Evidence.METERS, Evidence.HOMES]


def test_confounded_end_uses_are_those_whose_errors_cancel():
    errors = np.random.default_rng(0).standard_normal((2000, 5))
    errors[:, 3] = -3 * errors[:, 0] + 0.1 * errors[:, 3]
    errors[:, 0] = 3 * errors[:, 0] - errors[:, 2]
    totals = 100 + np.column_stack([errors, np.zeros(2000)])
    assert find_confounded_end_uses(totals, 0) == [3, 2]
    assert find_confounded_end_uses(totals, 1) == []
