"""Mapping of a public survey's responses to the characteristics of the engineering model."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.engineering.assumptions import EngineeringParameters, load_characteristic_definitions
from recs_desktop.engineering.characteristics import HomeCharacteristics, build_characteristics
from recs_desktop.engineering.typical_values import apply_typical_values
from recs_desktop.io.codes import resolve_codes
from recs_desktop.io.public import codes
from recs_desktop.io.public.definitions import CharacteristicRule, CodeScale, PublicSurvey, iter_rule_columns
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.numeric_columns import read_valid_numbers
from recs_desktop.schema.raw_table import RawTable

NONRESPONSE_CODES = tuple(code.value for code in codes.NONRESPONSE_CODES)


def _normalize_code(value: object) -> str:
    """Return `value` in the form that the survey's scales use: 2, 2.0 and "02" all give "2"."""
    text = str(value).strip().upper()
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return text


@dataclass(frozen=True)
class _RuleEvaluator:
    """Evaluates the rule of one characteristic to a number from `low` to `high`, or a category index.

    A missing response gives NaN.
    """

    raw_table: RawTable
    survey: PublicSurvey
    low: float = -math.inf
    high: float = math.inf
    categories: tuple[str, ...] = ()

    def evaluate(self, rule: CharacteristicRule) -> FloatArray:
        if isinstance(rule, float | int):
            return np.full(len(self.raw_table.frame), float(rule))
        if isinstance(rule, str):
            column, _, name = rule.partition(":")
            if not self.raw_table.find_column(column):
                return np.full(len(self.raw_table.frame), np.nan)
            scale: CodeScale = self.survey.scales[name] if name else {"else": "number"}
            return (
                self._read_numeric_column(column, scale)
                if "else" in scale
                else self._read_coded_column(column, scale)
            )
        if rule.first:
            return reduce(
                lambda values, fallback: np.where(np.isnan(values), fallback, values),
                map(self.evaluate, rule.first),
            )
        return reduce(np.add if rule.sum else np.multiply, map(self.evaluate, rule.sum or rule.product))

    def _raise_if_invalid(self, is_invalid: BoolArray, column: str, message: str) -> None:
        advice = " Correct it, or list it among the missing-value codes."
        raise_if_invalid(self.raw_table.build_issues(is_invalid, column, message + advice))

    def _read_numeric_column(self, column: str, scale: CodeScale) -> FloatArray:
        raw_values = read_valid_numbers(self.raw_table, column)
        numbers = np.where(np.isin(raw_values, NONRESPONSE_CODES), np.nan, raw_values)
        for code in scale.keys() - {"else"}:
            numbers[raw_values == float(code)] = scale[code]
        is_out_of_range = (numbers < self.low) | (numbers > self.high)
        if is_out_of_range.any():
            self._raise_if_invalid(
                is_out_of_range, column, f"{{}} is not from {self.low:g} to {self.high:g}."
            )
        return numbers

    def _read_coded_column(self, column: str, scale: CodeScale) -> FloatArray:
        index, distinct = pd.factorize(self.raw_table.get_column(column).to_numpy())
        # SAS writes a blank as a full stop.
        value_by_code: CodeScale = dict.fromkeys((*map(str, NONRESPONSE_CODES), "", "."), math.nan)
        value_by_code |= scale
        decoded = []
        for distinct_index, value in enumerate(distinct):
            decoded_value = value_by_code.get(_normalize_code(value))
            if decoded_value is None:
                self._raise_if_invalid(
                    index == distinct_index, column, f"“{{}}” is not a code of {self.survey.title} here."
                )
            decoded.append(
                self.categories.index(decoded_value) if isinstance(decoded_value, str) else decoded_value
            )
        return np.array([*decoded, np.nan])[index]


def extract_responses(raw_table: RawTable, survey: PublicSurvey, schema: DataSchema) -> RawTable:
    """Return only the question columns, so that no rule can read a bill. Missing codes become blank."""
    questions = list(filter(None, map(raw_table.find_column, survey.questions)))
    row_columns = [
        join.row_column for join in raw_table.history.joins if raw_table.find_column(join.row_column)
    ]
    responses = replace(raw_table, frame=raw_table.frame[questions + row_columns])
    # The survey's own codes keep their meaning: "not applicable" often says that a home has none.
    missing = tuple(
        code for code in schema.missing if _normalize_code(code) not in map(str, NONRESPONSE_CODES)
    )
    columns = tuple(filter(responses.find_column, schema.missing_columns or questions))
    return (
        resolve_codes(responses, DataSchema(missing=missing, missing_columns=columns))
        if columns
        else responses
    )


def find_asked_characteristics(raw_table: RawTable, survey: PublicSurvey) -> set[str]:
    """Return the names of the characteristics that `raw_table` has a question for."""
    return {
        name
        for name, rule in survey.characteristics.items()
        if any(map(raw_table.find_column, iter_rule_columns(rule)))
    }


def read_response_values(raw_table: RawTable, survey: PublicSurvey) -> dict[str, FloatArray]:
    """Return each characteristic's number or category index by name, with NaN where it is not reported."""
    definitions = load_characteristic_definitions()
    evaluators = {
        name: _RuleEvaluator(raw_table, survey, definition.low, definition.high)
        for name, definition in definitions.numeric.items()
    }
    for name, categorical in definitions.categorical.items():
        evaluators[name] = _RuleEvaluator(raw_table, survey, categories=categorical.categories)
    return {
        name: evaluator.evaluate(survey.characteristics.get(name, np.nan))
        for name, evaluator in evaluators.items()
    }


def read_characteristics(
    raw_table: RawTable, survey: PublicSurvey, parameters: EngineeringParameters
) -> HomeCharacteristics:
    """Return every characteristic, with a typical value where a response is missing or not asked for."""
    responses = read_response_values(raw_table, survey)
    homes = build_characteristics(responses.__getitem__, parameters)
    return apply_typical_values(homes, responses, find_asked_characteristics(raw_table, survey), parameters)


def compute_summed_columns(raw_table: RawTable, survey: PublicSurvey) -> dict[str, FloatArray]:
    """Return each column of `survey.sums` whose components are all in `raw_table`."""
    sums = {
        name: rule
        for name, rule in survey.sums.items()
        if all(map(raw_table.find_column, survey.list_source_columns(name)))
    }
    return {name: _RuleEvaluator(raw_table, survey).evaluate(rule) for name, rule in sums.items()}
