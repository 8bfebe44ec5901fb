"""The main result tables, against the same sums computed directly with pandas."""

import re

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.export.directory import write_results
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.reporting.registry import iter_exported_tables
from recs_desktop.schema.data_schema import (
    DataSchema,
    EndUse,
    EndUseGroup,
    Filter,
    Fuel,
    OfficialEstimateSpec,
)
from recs_desktop.specification import Reporting, Specification
from recs_desktop.tables.table import build_energy_column, format_value
from tests.export.selections import ALL_RESULTS
from tests.studies import build_result_table, build_test_datasets, fit_study, simulate_small_frame

X = [f"x{k}" for k in range(1, 6)]
END_USES = tuple(EndUse(x, f"Use {x}") for x in X)
BY_TYPE = Reporting((("TYPEHUQ",),))


@pytest.fixture(scope="module")
def frame():
    return simulate_small_frame(600)


@pytest.fixture(scope="module")
def run(frame):
    officials = (
        OfficialEstimateSpec("First", ("x1",), ("official_x1",)),
        OfficialEstimateSpec("Pair", ("x2", "x3"), ("official_x2", "official_x3")),
        OfficialEstimateSpec("Published", ("x4",), total=1e11, se=3e9),
    )
    fuel = Fuel(bill="y", end_uses=END_USES, officials=officials, groups=(EndUseGroup("Late", ("x4", "x5")),))
    return fit_study(frame, ("I", "II"), schema=DataSchema(fuels=(fuel,)), reporting=BY_TYPE)


def compute_fay_se(frame, values):
    replicated = frame.filter(like="BRRWT").T @ values
    return np.sqrt(((replicated - frame["NWEIGHT"] @ values) ** 2).mean() / 0.25)


def get_home_values(run, frame):
    return build_result_table(run, "homes", model="II").data.set_axis(frame.index)


def test_the_national_table_has_each_part_of_the_error(run, frame):
    national = build_result_table(run, "national").data.set_index(["method", "end_use"])
    homes = get_home_values(run, frame)
    prorated = frame["x1"] * frame["y"] / frame[X].sum(axis=1)
    for method, values in {
        "engineering": frame["x1"],
        "prorated": prorated,
        "official": frame["official_x1"],
        "II": homes["x1"],
    }.items():
        row = national.loc[method, "x1"]
        assert row["estimate"] == pytest.approx(frame["NWEIGHT"] @ values)
        assert row["se_sampling"] == pytest.approx(compute_fay_se(frame, values))
        assert (row["se_calibration"] > 0) == (method == "II")
    assert national.loc[("official", "x4"), ["estimate", "se"]].tolist() == [1e11, 3e9]


def test_differences_are_paired_home_by_home_and_summed_within_draws(run, frame):
    actual = build_result_table(run, "differences").data.query("method == 'Model II'").set_index("label")
    homes = get_home_values(run, frame)
    gaps = homes["x2"] + homes["x3"] - frame["official_x2"] - frame["official_x3"]
    assert actual.loc["Pair", "estimate"] == pytest.approx(frame["NWEIGHT"] @ gaps)
    assert actual.loc["Pair", "se_sampling"] == pytest.approx(compute_fay_se(frame, gaps))
    assert actual.loc["Published", "se_sampling"] == pytest.approx(
        np.hypot(compute_fay_se(frame, homes["x4"]), 3e9)
    )
    assert ((actual["beyond"] != "") == (actual["lower_95"] * actual["upper_95"] > 0)).all()
    total = build_result_table(run, "groups").data.query("method == 'II' and label == 'All end uses'").iloc[0]
    assert total["se_calibration"] < 1e-9 * total["estimate"]


def test_levels_add_up_to_the_national_total(run):
    levels = build_result_table(run, "breakdown").data.groupby(["method", "end_use"])["estimate"].sum()
    national = build_result_table(run, "national").data.set_index(["method", "end_use"])["estimate"]
    assert {method for method, _ in levels.index} == {
        "engineering",
        "prorated",
        "minvar",
        "official",
        "I",
        "II",
    }
    np.testing.assert_allclose(levels, national[levels.index], rtol=1e-9)


def test_the_grid_has_levels_down_and_blanks_what_is_flagged(frame):
    frame = frame.assign(x2=frame["x2"].where(frame["TYPEHUQ"] != 2, 0.0))
    run = fit_study(frame, reporting=Reporting((("TYPEHUQ",),)))
    grid = build_result_table(run, "breakdown_grid", method="engineering")
    expected = (frame["x1"] * frame["NWEIGHT"]).groupby(frame["TYPEHUQ"]).sum()
    assert grid.data["x1"][1] == pytest.approx(expected[2])
    assert np.isnan(grid.data["x2"][1])
    assert len(grid.data) == len(expected)


@pytest.mark.parametrize("measure", ["share", "average", "user_average"])
def test_shares_and_averages_are_ratios_with_replicate_errors(run, frame, measure):
    values = get_home_values(run, frame)["x1"]
    in_level = frame["TYPEHUQ"] == 2
    denominators = {"share": frame["y"], "average": 1.0, "user_average": frame["x1"] > 0}[measure] * in_level
    weights = frame.filter(regex="NWEIGHT|BRRWT").T
    ratios = (weights @ (values * in_level)) / (weights @ denominators.astype(float))
    row = (
        build_result_table(run, "breakdown_table", measure=measure)
        .data.query("level == '2' and end_use == 'x1'")
        .iloc[0]
    )
    assert row["estimate"] == pytest.approx(ratios["NWEIGHT"])
    assert row["se_sampling"] == pytest.approx(
        np.sqrt(((ratios.drop("NWEIGHT") - ratios["NWEIGHT"]) ** 2).mean() / 0.25)
    )
    assert row["cases"] == ((frame["x1"] > 0) & in_level).sum()


def test_flags_follow_the_rules(frame):
    frame = frame.assign(zone=["single", *["few"] * 6, *["many"] * (len(frame) - 7)])
    frame.loc[frame["zone"] == "few", "x1"] = 0.0
    run = fit_study(frame, reporting=Reporting((("zone",),)))

    def get_flags(run):
        return (
            build_result_table(run, "breakdown")
            .data.query("method == 'II'")
            .set_index(["level", "end_use"])["flag"]
        )

    assert get_flags(run)[[("few", "x1"), ("few", "x5"), ("many", "x1")]].tolist() == ["N", "Q", ""]
    relaxed = run.with_reporting(Reporting((("zone",),), max_rse=900, min_cases=5))
    assert get_flags(relaxed)["few", "x5"] == ""
    assert get_flags(run.with_reporting(Reporting((("zone",),), max_rse=0.01)))["many", "x1"] == "Q"
    with pytest.raises(UserError, match="DOEID has 600 levels"):
        fit_study(frame, reporting=Reporting((("DOEID",),)))


def test_fuels_add_up_in_btu(frame):
    frame = frame.assign(gas=frame["y"] / 20, g1=frame["x1"] / 25, g2=frame["x4"] / 9, g3=30.0)
    gas = (EndUse("g1", "Use x1"), EndUse("g2", "Cooking"), EndUse("g3", "Other"))
    fuels = (Fuel(bill="y", end_uses=END_USES), Fuel("Gas", "therms", "gas", gas, btu_per_unit=1e5))
    run = fit_study(frame, schema=DataSchema(fuels=fuels))
    both = build_result_table(run, "all_fuels").data.set_index("label")
    first = [
        build_result_table(run, "national", fuel).data.query("method == 'II'").iloc[0]
        for fuel in ("Electricity", "Gas")
    ]
    assert both.loc["Use x1", "estimate"] == pytest.approx(
        first[0]["estimate"] * 3412 + first[1]["estimate"] * 1e5, rel=1e-4
    )
    btu = frame["y"] * 3412 + frame["gas"] * 1e5
    assert both.loc["All end uses", ["estimate", "se"]].tolist() == pytest.approx(
        [frame["NWEIGHT"] @ btu, compute_fay_se(frame, btu)], rel=1e-4
    )


def test_replicates_are_beta_times_the_estimate_unless_the_papers_are_chosen(run, frame):
    def compute_mean_total(definition):
        curve = build_result_table(
            run, "replicated_total", model="II", quantity="x5", definition=definition
        ).data
        return np.average(curve["total"], weights=curve["density"])

    beta = run.calibrations["Electricity"].fits["II"].pooled_draws["beta"][:, 4].mean()
    assert compute_mean_total("model") == pytest.approx(beta * frame["NWEIGHT"] @ frame["x5"], rel=0.01)
    assert compute_mean_total("paper") > 1.2 * compute_mean_total("model")
    lines = build_result_table(run, "replicated_densities", model="II", quantity="x1").data.groupby(
        ["series", "line"]
    )
    areas = lines.apply(lambda line: np.trapezoid(line["density"], line["value"]))
    assert (len(areas["Replicates"]), len(areas["Official"])) == (50, 1)
    assert areas.between(0.9, 1.0).all()


def test_a_filter_that_names_a_home_is_withheld_from_exports(frame, tmp_path):
    frame = frame.assign(DOEID=frame["DOEID"] + 7_700_000)
    secret = str(int(frame["DOEID"].iloc[5]))
    schema = DataSchema(filters=(Filter("DOEID", "is not", (secret,)), Filter("TYPEHUQ", "is not", ("1",))))
    datasets = build_test_datasets(frame, schema)
    specification = Specification(models=("I",), layout=propose_schema(datasets[0].raw_table, schema))
    write_results(study.run_study(datasets, specification), tmp_path, ALL_RESULTS)
    written = "".join(path.read_text("utf-8") for path in [*tmp_path.glob("*.csv"), tmp_path / "run.json"])
    assert "TYPEHUQ is not 1" in written
    assert not re.search(rf"(?<![\d.]){secret}", written)


def test_a_convergence_failure_is_on_every_table_and_no_home_is_exported(frame):
    frame = frame.copy()
    frame.loc[frame.index[7], ["DOEID", "y"]] = [987_654_321, 76_543.21]
    specification = Specification(
        models=("II",), sampling=SamplingSettings(chains=2, draws=100), reporting=BY_TYPE
    )
    run = study.run_study(build_test_datasets(frame), specification)
    assert not run.converged
    tables = [entry.table for entry in iter_exported_tables(run)]
    assert all("did not converge" in " ".join(entry.warnings) for entry in tables)

    def contains_the_home(data: pd.DataFrame) -> bool:
        return any(secret in data.to_csv() for secret in ("987654321", "76543.2"))

    assert not any(contains_the_home(entry.data) for entry in tables)
    assert contains_the_home(next(iter_exported_tables(run, (), ["homes"])).table.data)


@pytest.mark.parametrize("emptied", [["NWEIGHT"], ["y", *X]])
def test_homes_with_no_weight_or_no_fuel_are_not_cases(frame, emptied):
    frame = frame.assign(zone=[*["few"] * 12, *["many"] * (len(frame) - 12)])
    frame.loc[frame.index[1:12], emptied] = 0
    run = fit_study(frame, reporting=Reporting((("zone",),)))
    for measure in ("total", "average", "user_average"):
        few = build_result_table(run, "breakdown_table", measure=measure).data.query("level == 'few'")
        assert few[["cases", "flag"]].iloc[-1].tolist() == [1, "Q"]


def test_an_official_share_does_not_take_a_missing_bill_as_zero(frame):
    frame = frame.assign(y=frame["y"].mask(np.arange(len(frame)) % 2 == 0))
    shares = build_result_table(
        fit_study(frame, reporting=BY_TYPE), "breakdown_table", measure="share", method="official"
    )
    homes = frame[frame["TYPEHUQ"] == 2]
    denominator = homes["NWEIGHT"] @ homes["y"].fillna(homes[X].sum(axis=1))
    actual = shares.data.query("level == '2' and end_use == 'x1'")["estimate"].item()
    assert actual == pytest.approx(homes["NWEIGHT"] @ homes["official_x1"] / denominator)


def test_blanks_and_the_word_missing_are_different_levels(frame):
    frame = frame.assign(zone=np.resize(["missing", None, "north"], len(frame)))
    levels = build_result_table(fit_study(frame, reporting=Reporting((("zone",),))), "breakdown").data[
        "level"
    ]
    assert list(levels.unique()) == ["missing", "north", "(missing)"]


def test_totals_in_a_large_unit_are_not_shown_as_zero():
    assert format_value(0.000314, build_energy_column("total", "Total", "quads", 0.000314)) == "0.000314"
