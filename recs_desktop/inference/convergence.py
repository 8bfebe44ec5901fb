"""The convergence diagnostics of a fit, and the status that they imply."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.inference.fit import Fit
from recs_desktop.inference.rank_diagnostics import compute_rhat_and_ess

MAX_RHAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3


@dataclass(frozen=True)
class ConvergenceDiagnostics:
    """Each array is (parameters,), in the order of `Fit.draws_by_parameter`."""

    rhat: FloatArray
    ess_bulk: FloatArray
    ess_tail: FloatArray


@dataclass(frozen=True)
class ConvergenceStatus:
    converged: bool
    message: str
    quoted_sentences: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each sentence of `message` on one parameter, with the labels of that parameter's end use or cell."""


def list_parameter_labels(fit: Fit) -> list[str]:
    pairs = ((group.title, label) for group in fit.model.parameter_groups for label in group.labels)
    return [title if label == title else f"{title}: {label}" for title, label in pairs]


def _list_parameter_subjects(fit: Fit) -> list[tuple[str, ...]]:
    """Return for each parameter the label of its end use or cell, or an empty tuple if it has neither."""
    model = fit.model
    subjects: list[tuple[str, ...]] = []
    for group in model.parameter_groups:
        subjects += [(model.dataset.fuel.labels[index],) for index in group.end_use_indices]
        subjects += [(model.dataset.cells.labels[index],) for index in group.cell_indices]
        subjects += [()] * (len(group.labels) - len(group.end_use_indices) - len(group.cell_indices))
    return subjects


@memoize_on_instance
def compute_convergence_diagnostics(fit: Fit, *, progress: Progress = SILENT) -> ConvergenceDiagnostics:
    """Return the rank-normalised R-hat and the bulk and tail ESS of every parameter of `fit`."""
    draws = fit.draws_by_parameter
    parts = []
    for chunk in iter_chunks(len(draws), fit.draw_count, 60_000):
        progress.report(f"{fit.model.title}: convergence", chunk.start / len(draws))
        parts.append(compute_rhat_and_ess(draws[chunk]))
    return ConvergenceDiagnostics(*np.concatenate(parts, axis=1))


def check_convergence(fit: Fit, *, progress: Progress = SILENT) -> ConvergenceStatus:
    """Compare R-hat and ESS, and for Stan the divergences and E-BFMI, with their thresholds."""
    diagnostics = compute_convergence_diagnostics(fit, progress=progress)
    labels = list_parameter_labels(fit)
    rhat = diagnostics.rhat
    ess = np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail)
    statistics = [f"largest R-hat {rhat.max():.3f}", f"smallest ESS {ess.min():,.0f}"]
    subjects = _list_parameter_subjects(fit)
    failures = []
    quoted_sentences = []
    if not rhat.max() < MAX_RHAT:
        sentence = (
            f"The chains disagree on {labels[rhat.argmax()]} (R-hat {rhat.max():.3f}, needed below "
            f"{MAX_RHAT})."
        )
        quoted_sentences.append((sentence, subjects[rhat.argmax()]))
        failures += [sentence, "Take more draws, or narrow the priors of strongly correlated end uses."]
    if not ess.min() > MIN_ESS:
        sentence = (
            f"{labels[ess.argmin()]} has only {ess.min():,.0f} effective draws (needed above {MIN_ESS})."
        )
        quoted_sentences.append((sentence, subjects[ess.argmin()]))
        failures += [sentence, "Take more draws."]
    advice = ""
    if stats := fit.sampler_stats:
        from arviz_stats.base import array_stats

        divergent_count = int(stats["diverging"].sum())
        max_depth_count = int((stats["tree_depth"] >= fit.settings.max_depth).sum())
        bfmi = array_stats.bfmi(stats["energy"]).min()
        statistics += ["no divergence", f"deepest tree {stats['tree_depth'].max():.0f}", f"E-BFMI {bfmi:.2f}"]
        if divergent_count:
            advice = "Raise the target acceptance (adapt_delta) toward 0.99."
            failures.append(f"{divergent_count:,} of the draws diverged. {advice}")
        if not bfmi > MIN_BFMI:
            failures.append(f"E-BFMI is {bfmi:.2f} (needed above {MIN_BFMI}). Lengthen the warm-up.")
        if max_depth_count:
            advice = f" {max_depth_count:,} draws hit the tree depth limit, which costs speed only: raise it."
    if failures:
        message = f"{fit.model.title} did not converge. {' '.join(failures)}{advice}"
        return ConvergenceStatus(False, message, tuple(quoted_sentences))
    return ConvergenceStatus(True, f"{fit.model.title} converged: {', '.join(statistics)}.{advice}")
