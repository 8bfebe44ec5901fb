import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from recs_desktop import study
from recs_desktop.cli import main
from recs_desktop.export.directory import write_results
from recs_desktop.export.draws import write_draws
from recs_desktop.reporting.disclosure.release import (
    apply_suppression,
    get_released_table,
    iter_released_tables,
)
from recs_desktop.reporting.registry import TABLE_REGISTRY, iter_exported_tables
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.specification import Reporting, Specification
from recs_desktop.tables.disclosure_scope import END_USE_SUMS
from recs_desktop.tables.table import Column, Table
from tests.export.selections import ALL_RESULTS
from tests.reporting.disclosure.recovery import contains_value, extract_numbers
from tests.studies import FAST_SAMPLING, build_result_table, fit_study, simulate_small_frame

KEYS = ["x1", "x2", "x3", "x4", "x5"]


def release_table(run, key, fuel="Electricity", **selections):
    return get_released_table(TABLE_REGISTRY[key], TableContext(run, fuel, selections))


def simulate_single_owner():
    frame = simulate_small_frame(120).assign(x1=0.0, official_x1=0.0, zone=np.resize(["A", "B"], 120))
    frame.loc[frame.index[7], ["x1", "official_x1"]] = 7777.7, 6543.2
    return frame


@pytest.fixture(scope="module")
def single_owner_run():
    return fit_study(simulate_single_owner(), reporting=Reporting((("zone",),)))


def test_the_example_loses_nothing():
    run = study.run_study(study.load(None).datasets, Specification(models=("II",), sampling=FAST_SAMPLING))
    for expected, actual in zip(iter_exported_tables(run), iter_released_tables(run), strict=True):
        pd.testing.assert_frame_equal(expected.table.data, actual.table.data)
        assert expected.table.all_notes == actual.table.all_notes


def test_a_single_owner_costs_one_other_end_use_and_the_window_keeps_both(single_owner_run):
    national = release_table(single_owner_run, "national").data.query("method == 'II'")
    assert national["estimate"].isna().sum() == 2
    assert np.isnan(national["estimate"].iloc[0])
    assert release_table(single_owner_run, "groups").data.query("method == 'II'")["estimate"].notna().iloc[-1]
    assert build_result_table(single_owner_run, "national").data["estimate"].notna().all()
    assert release_table(single_owner_run, "replicated_total", quantity="x1") is None
    assert release_table(single_owner_run, "replicated_total", quantity="bill").figure


def test_a_sum_that_holds_both_withheld_end_uses_is_given_and_one_that_parts_them_is_not(single_owner_run):
    national = release_table(single_owner_run, "national").data.query("method == 'II'")
    withheld, released = (
        national["end_use"][national["estimate"].isna() == is_blank].tolist() for is_blank in (True, False)
    )
    sums = pd.DataFrame({"end_use": ["+".join(withheld), f"{withheld[0]}+{released[0]}"], "estimate": 1.0})
    new = Table("Sums", sums, (Column("end_use", ""), Column("estimate", "", 1)))
    actual = apply_suppression(new, TableContext(single_owner_run, "Electricity"), END_USE_SUMS)
    assert actual.data["estimate"].isna().tolist() == [False, True]


def test_a_single_owners_parameter_is_in_no_table_and_no_file_of_draws(single_owner_run, tmp_path):
    pytest.importorskip("h5py")
    parameters = release_table(single_owner_run, "parameters").data.set_index("parameter")["mean"]
    assert parameters.filter(like="beta").isna().tolist() == [True, False, False, False, False]
    for name in ("draws.csv", "draws.nc"):
        write_draws(single_owner_run, "Electricity", "II", tmp_path / name)
    assert list(pd.read_csv(tmp_path / "draws.csv").filter(like="beta")) == [
        f"beta[{k}]" for k in range(2, 6)
    ]
    with xr.open_datatree(tmp_path / "draws.nc", engine="h5netcdf") as draws:
        assert draws["posterior"]["beta_index"].values.tolist() == ["2", "3", "4", "5"]


def test_a_single_level_costs_one_other_level_and_no_more():
    zones = ["Single", *["A"] * 140, *["B"] * 159]
    frame = simulate_small_frame().assign(zone=zones, x1=900.0, x2=800.0, x3=700.0, official_x1=900.0)
    frame.loc[frame["zone"] == "B", "x1"] *= np.resize([1, 0], 159)
    averages = release_table(
        fit_study(frame, reporting=Reporting((("zone",),))), "breakdown_table", measure="average"
    ).data
    assert averages.dropna(subset="estimate").query("cases > 0")["level"].nunique() == 1


def test_a_copy_saved_before_the_rule_is_suppressed_from_its_counts(single_owner_run, tmp_path):
    list(iter_exported_tables(single_owner_run))
    weight = single_owner_run.calibrations["Electricity"].survey.design.weights[7]
    old_copy = replace(single_owner_run, calibrations={})
    assert weight * 7777.7 == pytest.approx(build_result_table(old_copy, "national").data["estimate"].iloc[0])
    write_results(old_copy, tmp_path, ALL_RESULTS)
    assert not any(contains_value(extract_numbers(tmp_path), weight * value) for value in (7777.7, 6543.2))
    assert pd.read_csv(tmp_path / "national.csv").query("method == 'II'")["estimate"].notna().sum() == 3


def test_an_end_use_withheld_for_one_fuel_is_withheld_from_the_sum_of_fuels():
    frame = simulate_single_owner().assign(g1=900.0, g2=300.0, gas=lambda f: f["y"] / 8)
    electricity = Fuel("Electricity", "kWh", "y", tuple(EndUse(key, f"Use {key}") for key in KEYS))
    gas = Fuel("Gas", "kWh", "gas", (EndUse("g2", "Cooking"), EndUse("g1", "Use x1")))
    run = fit_study(frame, schema=DataSchema(weight="NWEIGHT", fuels=(electricity, gas)))
    combined = release_table(run, "all_fuels").data.set_index("label")["estimate"]
    assert combined[["Use x1", "Cooking", "All end uses"]].isna().tolist() == [True, False, False]
    assert release_table(run, "national", "Gas").data["estimate"].notna().all()


def test_a_method_that_gives_the_residual_to_every_home_does_not_show_a_single_ones():
    frame = simulate_small_frame(120).assign(zone=["Single", *np.resize(["A", "B"], 119)])
    frame.loc[frame.index[0], "x5"] = 0.0
    run = fit_study(frame, reporting=Reporting((("zone",),)), reconciliation="residual")
    assert (
        build_result_table(run, "breakdown")
        .data.query("level == 'Single' and method == 'II'")["estimate"]
        .iloc[-1]
        != 0
    )
    assert not release_table(run, "breakdown").data.query("level == 'Single'")["estimate"].fillna(0).any()


@pytest.mark.parametrize("emptied", [["NWEIGHT"], ["y", *KEYS]])
def test_homes_with_no_weight_or_no_fuel_give_no_cover(emptied):
    frame = simulate_small_frame().assign(zone=["Few"] * 12 + ["Many"] * 288)
    frame.loc[frame.index[1:12], emptied] = 0
    few = release_table(fit_study(frame, reporting=Reporting((("zone",),))), "breakdown").data.query(
        "level == 'Few'"
    )
    assert few.query("cases > 0")["estimate"].isna().all()


def test_data_warnings_are_in_run_json(tmp_path):
    run = fit_study(simulate_small_frame().drop(columns="x3"))
    causes = [warning.cause for warning in run.calibrations["Electricity"].survey.data_warnings]
    write_results(run, tmp_path, ALL_RESULTS)
    assert causes
    assert (
        json.loads((tmp_path / "run.json").read_bytes())["remarks"]
        == build_result_table(run, "data_remarks").data["cause"].tolist()
    )


@pytest.fixture
def totals(tmp_path, capfd):
    def run_totals(frame, *arguments):
        frame.to_csv(tmp_path / "homes.csv", index=False)
        assert main(["totals", str(tmp_path / "homes.csv"), *arguments]) == 0
        return pd.read_csv(io.StringIO(capfd.readouterr().out)).set_index(["column", "level"])["total"]

    return run_totals


def test_totals_by_home_are_given_only_on_request(totals):
    frame = simulate_small_frame(60)
    assert totals(frame, "y", "--by", "DOEID").index.tolist() == [("y", "all")]
    assert totals(frame, "y", "--by", "DOEID", "--disclose-small-groups").notna().sum() == 61


def test_totals_keep_a_single_level_and_a_single_part_from_subtraction(totals):
    frame = simulate_single_owner().assign(
        y=lambda f: f[KEYS].sum(axis=1), zone=["Single", *["A"] * 19, *["B"] * 100]
    )
    assert totals(frame, "y", "--by", "zone")["y"].dropna().index.tolist() == ["all", "B"]
    parts = totals(frame, "y", *KEYS).isna()
    assert (parts["y", "all"], parts["x1", "all"], parts.sum()) == (False, True, 2)
    assert totals(frame, "y", "x1", "x2").isna().tolist() == [False, True, False]


def test_a_count_of_two_homes_is_given_unless_it_tells_their_weights(totals):
    frame = pd.DataFrame({"NWEIGHT": [10.0] * 4, "has": [1, 0, 1, 0]})
    assert totals(frame, "has").tolist() == [20]
    assert totals(frame.assign(NWEIGHT=[10.5, 11, 12, 13]), "has").isna().all()
