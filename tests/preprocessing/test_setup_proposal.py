"""The setup that is proposed for files with different names, layouts and languages."""

import numpy as np
import pandas as pd
import pytest

import recs_desktop as recs
from recs_desktop import study
from recs_desktop.cli import main
from recs_desktop.core.errors import UserError
from recs_desktop.project.template import read_specification
from tests.preprocessing.utility_files import GAS_HOME_COUNT, HOME_COUNT, simulate_tables, write_tables

TABLES = simulate_tables()
HOMES = TABLES.homes
BILLS = TABLES.bills
ELECTRIC_BILLS = BILLS[BILLS["fuel"] == "electricity"].drop(columns=["fuel", "unit"])
KWH = TABLES.compute_annual_totals("electricity")
CUBIC_METERS = TABLES.compute_annual_totals("natural gas")


def load_proposal(*paths, **roles):
    """Return the proposal for `paths`, and the datasets that its specification gives, by fuel name."""
    proposal = recs.propose(*paths, **roles)
    assert proposal.error is None
    datasets = study.load(proposal.data, proposal.spec.layout).datasets
    return proposal, {dataset.fuel.name: dataset for dataset in datasets}


def list_doubtful(proposal):
    return proposal.decisions.query("doubtful")["decision"].tolist()


def assert_both_fuels(datasets):
    assert list(datasets) == ["Electricity", "Natural gas"]
    np.testing.assert_allclose(datasets["Electricity"].annual_bills, KWH)
    np.testing.assert_allclose(datasets["Natural gas"].annual_bills, CUBIC_METERS)
    assert datasets["Natural gas"].estimates.any(axis=1).tolist() == (CUBIC_METERS > 0).tolist()


@pytest.mark.parametrize("seed", range(4))
def test_roles_follow_the_contents_in_any_order_of_files_and_columns(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frames = {"homes": HOMES, "bills": BILLS, "weather": TABLES.weather, "sales": TABLES.sales}
    roles = rng.permutation(list(frames)).tolist()
    paths = write_tables(tmp_path, *(frames[role].sample(frac=1, axis=1, random_state=rng) for role in roles))
    proposal, datasets = load_proposal(tmp_path)
    schema = proposal.spec.layout
    names = [proposal.data.name, schema.bills.path, schema.weather.path, schema.sales.path]
    assert names == [paths[roles.index(role)].name for role in frames]
    assert_both_fuels(datasets)
    assert (schema.weight, schema.strata, schema.unit_system) == ("weight", "station", "metric")
    assert datasets["Electricity"].sales.has_sales.all()


def test_misleading_file_names_are_ignored(tmp_path):
    for frame, name in ((HOMES, "bills"), (BILLS, "weather"), (TABLES.weather, "homes")):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    proposal, _ = load_proposal(tmp_path)
    assert (proposal.data.name, proposal.spec.layout.bills.path) == ("bills.csv", "weather.csv")


def test_german_files_with_no_known_column_name(tmp_path):
    homes = HOMES.rename(columns={"id": "Haushalt", "station": "Messort", "weight": "Hochrechnungsfaktor"})
    bills = BILLS.replace({"electricity": "Strom", "natural gas": "Erdgas"})
    bills = bills.set_axis(["Kunde", "Sparte", "Einheit", "Von", "Bis", "Menge"], axis=1)
    weather = TABLES.weather.set_axis(["Ort", "Tag", "Luft"], axis=1).assign(Feuchte=70.0)
    write_tables(tmp_path, weather, bills, homes, sep=";", decimal=",", date_format="%d.%m.%Y")
    proposal, datasets = load_proposal(tmp_path)
    assert_both_fuels(datasets)
    assert datasets["Electricity"].design.weights.sum() == HOMES["weight"].sum()
    assert len(datasets["Electricity"].weather.stations) == 2
    assert proposal.spec.layout.weather.temperature == "Luft"
    assert "Weight" in list_doubtful(proposal)


def test_a_billing_export_with_invoices_costs_and_other_customers(tmp_path):
    others = ELECTRIC_BILLS.assign(id=ELECTRIC_BILLS["id"] + 500)
    bills = pd.concat([others, ELECTRIC_BILLS], ignore_index=True)
    export = pd.DataFrame(
        {
            "Invoice": bills.index + 1,
            "Premise Ref": bills["id"].map("P-{:05d}".format),
            "Svc Start": bills["start"],
            "Svc End": bills["end"],
            "Avg Temp": 50,
            "Usage (kWh)": bills["amount"],
            "Charges ($)": bills["amount"] * 0.15,
        }
    )
    homes = HOMES.assign(site=HOMES["id"].map("p{:05d}".format), interviewed=pd.Timestamp("2021-05-03"))
    write_tables(tmp_path, export, homes, TABLES.weather)
    proposal, datasets = load_proposal(tmp_path)
    np.testing.assert_allclose(datasets["Electricity"].annual_bills, KWH)
    assert proposal.spec.layout.id == "site"


def test_bills_match_an_account_that_is_not_the_surveys_id(tmp_path):
    homes = HOMES.rename(columns={"id": "DOEID"}).assign(Konto=HOMES["id"] + 7000)
    write_tables(tmp_path, homes, BILLS.assign(id=BILLS["id"] + 7000).rename(columns={"id": "Ref"}))
    assert_both_fuels(load_proposal(tmp_path)[1])


def test_an_unnamed_amount_is_told_from_readings_and_money_and_is_doubtful(tmp_path):
    amounts = ELECTRIC_BILLS["amount"]
    readings = amounts.groupby(ELECTRIC_BILLS["id"]).cumsum() + 50_000
    write_tables(
        tmp_path, HOMES, ELECTRIC_BILLS.drop(columns="amount").assign(A=readings, B=amounts / 4, C=amounts)
    )
    proposal, datasets = load_proposal(tmp_path)
    np.testing.assert_allclose(datasets["Electricity"].annual_bills, KWH)
    assert "Energy billed" in list_doubtful(proposal)


def test_homes_that_have_a_date_and_few_answers(tmp_path):
    homes = pd.DataFrame({"Kunde": HOMES["id"], "Besuch": pd.date_range("2021-03-01", periods=HOME_COUNT)})
    write_tables(tmp_path, BILLS, homes)
    np.testing.assert_allclose(load_proposal(tmp_path)[1]["Electricity"].annual_bills, KWH)


def test_a_log_of_visits_and_a_table_of_degree_days_are_not_used(tmp_path):
    visits = pd.concat([BILLS, BILLS])[["id", "start"]].assign(minutes=lambda frame: frame.index % 50)
    degree_days = TABLES.sales[["year", "month"]].assign(hdd=60 + 50 * np.cos(np.arange(12) * np.pi / 6))
    write_tables(tmp_path, visits, degree_days, HOMES, BILLS)
    proposal, datasets = load_proposal(tmp_path)
    assert_both_fuels(datasets)
    assert proposal.decisions["choice"].tolist().count("Not used") == 2


def test_a_workbook_with_a_sheet_for_each_table(tmp_path):
    notes = pd.DataFrame({"Notes": ["Exported in May", "Confidential"]})
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as writer:
        for number, frame in enumerate((notes, BILLS, TABLES.weather, HOMES), 1):
            frame.to_excel(writer, sheet_name=f"Sheet{number}", index=False)
    proposal, datasets = load_proposal(path)
    assert_both_fuels(datasets)
    assert proposal.spec.layout.reading.sheet == "Sheet4"


@pytest.mark.parametrize("is_one_file", [True, False])
def test_a_column_of_bills_for_each_month(tmp_path, is_one_file):
    wide = ELECTRIC_BILLS.pivot(index="id", columns="start", values="amount")
    wide = wide.rename(columns="kWh {:%b %Y}".format).reset_index()
    write_tables(tmp_path, TABLES.weather, *([HOMES.merge(wide)] if is_one_file else [wide, HOMES]))
    electricity = load_proposal(tmp_path)[1]["Electricity"]
    np.testing.assert_allclose(electricity.annual_bills, KWH)
    assert len(electricity.bills) == 12 * HOME_COUNT


def test_a_column_for_each_fuel(tmp_path):
    bills = BILLS.pivot(index=["id", "start", "end"], columns="fuel", values="amount").reset_index()
    write_tables(tmp_path, bills.rename(columns={"electricity": "Elec kWh", "natural gas": "Gas m3"}), HOMES)
    assert_both_fuels(load_proposal(tmp_path)[1])


def test_annual_bills_are_found_beside_costs_and_answers(tmp_path):
    totals = pd.DataFrame(
        {"Ref": HOMES["id"], "Elec cost": KWH * 0.3, "Electricity (kWh)": KWH, "Gas (m3)": CUBIC_METERS}
    )
    write_tables(tmp_path, totals[::-1], HOMES.assign(**{"Gas cooker": (CUBIC_METERS > 0).astype(int)}))
    assert_both_fuels(load_proposal(tmp_path)[1])


def test_answers_that_name_a_fuel_are_not_taken_for_its_bills(tmp_path):
    numbers = np.arange(HOME_COUNT)
    answers = {
        "Gas furnace age": numbers,
        "Year oil tank removed": 1970 + numbers,
        "Monthly gas bill": 30 + numbers,
    }
    write_tables(tmp_path, HOMES.assign(**answers, **{"kWh/year": KWH}))
    assert [dataset.fuel.bill for dataset in load_proposal(tmp_path)[1].values()] == ["kWh/year"]


def test_the_users_own_estimates_are_used(tmp_path):
    rng = np.random.default_rng(1)
    names = ["Heating kWh", "Lighting kWh", "Appliances kWh"]
    estimates = {name: KWH * rng.uniform(0.2, 0.4, HOME_COUNT) for name in names}
    write_tables(tmp_path, HOMES.assign(**estimates, **{"Billed kWh": KWH}))
    fuel = load_proposal(tmp_path)[1]["Electricity"].fuel
    assert (fuel.bill, fuel.labels) == ("Billed kWh", [*names, "Unknown"])


def test_replicate_weights_are_found_by_their_values(tmp_path):
    factors = np.where(np.arange(HOME_COUNT)[:, None] % 20 == np.arange(20), 0, 20 / 19)
    replicates = pd.DataFrame(factors * HOMES[["weight"]].to_numpy()).add_prefix("r")
    write_tables(tmp_path, pd.concat([HOMES.rename(columns={"weight": "f"}), replicates], axis=1), BILLS)
    design = load_proposal(tmp_path)[1]["Electricity"].design
    assert (design.weights.sum(), design.variance_factor) == (HOMES["weight"].sum(), 19 / 20)


def test_a_fuel_of_two_surveyed_homes_is_left_out_and_listed(tmp_path):
    oil = ELECTRIC_BILLS.assign(fuel="fuel oil", unit="litres", id=ELECTRIC_BILLS["id"] + HOME_COUNT - 2)
    write_tables(tmp_path, HOMES, pd.concat([BILLS, oil]))
    proposal, datasets = load_proposal(tmp_path)
    assert_both_fuels(datasets)
    decisions = proposal.decisions.set_index("decision")
    assert decisions.loc["Fuel oil", "choice"] == "Leave out"
    assert f"for {GAS_HOME_COUNT} homes" in decisions.loc["Natural gas", "evidence"]


def test_fuel_codes_are_read_by_their_units_and_are_doubtful(tmp_path):
    write_tables(tmp_path, HOMES, BILLS.replace({"electricity": "T1", "natural gas": "T7"}))
    proposal, datasets = load_proposal(tmp_path)
    assert_both_fuels(datasets)
    assert {"Bills of “T1”", "Bills of “T7”"} <= set(list_doubtful(proposal))


def test_two_fuel_codes_in_one_unit_are_not_merged(tmp_path):
    write_tables(tmp_path, HOMES, BILLS.replace({"electricity": "T1", "natural gas": "T7", "m3": "kWh"}))
    assert recs.propose(tmp_path).error is not None


def test_unrelated_and_damaged_files_are_listed_as_unused(tmp_path):
    codebook = pd.DataFrame({"variable": HOMES.columns, "meaning": "see the questionnaire"})
    write_tables(tmp_path, codebook, HOMES, BILLS)
    (tmp_path / "broken.xlsx").write_bytes(b"not a workbook")
    (tmp_path / "~$open.xlsx").write_bytes(b"lock")
    proposal, datasets = load_proposal(tmp_path)
    assert_both_fuels(datasets)
    unused = proposal.decisions.query("choice == 'Not used' and doubtful")
    assert sorted(unused["decision"]) == ["broken.xlsx", "export 1.csv"]


def test_files_without_homes_are_refused(tmp_path):
    write_tables(tmp_path, BILLS, TABLES.weather, TABLES.sales)
    with pytest.raises(UserError, match="no table has a row for each home"):
        recs.propose(tmp_path)


def test_the_decisions_quote_no_household_value(tmp_path):
    homes = HOMES.assign(id=HOMES["id"].map("secret{}".format), **{"Annual kWh": KWH + 0.37})
    (path,) = write_tables(tmp_path, homes)
    proposal, _ = load_proposal(path)
    text = proposal.decisions.to_csv() + proposal.to_toml()
    assert "secret" not in text and ".37" not in text


def test_the_command_writes_a_specification_that_run_accepts(tmp_path, capsys):
    homes, bills, weather = map(str, write_tables(tmp_path, HOMES, BILLS, TABLES.weather))
    assert main(["propose", homes, "--bills", bills, "--weather", weather]) == 0
    captured = capsys.readouterr()
    (spec := tmp_path / "study.toml").write_text(captured.out, "utf-8")
    assert read_specification(spec).layout == recs.propose(tmp_path).spec.layout
    assert captured.err.startswith("? ")
    options = ["--spec", str(spec), "--models", "I", "--no-figures", "--out", str(tmp_path / "out")]
    assert main(["run", homes, *options]) == 0
    for directory, amounts in (("", KWH), ("natural_gas", CUBIC_METERS)):
        path = tmp_path / "out" / directory / "national.csv"
        total = pd.read_csv(path).query("method == 'I' and end_use.str.startswith('x')")["estimate"].sum()
        assert total == pytest.approx(HOMES["weight"] @ amounts)


def test_the_command_fails_with_the_specification_so_far_if_the_data_stops_a_fit(tmp_path, capsys):
    write_tables(tmp_path, HOMES, BILLS.assign(amount=BILLS["amount"].mask(BILLS.index % 20 == 1, 9999)))
    assert main(["propose", str(tmp_path)]) == 2
    captured = capsys.readouterr()
    assert "[[layout.fuels]]" in captured.out
    assert "most likely a missing-value code" in captured.err and "[layout.bills]" in captured.err
