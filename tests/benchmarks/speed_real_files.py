"""The parts of `speed` that use the real files in the directory RECS_SHARED."""

import json
import os
import statistics
import sys
import time
from pathlib import Path

from tests.benchmarks.measuring import measure_process, print_table
from tests.benchmarks.seasons_speed import write_files

DATA_DIRECTORY = Path(os.environ.get("RECS_SHARED", "../shared"), "data").absolute()
SURVEYS = {
    "RECS 2009": DATA_DIRECTORY / "recs2009_public.csv.gz",
    "RECS 2015": DATA_DIRECTORY / "recs2015_public_v4.csv.gz",
    "RECS 2020": DATA_DIRECTORY / "recs2020_public_v5.csv.gz",
}
RUN_HEADINGS = ["", "Seconds", "Peak MB", "Files", "Converged"]
SEEDS = range(1, 1 + int(os.environ.get("RECS_SEED_COUNT", "5")))


def measure_run(directory, *arguments, checkout=None):
    """Return the measurement of the command `run`, and the manifest that it wrote."""
    output_directory = directory / f"out-{time.monotonic_ns()}"
    measurement = measure_process(
        "recs_desktop", "run", *arguments, "--out", output_directory, allowed_exit_codes=(0, 3), cwd=checkout
    )
    return measurement, json.loads((output_directory / "run.json").read_bytes())


def summarize_runs(runs):
    seconds = [measurement.seconds for measurement, _ in runs]
    return [
        f"{statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})",
        f"{max(measurement.peak_mb for measurement, _ in runs):,.0f}",
        len(runs[0][1]["files"]) + 1,
        f"{sum(manifest['converged'] for _, manifest in runs)} of {len(runs)}",
    ]


def compare_runs(title, directory, arguments, with_baseline=True):
    """If RECS_BASELINE names another checkout, each run alternates with the same run of that one."""
    baseline = with_baseline and os.environ.get("RECS_BASELINE")
    checkouts = [None, baseline] if baseline else [None]
    runs_by_seed = [
        [measure_run(directory, *arguments, "--seed", seed, checkout=checkout) for checkout in checkouts]
        for seed in SEEDS
    ]
    rows = [
        ["Baseline" if checkout else "This checkout", *summarize_runs(runs)]
        for checkout, runs in zip(checkouts, zip(*runs_by_seed, strict=True), strict=True)
    ]
    print_table(title, RUN_HEADINGS, rows)


def measure_default_runs(directory):
    write_files(5686, directory)
    files = [directory / f"{name}.csv" for name in ("homes", "bills", "weather")]
    studies = {name: [path] for name, path in SURVEYS.items()}
    studies["5,686 simulated homes × 12 bills"] = [files[0], "--bills", files[1], "--weather", files[2]]
    for name, arguments in studies.items():
        # Version 0.2.0 cannot read this file of RECS 2020.
        compare_runs(f"The default run: {name}", directory, arguments, with_baseline=name != "RECS 2020")


def time_api_features(path):
    """Return the seconds of each step of a study of the files at `path`, in order."""
    import recs_desktop as recs
    from recs_desktop.engineering.scenario_settings import load_ready_scenarios

    seconds = {}

    def time_step(name, action):
        start_time = time.perf_counter()
        result = action()
        seconds[name] = time.perf_counter() - start_time
        return result

    proposal = time_step("Propose the setup", lambda: recs.propose(path))
    run = time_step("Load and fit the default models", lambda: recs.fit(proposal.data, spec=proposal.spec))
    for key in ("summary", "national", "monthly", "normal_year", "daily", "energy_balance", "checklist"):
        if key in run.results():
            selections = {"model": run.headline()} if key == "checklist" else {}
            time_step(f"Table `{key}`", lambda key=key, selections=selections: run.table(key, **selections))
    with_scenario = run.with_reporting(scenarios=load_ready_scenarios()[:1])
    time_step("A scenario", lambda: with_scenario.table("scenarios"))
    time_step("Load and fit Model VI", lambda: recs.fit(proposal.data, spec=proposal.spec, models="VI"))
    return seconds


def measure_api(directory):
    paths = {"RECS 2015": SURVEYS["RECS 2015"], "98 homes with bills": DATA_DIRECTORY / "real_bills"}
    reports = [measure_process(__spec__.name, path).report for path in paths.values()]
    steps = dict.fromkeys(step for report in reports for step in report)
    rows = [
        [step, *(f"{report[step]:.1f}" if step in report else "" for report in reports)] for step in steps
    ]
    print_table("The Python API", ["Seconds", *paths], rows)


if __name__ == "__main__":
    print(json.dumps(time_api_features(sys.argv[1])))
