"""The appliance table, against the same sums and replicate errors computed directly with pandas."""

import numpy as np
import pytest
from msgspec.structs import replace

from recs_desktop.specification import Reporting
from tests.studies import build_result_table, fit_study, simulate_small_frame

KEYS = ["x1", "x2", "x3", "x4", "x5"]


@pytest.fixture(scope="module")
def frame():
    frame = simulate_small_frame()
    frame.loc[frame.index[:20], "y"] = 0.0
    return frame


@pytest.fixture(scope="module")
def run(frame):
    return fit_study(frame, reporting=Reporting((("TYPEHUQ",),)))


def compute_expected(homes, key, weight):
    prorated = homes[key] * homes["y"] / homes[KEYS].sum(axis=1)
    owners = homes[weight] @ (homes[key] > 0)
    return np.array([owners, owners / homes[weight].sum(), homes[weight] @ prorated / owners])


def assert_matches(rows, homes):
    for row in rows.itertuples():
        full = compute_expected(homes, row.end_use, "NWEIGHT")
        replicated = np.array(
            [compute_expected(homes, row.end_use, name) for name in homes.filter(regex=r"(NWEIGHT|BRRWT)\d")]
        )
        se = np.sqrt(((replicated - full) ** 2).mean(axis=0) / 0.5**2)
        assert [row.owners, row.saturation, row.per_owner] == pytest.approx(full)
        assert [row.owners_se, row.saturation_se, row.per_owner_se] == pytest.approx(se, abs=1e-6)


def test_owners_saturation_and_use_per_owner_count_the_empty_homes(run, frame):
    data = build_result_table(run, "appliances").data
    contract = "method end_use label owners saturation saturation_se per_owner per_owner_se"
    assert list(data)[:8] == contract.split()
    assert_matches(data.query("method == 'prorated'"), frame)
    assert len(data.query("method == 'prorated'")) == len(KEYS)


def test_the_breakdown_matches_the_sums_of_one_level(run, frame):
    data = build_result_table(run, "breakdown_appliances", method="prorated").data.query("level == '2'")
    assert len(data) == len(KEYS)
    assert_matches(data, frame.query("TYPEHUQ == 2"))


def test_a_model_agrees_with_its_totals_and_its_averages_per_user(run):
    appliances, totals = (
        build_result_table(run, key).data.query("method == 'II'") for key in ("appliances", "national")
    )
    assert (appliances["owners"] * appliances["per_owner"]).tolist() == pytest.approx(
        totals["estimate"].tolist()
    )
    averages = build_result_table(run, "breakdown_table", measure="user_average").data.query(
        "end_use in @KEYS"
    )
    by_level = build_result_table(run, "breakdown_appliances").data
    np.testing.assert_allclose(by_level[["per_owner", "per_owner_se"]], averages[["estimate", "se"]])


def test_flags_follow_the_reporting_settings(run):
    strict = run.with_reporting(replace(run.specification.reporting, min_cases=1000))
    assert set(build_result_table(run, "appliances").data["flag"]) == {""}
    assert set(build_result_table(strict, "appliances").data["flag"]) == {"Q"}
