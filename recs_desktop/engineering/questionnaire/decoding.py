"""Decoding of one question's responses into numbers or category indices."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.io.codes import match_codes
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.quantities import NO_UNIT, DisplayUnit
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.schema.responses import ResponseMapping

UNKNOWN_RESPONSE = "unknown"
NEGATION_PREFIX = "not_"
MIN_COLUMNS_FOR_NONRESPONSE = 4
MAX_BLANK_SHARE = 0.75
"""A home that leaves a larger share of the questions blank did not take part in the survey."""
BOOLEAN_RESPONSES = dict.fromkeys(("yes", "y", "true", "t", "x", "checked"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "f", "none", "unchecked"), 0.0
)


@dataclass(frozen=True)
class ValueDomain:
    """The valid values of a question: a number from `low` to `high`, or one of `categories`."""

    label: str
    low: float = 0.0
    high: float = math.inf
    categories: tuple[str, ...] = ()
    is_discrete: bool = True
    """True for a category, a count or ownership, where the mean is not a valid imputed value."""
    display_unit: DisplayUnit = NO_UNIT
    """The unit in which `description` gives the bounds."""

    @property
    def negated_categories(self) -> tuple[str, ...]:
        """The values that only rule out a fuel. Each is encoded as the bitwise complement of its index."""
        is_main_fuel = self.categories[:2] in (("gas", "electric"), ("electric", "gas"))
        return tuple(NEGATION_PREFIX + category for category in self.categories[:2]) if is_main_fuel else ()

    @property
    def description(self) -> str:
        if self.categories:
            return f"one of {join_with_and(self.categories, len(self.categories))}"
        unit = self.display_unit
        low, high = (
            f"{value:g}" if unit.is_identity else unit.format_number(value) for value in (self.low, self.high)
        )
        return f"from {low} to {high}"

    def encode_value(self, code_value: float | str, factor: float = 1.0, offset: float = 0.0) -> float | None:
        """Return `code_value` as a category index or a number; NaN if it is "unknown"; None if invalid.

        A numeric `code_value` is multiplied by `factor`, and then `offset` is added.
        """
        word = normalize_response(code_value)
        if word == UNKNOWN_RESPONSE:
            return math.nan
        if self.categories:
            category = word.replace(" ", "_")
            if category in self.negated_categories:
                return ~self.categories.index(category.removeprefix(NEGATION_PREFIX))
            return self.categories.index(category) if category in self.categories else None
        number = BOOLEAN_RESPONSES.get(word) if isinstance(code_value, str) else code_value * factor + offset
        return number if number is not None and self.low <= number <= self.high else None


def normalize_response(response: object) -> str:
    """Return the form in which responses are compared: "Yes " gives "yes", and 2.0 gives "2"."""
    return format_code(response).strip().casefold()


def list_distinct_responses(raw_table: RawTable, column: str) -> list[str]:
    """Return the distinct responses in `column`, most frequent first, as keys for `ResponseMapping.codes`.

    A blank is "".
    """
    series = raw_table.get_column(column)
    responses: dict[str, str] = {}
    for response in series.value_counts().index:
        responses.setdefault(normalize_response(response), format_code(response).strip())
    return list(dict.fromkeys([*responses.values(), *([""] if series.isna().any() else [])]))


def find_nonrespondents(raw_table: RawTable, questions: Iterable[ResponseMapping]) -> BoolArray:
    """Return a mask of the homes that left nearly all questions blank, of those with no code for one."""
    columns = {question.column for question in questions if question.column and "" not in question.codes}
    if len(columns) < MIN_COLUMNS_FOR_NONRESPONSE:
        return np.zeros(len(raw_table.frame), dtype=bool)
    return np.mean([raw_table.get_column(column).isna() for column in columns], axis=0) > MAX_BLANK_SHARE


def _encode_user_value(code_value: float | str, question: ResponseMapping, domain: ValueDomain) -> float:
    """Encode a value that is set in `question`. Raises `UserError` if it is outside `domain`."""
    value = domain.encode_value(code_value, question.factor, question.offset)
    if value is None:
        raise UserError(
            f"{domain.label} cannot be “{format_code(code_value)}”: it must be {domain.description}."
        )
    return value


def read_responses(
    raw_table: RawTable, schema: DataSchema, question: ResponseMapping, domain: ValueDomain
) -> FloatArray:
    """Return each home's response to `question`, as a number or a category index.

    The value is NaN where the response is blank, "unknown" or a missing-value code of `schema`. Any other
    response outside `domain` raises a validation error that names its row.
    """
    if not question.column:
        value = math.nan if question.value == "" else _encode_user_value(question.value, question, domain)
        return np.full(len(raw_table.frame), float(value))
    series = raw_table.get_column(question.column)
    encoded_codes = {
        normalize_response(code): _encode_user_value(code_value, question, domain)
        for code, code_value in question.codes.items()
    }
    row_codes, distinct = pd.factorize(series)
    first_rows = (
        np.unique(row_codes, return_index=True)[1][-len(distinct) :]
        if len(distinct)
        else np.array([], dtype=int)
    )
    numbers = read_numbers(raw_table, question.column)[0][first_rows]
    coded_columns = map(raw_table.find_column, schema.missing_columns)
    uses_missing_codes = not schema.missing_columns or series.name in coded_columns
    missing_mask = match_codes(series.iloc[first_rows], schema.missing if uses_missing_codes else ())
    labels = raw_table.value_labels.get(raw_table.find_column(question.column), {})

    def decode_response(response: object, number: float, is_missing: bool) -> float | None:
        label = labels.get(format_code(response), response)
        for word in (normalize_response(response), normalize_response(label)):
            if word in encoded_codes:
                return encoded_codes[word]
        if is_missing:
            return math.nan
        return domain.encode_value(
            str(response) if math.isnan(number) else number, question.factor, question.offset
        )

    values = list(map(decode_response, distinct, numbers.tolist(), missing_mask, strict=True))
    message = (
        f"“{{}}” is not an answer for “{domain.label}”, which must be {domain.description}. Say what it "
        "stands for, or list it among the missing-value codes."
    )
    invalid_indices = [index for index, value in enumerate(values) if value is None]
    raise_if_invalid(raw_table.build_issues(np.isin(row_codes, invalid_indices), question.column, message))
    # A blank has the index -1, which selects the last element.
    return np.array([*values, encoded_codes.get("", math.nan)], dtype=float)[row_codes]
