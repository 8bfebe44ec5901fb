"""Model V beside CalTRACK's billing model for each home, on the same bills and the same weather.

    python -m venv PEER && PEER/bin/pip install opendsm "multimethod<2"
    python -m tests.benchmarks.caltrack PEER/bin/python [held-out] [resstock] [speed]

held-out  Real homes. With all bills, every fourth is held out in turn. With six, a home's first twelve are
          split at random, and each half predicts the other. Vacancies and bills of under 25 days are out.
resstock  Heating and cooling of 14 ResStock homes, with their fans, from estimates that know only the state
          and which equipment a home has.
speed     CalTRACK's CPU time for a sample of the simulated homes, scaled to 5,686.

The first two read the directory that RECS_SHARED names. The peer's results are cached in build/caltrack.
"""

import dataclasses
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop import study
from recs_desktop.api import FittedRun
from recs_desktop.core.calendar import format_dates, get_year_boundaries
from recs_desktop.datasets.simulated.daily import simulate_daily
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.project.project import Project
from recs_desktop.project.template import read_specification
from recs_desktop.schema.data_schema import BillsFile, DataSchema
from recs_desktop.specification import Specification
from tests.studies import run_unchecked_study

BENCHMARK_DIRECTORY = Path(__file__).parent
CACHE_DIRECTORY = BENCHMARK_DIRECTORY.parents[1] / "build" / "caltrack"
FOLD_COUNT = 4
MIN_SCORED_DAYS = 25


def get_shared_path(name):
    return Path(os.environ["RECS_SHARED"]) / "data" / name


def iter_jobs(dataset, is_fitted, homes, year=None):
    """Yield each home's bills in the mask `is_fitted`, with the weather of `year` or of all its bills."""
    bills = dataset.bills
    weather = dataset.weather
    for home in homes:
        is_home_bill = bills.home_index == home
        span = int(bills.start[is_home_bill].min()), int(bills.end[is_home_bill].max())
        first, last = get_year_boundaries(year) if year else span
        temperatures = weather.temperatures[weather.station_by_home[home]]
        rows = is_home_bill & is_fitted
        temperatures = temperatures[first - weather.first_day : last - weather.first_day]
        columns = [values[rows].tolist() for values in (bills.start, bills.end, bills.amount)]
        yield {
            "first_day": first,
            "temperatures": temperatures.round(3).tolist(),
            "bills": list(zip(*columns, strict=True)),
        }


def run_caltrack(peer, jobs, ignore_cache=False):
    text = json.dumps(jobs)
    results_path = CACHE_DIRECTORY / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json"
    if ignore_cache or not results_path.exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        (jobs_path := results_path.with_suffix(".jobs")).write_text(text)
        subprocess.run(
            [peer, "-I", BENCHMARK_DIRECTORY / "caltrack_peer.py", jobs_path, results_path], check=True
        )
    return json.loads(results_path.read_text())


def fit_model_v(data):
    return run_unchecked_study(data.datasets, Specification(layout=data.layout, models=("V",)))


def build_folds(bills):
    """Return the folds of each design, as masks of the fitted and the predicted bills."""
    usable = ~bills.is_vacant & (bills.days >= MIN_SCORED_DAYS)
    rank = pd.Series(usable).groupby(bills.home_index).cumsum().to_numpy() - 1
    bill_count = bills.sum_by_home(usable)[bills.home_index]
    held_out_masks = [
        usable & (bill_count >= 8) & ((rank + bills.home_index) % FOLD_COUNT == fold)
        for fold in range(FOLD_COUNT)
    ]
    is_first_twelve = usable & (rank < 12) & (bill_count >= 11)
    draw = (
        pd.Series(np.random.default_rng(0).random(len(bills)))
        .where(is_first_twelve)
        .groupby(bills.home_index)
        .rank()
    )
    halves = [
        is_first_twelve & (draw <= 6).to_numpy(),
        is_first_twelve & (draw > draw.groupby(bills.home_index).transform("max") - 6).to_numpy(),
    ]
    return {
        "all bills": [(~is_held_out, is_held_out) for is_held_out in held_out_masks],
        "six bills": [(half, is_first_twelve & ~half) for half in halves],
    }


def reload_with_bills(dataset, is_fitted, schema):
    """Reload with only the fitted bills, so that no held-out bill enters the annual totals."""
    bills = dataset.bills.select_bills(is_fitted)
    frame = pd.DataFrame(
        {
            "home": dataset.raw_table.get_column("home").to_numpy()[bills.home_index],
            "start": format_dates(bills.start),
            "end": format_dates(bills.end),
            "amount": bills.amount,
        }
    )
    fuels = tuple(fuel for fuel in schema.fuels if fuel.name == dataset.fuel.name)
    schema = replace(schema, fuels=fuels, bills=BillsFile(year=bills.year, period="up-to-end"))
    data = study.load(get_shared_path("real_bills/homes.csv"), schema, frames={"bills": frame})
    # The weather must reach to the held-out bills too.
    return dataclasses.replace(
        data, datasets=(dataclasses.replace(data.datasets[0], weather=dataset.weather),)
    )


def predict_held_out_bills(peer, dataset, schema, is_fitted, is_held_out):
    from tests.bill_prediction import predict_bills

    bills = dataset.bills.select_bills(is_held_out)
    homes = np.unique(bills.home_index).tolist()
    jobs = list(iter_jobs(dataset, is_fitted & ~dataset.bills.is_vacant, homes))
    daily = {
        home: (job["first_day"], result["predicted"])
        for home, job, result in zip(homes, jobs, run_caltrack(peer, jobs), strict=True)
    }
    caltrack_values = [
        np.sum(daily[home][1][start - daily[home][0] : end - daily[home][0]])
        for home, start, end in zip(bills.home_index, bills.start, bills.end, strict=True)
    ]
    fit = fit_model_v(reload_with_bills(dataset, is_fitted, schema)).calibrations[dataset.fuel.name].fits["V"]
    model_values = predict_bills(fit, bills.home_index, bills.start, bills.end)
    return pd.DataFrame(
        {
            "home": bills.home_index,
            "billed": bills.amount,
            "Model V": model_values,
            "CalTRACK": np.clip(caltrack_values, 0, None),
        }
    )


def evaluate_predictions(homes, billed, predictions):
    """Return three error measures for each column of `predictions`, in percent.

    One outlying home can dominate any single measure.
    """
    errors = predictions.sub(billed, axis=0)
    assert errors.notna().all(axis=None)
    home_rmse = (errors**2).groupby(homes).mean() ** 0.5
    measures = {
        "median CV(RMSE)": home_rmse.div(billed.groupby(homes).mean(), axis=0).median(),
        "pooled CV(RMSE)": (errors**2).mean() ** 0.5 / billed.mean(),
        "absolute error": errors.abs().sum() / billed.sum(),
    }
    return 100 * pd.DataFrame(measures).T


def compare_held_out(peer):
    schema = read_specification(BENCHMARK_DIRECTORY / "real_bills.toml").layout
    data = study.load(
        get_shared_path("real_bills/homes.csv"), replace(schema, bills=BillsFile(path="bills.csv"))
    )
    for dataset in data.datasets:
        for design, folds in build_folds(dataset.bills).items():
            predictions = pd.concat(
                [predict_held_out_bills(peer, dataset, schema, *fold) for fold in folds], ignore_index=True
            )
            print(
                f"\n{dataset.fuel.name}, {design}: {len(predictions):,} bills of "
                f"{predictions.home.nunique()} homes"
            )
            table = evaluate_predictions(
                predictions.home, predictions.billed, predictions[["Model V", "CalTRACK"]]
            )
            print(table.round(2).to_string(), flush=True)


def load_resstock():
    """Return the data, and each home's true heating and cooling by fuel."""
    months = pd.read_csv(get_shared_path("resstock_monthly_14homes.csv"))
    year = months.drop(columns="state").groupby("bldg_id", sort=False).sum()
    heats = year["electricity.heating"] > 0
    pumps = year["electricity.heating_hp_bkup"] > 0
    equipment = {
        "Electricity": {
            "heating": heats & ~pumps,
            "heat_pump": pumps,
            "furnace_fan": ~heats & (year["electricity.heating_fans_pumps"] > 0),
            "cooling": year["electricity.cooling"] > 0,
            "water_heating": year["electricity.hot_water"] > 0,
            "dryers": year["electricity.clothes_dryer"] > 0,
            "refrigerators": year["electricity.refrigerator"] > 0,
            "lighting": year["electricity.lighting_interior"] > 0,
        },
        "Natural gas": {
            "heating": year["natural_gas.heating"] > 0,
            "water_heating": year["natural_gas.hot_water"] > 0,
            "cooking": year["natural_gas.range_oven"] > 0,
        },
    }
    homes = pd.DataFrame(
        {
            f"has {fuel} {kind}": is_owner.astype(int)
            for fuel, ownership in equipment.items()
            for kind, is_owner in ownership.items()
        }
    )
    homes = homes.assign(state=months.groupby("bldg_id").state.first(), station=homes.index).reset_index()
    fuels = [
        {
            "name": fuel,
            "end_uses": [
                {
                    "column": f"{fuel} {kind}",
                    "label": LABELS.get(kind, kind),
                    "typical": {"kind": kind, "owned": {"column": f"has {fuel} {kind}"}},
                }
                for kind in ownership
            ],
        }
        for fuel, ownership in equipment.items()
    ]
    schema = msgspec.convert(
        {"id": "bldg_id", "fuels": fuels, "questions": {"state": {"column": "state"}}}, DataSchema
    )
    dated = months.assign(year=2018, station=months.bldg_id)
    bills = dated.rename(columns={"electricity.total": "electricity", "natural_gas.total": "gas"})
    frames = {
        "bills": bills[["bldg_id", "year", "month", "electricity", "gas"]],
        "weather": dated[["station", "year", "month", "tavg_c"]],
    }
    truth = {
        ("Electricity", "heating"): year.filter(like="electricity.heating").sum(axis=1),
        ("Electricity", "cooling"): year.filter(like="electricity.cooling").sum(axis=1),
        ("Natural gas", "heating"): year["natural_gas.heating"],
    }
    return study.load(homes, schema, frames=frames), truth


LABELS = {
    "heating": "Space heating",
    "heat_pump": "Heat pump heating",
    "furnace_fan": "Furnace fans",
    "cooling": "Air conditioning",
    "water_heating": "Water heating",
}
END_USES_BY_LOAD = {"heating": ("heating", "heat_pump", "furnace_fan"), "cooling": ("cooling",)}


def compare_resstock(peer):
    data, truth = load_resstock()
    run = FittedRun(Project.from_run(data, fit_model_v(data)))
    datasets = {dataset.fuel.name: dataset for dataset in data.datasets}
    rows = []
    for (fuel, use), true in truth.items():
        dataset = datasets[fuel]
        homes = np.flatnonzero(dataset.annual_bills > 0)
        keys = [
            key
            for key, label in zip(dataset.fuel.keys, dataset.fuel.labels, strict=True)
            if label in map(LABELS.get, END_USES_BY_LOAD[use])
        ]
        caltrack_results = run_caltrack(peer, list(iter_jobs(dataset, dataset.bills.amount >= 0, homes)))
        values_by_method = {
            "Model V": run.table("homes", fuel=fuel)[keys].sum(axis=1).to_numpy()[homes],
            "CalTRACK": np.array([np.sum(result[f"{use}_load"]) for result in caltrack_results]),
        }
        true = true.to_numpy()[homes]
        for method, values in values_by_method.items():
            errors = 100 * (values - true) / true.sum()
            rows.append(
                (fuel, use, len(homes), method, true.sum(), values.sum(), errors.sum(), np.abs(errors).sum())
            )
    columns = [
        "fuel",
        "use",
        "homes",
        "method",
        "true kWh",
        "estimated kWh",
        "total's error %",
        "homes' error %",
    ]
    print(pd.DataFrame(rows, columns=columns).round(1).to_string(index=False))


def measure_caltrack(peer, sample_size=100, home_count=5686):
    simulation = simulate_daily(sample_size)
    (dataset,) = build_datasets(simulation.raw_table, resolve_schema(simulation.raw_table, simulation.schema))
    jobs = list(iter_jobs(dataset, ~dataset.bills.is_vacant, range(sample_size)))
    seconds_per_home = np.mean([result["seconds"] for result in run_caltrack(peer, jobs, ignore_cache=True)])
    print(
        f"CalTRACK: {seconds_per_home:.3f} s of CPU a home, over {sample_size} homes; "
        f"{seconds_per_home * home_count:,.0f} s for {home_count:,}."
    )


if __name__ == "__main__":
    parts = {"held-out": compare_held_out, "resstock": compare_resstock, "speed": measure_caltrack}
    for part in sys.argv[2:] or parts:
        parts[part](sys.argv[1])
