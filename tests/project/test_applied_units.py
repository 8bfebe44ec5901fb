"""A calibration applied to homes without bills, with corrections, or in another unit."""

import numpy as np
import pytest

import recs_desktop as recs
from tests.studies import simulate_small_frame

KEYS = [f"x{number}" for number in range(1, 6)]
RESCALE_X1 = {"columns": ["x1"], "action": "rescale", "factor": 1000}


def build_spec(*corrections):
    return {"layout": {"corrections": list(corrections)}}


def get_totals(run):
    return run.table("national").query("method == 'I'")["estimate"]


@pytest.fixture(scope="module")
def homes():
    return simulate_small_frame(seed=2, replicate_count=0).filter(regex="^(?!y$|official|true)")


@pytest.fixture(scope="module")
def run():
    return recs.fit(simulate_small_frame(), models="I")


@pytest.fixture(scope="module")
def corrected_run():
    frame = simulate_small_frame()
    return recs.fit(frame.assign(x1=frame["x1"] / 1000), models="I", spec=build_spec(RESCALE_X1))


def test_every_table_is_built_without_bills(run, homes):
    applied = run.apply(homes)
    assert all(len(applied.table(key)) for key in applied.results())
    beta = run.table("parameters")["mean"][: len(KEYS)].to_numpy()
    np.testing.assert_allclose(get_totals(applied), beta * (homes["NWEIGHT"] @ homes[KEYS]))


@pytest.mark.parametrize(("factor", "spec"), [(0.001, None), (0.001, build_spec(RESCALE_X1)), (1, None)])
def test_a_correction_is_made_once_where_the_values_need_it(run, corrected_run, homes, factor, spec):
    actual = get_totals(corrected_run.apply(homes.assign(x1=homes["x1"] * factor), spec=spec))
    np.testing.assert_allclose(actual, get_totals(run.apply(homes)), rtol=1e-6)


@pytest.mark.parametrize("level_home_count", [2, 100])
def test_the_correction_of_a_level_is_copied(run, homes, level_home_count):
    def convert_level(frame):
        return frame.assign(x1=frame["x1"].where(frame["DIVISION"] != 2, frame["x1"] / 1000))

    spec = build_spec(RESCALE_X1 | {"by": "DIVISION", "level": "2"})
    corrected = recs.fit(convert_level(simulate_small_frame()), models="I", spec=spec)
    homes = homes.sort_values("x1", ascending=False).assign(DIVISION=1 + (np.arange(300) < level_home_count))
    actual = get_totals(corrected.apply(convert_level(homes)))
    np.testing.assert_allclose(actual, get_totals(run.apply(homes)), rtol=1e-6)


@pytest.mark.parametrize(("columns", "factor"), [(["x1"], 1000), (["x3"], 1 / 29.3), (KEYS, 3.412)])
def test_another_unit_stops_with_a_correction_that_restores_the_totals(
    run, corrected_run, homes, columns, factor
):
    converted = homes.assign(**{column: homes[column] * factor for column in columns})
    with pytest.raises(recs.UserError, match="calibration was fitted to") as raised:
        corrected_run.apply(converted)
    (correction,) = (issue.suggested_correction for issue in raised.value.issues)
    assert list(correction.columns) == columns
    spec = build_spec({"columns": columns, "action": "rescale", "factor": correction.factor})
    actual = get_totals(corrected_run.apply(converted, spec=spec))
    np.testing.assert_allclose(actual, get_totals(run.apply(homes)), rtol=0.06)


def test_a_confirmed_column_is_used_unchanged(run, homes):
    spec = build_spec({"columns": ["x1"], "action": "confirm"})
    actual = get_totals(run.apply(homes.assign(x1=homes["x1"] / 30), spec=spec)).iloc[0]
    assert actual == pytest.approx(get_totals(run.apply(homes)).iloc[0] / 30)
