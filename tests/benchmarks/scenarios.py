"""The ready scenarios on RECS 2015, in the directory RECS_SHARED: their effects, and their time.

python -m tests.benchmarks.scenarios [--models IV]
"""

import argparse
import os
import time
from pathlib import Path

import msgspec
from threadpoolctl import threadpool_limits

import recs_desktop as recs
from recs_desktop.engineering.scenario_settings import load_ready_scenarios
from tests.benchmarks.measuring import print_table

DATA_PATH = Path(os.environ.get("RECS_SHARED", "../shared"), "data", "recs2015_public_v4.csv.gz")
FURNACE_EFFICIENCIES = (0.75, 0.9)
"""A range for the stock's mean, which converts the gas that is saved into delivered heat."""
IDENTITY = {"name": "No change", "add": {"winter_home": 0}, "multiply": {"floor_area": 1}}


def time_scenario(run, scenario):
    """Return the table of changes, and the wall and CPU seconds that it took."""
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    table = run.with_scenarios([scenario]).table("scenarios")
    return table, time.perf_counter() - start_time, time.process_time() - start_cpu_time


def format_total_change(run, scenario):
    row = run.with_scenarios([scenario]).table("scenario_impacts", measure="energy").iloc[0]
    return "{:+.1%} ({:+.1%} to {:+.1%})".format(*(row[["change", "lower_95", "upper_95"]] / row["baseline"]))


def compute_gas_per_electricity(run, table):
    """Return the gas that space heating saves for each unit of energy in the electricity that it adds."""
    changes = table[table["label"] == "Space heating"].set_index("fuel")["change"]
    fuels = {fuel.name: fuel for fuel in run.run.specification.layout.fuels}
    gas, electricity = (changes[name] * fuels[name].btu_per_unit for name in ("Natural gas", "Electricity"))
    return -gas / electricity


def measure_scenarios(models):
    run = recs.fit(DATA_PATH, models=models, chains=2, draws=200, sales="none")
    for fuel in run.fuels:
        run.table("national", fuel)
    scenarios = [*msgspec.to_builtins(load_ready_scenarios()), IDENTITY]
    results = [time_scenario(run, scenario) for scenario in scenarios]
    rows = [
        (
            scenario["name"],
            format_total_change(run, scenario),
            *(f"{value:.1f}" for value in seconds),
        )
        for scenario, (_, *seconds) in zip(scenarios, results, strict=True)
    ]
    print_table("Scenarios on RECS 2015", ["Scenario", "All fuels", "Seconds", "CPU seconds"], rows)
    ratio = compute_gas_per_electricity(run, results[0][0])
    low, high = (ratio * efficiency for efficiency in FURNACE_EFFICIENCIES)
    print(f"\n{scenarios[0]['name']}: the seasonal COP is from {low:.2f} to {high:.2f}.")
    largest = results[-1][0][["change", "se", "lower_95", "upper_95"]].abs().max(axis=None)
    print(f"{IDENTITY['name']}: the largest absolute change, error or bound is {largest}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="IV")
    with threadpool_limits(1, "blas"):
        measure_scenarios(parser.parse_args().models)
