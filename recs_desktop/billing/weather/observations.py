"""Reading the temperature values of a weather file, in the file's own unit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recs_desktop.billing.weather.columns import (
    Statistic,
    classify_statistic,
    find_element_column,
    find_quality_columns,
    find_statistic_column,
    find_unit_column,
)
from recs_desktop.billing.weather.units import TemperatureUnit, convert_to_fahrenheit, parse_unit
from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.schema.numeric_columns import read_valid_numbers
from recs_desktop.schema.raw_table import RawTable

MIN_CODE_MAGNITUDE = 888
"""NOAA writes −9999 or 9999.9 for a missing temperature, and other services −999 or −888.8."""
MISSING_TEXTS = ("m", "-", "--", "---", "*", "***", "****", "missing", "none")

_FAILED_CHECK = re.compile(r"(?:[A-Z ]?,)?[DGIKLMNORSTWXZ](?:,.*)?")
"""A GHCN-Daily quality flag, alone or as the second of a value's attributes."""


@dataclass(frozen=True, eq=False)
class Observations:
    """One statistic of temperature."""

    column: str
    values: FloatArray
    """One for each row of the file. NaN where the row has none."""
    unit: TemperatureUnit | None
    """The unit that the file states."""


def _find_failed_rows(file: RawTable, column: str) -> BoolArray:
    has_failed = np.zeros(len(file.frame), dtype=bool)
    for name in find_quality_columns(file, column):
        flags = file.frame[name]
        # Attributes with fewer than three fields belong to monthly summaries, and hold no quality flag.
        failures = [
            text
            for text in map(str, flags.dropna().unique())
            if _FAILED_CHECK.fullmatch(text) and ("flag" in name.lower() or re.match(r"[A-Z ]?,.,", text))
        ]
        has_failed |= flags.isin(failures).to_numpy()
    return has_failed


def _read_column(
    file: RawTable, column: str, is_selected: BoolArray, missing_codes: Sequence[str]
) -> Observations:
    series = file.get_column(column).where(is_selected)
    if series.dtype.kind not in "fiu":
        series = series.mask(series.str.lower().isin([*MISSING_TEXTS, *map(str.lower, missing_codes)]))
    values = read_valid_numbers(replace(file, frame=series.to_frame()), column)
    values = np.where(
        (np.abs(values) >= MIN_CODE_MAGNITUDE) | _find_failed_rows(file, column), np.nan, values
    )
    unit = parse_unit(column) or parse_unit(f"({file.history.units.get(file.find_column(column), '')})")
    if unit_column := find_unit_column(file):
        indices, texts = file.frame[unit_column].where(~np.isnan(values)).factorize()
        row_units = [parse_unit(f"({text})") for text in texts]
        if len(set(row_units)) == 1:
            unit = row_units[0] or unit
        elif row_units and all(row_units):
            unit = "F"
            for index, row_unit in enumerate(filter(None, row_units)):
                rows = indices == index
                values[rows] = convert_to_fahrenheit(values[rows], row_unit)
    return Observations(column, values, unit)


def _select_element_rows(elements: pd.Series, statistic: Statistic) -> BoolArray:
    names = [name for name in elements.dropna().unique() if classify_statistic(name) == statistic]
    return elements.isin(names).to_numpy()


def read_observations(
    file: RawTable, temperature_column: str, missing_codes: Sequence[str]
) -> dict[Statistic, Observations]:
    """Return the mean temperatures, and the maxima and minima if `file` has both, all in one unit.

    `missing_codes` apply only to a column with text, since a survey's numeric codes may be real temperatures.
    """
    text_codes = [code for code in missing_codes if not re.fullmatch(r"[-+\d.,]+", code)]
    element_column = find_element_column(file)
    observations: dict[Statistic, Observations] = {}
    statistics: tuple[Statistic, ...] = ("mean", "max", "min")
    for statistic in statistics:
        if element_column:
            column = temperature_column
            is_selected = _select_element_rows(file.frame[element_column], statistic)
        else:
            column = temperature_column if statistic == "mean" else find_statistic_column(file, statistic)
            is_selected = np.ones(len(file.frame), dtype=bool)
        if column and is_selected.any():
            observations[statistic] = _read_column(file, column, is_selected, text_codes)
    file_units = {entry.unit for entry in observations.values()} - {None}
    if not {"max", "min"} <= observations.keys() or len(file_units) > 1:
        observations = {statistic: entry for statistic, entry in observations.items() if statistic == "mean"}
    if not observations and element_column and temperature_column:
        raise UserError(
            f"{file.name}, column {element_column}: it needs rows of TAVG, or of both TMAX and TMIN."
        )
    if not observations:
        raise UserError(f"{file.name} has no column tavg_f or tavg_c. Choose the column of its temperatures.")
    return observations
