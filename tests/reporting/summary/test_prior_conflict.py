"""The quality rating under informative priors, on a simulated survey whose true β are known."""

import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.export.directory import write_results

KEYS = [f"x{number}" for number in range(1, 7)]
STEP = "Priors against data"


@pytest.fixture(scope="module")
def homes():
    return simulate_survey(1000, "reporting", 1, len(KEYS), division_count=1, replicate_count=0).frame


def fit_with_priors(homes, model, multipliers, sd=0.02):
    """The prior mean of each key of `multipliers` is that multiple of its true β."""
    end_uses = {
        key: {"mean": float(multiplier * homes[f"true_{key}"].sum() / homes[key].sum()), "sd": sd}
        for key, multiplier in multipliers.items()
    }
    return recs.fit(homes, models=model, draws=200, spec={"priors": {"Electricity": {"end_uses": end_uses}}})


def get_failures(run):
    return [reason for reason in run.trust().reasons if (reason.step, reason.level) == (STEP, "unsound")]


@pytest.mark.parametrize(
    ("model", "key", "multiplier", "sd"),
    [("IV", "x1", 2.5, 0.02), ("IV", "x3", 0.35, 0.02), ("II", "x2", 2.0, 0.0001), ("I", "x1", 0.4, 0.02)],
)
def test_a_contradicted_prior_fails(homes, model, key, multiplier, sd):
    (failure,) = get_failures(fit_with_priors(homes, model, {key: multiplier}, sd))
    assert f"prior for {key} " in failure.text


@pytest.mark.parametrize("model", ["II", "IV"])
def test_correct_priors_do_not_fail(homes, model):
    assert get_failures(fit_with_priors(homes, model, dict.fromkeys(KEYS, 1.0))) == []


def test_one_wrong_prior_among_correct_ones_is_named_first_in_the_export(homes, tmp_path):
    write_results(fit_with_priors(homes, "IV", dict.fromkeys(KEYS, 1.0) | {"x2": 2.5}).run, tmp_path)
    national = pd.read_csv(tmp_path / "national.csv")
    assert set(national["trust"]) == {"unsound"}
    assert "The bills contradict the prior for x2 " in national["warning"][0]
