"""Detecting single bills, estimates and weights that are extreme outliers.

Only large outliers are detected, because a single small value cannot be distinguished from a vacant home.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.calendar import format_date
from recs_desktop.schema.data_schema import Correction, CorrectionAction
from recs_desktop.schema.issues import MAX_LISTED_ROWS
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_name
from recs_desktop.validation.ratio_statistics import (
    RatioStatistics,
    compute_robust_sd,
    draw_subsample,
)
from recs_desktop.validation.suspected_errors import (
    SuspectedError,
    format_ratio,
    list_rescaling_actions,
    round_to_power_of_ten,
)

MIN_BILL_RATIO_LIMIT = 7.0
MAX_BILL_RATIO_LIMIT = 100.0
"""The two bounds on the limit for bill / expected bill. The limit rises with the sd of the log ratios."""
LONG_TAIL_MIN_LIMIT = 12.5
LONG_TAIL_MIN_HOMES = 100
LONG_TAIL_MIN_SD = 0.25
"""`LONG_TAIL_MIN_LIMIT` applies to a survey of at least this size and sd. RECS has real ratios of 10."""
MIN_BILL_GAP_RATIO = 1.6
"""Below the maximum limit, an outlier must be this many times the next ratio, unlike a long tail."""
PIPED_HEAT_BTU = 60e6
"""A typical year's heating with a piped fuel."""
DELIVERED_HEAT_BTU = 100e6
"""A few fillings of a large tank."""
DATED_BILL_RATIO_LIMIT = 8.0
"""A multiple of the upper quartile of a home's bills."""
DAILY_READ_RATIO_LIMIT = 30.0
"""The same for a bill of one day. Single days vary far more than months, as in a heat wave."""
MIN_DATED_BILL_COUNT = 4
ESTIMATE_RATIO_LIMIT = 20.0
WEIGHT_RATIO_LIMIT = 8.0
"""A multiple of the median weight."""
MIN_WEIGHT_GAP_RATIO = 3.0
"""A multiple of the largest weight that is not an outlier."""
MAX_UNIFORM_WEIGHT_SD = 0.15
VARIED_WEIGHT_RATIO_LIMIT = 16.0
"""The limit where the sd of the log weights is larger. RECS 2009 has a weight of 12 times the median."""
MIN_REPLICATE_COUNT = 16


def _iter_outlier_errors(
    raw_table: RawTable,
    column: str,
    quantity: str,
    home_indices: IndexArray,
    values: FloatArray,
    ratios: FloatArray,
    reference: str,
) -> Iterator[SuspectedError]:
    """Yield errors for the outliers `home_indices` in `column`.

    Homes with the same value share an error, and all do if there are many values. `values` and `ratios` have
    shape (homes,). `ratios` is each value over the `reference`, which is a phrase for the message.
    """
    distinct = np.unique(values[home_indices])[::-1]
    groups = (
        [home_indices[values[home_indices] == value] for value in distinct]
        if len(distinct) <= MAX_LISTED_ROWS
        else [home_indices]
    )
    for group in groups:
        first_index = int(group[0])
        suffix = f" {len(group) - 1:,} more rows are like it." if len(group) > 1 else ""
        finding = (
            f"the {quantity} ({values[first_index]:,.0f}) is {format_ratio(ratios[first_index])} {reference}."
        )
        issue = raw_table.build_issue(
            first_index, column, f"{finding} Most likely it was mistyped, or is in another unit.{suffix}"
        )
        actions = list_rescaling_actions(can_be_missing=quantity == "bill")
        # A model can handle a missing bill. For an estimate or a weight, rescaling is the safer default.
        action: CorrectionAction = "missing" if quantity == "bill" else "rescale"
        factor = 1 / round_to_power_of_ten(float(np.median(ratios[group])))
        correction = Correction((issue.column,), action, factor, tuple(raw_table.frame.index[group].tolist()))
        yield SuspectedError(
            issue.cause, issue.file, issue.row, issue.column, suggested_correction=correction, actions=actions
        )


def _compute_tail_limit(ratios: FloatArray) -> float:
    """Return 3 times about the 98th percentile of `ratios`.

    This raises the limit for a survey with a long tail, such as one of commercial buildings.
    """
    rank = min(max(3, len(ratios) // 50), len(ratios) // 2)
    return 3 * float(np.partition(ratios, -rank - 1)[-rank - 1])


def _compute_min_expected_bill(statistics: RatioStatistics) -> float:
    """Return a year's heating in the fuel's unit, or 0 for electricity or an unknown fuel or unit.

    A home that reports only cooking may also heat with the fuel, even where few other homes do.
    """
    fuel = statistics.dataset.fuel
    if infer_fuel_from_name(fuel.name) in ("", ELECTRICITY) or fuel.unit_assumed or not fuel.btu_per_unit:
        return 0.0
    return (DELIVERED_HEAT_BTU if statistics.is_delivered else PIPED_HEAT_BTU) / fuel.btu_per_unit


def detect_outlier_bills(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield errors for annual bills far above both the home's expected bill and the median bill."""
    dataset = statistics.dataset
    sample_indices = statistics.sample_indices
    bills = np.nan_to_num(dataset.annual_bills)
    expected = statistics.estimate_sums * statistics.median_ratio
    # A small expected bill is moved halfway to the median, since the estimates may omit an end use.
    baselines = np.maximum(expected, (expected + statistics.median_bill) / 2)
    ratios = bills / baselines.clip(_compute_min_expected_bill(statistics))
    # The largest of n normal scores is about sqrt(2 log n); real bills have longer tails than that.
    max_log_ratio = (np.sqrt(2 * np.log(len(statistics.home_indices))) + 2) * statistics.log_ratio_sd
    # The larger the sample, the further out one bill must be to outweigh the rest in a sum of squares.
    has_long_tail = len(bills) >= LONG_TAIL_MIN_HOMES and statistics.log_ratio_sd > LONG_TAIL_MIN_SD
    min_limit = LONG_TAIL_MIN_LIMIT if has_long_tail else MIN_BILL_RATIO_LIMIT
    size_limit = np.clip(np.sqrt(len(statistics.home_indices)) / 4, min_limit, 3 * MIN_BILL_RATIO_LIMIT)
    limit = max(np.exp(max_log_ratio), size_limit, _compute_tail_limit(ratios[sample_indices]))
    top_ratios = np.sort(ratios[ratios > limit / MIN_BILL_GAP_RATIO])
    is_separated = (top_ratios > limit) & (top_ratios > MIN_BILL_GAP_RATIO * np.append(0, top_ratios[:-1]))
    is_outlier = ratios >= top_ratios[is_separated].min(initial=MAX_BILL_RATIO_LIMIT)
    home_indices = np.flatnonzero(is_outlier & ~statistics.find_confirmed_homes(dataset.fuel.bill))
    reference_bills = np.where(expected > statistics.median_bill / 10, expected, statistics.median_bill)
    reference = "what the home's estimates lead one to expect"
    yield from _iter_outlier_errors(
        dataset.raw_table, dataset.fuel.bill, "bill", home_indices, bills, bills / reference_bills, reference
    )


def detect_outlier_dated_bills(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield errors for dated bills far above the home's others, in total and per day, and other homes'."""
    dataset = statistics.dataset
    bills = statistics.dataset.bills
    if bills is None or not len(bills):
        return
    # An annual total or a series of deliveries is one long bill, which `detect_outlier_bills` covers.
    has_enough_bills = bills.bill_counts[bills.home_index] >= MIN_DATED_BILL_COUNT
    percentile_95 = np.quantile(draw_subsample(np.append(bills.amount[has_enough_bills], 0)), 0.95)
    is_large = has_enough_bills & (bills.amount > 5 * percentile_95)
    is_large &= ~statistics.find_confirmed_homes(dataset.fuel.bill)[bills.home_index]
    if not is_large.any():
        return
    bill_indices = np.flatnonzero(np.isin(bills.home_index, bills.home_index[is_large]))
    sizes = pd.DataFrame(
        {"all": bills.amount[bill_indices], "daily": (bills.amount / bills.days)[bill_indices]}
    )
    upper_quartiles = sizes.groupby(bills.home_index[bill_indices]).transform(
        "quantile", 0.75, interpolation="lower"
    )
    limits = np.where(bills.days[bill_indices] == 1, DAILY_READ_RATIO_LIMIT, DATED_BILL_RATIO_LIMIT)
    exceeds_limit = (sizes > upper_quartiles.mul(limits, axis=0)).all(axis=1).to_numpy()
    outlier_indices = bill_indices[is_large[bill_indices] & exceeds_limit]
    home_indices, first_indices = np.unique(bills.home_index[outlier_indices], return_index=True)
    raw_table = dataset.raw_table
    column = dataset.raw_table.find_column(dataset.fuel.bill)
    file_name = raw_table.attached["bills"].name if "bills" in raw_table.attached else "the file of bills"
    # As for annual bills, the homes share one error if there are many.
    groups = home_indices[:, None] if len(home_indices) <= MAX_LISTED_ROWS else [home_indices]
    for group, bill_index in zip(groups, outlier_indices[first_indices], strict=False):
        row_numbers = tuple(raw_table.frame.index[group].tolist())
        message = (
            f"the home's bill from {format_date(bills.start[bill_index])} ({bills.amount[bill_index]:,.0f}) "
            "is far above its other bills. Most likely it was mistyped, or is a cumulative meter reading: "
            f"correct it in {file_name}."
            + (f" {len(row_numbers) - 1:,} more homes are like it." if row_numbers[1:] else "")
        )
        # Rescaling would change all of the home's bills, so it is not offered.
        correction = Correction((column,), "missing", rows=row_numbers)
        actions: tuple[CorrectionAction, ...] = ("missing", "leave out", "confirm")
        yield SuspectedError(
            message, raw_table.name, row_numbers[0], column, suggested_correction=correction, actions=actions
        )


def detect_outlier_estimates(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield errors for estimates far above both the home's bill and other estimates of that end use."""
    dataset = statistics.dataset
    limits = (
        ESTIMATE_RATIO_LIMIT * np.fmax(dataset.annual_bills, statistics.median_bill) / statistics.median_ratio
    )
    suspect_indices = np.flatnonzero(statistics.estimate_sums > limits)
    for index in statistics.user_end_use_indices if len(suspect_indices) else ():
        values = dataset.estimates[:, index]
        column = dataset.fuel.end_uses[index].column
        if not (values[suspect_indices] > limits[suspect_indices]).any():
            continue
        positive_values = draw_subsample(values[values > 0])
        median = float(np.quantile(positive_values, 0.5, method="lower"))
        is_outlier = (values > limits) & (
            values > ESTIMATE_RATIO_LIMIT * np.quantile(positive_values, 0.75, method="lower")
        )
        home_indices = np.flatnonzero(is_outlier & ~statistics.find_confirmed_homes(column))
        reference = "the median estimate, and far above the home's bill"
        yield from _iter_outlier_errors(
            dataset.raw_table, column, "estimate", home_indices, values, values / median, reference
        )


def detect_outlier_weights(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield errors for a few weights far above the other weights, or far above their own replicates."""
    design = statistics.dataset.design
    column = statistics.schema.weight
    weights = design.weights
    if not column or len(positive := weights[weights > 0]) < 10:
        return
    log_weights = np.log(draw_subsample(positive))
    median = float(np.exp(np.median(log_weights)))
    max_outlier_count = min(MAX_LISTED_ROWS, max(2, len(positive) // 100))
    largest = np.sort(np.partition(positive, -max_outlier_count - 1)[-max_outlier_count - 1 :])
    log_sd = compute_robust_sd(log_weights)
    min_ratio = WEIGHT_RATIO_LIMIT if log_sd < MAX_UNIFORM_WEIGHT_SD else VARIED_WEIGHT_RATIO_LIMIT
    limit = median * max(min_ratio, np.exp(min(6 * log_sd, np.log(100))))
    is_separated = (largest[1:] > MIN_WEIGHT_GAP_RATIO * largest[:-1]) & (largest[1:] > limit)
    is_outlier = weights >= largest[1:][is_separated].min(initial=np.inf)
    ratios = weights / median
    reference = "the median weight"
    if len(design.replicates) >= MIN_REPLICATE_COUNT:
        large_indices = np.flatnonzero(weights > np.quantile(draw_subsample(positive), 0.8))
        replicate_means = sum(
            (replicate[large_indices] for replicate in design.replicates), np.zeros(len(large_indices))
        ) / len(design.replicates)
        exceeds_replicates = (replicate_means > 0) & (weights[large_indices] > 5 * replicate_means)
        if (
            0 < exceeds_replicates.sum() <= max_outlier_count
            and not is_outlier[large_indices[~exceeds_replicates]].any()
        ):
            outlier_indices = large_indices[exceeds_replicates]
            is_outlier[outlier_indices] = True
            ratios[outlier_indices] = weights[outlier_indices] / replicate_means[exceeds_replicates]
            reference = "its replicate weights"
    home_indices = np.flatnonzero(is_outlier & ~statistics.find_confirmed_homes(column))
    yield from _iter_outlier_errors(
        statistics.dataset.raw_table, column, "weight", home_indices, weights, ratios, reference
    )
