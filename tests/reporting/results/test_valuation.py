from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

import recs_desktop as recs
from recs_desktop.core.errors import UserError
from recs_desktop.export.report.contents import build_report
from recs_desktop.export.report.elements import ReportTable
from recs_desktop.reporting.results.valuation.rates import find_default_emission_factor
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.schema.responses import ResponseMapping
from recs_desktop.tables.table import format_value
from tests.export.selections import select_all_sections
from tests.studies import build_result_table, build_test_datasets, fit_study, simulate_small_frame

FAST_SETTINGS = {"models": ["II"], "chains": 2, "draws": 300}


def get_primary_rows(run, key, **selections):
    return run.table(key, **selections).query("method == 'II'").set_index("end_use")


def test_one_price_scales_the_national_table_and_its_errors():
    run = recs.fit(simulate_small_frame(), **FAST_SETTINGS)
    assert "costs" not in run.results()
    run = run.with_reporting(prices={"Electricity": 0.2})
    costs, energy = get_primary_rows(run, "costs"), get_primary_rows(run, "national")
    assert list(costs) == list(energy)
    numbers = list(energy.select_dtypes("float"))
    np.testing.assert_allclose(costs[numbers], 0.2 * energy[numbers], rtol=1e-9)
    doubled = get_primary_rows(run.with_reporting(prices={"Electricity": 0.4}), "costs")
    np.testing.assert_allclose(doubled["estimate"], 2 * costs["estimate"])


def test_each_homes_own_cost_is_shared_by_its_energy_and_a_blank_is_never_free():
    frame = simulate_small_frame()
    price = pd.Series(np.where(frame["x1"] > 0, 0.1, 0.3), frame.index)
    frame["cost"] = (price * frame["y"]).mask(np.arange(len(frame)) < 20)
    paid = frame.dropna()
    price.iloc[:20] = paid["NWEIGHT"] @ paid["cost"] / (paid["NWEIGHT"] @ paid["y"])
    run = recs.fit(frame, **FAST_SETTINGS)
    homes = run.table("homes", model="II")[[f"x{k}" for k in range(1, 6)]].to_numpy()
    np.testing.assert_allclose(
        get_primary_rows(run, "costs")["estimate"], (frame["NWEIGHT"] * price).to_numpy() @ homes
    )


def test_the_total_cost_has_the_sampling_error_of_the_homes_costs_in_the_report():
    frame = simulate_small_frame()
    frame["cost"] = np.where(frame["x1"] > 0, 0.1, 0.3) * frame["y"]
    run = fit_study(frame)
    table = build_result_table(run, "valuation_totals")
    total = frame["NWEIGHT"] @ frame["cost"]
    se = np.sqrt(((frame.filter(like="BRRWT").T @ frame["cost"] - total) ** 2).mean() / 0.25)
    keys = ["costs_estimate", "costs_lower_95", "costs_upper_95"]
    expected = [total, total - 1.96 * se, total + 1.96 * se]
    assert table.data.loc[0, keys].tolist() == pytest.approx(expected, rel=1e-4)
    (report_table,) = (
        element
        for element in build_report(select_all_sections(run), checks=False).elements
        if isinstance(element, ReportTable) and "cost and emissions" in element.caption
    )
    total_row = " ".join(report_table.rows[0])
    assert all(format_value(table.data[key][0], table.get_column(key)) in total_row for key in keys)


def test_emissions_use_the_default_factor_unless_overridden():
    run = recs.fit(simulate_small_frame(), **FAST_SETTINGS)
    energy = get_primary_rows(run, "national")["estimate"]
    np.testing.assert_allclose(
        get_primary_rows(run, "emissions")["estimate"], 1532e9 / 4_183_271e6 * energy, rtol=1e-4
    )
    overridden = run.with_reporting(
        emission_factors={"Electricity": {"kg_per_unit": 0.05, "source": "our mix"}}
    )
    np.testing.assert_allclose(get_primary_rows(overridden, "emissions")["estimate"], 0.05 * energy)


def test_what_a_home_generates_emits_nothing():
    frame = simulate_small_frame()
    generation = np.where(np.arange(len(frame)) % 20 == 0, 0.5 * frame["y"], 0.0)
    frame = frame.assign(y=frame["y"] - generation, generation=generation)
    run = recs.fit(
        frame, spec={"reporting": {"emission_factors": {"Electricity": {"kg_per_unit": 1}}}}, **FAST_SETTINGS
    )
    assert get_primary_rows(run, "emissions")["estimate"].sum() == pytest.approx(
        frame["NWEIGHT"] @ frame["y"]
    )


def test_the_costs_of_a_public_file_add_up_to_its_dollars(shared):
    frame = pd.read_csv(shared / "data" / "recs2015_mountain.csv.gz")
    run = recs.fit(frame, **FAST_SETTINGS)
    assert get_primary_rows(run, "costs")["estimate"].sum() == pytest.approx(
        frame["NWEIGHT"] @ frame["DOLLAREL"], rel=1e-9
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Gas boiler", 52.91),
        ("natural_gas", 52.91),
        ("Selected gas meters", 52.91),
        ("Bottled gas", 62.88),
        ("Gas oil", 74.14),
        ("FuelOil", 74.14),
        ("Kerosene", 73.19),
        ("Biogas", None),
        ("Gasoline", None),
        ("Wood boiler", None),
    ],
)
def test_the_default_emission_factor_matches_whole_words_of_the_name(name, expected):
    factor = find_default_emission_factor(Fuel(name, "million Btu", btu_per_unit=1e6), DataSchema())
    assert (factor and factor.kg_per_unit) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("schema", "has_grid_factor"),
    [
        (DataSchema(), True),
        (DataSchema(unit_system="metric"), False),
        (DataSchema(unit_system="metric", questions={"region": ResponseMapping(value="us")}), True),
        (DataSchema(questions={"region": ResponseMapping(value="europe")}), False),
    ],
)
def test_only_a_us_survey_has_a_default_emission_factor_for_electricity(schema, has_grid_factor):
    electricity, gas = (Fuel(name, "kWh", btu_per_unit=3412) for name in ("Electricity", "Natural gas"))
    assert bool(find_default_emission_factor(electricity, schema)) == has_grid_factor
    assert find_default_emission_factor(gas, schema)


@pytest.mark.parametrize(
    ("value", "row_count", "cause"),
    [(-999, 60, "negative"), (-12.5, 1, "negative"), (9999, 6, "a code"), (999999, 1, "a code")],
)
def test_negative_and_coded_costs_stop_the_run(value, row_count, cause):
    frame = simulate_small_frame()
    frame["cost"] = (0.15 * frame["y"]).mask(np.arange(len(frame)) < row_count, value)
    with pytest.raises(UserError, match=f"column cost: the cost .*{cause}"):
        build_test_datasets(frame)
    build_test_datasets(frame, DataSchema(missing=(str(value),)))


def test_a_real_cost_of_999_and_a_solar_homes_credit_are_summed():
    frame = simulate_small_frame()
    frame["cost"], frame["generation"] = 0.15 * frame["y"], 0.0
    frame.loc[frame.index[:2], "cost"] = 999.0
    frame.loc[frame.index[2], ["y", "generation", "cost"]] = -500.0, 9000.0, -41.0
    costs = get_primary_rows(recs.fit(frame, **FAST_SETTINGS), "costs")["estimate"]
    assert costs.sum() == pytest.approx(frame["NWEIGHT"] @ frame["cost"])


def test_a_cost_of_zero_for_purchased_energy_is_unreported():
    frame = simulate_small_frame()
    frame["cost"] = (0.15 * frame["y"]).mask(np.arange(len(frame)) < 100, 0.0)
    costs = get_primary_rows(recs.fit(frame, **FAST_SETTINGS), "costs")["estimate"]
    assert costs.sum() == pytest.approx(0.15 * frame["NWEIGHT"] @ frame["y"])


@pytest.mark.parametrize(("survey_key", "has_note"), [("recs2020", True), ("recs2015", False)])
def test_emissions_say_when_the_consumption_includes_generation(survey_key, has_note):
    end_uses = tuple(EndUse(f"x{k}", f"Use {k}") for k in range(1, 6))
    schema = DataSchema(weight="NWEIGHT", fuels=(Fuel(bill="KWH", end_uses=end_uses),))
    run = fit_study(
        simulate_small_frame().filter(regex="^(?!BRRWT)").rename(columns={"y": "KWH"}), schema=schema
    )
    schema = structs.replace(run.specification.layout, recognised=survey_key)
    run = replace(run, specification=structs.replace(run.specification, layout=schema))
    assert (
        any("KWH includes the solar" in note for note in build_result_table(run, "emissions").notes)
        == has_note
    )
