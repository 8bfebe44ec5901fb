"""Model V on real meters.

    python -m tests.benchmarks.real_meters rbsa [--half test]
    python -m tests.benchmarks.real_meters heapo --peer PEER/bin/python [--homes 24]

rbsa   Heating and cooling against the metered circuits, with daily reads and with their monthly sums. The
       priors were chosen on the training half.
heapo  Every fourth week is held out, and predicted by Model V and, in a random subset of the homes, by
       OpenDSM's daily model. `caltrack.py` says how to install that peer, whose results are cached.

Both read the directory that RECS_SHARED names, and fail if a threshold is not met.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd

from recs_desktop.core.calendar import to_day_number
from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.estimation.seasonal.prediction import predict_use_by_basis
from recs_desktop.specification import Specification
from tests.benchmarks.caltrack import evaluate_predictions, iter_jobs, run_caltrack
from tests.benchmarks.heapo import load_heapo, read_heapo
from tests.benchmarks.measuring import report_thresholds
from tests.benchmarks.rbsa import THERMAL_END_USES, read_rbsa
from tests.bill_prediction import PREDICTION_DRAWS, predict_bills
from tests.studies import run_unchecked_study

RESOLUTIONS = {"annual": "IV", "monthly": "V", "daily": "V"}
HELD_OUT_INTERVAL_WEEKS = 4


def fit_survey(data, model_name="V"):
    run = run_unchecked_study(data.datasets, Specification(layout=data.layout, models=(model_name,)))
    return run.calibrations["Electricity"].fits[model_name]


def evaluate_thermal_use(survey, fit):
    """Return the errors of heating and cooling together, as fractions of the metered total."""
    allocation = compute_allocation(fit, "minvar")
    metered = survey.metered_thermal
    home_values = allocation.home_values[np.arange(len(metered))]
    home_errors = home_values[:, THERMAL_END_USES].sum(axis=1) - metered
    total_errors = allocation.draws[:, 0, THERMAL_END_USES].sum(axis=1) / metered.sum() - 1
    lower, upper = np.quantile(total_errors, [0.025, 0.975])
    return {
        "total's error": total_errors.mean(),
        "95% from": lower,
        "95% to": upper,
        "homes' absolute error": abs(home_errors).sum() / metered.sum(),
        "of which the worst five": np.sort(abs(home_errors))[-5:].sum() / metered.sum(),
    }


def compare_rbsa(options):
    survey = read_rbsa("" if options.half == "all" else options.half)
    table = pd.DataFrame(
        {
            resolution: evaluate_thermal_use(survey, fit_survey(survey.load(resolution), model_name))
            for resolution, model_name in RESOLUTIONS.items()
        }
    )
    print(f"RBSA, {len(survey.homes)} homes, in % of the metered heating and cooling")
    print((100 * table.T).round(1).to_string())
    daily, monthly = table["daily"], table["monthly"]
    return {
        "The total is within 8%": abs(daily["total's error"]) <= 0.08,
        "The homes' error is at most 25%": daily["homes' absolute error"] <= 0.25,
        "The interval covers the metered total": daily["95% from"] <= 0 <= daily["95% to"],
        **{
            f"Daily reads do not increase the {measure}": abs(daily[measure]) <= abs(monthly[measure])
            for measure in ("total's error", "homes' absolute error")
        },
    }


def hold_out_weeks(homes, reads):
    """Return the training reads, and the `home`, `start`, `end` and `kwh` of each complete held-out week."""
    home_index = pd.Index(homes["id"]).get_indexer(reads["id"])
    days = to_day_number(reads["date"])
    week_starts = days - (days - days.min()) % 7
    is_held_out = (week_starts // 7 + home_index) % HELD_OUT_INTERVAL_WEEKS == 0
    weeks = reads.assign(home=home_index, start=week_starts)[is_held_out].groupby(["home", "start"])["kwh"]
    complete = weeks.sum()[weeks.size() == 7].reset_index()
    return reads[~is_held_out], complete.assign(end=complete["start"] + 7)


def predict_weeks(fit, weeks):
    """Return Model V's predictions from the load profiles alone, and with the nearby months' residuals."""
    home_index, start, end = (weeks[column].to_numpy() for column in ("home", "start", "end"))
    draws = fit.thin_draws(PREDICTION_DRAWS)
    parts = predict_use_by_basis(fit.model.seasonal_data, draws, home_index, start[:, None], end[:, None])
    return {
        "Load profile alone": parts.sum(axis=0).mean(axis=0)[:, 0],
        "With residuals": predict_bills(fit, home_index, start, end),
    }


def predict_weeks_with_peer(peer, dataset, weeks):
    """Return OpenDSM's predictions of `weeks`, and its mean CPU seconds for a home."""
    home_indices = weeks["home"].unique()
    jobs = list(iter_jobs(dataset, dataset.bills.days == 1, home_indices, dataset.bills.year))
    results = dict(zip(home_indices, run_caltrack(peer, jobs), strict=True))
    offsets = weeks["start"] - jobs[0]["first_day"]
    predictions = [
        sum(results[home]["predicted"][offset : offset + 7])
        for home, offset in zip(weeks["home"], offsets, strict=True)
    ]
    return np.maximum(predictions, 0), np.mean([result["seconds"] for result in results.values()])


def compare_heapo(options):
    homes, reads, weather = read_heapo()
    training_reads, weeks = hold_out_weeks(homes, reads)
    weeks = weeks[weeks["home"].isin(np.random.default_rng(0).permutation(len(homes))[: options.homes])]
    start_time = time.process_time()
    fit = fit_survey(load_heapo(homes, training_reads, weather))
    seconds_per_home = (time.process_time() - start_time) / len(homes)
    predictions = predict_weeks(fit, weeks)
    predictions["OpenDSM"], peer_seconds = predict_weeks_with_peer(options.peer, fit.model.dataset, weeks)
    table = evaluate_predictions(weeks["home"], weeks["kwh"], pd.DataFrame(predictions, weeks.index))
    print(f"HEAPO, {len(weeks)} held-out weeks of {options.homes} homes, in %\n{table.round(1).to_string()}")
    print(f"CPU seconds for a home: Model V {seconds_per_home:.3f}, OpenDSM {peer_seconds:.1f}")
    return {
        **{
            f"{name}: at least as accurate as OpenDSM": (table[name] <= table["OpenDSM"]).all()
            for name in table.columns.drop("OpenDSM")
        },
        "In a fiftieth of its time": 50 * seconds_per_home <= peer_seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    comparisons = {"rbsa": compare_rbsa, "heapo": compare_heapo}
    parser.add_argument("data", choices=comparisons)
    parser.add_argument("--half", choices=["training", "test", "all"], default="test")
    parser.add_argument("--peer")
    parser.add_argument("--homes", type=int, default=24)
    options = parser.parse_args()
    return report_thresholds(comparisons[options.data](options))


if __name__ == "__main__":
    sys.exit(main())
