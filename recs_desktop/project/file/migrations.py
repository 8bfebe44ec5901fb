"""Migrations that convert the JSON documents of older project files to the current format."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from recs_desktop.project.file import records
from recs_desktop.tables.table import BOUND_FIELDS, Column

Document = dict[str, Any]

SUPPRESSION_NOTE_IN_FORMAT_2 = (
    "Some figures are withheld for confidentiality: they rest on fewer than three homes, or would give such "
    "a figure by subtraction."
)
"""Identifies a suppressed table in files that lack `is_suppressed`. It must never be reworded."""

_ROLES_BY_KEY = {"link": "link", "row": "home"}
_FORMAT_1_ASSUMPTIONS = {
    "electric_heat_shell": 0.85,
    "heating_fan_furnace": 9.3,
    "heating_fan_heat_pump": 16.7,
}
"""Engineering defaults that have changed since format 1. An old run must list the values that it used."""


def _infer_column_role(column: Document) -> str:
    """Infer a table column's role from its key and label, since format 1 did not store roles."""
    key = column["key"]
    if not column["shown"] and key in _ROLES_BY_KEY:
        return _ROLES_BY_KEY[key]
    is_bound = column["label"].endswith((" from", " to", "%"))
    return next((bound for bound in ("lower", "upper") if is_bound and bound in key.split("_")), "")


def declare_interval_bound(column: Column) -> Column:
    """Set the role and level that the key implies, since versions 0.1 and 0.2 did not store levels."""
    matches = (fields for key, fields in BOUND_FIELDS.items() if f"_{column.key}".endswith(f"_{key}"))
    return replace(column, **next(matches, {}))


def _pin_format_1_assumptions(specification: Document) -> None:
    schema = specification["layout"]
    if schema["recognised"]:
        schema["assumptions"] = _FORMAT_1_ASSUMPTIONS | schema["assumptions"]


def _migrate_project_to_format_2(project: Document) -> None:
    """Pin the lock's assumptions too, so that a run which followed the lock still matches it."""
    if project["lock"]:
        _pin_format_1_assumptions(project["lock"]["specification"])


def _migrate_run_to_format_2(run: Document) -> None:
    _pin_format_1_assumptions(run["specification"])
    for calibration in run["calibrations"].values():
        for fit in calibration["fits"].values():
            fit["revision"] = 1
    for table in run["tables"]:
        table["trust"] = None
        is_breakdown = table["result"].startswith("breakdown")
        table["depends_on"] = ["breakdowns", "max_rse", "min_cases"] if is_breakdown else []
        for column in table["columns"]:
            column["role"] = _infer_column_role(column)


MIGRATIONS: dict[int, dict[type, Callable[[Document], None]]] = {
    2: {records.StoredProject: _migrate_project_to_format_2, records.StoredRun: _migrate_run_to_format_2}
}
"""In-place migrations, by target version and record type."""


def migrate_document(document: Document, record_type: type, version: int) -> Document:
    """Convert `document`, of format `version`, to the current format in place, and return it."""
    for target_version in range(version + 1, records.VERSION + 1):
        if migrate := MIGRATIONS[target_version].get(record_type):
            migrate(document)
    return document
