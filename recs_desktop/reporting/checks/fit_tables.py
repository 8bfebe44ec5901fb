"""Tables of predictive accuracy, posterior predictive p-values and LOO-PIT."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.diagnostics.common import MIN_GROUP_SIZE, sample_checked_homes
from recs_desktop.diagnostics.predictive.held_out import PREDICTION_DRAW_COUNT, compute_predictions
from recs_desktop.diagnostics.predictive.metrics import COVERAGE_PENALTY, compute_fit_metrics
from recs_desktop.diagnostics.predictive.predictive_tests import (
    DISCREPANCIES,
    DiscrepancyDraws,
    run_predictive_tests,
)
from recs_desktop.inference.fit import Fit
from recs_desktop.reporting.checks.common import FIT, format_sample_note
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.tables.conversion import convert_rows
from recs_desktop.tables.disclosure_scope import FIT_STATISTICS, CountedRows, LevelSums
from recs_desktop.tables.table import (
    Column,
    IntervalPlotSpec,
    LinePlotSpec,
    ReferenceLine,
    Table,
    build_percent_column,
    create_table,
)

PIT_BIN_COUNT = 20
ACCURACY_COLUMNS = (
    Column("r2", "R²", 3),
    build_percent_column("cv_rmse", "CV(RMSE)"),
    build_percent_column("nmbe", "NMBE"),
)


def _count_coefficients(fit: Fit) -> int:
    """Return the p of CV(RMSE): one β for each end use that a fitted home has, plus any intercepts."""
    dataset = fit.model.dataset
    intercept_count = fit.pooled_draws["alpha"].shape[1] if "alpha" in fit.pooled_draws else 0
    return int(dataset.estimates[sample_checked_homes(dataset)].any(axis=0).sum()) + intercept_count


def build_fit_metrics_table(context: TableContext) -> Table:
    dataset = context.dataset
    rows = []
    observed = dataset.annual_bills[sample_checked_homes(dataset)]
    for name, fit in context.fits.items():
        in_sample, held_out = compute_predictions(fit, progress=context.progress)
        rows += [
            {
                "model": name,
                "homes": "In sample",
                **compute_fit_metrics(observed, in_sample, _count_coefficients(fit)),
            },
            {"model": name, "homes": "Held out", **compute_fit_metrics(observed, held_out)},
        ]
    return create_table(
        "Predictive accuracy and coverage",
        pd.DataFrame(rows),
        (
            Column("model", "Model"),
            Column("homes", "Homes"),
            *ACCURACY_COLUMNS,
            build_percent_column("coverage_50", "In 50% interval"),
            build_percent_column("coverage_95", "In 95% interval"),
            Column("width", "Width of 95% interval", 2, "mean bills"),
            Column("cwc", "Width, penalised for misses (CWC)", 2),
        ),
        "Unweighted, like the likelihood. Held out, each home is predicted without its own bill, by "
        f"importance sampling on up to {PREDICTION_DRAW_COUNT} draws. NMBE is positive where the bills "
        "exceed the predictions. In sample, CV(RMSE) divides by n − p, where p counts the β and any "
        "intercepts.",
        f"The coverage-width criterion (CWC) is the width, times 1 + exp({COVERAGE_PENALTY:g} × the "
        "shortfall) if coverage falls short of 95% by more than two standard errors. Lower is better.",
        format_sample_note(dataset),
    )


def _describe_findings(tests: DiscrepancyDraws, above_label: str, below_label: str) -> np.ndarray:
    direction = np.where(tests.mean_difference > 0, above_label, below_label)
    qualifier = np.where(np.abs(tests.mean_difference) > tests.tolerance, ", perhaps by chance", ", slightly")
    return np.select(
        [tests.is_failed, tests.is_extreme], [direction, np.char.add(direction, qualifier)], "Reproduced"
    )


def _format_p_value_note(tests: DiscrepancyDraws) -> str:
    return (
        f"p is the share of {len(tests.replicated):,} replicated surveys above the observed one: near 0 "
        "or 1 is a misfit. A finding also needs a difference large enough to matter, and allows for the "
        "number of tests."
    )


def build_predictive_tests_table(context: TableContext) -> Table:
    tests = run_predictive_tests(context.fit, progress=context.progress).overall
    unit = context.dataset.fuel.unit
    symbol = get_display_unit(unit, context.unit_system).symbol
    lower, upper = np.quantile(tests.replicated, [0.025, 0.975], axis=0)
    data = {
        "quantity": [
            discrepancy.label + (f" ({symbol})" if discrepancy.is_energy else "")
            for discrepancy in DISCREPANCIES
        ],
        "unit": [unit if discrepancy.is_energy else "" for discrepancy in DISCREPANCIES],
        "finding": _describe_findings(tests, "Higher than replicated", "Lower than replicated"),
        "p": tests.p_value,
        "observed": tests.observed.mean(axis=0),
        "replicated": tests.replicated.mean(axis=0),
        "lower": lower,
        "upper": upper,
    }
    return create_table(
        f"Posterior predictive p-values, {context.fit.model.title}",
        convert_rows(pd.DataFrame(data), context.unit_system, ["observed", "replicated", "lower", "upper"]),
        (
            Column("quantity", "Test quantity"),
            Column("finding", "Finding"),
            Column("p", "p", 3),
            Column("observed", "Observed", 2),
            Column("replicated", "Replicated", 2),
            Column("lower", "95% from", 2, minor=True, role="lower"),
            Column("upper", "95% to", 2, minor=True, role="upper"),
        ),
        _format_p_value_note(tests),
        format_sample_note(context.dataset),
    )


def build_cell_tests_table(context: TableContext) -> Table:
    results = run_predictive_tests(context.fit, progress=context.progress)
    dataset = context.dataset
    means = results.cell_means
    log_sds = results.cell_log_sds
    observed_means = means.observed[0]
    lower, upper = np.quantile(observed_means - means.replicated, [0.025, 0.975], axis=0) / observed_means
    data = {
        "cell": np.array(dataset.cells.labels, dtype=object)[results.cell_indices],
        "homes": results.home_counts,
        "mean_finding": _describe_findings(means, "Predicted too low", "Predicted too high"),
        "mean_p": means.p_value,
        "excess": means.mean_difference / observed_means,
        "lower": lower,
        "upper": upper,
        "spread_finding": _describe_findings(log_sds, "Wider than predicted", "Narrower than predicted"),
        "spread_p": log_sds.p_value,
        "spread_ratio": np.exp(log_sds.mean_difference),
    }
    return create_table(
        f"Bills against their replicates, by cell, {context.fit.model.title}",
        pd.DataFrame(data),
        (
            Column("cell", "Cell"),
            Column("homes", "Homes", 0),
            Column("mean_finding", "Mean bill"),
            Column("mean_p", "p of mean", 3),
            build_percent_column("excess", "Billed minus replicated"),
            replace(build_percent_column("lower", "95% from"), role="lower"),
            replace(build_percent_column("upper", "95% to"), role="upper"),
            Column("spread_finding", "Errors"),
            Column("spread_p", "p of sd", 3),
            Column("spread_ratio", "Sd, observed over replicated", 2),
        ),
        _format_p_value_note(means),
        f"Cells of under {MIN_GROUP_SIZE} homes are left out.",
        format_sample_note(dataset),
        figure=IntervalPlotSpec(
            "cell",
            "excess",
            "Mean bill minus replicated",
            outer=("lower", "upper"),
            references=(ReferenceLine(0.0),),
        )
        if len(results.cell_indices)
        else None,
    )


def build_loo_pit_plot(context: TableContext) -> Table:
    pit = compute_predictions(context.fit, progress=context.progress)[1].pit
    counts, edges = np.histogram(pit, PIT_BIN_COUNT, (0.0, 1.0))
    relative_counts = counts * PIT_BIN_COUNT / len(pit)
    half_width = 1.96 * np.sqrt((PIT_BIN_COUNT - 1) / len(pit))
    band = tuple(
        ReferenceLine(end, "95% of bins if calibrated") for end in (max(1 - half_width, 0.0), 1 + half_width)
    )
    return create_table(
        f"LOO-PIT, {context.fit.model.title}",
        pd.DataFrame({"pit": edges, "density": np.append(relative_counts, relative_counts[-1])}),
        (
            Column("pit", "Held-out probability of a lower bill", 2),
            Column("density", "Density", 2),
        ),
        "A calibrated model gives a horizontal line at 1. A hump means that its intervals are too wide "
        "for most homes, a U too narrow, and a slope or a lopsided hump that the bills are skewed.",
        format_sample_note(context.dataset),
        figure=LinePlotSpec("pit", "density", style="steps", horizontal=band),
    )


TABLE_SPECS = (
    FIT.create_spec(
        "fit_measures", "Accuracy and coverage", build_fit_metrics_table, (), disclosure_scope=FIT_STATISTICS
    ),
    FIT.create_spec(
        "predictive_tests",
        "Predictive p-values",
        build_predictive_tests_table,
        disclosure_scope=(LevelSums(subset="fitted"),),
    ),
    FIT.create_spec(
        "cell_tests", "p-values by cell", build_cell_tests_table, disclosure_scope=(CountedRows("homes"),)
    ),
    FIT.create_spec(
        "loo_pit", "Held-out bills (LOO-PIT)", build_loo_pit_plot, disclosure_scope=FIT_STATISTICS
    ),
)
