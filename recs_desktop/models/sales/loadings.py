"""The loadings of each region's end uses on the weather's basis functions."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.prior_distributions import TransformedNormal
from recs_desktop.models.priors import Priors
from recs_desktop.models.weather_response.parameters import SEASONAL_GROUPS
from recs_desktop.models.weather_response.priors import MINOR_SHAPES, build_seasonal_priors
from recs_desktop.models.weather_response.shapes import LoadShape, get_named_shapes
from recs_desktop.schema.data_schema import Fuel

SHAPE_GROUPS = tuple(
    group for group in SEASONAL_GROUPS if group.name in ("unreported", "summer_share", "warmth", "darkness")
)
"""The parameter groups of the weather response that the loadings are linear in."""
SHAPE_GROUP_SIZES = {group.name: len(group.labels) for group in SHAPE_GROUPS}
HEATING, COOLING, TEMPERATURE_ANOMALY, DAYLIGHT, SUMMER = range(LOADING_COUNT := 5)


@dataclass(frozen=True, eq=False)
class RegionLoadings:
    """A loading is a weight that depends on the parameters, times a multiplier that depends on the region."""

    parameter_weights: FloatArray
    """(1 + parameters, loadings, end uses): the first row is the constant term."""
    multipliers: FloatArray
    """(regions, loadings, end uses)."""

    def compute_weights(self, draws: ParameterDraws) -> FloatArray:
        """Return (draws, loadings, end uses)."""
        parameters = np.hstack([draws[name] for name in SHAPE_GROUP_SIZES])
        slopes = self.parameter_weights[1:]
        return self.parameter_weights[0] + (parameters @ slopes.reshape(len(slopes), -1)).reshape(
            -1, *slopes.shape[1:]
        )

    def backpropagate(self, gradient: FloatArray) -> ParameterDraws:
        """Convert a `gradient` in `compute_weights` to one in each parameter group."""
        slopes = self.parameter_weights[1:]
        grad_parameters = gradient.reshape(len(gradient), -1) @ slopes.reshape(len(slopes), -1).T
        ends = np.cumsum(list(SHAPE_GROUP_SIZES.values()))
        return {
            name: grad_parameters[:, end - size : end]
            for (name, size), end in zip(SHAPE_GROUP_SIZES.items(), ends, strict=True)
        }


def build_shape_priors(priors: Priors) -> dict[str, TransformedNormal]:
    return {name: prior for name, prior in build_seasonal_priors(priors).items() if name in SHAPE_GROUP_SIZES}


def select_load_shapes(fuel: Fuel, priors: Priors) -> tuple[LoadShape, ...]:
    """Return each end use's specified shape, or else the one that a run recorded or that its name implies."""
    recorded = {key: resolved.shape for key, resolved in priors.resolved_shapes.items()}
    defaults = [LoadShape.STEADY] * len(fuel.keys)
    defaults[fuel.unknown_index] = LoadShape.LEARNED
    return tuple(
        LoadShape(priors.shapes.get(key) or recorded.get(key) or named or default)
        for key, named, default in zip(fuel.keys, get_named_shapes(fuel), defaults, strict=True)
    )


def build_region_loadings(
    shapes: tuple[LoadShape, ...], degree_day_shares: FloatArray, exposure: FloatArray
) -> RegionLoadings:
    """Return the loadings of end uses with these `shapes`.

    `degree_day_shares` divides an end use that both heats and cools, and `exposure` scales the residual end
    use's heating and cooling. Both are (regions, 2).
    """
    starts = dict(zip(SHAPE_GROUP_SIZES, np.cumsum([1, *SHAPE_GROUP_SIZES.values()]), strict=False))
    weights = np.zeros((1 + sum(SHAPE_GROUP_SIZES.values()), LOADING_COUNT, len(shapes)))
    multipliers = np.ones((len(exposure), LOADING_COUNT, len(shapes)))
    modes = [HEATING, COOLING]
    for index, shape in enumerate(shapes):
        match shape:
            case LoadShape.HEATING:
                weights[0, HEATING, index] = 1
            case LoadShape.COOLING:
                weights[0, COOLING, index] = 1
            case LoadShape.HEATING_AND_COOLING:
                weights[0, modes, index] = 1
                multipliers[:, modes, index] = degree_day_shares
            case LoadShape.LEARNED:
                weights[starts["unreported"] + np.arange(2), modes, index] = 1
                multipliers[:, modes, index] = exposure
            case LoadShape.SUMMER:
                weights[starts["summer_share"], SUMMER, index] = 1
        if shape in MINOR_SHAPES:
            shape_index = list(MINOR_SHAPES).index(shape)
            weights[starts["warmth"] + shape_index, TEMPERATURE_ANOMALY, index] = 1
            weights[starts["darkness"] + shape_index, DAYLIGHT, index] = 1
    return RegionLoadings(weights, multipliers)
