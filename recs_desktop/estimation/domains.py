"""Domain estimates: totals, shares and averages for each level of a breakdown."""

from typing import Literal

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import IndexArray, LazyArray, RowArray, select_rows
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.allocation import Allocation
from recs_desktop.estimation.intervals import summarize_draws
from recs_desktop.schema.design import SurveyDesign

Measure = Literal["total", "share", "average", "user_average"]


def estimate_by_level(
    allocation: Allocation,
    denominator: Allocation | None,
    design: SurveyDesign,
    homes_by_level: list[IndexArray],
    measure: Measure,
    progress: Progress = SILENT,
) -> pd.DataFrame:
    """Return estimates, errors and intervals, with one row for each level and column of `allocation`.

    `homes_by_level` holds the home indices of each level. `denominator` is the divisor of the measure
    "share", and is None for the other measures.
    """
    parts = []
    for level, home_indices in enumerate(homes_by_level):
        progress.report("Breakdown", level / len(homes_by_level))
        values = select_rows(allocation.home_values, home_indices)
        draws = allocation.draws[:, level]
        if measure == "total":
            variance = design.compute_total_variance(values, home_indices)
        else:
            if denominator:
                divisor_values = select_rows(denominator.home_values, home_indices)
                divisor = denominator.draws[:, level]
            else:
                divisor_values = _build_home_indicators(values, measure)
                divisor = design.compute_total(divisor_values, home_indices)
            variance = design.compute_ratio_variance(values, divisor_values, home_indices)
            with np.errstate(invalid="ignore", divide="ignore"):
                draws = draws / divisor
        summary = summarize_draws(
            draws, variance, "both", allocation.can_be_negative, design.count_degrees_of_freedom(home_indices)
        )
        parts.append({**summary, "cases": design.count_cases(values, home_indices)})
    frame = pd.DataFrame({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})
    return frame.assign(rse=100 * frame["se"] / frame["estimate"].abs().where(frame["estimate"] != 0))


def _build_home_indicators(values: RowArray, measure: Measure) -> RowArray:
    """Return 1 for each home that the average `measure` of `values` is over, and 0 for the others."""
    if measure == "user_average":
        return LazyArray(len(values), lambda rows: (values[rows] != 0).astype(float))
    return np.ones((len(values), 1))


def assign_publication_flags(frame: pd.DataFrame, max_rse: float, min_cases: int) -> np.ndarray:
    """Return each row's flag: "N" if it has no cases, "Q" if it is unreliable, and otherwise "".

    A row is unreliable if its RSE exceeds `max_rse`, it has no standard error, or it has fewer than
    `min_cases` cases.
    """
    is_unreliable = (frame["rse"] > max_rse) | frame["se"].isna() | (frame["cases"] < min_cases)
    return np.select([frame["cases"] == 0, is_unreliable], ["N", "Q"], "")
