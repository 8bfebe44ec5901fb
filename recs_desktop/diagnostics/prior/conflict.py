"""Conflict between priors on β and the bills, measured on a refit with those priors diffuse.

The original fit cannot show it: a tight prior keeps β near its mean, and other terms absorb the misfit.
"""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.inference.engines import fit_model
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.model import Model
from recs_desktop.models.priors import BETA_MEAN, BETA_SD, Priors
from recs_desktop.models.registry import MODELS
from recs_desktop.schema.fuel_dataset import FuelDataset

REFERENCE_SAMPLING = SamplingSettings(engine="builtin", chains=4, draws=200, warmup=60)
MIN_DIFFUSE_SD = 1.0
MATERIAL_RATIO = 1.25


@dataclass(frozen=True)
class PriorScore:
    """The conflict z-score of one prior on β."""

    end_use_index: int
    prior_mean: float
    reference_mean: float
    """The mean of β without this prior."""
    z: float

    @property
    def is_material(self) -> bool:
        lower, upper = sorted((self.prior_mean, self.reference_mean))
        return upper > MATERIAL_RATIO * lower


def find_informative_priors(model: Model) -> IndexArray:
    """Return the indices of the observed end uses whose prior on β is neither the default nor diffuse."""
    dataset = model.dataset
    mean, sd = _get_beta_prior(model.priors, dataset)
    default_mean, default_sd = _get_beta_prior(Priors(), dataset)
    is_custom = (mean != default_mean) | (sd != default_sd)
    is_present = dataset.estimates[sample_checked_homes(dataset)].any(axis=0)
    return np.flatnonzero(is_custom & is_present & (sd < _get_diffuse_sd(mean)))


def _get_beta_prior(priors: Priors, dataset: FuelDataset) -> tuple[FloatArray, FloatArray]:
    mean = priors.get_end_use_values(BETA_MEAN, dataset.fuel)
    return mean, priors.get_end_use_values(BETA_SD, dataset.fuel)


def _get_diffuse_sd(prior_mean: FloatArray) -> FloatArray:
    """Return an sd that covers `prior_mean`, so that uninformative bills produce no conflict."""
    return np.maximum(np.abs(prior_mean - BETA_MEAN.default), MIN_DIFFUSE_SD)


@memoize_on_instance
def compute_prior_scores(
    model: Model, end_use_indices: tuple[int, ...], seed: int, *, progress: Progress = SILENT
) -> list[PriorScore]:
    """Return a score for the prior of each of `end_use_indices`, in order of removal, the worst first."""
    dataset = model.dataset
    indices = np.array(end_use_indices, dtype=int)
    if not len(indices):
        return []
    mean, sd = _get_beta_prior(model.priors, dataset)
    priors = model.priors
    diffuse_sd = _get_diffuse_sd(mean)
    for index in indices:
        priors = priors.replace_value(BETA_MEAN, BETA_MEAN.default, dataset.fuel.keys[index])
        priors = priors.replace_value(BETA_SD, float(diffuse_sd[index]), dataset.fuel.keys[index])
    # Noise in the estimates biases the β of the linear models, which would then contradict a correct prior.
    reference_type = MODELS[model.name] if model.has_measurement_error else ModelIV
    reference = reference_type(dataset, priors, sample_checked_homes(dataset))
    reference_fit = fit_model(reference, replace(REFERENCE_SAMPLING, seed=seed), progress.to_silent())
    draws = reference_fit.pooled_draws["beta"]
    covariance = np.atleast_2d(np.cov(draws, rowvar=False)) + np.diag(sd**2)
    residuals = mean - draws.mean(axis=0)
    scores = []
    # Each prior mean is a pseudo-observation of its β, and is predicted from the bills and the other priors.
    # The worst prior is then removed, so that it does not inflate the scores of the others.
    while len(indices):
        precision = np.linalg.inv(covariance[np.ix_(indices, indices)])
        errors = precision @ residuals[indices] / np.diag(precision)
        z = errors * np.sqrt(np.diag(precision))
        worst_index = np.abs(z).argmax()
        index = int(indices[worst_index])
        scores.append(
            PriorScore(index, mean[index], mean[index] - errors[worst_index], float(z[worst_index]))
        )
        indices = np.delete(indices, worst_index)
    return scores
