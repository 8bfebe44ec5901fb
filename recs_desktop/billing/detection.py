"""Detecting the roles of a bills file's columns from their values, where their names are not enough."""

import re
from contextlib import suppress
from itertools import permutations

import numpy as np
import pandas as pd

from recs_desktop.billing.bill_rows import encode_days
from recs_desktop.billing.column_names import (
    find_month_headings,
    is_known_unit,
    normalize_label,
    strip_unit_gloss,
)
from recs_desktop.billing.missing_values import PLACEHOLDERS
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.io.dates import parse_date, parse_days
from recs_desktop.schema.raw_table import ORIGIN_FILE_COLUMN, RawTable, format_code
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_name

MAX_LABEL_COUNT = 200
"""A text column with more distinct values holds no fuels, units, directions or statuses."""
MAX_SAMPLE_HOMES = 200
MIN_CHAINED_SHARE = 0.6

EXPORT = re.compile(r"(?i)export|received|feed.?in|returned|surplus|outflow|reverse\b|to.?grid|einspeis")
PRODUCTION = re.compile(r"(?i)^\W*((solar|pv|gross)\W*)?(generat\w+|produc\w+)\W*$")
ESTIMATE = re.compile(r"(?i)(?<!not )(?<!non-)(?<!un)estimat|^\W*est\W*(read\w*)?$")
OTHER_COMMODITY = re.compile(
    r"(?i)^(water|wasser)(\W+(usage|use|billing|meter|service))?$|potable|sewer|waste|irrigation|trash|refuse"
    r"|steam|district|chilled|wood|pellet|coal|coke|diesel"
)
TOTAL_LABEL = re.compile(r"(?i)^\W*(total|sum|net)\b(?!.*meter)")
NOT_ENERGY_UNIT = re.compile(r"(?i)k?(w|va|varh?|vah)")
_TYPE_COLUMN_NAMES = ("type", "metertype", "servicetype", "utilitytype", "usagetype")
TIME_OF_DAY = re.compile(r"(?i)\d{1,2}:\d\d(:\d\d)?\s*([ap]\.?m\.?)?(\s*(-|–|to)\s*\d.*)?")


@memoize_on_instance
def encode_labels(file: RawTable, column: str) -> tuple[IndexArray, list[str]]:
    """Return each row's index into the sorted labels of `column`, and those labels.

    Values without a label are converted to text. The last label is "", for blanks.
    """
    if not column:
        return np.zeros(len(file.frame), np.intp), [""]
    indices, values = file.get_column(column).factorize(sort=True)
    labels = file.value_labels.get(file.find_column(column), {})
    return indices % (len(values) + 1), [*(labels.get(code, code) for code in map(format_code, values)), ""]


def match_rows(file: RawTable, column: str, pattern: re.Pattern[str]) -> BoolArray:
    """Return whether each row's label in `column` matches `pattern`."""
    indices, texts = encode_labels(file, column)
    return np.array([bool(pattern.search(text)) for text in texts])[indices]


@memoize_on_instance
def get_label_columns(file: RawTable) -> dict[str, list[str]]:
    """Return the distinct labels of each text or labelled column that has at most `MAX_LABEL_COUNT`."""
    return {
        name: [text for text in encode_labels(file, name)[1] if text and text not in PLACEHOLDERS]
        for name, values in file.frame.items()
        if isinstance(name, str)
        and name not in (*file.history.repeated, ORIGIN_FILE_COLUMN)
        and (values.dtype == "str" or name in file.value_labels)
        and 0 < values.nunique() <= MAX_LABEL_COUNT
    }


@memoize_on_instance
def has_repeated_levels_within_homes(file: RawTable, id_column: str, column: str) -> bool:
    """Return whether `column` varies within some home and repeats its values there.

    A meter number does so, and an invoice number does not.
    """
    if not file.find_column(id_column) or column in file.history.repeated:
        return False
    home_indices, value_indices = (
        file.get_column(name).factorize(use_na_sentinel=False)[0] for name in (id_column, column)
    )
    pairs = pd.unique(home_indices.astype(np.int64) * len(value_indices) + value_indices)
    value_counts = np.bincount(pairs // len(value_indices))
    varies = value_counts > 1
    bill_count = np.bincount(home_indices)[varies].sum() * max(1, len(find_month_headings(file)))
    return bool(varies.any() and value_counts[varies].sum() <= bill_count / 2)


def _is_fuel_column(file: RawTable, id_column: str, column: str, labels: list[str]) -> bool:
    fuel_types = [
        infer_fuel_from_name(label) or ("other" if OTHER_COMMODITY.search(label) else "") for label in labels
    ]
    if all(fuel_types) and normalize_label(column) in _TYPE_COLUMN_NAMES:
        return True
    # A single letter is a fuel only among other fuels, since meters have letters too.
    names_other_fuel = any(
        fuel_type not in ("", ELECTRICITY) and (len(label) > 1 or all(fuel_types))
        for label, fuel_type in zip(labels, fuel_types, strict=True)
    )
    return (
        names_other_fuel
        and len(set(fuel_types)) > 1
        and has_repeated_levels_within_homes(file, id_column, column)
    )


def _is_status_column(column: str, labels: list[str]) -> bool:
    has_read_codes = {"a", "e"} <= set(map(normalize_label, labels)) and re.search(
        r"(?i)read|type|flag|qual", column
    )
    return bool(has_read_codes or "estimat" in column.casefold() or any(map(ESTIMATE.search, labels)))


@memoize_on_instance
def detect_label_roles(file: RawTable, id_column: str) -> dict[str, list[str]]:
    """Return the columns whose labels match each detectable role, in the order of the file."""
    roles: dict[str, list[str]] = {role: [] for role in ("fuel", "unit", "status", "direction", "time")}
    for column, labels in get_label_columns(file).items():
        if column == file.find_column(id_column) or not labels:
            continue
        units = [strip_unit_gloss(label) for label in labels]
        is_unit = 2 * sum(map(is_known_unit, units)) >= len(units) and max(map(len, units)) > 1
        for role, matches in {
            "unit": is_unit,
            "fuel": not is_unit and _is_fuel_column(file, id_column, column, labels),
            "status": _is_status_column(column, labels),
            "direction": any(EXPORT.search(label) or PRODUCTION.search(label) for label in labels)
            and has_repeated_levels_within_homes(file, id_column, column),
            "time": all(map(TIME_OF_DAY.fullmatch, labels)),
        }.items():
            if matches:
                roles[role].append(column)
    roles["time"].sort(key=lambda column: "end" in column.casefold())
    return roles


@memoize_on_instance
def find_date_columns(file: RawTable) -> list[str]:
    """Return the text or timestamp columns whose first 20 values are all dates that include a day."""
    columns = []
    for name, values in file.frame.items():
        if values.dtype.kind not in "fiub" and name not in file.history.repeated:
            texts = values[~values.isin(PLACEHOLDERS)].dropna().head(20)
            days = np.fmax(parse_days(texts, "day-first"), parse_days(texts, "month-first"))
            if len(texts) and not np.isnan(days).any() and not parse_date(str(texts.iloc[0]))[1]:
                columns.append(str(name))
    return columns


def _compute_chained_share(home_indices: IndexArray, start: FloatArray, end: FloatArray) -> float:
    """Return the share of periods that exceed a day and start on, or the day after, an end in their home."""
    is_dated = ~np.isnan(start + end)
    starts, ends = encode_days(home_indices, start), encode_days(home_indices, end)
    is_chained = (np.isin(starts, ends) | np.isin(starts - 1, ends)) & (end - start > 1)
    return int(is_chained.sum()) / max(int(is_dated.sum()), 1)


@memoize_on_instance
def rank_date_pairs(
    file: RawTable, id_column: str, known_columns: tuple[str, ...]
) -> dict[tuple[str, str], float]:
    """Score the pairs of date columns that could be the start and end of each bill.

    The score is the share of bills that start where another ends. Pairs below `MIN_CHAINED_SHARE` are
    omitted. `known_columns` are dates according to their names or the settings.
    """
    columns = list(
        dict.fromkeys([*filter(None, map(file.find_column, known_columns)), *find_date_columns(file)])
    )
    shares: dict[tuple[str, str], float] = {}
    with suppress(UserError):
        home_indices = file.get_column(id_column).factorize(sort=True)[0]
        is_sampled = home_indices % (home_indices.max(initial=0) // MAX_SAMPLE_HOMES + 1) == 0
        for order in ("day-first", "month-first") if columns[1:] else ():
            days = {column: parse_days(file.get_column(column)[is_sampled], order) for column in columns}
            for start, end in permutations(columns, 2):
                share = _compute_chained_share(home_indices[is_sampled], days[start], days[end])
                shares[start, end] = max(share, shares.get((start, end), 0))
    return {pair: share for pair, share in shares.items() if share >= MIN_CHAINED_SHARE}
