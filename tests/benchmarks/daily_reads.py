"""Model V with simulated daily reads, beside the same reads summed to months.

    python -m tests.benchmarks.daily_reads accuracy [--seeds 4] [--homes 300]
    python -m tests.benchmarks.daily_reads speed [--homes 5000]

accuracy  Errors and coverage. In every other survey, heavy buildings lag the temperature by three days.
speed     CPU time from the loaded survey to the national and monthly tables, with the default sampling.

It fails if a threshold is not met.
"""

import argparse
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from recs_desktop.datasets.simulated.daily import COOLING, HEATING, simulate_daily
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.seasonal.reads.aggregation import sum_reads_by_month
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.reporting.results.methods import compute_method_allocation, compute_national_estimates
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.specification import Specification
from tests.benchmarks.measuring import report_thresholds
from tests.benchmarks.seasons_truth import FIRST_SEED, SCENARIOS, compute_coverage
from tests.studies import build_result_table, run_unchecked_study

THERMAL_END_USES = [HEATING, COOLING]
SHORT_SPECIFICATION = Specification(models=("V",), sampling=SamplingSettings(chains=4, draws=100, warmup=50))


def simulate_datasets(home_count, scenario="mixed", seed=FIRST_SEED, is_heavy=False):
    """Return the simulation, and its dataset by resolution."""
    simulation = simulate_daily(
        home_count, scenario, seed, missing_share=0.02, has_daily_reads=True, is_heavy=is_heavy
    )
    (daily,) = build_datasets(simulation.raw_table, resolve_schema(simulation.raw_table, simulation.schema))
    return simulation, {
        "monthly": replace(daily, bills=sum_reads_by_month(daily.bills)),
        "daily": replace(daily),
    }


def evaluate_dataset(simulation, dataset):
    context = TableContext(run_unchecked_study([dataset], SHORT_SPECIFICATION), dataset.fuel.name)
    truth = simulation.true_totals
    # The truth is the sample's own, so sampling error has no part in these intervals.
    estimates = compute_national_estimates(context, "V", "calibration").iloc[: len(truth)]
    errors = estimates["estimate"].to_numpy() - truth
    is_covered = compute_coverage(estimates, truth).to_numpy()
    home_values = compute_method_allocation(context, "V").home_values[np.arange(len(dataset.annual_bills))]
    home_errors = abs(home_values - simulation.true_uses)[:, THERMAL_END_USES]
    return {
        "error of the heating total": abs(errors[HEATING]) / truth[HEATING],
        "error of the cooling total": abs(errors[COOLING]) / truth[COOLING],
        "homes' error": home_errors.sum() / simulation.true_uses[:, THERMAL_END_USES].sum(),
        "misallocated": abs(errors).sum() / 2 / truth.sum(),
        "totals covered": is_covered[truth > 0].mean(),
        "heating and cooling covered": is_covered[THERMAL_END_USES].mean(),
    }


def compare_accuracy(options):
    rows = []
    for index in range(2 * options.seeds):
        is_heavy = bool(index % 2)
        scenario = SCENARIOS[index % len(SCENARIOS)]
        simulation, datasets = simulate_datasets(options.homes or 300, scenario, FIRST_SEED + index, is_heavy)
        for resolution, dataset in datasets.items():
            keys = {"buildings": "heavy" if is_heavy else "light", "resolution": resolution}
            rows.append(keys | evaluate_dataset(simulation, dataset))
    results = pd.DataFrame(rows).set_index(["buildings", "resolution"])
    print((100 * results.groupby(level=[0, 1]).mean().T).round(1).to_string())
    daily, monthly = (results.xs(resolution, level=1).mean() for resolution in ("daily", "monthly"))
    return {
        **{f"No more {name}": daily[name] <= monthly[name] for name in daily.index if "covered" not in name},
        **{f"88% of {name}": daily[name] >= 0.88 for name in daily.index if "covered" in name},
    }


def compare_speed(options):
    seconds = {}
    for resolution, dataset in simulate_datasets(options.homes or 5000)[1].items():
        start_time = time.process_time()
        run = run_unchecked_study([dataset], Specification(models=("V",)))
        fit_seconds = time.process_time() - start_time
        for key in ("national", "monthly"):
            build_result_table(run, key)
        seconds[resolution] = time.process_time() - start_time
        print(
            f"{resolution}: {fit_seconds:.1f} s to fit, {seconds[resolution]:.1f} s with the tables",
            flush=True,
        )
    return {"At most twice the time of monthly bills": seconds["daily"] <= 2 * seconds["monthly"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    comparisons = {"accuracy": compare_accuracy, "speed": compare_speed}
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("--seeds", type=int, default=4, help="for each type of building")
    parser.add_argument("--homes", type=int)
    options = parser.parse_args()
    return report_thresholds(comparisons[options.comparison](options))


if __name__ == "__main__":
    sys.exit(main())
