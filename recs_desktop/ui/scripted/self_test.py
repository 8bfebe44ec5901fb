"""The installation self-test: fit small simulated surveys, draw every result and write every file format."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PySide6.QtCore import Qt

from recs_desktop.core.windows import configure_font_directory
from recs_desktop.datasets.simulated.annual import simulate_survey
from recs_desktop.datasets.simulated.daily import simulate_daily
from recs_desktop.export.directory import write_results
from recs_desktop.export.draws import get_netcdf_requirement, write_draws
from recs_desktop.export.report.pdf import write_report
from recs_desktop.export.selection import ExportSelection
from recs_desktop.inference.stan.programs import get_unavailable_reason
from recs_desktop.io.reading import read_raw_table
from recs_desktop.plots.files import save_figure
from recs_desktop.preprocessing.building import build_datasets
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Reporting
from recs_desktop.ui.app import get_application, install_signal_handlers
from recs_desktop.ui.scripted.automation import get_current_panel, list_result_keys, wait_until_idle
from recs_desktop.ui.scripted.walkthrough import walk_through_setup
from recs_desktop.ui.window import MainWindow

HOME_COUNT = 500
BILLED_HOME_COUNT = 250
SETUP_HOME_COUNT = 60
WINDOW_SIZE = (1280, 720)
MAX_DIFFERENCE_SDS = {"II": 0.15, "IV": 0.25}
"""The limit on the difference between the engines' posterior means of any β, in posterior standard
deviations. It is about five Monte Carlo standard errors.
"""

Logger = Callable[[str], object]


def run_self_test(log: Logger, paths: Sequence[Path] = (), screenshot_directory: Path | None = None) -> bool:
    """Test the installation on simulated surveys or, if `paths` are given, on the setup of those files."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    configure_font_directory()
    get_application()
    failures: list[str] = []
    window = MainWindow()
    workspace = window.workspace
    workspace.failed.connect(failures.append)
    window.setWindowState(Qt.WindowState.WindowNoState)
    window.resize(*WINDOW_SIZE)
    window.show()
    install_signal_handlers(window)
    if paths:
        failures += walk_through_setup(window, paths, log, screenshot_directory)
    else:
        failures += _check_simulated_surveys(window, log) + _check_simulated_setup(
            window, log, screenshot_directory
        )
    workspace.tasks.shut_down()
    log("\n".join(["The self-test FAILED:", *failures]) if failures else "The self-test passed.")
    return not failures


def _check_simulated_setup(window: MainWindow, log: Logger, screenshot_directory: Path | None) -> list[str]:
    """Drop simulated homes that have no estimates, with their bills and weather, and fit Model I."""
    survey = simulate_daily(SETUP_HOME_COUNT).raw_table
    homes = survey.frame.filter(["DOEID", "NWEIGHT", "station"])
    window.workspace.update_specification(models=("I",))
    with tempfile.TemporaryDirectory() as directory_name:
        for index, frame in enumerate([*(table.frame for table in survey.attached.values()), homes]):
            frame.to_csv(Path(directory_name, f"Simulated {index + 1}.csv"), index=False)
        return walk_through_setup(window, [Path(directory_name)], log, screenshot_directory)


def _check_simulated_surveys(window: MainWindow, log: Logger) -> list[str]:
    workspace = window.workspace
    failures = []
    workspace.set_data(_build_loaded_survey(simulate_survey(HOME_COUNT), DataSchema()))
    workspace.set_reporting(Reporting((("REGIONC",),)))
    if reason := get_unavailable_reason():
        failures.append(reason)
    for engine in ("builtin",) if reason else ("stan", "builtin"):
        failures += _check_fit(window, engine, ("I", "II", "IV"), log)
    if not failures:
        failures += _compare_engines(workspace.runs, log)
    failures += _check_pages_and_files(window, log)

    billed_survey = simulate_daily(
        BILLED_HOME_COUNT, year_count=2, mean_saving=0.1, treated_share=0.25, metered_count=30
    )
    workspace.set_data(_build_loaded_survey(billed_survey.raw_table, billed_survey.schema))
    failures += _check_fit(window, "builtin", ("II", "V"), log)
    return failures + _check_pages_and_files(window, log)


def _build_loaded_survey(raw_table: RawTable, schema: DataSchema) -> LoadedSurvey:
    schema = resolve_schema(raw_table, schema)
    return LoadedSurvey(raw_table, schema, build_datasets(raw_table, schema))


def _check_fit(window: MainWindow, engine: str, models: tuple[str, ...], log: Logger) -> list[str]:
    workspace = window.workspace
    workspace.update_specification(
        models=models, sampling=replace(workspace.specification.sampling, engine=engine)
    )
    workspace.start_fit()
    wait_until_idle(window)
    fits = next(iter(workspace.run.provenance.fuels.values())).models if workspace.run else {}
    for fit in fits.values():
        log(f"{fit.engine}: {fit.verdict}")
    unfitted = [f"Model {name} was not fitted." for name in models if name not in fits]
    return [*unfitted, *(fit.verdict for fit in fits.values() if not fit.converged)]


def _compare_engines(runs: tuple[Run, ...], log: Logger) -> list[str]:
    failures = []
    for model, limit in MAX_DIFFERENCE_SDS.items():
        first, second = (
            next(iter(run.calibrations.values())).fits[model].pooled_draws["beta"] for run in runs
        )
        max_difference = (np.abs(first.mean(axis=0) - second.mean(axis=0)) / second.std(axis=0)).max()
        log(f"The engines' β of Model {model} differ by at most {max_difference:.3f} standard deviations.")
        if max_difference > limit:
            failures.append(f"The engines disagree on Model {model}.")
    return failures


def _check_pages_and_files(window: MainWindow, log: Logger) -> list[str]:
    failures = []
    workspace = window.workspace
    for name in window.page_names:
        window.show_page(name)
        wait_until_idle(window)
        window.grab()
    for key in list_result_keys(window):
        window.show_result(key)
        wait_until_idle(window)
        window.grab()
        panel = get_current_panel(window)
        log(f"Drew {key}" if panel.table else f"Could not draw {key}")
        if panel.table is None:
            failures.append(f"{key}: {panel.message_label.text()}")
    if workspace.data and workspace.run:
        failures += _check_file_round_trips(Project.from_run(workspace.data, workspace.run))
    return failures


def _check_file_round_trips(project: Project) -> list[str]:
    run = project.latest_run
    failures = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_results(run, directory, ExportSelection(include_all=True), save_figure=save_figure)
        # The installers must include h5py; an installation with pip may lack it.
        has_netcdf = getattr(sys, "frozen", False) or not get_netcdf_requirement()
        draws_path = directory / ("draws.nc" if has_netcdf else "draws.csv")
        write_draws(run, next(iter(run.calibrations)), "II", draws_path)
        write_report(run, directory / "report.pdf")
        write_report(run, directory / "report.html")
        save_project(project, directory / "example.recs")
        if open_project(directory / "example.recs").latest_run.provenance != run.provenance:
            failures.append("The project read back differs from the one that was saved.")
        sample = read_raw_table(directory / "national.csv").frame[["estimate", "se"]].dropna()
        sample.to_parquet(directory / "sample.parquet")
        sample.to_stata(directory / "sample.dta", write_index=False)
        sample.to_excel(directory / "sample.xlsx", index=False, engine="xlsxwriter")
        for path in directory.glob("sample.*"):
            if not np.allclose(read_raw_table(path).frame[["estimate", "se"]], sample):
                failures.append(f"The {path.suffix} file read back differs from the one written.")
    return failures
