"""Identification of the residual end use, and addition of one where no column holds it.

The schema field `Fuel.unknown` has its key, and its label is "Unknown".
"""

import re

import numpy as np
from msgspec.structs import replace

from recs_desktop.derived_columns.derivation import add_derived_columns
from recs_desktop.engineering.questionnaire.columns import add_default_end_uses
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel, format_end_use_key, parse_end_use_key
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable

ADD_RESIDUAL = "add"
"""The value of `Fuel.unknown` that requests a new residual end use."""
RESIDUAL_LABEL = "Unknown"
INITIAL_RESIDUAL_SHARE = 0.1
"""An added residual's estimate, as a share of the median total. Its wide prior lets the bills correct it."""

_RESIDUAL_NAME_PATTERNS = (
    r"(the )?unknown( end)?( uses?)?",
    r"(all |the )?(other|rest|misc\.?|miscellaneous|remainder|residual|unallocated"
    r"|unexplained|everything else)s?( end)?( uses?| loads?)?",
)


def has_residual_name(end_use: EndUse) -> bool:
    """Return whether the label or the column name of `end_use` describes a residual end use."""
    return any(
        _is_name_match(pattern, name)
        for pattern in _RESIDUAL_NAME_PATTERNS
        for name in (end_use.label, end_use.column)
    )


def _is_name_match(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, name.replace("_", " ").strip(), re.IGNORECASE))


def find_residual_key(fuel: Fuel) -> str:
    """Return the key of the end use named as a residual, else the last of x1 to xK, else `ADD_RESIDUAL`."""
    for pattern in _RESIDUAL_NAME_PATTERNS:
        for names in (fuel.labels, [end_use.column for end_use in fuel.end_uses]):
            for key, name in reversed(list(zip(fuel.keys, names, strict=True))):
                if _is_name_match(pattern, name):
                    return key
    has_generic_names = all(re.fullmatch(r"[xX]\d+", end_use.column) for end_use in fuel.end_uses)
    return "".join(fuel.keys[-1:]) if has_generic_names else ADD_RESIDUAL


def add_residual_end_uses(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Add a residual end use, on a constant derived column, to each fuel that has `ADD_RESIDUAL`.

    The constant is the intercept of conditional demand analysis. A share of each home's own estimates would
    be exactly collinear with them.
    """
    schema = add_default_end_uses(schema)
    for fuel_index, fuel in enumerate(schema.fuels):
        if fuel.unknown == ADD_RESIDUAL and fuel.end_uses:
            derived = add_derived_columns(raw_table, schema)
            column = f"Unknown use of {fuel.name}"
            while derived.find_column(column):
                column += "_"
            key = format_end_use_key(max(map(parse_end_use_key, fuel.keys)) + 1)
            label = RESIDUAL_LABEL if RESIDUAL_LABEL not in fuel.labels else column
            added = EndUse(column, label, key="" if key == format_end_use_key(len(fuel.keys)) else key)
            completed = replace(fuel, end_uses=(*fuel.end_uses, added), unknown=key)
            schema = replace(
                schema,
                fuels=(*schema.fuels[:fuel_index], completed, *schema.fuels[fuel_index + 1 :]),
                derived={**schema.derived, column: _format_initial_estimate(derived, fuel)},
            )
    return schema


def _format_initial_estimate(raw_table: RawTable, fuel: Fuel) -> str:
    """Return the constant as a formula: a share of the median total estimate, which is robust to outliers.

    The bills are used instead if the estimates have not been generated yet.
    """
    columns = [end_use.column for end_use in fuel.end_uses]
    summed_columns = (
        columns if all(map(raw_table.find_column, columns)) else filter(raw_table.find_column, [fuel.bill])
    )
    sums = sum(
        (np.fmax(read_numbers(raw_table, name)[0], 0) for name in summed_columns),
        np.zeros(len(raw_table.frame)),
    )
    median = np.median(sums[sums > 0]) if sums.any() else 0.0
    return np.format_float_positional(INITIAL_RESIDUAL_SHARE * median, 2, fractional=False, trim="-")
