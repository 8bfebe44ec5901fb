"""Reducing a batch of reads, which has all the reads of some homes, to daily rows and longer periods."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recs_desktop.billing import deduplication, meter_identity, periods
from recs_desktop.billing.audit import CleaningAudit
from recs_desktop.billing.bill_rows import (
    BillRows,
    combine_keys,
    encode_days,
    get_next,
    get_previous,
    is_same_as_previous,
)
from recs_desktop.billing.bill_validator import FUEL_COLUMN_MESSAGE, build_fuel_column_error
from recs_desktop.billing.detection import EXPORT, PRODUCTION, TOTAL_LABEL
from recs_desktop.billing.reads import intervals
from recs_desktop.billing.reads.layout import MIN_TIMES_PER_DATE, POWER_UNIT, ReadLayout
from recs_desktop.billing.reads.store import ReadFields
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import SECONDS_PER_DAY, SECONDS_PER_HOUR
from recs_desktop.schema.issues import ValidationIssue

SERIES_FIELDS = ("fuel", "unit", "direction", "meter")
PART_FIELDS = ("tariff", "column")
"""Reads that differ only in these fields are parts of one meter's energy."""
MIN_PERIOD_SECONDS = 22 * SECONDS_PER_HOUR
MAX_ISOLATED_READS = 3
MIN_EXPORT_READS = 10
DAYLIGHT_HOURS = (6, 21)
MAX_UTC_OFFSET_HOURS = 13


@dataclass(eq=False)
class BatchAggregator:
    reads: ReadFields
    """The codes of each read's labels, and its "amount", "row" and so on. See `ReadCollector`."""
    labels: Mapping[str, list[str]]
    """The texts of the codes, by field."""
    start: FloatArray
    """In seconds since 1970. It is the read's only time, if it has one."""
    end: FloatArray
    layout: ReadLayout
    file_names: list[str]
    is_utc: bool
    converts_power: bool
    """The file has no other amounts of electricity, so its reads in kW or W are not demand charges."""
    has_utc_days: bool = field(default=False, init=False)
    """Set if the local time of some series could not be inferred."""

    def __post_init__(self) -> None:
        self._meter_fields = [name for name in SERIES_FIELDS if name in self.reads]
        self._part_fields = [name for name in PART_FIELDS if name in self.reads]
        is_total = np.zeros(len(self.start), dtype=bool)
        for name in {"tariff", *self.layout.candidates} & self.reads.keys():
            is_total |= self._match_labels(name, TOTAL_LABEL.search)
        self._is_total = is_total.astype(np.intp)

    def _match_labels(self, name: str, is_match: Callable[[str], object]) -> BoolArray:
        if name not in self.reads:
            return np.zeros(len(self.start), dtype=bool)
        return np.array([bool(is_match(label)) for label in self.labels[name]])[self.reads[name]]

    def _compute_keys(self, names: list[str]) -> IndexArray:
        return combine_keys(self.reads["home"], self._is_total, *(self.reads[name] for name in names))

    def _build_rows(self) -> BillRows:
        reads = self.reads
        all_false = np.zeros(len(self.start), dtype=bool)
        return BillRows(
            home=reads["home"],
            start=self.start,
            end=self.end,
            amount=reads["amount"],
            cost=reads.get("cost", np.full(len(self.start), np.nan)),
            estimated=reads.get("estimated", all_false),
            vacant=reads.get("vacant", all_false),
            origin=np.arange(len(self.start)),
            series=self._compute_keys(self._meter_fields),
        )

    def _infer_identity(self, rows: BillRows) -> None:
        """Add to the fields of meters and of parts the columns that distinguish simultaneous reads."""
        candidates = {
            meter_identity.CandidateColumn(column, self.labels[name], self.reads[name]): name
            for name, column in self.layout.candidates.items()
            if self.reads[name].min() < self.reads[name].max()
        }
        key = self._compute_keys(self._meter_fields + self._part_fields)
        if not candidates or pd.Series(key * 1e10 + rows.start).duplicated().mean() < 0.001:
            return
        days, seconds = np.divmod(rows.start, SECONDS_PER_DAY)
        rows = replace(rows, start=days, end=rows.end // SECONDS_PER_DAY)
        meters, tariffs = meter_identity.infer_identity(rows, key, list(candidates), seconds)
        settings = self.layout.settings
        for column in (*meters, *tariffs):
            if meter_identity.is_possible_fuel_column(rows, column, settings):
                file_name = self.file_names[self.reads["file"][0]]
                issue = ValidationIssue(
                    FUEL_COLUMN_MESSAGE, file_name, int(self.reads["row"][0]), column.name
                )
                raise build_fuel_column_error([issue], column.name)
        self._meter_fields += [candidates[column] for column in meters]
        self._part_fields += [candidates[column] for column in tariffs]

    @staticmethod
    def _count_by_series(rows: BillRows, mask: BoolArray) -> FloatArray:
        return np.bincount(rows.series, mask)[rows.series]

    def _shift_to_local_midnight(self, rows: BillRows) -> BillRows:
        """Convert UTC to local time in each series that spans whole days, and so starts at midnight."""
        first = rows.start[~rows.continues_series]
        last_indices = np.flatnonzero(~get_next(rows.continues_series))
        spans = 2 * rows.start[last_indices] - rows.start[last_indices - 1] - first
        is_whole = (
            np.abs((spans + SECONDS_PER_DAY / 2) % SECONDS_PER_DAY - SECONDS_PER_DAY / 2) <= SECONDS_PER_HOUR
        )
        max_offset = MAX_UTC_OFFSET_HOURS * SECONDS_PER_HOUR
        offsets = is_whole * (max_offset - (first + max_offset) % SECONDS_PER_DAY)
        self.has_utc_days |= not offsets.all()
        timestamps = rows.start + offsets[np.cumsum(~rows.continues_series) - 1]
        return replace(rows, start=timestamps, end=timestamps)

    def _move_end_times_back(self, rows: BillRows) -> BillRows:
        """Move each time that ends its interval one second back, into the interval."""
        is_end: BoolArray | bool = self.layout.time_label == "end"
        if not self.layout.time_label:
            # Times that end their intervals start just after midnight, and finish on one.
            is_first = ~rows.continues_series
            is_last = ~get_next(rows.continues_series)
            is_midnight = rows.start % SECONDS_PER_DAY == 0
            votes = (is_midnight & is_last).astype(int) - (is_midnight & is_first)
            is_end = np.bincount(rows.series, votes)[rows.series] + 0.5 * np.sign(votes.sum()) > 0
        return replace(rows, start=rows.start - is_end, end=rows.start - is_end)

    def _convert_to_local_starts(self, rows: BillRows, is_subdaily: BoolArray) -> BillRows:
        """Return sorted `rows` whose times lie within the local day of use."""
        daily = rows[~is_subdaily]
        if self.is_utc:
            midnights = (daily.start / SECONDS_PER_DAY).round() * SECONDS_PER_DAY
            daily = replace(daily, start=midnights, end=midnights)
        if not is_subdaily.any():
            return daily
        rows = rows[is_subdaily] if len(daily) else rows
        # With the offset unknown, an end time cannot be told from a start, and need not be.
        rows = self._shift_to_local_midnight(rows) if self.is_utc else self._move_end_times_back(rows)
        return BillRows.concatenate([rows, daily]).sort_rows() if len(daily) else rows

    @cached_property
    def _has_several_meters(self) -> BoolArray:
        """By the code of the home. Meters of different fuels do not count."""
        names = [name for name in self._meter_fields if name not in ("fuel", "unit", "direction")]
        has_several = np.zeros(self.reads["home"].max() + 1, dtype=bool)
        if names:
            keys = pd.DataFrame(
                {name: self.reads[name] for name in ("home", "fuel", *names)}
            ).drop_duplicates()
            has_several[keys["home"][keys.duplicated(["home", "fuel"])]] = True
        return has_several

    def _build_frame(self, rows: BillRows, label_fields: list[str], **columns: object) -> pd.DataFrame:
        """Return `rows`, whose dates are in days, with the texts of their labels."""

        def join_labels(names: list[str]) -> np.ndarray:
            texts = np.full(len(rows), "", dtype=object)
            for name in names:
                labels = np.array(self.labels[name], dtype=object)[self.reads[name][rows.origin]]
                texts = np.where(texts == "", labels, texts + " " + labels)
            return texts

        label_groups = {name: [name] if name in self.reads else [] for name in SERIES_FIELDS}
        label_groups["meter"] += [name for name in self._meter_fields if name not in SERIES_FIELDS]
        texts = {
            name: join_labels(names) for name, names in (label_groups | {"tariff": label_fields}).items()
        }
        # A home's only meter needs no label, which would set it apart from its bills in another file.
        texts["meter"][~self._has_several_meters[self.reads["home"][rows.origin]]] = ""
        if not label_fields:
            texts["tariff"][self._is_total[rows.origin] > 0] = "Total"
        texts["status"] = np.full(len(rows), "", dtype=object)
        texts["status"][rows.estimated] = "estimated"
        texts["status"][rows.vacant] = "vacant"
        codes = {name: self.reads[name][rows.origin] for name in ("home", "file", "row")}
        numbers = {"start": rows.start, "end": rows.end, "amount": rows.amount, "cost": rows.cost}
        labels = {name: pd.array(values, dtype="str") for name, values in texts.items() if any(values)}
        return pd.DataFrame(codes | numbers | labels | columns)

    def _resolve_simultaneous_reads(self, rows: BillRows) -> tuple[BillRows, dict[str, FloatArray]]:
        """Return one read for each part and time, and the energy that this removes, by `BillRows.home`.

        That field becomes an index of the meter and day.
        """
        meters = rows.series
        if self._part_fields:
            rows = replace(
                rows, series=self._compute_keys(self._meter_fields + self._part_fields)[rows.origin]
            )
        rows = intervals.adjust_repeated_hour(replace(rows, home=meters).sort_rows())
        meters_by_origin = np.zeros(len(self.start), np.intp)
        meters_by_origin[rows.origin] = rows.home
        removed = {}
        if deduplication.has_previous_period(rows).any():
            cells, distinct = pd.factorize(encode_days(rows.home, rows.start // SECONDS_PER_DAY))
            audit = CleaningAudit(len(distinct))
            rows = deduplication.drop_duplicates(replace(rows, home=cells), audit)
            rows = deduplication.merge_same_periods(rows, self.layout.settings.overlaps, audit)
            conflicts = audit.changes.pop("conflict", np.zeros(len(distinct)))
            removed = {"repeated": -sum(audit.changes.values(), 0 * conflicts), "conflicting": -conflicts}
        return replace(rows, series=meters_by_origin[rows.origin]).sort_rows(), removed

    def _find_net_exports(self, rows: BillRows) -> BoolArray:
        """Mark the negative reads of each series that has many, nearly all of them in daylight."""
        is_negative = rows.amount < 0
        if not is_negative.any():
            return is_negative
        hours = rows.start % SECONDS_PER_DAY / SECONDS_PER_HOUR
        in_daylight = is_negative & (hours >= DAYLIGHT_HOURS[0]) & (hours < DAYLIGHT_HOURS[1])
        counts = self._count_by_series(rows, is_negative)
        return (
            is_negative
            & (counts >= MIN_EXPORT_READS)
            & (self._count_by_series(rows, in_daylight) > 0.8 * counts)
        )

    def _iter_daily_frames(self, rows: BillRows) -> Iterator[pd.DataFrame]:
        rows, removed = self._resolve_simultaneous_reads(rows)
        is_solar = self._match_labels(
            "direction", lambda label: EXPORT.search(label) or PRODUCTION.search(label)
        )
        is_export = self._find_net_exports(rows) & ~is_solar[rows.origin]
        channels = {"": replace(rows, amount=np.where(is_export, 0, rows.amount))}
        if is_export.any():
            channels["Export"] = replace(rows, amount=is_export * rows.amount, cost=0 * rows.cost)
        for direction, channel in channels.items():
            sums = intervals.sum_to_days(channel)
            daily = replace(sums.rows, estimated=sums.rows.estimated & (sums.hours_per_read == 24))
            # Exports have no rows, or blanks, at night, so their days are never incomplete.
            coverage = np.where(is_solar[daily.origin] | bool(direction), 1, sums.coverage)
            changes = {} if direction else {name: values[daily.home] for name, values in removed.items()}
            frame = self._build_frame(daily, [], coverage=coverage, **changes)
            if self.converts_power:
                is_power = self._match_labels("unit", POWER_UNIT.fullmatch)[daily.origin]
                frame.loc[is_power, ["amount", *changes]] *= sums.hours_per_read[is_power, None]
                frame.loc[is_power, "unit"] = np.where(
                    frame["unit"][is_power].str.match("(?i)k"), "kWh", "Wh"
                )
            yield frame[frame["amount"] != 0].assign(direction=direction) if direction else frame

    def _convert_periods(self, rows: BillRows) -> pd.DataFrame:
        """Return bills, and reads that are days apart, with their dates as the file gives them."""
        has_end = ~np.isnan(self.end[rows.origin])
        start, end = (self.start[rows.origin] / SECONDS_PER_DAY, self.end[rows.origin] / SECONDS_PER_DAY)
        # A period from 00:00 to 23:59, or between two local midnights in UTC, has whole days.
        is_rounded = self.is_utc | (has_end & (start % 1 == 0))
        start, end = (np.where(is_rounded, days.round(), np.floor(days)) for days in (start, end))
        rows = replace(rows, start=start, end=end)
        if not self.layout.settings.start:
            rows = replace(rows, start=end, end=start)
        elif not has_end.all():
            rows = BillRows.concatenate([rows[has_end], periods.infer_ends(rows[~has_end])])
        return self._build_frame(rows, self._part_fields)

    def _classify_series(self, rows: BillRows) -> tuple[BoolArray, BoolArray]:
        """Mark the sorted `rows` whose series is read at least daily, and those read more often."""
        days = np.floor(rows.start / SECONDS_PER_DAY)
        date_counts = self._count_by_series(rows, ~is_same_as_previous(rows.series, days))
        time_counts = self._count_by_series(rows, ~is_same_as_previous(rows.series, rows.start))
        next_day_counts = self._count_by_series(
            rows, rows.continues_series & (days - get_previous(days) == 1)
        )
        is_daily = 2 * next_day_counts >= (date_counts - 1).clip(1)
        return is_daily | (time_counts > MIN_TIMES_PER_DATE * date_counts), time_counts > 1.5 * date_counts

    def _find_isolated_reads(self, rows: BillRows, is_subdaily: BoolArray) -> BoolArray:
        """Mark the series of a few reads among sub-daily ones, which would otherwise be taken for bills."""
        has_time = self._count_by_series(rows, rows.start % SECONDS_PER_DAY > 0) > 0
        read_counts = np.bincount(rows.series)[rows.series]
        is_sparse = (read_counts == 1) | (has_time & (read_counts <= MAX_ISOLATED_READS))
        return is_sparse & (2 * is_subdaily.sum() > len(rows))

    def _difference_registers(self, rows: BillRows) -> pd.DataFrame:
        times = np.where(np.isnan(self.end), self.start, self.end)
        series = self._compute_keys(self._meter_fields + self._part_fields)
        readings = replace(rows, start=times, end=times, series=series)[~np.isnan(rows.amount)]
        differences = intervals.difference_registers(readings.sort_rows())
        return self._build_frame(differences, self._part_fields, coverage=1.0)

    def iter_frames(self) -> Iterator[pd.DataFrame]:
        """Yield tables with the codes of each row's home and file, its row number, and its values."""
        self._infer_identity(self._build_rows())
        rows = replace(self._build_rows(), end=self.start)
        if self.layout.settings.register:
            if not np.isnan(rows.amount).all():
                yield self._difference_registers(rows)
            return
        durations = self.end - self.start
        is_period = (durations >= MIN_PERIOD_SECONDS) | (durations <= -SECONDS_PER_DAY)
        reads = rows[~is_period].sort_rows()
        is_frequent, is_subdaily = self._classify_series(reads)
        if (is_isolated := self._find_isolated_reads(reads, is_subdaily)).any():
            days = np.floor(reads.start / SECONDS_PER_DAY)
            yield self._build_frame(replace(reads, start=days, end=days + 1)[is_isolated], [], coverage=0.0)
            reads = reads[~is_isolated]
            is_frequent, is_subdaily = self._classify_series(reads)
        if len(period_rows := BillRows.concatenate([rows[is_period], reads[~is_frequent]])):
            yield self._convert_periods(period_rows)
        reads = self._convert_to_local_starts(reads[is_frequent], is_subdaily[is_frequent])
        if len(reads := reads[~np.isnan(reads.amount)]):
            yield from self._iter_daily_frames(reads)
