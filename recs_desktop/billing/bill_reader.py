"""Reading a bills file, in long or wide format, into rows for each fuel in that fuel's unit."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
import pandas as pd

from recs_desktop.billing.audit import READ, CleaningAudit
from recs_desktop.billing.bill_rows import BillRows
from recs_desktop.billing.column_names import find_default_column, normalize_label, strip_unit_gloss
from recs_desktop.billing.columns import AmountColumn, find_amount_columns, get_column_unit, match_fuel_name
from recs_desktop.billing.detection import (
    ESTIMATE,
    EXPORT,
    NOT_ENERGY_UNIT,
    OTHER_COMMODITY,
    PRODUCTION,
    detect_label_roles,
    encode_labels,
    match_rows,
)
from recs_desktop.billing.errors import BillsError
from recs_desktop.billing.ids import IdMatches
from recs_desktop.billing.missing_values import check_undeclared_codes, mask_missing, read_masked_numbers
from recs_desktop.billing.period_reader import PeriodReader, compute_month_bounds, infer_bill_date_order
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import get_month_start
from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.schema.data_schema import BillsFile, DataSchema, Fuel
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.numeric_columns import check_no_currency, read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import (
    ELECTRICITY,
    get_heat_content,
    infer_fuel_from_name,
    infer_fuel_from_unit,
    normalize_unit,
)

MAX_GUESSED_SHARE = 0.005
"""The largest share of a fuel's energy that cleaning may drop, average or trim without confirmation."""
_YES = re.compile(r"(?i)^\W*(1|y|yes|true|t|x)\W*$")
_ESTIMATE_CODE = re.compile(r"(?i)^\W*e\W*$")
_VACANCY = re.compile(r"(?i)^\W*(v|vacant|vacancy|empty|unoccupied)\W*$")

Label = tuple[str, str]
"""A fuel and a unit, as the file writes them. Either may be empty."""


def read_statuses(file: RawTable, columns: set[str]) -> tuple[BoolArray, BoolArray]:
    """Return masks of the estimated reads and of the vacancies, from `columns` and any column of vacancy."""
    estimated, vacant = np.zeros((2, len(file.frame)), dtype=bool)
    for column in {*columns, find_default_column(file, "vacant")} - {""}:
        is_yes = match_rows(file, column, _YES)
        name = normalize_label(column)
        estimated |= match_rows(file, column, ESTIMATE) | match_rows(file, column, _ESTIMATE_CODE)
        estimated |= is_yes & ("est" in name)
        vacant |= match_rows(file, column, _VACANCY) | (is_yes & ("vacan" in name))
    return estimated, vacant


@dataclass(eq=False)
class BillReader:
    """Reads the bills file `all_rows` for the homes that `matches` selects.

    A row's `origin` is its index in `file`, plus the length of `file` for each earlier amount column.
    """

    all_rows: RawTable
    matches: IdMatches
    settings: BillsFile
    schema: DataSchema

    def __post_init__(self) -> None:
        missing = (*self.schema.missing, *self.settings.missing)
        self.settings = msgspec.structs.replace(self.settings, missing=missing)

    @cached_property
    def file(self) -> RawTable:
        """The rows that belong to selected homes."""
        is_selected = self.matches.is_selected
        return (
            self.all_rows
            if is_selected.all()
            else replace(self.all_rows, frame=self.all_rows.frame[is_selected])
        )

    @cached_property
    def columns(self) -> list[AmountColumn]:
        """The amount columns, followed by any column of exports."""
        columns = find_amount_columns(self.all_rows, self.settings)
        if name := self.settings.exported:
            unit = get_column_unit(self.all_rows, name) or columns[0].unit
            return [*columns, AmountColumn(name, columns[0].fuel, unit)]
        return columns

    @property
    def counts_imports_only(self) -> bool:
        """Whether the user confirmed that, or chose the column of imports from among the file's columns."""
        explicit = self.schema.bills
        has_selected_imports = bool(explicit.amount or explicit.amounts) and not explicit.exported
        reads = self.all_rows.history.reads
        has_export_column = "exported" in reads.roles if reads else bool(self.settings.exported)
        return "exports" in explicit.confirmed or (has_export_column and has_selected_imports)

    def get_audit_values(self, rows: BillRows, column: str) -> FloatArray:
        """Return the values of `rows` in one of `READS_AUDIT_COLUMNS`; NaN unless they are imported reads."""
        if not (self.file.history.reads and column in self.file.frame):
            return np.full(len(rows), np.nan)
        return self.file.frame[column].to_numpy(float)[self.get_row_indices(rows)]

    @cached_property
    def period_reader(self) -> PeriodReader:
        order = infer_bill_date_order(self.all_rows, self.settings, self.matches.home)
        amounts = self._read_numbers(self.columns[0].name)
        return PeriodReader(self.file, self.settings, order, amounts, bool(self.schema.bills.end))

    @property
    def is_by_month(self) -> bool:
        return bool(self.columns[0].month) or self.period_reader.periods.are_months

    def get_row_indices(self, rows: BillRows) -> IndexArray:
        return rows.origin % len(self.file.frame)

    def get_column_indices(self, rows: BillRows) -> IndexArray:
        return rows.origin // len(self.file.frame)

    def mark_origins(self, origins: IndexArray) -> BoolArray:
        """Return a mask of the rows of `file` that `origins` refer to."""
        return np.bincount(origins % len(self.file.frame), minlength=len(self.file.frame)) > 0

    def find_direction(self, rows: BillRows, pattern: re.Pattern[str]) -> BoolArray:
        """Mark the `rows` whose direction matches `pattern`. A column of exports matches `EXPORT`."""
        mask = match_rows(self.file, self.settings.direction, pattern)[self.get_row_indices(rows)]
        if self.settings.exported and pattern is EXPORT:
            return mask | (self.get_column_indices(rows) == len(self.columns) - 1)
        return mask

    def _read_numbers(self, column: str) -> FloatArray:
        if not column:
            return np.full(len(self.file.frame), np.nan)
        numbers = read_masked_numbers(self.file, column, self.settings.missing)
        if not self.file.history.reads:
            check_undeclared_codes(self.file, column, numbers, self.schema.bills)
        return numbers

    @cached_property
    def _statuses(self) -> tuple[BoolArray, BoolArray]:
        detected = (
            [] if self.schema.bills.status else detect_label_roles(self.all_rows, self.settings.id)["status"]
        )
        return read_statuses(self.file, {self.settings.status, *detected})

    def _read_rows(self, column: AmountColumn, column_index: int) -> BillRows:
        home_indices = self.matches.home[self.matches.is_selected]
        if column.month:
            years = np.full(len(home_indices), column.year) if column.year else self.period_reader.years
            start, end = compute_month_bounds(
                get_month_start((years - 1970) * 12 + column.month - 1).astype(float)
            )
        else:
            start = self.period_reader.periods.start
            end = self.period_reader.periods.end
        raise_if_invalid(check_no_currency(self.file, column.name))
        amount = self._read_numbers(column.name)
        estimated, vacant = self._statuses
        amount = np.where(vacant & np.isnan(amount), 0, amount)
        origin = np.arange(len(home_indices)) + column_index * len(home_indices)
        return BillRows(
            home=home_indices,
            start=start,
            end=end,
            amount=amount,
            cost=self._read_numbers(column.cost),
            estimated=estimated,
            vacant=vacant,
            origin=origin,
            series=home_indices,
        )

    def _read_labels(self, column: AmountColumn) -> tuple[IndexArray, list[Label]]:
        """Return the index of each of `all_rows` among the distinct labels, and those labels."""
        fuel_indices, fuels = encode_labels(self.all_rows, "" if column.fuel else self.settings.fuel)
        unit_indices, units = encode_labels(self.all_rows, self.settings.unit)
        label_indices, pairs = pd.factorize(fuel_indices * len(units) + unit_indices)
        return label_indices, [
            (
                fuels[pair // len(units)] or column.fuel,
                strip_unit_gloss(units[pair % len(units)]) or column.unit,
            )
            for pair in pairs
        ]

    def _compute_factor(self, unit: str, billed_fuel: str, fuel: Fuel) -> float:
        """Return the factor from a `unit` of `billed_fuel` to the unit of `fuel`; NaN if it is unknown."""
        if billed_fuel == fuel.name and (not unit or normalize_unit(unit) == normalize_unit(fuel.unit)):
            return 1.0
        bill_btu = get_heat_content(unit, billed_fuel, self.settings.btu_per_unit)
        fuel_btu = fuel.btu_per_unit or get_heat_content(fuel.unit, fuel.name, self.settings.btu_per_unit)
        return bill_btu / fuel_btu if bill_btu > 0 and fuel_btu > 0 else np.nan

    def _reject_unknown_unit(self, unit: str, fuel: Fuel, mask: BoolArray, column: AmountColumn) -> None:
        unknown_unit = (
            fuel.unit if get_heat_content(unit, fuel.name, self.settings.btu_per_unit) > 0 else unit
        )
        message = (
            f"{fuel.name} is in {fuel.unit} and this bill in {unit}. "
            f"Give the heat content of one {unknown_unit}."
        )
        raise_if_invalid(self.file.build_issues(mask, self.settings.unit or column.name, message))

    def _assign_fuels(self, labels: set[Label]) -> dict[Label, str | None]:
        """Return the schema's fuel for each label: "" if it has no such fuel, and None if it is ambiguous.

        A bill that names no fuel is assigned by its unit, else to the file's only fuel, else to the main
        fuel.
        """
        fuels = [fuel.name for fuel in self.schema.fuels]
        labeled_fuels = {match_fuel_name(text, fuels, self.settings) or text for text, _ in labels if text}
        infers_from_unit = (
            len(fuels) > 1 or len({infer_fuel_from_unit(unit) for _, unit in labels} - {""}) > 1
        )
        assignments: dict[Label, str | None] = {}
        for text, unit in labels:
            name = text or (infer_fuel_from_unit(unit) if infers_from_unit else "")
            is_unambiguous = name or len(labeled_fuels) <= 1
            name = name or max(labeled_fuels, default=fuels[0])
            if (
                text
                and text not in self.settings.fuel_names
                and not match_fuel_name(text, fuels, self.settings)
            ):
                # Only electricity is exported or generated.
                name = ELECTRICITY if EXPORT.search(text) or PRODUCTION.search(text) else name
            assignments[text, unit] = match_fuel_name(name, fuels, self.settings) if is_unambiguous else None
        return assignments

    def _record_excluded(self, audit: CleaningAudit, line: str, mask: BoolArray, amounts: FloatArray) -> None:
        """Record the `amounts` in `mask` as read, and as excluded under `line`.

        Both arrays cover `all_rows`. Register readings are skipped, because they are not amounts of energy.
        """
        if mask.any() and not self.settings.register:
            audit.add_energy(READ, self.matches.home[mask], amounts[mask])
            audit.add_energy(line, self.matches.home[mask], -amounts[mask])

    def _check_unknown_fuels(self, masks: dict[str, BoolArray], amount_count: int) -> None:
        """Raise `BillsError` if too many amounts have an unrecognised fuel.

        `masks` has the rows of `file` for each unrecognised fuel label.
        """
        if sum(mask.sum() for mask in masks.values()) <= MAX_GUESSED_SHARE * amount_count:
            return
        text = max(masks, key=lambda text: masks[text].sum())
        names = {fuel.name: fuel.name for fuel in self.schema.fuels} | {"Leave out": ""}
        message = "the fuel “{}” is not recognised. Say which fuel it is, or leave it out."
        raise BillsError(
            self.file.build_issues(masks[text], self.settings.fuel, message),
            f"Which fuel is “{text}”?",
            {label: {"fuel_names": self.settings.fuel_names | {text: name}} for label, name in names.items()},
        )

    def read_by_fuel(self, audits: dict[str, CleaningAudit]) -> dict[str, BillRows]:
        """Return the selected homes' rows for each fuel in the file.

        `audits` has an entry for each fuel of the schema.
        """
        fuels = {fuel.name: fuel for fuel in self.schema.fuels}
        matches = self.matches
        is_selected = matches.is_selected
        exclusion_masks = {"unmatched": matches.is_unmatched, "filtered": matches.is_filtered}
        labeled_columns = [(column, *self._read_labels(column)) for column in self.columns]
        assignments = self._assign_fuels({label for *_, labels in labeled_columns for label in labels})
        parts: dict[str, list[BillRows]] = {}
        unknown_fuels: dict[str, BoolArray] = {}
        for column_index, (column, label_indices, labels) in enumerate(labeled_columns):
            rows = self._read_rows(column, column_index)
            masked_table = mask_missing(self.all_rows, column.name, self.settings.missing)
            amounts, _ = read_numbers(masked_table, column.name)
            for label_index, (text, unit) in enumerate(labels):
                mask = label_indices == label_index
                name = assignments[text, unit]
                has_amount = mask[is_selected] & ~np.isnan(rows.amount)
                if self.settings.unit and NOT_ENERGY_UNIT.fullmatch(unit) and len(labels) > 1:
                    for audit in audits.values():
                        audit.count_rows("not_energy", has_amount)
                elif name is None:
                    raise_if_invalid(
                        self.file.build_issues(
                            has_amount, self.settings.fuel or column.name, "the fuel is not given."
                        )
                    )
                elif name in fuels:
                    factor = self._compute_factor(unit, name, fuels[name])
                    part = rows[mask[is_selected]]
                    if np.isnan(factor):
                        self._reject_unknown_unit(unit, fuels[name], has_amount, column)
                    audits[name].count_rows("converted", has_amount & (factor != 1))
                    parts.setdefault(name, []).append(replace(part, amount=part.amount * factor))
                    for line, is_excluded in exclusion_masks.items():
                        self._record_excluded(audits[name], line, mask & is_excluded, amounts * factor)
                else:
                    is_recognized = (
                        not text
                        or infer_fuel_from_name(text)
                        or text in self.settings.fuel_names
                        or OTHER_COMMODITY.search(text)
                    )
                    if not is_recognized:
                        unknown_fuels[text] = unknown_fuels.get(text, False) | has_amount
                    for fuel in fuels.values():
                        audits[fuel.name].count_rows(
                            "other_fuel" if is_recognized else "unknown_fuel", has_amount
                        )
                        factor = self._compute_factor(unit, text or infer_fuel_from_unit(unit), fuel)
                        self._record_excluded(audits[fuel.name], "other_fuel", mask, amounts * factor)
        self._check_unknown_fuels(unknown_fuels, len(self.file.frame) * len(self.columns))
        if not parts:
            raise UserError(
                f"{self.file.name} has no bills for {join_with_and(fuels)}. Give the fuel the name that the "
                "bills use, or assign their fuel under Bills and weather."
            )
        return {name: BillRows.concatenate(fuel_parts) for name, fuel_parts in parts.items()}
