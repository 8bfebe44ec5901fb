"""Summing a meter's tariffs, and a home's meters, whose billing periods may differ."""

from dataclasses import replace

import numpy as np

from recs_desktop.billing.audit import CleaningAudit
from recs_desktop.billing.bill_rows import (
    BillRows,
    compute_group_statistic,
    encode_days,
    get_next,
    get_previous,
    is_same_as_previous,
    sum_within_runs,
)
from recs_desktop.billing.deduplication import MAX_DATE_ERROR_DAYS
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray

MAX_SHORT_GAP_DAYS = 100
MIN_CONCURRENT_DAYS = 14
"""A meter that shares fewer days with the home's others replaces one of them, or is replaced."""
MIN_OBSERVED_SHARE = 0.2
"""A period is missing if its billed meters account for a smaller share of the home's typical use."""


def find_meter_gaps(rows: BillRows) -> BillRows:
    """Return rows with a NaN amount for the periods in which a meter should have a bill but has none.

    `rows` have one series for each meter. The periods are the gaps between a meter's bills and, since meters
    are read on different days, up to one and a half bills at either end of the home's record, unless another
    meter replaces it there.
    """
    gaps = [replace(rows, start=get_previous(rows.end), end=rows.start)[rows.continues_series]]
    max_days = 1.5 * compute_group_statistic(rows.series, rows.days, "median")
    home_start = compute_group_statistic(rows.home, rows.start, "min")
    home_end = compute_group_statistic(rows.home, rows.end, "max")
    spans_record = sum_within_runs(rows.continues_series, rows.days) > (home_end - home_start) / 2
    is_first, is_last = ~rows.continues_series, ~get_next(rows.continues_series)
    starts, ends = encode_days(rows.home, rows.start), encode_days(rows.home, rows.end)
    offsets = np.arange(-MAX_DATE_ERROR_DAYS, MAX_DATE_ERROR_DAYS + 1)[:, None]
    is_first &= ~np.isin(starts, ends[~get_next(rows.continues_series)] + offsets)
    is_last &= ~np.isin(ends, starts[~rows.continues_series] + offsets)
    for edge_gaps, is_edge in (
        (replace(rows, start=home_start, end=rows.start), is_first),
        (replace(rows, start=rows.end, end=home_end), is_last),
    ):
        gaps.append(edge_gaps[is_edge & spans_record & (edge_gaps.days <= max_days)])
    joined = BillRows.concatenate(gaps)
    return replace(joined, amount=np.full(len(joined), np.nan))[joined.days > 0]


def _split_into_segments(rows: BillRows, groups: IndexArray) -> tuple[BillRows, IndexArray, IndexArray]:
    """Split `rows` at every start and end in their group, prorating by days.

    Returns the pieces, and each piece's segment index and row index. A segment is the period between two
    consecutive split dates of a group.
    """
    starts, ends = encode_days(groups, rows.start), encode_days(groups, rows.end)
    edges = np.unique(np.concatenate([starts, ends]))
    first_edges, last_edges = np.searchsorted(edges, starts), np.searchsorted(edges, ends)
    piece_counts = last_edges - first_edges
    row_indices = np.repeat(np.arange(len(rows)), piece_counts)
    segment_indices = (
        first_edges[row_indices]
        + np.arange(len(row_indices))
        - (np.cumsum(piece_counts) - piece_counts)[row_indices]
    )
    start = rows.start[row_indices] + edges[segment_indices] - starts[row_indices]
    days = edges[segment_indices + 1] - edges[segment_indices]
    pieces = rows[row_indices].rescale_amounts(days / rows.days[row_indices])
    return replace(pieces, start=start, end=start + days), segment_indices, row_indices


def _compute_daily_rates(pieces: BillRows, is_concurrent: BoolArray) -> FloatArray:
    """Return the use per day of each piece's series on the days shared with other series; at least 0."""
    days = np.bincount(pieces.series, is_concurrent * pieces.days)
    energy = np.bincount(pieces.series, np.where(is_concurrent, pieces.amount, 0))
    return np.where(days >= MIN_CONCURRENT_DAYS, energy / days.clip(1), 0).clip(0)[pieces.series]


def sum_series(rows: BillRows, groups: IndexArray, audit: CleaningAudit) -> BillRows:
    """Sum the series of each of `groups` into one, with the periods of the series that has most energy.

    A row with a NaN amount is a gap in its series, and is estimated from the ratio of that series to the
    others.
    """
    has_several = compute_group_statistic(groups, rows.series, "nunique") > 1
    single_series = replace(rows, series=groups)[~has_several & ~np.isnan(rows.amount)]
    rows, groups = rows[has_several], groups[has_several]
    if not len(rows):
        return single_series.sort_rows()
    pieces, segment_indices, row_indices = _split_into_segments(rows, groups)
    is_billed = ~np.isnan(pieces.amount)

    def sum_by_segment(values: np.ndarray) -> FloatArray:
        return np.bincount(segment_indices, values)[segment_indices]

    is_concurrent = is_billed & (sum_by_segment(is_billed) > 1)
    rates = _compute_daily_rates(pieces, is_concurrent)
    billed_rate, gap_rate = sum_by_segment(rates * is_billed), sum_by_segment(rates * ~is_billed)
    is_incomplete = billed_rate < MIN_OBSERVED_SHARE * (billed_rate + gap_rate)
    factors = np.where((rates > 0) & ~is_incomplete, 1 + gap_rate / billed_rate.clip(1e-12), 1)
    is_long_gap = sum_by_segment(~is_billed & (rates > 0) & (rows.days[row_indices] > MAX_SHORT_GAP_DAYS)) > 0

    series_energy = np.bincount(pieces.series, np.nan_to_num(pieces.amount))[pieces.series]
    order = np.lexsort((pieces.series, -series_energy, segment_indices))
    audit.exclude_rows("incomplete", pieces, is_billed & is_incomplete)
    order = order[(is_billed & ~is_incomplete)[order]]
    pieces = replace(pieces[order], series=groups[row_indices[order]])
    pieces = audit.rescale_rows("meter_gap", pieces, np.where(is_long_gap, 1, factors)[order])
    pieces = audit.rescale_rows("long_meter_gap", pieces, np.where(is_long_gap, factors, 1)[order])

    is_same_segment = is_same_as_previous(segment_indices[order])
    row_indices = row_indices[order]
    audit.counts["meters"] += len(np.unique(row_indices[is_same_segment]))
    segments = pieces.merge_rows(is_same_segment)
    combined = segments.merge_rows(
        segments.is_contiguous & is_same_as_previous(row_indices[~is_same_segment])
    )
    return BillRows.concatenate([single_series, combined]).sort_rows()
