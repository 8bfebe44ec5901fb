"""The emulator of Model VI: a first-order expansion of the simulator, and the measurement of its error.

An end use's total is linear in logs, which is exact for a product of assumptions. Its distribution over the
homes is linear. The total's intercept is a mean over the posterior, which removes most of the error
that curvature would otherwise cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, sample_indices
from recs_desktop.core.progress import Progress
from recs_desktop.core.threads import map_in_parallel
from recs_desktop.models.assumption_calibration.screening import DIFFERENCE_STEP, Screening
from recs_desktop.models.assumption_calibration.simulator import Simulator, SurveySimulator
from recs_desktop.schema.fuel_dataset import FuelDataset

VALIDATION_HOME_COUNT = 1000


@dataclass(frozen=True)
class Expansion:
    """One fuel's estimates near a point. `Linearization` defines the fields that it shares."""

    estimates: FloatArray
    """(homes, end uses): at the point, and rescaled to the totals at the defaults."""
    center_levels: FloatArray
    levels: FloatArray
    level_slopes: FloatArray
    slopes: FloatArray
    sample_slopes: FloatArray
    """(coordinates, validation homes, end uses): the derivatives of `estimates`."""


class Emulator:
    """Expands a simulator along the directions that `screening` found."""

    def __init__(self, simulator: Simulator, datasets: Sequence[FuelDataset], screening: Screening) -> None:
        home_indices = np.arange(len(datasets[0].estimates))
        self._basis = screening.basis
        self._survey = SurveySimulator(simulator, datasets, home_indices)
        self._sample = SurveySimulator(
            simulator, datasets, sample_indices(home_indices, VALIDATION_HOME_COUNT)
        )
        self._weights = datasets[0].design.weights
        self._sample_weights = self._weights[self._sample.home_indices]
        self.uncalibrated_slopes = [
            slopes - slopes @ self._basis @ self._basis.T for slopes in screening.level_slopes
        ]
        """For each fuel, (end uses, factors): the slopes of the log totals in every other direction."""

    def expand(
        self,
        center: FloatArray,
        offsets: FloatArray,
        end_use_weights: Sequence[FloatArray],
        stage: str,
        progress: Progress,
    ) -> list[Expansion]:
        """Return each fuel's expansion around the coordinates `center`, by forward differences.

        Args:
            offsets: (draws, factors), from the posterior around `center`. The levels average over them.
            end_use_weights: For each fuel, the estimates' coefficients (end uses,) in the expected bill.
        """
        point = self._basis @ center
        central = self._simulate_survey(point)
        defaults = self._survey.default_estimates
        levels = [compute_total_ratios(*pair, self._weights) for pair in zip(central, defaults, strict=True)]

        def differentiate(direction: FloatArray) -> list[tuple[FloatArray, FloatArray, FloatArray]]:
            stepped = self._simulate_survey(point + DIFFERENCE_STEP * direction)
            return list(map(self._differentiate_fuel, stepped, central, levels, end_use_weights, strict=True))

        derivatives: list[list[tuple[FloatArray, FloatArray, FloatArray]]] = []
        for by_fuel in map_in_parallel(differentiate, self._basis.T):
            progress.report(stage, len(derivatives) / len(center))
            derivatives.append(by_fuel)
        expansions = []
        for index, curvature_factors in enumerate(self._compute_curvature_factors(point, offsets)):
            parts = (by_fuel[index] for by_fuel in derivatives)
            level_slopes, slopes, sample_slopes = map(np.array, zip(*parts, strict=True))
            estimates = np.ascontiguousarray(central[index] / levels[index])
            mean_levels = levels[index] * curvature_factors
            expansions.append(
                Expansion(estimates, levels[index], mean_levels, level_slopes.T, slopes, sample_slopes)
            )
        return expansions

    def measure_errors(
        self, expansions: Sequence[Expansion], center: FloatArray, offsets: FloatArray
    ) -> list[FloatArray]:
        """Return each fuel's `Linearization.errors`, at the `offsets` (draws, factors) from `center`."""
        deviations = offsets @ self._basis
        simulations = self._simulate_sample(self._basis @ center + offsets)
        errors = []
        for expansion, simulated, slopes in zip(
            expansions, simulations, self.uncalibrated_slopes, strict=True
        ):
            levels = expansion.levels * np.exp(deviations @ expansion.level_slopes.T + offsets @ slopes.T)
            shapes = np.tensordot(deviations, expansion.sample_slopes, 1)
            shapes += expansion.estimates[self._sample.home_indices]
            reference = _append_sum(simulated)
            differences = _append_sum(levels[:, None] * shapes) - reference
            total_errors = _divide_norms(self._sample_weights @ differences, self._sample_weights @ reference)
            errors.append(np.array([_divide_norms(differences, reference), total_errors]))
        return errors

    def _compute_curvature_factors(self, point: FloatArray, offsets: FloatArray) -> list[FloatArray]:
        """Return each fuel's geometric mean totals at `point` ± `offsets`, relative to those at `point`."""
        factors = []
        for simulated in self._simulate_sample(np.vstack([point, point + offsets, point - offsets])):
            ratios = [compute_total_ratios(row, simulated[0], self._sample_weights) for row in simulated[1:]]
            factors.append(np.exp(np.log(ratios).mean(axis=0)))
        return factors

    def _simulate_sample(self, factors: FloatArray) -> list[FloatArray]:
        """Return each fuel's estimates (draws, validation homes, end uses) at `factors` (draws, factors)."""
        by_draw = map(self._sample.compute_estimates, self._sample.space.compute_values(factors))
        return [np.array(estimates) for estimates in zip(*by_draw, strict=True)]

    def _simulate_survey(self, factors: FloatArray) -> list[FloatArray]:
        return self._survey.compute_estimates(self._survey.space.compute_values(factors))

    def _differentiate_fuel(
        self, stepped: FloatArray, central: FloatArray, levels: FloatArray, end_use_weights: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the level slopes, slopes and sample slopes along one direction."""
        ratios = compute_total_ratios(stepped, central, self._weights)
        shape_slopes = (stepped / ratios - central) / (DIFFERENCE_STEP * levels)
        return (
            np.log(ratios) / DIFFERENCE_STEP,
            (shape_slopes @ end_use_weights).astype(np.float32),
            shape_slopes[self._sample.home_indices].astype(np.float32),
        )


def compute_total_ratios(estimates: FloatArray, reference: FloatArray, weights: FloatArray) -> FloatArray:
    """Return each end use's weighted total of `estimates` over that of `reference`, or 1 where that is 0."""
    totals = weights @ reference
    return np.divide(weights @ estimates, totals, out=np.ones(len(totals)), where=totals > 0)


def _append_sum(estimates: FloatArray) -> FloatArray:
    return np.concatenate([estimates, estimates.sum(axis=-1, keepdims=True)], axis=-1)


def _divide_norms(errors: FloatArray, values: FloatArray) -> FloatArray:
    """Return the RMS of `errors` over that of `values` for each end use, which is on the last axis."""
    error_norms = np.linalg.norm(errors.reshape(-1, errors.shape[-1]), axis=0)
    norms = np.linalg.norm(values.reshape(-1, values.shape[-1]), axis=0)
    return np.divide(error_norms, norms, out=np.full(len(norms), np.nan), where=norms > 0)
