"""Inferring which of a home's rows belong to the same meter and the same tariff."""

import re
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from recs_desktop.billing.bill_rows import (
    BillRows,
    combine_keys,
    compute_group_statistic,
    encode_days,
    get_previous,
    is_same_as_previous,
    sum_within_runs,
)
from recs_desktop.billing.deduplication import MAX_DATE_ERROR_DAYS, SIMILAR_RATIO, find_latest_end
from recs_desktop.billing.periods import find_daily_rows
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import SECONDS_PER_DAY, to_month_number
from recs_desktop.schema.data_schema import BillsFile

MIN_READ_INTERVAL_DAYS = 25
MAX_FUEL_COUNT = 4
_VERSION = re.compile(r"(?i)version|revis|re-?bill|original|correct|cancel|amend|adjust|supersed")
_ADDITIVE = re.compile(r"(?i)meter|tariff|peak|shoulder|night|tier")


@dataclass(frozen=True, eq=False)
class CandidateColumn:
    """A column with no role that varies within homes."""

    name: str
    labels: list[str]
    codes: IndexArray
    """For each row, its index in `labels`."""

    @property
    def text(self) -> str:
        return " ".join([self.name, *self.labels[:50]])


@dataclass(frozen=True, eq=False)
class CollisionFinder:
    """Finds collisions: rows that cover the same time as another row with the same key."""

    rows: BillRows
    timestamps: FloatArray
    """In days: each row's start or, if it has none, its end."""
    min_interval: float
    """Rows with one date also collide if they are fewer days apart than this."""

    def find_pairs(self, key: IndexArray) -> tuple[IndexArray, IndexArray]:
        """Return the indices of the colliding rows, and those of the rows that they collide with."""
        order = np.lexsort((self.rows.amount, self.timestamps, key))
        rows = self.rows
        timestamps = self.timestamps[order]
        steps = timestamps - get_previous(timestamps)
        overlaps = rows.start[order] < get_previous(rows.end[order]) - MAX_DATE_ERROR_DAYS
        is_colliding = is_same_as_previous(key[order]) & (
            (steps == 0) | (steps < self.min_interval) | overlaps
        )
        return order[is_colliding], get_previous(order)[is_colliding]

    def count_collisions(self, key: IndexArray) -> int:
        return len(self.find_pairs(key)[0])

    def has_contiguous_sequences(self, key: IndexArray) -> bool:
        """Return whether most rows follow the previous row with their `key` without a gap."""
        order = np.lexsort((self.timestamps, key))
        timestamps = self.timestamps[order]
        has_same_key = is_same_as_previous(key[order])
        if self.min_interval:
            is_next = timestamps - get_previous(timestamps) < 1.5 * MIN_READ_INTERVAL_DAYS
        else:
            is_next = timestamps - get_previous(self.rows.end[order]) <= MAX_DATE_ERROR_DAYS
        return bool((has_same_key & is_next).mean() > 0.6)


def _is_version_column(finder: CollisionFinder, key: IndexArray, candidate: CandidateColumn) -> bool:
    """Return whether `candidate` may distinguish versions or copies of a bill, which must not be added."""
    text = candidate.text
    if _ADDITIVE.search(text) or _VERSION.search(text):
        return not _ADDITIVE.search(text)
    later, earlier = finder.find_pairs(key)
    amounts, home_indices = finder.rows.amount, finder.rows.home
    is_similar = np.isclose(amounts[later], amounts[earlier], rtol=SIMILAR_RATIO)
    is_rare = len(later) < np.isin(home_indices, home_indices[later]).sum() / 8
    return bool(is_rare or is_similar.mean() > 0.5)


def _select_columns(
    finder: CollisionFinder, key: IndexArray, candidates: list[CandidateColumn]
) -> list[CandidateColumn]:
    """Greedily select columns that together resolve at least 90% of the collisions, or else none."""
    selected: list[CandidateColumn] = []
    initial_key = key
    initial_count = collision_count = finder.count_collisions(key)
    if not collision_count:
        return []
    candidates = [candidate for candidate in candidates if not _is_version_column(finder, key, candidate)]
    while collision_count and candidates:
        counts = [finder.count_collisions(combine_keys(key, candidate.codes)) for candidate in candidates]
        if min(counts) > 0.8 * collision_count:
            break
        selected.append(candidates.pop(int(np.argmin(counts))))
        key, collision_count = combine_keys(key, selected[-1].codes), min(counts)
    # A column of noise separates some rows by chance, and is redundant once the real ones are selected.
    for candidate in tuple(selected):
        others = [other for other in selected if other is not candidate]
        if (
            finder.count_collisions(combine_keys(initial_key, *(other.codes for other in others)))
            <= collision_count
        ):
            selected = others
    return selected if collision_count <= initial_count / 10 else []


def _is_staggered(finder: CollisionFinder, key: IndexArray) -> bool:
    """Return whether the rows that collide under `key` have different dates, as separate meters do."""
    later, earlier = finder.find_pairs(key)
    return bool((finder.timestamps[later] != finder.timestamps[earlier]).sum() > len(later) / 10)


def infer_identity(
    rows: BillRows, key: IndexArray, candidates: list[CandidateColumn], seconds: FloatArray | float = 0
) -> tuple[list[CandidateColumn], list[CandidateColumn]]:
    """Return the meter columns and the tariff columns among `candidates`.

    Both separate simultaneous rows that have the same `key`. The levels of a meter column have their own read
    dates, and those of a tariff column share dates. `seconds` is each row's time of day.
    """
    if not candidates:
        return [], []
    timestamps = rows.first_date + seconds / SECONDS_PER_DAY
    values = [key, timestamps, rows.amount, *(candidate.codes for candidate in candidates)]
    is_distinct = ~pd.DataFrame(dict(enumerate(values))).duplicated().to_numpy() & ~np.isnan(rows.amount)
    rows, timestamps, key = rows[is_distinct], timestamps[is_distinct], key[is_distinct]
    originals = {
        replace(candidate, codes=candidate.codes[is_distinct]): candidate for candidate in candidates
    }
    has_read_dates = np.isnan(rows.days).all() and not find_daily_rows(key, np.floor(timestamps)).all()
    for min_interval in (MIN_READ_INTERVAL_DAYS, 0) if has_read_dates else (0,):
        finder = CollisionFinder(rows, timestamps, min_interval)
        selected = _select_columns(finder, key, list(originals))
        meters = [
            candidate
            for candidate in selected
            if _is_staggered(
                finder, combine_keys(key, *(column.codes for column in selected if column is not candidate))
            )
        ]
        if selected and (
            not meters
            or finder.has_contiguous_sequences(combine_keys(key, *(column.codes for column in selected)))
        ):
            tariffs = [column for column in selected if column not in meters]
            return [originals[column] for column in meters], [originals[column] for column in tariffs]
    return [], []


def is_possible_fuel_column(rows: BillRows, candidate: CandidateColumn, settings: BillsFile) -> bool:
    """Return whether two labels of `candidate` differ in seasonality or size as much as fuels do."""
    if settings.fuel or settings.overlaps == "add":
        return False
    if len(np.unique(candidate.codes)) > MAX_FUEL_COUNT or _ADDITIVE.search(candidate.text):
        return False
    months = to_month_number(np.fmin(rows.start, rows.end)) % 12
    means = pd.Series(rows.amount).groupby([months, candidate.codes]).mean().unstack()
    for first, second in combinations(means.columns, 2):
        ratios = (means[first] / means[second]).dropna()
        if len(ratios) > 6 and (ratios.max() > 3 * ratios.min() or not 1 / 8 < ratios.median() < 8):
            return True
    return False


def _find_chain_starts(rows: BillRows) -> IndexArray:
    """Return the index of the first row in the chain of each of the sorted `rows`.

    A chain is a sequence of bills of which each starts on the day that the previous one ends.
    """
    starts, ends = (
        pd.DataFrame({"day": encode_days(rows.series, days), "row": np.arange(len(rows))})[rows.days > 0]
        for days in (rows.start, rows.end)
    )
    links = pd.merge(
        *(frame.assign(rank=frame.groupby("day").cumcount()) for frame in (starts, ends)), on=["day", "rank"]
    )
    first_indices = np.arange(len(rows))
    first_indices[links.row_x] = links.row_y
    while (first_indices[first_indices] != first_indices).any():
        first_indices = first_indices[first_indices]
    return first_indices


def find_interleaved_rows(rows: BillRows, add_all: bool) -> BoolArray:
    """Mark the sorted `rows` of each series in which many bills start inside one bill and end after it.

    With `add_all`, one overlap between different periods is enough.
    """
    latest_end = find_latest_end(rows)
    is_new_period = ~is_same_as_previous(rows.series, rows.start, rows.end)
    overlaps = is_new_period & (rows.start < latest_end - MAX_DATE_ERROR_DAYS) & (rows.days > 0)
    if add_all:
        return sum_within_runs(rows.continues_series, overlaps) > 0
    crosses = overlaps & (rows.end > latest_end) & (rows.start > get_previous(rows.start))
    period_counts = sum_within_runs(rows.continues_series, is_new_period)
    return sum_within_runs(rows.continues_series, crosses) >= np.maximum(3, period_counts / 4)


def find_chains(rows: BillRows, add_all: bool) -> IndexArray:
    """Return a key for each chain of contiguous bills in the sorted `rows`; 0 if a series is not split.

    Unless `add_all`, a series is split only if its chains are long enough to be the bills of separate meters.
    """
    chains = _find_chain_starts(rows)
    is_in_chain = np.bincount(chains)[chains] >= 3
    has_meters = add_all | (compute_group_statistic(rows.series, is_in_chain, "mean") >= 0.8)
    return np.where(has_meters, chains + 1, 0)
