"""Suppression of scenarios' changes, which are sums over homes that the user selects freely.

All scenarios of a run are tested together, beside the baseline sums of the other tables. They never change
the run's suppression plan.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.reporting.disclosure.exemption import is_public_run
from recs_desktop.reporting.disclosure.linear_span import HomeGroup, select_releasable_sums
from recs_desktop.reporting.disclosure.subsets import find_suppressed_sums
from recs_desktop.reporting.disclosure.suppression import ALL_HOMES_LEVEL, is_small_count, suppress_set_sums
from recs_desktop.reporting.disclosure.suppression_plan import build_suppression_plans
from recs_desktop.reporting.results.scenarios.impacts import ALL, ALL_FUELS, CellSum, ScenarioImpact
from recs_desktop.reporting.results.scenarios.measures import MEASURE_LABELS
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.reporting.results.valuation.subsets import COSTS_SCOPE, EMISSIONS_SCOPE
from recs_desktop.run import Run
from recs_desktop.tables.disclosure_scope import SubsetSums

MIN_LEVEL_HOMES = 30
"""A level with fewer changed homes is withheld. It would otherwise restrict what all other levels release."""
MAX_ROWS = 2000
"""More homes than this are added at random into this many rows. That never hides an exposed home."""
_VALUATION_SCOPES = {"cost": COSTS_SCOPE, "co2": EMISSIONS_SCOPE}


@dataclass(frozen=True, eq=False)
class _Candidate:
    """One sum of one scenario in one measure. `column` is its index in `impact.sums`."""

    impact: ScenarioImpact
    column: int

    @property
    def cell_sum(self) -> CellSum:
        return self.impact.sums[self.column]

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.impact.scenario.name, self.impact.measure, self.cell_sum.fuel, self.cell_sum.end_use

    @property
    def priority(self) -> tuple[bool, bool, int]:
        """All fuels come first, then whole fuels, then end uses. Within each, energy comes first."""
        measure_index = list(MEASURE_LABELS).index(self.impact.measure)
        return self.cell_sum.fuel != ALL_FUELS, self.cell_sum.end_use != ALL, measure_index


def _compress_rows(values: FloatArray, home_indices: IndexArray, group: IndexArray) -> FloatArray:
    """Return (rows, columns) for the sorted homes `group`, given the `values` of the homes `home_indices`."""
    positions = np.searchsorted(group, home_indices).clip(max=len(group) - 1)
    members = np.flatnonzero(group[positions] == home_indices)
    rounds, rows = np.divmod(positions[members], MAX_ROWS)
    # The multipliers keep two homes of one row from cancelling.
    multipliers = np.random.default_rng(0).uniform(1, 2, len(group) // MAX_ROWS + 1)[rounds]
    shape = (min(len(group), MAX_ROWS), len(home_indices))
    return np.asarray(scipy.sparse.csr_array((multipliers, (rows, members)), shape) @ values)


class ScenarioSuppression:
    """The changes and baselines of a run's scenarios that exports withhold."""

    def __init__(self, run: Run) -> None:
        context = TableContext(run, next(iter(run.calibrations)))
        self._plans = build_suppression_plans(run)
        self._main_plan = self._plans[context.fuel]
        self._impacts = [
            ScenarioImpact(context, scenario, measure)
            for scenario in run.specification.reporting.scenarios
            for measure in MEASURE_LABELS
        ]
        self._evaluator = self._impacts[0].evaluator
        candidates = (
            _Candidate(impact, column) for impact in self._impacts for column in range(len(impact.sums))
        )
        self._candidates = sorted(candidates, key=lambda candidate: candidate.priority)
        self._indices = {candidate.key: index for index, candidate in enumerate(self._candidates)}
        self._all_homes = np.flatnonzero(context.dataset.design.weights > 0)
        self._is_released = {"": self._select_overall()}
        """By breakdown name, a mask of the candidates."""
        self._withheld_levels = self._find_withheld_levels()
        """A mask of the levels of the plan's `breakdown_classes`."""
        for number, name in enumerate(self._main_plan.contributors.breakdowns, 1):
            self._is_released[name] = self._select_by_level(name, number)

    def _is_baseline_suppressed(self, fuel: str, end_use: str, level: int) -> bool:
        """Whether the other tables suppress the energy of a row in `level` of the suppression plans."""
        if fuel == ALL_FUELS:
            return any(self._is_baseline_suppressed(name, ALL, level) for name in self._plans)
        if not (plan := self._plans.get(fuel)):
            return False
        keys = plan.contributors.fuel.keys
        end_uses = plan.all_end_uses if end_use == ALL else frozenset([keys.index(end_use)])
        return bool(plan.is_suppressed("energy", end_uses, np.array([level]), plan.context.primary_model)[0])

    def _stack_changes(self, group: IndexArray) -> FloatArray:
        """Return the (rows, candidates) changes of the homes `group`."""
        values = {
            impact: _compress_rows(impact.home_values, impact.changes.home_indices, group)
            for impact in self._impacts
        }
        return np.column_stack(
            [values[candidate.impact][:, candidate.column] for candidate in self._candidates]
        )

    def _stack_baselines(
        self, candidates: Sequence[_Candidate], members: IndexArray, group: IndexArray
    ) -> FloatArray:
        """Return the (rows, `candidates`) baselines of the homes `group`, with 0 outside `members`."""
        columns = np.zeros((min(len(group), MAX_ROWS), len(candidates)))
        for impact in {candidate.impact for candidate in candidates}:
            indices = [index for index, candidate in enumerate(candidates) if candidate.impact is impact]
            for chunk in iter_chunks(len(members), len(impact.sums)):
                values = _compress_rows(impact.compute_home_baselines(members[chunk]), members[chunk], group)
                columns[:, indices] += values[:, [candidates[index].column for index in indices]]
        return columns

    def _list_baselines(self, measures: Sequence[str]) -> list[_Candidate]:
        """Return one candidate for each distinct baseline of a fuel or an end use, in `measures`."""
        distinct = {
            candidate.key[1:]: candidate
            for candidate in self._candidates
            if candidate.impact.measure in measures and candidate.cell_sum.fuel != ALL_FUELS
        }
        return list(distinct.values())

    def _find_suppressed_baselines(self, baselines: Sequence[_Candidate], level: int) -> BoolArray:
        rows = (candidate.cell_sum for candidate in baselines)
        return np.array([self._is_baseline_suppressed(row.fuel, row.end_use, level) for row in rows], bool)

    def _iter_level_members(self) -> Iterator[tuple[int, IndexArray]]:
        """Yield each level of the plans with its homes, apart from the subsets, which differ by fuel."""
        classes = self._main_plan.breakdown_classes
        home_levels = classes.levels[classes.class_by_home[self._all_homes]]
        for level in range(classes.level_count):
            yield level, self._all_homes[(home_levels == level).any(axis=1)]

    def _find_exposed_by_levels(self, changes: FloatArray) -> BoolArray:
        """Return a mask of the candidates that expose a home beside their own baseline in each level."""
        baselines = self._list_baselines(["energy"])
        levels = list(self._iter_level_members())
        values = np.stack(
            [self._stack_baselines(baselines, members, self._all_homes) for _, members in levels], axis=2
        )
        is_suppressed = np.column_stack(
            [self._find_suppressed_baselines(baselines, level) for level, _ in levels]
        )
        exposed_keys = set()
        for index, baseline in enumerate(baselines):
            is_same = np.array([candidate.key[1:] == baseline.key[1:] for candidate in self._candidates])
            group = HomeGroup(
                values[:, index, ~is_suppressed[index]],
                values[:, index, is_suppressed[index]],
                changes[:, is_same],
            )
            is_released = select_releasable_sums([group], [True] * int(is_same.sum()))
            for candidate_index in np.flatnonzero(is_same)[~is_released]:
                name, _, *row = self._candidates[candidate_index].key
                exposed_keys |= {(name, measure, *row) for measure in MEASURE_LABELS}
        return np.array([candidate.key in exposed_keys for candidate in self._candidates])

    def _select_overall(self) -> BoolArray:
        changes = self._stack_changes(self._all_homes)
        is_exposed = self._find_exposed_by_levels(changes)
        baselines = self._list_baselines(list(MEASURE_LABELS))
        values = self._stack_baselines(baselines, self._all_homes, self._all_homes)
        is_suppressed = self._find_suppressed_baselines(baselines, ALL_HOMES_LEVEL)
        protected = np.hstack([values[:, is_suppressed], changes[:, is_exposed]])
        group = HomeGroup(values[:, ~is_suppressed], protected, changes)
        return select_releasable_sums([group], (~is_exposed).tolist())

    def _build_home_mask(self, candidate: _Candidate) -> BoolArray:
        mask = np.zeros(len(self._main_plan.contributors.weights), bool)
        mask[candidate.impact.changes.home_indices] = candidate.impact.home_values[:, candidate.column] != 0
        return mask

    def _find_withheld_levels(self) -> BoolArray:
        """Return the levels that are withheld for all scenarios: the small ones and their complements."""
        classes = self._main_plan.breakdown_classes
        masks = [
            self._build_home_mask(candidate)
            for candidate, is_released in zip(self._candidates, self._is_released[""], strict=True)
            if is_released and candidate.key[1:3] == ("energy", ALL_FUELS)
        ]
        withheld = np.zeros(classes.level_count, bool)
        for mask in masks:
            withheld = suppress_set_sums(classes, mask, withheld)
        is_changed = np.zeros(len(classes.class_by_home), bool)
        for impact in self._impacts:
            is_changed[impact.changes.home_indices] = True
        counts = classes.sum_by_level(classes.count_homes(is_changed[:, None]))[:, 0]
        withheld |= (counts > 0) & (counts < MIN_LEVEL_HOMES)
        for start, stop in zip(classes.level_offsets[1:-1], classes.level_offsets[2:], strict=True):
            for level in start + np.argsort(counts[start:stop], kind="stable"):
                withheld[level] |= 0 < counts[start:stop] @ withheld[start:stop] < MIN_LEVEL_HOMES
        return withheld

    def _select_by_level(self, name: str, number: int) -> BoolArray:
        """Return the candidates that the breakdown `name`, the `number`th, releases in its other levels."""
        classes = self._main_plan.breakdown_classes
        start, stop = classes.level_offsets[number : number + 2]
        level_by_home = start + self._main_plan.contributors.breakdowns[name].index[self._all_homes]
        baselines = self._list_baselines(["energy"])
        groups = []
        # The withheld levels are one more group, since all homes less the released levels give its sums.
        group_by_home = np.where(self._withheld_levels[level_by_home], ALL_HOMES_LEVEL, level_by_home)
        for level in np.unique(group_by_home).tolist():
            members = self._all_homes[group_by_home == level]
            values = self._stack_baselines(baselines, members, members)
            is_suppressed = self._find_suppressed_baselines(baselines, level)
            groups.append(
                HomeGroup(values[:, ~is_suppressed], values[:, is_suppressed], self._stack_changes(members))
            )
        is_eligible = self._is_released[""].copy()
        for index in np.flatnonzero(is_eligible) if number > 1 else ():
            # The levels of two breakdowns can differ by one or two of the homes that change.
            required = suppress_set_sums(
                classes, self._build_home_mask(self._candidates[index]), self._withheld_levels
            )
            is_eligible[index] = (required == self._withheld_levels)[1:stop].all()
        return select_releasable_sums(groups, is_eligible.tolist())

    def _is_baseline_withheld(self, measure: str, fuel: str, end_use: str) -> bool:
        fuels = [entry.fuel for entry in self._evaluator.layout.fuels]
        if fuel == ALL_FUELS:
            names = {row.fuel for impact in self._impacts for row in impact.sums} | self._plans.keys()
            return any(self._is_baseline_withheld(measure, name, ALL) for name in names - {ALL_FUELS})
        if not (plan := self._plans.get(fuel)):
            baselines = self._evaluator.get_baseline([entry.name for entry in fuels].index(fuel))
            return bool(is_small_count(np.count_nonzero(baselines[self._all_homes], axis=0)).any())
        if self._is_baseline_suppressed(fuel, end_use, ALL_HOMES_LEVEL):
            return True
        is_valued = any(
            impact.measure == measure and list(self._plans).index(fuel) in impact.rates
            for impact in self._impacts
        )
        parts = _VALUATION_SCOPES.get(measure, ()) if is_valued else ()
        results = (find_suppressed_sums(plan, part, "") for part in parts if isinstance(part, SubsetSums))
        return any(by_end_use.any() or is_total_suppressed for by_end_use, is_total_suppressed in results)

    def find_withheld_rows(self, data: pd.DataFrame, measure: str) -> tuple[BoolArray, BoolArray]:
        """Return masks of the rows of a scenario table whose change, and whose baseline, is withheld."""
        identifiers = data if "by" in data else data.assign(by="", level=ALL)
        rows = identifiers[["scenario", "fuel", "end_use", "by", "level"]].itertuples(index=False, name=None)
        changes = []
        baselines = []
        for scenario, fuel, end_use, by, code in rows:
            index = self._indices.get((scenario, measure, fuel, end_use))
            is_withheld = index is not None and not self._is_released[by][index]
            is_level_withheld = by and self._withheld_levels[self._main_plan.level_indices[by, "level", code]]
            changes.append(bool(is_withheld or is_level_withheld))
            baselines.append(not by and self._is_baseline_withheld(measure, fuel, end_use))
        return np.array(changes, bool), np.array(baselines, bool)


@memoize_on_instance
def build_scenario_suppression(run: Run) -> ScenarioSuppression:
    return ScenarioSuppression(run)


def can_share_scenarios(run: Run, runs: Sequence[Run]) -> bool:
    """Whether a file that holds all `runs`, oldest first, can release the scenarios of `run`.

    Only its own tables are tested, so it must be the last run with scenarios, with every run's breakdowns.
    """
    if all(map(is_public_run, runs)):
        return True
    settings = [other.specification.reporting for other in runs]
    breakdowns = {columns for reporting in settings for columns in reporting.breakdowns}
    later_settings = settings[runs.index(run) + 1 :]
    has_all_breakdowns = breakdowns <= set(run.specification.reporting.breakdowns)
    return has_all_breakdowns and not any(reporting.scenarios for reporting in later_settings)
