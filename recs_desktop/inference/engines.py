"""The registry of samplers, and the selection of one for a model."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from msgspec.structs import replace

from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.inference import conjugate, hamiltonian, stan
from recs_desktop.inference.fit import Engine, Fit, SamplingSettings
from recs_desktop.models.linear.regression import LinearModel
from recs_desktop.models.model import Model
from recs_desktop.models.target import HamiltonianModel


class SamplerCost(IntEnum):
    """The run time of one fit to a national survey."""

    INSTANT = 0
    """Tenths of a second, so a check may refit dozens of times."""
    SECONDS = 1
    """Fast enough to refit automatically when a prior is edited."""
    MINUTES = 2


@dataclass(frozen=True)
class Sampler:
    engine: Engine
    cost: SamplerCost
    sample: Callable[[Model, SamplingSettings, Progress], Fit]
    """Takes a model whose `sampler_names` include this sampler."""
    get_unavailable_reason: Callable[[], str] = lambda: ""
    """Returns a message on what the sampler requires and this computer lacks, or "" if it can run."""


RETRY_ADAPT_DELTA = 0.98
ENGINE_LABELS: dict[Engine, str] = {"builtin": "Built-in", "stan": "Stan"}


def _sample_conjugate(model: Model, settings: SamplingSettings, progress: Progress) -> Fit:
    assert isinstance(model, LinearModel)
    return conjugate.sample_conjugate(model, settings, progress)


def _sample_hamiltonian(model: Model, settings: SamplingSettings, progress: Progress) -> Fit:
    assert isinstance(model, HamiltonianModel)
    return hamiltonian.sample_hamiltonian(model, settings, progress)


def _sample_with_stan(model: Model, settings: SamplingSettings, progress: Progress) -> Fit:
    fit = stan.sample_stan(model, settings, progress)
    if settings.adapt_delta == SamplingSettings().adapt_delta and fit.sampler_stats["diverging"].any():
        # The convergence message would otherwise advise the user to do this.
        retry = stan.sample_stan(model, replace(settings, adapt_delta=RETRY_ADAPT_DELTA), progress)
        return dataclasses.replace(retry, seconds=fit.seconds + retry.seconds)
    return fit


SAMPLERS = {
    "conjugate": Sampler("builtin", SamplerCost.INSTANT, _sample_conjugate),
    "hamiltonian": Sampler("builtin", SamplerCost.SECONDS, _sample_hamiltonian),
    "stan": Sampler("stan", SamplerCost.MINUTES, _sample_with_stan, stan.get_unavailable_reason),
}


def get_cheapest_sampler(model: Model | type[Model]) -> Sampler:
    return min((SAMPLERS[name] for name in model.sampler_names), key=lambda sampler: sampler.cost)


def select_sampler(model: Model | type[Model], engine: Engine) -> Sampler:
    """Return the sampler of `model` in `engine`, or its cheapest sampler if it has none there."""
    candidates = (SAMPLERS[name] for name in model.sampler_names)
    return next((sampler for sampler in candidates if sampler.engine == engine), get_cheapest_sampler(model))


def fit_model(model: Model, settings: SamplingSettings, progress: Progress = SILENT) -> Fit:
    """Sample the posterior of `model`. The settings of the result name the engine that was used."""
    sampler = select_sampler(model, settings.engine)
    return sampler.sample(model, replace(settings, engine=sampler.engine), progress)
