"""Pre-registration: locking a specification before fitting, and reporting whether a run followed it."""

import hashlib
import json
from dataclasses import replace
from datetime import datetime

import msgspec

from recs_desktop.project.project import Lock, Project
from recs_desktop.project.settings import format_fit_settings, list_differences
from recs_desktop.run import Run, get_current_timestamp
from recs_desktop.specification import Reporting, Specification
from recs_desktop.study import resolve_default_priors

MAX_LISTED_DEVIATIONS = 5


def lock_specification(project: Project, specification: Specification) -> Project:
    """Return `project` with `specification` locked, except for its reporting settings.

    The defaults of `specification` must already be resolved.
    """
    specification = msgspec.structs.replace(specification, reporting=Reporting())
    digest = hashlib.sha256(json.dumps(msgspec.to_builtins(specification), sort_keys=True).encode())
    earlier_run_ids = tuple(saved_run.id for saved_run in project.runs)
    lock = Lock(get_current_timestamp(), digest.hexdigest(), specification, earlier_run_ids)
    return replace(project, lock=lock)


def format_timestamp(timestamp: str) -> str:
    """Format an ISO 8601 `timestamp` in the time zone in which it was recorded."""
    return datetime.fromisoformat(timestamp).strftime("%Y-%m-%d %H:%M")


def _drop_followed_shapes(specification: Specification, run: Run) -> Specification:
    """Drop each locked load shape that `run` did not specify, unless it resolved another one."""
    priors = dict(specification.priors)
    for name in priors.keys() & run.specification.priors.keys():
        run_priors = run.specification.priors[name]
        shapes = {
            key: shape
            for key, shape in priors[name].shapes.items()
            if key in run_priors.shapes
            or (key in run_priors.resolved_shapes and run_priors.resolved_shapes[key].shape != shape)
        }
        priors[name] = msgspec.structs.replace(priors[name], shapes=shapes)
    return msgspec.structs.replace(specification, priors=priors)


def describe_lock_compliance(lock: Lock | None, run: Run) -> str:
    """Return the report's statement of whether `run` followed the locked specification."""
    if lock is None:
        return "No specification was locked before this run."
    subject = f"the specification locked on {format_timestamp(lock.date)} (SHA-256 {lock.hash[:16]})"
    deviations = _describe_deviations(lock, run)
    is_older = datetime.fromisoformat(run.provenance.created) < datetime.fromisoformat(lock.date)
    if is_older or run.provenance.id in lock.earlier_runs:
        comparison = f"It differs from it: {deviations}." if deviations else "It has the same settings."
        return f"This run was fitted before {subject}, so it was not pre-registered. {comparison}"
    statement = (
        f"This run departed from {subject}: {deviations}." if deviations else f"This run followed {subject}."
    )
    if run_count := len(lock.earlier_runs):
        noun = "runs" if run_count > 1 else "run"
        statement += f" The project already held {run_count} {noun} when it was locked."
    return statement


def _describe_deviations(lock: Lock, run: Run) -> str:
    """List the settings in which `run` differs from the locked specification. Return "" if there are none."""
    # A prior that a later release added has its default in both specifications.
    system = run.specification.layout.unit_system
    locked_settings = format_fit_settings(
        resolve_default_priors(_drop_followed_shapes(lock.specification, run)), system
    )
    run_settings = format_fit_settings(resolve_default_priors(run.specification), system)
    differences = list_differences(locked_settings, run_settings)
    clauses = [
        f"{name} is {run_value or 'none'}, not {locked_value or 'none'}"
        for name, locked_value, run_value in differences[:MAX_LISTED_DEVIATIONS]
    ]
    if len(differences) > MAX_LISTED_DEVIATIONS:
        clauses.append(f"and {len(differences) - MAX_LISTED_DEVIATIONS} more")
    return "; ".join(clauses)
