"""Export of a run to a directory: the workbook, a CSV file for each table, the figures and run.json."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from recs_desktop.core.files import sanitize_filename
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.export.metadata import (
    get_main_fuel,
    get_quality_ratings,
    list_data_warnings,
    list_run_data_warnings,
    list_run_warnings,
)
from recs_desktop.export.selection import MAIN_RESULTS, ExportSelection, collect_tables
from recs_desktop.export.staging import (
    commit_staged_files,
    compute_file_digest,
    create_staging_directory,
    lock_export,
)
from recs_desktop.export.text import write_csv
from recs_desktop.export.transaction import list_files
from recs_desktop.export.workbook import MAX_TABLE_ROWS, describe_row_overflow, write_sheets
from recs_desktop.project.sharing import redact_run_specification
from recs_desktop.project.unit_conversion import convert_to_metric, is_metric
from recs_desktop.reporting.registry import ExportedTable
from recs_desktop.run import Run
from recs_desktop.tables.quality_rating import QualityRating
from recs_desktop.tables.table import Table

MANIFEST_NAME = "run.json"


def write_results(
    run: Run,
    output_directory: Path,
    selection: ExportSelection = MAIN_RESULTS,
    *,
    save_figure: Callable[[Table, Path], None] | None = None,
    extra_writers: Mapping[str, Callable[[Path], None]] | None = None,
    progress: Progress = SILENT,
) -> list[str]:
    """Write the results of `run`, atomically replacing any previous export in `output_directory`.

    Figures are written only if `save_figure` is provided. `extra_writers` maps further file names, such as
    the report's, to functions that write them. Returns messages for the user, usually none.
    """
    with create_staging_directory(output_directory) as staging_directory:
        csv_keys = selection.csv_keys
        figure_keys = selection.figure_keys if save_figure else set()
        collected = collect_tables(run, csv_keys | figure_keys, progress)
        exports = [export for export in collected if export.spec.key in csv_keys]
        fuel_directories = _assign_fuel_directories(run)
        write_sheets(run, exports, staging_directory / "results.xlsx", selection, progress)
        for index, export in enumerate(collected):
            progress.report(f"Writing {export.name}", index / len(collected))
            fuel_directory = staging_directory / fuel_directories[export.fuel]
            if export.spec.key in csv_keys:
                write_csv(export.table, fuel_directory / f"{export.name}.csv", progress, "utf-8")
            if save_figure and export.spec.key in figure_keys:
                for (name, table), suffix in product(export.figures.items(), selection.figure_formats):
                    progress.raise_if_cancelled()
                    (fuel_directory / "figures").mkdir(parents=True, exist_ok=True)
                    save_figure(table, fuel_directory / "figures" / f"{name}.{suffix}")
        for name, write in (extra_writers or {}).items():
            write(staging_directory / name)
        digests = {
            name: compute_file_digest(staging_directory / name) for name in list_files(staging_directory)
        }
        manifest = _build_manifest(run, exports, fuel_directories) | {"files": digests}
        (staging_directory / MANIFEST_NAME).write_bytes(
            msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
        )
        progress.raise_if_cancelled()
        with lock_export(output_directory / MANIFEST_NAME, staging_directory, progress):
            backup_paths = commit_staged_files(
                staging_directory, output_directory, _read_previous_digests(output_directory)
            )
    notices = [
        f"{describe_row_overflow(export.table)} It is written as CSV alone."
        for export in exports
        if len(export.table.data) > MAX_TABLE_ROWS
    ]
    return notices + [
        f"{path.name} was edited or was not part of the previous export, so it was moved to {path}."
        for path in backup_paths
    ]


def _assign_fuel_directories(run: Run) -> dict[str, Path]:
    """Return each fuel's directory, relative to the output directory. The main fuel uses the top level."""
    fuel_directories = {get_main_fuel(run): Path()}
    for number, fuel in enumerate(list(run.provenance.fuels)[1:], 2):
        name = sanitize_filename(re.sub(r"\W+", "_", fuel.lower()).strip("_")[:60])
        is_taken = Path(name) in fuel_directories.values() or name == "figures"
        fuel_directories[fuel] = Path(f"{name}_{number}" if is_taken else name)
    return fuel_directories


def _serialize_rating(rating: QualityRating) -> dict[str, Any]:
    return {
        "level": rating.level,
        "reasons": [reason.text for reason in rating.reasons],
        "remedies": [reason.remedy for reason in rating.reasons],
    }


def _build_manifest(
    run: Run, exports: Sequence[ExportedTable], fuel_directories: Mapping[str, Path]
) -> dict[str, Any]:
    provenance = run.provenance
    main_record = provenance.fuels[get_main_fuel(run)]
    ratings = get_quality_ratings(run)
    fuels = {
        name: {
            "folder": fuel_directories[name].as_posix(),
            **msgspec.to_builtins(fuel),
            "trust": _serialize_rating(ratings[name]),
            "remarks": list_data_warnings(run, name),
        }
        for name, fuel in provenance.fuels.items()
    }
    settings = msgspec.to_builtins(redact_run_specification(run))
    if is_metric(settings):
        convert_to_metric(settings)
    tables = {
        (fuel_directories[export.fuel] / f"{export.name}.csv").as_posix(): {
            "title": export.table.title,
            "notes": export.table.all_notes,
        }
        for export in exports
    }
    return {
        "id": provenance.id,
        "created": provenance.created,
        "source": provenance.source,
        "simulated": provenance.simulated,
        "headline_model": main_record.headline,
        "converged": run.converged,
        "trust": _serialize_rating(ratings[get_main_fuel(run)]),
        "warnings": list_run_warnings(run),
        "remarks": list_run_data_warnings(run),
        "data_hash": main_record.data_hash,
        "versions": provenance.versions,
        "models": main_record.models,
        "fuels": fuels,
        "settings": settings,
        "tables": tables,
    }


def _read_previous_digests(output_directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each file of the previous export, or {} if there is no valid manifest."""
    try:
        manifest = json.loads((output_directory / MANIFEST_NAME).read_bytes())
        if "recs-desktop" in manifest["versions"]:
            return {
                **msgspec.convert(manifest["files"], dict[str, str]),
                MANIFEST_NAME: compute_file_digest(output_directory / MANIFEST_NAME),
            }
    except OSError, ValueError, KeyError, TypeError:
        pass
    return {}
