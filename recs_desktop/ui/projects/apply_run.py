"""Applying a run to the homes of another file, with the corrections that the file needs."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from recs_desktop.core.progress import Progress
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.project.project import SavedRun
from recs_desktop.project.reuse import apply_calibration
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import Correction, DataSchema
from recs_desktop.specification import Specification
from recs_desktop.ui.projects.prompts import show_question
from recs_desktop.ui.workspace import Workspace
from recs_desktop.validation.corrections import describe_factor, describe_scope
from recs_desktop.validation.suspected_errors import SuspectedError, SuspectedErrorsDetected

MAX_LISTED_ERRORS = 4


def apply_to_file(
    parent: QWidget,
    workspace: Workspace,
    saved_run: SavedRun,
    path: Path,
    corrections: tuple[Correction, ...] = (),
) -> None:
    """Add a run with the calibration of `saved_run` and the homes at `path`, or ask about their errors."""

    def apply_run(progress: Progress) -> Run | list[SuspectedError]:
        try:
            return apply_calibration(
                saved_run.run, path, Specification(layout=DataSchema(corrections=corrections)), progress
            )
        except SuspectedErrorsDetected as error:
            return [issue for issue in error.issues if isinstance(issue, SuspectedError)]

    def retry(new_corrections: list[Correction]) -> None:
        apply_to_file(parent, workspace, saved_run, path, (*corrections, *new_corrections))

    def handle_finished(result: Run | list[SuspectedError]) -> None:
        if isinstance(result, Run):
            applied = SavedRun(result, f"{saved_run.name} on {path.name}")
            workspace.update_runs_and_lock(workspace.project.add_run(result).replace_run(applied))
            workspace.show_run(result)
            workspace.page_requested.emit(Section.SUMMARY.value)
            return
        # The retry detects the remaining errors again, so the user sees every correction that is made.
        errors = result[:MAX_LISTED_ERRORS]
        actions = {
            "&Correct and apply": partial(
                retry, [error.build_correction(error.suggested_correction.action) for error in errors]
            )
        }
        if all("confirm" in error.actions for error in errors):
            actions["Apply &unchanged"] = partial(
                retry, [error.build_correction("confirm") for error in errors]
            )
        paragraphs = [
            f"{error.message}\nCorrection: {_describe_correction(error.suggested_correction)}"
            for error in errors
        ]
        show_question(parent, "\n\n".join([*paragraphs, "The file itself is not changed."]), actions)

    workspace.tasks.start("apply", apply_run, handle_finished, f"Applying {saved_run.name} to {path.name}")


def _describe_correction(correction: Correction) -> str:
    effects = {
        "rescale": describe_factor(correction.factor),
        "missing": "treated as missing",
        "leave out": "left out, with the rest of the row,",
        "confirm": "used unchanged",
    }
    column_names = join_with_and(correction.columns)
    return f"{column_names} will be {effects[correction.action]} {describe_scope(correction)}."
