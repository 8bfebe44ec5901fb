"""Unit checks and corrections for the data to which a saved calibration is applied."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.datasets.public.recognition import list_generated_columns
from recs_desktop.io.levels import MIN_HOMES_PER_LEVEL
from recs_desktop.schema.data_schema import Correction, DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.validation.corrections import select_corrected_homes
from recs_desktop.validation.ratio_statistics import RatioStatistics
from recs_desktop.validation.suspected_errors import SuspectedError, format_ratio, infer_unit_error

MAX_RATIO = 2.5
"""The largest accepted ratio of two files' medians. The smallest common unit error is 3.412 (Btu/Wh)."""
MIN_VALUE_COUNT = 10
MAX_SMALL_SAMPLE_RATIO = 20.0
"""Replaces `MAX_RATIO` if either file has fewer than `MIN_VALUE_COUNT` positive values."""
CENTRAL_QUANTILES = (0.05, 0.95)
MIN_COLUMNS_FOR_SHARED_UNIT = 3


def _compute_ratio(values: FloatArray, fitted_values: FloatArray) -> float:
    """Return the ratio of the medians of the positive values, or NaN if either array has none."""
    values = values[values > 0]
    fitted_values = fitted_values[fitted_values > 0]
    if not (len(values) and len(fitted_values)):
        return np.nan
    return float(np.median(values) / np.median(fitted_values))


def _is_beyond_limit(ratio: float, limit: float) -> bool:
    return ratio > limit or ratio < 1 / limit


def _is_in_another_unit(values: FloatArray, fitted_values: FloatArray) -> bool:
    """Return whether the median of `values` is far from that of `fitted_values` and in their tails."""
    values = values[values > 0]
    fitted_values = fitted_values[fitted_values > 0]
    limit = MAX_RATIO if min(len(values), len(fitted_values)) >= MIN_VALUE_COUNT else MAX_SMALL_SAMPLE_RATIO
    if not _is_beyond_limit(_compute_ratio(values, fitted_values), limit):
        return False
    lower, upper = np.quantile(fitted_values, CENTRAL_QUANTILES)
    return not lower <= np.median(values) <= upper


def copy_corrections(
    fitted_schema: DataSchema, fitted_table: RawTable, raw_table: RawTable, schema: DataSchema
) -> DataSchema:
    """Return `schema` with the fit's rescalings and confirmations of whole columns and levels added.

    `fitted_table` is the fit's data after its corrections, and `raw_table` is the new data before any. A
    rescaling is omitted if `schema` overrides it, or if it would not convert the new values to the fit's
    unit.
    """
    computed_columns = {*list_generated_columns(schema), *schema.derived}
    if "bills" in raw_table.attached:
        computed_columns |= {fuel.bill for fuel in schema.fuels}
    overridden = {
        (column.casefold(), correction.by.casefold(), correction.level.casefold())
        for correction in schema.corrections
        if correction.action == "rescale" and not correction.rows
        for column in correction.columns
    }
    groups: dict[tuple[str, str, str], list[Correction]] = {}
    for correction in fitted_schema.corrections:
        if correction.action in ("rescale", "confirm") and not correction.rows:
            for column in correction.columns:
                key = column.casefold(), correction.by.casefold(), correction.level.casefold()
                if key not in overridden and (raw_table.find_column(column) or column in computed_columns):
                    groups.setdefault(key, []).append(replace(correction, columns=(column,)))
    copied = [
        adapted for group in groups.values() for adapted in _adapt_corrections(group, fitted_table, raw_table)
    ]
    return replace(schema, corrections=(*copied, *schema.corrections))


def _adapt_corrections(
    corrections: list[Correction], fitted_table: RawTable, raw_table: RawTable
) -> list[Correction]:
    """Return those `corrections`, all of one column and level, that apply to `raw_table`."""
    first = corrections[0]
    (column,) = first.columns
    if first.by and not raw_table.find_column(first.by):
        return []
    is_affected = select_corrected_homes(raw_table, first)
    factor = np.prod([correction.factor for correction in corrections if correction.action == "rescale"])
    if (
        _is_beyond_limit(factor, MAX_RATIO)
        and raw_table.find_column(column)
        and fitted_table.find_column(column)
    ):
        values = read_numbers(raw_table, column)[0][is_affected]
        fitted_values = read_numbers(fitted_table, column)[0][select_corrected_homes(fitted_table, first)]
        if _is_in_another_unit(values * factor, fitted_values):
            return []
    if not first.by or is_affected.sum() >= MIN_HOMES_PER_LEVEL:
        return corrections
    # Corrections are exported, so a level with this few homes is replaced by its row numbers.
    rows = tuple(map(int, raw_table.frame.index[is_affected]))
    return [replace(correction, rows=rows, by="", level="") for correction in corrections if rows]


def find_unit_errors(
    dataset: FuelDataset, fitted_dataset: FuelDataset, schema: DataSchema, user_schema: DataSchema
) -> Iterator[SuspectedError]:
    """Yield an error for estimates in another unit than in `fitted_dataset`.

    Columns that `user_schema` confirms are skipped.
    """
    raw_table = dataset.raw_table
    end_uses = dataset.fuel.end_uses
    confirmations = RatioStatistics(dataset, user_schema)
    pairs = {
        raw_table.find_column(end_uses[index].column): (
            dataset.estimates[:, index],
            fitted_dataset.estimates[:, index],
        )
        for index in RatioStatistics(dataset, schema).user_end_use_indices
        if not confirmations.is_column_confirmed(end_uses[index].column)
    }
    ratios = {column: _compute_ratio(*pair) for column, pair in pairs.items()}
    reliable_ratios = [
        ratios[column] for column, pair in pairs.items() if np.count_nonzero(pair[0]) >= MIN_VALUE_COUNT
    ]
    reliable_ratios = [ratio for ratio in reliable_ratios if np.isfinite(ratio)]
    # Another climate can move one end use by a factor of 3, but not most of them.
    if len(reliable_ratios) >= MIN_COLUMNS_FOR_SHARED_UNIT:
        shared_ratio = float(np.median(reliable_ratios))
        if _is_beyond_limit(shared_ratio, MAX_RATIO):
            ratios[raw_table.find_column(dataset.fuel.bill)] = _compute_ratio(
                dataset.annual_bills, fitted_dataset.annual_bills
            )
            columns = [column for column, ratio in ratios.items() if _has_shared_unit(ratio, shared_ratio)]
            yield _describe_unit_error(dataset, columns, shared_ratio, schema)
            return
    for column, pair in pairs.items():
        if _is_in_another_unit(*pair):
            yield _describe_unit_error(dataset, [column], ratios[column], schema)


def _has_shared_unit(ratio: float, shared_ratio: float) -> bool:
    """Return whether `ratio` is nearer to `shared_ratio` than to 1, on a log scale."""
    return bool(abs(np.log(ratio / shared_ratio)) < abs(np.log(ratio)))


def _describe_unit_error(
    dataset: FuelDataset, columns: list[str], ratio: float, schema: DataSchema
) -> SuspectedError:
    factor, explanation = infer_unit_error(ratio, dataset.fuel, schema.unit_system)
    return SuspectedError(
        f"{dataset.raw_table.name}: the values of {join_with_and(columns)} are typically "
        f"{format_ratio(ratio)} those that the calibration was fitted to. {explanation}",
        column=columns[0],
        suggested_correction=Correction(tuple(columns), "rescale", factor),
        actions=("rescale", "confirm"),
    )
