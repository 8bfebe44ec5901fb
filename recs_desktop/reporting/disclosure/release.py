"""Tables and ratings with disclosure control applied. All code that writes a file takes them from here."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec import structs

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.reporting.checks.checklist import CHECKLIST
from recs_desktop.reporting.disclosure.cell_mask import (
    SuppressionMask,
    find_suppressed_parameters,
    list_identifier_columns,
    list_value_columns,
)
from recs_desktop.reporting.disclosure.cross_run import ReleaseExtent, compute_release_extents
from recs_desktop.reporting.disclosure.exemption import is_public_run
from recs_desktop.reporting.disclosure.redaction import Redactor, find_suppressed_labels
from recs_desktop.reporting.disclosure.suppression import ALL_HOMES_LEVEL
from recs_desktop.reporting.disclosure.suppression_plan import build_suppression_plans
from recs_desktop.reporting.registry import (
    RESULT_SECTIONS,
    ExportedTable,
    get_rated_table,
    iter_exported_tables,
    resolve_selections,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.reporting.summary.rating import RATING_TABLE, compute_rating
from recs_desktop.reporting.terminology import build_run_terminology
from recs_desktop.run import Run
from recs_desktop.tables.disclosure_scope import (
    END_USE_SUMS,
    FIT_STATISTICS,
    NO_HOUSEHOLD_DATA,
    LevelSums,
    ScopePart,
    SubsetSums,
)
from recs_desktop.tables.quality_rating import QualityRating
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Table

WITHHELD_FLAG = "W"
WITHHELD_NOTE = (
    "Some figures are withheld for confidentiality: they are based on fewer than three households, or "
    "would give such a figure by subtraction."
)
CROSS_RUN_NOTE = (
    "These figures are withheld for confidentiality: subtracted from a later run's, they would give a figure "
    "based on fewer than three households."
)
DISCLOSED_WARNING = "Confidential: this may hold figures based on only one or two households."

_VALUE_FREE_COLUMNS = ("topic", "step", "status", "advice", "link")
"""In a table that has only text, the columns that quote no value."""


def requires_suppression(run: Run) -> bool:
    """Whether exports of `run` are suppressed. A copy for sharing has been suppressed already."""
    is_disclosed = run.specification.reporting.disclose_small_groups
    return not (run.provenance.screened or is_disclosed or is_public_run(run))


def iter_released_tables(
    run: Run,
    sections: Collection[Section] = RESULT_SECTIONS,
    extra_keys: Collection[str] = (),
    progress: Progress = SILENT,
) -> Iterator[ExportedTable]:
    """As `iter_exported_tables`, with disclosure control applied."""
    return iter_exported_tables(run, sections, extra_keys, progress, get_released_table)


def get_released_table(spec: TableSpec, context: TableContext) -> Table | None:
    """Return the table for export with cells suppressed, or None if all are. A per-home table has none."""
    context = resolve_selections(spec, context)
    table = get_rated_table(spec, context)
    scope = spec.get_disclosure_scope(context.selections)
    released = table if spec.is_per_home else apply_suppression(table, context, scope)
    return released and build_run_terminology(context.run).translate_table(released)


def suppress_comparison(table: Table, runs: Collection[Run], fuel: str) -> Table | None:
    """Return a table of several runs' totals by end use, without the values that any of them suppresses."""
    if any(map(requires_suppression, runs)) and ReleaseExtent.NONE in compute_release_extents(list(runs)):
        # The table's own differences would be sums over one or two homes.
        return suppress_all_sums(table, table.title, END_USE_SUMS)
    released: Table | None = table
    for run in runs:
        released = released and apply_suppression(
            released, TableContext(run, fuel), (LevelSums(("energy", "fuel")),)
        )
    return released


def apply_suppression(table: Table, context: TableContext, scope: tuple[ScopePart, ...]) -> Table | None:
    """Return `table` with suppressed cells blank and their quotations redacted, or None to omit it."""
    if not requires_suppression(context.run):
        return replace(table, warnings=(*table.warnings, *list_disclosure_warnings(context.run)))
    plan = build_suppression_plans(context.run)[context.fuel]
    quotations = (*table.quotations, *_list_run_quotations(context))
    redactor = Redactor(find_suppressed_labels(plan, include_sums=True), quotations)
    rating = table.rating and _redact_rating(table.rating, redactor)
    warnings = tuple(map(redactor.redact_text, table.warnings))
    # The quotations contain the unredacted text, so they are never released.
    table = replace(table, warnings=warnings, rating=rating, quotations=())
    if scope == FIT_STATISTICS:
        redactor = Redactor(find_suppressed_labels(plan, include_sums=False), quotations)
    table = redactor.redact_table(table)
    if scope == NO_HOUSEHOLD_DATA:
        return table
    masks = SuppressionMask(table, context, scope).by_column
    is_all_suppressed = bool(masks) and len(table.data) > 0 and all(rows.all() for rows in masks.values())
    has_single_subject = not {"end_use", "label", "level", "level_label"} & set(table.data)
    is_total_suppressed = plan.is_suppressed("fuel", plan.all_end_uses, np.array([ALL_HOMES_LEVEL]))[0]
    if is_all_suppressed and table.figure and (has_single_subject or is_total_suppressed):
        # Its title, its notes and its figure's lines may quote the suppressed values.
        return None
    if not masks and is_total_suppressed:
        return None
    if is_all_suppressed:
        table = replace(table, notes=(), figure=None, suppression_note="")
    return suppress_cells(table, masks)


def suppress_subsets_beside(table: Table, spec: TableSpec, context: TableContext) -> Table:
    """Suppress the sums over subsets in `table` that the run of `context`, in the same file, would expose."""
    parts = tuple(
        part for part in spec.get_disclosure_scope(context.selections) if isinstance(part, SubsetSums)
    )
    run = context.run
    if not (
        parts
        and context.fuel in run.calibrations
        and requires_suppression(run)
        and spec.is_applicable(context)
    ):
        return table
    return suppress_cells(table, SuppressionMask(table, context, parts).by_column)


def suppress_all_sums(table: Table, title: str, scope: tuple[ScopePart, ...]) -> Table:
    """Suppress every value of a run whose sums could be subtracted from another run's.

    The table's title, notes and findings may quote the values, so they are replaced too.
    """
    if scope in (NO_HOUSEHOLD_DATA, FIT_STATISTICS):
        return table
    if value_keys := list_value_columns(table):
        table = suppress_cells(table, dict.fromkeys(value_keys, np.ones(len(table.data), bool)))
    else:
        text_keys = (column.key for column in table.columns if column.key not in _VALUE_FREE_COLUMNS)
        table = replace(table, data=table.data.assign(**dict.fromkeys(text_keys, "Withheld.")))
    return replace(table, title=title, notes=(), figure=None, suppression_note=CROSS_RUN_NOTE, quotations=())


def compute_suppressed_cells(
    table: Table, context: TableContext, scope: tuple[ScopePart, ...]
) -> pd.DataFrame:
    """Return True for each cell that `apply_suppression` would blank."""
    if requires_suppression(context.run):
        return pd.DataFrame(SuppressionMask(table, context, scope).by_column, table.data.index)
    return pd.DataFrame(False, table.data.index, list_value_columns(table))


def suppress_cells(table: Table, suppressed: Mapping[str, BoolArray]) -> Table:
    """Blank the cells in `suppressed`, which holds a (rows,) mask by column key, and flag their rows.

    Text after a row's values may be derived from them, so it is blanked too.
    """
    if not (rows := np.any(list(suppressed.values()), axis=0)).any():
        return table
    changed = {key: np.where(mask, np.nan, table.data[key].to_numpy()) for key, mask in suppressed.items()}
    identifier_keys = list_identifier_columns(table)
    for column in table.columns:
        values = table.data[column.key]
        if column.key == "flag":
            changed["flag"] = np.where(rows & (values == ""), WITHHELD_FLAG, values)
        elif column.decimals is None and not column.role and column.key not in identifier_keys:
            changed[column.key] = np.where(rows, "", values)
    data = table.data.assign(**changed)
    return replace(table, data=data, suppression_note=table.suppression_note or WITHHELD_NOTE)


def get_released_rating(context: TableContext) -> QualityRating:
    rating = compute_rating(context)
    if not requires_suppression(context.run):
        return rating
    labels = find_suppressed_labels(build_suppression_plans(context.run)[context.fuel], include_sums=True)
    return _redact_rating(rating, Redactor(labels, _list_run_quotations(context)))


def _list_run_quotations(context: TableContext) -> list[Quotation]:
    """Return the quotations in the convergence messages and rating reasons, which any table may repeat."""
    fit_records = context.run.provenance.fuels[context.fuel].models.values()
    quotations = [quotation for record in fit_records for quotation in record.quotations]
    for (fuel, key, _), table in context.run.tables.copy().items():
        if fuel == context.fuel and key in (RATING_TABLE.key, CHECKLIST.key):
            quotations += table.quotations
    return quotations


def _redact_rating(rating: QualityRating, redactor: Redactor) -> QualityRating:
    reasons = (structs.replace(reason, text=redactor.redact_text(reason.text)) for reason in rating.reasons)
    return structs.replace(rating, reasons=tuple(reasons))


def list_withheld_parameters(keys: Iterable[str], context: TableContext) -> set[str]:
    """Return those `keys`, of parameters or end uses, that are based on one or two fitted homes."""
    if not requires_suppression(context.run):
        return set()
    plan = build_suppression_plans(context.run)[context.fuel]
    end_use_keys = {plan.contributors.fuel.keys[index] for index in plan.rare_end_uses}
    return (find_suppressed_parameters(context) | end_use_keys).intersection(keys)


def list_disclosure_warnings(run: Run) -> tuple[str, ...]:
    is_disclosed = run.specification.reporting.disclose_small_groups and not run.provenance.screened
    return (DISCLOSED_WARNING,) if is_disclosed else ()
