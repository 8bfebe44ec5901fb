"""How close each method comes to a known truth, and how Model IV does on real bills.

    python -m tests.benchmarks.truth [--seeds 10] [--results FILE] [PART...]

It prints the tables of docs/accuracy.md, and fails if a threshold is not met.
"""

import argparse
import json
import os
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from recs_desktop import study
from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.diagnostics.comparison.kfold import cross_validate
from recs_desktop.estimation.allocation import compute_allocation, compute_baseline_allocation
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.inference.convergence import check_convergence
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.priors import PRESETS, Priors
from recs_desktop.models.registry import MODELS
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from tests.benchmarks.truth_misfits import MISFITS
from tests.benchmarks.truth_scenarios import (
    get_numbered_columns,
    sample_population,
    simulate_correlated,
    simulate_from_published,
)

DATA_DIRECTORY = Path(os.environ.get("RECS_SHARED", Path(__file__).parents[3] / "shared")) / "data"
# Model IV's form and priors were chosen on seeds below 20,000.
FIRST_SEED = 20_001
SHORT_SAMPLING = SamplingSettings(chains=2, draws=250)

SIMULATED = ("usage", "mixed", "reporting")
SCENARIOS = {
    **{name: partial(simulate_survey, scenario=name, replicate_count=0) for name in SIMULATED},
    "correlated": simulate_correlated,
    "real 2015": partial(simulate_from_published, DATA_DIRECTORY / "recs2015_mountain.csv.gz"),
    "real 2009": partial(simulate_from_published, DATA_DIRECTORY / "recs2009_public.csv.gz"),
    **MISFITS,
}
METERED_SCENARIOS = ("mixed", "habits", "real 2015", "real 2009")
METERED_HOMES = 30
PUBLIC = {
    f"{year} {fuel}": (name, position)
    for year, name in (("2015", "recs2015_mountain"), ("2009", "recs2009_public"))
    for position, fuel in enumerate(("electricity", "gas"))
}


def build_unvalidated_dataset(raw_table):
    """Skip validation, as if the user had confirmed every suspected error, so that the models see all
    outliers.
    """
    with patch("recs_desktop.preprocessing.building.raise_on_suspected_errors"):
        return build_datasets(raw_table, propose_schema(raw_table))[0]


@cache
def load_public_datasets(name):
    """With the built-in engineering estimates, as a user gets them."""
    return study.load(DATA_DIRECTORY / f"{name}.csv.gz").datasets


def load_public_dataset(case):
    name, position = PUBLIC[case]
    return load_public_datasets(name)[position]


def fit_named_model(name, dataset, settings=SHORT_SAMPLING):
    return fit_model(MODELS[name](dataset, Priors()), settings)


def allocate_by_default_rule(fit):
    return compute_allocation(fit, fit.model.default_rule)


def compute_baselines(dataset):
    return {
        "Prorated": compute_baseline_allocation(dataset, Priors(), "ratio"),
        "Minimum variance": compute_baseline_allocation(dataset, Priors(), "minvar"),
    }


def compute_misallocation(totals, truth):
    return 50 * np.abs(totals - truth).sum() / truth.sum()


def compute_interval_score(lower, upper, truth):
    """Each 95% interval's width, plus 40 times any distance by which it misses, as a % of all energy."""
    missed = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return 100 * (upper - lower + 2 / 0.05 * missed).sum() / truth.sum()


def evaluate_allocation(dataset, allocation, truth, error_source):
    summary = summarize_draws(
        allocation.draws[:, 0], dataset.design.compute_total_variance(allocation.home_values), error_source
    )
    is_covered = ((summary["lower_95"] <= truth) & (truth <= summary["upper_95"]))[truth > 0]
    has_intervals = len(allocation.draws) > 1
    return {
        "misallocated": compute_misallocation(summary["estimate"], truth),
        "coverage": 100 * is_covered.mean() if has_intervals else np.nan,
        "interval score": compute_interval_score(summary["lower_95"], summary["upper_95"], truth)
        if has_intervals
        else np.nan,
    }


def evaluate_against_truth(scenario, seed):
    """The truth is the sample's own weighted total, so the intervals get no help from sampling error."""
    raw_table = SCENARIOS[scenario](seed=seed)
    dataset = build_unvalidated_dataset(raw_table)
    truth = dataset.design.compute_total(get_numbered_columns(raw_table, "true_x"))
    fits = {name: fit_named_model(name, dataset) for name in ("I", "II", "III", "IV")}
    wide = MODELS["II"](dataset, PRESETS["Wide unknown: Normal(5, 5)"](dataset.fuel))
    allocations = {
        **compute_baselines(dataset),
        "II, wide unknown": allocate_by_default_rule(fit_model(wide, SHORT_SAMPLING)),
        "II, residual to unknown": compute_allocation(fits["II"], "residual"),
        **{name: allocate_by_default_rule(fit) for name, fit in fits.items()},
    }
    for method, allocation in allocations.items():
        yield {"method": method, **evaluate_allocation(dataset, allocation, truth, "calibration")}


def evaluate_against_population(scenario, seed):
    """Two samples are drawn from each population."""
    raw_table, truth = sample_population(scenario, 10_000 + (seed - 1) // 2, seed)
    dataset = build_unvalidated_dataset(raw_table)
    for name in ("II", "IV"):
        yield {
            "method": name,
            **evaluate_allocation(
                dataset, allocate_by_default_rule(fit_named_model(name, dataset)), truth, "both"
            ),
        }


def evaluate_meters(scenario, seed):
    """The error of the totals in the homes that are not metered, over all but the residual end use."""
    raw_table = SCENARIOS[scenario](seed=seed)
    truth = get_numbered_columns(raw_table, "true_x")[:, :-1]
    rng = np.random.default_rng(seed)
    is_metered = rng.permutation(len(truth)) < METERED_HOMES
    readings = np.where(is_metered[:, None], truth * rng.lognormal(0, 0.02, truth.shape), np.nan)
    frame = raw_table.frame.join(
        pd.DataFrame(readings, raw_table.frame.index).rename(columns=lambda k: f"metered_x{k + 1}")
    )
    for method, table in (("Without meters", raw_table), ("With meters", replace(raw_table, frame=frame))):
        dataset = build_unvalidated_dataset(table)
        weights = dataset.design.weights * ~is_metered
        homes = allocate_by_default_rule(fit_named_model("IV", dataset)).home_values[:]
        yield {"method": method, "error": 2 * compute_misallocation(weights @ homes[:, :-1], weights @ truth)}


def evaluate_held_out(case, seed):
    scores = {
        name: cross_validate(fit_named_model(name, load_public_dataset(case)))[0] for name in ("II", "IV")
    }
    gains = scores["IV"] - scores["II"]
    yield {"method": "II", "gain": gains.sum(), "se": gains.std(ddof=1) * np.sqrt(len(gains))}


def evaluate_default_settings(case, seed):
    """The distance from EIA leaves out the residual end use, which EIA defines otherwise."""
    dataset = load_public_dataset(case)
    fits = {model: fit_named_model(model, dataset, SamplingSettings()) for model in ("II", "IV")}
    status = check_convergence(fits["IV"])
    yield {"converged": status.converged, "verdict": status.message}
    estimates = [
        candidate for candidate in dataset.officials if dataset.fuel.unknown_index not in candidate.end_uses
    ]
    official = np.array([dataset.design.weights @ estimate.values for estimate in estimates])
    billed = np.nansum(dataset.design.weights * dataset.annual_bills)
    allocations = compute_baselines(dataset) | {
        model: allocate_by_default_rule(fit) for model, fit in fits.items()
    }
    for method, allocation in allocations.items():
        totals = allocation.sum_groups([estimate.end_uses for estimate in estimates]).draws.mean(axis=(0, 1))
        shares = 100 * allocation.draws.mean(axis=(0, 1)) / billed
        yield {
            "method": method,
            "distance": 2 * compute_misallocation(totals, official),
            "heating": shares[0],
            "unknown": shares[dataset.fuel.unknown_index],
        }
    yield {"method": "EIA", "heating": 100 * official[0] / billed}


PARTS = {
    "truth": (evaluate_against_truth, SCENARIOS),
    "default": (evaluate_default_settings, PUBLIC),
    "held-out": (evaluate_held_out, PUBLIC),
    "meters": (evaluate_meters, METERED_SCENARIOS),
    "population": (evaluate_against_population, SIMULATED),
}


def run_part(part, seed_count, results_path):
    """Rows already in `results` are kept, so an interrupted run goes on where it stopped."""
    compute, cases = PARTS[part]
    saved = (
        list(map(json.loads, results_path.read_text().splitlines()))
        if results_path and results_path.exists()
        else []
    )
    rows = []
    for repeat in range(seed_count if part in ("truth", "population", "meters") else 1):
        for position, case in enumerate(cases):
            key = {"part": part, "case": case, "seed": FIRST_SEED + 1000 * position + repeat}
            case_rows = [row for row in saved if key.items() <= row.items()]
            if not case_rows:
                print(*key.values(), file=sys.stderr)
                case_rows = [key | row for row in compute(case, key["seed"])]
                if results_path:
                    with results_path.open("a") as file:
                        file.writelines(json.dumps(row) + "\n" for row in case_rows)
            rows += case_rows
    return pd.DataFrame(rows)


def print_pivot_table(rows, value, title):
    table = rows.pivot_table(value, "method", "case", sort=False)
    for name, cases in (("first three", SIMULATED), ("misfits", MISFITS)):
        if set(cases) <= set(table):
            table[name] = table[list(cases)].mean(axis=1)
    print(f"\n{title}\n{table.round(1).to_string()}")
    return table


def check_misallocation(errors):
    model_iv_errors = errors.loc["IV"]
    ratio = model_iv_errors["misfits"] / errors.loc[["Prorated", "II"], "misfits"].min()
    yield (
        f"On the misfits IV misallocates {ratio:.2f} times the better baseline (at most 0.65)",
        ratio <= 0.65,
    )
    for case in MISFITS:
        ratio = model_iv_errors[case] / errors.loc["Prorated", case]
        yield f"{case}: IV misallocates {ratio:.2f} times what prorating does (at most 1)", ratio <= 1


def check_thresholds(part, rows):
    """Print a part's tables, and yield a description of each threshold with whether it is met."""
    if part == "truth":
        yield from check_misallocation(print_pivot_table(rows, "misallocated", "Misallocated energy, %"))
    if part in ("truth", "population"):
        print_pivot_table(rows, "interval score", "Interval score, % of all energy")
        coverage = print_pivot_table(rows, "coverage", f"95% intervals that cover the {part} total, %").loc[
            "IV"
        ]
        for case in rows["case"].unique():
            yield f"{case}: IV's intervals cover {coverage[case]:.1f}% (at least 88)", coverage[case] >= 88
    if part == "meters":
        errors = print_pivot_table(
            rows, "error", "Summed error of the metered end uses' totals in other homes, %"
        )
        for case, ratio in (errors.loc["With meters"] / errors.loc["Without meters"]).items():
            yield f"{case}: meters leave {ratio:.2f} of the error (at most 0.5)", ratio <= 0.5
    if part == "held-out":
        for row in rows.itertuples():
            text = (
                f"{row.case}: IV's held-out log score beats {row.method} by {row.gain:,.0f} (SE {row.se:.0f})"
            )
            yield text, row.gain > 0
    if part == "default":
        print_pivot_table(rows, "distance", "Summed absolute distance from EIA's figures, % of their sum")
        heating = print_pivot_table(rows, "heating", "Space heating, % of the fuel").loc["IV", "2009 gas"]
        residual_share = print_pivot_table(rows, "unknown", "The residual end use, % of the fuel").loc["IV"]
        yield f"2009 gas: heating is {heating:.1f}% (56 to 72)", 56 <= heating <= 72
        for case, max_share in (("2009 electricity", 15), ("2009 gas", 13)):
            yield (
                f"{case}: the residual is {residual_share[case]:.1f}% (at most {max_share})",
                residual_share[case] <= max_share,
            )
        for row in rows.dropna(subset="verdict").itertuples():
            yield f"{row.case}: {row.verdict}", row.converged


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--results", type=Path, help="a file of JSON lines to save to and resume from")
    options = parser.parse_args()
    if unknown_parts := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part called {unknown_parts.pop()}")
    missed = 0
    for part in options.parts or PARTS:
        for text, met in check_thresholds(part, run_part(part, options.seeds, options.results)):
            print("met:   " if met else "MISSED:", text, flush=True)
            missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
