"""Reading a column of a raw table as validated numbers."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.numerals import (
    AMBIGUOUS_NUMBER_PATTERN,
    NULL_TEXTS,
    NUMBER_PATTERN,
    find_currency_amounts,
    normalize_numerals,
    parse_numbers,
)
from recs_desktop.schema.issues import ValidationIssue, raise_if_invalid
from recs_desktop.schema.raw_table import RawTable

MAX_MAGNITUDE = 1e30
"""Far above any energy or weight, and far below where sums of squares overflow."""

DIGIT_BY_BOOLEAN_TEXT = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "1"), "1"),
    **dict.fromkeys(("false", "no", "falsch", "faux", "0"), "0"),
}
"""The texts of Boolean columns, as R and Excel write them."""


def _convert_booleans_to_digits(texts: pa.Array) -> pa.Array:
    """Replace Boolean texts by 1 and 0, if `texts` holds nothing else. Among amounts, "no" is an error."""
    lowercase_texts = pc.ascii_lower(texts)
    indices = pc.index_in(lowercase_texts, pa.array(list(DIGIT_BY_BOOLEAN_TEXT), texts.type))
    is_blank = pc.or_(lowercase_texts.is_null(), pc.is_in(lowercase_texts, pa.array(NULL_TEXTS, texts.type)))
    is_boolean = pc.all(pc.or_(indices.is_valid(), is_blank)).as_py()
    return pa.array(list(DIGIT_BY_BOOLEAN_TEXT.values())).take(indices) if is_boolean else texts


def _describe_parse_failure(text: str, decimal_mark: str) -> str:
    if not decimal_mark and re.match(AMBIGUOUS_NUMBER_PATTERN, text):
        return "“{}” may hold a decimal mark or a thousands separator. Set the file's decimal mark."
    if decimal_mark and re.match(NUMBER_PATTERN, text):
        mark_name = "point" if decimal_mark == "." else "comma"
        return f"“{{}}” is not a number where the decimal mark is a {mark_name}."
    return "“{}” is not a number. Correct it, or list it among the missing-value codes."


def _convert_to_arrow(series: pd.Series) -> pa.Array:
    return pa.chunked_array(pa.array(series.astype("str"))).combine_chunks()


def find_currency_rows(raw_table: RawTable, column: str) -> BoolArray:
    """Return a mask of the rows in which `column` holds a number with a currency sign."""
    series = raw_table.get_column(column)
    if series.dtype.kind in "fiub":
        return np.zeros(len(series), dtype=bool)
    return find_currency_amounts(_convert_to_arrow(series))


def check_no_currency(raw_table: RawTable, column: str) -> list[ValidationIssue]:
    """Return an issue for each monetary amount in `column`, which must hold a physical quantity."""
    message = (
        "“{}” has a currency sign, so this column holds costs. Choose a column of quantities, such as kWh."
    )
    return raw_table.build_issues(find_currency_rows(raw_table, column), column, message)


def read_numbers(raw_table: RawTable, column: str) -> tuple[FloatArray, list[ValidationIssue]]:
    """Return the numbers in `column`, and the issues of its invalid values.

    Blank and invalid values are NaN. The array may be a read-only view.
    """
    series = raw_table.get_column(column)
    issues = []
    if series.dtype.kind in "fiub":
        numbers = series.to_numpy(dtype=np.float64)
    else:
        decimal_mark = raw_table.history.decimal
        texts = _convert_to_arrow(series)
        parsed = parse_numbers(_convert_booleans_to_digits(texts), decimal_mark)
        numbers = parsed.numbers
        if parsed.is_invalid.any():
            message = _describe_parse_failure(
                normalize_numerals(texts[parsed.is_invalid.argmax() :][:1])[0].as_py(), decimal_mark
            )
            issues = raw_table.build_issues(parsed.is_invalid, column, message)
    if (is_too_large := np.abs(numbers) > MAX_MAGNITUDE).any():
        message = "the value is infinite, or too large to be meant."
        issues += raw_table.build_issues(is_too_large, column, message)
        numbers = np.where(is_too_large, np.nan, numbers)
    return numbers, issues


def read_valid_numbers(raw_table: RawTable, column: str) -> FloatArray:
    """Return the numbers in `column`, with NaN for blanks. The array may be a read-only view.

    Raises DataValidationError if any other value is not a number.
    """
    numbers, issues = read_numbers(raw_table, column)
    raise_if_invalid(issues)
    return numbers


def read_amounts(
    raw_table: RawTable, column: str, quantity_name: str, blank_message: str = ""
) -> tuple[FloatArray, list[ValidationIssue]]:
    """As `read_numbers`, but negative values and monetary amounts are issues too.

    `quantity_name` names the values in messages. If `blank_message` is set, each blank is an issue with that
    message.
    """
    numbers, issues = read_numbers(raw_table, column)
    issues += check_no_currency(raw_table, column)
    if numbers.min(initial=0) >= 0:
        return numbers, issues
    if blank_message and not issues:
        issues = raw_table.build_issues(np.isnan(numbers), column, blank_message)
    negative_message = (
        f"the {quantity_name} is negative ({{}}). If that is a code, list it among the missing-value codes."
    )
    return numbers, issues + raw_table.build_issues(numbers < 0, column, negative_message)
