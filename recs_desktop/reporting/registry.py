"""The registry of result tables, which the window, the exports and the project file all use."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.reporting.checks import emulator_step, registry, replicate_tables
from recs_desktop.reporting.results import (
    all_fuels,
    appliances,
    breakdowns,
    differences,
    meters,
    national,
    parameters,
    per_home,
    reliability,
    solar,
)
from recs_desktop.reporting.results.energy_balance import tables as energy_balance
from recs_desktop.reporting.results.inputs import (
    assumptions,
    bill_coverage,
    data_overview,
    emulator,
    settings,
)
from recs_desktop.reporting.results.scenarios import tables as scenarios
from recs_desktop.reporting.results.seasonal import registry as seasonal
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableOption, TableSpec
from recs_desktop.reporting.results.valuation import tables as valuation
from recs_desktop.reporting.results.why import assumptions as calibrated_assumptions
from recs_desktop.reporting.results.why import waterfall
from recs_desktop.reporting.summary import findings, overview, precision, rating
from recs_desktop.reporting.summary.rating import compute_rating, is_rating_cached
from recs_desktop.run import Run
from recs_desktop.tables.table import Column, Table

_TABLE_SPECS = (
    *overview.TABLE_SPECS,
    *findings.TABLE_SPECS,
    *precision.TABLE_SPECS,
    *rating.TABLE_SPECS,
    *national.TABLE_SPECS,
    *differences.TABLE_SPECS,
    *energy_balance.TABLE_SPECS,
    *all_fuels.TABLE_SPECS,
    *valuation.TABLE_SPECS,
    *solar.TABLE_SPECS,
    *per_home.TABLE_SPECS,
    *seasonal.TABLE_SPECS,
    *waterfall.TABLE_SPECS,
    *calibrated_assumptions.TABLE_SPECS,
    *emulator_step.TABLE_SPECS,
    *parameters.TABLE_SPECS,
    *reliability.TABLE_SPECS,
    *meters.TABLE_SPECS,
    *replicate_tables.TABLE_SPECS,
    *breakdowns.TABLE_SPECS,
    *appliances.TABLE_SPECS,
    *scenarios.TABLE_SPECS,
    *registry.TABLE_SPECS,
    *settings.TABLE_SPECS,
    *data_overview.TABLE_SPECS,
    *bill_coverage.TABLE_SPECS,
    *assumptions.TABLE_SPECS,
    *emulator.TABLE_SPECS,
)
TABLE_REGISTRY = {spec.key: spec for section in Section for spec in _TABLE_SPECS if spec.section == section}

FIT_SECTIONS = (Section.INTERVALS, Section.CORRELATIONS, Section.PREDICTIVE, Section.CHECKS)
"""The sections that describe a fit. A calibration that is applied to other homes omits them."""
RESULT_SECTIONS = tuple(section for section in Section if section != Section.CHECKS)


def _list_stored_selections(spec: TableSpec, context: TableContext) -> list[dict[str, str]]:
    return [dict(key[2]) for key in list(context.run.tables) if key[:2] == (context.fuel, spec.key)]


def is_table_available(spec: TableSpec, context: TableContext) -> bool:
    """Whether the run has this table. A run without household data has only the tables saved with it."""
    if context.run.provenance.applied_from and spec.section in FIT_SECTIONS:
        return False
    return (
        spec.is_applicable(context)
        if context.run.calibrations
        else bool(_list_stored_selections(spec, context))
    )


def get_option_choices(spec: TableSpec, option: TableOption, context: TableContext) -> Mapping[str, str]:
    """Return the labels of `option` by value. `context` holds the selections of the earlier options."""
    if context.run.calibrations:
        return option.get_choices(context)
    fuel = next(fuel for fuel in context.run.specification.layout.fuels if fuel.name == context.fuel)
    labels = {**dict(zip(fuel.keys, fuel.labels, strict=True)), **MODEL.get_choices(context)}
    # Choices that are read from the dataset are unavailable without household data.
    with suppress(KeyError):
        labels |= option.get_choices(context)
    stored = [
        selections
        for selections in _list_stored_selections(spec, context)
        if context.selections.items() <= selections.items()
    ]
    return {
        selections[option.key]: labels.get(selections[option.key], selections[option.key])
        for selections in stored
    }


def resolve_selections(spec: TableSpec, context: TableContext) -> TableContext:
    """Return `context` with a valid selection for each option: the requested value, or else the default."""
    selections: dict[str, str] = {}
    for option in spec.options:
        choices = get_option_choices(spec, option, replace(context, selections=selections))
        requested = context.selections.get(option.key, "")
        selections[option.key] = requested if requested in choices else next(iter(choices), "")
    return replace(context, selections=selections)


def list_fit_warnings(context: TableContext) -> tuple[str, ...]:
    """Return the data's notes, and the convergence failures of the selected model or else of all models."""
    record = context.run.provenance.fuels[context.fuel]
    selected_model = context.selections.get(MODEL.key)
    failed = [
        fit.verdict
        for name, fit in record.models.items()
        if not fit.converged and selected_model in (None, name)
    ]
    return *record.notes, *failed


def _iter_other_fuel_warnings(context: TableContext) -> Iterator[str]:
    """Yield the quality rating of each other fuel that did not pass its checks."""
    for fuel in context.run.calibrations:
        if fuel != context.fuel and (rating := compute_rating(replace(context, fuel=fuel))).level != "sound":
            yield f"{fuel}: {rating.summary_line}"


def get_rated_table(spec: TableSpec, context: TableContext) -> Table:
    """Return the table with its warnings and quality rating. It is built once, and cached in the run."""
    context = resolve_selections(spec, context)
    table = spec.get_table(context)
    fuel_warnings = _iter_other_fuel_warnings(context) if spec.combines_fuels else ()
    warnings = tuple(dict.fromkeys((*list_fit_warnings(context), *table.warnings, *fuel_warnings)))
    rating = compute_rating(context)
    if (table.warnings, table.rating) != (warnings, rating):
        table = context.run.tables[spec.get_table_key(context)] = replace(
            table, warnings=warnings, rating=rating
        )
    return table


def get_cached_table(spec: TableSpec, context: TableContext) -> Table | None:
    """As `get_rated_table`, but None unless the table is cached. It is safe to call on the GUI thread."""
    context = resolve_selections(spec, context)
    is_cached = spec.get_table_key(context) in context.run.tables and is_rating_cached(context)
    if is_cached and spec.combines_fuels:
        is_cached = all(is_rating_cached(replace(context, fuel=fuel)) for fuel in context.run.calibrations)
    return get_rated_table(spec, context) if is_cached else None


@dataclass(frozen=True)
class ExportedTable:
    fuel: str
    spec: TableSpec
    name: str
    """Safe as a file name."""
    table: Table
    figures: Mapping[str, Table]
    """The tables that have a figure, by the figure's file name."""


def validate_table_keys(keys: Collection[str]) -> None:
    if unknown := sorted(set(keys) - TABLE_REGISTRY.keys()):
        raise UserError(f"There is no result called {unknown[0]}. There are: {', '.join(TABLE_REGISTRY)}.")


def list_section_keys(sections: Collection[Section]) -> list[str]:
    """Return the keys of the tables in `sections`, except those with a row for each home."""
    return [key for key, spec in TABLE_REGISTRY.items() if spec.section in sections and not spec.is_per_home]


def iter_exported_tables(
    run: Run,
    sections: Collection[Section] = RESULT_SECTIONS,
    extra_keys: Collection[str] = (),
    progress: Progress = SILENT,
    get_table: Callable[[TableSpec, TableContext], Table | None] = get_rated_table,
) -> Iterator[ExportedTable]:
    """Yield the tables of `sections` except the per-home ones, and the tables whose keys are in `extra_keys`.

    This applies no disclosure control. Files are written from `disclosure.release.iter_released_tables`,
    which passes a `get_table` that suppresses cells.
    """
    validate_table_keys(extra_keys)
    keys = {*list_section_keys(sections), *extra_keys}
    specs = [spec for key, spec in TABLE_REGISTRY.items() if key in keys]
    steps = [(fuel, spec) for fuel in run.provenance.fuels for spec in specs]
    for step, (fuel, spec) in enumerate(steps):
        progress.report(spec.title, step / len(steps))
        context = TableContext(run, fuel, {}, progress.to_silent())
        if is_table_available(spec, context):
            variants = [
                variant
                for variant in _iter_selections(spec, spec.options, context)
                if is_table_available(spec, variant)
            ]
            built = [(variant, table) for variant in variants if (table := get_table(spec, variant))]
            yield from _combine_for_export(spec, built)


def get_selected_table(spec: TableSpec, context: TableContext) -> Table:
    """As `get_rated_table`, but an invalid selection is an error. With no model selected, all are stacked."""
    if not is_table_available(spec, context):
        raise UserError(f"This run has no “{spec.title}” ({spec.key}) for {context.fuel}.")
    resolved = resolve_selections(spec, context)
    options = {option.key: option for option in spec.options}
    for key, requested in context.selections.items():
        if key not in resolved.selections:
            raise UserError(
                f"{spec.key} has no choice called {key}. It has: {', '.join(resolved.selections) or 'none'}."
            )
        if resolved.selections[key] != requested:
            choices = get_option_choices(spec, options[key], resolved)
            raise UserError(
                f"The {key} of {spec.key} cannot be {requested}. Choose from: {', '.join(choices)}."
            )
    if MODEL.key in context.selections or MODEL.key not in resolved.selections:
        return get_rated_table(spec, resolved)
    models = list(get_option_choices(spec, options[MODEL.key], context))
    model_contexts = [
        replace(context, selections={**context.selections, MODEL.key: model}) for model in models
    ]
    return _stack_models(models, [get_rated_table(spec, model_context) for model_context in model_contexts])


def _iter_selections(
    spec: TableSpec, options: tuple[TableOption, ...], context: TableContext
) -> Iterator[TableContext]:
    """Yield a context for each exported combination of the values of `options`."""
    if not options:
        yield context
        return
    for value in list(get_option_choices(spec, options[0], context))[: options[0].export_count]:
        yield from _iter_selections(
            spec, options[1:], replace(context, selections={**context.selections, options[0].key: value})
        )


def _combine_for_export(spec: TableSpec, built: list[tuple[TableContext, Table]]) -> Iterator[ExportedTable]:
    """Stack the tables that differ only in their model. Other selections give separately named tables."""
    varying_options = [option for option in spec.options if option.export_count != 1]
    stacks: dict[str, list[tuple[TableContext, Table]]] = {}
    for context, table in built:
        other_values = [
            context.selections[option.key] for option in varying_options if option.key != MODEL.key
        ]
        stacks.setdefault(_build_file_name(spec.key, *other_values), []).append((context, table))
    for name, stack in stacks.items():
        fuel = stack[0][0].fuel
        tables = [table for _, table in stack]
        models = [context.selections.get(MODEL.key, "") for context, _ in stack]
        figures = {
            _build_file_name(name, model_name): table
            for model_name, table in zip(models, tables, strict=True)
            if table.figure
        }
        formats = {
            tuple((column.key, column.unit, column.scale) for column in table.columns) for table in tables
        }
        if not models[0]:
            yield ExportedTable(fuel, spec, name, tables[0], figures)
        elif len(formats) == 1:
            yield ExportedTable(fuel, spec, name, _stack_models(models, tables), figures)
        else:
            for model, table in zip(models, tables, strict=True):
                file_name = _build_file_name(name, model)
                yield ExportedTable(fuel, spec, file_name, table, {file_name: table} if table.figure else {})


def _stack_models(models: list[str], tables: list[Table]) -> Table:
    def merge_texts(texts: list[tuple[str, ...]]) -> Iterable[str]:
        for model, model_texts in zip(models, texts, strict=True):
            for text in model_texts:
                is_unambiguous = all(text in other for other in texts) or f"Model {model}" in text
                yield text if is_unambiguous else f"Model {model}: {text}"

    columns = (
        Column(MODEL.key, MODEL.label),
        *(column for column in tables[0].columns if column.key != MODEL.key),
    )
    data = pd.concat([table.data.assign(model=name) for name, table in zip(models, tables, strict=True)])
    return Table(
        tables[0].title.replace(f", Model {models[0]}", ""),
        data[[column.key for column in columns]].reset_index(drop=True),
        columns,
        tuple(dict.fromkeys(merge_texts([table.notes for table in tables]))),
        warnings=tuple(dict.fromkeys(merge_texts([table.warnings for table in tables]))),
        rating=tables[0].rating,
        suppression_note=next((table.suppression_note for table in tables if table.suppression_note), ""),
        quotations=tuple(quotation for table in tables for quotation in table.quotations),
    )


def _build_file_name(*parts: str) -> str:
    return "-".join(re.sub(r"[^\w-]+", "_", part)[:60] for part in parts if part)
