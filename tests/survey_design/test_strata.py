from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project
from recs_desktop.schema.data_schema import Filter
from recs_desktop.schema.design import UNDEFINED_STANDARD_ERROR_NOTE
from recs_desktop.specification import Specification
from recs_desktop.survey_design.strata import SingletonStratumError
from tests.studies import FAST_SAMPLING, build_result_table, run_unchecked_study, simulate_small_frame

R_REFERENCE = pd.read_csv(Path(__file__).with_name("survey_reference.csv"))
STRATIFIED_CLUSTERED = {"strata": "stratum", "clusters": "cluster"}
SINGLETON_DESIGN = {"strata": "stratum", "clusters": "singleton_cluster"}
DESIGNS = {
    "strata": {"strata": "stratum"},
    "strata_corrected": {"strata": "stratum", "population": "homes_in_stratum"},
    "clusters": {"clusters": "cluster", "stated": ("strata",)},
    "both": STRATIFIED_CLUSTERED,
    "both_corrected": {**STRATIFIED_CLUSTERED, "population": "clusters_in_stratum"},
    "both_fraction": {**STRATIFIED_CLUSTERED, "population": "fraction"},
    **{choice: {**SINGLETON_DESIGN, "lone_cluster": choice} for choice in ("certainty", "average", "centre")},
}


@pytest.fixture
def sample():
    """As in survey_reference.R."""
    i = np.arange(120)
    homes = pd.DataFrame(
        {
            "stratum": i % 4,
            "cluster": (i // 4) % (3 + i % 4),
            "NWEIGHT": 10 + (i * 7) % 23,
            "kwh": 2000 + (i * i * 37) % 9001,
            "people": 1 + (i * 5) % 6,
            "official": 2500 + (i * i * 41) % 8009,
            "kind": np.where(np.isin(i % 20, [0, 1, 8]), "flat", "house"),
            "region": np.where(np.isin(i % 4, [0, 3]), "north", "south"),
            "clusters_in_stratum": 8 + 5 * (i % 4),
            "homes_in_stratum": 100 + 70 * (i % 4),
            "fraction": 0.1 + 0.2 * (i % 4),
        }
    )
    return homes.assign(
        singleton_cluster=homes.cluster.where(homes.stratum != 3, 0), difference=homes.kwh - homes.official
    )


@pytest.mark.parametrize("design", DESIGNS)
def test_totals_ratios_domains_and_differences_are_those_of_r(sample, tabulate_totals, monkeypatch, design):
    monkeypatch.setattr("recs_desktop.schema.design.HOME_BATCH_SIZE", 25)
    for statistic, expected in R_REFERENCE[R_REFERENCE.design == design].groupby("what"):
        column, per = {"total": ("kwh", ""), "ratio": ("kwh", "people"), "difference": ("difference", "")}[
            statistic
        ]
        tables = [
            tabulate_totals(sample, column, by, per, **DESIGNS[design]).data for by in ("kind", "region")
        ]
        actual = pd.concat(tables).drop_duplicates("level").set_index("level")
        columns = ["total", "se", "upper_95"]
        np.testing.assert_allclose(actual.loc[expected.level, columns], expected[columns], rtol=1e-9)


@pytest.mark.parametrize("design", ["strata_corrected", "both"])
def test_a_filter_makes_a_domain_of_the_whole_sample(sample, tabulate_totals, design):
    actual = tabulate_totals(
        sample, "kwh", filters=(Filter("kind", "is", ("flat",)),), **DESIGNS[design]
    ).data
    expected = R_REFERENCE.query("design == @design and level == 'flat' and what == 'total'")
    np.testing.assert_allclose(actual[["se", "upper_95"]], expected[["se", "upper_95"]], rtol=1e-9)


def test_a_singleton_stratum_needs_a_policy_unless_it_is_fully_sampled(sample, tabulate_totals):
    with pytest.raises(
        SingletonStratumError, match=r"(?s)stratum 3 has only one cluster.*certainty.*centre.*average"
    ):
        tabulate_totals(sample, "kwh", **SINGLETON_DESIGN)

    def compute_variance(homes, **fields):
        return tabulate_totals(homes, "kwh", **SINGLETON_DESIGN, **fields).data.se.item() ** 2

    certain = compute_variance(sample, lone_cluster="certainty")
    assert compute_variance(sample.assign(f=1 * (sample.stratum == 3)), population="f") == pytest.approx(
        certain
    )
    clusters = (sample.kwh * sample.NWEIGHT).groupby([sample.stratum, sample.singleton_cluster]).sum()
    distance = clusters[3, 0] - clusters.mean()
    assert compute_variance(sample, lone_cluster="centre") == pytest.approx(certain + distance**2)


def test_a_ratio_within_one_cluster_has_no_standard_error(sample, tabulate_totals):
    homes = sample.assign(street=np.where((sample.stratum == 0) & (sample.cluster == 0), "High", "Other"))
    actual = tabulate_totals(homes, "kwh", "street", "people", **STRATIFIED_CLUSTERED)
    assert actual.data.se.isna().tolist() == [False, True, False]
    assert UNDEFINED_STANDARD_ERROR_NOTE in actual.notes


@pytest.mark.parametrize(
    ("column", "rows", "value", "message"),
    [
        ("stratum", [5], np.nan, "row 7, column stratum: .*blank"),
        ("clusters_in_stratum", [8], 9, "row 10, column clusters_in_stratum: 9 differs"),
        ("clusters_in_stratum", slice(None), 4, "a population of 4 is less than the number of clusters"),
        ("cluster", slice(None), 1, "no stratum has more than one cluster"),
    ],
)
def test_an_invalid_design_is_rejected(sample, tabulate_totals, column, rows, value, message):
    sample.loc[rows, column] = value
    with pytest.raises(UserError, match=message):
        tabulate_totals(sample, "kwh", **DESIGNS["both_corrected"])


def test_a_run_takes_its_design_from_generic_names_and_a_project_stores_it(write_test_csv, tmp_path):
    homes = simulate_small_frame().filter(regex="^(?!BRRWT)")
    homes = homes.assign(STRATUM=np.arange(len(homes)) % 2, PSU=np.arange(len(homes)) % 6)
    data = study.load(write_test_csv(homes))
    run = run_unchecked_study(
        data.datasets, Specification(("II",), sampling=FAST_SAMPLING, layout=data.layout)
    )
    save_project(Project.from_run(data, run), tmp_path / "study.recs")
    reopened = open_project(tmp_path / "study.recs").data.datasets[0]
    assert (reopened.design.degrees_of_freedom, reopened.fingerprint) == (4, data.datasets[0].fingerprint)
    assert (
        study.load(write_test_csv(homes.assign(PSU=homes.PSU % 4))).datasets[0].fingerprint
        != reopened.fingerprint
    )
    row = (
        build_result_table(run, "national").data.query("method == 'engineering' and end_use == 'x1'").iloc[0]
    )
    assert (row.upper_95 - row.estimate) / row.se == pytest.approx(scipy.stats.t.ppf(0.975, 4))
