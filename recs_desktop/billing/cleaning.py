"""The cleaning pipeline, which converts one fuel's rows into a sequence of bills for each home.

A series is a set of rows that form one sequence in time. Cleaning starts with a series for each tariff of
each meter, resolves the overlaps within each series, and then sums the series by meter and by home.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recs_desktop.billing import daily_reads, deduplication, meter_identity, periods
from recs_desktop.billing.audit import READ, CleaningAudit
from recs_desktop.billing.bill_reader import BillReader
from recs_desktop.billing.bill_rows import BillRows, combine_keys, compute_group_statistic
from recs_desktop.billing.bill_validator import BillValidator
from recs_desktop.billing.columns import find_identity_candidates
from recs_desktop.billing.detection import EXPORT, PRODUCTION, TOTAL_LABEL, encode_labels, match_rows
from recs_desktop.billing.generation import add_generation, compute_solar_amplitudes
from recs_desktop.billing.meter_aggregation import find_meter_gaps, sum_series
from recs_desktop.billing.self_consumption import DailySolarFlows, add_self_consumption, align_daily_flow
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.schema.units import COAL, ELECTRICITY, OIL, PELLETS, PROPANE, WOOD, infer_fuel_from_name
from recs_desktop.schema.weather import Weather

MAX_BILL_DAYS, MAX_DELIVERY_DAYS = 400, 1100
"""A longer period most likely has an error in the year of one of its dates."""
MIN_DAY_COVERAGE = 0.5
"""A day with a smaller share of its reads is missing. One with more is scaled to the whole day."""


def is_delivered(fuel: str, overrides: dict[str, bool]) -> bool:
    """Return whether `fuel` is delivered in bulk. Liquid and solid fuels are, unless `overrides` has it."""
    return overrides.get(fuel, infer_fuel_from_name(fuel) in (PROPANE, OIL, WOOD, PELLETS, COAL))


@dataclass(eq=False)
class BillCleaner:
    """Cleans one fuel's rows. Call `clean_rows`, and then `convert_to_use` once the weather is known."""

    reader: BillReader
    fuel: str
    generation: FloatArray
    """Annual solar generation, shape (homes,). The bills are net of it."""
    audit: CleaningAudit

    def __post_init__(self) -> None:
        self._settings = self.reader.settings
        self._is_delivered = is_delivered(self.fuel, self._settings.delivered)
        self._validator = BillValidator(self.reader, self.fuel, self.audit)
        origin_count = len(self.reader.file.frame) * len(self.reader.columns)
        # The keys of each row's meter and tariff, indexed by `BillRows.origin`.
        self._meters = np.zeros(origin_count, np.intp)
        self._tariffs = np.zeros(origin_count, np.intp)
        self._solar_flows: DailySolarFlows | None = None

    @cached_property
    def _candidate_columns(self) -> list[str]:
        return find_identity_candidates(self.reader.all_rows, self._settings)

    def _get_codes(self, rows: BillRows, column: str) -> IndexArray:
        return encode_labels(self.reader.file, column)[0][self.reader.get_row_indices(rows)]

    def _group_by_meter(self, rows: BillRows) -> BillRows:
        return rows.assign_series(self._meters[rows.origin])

    def _group_by_tariff(self, rows: BillRows) -> BillRows:
        return rows.assign_series(self._meters[rows.origin], self._tariffs[rows.origin])

    def _identify_meters_and_tariffs(self, rows: BillRows) -> None:
        """Set each row's meter and tariff key, from the assigned columns and the inferred ones."""
        reader, settings = self.reader, self._settings
        tariffs = combine_keys(
            self._get_codes(rows, settings.tariff), self._get_codes(rows, settings.direction)
        )
        if not reader.columns[0].month:
            tariffs = combine_keys(tariffs, reader.get_column_indices(rows))
        candidates = [
            meter_identity.CandidateColumn(
                name, encode_labels(reader.file, name)[1], self._get_codes(rows, name)
            )
            for name in self._candidate_columns
        ]
        meters = self._get_codes(rows, settings.meter)
        meter_columns, tariff_columns = meter_identity.infer_identity(
            rows, combine_keys(rows.home, meters, tariffs), candidates
        )
        for candidate in (*meter_columns, *tariff_columns):
            self._validator.check_single_fuel(rows, candidate)
        self._meters[rows.origin] = combine_keys(meters, *(column.codes for column in meter_columns))
        self._tariffs[rows.origin] = combine_keys(tariffs, *(column.codes for column in tariff_columns))

    def _make_exports_negative(self, rows: BillRows) -> BillRows:
        """Make exports negative, whatever their sign in the file, and drop blank exports."""
        is_export = self.reader.find_direction(rows, EXPORT)
        rows = replace(
            rows,
            amount=np.where(is_export, -np.abs(rows.amount), rows.amount),
            cost=np.where(is_export, -np.abs(np.nan_to_num(rows.cost)), rows.cost),
        )
        return rows[~(is_export & np.isnan(rows.amount))]

    def _extract_daily_solar_flows(self, rows: BillRows) -> BillRows:
        """Move to `_solar_flows` the exports and generation of the homes whose exports are all daily."""
        is_export = self.reader.find_direction(rows, EXPORT)
        has_exports = np.bincount(rows.home, is_export & (rows.amount != 0)) > 0
        is_daily_home = has_exports & (np.bincount(rows.home, is_export & (rows.days != 1)) == 0)
        if not is_daily_home.any():
            return rows
        is_solar = is_export | self.reader.find_direction(rows, PRODUCTION)
        is_flow = is_solar & is_daily_home[rows.home] & (rows.days == 1)
        flows = self._group_by_tariff(rows[is_flow & ~np.isnan(rows.amount)]).sort_rows()
        flows = deduplication.drop_duplicates(flows, self.audit)
        is_export = self.reader.find_direction(flows, EXPORT)
        is_ignored = (self.generation[flows.home] == 0) & self.reader.counts_imports_only
        self.audit.exclude_rows("production", flows, ~is_export)
        self.audit.exclude_rows("ignored_export", flows, is_export & is_ignored & (flows.amount != 0))
        self.audit.exclude_rows("daily_export", flows, is_export & ~is_ignored & (flows.amount != 0))
        self._solar_flows = DailySolarFlows(flows[is_export], flows[~is_export])
        return rows[~is_flow]

    def _exclude_generation_rows(self, rows: BillRows) -> BillRows:
        """Drop all rows of gross generation, and the exports of homes whose generation is unknown."""
        is_export = self.reader.find_direction(rows, EXPORT)
        is_production = self.reader.find_direction(rows, PRODUCTION)
        is_generation_missing = self.generation[rows.home] == 0
        self._validator.check_exports(
            rows, (is_export | is_production) & is_generation_missing & (np.abs(rows.amount) > 0)
        )
        self.audit.count_rows("export", is_export & ~is_generation_missing)
        self.audit.exclude_rows("production", rows, is_production)
        self.audit.exclude_rows(
            "ignored_export", rows, is_export & is_generation_missing & (rows.amount != 0)
        )
        return rows[~is_production & ~(is_export & is_generation_missing)]

    def _exclude_parts_of_totals(self, rows: BillRows) -> BillRows:
        """Drop the other rows of each period that has a row labelled as its total."""
        is_total = np.zeros(len(rows), dtype=bool)
        settings = self._settings
        label_columns = (settings.meter, settings.tariff, settings.direction, *self._candidate_columns)
        for column in filter(None, label_columns):
            is_total |= match_rows(self.reader.file, column, TOTAL_LABEL)[self.reader.get_row_indices(rows)]
        is_total &= ~np.isnan(rows.amount)
        if not is_total.any():
            return rows
        times = (np.unique(days, return_inverse=True)[1] for days in (rows.start, rows.end))
        meters = self._meters[rows.origin] * (
            not match_rows(self.reader.file, settings.meter, TOTAL_LABEL).any()
        )
        has_total = compute_group_statistic(combine_keys(rows.home, meters, *times), is_total, "max") > 0
        return self.audit.exclude_rows("subtotal", rows, has_total & ~is_total)

    def _deduplicate_rows(self, rows: BillRows) -> BillRows:
        """Reduce `rows` to one for each period of each series."""
        labels = None
        if self._candidate_columns and deduplication.has_previous_period(rows).any():
            labels = combine_keys(
                *(encode_labels(self.reader.file, name)[0] for name in self._candidate_columns)
            )
        if labels is not None and self._settings.overlaps == "add":
            series = combine_keys(rows.series, labels[self.reader.get_row_indices(rows)])
            rows = deduplication.drop_duplicates(replace(rows, series=series).sort_rows(), self.audit)
            rows = self._group_by_tariff(rows).sort_rows()
        else:
            rows = deduplication.drop_duplicates(rows, self.audit, labels)
        is_unexplained = (self.generation[rows.home] == 0) & (rows.amount < 0)
        self._validator.check_credits(rows, is_unexplained)
        return deduplication.merge_same_periods(
            rows, "add" if self._is_delivered else self._settings.overlaps, self.audit
        )

    def _record_removed_reads(self, rows: BillRows) -> None:
        """Record the energy that the import of reads left out, in the unit and with the sign of `rows`."""
        for step, column in (("duplicate", "repeated"), ("conflict", "conflicting")):
            removed = np.nan_to_num(self.reader.get_audit_values(rows, column))
            if (mask := removed != 0).any():
                file_amounts = self.reader.get_audit_values(rows[mask], "amount")
                energy = removed[mask] * rows.amount[mask] / np.where(file_amounts != 0, file_amounts, np.nan)
                self.audit.add_energy(READ, rows.home[mask], energy)
                self.audit.record_change(step, rows[mask], -energy)

    def _complete_days(self, rows: BillRows, coverage: FloatArray) -> BillRows:
        """Scale up or drop the days of imported reads, of which the share `coverage` has reads."""
        self.audit.counts["interval"] += len(rows)
        is_incomplete = coverage < MIN_DAY_COVERAGE
        rows = self.audit.exclude_rows("incomplete", rows, is_incomplete)
        return self.audit.rescale_rows("part_day", rows, 1 / coverage[~is_incomplete])

    def _complete_periods(self, rows: BillRows) -> BillRows:
        """Give each row a start and an exclusive end. `rows` have one series for each meter."""
        settings, audit = self._settings, self.audit
        if not len(rows) or (self.reader.is_by_month and not settings.register):
            return rows
        days = np.where(np.isnan(rows.end), rows.start, rows.end)
        is_daily = np.isnan(rows.days) & periods.find_daily_rows(rows.series, days)
        is_daily &= not (settings.register or self._is_delivered or settings.period == "up-to-end")
        daily = replace(rows, start=days, end=days + 1)[audit.count_rows("daily", is_daily)]
        if not len(rows := rows[~is_daily]):
            return daily
        if not self._is_delivered:
            self._validator.check_read_cycles(rows)
        if not (settings.end or settings.days or settings.register):
            return BillRows.concatenate([daily, periods.infer_ends(rows)])
        if self._is_delivered and not (rows.days > 0).any():
            rows = replace(rows, start=np.full(len(rows), np.nan))
        if (settings.start and settings.end) or settings.period == "after-start":
            rows = periods.make_ends_exclusive(rows.sort_rows(), settings.period, audit)
        if np.isnan(rows.start).any():
            infer_starts = periods.infer_delivery_starts if self._is_delivered else periods.infer_starts
            rows = infer_starts(rows, audit)
        self._validator.check_lengths(rows, MAX_DELIVERY_DAYS if self._is_delivered else MAX_BILL_DAYS)
        return BillRows.concatenate([daily, rows])

    def _drop_blanks(self, rows: BillRows) -> tuple[BillRows, BillRows]:
        """Return the rows with an amount, and the occasional blank rows, which are gaps in a tariff."""
        is_blank = np.isnan(rows.amount)
        blank_shares = compute_group_statistic(self._group_by_tariff(rows).series, is_blank, "mean")
        if self._is_delivered and self.reader.is_by_month:
            # Files record a month without a delivery as a blank or as 0.
            is_blank &= blank_shares == 1
            rows = replace(rows, amount=np.nan_to_num(rows.amount))
        # A home that lacks the fuel has a row of blank months, which are not missing bills.
        self.audit.count_rows("blank", is_blank & ~(self.reader.is_by_month & (blank_shares == 1)))
        return rows[~is_blank], rows[is_blank & (blank_shares < 0.25) & (rows.days > 0)]

    def _split_interleaved_meters(self, rows: BillRows) -> BillRows:
        """Give separate series to meters that are read on different days and that no column identifies."""
        if self._settings.overlaps == "count-once" or self._is_delivered:
            return rows
        add_all = self._settings.overlaps == "add"
        if not (is_interleaved := meter_identity.find_interleaved_rows(rows, add_all)).any():
            return rows
        chained = deduplication.drop_duplicates(rows[is_interleaved], self.audit).sort_rows()
        chains = meter_identity.find_chains(chained, add_all)
        self._meters[chained.origin] += chains * (self._meters.max() + 1)
        return self._group_by_tariff(BillRows.concatenate([rows[~is_interleaved], chained])).sort_rows()

    def _mask_zero_costs(self, rows: BillRows) -> BillRows:
        is_unreported = (rows.cost == 0) & (rows.amount > 0) & (self.generation[rows.home] == 0)
        return replace(
            rows, cost=np.where(self.audit.count_rows("zero_cost", is_unreported), np.nan, rows.cost)
        )

    def clean_rows(self, rows: BillRows) -> BillRows:
        """Return sorted net bills with one series for each home, no overlaps and no blank amounts."""
        audit, settings = self.audit, self._settings
        audit.count_rows(READ, ~np.isnan(rows.amount))
        if not len(rows := self._validator.drop_undated(rows)):
            return rows
        self._identify_meters_and_tariffs(rows)
        if settings.register:
            rows = periods.convert_register_readings(self._group_by_tariff(rows))
        rows = self._make_exports_negative(rows)
        audit.add_energy(READ, rows.home, rows.amount)
        self._record_removed_reads(rows)
        rows = self._group_by_meter(self._exclude_parts_of_totals(rows))

        coverage = self.reader.get_audit_values(rows, "coverage")
        is_summed = ~np.isnan(coverage)
        parts = [
            self._complete_periods(rows[~is_summed]),
            self._complete_days(rows[is_summed], coverage[is_summed]),
        ]
        rows = self._exclude_generation_rows(self._extract_daily_solar_flows(BillRows.concatenate(parts)))
        rows, blanks = self._drop_blanks(rows)
        if not len(rows):
            return rows

        rows = self._split_interleaved_meters(self._group_by_tariff(rows).sort_rows())
        if not self._is_delivered:
            self._validator.check_chaining(rows)
        rows = self._group_by_meter(self._deduplicate_rows(rows)).sort_rows()
        rows = self._group_by_tariff(daily_reads.resolve_bills_with_reads(rows, audit)).sort_rows()
        rows = deduplication.resolve_overlaps(rows, audit)
        rows = self._mask_zero_costs(deduplication.merge_estimated_reads(rows, audit))
        rows = self._group_by_tariff(BillRows.concatenate([rows, blanks]))
        rows = sum_series(rows, self._group_by_meter(rows).series, audit)
        rows = BillRows.concatenate([rows, find_meter_gaps(rows)])
        rows = sum_series(rows, rows.home, audit)
        self._validator.check_guesses(self._candidate_columns)
        return rows

    def _resolve_zero_days(self, rows: BillRows, weather: Weather | None) -> BillRows:
        """Drop the days of 0 on which the meter failed, and extend any read that makes up for a gap."""
        if infer_fuel_from_name(self.fuel) == ELECTRICITY:
            is_exporting = np.zeros(len(rows), dtype=bool)
            if self._solar_flows:
                is_exporting = align_daily_flow(self._solar_flows.exports, rows) > 0
            rows = daily_reads.resolve_zero_electricity(rows, is_exporting, self.audit)
        else:
            rows = daily_reads.drop_cold_zero_days(rows, weather, self.audit)
        return daily_reads.extend_catch_up_reads(rows, self.audit)

    def find_exporters(self) -> BoolArray | None:
        """Return a mask of the homes with daily exports, or None if `clean_rows` found none."""
        return self._solar_flows.find_solar_homes(len(self.generation)) if self._solar_flows else None

    def _add_solar_use(self, rows: BillRows, weather: Weather | None, year: int) -> BillRows:
        """Add the self-consumption to daily imports, and the generation to any other net amount."""
        generation = self.generation
        amplitudes = compute_solar_amplitudes(weather, year, len(generation))
        if not (flows := self._solar_flows):
            return add_generation(rows, generation, amplitudes, self.audit)
        has_daily_exports = flows.find_solar_homes(len(generation))
        if self.reader.counts_imports_only:
            has_daily_exports &= generation > 0
        is_import = has_daily_exports[rows.home] & (rows.days == 1)
        parts = (
            add_self_consumption(rows[is_import], flows, generation, amplitudes, self.audit),
            add_generation(rows[~is_import], generation, amplitudes, self.audit),
        )
        return BillRows.concatenate(parts).sort_rows()

    def convert_to_use(self, rows: BillRows, weather: Weather | None, year: int) -> BillRows:
        """Convert the result of `clean_rows` to use: resolve zeros, add solar energy and merge credits."""
        if not self._is_delivered:
            rows = self._resolve_zero_days(rows, weather)
        rows = deduplication.merge_credits(self._add_solar_use(rows, weather, year), self.audit)
        self._validator.check_guesses(self._candidate_columns)
        if self._is_delivered:
            # Delivery dates do not show when the fuel was used, so a home's deliveries become one bill.
            self.audit.counts["delivery"] += len(rows)
            return rows.merge_rows(rows.is_contiguous)
        # Gas use may be 0 all summer, but an occupied home always uses electricity.
        is_zero_electricity = (rows.amount == 0) & (infer_fuel_from_name(self.fuel) == ELECTRICITY)
        return replace(rows, vacant=rows.vacant | (is_zero_electricity & (rows.days > 1)))
