"""Replicate schemes, against the weights and estimates that replicate_reference.R writes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project
from recs_desktop.schema.data_schema import Filter
from recs_desktop.specification import Specification
from recs_desktop.survey_design.schemes import SchemeError
from tests.studies import simulate_small_frame

MULTIPLIERS = pd.read_csv(Path(__file__).with_name("replicate_weights.csv"), index_col="scheme")
REFERENCE = pd.read_csv(Path(__file__).with_name("replicate_reference.csv"), index_col=["scheme", "level"])
SCHEMES = list(MULTIPLIERS.index.unique())
COLUMNS = ["total", "se", "upper_95"]


def build_sample(scheme, copy_count=1, noise_sd=0.0):
    index = np.tile(np.arange(40), copy_count)
    weights = 10 + (index * 7) % 23
    homes = {
        "weight": weights,
        "kwh": 2000 + (index * index * 37) % 9001,
        "people": 1 + (index * 5) % 6,
        "region": np.where(index < 10, "coast", "inland"),
    }
    multipliers = np.tile(MULTIPLIERS.loc[scheme], copy_count)
    multipliers = multipliers * np.random.default_rng(0).normal(1, noise_sd, multipliers.shape)
    return pd.DataFrame(homes | {f"BRRWT{r + 1}": weights * row for r, row in enumerate(multipliers)})


@pytest.mark.parametrize("is_explicit", [False, True])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_matches_r(tabulate_totals, scheme, is_explicit):
    fields = {"scheme": scheme, "fay": 0.3} if is_explicit else {}
    homes, expected = build_sample(scheme), REFERENCE.loc[scheme]
    actual = tabulate_totals(homes, "kwh", "region", **fields).data.set_index("level")
    np.testing.assert_allclose(actual.loc[expected.index, COLUMNS], expected[COLUMNS], rtol=1e-7)
    ratio_se = tabulate_totals(homes, "kwh", per="people", **fields).data.se.item()
    assert ratio_se == pytest.approx(expected.ratio_se["all"], rel=1e-7)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_reweighting_noise_does_not_change_the_inferred_scheme(tabulate_totals, scheme):
    expected = tabulate_totals(build_sample(scheme), "kwh").notes[0]
    assert tabulate_totals(build_sample(scheme, 5, noise_sd=0.02), "kwh").notes[0] == expected


def test_a_filter_keeps_the_factors_of_the_unfiltered_jackknife(tabulate_totals):
    filters = (Filter("region", "is", ("coast",)),)
    actual = (
        tabulate_totals(build_sample("stratified-jackknife"), "kwh", filters=filters).data[COLUMNS].iloc[0]
    )
    np.testing.assert_allclose(actual, REFERENCE.loc[("stratified-jackknife", "coast"), COLUMNS], rtol=1e-7)


@pytest.mark.parametrize(
    ("actual", "explicit"),
    [
        ("stratified-jackknife", "jackknife"),
        ("stratified-jackknife", "paired-jackknife"),
        ("paired-jackknife", "stratified-jackknife"),
        ("brr", "fay"),
        ("fay", "fay"),
        ("jackknife", "brr"),
        ("bootstrap", "successive-difference"),
    ],
)
def test_a_contradicted_scheme_stops_and_names_the_matching_one(tabulate_totals, actual, explicit):
    with pytest.raises(SchemeError, match=f'(?s)contradict the scheme.*set scheme = "{actual}"'):
        tabulate_totals(build_sample(actual), "kwh", scheme=explicit)


def test_an_unknown_scheme_needs_its_variance_factor(tabulate_totals):
    homes = build_sample("bootstrap")
    replicates = homes.filter(like="BRRWT")
    # Shrinking the deviations to a third divides their sum of squares by 9.
    homes[replicates.columns] = replicates.add(2 * homes.weight, axis=0) / 3
    with pytest.raises(SchemeError, match="do not show which scheme"):
        tabulate_totals(homes, "kwh")
    with pytest.raises(SchemeError, match="contradict"):
        tabulate_totals(homes, "kwh", scheme="bootstrap")
    actual = tabulate_totals(homes, "kwh", scheme="other", replicate_factor=9 / 49).data.se.item()
    assert actual == pytest.approx(REFERENCE.se["bootstrap", "all"])


@pytest.mark.parametrize(
    ("scheme", "removed_count"),
    [
        ("paired-jackknife", 1),
        ("paired-jackknife", 6),
        ("stratified-jackknife", 1),
        ("stratified-jackknife", 8),
    ],
)
def test_a_jackknife_without_its_last_replicates_stops(tabulate_totals, scheme, removed_count):
    with pytest.raises(UserError, match=r"some replicates (are|may be) absent"):
        tabulate_totals(build_sample(scheme).iloc[:, :-removed_count], "kwh")


def test_an_explicit_scheme_confirms_strata_sampled_with_certainty(tabulate_totals):
    homes = build_sample("paired-jackknife")
    certain = homes[:8].assign(**dict.fromkeys(homes.filter(like="BRRWT"), homes.weight[:8]))
    actual = tabulate_totals(pd.concat([homes, certain]), "kwh", scheme="paired-jackknife").data.se.item()
    assert actual == pytest.approx(REFERENCE.se["paired-jackknife", "all"])


def test_a_project_stores_the_factors_of_a_stratified_jackknife(write_test_csv, tmp_path):
    homes = simulate_small_frame().filter(regex=r"^(y|x\d+)$")[:40].reset_index(drop=True)
    data = study.load(write_test_csv(homes.join(build_sample("stratified-jackknife"))))
    save_project(Project(data, Specification(layout=data.layout)), tmp_path / "study.recs")
    design = open_project(tmp_path / "study.recs").data.datasets[0].design
    variance = design.compute_total_variance(data.source.frame[["kwh"]].to_numpy(float)).item()
    assert variance == pytest.approx(REFERENCE.se["stratified-jackknife", "all"] ** 2)


@pytest.mark.parametrize("name", ["weight", "Sample Weight", "hh_wgt", "WGTP", "final.weight"])
def test_common_names_of_a_weight_are_used(tabulate_totals, name):
    homes = pd.DataFrame({name: [1000, 2000, 500], "kwh": [1, 2, 4], "base_weight": 1, f"{name}2": 7})
    assert tabulate_totals(homes, "kwh").data.total.item() == 7000
