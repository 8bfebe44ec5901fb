"""Detecting a large end use whose estimates are about 3.412 times too large or small, as in thousand Btu.

A rough engineering estimate can have an error of that size too, and calibration exists to correct it. The
values cannot distinguish the two, so this is a warning that lowers the quality rating and does not stop a
fit.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.validation.column_units import MARGIN_Z, measure_columns
from recs_desktop.validation.ratio_statistics import RatioStatistics

THOUSAND_BTU_PER_KWH = 3.412
MAX_Z = 2.5
MAX_SLOPE_IF_TOO_LARGE = 0.6
MIN_SLOPE_IF_TOO_SMALL = 2.0
MIN_SHARE = 0.15
"""The share of its owners' bills that an end use needs, in the larger of the two units, to be flagged."""


def _compute_gap(bills: FloatArray, sums: FloatArray) -> float:
    """Return the absolute median of log(`bills` / `sums`)."""
    return abs(float(np.median(np.log(bills / sums))))


def _iter_suspect_columns(statistics: RatioStatistics) -> Iterator[tuple[str, float]]:
    """Yield each suspect column, with the factor that would convert it."""
    raw_table = statistics.dataset.raw_table
    fuel = statistics.dataset.fuel
    if not (statistics.user_end_use_indices and len(statistics.home_indices)) or len(fuel.end_uses) == 1:
        return
    if statistics.has_confirmed_estimate_column or statistics.is_column_confirmed(fuel.bill):
        return
    bills, estimates, columns = measure_columns(statistics)
    sums = estimates.sum(axis=1)
    for index in statistics.user_end_use_indices:
        slope = float(columns.slopes[index])
        share = columns.shares[index]
        margin = MAX_Z * columns.margins[index] / MARGIN_Z
        if slope + margin < MAX_SLOPE_IF_TOO_LARGE and share > MIN_SHARE:
            factor = 1 / THOUSAND_BTU_PER_KWH
        elif slope - margin > max(MIN_SLOPE_IF_TOO_SMALL, MIN_SHARE / share) and index != fuel.unknown_index:
            factor = THOUSAND_BTU_PER_KWH
        else:
            continue
        converted = sums + (factor - 1) * estimates[:, index]
        is_owner = estimates[:, index] > 0
        if _compute_gap(bills[is_owner], converted[is_owner]) < _compute_gap(bills[is_owner], sums[is_owner]):
            yield raw_table.find_column(fuel.end_uses[index].column), factor


def add_unit_warnings(dataset: FuelDataset, schema: DataSchema) -> FuelDataset:
    """Return `dataset` with a warning for each column that may be in another unit."""
    similar_unit = "MJ" if schema.unit_system == "metric" else "thousand Btu"
    warnings = tuple(
        ValidationIssue(
            f"The estimates in {column} are about 3 times too {'large' if factor < 1 else 'small'} for the "
            f"bills, as if kWh and {similar_unit} were mixed. Check that they are in {dataset.fuel.unit}.",
            casts_doubt=True,
            quoted_column=column,
        )
        for column, factor in _iter_suspect_columns(RatioStatistics(dataset, schema))
    )
    return (
        dataclasses.replace(dataset, data_warnings=dataset.data_warnings + warnings) if warnings else dataset
    )
