import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import recs_desktop as recs
from recs_desktop import study
from recs_desktop.cli import main
from recs_desktop.datasets.public.model_inputs import read_model_inputs
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.envelope import build_envelope
from recs_desktop.engineering.estimates import estimate_end_uses
from recs_desktop.engineering.scenario_homes import apply_scenario
from recs_desktop.engineering.scenario_settings import load_ready_scenarios, validate_scenario_settings
from recs_desktop.estimation.assumption_posterior import compute_assumption_posterior
from recs_desktop.project.template import read_specification, write_specification
from recs_desktop.schema.scenario import Scenario
from recs_desktop.specification import Specification
from tests.models.assumption_calibration import surveys as calibration_survey
from tests.scenario_survey import HEAT_PUMPS, QUESTIONS, THERMOSTATS, build_spec, fit_survey, simulate_homes
from tests.studies import simulate_small_frame

ERROR_KEYS = ["change", "se", "lower_95", "upper_95"]
ELECTRIC_HEATING = ("Electricity", "Space heating")
GAS_HEATING = ("Natural gas", "Space heating")


def get_changes(run, scenario):
    return run.with_scenarios([scenario]).table("scenarios").set_index(["fuel", "label"])


def read_homes(run, **assumptions):
    parameters = EngineeringParameters(resolve_assumptions(assumptions))
    raw_table = run.run.calibrations["Electricity"].survey.raw_table
    return read_model_inputs(raw_table, run.run.specification.layout, parameters), parameters


def test_a_scenario_that_changes_nothing_gives_exactly_zero(survey_run):
    scenarios = [
        {"name": "Empty"},
        {"name": "Same fuel", "homes": {"heating_fuel": "gas"}, "set": {"heating_fuel": "gas"}},
        {"name": "Identities", "add": {"people": 0}, "multiply": {"floor_area": 1}},
        {"name": "Default", "assumptions": {"electric_dryer": resolve_assumptions({})["electric_dryer"]}},
        {**HEAT_PUMPS, "name": "No homes", "homes": {"floor_area": {"min": 50_000}}},
        {**HEAT_PUMPS, "uptake": 0},
    ]
    table = survey_run.with_scenarios(scenarios).table("scenarios")
    assert list(table)[:9] == ["scenario", "fuel", "end_use", "label", "baseline", *ERROR_KEYS]
    assert (table[ERROR_KEYS] == 0).all(axis=None)
    national = survey_run.table("national", "Natural gas").query("method == 'I'")["estimate"]
    np.testing.assert_allclose(
        table.query("scenario == 'Empty' and fuel == 'Natural gas'")["baseline"], national
    )


def test_removing_an_end_use_has_its_total_and_its_errors(survey_run):
    row = get_changes(survey_run, {"name": "No dryers", "set": {"dryer": 0}}).loc[
        "Electricity", "Clothes dryers"
    ]
    national = survey_run.table("national").query("method == 'I' and label == 'Clothes dryers'").iloc[0]
    assert row["change"] == pytest.approx(-national["estimate"])
    assert row["se"] == pytest.approx(national["se"], rel=0.15)


def test_each_homes_calibrated_load_moves_to_the_new_fuel(survey_run):
    """A resistance furnace delivers the heat of the gas furnace, and its fan's heat is part of that."""
    scenario = {"name": "Resistance", "homes": {"heating_fuel": "gas"}, "set": {"heating_fuel": "electric"}}
    changes = get_changes(survey_run, scenario)["change"]
    homes, parameters = read_homes(survey_run)
    efficiencies = parameters.interpolate("furnace_efficiency", homes.get_manufacture_year("heating"))
    fan_share = parameters["heating_fan_furnace"] * 3412 / 1e6
    calibrated_therms = survey_run.table("homes", "Natural gas", model="I")["x1"]
    expected = simulate_homes()["weight"] @ (calibrated_therms * efficiencies) * (1 - fan_share) * 1e5 / 3412
    assert changes[ELECTRIC_HEATING] == pytest.approx(expected, rel=0.02)


def test_the_interval_includes_the_uncertainty_of_the_assumptions(survey_run):
    fixed_priors = {key: {"sd": 0} for key in resolve_assumptions({})}
    fixed_run = fit_survey(spec=build_spec() | {"assumption_priors": fixed_priors})
    uncertain, fixed = (get_changes(run, HEAT_PUMPS).loc[ELECTRIC_HEATING] for run in (survey_run, fixed_run))
    assert uncertain["change"] == pytest.approx(fixed["change"])
    assert uncertain["se"] > 1.5 * fixed["se"]


def test_measures_levels_and_uptake_add_up(survey_run):
    run = survey_run.with_reporting(by="zone").with_scenarios(
        [HEAT_PUMPS, {**HEAT_PUMPS, "name": "Half", "uptake": 0.5}]
    )
    fuel_changes = run.table("scenarios").query("scenario == 'Heat pumps'").groupby("fuel")["change"].sum()
    totals = (
        run.table("scenario_impacts", measure="cost")
        .query("fuel == 'All fuels'")
        .set_index(["scenario", "level"])
    )
    overall = totals.loc[("Heat pumps", "all"), ERROR_KEYS].astype(float)
    assert overall["change"] == pytest.approx(
        fuel_changes @ pd.Series({"Electricity": 0.15, "Natural gas": 1.2})
    )
    assert totals.loc["Heat pumps", "change"][["North", "South"]].sum() == pytest.approx(overall["change"])
    np.testing.assert_allclose(totals.loc[("Half", "all"), ERROR_KEYS].astype(float), overall / 2)
    north = get_changes(run, {**HEAT_PUMPS, "filters": [{"column": "zone", "values": ["North"]}]})["change"]
    by_level = run.table("scenario_impacts").query("level == 'North' and scenario == 'Heat pumps'")
    assert north[GAS_HEATING] * 1e5 == pytest.approx(
        by_level.set_index(["fuel", "label"])["change"][GAS_HEATING]
    )


def test_an_unasked_fuel_is_selected_by_its_probability():
    run = fit_survey(spec=build_spec([name for name in QUESTIONS if name != "heating_fuel"]))
    row = get_changes(run, HEAT_PUMPS).loc[GAS_HEATING]
    assert row["change"] == pytest.approx(-row["baseline"], rel=0.03)


def test_a_fuel_without_bills_and_a_new_fuel_are_both_counted():
    spec = {"layout": build_spec()["layout"]}
    del spec["layout"]["fuels"][1]
    run = fit_survey(spec=spec)
    assert get_changes(run, HEAT_PUMPS)["change"]["Natural gas (not calibrated)", "Space heating"] < 0
    to_gas = {"name": "Gas", "homes": {"heating_fuel": "electric"}, "set": {"heating_fuel": "gas"}}
    changes = get_changes(run, to_gas)["change"]
    assert (
        1.1
        < changes["Natural gas (not calibrated)", "Space heating"] / -changes[ELECTRIC_HEATING] / 3.412
        < 1.5
    )


def test_a_scenario_changes_neither_the_building_nor_its_load(survey_run):
    homes, parameters = read_homes(survey_run, electric_heat_shell=0.5, heating_zoning_built_in=0.3)
    warmer = apply_scenario(homes, Scenario("Warmer", warming=5.0), parameters)
    for name, expected in vars(build_envelope(homes, parameters)).items():
        np.testing.assert_array_equal(getattr(build_envelope(warmer, parameters), name), expected)
    net_degree_days = [
        version["cooling_degree_days"] - version["heating_degree_days"] for version in (homes, warmer)
    ]
    np.testing.assert_allclose(net_degree_days[1] - net_degree_days[0], 5 * 365)
    electric = apply_scenario(homes, Scenario("Electric", set={"heating_fuel": "electric"}), parameters)
    fans = [
        estimate_end_uses(version, parameters)["electricity"]["air_handlers"] for version in (homes, electric)
    ]
    np.testing.assert_allclose(fans[1], fans[0])


def test_heat_pumps_in_recs_imply_a_plausible_seasonal_cop(shared):
    run = recs.fit(shared / "data" / "recs2015_mountain.csv.gz", models="I", chains=2, draws=300)
    changes = get_changes(run, HEAT_PUMPS)["change"]
    assert 1.6 < -0.8 * changes[GAS_HEATING] / (3.412 * changes["Electricity"].sum()) < 3


def test_the_ready_scenarios_are_valid():
    validate_scenario_settings(load_ready_scenarios(), "us")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"set": {"colour": "red"}}, "Scenario “A”: there is no characteristic of a home called “colour”"),
        ({"homes": {"heating_fuel": "coal gas"}}, "heating_fuel must be one of gas, electric"),
        ({"set": {"people": -1}}, "people must be a number from 0"),
        ({"set": {"people": "two"}}, "people must be a number"),
        ({"set": {"people": 2}, "add": {"people": 1}}, "people is changed twice"),
        ({"add": {"glazing": 1}}, "can only be set"),
        ({"assumptions": {"cop": 3}}, "no engineering assumption called “cop”"),
        ({"filters": [{"column": "tenure", "values": ["1"]}]}, "no column tenure"),
        ({"uptake": 50}, r"setting scenarios\[1\].uptake"),
        ({"warming": float("nan")}, "at most 20 °F"),
    ],
)
def test_invalid_settings_are_named(survey_run, settings, expected):
    with pytest.raises(recs.UserError, match=expected):
        survey_run.with_scenarios([{"name": "A", **settings}])


def test_a_run_on_the_users_own_estimates_is_refused_before_the_fit():
    with pytest.raises(recs.UserError, match="built-in engineering model"):
        recs.fit(simulate_small_frame(), spec={"scenarios": [HEAT_PUMPS]})


def test_a_metric_template_holds_metric_values(tmp_path):
    (path := tmp_path / "metric.toml").write_text(
        'layout.unit_system = "metric"\n[[scenarios]]\nname = "A"\nwarming = 2\n'
        "homes = { floor_area = { min = 100 } }\nset = { winter_home = 20 }\nadd = { winter_night = -1 }\n"
    )
    specification = read_specification(path)
    (scenario,) = specification.reporting.scenarios
    actual = [
        scenario.warming,
        scenario.homes["floor_area"]["min"],
        *scenario.set.values(),
        *scenario.add.values(),
    ]
    assert actual == pytest.approx([3.6, 1076.39, 68, -1.8], rel=1e-5)
    write_specification(specification, path)
    assert "[[scenarios]]" in path.read_text() and read_specification(path) == specification


def test_a_saved_project_takes_scenarios_from_the_command_line(survey_run, tmp_path):
    survey_run.save(project := tmp_path / "study.recs")
    (path := tmp_path / "scenarios.toml").write_text(
        '[[scenarios]]\nname = "Thermostats"\n'
        "add = { winter_home = -2, winter_away = -2, winter_night = -2 }\n"
    )
    main(["export", str(project), "--scenarios", str(path), "--no-figures", "--out", str(tmp_path / "out")])
    expected = survey_run.with_scenarios([THERMOSTATS]).table("scenarios")[ERROR_KEYS]
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out" / "scenarios.csv")[ERROR_KEYS], expected, rtol=1e-6
    )


def test_scenarios_use_the_assumptions_that_model_vi_learned():
    homes = calibration_survey.simulate_homes()
    specification = Specification(
        layout=calibration_survey.SCHEMA, assumption_priors=calibration_survey.fix_other_assumptions()
    )
    scenario = {"name": "One more person", "add": {"people": 1}}
    true_schema = replace(calibration_survey.SCHEMA, assumptions=calibration_survey.TRUE_ASSUMPTIONS)
    before, after = (
        study.load(homes.assign(people=homes["people"] + increase), true_schema).datasets[0]
        for increase in (0, 1)
    )
    expected = (after.estimates - before.estimates)[:, before.fuel.labels.index("Water heating")].sum()
    run = recs.fit(homes, spec=specification, models="VI", chains=2, draws=200)
    row = get_changes(run, scenario).loc["Electricity", "Water heating"]
    assert row["lower_95"] < expected < row["upper_95"]
    assert (get_changes(run, {"name": "Identity", "add": {"people": 0}})[ERROR_KEYS] == 0).all(axis=None)
    posterior = compute_assumption_posterior(run.run.get_fits("VI"))
    learned = posterior.space.to_mapping(posterior.values.mean(axis=0))["person_draw"]
    default = {"name": "Default", "assumptions": {"person_draw": resolve_assumptions({})["person_draw"]}}
    assert learned > default["assumptions"]["person_draw"]
    assert get_changes(run, default).loc["Electricity", "Water heating"]["change"] < 0
