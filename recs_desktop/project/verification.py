"""Verification that a refit reproduces a run's results, exactly or within Monte Carlo error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd
import scipy

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.estimation.allocation import select_reconciled_draws
from recs_desktop.inference.convergence import compute_convergence_diagnostics
from recs_desktop.inference.fit import Fit
from recs_desktop.project.comparison import get_national_table
from recs_desktop.project.reuse import require_original_fit
from recs_desktop.reporting.results.methods import get_reconciliation_rule
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.run import Run
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Specification
from recs_desktop.tables.table import Column, Table, create_table

RELATIVE_TOLERANCE = 1e-9
FALSE_POSITIVE_RATE = 1e-4
"""The probability that one comparison reports a difference between two fits of the same posterior."""

Refit = Callable[[Sequence[FuelDataset], Specification, Progress], Run]


class Agreement(IntEnum):
    NONE = 0
    MONTE_CARLO = 1
    EXACT = 2


_AGREEMENT_LABELS = {
    Agreement.NONE: "does not agree",
    Agreement.MONTE_CARLO: "agrees within Monte Carlo error",
    Agreement.EXACT: "agrees exactly",
}


@dataclass(frozen=True)
class Verification:
    agreement: Agreement
    table: Table
    """One row for each comparison. The title states the overall agreement."""


@dataclass(frozen=True)
class _Comparison:
    subject: str
    agreement: Agreement
    max_z_score: float = np.nan
    """The largest absolute difference, in Monte Carlo standard errors."""


def verify_run(run: Run, refit: Refit, progress: Progress = SILENT) -> Verification:
    """Refit `run` from its data, settings and seed, and compare. `refit` is normally `study.run_study`."""
    require_original_fit(run)
    refitted = refit(
        [calibration.survey for calibration in run.calibrations.values()], run.specification, progress
    )
    comparisons = [
        (fuel, comparison)
        for fuel in run.calibrations
        for comparison in _compare_runs(run, refitted, fuel, progress)
    ]
    agreement = min(comparison.agreement for _, comparison in comparisons)
    rows = [
        (
            fuel,
            comparison.subject,
            _AGREEMENT_LABELS[comparison.agreement].capitalize(),
            comparison.max_z_score,
        )
        for fuel, comparison in comparisons
    ]
    old_versions = run.provenance.versions
    new_versions = refitted.provenance.versions
    version_changes = [
        f"{name} from {old_version} to {new_versions[name]}"
        for name, old_version in old_versions.items()
        if new_versions.get(name, old_version) != old_version
    ]
    table = create_table(
        f"A new fit {_AGREEMENT_LABELS[agreement]}",
        pd.DataFrame(rows, columns=["fuel", "subject", "finding", "largest"]),
        (
            Column("fuel", "Fuel"),
            Column("subject", "Compared"),
            Column("finding", "Finding"),
            Column("largest", "Largest difference", 1, "Monte Carlo SEs"),
        ),
        "The run was fitted again from its own data, settings and seed. The run itself is unchanged.",
        f"Changed since the run: {', '.join(version_changes)}." if version_changes else "",
    )
    return Verification(agreement, table)


def _compare_runs(run: Run, refitted: Run, fuel: str, progress: Progress) -> Iterator[_Comparison]:
    """Yield comparisons of the data hash, each model's parameters and the national totals."""
    is_same_data = run.provenance.fuels[fuel].data_hash == refitted.provenance.fuels[fuel].data_hash
    yield _Comparison("The data's hash", Agreement.EXACT if is_same_data else Agreement.NONE)
    context = TableContext(run, fuel)
    min_ess_by_model = {}
    for name, fit in context.fits.items():
        fits = (fit, refitted.calibrations[fuel].fits[name])
        ess_by_fit = [_compute_min_ess(compared_fit, progress) for compared_fit in fits]
        yield _compare_parameters(fits, ess_by_fit)
        reconciled_draw_count = len(
            select_reconciled_draws(fit, get_reconciliation_rule(context, name))["beta"]
        )
        min_ess_by_model[name] = min(reconciled_draw_count, *(ess.min() for ess in ess_by_fit))
    saved_totals = get_national_table(run, fuel, progress).data
    refitted_totals = get_national_table(refitted, fuel, progress).data
    totals = saved_totals.merge(refitted_totals, "left", on=["method", "end_use"], suffixes=("", "_refit"))
    monte_carlo_se = totals["se_calibration"] * np.sqrt(
        2 / totals["method"].map(min_ess_by_model).astype(float)
    )
    yield _compare_values(
        "National totals and their errors",
        totals[["estimate", "se"]].to_numpy().T,
        totals[["estimate_refit", "se_refit"]].to_numpy().T,
        monte_carlo_se.fillna(0.0).to_numpy(),
    )


def _compute_min_ess(fit: Fit, progress: Progress) -> FloatArray:
    """Return the smaller of the bulk and tail effective sample sizes, with shape (parameters,)."""
    statistics = compute_convergence_diagnostics(fit, progress=progress)
    return np.minimum(statistics.ess_bulk, statistics.ess_tail)


def _compare_parameters(fits: tuple[Fit, Fit], ess_by_fit: list[FloatArray]) -> _Comparison:
    """Compare each parameter's posterior mean and mean absolute deviation between two fits.

    The Monte Carlo standard error of the mean is used for both, since that of the deviation is no greater.
    """
    draws_by_fit = [fit.draws_by_parameter.reshape(len(fit.draws_by_parameter), -1) for fit in fits]
    first, second = (
        np.array([draws.mean(axis=1), np.abs(draws - draws.mean(axis=1, keepdims=True)).mean(axis=1)])
        for draws in draws_by_fit
    )
    monte_carlo_se = np.sqrt(
        draws_by_fit[0].var(axis=1) / ess_by_fit[0] + draws_by_fit[1].var(axis=1) / ess_by_fit[1]
    )
    return _compare_values(f"Parameters of {fits[0].model.title}", first, second, monte_carlo_se)


def _compare_values(
    subject: str, first: FloatArray, second: FloatArray, monte_carlo_se: FloatArray
) -> _Comparison:
    """Compare two arrays of shape (statistics, n) by a two-sided z-test with the Bonferroni correction.

    `monte_carlo_se`, with shape (n,), is the standard error of their difference.
    """
    is_different = ~np.isclose(first, second, rtol=RELATIVE_TOLERANCE, atol=0, equal_nan=True)
    if not is_different.any():
        return _Comparison(subject, Agreement.EXACT, 0.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        max_z_score = float((np.abs(first - second) / monte_carlo_se)[is_different].max())
    is_within_error = max_z_score <= -scipy.special.ndtri(FALSE_POSITIVE_RATE / 2 / first.size)
    return _Comparison(subject, Agreement.MONTE_CARLO if is_within_error else Agreement.NONE, max_z_score)
