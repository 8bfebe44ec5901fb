"""Refitting a model without some of its homes."""

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.inference.engines import SamplerCost, fit_model, get_cheapest_sampler
from recs_desktop.inference.fit import Fit, SamplingSettings
from recs_desktop.models.model import Model, ParameterDraws

# The built-in engine vectorizes over chains, so many short chains are cheapest.
FAST_REFIT_SAMPLING = SamplingSettings(engine="builtin", chains=10, draws=100, warmup=40)
SLOW_REFIT_CHAINS = 2
SLOW_REFIT_DRAWS = 200


def has_fast_refit(model: Model) -> bool:
    return get_cheapest_sampler(model).cost == SamplerCost.INSTANT


def refit_without_homes(fit: Fit, excluded_homes: IndexArray, progress: Progress = SILENT) -> ParameterDraws:
    """Return the draws of a short refit without the home indices `excluded_homes`."""
    model = fit.model
    retained_homes = model.home_indices[
        np.isin(model.home_indices, excluded_homes, invert=True, kind="table")
    ]
    settings = replace(FAST_REFIT_SAMPLING, seed=fit.settings.seed)
    if not has_fast_refit(model):
        settings = replace(fit.settings, chains=SLOW_REFIT_CHAINS, draws=SLOW_REFIT_DRAWS)
    return fit_model(model.select_homes(retained_homes), settings, progress.to_silent()).pooled_draws
