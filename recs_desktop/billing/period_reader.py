"""Reading the dates and times of a bills file's rows, before any cleaning."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recs_desktop.billing.column_names import find_default_column, normalize_label
from recs_desktop.billing.detection import encode_labels
from recs_desktop.billing.missing_values import mask_missing, read_masked_numbers
from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.calendar import get_month_start, to_month_number
from recs_desktop.core.errors import UserError
from recs_desktop.io.dates import (
    VALID_YEARS,
    ParsedDates,
    infer_date_order,
    read_dates,
    read_split_dates,
)
from recs_desktop.schema.data_schema import BillsFile, DateOrder
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.raw_table import RawTable


def compute_month_bounds(days: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the start and the exclusive end of each day's month. NaN in `days` gives NaN."""
    months = to_month_number(np.nan_to_num(days))
    nan_or_zero = days * 0
    return get_month_start(months) + nan_or_zero, get_month_start(months + 1) + nan_or_zero


def infer_bill_date_order(file: RawTable, settings: BillsFile, home_indices: IndexArray) -> DateOrder:
    """Infer whether dates have the day or the month first.

    All rows of `file` are used, since those of unselected homes may be the only unambiguous ones.
    """
    columns = [column for column in (settings.start, settings.end) if column]
    if settings.delivery and not infer_date_order(file, columns, settings.date_order, home_indices):
        columns = [settings.delivery]
    return infer_date_order(file, columns, settings.date_order, home_indices)


@dataclass(frozen=True, eq=False)
class Periods:
    """The period of each row, as day numbers. The start or the end is NaN where the file lacks it."""

    start: FloatArray
    end: FloatArray
    are_months: bool = False


@dataclass(eq=False)
class PeriodReader:
    file: RawTable
    settings: BillsFile
    date_order: DateOrder
    amounts: FloatArray
    """The first amount column, which distinguishes calendar months from reads on the first of the month."""
    has_explicit_end: bool

    def _read_numbers(self, column: str) -> FloatArray:
        if not column:
            return np.full(len(self.amounts), np.nan)
        return read_masked_numbers(self.file, column, self.settings.missing)

    @cached_property
    def years(self) -> FloatArray:
        if column := find_default_column(self.file, "year"):
            years = self._read_numbers(column)
            raise_if_invalid(
                self.file.build_issues(~np.isin(years, VALID_YEARS), column, "“{}” is not a year.")
            )
            return years
        if not self.settings.year:
            raise UserError(
                f"{self.file.name} names months but no year. Set the study year.",
                "Give it as with --year 2020.",
            )
        return np.full(len(self.amounts), self.settings.year)

    def _read_dates(self, column: str) -> ParsedDates:
        if not column:
            return ParsedDates(np.full(len(self.amounts), np.nan), np.zeros(len(self.amounts), dtype=bool))
        if self.file.find_column(column) == find_default_column(self.file, "month"):
            texts = encode_labels(self.file, column)[1]
            if all(re.fullmatch(r"\d{1,2}|\D*", text) for text in texts):
                with_years = replace(self.file, frame=self.file.frame.assign(year=self.years))
                day_column = [name] if (name := find_default_column(self.file, "day")) else []
                return read_split_dates(with_years, ["year", column, *day_column])
        return read_dates(mask_missing(self.file, column, self.settings.missing), column, self.date_order)

    def _are_months(self, dates: ParsedDates, column: str) -> bool:
        """Return whether `dates` denote calendar months.

        A spreadsheet writes a month as its first day, but a meter may be read on that day too.
        """
        if dates.is_month_only.any():
            return True
        days = dates.days[~np.isnan(dates.days)]
        if not len(days) or (days != get_month_start(to_month_number(days))).any():
            return False
        if column == self.settings.start:
            return True
        is_read_date = normalize_label(column) != "date" or self.has_explicit_end or self.settings.register
        return not is_read_date and bool((self.amounts[dates.days == days.min()] > 0).any())

    @cached_property
    def periods(self) -> Periods:
        settings = self.settings
        if not (settings.start or settings.end):
            raise UserError(
                f"{self.file.name} has no columns start and end, and none for each month. Choose the columns "
                "of its dates."
            )
        start, end = self._read_dates(settings.start), self._read_dates(settings.end)
        if not ((settings.start and settings.end) or settings.days):
            dates = start if settings.start else end
            if self._are_months(dates, settings.start or settings.end):
                return Periods(*compute_month_bounds(dates.days), are_months=True)
        ends = np.where(end.is_month_only, compute_month_bounds(end.days)[1], end.days)
        ends = np.where(np.isnan(ends) & np.isnan(start.days), self._read_dates(settings.delivery).days, ends)
        days = self._read_numbers(settings.days).round()
        return Periods(
            start=np.where(np.isnan(start.days), ends - days, start.days),
            end=np.where(np.isnan(ends), start.days + days, ends),
        )
