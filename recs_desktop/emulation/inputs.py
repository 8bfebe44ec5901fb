"""A simulator's inputs: their types and ranges in its runs, and their values in a table of runs or homes."""

import dataclasses
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.numeric_columns import read_numbers, read_valid_numbers
from recs_desktop.schema.raw_table import RawTable, format_code

MAX_CATEGORIES = 200
_NUMBER_WITH_SUFFIX = re.compile(r"-?\d[\d.,]*(\s*[^\d\s].*)")


def _read_categories(table: RawTable, column: str) -> pd.Categorical:
    """Return the values as text, ignoring case and outer spaces. A blank is the category ""."""
    indices, values = pd.factorize(table.get_column(column))
    texts = [*(format_code(value).strip().casefold() for value in values.tolist()), ""]
    return pd.Categorical(texts)[indices].remove_unused_categories()


def _remove_suffix(table: RawTable, column: str, suffix: str) -> RawTable:
    values = table.get_column(column)
    if not suffix or values.dtype.kind in "fiub":
        return table
    stripped = values.astype("str").str.replace(rf"(?i)\s*{re.escape(suffix)}\s*$", "", regex=True)
    return dataclasses.replace(table, frame=table.frame.assign(**{str(values.name): stripped}))


@dataclass(frozen=True)
class NumericInput:
    name: str
    low: float
    high: float
    mean: float
    sd: float
    suffix: str = ""
    """The unit that follows every number in the runs, as in "68F"."""

    def read_values(self, table: RawTable, column: str) -> FloatArray:
        """Return the numbers in `column`, with NaN for blanks."""
        return read_valid_numbers(_remove_suffix(table, column, self.suffix), column)

    def find_outside(self, values: FloatArray) -> BoolArray:
        return ~((values >= self.low) & (values <= self.high))


@dataclass(frozen=True)
class CategoricalInput:
    name: str
    categories: tuple[str, ...]

    def read_values(self, table: RawTable, column: str) -> FloatArray:
        """Return each row's index in `categories`, or NaN for a category that no run has."""
        codes = _read_categories(table, column).set_categories(self.categories).codes
        return np.where(codes < 0, np.nan, codes)

    def find_outside(self, values: FloatArray) -> BoolArray:
        return np.isnan(values)


SimulatorInput = NumericInput | CategoricalInput


def _find_common_suffix(categories: pd.Index) -> str:
    matches = [_NUMBER_WITH_SUFFIX.fullmatch(category) for category in categories]
    suffixes = {match[1].strip() if match else "" for match in matches}
    return suffixes.pop() if len(suffixes) == 1 and len(categories) > 1 else ""


def is_numeric_column(runs: RawTable, column: str) -> bool:
    """Return whether most values of `column` that are not blank are numbers, or all have one unit."""
    values = runs.get_column(column)
    if values.dtype.kind in "fiu" or _find_common_suffix(_read_categories(runs, column).categories):
        return True
    return bool(np.isfinite(read_numbers(runs, column)[0]).sum() > values.notna().sum() / 2)


def describe_input(runs: RawTable, column: str, is_categorical: bool) -> SimulatorInput:
    """Return the input in `column` of `runs`. It is numeric if its values are, unless `is_categorical`."""
    if is_categorical or not is_numeric_column(runs, column):
        categories = _read_categories(runs, column).categories
        if len(categories) > min(MAX_CATEGORIES, len(runs.frame) / 2):
            raise UserError(
                f"{runs.name}, column {column}: it has {len(categories):,} categories in {len(runs.frame):,} "
                f"runs. An input can have at most {MAX_CATEGORIES}, with two runs each on average."
            )
        return CategoricalInput(column, tuple(categories))
    is_text = runs.get_column(column).dtype.kind not in "fiub"
    suffix = _find_common_suffix(_read_categories(runs, column).categories) if is_text else ""
    values = read_valid_numbers(_remove_suffix(runs, column, suffix), column)
    message = "the input is blank. Fill it in, or make the input categorical, so that a blank is a category."
    raise_if_invalid(runs.build_issues(np.isnan(values), column, message))
    statistics = (values.min(), values.max(), values.mean(), values.std())
    low, high, mean, sd = map(float, statistics)
    return NumericInput(column, low, high, mean, sd, suffix)
