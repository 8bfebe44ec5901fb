"""Derived columns that recode values, merge levels or cut numbers into bands."""

from itertools import pairwise

import numpy as np
import pandas as pd

from recs_desktop.core.errors import UserError
from recs_desktop.io.codes import match_codes_or_labels, raise_if_unresolved_codes, read_value_bounds
from recs_desktop.io.levels import encode_categories, get_code_labels
from recs_desktop.schema.data_schema import Regrouping
from recs_desktop.schema.raw_table import RawTable, format_code


def regroup_column(raw_table: RawTable, regrouping: Regrouping) -> tuple[pd.Series, dict[str, str]]:
    """Return the new column, and the labels of its codes."""
    if bool(regrouping.recode) == bool(regrouping.bands):
        raise UserError("give it either values to recode or the cut points of bands.")
    return (
        _cut_into_bands(raw_table, regrouping) if regrouping.bands else _recode_column(raw_table, regrouping)
    )


def _recode_column(raw_table: RawTable, regrouping: Regrouping) -> tuple[pd.Series, dict[str, str]]:
    """Return a numeric column if every new value is a number, and text otherwise. "" means a blank."""
    series = raw_table.get_column(regrouping.column)
    code_indices, codes = encode_categories(series)
    labels = get_code_labels(raw_table, regrouping.column, codes)
    distinct_values = series.iloc[np.unique(code_indices, return_index=True)[1]]
    distinct_table = RawTable(raw_table.name, distinct_values.to_frame(), value_labels=raw_table.value_labels)
    values = np.array([None if pd.isna(value) else value for value in distinct_values.tolist()], dtype=object)
    is_recoded = np.zeros(len(codes), dtype=bool)
    for old_value, new_value in regrouping.recode.items():
        matches = (
            match_codes_or_labels(distinct_table, regrouping.column, [old_value])
            if old_value
            else distinct_values.isna().to_numpy()
        )
        if (matches & is_recoded).any():
            raise UserError(f"“{old_value}” is recoded twice.")
        values[matches] = None if new_value == "" else new_value
        is_recoded[matches] = True
    if not any(isinstance(value, str) for value in values):
        return pd.Series(values.astype(float)[code_indices], series.index), {}
    texts = [
        None if value is None else format_code(value) if is_new else label
        for value, is_new, label in zip(values, is_recoded, labels, strict=True)
    ]
    return pd.Series(pd.array(texts, dtype="str").take(code_indices), series.index), {}


def _build_band_labels(cut_points: tuple[float, ...]) -> list[str]:
    texts = [f"{cut:,.12g}" if abs(cut) >= 10_000 else f"{cut:.12g}" for cut in cut_points]
    inner_labels = [f"{low} to under {high}" for low, high in pairwise(texts)]
    return [f"Under {texts[0]}", *inner_labels, f"{texts[-1]} or more"]


def _cut_into_bands(raw_table: RawTable, regrouping: Regrouping) -> tuple[pd.Series, dict[str, str]]:
    """Bands are coded from 1, which keeps them in order whatever their labels."""
    if not (np.isfinite(regrouping.bands).all() and (np.diff(regrouping.bands) > 0).all()):
        raise UserError("the cut points of its bands must be increasing.")
    labels = regrouping.labels or _build_band_labels(regrouping.bands)
    if len(set(labels)) != len(labels) or len(labels) != len(regrouping.bands) + 1:
        raise UserError(f"it has {len(regrouping.bands) + 1} bands, and each needs a label of its own.")
    low, high = read_value_bounds(raw_table, regrouping.column)
    band_indices = np.digitize(low, regrouping.bands)
    raise_if_unresolved_codes(
        raw_table, regrouping.column, band_indices != np.digitize(high, regrouping.bands)
    )
    numbers = pd.Series(np.where(np.isnan(low), np.nan, band_indices + 1.0), raw_table.frame.index)
    return numbers, {str(number): label for number, label in enumerate(labels, 1)}
