"""How close Model V comes to the truth of homes simulated day by day.

    python -m tests.benchmarks.seasons_truth [--seeds 3] [--homes 2000] [--first-seed 1001]

It prints the figures of docs/model-v.md, and fails if a threshold is not met. Reads are staggered and 5% of
bills missing. Every other survey has two years, in which a quarter of the homes save 10%.
"""

import argparse
import sys

import numpy as np
import pandas as pd

from recs_desktop.datasets.simulated.daily import COOLING, HEATING, simulate_daily
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.estimation.seasonal.periods import compute_monthly_totals
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table
from recs_desktop.reporting.results.methods import BILL_BY_BILL, compute_national_estimates
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.specification import Specification
from tests.benchmarks.measuring import report_thresholds
from tests.studies import run_unchecked_study

# Model V's form and priors were chosen on seeds below 1,000.
FIRST_SEED = 1001
SCENARIOS = ("usage", "mixed", "reporting")
METHODS = ("prorated", "IV", BILL_BY_BILL, "V")
SHORT_SPECIFICATION = Specification(models=("IV", "V"), sampling=SamplingSettings(chains=4, draws=100))


def compute_coverage(intervals, truth):
    return ((intervals["lower_95"] <= truth) & (truth <= intervals["upper_95"])).astype(float)


def evaluate_survey(scenario, seed, home_count):
    two_years = {"year_count": 2, "mean_saving": 0.1, "treated_share": 0.25} if seed % 2 else {}
    simulation = simulate_daily(home_count, scenario, seed, **two_years)
    dataset = build_datasets(simulation.raw_table, resolve_schema(simulation.raw_table, simulation.schema))[0]
    context = TableContext(run_unchecked_study([dataset], SHORT_SPECIFICATION), dataset.fuel.name)
    truth = simulation.true_totals
    row = {"scenario": scenario, "seed": seed}
    present = truth > 0
    for method in METHODS:
        # The truth is the sample's own, so sampling error has no part in these intervals.
        estimates = compute_national_estimates(context, method, "calibration").iloc[: len(truth)]
        errors = estimates["estimate"].to_numpy() - truth
        row[f"misallocated, {method}"] = np.abs(errors).sum() / 2 / truth.sum()
        row[f"heating, {method}"], row[f"cooling, {method}"] = (
            errors[[HEATING, COOLING]] / truth[[HEATING, COOLING]]
        )
    is_covered = compute_coverage(estimates, truth).to_numpy()
    row["totals covered"] = is_covered[present].mean()
    row["totals covered, by energy"] = np.average(is_covered, weights=truth)

    draws = (
        compute_monthly_totals(context.fits["V"], "minvar").draws[:, present].reshape(-1, 12 * present.sum())
    )
    months = simulation.true_monthly_totals.T[present].ravel()
    is_covered = compute_coverage(summarize_draws(draws, np.zeros(len(months)), "calibration", False), months)
    row["months covered"] = is_covered.mean()
    row["months covered, by energy"] = np.average(is_covered, weights=months)
    published = get_rated_table(TABLE_REGISTRY["monthly"], context).data.iloc[
        : simulation.true_monthly_totals.size
    ]
    row["months covered, with sampling"] = compute_coverage(
        published, simulation.true_monthly_totals.T.ravel()
    )[present.repeat(12)].mean()
    if two_years:
        saving = get_rated_table(TABLE_REGISTRY["savings"], context).data.iloc[0]
        row["saving's error"] = saving["share"] - simulation.true_saving
        row["savings covered"] = float(
            saving["share_lower_95"] <= simulation.true_saving <= saving["share_upper_95"]
        )
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--homes", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--scenarios", nargs="+", default=SCENARIOS)
    options = parser.parse_args()
    cases = [scenario for scenario in options.scenarios for _ in range(options.seeds)]
    rows = pd.DataFrame(
        evaluate_survey(case, seed, options.homes) for seed, case in enumerate(cases, options.first_seed)
    )
    errors = rows.filter(regex="^(heating|cooling|saving's)").columns
    sizes = rows.assign(**rows[errors].abs()).drop(columns="seed")
    table = sizes.groupby("scenario", sort=False).mean().T.assign(all=sizes.mean(numeric_only=True))
    print((100 * table).round(1).to_string(), "\n\nModel V's errors, survey by survey, in %:")
    print((100 * rows.set_index(["scenario", "seed"]).filter(regex="ing, V|error")).round(1).to_string())
    mean = table["all"]
    thresholds = {
        "Heating and cooling within 5%": max(mean["heating, V"], mean["cooling, V"]) <= 0.05,
        "At most 0.7 times Model IV's misallocation": mean["misallocated, V"]
        <= 0.7 * mean["misallocated, IV"],
        "Less than EIA's method": mean["misallocated, V"] < mean[f"misallocated, {BILL_BY_BILL}"],
        **{
            f"88% of {quantity} covered": mean[f"{quantity} covered"] >= 0.88
            for quantity in ("totals", "months", "savings")
        },
    }
    return report_thresholds(thresholds)


if __name__ == "__main__":
    sys.exit(main())
