"""The implementation of each command. A command returns False if a fit did not converge."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from recs_desktop import api
from recs_desktop.cli.streams import print_stderr, write_stdout
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress, ProgressUpdate
from recs_desktop.core.system import require_libraries
from recs_desktop.export.directory import write_results
from recs_desktop.export.draws import get_netcdf_requirement, write_draws
from recs_desktop.export.publication import write_publication
from recs_desktop.export.selection import ExportSelection
from recs_desktop.export.text import format_csv
from recs_desktop.preprocessing.building import build_design, iter_sample_notes, prepare_table
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.project.calibrated_assumptions import build_calibrated_specification
from recs_desktop.project.file.merging import open_target_project
from recs_desktop.project.locking import describe_lock_compliance
from recs_desktop.project.project import Lock
from recs_desktop.project.reuse import build_priors_from_posterior
from recs_desktop.project.template import read_scenarios, read_specification, write_specification
from recs_desktop.reporting.disclosure.column_totals import build_released_totals
from recs_desktop.reporting.disclosure.exemption import is_public_source
from recs_desktop.reporting.registry import validate_table_keys
from recs_desktop.reporting.results.column_totals import build_column_totals
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.reporting.summary.rating import compute_rating
from recs_desktop.reporting.terminology import build_run_terminology
from recs_desktop.run import Run
from recs_desktop.specification import ALL_SECTIONS, APPENDICES, DEFAULT_SECTIONS, Specification
from recs_desktop.study import read_survey_files
from recs_desktop.tables.table import Table
from recs_desktop.validation.corrections import describe_correction
from recs_desktop.validation.sentinels import validate_total_columns

FileWriter = Callable[[Path], None]


def _create_stage_reporter() -> Progress:
    printed_stages: set[str] = set()

    def print_stage(update: ProgressUpdate) -> None:
        if update.stage not in printed_stages:
            printed_stages.add(update.stage)
            print_stderr(f"{update.stage}…")

    return Progress(print_stage)


def _load_specification(arguments: Namespace) -> Specification:
    return read_specification(arguments.spec) if arguments.spec else Specification()


def _validate_output_options(arguments: Namespace) -> None:
    """Reject invalid output options before the slow work starts."""
    validate_table_keys(arguments.include)
    if arguments.out.is_file():
        raise UserError(f"{arguments.out} is a file, and --out needs a directory.")
    if arguments.scenarios:
        read_scenarios(arguments.scenarios, "")
    if arguments.report or arguments.appendices:
        require_libraries("The report")


def run_fit(arguments: Namespace) -> bool:
    specification = _load_specification(arguments)
    _validate_output_options(arguments)
    lock = open_target_project(arguments.save).lock if arguments.save else None
    options = ("bills", "weather", "year", "dates", "by", "reconcile", "engine", "seed", "chains", "draws")
    fitted = api.fit(
        arguments.data,
        spec=specification,
        models=arguments.models or (),
        sales=arguments.sales,
        unit=arguments.unit,
        unit_system=arguments.unit_system,
        progress=_create_stage_reporter(),
        **{name: getattr(arguments, name) for name in options},
    )
    fitted = _apply_reporting_options(fitted, arguments)
    _write_outputs(lock, fitted.run, arguments)
    # Saved last, so that a failure leaves the project unchanged and the exported tables are saved too.
    if arguments.save:
        fitted.save(arguments.save)
    return fitted.converged


def run_export(arguments: Namespace) -> bool:
    _validate_output_options(arguments)
    latest = _apply_reporting_options(_open_latest_run(arguments.project), arguments)
    _write_outputs(latest.project.lock, latest.run, arguments)
    return latest.converged


def run_apply(arguments: Namespace) -> bool:
    _validate_output_options(arguments)
    options = {name: getattr(arguments, name) for name in ("spec", "bills", "weather", "year", "dates")}
    fitted = _open_latest_run(arguments.project, skip_applied=True)
    applied = _apply_reporting_options(fitted.apply(arguments.data, **options), arguments)
    _write_outputs(None, applied.run, arguments)
    return applied.converged


def _open_latest_run(path: Path, skip_applied: bool = False) -> api.FittedRun:
    runs = [
        candidate
        for candidate in api.open_project(path).runs
        if not (skip_applied and candidate.run.provenance.applied_from)
    ]
    if not runs:
        raise UserError(f"{path.name} has no results yet. Open it in the window and fit a model.")
    return runs[-1]


def _apply_reporting_options(fitted: api.FittedRun, arguments: Namespace) -> api.FittedRun:
    if arguments.scenarios:
        fitted = fitted.with_scenarios(arguments.scenarios)
    options = ("checks", "disclose_small_groups", "title", "author", "unit")
    return fitted.with_reporting(arguments.by, **{name: getattr(arguments, name) or None for name in options})


def _collect_draw_writers(run: Run) -> dict[str, FileWriter]:
    suffixes = [".nc", ".csv"]
    if requirement := get_netcdf_requirement():
        print_stderr(requirement)
        suffixes.remove(".nc")
    writers: dict[str, FileWriter] = {}
    for number, (fuel, record) in enumerate(run.provenance.fuels.items(), 1):
        for model in record.models:
            stem = f"posterior-{model}" + (f"-fuel{number}" if number > 1 else "")
            writers |= {stem + suffix: partial(write_draws, run, fuel, model) for suffix in suffixes}
    return writers


def _add_report_sections(run: Run, arguments: Namespace) -> Run:
    """`--all` selects every section of the report, unless the specification has its own selection."""
    reporting = run.specification.reporting
    sections = (
        ALL_SECTIONS if arguments.all and reporting.sections == DEFAULT_SECTIONS else reporting.sections
    )
    return run.with_report_sections(sections + APPENDICES * arguments.appendices)


def _collect_extra_writers(lock: Lock | None, run: Run, arguments: Namespace) -> dict[str, FileWriter]:
    """Return a writer, by file name, for each optional file that `arguments` requests."""
    writers: dict[str, FileWriter] = {}
    if arguments.report or arguments.appendices:
        from recs_desktop.export.report.pdf import write_report

        report_run = _add_report_sections(run, arguments)
        report_writer = partial(write_report, report_run, lock_statement=describe_lock_compliance(lock, run))
        writers |= {"report.html": report_writer, "report.pdf": report_writer}
    if arguments.next_priors:
        specification = Specification(priors=build_priors_from_posterior(run, apply_suppression=True))
        writers["next-priors.toml"] = partial(write_specification, specification)
    if arguments.next_assumptions:
        writers["next-assumptions.toml"] = partial(write_specification, build_calibrated_specification(run))
    if arguments.publication:
        writers["publication.xlsx"] = partial(write_publication, run)
    if arguments.posterior:
        writers |= _collect_draw_writers(run)
    return writers


def _load_figure_writer() -> Callable[[Table, Path], None] | None:
    """Return `save_figure`, or None with a message if Qt's system libraries are missing."""
    try:
        require_libraries("Drawing the figures")
        from recs_desktop.plots.files import save_figure
    except UserError as error:
        print_stderr(f"{error}\nThe tables are written without them.")
        return None
    return save_figure


def _list_run_messages(run: Run) -> list[str]:
    """List the data warnings, then each fuel's convergence, notes, primary model and quality rating."""
    datasets = [calibration.survey for calibration in run.calibrations.values()]
    messages = [warning.cause for dataset in datasets for warning in dataset.data_warnings]
    for fuel, record in run.provenance.fuels.items():
        messages += [f"{fuel}: {fit.verdict}" for fit in record.models.values()]
        messages += [*record.notes, f"{fuel}: the primary model is Model {record.headline}."]
        rating = compute_rating(TableContext(run, fuel))
        messages.append(f"{fuel}: {rating.summary_line}")
        messages += [f"  {reason.text} {reason.remedy}" for reason in rating.reasons]
    return messages


def _write_outputs(lock: Lock | None, run: Run, arguments: Namespace) -> None:
    print_stderr("Writing the results…")
    messages = write_results(
        run,
        arguments.out,
        ExportSelection(arguments.all, run.specification.reporting.checks, arguments.include),
        extra_writers=_collect_extra_writers(lock, run, arguments),
        save_figure=None if arguments.no_figures else _load_figure_writer(),
    )
    messages += build_run_terminology(run).translate_all(_list_run_messages(run))
    print_stderr("\n".join([*dict.fromkeys(messages), f"Wrote {arguments.out}"]))


def run_totals(arguments: Namespace) -> bool:
    specification = _load_specification(arguments)
    user_schema = specification.layout
    raw_table = read_survey_files(arguments.data, user_schema, SILENT)
    schema = resolve_schema(raw_table, user_schema)
    schema = schema if raw_table.attached else replace(schema, fuels=())
    raw_table = prepare_table(raw_table, schema)
    validate_total_columns(raw_table, schema, [*arguments.columns, arguments.per])
    is_disclosed = arguments.disclose_small_groups or specification.reporting.disclose_small_groups
    is_exempt = is_disclosed or is_public_source(raw_table, schema)
    build_totals = build_column_totals if is_exempt else build_released_totals
    design = build_design(raw_table, schema)
    table = build_totals(raw_table, design, arguments.columns, arguments.by, arguments.per)
    corrections = map(describe_correction, schema.corrections)
    messages = [
        *raw_table.history.remarks,
        *corrections,
        *iter_sample_notes(raw_table, schema),
        *table.all_notes,
    ]
    print_stderr("\n".join(messages))
    write_stdout(format_csv(table).replace("\r\n", "\n"))
    return True


def run_propose(arguments: Namespace) -> bool:
    """Write the specification even if the data stops a fit, so that the user can complete it."""
    proposal = api.propose(
        *arguments.data, bills=arguments.bills, weather=arguments.weather, sales=arguments.sales
    )
    write_stdout(proposal.to_toml())
    print_stderr(str(proposal))
    if proposal.error:
        raise proposal.error
    print_stderr(f"To fit it: recs-desktop run {shlex.quote(str(proposal.data))} --spec FILE.toml --out DIR")
    return True


def run_self_test(arguments: Namespace) -> bool:
    """Return whether the self-test passed."""
    require_libraries("The self-test")
    from recs_desktop.ui.scripted import self_test

    return self_test.run_self_test(
        lambda line: write_stdout(f"{line}\n"), arguments.files, arguments.screenshots
    )


HANDLERS = {
    "propose": run_propose,
    "run": run_fit,
    "export": run_export,
    "apply": run_apply,
    "totals": run_totals,
}
