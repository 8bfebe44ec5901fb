"""Inferring the unit of a weather file's temperatures, and validating it against each station's values."""

import re
from collections.abc import Sequence
from typing import Literal

import pandas as pd

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.calendar import to_month_number, to_year
from recs_desktop.core.errors import UserError

type TemperatureUnit = Literal["F", "C", "K", "tenths"]

UNIT_LABELS: dict[TemperatureUnit, str] = {"F": "°F", "C": "°C", "K": "kelvins", "tenths": "tenths of a °C"}
MIN_DAY_COUNT = 10
"""The unit of a station with fewer dated values is not checked."""

_MIXED_UNITS_ADVICE = "Convert them to one unit, or add a column unit with F or C in each row."
_TO_FAHRENHEIT: dict[TemperatureUnit, tuple[float, float]] = {
    "F": (1, 0),
    "C": (1.8, 32),
    "K": (1.8, -459.67),
    "tenths": (0.18, 32),
}
_UNIT_PATTERNS: dict[TemperatureUnit, str] = {
    "tenths": r"(tenths?( of( a)?)?|0[.,]1)[ _]?(°|deg(rees?)?)?[ _]?(c|celsius)",
    "F": "f|fahrenheit",
    "C": "c|celsius",
    "K": "k|kelvins?",
}


def parse_unit(name: str) -> TemperatureUnit | None:
    """Return the unit that ends a column's `name`, as in tavg_f, TempC or "Mean (°C)"."""
    name = name.replace("℃", "°C").replace("℉", "°F").replace("º", "°")
    prefix = r"(tavg|tmax|tmin|tmean|temp|temperature|deg|degrees?|[\W_])"
    matches = (unit for unit, text in _UNIT_PATTERNS.items() if re.search(rf"(?i){prefix}({text})\W*$", name))
    return next(matches, None)


def convert_to_fahrenheit(values: FloatArray, unit: TemperatureUnit) -> FloatArray:
    scale, offset = _TO_FAHRENHEIT[unit]
    return values * scale + offset


def _summarize_stations(daily: pd.DataFrame) -> pd.DataFrame:
    by_station = daily.groupby("station")
    is_consecutive = by_station["day"].diff() == 1
    daily_changes = by_station["value"].diff().abs().where(is_consecutive)
    months = pd.Series(to_month_number(daily["day"]) % 12, daily.index)
    summary = pd.DataFrame(
        {
            "day_count": by_station.size(),
            "month_count": months.groupby(daily["station"]).nunique(),
            "low": by_station["value"].quantile(0.05),
            "high": by_station["value"].quantile(0.95),
            "diurnal_range": by_station["diurnal_range"].median(),
            "daily_change": daily_changes.groupby(daily["station"]).median(),
            "is_integer": by_station["is_integer"].all(),
        }
    )
    return summary[summary["day_count"] >= min(MIN_DAY_COUNT, summary["day_count"].max())]


def _find_possible_units(summary: pd.DataFrame) -> pd.DataFrame:
    """Return for each station and unit whether an inhabited climate has such values.

    A NaN statistic in `summary` excludes no unit.
    """
    low, high, diurnal_range = summary["low"], summary["high"], summary["diurnal_range"]
    is_too_cold_for_fahrenheit = (summary["month_count"] >= 10) & (high < 40)
    is_too_variable = (diurnal_range > 50) | (summary["is_integer"] & (summary["daily_change"] > 14))
    return pd.DataFrame(
        {
            "F": (low > -90) & (high <= 115) & ~is_too_cold_for_fahrenheit & ~is_too_variable,
            "C": (low > -70) & (high < 45) & ~(diurnal_range > 28) & ~is_too_variable,
            "K": (low > 200) & (high < 320) & ~(diurnal_range > 28) & ~is_too_variable,
            "tenths": (low > -700)
            & (high < 450)
            & ~(diurnal_range < 25)
            & (summary["is_integer"] | (high > 115)),
        }
    )


def _has_evidence_of_tenths(summary: pd.DataFrame) -> bool:
    """Return whether some station has integer values that are too large or too variable for °F."""
    diurnal_range, daily_change = summary["diurnal_range"], summary["daily_change"]
    is_variable = (diurnal_range > 42) | ((daily_change > 9) & ~(diurnal_range < 30))
    is_extreme = ((summary["high"] > 105) | (summary["low"] < -45)) & diurnal_range.isna()
    return bool((summary["is_integer"] & (is_variable | is_extreme)).any())


def _find_celsius_outlier(daily: pd.DataFrame, quantile: float) -> tuple[int, int] | None:
    """Return the indices of a station that resembles the warmer ones converted to °C, and of a warmer one.

    The warmer stations are those at or above `quantile`. This covers records shorter than a year: a colder
    climate varies more from day to day, whereas values in °C are both lower and less variable.
    """
    monthly = daily.groupby(["station", to_month_number(daily["day"])])["value"].agg(["mean", "std", "size"])
    monthly = monthly[monthly["size"] >= MIN_DAY_COUNT]
    is_warm = monthly["mean"] >= monthly["mean"].groupby(level=1).transform("quantile", quantile)
    reference = monthly.where(is_warm).groupby(level=1).transform("median")
    means = monthly.join(reference.add_suffix("_reference")).groupby(level=0).mean()
    deficit = means["mean_reference"] - means["mean"]
    converted_deficit = means["mean_reference"] - (1.8 * means["mean"] + 32)
    is_summer = (monthly.index.get_level_values(1) % 12).isin([5, 6, 7])
    freezes_in_summer = ((monthly["mean"] < 35) & (reference["mean"] > 55) & is_summer).groupby(level=0).any()
    is_outlier = (
        (monthly["mean"].groupby(level=0).max() < 40)
        & (deficit > 15)
        & (converted_deficit.abs() < 0.75 * deficit)
        & (freezes_in_summer | (means["std"] < 0.7 * means["std_reference"]))
    )
    return (int(is_outlier.idxmax()), int(deficit.idxmin())) if is_outlier.any() else None


def _format_units(is_possible: pd.Series) -> str:
    units = [unit for unit in UNIT_LABELS if is_possible[unit]]
    return UNIT_LABELS[units[0]] if units else "no known unit"


def _build_mixed_units_error(location: str, stations: Sequence[str], units: Sequence[str]) -> UserError:
    return UserError(
        f"{location}: the temperatures of station {stations[0]} appear to be in {units[0]}, and those of "
        f"station {stations[1]} in {units[1]}. {_MIXED_UNITS_ADVICE}"
    )


def _validate_years(daily: pd.DataFrame, station_names: Sequence[str], location: str) -> None:
    """Reject a year in °C within a station's record in °F, as results from concatenating two downloads."""
    by_year = daily.assign(month=to_month_number(daily["day"])).groupby(["station", to_year(daily["day"])])
    highs = by_year["value"].max()
    is_celsius = (
        (by_year["month"].nunique() >= 10) & (highs < 42) & (highs.groupby(level=0).transform("max") > 60)
    )
    if is_celsius.any():
        station, year = is_celsius.idxmax()
        subject = f"of station {station_names[station]} " if station_names[station] else ""
        raise UserError(
            f"{location}: the temperatures {subject}appear to be in °C in {year}, and in °F in other years. "
            + _MIXED_UNITS_ADVICE
        )


def infer_unit(
    daily: pd.DataFrame,
    station_names: Sequence[str],
    location: str,
    setting: TemperatureUnit | None,
    file_unit: TemperatureUnit | None,
) -> TemperatureUnit:
    """Return the unit that fits every station: the user's `setting`, the `file_unit`, or the only one.

    `daily` has a row for each station and day, in order: `station` (an index into `station_names`), `day`,
    `value`, `diurnal_range` and `is_integer`. `location` names the file and column for error messages.
    """
    summary = _summarize_stations(daily)
    possible = _find_possible_units(summary)
    declared = setting or file_unit
    if declared != "tenths":
        # Nearly any values could be tenths, so that unit needs evidence: no alternative, or a suggestion.
        needs_tenths = possible["tenths"] & (possible.sum(axis=1) == 1)
        possible["tenths"] &= needs_tenths.any() or _has_evidence_of_tenths(summary)
    candidates = [unit for unit in UNIT_LABELS if possible[unit].all()]
    if not candidates and len(classified := possible[possible.any(axis=1)]):
        majority = classified.sum().idxmax()
        if not classified[majority].all():
            outlier, inlier = classified[majority].idxmin(), classified[majority].idxmax()
            names = [station_names[int(index)] for index in (outlier, inlier)]
            raise _build_mixed_units_error(
                location, names, [_format_units(classified.loc[outlier]), UNIT_LABELS[majority]]
            )
    if (
        not setting
        and (summary["month_count"] < 10).any()
        and "F" in candidates
        and (pair := _find_celsius_outlier(daily, 0.75) or _find_celsius_outlier(daily, 1))
    ):
        error = _build_mixed_units_error(location, [station_names[index] for index in pair], ["°C", "°F"])
        raise UserError(f"{error} If they are in one unit already, set that unit.")
    if "F" in candidates:
        _validate_years(daily, station_names, location)
    labels = " or ".join(UNIT_LABELS[unit] for unit in candidates)
    if setting == "C" and not file_unit and "tenths" in candidates and not {"C", "K"} & set(candidates):
        return "tenths"
    if declared in candidates:
        return declared
    if declared and candidates:
        diagnosis = "too low for" if (declared, candidates[0]) == ("F", "C") else "implausible in"
        raise UserError(
            f"{location}: these values are {diagnosis} {UNIT_LABELS[declared]}. Set the unit to {labels}."
        )
    if not candidates:
        station = station_names[int(possible.any(axis=1).idxmin())]
        raise UserError(
            f"{location}: the values{f' of station {station}' if station else ''} are not plausible "
            "temperatures in any one unit. Choose the column of temperatures, and blank any codes in it."
        )
    if len(candidates) > 1:
        raise UserError(
            f"{location}: the values may be in {labels}. Set the unit, or name the column tavg_f or tavg_c."
        )
    return candidates[0]
