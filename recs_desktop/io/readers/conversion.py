"""Conversion of a `Sheet` to a `RawTable`: normalized names, data rows only, and numeric column types."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import find_currency_amounts, match_pattern, parse_numbers
from recs_desktop.core.progress import Progress
from recs_desktop.io.readers.data_rows import find_data_rows
from recs_desktop.io.readers.sheet import ColumnValues, Sheet, is_blank
from recs_desktop.schema.raw_table import RawTable, TableHistory

DIGIT_CODE_PATTERN = r"^0\d+$|^\d{16,}$"
"""Digit strings that a float would not preserve: those with leading zeros, or 16 digits or more."""
WHITESPACE_PATTERN = r"[\s\p{Z}\p{Cc}\x{FEFF}\x{200B}]+"


class NoRowsError(UserError):
    def __init__(self, file_name: str) -> None:
        super().__init__(f"{file_name} has no rows of data.")


def _normalize_texts(texts: pa.Array) -> pa.Array:
    """Normalize whitespace and Unicode composition, and replace empty texts by null."""
    if match_pattern(texts, r"[^ -~]|  ").any():
        encoded = pc.replace_substring_regex(texts, WHITESPACE_PATTERN, " ").dictionary_encode()
        composed = [unicodedata.normalize("NFC", text) for text in encoded.dictionary.to_pylist()]
        texts = pa.array(composed, texts.type).take(encoded.indices)
    texts = pc.ascii_trim_whitespace(texts)
    return pc.if_else(pc.equal(texts, ""), None, texts)


def _is_in_float_integer_range(numbers: np.ndarray) -> bool:
    return bool(numbers.min() > -(2**53) and numbers.max() < 2**53)


def _is_integral(numbers: np.ndarray) -> bool:
    return _is_in_float_integer_range(numbers) and np.array_equal(numbers, np.rint(numbers))


def _convert_column(
    name: str, values: ColumnValues, decimal_mark: str
) -> np.ndarray | pd.api.extensions.ExtensionArray:
    if isinstance(values, pa.Array):
        # The first values show that most text columns are not numeric, at a fraction of the cost.
        parsed = parse_numbers(values[:20], decimal_mark)
        if not parsed.is_invalid.any():
            parsed = parse_numbers(values, decimal_mark)
        # Monetary amounts keep their currency signs, so that they cannot be taken for energy.
        if (
            parsed.is_invalid.any()
            or match_pattern(values, DIGIT_CODE_PATTERN).any()
            or find_currency_amounts(values).any()
        ):
            return values.to_pandas().astype("str").array
        values = parsed.numbers
    # IDs and codes should not show as 2.0, but estimates and replicates (x7, BRRWT7) are used as floats.
    if not name[-1:].isdigit() and _is_integral(values[:50]) and _is_integral(values):
        return values.astype(np.int64, copy=False)
    return values.astype(np.float64, copy=False) if _is_in_float_integer_range(values) else values


def convert_sheet(sheet: Sheet, file_name: str, progress: Progress) -> RawTable:
    """Convert `sheet`, removing its columns along the way so that none is held in memory twice."""
    sheet.columns = [
        _normalize_texts(column) if isinstance(column, pa.Array) else column for column in sheet.columns
    ]
    keep_mask = find_data_rows(sheet)
    if not keep_mask.any():
        raise NoRowsError(file_name)
    names = _normalize_texts(pa.array(sheet.column_names, pa.string())).to_pylist()
    name_counts = Counter(names)
    columns = {}
    units = {}
    for position, name in enumerate(names):
        progress.raise_if_cancelled()
        values = sheet.columns.pop(0)
        if not keep_mask.all():
            values = values[keep_mask] if isinstance(values, np.ndarray) else values.filter(keep_mask)
        if name or not is_blank(values).all():
            if not name or name in columns:
                name = f"{name or 'Unnamed'} (column {position + 1})"
            columns[name] = _convert_column(name, values, sheet.decimal_mark)
            if position < len(sheet.units) and (unit := sheet.units[position].strip()):
                units[name] = unit
    frame = pd.DataFrame(columns, index=pd.Index(sheet.row_numbers[keep_mask]), copy=False)
    repeated_names = tuple(name for name, count in name_counts.items() if name and count > 1)
    history = TableHistory(
        sheet.sheet_names,
        sheet.decimal_mark,
        tuple(sheet.messages),
        repeated_names,
        single_precision=tuple(sheet.float32_columns),
        units=units,
    )
    return RawTable(
        file_name, frame, sheet.column_labels, sheet.value_labels, history=history, preamble=sheet.preamble
    )
