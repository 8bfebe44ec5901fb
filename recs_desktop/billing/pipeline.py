"""The preprocessing step that converts the attached bills and weather files to each home's annual use."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.audit import BILLED, TOTAL, CleaningAudit, summarize_energy
from recs_desktop.billing.bill_reader import BillReader
from recs_desktop.billing.bill_rows import BillRows
from recs_desktop.billing.calendarization import (
    MIN_BILLED_DAYS,
    calendarize_bills,
    compute_annual_costs,
    find_most_billed_year,
)
from recs_desktop.billing.cleaning import BillCleaner, is_delivered
from recs_desktop.billing.cleaning_steps import iter_step_counts
from recs_desktop.billing.column_names import FROM_BILLS_SUFFIX, resolve_column
from recs_desktop.billing.columns import resolve_bill_columns
from recs_desktop.billing.ids import IdMatches, build_missing_id_error, match_ids
from recs_desktop.billing.reads.importer import convert_attached_reads
from recs_desktop.billing.solar import read_generation
from recs_desktop.billing.weather.matching import build_weather, match_weather_locations
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import get_year_boundaries
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.io.dates import VALID_YEARS, infer_date_order, read_dates
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.numeric_columns import read_valid_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.weather import Weather

PROGRESS_STAGE = "Calendarising the bills"
NO_WEATHER_WARNING = (
    "The homes have no station or state, so their bills have no weather, and Model V cannot be fitted."
)


@dataclass(frozen=True, eq=False)
class FuelBills:
    """One fuel's cleaned bills and calendarised use, before any data correction."""

    bills: Bills
    annual_use: FloatArray
    """Gross use in the study year, shape (homes,). NaN for a home with no bill."""
    generation: FloatArray
    """The annual solar generation that `annual_use` includes, shape (homes,)."""


@dataclass(frozen=True, eq=False)
class BillingData:
    """The cleaned bills and the weather, with the table of homes that they complete."""

    raw_table: RawTable
    """The homes before any data correction, with each fuel's annual net bill and cost filled in."""
    schema: DataSchema
    """The schema that names those columns."""
    fuels: dict[str, FuelBills] = dataclasses.field(default_factory=dict)
    """By fuel name. A fuel with no dated bills has no entry."""
    weather: Weather | None = None
    correction_factors: dict[str, FloatArray] = dataclasses.field(default_factory=dict)
    """For each column of `raw_table` that data corrections rescale, each home's factor."""

    def attach_bills(self, dataset: FuelDataset) -> FuelDataset:
        """Return `dataset` with its dated bills, corrected like its annual bills, and its weather.

        `dataset` was built from `raw_table` after the data corrections, so it may have fewer homes.
        """
        if dataset.fuel.name not in self.fuels:
            return dataset
        home_indices = self.raw_table.frame.index.get_indexer(dataset.raw_table.frame.index)
        has_bill = ~np.isin(dataset.home_statuses, (HomeStatus.NON_USER, HomeStatus.NO_BILL))
        factors = self._compute_use_factors(dataset, home_indices)
        bills = _correct_bills(self.fuels[dataset.fuel.name], home_indices, has_bill, factors)
        weather = self.weather and dataclasses.replace(
            self.weather, station_by_home=self.weather.station_by_home[home_indices]
        )
        is_imputed = (dataset.home_statuses == HomeStatus.FITTED) & _has_few_days(bills)
        return dataclasses.replace(
            dataset,
            home_statuses=np.where(is_imputed, HomeStatus.IMPUTED_BILL, dataset.home_statuses),
            bills=bills,
            weather=weather,
            notes=(*dataset.notes, *_iter_notes(bills)),
            data_warnings=(*dataset.data_warnings, *self._iter_warnings(bills)),
        )

    def _compute_use_factors(self, dataset: FuelDataset, home_indices: IndexArray) -> FloatArray:
        """Return the factor by which the data corrections multiply the gross use of each home of `dataset`.

        It is the factor f of the bill's column, except for a home with solar panels. There f applies to the
        net bill, and the generation g may itself be corrected to g', so the use u becomes f (u − g) + g'.
        A home with no use in the study year has the factor 1.
        """
        fuel_bills = self.fuels[dataset.fuel.name]
        use = fuel_bills.annual_use[home_indices]
        bill_column = self.raw_table.find_column(dataset.fuel.bill)
        factors = self.correction_factors.get(bill_column, np.ones(len(self.raw_table.frame)))[home_indices]
        if (corrected_generation := read_generation(dataset.raw_table, dataset.fuel)) is not None:
            offsets = corrected_generation - factors * fuel_bills.generation[home_indices]
            factors = factors + offsets / np.where(use > 0, use, 1)
        return np.where(use > 0, factors, 1)

    def _iter_warnings(self, bills: Bills) -> Iterator[ValidationIssue]:
        for file in self.raw_table.attached.values():
            yield from (ValidationIssue(f"{file.name}: {message}") for message in file.history.remarks)
        for step, count in iter_step_counts(bills.cleaning_counts):
            if step.is_warning:
                yield ValidationIssue(f"{step.description}: {count:,}. {step.action}.")
        if self.weather is None:
            yield ValidationIssue(NO_WEATHER_WARNING)


def _correct_bills(
    fuel_bills: FuelBills, home_indices: IndexArray, has_bill: BoolArray, factors: FloatArray
) -> Bills:
    """Return the bills of the homes `home_indices`, rescaled, with an updated energy reconciliation.

    `has_bill` and `factors` have a value for each of those homes. A home's bills are multiplied by its
    factor, or dropped if `has_bill` is False.
    """
    bills = fuel_bills.bills
    corrected_use = np.zeros(bills.home_count)
    corrected_use[home_indices] = np.nan_to_num(fuel_bills.annual_use[home_indices] * factors) * has_bill
    energy = bills.energy | {TOTAL: summarize_energy(corrected_use)}
    change = summarize_energy(corrected_use - np.nan_to_num(fuel_bills.annual_use))
    if change.home_count:
        energy["corrected"] = change

    new_indices = np.full(bills.home_count, -1)
    new_indices[home_indices[has_bill]] = np.flatnonzero(has_bill)
    bills = bills.select_bills(new_indices[bills.home_index] >= 0)
    home_index = new_indices[bills.home_index]
    return dataclasses.replace(
        bills,
        home_count=len(home_indices),
        home_index=home_index,
        amount=bills.amount * factors[home_index],
        change_days=None if bills.change_days is None else bills.change_days[home_indices],
        energy=energy,
        is_exporter=None if bills.is_exporter is None else bills.is_exporter[home_indices],
    )


def _has_few_days(bills: Bills) -> BoolArray:
    return (bills.bill_counts > 0) & (bills.sum_by_home(~bills.is_vacant * bills.days) < MIN_BILLED_DAYS)


def _iter_notes(bills: Bills) -> Iterator[str]:
    year_start, year_end = get_year_boundaries(bills.year)
    billed_share = bills.days_in_year.sum() / np.count_nonzero(bills.bill_counts) / (year_end - year_start)
    suffix = f", with {1 - billed_share:.0%} of the homes' days modelled" if billed_share < 0.995 else ""
    yield f"Totals are for {bills.year}{suffix}."
    if bills.cleaning_counts.get("self_consumption"):
        yield "Use includes solar generation used in the home, which is estimated from daily exports."
    if bills.cleaning_counts.get("state_weather"):
        yield "Weather is NOAA's, by state."


def _create_reader(raw_table: RawTable, schema: DataSchema, progress: Progress) -> BillReader:
    file = convert_attached_reads(raw_table, schema, progress)
    settings = resolve_bill_columns(file, schema)
    if not settings.id:
        raise build_missing_id_error(file.name, schema.id)
    if not schema.id:
        raise UserError(
            f"Choose the ID column of {raw_table.name}, which {settings.id} in {file.name} refers to."
        )
    return BillReader(file, match_ids(file, settings.id, raw_table, schema.id), settings, schema)


def _create_audit(matches: IdMatches) -> CleaningAudit:
    audit = CleaningAudit(max(matches.home_count, int(matches.home.max()) + 1))
    audit.count_rows("strangers", ~matches.is_selected)
    audit.count_rows("normalized_id", matches.is_normalized)
    if not np.bincount(matches.home, minlength=matches.home_count)[: matches.home_count].all():
        unmatched_ids = np.unique(matches.home[matches.is_unmatched])
        audit.counts["unmatched_doubtful"] = len(unmatched_ids)
    return audit


def _clean_fuels(
    raw_table: RawTable, schema: DataSchema, progress: Progress
) -> dict[str, tuple[BillCleaner, BillRows]]:
    """Return the cleaner and the cleaned net bills of each fuel that has bills, by fuel name."""
    reader = _create_reader(raw_table, schema, progress)
    audits = {fuel.name: _create_audit(reader.matches) for fuel in schema.fuels}
    rows_by_fuel = reader.read_by_fuel(audits)
    cleaned = {}
    for fuel in schema.fuels:
        progress.raise_if_cancelled()
        if fuel.name in rows_by_fuel:
            generation = read_generation(raw_table, fuel)
            generation = np.zeros(len(raw_table.frame)) if generation is None else generation
            cleaner = BillCleaner(reader, fuel.name, generation, audits[fuel.name])
            if len(rows := cleaner.clean_rows(rows_by_fuel[fuel.name])):
                cleaned[fuel.name] = cleaner, rows
        if fuel.name not in cleaned and fuel.bill.endswith(FROM_BILLS_SUFFIX):
            raise UserError(
                f"{reader.file.name} has no bills for {fuel.name}, and no column of annual bills is chosen "
                "for it."
            )
    return cleaned


def _resolve_study_year(rows: BillRows, requested_year: int, file_name: str) -> int:
    """Return `requested_year`, which must have a bill, or the year with most billed days if it is 0."""
    if not requested_year:
        return find_most_billed_year(rows.start, rows.end)
    if requested_year in VALID_YEARS:
        year_start, year_end = get_year_boundaries(requested_year)
        if ((rows.end > year_start) & (rows.start < year_end)).any():
            return requested_year
    raise UserError(
        f"No bill of {file_name} lies in {requested_year}. The year with the most billed days is "
        f"{find_most_billed_year(rows.start, rows.end)}."
    )


def _read_change_dates(raw_table: RawTable, schema: DataSchema) -> FloatArray | None:
    if not (column := resolve_column(raw_table, schema.bills.change, "change")):
        return None
    return read_dates(raw_table, column, infer_date_order(raw_table, [column], schema.bills.date_order)).days


def _merge_annual_totals(
    rows: BillRows, annual_totals: FloatArray, year: int, audit: CleaningAudit
) -> tuple[BillRows, BoolArray]:
    """Replace a home's dated bills by its annual total, unless they cover half of `year`.

    `annual_totals` has shape (homes,), with NaN for a home that has none. Returns the rows, and a mask of the
    homes that use their annual total.
    """
    year_start, year_end = get_year_boundaries(year)
    billed_days = np.bincount(
        rows.home,
        rows.end.clip(year_start, year_end) - rows.start.clip(year_start, year_end),
        len(annual_totals),
    )
    uses_total = ~np.isnan(annual_totals) & (billed_days < (year_end - year_start) / 2)
    home_indices = np.flatnonzero(uses_total & (annual_totals >= 0))
    audit.count_rows("annual", annual_totals[home_indices] > 0)
    audit.add_energy("annual", home_indices, annual_totals[home_indices])
    row_count = len(home_indices)
    total_rows = BillRows(
        home=home_indices,
        start=np.full(row_count, float(year_start)),
        end=np.full(row_count, float(year_end)),
        amount=annual_totals[home_indices],
        cost=np.full(row_count, np.nan),
        estimated=np.zeros(row_count, dtype=bool),
        vacant=np.zeros(row_count, dtype=bool),
        origin=home_indices,
        series=home_indices,
    )
    merged = BillRows.concatenate([audit.exclude_rows("replaced", rows, uses_total[rows.home]), total_rows])
    return merged[np.argsort(merged.home, kind="stable")], uses_total


def _count_coverage(bills: Bills, has_dated_bills: BoolArray, step_counts: Counter[str]) -> None:
    """Add to `step_counts` the counts that describe how well the bills cover the study year."""
    billed_days = bills.sum_by_home(bills.days_in_year)
    year_days = np.diff(get_year_boundaries(bills.year))[0]
    has_dated_bills = has_dated_bills & (bills.bill_counts > 0)
    for step, mask in {
        "vacant": bills.is_vacant,
        "edge": (bills.days_in_year > 0) & (bills.days_in_year < bills.days),
        "whole_year": has_dated_bills & (billed_days == year_days),
        "part_year": has_dated_bills & (billed_days > 0) & (billed_days < year_days),
        "other_years": has_dated_bills & (billed_days == 0),
        "few_days": _has_few_days(bills),
    }.items():
        step_counts[step] = int(mask.sum())


def _record_calendar_year(bills: Bills, annual_use: FloatArray, audit: CleaningAudit) -> None:
    """Record in `audit` the lines from the bills to `annual_use`, which is NaN for a home with no bill."""
    prorated = bills.amount * bills.days_in_year / bills.days
    home_indices = np.arange(bills.home_count)
    audit.add_energy("outside_year", bills.home_index, prorated - bills.amount)
    audit.add_energy(BILLED, bills.home_index, prorated)
    audit.add_energy("unbilled", home_indices, annual_use - bills.sum_by_home(prorated))
    audit.add_energy(TOTAL, home_indices, annual_use)


def _read_weather(
    raw_table: RawTable, schema: DataSchema, rows: BillRows, year: int, progress: Progress
) -> tuple[Weather | None, Counter[str]]:
    """Return the weather for `rows` and `year`, if there is any, and the counts of its cleaning steps."""
    is_billed = np.bincount(rows.home, minlength=len(raw_table.frame)) > 0
    if not (match := match_weather_locations(raw_table, schema.weather, is_billed, progress, schema.missing)):
        return None, Counter()
    locations, location_indices = match
    periods = rows.home, rows.start.astype(np.intp), rows.end.astype(np.intp)
    return build_weather(locations, location_indices, year, periods, progress)


def _build_bills(rows: BillRows, home_count: int, year: int, change_days: FloatArray | None) -> Bills:
    # Rounding removes floating-point differences that depend on the unit of the file.
    amount = rows.amount.astype(np.float64).round(9)
    start, end = rows.start.astype(np.intp), rows.end.astype(np.intp)
    cost = None if np.isnan(rows.cost).all() else rows.cost
    return Bills(home_count, year, rows.home, start, end, amount, rows.vacant, cost, change_days)


def _fill_annual_costs(raw_table: RawTable, column: str, bills: Bills, annual_use: FloatArray) -> FloatArray:
    """Return each home's annual cost: the value in `column` if it has one, or else that of its bills."""
    costs = compute_annual_costs(bills, annual_use)
    if not raw_table.find_column(column):
        return costs
    reported_costs = read_valid_numbers(raw_table, column)
    return np.where(np.isnan(reported_costs), costs, reported_costs)


def read_billing_data(raw_table: RawTable, schema: DataSchema, progress: Progress) -> BillingData:
    """Clean and calendarise the bills attached to `raw_table`, and match its homes to their weather.

    `raw_table` has only the selected homes, and the columns that `add_annual_columns` adds. If it has no
    bills attached, it is returned unchanged in the result.
    """
    if "bills" not in raw_table.attached or not schema.fuels:
        return BillingData(raw_table, schema)
    progress.report(PROGRESS_STAGE)
    file_name = raw_table.attached["bills"].name
    cleaned = _clean_fuels(raw_table, schema, progress)
    if not cleaned:
        raise UserError(f"Every amount in {file_name} is blank.")
    all_rows = BillRows.concatenate([rows for _, rows in cleaned.values()])
    year = _resolve_study_year(all_rows, schema.bills.year, file_name)
    change_days = _read_change_dates(raw_table, schema)
    weather, weather_counts = _read_weather(raw_table, schema, all_rows, year, progress)

    home_count = len(raw_table.frame)
    columns: dict[str, FloatArray] = {}
    fuels: list[Fuel] = []
    fuel_bills = {}
    for fuel in schema.fuels:
        progress.raise_if_cancelled()
        if fuel.name in cleaned:
            cleaner, rows = cleaned[fuel.name]
            audit, generation = cleaner.audit, cleaner.generation
            rows = cleaner.convert_to_use(rows, weather, year)
            reported_bills = read_valid_numbers(raw_table, fuel.bill)
            reported_use = reported_bills + generation
            rows, uses_total = _merge_annual_totals(rows, reported_use, year, audit)
            bills = _build_bills(rows, home_count, year, change_days)
            annual_use = calendarize_bills(bills, weather, is_delivered(fuel.name, schema.bills.delivered))

            step_counts = audit.counts + weather_counts
            step_counts["disagree"] = int((np.abs(reported_use - annual_use) > 0.05 * annual_use).sum())
            _count_coverage(bills, ~uses_total, step_counts)
            _record_calendar_year(bills, annual_use, audit)
            nonzero_counts = dict(+step_counts)
            bills = dataclasses.replace(
                bills,
                cleaning_counts=nonzero_counts,
                energy=audit.summarize_changes(),
                is_exporter=cleaner.find_exporters(),
            )
            fuel_bills[fuel.name] = FuelBills(bills, annual_use, generation)

            net_bills = np.where(uses_total, reported_bills, annual_use - generation)
            columns[raw_table.find_column(fuel.bill)] = net_bills
            if bills.cost is not None:
                cost_column = raw_table.find_column(fuel.cost) or f"{fuel.name}'s cost{FROM_BILLS_SUFFIX}"
                columns[cost_column] = _fill_annual_costs(raw_table, cost_column, bills, annual_use)
                fuel = replace(fuel, cost=cost_column)
        fuels.append(fuel)
    frame = pd.DataFrame(dict(raw_table.frame.items()) | columns, raw_table.frame.index, copy=False)
    return BillingData(
        dataclasses.replace(raw_table, frame=frame), replace(schema, fuels=tuple(fuels)), fuel_bills, weather
    )
