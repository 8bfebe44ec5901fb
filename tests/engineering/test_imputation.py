"""Missing and unasked responses, on simulated homes."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from recs_desktop import study
from recs_desktop.datasets.public.recognition import build_public_schema
from recs_desktop.engineering.questionnaire.questions import use_engineering_end_uses
from recs_desktop.io.reading import read_raw_table
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.estimate_sources import initialize_end_uses
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import BillsFile, DataSchema, Filter, Fuel
from recs_desktop.schema.fuel_dataset import HomeStatus
from recs_desktop.schema.responses import ResponseMapping
from recs_desktop.specification import Specification

ESTIMATE_SOURCES = ("ownership", "engineering")
# By name: the home count, four responses, and whether there are gas and electricity bills.
GROUPS = {
    "gas": (40, "natural gas", None, "central air", "natural gas", True, True),
    "gas, no cooling": (10, "natural gas", None, None, "electricity", True, True),
    "electric": (8, "electricity", None, "room unit", "electricity", False, True),
    "heat pump": (10, None, "air-to-air", None, "electricity", False, True),
    "blank, no gas bill": (10, None, None, "central air", None, False, True),
    "blank, gas bill": (10, None, None, "central air", None, True, True),
    "gas, no gas bill": (4, "natural gas", None, None, "natural gas", False, True),
    "gas, no electricity bill": (3, "natural gas", None, None, "natural gas", True, False),
    "blank, no bill": (10, None, None, None, None, False, False),
}


def simulate_homes():
    columns = ["group", "heating_fuel", "heat_pump", "cooling", "water_fuel", "has_gas", "has_power"]
    rows = [
        (name, *responses) for name, (home_count, *responses) in GROUPS.items() for _ in range(home_count)
    ]
    homes = pd.DataFrame(rows, columns=columns)
    rng = np.random.default_rng(1)
    return homes.assign(
        home=range(len(homes)),
        sqft=rng.uniform(1200, 2600, len(homes)).round(),
        kwh=(rng.uniform(7000, 11000, len(homes)).round() + 8000 * ~homes["has_gas"])
        * np.where(homes.pop("has_power"), 1, np.nan),
        therms=rng.uniform(450, 900, len(homes)).round() * np.where(homes.pop("has_gas"), 1, np.nan),
    )


def load_with_suggestions(path, estimate_source, schema_fields, bills=("", "")):
    raw_table = read_raw_table(path)
    schema = DataSchema(**schema_fields)
    fuels = (Fuel(bill=bills[0]), Fuel("Natural gas", "therms", bills[1]))
    fuels, questions = zip(
        *(initialize_end_uses(estimate_source, raw_table, schema, fuel) for fuel in fuels), strict=True
    )
    return study.load(path, DataSchema(fuels=fuels, questions=questions[0], **schema_fields))


def load_simulated(directory, estimate_source, homes, is_dated=False, **schema_fields):
    path = directory / "homes.csv"
    schema_fields = {"id": "home", **schema_fields}
    if not is_dated:
        homes.to_csv(path, index=False)
        return load_with_suggestions(path, estimate_source, schema_fields, ("kwh", "therms"))
    homes.drop(columns=["kwh", "therms"]).to_csv(path, index=False)
    dates = pd.date_range("2021-01-01", periods=13, freq="MS")
    bills = [
        (home, fuel, unit, start, end, round(total * (end - start).days / 365, 2))
        for fuel, unit, column in (("electricity", "kWh", "kwh"), ("natural gas", "therms", "therms"))
        for home, total in homes.set_index("home")[column].dropna().items()
        for start, end in pairwise(dates)
    ]
    columns = ["home", "fuel", "unit", "start", "end", "amount"]
    pd.DataFrame(bills, columns=columns).to_csv(directory / "bills.csv", index=False)
    return load_with_suggestions(
        path, estimate_source, schema_fields | {"bills": BillsFile(path="bills.csv")}
    )


def get_estimates(dataset):
    return pd.DataFrame(dataset.estimates, dataset.raw_table.frame["group"].to_numpy(), dataset.fuel.labels)


def get_totals(data, fuel_name):
    run = study.run_study(data.datasets, Specification(layout=data.layout, models=("I",)))
    return get_rated_table(TABLE_REGISTRY["end_uses"], TableContext(run, fuel_name)).data.set_index("label")


@pytest.mark.parametrize("is_dated", [False, True])
@pytest.mark.parametrize("estimate_source", ESTIMATE_SOURCES)
def test_missing_answers_agree_with_other_answers_and_billed_fuels(tmp_path, estimate_source, is_dated):
    electricity, gas = load_simulated(tmp_path, estimate_source, simulate_homes(), is_dated).datasets
    heat_pumps = get_estimates(electricity).loc["heat pump"]
    labels = {
        "ownership": ["Heat pump heating", "Central air conditioning"],
        "engineering": ["Space heating", "Air conditioning"],
    }[estimate_source]
    assert (heat_pumps[labels] > 0).all(axis=None)
    assert not get_estimates(electricity).loc["gas, no cooling", labels[1]].any()
    assert (get_estimates(electricity).loc["blank, no gas bill", ["Space heating", "Water heating"]] > 0).all(
        axis=None
    )
    assert get_estimates(gas).loc["blank, gas bill", "Space heating"].all()

    statuses = pd.Series(gas.home_statuses).groupby(gas.raw_table.frame["group"].to_numpy()).agg(set)
    for group in ("electric", "heat pump", "blank, no gas bill"):
        assert statuses[group] == {HomeStatus.NON_USER}
    assert statuses["gas, no gas bill"] == {HomeStatus.NO_BILL}
    assert HomeStatus.NO_BILL in statuses["blank, no bill"]
    assert HomeStatus.NON_USER not in electricity.home_statuses


@pytest.mark.parametrize("estimate_source", ESTIMATE_SOURCES)
def test_a_reported_answer_overrides_what_a_heat_pump_implies(tmp_path, estimate_source):
    homes = simulate_homes()
    homes.loc[homes["group"] == "heat pump", ["heating_fuel", "cooling"]] = "natural gas", "none"
    electricity, gas = load_simulated(tmp_path, estimate_source, homes).datasets
    assert get_estimates(gas).loc["heat pump", "Space heating"].all()
    assert not get_estimates(electricity).loc["heat pump"].filter(like="ir conditioning").any(axis=None)


def test_not_electric_means_gas_only_where_the_home_may_have_gas(tmp_path):
    homes = simulate_homes().query("group != 'gas, no gas bill'")
    homes["electric_heat"] = np.where(homes.pop("heating_fuel") == "electricity", "Yes", "No")
    gas = load_simulated(tmp_path, "engineering", homes.drop(columns="heat_pump")).datasets[1]
    assert get_estimates(gas).loc["gas", "Space heating"].all()
    assert not get_estimates(gas).loc[["heat pump", "blank, no gas bill"]].any(axis=None)


@pytest.mark.parametrize("estimate_source", ESTIMATE_SOURCES)
def test_without_fuel_questions_only_billed_homes_use_gas(tmp_path, estimate_source):
    homes = simulate_homes().query("kwh > 0").drop(columns=["heating_fuel", "water_fuel", "heat_pump"])
    gas = load_simulated(tmp_path, estimate_source, homes).datasets[1]
    np.testing.assert_array_equal(gas.home_statuses != HomeStatus.NON_USER, homes["therms"] > 0)


def test_filters_and_derived_columns_see_the_final_estimates(tmp_path):
    derived = {"doubled": "2 * estimated_natural_gas_heating"}
    filters = (Filter("sqft", ">", ("1500",)),)
    gas = load_simulated(
        tmp_path, "engineering", simulate_homes(), derived=derived, filters=filters
    ).datasets[1]
    assert not get_estimates(gas).loc["blank, no gas bill"].any(axis=None)
    np.testing.assert_allclose(gas.raw_table.frame["doubled"], 2 * gas.estimates[:, 0])


def test_unasked_end_uses_have_estimates_and_wide_intervals(tmp_path):
    data = load_simulated(tmp_path, "engineering", simulate_homes())
    totals = {fuel.name: get_totals(data, fuel.name) for fuel in data.layout.fuels}
    for table in totals.values():
        assert (table["estimate"] > 0).all()
    unasked = pd.concat(
        [totals["Electricity"].loc[["Freezers", "Swimming pools"]], totals["Natural gas"].loc[["Cooking"]]]
    )
    assert (unasked["upper_95"] > 1.5 * unasked["estimate"]).all()
    assert any("typical saturations" in note and "freezers" in note for note in data.datasets[0].notes)


def test_an_end_use_that_is_asked_about_can_be_zero():
    questions = {"floor_area": ResponseMapping("sqft"), "pool": ResponseMapping(value=0)}
    schema = DataSchema(fuels=(use_engineering_end_uses(Fuel(bill="kwh")),), questions=questions)
    dataset = study.load(simulate_homes(), schema).datasets[0]
    assert not get_estimates(dataset)["Swimming pools"].any()
    assert get_estimates(dataset)["Hot tubs"].all()


@pytest.mark.parametrize(
    ("fixture_name", "expected"),
    [("recs2015_mountain", ["Other reported uses"]), ("recs2009", ["Other fans", "Electric vehicles"])],
)
def test_a_public_file_estimates_what_its_year_does_not_ask(request, fixture_name, expected):
    raw_table = request.getfixturevalue(fixture_name)
    dataset = build_datasets(raw_table, build_public_schema(raw_table))[0]
    assert [end_use.label for end_use in dataset.fuel.end_uses if end_use.saturation_assumed] == expected
    assert dataset.estimates.any(axis=0).all()


@pytest.mark.parametrize("estimate_source", ESTIMATE_SOURCES)
def test_real_homes_use_gas_only_if_billed_for_it_or_reporting_it(shared, estimate_source):
    directory = shared / "data" / "real_bills"
    bills = BillsFile(path="bills.csv", fuel_names={"propane": "", "fuel oil": ""})
    gas = load_with_suggestions(
        directory / "homes.csv", estimate_source, {"id": "home", "bills": bills}
    ).datasets[1]
    homes = pd.read_csv(directory / "homes.csv")
    is_billed = homes["home"].isin(
        pd.read_csv(directory / "bills.csv").query("fuel == 'natural gas'")["home"]
    )
    reports_gas = (homes["heating_fuel"] == "natural gas") | (homes["water_fuel"] == "natural gas")
    np.testing.assert_array_equal(gas.home_statuses != HomeStatus.NON_USER, is_billed | reports_gas)
