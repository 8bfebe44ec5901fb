"""The joint posterior mode of a simulator's assumptions over all fuels, which prepares each fuel's Model VI.

Given the assumptions, the fuels are independent. Laplace's method integrates out a fuel's own parameters, and
leaves a normal message on the assumptions. Each fuel is then sampled with the other fuels' messages as its
prior, as in expectation propagation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.inference.hamiltonian.metric import fit_laplace_approximation
from recs_desktop.models.assumption_calibration.emulator import Emulator, Expansion
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.models.assumption_calibration.screening import MIN_AFFECTED_HOMES, Screening, screen_factors
from recs_desktop.models.assumption_calibration.simulator import Simulator
from recs_desktop.models.measurement_error.parameters import RELIABILITY
from recs_desktop.models.priors import Priors
from recs_desktop.models.target import PosteriorTarget, estimate_hessian
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.linearization import DEVIATION_GROUP, Linearization, expand_coordinates

EXPANSION_COUNT = 2
"""The first expansion is at the defaults, and each later one at the mode that the previous one gave."""
ANTITHETIC_PAIR_COUNT = 15
VALIDATION_DRAW_COUNT = 20
MIN_CURVATURE = 0.05
"""Of a fuel's own parameters, whose prior curvature is near 1. It guards against an inexact mode."""


@dataclass
class _Messages:
    """Each fuel's likelihood of the coordinates u, as exp(`shifts` · u − u · `precisions` u / 2)."""

    precisions: FloatArray
    shifts: FloatArray

    def compute_posterior(self, excluded_fuel: int | None = None) -> tuple[FloatArray, FloatArray]:
        """Return the mean and covariance of u, without the message of `excluded_fuel`."""
        is_included = np.arange(len(self.shifts)) != excluded_fuel
        covariance = np.linalg.inv(np.eye(self.shifts.shape[1]) + self.precisions[is_included].sum(axis=0))
        return covariance @ self.shifts[is_included].sum(axis=0), (covariance + covariance.T) / 2

    def build_linearization_fields(self, fuel_index: int, center: FloatArray) -> dict[str, Any]:
        """Return the fields of a fuel's `Linearization` that depend on the messages."""
        mode, covariance = self.compute_posterior()
        prior_mean, prior_covariance = self.compute_posterior(fuel_index)
        return {
            "mode": mode - center,
            "covariance": covariance,
            "prior_mean": prior_mean - center,
            "prior_covariance": prior_covariance,
        }

    def update_message(self, model: ModelVI, fuel_index: int, progress: Progress) -> FloatArray:
        """Set the message of the fuel of `model`. Return βλ (end uses,) at its posterior mode."""
        target = model.build_target()
        with np.errstate(all="ignore"):
            point = fit_laplace_approximation(target, progress)[0].center
        columns = np.arange(len(point))[target.transform.columns[DEVIATION_GROUP]]
        precision, mode = _marginalize(target, point, columns)
        # The target's coordinates are the deviations, standardized by their prior.
        prior = model.group_priors[DEVIATION_GROUP]
        whitening = np.linalg.inv(prior.cholesky_factor)
        curvatures, axes = np.linalg.eigh(precision - np.eye(len(columns)))
        information = (axes * np.maximum(curvatures, 0.0)) @ axes.T
        prior_mean = prior.mean + model.linearization.center
        self.precisions[fuel_index] = whitening.T @ information @ whitening
        self.shifts[fuel_index] = whitening.T @ (mode + information @ (mode + whitening @ prior_mean))
        draws = target.constrain_points(point[None])
        return (draws["beta"] * draws["reliability"])[0]


def _marginalize(
    target: PosteriorTarget, point: FloatArray, columns: IndexArray
) -> tuple[FloatArray, FloatArray]:
    """Return the precision and mean of the coordinates `columns`, by Laplace's method at the mode `point`."""
    coefficients = target.evaluate_prior(point[None]).coefficients
    score = target.compute_value_and_gradient(coefficients)[1]
    information = target.compute_information(coefficients[0])

    def compute_gradient(points: FloatArray) -> FloatArray:
        evaluation = target.evaluate_prior(points)
        return evaluation.backpropagate(score - (evaluation.coefficients - coefficients) @ information)

    precision = -estimate_hessian(compute_gradient, point, 1e-3)
    others = np.delete(np.arange(len(point)), columns)
    curvatures, axes = np.linalg.eigh(precision[np.ix_(others, others)])
    coupling = precision[np.ix_(columns, others)] @ axes / np.sqrt(np.maximum(curvatures, MIN_CURVATURE))
    return precision[np.ix_(columns, columns)] - coupling @ coupling.T, point[columns]


def linearize_datasets(
    simulator: Simulator,
    datasets: Sequence[FuelDataset],
    priors: Mapping[str, Priors],
    progress: Progress = SILENT,
) -> list[FuelDataset]:
    """Return for each of `datasets` the dataset that its Model VI is fitted to. `priors` is by fuel name."""
    screening = screen_factors(simulator, datasets, progress)
    basis = screening.basis
    if not (size := basis.shape[1]):
        raise UserError(
            "Model VI has no assumption to learn: none both affects the bills of at least "
            f"{MIN_AFFECTED_HOMES} homes and is uncertain enough for them to inform it."
        )
    emulator = Emulator(simulator, datasets, screening)
    messages = _Messages(np.zeros((len(datasets), size, size)), np.zeros((len(datasets), size)))
    weights = [
        priors[dataset.fuel.name].get_end_use_values(RELIABILITY, dataset.fuel) for dataset in datasets
    ]
    rng = np.random.default_rng(0)

    def sample_offsets(center: FloatArray, draw_count: int) -> FloatArray:
        """Return draws of the factors given the messages so far, relative to `center`."""
        mode, covariance = messages.compute_posterior()
        deviations = rng.multivariate_normal(mode - center, covariance, draw_count, method="cholesky")
        return expand_coordinates(basis, deviations, rng)

    history: list[list[Expansion]] = []
    for number in range(1, EXPANSION_COUNT + 1):
        center = messages.compute_posterior()[0]
        offsets = sample_offsets(center, ANTITHETIC_PAIR_COUNT)
        stage = f"Model VI: emulator {number} of {EXPANSION_COUNT}"
        expansions = emulator.expand(center, offsets, weights, stage, progress)
        # The first expansion only locates the mode, so its error is not measured.
        errors: list[FloatArray] = [np.zeros((2, len(expansion.levels) + 1)) for expansion in expansions]
        if history:
            errors = emulator.measure_errors(
                expansions, center, sample_offsets(center, VALIDATION_DRAW_COUNT)
            )
        history.append(expansions)
        linearized = []
        for index, (dataset, expansion) in enumerate(zip(datasets, expansions, strict=True)):
            prior_sds = np.linalg.norm(emulator.uncalibrated_slopes[index], axis=1)
            level_errors = np.nan_to_num(errors[index][1, :-1])
            linearization = Linearization(
                space=simulator.space,
                basis=basis,
                center=center,
                center_levels=expansion.center_levels,
                levels=expansion.levels,
                level_slopes=expansion.level_slopes,
                factor_slopes=_compute_factor_slopes(screening, index, history[0][index], expansion),
                uncalibrated_sds=np.hypot(prior_sds, level_errors),
                slopes=expansion.slopes,
                errors=errors[index],
                **messages.build_linearization_fields(index, center),
            )
            linearized.append(replace(dataset, estimates=expansion.estimates, linearization=linearization))
            model = ModelVI(linearized[-1], priors[dataset.fuel.name])
            weights[index] = messages.update_message(model, index, progress)
    errors = emulator.measure_errors(expansions, center, sample_offsets(center, VALIDATION_DRAW_COUNT))
    return [
        _update_linearization(
            dataset, errors=errors[index], **messages.build_linearization_fields(index, center)
        )
        for index, dataset in enumerate(linearized)
    ]


def _compute_factor_slopes(
    screening: Screening, fuel_index: int, first: Expansion, last: Expansion
) -> FloatArray:
    """Return the screening's slopes, corrected along the directions in which all homes were measured."""
    slopes = screening.level_slopes[fuel_index]
    path_slopes = (first.level_slopes + last.level_slopes) / 2
    corrected = slopes + (path_slopes - slopes @ screening.basis) @ screening.basis.T
    return corrected * screening.is_widespread[fuel_index]


def _update_linearization(dataset: FuelDataset, **fields: Any) -> FuelDataset:
    assert dataset.linearization is not None
    return replace(dataset, linearization=replace(dataset.linearization, **fields))
