"""Decisions on which fuels are studied, and on each one's bill, unit and source of estimates."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import numpy as np
from msgspec.structs import replace

from recs_desktop.billing.columns import get_column_unit
from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import format_count, join_with_and
from recs_desktop.datasets.public.recognition import MIN_BILL_COUNT
from recs_desktop.engineering.fuels import load_built_in_fuels
from recs_desktop.preprocessing.setup.billed_fuels import (
    BilledFuel,
    find_annual_bill_columns,
    list_billed_fuels,
)
from recs_desktop.preprocessing.setup.estimate_sources import (
    ESTIMATE_SOURCE_LABELS,
    EstimateSource,
    get_estimate_source,
    initialize_end_uses,
    list_estimate_sources,
    set_fuel_unit,
    update_fuel,
)
from recs_desktop.preprocessing.setup.fuel_setup import add_fuel, build_annual_fuel, find_schema_fuel
from recs_desktop.preprocessing.setup.review.decision import (
    Decision,
    SchemaEdit,
    SetupState,
    Topic,
)
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.units import infer_fuel_from_name, list_fuel_units
from recs_desktop.validation.data_summary import summarize_dataset

LEFT_OUT = {"": "Leave out"}
PLAUSIBLE_ESTIMATE_SHARES = (0.6, 1.5)
"""Estimates whose sum is outside these multiples of the bills suggest a wrong unit, fuel or question."""


def _build_fuel_edit(name: str, edit_fuel: Callable[[DataSchema, Fuel, str], Fuel]) -> SchemaEdit:
    """Return an edit that replaces the fuel `name` by the result of `edit_fuel`."""

    def edit_schema(schema: DataSchema, value: str) -> DataSchema:
        fuels = (edit_fuel(schema, fuel, value) if fuel.name == name else fuel for fuel in schema.fuels)
        return replace(schema, fuels=tuple(fuels))

    return edit_schema


def _set_estimate_source(state: SetupState, name: str, schema: DataSchema, value: str) -> DataSchema:
    """Return `schema` with the fuel `name` estimated from the source `value`, or without it if that is ""."""
    if not value:
        return replace(schema, fuels=tuple(fuel for fuel in schema.fuels if fuel.name != name))
    before = next(fuel for fuel in schema.fuels if fuel.name == name)
    after, questions = initialize_end_uses(cast(EstimateSource, value), state.table, schema, before)
    fuels = tuple(after if fuel is before else fuel for fuel in schema.fuels)
    return replace(schema, fuels=fuels, questions=questions)


def _describe_dated_bills(billed: BilledFuel) -> str:
    counts = billed.bill_counts_by_unit
    units = [unit for unit, _ in counts.most_common() if unit]
    unit_phrase = f" in {join_with_and(units)}" if units else ""
    bill_count = format_count(counts.total(), "bill")
    return f"{bill_count}{unit_phrase}, for {format_count(len(billed.home_indices), 'home')}."


def _describe_estimates(state: SetupState, fuel: Fuel, billed: BilledFuel | None) -> Decision:
    dataset = next((dataset for dataset in state.data.datasets if dataset.fuel.name == fuel.name), None)
    sentences = [_describe_dated_bills(billed)] if billed else []
    is_doubtful = not fuel.end_uses
    if dataset:
        share = summarize_dataset(dataset).estimate_share
        if not billed:
            sentences.append(f"{np.count_nonzero(dataset.annual_bills > 0):,} homes have a bill.")
        sentences.append(
            f"The estimates of {len(fuel.end_uses)} end uses add up to {share:.0%} of the bills."
        )
        is_doubtful = not PLAUSIBLE_ESTIMATE_SHARES[0] <= share <= PLAUSIBLE_ESTIMATE_SHARES[1]
    elif not fuel.end_uses:
        sentences.append("Choose the columns of its estimates, or have them made from the answers.")
    source = get_estimate_source(fuel)
    options = list_estimate_sources(state.schema) | {source: ESTIMATE_SOURCE_LABELS[source]}
    return Decision(
        f"estimates of {fuel.name}",
        Topic.FUEL,
        fuel.name,
        source,
        options | (LEFT_OUT if len(state.schema.fuels) > 1 else {}),
        " ".join(sentences),
        is_doubtful,
        partial(_set_estimate_source, state, fuel.name),
        subject=fuel.name,
    )


def _describe_bill_column(state: SetupState, fuel: Fuel, candidates: list[str]) -> Decision:
    column = state.table.find_column(fuel.bill) or fuel.bill
    others = [name for name in candidates if name != column]
    if not state.table.find_column(column):
        evidence = "Choose the column of each home's annual consumption, or add a file of bills."
    else:
        billed_count = np.count_nonzero(read_numbers(state.table, column)[0] > 0)
        evidence = f"It is above 0 for {billed_count:,} of {len(state.table.frame):,} homes."
    evidence += f" It might also be {join_with_and(others)}." if others else ""

    def set_bill(schema: DataSchema, name: str) -> DataSchema:
        if not schema.fuels:
            return add_fuel(
                state.table, schema, update_fuel(state.table, schema, fuel, replace(fuel, bill=name))
            )
        return _build_fuel_edit(
            fuel.name,
            lambda schema, fuel, name: update_fuel(state.table, schema, fuel, replace(fuel, bill=name)),
        )(schema, name)

    return Decision(
        f"bill of {fuel.name}",
        Topic.FUEL,
        f"{fuel.name}: annual bill",
        column,
        state.build_column_options(column, "Not chosen"),
        evidence,
        not column or bool(others),
        set_bill,
        subject=fuel.name,
    )


def _describe_unit(state: SetupState, fuel: Fuel) -> Decision:
    def set_unit(schema: DataSchema, fuel: Fuel, unit: str) -> Fuel:
        return update_fuel(state.table, schema, fuel, set_fuel_unit(fuel, unit, schema))

    return Decision(
        f"unit of {fuel.name}",
        Topic.FUEL,
        f"{fuel.name}: unit",
        fuel.unit,
        {unit: unit for unit in (fuel.unit, *list_fuel_units(fuel.name, state.schema.unit_system))},
        "The file states no unit" + (", so this one is assumed." if fuel.unit_assumed else "."),
        fuel.unit_assumed,
        _build_fuel_edit(fuel.name, set_unit),
        subject=fuel.name,
    )


def _iter_solar_decision(state: SetupState, fuel: Fuel) -> Iterator[Decision]:
    field, title = (
        ("generation", "Solar generation") if fuel.solar.generation else ("size", "Solar size in kW")
    )
    if column := state.table.find_column(getattr(fuel.solar, field)):
        owner_count = int(np.count_nonzero(read_numbers(state.table, column)[0] > 0))
        evidence = f"{format_count(owner_count, 'home')} generate."
        evidence += " Their bills are taken as net of generation"
        evidence += f", at {fuel.solar.kwh_per_kw:,g} kWh a year for each kW." if field == "size" else "."
        yield Decision(
            f"solar of {fuel.name}",
            Topic.FUEL,
            title,
            column,
            state.build_column_options(column, "None: bills are consumption"),
            evidence,
            True,
            _build_fuel_edit(
                fuel.name, lambda _, fuel, name: replace(fuel, solar=replace(fuel.solar, **{field: name}))
            ),
            subject=fuel.name,
        )


def _describe_left_out_fuel(state: SetupState, fuel: Fuel, evidence: str, home_count: int) -> Decision:
    def include_fuel(schema: DataSchema, value: str) -> DataSchema:
        return add_fuel(state.table, schema, fuel, cast(EstimateSource, value)) if value else schema

    if home_count < MIN_BILL_COUNT:
        evidence += f" A fit needs at least {MIN_BILL_COUNT} homes."
    options = LEFT_OUT if home_count < MIN_BILL_COUNT else list_estimate_sources(state.schema) | LEFT_OUT
    return Decision(
        f"estimates of {fuel.name}", Topic.FUEL, fuel.name, "", options, evidence, False, include_fuel
    )


def _assign_fuel_label(state: SetupState, label: str, schema: DataSchema, name: str) -> DataSchema:
    """Return `schema` with the bills called `label` read as the fuel `name`, which is added if necessary."""
    fuel_names = schema.bills.fuel_names | ({label: name} if label else {})
    schema = replace(schema, bills=replace(schema.bills, fuel_names=fuel_names))
    if not label:
        fuel = schema.fuels[0]
        return replace(schema, fuels=(update_fuel(state.table, schema, fuel, replace(fuel, name=name)),))
    billed_fuels = {fuel.name: fuel for fuel in list_billed_fuels(state.data.source, schema)}
    if not billed_fuels:
        raise UserError("At least one fuel must be studied.")
    matched_fuels = [find_schema_fuel(schema, billed_name) for billed_name in billed_fuels]
    schema = replace(schema, fuels=tuple(fuel for fuel in schema.fuels if fuel.bill or fuel in matched_fuels))
    if name and not find_schema_fuel(schema, name):
        return add_fuel(state.table, schema, set_fuel_unit(Fuel(name), billed_fuels[name].unit, schema))
    return schema


def _iter_label_decisions(state: SetupState, billed_fuels: list[BilledFuel]) -> Iterator[Decision]:
    """Yield the fuel of the bills whose label is not a known fuel's name, or that have no label at all."""
    schema = state.schema
    names = [*(fuel.name for fuel in schema.fuels), *(fuel.name for fuel in load_built_in_fuels().values())]
    options = {name: name for name in names}
    labels = {label for fuel in billed_fuels for label in fuel.labels if not infer_fuel_from_name(label)}
    for label in sorted(labels | schema.bills.fuel_names.keys()):
        fuel = find_schema_fuel(schema, label)
        evidence = f"“{label}” is not the name of a fuel that RECS Desktop knows."
        edit = partial(_assign_fuel_label, state, label)
        title = f"Bills of “{label}”"
        value = fuel.name if fuel else ""
        yield Decision(f"label {label}", Topic.BILLS, title, value, options | LEFT_OUT, evidence, True, edit)
    if len(billed_fuels) == len(schema.fuels) == 1 and not billed_fuels[0].is_named:
        unit = billed_fuels[0].unit
        evidence = (
            f"The bills name no fuel, and are in {unit}." if unit else "The bills name no fuel or unit."
        )
        edit = partial(_assign_fuel_label, state, "")
        yield Decision(
            "label", Topic.BILLS, "Fuel billed", schema.fuels[0].name, options, evidence, not unit, edit
        )


def iter_fuel_decisions(state: SetupState) -> Iterator[Decision]:
    schema = state.schema
    billed_fuels = list_billed_fuels(state.data.source, schema)
    billed_by_name = {
        fuel.name: billed for billed in billed_fuels if (fuel := find_schema_fuel(schema, billed.name))
    }
    has_dated_bills = "bills" in state.data.source.attached
    has_known_columns = schema.recognised or any(
        fuel.end_uses and get_estimate_source(fuel) == "columns" for fuel in schema.fuels
    )
    annual_columns = {} if has_known_columns else find_annual_bill_columns(state.data.source, schema)
    yield from _iter_label_decisions(state, billed_fuels)
    for fuel in schema.fuels or (Fuel(unit_assumed=True),):
        if schema.fuels:
            yield _describe_estimates(state, fuel, billed_by_name.get(fuel.name))
        if not schema.recognised and (fuel.bill or not has_dated_bills):
            yield _describe_bill_column(state, fuel, annual_columns.get(fuel.name, []))
        billed = billed_by_name.get(fuel.name)
        has_stated_unit = billed.unit if billed else get_column_unit(state.table, fuel.bill)
        if schema.fuels and not (has_stated_unit or schema.recognised or state.data.source.simulated):
            yield _describe_unit(state, fuel)
        yield from _iter_solar_decision(state, fuel)
    for billed in billed_fuels:
        if billed not in billed_by_name.values() and infer_fuel_from_name(billed.name) and billed.is_named:
            fuel = set_fuel_unit(Fuel(billed.name), billed.unit, schema)
            yield _describe_left_out_fuel(
                state, fuel, _describe_dated_bills(billed), len(billed.home_indices)
            )
    for name, (column, *_) in annual_columns.items():
        is_used = column in (fuel.bill for fuel in schema.fuels) or find_schema_fuel(schema, name)
        if not is_used and name not in (billed.name for billed in billed_fuels):
            home_count = int(np.count_nonzero(read_numbers(state.table, column)[0] > 0))
            evidence = f"{column} is above 0 for {format_count(home_count, 'home')}."
            yield _describe_left_out_fuel(
                state, build_annual_fuel(state.table, schema, name, column), evidence, home_count
            )
