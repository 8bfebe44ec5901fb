import numpy as np
import pytest
from scipy import special

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.assumption_priors import build_assumption_space
from recs_desktop.engineering.assumptions import list_assumptions


def sample_by_key(space, draw_count=4000):
    return dict(zip(space.keys, space.sample(np.random.default_rng(0), draw_count).T, strict=True))


def test_every_assumption_varies_within_its_bounds_unless_it_is_a_definition():
    draws = sample_by_key(build_assumption_space({}, {}))
    for assumption in list_assumptions():
        values = draws[assumption.key]
        is_reference = assumption.family and assumption.default == 1 and assumption.unit != "count"
        if is_reference or assumption.default in (assumption.low, assumption.high, 0):
            assert (values == assumption.default).all(), assumption.key
        else:
            assert assumption.low < values.min() < values.max() < assumption.high, assumption.key
            assert (values < assumption.default).mean() == pytest.approx(0.5, abs=0.04), assumption.key


def test_the_prior_follows_the_users_value_sd_and_bounds():
    overrides = {
        "tank_temperature": {"sd": 2.0},
        "pool_pump": {"low": 250.0, "high": 300.0},
        "laptop": {"sd": 0},
    }
    draws = sample_by_key(build_assumption_space({"tank_temperature": 135.0}, overrides))
    assert draws["tank_temperature"].mean() == pytest.approx(135, abs=0.15)
    assert draws["tank_temperature"].std() == pytest.approx(2, rel=0.05)
    assert 250 < draws["pool_pump"].min() < draws["pool_pump"].max() < 300
    assert np.ptp(draws["laptop"]) == 0


def test_only_the_entries_of_one_curve_are_correlated():
    draws = sample_by_key(build_assumption_space({}, {}))
    log_odds = [special.logit((draws[key] - 1) / 5) for key in ("heat_pump_cop_1985", "heat_pump_cop_2020")]
    correlations = np.corrcoef([*log_odds, draws["ground_source_cop"]])[0]
    assert correlations[1:] == pytest.approx([0.5, 0.0], abs=0.05)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"laptops": {"sd": 1.0}}, "“laptops”, which is not an engineering assumption"),
        ({"laptop": {"sd": -1.0}}, "Laptop computer.*must be from 0 to"),
        ({"laptop": {"sd": float("nan")}}, "must be from 0 to"),
        ({"laptop": {"sd": 500.0}}, "must be from 0 to"),
        ({"laptop": {"low": 60.0}}, "exclude 55"),
        ({"gas_recovery": {"high": 1.2}}, "be from 0.4 to 1"),
        ({"further_fans": {"sd": 0.1}}, "is a bound"),
    ],
)
def test_an_invalid_prior_is_explained(overrides, message):
    with pytest.raises(UserError, match=message):
        build_assumption_space({}, overrides)
