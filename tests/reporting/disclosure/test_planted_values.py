"""Unique values are planted in one or two homes, and searched for in every default export."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from recs_desktop.export.directory import write_results
from recs_desktop.export.draws import write_draws
from recs_desktop.export.publication import write_publication
from recs_desktop.export.selection import ExportSelection
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.project.file.archive import save_project
from recs_desktop.project.project import Project, SavedRun
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.table_spec import Section, TableSpec
from recs_desktop.schema.data_schema import DataSchema, EndUse, EndUseGroup, Fuel, OfficialEstimateSpec
from recs_desktop.specification import Reporting
from tests.reporting.disclosure.recovery import (
    contains_value,
    extract_numbers,
    find_exposed_homes,
    is_derivable_from_pair,
)
from tests.studies import fit_study

HOME_COUNT = 48
KEYS = ["x1", "x2", "x3", "x4", "x5"]
SCENARIOS = ("single owner", "single level", "single owner in a level", "breakdowns nearly alike", "no bill")


@dataclass
class PlantedCase:
    frame: pd.DataFrame
    breakdowns: tuple
    secrets: list
    is_weighted: bool


def plant_values(seed):
    rng = np.random.default_rng(seed)
    scenario = SCENARIOS[seed % len(SCENARIOS)]
    is_weighted = seed % 2 == 0
    homes = list(range(1 + seed // len(SCENARIOS) % 2))
    values = rng.uniform(800, 3000, (HOME_COUNT, len(KEYS)))
    values[2:, 1:3] *= rng.random((HOME_COUNT - 2, 2)) < 0.7
    frame = pd.DataFrame(values, columns=KEYS).assign(
        REGION=np.resize(["North", "South", "West"], HOME_COUNT),
        AGE=np.resize(["Old", "New"], HOME_COUNT),
        w=rng.uniform(500, 900, HOME_COUNT) if is_weighted else 1.0,
    )
    breakdowns = (("REGION",), ("AGE",), ("REGION", "AGE"))[: rng.integers(1, 4)]
    frame.loc[homes, "REGION"] = "North"
    others = ~frame.index.isin(homes)
    if scenario == "single owner":
        frame.loc[others, "x1"] = 0.0
        breakdowns = breakdowns[: seed % 3]
    elif scenario == "single level":
        frame.loc[homes, "REGION"] = "Island"
    elif scenario == "single owner in a level":
        frame.loc[others & (frame["REGION"] == "North"), "x1"] = 0.0
    elif scenario == "breakdowns nearly alike":
        frame["ZONE"] = frame["REGION"].where(others, "South")
        breakdowns = (*breakdowns, ("ZONE",))
    frame["y"] = frame[KEYS].sum(axis=1) * rng.uniform(0.8, 1.2, HOME_COUNT)
    frame["official_x1"] = frame["x1"] * rng.uniform(0.8, 1.2, HOME_COUNT)
    selected = frame.loc[homes]
    secrets = [selected["w"] @ selected[key] for key in ("x1", "official_x1", "y")]
    secrets += [selected["w"].sum()] * is_weighted + [
        *selected["x1"],
        *selected["official_x1"],
        *selected["y"],
    ]
    if scenario == "no bill":
        frame.loc[homes, "y"] = np.nan
        secrets.append(selected["w"] @ selected[KEYS].sum(axis=1))
    return PlantedCase(frame, breakdowns, secrets, is_weighted)


def export_case(case, directory, checks=False, **reporting):
    fuel = Fuel(
        bill="y",
        end_uses=tuple(EndUse(key, f"Use {letter}") for key, letter in zip(KEYS, "ABCDE", strict=True)),
        officials=(OfficialEstimateSpec("Use A", ("x1",), ("official_x1",)),),
        groups=(EndUseGroup("First two", ("x1", "x2")),),
    )
    run = fit_study(
        case.frame,
        sampling=SamplingSettings(chains=2, draws=100),
        schema=DataSchema(weight="w" * case.is_weighted, fuels=(fuel,)),
        reporting=Reporting(case.breakdowns, max_rse=1e9, min_cases=0, checks=checks, **reporting),
    )
    extras = {
        "publication.xlsx": lambda path: write_publication(run, path),
        "draws.csv": lambda path: write_draws(run, "Electricity", "II", path),
    }
    write_results(run, directory, ExportSelection(True, checks), extra_writers=extras)
    project = Project(None, run.specification, (SavedRun(run, "Run 1"),))
    save_project(project, directory / "shared.recs", household_data=False)
    return run


def select_level(frame, row):
    by = row.get("by") or ""
    return (
        (frame[by.split(" × ")].agg(",".join, axis=1) == row["level"]).to_numpy()
        if by
        else np.ones(HOME_COUNT, bool)
    )


def iter_rows(directory, pattern, column):
    for path in directory.glob(pattern):
        table = pd.read_csv(path).dropna(subset=column)
        if "by" not in table and "level" in table:
            table["by"] = path.stem.split("-")[1].replace("_", " × ")
        yield from table.to_dict("records")


def find_exposed_energy(frame, directory):
    """Every method's sum is treated as disclosing the same sum of the other methods."""
    has_end_use = frame[KEYS].to_numpy() > 0
    sums = []
    patterns = ("national.csv", "groups.csv", "summary.csv", "breakdown.csv", "breakdown_[tc]*.csv")
    for row in (row for pattern in patterns for row in iter_rows(directory, pattern, "estimate")):
        sums.append((tuple(select_level(frame, row)), row["end_use"]))
    billed = tuple(frame["y"].notna())
    sums += [(billed, row["end_use"]) for row in iter_rows(directory, "data_estimates.csv", "share")]
    sums += [(billed, "+".join(KEYS)) for _ in iter_rows(directory, "data_summary.csv", "weighted_bill")]
    matrix = [np.outer(homes, np.isin(KEYS, key.split("+")))[has_end_use] for homes, key in set(sums)]
    return find_exposed_homes(matrix, np.nonzero(has_end_use)[0])


def find_exposed_weight(frame, directory, key):
    """Combine the households of each level with the owners of the end use `key`."""
    sums = [
        np.ones(HOME_COUNT, bool),
        *(select_level(frame, row) for row in iter_rows(directory, "*-average.csv", "estimate")),
    ]
    for pattern, column in (("*appliances*.csv", "owners"), ("*-user_average.csv", "estimate")):
        selected = (row for row in iter_rows(directory, pattern, column) if row["end_use"] == key)
        sums += [select_level(frame, row) & (frame[key] > 0) for row in selected]
    return find_exposed_homes(np.unique(sums, axis=0), np.arange(HOME_COUNT))


@pytest.mark.parametrize("seed", range(10))
def test_planted_values_are_in_no_file_and_follow_from_no_subtraction(seed, tmp_path):
    case = plant_values(seed)
    export_case(case, tmp_path, checks=seed == 5)
    numbers = extract_numbers(tmp_path)
    assert len(numbers) > 1000
    for secret in case.secrets:
        assert not contains_value(numbers, secret)
        assert not is_derivable_from_pair(numbers, secret)
    assert find_exposed_energy(case.frame, tmp_path) is None
    for key in KEYS if case.is_weighted else ():
        assert find_exposed_weight(case.frame, tmp_path, key) is None, key


@pytest.mark.parametrize("seed", range(len(SCENARIOS)))
def test_the_same_searches_succeed_once_small_groups_are_disclosed(seed, tmp_path):
    case = plant_values(seed)
    export_case(case, tmp_path / "out", disclose_small_groups=True)
    (tmp_path / "shared").mkdir()
    (tmp_path / "out" / "shared.recs").rename(tmp_path / "shared" / "shared.recs")
    assert find_exposed_energy(case.frame, tmp_path / "out")
    assert "Confidential" in (tmp_path / "out" / "national.csv").read_text("utf-8")
    assert not any(contains_value(extract_numbers(tmp_path / "shared"), secret) for secret in case.secrets)
    if SCENARIOS[seed] != "no bill":
        numbers = extract_numbers(tmp_path / "out")
        assert contains_value(numbers, case.secrets[0]) or is_derivable_from_pair(numbers, case.secrets[0])


def test_a_result_cannot_be_defined_without_its_disclosure_scope():
    with pytest.raises(TypeError, match="disclosure_scope"):
        TableSpec("new", "New", Section.NATIONAL, TABLE_REGISTRY["national"].build)
