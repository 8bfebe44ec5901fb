"""The speed and memory of the whole product, as Markdown tables.

python -m tests.benchmarks.speed [PART...]
"""

import compileall
import statistics
import sys
import tempfile
import time
from pathlib import Path

from pyarrow import parquet

from recs_desktop.datasets.simulated.annual import simulate_survey
from tests.benchmarks import samplers, speed_real_files
from tests.benchmarks.measuring import measure_process, print_table

WIDE = "5,686, 100 end uses, 500 cells"
SIZES = {
    "500 homes": {"home_count": 500},
    "5,686": {"home_count": 5686},
    "60,000": {"home_count": 60_000},
    WIDE: {"home_count": 5686, "end_use_count": 100, "division_count": 100},
}
WINDOW = "tests.benchmarks.window"


def write_survey_file(directory, suffix=".csv", **size):
    """With replicate weights and official figures, from a seed that nothing was developed on."""
    path = directory / ("-".join(map(str, size.values())) + suffix)
    if not path.exists():
        frame = simulate_survey(seed=90_210, **size).frame
        frame = frame.drop(columns=frame.filter(like="true_").columns)
        frame.to_parquet(path, index=False) if suffix == ".parquet" else frame.to_csv(
            path, index=False, float_format="%.8g"
        )
    return path


def measure_command(*arguments):
    return measure_process("recs_desktop", *arguments, allowed_exit_codes=(0, 3))


def measure_start(directory):
    seconds = []
    for _ in range(5):
        start_time = time.time()
        seconds.append(measure_process(WINDOW, "start").report - start_time)
    print_table(
        "Start",
        ["", "Seconds"],
        [["To the painted window, median of five", f"{statistics.median(seconds):.2f}"]],
    )


def format_timing(seconds, stall, failed):
    return f"{seconds:.2f}" + (" (did not converge)" if failed else "")


def print_timings(title, measured):
    timings = [measurement.report for measurement in measured.values()]
    rows = [
        [
            name,
            *(format_timing(*entry[name]) if name in entry else "" for entry in timings),
            f"{1000 * max(entry[name][1] for entry in timings if name in entry):.0f}",
        ]
        for name in max(timings, key=len)
    ]
    memory = [
        "Peak MB of the whole session",
        *(f"{measurement.peak_mb:,.0f}" for measurement in measured.values()),
        "",
    ]
    print_table(title, ["Seconds", *measured, "Longest stall, ms"], [*rows, memory])


def measure_window(directory):
    files = {name: write_survey_file(directory, **size) for name, size in SIZES.items()}
    print_timings(
        "Every feature in the window",
        {name: measure_process(WINDOW, "features", file, directory) for name, file in files.items()},
    )


def measure_study(directory):
    files = {
        "The example": "example",
        "1,000,000 homes": write_survey_file(directory, ".parquet", home_count=1_000_000),
    }
    files[WIDE] = write_survey_file(directory, **SIZES[WIDE])
    files |= {name: path for name, path in speed_real_files.SURVEYS.items() if path.exists()}
    print_timings(
        "The default study in the window",
        {name: measure_process(WINDOW, "default_study", file, directory) for name, file in files.items()},
    )


def measure_stalls(directory):
    timings = measure_process(
        WINDOW, "whole_session", speed_real_files.SURVEYS["RECS 2015"], directory
    ).report
    names = sorted(timings, key=lambda name: -timings[name][1])[:8]
    names += [name for name in timings if name.startswith(("Import", "Fit", "Export", "Save", "Open"))]
    rows = [
        [name, f"{timings[name][0]:.2f}", f"{1000 * timings[name][1]:.0f}"] for name in dict.fromkeys(names)
    ]
    print_table(
        "RECS 2015 in the window, the longest stalls first", ["", "Seconds", "Longest stall, ms"], rows
    )


def measure_commands(directory):
    out = ["--out", directory / "out"]
    project = directory / "saved.recs"
    second = ["--models", "II"]
    jobs = {
        "totals DATA y --by REGIONC": lambda data: ["totals", data, "y", "--by", "REGIONC"],
        "run --models II --no-figures": lambda data: ["run", data, *second, "--no-figures", *out],
        "… --engine stan": lambda data: ["run", data, *second, "--no-figures", "--engine", "stan", *out],
        "… --by REGIONC --save": lambda data: [
            "run",
            data,
            *second,
            "--no-figures",
            "--by",
            "REGIONC",
            "--save",
            project,
            *out,
        ],
        "export --no-figures": lambda data: ["export", project, "--no-figures", *out],
        "… --checks": lambda data: ["export", project, "--no-figures", "--checks", *out],
        "run (Models I, II and IV, with figures)": lambda data: ["run", data, *out],
    }
    files = [write_survey_file(directory, **size) for size in SIZES.values()]
    columns = [[measure_command(*job(file)) for job in jobs.values()] for file in files]
    rows = [
        [f"`{name}`", *(f"{entry.seconds:.1f} s, {entry.peak_mb:,.0f} MB" for entry in row)]
        for name, *row in zip(jobs, *columns, strict=True)
    ]
    print_table("The command line, whole process", ["", *SIZES], rows)


def measure_million_homes(directory):
    """If RECS_BASELINE names another checkout, each run of Model II alternates with that one's."""
    wide_file = write_survey_file(directory, ".parquet", home_count=1_000_000)
    names = [
        name for name in parquet.read_schema(wide_file).names if not name.startswith(("official", "BRR"))
    ]
    parquet.write_table(parquet.read_table(wide_file, columns=names), file := directory / "million.parquet")
    model_ii = ["--models", "II", "--no-figures"]
    speed_real_files.compare_runs("A million homes, Model II", directory, [file, *model_ii])
    studies = {"The default run": [file], "Model II, with 121 more columns": [wide_file, *model_ii]}
    rows = [
        [name, *speed_real_files.summarize_runs([speed_real_files.measure_run(directory, *arguments)])]
        for name, arguments in studies.items()
    ]
    print_table("A million homes, one run", speed_real_files.RUN_HEADINGS, rows)


def measure_endurance(directory):
    samples = measure_process(WINDOW, "many_fits", "", directory).report
    rows = [[fits, f"{memory:,.0f}", threads, children] for fits, memory, threads, children in samples]
    print_table("200 fits in one window", ["After fit", "MB", "Threads", "Child processes"], rows)


PARTS = {
    "runs": speed_real_files.measure_default_runs,
    "api": speed_real_files.measure_api,
    "samplers": samplers.compare_samplers,
    "start": measure_start,
    "study": measure_study,
    "window": measure_window,
    "stalls": measure_stalls,
    "commands": measure_commands,
    "million": measure_million_homes,
    "endurance": measure_endurance,
}

if __name__ == "__main__":
    # An installed package has its bytecode.
    compileall.compile_dir(Path(__file__).parents[2] / "recs_desktop", quiet=1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](Path(temporary_directory))
