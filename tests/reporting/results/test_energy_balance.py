from functools import cache

import numpy as np
import openpyxl
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop.core.errors import UserError
from recs_desktop.estimation.allocation import build_fixed_allocation
from recs_desktop.export.directory import write_results
from recs_desktop.export.publication import write_publication
from recs_desktop.models.priors import Priors
from recs_desktop.reporting.disclosure.release import get_released_table
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.energy_balance import estimates
from recs_desktop.reporting.results.energy_balance.categories import infer_category
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.reporting.results.unbilled_energy import UnbilledEnergy
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel
from recs_desktop.specification import BalanceSettings, Reporting
from tests.export.selections import ALL_RESULTS
from tests.studies import build_result_table, fit_study, simulate_small_frame

LABELS = ("Space heating", "Air conditioning", "Hot water", "Fridge", "Unknown")
END_USES = tuple(EndUse(f"x{number}", label) for number, label in enumerate(LABELS, 1))
SCHEMA = DataSchema(
    weight="NWEIGHT",
    fuels=(Fuel("Electricity", "kWh", "y", END_USES), Fuel("Natural gas", "MJ", "y", END_USES)),
)
TERAJOULES_PER_UNIT = {"Electricity": 3.6e-6, "Natural gas": 1e-6}


@cache
def fit_run():
    return fit_study(simulate_small_frame(), schema=SCHEMA)


def compute_cells(unit="", key="energy_balance", **settings):
    run = fit_run().with_reporting(Reporting(unit=unit, balance=BalanceSettings(**settings)))
    data = build_result_table(run, key).data
    return data.set_index(["fuel", "end_use"] if "end_use" in data else "fuel")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Heat pump water heater", "WH"),
        ("Pool heaters", "OE"),
        ("Wood stove", "SH"),
        ("kwh_heating", "SH"),
        ("Heating and ventilation", "SH"),
        ("Evaporative coolers", "SC"),
        ("Range and oven", "CK"),
        ("Small kitchen appliances", "LE"),
        ("Heat pump dryer", "LE"),
        ("Humidifiers", "LE"),
        ("Warmwasser", "WH"),
        ("Calefacción", "SH"),
        ("x7", None),
    ],
)
def test_a_name_implies_its_category(name, expected):
    assert infer_category(name) == expected


def test_each_fuel_adds_up_to_its_weighted_bills_and_a_cell_matches_its_end_use():
    homes = simulate_small_frame()
    cells = compute_cells()
    for fuel, factor in TERAJOULES_PER_UNIT.items():
        assert cells.loc[fuel, "estimate"].sum() == pytest.approx(homes["NWEIGHT"] @ homes["y"] * factor)
        national = build_result_table(fit_run(), "national", fuel).data
        heating = national.query("method == 'II' and end_use == 'x1'").iloc[0]
        for key in ("estimate", "se", "lower_95", "upper_95"):
            assert cells.loc[(fuel, "SH"), key] == pytest.approx(heating[key] * factor)
    assert list(cells.loc["Electricity"].index) == ["SH", "SC", "WH", "LE"]
    assert list(cells.loc["Natural gas"].index) == ["SH", "SC", "WH", "OE"]


def test_the_unit_applies_to_every_table_that_combines_fuels():
    expected = compute_cells()["estimate"].sum() / 3.6
    assert compute_cells("gwh")["estimate"].sum() == pytest.approx(expected)
    assert set(compute_cells("gwh")["unit"]) == {"GWh"}
    combined = build_result_table(fit_run().with_reporting(Reporting(unit="GWh")), "all_fuels")
    assert combined.data["estimate"].iloc[-1] == pytest.approx(expected)


def test_the_net_calorific_value_lowers_only_gas():
    ratios = compute_cells(calorific_value="net")["estimate"] / compute_cells()["estimate"]
    assert ratios["Natural gas"].tolist() == pytest.approx([0.9] * 4)
    assert ratios["Electricity"].tolist() == pytest.approx([1] * 4)


def test_an_end_use_can_be_moved_or_excluded():
    default = compute_cells()["estimate"]["Electricity"]
    overrides = {"Electricity": {"Air conditioning": "SH", "Hot water": "excluded"}}
    edited = compute_cells(end_uses=overrides)["estimate"]["Electricity"]
    assert edited.to_dict() == pytest.approx({"SH": default["SH"] + default["SC"], "LE": default["LE"]})


def test_a_control_total_is_met_exactly_and_its_cells_have_the_error_of_a_share():
    settings = {"control_totals": {"Electricity": 500.0}, "control_unit": "GWh"}
    total = compute_cells(key="energy_balance_grid", **settings).loc["Electricity"]
    assert total[["total", "lower_95", "upper_95"]].tolist() == pytest.approx([1800] * 3)
    homes = simulate_small_frame().assign(everyone="all")
    run = fit_study(homes, schema=SCHEMA, reporting=Reporting(breakdowns=(("everyone",),)))
    shares = build_result_table(run, "breakdown_table", measure="share").data.set_index("end_use")
    cell = compute_cells(**settings).loc["Electricity", "SH"]
    assert cell["estimate"] == pytest.approx(1800 * shares.loc["x1", "estimate"])
    # The breakdown recomputes the ratio in each replicate, and the balance linearizes it.
    assert cell["se"] == pytest.approx(1800 * shares.loc["x1", "se"], rel=0.01)


@pytest.mark.parametrize(
    ("reporting", "message"),
    [
        ({"unit": "litres"}, "“litres” is not an energy unit"),
        ({"balance": {"end_uses": {"Electricity": {"Yachts": "OE"}}}}, "“Yachts” of Electricity"),
        ({"balance": {"control_totals": {"Electricity": -1}}}, "control_totals.Electricity"),
    ],
)
def test_invalid_settings_are_rejected_before_the_fit(reporting, message):
    with pytest.raises(UserError, match=message):
        recs.fit(simulate_small_frame(), spec={"reporting": reporting})


def test_the_csv_file_and_the_publication_sheet_hold_the_same_cells(tmp_path):
    write_results(fit_run(), tmp_path, ALL_RESULTS)
    write_publication(fit_run(), tmp_path / "publication.xlsx")
    written = pd.read_csv(tmp_path / "energy_balance.csv")
    assert ",".join(written.columns[:8]) == "fuel,end_use,label,estimate,se,lower_95,upper_95,unit"
    rows = list(openpyxl.load_workbook(tmp_path / "publication.xlsx")["Energy balance"].values)
    gas = next(row for row in rows if row[0] == "Natural gas")
    values = written.query("fuel == 'Natural gas'")["estimate"].tolist()
    assert list(gas[1:]) == pytest.approx([sum(values), *values[:3], "–", "–", values[3]])


@pytest.mark.parametrize("control_totals", [{}, {"Electricity": 1.0}])
def test_a_category_of_one_home_cannot_be_read_or_derived(tmp_path, control_totals):
    homes = simulate_small_frame()
    homes["x2"] = np.where(np.arange(len(homes)) == 7, 4000.0, 0.0)
    run = fit_study(
        homes, schema=SCHEMA, reporting=Reporting(balance=BalanceSettings(control_totals=control_totals))
    )
    context = TableContext(run, "Electricity")
    grid = get_released_table(TABLE_REGISTRY["energy_balance_grid"], context).data.set_index("fuel")
    unsuppressed = build_result_table(run, "energy_balance_grid").data.set_index("fuel")
    is_withheld = grid.isna() & unsuppressed.notna()
    assert is_withheld["SC"].all()
    assert (is_withheld.sum(axis=1) >= 2).all()
    cells = get_released_table(TABLE_REGISTRY["energy_balance"], context).data
    assert cells.query("end_use == 'SC'")[["estimate", "se", "lower_95", "upper_95"]].isna().all(axis=None)
    write_publication(run, tmp_path / "publication.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "publication.xlsx")["Energy balance"].values
    assert [row[3] for row in rows if row[0] in grid.index] == ["W"] * 9


def test_recs_2009_adds_up_to_the_files_total_with_wood(shared):
    path = shared / "data" / "recs2009_public.csv.gz"
    homes = pd.read_csv(path, usecols=["NWEIGHT", "TOTALBTU", "BTUWOOD"])
    cells = recs.fit(path, models="I", chains=2, draws=200, unit="kBtu").table("energy_balance")
    totals = cells.groupby("fuel")["estimate"].sum()
    assert totals["Wood"] == pytest.approx(homes["NWEIGHT"] @ homes["BTUWOOD"])
    assert totals["Ambient heat"] > 0
    expected = homes["NWEIGHT"] @ (homes["TOTALBTU"] + homes["BTUWOOD"])
    assert totals.drop("Ambient heat").sum() == pytest.approx(expected, rel=0.005)


def test_the_balance_warns_of_another_fuels_failed_checks():
    priors = {"Natural gas": Priors({"x1": {"mean": 6.0, "sd": 0.05}})}
    table = build_result_table(
        fit_study(simulate_small_frame(), schema=SCHEMA, priors=priors), "energy_balance"
    )
    assert table.rating.level != "unsound"
    assert any(text.startswith("Natural gas: Quality rating: checks failed") for text in table.warnings)


def test_unbilled_energy_of_two_homes_is_withheld_with_every_sum_of_it(monkeypatch):
    run = fit_study(simulate_small_frame(), schema=SCHEMA)
    dataset = run.calibrations["Electricity"].survey
    values = np.zeros((len(dataset.annual_bills), 2))
    values[:50, 0] = values[:2, 1] = 1e7
    wood = UnbilledEnergy(
        "Wood", "wood", ("Space heating", "Hot water"), build_fixed_allocation(dataset, values), ""
    )
    monkeypatch.setattr(estimates, "list_unbilled_energy", lambda context: [wood])
    table = get_released_table(TABLE_REGISTRY["energy_balance_grid"], TableContext(run, "Electricity"))
    grid = table.data.set_index("fuel")
    assert grid.loc[["Wood", "All fuels"], ["WH", "total", "lower_95"]].isna().all(axis=None)
    assert grid["SH"].notna().all()
