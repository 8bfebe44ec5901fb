"""The intermediate table that each format's reader returns, before it is cleaned and typed."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.numerals import CURRENCY_PATTERN, NUMBER_PATTERN

type ColumnValues = NDArray[Any] | pa.Array
"""A column: numbers in NumPy, with NaN for blanks, or text in Arrow."""

FOOTNOTE_PATTERN = re.compile(
    r"\s*(([*†‡]+|# )\s*[^\W\d_]{2}|(sources?|(foot)?notes?|n\.?b\.?|quelle)\s*\d*\s*([:,;\t]|$))",
    re.IGNORECASE,
)
"""Matches the start of a footnote below a table."""

_NUMBER = re.compile(f"{NUMBER_PATTERN}|{CURRENCY_PATTERN}")


@dataclass(eq=False)
class Sheet:
    column_names: list[str]
    columns: list[ColumnValues]
    row_numbers: IndexArray
    """The row numbers that a user sees."""
    decimal_mark: str = "."
    is_typed: bool = False
    """The format distinguishes numbers from text and has only data rows, as statistical formats do."""
    sheet_names: tuple[str, ...] = ()
    """The file's worksheets or archive members, starting with the one that was read."""
    messages: list[str] = field(default_factory=list)
    """Messages about what the reader skipped or assumed."""
    units: list[str] = field(default_factory=list)
    """The row of units under the column names, if there is one."""
    preamble: dict[str, str] = field(default_factory=dict)
    """The pairs of a key and a value above the column names."""
    float32_columns: list[str] = field(default_factory=list)
    column_labels: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(cell.strip()))


def is_blank(values: ColumnValues) -> NDArray[np.bool_]:
    return (
        np.isnan(values)
        if isinstance(values, np.ndarray)
        else values.is_null().to_numpy(zero_copy_only=False)
    )
