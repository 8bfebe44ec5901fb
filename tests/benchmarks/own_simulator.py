"""The emulator and its calibration, on ResStock's simulated homes in the directory RECS_SHARED.

python -m tests.benchmarks.own_simulator {accuracy,thermostat} [--homes N] [--discrepancy SCALE]
"""

import argparse
import os
import tempfile
from pathlib import Path

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from recs_desktop import study
from recs_desktop.emulation.gaussian_process import measure_errors, predict_linearly
from recs_desktop.emulation.homes import read_emulated_homes
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.assumption_calibration.model import DISCREPANCY_SCALE
from recs_desktop.project.template import parse_specification
from recs_desktop.schema.data_schema import Filter
from tests.benchmarks.measuring import print_table
from tests.resstock_survey import RUN_COUNT, build_layout, read_homes
from tests.studies import build_result_table

DATA_DIRECTORY = Path(os.environ.get("RECS_SHARED", "../shared"), "data")
HIDDEN_INPUT = "cooling_setpoint"
SURVEY_COUNT = 10


def measure_accuracy(homes, runs_path, _):
    schema = parse_specification({"layout": build_layout(runs_path)}, "benchmark").layout
    emulated = read_emulated_homes(study.load(homes, schema).datasets[0].raw_table, schema.simulator)
    runs = emulated.runs
    rows = []
    for output in ("electric_heating", "gas_heating", "cooling"):
        predictions = (
            runs.get_emulator(output).emulator.predict_outputs(emulated.values),
            predict_linearly(runs.inputs, runs.values, runs.read_outputs(output), emulated.values),
        )
        errors = [measure_errors(homes[output].to_numpy(), values) for values in predictions]
        rows.append(
            (
                output,
                *(f"{entry.r_squared:.2f}" for entry in errors),
                *(f"{entry.absolute_error:.0%}" for entry in errors),
            )
        )
    headings = ["Output", "R²", "R², linear", "Mean absolute error", "Mean absolute error, linear"]
    print_table(f"{RUN_COUNT:,} runs, and {len(homes):,} other homes", headings, rows)


def assign_surveys(homes, home_count):
    """Return disjoint surveys, in each of which all homes have one setpoint. Each setpoint is used in turn.

    The lowest and the highest are left out: they are the bounds of the prior, which no interval includes.
    """
    homes = homes[
        homes[HIDDEN_INPUT].between(homes[HIDDEN_INPUT].min(), homes[HIDDEN_INPUT].max(), "neither")
    ]
    survey_indices = homes.groupby(HIDDEN_INPUT).cumcount() // home_count
    homes = homes.assign(survey=survey_indices.astype(str) + "/" + homes[HIDDEN_INPUT])
    sizes = homes["survey"].value_counts()
    names = sorted(sizes.index[sizes == home_count])[:SURVEY_COUNT]
    return homes[homes["survey"].isin(names)]


def measure_thermostat(homes, runs_path, arguments):
    homes = assign_surveys(homes, arguments.homes)
    settings = {
        "layout": build_layout(runs_path, ["Electricity"], [HIDDEN_INPUT]),
        "priors": {"Electricity": {"shared": {DISCREPANCY_SCALE.key: arguments.discrepancy}}},
    }
    specification = parse_specification(settings, "benchmark")
    loaded = study.load(homes.drop(columns=HIDDEN_INPUT), specification.layout)
    rows = []
    for name, setpoint in homes.groupby("survey")[HIDDEN_INPUT].first().items():
        schema = replace(loaded.layout, filters=(Filter("survey", "is", (name,)),))
        datasets = study.build_loaded_survey(loaded.source, schema).datasets
        sampling = SamplingSettings(chains=2, draws=400)
        run = study.run_study(
            datasets, replace(specification, models=("VI",), layout=schema, sampling=sampling)
        )
        row = build_result_table(run, "calibrated_assumptions").data.iloc[0]
        expected = float(setpoint.removesuffix("F"))
        numbers = row[["default", "prior_sd", "mean", "sd", "lower_95", "upper_95"]]
        is_covered = row["lower_95"] <= expected <= row["upper_95"]
        rows.append((expected, *(f"{number:.1f}" for number in numbers), is_covered))
    covered_count = sum(row[-1] for row in rows)
    print_table(
        f"The 95% interval of {HIDDEN_INPUT} holds the truth in {covered_count} of {len(rows)} surveys",
        ["Truth", "Prior", "Prior sd", "Mean", "Sd", "From", "To", "Covered"],
        rows,
    )


MEASUREMENTS = {"accuracy": measure_accuracy, "thermostat": measure_thermostat}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("--homes", type=int, default=300, help="the homes in a survey")
    parser.add_argument("--discrepancy", type=float, default=DISCREPANCY_SCALE.default)
    options = parser.parse_args()
    all_homes = read_homes(DATA_DIRECTORY)
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1, "blas"):
        all_homes[:RUN_COUNT].to_csv(path := Path(directory, "runs.csv"), index=False)
        MEASUREMENTS[options.measurement](all_homes[RUN_COUNT:], path, options)
