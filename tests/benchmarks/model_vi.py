"""The accuracy, transfer and speed of Model VI, on the RECS files in the directory RECS_SHARED.

python -m tests.benchmarks.model_vi {coverage,calibration,transfer,comparison,speed} [--surveys N] [--homes N]
"""

import argparse
import dataclasses
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy import stats
from threadpoolctl import threadpool_limits

from recs_desktop import api, study
from recs_desktop.engineering.assumptions import EngineeringParameters, resolve_assumptions
from recs_desktop.engineering.estimates import estimate_end_uses
from recs_desktop.engineering.fuels import load_built_in_fuels
from recs_desktop.engineering.scenario_homes import apply_scenario, match_homes
from recs_desktop.engineering.scenario_settings import load_ready_scenarios
from recs_desktop.estimation.assumption_posterior import compute_assumption_posterior
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.assumption_calibration.model import DISCREPANCY_SCALE
from recs_desktop.models.assumption_calibration.simulator import SurveySimulator, build_simulator
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.priors import Priors
from recs_desktop.specification import Specification
from tests.benchmarks.measuring import print_table
from tests.studies import build_result_table

DATA_DIRECTORY = Path(os.environ.get("RECS_SHARED", "../shared"), "data")
FILES = {2009: "recs2009_public.csv.gz", 2015: "recs2015_public_v4.csv.gz", 2020: "recs2020_public_v5.csv.gz"}
FUELS = {"Electricity": "electricity", "Natural gas": "gas"}
HEAT_PUMPS = load_ready_scenarios()[0]
SHORT_SAMPLING = SamplingSettings(draws=400)
CHANGED_KEYS = (
    "electric_heat_shell",
    "unheated_coupling",
    "duct_efficiency_detached",
    "furnace_efficiency_2005",
    "heat_pump_cop_2007",
    "field_efficiency",
    "person_draw",
    "electric_dryer",
    "lamp_power_incandescent",
    "pool_pump",
)
CHANGE_RANGE = (0.1, 0.3)
"""Each assumption is raised or lowered by a fraction in this range, within its bounds."""


def load_subsample(home_count, seed):
    """Return electricity and gas of a random sample of RECS 2015, without the real monthly sales."""
    frame = pd.read_csv(DATA_DIRECTORY / FILES[2015], low_memory=False)
    loaded = study.load(frame.sample(home_count, random_state=seed))
    return [dataclasses.replace(dataset, sales=None) for dataset in loaded.datasets[:2]], loaded.layout


def fit_model_vi(datasets, bills, schema, seed):
    simulated = [
        dataclasses.replace(dataset, annual_bills=np.where(dataset.annual_bills > 0, values, 0.0))
        for dataset, values in zip(datasets, bills, strict=True)
    ]
    sampling = replace(SHORT_SAMPLING, seed=seed)
    return study.run_study(simulated, Specification(("VI",), sampling=sampling, layout=schema))


def sample_changed_assumptions(space, rng):
    values = {}
    for prior in (space.priors[space.keys.index(key)] for key in CHANGED_KEYS):
        value = prior.default * (1 + rng.choice([-1, 1]) * rng.uniform(*CHANGE_RANGE))
        margin = 0.1 * (prior.high - prior.default), 0.1 * (prior.default - prior.low)
        values[prior.key] = float(np.clip(value, prior.low + margin[1], prior.high - margin[0]))
    return values


def perturb_characteristics(homes, rng):
    """Return the true homes, whose area, age and thermostat differ from what the survey recorded."""
    home_count = len(homes["people"])
    area_errors = rng.lognormal(0, 0.1, home_count)
    numeric = dict(homes.numeric)
    numeric |= {name: numeric[name] * area_errors for name in ("floor_area", "heated_area", "cooled_area")}
    numeric["year_built"] = numeric["year_built"] + rng.normal(0, 8, home_count)
    numeric["winter_home"] = numeric["winter_home"] + rng.normal(0, 2, home_count)
    return dataclasses.replace(homes, numeric=numeric)


def sample_habits(dataset, household_factors, rng):
    """Return multipliers (homes, end uses) with a bias, noise, and a few near-empty homes."""
    noise = rng.lognormal(-0.045, 0.3, dataset.estimates.shape)
    biases = rng.lognormal(0, 0.08, dataset.estimates.shape[1])
    return household_factors[:, None] * noise * biases


def compute_true_uses(homes, parameters, datasets, habits):
    """Return each fuel's use (homes, end uses)."""
    energy = estimate_end_uses(homes, parameters)
    return [
        multipliers * np.column_stack([energy[key][name] for name in load_built_in_fuels()[key].end_uses])
        for key, multipliers in zip(FUELS.values(), habits, strict=True)
    ]


def compute_true_heating_changes(homes, parameters, datasets, habits):
    """Return each fuel's change in heating under HEAT_PUMPS. A home keeps its gas heating's multiplier."""
    energies = [
        estimate_end_uses(version, parameters)
        for version in (homes, apply_scenario(homes, HEAT_PUMPS, parameters))
    ]
    weights = datasets[0].design.weights * match_homes(homes, HEAT_PUMPS.homes)[0] * habits[1][:, 0]
    names = [next(iter(load_built_in_fuels()[key].end_uses)) for key in FUELS.values()]
    return [
        weights @ (energies[1][key][name] - energies[0][key][name])
        for key, name in zip(FUELS.values(), names, strict=True)
    ]


def simulate_coverage(home_count, seed):
    """Return the name, default, posterior mean, 95% interval and true value of each quantity of a survey."""
    rng = np.random.default_rng(seed)
    datasets, schema = load_subsample(home_count, seed)
    simulator = build_simulator(datasets, schema, {})
    changes = sample_changed_assumptions(simulator.space, rng)
    parameters = EngineeringParameters(resolve_assumptions(changes))
    homes = perturb_characteristics(simulator.homes, rng)
    # Richer households use more of everything, and own more. The model knows nothing of income.
    income = stats.zscore(datasets[0].raw_table.get_column("MONEYPY").to_numpy(float))
    household_factors = np.exp(0.06 * income + rng.normal(-0.015, 0.17, home_count))
    household_factors *= np.where(rng.random(home_count) < 0.02, 0.25, 1.0)
    habits = [sample_habits(dataset, household_factors, rng) for dataset in datasets]
    uses = compute_true_uses(homes, parameters, datasets, habits)
    run = fit_model_vi(datasets, [values.sum(axis=1) for values in uses], schema, seed)
    table = build_result_table(run, "calibrated_assumptions").data.set_index("key")
    rows = [
        (key, *table.loc[key, ["default", "mean", "lower_95", "upper_95"]], value)
        for key, value in changes.items()
    ]
    run = run.with_reporting(replace(run.specification.reporting, scenarios=(HEAT_PUMPS,)))
    table = build_result_table(run, "scenarios").data.groupby("fuel").first()
    true_changes = compute_true_heating_changes(homes, parameters, datasets, habits)
    return rows + [
        (f"Heat pumps: {fuel}", np.nan, *table.loc[fuel, ["change", "lower_95", "upper_95"]], change)
        for fuel, change in zip(FUELS, true_changes, strict=True)
    ]


def measure_coverage(arguments):
    rows = [
        row for seed in range(arguments.surveys or 20) for row in simulate_coverage(arguments.homes, seed)
    ]
    data = pd.DataFrame(rows, columns=["quantity", "default", "mean", "lower", "upper", "truth"])
    data["is_covered"] = data["truth"].between(data["lower"], data["upper"])
    summaries = []
    for name, group in [*data.groupby("quantity", sort=False), ("All ten", data[data["default"].notna()])]:
        errors = ((group[key] / group["truth"] - 1).abs().mean() for key in ("default", "mean"))
        labels = ("" if np.isnan(error) else f"{error:.1%}" for error in errors)
        summaries.append((name, f"{group['is_covered'].mean():.0%}", *labels))
    print_table("Coverage of 95% intervals", ["Quantity", "Coverage", "Default's error", "Error"], summaries)


def sample_discrepancy_parameters(model, rng):
    """Return one draw from the prior of Model IV `model`, but with Model VI's discrepancy as its β."""
    draw = model.sample_prior(rng, 1)
    prior = model.beta_prior
    log_sds = np.sqrt(np.log1p((DISCREPANCY_SCALE.default * prior.sd) ** 2)) * (1 + draw["widening"])
    beta = np.column_stack([rng.lognormal(0, log_sds[:, :-1]), draw["beta"][:, -1]])
    cvs = draw["spread"] * prior.compute_cv_divisors(draw["beta"]) / prior.compute_cv_divisors(beta)
    return draw | {"beta": beta, "spread": cvs}


def simulate_ranks(datasets, schema, seed):
    """Draw all parameters from their priors and bills from the real simulator. Return the truth's ranks."""
    rng = np.random.default_rng(seed)
    simulator = build_simulator(datasets, schema, {})
    values = simulator.space.sample(rng, 1)[0]
    survey = SurveySimulator(simulator, datasets, np.arange(len(datasets[0].estimates)))
    bills = []
    biases = []
    for dataset, estimates in zip(datasets, survey.compute_estimates(values), strict=True):
        model = ModelIV(dataclasses.replace(dataset, estimates=estimates), Priors())
        draw = sample_discrepancy_parameters(model, rng)
        bills.append(dataset.annual_bills.copy())
        simulated = model.build_bill_distribution(draw, model.home_indices).sample(rng)[0]
        # A gamma variate with a very small shape underflows to 0, which is not a bill.
        bills[-1][model.home_indices] = np.maximum(simulated, 1e-6)
        weights = dataset.design.weights
        biases.append(
            draw["beta"][0, :3] * (weights @ estimates[:, :3]) / (weights @ dataset.estimates[:, :3])
        )
    fits = fit_model_vi(datasets, bills, schema, seed).get_fits("VI")
    posterior = compute_assumption_posterior(fits)
    basis = posterior.linearization.basis
    true_factors = np.random.default_rng(seed).standard_normal(len(basis))
    indices = [simulator.space.keys.index(key) for key in CHANGED_KEYS]
    return {
        "Ten assumptions": (posterior.values < values)[:, indices].mean(axis=0),
        "The ten leading combinations": ((posterior.factors - true_factors) @ basis[:, :10] < 0).mean(axis=0),
        "β of each fuel's three first end uses": np.concatenate(
            [
                (fit.pooled_draws["beta"][:, :3] < bias).mean(axis=0)
                for fit, bias in zip(fits, biases, strict=True)
            ]
        ),
    }


def measure_calibration(arguments):
    datasets, schema = load_subsample(arguments.homes, 0)
    simulations = [simulate_ranks(datasets, schema, seed) for seed in range(arguments.surveys or 20)]
    rows = []
    for name in simulations[0]:
        ranks = np.array([simulation[name] for simulation in simulations])
        p_value = min(stats.kstest(ranks, "uniform").pvalue.min() * ranks.shape[1], 1)
        coverages = (f"{(np.abs(ranks - 0.5) < level / 2).mean():.0%}" for level in (0.5, 0.95))
        rows.append((name, *coverages, f"{p_value:.2f}"))
    print_table(
        "Simulation-based calibration", ["Parameters", "50% cover", "95% cover", "Bonferroni p"], rows
    )


def measure_transfer(arguments):
    source = api.fit(DATA_DIRECTORY / FILES[2009], models="VI", draws=SHORT_SAMPLING.draws)
    posterior = compute_assumption_posterior(source.run.get_fits("VI"))
    distance, key = min(
        (min(mean - prior.low, prior.high - mean) / sd, prior.key)
        for prior, mean, sd in zip(
            posterior.space.priors, posterior.values.mean(axis=0), posterior.values.std(axis=0), strict=True
        )
        if prior.sd and posterior.is_calibrated[posterior.space.keys.index(prior.key)]
    )
    print(f"The calibrated mean nearest to a bound is that of {key}, at {distance:.1f} posterior sds.")
    rows = []
    for year in (2015, 2020):
        for label, specification in (("Defaults", None), ("Learned on RECS 2009", source.as_assumptions())):
            target = api.fit(DATA_DIRECTORY / FILES[year], spec=specification, models="I")
            fits = target.run.get_fits("I")[:2]
            rows.append((year, label, *(f"{compute_r_squared(fit):.3f}" for fit in fits)))
    print_table("R² of the bills under Model I", ["RECS", "Assumptions", *FUELS], rows)


def compute_r_squared(fit):
    dataset = fit.model.dataset
    bills = dataset.annual_bills[dataset.fitted_homes]
    predicted = dataset.estimates[dataset.fitted_homes] @ fit.pooled_draws["beta"].mean(axis=0)
    return 1 - np.mean((bills - predicted) ** 2) / bills.var()


def measure_comparison(arguments):
    rows = []
    for year in (2015, 2020):
        fitted = api.fit(DATA_DIRECTORY / FILES[year], models="IV,VI", draws=SHORT_SAMPLING.draws)
        for fuel in fitted.fuels:
            scores = fitted.table("comparison", fuel).set_index("model")
            gain = scores["elpd_loo"]["VI"] - scores["elpd_loo"]["IV"]
            rows.append((year, fuel, f"{gain:.0f}", f"{scores['se_diff'].max():.0f}"))
    print_table("Leave-one-out elpd of Model VI less Model IV's", ["RECS", "Fuel", "Gain", "SE"], rows)


def measure_speed(arguments):
    loaded = study.load(DATA_DIRECTORY / FILES[2015])
    rows = []
    for seed in range(arguments.surveys or 3):
        specification = Specification(("VI",), sampling=SamplingSettings(seed=seed), layout=loaded.layout)
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        run = study.run_study(loaded.datasets, specification)
        seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
        rows.append((seed, *(f"{value:.1f}" for value in seconds), run.converged))
    print_table("Model VI on all fuels of RECS 2015", ["Seed", "Seconds", "CPU seconds", "Converged"], rows)


MEASUREMENTS = {
    "coverage": measure_coverage,
    "calibration": measure_calibration,
    "transfer": measure_transfer,
    "comparison": measure_comparison,
    "speed": measure_speed,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("--surveys", type=int, help="the number of simulated surveys, or of seeds for speed")
    parser.add_argument("--homes", type=int, default=2500, help="the homes in a simulated survey")
    options = parser.parse_args()
    with threadpool_limits(1, "blas"):
        MEASUREMENTS[options.measurement](options)
