"""The cells of a table that must be suppressed, from its disclosure scope and the run's plan."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, IndexArray
from recs_desktop.reporting.disclosure.contributors import EndUseSet
from recs_desktop.reporting.disclosure.energy_balance import compute_balance_mask
from recs_desktop.reporting.disclosure.periods import find_suppressed_periods
from recs_desktop.reporting.disclosure.redaction import find_suppressed_labels
from recs_desktop.reporting.disclosure.scenarios import build_scenario_suppression
from recs_desktop.reporting.disclosure.subsets import find_suppressed_sums
from recs_desktop.reporting.disclosure.suppression import ALL_HOMES_LEVEL, is_small_count
from recs_desktop.reporting.disclosure.suppression_plan import SuppressionPlan, build_suppression_plans
from recs_desktop.reporting.results.methods import OFFICIAL, TOTAL_LABEL, get_method_label
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.disclosure_scope import (
    BalanceCells,
    CountedRows,
    FitStatistics,
    HomeDistribution,
    LevelSums,
    PeriodSums,
    ScenarioChanges,
    ScopePart,
    SubsetSums,
)
from recs_desktop.tables.table import Table

MIN_DISTRIBUTION_HOMES = 50
"""A density of fewer homes locates single values, even when it is estimated from group means."""

_UNKNOWN_LEVEL = -1
_END_USE_OPTIONS = ("end_use", "quantity")
_BILL_CHOICE = "bill"
_SUBJECT_OPTIONS = ("parameter", "first", "second", "end_use", "output")
"""The options of a table of fit statistics that select one parameter or one end use."""


def list_value_columns(table: Table) -> list[str]:
    """Return the keys of the columns of floats, which are the only ones that can be suppressed."""
    dtype_kinds = {key: dtype.kind for key, dtype in table.data.dtypes.items()}
    return [
        column.key
        for column in table.columns
        if column.decimals is not None and dtype_kinds[column.key] not in "iub"
    ]


def list_identifier_columns(table: Table) -> list[str]:
    """Return the keys of the columns that identify a row: the standard ones, and any before the values."""
    keys = [column.key for column in table.columns]
    value_keys = list_value_columns(table)
    first_value_index = keys.index(value_keys[0]) if value_keys else len(keys)
    standard_keys = ("method", "end_use", "label", "by", "level", "level_label", "month", "unit")
    return [key for index, key in enumerate(keys) if index < first_value_index or key in standard_keys]


def find_suppressed_parameters(context: TableContext) -> set[str]:
    """Return the keys, such as beta[1], of the parameters of an end use or cell with too few fitted homes."""
    plan = build_suppression_plans(context.run)[context.fuel]
    if not context.run.calibrations:
        return set()
    cell_labels = context.dataset.cells.labels
    suppressed: set[str] = set()
    for group in (group for fit in context.fits.values() for group in fit.model.parameter_groups):
        for parameter, index in zip(group.parameter_names, group.end_use_indices, strict=False):
            if index in plan.rare_end_uses:
                suppressed.add(parameter)
        for parameter, index in zip(group.parameter_names, group.cell_indices, strict=False):
            if cell_labels[index] in plan.contributors.small_cells:
                suppressed.add(parameter)
    return suppressed


class SuppressionMask:
    """`by_column` holds the (rows,) mask of the suppressed cells of each column of floats."""

    def __init__(self, table: Table, context: TableContext, scope: tuple[ScopePart, ...]) -> None:
        self.table = table
        self.data = table.data
        self.selections = context.selections
        self.plans = build_suppression_plans(context.run)
        self.plan = self.plans[context.fuel]
        self.by_column = {key: np.zeros(len(table.data), bool) for key in list_value_columns(table)}
        for part in scope:
            if isinstance(part, LevelSums):
                self._mark_sums(part)
            elif isinstance(part, SubsetSums):
                self._mark_subsets(part)
            elif isinstance(part, PeriodSums):
                self._mark_periods(part)
            elif isinstance(part, BalanceCells):
                for key in self.by_column:
                    self.by_column[key] |= compute_balance_mask(context.run, self.data, key)
            elif isinstance(part, HomeDistribution):
                self._mark_distribution()
            elif isinstance(part, CountedRows):
                self._mark_counted(part)
            elif isinstance(part, ScenarioChanges):
                self._mark_scenarios(context)
            elif isinstance(part, FitStatistics):
                self._mark_by_identifier(find_suppressed_parameters(context))
                self._mark_by_subject()

    def _list_columns(self, part: LevelSums | SubsetSums | CountedRows) -> list[str]:
        return [key for key in self.by_column if key in part.columns or not part.columns]

    def _mark(self, keys: Iterable[str], rows: BoolArray) -> None:
        for key in keys:
            self.by_column[key] |= rows

    def _mark_subsets(self, part: SubsetSums) -> None:
        if not self._list_columns(part):
            return
        suppressed = np.zeros(len(self.data), bool)
        for (key, _, row_method), rows in self._rows_by_subject.items():
            method = part.method or row_method
            by_end_use, is_total_suppressed = find_suppressed_sums(
                self.plan, part, method if method in self.plan.contributors.method_masks else ""
            )
            end_uses = sorted(_parse_end_use_key(self.plan, key))
            suppressed[rows] = by_end_use[end_uses].any() if end_uses else is_total_suppressed
        if part.rows:
            suppressed &= np.isin(np.arange(len(suppressed)), part.rows)
        self._mark(self._list_columns(part), suppressed)

    def _mark_periods(self, part: PeriodSums) -> None:
        is_daily = part.period == "day"
        by_month = find_suppressed_periods(self.plan, is_daily)
        if not by_month.any():
            return
        # An end use is suppressed in all the months or in none, so any month stands for a monthly row.
        months = pd.DatetimeIndex(self.data["date"]).month - 1 if is_daily else np.zeros(len(self.data), int)
        suppressed = np.zeros(len(self.data), bool)
        for (key, _, _), rows in self._rows_by_subject.items():
            end_uses = _parse_end_use_key(self.plan, key)
            columns = [-1] if end_uses == self.plan.all_end_uses else sorted(end_uses)
            suppressed[rows] = by_month[:, columns].any(axis=1)[months[rows]]
        self._mark(self.by_column, suppressed)

    def _mark_scenarios(self, context: TableContext) -> None:
        suppression = build_scenario_suppression(context.run)
        changes, baselines = suppression.find_withheld_rows(
            self.data, self.selections.get("measure", "energy")
        )
        self._mark(self.by_column.keys() - {"baseline"}, changes)
        self._mark(["baseline", "relative"], baselines)

    def _mark_distribution(self) -> None:
        contributors = self.plan.contributors
        end_uses = sorted(_parse_end_use_key(self.plan, self.selections.get("quantity", "")))
        # Some definitions of a replicate cover only the fitted homes, so those are what is counted.
        masks = self.plan.get_contributors(OFFICIAL) if end_uses else contributors.nonzero_masks
        home_counts = [
            mask[contributors.subsets["fitted"]][:, end_uses or slice(None)].any(axis=1).sum()
            for mask in masks
        ]
        if any(0 < home_count < MIN_DISTRIBUTION_HOMES for home_count in home_counts):
            self._mark(self.by_column, np.ones(len(self.data), bool))

    def _mark_counted(self, part: CountedRows) -> None:
        home_counts = self.data[part.count_column].to_numpy()
        rows = is_small_count(home_counts)
        contributors = self.plan.contributors
        if part.protect_complement and "end_use" in self.data:
            mask = contributors.nonzero_masks[0]
            keys = self._get_row_values("end_use")
            owner_counts = {
                key: mask[:, sorted(_parse_end_use_key(self.plan, key))].any(axis=1).sum()
                for key in set(keys)
            }
            rows |= is_small_count(np.array([owner_counts[key] for key in keys]) - home_counts)
        elif part.protect_complement:
            user_count = contributors.nonzero_masks[-1].any(axis=1).sum()
            rows |= is_small_count(len(contributors.weights) - home_counts)
            rows |= is_small_count(user_count - home_counts)
            if rows.any() and home_counts.sum() >= user_count:
                # The rows may add up to the survey, and any of them to some other table's sum.
                rows = home_counts > 0
        self._mark(set(self._list_columns(part)) - {part.count_column}, rows)

    def _mark_by_identifier(self, parameters: set[str]) -> None:
        """Mark the rows, columns or whole table whose key is in `parameters` or is a suppressed end use's."""
        end_uses = {self.plan.contributors.fuel.keys[index] for index in self.plan.rare_end_uses}
        if not (parameters or end_uses):
            return
        all_rows = np.ones(len(self.data), bool)
        self._mark(end_uses & self.by_column.keys(), all_rows)
        self._mark(self.by_column, np.isin(self._get_row_values("end_use"), list(end_uses)))
        if "parameter" in self.data:
            self._mark(self.by_column, self.data["parameter"].isin(parameters).to_numpy())
        if any(self.selections.get(option) in parameters | end_uses for option in _SUBJECT_OPTIONS):
            self._mark(self.by_column, all_rows)

    def _mark_by_subject(self) -> None:
        if self.table.row_subjects:
            labels = find_suppressed_labels(self.plan, include_sums=False)
            rows = np.array([not labels.isdisjoint(subjects) for subjects in self.table.row_subjects])
            self._mark(self.by_column, rows)

    def _mark_sums(self, part: LevelSums) -> None:
        for plan in self.plans.values() if part.is_across_fuels else [self.plan]:
            levels = self._get_row_levels(plan, part)
            cache = {}
            if _UNKNOWN_LEVEL not in levels and not plan.has_suppressed_sums(
                part.quantities, np.unique(levels)
            ):
                continue
            for key in self._list_columns(part):
                # A wide table has a column for each end use, or for each method.
                end_use = key if _parse_end_use_key(plan, key) and "end_use" not in self.data else ""
                column_methods = (
                    method for method in plan.methods if key == method or key.startswith(f"{method}_")
                )
                column_subject = (end_use, part.method or next(column_methods, ""))
                if column_subject not in cache:
                    cache[column_subject] = self._find_suppressed_rows(plan, part, levels, *column_subject)
                self.by_column[key] |= cache[column_subject]

    def _find_suppressed_rows(
        self, plan: SuppressionPlan, part: LevelSums, levels: IndexArray, end_use: str, method: str
    ) -> BoolArray:
        suppressed = levels == _UNKNOWN_LEVEL
        method_by_label = {get_method_label(name): name for name in plan.methods}
        for (key, label, row_method), rows in self._rows_by_subject.items():
            rows = rows[levels[rows] != _UNKNOWN_LEVEL]
            # End-use keys are specific to a fuel, so a table across fuels is matched by label.
            for end_uses in self._list_candidate_aggregates(
                plan, "" if part.is_across_fuels else end_use or key, label, part
            ):
                for quantity in part.quantities:
                    for name in {method, method_by_label.get(row_method, row_method)}:
                        suppressed[rows] |= plan.is_suppressed(quantity, end_uses, levels[rows], name)
        return suppressed

    def _list_candidate_aggregates(
        self, plan: SuppressionPlan, key: str, label: str, part: LevelSums
    ) -> list[EndUseSet]:
        """Return the aggregates that a row may hold, which are all of them if it is not identified."""
        if end_uses := _parse_end_use_key(plan, key) or _find_end_uses_by_label(plan, label):
            return [end_uses]
        if label == TOTAL_LABEL or (not label and key in ("", _BILL_CHOICE)):
            return [plan.all_end_uses]
        in_another_fuel = part.is_across_fuels and any(
            _find_end_uses_by_label(other, label) for other in self.plans.values()
        )
        return [] if in_another_fuel else plan.aggregates

    @cached_property
    def _rows_by_subject(self) -> dict[tuple[str, ...], IndexArray]:
        """The row indices of each combination of end-use key, label and method."""
        rows: dict[tuple[str, ...], list[int]] = {}
        for row, subject in enumerate(
            zip(*map(self._get_row_values, ("end_use", "label", "method")), strict=True)
        ):
            rows.setdefault(subject, []).append(row)
        return {subject: np.array(indices) for subject, indices in rows.items()}

    def _get_row_values(self, key: str) -> list[str]:
        """Return the column `key` as text or, if there is none, the corresponding selection for every row."""
        if key in self.data:
            return list(map(str, self.data[key].tolist()))
        options = {"end_use": _END_USE_OPTIONS, "method": ("method", "model")}.get(key, (key,))
        selected = next((self.selections[option] for option in options if option in self.selections), "")
        return [selected] * len(self.data)

    def _get_row_levels(self, plan: SuppressionPlan, part: LevelSums) -> IndexArray:
        key = next((key for key in ("level", "level_label") if key in self.data), "")
        if not key:
            return np.full(
                len(self.data), plan.subset_indices[part.subset] if part.subset else ALL_HOMES_LEVEL
            )
        pairs = zip(self._get_row_values("by"), self._get_row_values(key), strict=True)
        return np.array(
            [plan.level_indices.get((by, key, name), _UNKNOWN_LEVEL) for by, name in pairs], np.intp
        )


def _parse_end_use_key(plan: SuppressionPlan, key: str) -> EndUseSet:
    """Return the end uses of a key such as "x3+x4", or an empty set if `key` is not one."""
    keys = plan.contributors.fuel.keys
    parts = key.split("+")
    return frozenset(map(keys.index, parts) if set(parts) <= set(keys) else ())


def _find_end_uses_by_label(plan: SuppressionPlan, label: str) -> EndUseSet:
    end_uses = frozenset(index for index, other in enumerate(plan.contributors.fuel.labels) if other == label)
    return end_uses or plan.contributors.aggregates.get(label, frozenset())
