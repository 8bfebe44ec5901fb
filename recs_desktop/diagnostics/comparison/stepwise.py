"""Forward and backward selection, by BIC, of the β that are estimated and not fixed at 1."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.comparison.likelihood import BetaLikelihood
from recs_desktop.diagnostics.comparison.likelihood_ratio import LikelihoodRatioTest, compute_ratio_test


@dataclass(frozen=True)
class SelectionStep:
    end_use_index: int | None
    """The end use whose β this step frees or fixes. None for the starting model."""
    free_indices: tuple[int, ...]
    bic: float
    test: LikelihoodRatioTest | None = None


def run_stepwise_selection(
    likelihood: BetaLikelihood, is_forward: bool, progress: Progress = SILENT
) -> list[SelectionStep]:
    """Return the whole selection path.

    Each step ranks the candidates by a quadratic approximation, and then maximizes the best one exactly.
    """
    is_observed = likelihood.is_observed
    is_free = is_observed & (not is_forward)
    ones = np.ones(len(is_observed))
    current = (
        likelihood.maximize_from(is_free, ones) if is_forward else likelihood.find_maximum(progress=progress)
    )

    def record_step(end_use_index: int | None, test: LikelihoodRatioTest | None = None) -> SelectionStep:
        bic = is_free.sum() * np.log(likelihood.home_count) - 2 * current.value
        return SelectionStep(end_use_index, tuple(np.flatnonzero(is_free).tolist()), float(bic), test)

    def estimate_maximum(end_use_index: int) -> float:
        progress.raise_if_cancelled()
        toggled = is_free ^ (np.arange(len(is_free)) == end_use_index)
        return current.evaluate_at(current.find_maximizer(toggled, ones, likelihood.is_bounded)).value

    path = [record_step(None)]
    while candidates := np.flatnonzero(is_observed & (is_free != is_forward)).tolist():
        progress.report("Stepwise selection", (len(path) - 1) / is_observed.sum())
        best = max(candidates, key=estimate_maximum)
        is_free[best] = is_forward
        previous = current
        current = likelihood.maximize_nearby(current, is_free, ones, progress)
        full, nested = (current, previous) if is_forward else (previous, current)
        path.append(record_step(best, compute_ratio_test(full.value, nested.value, 1)))
    return path
