"""The settings of a sampler, and the fit that it returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.record import Record
from recs_desktop.models.model import Model, ParameterDraws

Engine = Literal["builtin", "stan"]


class SamplingSettings(Record, frozen=True):
    engine: Engine = "builtin"
    """The engine for the models that both engines can fit."""
    chains: Annotated[int, Meta(ge=2, le=16)] = 4
    draws: Annotated[int, Meta(ge=100, le=50_000)] = 1000
    seed: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 2018
    warmup: Annotated[int, Meta(ge=20, le=50_000)] = 100
    adapt_delta: Annotated[float, Meta(gt=0, lt=1)] = 0.8
    max_depth: Annotated[int, Meta(ge=1, le=20)] = 10


def select_draw_indices(draw_count: int, max_draw_count: int) -> IndexArray:
    """Return at most `max_draw_count` evenly spaced indices below `draw_count`."""
    return np.linspace(0, draw_count - 1, min(max_draw_count, draw_count)).round().astype(int)


@dataclass(frozen=True, eq=False)
class Fit:
    """The posterior draws of one model."""

    model: Model
    settings: SamplingSettings
    """The settings in effect, including the engine that was used."""
    draws: dict[str, FloatArray]
    """By group name in the order of `model.parameter_groups`, each (chains, draws, group size)."""
    seconds: float
    """The wall time from data in memory to draws in memory, including the warm-up."""
    sampler_stats: dict[str, FloatArray] = field(default_factory=dict)
    """From Stan, each (chains, draws): diverging, tree_depth and energy."""

    @cached_property
    def pooled_draws(self) -> ParameterDraws:
        """The chains concatenated. The arrays are contiguous, so sums round identically after a save."""
        return {
            name: np.ascontiguousarray(values.reshape(-1, values.shape[-1]))
            for name, values in self.draws.items()
        }

    @property
    def draw_count(self) -> int:
        return len(self.pooled_draws["beta"])

    def thin_draws(self, max_draw_count: int) -> ParameterDraws:
        """Return at most `max_draw_count` draws, evenly spaced over all chains."""
        indices = select_draw_indices(self.draw_count, max_draw_count)
        return {name: values[indices] for name, values in self.pooled_draws.items()}

    @cached_property
    def draws_by_parameter(self) -> FloatArray:
        """(parameters, chains, draws), as ArviZ's array functions take them."""
        return np.ascontiguousarray(np.moveaxis(np.concatenate(list(self.draws.values()), axis=-1), -1, 0))
