"""How long Model V takes from files of homes, bills and weather to the national table, and in what memory.

    python -m tests.benchmarks.seasons_speed [HOMES...]

Each size runs in a process of its own, with the default sampling. `tests.benchmarks.caltrack` times the peer,
and `tests.benchmarks.window` the stalls. It fails if a threshold is exceeded.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.measuring import measure_process, print_table

SIZES = (5686, 56_860)
MAX_SECONDS = 30
MAX_MB = 1000
MAX_GROWTH = 12


def write_files(home_count, directory):
    from recs_desktop.datasets.simulated.daily import simulate_daily

    home_table = simulate_daily(home_count).raw_table
    for name, raw_table in {"homes": home_table, **home_table.attached}.items():
        raw_table.frame.to_csv(directory / f"{name}.csv", index=False, float_format="%.6g")


def measure_fit(directory):
    import recs_desktop as recs

    started = time.perf_counter()
    run = recs.fit(
        directory / "homes.csv",
        models=["V"],
        bills=directory / "bills.csv",
        weather=directory / "weather.csv",
    )
    fitted = time.perf_counter()
    assert "V" in set(run.table("national")["method"])
    print(json.dumps({"fit": fitted - started, "table": time.perf_counter() - fitted}))


def main(sizes):
    measurements = []
    for home_count in sizes:
        with tempfile.TemporaryDirectory() as directory:
            write_files(home_count, Path(directory))
            measurements.append(measure_process(__spec__.name, "--fit", directory))
    rows = [
        [
            f"{home_count:,}",
            *(f"{seconds:.1f}" for seconds in (*measurement.report.values(), measurement.seconds)),
            f"{measurement.peak_mb:,.0f}",
        ]
        for home_count, measurement in zip(sizes, measurements, strict=True)
    ]
    print_table(
        "Model V", ["Homes", "Read and fit, s", "National table, s", "From a cold start, s", "MB"], rows
    )
    first = measurements[0]
    last = measurements[-1]
    allowed = MAX_GROWTH / 10 * sizes[-1] / sizes[0]
    return first.seconds > MAX_SECONDS or first.peak_mb > MAX_MB or last.seconds > allowed * first.seconds


if __name__ == "__main__":
    if sys.argv[1:2] == ["--fit"]:
        measure_fit(Path(sys.argv[2]))
    else:
        sys.exit(main([*map(int, sys.argv[1:])] or SIZES))
