"""The time and peak memory of importing a year of simulated hourly reads, up to the validated dataset.

    python -m tests.benchmarks.reads_import [HOMES] [LAYOUT...]

The layouts are "by-home" and "by-time", which are one long CSV file in that order, and "directory", with a
file for each home. The default is 5,000 homes, or 43.8 million reads, in all three. The import runs in a
process of its own, and fails if its days are wrong or if it needs more than `MAX_MB`.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from tests.benchmarks.measuring import measure_process, print_table

HOME_COUNT = 5000
LAYOUTS = ("by-home", "by-time", "directory")
MAX_MB = 2000
FIRST_ID = 100_001
TIMES = pd.date_range("2021-01-01", "2022-01-01", freq="h", tz="America/Chicago", inclusive="left")
TIME_TEXTS = pa.array(TIMES.strftime("%Y-%m-%d %H:%M"))
WRITE_OPTIONS = csv.WriteOptions(quoting_style="none")


def simulate_reads(home_indices, hours):
    """Return the reads of each pair of a home and an hour. One day in a hundred is missing."""
    days = TIMES.day_of_year.to_numpy()[hours]
    levels = (0.6 + home_indices % 17 / 16) * (1 + 0.4 * np.cos(2 * np.pi * days / 365))
    kwh = (levels * np.random.default_rng([home_indices[0], hours[0]]).gamma(3, 1 / 3, len(hours))).round(3)
    table = pa.table({"id": FIRST_ID + home_indices, "timestamp": TIME_TEXTS.take(hours), "kwh": kwh})
    return table.filter((days + home_indices) % 100 > 0)


def iter_tables(home_count, layout):
    if layout == "by-time":
        for hours in np.array_split(np.arange(len(TIMES)), 365):
            yield simulate_reads(np.tile(np.arange(home_count), len(hours)), hours.repeat(home_count))
    else:
        for home_index in range(home_count):
            yield simulate_reads(np.full(len(TIMES), home_index), np.arange(len(TIMES)))


def write_files(home_count, layout, directory):
    """Write the homes and their reads. Return the path of the reads, and their total."""
    indices = np.arange(home_count)
    estimates = {f"x{k}": (0.6 + indices % 17 / 16) * (2000 + 40 * (indices * k % 47)) for k in (1, 2, 3)}
    pd.DataFrame({"id": FIRST_ID + indices, "state": "IL", **estimates}).to_csv(
        directory / "homes.csv", index=False
    )
    total = 0.0
    if layout == "directory":
        (path := directory / "reads").mkdir()
        for index, table in enumerate(iter_tables(home_count, layout)):
            csv.write_csv(table.drop_columns("id"), path / f"{FIRST_ID + index}.csv", WRITE_OPTIONS)
            total += table["kwh"].to_numpy().sum()
        return path, total
    schema = simulate_reads(indices[:1], indices[:1]).schema
    with csv.CSVWriter(path := directory / "reads.csv", schema, write_options=WRITE_OPTIONS) as writer:
        for table in iter_tables(home_count, layout):
            writer.write_table(table)
            total += table["kwh"].to_numpy().sum()
    return path, total


def measure_import(path):
    from recs_desktop import study
    from recs_desktop.schema.data_schema import BillsFile, DataSchema

    started = time.process_time()
    data = study.load(path.parent / "homes.csv", DataSchema(bills=BillsFile(path=path.name)))
    bills = data.datasets[0].bills
    report = {"cpu": time.process_time() - started, "days": len(bills), "total": bills.amount.sum()}
    print(json.dumps(report | {"reads": data.source.attached["bills"].history.reads.read_count}))


def main(home_count, layouts):
    rows = []
    peaks = []
    for layout in layouts:
        with tempfile.TemporaryDirectory() as directory:
            path, total = write_files(home_count, layout, Path(directory))
            measurement = measure_process(__spec__.name, "--import", path)
        report = measurement.report
        if not np.isclose(report["total"], total, rtol=1e-9, atol=0):
            raise SystemExit(f"{layout}: the days add up to {report['total']}, and the reads to {total}.")
        peaks.append(measurement.peak_mb)
        values = (report["reads"], report["days"], measurement.seconds, report["cpu"], measurement.peak_mb)
        rows.append([layout, *(f"{value:,.0f}" for value in values)])
    headings = ["Layout", "Reads", "Days", "Seconds", "CPU seconds", "Peak MB"]
    print_table(f"A year of hourly reads of {home_count:,} homes", headings, rows)
    if max(peaks) > MAX_MB:
        raise SystemExit(f"The import needs more than {MAX_MB:,} MB.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--import"]:
        measure_import(Path(sys.argv[2]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else HOME_COUNT, sys.argv[2:] or LAYOUTS)
