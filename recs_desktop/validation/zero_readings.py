"""Detecting a column of meter readings in which 0 stands for a home with no meter."""

from collections.abc import Iterator

import numpy as np

from recs_desktop.schema.data_schema import Correction
from recs_desktop.validation.ratio_statistics import RatioStatistics
from recs_desktop.validation.suspected_errors import SuspectedError

MIN_ZERO_COUNT = 3
MAX_ZERO_SHARE = 1 / 3
MAX_ZERO_SHARE_WITHOUT_BLANKS = 0.1
"""Shares of the readings in homes that have the end use.

The limit is higher in a column with blanks, since it already has another way to record "no meter".
"""


def detect_zero_readings(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    dataset = statistics.dataset
    meters = statistics.dataset.meters
    raw_table = dataset.raw_table
    for index, end_use in enumerate(dataset.fuel.end_uses):
        if not end_use.metered or statistics.is_column_confirmed(end_use.metered):
            continue
        is_read = ~np.isnan(meters.readings[:, index])
        is_expected = (dataset.estimates[meters.home_indices, index] > 0) & (
            dataset.annual_bills[meters.home_indices] != 0
        )
        is_checked = (
            is_read & is_expected & ~statistics.find_confirmed_homes(end_use.metered)[meters.home_indices]
        )
        zero_homes = meters.home_indices[is_checked & (meters.readings[:, index] == 0)]
        has_blanks = is_checked.sum() < np.sum((dataset.estimates[:, index] > 0) & (dataset.annual_bills > 0))
        max_share = MAX_ZERO_SHARE if has_blanks else MAX_ZERO_SHARE_WITHOUT_BLANKS
        if len(zero_homes) < MIN_ZERO_COUNT or len(zero_homes) <= max_share * is_checked.sum():
            continue
        column = raw_table.find_column(end_use.metered)
        issue = raw_table.build_issue(
            int(zero_homes[0]),
            column,
            f"the meter reading is 0 in {len(zero_homes):,} of the {is_checked.sum():,} homes that have a "
            f"reading and an estimate of {end_use.label} above 0. Most likely those homes have no meter. "
            "Leave their readings blank, because 0 counts as a measurement of no use.",
        )
        correction = Correction((column,), "missing", rows=tuple(raw_table.frame.index[zero_homes].tolist()))
        yield SuspectedError(
            issue.cause,
            issue.file,
            issue.row,
            column,
            suggested_correction=correction,
            actions=("missing", "confirm"),
        )
