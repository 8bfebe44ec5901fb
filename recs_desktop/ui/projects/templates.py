"""Saving the specification as a template, and applying a template's or a run's settings to the data."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from recs_desktop import study
from recs_desktop.billing.attachments import attach_files, merge_file_settings
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey, warm_caches
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.project.template import read_specification, write_specification
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.specification import Specification
from recs_desktop.ui.data.files_tab import DATA_FILE_FILTER
from recs_desktop.ui.widgets import prompt_for_open_path, prompt_for_save_path
from recs_desktop.ui.workspace import LOAD_CHANNEL, Workspace

TEMPLATE_FILE_TYPES = {".toml": "Specification"}


def save_template(parent: QWidget, workspace: Workspace) -> None:
    data = workspace.data
    specification = workspace.specification
    if data and (
        path := prompt_for_save_path(parent, "Save a template", "specification.toml", TEMPLATE_FILE_TYPES)
    ):
        workspace.write_in_background(
            path, lambda _: write_specification(study.resolve_defaults(specification, data.datasets), path)
        )


def apply_template(parent: QWidget, workspace: Workspace) -> None:
    """Prompt for a template and apply it. If no data is open, also prompt for a data file."""
    if not (path := prompt_for_open_path(parent, "Apply a template", "Specification (*.toml)")):
        return
    try:
        specification = read_specification(path)
    except UserError as error:
        workspace.failed.emit(str(error))
        return
    if data := workspace.data or prompt_for_open_path(
        parent, f"Choose the data for {path.name}", DATA_FILE_FILTER
    ):
        apply_settings(workspace, data, specification, path.name)


def apply_settings(
    workspace: Workspace, data: LoadedSurvey | Path, specification: Specification, origin_name: str
) -> None:
    """Apply `specification` to `data` in the background. If it does not match the data, nothing changes."""

    def handle_resolved(resolved: tuple[LoadedSurvey, Specification]) -> None:
        had_no_data = workspace.data is None
        workspace.set_state(*resolved)
        workspace.status_posted.emit(f"The columns, priors and settings are now those of {origin_name}.")
        if had_no_data:
            workspace.page_requested.emit("Data")

    workspace.tasks.start(
        LOAD_CHANNEL,
        partial(_resolve_settings, data, specification),
        handle_resolved,
        f"Applying {origin_name}",
        lambda message: workspace.failed.emit(f"The settings of {origin_name} were not applied. {message}"),
    )


def _resolve_settings(
    data: LoadedSurvey | Path, specification: Specification, progress: Progress
) -> tuple[LoadedSurvey, Specification]:
    schema = specification.layout
    data = (
        study.load(data, schema, progress)
        if isinstance(data, Path)
        else _apply_schema(data, schema, progress)
    )
    specification = study.resolve_defaults(specification, data.datasets)
    warm_caches(data)
    return data, replace(specification, layout=data.layout)


def _apply_schema(data: LoadedSurvey, schema: DataSchema, progress: Progress) -> LoadedSurvey:
    """Return `data` rebuilt under `schema`. The file is reread only if its reading or joins differ."""
    resolved_schema = replace(data.layout, fuels=tuple(dataset.fuel for dataset in data.datasets))
    if data.datasets and schema in (DataSchema(), data.layout, resolved_schema):
        return data
    schema = merge_file_settings(schema, data.layout)
    if data.path and (schema.reading, schema.joins) != (data.layout.reading, data.layout.joins):
        return study.load(data.path, schema, progress)
    raw_table = attach_files(data.source, schema, data.path, progress, data.layout)
    return study.build_loaded_survey(raw_table, resolve_schema(raw_table, schema), progress, data.path)
