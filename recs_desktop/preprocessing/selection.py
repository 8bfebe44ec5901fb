"""Selection of homes by the schema's filters, and redaction of filters and derived columns for export."""

import dataclasses
import operator
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.errors import UserError
from recs_desktop.derived_columns.derivation import ColumnDefinition, add_derived_columns
from recs_desktop.derived_columns.formulas import Formula
from recs_desktop.io.codes import (
    match_codes_or_labels,
    parse_user_numbers,
    raise_if_unresolved_codes,
    read_value_bounds,
)
from recs_desktop.io.levels import is_categorical
from recs_desktop.schema.data_schema import DataSchema, Filter
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import Exclusion, RawTable
from recs_desktop.schema.scenario import Scenario

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def describe_filter(rule: Filter) -> str:
    values = "" if "blank" in rule.test else " or ".join(rule.values)
    return f"{rule.column} {rule.test} {values}".strip()


def _is_categorical_column(column: str, raw_tables: Sequence[RawTable]) -> bool:
    columns = [raw_table.frame[name] for raw_table in raw_tables if (name := raw_table.find_column(column))]
    return bool(columns) and all(map(is_categorical, columns))


def redact_derived_columns(schema: DataSchema, *raw_tables: RawTable) -> dict[str, ColumnDefinition]:
    """Return the derived columns for export, withholding each definition that could identify a home.

    An example is `5120 if DOEID == 17 else y`.
    """

    def is_identifying(definition: ColumnDefinition) -> bool:
        if isinstance(definition, str):
            try:
                formula = Formula(definition)
            except UserError:
                return True
            input_columns = formula.columns
            compared_columns = formula.code_tested_columns
        else:
            input_columns = [definition.column]
            compared_columns = [definition.column] if definition.recode else []
        reads_id = schema.id.casefold() in map(str.casefold, input_columns)
        return reads_id or not all(_is_categorical_column(column, raw_tables) for column in compared_columns)

    numbered = enumerate(schema.derived.items(), 1)
    return {
        name: f"(withheld {number})" if is_identifying(definition) else definition
        for number, (name, definition) in numbered
    }


def redact_filters(schema: DataSchema, *raw_tables: RawTable) -> list[Filter]:
    """Return the filters for export, withholding values that may be one home's: an ID, bill or address."""
    sensitive_columns = {name.casefold() for name in (schema.id, *(fuel.bill for fuel in schema.fuels))}

    def is_identifying(rule: Filter) -> bool:
        is_general = rule.test in COMPARISONS or _is_categorical_column(rule.column, raw_tables)
        return bool(rule.values) and (rule.column.casefold() in sensitive_columns or not is_general)

    numbered = enumerate(schema.filters, 1)
    return [
        replace(rule, values=(f"(withheld {number})",)) if is_identifying(rule) else rule
        for number, rule in numbered
    ]


def redact_scenario_filters(
    scenario: Scenario, schema: DataSchema, *raw_tables: RawTable
) -> tuple[Filter, ...]:
    return tuple(redact_filters(replace(schema, filters=scenario.filters), *raw_tables))


def evaluate_filter(raw_table: RawTable, rule: Filter) -> BoolArray:
    """Return a mask of the homes that pass `rule`. A range code that straddles its threshold is an error."""
    series = raw_table.get_column(rule.column)
    if rule.test in ("is blank", "is not blank"):
        return series.isna().to_numpy() == (rule.test == "is blank")
    if rule.test in COMPARISONS:
        thresholds = parse_user_numbers(rule.values)
        if len(thresholds) != 1 or np.isnan(thresholds[0]):
            raise UserError(
                f"The filter “{describe_filter(rule)}” needs one number, with a decimal point if any."
            )
        passes_at_low, passes_at_high = (
            COMPARISONS[rule.test](bound, thresholds[0])
            for bound in read_value_bounds(raw_table, rule.column)
        )
        raise_if_unresolved_codes(raw_table, rule.column, passes_at_low != passes_at_high)
        return passes_at_low
    if not rule.values:
        raise UserError(f"The filter “{describe_filter(rule)}” needs a value.")
    return match_codes_or_labels(raw_table, rule.column, rule.values) == (rule.test == "is")


def select_homes(raw_table: RawTable, schema: DataSchema) -> RawTable:
    """Resolve codes, add derived columns, and return the homes that pass the filters.

    Each filter's exclusion counts are appended to the table's history.
    """
    raw_table = add_derived_columns(raw_table, schema)
    raw_table.require_columns(rule.column for rule in schema.filters)
    reasons = map(describe_filter, redact_filters(schema, raw_table))
    for rule, reason in zip(schema.filters, reasons, strict=True):
        keep_mask = evaluate_filter(raw_table, rule)
        if not keep_mask.any():
            raise UserError(f"No home of {raw_table.name} passes the filter “{describe_filter(rule)}”.")
        history = raw_table.history
        # A table that is already filtered, such as a saved project's, keeps its earlier counts.
        if keep_mask.all() and any(earlier.reason == reason for earlier in history.exclusions):
            continue
        weights = read_numbers(raw_table, schema.weight)[0] if schema.weight else np.ones(len(keep_mask))
        exclusion = Exclusion(reason, int((~keep_mask).sum()), float(np.nansum(weights[~keep_mask].clip(0))))
        history = replace(history, exclusions=(*history.exclusions, exclusion))
        raw_table = dataclasses.replace(
            raw_table if keep_mask.all() else raw_table.select_rows(keep_mask), history=history
        )
    return raw_table
