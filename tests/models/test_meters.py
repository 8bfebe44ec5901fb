import numpy as np
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.estimation.reconciler import compute_home_sds
from recs_desktop.inference.fit import SamplingSettings
from tests.studies import build_result_table, build_test_datasets, fit_study, simulate_small_frame

METERED = (1, 2, 3, 4)


def add_meters(frame, homes=30, end_uses=METERED):
    is_metered = np.arange(len(frame)) < homes
    return frame.assign(**{f"metered_x{k}": frame[f"true_x{k}"].where(is_metered) for k in end_uses})


def get_fit(run):
    return run.calibrations["Electricity"].fits["IV"]


def compute_total_draws(frame):
    return compute_allocation(get_fit(fit_study(frame, ("IV",))), "minvar").draws[:, 0]


@pytest.fixture(scope="module")
def frame():
    """Every home has x2 and x4, so the bills cannot tell them apart. Both estimates are far off."""
    frame = simulate_small_frame(300, seed=3, end_use_count=6)
    size = frame.filter(regex=r"^true_x").sum(axis=1)
    noise = np.random.default_rng(0).gamma(16, 1 / 16, (2, len(frame)))
    frame = frame.assign(true_x2=0.3 * size * noise[0], true_x4=0.3 * size * noise[1])
    return frame.assign(x2=0.45 * size, x4=0.18 * size, y=frame.filter(regex=r"^true_x").sum(axis=1))


@pytest.fixture(scope="module")
def run(frame):
    return fit_study(add_meters(frame), ("IV",))


def test_meters_halve_the_error_in_other_homes(frame, run):
    weights, truth = frame["NWEIGHT"].to_numpy()[30:], frame.filter(regex=r"^true_x[1-4]").to_numpy()[30:]
    with_them, without = (
        np.abs(weights @ (compute_allocation(get_fit(variant), "minvar").home_values[30:, :4] - truth)).sum()
        for variant in (run, fit_study(frame, ("IV",)))
    )
    assert with_them < 0.5 * without
    assert get_fit(run).model.get_information_sources() == ("meters",) * 4 + ("bills",) * 2


@pytest.mark.parametrize("rule", ["minvar", "ratio", "residual"])
def test_metered_homes_keep_their_readings_and_add_up(frame, run, rule):
    homes = compute_allocation(get_fit(run), rule).home_values
    np.testing.assert_allclose(homes[:30, :4], frame.filter(regex=r"^true_x[1-4]")[:30])
    np.testing.assert_allclose(homes.sum(axis=1), frame["y"])
    assert compute_home_sds(get_fit(run), rule)[:30, :4].max() < 1e-6


def test_edge_case_metered_homes_keep_their_readings(frame):
    frame = add_meters(frame, 5, range(1, 7))
    owner, non_owner = frame.index[frame["x1"] > 0][-1], frame.index[frame["x1"] == 0][-1]
    frame.loc[[owner, non_owner], "metered_x1"] = [0.0, 500.0]
    frame.loc[frame.index[0], "y"] = np.nan
    frame.loc[frame.index[1], "y"] *= 0.97
    homes = compute_allocation(get_fit(fit_study(frame, ("IV",))), "minvar").home_values
    assert homes[frame.index.get_indexer([owner, non_owner]), 0] == pytest.approx([0, 500])
    np.testing.assert_allclose(homes[0], frame.filter(regex=r"^metered_x").iloc[0])
    np.testing.assert_allclose(homes[1:].sum(axis=1), frame["y"][1:])
    assert homes.min() >= 0


def test_volunteers_who_use_more_do_not_shift_the_split(frame):
    frame = add_meters(frame)
    heavy = frame.copy()
    heavy.loc[frame.index[:30], ["y", *(f"metered_x{k}" for k in METERED)]] *= 1.5
    baseline, shifted = (
        draws / draws.sum(axis=1, keepdims=True) for draws in map(compute_total_draws, (frame, heavy))
    )
    assert (np.abs(shifted.mean(axis=0) - baseline.mean(axis=0)) < baseline.std(axis=0)).all()


def test_held_out_estimates_match_a_refit_without_that_homes_meters(frame):
    frame = add_meters(frame, 4)
    # The importance weights' Monte Carlo error is about 4% with 400 draws, too near the bound.
    sampling = SamplingSettings(chains=4, draws=2000)
    rows = build_result_table(fit_study(frame, ("IV",), sampling), "metered_homes").data.query("row == 0")
    frame.loc[frame.index[0], [f"metered_x{k}" for k in METERED]] = np.nan
    refitted = compute_allocation(get_fit(fit_study(frame, ("IV",), sampling)), "minvar").home_values[0, :4]
    np.testing.assert_allclose(rows["held_out"], refitted, rtol=0.08)
    assert not np.allclose(rows["held_out"], rows["metered"], rtol=0.08)


def test_the_table_against_meters_beats_prorating(frame, run):
    data = build_result_table(run, "meters").data.set_index("end_use")
    assert data["homes"].tolist() == [30] * 4
    assert data.loc["x2", "metered"] == pytest.approx(frame["true_x2"][:30].mean())
    assert data.loc["x2", "prorated_error"] > 0.25 > 0.1 > abs(data.loc["x2", "held_out_error"])


def test_predicted_margin_matches_a_fit_with_meters(frame):
    table = build_result_table(fit_study(frame, ("IV",)), "meter_next")
    best = table.data.iloc[0]
    assert best["end_use"] == "x2" and "x6" not in set(table.data["end_use"])
    assert table.notes[0].startswith("Meter x2 next: 30 more homes")
    margin = 1.96 * compute_total_draws(add_meters(frame, 30, [2]))[:, 1].std()
    assert margin == pytest.approx(best["margin_after"], rel=0.4) and margin < 0.7 * best["margin_now"]


@pytest.mark.parametrize(
    "reading, cause", [(-5, "negative"), ("broken", "not a number"), (1e6, "more than its bill")]
)
def test_invalid_reading_is_rejected_with_row_and_column(frame, reading, cause):
    frame = add_meters(frame).astype({"metered_x2": object})
    frame.loc[frame.index[3], "metered_x2"] = reading
    with pytest.raises(UserError, match=f"row 5, column metered_x2.*{cause}"):
        build_test_datasets(frame)


def test_readings_are_part_of_the_fingerprint_and_blank_columns_are_not(frame):
    baseline, blank, metered = (
        build_test_datasets(variant)[0] for variant in (frame, add_meters(frame, 0), add_meters(frame))
    )
    assert baseline.fingerprint == blank.fingerprint != metered.fingerprint
