"""Missing values in a file of bills: declared codes, utilities' placeholders and undeclared codes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recs_desktop.billing.errors import BillsError, confirm_check
from recs_desktop.core.arrays import FloatArray
from recs_desktop.io.codes import match_codes
from recs_desktop.io.sentinels import find_sentinels
from recs_desktop.schema.data_schema import BillsFile
from recs_desktop.schema.numeric_columns import read_valid_numbers
from recs_desktop.schema.raw_table import RawTable, format_code

PLACEHOLDERS = ("Not Available", "Not Applicable", "N/A")


def mask_missing(file: RawTable, column: str, codes: Sequence[str] = ()) -> RawTable:
    """Return a table with only `column`, in which `codes` and the `PLACEHOLDERS` are blank."""
    values = file.get_column(column)
    return replace(file, frame=values.mask(match_codes(values, (*codes, *PLACEHOLDERS))).to_frame())


def read_masked_numbers(file: RawTable, column: str, codes: Sequence[str]) -> FloatArray:
    """Return the numbers in `column`, with NaN for `codes` and placeholders. Raise for any other text."""
    return read_valid_numbers(mask_missing(file, column, codes), column)


def find_undeclared_codes(values: FloatArray) -> list[float]:
    """Return the sentinels among `values`, except a credit that only cancels bills of the same size."""
    return [
        code
        for code in find_sentinels(values)
        if code > 0 or np.sum(values == code) > np.sum(values == -code)
    ]


def check_undeclared_codes(file: RawTable, column: str, values: FloatArray, settings: BillsFile) -> None:
    """Raise `BillsError` if `values`, the numbers in `column`, include an undeclared missing-value code."""
    if "codes" in settings.confirmed or not (codes := find_undeclared_codes(values)):
        return
    texts = tuple(map(format_code, codes))
    message = (
        "{} is far more frequent than values of its size, so it is most likely a missing-value code. "
        "Declare it as one, or confirm that it is a real value."
    )
    raise BillsError(
        file.build_issues(np.isin(values, codes), column, message),
        f"In {column}, is {' or '.join(texts)} a missing-value code?",
        {"Missing": {"missing": (*settings.missing, *texts)}, "Real value": confirm_check(settings, "codes")},
    )
