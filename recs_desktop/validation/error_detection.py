"""Screening for suspected data errors, which stop a run until they are corrected or confirmed.

The rules are described in docs/data-checks.md.
"""

from collections.abc import Sequence

from recs_desktop.core.progress import Progress
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.validation.column_units import (
    detect_bill_column_unit,
    detect_estimate_column_units,
    detect_indicator_columns,
)
from recs_desktop.validation.level_units import detect_estimate_level_units, detect_level_units
from recs_desktop.validation.outliers import (
    detect_outlier_bills,
    detect_outlier_dated_bills,
    detect_outlier_estimates,
    detect_outlier_weights,
)
from recs_desktop.validation.ratio_statistics import RatioStatistics
from recs_desktop.validation.sentinels import (
    REQUIRED_VALUE_ACTIONS,
    detect_column_sentinels,
    detect_sentinels,
)
from recs_desktop.validation.suspected_errors import SuspectedError, SuspectedErrorsDetected
from recs_desktop.validation.unit_groups import detect_estimate_unit_groups, detect_unit_groups
from recs_desktop.validation.zero_readings import detect_zero_readings

DETECTORS = (
    detect_indicator_columns,
    detect_estimate_level_units,
    detect_outlier_estimates,
    detect_estimate_column_units,
    detect_level_units,
    detect_unit_groups,
    detect_bill_column_unit,
    detect_outlier_dated_bills,
    detect_outlier_bills,
    detect_estimate_unit_groups,
    detect_zero_readings,
)
"""In order. One type of error would mislead the later detectors, so a fuel reports only its first."""
MIN_HOME_COUNT = 2


def find_suspected_errors(
    dataset: FuelDataset, schema: DataSchema, progress: Progress
) -> list[SuspectedError]:
    statistics = RatioStatistics(dataset, schema)
    # Sentinel detection needs no bills, and comes first because sentinels distort every other detector.
    ratio_detectors = DETECTORS if len(statistics.home_indices) >= MIN_HOME_COUNT else ()
    for detector in (detect_sentinels, *ratio_detectors):
        progress.raise_if_cancelled()
        if errors := list(detector(statistics)):
            return errors
    return []


def raise_on_suspected_errors(
    datasets: Sequence[FuelDataset], schema: DataSchema, progress: Progress
) -> None:
    errors = [error for dataset in datasets for error in find_suspected_errors(dataset, schema, progress)]
    sentinels = list(
        detect_column_sentinels(datasets[0].raw_table, schema, [schema.weight], REQUIRED_VALUE_ACTIONS)
    )
    errors += sentinels or detect_outlier_weights(RatioStatistics(datasets[0], schema))
    if errors:
        raise SuspectedErrorsDetected(errors)
