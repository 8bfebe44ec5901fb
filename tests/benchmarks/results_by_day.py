"""The accuracy and the cost of the results by day: python -m tests.benchmarks.results_by_day [accuracy|speed]

Accuracy is measured on RBSA's metered homes, from their monthly bills and from their daily reads. Their
own totals are the truth, so the intervals that are tested leave out the sampling error.
"""

import sys
import time
import tracemalloc

import numpy as np

from recs_desktop.estimation.seasonal.days import compute_daily_totals
from recs_desktop.inference.fit import SamplingSettings
from tests.benchmarks.rbsa import THERMAL_CIRCUITS, THERMAL_END_USES, read_rbsa
from tests.models.seasonal.surveys import build_frames, fit_model_v, load_frames
from tests.studies import build_result_table

SPEED_HOME_COUNT = 5000


def compare_days(name, draws, truth):
    """`draws` is (draws, days)."""
    estimates = draws.mean(axis=0)
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    error = np.sqrt(np.mean((estimates - truth) ** 2)) / truth.mean()
    coverage = np.mean((lower <= truth) & (truth <= upper))
    peak_error = estimates.max() / truth.max() - 1
    print(f"  {name}: CV(RMSE) {error:.1%}, coverage {coverage:.0%}, peak {peak_error:+.1%}")


def measure_accuracy(half="test"):
    survey = read_rbsa(half)
    truth = len(survey.homes) * survey.reads.groupby("date").mean()
    for resolution in ("monthly", "daily"):
        run = fit_model_v(survey.load(resolution), SamplingSettings(chains=4, draws=250))
        draws = compute_daily_totals(run.calibrations["Electricity"].fits["V"], "minvar").draws
        print(resolution)
        if resolution == "monthly":
            compare_days("all end uses", draws.sum(axis=1), truth["total"].to_numpy())
        thermal = truth[THERMAL_CIRCUITS].sum(axis=1).to_numpy()
        compare_days("heating and cooling", draws[:, THERMAL_END_USES].sum(axis=1), thermal)


def measure_speed():
    run = fit_model_v(load_frames(*build_frames(SPEED_HOME_COUNT, has_daily_reads=True)))
    build_result_table(run, "monthly")
    tracemalloc.start()
    start = time.process_time()
    for key in ("daily", "daily_chart", "extreme_days"):
        build_result_table(run, key)
    seconds = time.process_time() - start
    peak_megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"{SPEED_HOME_COUNT:,} homes with daily reads: {seconds:.1f} CPU seconds, {peak_megabytes:.0f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("accuracy", "speed"):
        {"accuracy": measure_accuracy, "speed": measure_speed}[name]()
