"""Detecting whole columns that are in the wrong unit, or that hold ownership indicators and not energy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.schema.data_schema import Correction
from recs_desktop.validation.ratio_statistics import (
    RatioStatistics,
    compute_robust_sd,
    draw_subsample,
)
from recs_desktop.validation.suspected_errors import (
    DEFAULT_END_USE_SHARE,
    SuspectedError,
    format_ratio,
    infer_unit_error,
    round_significant,
)

MIN_UNIT_RATIO = 3.0
MIN_UNIT_RATIO_IF_CORRELATED = 2.5
"""Both limits are below 3.412, the thousand Btu in a kWh, which is the smallest likely unit error."""
MAX_APPLIANCE_COUNT = 9
MARGIN_Z = 4.0
MIN_OWNER_COUNT = 8
"""The number of homes with a positive estimate that an end use's slope needs to be used."""


@dataclass(frozen=True)
class ColumnStatistics:
    """Statistics of the columns of estimates. Each field has shape (end uses,)."""

    owner_counts: IndexArray
    shares: FloatArray
    """The owners' median ratio of the estimate to the larger of their bill and the median bill."""
    slopes: FloatArray
    """The coefficients of a regression of the bills on the estimates."""
    margins: FloatArray
    """`MARGIN_Z` standard errors of each slope. Infinite where there are too few homes."""


def _fit_slopes(
    bills: FloatArray, estimates: FloatArray, median_bill: float
) -> tuple[FloatArray, FloatArray]:
    """Regress `bills` (homes,) on `estimates` (homes, end uses) and a constant.

    This is iteratively reweighted least squares, with the error sd proportional to the fitted bill (at least
    half of `median_bill`) and bills winsorised at 4 times that. Returns the slopes and their standard errors,
    each of shape (end uses,).
    """
    scales = np.append(estimates.max(axis=0), 1.0)
    design = np.column_stack([estimates, np.ones(len(bills))]) / np.where(scales > 0, scales, 1)
    if len(bills) < design.shape[1] + 10:
        return np.zeros(len(scales) - 1), np.full(len(scales) - 1, np.inf)
    error_scales = np.maximum(bills, median_bill)
    for _ in range(3):
        scaled = design / error_scales[:, None]
        observed = np.minimum(bills / error_scales, 4)
        gram = scaled.T @ scaled
        # A tiny ridge penalty gives collinear columns, such as two constants, huge standard errors.
        inverse = np.linalg.inv(gram + np.diag(1e-10 * np.diag(gram) + 1e-100))
        slopes = inverse @ (scaled.T @ observed)
        error_scales = np.maximum(design @ slopes, median_bill / 2)
    variance = ((observed - scaled @ slopes) ** 2).sum() / (len(bills) - design.shape[1])
    standard_errors = np.sqrt(variance * np.abs(np.diag(inverse)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(slopes / scales, posinf=0, neginf=0)[:-1], (standard_errors / scales)[:-1]


def _compute_column_statistics(
    bills: FloatArray, estimates: FloatArray, median_bill: float
) -> ColumnStatistics:
    owner_counts = np.count_nonzero(estimates, axis=0)
    reference_bills = np.maximum(bills, median_bill)
    shares = [
        np.median((column / reference_bills)[column > 0]) if column.any() else np.nan
        for column in estimates.T
    ]
    slopes, standard_errors = _fit_slopes(bills, estimates, median_bill)
    margins = np.where(owner_counts >= MIN_OWNER_COUNT, MARGIN_Z * standard_errors, np.inf)
    return ColumnStatistics(owner_counts, np.array(shares), slopes, margins)


def measure_columns(statistics: RatioStatistics) -> tuple[FloatArray, FloatArray, ColumnStatistics]:
    """Return the bills and estimates of a sample of the homes, and their statistics."""
    dataset = statistics.dataset
    home_indices = draw_subsample(statistics.sample_indices, 2_000_000 // len(dataset.fuel.end_uses))
    bills = dataset.annual_bills[home_indices]
    estimates = dataset.estimates[home_indices]
    return bills, estimates, _compute_column_statistics(bills, estimates, statistics.median_bill)


def _is_too_large(columns: ColumnStatistics) -> BoolArray:
    """Mark the end uses far above their owners' bills, or a large share of them with a slope near 0."""
    shares = columns.shares
    upper_slopes = columns.slopes.clip(0) + columns.margins
    by_size = shares > np.where(columns.owner_counts >= 3, 2.0, 10.0)
    return by_size | ((shares > 1.0) & (upper_slopes < 0.33)) | ((shares > 0.4) & (upper_slopes < 0.2))


def _is_too_small(columns: ColumnStatistics, residual_index: int) -> BoolArray:
    """Mark the end uses that are negligible beside the others, or whose slope is far above 1."""
    shares = columns.shares
    lower_slopes = columns.slopes - columns.margins
    max_shares = np.where(columns.owner_counts >= MIN_OWNER_COUNT, 0.0006, 0.0002)
    by_size = (
        (shares < max_shares) & (shares < np.nanquantile(shares, 0.75) / 60) & (columns.owner_counts >= 3)
    )
    # A slope that is clearly below 50 shows that the end use really is that small.
    by_size &= columns.slopes.clip(0) + columns.margins > 50
    # A small end use can be a proxy for other use, and the residual end use is one by design.
    by_slope = (lower_slopes > 60) | ((lower_slopes > 6) & (lower_slopes * shares > 0.08))
    by_slope[residual_index] = lower_slopes[residual_index] > 100
    return by_size | by_slope


def _build_column_error(statistics: RatioStatistics, columns: ColumnStatistics, index: int) -> SuspectedError:
    raw_table = statistics.dataset.raw_table
    fuel = statistics.dataset.fuel
    column = raw_table.find_column(fuel.end_uses[index].column)
    share = columns.shares[index]
    slope = columns.slopes[index]
    finding = f"the estimates in {column} are typically {format_ratio(share)} the bill"
    if slope > columns.margins[index] * 0.75:
        finding += f", and the bills rise by {round_significant(slope):,.10g} for each 1 of them"
        factor, cause = infer_unit_error(1 / slope, fuel, statistics.schema.unit_system)
    else:
        factor = (
            1000.0 ** round(np.log(DEFAULT_END_USE_SHARE / share) / np.log(1000))
            if share > 4 or share < 0.003
            else 0.1
        )
        cause = "Most likely they are in another unit."
    correction = Correction((column,), "rescale", factor)
    return SuspectedError(
        f"{raw_table.name}: {finding}. {cause}",
        column=column,
        suggested_correction=correction,
        actions=("rescale", "confirm"),
    )


def _is_ratio_beyond(ratio: float, limit: float) -> bool:
    return not 1 / limit < ratio < limit


def detect_estimate_column_units(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield an error for each column of estimates that seems to be in another unit than the bills."""
    dataset = statistics.dataset
    if not statistics.user_end_use_indices or len(dataset.fuel.end_uses) == 1:
        return
    bills, estimates, columns = measure_columns(statistics)
    is_suspect = _is_too_large(columns) | _is_too_small(columns, dataset.fuel.unknown_index)
    other_sums = estimates[:, ~is_suspect].sum(axis=1)
    if not is_suspect.any() or not other_sums.any():
        return
    if _is_ratio_beyond(statistics.median_ratio, MIN_UNIT_RATIO_IF_CORRELATED):
        # The error is in these columns only if the others agree with the bills. Otherwise it is in the bill.
        remaining_bills = np.maximum(
            bills - estimates[:, is_suspect] @ columns.slopes[is_suspect].clip(0), bills / 10
        )
        remaining_ratio = np.median(remaining_bills[other_sums > 0] / other_sums[other_sums > 0])
        if abs(np.log(remaining_ratio)) > max(abs(np.log(statistics.median_ratio)) / 2, np.log(2)):
            return
    for index in statistics.user_end_use_indices:
        if is_suspect[index] and not statistics.is_column_confirmed(dataset.fuel.end_uses[index].column):
            yield _build_column_error(statistics, columns, index)


def detect_bill_column_unit(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield an error if the bills seem to be in one unit and all the estimates in another."""
    dataset = statistics.dataset
    sample_indices = statistics.sample_indices
    ratio = statistics.median_ratio
    raw_table = dataset.raw_table
    fuel = dataset.fuel
    is_correlated = statistics.log_ratio_sd < compute_robust_sd(np.log(dataset.annual_bills[sample_indices]))
    limit = MIN_UNIT_RATIO_IF_CORRELATED if is_correlated else MIN_UNIT_RATIO
    if not _is_ratio_beyond(ratio, limit) or statistics.is_column_confirmed(fuel.bill):
        return
    # A small sample with a large sd, as a delivered fuel has, can give such a ratio by chance.
    margin = MARGIN_Z * 1.25 * statistics.log_ratio_sd / np.sqrt(len(sample_indices))
    lower_bound = abs(np.log(ratio)) - margin
    if statistics.has_confirmed_estimate_column or lower_bound < np.log(1.5):
        return
    factor, cause = infer_unit_error(ratio, fuel, statistics.schema.unit_system)
    column = raw_table.find_column(fuel.bill) or fuel.bill
    message = (
        f"{raw_table.name}: the bills ({column}) are typically {format_ratio(ratio)} the sum of the "
        f"estimates. {cause} Or else the estimates are in another unit"
        + (", or leave out a large end use." if ratio > 1 else ".")
    )
    correction = Correction((column,), "rescale", factor)
    yield SuspectedError(
        message, column=column, suggested_correction=correction, actions=("rescale", "confirm")
    )


def detect_indicator_columns(statistics: RatioStatistics) -> Iterator[SuspectedError]:
    """Yield an error for each column of estimates that holds ownership flags or appliance counts."""
    dataset = statistics.dataset
    raw_table = dataset.raw_table
    end_uses = dataset.fuel.end_uses
    estimates = dataset.estimates[statistics.sample_indices]
    maxima = estimates.max(axis=0)
    are_counts = (maxima <= MAX_APPLIANCE_COUNT) & (estimates == np.rint(estimates)).all(axis=0)
    # In a large unit, such as million Btu, small whole numbers can be energy.
    is_suspect = are_counts & (maxima > 0) & ((maxima < statistics.median_bill / 200) | (maxima == 1).all())
    if are_counts.all() and statistics.median_ratio > MIN_UNIT_RATIO:
        is_suspect = maxima > 0
    columns = [end_uses[index].column for index in statistics.user_end_use_indices if is_suspect[index]]
    columns = [raw_table.find_column(name) for name in columns if not statistics.is_column_confirmed(name)]
    if not columns:
        return
    values = "0 and 1" if maxima[is_suspect].max() == 1 else "small whole numbers"
    summary = (
        f"{raw_table.name}: {join_with_and(columns)} hold{'' if columns[1:] else 's'} only {values}. "
        "These are flags or counts, not energy. Multiply each by its unit energy consumption in "
        f"{dataset.fuel.unit}, or start from answers."
    )
    default_factor = round_significant(statistics.median_bill * DEFAULT_END_USE_SHARE, 1)
    # Each end use needs a different factor, so each column has its own correction.
    for column in columns:
        correction = Correction((column,), "rescale", default_factor)
        message = summary if column == columns[0] else f"{column} holds flags too."
        yield SuspectedError(
            message,
            column=column,
            suggested_correction=correction,
            actions=("rescale", "confirm"),
            is_indicator_column=True,
        )
