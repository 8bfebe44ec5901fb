"""Conversion of timestamps and of SAS, SPSS and Stata dates to ISO text, the date type of a `RawTable`."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.calendar import SECONDS_PER_DAY

_SAS_FORMATS = (
    (r"DATETIME|DATEAMPM|(E|B|IS)8601(D[TNZX]|LX)|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM", 1, "s"),
    (
        r"DATE|DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|YYQ|(E|B|IS)8601DA|W(EEK|ORD)DAT|JULIAN|NLDATE|EURDF",
        SECONDS_PER_DAY,
        "s",
    ),
)
_SPSS_FORMATS = ((r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS", 1, "s"),)
_STATA_FORMATS = (
    (r"%-?t?d", SECONDS_PER_DAY, "s"),
    (r"%-?t[cC]", 0.001, "s"),
    (r"%-?tm", 1, "M"),
    (r"%-?tq", 3, "M"),
    (r"%-?th", 6, "M"),
)
DATE_FORMATS_BY_SUFFIX = {
    **dict.fromkeys((".sas7bdat", ".xpt"), ("1960-01-01", _SAS_FORMATS)),
    **dict.fromkeys((".sav", ".zsav", ".por"), ("1582-10-14", _SPSS_FORMATS)),
    ".dta": ("1960-01-01", _STATA_FORMATS),
}
"""By file extension: the epoch and, for each pattern of display formats, the step and its NumPy unit."""


def format_iso_dates(timestamps: pa.Array) -> pa.Array:
    """Format `timestamps` in local time to the second, or as dates if all are at midnight."""
    is_utc = timestamps.type.tz in ("UTC", "+00:00")
    if timestamps.type.tz:
        timestamps = pc.local_timestamp(timestamps)
    timestamps = timestamps.cast(pa.timestamp("s"), safe=False)
    has_times = pc.any(pc.not_equal(timestamps, pc.floor_temporal(timestamps, unit="day"))).as_py()
    if not has_times:
        return timestamps.cast(pa.date32()).cast(pa.large_string())
    return _format_timestamps(timestamps, is_utc)


def _format_timestamps(timestamps: pa.Array, is_utc: bool) -> pa.Array:
    # Casting is slow, and reads repeat their timestamps.
    encoded = timestamps.dictionary_encode()
    texts = encoded.dictionary.cast(pa.large_string())
    if is_utc:
        texts = pc.replace_substring_regex(texts, "$", "Z")
    return texts.take(encoded.indices)


def format_epoch_seconds(seconds: FloatArray, is_utc: bool) -> pa.Array:
    """Format seconds since 1970 as ISO text, which ends in Z if `is_utc`."""
    return _format_timestamps(pa.array(seconds.astype(np.int64).astype("datetime64[s]")), is_utc)


def convert_numeric_dates(numbers: FloatArray, display_format: str, suffix: str) -> pa.Array | None:
    """Return `numbers` as ISO text, or None if `display_format` is not a date format.

    A period, such as a month, gives its first day.
    """
    epoch, formats = DATE_FORMATS_BY_SUFFIX[suffix]
    for pattern, step, unit in formats:
        if re.match(pattern, display_format, re.IGNORECASE):
            is_valid = np.abs(numbers * step) < (1e12 if unit == "s" else 1e5)
            steps = np.rint(np.where(is_valid, numbers * step, 0)).astype(f"timedelta64[{unit}]")
            timestamps = np.datetime64(epoch).astype(f"datetime64[{unit}]") + steps
            return format_iso_dates(pa.array(timestamps.astype("datetime64[s]"), mask=~is_valid))
    return None
