"""Special codes in data columns: matching them, and excluding them from arithmetic."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec.structs import replace

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import parse_numbers, round_float32_to_decimal
from recs_desktop.io.levels import encode_categories, get_code_labels, normalize_text
from recs_desktop.io.public.codes import find_public_codes
from recs_desktop.io.public.definitions import SpecialCode
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.numeric_columns import DIGIT_BY_BOOLEAN_TEXT, read_valid_numbers
from recs_desktop.schema.raw_table import RawTable, format_code

LEAVE_OUT = "leave out"

_NONRESPONSE_LABEL = re.compile(
    r"refus(ed|al)|(do not|don.?t) know|not (applicable|asked|answered|stated|reported)|no (answer|response)"
    r"|missing|withheld|n/a|prefer not to (say|answer)",
    re.IGNORECASE,
)


class UnresolvedCodesError(UserError):
    """A column holds codes for ranges where amounts are needed. Resolved by setting `DataSchema.codes`."""

    def __init__(self, file_name: str, column: str, codes: Sequence[SpecialCode]) -> None:
        self.column = column
        self.codes = tuple(codes)
        meanings = "; ".join(f"{format_code(float(code.value))}: {code.meaning}" for code in codes)
        example = f"{column} = {{ {format_code(float(codes[0].value))} = {max(codes[0].low, 0):g} }}"
        super().__init__(
            f"{file_name}, column {column}: it holds codes for a range, not an amount ({meanings}). Say what "
            f'each stands for or "{LEAVE_OUT}".',
            f"In a specification, that is {example} under [layout.codes].",
        )


def parse_user_numbers(texts: Sequence[str]) -> FloatArray:
    """Parse codes or bounds that the user entered, with a decimal point. Other text gives NaN."""
    return parse_numbers(pa.array(texts, pa.string()), ".").numbers


def _parse_code_values(texts: Sequence[str]) -> FloatArray:
    return parse_user_numbers(
        [text if text not in ("true", "false") else DIGIT_BY_BOOLEAN_TEXT[text] for text in texts]
    )


def match_codes(series: pd.Series, codes: Sequence[str]) -> BoolArray:
    """Return a mask of the values of `series` that are among `codes`.

    Numbers match by value, TRUE and FALSE as 1 and 0, and text in any letter case.
    """
    normalized_codes = list(map(normalize_text, codes))
    if series.dtype.kind in "fiub":
        return np.isin(series.to_numpy(), _parse_code_values(normalized_codes))
    indices, distinct_values = pd.factorize(series)
    texts = [normalize_text(str(text)) for text in distinct_values.tolist()]
    matches_by_value = np.isin(_parse_code_values(texts), _parse_code_values(normalized_codes))
    matches_by_text = pd.Index(texts, dtype="str").isin(normalized_codes)
    return np.append(matches_by_value | matches_by_text, False)[indices]


def _match_column_codes(raw_table: RawTable, column: str, codes: Sequence[str]) -> BoolArray:
    """As `match_codes`, but in a 32-bit column a long code such as 99999999 matches the nearest float."""
    if raw_table.find_column(column) in raw_table.history.single_precision:
        codes = [*codes, *map(str, round_float32_to_decimal(parse_user_numbers(codes)).tolist())]
    return match_codes(raw_table.frame[raw_table.find_column(column)], codes)


def match_codes_or_labels(raw_table: RawTable, column: str, values: Sequence[str]) -> BoolArray:
    """Return a mask of the rows whose code in `column`, or that code's label, is among `values`."""
    series = raw_table.get_column(column)
    normalized_values = set(map(normalize_text, values))
    if (
        not np.isnan(parse_user_numbers(values)).any()
        and raw_table.find_column(column) not in raw_table.value_labels
    ):
        return _match_column_codes(raw_table, column, values)
    codes = encode_categories(series)[1]
    labels = get_code_labels(raw_table, column, codes)
    labeled_codes = [
        code for code, label in zip(codes, labels, strict=True) if normalize_text(label) in normalized_values
    ]
    return _match_column_codes(raw_table, column, [*values, *labeled_codes])


def find_special_codes(raw_table: RawTable, column: str, values: FloatArray) -> tuple[SpecialCode, ...]:
    """Return the special codes among `values`: a public survey's, and any that is labeled as nonresponse."""
    code_by_value = {code.value: code for code in find_public_codes(raw_table, column, values)}
    labels = raw_table.value_labels.get(raw_table.find_column(column), {})
    for value, label in zip(parse_user_numbers(list(labels)).tolist(), labels.values(), strict=True):
        if (
            value
            and value not in code_by_value
            and _NONRESPONSE_LABEL.fullmatch(label.strip())
            and (values == value).any()
        ):
            code_by_value[value] = SpecialCode(value, label, np.nan, np.nan)
    return tuple(code_by_value.values())


def read_value_bounds(raw_table: RawTable, column: str) -> tuple[FloatArray, FloatArray]:
    """Return the (homes,) lower and upper bounds of the values in `column`.

    They are equal for an amount, differ for a range code, and are NaN for a blank or a nonresponse code.
    """
    low = high = values = read_valid_numbers(raw_table, column)
    for code in find_special_codes(raw_table, column, values):
        low = np.where(values == code.value, code.low, low)
        high = np.where(values == code.value, code.high, high)
    return low, high


def raise_if_unresolved_codes(raw_table: RawTable, column: str, unresolved_mask: BoolArray) -> None:
    """Raise UnresolvedCodesError with the codes of the rows in `unresolved_mask`, if there are any."""
    if unresolved_mask.any():
        values = read_valid_numbers(raw_table, column)
        codes = [
            code
            for code in find_special_codes(raw_table, column, values)
            if code.value in values[unresolved_mask]
        ]
        raise UnresolvedCodesError(raw_table.name, raw_table.find_column(column), codes)


def read_decoded_amounts(raw_table: RawTable, column: str) -> FloatArray:
    """Return `column` as numbers, with NaN for blanks and nonresponse codes.

    Raises UnresolvedCodesError if it holds a range code.
    """
    low, high = read_value_bounds(raw_table, column)
    raise_if_unresolved_codes(raw_table, column, low < high)
    return low


def resolve_codes(raw_table: RawTable, schema: DataSchema) -> RawTable:
    """Return `raw_table` with `schema.codes` replaced by their amounts, and `schema.missing` by blanks."""
    if not (schema.missing or schema.codes):
        return raw_table
    missing_columns = [
        name for name in schema.missing_columns if raw_table.find_column(name) or name not in schema.derived
    ]
    raw_table.require_columns([*missing_columns, *schema.codes])
    columns = dict(raw_table.frame.items())
    messages = []
    replaced_masks: dict[str, BoolArray] = {}
    for column, amount_by_code in schema.codes.items():
        name = raw_table.find_column(column)
        for code, amount in amount_by_code.items():
            if (row_mask := _match_column_codes(raw_table, name, [code])).any():
                columns[name] = _replace_code(columns[name], row_mask, amount, raw_table.history.decimal)
                replaced_masks[name] = row_mask | replaced_masks.get(name, False)
                outcome = "is left out" if isinstance(amount, str) else f"is taken as {amount:,.12g}"
                messages.append(f"In {name}, the code {code} {outcome} ({row_mask.sum():,} of the rows).")

    if schema.missing_columns:
        target_columns = set(map(raw_table.find_column, missing_columns))
    else:
        design_columns = (
            schema.weight,
            *schema.replicates,
            schema.strata,
            schema.clusters,
            schema.population,
        )
        target_columns = set(columns) - set(map(raw_table.find_column, (schema.id, *design_columns)))
        target_columns -= {join.row_column for join in raw_table.history.joins}
    for name in target_columns - set(raw_table.history.derived) if schema.missing else ():
        is_replaced = replaced_masks.get(name, np.False_)
        is_missing = _match_column_codes(raw_table, name, schema.missing) & ~is_replaced
        if is_missing.any():
            columns[name] = columns[name].mask(is_missing)
    history = replace(
        raw_table.history, remarks=tuple(dict.fromkeys((*raw_table.history.remarks, *messages)))
    )
    return dataclasses.replace(raw_table, frame=pd.DataFrame(columns, copy=False), history=history)


def _replace_code(
    series: pd.Series, row_mask: BoolArray, amount: float | str, decimal_mark: str
) -> pd.Series:
    if isinstance(amount, str):
        return series.mask(row_mask)
    if series.dtype.kind in "fiub":
        return series.astype(float).mask(row_mask, amount)
    return series.mask(row_mask, format_code(float(amount)).replace(".", decimal_mark or "."))
