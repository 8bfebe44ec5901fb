"""Each home's change under a scenario, and draws of the error in the totals of those changes.

The engineering model runs once for every selected home, at the posterior means. It runs again for each draw
of the assumptions and the calibration, on a weighted subsample. This is a difference estimator.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
import scipy

from recs_desktop.core.arrays import FloatArray, IndexArray, RowArray, iter_chunks, split_by_group
from recs_desktop.core.cache import get_or_compute, memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.estimates import HOME_BATCH_SIZE
from recs_desktop.engineering.scenario_homes import apply_scenario, match_homes
from recs_desktop.estimation.allocation import compute_allocation
from recs_desktop.estimation.home_selection import is_fuel_user, sample_by_size
from recs_desktop.estimation.reconciler import Reconciler, get_chunk_size
from recs_desktop.estimation.scenarios.cells import CellLayout, ScenarioFuel
from recs_desktop.estimation.split_uncertainty import sample_split_noise
from recs_desktop.inference.fit import Fit
from recs_desktop.io.levels import build_levels
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.preprocessing.selection import evaluate_filter
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.scenario import Scenario

DRAW_COUNT = 100
"""Every fit has at least this many draws."""
SUBSAMPLE_SIZE = 400
MIN_LEVEL_SUBSAMPLE_SIZE = 60
STAGE = "Computing the scenario"


@dataclass(frozen=True, eq=False)
class HomeChanges:
    """The changes of the homes that a scenario affects, at full uptake and at the posterior means."""

    home_indices: IndexArray
    cells: IndexArray
    """The cells that change in some home."""
    values: FloatArray
    """(`home_indices`, `cells`)."""
    selected_count: int
    """The number of homes that the scenario selects, whether or not they change."""


@dataclass(frozen=True, eq=False)
class ChangeErrors:
    """The changes of a subsample of `HomeChanges`, in each draw, less their means over the draws."""

    home_indices: IndexArray
    weights: FloatArray
    level_indices: IndexArray
    values: FloatArray
    """(draws, `home_indices`, `HomeChanges.cells`)."""


@dataclass(frozen=True, eq=False)
class _HomeVersions:
    """Some homes as surveyed, given that a scenario selects them, and after the scenario."""

    probabilities: FloatArray
    surveyed: HomeCharacteristics
    selected: HomeCharacteristics
    changed: HomeCharacteristics


class ScenarioEvaluator:
    """Evaluates scenarios for one set of fits. It caches each result by the settings that determine it."""

    def __init__(
        self,
        dataset: FuelDataset,
        read_homes: Callable[[IndexArray], HomeCharacteristics],
        fuels: Sequence[ScenarioFuel],
        parameters: EngineeringParameters,
        parameter_draws: Sequence[EngineeringParameters],
        progress: Progress = SILENT,
    ) -> None:
        """`dataset` is that of any fuel, and `read_homes` returns some of its homes by index.

        `parameter_draws` has `DRAW_COUNT` draws around `parameters`. Each is paired with the draw of
        `Fit.thin_draws` that has the same index.
        """
        self.dataset = dataset
        self.layout = layout = CellLayout(fuels)
        self._read_homes = read_homes
        self._parameters = parameters
        self._parameter_draws = parameter_draws
        self._home_values = [
            compute_allocation(entry.fit, entry.rule, progress=progress).home_values if entry.fit else None
            for entry in fuels
        ]
        weights = dataset.design.weights
        estimate_totals = np.zeros(layout.cell_count)
        self.baseline_totals = np.zeros(layout.cell_count)
        """(cells,): the calibrated totals over all homes."""
        for rows in self._iter_batches(np.arange(len(weights)), progress):
            estimates = layout.compute_estimates(read_homes(rows), parameters)
            estimate_totals += weights[rows] @ estimates
            self.baseline_totals += weights[rows] @ self._get_calibrated(rows, estimates)
        self._mean_factors = np.divide(
            self.baseline_totals, estimate_totals, out=np.ones(layout.cell_count), where=estimate_totals > 0
        )
        """(cells,): the calibration of a home that gains an end use which replaces nothing."""
        self._changes: dict[bytes, HomeChanges] = {}
        self._errors: dict[tuple[bytes, tuple[str, ...]], ChangeErrors] = {}

    def get_changes(self, scenario: Scenario, progress: Progress = SILENT) -> HomeChanges:
        key = _get_cache_key(scenario)
        return get_or_compute(self._changes, key, lambda: self._compute_changes(scenario, progress), progress)

    def get_errors(
        self, scenario: Scenario, columns: tuple[str, ...], progress: Progress = SILENT
    ) -> ChangeErrors:
        """Return the errors of a subsample that is stratified by the levels of the breakdown `columns`."""
        key = _get_cache_key(scenario), columns
        return get_or_compute(
            self._errors, key, lambda: self._sample_errors(scenario, columns, progress), progress
        )

    @memoize_on_instance
    def get_baseline(self, fuel_index: int) -> RowArray:
        """Return a fuel's values (homes, end uses) without any scenario."""
        if (values := self._home_values[fuel_index]) is not None:
            return values
        batches = self._iter_batches(np.arange(len(self.dataset.design.weights)), SILENT)
        estimates = (
            self.layout.compute_estimates(self._read_homes(rows), self._parameters) for rows in batches
        )
        return np.concatenate([batch[:, self.layout.slices[fuel_index]].copy() for batch in estimates])

    @staticmethod
    def _iter_batches(home_indices: IndexArray, progress: Progress) -> Iterator[IndexArray]:
        for batch in iter_chunks(len(home_indices), 1, HOME_BATCH_SIZE):
            progress.report(STAGE, batch.start / len(home_indices))
            yield home_indices[batch]

    def _get_calibrated(self, home_indices: IndexArray, estimates: FloatArray) -> FloatArray:
        """Return the posterior means (homes, cells). A fuel without a fit keeps its `estimates`."""
        calibrated = estimates.copy()
        for cells, values in zip(self.layout.slices, self._home_values, strict=True):
            if values is not None:
                calibrated[:, cells] = values[home_indices]
        return calibrated

    def _build_versions(self, scenario: Scenario, surveyed: HomeCharacteristics) -> _HomeVersions:
        probabilities, selected = match_homes(surveyed, scenario.homes)
        if (probabilities == 1).all():
            selected = surveyed
        return _HomeVersions(
            probabilities, surveyed, selected, apply_scenario(selected, scenario, self._parameters)
        )

    def _compute_home_changes(
        self,
        scenario: Scenario,
        versions: _HomeVersions,
        parameters: EngineeringParameters,
        get_calibrated: Callable[[FloatArray], FloatArray],
    ) -> FloatArray:
        """Return the changes (homes, cells). `get_calibrated` takes the estimates of the surveyed homes."""
        layout = self.layout
        estimates = layout.compute_estimates(versions.surveyed, parameters)
        is_certain = versions.selected is versions.surveyed
        before = estimates if is_certain else layout.compute_estimates(versions.selected, parameters)
        # An assumption that is set to its present value is no change, and so keeps its uncertainty.
        overrides = {
            key: value for key, value in scenario.assumptions.items() if value != self._parameters[key]
        }
        after = layout.compute_estimates(versions.changed, EngineeringParameters(parameters | overrides))
        mean_factors = np.tile(self._mean_factors, (len(estimates), 1))
        factors = np.divide(get_calibrated(estimates), estimates, out=mean_factors, where=estimates > 0)
        return versions.probabilities[:, None] * layout.calibrate_changes(before, after, factors)

    def _compute_changes(self, scenario: Scenario, progress: Progress) -> HomeChanges:
        is_selected = self.dataset.design.weights > 0
        for rule in scenario.filters:
            is_selected &= evaluate_filter(self.dataset.raw_table, rule)
        batches = [scipy.sparse.csr_array((0, self.layout.cell_count))]
        for rows in self._iter_batches(np.flatnonzero(is_selected), progress):
            homes = self._read_homes(rows)
            is_selected[rows] = is_match = match_homes(homes, scenario.homes)[0] > 0
            versions = self._build_versions(scenario, homes.select_homes(np.flatnonzero(is_match)))
            get_calibrated = partial(self._get_calibrated, rows[is_match])
            changes = self._compute_home_changes(scenario, versions, self._parameters, get_calibrated)
            batches.append(scipy.sparse.csr_array(changes))
        home_indices = np.flatnonzero(is_selected)
        sparse_changes = scipy.sparse.vstack(batches, format="csr")
        changed_rows = np.flatnonzero(np.diff(sparse_changes.indptr))
        cells = np.unique(sparse_changes.indices).astype(np.intp)
        values = sparse_changes[changed_rows][:, cells].toarray()
        return HomeChanges(home_indices[changed_rows], cells, values, len(home_indices))

    def _draw_subsample(
        self, changes: HomeChanges, level_by_row: IndexArray
    ) -> tuple[IndexArray, FloatArray]:
        """Return home indices and weights. A home's probability follows its shares of the cells' changes."""
        weights = self.dataset.design.weights[changes.home_indices]
        levels = np.unique(level_by_row)
        sample_size = max(MIN_LEVEL_SUBSAMPLE_SIZE, SUBSAMPLE_SIZE // len(levels))
        home_indices = []
        sample_weights = []
        for rows in split_by_group(
            np.arange(len(weights)), np.searchsorted(levels, level_by_row), len(levels)
        ):
            magnitudes = np.abs(changes.values[rows]) * weights[rows, None]
            totals = magnitudes.sum(axis=0)
            # The root gives a small cell more homes than its share of the energy, but fewer than a large one.
            importances = np.sqrt(totals * self.layout.btu_per_unit[changes.cells])
            sizes = magnitudes @ np.divide(importances, totals, out=np.zeros_like(totals), where=totals > 0)
            sampled, multipliers = sample_by_size(sizes, sample_size)
            home_indices.append(changes.home_indices[rows[sampled]])
            sample_weights.append(weights[rows[sampled]] * multipliers)
        return np.concatenate(home_indices), np.concatenate(sample_weights)

    def _sample_errors(
        self, scenario: Scenario, columns: tuple[str, ...], progress: Progress
    ) -> ChangeErrors:
        changes = self.get_changes(scenario, progress)
        if not len(changes.home_indices):
            return ChangeErrors(
                changes.home_indices, np.zeros(0), changes.home_indices, np.zeros((DRAW_COUNT, 0, 0))
            )
        level_by_home = build_levels(self.dataset.raw_table, columns).index
        home_indices, weights = self._draw_subsample(changes, level_by_home[changes.home_indices])
        level_indices = level_by_home[home_indices]
        versions = self._build_versions(scenario, self._read_homes(home_indices))
        changed_fuels = set(self.layout.fuel_indices[changes.cells])
        calibrated_draws = {
            fuel_index: _sample_calibrated(
                entry.fit, entry.rule, home_indices, weights, level_indices, progress
            )
            for fuel_index, entry in enumerate(self.layout.fuels)
            if entry.fit and fuel_index in changed_fuels
        }

        def get_calibrated(draw: int, estimates: FloatArray) -> FloatArray:
            calibrated = estimates.copy()
            for fuel_index, draws in calibrated_draws.items():
                calibrated[:, self.layout.slices[fuel_index]] = draws[draw]
            return calibrated

        values = np.empty((DRAW_COUNT, len(home_indices), len(changes.cells)))
        for draw, parameters in enumerate(self._parameter_draws):
            progress.report(STAGE, draw / DRAW_COUNT)
            draw_changes = self._compute_home_changes(
                scenario, versions, parameters, partial(get_calibrated, draw)
            )
            values[draw] = draw_changes[:, changes.cells]
        return ChangeErrors(home_indices, weights, level_indices, values - values.mean(axis=0))


def _get_cache_key(scenario: Scenario) -> bytes:
    return msgspec.json.encode(msgspec.structs.replace(scenario, name="", uptake=1.0))


def _sample_calibrated(
    fit: Fit,
    rule: ReconciliationRule,
    home_indices: IndexArray,
    weights: FloatArray,
    level_indices: IndexArray,
    progress: Progress,
) -> FloatArray:
    """Return the reconciled values (`DRAW_COUNT`, homes, end uses) of a subsample with `weights`.

    The error that uncertain splits add to a level's totals is distributed over its homes in proportion.
    """
    dataset = fit.model.dataset
    draws = fit.thin_draws(DRAW_COUNT)
    reconciler = Reconciler(dataset, fit.model.priors, rule)
    values = np.zeros((DRAW_COUNT, len(home_indices), len(dataset.fuel.end_uses)))
    user_rows = np.flatnonzero(is_fuel_user(dataset.home_statuses[home_indices]))
    for chunk in iter_chunks(len(user_rows), draws["beta"].size, get_chunk_size(fit.model)):
        progress.raise_if_cancelled()
        values[:, user_rows[chunk]] = reconciler.reconcile_draws(
            fit.model, draws, home_indices[user_rows[chunk]]
        )
    rng = np.random.default_rng([fit.settings.seed, *dataset.fuel.name.encode()])
    for level in np.unique(level_indices[user_rows]):
        rows = user_rows[level_indices[user_rows] == level]
        squared_weights = weights[rows] * dataset.design.weights[home_indices[rows]]
        noise = sample_split_noise(fit, rule, home_indices[rows], squared_weights, DRAW_COUNT, rng, progress)
        totals = weights[rows] @ values[:, rows].mean(axis=0)
        values[:, rows] *= 1 + np.divide(noise, totals, out=np.zeros_like(noise), where=totals != 0)[:, None]
    return values
