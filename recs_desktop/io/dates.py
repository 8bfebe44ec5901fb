"""Parsing of dates and times in text, and inference of the order of day and month."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import SECONDS_PER_DAY
from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import DateOrder
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.raw_table import RawTable, format_code

MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTH_BY_NAME = {name[:length]: month for month, name in enumerate(MONTH_NAMES, 1) for length in (3, 4, 9)}
VALID_YEARS = range(1900, 2100)
MIN_PERIOD_DAYS = 25
MAX_PERIOD_DAYS = 125
"""The lengths of monthly to quarterly periods, which decide between day-first and month-first dates."""
MIN_PERIOD_COUNT = 6

_EPOCH = datetime.date(1970, 1, 1).toordinal()
SPREADSHEET_EPOCH = 25_569
_TIME = r"(?i)[T :]\s*\d{1,2}:\d\d.*$"
_TIME_PARTS = r"(?i)(?:^|[T :])\s*(\d{1,2}):(\d\d)(?::(\d\d))?(?:\.\d+)?\s*(?:([ap])\.?m)?"
_SERIAL_NUMBER = r"[2-6]\d{4}(\.\d+)?"
_IGNORED_TOKEN = re.compile(r"st|nd|rd|th|of|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")


class AmbiguousDateOrder(UserError):
    """The dates of `file_name` are equally plausible with the day first and with the month first."""

    def __init__(self, file_name: str, column: str) -> None:
        self.file_name = file_name
        super().__init__(
            f"{file_name}, column {column}: its dates may have the day or the month first, as 03/04/2020 may "
            "be 3 April or March 4. Say which.",
            "Add --dates day-first or --dates month-first.",
        )


@dataclass(frozen=True, eq=False)
class ParsedDates:
    days: FloatArray
    """Days since 1970-01-01; NaN for a blank."""
    is_month_only: BoolArray
    """True where the text named only a month, whose first day is then in `days`."""


def _split_date(text: str) -> list[str]:
    parts = [
        part
        for part in re.findall(r"\d{1,9}|[^\W\d_]+", text.casefold())
        if not _IGNORED_TOKEN.fullmatch(part)
    ]
    if len(parts) == 1 and len(parts[0]) in (6, 8):
        return list(filter(None, (parts[0][:4], parts[0][4:6], parts[0][6:])))
    return parts


def parse_year(text: str) -> int:
    """Return the year in `text`. Two digits denote a year from 1970 to 2069."""
    return int(text) if len(text) > 2 else int(text) + (1900 if int(text) >= 70 else 2000)


def _needs_order(parts: list[str]) -> bool:
    return len(parts) == 3 and all(map(str.isdecimal, parts)) and len(parts[0]) <= 2


def parse_date(text: str, order: DateOrder = "", years: range = VALID_YEARS) -> tuple[float, bool]:
    """Return the day number of `text`, or NaN if it is not a date, and whether it names only a month."""
    if re.fullmatch(_SERIAL_NUMBER, text):
        return int(float(text)) - SPREADSHEET_EPOCH, False
    parts = _split_date(text)
    month_names = [part for part in parts if part in MONTH_BY_NAME]
    numbers = [part for part in parts if part not in month_names[:1]]
    if len(parts) not in (2, 3) or not all(map(str.isdecimal, numbers)):
        return np.nan, False
    year = numbers.pop(0 if len(numbers[0]) == 4 else -1)
    if month_names:
        numbers.insert(0, str(MONTH_BY_NAME[month_names[0]]))
    elif _needs_order(parts) and order == "day-first":
        numbers.reverse()
    elif len(parts) == 2 and len(year) != 4:
        return np.nan, False
    try:
        date = datetime.date(parse_year(year), int(numbers[0]), int(numbers[1]) if numbers[1:] else 1)
    except ValueError:
        return np.nan, False
    return date.toordinal() - _EPOCH if date.year in years else np.nan, len(parts) == 2


def _extract_distinct_dates(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return each row's index among the distinct dates (−1 for a blank), and those dates without times."""
    value_indices, values = column.factorize()
    texts = values.astype("str") if values.dtype.kind != "f" else values.map(format_code).astype("str")
    date_indices, dates = texts.str.replace(_TIME, "", regex=True).factorize()
    return np.append(date_indices, -1)[value_indices], dates.tolist()


def parse_days(column: pd.Series, order: DateOrder) -> FloatArray:
    """Return days since 1970-01-01, with NaN for blanks and for values that are not dates."""
    index, texts = _extract_distinct_dates(column)
    return np.array([*(parse_date(text, order)[0] for text in texts), np.nan])[index]


def parse_seconds(column: pd.Series) -> FloatArray:
    """Return the local time of day in seconds, from timestamps or times; NaN where a value has no time."""
    index, values = column.factorize()
    texts = pd.Series(values.astype("str"))
    parts = texts.str.extract(_TIME_PARTS)
    hours, minutes, seconds = (parts[position].astype(float) for position in range(3))
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(("p", "P")))
    serial_numbers = texts.where(texts.str.fullmatch(_SERIAL_NUMBER)).astype(float)
    from_fractions = (serial_numbers % 1 * SECONDS_PER_DAY / 60).round() * 60
    return np.append((3600 * hours + 60 * minutes + seconds.fillna(0)).fillna(from_fractions), np.nan)[index]


def _compute_date_order_score(
    raw_table: RawTable, columns: Sequence[str], order: DateOrder, groups: IndexArray | None
) -> float:
    """Return the share of periods of monthly to quarterly length under `order`; NaN for too few periods."""
    days = [parse_days(raw_table.get_column(column), order) for column in columns]
    if len(days) == 2:
        lengths = days[1] - days[0]
    else:
        dates = pd.DataFrame({"group": 0 if groups is None else groups, "day": days[0]}).drop_duplicates()
        lengths = dates.sort_values("day").groupby("group").day.diff().to_numpy()
    lengths = lengths[~np.isnan(lengths)]
    is_plausible = (lengths >= MIN_PERIOD_DAYS) & (lengths <= MAX_PERIOD_DAYS)
    return float(is_plausible.mean()) if len(lengths) >= MIN_PERIOD_COUNT else np.nan


def infer_date_order(
    raw_table: RawTable,
    columns: Sequence[str],
    explicit_order: DateOrder = "",
    groups: IndexArray | None = None,
) -> DateOrder:
    """Return `explicit_order` if it is set, or else the order of day and month that the dates support.

    Two `columns` are the starts and ends of periods. The periods of one column lie between its successive
    dates, within each of the rows' `groups`. Raises AmbiguousDateOrder if both orders are plausible.
    """
    if explicit_order:
        return explicit_order
    pairs = [
        (int(parts[0]), int(parts[1]), column)
        for column in columns
        for parts in map(_split_date, _extract_distinct_dates(raw_table.get_column(column))[1])
        if _needs_order(parts)
    ]
    day_first_count = sum(second <= 12 < first for first, second, _ in pairs)
    month_first_count = sum(first <= 12 < second for first, second, _ in pairs)
    if day_first_count or month_first_count:
        return "day-first" if day_first_count > month_first_count else "month-first"
    if ambiguous_columns := [column for first, second, column in pairs if first != second]:
        day_first_score = _compute_date_order_score(raw_table, columns, "day-first", groups)
        month_first_score = _compute_date_order_score(raw_table, columns, "month-first", groups)
        if abs(day_first_score - month_first_score) > 0.5:
            return "day-first" if day_first_score > month_first_score else "month-first"
        raise AmbiguousDateOrder(raw_table.name, raw_table.find_column(ambiguous_columns[0]))
    return ""


def read_dates(raw_table: RawTable, column: str, order: DateOrder, years: range = VALID_YEARS) -> ParsedDates:
    """Parse `column`. Raises DataValidationError for a value that is neither blank nor a date in `years`."""
    indices, texts = _extract_distinct_dates(raw_table.get_column(column))
    # The last row is for blanks, whose index is -1.
    parsed = np.array([*(parse_date(text, order, years) for text in texts), (np.nan, False)])
    days, is_month_only = parsed[indices].T
    order_phrase = f" with the {order.replace('-', ' ')}" if order else ""
    message = f"“{{}}” is not a date{order_phrase} between {years[0]} and {years[-1]}."
    raise_if_invalid(raw_table.build_issues(np.isnan(days) & (indices >= 0), column, message))
    return ParsedDates(days, is_month_only > 0)


def read_split_dates(raw_table: RawTable, columns: Sequence[str], years: range = VALID_YEARS) -> ParsedDates:
    """Parse dates from `columns` that hold the year, the month and optionally the day."""
    texts = []
    for column in columns:
        index, values = raw_table.get_column(column).factorize()
        raise_if_invalid(raw_table.build_issues(index < 0, column, "this part of the date is blank."))
        texts.append(pd.Series(values.map(format_code).astype("str").take(index), raw_table.frame.index))
    name = " and ".join(columns)
    frame = texts[0].str.cat(texts[1:], sep="-").to_frame(name)
    return read_dates(RawTable(raw_table.name, frame), name, "", years)
