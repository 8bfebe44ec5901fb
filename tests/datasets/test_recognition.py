from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public import recognition
from recs_desktop.io.public.definitions import load_public_surveys
from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.building import build_datasets, build_design
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import EndUse
from recs_desktop.schema.fuel_dataset import HomeStatus
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Specification
from tests.studies import (
    FAST_SAMPLING,
    build_result_table,
    fit_study,
    run_unchecked_study,
    simulate_small_frame,
)


def build_public_datasets(raw_table, **changes):
    return build_datasets(raw_table, structs.replace(recognition.build_public_schema(raw_table), **changes))


@pytest.mark.parametrize(
    ("file", "key"),
    [
        ("recs2009_public", "recs2009"),
        ("recs2015_mountain", "recs2015"),
        ("recs2015_national_extract", "recs2015"),
        ("cbecs2012_public", "cbecs2012"),
        ("recs2009_study", None),
        ("recs2015_mountain_study", None),
        ("resstock_100homes", None),
    ],
)
def test_files_are_recognized_in_any_letter_case(shared, file, key):
    columns = pd.read_csv(shared / "data" / f"{file}.csv.gz", nrows=0).columns
    for names in (columns, columns.str.lower()):
        assert (
            getattr(recognition.recognize_survey(RawTable(file, pd.DataFrame(columns=names))), "key", None)
            == key
        )


@pytest.mark.parametrize("file", ["recs2015_mountain", "recs2009"])
def test_official_figures_cover_each_end_use_once_and_add_up_to_the_bill(request, file):
    datasets = build_public_datasets(request.getfixturevalue(file))
    assert [len(fuel_dataset.fuel.end_uses) for fuel_dataset in datasets] == [25, 7, 7, 3][
        : 4 if file == "recs2009" else 3
    ]
    for dataset in datasets:
        covered = sorted(end_use for official in dataset.officials for end_use in official.end_uses)
        assert covered == list(range(len(dataset.fuel.end_uses)))
        grouped = sorted(key for group in dataset.fuel.groups for key in group.end_uses)
        assert grouped in ([], sorted(dataset.fuel.keys))
        np.testing.assert_allclose(
            sum(official_estimate.values for official_estimate in dataset.officials),
            dataset.annual_bills,
            rtol=1e-3,
            atol=3,
        )
        assert any("not EIA's" in note for note in dataset.notes)


def test_official_figures_are_numbered_as_in_the_study_file(shared, recs2015_mountain):
    study_frame = pd.read_csv(shared / "data" / "recs2015_mountain_study.csv.gz")
    for official in build_public_datasets(recs2015_mountain)[0].officials[:-1]:
        np.testing.assert_allclose(
            official.values, study_frame[f"official_x{official.end_uses[0] + 1}"], atol=0.1
        )


def test_imputed_bills_and_homes_without_gas_are_not_fitted(recs2015_mountain):
    electricity, gas, _ = build_public_datasets(recs2015_mountain)
    assert (
        (electricity.home_statuses == HomeStatus.IMPUTED_BILL) == (recs2015_mountain.frame["PERIODEL"] == 5)
    ).all()
    assert ((gas.home_statuses == HomeStatus.NON_USER) == (recs2015_mountain.frame["BTUNG"] == 0)).all()


def test_2009_takes_its_replicate_weights_once_they_are_joined(recs2009):
    assert recognition.build_public_schema(recs2009).replicates == ()
    frame = recs2009.frame.head(20)
    replicates = pd.DataFrame({f"brr_weight_{replicate}": frame["NWEIGHT"] for replicate in range(1, 245)})
    joined = replace(recs2009, frame=pd.concat([frame, replicates], axis=1))
    design = build_design(joined, structs.replace(recognition.build_public_schema(joined), fuels=()))
    assert design.variance_factor == pytest.approx(1 / (244 * 0.25))


@pytest.mark.parametrize(
    ("file", "replicates", "message"),
    [
        ("recs2015_national_extract", 96, r"lacks characteristics.*GWT"),
        ("cbecs2012_public", 197, "no built-in"),
    ],
)
def test_files_without_characteristics_get_weights_and_a_reason(shared, file, replicates, message):
    raw_table = read_raw_table(shared / "data" / f"{file}.csv.gz")
    schema = recognition.build_public_schema(raw_table)
    assert (len(schema.replicates), schema.fuels) == (replicates, ())
    assert recognition.add_estimates(raw_table, schema).value_labels
    with pytest.raises(UserError, match=message):
        build_datasets(raw_table, schema)


def test_published_end_uses_are_rejected_as_estimates(recs2015_mountain):
    published = recognition.find_published_end_uses(recs2015_mountain.frame.columns)
    assert {"KWHSPH", "KWHRFG1", "BTUELNEC", "CUFEETNGWTH"} <= set(published)
    assert not {"KWH", "BTUNG", "TOTALBTU"} & set(published)
    fuel = recognition.build_public_schema(recs2015_mountain).fuels[0]
    mixed = structs.replace(fuel, end_uses=(EndUse("kwhsph", "Heating"), *fuel.end_uses[1:]))
    with pytest.raises(UserError, match="already add up"):
        build_public_datasets(recs2015_mountain, fuels=(mixed,))


def test_a_simulated_2020_file_builds_every_fuel(simulated_recs2020):
    # The codebook's ranges give bills that bear no relation to the homes, so these follow the estimates.
    schema = recognition.build_public_schema(simulated_recs2020)
    frame = recognition.add_estimates(simulated_recs2020, schema).frame
    noise = np.random.default_rng(1)
    bills = {
        fuel.bill: frame[[end_use.column for end_use in fuel.end_uses]].sum(axis=1)
        * noise.lognormal(0, 0.3, 600)
        for fuel in schema.fuels
    }
    electricity, *combustion_datasets = build_public_datasets(
        replace(simulated_recs2020, frame=simulated_recs2020.frame.assign(**bills))
    )
    assert electricity.design.variance_factor == pytest.approx(59 / 60)
    assert electricity.estimates.any(axis=0).all()
    assert [dataset.estimates.any(axis=0).all() for dataset in combustion_datasets] == [True] * 3
    assert sorted(end_use for official in electricity.officials for end_use in official.end_uses) == list(
        range(25)
    )
    assert not any("lacks" in note for note in electricity.notes)


def drop_columns(raw_table, columns):
    return replace(raw_table, frame=raw_table.frame.drop(columns=list(columns)))


def test_a_question_that_a_version_lacks_takes_its_fallback_with_a_note(recs2015_mountain):
    complete = build_public_datasets(recs2015_mountain)[0]
    actual = build_public_datasets(drop_columns(recs2015_mountain, ["NUMLAPTOP", "GWT"]))[0]
    np.testing.assert_allclose(actual.estimates.sum(axis=0), complete.estimates.sum(axis=0), rtol=0.1)
    assert any("lacks GWT, NUMLAPTOP" in note for note in actual.notes)


def test_a_file_that_lacks_an_essential_question_or_many_others_is_rejected(recs2015_mountain):
    assert "(FUELHEAT)" in recognition.get_unmet_requirement(
        drop_columns(recs2015_mountain, ["FUELHEAT", "NUMLAPTOP"])
    )
    survey = load_public_surveys()["recs2015"]
    optional = [column for column in survey.questions if column not in survey.essential_questions]
    assert "lacks characteristics" in recognition.get_unmet_requirement(
        drop_columns(recs2015_mountain, optional[::2])
    )


@pytest.mark.parametrize(
    ("file", "billion_kwh"), [("recs2015_public_v4", 1267), ("recs2020_public_v5", 1305)]
)
def test_a_complete_file_gives_every_fuel_and_eias_total(shared, file, billion_kwh):
    datasets = build_public_datasets(read_raw_table(shared / "data" / f"{file}.csv.gz"))
    assert [len(dataset.fuel.end_uses) for dataset in datasets] == [25, 7, 7, 3]
    electricity = datasets[0]
    assert electricity.design.weights @ electricity.annual_bills / 1e9 == pytest.approx(billion_kwh, abs=0.5)
    for official in electricity.officials:
        if official.label in ("Space heating", "Water heating", "Refrigerators", "Lighting"):
            estimates = electricity.estimates[:, official.end_uses].sum(axis=1)
            assert np.mean((estimates > 0) == (official.values > 0)) > 0.97, official.label
            ratio = (electricity.design.weights @ estimates) / (electricity.design.weights @ official.values)
            assert 2 / 3 < ratio < 3 / 2, official.label


@pytest.mark.parametrize("key", ["recs2009", "recs2015", "recs2020"])
def test_every_named_column_is_in_the_codebook(read_codebook, key):
    survey = load_public_surveys()[key]
    fuels = survey.fuels.values()
    named = {*survey.questions, *(fuel.bill for fuel in fuels), *(fuel.imputed.column for fuel in fuels)}
    named |= {column for fuel in fuels for figure in fuel.officials for column in figure.columns}
    named |= {*(fuel.cost for fuel in fuels), *survey.marks.questions, *survey.codes}
    assert {part for name in named for part in survey.list_source_columns(name)} <= {
        name.upper() for name in read_codebook(key)
    }


def test_a_run_lists_the_assumptions_that_it_used(recs2015_mountain):
    schema = structs.replace(recognition.build_public_schema(recs2015_mountain), assumptions={"laptop": 80})
    datasets = build_datasets(recs2015_mountain, schema)
    run = run_unchecked_study(datasets, Specification(("II",), sampling=FAST_SAMPLING, layout=schema))
    actual = build_result_table(run, "engineering_assumptions").data
    assert actual.loc[actual["changed"] == "yes", ["key", "value"]].to_numpy().tolist() == [["laptop", 80]]
    assert any("changed" in note for note in datasets[0].notes)
    assert not TABLE_REGISTRY["engineering_assumptions"].is_applicable(
        TableContext(fit_study(simulate_small_frame()), "Electricity")
    )
