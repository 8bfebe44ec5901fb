"""The real window, driven through every feature, with the seconds and the longest stall of each.

python -m tests.benchmarks.window      from a cold start to the summary, then both examples, three times
With a scenario's name it runs that one and prints JSON, for speed.py.
"""

import gc
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtTest import QTest

from recs_desktop.ui.app import get_application, open_window
from recs_desktop.ui.scripted.automation import (
    get_current_panel,
    list_result_keys,
    wait_until,
    wait_until_idle,
)


class Stopwatch(QObject):
    def __init__(self, window):
        super().__init__()
        self.window = window
        self.timings = {}
        self.failed = False
        self.last = time.perf_counter()
        self.stall = 0.0
        self.heartbeat = QTimer(self, interval=2, timerType=Qt.TimerType.PreciseTimer)
        self.heartbeat.timeout.connect(self.record_tick)
        self.heartbeat.start()
        window.workspace.failed.connect(lambda message: sys.exit(message))

    def record_tick(self):
        now = time.perf_counter()
        self.stall = max(self.stall, now - self.last)
        self.last = now

    def measure_action(self, name, action, done=None):
        started = self.last = time.perf_counter()
        self.stall = 0.0
        action()
        wait_until(done or (lambda: self.window.workspace.tasks.is_idle))
        self.window.repaint()
        self.record_tick()
        self.timings[name] = (self.last - started, self.stall, self.failed)
        self.failed = False

    def measure_fit(self, name, models=()):
        """To the painted summary of the primary model. A fit that did not converge is timed, and reported."""
        window = self.window
        workspace = self.window.workspace
        workspace.update_specification(models=models)
        previous_run_count = len(workspace.runs)

        def is_finished():
            self.failed = len(workspace.runs) > previous_run_count and not workspace.run.converged
            return len(workspace.runs) > previous_run_count and is_summary_shown(window)

        self.measure_action(name, window.top_bar.fit_button.click, is_finished)
        self.measure_action(f"{name}, then the other fuels", lambda: None)


def is_summary_shown(window):
    return (
        window.navigation.current_key == "Summary"
        and not window.workspace.is_primary_model_pending
        and get_current_panel(window).table
    )


def open_and_fit_example(window):
    """From a cold start, by a user who clicks as soon as each button can be clicked."""
    window.start_page.example_button.click()
    wait_until(lambda: window.top_bar.fit_button.isEnabled() and window.top_bar.isVisible())
    window.top_bar.fit_button.click()
    wait_until(lambda: is_summary_shown(window))
    window.repaint()


def measure_results_and_exports(window, stopwatch, output_directory):
    from recs_desktop.specification import Reporting
    from recs_desktop.ui import exports

    workspace = window.workspace
    workspace.set_reporting(Reporting((("REGIONC",),)))
    # The checklist reads most other checks, so it goes last and each of them is timed from cold.
    for key in sorted(list_result_keys(window), key=lambda key: key == "checklist"):
        stopwatch.measure_action(f"Result: {key}", lambda key=key: window.show_result(key))
        assert get_current_panel(window).table, get_current_panel(window).message_label.text()
    run = workspace.run
    for name, write in {
        "results.xlsx": exports.export_workbook,
        "directory with figures": exports.export_directory,
        "report.html": partial(exports.export_report, None),
        "report.pdf": partial(exports.export_report, None),
        "publication.xlsx": exports.write_publication,
        "draws.nc": partial(exports.export_draws, "Electricity", "II"),
    }.items():
        path = output_directory / name
        stopwatch.measure_action(
            f"Export: {name}",
            lambda write=write, path=path: workspace.write_in_background(
                path, lambda progress: write(run, path, progress)
            ),
        )
    project = output_directory / "benchmark.recs"
    stopwatch.measure_action("Save", lambda: window.document.save_to(project))
    stopwatch.measure_action("Open", lambda: window.open_files([project]))


def measure_features(window, stopwatch, data, output_directory):
    from recs_desktop.models.priors import BETA_MEAN

    workspace = window.workspace
    stopwatch.measure_action("Import", lambda: window.open_files([data]))
    for page in ("Priors", "Fit"):
        stopwatch.measure_action(f"Page: {page}", lambda page=page: window.show_page(page))
    for model in ("IV", "III", "I", "II"):
        stopwatch.measure_fit(f"Fit Model {model}, to its summary", (model,))
    for run in workspace.runs:
        workspace.delete_run(run.provenance.id)
    stopwatch.measure_fit("Fit Models I and II, to the summary", ("I", "II"))
    edited = workspace.priors.replace_value(BETA_MEAN, 0.8, "x1")
    panel = get_current_panel(window)
    before = panel.table
    stopwatch.measure_action(
        "Edited prior, to the summary",
        lambda: window.get_page("Priors").set_priors(edited),
        lambda: panel.table not in (before, None),
    )
    window.get_page("Priors").undo()
    wait_until_idle(window)
    measure_results_and_exports(window, stopwatch, output_directory)


def measure_default_study(window, stopwatch, data, output_directory):
    """`data` is a file, "example" or "bills"."""
    stopwatch.measure_action(
        "Import",
        lambda: window.open_files([data]) if data.suffix else window.open_example(data.name == "bills"),
    )
    stopwatch.measure_fit("Fit, to the summary")


def measure_whole_session(window, stopwatch, data, output_directory):
    measure_default_study(window, stopwatch, data, output_directory)
    for page in ("Data", "Priors", "Fit", "Runs", "Summary"):
        stopwatch.measure_action(f"Page: {page}", lambda page=page: window.show_page(page))
    measure_results_and_exports(window, stopwatch, output_directory)


def measure_many_fits(window, stopwatch, data, output_directory):
    """Every third fit is cancelled; every tenth is Stan's. Runs are deleted as they would pile up."""
    import psutil
    from msgspec.structs import replace

    workspace = window.workspace
    process = psutil.Process()
    samples = []
    workspace.open_data(None)
    wait_until_idle(window)
    for number in range(1, 201):
        engine = "stan" if number % 10 == 0 else "builtin"
        workspace.update_specification(
            models=("I", "II"), sampling=replace(workspace.specification.sampling, seed=number, engine=engine)
        )
        workspace.start_fit()
        if number % 3 == 0:
            until = time.perf_counter() + number % 7 * 0.04
            wait_until(lambda until=until: time.perf_counter() > until)
            workspace.tasks.cancel("fit")
        wait_until_idle(window)
        if number % 25 == 0:
            for run_id in [run.provenance.id for run in workspace.runs]:
                workspace.delete_run(run_id)
            QTest.qWait(100)
            wait_until_idle(window)
            gc.collect()
            samples.append(
                (number, process.memory_info().rss / 1e6, process.num_threads(), len(process.children()))
            )
    stopwatch.timings = samples


SCENARIOS = {
    "features": measure_features,
    "default_study": measure_default_study,
    "whole_session": measure_whole_session,
    "many_fits": measure_many_fits,
}


def print_report(repeat_count=3):
    from tests.benchmarks.measuring import measure_process, print_table

    cold = {"To the painted window": "start", "To the example's summary, by two clicks": "summary"}
    rows = [[title] for title in cold]
    for row, scenario in [*zip(rows, cold.values(), strict=True)] * repeat_count:
        start_time = time.time()
        row.append(f"{measure_process(__spec__.name, scenario).report - start_time:.2f}")
    print_table("From a cold start", ["Seconds", *(f"Run {run + 1}" for run in range(repeat_count))], rows)
    rows = []
    for example in ("example", "bills") * repeat_count:
        with tempfile.TemporaryDirectory() as output_directory:
            timings = measure_process(__spec__.name, "whole_session", example, output_directory).report
        longest_stalls = sorted(timings, key=lambda name: -timings[name][1])[:3]
        stalls = ", ".join(f"{1000 * timings[name][1]:.0f} ({name})" for name in longest_stalls)
        slowest = max(timings, key=lambda name: timings[name][0])
        rows.append(
            [
                example,
                f"{timings['Fit, to the summary'][0]:.2f}",
                f"{timings[slowest][0]:.1f} ({slowest})",
                stalls,
            ]
        )
    print_table("Every result and export", ["", "Fit, s", "Slowest, s", "Longest stalls, ms"], rows)


def run_scenario(name, *paths):
    get_application()
    window = open_window()
    QTest.qWaitForWindowExposed(window)
    window.repaint()
    if name == "summary":
        open_and_fit_example(window)
    if name in ("start", "summary"):
        print(json.dumps(time.time()))
    else:
        # The offscreen platform's screen is smaller than any that the window is made for.
        window.showNormal()
        window.resize(1280, 720)
        stopwatch = Stopwatch(window)
        # As a user who takes a second to choose a file.
        QTest.qWait(100)
        wait_until_idle(window)
        QTest.qWait(600)
        SCENARIOS[name](window, stopwatch, *map(Path, paths))
        print(json.dumps(stopwatch.timings))
    window.workspace.tasks.shut_down()


if __name__ == "__main__":
    run_scenario(*sys.argv[1:]) if sys.argv[1:] else print_report()
