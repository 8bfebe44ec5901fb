"""Candidate groups within which to report an end use that the data cannot separate from others."""

from collections.abc import Sequence

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.models.weather_response.shapes import WEATHER_DRIVEN_SHAPES, LoadShape

MAX_CONFOUNDED_CORRELATION = -0.2
MAX_CONFOUNDED_COUNT = 3

_THERMAL_SHAPES = WEATHER_DRIVEN_SHAPES | {LoadShape.WATER_HEATING}
_SHAPES_BY_GROUP = {
    "All space heating": {LoadShape.HEATING},
    "All cooling": {LoadShape.COOLING},
    "Space heating and cooling": WEATHER_DRIVEN_SHAPES,
    "Space and water heating": {LoadShape.HEATING, LoadShape.WATER_HEATING},
    "Heating, cooling and hot water": _THERMAL_SHAPES,
    "Appliances, lighting and other": set(LoadShape) - _THERMAL_SHAPES,
    "All but heating and cooling": set(LoadShape) - WEATHER_DRIVEN_SHAPES,
}


def list_standard_groups(shapes: Sequence[LoadShape]) -> dict[str, tuple[int, ...]]:
    """Return the end-use indices of the groups that energy statistics commonly report, by label."""
    return {
        label: tuple(index for index, shape in enumerate(shapes) if shape in group_shapes)
        for label, group_shapes in _SHAPES_BY_GROUP.items()
    }


def find_confounded_end_uses(totals: FloatArray, end_use_index: int) -> list[int]:
    """Return the end uses whose errors offset that of `end_use_index`, in the order in which to add them.

    `totals` is (draws, end uses). Each step adds the end use whose draws are most negatively correlated with
    the sum so far, until none is clearly so.
    """
    sds = np.maximum(totals.std(axis=0), 1e-300)
    standardized = (totals - totals.mean(axis=0)) / sds
    members = [end_use_index]
    for _ in range(MAX_CONFOUNDED_COUNT):
        group_sums = standardized[:, members] @ sds[members]
        correlations = group_sums @ standardized / len(totals) / max(group_sums.std(), 1e-300)
        correlations[members] = 0.0
        if correlations.min() > MAX_CONFOUNDED_CORRELATION:
            break
        members.append(int(correlations.argmin()))
    return members[1:]
