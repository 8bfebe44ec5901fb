"""Tables that compare the models' out-of-sample predictive accuracy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.diagnostics.comparison.kfold import FOLD_COUNT, cross_validate
from recs_desktop.diagnostics.comparison.loo import compute_loo
from recs_desktop.diagnostics.comparison.ranking import (
    MIN_ELPD_DIFFERENCE,
    RankedFit,
    rank_by_elpd,
    require_same_homes,
)
from recs_desktop.diagnostics.predictive.held_out import compute_predictions
from recs_desktop.diagnostics.predictive.metrics import compute_accuracy
from recs_desktop.diagnostics.refitting import has_fast_refit
from recs_desktop.inference.fit import Fit
from recs_desktop.reporting.checks.common import COMPARISON, format_home_count, format_sample_note
from recs_desktop.reporting.checks.fit_tables import ACCURACY_COLUMNS
from recs_desktop.reporting.results.table_spec import TableContext, TableOption
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS
from recs_desktop.tables.table import Column, IntervalPlotSpec, ReferenceLine, Table, create_table

_DIFFERENCE_COLUMNS = (
    Column("elpd_diff", "Difference from best", 1),
    Column("se_diff", "SE of difference", 1, minor=True),
)


def rank_by_loo(fits: Mapping[str, Fit], progress: Progress = SILENT) -> list[RankedFit]:
    require_same_homes({name: fit.model.dataset for name, fit in fits.items()})
    scores = {name: compute_loo(fit, progress=progress).elpd for name, fit in fits.items()}
    return rank_by_elpd(scores, len(next(iter(fits.values())).model.dataset.fitted_homes))


def _build_rank_row(rank: RankedFit) -> dict[str, object]:
    return {"model": rank.name, "se": rank.se, "elpd_diff": rank.difference, "se_diff": rank.se_difference}


def _build_elpd_notes(dataset: FuelDataset) -> tuple[str, ...]:
    return (
        f"elpd sums the log densities of held-out bills in the data's unit: higher is better. A "
        f"difference counts from {MIN_ELPD_DIFFERENCE:g} and twice its SE. A better prediction of the bill "
        "does not prove a better split into end uses.",
        format_sample_note(dataset)
        and f"{format_sample_note(dataset)} Sums and SEs are scaled up to all of them.",
    )


def build_comparison_table(fits: Mapping[str, Fit], progress: Progress = SILENT) -> Table:
    """Compare `fits`, which are keyed by display name and can come from several runs.

    Raises a UserError if they were fitted to different homes.
    """
    rows = []
    warnings = []
    for rank in rank_by_loo(fits, progress):
        fit = fits[rank.name]
        loo = compute_loo(fit)
        home_count = len(fit.model.dataset.fitted_homes)
        waic = home_count * (loo.in_sample_lpd - loo.waic_penalty).mean()
        p_loo = home_count * (loo.in_sample_lpd - loo.elpd).mean()
        rows.append({**_build_rank_row(rank), "elpd_loo": rank.elpd, "p_loo": p_loo, "elpd_waic": waic})
        if unreliable_count := int(loo.is_unreliable.sum()):
            warnings.append(
                f"Pareto k is too high in {format_home_count(unreliable_count)} for {rank.name}, "
                "whose elpd may be a little too high."
            )
    return create_table(
        "Leave-one-out comparison",
        pd.DataFrame(rows),
        (
            Column("model", "Model"),
            Column("elpd_loo", "elpd by LOO", 1),
            Column("se", "SE", 1, minor=True),
            Column("p_loo", "Effective parameters", 1),
            *_DIFFERENCE_COLUMNS,
            Column("elpd_waic", "elpd by WAIC", 1),
        ),
        *_build_elpd_notes(fit.model.dataset),
        *warnings,
    )


def build_comparison_chart(context: TableContext) -> Table:
    rows = [
        (f"Model {rank.name}", *(rank.difference + multiple * rank.se_difference for multiple in (0, -2, 2)))
        for rank in rank_by_loo(context.fits, context.progress)
    ]
    axis = "elpd minus that of the best model"
    return create_table(
        "Difference in elpd from the best model",
        pd.DataFrame(rows, columns=["model", "elpd_diff", "lower", "upper"]),
        (
            Column("model", "Model"),
            _DIFFERENCE_COLUMNS[0],
            Column("lower", "−2 SE", 1),
            Column("upper", "+2 SE", 1),
        ),
        *_build_elpd_notes(context.dataset),
        figure=IntervalPlotSpec(
            "model", "elpd_diff", axis, outer=("lower", "upper"), references=(ReferenceLine(0.0),)
        ),
    )


def build_pareto_k_table(context: TableContext) -> Table:
    rows = []
    for name, fit in context.fits.items():
        loo = compute_loo(fit, progress=context.progress)
        counts = np.bincount(np.searchsorted([loo.k_limit, 1.0], loo.pareto_k), minlength=3)
        penalty = len(context.dataset.fitted_homes) * loo.waic_penalty.mean()
        rows.append(
            (
                name,
                *counts,
                len(loo.refit_indices),
                loo.draw_count,
                penalty,
                (loo.waic_penalty > 0.4).sum(),
                loo.k_limit,
            )
        )
    columns = (
        Column("model", "Model"),
        Column("good", "k within the limit", 0),
        Column("bad", "From the limit to 1", 0),
        Column("very_bad", "Above 1", 0),
        Column("refitted", "Refitted exactly", 0),
        Column("draws", "Draws used", 0),
        Column("p_waic", "WAIC's effective parameters", 1),
        Column("waic_doubtful", "Homes with a WAIC penalty above 0.4", 0),
        Column("k_limit", "Limit of k", 2),
    )
    return create_table(
        "Reliability of LOO and WAIC: homes by Pareto k",
        pd.DataFrame(rows, columns=[column.key for column in columns]),
        columns,
        "Above the limit, which is 0.7 or less with few draws, importance sampling cannot leave a home out. "
        "Models I to III are then refitted without each of the worst; the others keep the estimate.",
        format_sample_note(context.dataset),
    )


def _list_refit_options(context: TableContext) -> dict[str, str]:
    if all(has_fast_refit(fit.model) for fit in context.fits.values()):
        return {"quick": "Every model"}
    return {"quick": "Models I to III", "all": "Every model (slower)"}


REFIT = TableOption("refit", "Refit", _list_refit_options)


def build_kfold_table(context: TableContext) -> Table:
    dataset = context.dataset
    progress = context.progress
    scores = {}
    rows = {}
    should_refit = {
        name: context.selections[REFIT.key] == "all" or has_fast_refit(fit.model)
        for name, fit in context.fits.items()
    }
    for name, fit in context.fits.items():
        if should_refit[name]:
            scores[name], predicted = cross_validate(fit, progress=progress)
        else:
            scores[name] = compute_loo(fit, progress=progress).elpd
            predicted = compute_predictions(fit, progress=progress)[1].mean
        method = f"{FOLD_COUNT} refits" if should_refit[name] else "Leave-one-out, not refitted"
        rows[name] = {
            "route": method,
            **compute_accuracy(dataset.annual_bills[sample_checked_homes(dataset)], predicted),
        }
    ranks = rank_by_elpd(scores, len(dataset.fitted_homes))
    return create_table(
        f"{FOLD_COUNT}-fold cross-validation",
        pd.DataFrame([{**_build_rank_row(rank), "elpd": rank.elpd, **rows[rank.name]} for rank in ranks]),
        (
            Column("model", "Model"),
            Column("route", "Computed by"),
            Column("elpd", "elpd", 1),
            Column("se", "SE", 1, minor=True),
            *_DIFFERENCE_COLUMNS,
            *ACCURACY_COLUMNS,
        ),
        *_build_elpd_notes(dataset),
        "Leave-one-out is used for the models that take longer to fit. It leaves more homes in, which is "
        "worth about one unit of elpd for every 18 effective parameters."
        if not all(should_refit.values())
        else "",
    )


TABLE_SPECS = (
    COMPARISON.create_spec(
        "comparison",
        "Which predicts best",
        lambda context: build_comparison_table(context.fits, context.progress),
        (),
        disclosure_scope=FIT_STATISTICS,
    ),
    COMPARISON.create_spec(
        "comparison_chart", "Comparison chart", build_comparison_chart, (), disclosure_scope=FIT_STATISTICS
    ),
    COMPARISON.create_spec(
        "kfold", "Ten-fold cross-validation", build_kfold_table, (REFIT,), disclosure_scope=FIT_STATISTICS
    ),
    COMPARISON.create_spec(
        "pareto_k", "Reliability of the comparison", build_pareto_k_table, (), disclosure_scope=FIT_STATISTICS
    ),
)
