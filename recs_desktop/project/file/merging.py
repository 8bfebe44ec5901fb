"""Adding a run to a project file that may already hold others."""

import os
from dataclasses import replace
from pathlib import Path

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.core.write_lock import lock_for_writing
from recs_desktop.project.file.archive import build_saved_tables, open_project, save_project
from recs_desktop.project.project import PROJECT_SUFFIX, Project
from recs_desktop.specification import Specification


def open_target_project(path: Path) -> Project:
    """Return the project at `path`, or an empty one if there is no file. Raise if it cannot take a run."""
    if path.suffix.lower() != PROJECT_SUFFIX:
        raise UserError(f"{path}: a project's name must end in {PROJECT_SUFFIX}.")
    if not path.exists():
        return Project()
    if not (path.stat().st_mode & 0o200 and os.access(path, os.W_OK)):
        raise UserError(f"{path} is read-only, so no run can be added to it. Choose another name.")
    project = open_project(path)
    if any(not saved_run.run.calibrations for saved_run in project.runs) and project.data is None:
        raise UserError(f"{path.name} is a copy for sharing, and a run would put household data in it.")
    return project


def merge_projects(existing: Project, added: Project) -> Project:
    """Return `existing` with the runs of `added`. Its data, settings and lock are kept, if it has any."""
    base = added if existing.data is None and existing.specification == Specification() else existing
    project = replace(base, runs=existing.runs, lock=existing.lock or added.lock)
    for saved_run in added.runs:
        # A run from a copy for sharing must not replace the same run with its data and draws.
        if saved_run.run.calibrations or not project.find_run(saved_run.id):
            project = project.add_run(saved_run.run)
    return project


def add_runs(project: Project, path: Path, progress: Progress = SILENT) -> None:
    """Add the runs of `project` to the file at `path`, holding its lock from the read to the write."""
    build_saved_tables(project, is_for_sharing=False, progress=progress)
    with lock_for_writing(path, progress):
        save_project(merge_projects(open_target_project(path), project), path, progress)
