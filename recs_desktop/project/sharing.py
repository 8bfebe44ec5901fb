"""The copy for sharing: a project without household values or the user's directory names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import PureWindowsPath

from msgspec import structs

from recs_desktop.preprocessing.selection import (
    redact_derived_columns,
    redact_filters,
    redact_scenario_filters,
)
from recs_desktop.project.project import Project
from recs_desktop.reporting.disclosure.cross_run import ReleaseExtent, compute_release_extents
from recs_desktop.reporting.disclosure.release import (
    apply_suppression,
    suppress_all_sums,
    suppress_subsets_beside,
)
from recs_desktop.reporting.disclosure.scenarios import can_share_scenarios
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.table_spec import Section, TableContext
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import BillsFile, Join, SalesFile, SimulatorFile, WeatherFile
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Specification


def remove_household_data(project: Project) -> Project:
    """Return `project` without its data and draws, with redacted settings and suppressed tables."""
    raw_tables = [project.data.source] if project.data else []

    def prepare_specification(specification: Specification) -> Specification:
        return _enable_suppression(_redact_specification(specification, *raw_tables))

    if lock := project.lock:
        lock = structs.replace(lock, specification=prepare_specification(lock.specification))
    runs = [
        replace(saved_run.run, specification=_enable_suppression(saved_run.run.specification))
        for saved_run in project.runs
    ]
    shared_runs = map(partial(_build_shared_run, runs=runs), runs, compute_release_extents(runs), strict=True)
    return Project(
        None,
        prepare_specification(project.specification),
        tuple(replace(saved_run, run=run) for saved_run, run in zip(project.runs, shared_runs, strict=True)),
        lock,
    )


def redact_run_specification(run: Run) -> Specification:
    if not run.calibrations:
        return run.specification
    return _redact_specification(
        run.specification, *(calibration.survey.raw_table for calibration in run.calibrations.values())
    )


def _redact_specification(specification: Specification, *raw_tables: RawTable) -> Specification:
    """Remove filter and formula values that may identify a home, and the directories of attached files."""
    schema = specification.layout
    schema = structs.replace(
        schema,
        joins=tuple(map(_strip_directory, schema.joins)),
        bills=structs.replace(
            _strip_directory(schema.bills),
            more_paths=tuple(PureWindowsPath(path).name for path in schema.bills.more_paths),
        ),
        weather=_strip_directory(schema.weather),
        sales=_strip_directory(schema.sales),
        simulator=_strip_directory(schema.simulator),
        derived=redact_derived_columns(schema, *raw_tables),
        filters=tuple(redact_filters(schema, *raw_tables)),
    )
    scenarios = tuple(
        structs.replace(scenario, filters=redact_scenario_filters(scenario, schema, *raw_tables))
        for scenario in specification.reporting.scenarios
    )
    reporting = structs.replace(specification.reporting, scenarios=scenarios)
    return structs.replace(specification, layout=schema, reporting=reporting)


def _strip_directory[File: (Join, BillsFile, WeatherFile, SalesFile, SimulatorFile)](file: File) -> File:
    return structs.replace(file, path=PureWindowsPath(file.path).name)


def _enable_suppression(specification: Specification) -> Specification:
    reporting = structs.replace(specification.reporting, disclose_small_groups=False)
    return structs.replace(specification, reporting=reporting)


def _build_shared_run(run: Run, release_extent: ReleaseExtent, runs: Sequence[Run]) -> Run:
    """Return `run` without calibrations, with its tables suppressed for a file that holds all `runs`."""
    tables = {}
    for (fuel, key, selections), table in run.tables.copy().items():
        table_spec = TABLE_REGISTRY.get(key)
        if not table_spec or table_spec.is_per_home:
            continue
        context = TableContext(run, fuel, dict(selections))
        scope = table_spec.get_disclosure_scope(context.selections)
        if not (released := apply_suppression(table, context, scope)):
            continue
        for other_run in runs:
            if other_run is not run:
                released = suppress_subsets_beside(released, table_spec, replace(context, run=other_run))
        is_breakdown = table_spec.section == Section.BREAKDOWNS
        is_scenario = table_spec.section == Section.SCENARIOS
        required_extent = ReleaseExtent.ALL if is_breakdown or is_scenario else ReleaseExtent.NATIONAL
        if release_extent < required_extent or (is_scenario and not can_share_scenarios(run, runs)):
            released = suppress_all_sums(released, table_spec.title, scope)
        tables[fuel, key, selections] = released
    return Run(redact_run_specification(run), structs.replace(run.provenance, screened=True), {}, tables)
