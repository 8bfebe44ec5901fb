"""Validating, applying and describing the data corrections in a schema."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.io.levels import MIN_HOMES_PER_LEVEL, encode_categories, get_code_labels
from recs_desktop.io.sentinels import is_sentinel_candidate
from recs_desktop.schema.data_schema import Correction, DataSchema
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import Exclusion, RawTable

TYPICAL_QUANTILES = (0.1, 0.9)
"""A value between these quantiles of its column cannot be the error that a correction was written for."""


def describe_scope(correction: Correction) -> str:
    """Return a phrase for the homes that `correction` applies to, such as "in row 57"."""
    if correction.rows:
        return f"in row{'s' if correction.rows[1:] else ''} {join_with_and(map(str, correction.rows))}"
    return f"where {correction.by} is {correction.level}" if correction.by else "in every home"


def describe_factor(factor: float) -> str:
    return f"multiplied by {factor:,.6g}" if factor >= 1 else f"divided by {1 / factor:,.5g}"


def describe_correction(correction: Correction) -> str:
    columns = join_with_and(correction.columns)
    scope = describe_scope(correction)
    verb = "were" if correction.columns[1:] else "was"
    if correction.action == "rescale":
        return f"{columns} {verb} {describe_factor(correction.factor)} {scope}."
    if correction.action == "missing":
        return f"{columns} {verb} treated as missing {scope}."
    if correction.action == "leave out":
        subject = f"The home {scope} was" if len(correction.rows) == 1 else f"The homes {scope} were"
        return f"{subject} left out because of a suspected data error in {columns}."
    return f"{columns} had a suspected data error {scope}, and {verb} confirmed as correct."


def iter_correction_warnings(schema: DataSchema) -> Iterator[ValidationIssue]:
    return (
        ValidationIssue(describe_correction(correction), casts_doubt=correction.action == "confirm")
        for correction in schema.corrections
    )


def _describe_invalid_fields(correction: Correction) -> str:
    if not correction.columns:
        return "needs its columns"
    if bool(correction.by) != bool(correction.level) or (correction.by and correction.rows):
        return "can have rows, or both by and level, or none of them"
    if correction.action == "rescale" and not (0 < correction.factor < math.inf and correction.factor != 1):
        return "needs a factor above 0, other than 1"
    if correction.action in ("missing", "leave out") and not (correction.rows or correction.by):
        return "needs rows or a level"
    return ""


def select_corrected_homes(raw_table: RawTable, correction: Correction) -> BoolArray:
    """Return a mask of the homes that `correction` applies to. A level matches by code or by label."""
    if correction.rows:
        return raw_table.frame.index.isin(correction.rows)
    if not correction.by:
        return np.ones(len(raw_table.frame), dtype=bool)
    level_indices, codes = encode_categories(raw_table.get_column(correction.by))
    for names in (codes, get_code_labels(raw_table, correction.by, codes)):
        if matches := [
            index for index, name in enumerate(names) if name.casefold() == correction.level.casefold()
        ]:
            return np.isin(level_indices, matches)
    return np.zeros(len(level_indices), dtype=bool)


def find_confirmations(schema: DataSchema, column: str) -> list[Correction]:
    return [
        correction
        for correction in schema.corrections
        if correction.action == "confirm" and column.casefold() in map(str.casefold, correction.columns)
    ]


def find_confirmed_homes(raw_table: RawTable, schema: DataSchema, column: str) -> BoolArray:
    """Return a mask of the homes whose value in `column` is confirmed, by row or by level."""
    is_confirmed = np.zeros(len(raw_table.frame), dtype=bool)
    for correction in find_confirmations(schema, column):
        if correction.rows or correction.by:
            is_confirmed |= select_corrected_homes(raw_table, correction)
    return is_confirmed


def _validate_correction(raw_table: RawTable, correction: Correction) -> None:
    """Raise `UserError` if `correction` is malformed or no longer matches the file.

    `raw_table` must be unfiltered, since a filter may drop the homes that the correction applies to.
    """
    title = (
        f"The correction of {join_with_and(correction.columns or ['nothing'])} {describe_scope(correction)}"
    )
    if error := _describe_invalid_fields(correction):
        raise UserError(f"{title} {error}.")
    raw_table.require_columns(correction.columns)
    is_selected = select_corrected_homes(raw_table, correction)
    advice = f"If {raw_table.name} has been edited or sorted since, remove the correction."
    if is_selected.sum() < max(len(set(correction.rows)), 1):
        raise UserError(f"{title} names homes that the file lacks. {advice}")
    # A level is exported by name, so it must not identify a home, as an ID would.
    if correction.by and is_selected.sum() < MIN_HOMES_PER_LEVEL:
        raise UserError(f"{title} is about fewer than {MIN_HOMES_PER_LEVEL} homes. Give their rows instead.")
    if correction.rows and correction.action != "confirm":
        values = read_numbers(raw_table, correction.columns[0])[0]
        if len(others := values[~is_selected & (values > 0)]):
            low, high = np.quantile(others, TYPICAL_QUANTILES)
            corrected_values = values[is_selected & ~is_sentinel_candidate(values)]
            is_typical = (low < corrected_values) & (corrected_values < high)
            # Values in another unit can partly overlap the others, so only a majority counts.
            if is_typical.sum() > len(corrected_values) / 2:
                raise UserError(f"{title} finds an ordinary value there. {advice}")


def validate_corrections(raw_table: RawTable, schema: DataSchema) -> None:
    for correction in schema.corrections:
        _validate_correction(raw_table, correction)


def _rescale_column(raw_table: RawTable, column: str, is_selected: BoolArray, factor: float) -> pd.Series:
    numbers, issues = read_numbers(raw_table, column)
    # A column with non-numeric text is rejected later, together with the other validation errors.
    if issues:
        return raw_table.get_column(column)
    return pd.Series(np.where(is_selected, numbers * factor, numbers), raw_table.frame.index)


def _find_homes_with_affected_replicates(
    raw_table: RawTable, schema: DataSchema, is_selected: BoolArray, factor: float
) -> BoolArray:
    """Mark the selected homes whose replicate weights were derived from the erroneous weight.

    Their mean replicate weight is within a factor of sqrt(`factor`) of that weight.
    """
    weights = read_numbers(raw_table, schema.weight)[0]
    replicate_sums = sum(read_numbers(raw_table, name)[0] for name in schema.replicates)
    replicate_means = replicate_sums / len(schema.replicates)
    with np.errstate(divide="ignore", invalid="ignore"):
        return is_selected & (np.abs(np.log(replicate_means / weights)) < abs(np.log(factor)) / 2)


def _correct_values(
    raw_table: RawTable, schema: DataSchema, columns: list[str], is_selected: BoolArray, factor: float
) -> RawTable:
    """Multiply `columns` by `factor` in the selected homes. A factor of NaN makes the values missing."""
    masks = dict.fromkeys(columns, is_selected)
    if schema.replicates and raw_table.find_column(schema.weight) in masks:
        is_affected = _find_homes_with_affected_replicates(raw_table, schema, is_selected, factor)
        masks = dict.fromkeys(map(raw_table.find_column, schema.replicates), is_affected) | masks
    values = dict(raw_table.frame.items())
    values |= {name: _rescale_column(raw_table, name, mask, factor) for name, mask in masks.items()}
    return dataclasses.replace(raw_table, frame=pd.DataFrame(values, copy=False))


def _exclude_homes(
    raw_table: RawTable, schema: DataSchema, correction: Correction, is_excluded: BoolArray
) -> RawTable:
    if is_excluded.all():
        raise UserError(f"The corrections leave out every home of {raw_table.name}.")
    history = raw_table.history
    # An `Exclusion` reports the dropped weight, which for single rows would disclose a household's value.
    if correction.by:
        weights = read_numbers(raw_table, schema.weight)[0] if schema.weight else np.ones(len(is_excluded))
        reason = f"{correction.by} is not {correction.level}"
        exclusion = Exclusion(reason, int(is_excluded.sum()), float(np.nansum(weights[is_excluded])))
        history = replace(history, exclusions=(*history.exclusions, exclusion))
    return dataclasses.replace(raw_table.select_rows(~is_excluded), history=history)


def apply_corrections(raw_table: RawTable, schema: DataSchema) -> tuple[RawTable, dict[str, FloatArray]]:
    """Apply the corrections of `schema` in order.

    Returns the corrected table and, for each column that a correction rescales or blanks, the product of
    the factors of each home of the uncorrected `raw_table`. The factor of a blanked value is NaN.
    """
    home_count = len(raw_table.frame)
    home_indices = np.arange(home_count)
    factors: dict[str, FloatArray] = {}
    for correction in schema.corrections:
        if correction.action == "confirm":
            continue
        if not (is_selected := select_corrected_homes(raw_table, correction)).any():
            continue
        if correction.action == "leave out":
            raw_table = _exclude_homes(raw_table, schema, correction, is_selected)
            home_indices = home_indices[~is_selected]
            continue
        columns = list(dict.fromkeys(map(raw_table.find_column, correction.columns)))
        factor = correction.factor if correction.action == "rescale" else np.nan
        raw_table = _correct_values(raw_table, schema, columns, is_selected, factor)
        for column in columns:
            factors.setdefault(column, np.ones(home_count))[home_indices[is_selected]] *= factor
    return raw_table, factors
