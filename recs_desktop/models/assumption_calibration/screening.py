"""The sensitivity analysis that finds the assumptions, and the combinations of them, that bills can inform.

A factor's elementary effect is the change in the estimates when it moves from its prior median by one sd. Its
information is the sum over all fitted bills of the squared effect, in units of a bill's typical error. Many
factors have nearly the same effect, so a few principal directions hold almost all of the information.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray, iter_chunks, sample_indices
from recs_desktop.core.progress import Progress
from recs_desktop.models.assumption_calibration.simulator import Simulator, SurveySimulator
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus

SAMPLED_HOME_COUNT = 800
"""It is shared among the fuels in proportion to the square roots of their numbers of bills."""
DIFFERENCE_STEP = 0.05
"""In prior sds."""
TYPICAL_BILL_CV = 0.3
MIN_INFORMATION = 0.25
"""Below this, the bills would narrow a prior by under 10% even if every other parameter were known."""
MAX_DIRECTION_COUNT = 60
MIN_AFFECTED_HOMES = 10
"""The posterior of a factor that affects fewer homes would say too much about their bills."""
PARAMETER_BATCH_SIZE = 20


@dataclass(frozen=True)
class Screening:
    basis: FloatArray
    """(factors, directions): the principal directions of the selected factors, the most informed first."""
    level_slopes: list[FloatArray]
    """For each dataset, (end uses, factors): the relative change in each total for one sd of each factor."""
    is_widespread: list[BoolArray]
    """In the same shapes, whether the factor affects that end use in at least `MIN_AFFECTED_HOMES` homes."""


def screen_factors(simulator: Simulator, datasets: Sequence[FuelDataset], progress: Progress) -> Screening:
    """Measure every factor's effect on a sample of the fitted homes of `datasets`."""
    home_indices = _sample_homes(datasets)
    changes = _differentiate_parameters(SurveySimulator(simulator, datasets, home_indices), progress)
    loadings = simulator.space.loadings
    weights = datasets[0].design.weights[home_indices]
    effects = []
    level_slopes = []
    is_widespread = []
    is_affected = np.zeros((len(loadings), len(home_indices)), dtype=bool)
    for dataset, parameter_changes in zip(datasets, changes, strict=True):
        is_fitted = dataset.home_statuses[home_indices] == HomeStatus.FITTED
        estimates = dataset.estimates[home_indices][is_fitted]
        factor_changes = np.tensordot(loadings.astype(np.float32), parameter_changes[:, is_fitted], 1)
        scales = np.sqrt(len(dataset.fitted_homes) / len(estimates)) / (
            TYPICAL_BILL_CV * estimates.sum(axis=1)
        )
        effects.append(factor_changes.sum(axis=2) * scales)
        totals = weights[is_fitted] @ estimates
        level_slopes.append((weights[is_fitted] @ factor_changes / np.where(totals > 0, totals, 1.0)).T)
        is_widespread.append(np.count_nonzero(factor_changes, axis=1).T >= MIN_AFFECTED_HOMES)
        is_affected[:, is_fitted] |= effects[-1] != 0
    basis = _find_principal_directions(np.hstack(effects), is_affected.sum(axis=1) >= MIN_AFFECTED_HOMES)
    return Screening(basis, level_slopes, is_widespread)


def _sample_homes(datasets: Sequence[FuelDataset]) -> IndexArray:
    root_counts = np.sqrt([len(dataset.fitted_homes) for dataset in datasets])
    sizes = np.ceil(SAMPLED_HOME_COUNT * root_counts / root_counts.sum()).astype(int)
    samples = [
        sample_indices(dataset.fitted_homes, size) for dataset, size in zip(datasets, sizes, strict=True)
    ]
    return np.unique(np.concatenate(samples))


def _differentiate_parameters(simulator: SurveySimulator, progress: Progress) -> list[FloatArray]:
    """Return each dataset's derivatives (parameters, homes, end uses) in the parameters' log odds."""
    space = simulator.space
    steps = DIFFERENCE_STEP * np.linalg.norm(space.loadings, axis=0)
    uncertain = np.flatnonzero(steps)
    derivatives: list[FloatArray] = [
        np.zeros((len(steps), *default.shape), np.float32) for default in simulator.default_estimates
    ]

    def compute_changes(parameters: IndexArray | int) -> list[FloatArray]:
        shifts = np.zeros(len(steps))
        shifts[parameters] = steps[parameters]
        estimates = simulator.compute_estimates(space.shift_defaults(shifts))
        return [new - old for new, old in zip(estimates, simulator.default_estimates, strict=True)]

    for batch in iter_chunks(len(uncertain), 1, PARAMETER_BATCH_SIZE):
        # Long runs of parameters have no effect on a given survey, and one evaluation rules out a batch.
        if any(change.any() for change in compute_changes(uncertain[batch])):
            for parameter in uncertain[batch]:
                progress.report("Model VI: screening the assumptions", parameter / len(steps))
                for fuel_derivatives, change in zip(derivatives, compute_changes(parameter), strict=True):
                    fuel_derivatives[parameter] = change / steps[parameter]
    return derivatives


def _find_principal_directions(effects: FloatArray, is_eligible: BoolArray) -> FloatArray:
    """Return the leading eigenvectors of the information in `effects`, which is (factors, bills)."""
    is_selected = is_eligible & (np.vecdot(effects, effects) >= MIN_INFORMATION)
    information, eigenvectors = np.linalg.eigh(effects[is_selected] @ effects[is_selected].T)
    directions = eigenvectors[:, information >= MIN_INFORMATION][:, ::-1][:, :MAX_DIRECTION_COUNT]
    basis = np.zeros((len(effects), directions.shape[1]))
    # An eigenvector's sign is arbitrary, and would otherwise differ between computers.
    basis[is_selected] = directions * np.sign((directions**3).sum(axis=0))
    return basis
