"""The metadata that every export includes: title, primary model, quality rating and warnings."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import chain

from recs_desktop.reporting.disclosure.release import (
    get_released_rating,
    get_released_table,
    list_disclosure_warnings,
)
from recs_desktop.reporting.registry import TABLE_REGISTRY, is_table_available, list_fit_warnings
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.run import Run
from recs_desktop.tables.quality_rating import QualityRating

DEFAULT_TITLE = "Energy consumption by end use"


def get_main_fuel(run: Run) -> str:
    return next(iter(run.provenance.fuels))


def get_run_title(run: Run) -> str:
    return run.specification.reporting.title.strip() or DEFAULT_TITLE


def format_primary_model(run: Run, fuel: str = "") -> str:
    return f"Model {run.provenance.fuels[fuel or get_main_fuel(run)].headline}"


def list_export_warnings(context: TableContext) -> tuple[str, ...]:
    """Return the warnings for a file that is not built from a registered table."""
    return *list_fit_warnings(context), *list_disclosure_warnings(context.run)


def get_quality_ratings(run: Run) -> dict[str, QualityRating]:
    """Return the quality rating of each fuel's primary model, after suppression."""
    return {fuel: get_released_rating(TableContext(run, fuel)) for fuel in run.provenance.fuels}


def list_data_warnings(run: Run, fuel: str) -> list[str]:
    """Return the data warnings and applied corrections of `fuel`, after suppression."""
    table_spec = TABLE_REGISTRY["data_remarks"]
    context = TableContext(run, fuel)
    if not (is_table_available(table_spec, context) and (table := get_released_table(table_spec, context))):
        return []
    return table.data["cause"].tolist()


def list_run_warnings(run: Run) -> list[str]:
    """Return the dataset notes and convergence failures of all fuels."""
    by_fuel = {fuel: list_export_warnings(TableContext(run, fuel)) for fuel in run.provenance.fuels}
    return _merge_messages(by_fuel)


def list_run_data_warnings(run: Run) -> list[str]:
    return _merge_messages({fuel: list_data_warnings(run, fuel) for fuel in run.provenance.fuels})


def _merge_messages(by_fuel: Mapping[str, Sequence[str]]) -> list[str]:
    """Deduplicate messages. One that applies to only some fuels is prefixed with their names."""
    merged = []
    for message in dict.fromkeys(chain.from_iterable(by_fuel.values())):
        fuels = [fuel for fuel, messages in by_fuel.items() if message in messages]
        merged.append(message if len(fuels) == len(by_fuel) else f"{', '.join(fuels)}: {message}")
    return merged


def describe_run(run: Run) -> dict[str, str]:
    """Return the run's models, data, fuels, id and software version, by label."""
    provenance = run.provenance
    created = datetime.fromisoformat(provenance.created)
    return {
        "Primary model": format_primary_model(run),
        "Models fitted": ", ".join(provenance.fuels[get_main_fuel(run)].models),
        "Data": provenance.source,
        "Fuels" if len(provenance.fuels) > 1 else "Fuel": ", ".join(provenance.fuels),
        "Run": f"{provenance.id}, fitted {created:%Y-%m-%d %H:%M %Z}",
        "Software": f"RECS Desktop {provenance.versions.get('recs-desktop', '')}",
    }
