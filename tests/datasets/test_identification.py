import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public import recognition
from recs_desktop.io.public.codes import find_public_codes, validate_summable_column
from recs_desktop.io.public.definitions import load_public_surveys
from recs_desktop.io.public.identification import validate_public_replicates
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.schema.data_schema import Filter
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Specification
from tests.studies import FAST_SAMPLING, build_result_table, run_unchecked_study


def build_weighted_table(weight, replicates, **columns):
    weights = {f"{weight}{number}": 10.0 for number in ("", *replicates)}
    return RawTable("file.csv", pd.DataFrame(columns | weights, index=[2, 3, 4]))


def build_cbecs_table(replicates, **columns):
    return build_weighted_table("FINALWT", replicates, PUBID=[1, 2, 3], **columns)


@pytest.mark.parametrize(
    ("replicates", "columns", "key", "expected_count"),
    [
        (range(1, 198), {}, "cbecs2012", 197),
        (range(1, 197), {}, "cbecs2012", 0),
        (range(1, 153), {}, "cbecs2012", 0),
        (range(1, 152), {"FREESTN": 1}, "cbecs2012", 0),
        (range(1, 152), {"YRCONC": [2, 3, 10]}, "cbecs2012", 0),
        (range(1, 152), {"SMRTTHRM": 1}, "cbecs2018", 151),
        (range(1, 152), {"PUBCLIM": [1, 2, 4]}, "cbecs2018", 151),
        (range(1, 152), {}, "cbecs", 151),
        ([*range(1, 10), *range(100, 152)], {}, "cbecs", 0),
        (range(1, 61), {}, "cbecs", 0),
    ],
)
def test_cbecs_is_identified_by_its_questions_and_gets_all_its_replicates_or_none(
    replicates, columns, key, expected_count
):
    raw_table = build_cbecs_table(replicates, **columns)
    schema = propose_schema(raw_table)
    assert schema.recognised == key
    if expected_count:
        assert len(schema.replicates) == expected_count
    else:
        with pytest.raises(UserError, match=r"(?s)replicate weights are chosen.*replicates = \[]"):
            validate_public_replicates(raw_table, schema)


def test_a_subset_of_the_replicates_is_rejected():
    raw_table = build_cbecs_table(range(1, 198))
    schema = propose_schema(raw_table)
    with pytest.raises(UserError, match="only 151 of its 197"):
        validate_public_replicates(raw_table, replace(schema, replicates=schema.replicates[:151]))


@pytest.mark.parametrize(
    ("columns", "is_2020"),
    [
        ({"UATYP10": "U"}, True),
        ({"UATYP20": "U", "NHSLDMEM_PUB": 2, "BA_climate": "Cold"}, False),
        ({}, False),
    ],
)
def test_only_recs_2020_gets_its_labels(columns, is_2020):
    raw_table = build_weighted_table("NWEIGHT", range(1, 61), MONEYPY=[1, 2, 3], **columns)
    schema = propose_schema(raw_table)
    assert (schema.weight, len(schema.replicates), schema.scheme) == ("NWEIGHT", 60, "jackknife")
    assert bool(recognition.add_estimates(raw_table, schema).value_labels) == is_2020


@pytest.mark.parametrize(
    ("raw_table", "column", "ranges"),
    [
        (build_cbecs_table([], FREESTN=1, NFLOOR=[3, 994, 995]), "NFLOOR", [(15, 25), (26, np.inf)]),
        (build_cbecs_table([], SMRTTHRM=1, NFLOOR=[3, 994, 995]), "NFLOOR", [(10, 14), (15, np.inf)]),
        (build_cbecs_table([], NFLOOR=[3, 994, 4]), "NFLOOR", [(10, 25)]),
        (build_cbecs_table([], hcbed=[30, 9995, np.nan]), "hcbed", [(251, np.inf)]),
        (build_cbecs_table([], SQFT=[994, 995, 9995]), "SQFT", []),
        (
            build_weighted_table("NWEIGHT", [], BA_climate="Cold", NHSLDMEM=[1, 6, 7]),
            "NHSLDMEM",
            [(7, np.inf)],
        ),
        (build_weighted_table("NWEIGHT", [], EQUIPMUSE=1, NHSLDMEM=[1, 6, 7]), "NHSLDMEM", []),
        (
            build_weighted_table("NWEIGHT", [], EQUIPMUSE=1, TEMPHOMEAC=[70, -2, 65]),
            "TEMPHOMEAC",
            [(np.nan, np.nan)],
        ),
        (build_weighted_table("NWEIGHT", [], EQUIPMUSE=1, DBT99=[-13, -2, 5]), "DBT99", []),
        (build_weighted_table("weight", [], NFLOOR=[-2, 994, 995]), "NFLOOR", []),
    ],
)
def test_codes_carry_the_range_that_their_year_gave_them(raw_table, column, ranges):
    codes = find_public_codes(raw_table, column, raw_table.frame[column].to_numpy(float))
    np.testing.assert_array_equal([(code.low, code.high) for code in codes], ranges)


def test_a_column_of_nothing_but_codes_is_not_added_up():
    loads = np.array([1.0, 2, 5])
    validate_summable_column(
        build_weighted_table("NWEIGHT", [], EQUIPMUSE=1, WASHLOAD=loads), "WASHLOAD", loads
    )
    with pytest.raises(UserError, match="RECS 2009 its values are codes"):
        validate_summable_column(
            build_weighted_table("NWEIGHT", [], AIA_Zone=1, WASHLOAD=loads), "WASHLOAD", loads
        )


def build_recs_2015_table(oil_users=0, home_count=60):
    """Return simulated homes that answered only a few questions."""
    rng = np.random.default_rng(2)
    home_index = np.arange(home_count)
    fuel = np.where(home_index < oil_users, 3, np.where(home_index % 4 == 0, 2, 1))
    area = rng.uniform(1000, 3000, home_count)
    columns = dict.fromkeys(load_public_surveys()["recs2015"].questions, np.nan)
    columns |= {"DOEID": home_index, "NWEIGHT": 100.0, "TOTSQFT_EN": area, "FUELHEAT": fuel, "FUELH2O": fuel}
    columns |= {
        "KWH": rng.gamma(20, 400, home_count),
        "ZELAMOUNT": 0,
        "DOLLAREL": 900.0,
        "TYPEHUQ": 2,
        "DIVISION": 1,
    }
    for code, name in enumerate(("NG", "LP", "FO"), 1):
        columns |= {f"BTU{name}": (fuel == code) * area * rng.gamma(20, 2, home_count), f"Z{name}AMOUNT": 0}
    return RawTable("recs.csv", pd.DataFrame(columns), simulated=True)


def build_all_fuels_table(raw_table, **changes):
    schema = replace(propose_schema(raw_table), **changes)
    specification = Specification(("II",), sampling=FAST_SAMPLING, layout=schema)
    return build_result_table(
        run_unchecked_study(build_datasets(raw_table, schema), specification), "all_fuels"
    )


def test_without_its_flag_a_file_cannot_tell_which_bills_are_imputed():
    complete_table = build_recs_2015_table()
    for raw_table, has_flag in (
        (complete_table, True),
        (RawTable("recs.csv", complete_table.frame.drop(columns="ZELAMOUNT")), False),
    ):
        electricity, gas, *_ = build_datasets(raw_table, propose_schema(raw_table))
        assert any("cannot tell" in note and "ZELAMOUNT" in note for note in electricity.notes) != has_flag
        assert not any("cannot tell" in note for note in gas.notes)
    assert electricity.fuel.cost == "DOLLAREL"


@pytest.mark.parametrize(("oil_users", "is_named"), [(1, True), (8, False)])
def test_all_fuels_names_what_it_leaves_out(oil_users, is_named):
    notes = " ".join(build_all_fuels_table(build_recs_2015_table(oil_users)).notes)
    assert "leaves out wood" in notes
    assert ("not calibrated: fuel oil and kerosene" in notes) == is_named


@pytest.mark.parametrize("file", ["recs2015_mountain", "recs2009"])
def test_all_fuels_add_up_to_the_files_total(request, file):
    raw_table = request.getfixturevalue(file)
    total = build_all_fuels_table(raw_table).data["estimate"].iloc[-1]
    published = 1000 * raw_table.frame["NWEIGHT"] @ raw_table.frame["TOTALBTU"]
    assert total == pytest.approx(published, rel=0.005)


def test_a_filter_that_leaves_a_fuel_few_homes_does_not_stop_the_others():
    notes = " ".join(
        build_all_fuels_table(build_recs_2015_table(8), filters=(Filter("DOEID", ">", ("6",)),)).notes
    )
    assert "not calibrated: fuel oil and kerosene" in notes
