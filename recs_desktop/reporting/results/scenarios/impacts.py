"""A scenario's changes in one measure, by end use, by fuel and for all fuels, with their intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import FloatArray, IndexArray, LazyArray, split_by_group
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.estimation.scenarios.effects import ScenarioEvaluator
from recs_desktop.io.levels import build_levels
from recs_desktop.reporting.results.breakdowns import format_breakdown_name
from recs_desktop.reporting.results.methods import TOTAL_LABEL
from recs_desktop.reporting.results.scenarios.evaluation import get_evaluator
from recs_desktop.reporting.results.scenarios.measures import Measure, compute_rates, has_rates
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.scenario import Scenario

ALL_FUELS = "All fuels"
ALL = "all"
"""The key of the sum over all end uses, and the code of the level that holds all homes."""
ERROR_KEYS = ("se", "lower_95", "upper_95")


@dataclass(frozen=True)
class CellSum:
    """A row of a scenario's results: one cell, the cells of one fuel, or those of all fuels."""

    fuel: str
    end_use: str
    label: str
    cells: tuple[int, ...]


def list_cell_sums(evaluator: ScenarioEvaluator, fuel_index: int) -> list[CellSum]:
    """Return the sum over a fuel's end uses, and then each end use."""
    fuel = evaluator.layout.fuels[fuel_index].fuel
    cells = tuple(np.flatnonzero(evaluator.layout.fuel_indices == fuel_index).tolist())
    singles = zip(fuel.keys, fuel.labels, cells, strict=True)
    return [
        CellSum(fuel.name, ALL, TOTAL_LABEL, cells),
        *(CellSum(fuel.name, key, label, (cell,)) for key, label, cell in singles),
    ]


class ScenarioImpact:
    """The changes of `scenario` in `measure`. Fuels that have no rate in that measure are omitted."""

    def __init__(self, context: TableContext, scenario: Scenario, measure: Measure) -> None:
        self.scenario = scenario
        self.measure = measure
        self.evaluator = evaluator = get_evaluator(context)
        self.changes = evaluator.get_changes(scenario, context.progress)
        self._progress = context.progress
        self._fuel_by_column = evaluator.layout.fuel_indices[self.changes.cells]
        home_count = len(evaluator.dataset.design.weights)
        fuels = {
            index: entry
            for index, entry in enumerate(evaluator.layout.fuels)
            if entry.fit or index in self._fuel_by_column
        }
        self.rates = {
            index: compute_rates(entry, measure, context.run, home_count)
            for index, entry in fuels.items()
            if has_rates(entry, measure, context.run.specification)
        }
        """By fuel index."""
        self.omitted_fuels = [
            entry.fuel.name
            for index, entry in fuels.items()
            if index in self._fuel_by_column and index not in self.rates
        ]

    @cached_property
    def sums(self) -> list[CellSum]:
        """The sum over all fuels, then each fuel and end use that changes."""
        fuel_sums = [row for index in self.rates for row in list_cell_sums(self.evaluator, index)]
        all_cells = tuple(cell for row in fuel_sums if row.end_use == ALL for cell in row.cells)
        changed_cells = set(self.changes.cells.tolist())
        changed_sums = (row for row in fuel_sums if not changed_cells.isdisjoint(row.cells))
        return [CellSum(ALL_FUELS, ALL, TOTAL_LABEL, all_cells), *changed_sums]

    @cached_property
    def _membership(self) -> FloatArray:
        """(changed cells, sums)."""
        return np.column_stack([np.isin(self.changes.cells, row.cells) for row in self.sums]).astype(float)

    @cached_property
    def _change_rates(self) -> FloatArray:
        """(changed homes, changed cells)."""
        changes = self.changes
        rates = np.zeros(changes.values.shape)
        for fuel_index, fuel_rates in self.rates.items():
            is_fuel = self._fuel_by_column == fuel_index
            net_changes = changes.values[:, is_fuel].sum(axis=1)
            rates[:, is_fuel] = fuel_rates.compute_change_rates(changes.home_indices, net_changes)[:, None]
        return rates

    @cached_property
    def home_values(self) -> FloatArray:
        """(changed homes, sums): each home's expected change."""
        return self.scenario.uptake * (self.changes.values * self._change_rates) @ self._membership

    def compute_home_baselines(self, home_indices: IndexArray) -> FloatArray:
        """Return (`home_indices`, sums): the values without the scenario."""
        layout = self.evaluator.layout
        values = np.zeros((len(home_indices), layout.cell_count))
        for fuel_index, rates in self.rates.items():
            cells = layout.slices[fuel_index]
            values[:, cells] = (
                self.evaluator.get_baseline(fuel_index)[home_indices] * rates.baseline[home_indices, None]
            )
            values[:, cells.start + layout.fuels[fuel_index].fuel.unknown_index] += rates.fixed_charges[
                home_indices
            ]
        return np.column_stack([values[:, list(row.cells)].sum(axis=1) for row in self.sums])

    def _compute_baselines(self) -> FloatArray:
        design = self.evaluator.dataset.design
        return design.compute_total(LazyArray(len(design.weights), self.compute_home_baselines))

    def estimate_changes(self, columns: tuple[str, ...] = ()) -> pd.DataFrame:
        """Return a row for each of `sums` in each level of the breakdown `columns`.

        The sampling variance is that of the homes' paired differences. Only all homes have a `baseline`.
        """
        dataset = self.evaluator.dataset
        home_indices = self.changes.home_indices
        levels = build_levels(dataset.raw_table, columns)
        errors = self.evaluator.get_errors(self.scenario, columns, self._progress)
        rates = self._change_rates[np.searchsorted(home_indices, errors.home_indices)]
        weighted_errors = errors.values * (self.scenario.uptake * errors.weights[:, None] * rates)
        level_rows = split_by_group(
            np.arange(len(home_indices)), levels.index[home_indices], len(levels.codes)
        )
        identifiers = {key: [getattr(row, key) for row in self.sums] for key in ("fuel", "end_use", "label")}
        frames = []
        for level, rows in enumerate(level_rows):
            values = self.home_values[rows]
            totals = dataset.design.compute_total(values, home_indices[rows])
            summary = summarize_draws(
                totals + weighted_errors[:, errors.level_indices == level].sum(axis=1) @ self._membership,
                dataset.design.compute_total_variance(values, home_indices[rows]),
                can_be_negative=True,
                degrees_of_freedom=dataset.design.count_degrees_of_freedom(home_indices[rows]),
            )
            frame = {
                "scenario": self.scenario.name,
                "by": format_breakdown_name(columns),
                "level": levels.codes[level] if columns else ALL,
                "level_label": levels.labels[level] if columns else "All",
                **identifiers,
                "baseline": np.nan if columns else self._compute_baselines(),
                "change": totals,
                **{key: summary[key] for key in ERROR_KEYS},
                "cases": np.count_nonzero(values, axis=0),
            }
            frames.append(pd.DataFrame(frame))
        return pd.concat(frames, ignore_index=True)
