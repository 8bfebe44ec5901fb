import dataclasses
from itertools import combinations

import numpy as np
import pytest
from msgspec import structs

import recs_desktop as recs
from recs_desktop.project.file.archive import save_project
from recs_desktop.reporting.disclosure import scenarios as scenario_disclosure
from recs_desktop.reporting.disclosure.linear_span import HomeGroup, select_releasable_sums
from recs_desktop.reporting.disclosure.release import get_released_table
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.table_spec import TableContext
from tests.project.projects import read_members
from tests.scenario_survey import HEAT_PUMPS, THERMOSTATS, simulate_homes

HOMES = simulate_homes()
GAS_HOMES = HOMES.query("heating_fuel == 'gas'")


def get_released(run, key="scenario_impacts", **selections):
    return get_released_table(TABLE_REGISTRY[key], TableContext(run.run, "Electricity", selections)).data


def select_ids(scenario, name, ids, test="is"):
    return {
        **scenario,
        "name": name,
        "filters": [{"column": "id", "test": test, "values": list(map(str, ids))}],
    }


def list_released_names(run, **selections):
    """Return the scenarios that release any change in heating or in a total."""
    data = get_released(run, **selections).query("label in ('Space heating', 'All end uses')")
    return data.dropna(subset="change")["scenario"].unique().tolist()


def test_ordinary_scenarios_are_released_in_full(survey_run):
    run = survey_run.with_reporting(by="zone").with_scenarios([HEAT_PUMPS, THERMOSTATS])
    for measure in ("energy", "cost", "co2"):
        data = get_released(run, measure=measure).query("fuel in ('All fuels', 'Electricity', 'Natural gas')")
        assert data["change"].notna().all() and data.query("level == 'all'")["relative"].notna().all()


@pytest.mark.parametrize(("count", "is_released"), [(1, False), (2, False), (12, True)])
def test_a_narrow_selection_is_withheld(survey_run, count, is_released):
    run = survey_run.with_scenarios([select_ids(HEAT_PUMPS, "Few", GAS_HOMES["id"][:count])])
    assert list_released_names(run, measure="cost") == ["Few"] * is_released
    rows = get_released(run, "scenarios").query("label == 'Space heating'")
    assert (rows["se"].notna() == is_released).all() and rows["baseline"].notna().all()


@pytest.mark.parametrize("max_rows", [2000, 70])
def test_the_difference_of_two_scenarios_exposes_no_home(survey_run, monkeypatch, max_rows):
    monkeypatch.setattr(scenario_disclosure, "MAX_ROWS", max_rows)
    all_but_one = select_ids(THERMOSTATS, "All but one", GAS_HOMES["id"][:1], "is not") | {"uptake": 0.3}
    data = get_released(survey_run.with_scenarios([THERMOSTATS, all_but_one]))
    is_released = data.set_index(["scenario", "fuel", "label"])["change"].notna()
    assert is_released["Thermostats"].all()
    assert not is_released["All but one"][["All fuels", "Natural gas"]].any()


@pytest.mark.parametrize("zone", [None, "North"])
def test_a_change_that_is_a_published_total_less_one_home_is_withheld(survey_run, zone):
    ids = GAS_HOMES.query("zone == @zone" if zone else "id > 0")["id"][1:]
    run = survey_run.with_reporting(by="zone").with_scenarios([select_ids(HEAT_PUMPS, "Most", ids)])
    assert get_released(run).query("fuel == 'Natural gas'")["change"].isna().all()


def test_a_level_with_one_changed_home_cannot_be_derived_from_the_others(survey_run):
    ids = [*GAS_HOMES.query("zone == 'North'")["id"][5:], GAS_HOMES.query("zone == 'South'")["id"].iloc[0]]
    run = survey_run.with_reporting(by="zone").with_scenarios([select_ids(THERMOSTATS, "North", ids)])
    data = get_released(run)
    assert data.query("level == 'all'")["change"].notna().all()
    assert data.query("level != 'all'")["change"].isna().all()


def test_a_copy_for_sharing_holds_no_id_and_only_the_last_runs_scenarios(survey_run, tmp_path):
    first = survey_run.with_scenarios([THERMOSTATS])
    second = survey_run.with_scenarios([select_ids(THERMOSTATS, "Most", [7001], "is not")]).run
    provenance = structs.replace(second.provenance, id="second")
    project = first.project.add_run(dataclasses.replace(second, provenance=provenance))
    save_project(project, path := tmp_path / "copy.recs", household_data=False)
    earlier, later = (run.table("scenarios")["change"] for run in recs.open_project(path).runs)
    assert earlier.isna().all() and later.notna().all()
    assert not any(
        b"7001" in content for name, content in read_members(path).items() if name.endswith(".json")
    )


@pytest.mark.parametrize("seed", range(20))
def test_no_combination_of_released_sums_isolates_two_homes(seed):
    rng = np.random.default_rng(seed)
    candidates = rng.uniform(1, 9, (9, 1)) * (rng.random((9, 8)) < 0.5)
    empty = np.zeros((9, 0))
    is_released = select_releasable_sums([HomeGroup(empty, empty, candidates)], [True] * 8)

    def is_exposing(sums):
        rank = np.linalg.matrix_rank(sums)
        return any(
            np.linalg.matrix_rank(np.delete(sums, pair, 0)) < rank for pair in combinations(range(9), 2)
        )

    assert not is_exposing(candidates[:, is_released])
    for index in np.flatnonzero(~is_released):
        assert is_exposing(candidates[:, is_released | (np.arange(8) == index)])
