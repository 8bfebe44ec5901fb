"""Parsing of numeric text with either decimal mark, thousands separators and currency signs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recs_desktop.core.arrays import BoolArray, FloatArray

NULL_TEXTS = ("", ".", "na", "n/a", "#n/a", "<na>", "nan", "null")
"""Texts that mean a missing value in a numeric column, in any letter case."""
THOUSANDS_SEPARATOR_BY_DECIMAL_MARK = {".": ",", ",": "."}
AMBIGUOUS_NUMBER_PATTERN = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""Matches 1.234 and 1,234, whose values differ by a factor of 1,000 between the two decimal marks."""
_CURRENCY_SIGN = (
    r"(?:(?:US|CA|AU|NZ|HK|[ACRS])?\$|[£¥€₹₩₪₺₽₱₴₦₫฿]|USD|CAD|AUD|NZD|EUR|GBP|CHF|SEK|NOK|DKK|kr\.?|zł|Kč)"
)
_DIGITS = r"([\d.,](?:[\d.,'’ ]*\d)?)"
CURRENCY_FORMATS = (
    (rf"^\(\s*{_CURRENCY_SIGN}\s*{_DIGITS}\s*\)$", r"-\1"),
    (rf"^{_CURRENCY_SIGN}\s*\(\s*{_DIGITS}\s*\)$", r"-\1"),
    (rf"^\(\s*{_DIGITS}\s*{_CURRENCY_SIGN}\s*\)$", r"-\1"),
    (rf"^{_CURRENCY_SIGN}\s*{_DIGITS}\s*(?:-|CR)$", r"-\1"),
    (rf"^([+-]?)\s*{_CURRENCY_SIGN}\s*{_DIGITS}$", r"\1\2"),
    (rf"^{_CURRENCY_SIGN}\s*([+-])\s*{_DIGITS}$", r"\1\2"),
    (rf"^([+-]?){_DIGITS}\s*{_CURRENCY_SIGN}$", r"\1\2"),
    (rf"^{_CURRENCY_SIGN}\s*-$|^-\s*{_CURRENCY_SIGN}$", "0"),
)
"""Patterns of monetary amounts, each with the replacement that gives the signed number. The last is zero in
a spreadsheet's accounting format."""
CURRENCY_PATTERN = "|".join(pattern for pattern, _ in CURRENCY_FORMATS)
_ACCOUNTING_NEGATIVE = r"^\((\d[\d.,]*[.,]\d+)\)$|^(\d[\d.,]*[.,]\d+)-$"
"""(3.20) or 3.20-. An integer in brackets may be a footnote or a column's number, so it does not match."""
_POWERS_OF_TEN = np.array([float(10**power) for power in range(60)])


def _build_number_pattern(decimal_mark: str) -> str:
    thousands_separator = THOUSANDS_SEPARATOR_BY_DECIMAL_MARK[decimal_mark]
    integer_part = rf"([1-9]\d{{0,2}}([{thousands_separator} '’]\d{{3}})+|\d+)"
    return rf"^[+-]?({integer_part}([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][+-]?\d+)?$"


NUMBER_PATTERN = f"{_build_number_pattern('.')}|{_build_number_pattern(',')}"


def match_pattern(texts: pa.Array, pattern: str) -> BoolArray:
    """Return a mask of the `texts` in which the regular expression `pattern` matches. Nulls give False."""
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def normalize_numerals(texts: pa.Array) -> pa.Array:
    """Convert digits, spaces and minus signs to ASCII, drop currency signs, and make `NULL_TEXTS` null."""
    texts = _normalize_characters(texts)
    if match_pattern(texts, CURRENCY_PATTERN).any():
        for pattern, replacement in CURRENCY_FORMATS:
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    return pc.replace_substring_regex(texts, _ACCOUNTING_NEGATIVE, r"-\1\2")


def find_currency_amounts(texts: pa.Array) -> BoolArray:
    return match_pattern(_normalize_characters(texts), CURRENCY_PATTERN)


def _normalize_characters(texts: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "−", "-")
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), pa.array(NULL_TEXTS, texts.type)), None, texts)


@dataclass(frozen=True, eq=False)
class ParsedNumbers:
    numbers: FloatArray
    """NaN for blank and invalid texts."""
    is_invalid: BoolArray
    """True where a text is neither blank nor a number."""


def _parse_with_decimal_mark(texts: pa.Array, decimal_mark: str) -> FloatArray:
    digits = pc.if_else(match_pattern(texts, _build_number_pattern(decimal_mark)), texts, None)
    digits = pc.replace_substring_regex(
        digits, f"[{THOUSANDS_SEPARATOR_BY_DECIMAL_MARK[decimal_mark]} '’]", ""
    )
    return pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)


def parse_numbers(texts: pa.Array, decimal_mark: str) -> ParsedNumbers:
    """Parse `texts` as numbers. If `decimal_mark` is empty, ambiguous texts such as 1.234 are invalid."""
    texts = normalize_numerals(texts)
    if decimal_mark:
        numbers = _parse_with_decimal_mark(texts, decimal_mark)
    else:
        candidates = np.fmax(_parse_with_decimal_mark(texts, "."), _parse_with_decimal_mark(texts, ","))
        numbers = np.where(match_pattern(texts, AMBIGUOUS_NUMBER_PATTERN), np.nan, candidates)
    return ParsedNumbers(numbers, np.isnan(numbers) & texts.is_valid().to_numpy(zero_copy_only=False))


def detect_decimal_marks(columns: Iterable[pa.Array]) -> set[str]:
    """Return the decimal marks that some value requires, in the `columns` that are mostly numeric."""
    marks = set()
    for texts in map(normalize_numerals, columns):
        parses_with_point = match_pattern(texts, _build_number_pattern("."))
        parses_with_comma = match_pattern(texts, _build_number_pattern(","))
        if 2 * (parses_with_point | parses_with_comma).sum() > len(texts) - texts.null_count:
            if (parses_with_point & ~parses_with_comma).any():
                marks.add(".")
            if (parses_with_comma & ~parses_with_point).any():
                marks.add(",")
    return marks


def round_float32_to_decimal(numbers: FloatArray) -> FloatArray:
    """Return the decimals of 6 to 8 significant digits that round to the same 32-bit floats as `numbers`.

    For example, 99999.8984375 gives 99999.9. The shortest match is used, and a value with none is unchanged.
    """
    with np.errstate(over="ignore"):
        float32_values = numbers.astype(np.float32)
    decimals = float32_values.astype(np.float64)
    may_be_inexact = (decimals != np.rint(decimals)) | (np.abs(decimals) > 2**24)
    pending_indices = np.flatnonzero(np.isfinite(decimals) & may_be_inexact)
    for digit_count in (6, 7, 8):
        values = decimals[pending_indices]
        exponents = digit_count - 1 - np.floor(np.log10(np.abs(values))).astype(np.intp)
        # Dividing by an exact power of ten rounds as parsing the decimal does; multiplying by 0.1 does not.
        multipliers = _POWERS_OF_TEN[exponents.clip(0)]
        divisors = _POWERS_OF_TEN[(-exponents).clip(0)]
        rounded = np.rint(values * multipliers / divisors) * divisors / multipliers
        is_match = np.abs(rounded) <= np.finfo(np.float32).max
        is_match &= np.where(is_match, rounded, 0).astype(np.float32) == float32_values[pending_indices]
        decimals[pending_indices[is_match]] = rounded[is_match]
        pending_indices = pending_indices[~is_match]
    return decimals
