"""Adding the derived columns of a data schema to a raw table."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import takewhile

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.derived_columns.formulas import Formula
from recs_desktop.derived_columns.regrouping import regroup_column
from recs_desktop.io.codes import (
    UnresolvedCodesError,
    match_codes_or_labels,
    read_decoded_amounts,
    read_value_bounds,
    resolve_codes,
)
from recs_desktop.schema.data_schema import DataSchema, Regrouping
from recs_desktop.schema.issues import DataValidationError
from recs_desktop.schema.limits import validate_limit
from recs_desktop.schema.raw_table import RawTable, format_code

ColumnDefinition = str | Regrouping


class _RawTableColumns:
    """The `ColumnProvider` of a raw table."""

    def __init__(self, raw_table: RawTable) -> None:
        self._raw_table = raw_table
        self._read_amounts = cache(lambda name: read_decoded_amounts(raw_table, name))

    def get_numbers(self, name: str) -> FloatArray:
        return self._read_amounts(name)

    def match_values(self, name: str, values: Sequence[str]) -> FloatArray:
        return np.where(
            self._raw_table.get_column(name).isna(),
            np.nan,
            match_codes_or_labels(self._raw_table, name, values),
        )

    def is_blank(self, name: str) -> FloatArray:
        column = self._raw_table.get_column(name)
        blank_mask = (
            np.isnan(read_value_bounds(self._raw_table, name)[0])
            if column.dtype.kind in "fi"
            else column.isna()
        )
        return np.asarray(blank_mask, dtype=np.float64)


@contextmanager
def _add_column_name_to_errors(name: str) -> Iterator[None]:
    try:
        yield
    except DataValidationError, UnresolvedCodesError:
        raise
    except UserError as error:
        raise UserError(f"The derived column {name}: {error}") from error


def list_input_columns(name: str, definition: ColumnDefinition) -> list[str]:
    """Return the columns that `definition` reads. Raises UserError for an invalid formula."""
    with _add_column_name_to_errors(name):
        return Formula(definition).columns if isinstance(definition, str) else [definition.column]


def _add_derived_column(raw_table: RawTable, name: str, definition: ColumnDefinition) -> RawTable:
    if not name.strip():
        raise UserError("A derived column needs a name.")
    labels: dict[str, str] = {}
    with _add_column_name_to_errors(name):
        if isinstance(definition, str):
            formula = Formula(definition)
            raw_table.require_columns(formula.columns)
            values = formula.evaluate(_RawTableColumns(raw_table), len(raw_table.frame))
            column = pd.Series(values, raw_table.frame.index)
        else:
            column, labels = regroup_column(raw_table, definition)
    name = raw_table.find_column(name) or name
    return dataclasses.replace(
        raw_table,
        frame=pd.DataFrame({**dict(raw_table.frame.items()), name: column}, copy=False),
        value_labels={**raw_table.value_labels, name: labels},
        history=replace(raw_table.history, derived=(*raw_table.history.derived, name)),
    )


def add_derived_columns(raw_table: RawTable, schema: DataSchema, progress: Progress = SILENT) -> RawTable:
    """Return `raw_table` with the codes of `schema` resolved and its derived columns added.

    A derived column that is already present is not computed again.
    """
    validate_limit("derived columns", len(schema.derived), "The layout")
    if len({name.casefold() for name in schema.derived}) < len(schema.derived):
        raise UserError("Two derived columns have names that differ only in letter case.")
    raw_table = resolve_codes(raw_table, schema)
    for name, definition in schema.derived.items():
        progress.raise_if_cancelled()
        if raw_table.find_column(name) not in raw_table.history.derived:
            raw_table = _add_derived_column(raw_table, name, definition)
    return raw_table


def add_derived_placeholders(raw_table: RawTable, schema: DataSchema) -> RawTable:
    """Return `raw_table` with a blank column for each derived one, so that columns can be found by name."""
    blanks = pd.Series(np.nan, raw_table.frame.index)
    placeholders = {name: blanks for name in schema.derived if not raw_table.find_column(name)}
    if not placeholders:
        return raw_table
    frame = pd.concat([raw_table.frame, pd.DataFrame(placeholders, copy=False)], axis=1)
    return dataclasses.replace(raw_table, frame=frame)


def preview_derived_column(
    raw_table: RawTable, schema: DataSchema, name: str, definition: ColumnDefinition
) -> pd.DataFrame:
    """Return, for every home, the input columns of `definition` followed by its result.

    Bands are shown by their labels. `definition` can read the derived columns of `schema` that precede
    `name`.
    """
    earlier_definitions = dict(takewhile(lambda entry: entry[0] != name, schema.derived.items()))
    input_table = add_derived_columns(raw_table, replace(schema, derived=earlier_definitions))
    output_table = _add_derived_column(input_table, name, definition)
    result = output_table.get_column(name)
    if labels := output_table.value_labels[output_table.find_column(name)]:
        result = result.map(lambda code: labels[format_code(code)], na_action="ignore")
    return pd.concat([*map(input_table.get_column, list_input_columns(name, definition)), result], axis=1)
