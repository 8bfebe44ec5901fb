"""Encoding the timestamps of streamed reads, and converting them to local time once all are known."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recs_desktop.billing.missing_values import PLACEHOLDERS
from recs_desktop.billing.reads.store import LabelEncoder
from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.calendar import SECONDS_PER_DAY, SECONDS_PER_HOUR
from recs_desktop.core.errors import UserError
from recs_desktop.io.dates import (
    SPREADSHEET_EPOCH,
    infer_date_order,
    parse_seconds,
    read_dates,
)
from recs_desktop.io.readers.date_formats import format_epoch_seconds
from recs_desktop.schema.data_schema import DateOrder
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.raw_table import ORIGIN_FILE_COLUMN, RawTable, format_code

PERIODS_PER_DAY = (24, 48, 96, 144, 288, 1440)
UTC_NAME = re.compile(r"(?i)(?<![a-z])(utc|gmt)(?![a-z])")
_TIMESTAMP_PARTS = r"(?is)^(?P<date>.*?)(?:[T :]\s*(?P<time>\d{1,2}:\d\d.*))?$"
_OFFSET = re.compile(r"(?i)(?:([+-])(\d\d)(?::?(\d\d))?|(?<![a-z])(?:z|utc|gmt))$")


def _convert_numeric_timestamps(values: pd.Index) -> pd.Index:
    """Format Unix times, in seconds or milliseconds, and spreadsheets' serial numbers as ISO text."""
    numbers = values.to_numpy(float)
    median = np.median(numbers) if len(numbers) else 0
    if 5e8 < median < 4e9 or 5e11 < median < 2e12:
        texts = format_epoch_seconds(numbers / (1000 if median > 4e9 else 1), is_utc=True)
    elif 2e4 < median < 7e4:
        minutes = ((numbers - SPREADSHEET_EPOCH) * SECONDS_PER_DAY / 60).round()
        texts = format_epoch_seconds(60 * minutes, is_utc=False)
    else:
        return values.map(format_code).astype("str")
    return pd.Index(texts.to_pandas())


def split_timestamps(column: pd.Series) -> tuple[IndexArray, pd.Index, pd.Index]:
    """Return each row's index among the distinct timestamps, and the date and time texts of those.

    The last timestamp is blank.
    """
    indices, values = column.factorize()
    texts = _convert_numeric_timestamps(values) if values.dtype.kind in "fiu" else values.astype("str")
    texts = texts.where(~texts.isin(PLACEHOLDERS), "").append(pd.Index([""], dtype="str"))
    parts = pc.extract_regex(pa.array(texts.to_numpy(object), pa.string()), _TIMESTAMP_PARTS)
    dates, times = (pd.Index(part.to_pandas(), dtype="str") for part in parts.flatten())
    return indices % len(texts), dates, times


def find_period_count(column_count: int) -> int:
    """Return the periods in a day that has `column_count` of them, perhaps with a repeated hour; else 0."""
    return next((count for count in PERIODS_PER_DAY if column_count in (count, count * 25 // 24)), 0)


def _parse_offset(time_text: str) -> float:
    """Return the offset from UTC that ends `time_text`, in seconds, or NaN. "0:00-0:30" has none."""
    match = _OFFSET.search(time_text)
    is_range = re.fullmatch(r"\d{1,2}:\d\d\s*-\s*\d\d:\d\d", time_text)
    if not match or is_range:
        return np.nan
    sign, hours, minutes = match.groups("0")
    return (-1 if sign == "-" else 1) * (int(hours) * SECONDS_PER_HOUR + int(minutes) * 60)


def has_utc_times(column: str, time_texts: Sequence[str]) -> bool:
    offsets = [_parse_offset(text) for text in time_texts if text]
    return bool(offsets) and (bool(UTC_NAME.search(column)) or all(offset == 0 for offset in offsets))


def _convert_period_numbers(numbers: FloatArray) -> FloatArray:
    """Convert hours, numbered periods of the day, times as HHMM or fractions of a day to seconds."""
    largest = np.nanmax(numbers)
    if largest <= 1:
        return (numbers * SECONDS_PER_DAY).round()
    if largest > 1440:
        return numbers // 100 * SECONDS_PER_HOUR + numbers % 100 * 60
    period_count = next(count for count in PERIODS_PER_DAY if largest <= count * 25 / 24)
    first_number = int(largest >= period_count and np.nanmin(numbers) > 0)
    return ((numbers - first_number) * SECONDS_PER_DAY / period_count).clip(max=SECONDS_PER_DAY - 1)


def load_time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise UserError(
            f"“{name}” is not a time zone. Use a name such as Europe/Zurich or America/Denver."
        ) from None


@dataclass(frozen=True, eq=False)
class TimestampDecoder:
    """Lookup arrays by the codes of a `TimestampEncoder`."""

    days: FloatArray
    seconds: FloatArray
    offsets: FloatArray
    """From UTC, in seconds. NaN for a time that is local."""
    time_zone: ZoneInfo | None

    @property
    def needs_time_zone(self) -> bool:
        has_offset = ~np.isnan(self.offsets)
        return not self.time_zone and bool(has_offset.any() and (self.offsets[has_offset] == 0).all())

    def decode(self, date_codes: IndexArray, time_codes: IndexArray) -> FloatArray:
        """Return seconds since 1970 in `time_zone` or, without one, on the clock that the file uses."""
        seconds = self.days[date_codes] * SECONDS_PER_DAY + self.seconds[time_codes]
        if not self.time_zone or np.isnan(self.offsets).all():
            return seconds
        instants = pd.to_datetime(seconds - self.offsets[time_codes], unit="s", utc=True)
        local = instants.tz_convert(self.time_zone).tz_localize(None)
        converted = (local - pd.Timestamp(0)).total_seconds().to_numpy()
        return np.where(np.isnan(converted), seconds, converted)


class TimestampEncoder:
    """Encodes timestamps as a date code and a time code.

    The texts are parsed last, since the order of day and month may only be evident late in the file.
    """

    def __init__(self, date_column: str, time_column: str) -> None:
        self._date_column = date_column
        self._time_column = time_column
        self._dates = LabelEncoder[str]()
        self._times = LabelEncoder[str]()
        self._date_locations: list[tuple[str, int]] = []
        self._time_locations: list[tuple[str, int]] = []
        """The file and row in which each label first appears."""

    @staticmethod
    def _encode_texts(
        table: RawTable,
        indices: IndexArray,
        texts: pd.Index,
        encoder: LabelEncoder[str],
        locations: list[tuple[str, int]],
    ) -> IndexArray:
        text_indices, labels = texts.factorize()
        codes = encoder.encode(text_indices, labels.tolist())[indices]
        if len(encoder) > len(locations):
            first_rows = np.zeros(len(encoder), np.intp)
            first_rows[codes[::-1]] = table.frame.index[::-1]
            locations += [(table.name, row) for row in first_rows[len(locations) :].tolist()]
        return codes

    def encode(self, table: RawTable, column: str) -> tuple[IndexArray, IndexArray]:
        """Return the date codes and time codes of `column`, with the times of any separate time column."""
        indices, dates, times = split_timestamps(table.get_column(column))
        date_codes = self._encode_texts(table, indices, dates, self._dates, self._date_locations)
        if self._time_column:
            indices, values = table.get_column(self._time_column).factorize()
            times = pd.Index([*map(format_code, values.tolist()), ""])
        return date_codes, self._encode_texts(table, indices, times, self._times, self._time_locations)

    @staticmethod
    def _build_label_table(column: str, labels: list[str], locations: list[tuple[str, int]]) -> RawTable:
        file_names, rows = zip(*locations, strict=True)
        texts = pd.array([label or None for label in labels], dtype="str")
        return RawTable(
            file_names[0], pd.DataFrame({column: texts, ORIGIN_FILE_COLUMN: file_names}, list(rows))
        )

    def _parse_times(self) -> FloatArray:
        column = self._time_column or self._date_column
        table = self._build_label_table(column, self._times.labels, self._time_locations)
        texts = table.frame[column]
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
        if ((numbers >= 0) & (numbers <= 2400)).sum() == texts.count() > 0:
            return _convert_period_numbers(numbers)
        seconds = parse_seconds(texts)
        is_invalid = texts.notna().to_numpy() & ~(seconds <= SECONDS_PER_DAY)
        raise_if_invalid(table.build_issues(is_invalid, column, "“{}” is not a time of day."))
        return seconds

    def build_decoder(self, date_order: DateOrder, time_zone: str) -> TimestampDecoder:
        """Parse the labels. Raises UserError for one that is not a date or a time."""
        column = self._date_column
        table = self._build_label_table(column, self._dates.labels, self._date_locations)
        days = read_dates(table, column, infer_date_order(table, [column], date_order)).days
        offsets = np.array(list(map(_parse_offset, self._times.labels)))
        seconds = self._parse_times()
        if UTC_NAME.search(f"{column} {self._time_column}"):
            offsets = np.where(np.isnan(seconds), np.nan, np.nan_to_num(offsets))
        zone = load_time_zone(time_zone) if time_zone else None
        return TimestampDecoder(days, np.nan_to_num(seconds), offsets, zone)
