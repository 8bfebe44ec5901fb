"""Evaluates the Stan programs of Models IV and V at the built-in sampler's unconstrained points."""

import subprocess

import pandas as pd
from cmdstanpy import write_stan_json

from recs_desktop.inference.stan.programs import convert_to_arrays, find_executable
from tests.processes import TIMEOUT_SECONDS

# One iteration of the optimizer writes the initial point's log density and parameters as its first row.
ARGUMENTS = (
    "optimize jacobian=1 iter=1 save_iterations=1 init=point.json data file=data.json "
    "output file=out.csv sig_figs=17"
)


def evaluate_stan_density(program, model, points, directory):
    """Return a row for each point, with its log density and the model's parameters."""
    write_stan_json(str(directory / "data.json"), convert_to_arrays(model.build_stan_input().data))
    columns = model.build_target().transform.columns
    end_use_count = len(model.dataset.fuel.keys)
    command = [find_executable(program), *ARGUMENTS.split()]
    rows = []
    for point in points:
        values = {name: point[index] for name, index in columns.items()}
        cvs = values.pop("cvs")
        values |= {
            "spread": cvs[:end_use_count],
            "base_spread": cvs[end_use_count:-1],
            "total_spread": cvs[-1],
        }
        write_stan_json(str(directory / "point.json"), {f"{name}_raw": values[name] for name in values})
        subprocess.run(command, timeout=TIMEOUT_SECONDS, cwd=directory, check=True, capture_output=True)
        rows.append(pd.read_csv(directory / "out.csv", comment="#").iloc[0])
    return pd.DataFrame(rows)
