"""The proposal of a survey's fuels, with their units, solar columns and source of estimates."""

import re

import numpy as np
from msgspec.structs import replace

from recs_desktop.billing.columns import get_column_unit, match_fuel_name
from recs_desktop.datasets.public.recognition import MIN_BILL_COUNT
from recs_desktop.preprocessing.setup.billed_fuels import (
    END_USE_NAME,
    SOLAR_NAME,
    BilledFuel,
    find_annual_bill_columns,
    list_amount_columns,
    list_billed_fuels,
)
from recs_desktop.preprocessing.setup.editing import assign_estimate_columns
from recs_desktop.preprocessing.setup.estimate_sources import (
    EstimateSource,
    get_estimate_source,
    initialize_end_uses,
    set_fuel_unit,
)
from recs_desktop.schema.data_schema import DataSchema, Fuel, SolarColumns, is_household_survey
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_name, infer_fuel_from_unit, normalize_unit

MIN_ESTIMATE_COLUMNS = 2
ESTIMATE_SHARE_RANGE = (0.4, 2.5)
"""Columns are taken as estimates only if their sum is within these multiples of the bills."""
MAX_SOLAR_SIZE_KW = 100


def find_estimate_columns(raw_table: RawTable, fuel: Fuel) -> list[str]:
    """Return the columns that are named as end uses and add up to about the annual bill of `fuel`."""
    if not raw_table.find_column(fuel.bill):
        return []
    names = [
        name
        for name in list_amount_columns(raw_table)
        if END_USE_NAME.search(name)
        and name != fuel.bill
        and not re.search(r"(?i)degree|temp|area|year|age|official|metered", name)
        and (
            infer_fuel_from_name(name)
            or infer_fuel_from_unit(get_column_unit(raw_table, name))
            or ELECTRICITY
        )
        == fuel.name
    ]
    bills = read_numbers(raw_table, fuel.bill)[0]
    if len(names) < MIN_ESTIMATE_COLUMNS or not (is_billed := bills > 0).any():
        return []
    total = sum(np.nansum(read_numbers(raw_table, name)[0][is_billed]) for name in names)
    low, high = ESTIMATE_SHARE_RANGE
    return names if low <= total / bills[is_billed].sum() <= high else []


def find_solar_columns(raw_table: RawTable) -> SolarColumns:
    """Return the columns that are named as annual generation in kWh, or as a system's size in kW."""
    generation = size = ""
    for name in filter(SOLAR_NAME.search, raw_table.frame.select_dtypes("number").columns):
        values = raw_table.frame[name][raw_table.frame[name] > 0]
        if infer_fuel_from_unit(get_column_unit(raw_table, name)) or re.search(r"(?i)generation", name):
            generation = generation or (name if values.median() > MAX_SOLAR_SIZE_KW else "")
        elif re.search(r"(?i)kw|size|capacity", name) and values.median() < MAX_SOLAR_SIZE_KW:
            size = size or name
    return SolarColumns(generation, size)


def add_fuel(
    raw_table: RawTable, schema: DataSchema, fuel: Fuel, estimate_source: EstimateSource | None = None
) -> DataSchema:
    """Return `schema` with `fuel` and its suggested end uses.

    By default the estimates are the file's own, if it has some, and otherwise those of the other fuels.
    """
    if fuel.name == ELECTRICITY:
        fuel = replace(fuel, solar=find_solar_columns(raw_table))
    if estimate_source in (None, "columns") and (columns := find_estimate_columns(raw_table, fuel)):
        return replace(schema, fuels=(*schema.fuels, assign_estimate_columns(fuel, columns, raw_table)))
    if not estimate_source:
        uses_ownership = "ownership" in map(get_estimate_source, schema.fuels)
        household_source: EstimateSource = "ownership" if uses_ownership else "engineering"
        estimate_source = household_source if is_household_survey(schema) else "columns"
    fuel, questions = initialize_end_uses(estimate_source, raw_table, schema, fuel)
    return replace(schema, fuels=(*schema.fuels, fuel), questions=questions)


def find_schema_fuel(schema: DataSchema, name: str) -> Fuel | None:
    """Return the fuel of `schema` that the bills call `name`."""
    matched_name = match_fuel_name(name, [fuel.name for fuel in schema.fuels], schema.bills)
    return next((fuel for fuel in schema.fuels if fuel.name == matched_name), None)


def _name_unrecognized_fuel(billed_fuels: list[BilledFuel], schema: DataSchema) -> DataSchema:
    """Map an unrecognized fuel label to the fuel that its unit implies, unless another may be that fuel."""
    implied_names = [
        infer_fuel_from_name(fuel.name) or infer_fuel_from_unit(fuel.unit) for fuel in billed_fuels
    ]
    fuel_names = {
        fuel.name: implied_name
        for fuel, implied_name in zip(billed_fuels, implied_names, strict=True)
        if not infer_fuel_from_name(fuel.name) and implied_name and implied_names.count(implied_name) == 1
    }
    return replace(schema, bills=replace(schema.bills, fuel_names=fuel_names | schema.bills.fuel_names))


def propose_dated_fuels(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Return `schema` with a fuel for each one that enough homes have dated bills for."""
    schema = _name_unrecognized_fuel(list_billed_fuels(raw_table, schema), schema)
    billed_fuels = [fuel for fuel in list_billed_fuels(raw_table, schema) if infer_fuel_from_name(fuel.name)]
    matched_fuels = [find_schema_fuel(schema, fuel.name) for fuel in billed_fuels]
    if billed_fuels:
        schema = replace(
            schema, fuels=tuple(fuel for fuel in schema.fuels if fuel.bill or fuel in matched_fuels)
        )
    for billed, matched_fuel in zip(billed_fuels, matched_fuels, strict=True):
        is_other_fuel = not matched_fuel and (billed.is_named or billed.unit)
        if not schema.fuels or (is_other_fuel and len(billed.home_indices) >= MIN_BILL_COUNT):
            schema = add_fuel(raw_table, schema, set_fuel_unit(Fuel(billed.name), billed.unit, schema))
    # With a fuel in place, building the datasets reports what the bills lack.
    return schema if schema.fuels else add_fuel(raw_table, schema, Fuel(unit_assumed=True))


def build_annual_fuel(raw_table: RawTable, schema: DataSchema, name: str, column: str) -> Fuel:
    return set_fuel_unit(Fuel(name, bill=column), get_column_unit(raw_table, column), schema)


def propose_annual_fuels(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Return `schema` with each fuel that it lacks and that enough homes have an annual bill for.

    A fuel that has only dated bills gains its column of annual bills, if their units agree.
    """
    for name, (column, *_) in find_annual_bill_columns(raw_table, schema).items():
        has_enough_bills = np.count_nonzero(read_numbers(raw_table, column)[0] > 0) >= MIN_BILL_COUNT
        if column in (fuel.bill for fuel in schema.fuels):
            continue
        annual_fuel = build_annual_fuel(raw_table, schema, name, column)
        if not (dated_fuel := find_schema_fuel(schema, name)):
            schema = add_fuel(raw_table, schema, annual_fuel) if has_enough_bills else schema
        elif not dated_fuel.bill and normalize_unit(dated_fuel.unit) == normalize_unit(annual_fuel.unit):
            # Homes with no dated bills then have their annual total.
            fuels = (replace(fuel, bill=column) if fuel is dated_fuel else fuel for fuel in schema.fuels)
            schema = replace(schema, fuels=tuple(fuels))
    return schema
