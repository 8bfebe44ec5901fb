"""Counts false stops on subsamples of real surveys and, with --fit, Model IV's failures to converge.

python -m tests.benchmarks.real_subsamples FILE...
"""

import argparse
import dataclasses
from pathlib import Path

import numpy as np

from recs_desktop.core.errors import UserError
from recs_desktop.inference.convergence import check_convergence
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.io.reading import read_raw_table
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.priors import Priors
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema


def draw_subsample(source, seed):
    """Return 100 to 600 random homes of `source`."""
    rng = np.random.default_rng(seed)
    indices = rng.choice(len(source.frame), min(rng.integers(100, 601), len(source.frame)), replace=False)
    return dataclasses.replace(source, frame=source.frame.iloc[np.sort(indices)])


def find_false_stops(source, seeds):
    """Load and validate a subsample for each seed, and return the message of each that stops."""
    messages = []
    for seed in seeds:
        subsample = draw_subsample(source, seed)
        try:
            build_datasets(subsample, propose_schema(subsample))
        except UserError as error:
            messages.append(f"Seed {seed}, {len(subsample.frame)} homes: {str(error).splitlines()[0]}")
    return messages


def iter_fit_results(source, seeds):
    """Yield a label, the seconds and the convergence of Model IV for each fuel of each subsample."""
    for seed in seeds:
        subsample = draw_subsample(source, seed)
        for dataset in build_datasets(subsample, propose_schema(subsample)):
            fit = fit_model(ModelIV(dataset, Priors()), SamplingSettings(seed=seed))
            label = f"Seed {seed}, {dataset.fuel.name}, {len(dataset.fitted_homes)} homes"
            yield label, fit.seconds, check_convergence(fit).converged


def print_fit_results(results):
    for label, seconds, converged in sorted(results, key=lambda result: (result[2], -result[1]))[:5]:
        print(f"{label}: {seconds:.1f} s{'' if converged else ', not converged'}")
    _, all_seconds, all_converged = zip(*results, strict=True)
    print(f"{sum(all_converged)} of {len(results)} fits converged. Median: {np.median(all_seconds):.1f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    for path in arguments.files:
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
        stops = find_false_stops(read_raw_table(path), seeds)
        print(*stops, f"{path.name}: {len(stops)} of {len(seeds)} subsamples stopped.", sep="\n")
        if arguments.fit:
            print_fit_results(list(iter_fit_results(read_raw_table(path), seeds)))
