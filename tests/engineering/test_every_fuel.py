"""District heat, solid fuels and ambient heat, mostly on the simulated southern survey."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.datasets.public.model_inputs import read_model_inputs
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.estimates import estimate_end_uses
from recs_desktop.engineering.questionnaire.billing_facts import compute_degree_days
from recs_desktop.engineering.questionnaire.input_columns import read_input_columns
from recs_desktop.engineering.questionnaire.suggestions import suggest_questions
from recs_desktop.io.reading import read_frame
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.reporting.results.unbilled_energy import list_unbilled_energy
from recs_desktop.schema.data_schema import DataSchema, Filter, Fuel
from recs_desktop.schema.responses import ResponseMapping
from recs_desktop.schema.weather import Weather
from recs_desktop.specification import Specification
from tests.southern_survey import YEAR, simulate_southern_survey
from tests.studies import FAST_SAMPLING, build_result_table, run_unchecked_study

DEFAULTS = EngineeringParameters(resolve_assumptions({}))
SURVEY = simulate_southern_survey()
TRUE_TOTALS = SURVEY.compute_true_totals()
FUELS = (Fuel(), Fuel("District heat", "kWh"), Fuel("Wood", "kWh"))
BTU_PER_KWH = 3412


def load_survey(homes=SURVEY.homes, bills=SURVEY.bills, fuels=FUELS, **fields):
    questions = suggest_questions(read_frame(homes)) | {"region": ResponseMapping(value="other")}
    schema = DataSchema(id="Household ID", weight="Weight", fuels=fuels, questions=questions, **fields)
    frames = {"weather": SURVEY.weather} | ({} if bills is None else {"bills": bills})
    return study.load(homes, schema, frames=frames)


def fit_survey(data):
    return run_unchecked_study(
        data.datasets, Specification(("II",), sampling=FAST_SAMPLING, layout=data.layout)
    )


def get_unbilled_draws(run):
    """Return the draws (draws, end uses) in kWh, by the name of each fuel."""
    energies = list_unbilled_energy(TableContext(run, "Electricity"))
    return {energy.name: energy.allocation.draws[:, 0] / BTU_PER_KWH for energy in energies}


@pytest.fixture(scope="module")
def data():
    return load_survey()


@pytest.fixture(scope="module")
def run(data):
    return fit_survey(data)


def test_each_fuel_goes_only_to_its_users(data):
    for dataset in data.datasets:
        is_user = SURVEY.truth[dataset.fuel.name].any(axis=1)
        np.testing.assert_array_equal(dataset.estimates.any(axis=1), is_user)


@pytest.mark.parametrize("fuel", ["Electricity", "District heat", "Wood"])
def test_calibrated_heating_is_near_the_truth(run, fuel):
    totals = build_result_table(run, "end_uses", fuel).data.set_index("label")["estimate"]
    assert totals["Space heating"] == pytest.approx(TRUE_TOTALS[fuel, "Space heating"], rel=0.2)


def test_ambient_heat_covers_the_truth_and_survives_saving(data, run, tmp_path):
    draws = get_unbilled_draws(run)
    assert list(draws) == ["Ambient heat"]
    lower, upper = np.quantile(draws["Ambient heat"][:, 0], [0.025, 0.975])
    assert upper / 4 < lower < TRUE_TOTALS["Ambient heat", "Space heating"] < upper
    save_project(Project.from_run(data, run), tmp_path / "study.recs")
    reopened = get_unbilled_draws(open_project(tmp_path / "study.recs").latest_run)
    np.testing.assert_allclose(reopened["Ambient heat"], draws["Ambient heat"])


def test_a_heat_pump_delivers_the_heat_of_a_resistance_heater():
    """Energy is conserved: electricity plus ambient heat equals the electricity of a boiler with COP 1."""
    inputs = {
        "region": 1,
        "heating_fuel": 1,
        "water_fuel": 1,
        "heating_equipment": [1, 2],
        "water_heat_pump": [0, 1],
    }
    frame = pd.DataFrame(inputs).add_prefix("model_input_")
    energy = estimate_end_uses(read_input_columns(frame, inputs.keys(), DEFAULTS), DEFAULTS)
    for end_use in ("heating", "water_heating"):
        resistance, heat_pump = energy["electricity"][end_use]
        assert energy["ambient"][end_use] == pytest.approx([0, resistance - heat_pump])
        assert 2 < resistance / heat_pump < 3.5


def test_a_fuel_without_bills_is_estimated_with_a_wide_interval():
    run = fit_survey(load_survey(bills=SURVEY.bills.query("Fuel != 'Firewood'"), fuels=FUELS[:2]))
    lower, upper = np.quantile(get_unbilled_draws(run)["Wood"].sum(axis=1), [0.025, 0.975])
    assert lower < TRUE_TOTALS["Wood", "Space heating"] < upper
    assert upper > 4 * lower


def test_a_fuel_with_few_bills_keeps_their_amounts():
    is_wood = SURVEY.bills["Fuel"] == "Firewood"
    bills = SURVEY.bills[~is_wood | (is_wood.cumsum() <= 2)]
    data = load_survey(bills=bills)
    assert any("Wood is billed in fewer than 5 homes" in note for note in data.datasets[0].notes)
    wood = list_unbilled_energy(TableContext(fit_survey(data), "Electricity"))[0]
    billed = bills.query("Fuel == 'Firewood'")
    is_billed = SURVEY.homes["Household ID"].isin(billed["Household ID"])
    megajoules = wood.allocation.home_values[:].sum(axis=1)[is_billed] * 1.055056e-3
    np.testing.assert_allclose(megajoules, 16 * billed["Amount"], rtol=1e-3)


def test_annual_bills_take_degree_days_from_the_weather_too(data):
    homes = SURVEY.homes.assign(kwh=data.datasets[0].annual_bills)
    (dataset,) = load_survey(homes, None, (Fuel(bill="kwh"), Fuel("Wood", "kWh"))).datasets
    celsius = SURVEY.weather.query(f"Date.dt.year == {YEAR}").set_index("Station")["Mean temperature (°C)"]
    expected = (65 - (celsius * 1.8 + 32)).clip(0).groupby("Station").sum()[homes["Station"]]
    for table in (dataset.raw_table, data.datasets[0].raw_table):
        np.testing.assert_allclose(table.frame["model_input_heating_degree_days"], expected)
        assert (table.frame["model_input_year"] == YEAR).all()


def test_degree_days_of_monthly_means_allow_for_daily_variation():
    weather = Weather(("A",), np.array([0]), 0, np.full((1, 365), 62.0), np.array([6.0]))
    days = np.random.default_rng(0).normal(62, 6, 1_000_000)
    actual = compute_degree_days(weather, 1970)
    assert actual["cooling_degree_days"] == pytest.approx(365 * np.maximum(days - 65, 0).mean(), rel=0.01)


def test_a_home_that_reports_wood_and_buys_pellets_heats_with_pellets():
    bills = SURVEY.bills.replace({"Firewood": "Wood pellets"})
    data = load_survey(bills=bills, fuels=(*FUELS[:2], Fuel("Wood pellets", "kWh")))
    np.testing.assert_array_equal(
        data.datasets[2].estimates[:, 0] > 0, SURVEY.truth["Wood", "Space heating"] > 0
    )
    assert "Wood" not in get_unbilled_draws(fit_survey(data))


def test_stored_inputs_reproduce_the_estimates_despite_filters_and_missing_codes():
    data = load_survey(filters=(Filter("Station", "is not", ("Plains",)),), missing=("6",))
    dataset = data.datasets[0]
    energy = estimate_end_uses(read_model_inputs(dataset.raw_table, data.layout, DEFAULTS), DEFAULTS)
    np.testing.assert_allclose(energy["electricity"]["heating"], dataset.estimates[:, 0])
    np.testing.assert_allclose(energy["electricity"]["water_heating"], dataset.estimates[:, 2])


def test_priors_are_wider_where_the_inputs_are_assumed(data):
    def get_prior_sds(data):
        specification = study.resolve_defaults(Specification(layout=data.layout), data.datasets)
        rows = specification.priors["Electricity"].end_uses.values()
        return dict(zip(data.datasets[0].fuel.labels, (row["sd"] for row in rows), strict=True))

    questions = {name: question for name, question in data.layout.questions.items() if name != "region"}
    us_sds = get_prior_sds(study.build_loaded_survey(data.source, replace(data.layout, questions=questions)))
    assert (us_sds["Space heating"], us_sds["Refrigerators"]) == (0.25, 0.5)
    assert get_prior_sds(data)["Space heating"] == 0.5


def test_recs_wood_and_the_billed_fuels_add_up_to_the_files_total(recs2015_mountain):
    schema = propose_schema(recs2015_mountain)
    specification = Specification(("I",), sampling=FAST_SAMPLING, layout=schema)
    run = run_unchecked_study(build_datasets(recs2015_mountain, schema), specification)
    billed_btu = build_result_table(run, "all_fuels").data["estimate"].iloc[-1]
    draws = get_unbilled_draws(run)
    assert draws.pop("Ambient heat").mean() > 0
    actual = billed_btu + BTU_PER_KWH * sum(values.sum(axis=1).mean() for values in draws.values())
    frame = recs2015_mountain.frame
    expected = 1000 * frame["NWEIGHT"] @ frame[["TOTALBTU", "WOODBTU", "PELLETBTU"]].sum(axis=1)
    assert actual == pytest.approx(expected, rel=1e-4)
