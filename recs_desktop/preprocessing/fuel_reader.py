"""Reading of one fuel's bills, estimates and official values, and classification of each home's status."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from recs_desktop.billing.solar import compute_gross_use, has_solar
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks
from recs_desktop.core.progress import Progress
from recs_desktop.io.codes import match_codes
from recs_desktop.preprocessing.costs import validate_costs
from recs_desktop.schema.data_schema import Fuel, OfficialEstimateSpec
from recs_desktop.schema.fuel_dataset import HomeStatus, OfficialEstimate
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.numeric_columns import check_no_currency, read_amounts, read_numbers
from recs_desktop.schema.raw_table import RawTable

FALSE_FLAG_VALUES = ("0", "no", "n", "false", "f")
BLANK_ESTIMATE_MESSAGE = (
    "the estimate is blank or missing. Enter 0 for an end use that the home lacks, have blank estimates read "
    "as 0, or filter the home out."
)


@dataclass(eq=False)
class FuelReader:
    """Appends to `issues` and `data_warnings` instead of raising, so that all can be reported at once."""

    raw_table: RawTable
    fuel: Fuel
    blank_is_zero: bool
    progress: Progress
    issues: list[ValidationIssue]
    data_warnings: list[ValidationIssue]

    def _read_amounts(self, column: str, quantity: str) -> tuple[FloatArray, bool]:
        """Return the values of `column` and whether all are valid. `quantity` names them in messages."""
        self.progress.raise_if_cancelled()
        numbers, issues = read_amounts(self.raw_table, column, quantity)
        self.issues += issues
        return numbers, not issues

    def _read_imputed_mask(self) -> BoolArray:
        if not self.fuel.imputed:
            return np.zeros(len(self.raw_table.frame), dtype=bool)
        flags = self.raw_table.get_column(self.fuel.imputed)
        if self.fuel.imputed_codes:
            return match_codes(flags, self.fuel.imputed_codes)
        return flags.notna().to_numpy() & ~match_codes(flags, FALSE_FLAG_VALUES)

    def _read_consumption(self) -> FloatArray:
        """Return the annual bills, with solar generation added back where they are net of it."""
        if not has_solar(self.fuel):
            return self._read_amounts(self.fuel.bill, "bill")[0]
        net_bills, parse_issues = read_numbers(self.raw_table, self.fuel.bill)
        consumption, solar_issues, solar_warnings = compute_gross_use(net_bills, self.raw_table, self.fuel)
        self.issues += parse_issues + solar_issues + check_no_currency(self.raw_table, self.fuel.bill)
        self.data_warnings += solar_warnings
        return consumption

    def read_homes(self) -> tuple[FloatArray, FloatArray, IndexArray]:
        """Return the annual bills, the estimates of shape (homes, end uses), and each home's `HomeStatus`."""
        bills = self._read_consumption()
        if self.fuel.cost:
            # Only reports read the cost, but an invalid value should stop the run before the fit.
            self.issues += validate_costs(self.raw_table, self.fuel, bills)
        columns = [self._read_amounts(end_use.column, "estimate") for end_use in self.fuel.end_uses]
        has_named_use = np.zeros(len(bills), dtype=bool)
        for end_use_index, (values, _) in enumerate(columns):
            # Non-users may have a residual estimate too, so it indicates use only if it is the only one.
            if end_use_index != self.fuel.unknown_index or len(columns) == 1:
                has_named_use |= values > 0
        is_user = has_named_use | (bills > 0)
        for end_use, (values, is_valid) in zip(self.fuel.end_uses, columns, strict=True):
            is_blank = np.isnan(values) & is_user
            if self.blank_is_zero:
                is_blank &= self.raw_table.find_unmatched_rows(end_use.column)
            if is_valid and is_blank.any():
                self.issues += self.raw_table.build_issues(is_blank, end_use.column, BLANK_ESTIMATE_MESSAGE)
        estimates = np.empty((len(bills), len(columns)))
        for chunk in iter_chunks(*estimates.shape):
            chunk_estimates = np.array([values[chunk] for values, _ in columns])
            estimates[chunk] = np.fmax(chunk_estimates, 0).T
        estimates[~is_user] = 0

        has_estimate = has_named_use | (estimates[:, self.fuel.unknown_index] > 0)
        statuses = np.select(
            [~is_user, bills == 0, np.isnan(bills), ~has_estimate, self._read_imputed_mask()],
            [
                HomeStatus.NON_USER,
                HomeStatus.ZERO_BILL,
                HomeStatus.NO_BILL,
                HomeStatus.NO_ESTIMATE,
                HomeStatus.IMPUTED_BILL,
            ],
            HomeStatus.FITTED,
        )
        return np.where(is_user, bills, 0.0), estimates, statuses.astype(np.intp)

    def _read_official_values(self, spec: OfficialEstimateSpec, statuses: IndexArray) -> FloatArray | None:
        """Return each home's sum of `spec.columns`, or None, with a data warning, if a user has no value."""
        total = None
        for column in spec.columns:
            values = self._read_amounts(column, "official value")[0]
            if (is_blank := np.isnan(values)).any():
                is_missing = is_blank & (statuses != HomeStatus.NON_USER) & (statuses != HomeStatus.ZERO_BILL)
                if self.blank_is_zero:
                    is_missing &= self.raw_table.find_unmatched_rows(column)
                if is_missing.any():
                    message = (
                        f"The official figure for {spec.label} is left out, because {column} is blank for "
                        f"{is_missing.sum():,} of the homes that use the fuel."
                    )
                    first_issue = self.raw_table.build_issue(int(is_missing.argmax()), column, message)
                    self.data_warnings.append(replace(first_issue, cause=message))
                    return None
                values = np.where(is_blank, 0.0, values)
            total = values if total is None else total + values
        return total

    def read_officials(self, statuses: IndexArray) -> tuple[OfficialEstimate, ...]:
        officials = []
        for spec in self.fuel.officials:
            end_use_indices = tuple(map(self.fuel.keys.index, spec.end_uses))
            if not spec.columns:
                officials.append(OfficialEstimate(spec.label, end_use_indices, None, spec.total, spec.se))
            elif (values := self._read_official_values(spec, statuses)) is not None:
                officials.append(OfficialEstimate(spec.label, end_use_indices, values))
        return tuple(officials)
