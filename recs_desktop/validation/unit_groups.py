"""Detecting a group of homes, which no column marks, whose bills or estimates are in another unit.

On a logarithmic scale such a group is a second mode, one conversion factor away from the other homes, with a
valley between them. Real outliers, such as vacant homes, form a monotonically decreasing tail.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.schema.data_schema import Correction
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_name
from recs_desktop.validation.ratio_statistics import (
    RatioStatistics,
    compute_robust_sd,
    draw_subsample,
)
from recs_desktop.validation.suspected_errors import (
    SuspectedError,
    format_ratio,
    infer_unit_error,
    list_rescaling_actions,
)

LARGE_FACTORS = (1e-6, 1e-3, 1 / 293.07, 293.07, 1e3, 3412.0, 1e6)
"""Conversion factors between kWh and GWh, MWh, million Btu or GJ, Wh and Btu."""
MEDIUM_FACTORS = (1 / 100, 1 / 29.3, 29.3, 100.0)
SMALL_FACTORS = (1 / 11, 3.5, 11.0)
"""A month for a year or a misplaced decimal point, and thousand Btu or MJ for kWh."""
MIN_GROUP_SHARE = 0.005
MIN_GROUP_COUNT = 3
"""The group size needed for a large factor."""
MAX_HOMES_FOR_PAIR = 100
"""In a sample of up to this size, a group of two homes is enough."""
MAX_P_VALUE = 1e-3
"""The level of the binomial test that the group's window holds more homes than the valley does."""


@dataclass(frozen=True)
class _Group:
    is_member: BoolArray
    factor: float
    """The median of the members over that of the other homes."""


def _find_group(
    log_values: FloatArray,
    center: float,
    factors: Sequence[float],
    min_count: int = MIN_GROUP_COUNT,
    tail_ratio: float = 1.0,
) -> _Group | None:
    """Return the largest group of `log_values` that lies one of `factors` from the mode near `center`.

    `tail_ratio` is the most homes that a real tail puts in the group's window for each in the valley.
    """
    main_mode = log_values[np.abs(log_values - center) < 2.5]
    if len(main_mode) < max(10, len(log_values) / 10):
        return None
    # A large group nearby would inflate the sd, so the mode is measured again in a narrower window.
    if len(core := main_mode[np.abs(main_mode - center) < 0.75]) > len(main_mode) / 3:
        main_mode = main_mode[np.abs(main_mode - np.median(draw_subsample(core))) < 0.9]
    offsets = log_values - np.median(draw_subsample(main_mode))
    sd = max(compute_robust_sd(draw_subsample(main_mode)), 0.1)
    best_count = 0
    best_group = None
    for factor in factors:
        shift = abs(np.log(factor))
        distances = offsets * np.sign(np.log(factor))
        half_width = min(2 * sd, shift / 4)
        member_count = int(np.sum(np.abs(distances - shift) < half_width))
        if member_count <= best_count or member_count < MIN_GROUP_SHARE * len(log_values):
            continue
        valley_centers = np.linspace(shift / 2, shift - 2 * half_width, 4)
        valley_counts = [
            int(np.sum(np.abs(distances - valley_center) < half_width)) for valley_center in valley_centers
        ]
        valley_count, valley = min(zip(valley_counts, valley_centers, strict=True))
        is_mode = (
            scipy.special.bdtrc(member_count - 1, member_count + valley_count, tail_ratio / (1 + tail_ratio))
            < MAX_P_VALUE
        )
        if factor in LARGE_FACTORS and shift > 7 * sd:
            # No real tail reaches this far, so a few homes are enough.
            is_mode |= member_count > 3 * valley_count and member_count >= min_count
        if is_mode and member_count > 2 * valley_count:
            is_member = np.abs(distances - shift) < shift - min(valley, 0.6 * shift)
            best_count = member_count
            best_group = _Group(is_member, float(np.exp(np.median(offsets[is_member]))))
    return best_group


def _build_group_error(
    statistics: RatioStatistics,
    columns: Sequence[str],
    home_indices: IndexArray,
    factor: float,
    quantity: str,
) -> SuspectedError:
    raw_table = statistics.dataset.raw_table
    names = tuple(raw_table.find_column(column) or column for column in columns)
    correction_factor, cause = infer_unit_error(
        factor, statistics.dataset.fuel, statistics.schema.unit_system
    )
    issue = raw_table.build_issue(
        int(home_indices[0]),
        names[0],
        f"in {len(home_indices):,} of the homes, starting with this one, the {quantity} "
        f"({join_with_and(names)}) are about {format_ratio(factor)} those of comparable homes. {cause}",
    )
    actions = list_rescaling_actions(can_be_missing=quantity == "bills")
    correction = Correction(
        names, "rescale", correction_factor, tuple(raw_table.frame.index[home_indices].tolist())
    )
    return SuspectedError(
        issue.cause, issue.file, issue.row, names[0], suggested_correction=correction, actions=actions
    )


def _find_ratio_group(statistics: RatioStatistics, home_indices: IndexArray) -> _Group | None:
    """Find a second mode in log(bill / sum of estimates).

    Unreported heating gives a combustion fuel real second modes, so it needs a larger factor and group.
    """
    log_values = statistics.compute_log_ratios(home_indices)
    if statistics.is_delivered:
        return _find_group(log_values, 0.0, LARGE_FACTORS)
    if infer_fuel_from_name(statistics.dataset.fuel.name) not in ("", ELECTRICITY):
        return _find_group(log_values, 0.0, (*LARGE_FACTORS, 1 / 100, 100.0))
    min_count = 2 if len(home_indices) <= MAX_HOMES_FOR_PAIR else MIN_GROUP_COUNT
    return _find_group(
        log_values, 0.0, (*LARGE_FACTORS, *MEDIUM_FACTORS, *SMALL_FACTORS), min_count, tail_ratio=0.5
    )


def detect_unit_groups(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield an error for a group of homes whose bills, estimates or both are in another unit."""
    dataset = statistics.dataset
    fuel = statistics.dataset.fuel
    estimate_columns = [fuel.end_uses[index].column for index in statistics.user_end_use_indices]
    is_confirmed = np.any(
        [statistics.find_confirmed_homes(name) for name in (fuel.bill, *estimate_columns)], axis=0
    )
    home_indices = statistics.home_indices[~is_confirmed[statistics.home_indices]]
    if statistics.has_confirmed_estimate_column or not len(home_indices):
        return
    log_bills = np.log(dataset.annual_bills[home_indices])
    if group := _find_ratio_group(statistics, home_indices):
        bill_shift = np.median(log_bills[group.is_member]) - np.median(log_bills[~group.is_member])
        if bill_shift / np.log(group.factor) > 0.5:
            yield _build_group_error(
                statistics, [fuel.bill], home_indices[group.is_member], group.factor, "bills"
            )
        elif estimate_columns:
            yield _build_group_error(
                statistics, estimate_columns, home_indices[group.is_member], 1 / group.factor, "estimates"
            )
    elif estimate_columns and (group := _find_group(log_bills, float(np.median(log_bills)), LARGE_FACTORS)):
        columns = [fuel.bill, *estimate_columns]
        yield _build_group_error(
            statistics, columns, home_indices[group.is_member], group.factor, "bills and estimates"
        )


def _find_small_group(values: FloatArray) -> _Group | None:
    log_values = np.log(values)
    return _find_group(log_values, float(np.quantile(log_values, 0.8)), [1e-3])


def detect_estimate_unit_groups(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield an error for each end use whose estimate is a thousandth of its typical size in some homes."""
    dataset = statistics.dataset
    for index in statistics.user_end_use_indices:
        column = dataset.fuel.end_uses[index].column
        values = dataset.estimates[:, index]
        home_indices = np.flatnonzero((values > 0) & ~statistics.find_confirmed_homes(column))
        # Heating in a warm climate can be that small too, so a group needs 2% of the homes. A subsample
        # then has hundreds of its members.
        if not (len(home_indices) and _find_small_group(values[draw_subsample(home_indices)])):
            continue
        group = _find_small_group(values[home_indices])
        if group and group.is_member.mean() >= 0.02:
            yield _build_group_error(
                statistics, [column], home_indices[group.is_member], group.factor, "estimates"
            )
