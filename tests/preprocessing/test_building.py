import msgspec
import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.io.levels import build_levels
from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.building import build_datasets, build_design
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.reporting.results.inputs.data_overview import DATA_TABLES
from recs_desktop.schema.data_schema import (
    DataSchema,
    EndUse,
    EndUseGroup,
    Filter,
    Fuel,
    Join,
    OfficialEstimateSpec,
    ReadOptions,
)
from recs_desktop.schema.fuel_dataset import HomeStatus
from recs_desktop.schema.issues import DataValidationError
from recs_desktop.schema.numeric_columns import read_valid_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.validation.data_summary import summarize_dataset

FUEL = Fuel(bill="y", end_uses=(EndUse("x1", "Heating"), EndUse("x2", "Cooling"), EndUse("x3", "Unknown")))


def test_the_generic_schema_needs_no_assignment(shared, load_test_dataset):
    dataset = load_test_dataset(shared / "data" / "recs2015_mountain_study.csv.gz")
    assert (dataset.fuel.labels[0], dataset.fuel.labels[-1]) == ("Space heating", "Unknown")
    assert (dataset.cells.codes[0], dataset.cells.labels[0]) == ("1,8", "Mobile home · Mountain North")
    assert [official.end_uses for official in dataset.officials[10:12]] == [(10,), (12,)]
    assert dataset.design.variance_factor == 1 / 24
    assert (dataset.fuel.btu_per_unit, dataset.fuel.unit_assumed) == (3412, True)
    assert summarize_dataset(dataset).weighted_home_count == pytest.approx(8.514e6, rel=1e-4)
    assert summarize_dataset(dataset).weighted_bill_total == pytest.approx(80.16e9, rel=1e-4)


@pytest.mark.parametrize("file", ["recs2015_national_extract", "cbecs2012_public"])
def test_designs_match_r(shared, file):
    raw_table = read_raw_table(shared / "data" / f"{file}.csv.gz")
    design = build_design(raw_table, propose_schema(raw_table))
    reference = pd.read_csv(shared / "reference" / "survey_totals.csv").query(
        "file == @file and domain == 'all'"
    )
    values = np.nan_to_num(
        np.column_stack([read_valid_numbers(raw_table, column) for column in reference.column])
    )
    np.testing.assert_allclose(design.compute_total(values), reference.total, rtol=1e-9)
    np.testing.assert_allclose(np.sqrt(design.compute_total_variance(values)), reference.se, rtol=1e-9)


def test_the_replicates_names_do_not_decide_the_scheme(homes, load_test_dataset):
    dataset = load_test_dataset(homes.rename(columns=lambda name: name.replace("BRRWT", "NWEIGHT")))
    assert dataset.design.variance_factor == 1 / (4 * 0.5**2)


def test_replicates_and_officials_are_not_copied(homes, load_test_dataset):
    dataset = load_test_dataset(homes.assign(BRRWT1=homes.BRRWT1.round().astype(int)))
    assert np.shares_memory(dataset.design.replicates[0], dataset.raw_table.frame["BRRWT1"].to_numpy())
    assert np.shares_memory(dataset.officials[0].values, dataset.raw_table.frame["official_x1"].to_numpy())


def test_levels_are_in_natural_order_with_blanks_last():
    frame = pd.DataFrame({"a": [10, 2, np.nan, 2], "b": ["Zone 10", "Zone 10", "Zone 2", "Zone 2"]})
    levels = build_levels(RawTable("a", frame), ["A", "b"])
    assert levels.codes == ("2,Zone 2", "2,Zone 10", "10,Zone 10", "missing,Zone 2")
    assert levels.index.tolist() == [2, 1, 3, 0]


def test_every_home_status(homes, load_test_dataset):
    blank = np.nan
    homes.loc[:7, ["y", "x1", "x2", "x3"]] = [
        [0, 0, 0, 50],
        [blank, blank, blank, blank],
        [0, 9, 0, 50],
        [blank, 9, 0, 50],
        [700, 9, 0, 50],
        [700, 0, 0, 0],
        [700, 0, 0, 0],
        [700, 0, 0, 50],
    ]
    homes["flag"] = ["yes" if home in (0, 4, 6) else "No" for home in homes.index]
    dataset = load_test_dataset(homes, weight="NWEIGHT", fuels=(replace(FUEL, imputed="flag"),))
    expected = "NON_USER NON_USER ZERO_BILL NO_BILL IMPUTED_BILL NO_ESTIMATE NO_ESTIMATE FITTED"
    assert [HomeStatus(status).name for status in dataset.home_statuses[:8]] == expected.split()
    np.testing.assert_array_equal(dataset.annual_bills[:4], [0, 0, 0, blank])
    assert not dataset.estimates[:2].any()
    checks = summarize_dataset(dataset)
    assert checks.home_counts_by_status.tolist() == [33, 2, 1, 1, 1, 2]
    assert checks.weights_by_status[HomeStatus.NO_BILL] == homes.NWEIGHT[3]
    billed = homes[homes.y > 0]
    assert checks.estimate_share == pytest.approx(
        billed.NWEIGHT @ (billed.x1 + billed.x2 + billed.x3) / (billed.NWEIGHT @ billed.y)
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("x2", "lots", "“lots” is not a number"),
        ("x2", "12,5", "“12,5” is not a number where the decimal mark is a point"),
        ("x2", -3, r"the estimate is negative \(-3\)"),
        ("x2", None, "the estimate is blank"),
        ("y", -9, "the bill is negative"),
        ("y", 1e200, "the value is infinite, or too large"),
        ("NWEIGHT", -1, "the weight is negative"),
        ("BRRWT3", None, "the weight is blank"),
        ("DOEID", "0002", "duplicate ID 0002, which row 3 has too"),
        ("DOEID", None, "the ID is blank"),
    ],
)
def test_a_bad_value_is_named_by_row_and_column(homes, load_test_dataset, column, value, message):
    homes = homes.astype(object)
    homes.loc[5, column] = value
    with pytest.raises(UserError, match=f"^homes.csv, row 7, column {column}: {message}"):
        load_test_dataset(homes)


def test_all_issues_are_counted(homes, load_test_dataset):
    homes.loc[0, "NWEIGHT"] = -1
    homes.loc[10:, "x1"] = -2
    with pytest.raises(DataValidationError, match="30 more problems") as error:
        load_test_dataset(homes)
    assert [(issue.row, issue.column) for issue in error.value.issues[:2]] == [
        (2, "NWEIGHT"),
        (12, "x1"),
    ]


def test_blank_estimates_are_zero_only_when_asked(homes, load_test_dataset):
    homes.loc[5, "x2"] = np.nan
    assert load_test_dataset(homes, blank_is_zero=True).estimates[5, 1] == 0


def test_an_official_figure_with_blanks_is_left_out_with_a_warning(homes, load_test_dataset):
    homes.loc[5, "official_x1"] = np.nan
    dataset = load_test_dataset(homes)
    assert dataset.officials == ()
    assert [(warning.row, warning.column) for warning in dataset.data_warnings] == [(7, "official_x1")]


def test_a_gap_in_the_numbering_gives_a_warning(homes, load_test_dataset):
    assert "skips x2" in load_test_dataset(homes.rename(columns={"x2": "x4"})).data_warnings[0].cause


def test_each_fuel_has_its_own_users_and_unit(homes, write_test_csv):
    gas = np.where(homes.index < 30, homes.y[::-1] / 20, 0)
    raw_table = read_raw_table(
        write_test_csv(homes.assign(gas=gas, furnace=(gas > 0) * homes.x1 / 9, rest=5))
    )
    end_uses = (EndUse("furnace", "Heating"), EndUse("rest", "Unknown"))
    official = OfficialEstimateSpec("All", ("x1", "x2"), total=5, se=1)
    schema = DataSchema(fuels=(FUEL, Fuel("Gas", "Therm", "GAS", end_uses, officials=(official,))))
    electricity, gas = build_datasets(raw_table, schema)
    assert (len(electricity.fitted_homes), len(gas.fitted_homes)) == (40, 30)
    assert gas.fuel.btu_per_unit == 100_000
    assert (gas.officials[0].end_uses, gas.officials[0].total) == ((0, 1), 5)


def test_a_template_names_every_missing_column(homes, write_test_csv):
    template = propose_schema(read_raw_table(write_test_csv(homes)))
    raw_table = read_raw_table(
        write_test_csv(homes.drop(columns=["DIVISION", "x2", "official_x1", "BRRWT4"]))
    )
    with pytest.raises(UserError, match=r"no columns DIVISION, x2, official_x1, BRRWT4\.$"):
        build_datasets(raw_table, template)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"fuels": (replace(FUEL, bill="x1"),)}, "x1 has two roles"),
        ({"fuels": (replace(FUEL, unknown="x9"),)}, r"residual end use \(unknown\) is x9"),
        ({"fuels": (replace(FUEL, groups=(EndUseGroup("All", ("x1", "x4")),)),)}, "“All” must cover"),
        ({"fuels": (FUEL, FUEL)}, "name of its own"),
        ({"fuels": (replace(FUEL, end_uses=FUEL.end_uses * 84),)}, "more than 250 end uses"),
        ({"fay": 1.0}, "Fay's coefficient"),
        ({"cells": ("DOEID", "TYPEHUQ", "DIVISION")}, "at most two columns"),
    ],
)
def test_an_inconsistent_schema_is_rejected(homes, load_test_dataset, fields, message):
    with pytest.raises(UserError, match=message):
        load_test_dataset(homes, **fields)


def test_a_file_with_no_roles_says_what_it_lacks(homes, load_test_dataset):
    with pytest.raises(UserError, match=r"no column y \(the bill\)"):
        load_test_dataset(homes.rename(columns={"y": "bill"}))


def test_a_schema_round_trips_through_toml():
    schema = DataSchema(
        fuels=(replace(FUEL, officials=(OfficialEstimateSpec("All", ("x1",), total=3.5),), imputed="z"),),
        reading=ReadOptions("Data", ",", "cp1252"),
        joins=(Join("bills.xlsx", "id", ReadOptions(sheet="2015")),),
        missing=("-9",),
        filters=(Filter("DIVISION", "is not", ("8",)),),
    )
    assert msgspec.toml.decode(msgspec.toml.encode(schema), type=DataSchema) == schema


def test_the_checks_hold_no_household_value(homes, load_test_dataset):
    dataset = load_test_dataset(homes, filters=(Filter("TYPEHUQ", "is", ("2",)),))
    tables = {table.key: table.build(dataset) for table in DATA_TABLES if table.is_applicable(dataset)}
    assert tables["data_cells"].data.homes.tolist() == [10, 10]
    cells = {cell for table in tables.values() for cell in table.data.to_numpy().ravel()}
    assert cells.isdisjoint({*homes.DOEID, *homes.y})
