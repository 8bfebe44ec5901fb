"""Each model on real data, in our engines and in general samplers. Each sampler runs in its own process.

python -m tests.benchmarks.samplers [MODEL...]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from recs_desktop import api, study
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import MODELS
from tests.benchmarks.measuring import measure_process, print_table
from tests.benchmarks.model_iv_pymc import build_pymc_model
from tests.benchmarks.speed_real_files import DATA_DIRECTORY, SURVEYS

BENCHMARK_DIRECTORY = Path(__file__).parent
SAMPLER_LABELS = {
    "home_by_home": "Appendix B's program (3 chains, as the paper ran it)",
    "vectorised": "Plain vectorised Stan",
    "nutpie": "PyMC with nutpie",
    "stan": "RECS Desktop, Stan engine",
    "builtin": "RECS Desktop, built-in engine",
}
RUN_COUNTS = {
    "II": {"builtin": 5, "stan": 5, "nutpie": 5},
    "III": {"builtin": 5, "stan": 5, "nutpie": 5},
    "IV": {"builtin": 5, "stan": 1, "nutpie": 1},
    "V": {"builtin": 5, "stan": 1},
}
"""By model and sampler."""
PLAIN_STAN_RUN_COUNTS = {"home_by_home": 1, "vectorised": 3}
"""Of Model II, if the argument is `plain`."""
PRODUCT_ENGINES = ("stan", "builtin")


def build_peer_data(model):
    homes = model.home_indices
    dataset = model.dataset
    return {
        "homes": len(homes),
        "end_uses": dataset.estimates.shape[1],
        "cells": len(model.fitted_cells),
        "cell": model.cell_by_home[homes] + 1,
        "x": dataset.estimates[homes],
        "y": dataset.annual_bills[homes],
        "beta_sd": model.beta_sd,
        "s": model.sigma_prior[0],
    }


def iter_product_runs(engine, model, seeds):
    for seed in seeds:
        fit = fit_model(model, SamplingSettings(engine, seed=seed))
        yield fit.seconds, fit.draws_by_parameter


def build_linear_pymc_model(model):
    """Model II, or Model III, with one term for each home."""
    import pymc as pm

    data = build_peer_data(model)
    cells = data["cell"] - 1
    with pm.Model() as pymc_model:
        beta = pm.TruncatedNormal("beta", 1, data["beta_sd"], lower=0, shape=data["end_uses"])
        sigma = pm.TruncatedNormal("sigma", data["s"], data["s"], lower=0)
        mean = pm.math.dot(data["x"], beta)
        if model.name == "III":
            mean += pm.Normal("alpha", *model.alpha_prior)[cells]
        pm.Normal("y", mean, sigma[cells], observed=data["y"])
    return pymc_model


def iter_nutpie_runs(model, seeds):
    """The times leave out the compilation."""
    import nutpie

    pymc_model = (build_pymc_model if model.name == "IV" else build_linear_pymc_model)(model)
    compiled = nutpie.compile_pymc_model(pymc_model)
    for seed in seeds:
        started = time.perf_counter()
        posterior = nutpie.sample(compiled, draws=1000, chains=4, seed=seed, progress_bar=False).posterior
        seconds = time.perf_counter() - started
        draws = [posterior[group.name] for group in model.parameter_groups]
        yield seconds, np.moveaxis(np.concatenate(draws, axis=-1), -1, 0)


def iter_stan_runs(executable, data, seeds, chain_count):
    from cmdstanpy import write_stan_json

    parameter_count = data["end_uses"] + data["cells"]

    def run_chain(directory, seed, number):
        output = directory / f"{number}.csv"
        inputs = ["data", f"file={directory / 'data.json'}", f"init={directory / 'start.json'}"]
        arguments = ["sample", f"id={number}", "random", f"seed={seed}", *inputs, "output", f"file={output}"]
        subprocess.run([executable, *arguments], check=True, capture_output=True)
        with output.open() as lines:
            rows = [
                line.split(",", 7 + parameter_count)[7 : 7 + parameter_count]
                for line in lines
                if not line.startswith("#")
            ]
        return np.array(rows[1:], dtype=float)

    for seed in seeds:
        with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor(chain_count) as pool:
            started = time.perf_counter()
            directory = Path(temporary_directory)
            write_stan_json(str(directory / "data.json"), data)
            write_stan_json(
                str(directory / "start.json"), {"beta": np.ones(data["end_uses"]), "sigma": data["s"]}
            )
            draws = list(
                pool.map(
                    run_chain, [directory] * chain_count, [seed] * chain_count, range(1, chain_count + 1)
                )
            )
            yield time.perf_counter() - started, np.moveaxis(draws, -1, 0)


def build_model(name):
    """Model IV leaves out the monthly sales, which its PyMC version lacks."""
    if name != "V":
        return MODELS[name](replace(study.load(SURVEYS["RECS 2015"]).datasets[0], sales=None), Priors())
    proposal = api.propose(DATA_DIRECTORY / "real_bills")
    return MODELS[name](study.load(proposal.data, proposal.spec.layout).datasets[1], Priors())


def run_sampler(model_name, name, directory):
    from arviz_stats.base import array_stats

    model = build_model(model_name)
    seeds = range(1, (RUN_COUNTS[model_name] | PLAIN_STAN_RUN_COUNTS)[name] + 1)
    if name in PRODUCT_ENGINES:
        runs = iter_product_runs(name, model, seeds)
    elif name == "nutpie":
        runs = iter_nutpie_runs(model, seeds)
    else:
        chain_count = 3 if name == "home_by_home" else 4
        runs = iter_stan_runs(Path(directory, name), build_peer_data(model), seeds, chain_count)
    return [
        {
            "seconds": seconds,
            "ess": array_stats.ess(draws).min(),
            "converged": bool(array_stats.rhat(draws).max() < 1.01),
            "mean": draws.mean(axis=(1, 2)).tolist(),
            "sd": draws.std(axis=(1, 2)).tolist(),
        }
        for seconds, draws in runs
    ]


def compile_peers(names, directory):
    """With the compiler and the flags that build our own programs."""
    sys.path.insert(0, str(BENCHMARK_DIRECTORY.parents[1] / "packaging"))
    import build_stan
    import toolchain

    tools = toolchain.find_installed_toolchain() or toolchain.fetch_toolchain(
        build_stan.get_cache_directory()
    )
    tools.copy_libraries(directory)
    for name in names:
        tools.compile_program(Path(shutil.copy(BENCHMARK_DIRECTORY / f"{name}.stan", directory)))


def compare_samplers(directory, cases=tuple(RUN_COUNTS)):
    """Each of `cases` is a model's name, or `plain` for Model II in the plain Stan programs."""
    if not find_spec("nutpie"):
        raise SystemExit('The peers are an extra: pip install -e ".[test,package,peers]"')
    for case in cases:
        if case == "plain":
            compile_peers(PLAIN_STAN_RUN_COUNTS, directory)
            print_comparison("II", ["builtin", *PLAIN_STAN_RUN_COUNTS], directory)
        else:
            print_comparison(case, RUN_COUNTS[case], directory)


def print_comparison(model_name, samplers, directory):
    measured = {
        name: measure_process(__spec__.name, "--child", model_name, name, directory) for name in samplers
    }
    converged = {
        name: [run for run in measurement.report if run["converged"]]
        for name, measurement in measured.items()
    }
    # If no run of a sampler converged, all of its runs are counted.
    counted = {name: runs or measured[name].report for name, runs in converged.items()}
    rates = {name: np.median([run["ess"] / run["seconds"] for run in runs]) for name, runs in counted.items()}
    reference = counted["builtin"][0]
    rows = []
    disagreements = []
    for name, runs in counted.items():
        max_difference = max(
            np.max(np.abs(np.subtract(run["mean"], reference["mean"])) / reference["sd"]) for run in runs
        )
        if max_difference > 0.15:
            disagreements.append(f"{name} disagrees with the built-in engine by {max_difference:.2f} sd.")
        rows.append(
            [
                SAMPLER_LABELS[name],
                f"{len(converged[name])} of {len(measured[name].report)}",
                f"{np.median([run['seconds'] for run in runs]):.2f}",
                f"{min(run['ess'] for run in runs):,.0f}",
                f"{rates[name]:,.0f}",
                f"{rates['builtin'] / rates[name]:.1f}",
                f"{measured[name].peak_mb:,.0f}",
                f"{max_difference:.2f}",
            ]
        )
    headings = [
        "Sampler",
        "Converged",
        "Seconds",
        "Minimum ESS",
        "ESS per second",
        "Built-in over this",
        "Peak MB",
        "Difference, sd",
    ]
    print_table(f"Samplers of Model {model_name}, on {os.cpu_count()} cores", headings, rows)
    if disagreements:
        raise SystemExit("\n".join(disagreements))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(run_sampler(*sys.argv[2:])))
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            compare_samplers(Path(temporary_directory), sys.argv[1:] or RUN_COUNTS)
