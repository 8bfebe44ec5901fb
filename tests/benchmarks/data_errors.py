"""How often clean surveys are stopped and inserted data errors are detected.

python -m tests.benchmarks.data_errors
"""

import time

import numpy as np

from recs_desktop.core.progress import SILENT
from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.setup.proposal import propose_schema
from recs_desktop.validation.error_detection import raise_on_suspected_errors
from recs_desktop.validation.suspected_errors import SuspectedErrorsDetected


def find_stopped_clean_surveys(survey_count, max_homes=5686, first_seed=0):
    """The findings in simulated surveys of 30 homes and up, of every scenario and of 3 to 25 end uses."""
    stopped = []
    for seed, home_count in enumerate(
        np.geomspace(30, max_homes, survey_count).round().astype(int), first_seed
    ):
        scenario = ("mixed", "usage", "reporting")[seed % 3]
        end_uses = (25, 8, 25, 3)[seed % 4]
        raw_table = simulate_survey(
            home_count, scenario, seed, end_uses, replicate_count=16, includes_truth=False
        )
        try:
            build_datasets(raw_table, propose_schema(raw_table))
        except SuspectedErrorsDetected as error:
            stopped.append(f"{home_count} homes, {end_uses} end uses, {scenario}, seed {seed}: {error}")
    return stopped


ERROR_TYPES = {
    "One bill × 100": ("y", "row", 100),
    "One bill × 10": ("y", "row", 10),
    "One weight × 100": ("NWEIGHT", "row", 100),
    "An end use ÷ 1,000": ("x", "all", 1e-3),
    "An end use × 1,000": ("x", "all", 1e3),
    "A region's bills × 3.412": ("y", "region", 3.412),
    "All bills × 3.412": ("y", "all", 3.412),
    "A tenth of the bills ÷ 1,000": ("y", "tenth", 1e-3),
}


def insert_error(error_type, frame, rng):
    """Return the name of the altered column. An end use is one of the first twelve."""
    column, scope, factor = ERROR_TYPES[error_type]
    column += str(rng.integers(1, 13)) if column == "x" else ""
    rows_by_scope = {"row": [rng.choice(frame.index)], "region": rng.integers(1, 5) == frame.REGIONC}
    rows_by_scope["tenth"] = frame.index[::10]
    frame.loc[rows_by_scope.get(scope, frame.index), column] *= factor
    return column


def count_detected_errors(survey_count, error_type, home_count):
    """Return how many inserted errors stop the run, with the right column named first."""
    detected_count = 0
    for seed in range(survey_count):
        raw_table = simulate_survey(home_count, seed=seed, replicate_count=0, includes_truth=False)
        column = insert_error(error_type, raw_table.frame, np.random.default_rng(seed))
        try:
            build_datasets(raw_table, propose_schema(raw_table))
        except SuspectedErrorsDetected as error:
            detected_count += error.issues[0].column == column
    return detected_count


def measure_validation(homes):
    raw_table = simulate_survey(homes, replicate_count=0, includes_truth=False)
    datasets = build_datasets(raw_table, schema := propose_schema(raw_table))
    start = time.process_time()
    raise_on_suspected_errors(datasets, schema, SILENT)
    return time.process_time() - start


if __name__ == "__main__":
    stopped = find_stopped_clean_surveys(200)
    print(*stopped, f"{len(stopped)} of 200 clean surveys were stopped.", sep="\n")
    for kind in ERROR_TYPES:
        print(
            f"{kind}: found in",
            *(f"{count_detected_errors(50, kind, n)} of 50 at {n} homes;" for n in (30, 600)),
        )
    print(f"Searching a million homes took {measure_validation(1_000_000):.2f} s of processor time.")
