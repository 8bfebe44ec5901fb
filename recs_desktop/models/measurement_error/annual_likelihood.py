"""The likelihood of the annual bills with its derivatives, in the form that the Hamiltonian sampler needs."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray, iter_chunks
from recs_desktop.core.threads import map_in_parallel
from recs_desktop.models.measurement_error.annual_design import HomeFeatures, Predictors, get_annual_design
from recs_desktop.models.measurement_error.mixture_density import (
    compute_log_density,
    compute_outlier_log_density,
)
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.target import LikelihoodTerm, measure_nonlinearity
from recs_desktop.schema.fuel_dataset import FuelDataset

MIN_SURROGATE_HOMES, LARGE_SURVEY_HOMES = 1000, 8000
# Above this, features are recomputed for each chunk, on several threads, to save memory.
MAX_CACHED_VALUES = 2_000_000
INFLUENTIAL_HOME_COUNT = 100
CHUNK_ELEMENTS, THREADED_CHUNK_ELEMENTS = 40_000, 120_000


class _HomeChunk(NamedTuple):
    features: HomeFeatures
    log_bills: FloatArray
    outlier_log_densities: FloatArray


class AnnualLikelihood(LikelihoodTerm):
    """The mixture likelihood of the annual bills, evaluated in single precision."""

    def __init__(self, dataset: FuelDataset, home_indices: IndexArray) -> None:
        self._dataset = dataset
        self.design = get_annual_design(dataset)
        self.home_indices = home_indices[np.argsort(dataset.cells.index[home_indices], kind="stable")]
        """In order of cell, so that a chunk has few cells."""
        self.is_small = len(home_indices) < MIN_SURROGATE_HOMES
        self.is_large = len(home_indices) > LARGE_SURVEY_HOMES
        self.inputs = self.design.build_inputs(self.home_indices, np.float32)
        sizes = self.design.sizes.sizes[self.home_indices]
        self.bills = dataset.annual_bills[self.home_indices] / sizes / self.design.confounding.energy_unit
        outlier_log_densities = compute_outlier_log_density(self.bills, self.inputs.outlier_medians)
        self._outlier_log_densities = outlier_log_densities.astype(np.float32)
        self._chunk_cache: dict[tuple[int, int], _HomeChunk] = {}

    def compute_coefficients(
        self, draws: ParameterDraws
    ) -> tuple[FloatArray, Callable[[FloatArray], ParameterDraws]]:
        return self.design.compute_coefficients(draws)

    def compute_value(self, coefficients: FloatArray) -> FloatArray:
        coefficients32 = coefficients.astype(np.float32)

        def evaluate_chunk(chunk: _HomeChunk) -> FloatArray:
            density, _ = _evaluate_homes(chunk, chunk.features.compute_predictors(coefficients32), False)
            return density.sum(axis=1).astype(float)

        return np.sum(list(self._map_chunks(evaluate_chunk, len(coefficients32))), axis=0)

    def compute_value_and_gradient(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        coefficients32 = coefficients.astype(np.float32)

        def evaluate_chunk(chunk: _HomeChunk) -> tuple[FloatArray, FloatArray]:
            density, predictor_gradients = _evaluate_homes(
                chunk, chunk.features.compute_predictors(coefficients32), True
            )
            gradient = np.zeros_like(coefficients)
            for columns, design, predictor_gradient in zip(
                chunk.features.columns, chunk.features.designs, predictor_gradients, strict=True
            ):
                gradient[:, columns] = predictor_gradient @ design.T
            return density.sum(axis=1, dtype=float), gradient

        values, gradient = np.zeros(len(coefficients32)), np.zeros_like(coefficients)
        for chunk_values, chunk_gradient in self._map_chunks(evaluate_chunk, len(coefficients32)):
            values += chunk_values
            gradient += chunk_gradient
        return values, gradient

    def compute_information(self, coefficients: FloatArray) -> FloatArray:
        """Return the negative Hessian, from finite differences of each home's gradient in its predictors."""
        predictor_count = len(Predictors._fields)
        positions = np.arange(len(coefficients))
        coefficients32 = coefficients[None].astype(np.float32)
        directions = np.eye(predictor_count + 1, predictor_count, -1)

        def evaluate_chunk(chunk: _HomeChunk) -> list[tuple[IndexArray, IndexArray, FloatArray]]:
            predictors = np.array(
                np.broadcast_arrays(*chunk.features.compute_predictors(coefficients32)), float
            )
            steps = 1e-6 * (np.abs(predictors) + 1e-3)
            perturbed = Predictors(*predictors + directions.T[..., None] * steps)
            gradients = np.array(_evaluate_homes(chunk, perturbed, True)[1])
            curvatures = ((gradients[:, :1] - gradients[:, 1:]) / steps[:, 0]).astype(np.float32)
            designs, columns = chunk.features.designs, chunk.features.columns
            return [
                (
                    positions[columns[first]],
                    positions[columns[second]],
                    (designs[first] * curvatures[first, second]) @ designs[second].T,
                )
                for first, second in itertools.combinations_with_replacement(range(predictor_count), 2)
            ]

        upper = np.zeros((len(coefficients), len(coefficients)))
        for parts in self._map_chunks(evaluate_chunk, 32):
            for rows, columns, part in parts:
                upper[np.ix_(rows, columns)] += part
        return np.triu(upper) + np.triu(upper, 1).T

    def build_influential_part(self, coefficients: FloatArray) -> AnnualLikelihood:
        def measure_chunk(chunk: _HomeChunk) -> FloatArray:
            def compute_log_densities(points: FloatArray) -> FloatArray:
                predictors = chunk.features.compute_predictors(points.astype(np.float32))
                return _evaluate_homes(chunk, predictors, False)[0]

            return measure_nonlinearity(compute_log_densities, coefficients)

        ranking = np.argsort(-np.concatenate(list(self._map_chunks(measure_chunk, len(coefficients)))))
        return AnnualLikelihood(self._dataset, self.home_indices[ranking[:INFLUENTIAL_HOME_COUNT]])

    def get_mean_features(self, home_slice: slice) -> FloatArray:
        """Return the (2K + 1 + J, homes) design matrix of the mean, for K end uses and J assumptions."""
        return self._build_chunk(home_slice).features.designs.mean

    def _map_chunks[T](self, function: Callable[[_HomeChunk], T], point_count: int) -> Iterable[T]:
        """Apply `function` to each chunk in a fixed order, so that rounding is independent of threads."""
        home_count = len(self.bills)
        row_count = max(point_count, 8)
        if self.inputs.relative_estimates.size <= MAX_CACHED_VALUES:
            for home_slice in iter_chunks(home_count, row_count, CHUNK_ELEMENTS):
                if (key := (home_slice.start, home_slice.stop)) not in self._chunk_cache:
                    self._chunk_cache[key] = self._build_chunk(home_slice)
                yield function(self._chunk_cache[key])
        else:
            home_slices = iter_chunks(home_count, max(row_count, 16), THREADED_CHUNK_ELEMENTS)
            yield from map_in_parallel(
                lambda home_slice: function(self._build_chunk(home_slice)), home_slices
            )

    def _build_chunk(self, home_slice: slice) -> _HomeChunk:
        return _HomeChunk(
            self.design.build_features(self.inputs.select_slice(home_slice)),
            np.log(self.bills[home_slice]).astype(np.float32),
            self._outlier_log_densities[home_slice],
        )


def _evaluate_homes(
    chunk: _HomeChunk, predictors: Predictors[FloatArray], with_gradient: bool
) -> tuple[FloatArray, Sequence[FloatArray]]:
    """Return each home's log density (points, homes), and optionally its derivative in each predictor."""
    moments = chunk.features.compute_moments(predictors)
    log_ratio = chunk.log_bills - predictors.log_factor
    log_ratio -= np.log(moments.mean)
    density, gradient = compute_log_density(
        log_ratio, moments.relative_variance, moments.odds, chunk.outlier_log_densities, with_gradient
    )
    if gradient is None:
        return density, ()
    grad_factor = -gradient.log_ratio
    grad_variance = gradient.relative_variance
    # The chain rule for the mean reuses this array in place.
    grad_mean = moments.relative_component_variance
    grad_mean *= grad_variance
    grad_mean *= -2
    grad_mean += grad_factor
    grad_mean /= moments.hypotenuse
    grad_component_variance = grad_variance / (moments.mean * moments.mean)
    grad_odds = gradient.outlier_log_odds * (2 / predictors.sqrt_odds)
    return density, Predictors(grad_mean, grad_component_variance, grad_variance, grad_odds, grad_factor)
