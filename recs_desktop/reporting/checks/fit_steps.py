"""Checklist steps for convergence, predictive fit, residuals and model comparison."""

from dataclasses import replace

import numpy as np

from recs_desktop.core.arrays import BoolArray
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.diagnostics.common import MIN_GROUP_SIZE, sample_checked_homes
from recs_desktop.diagnostics.comparison.loo import compute_loo
from recs_desktop.diagnostics.comparison.ranking import RankedFit
from recs_desktop.diagnostics.predictive.held_out import compute_predictions
from recs_desktop.diagnostics.predictive.metrics import compute_fit_metrics
from recs_desktop.diagnostics.predictive.predictive_tests import DISCREPANCIES, run_predictive_tests
from recs_desktop.diagnostics.residuals.outliers import find_outliers
from recs_desktop.diagnostics.residuals.patterns import (
    EffectEstimate,
    ResidualPatterns,
    measure_residual_patterns,
)
from recs_desktop.diagnostics.residuals.quantile_residuals import compute_residuals
from recs_desktop.inference import convergence
from recs_desktop.inference.fit import Fit
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus, suggest_primary_model
from recs_desktop.reporting.checks.common import format_cell_labels, format_home_count
from recs_desktop.reporting.checks.comparison_tables import rank_by_loo
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.quotation import build_quotations

COVERAGE_TOLERANCES = {0.5: 0.05, 0.95: 0.02}
FAILING_COVERAGE = 0.9
MIN_PATTERN_HOMES = 3 * MIN_GROUP_SIZE
FAILING_LOG_SD_RATIO = float(np.log(1.5))
_APPROXIMATE_INTERVALS_ADVICE = (
    "Treat single homes' intervals as approximate, and look for omitted effects in Residuals by group."
)


def check_convergence(context: TableContext) -> CheckResult:
    status = convergence.check_convergence(context.fit, progress=context.progress)
    result = build_convergence_result(status.converged, status.message)
    return replace(result, quotations=build_quotations(status.quoted_sentences))


def build_convergence_result(is_converged: bool, text: str) -> CheckResult:
    if is_converged:
        return CheckResult(CheckStatus.PASSED, text, "convergence")
    advice = "Change the sampler's settings as this says, and fit again before you read any total."
    return CheckResult(CheckStatus.FAILED, text, "convergence", advice)


def check_coverage(context: TableContext) -> CheckResult:
    observed = context.dataset.annual_bills[sample_checked_homes(context.dataset)]
    metrics = compute_fit_metrics(observed, compute_predictions(context.fit, progress=context.progress)[1])
    finding = (
        f"Held out, {metrics['coverage_95']:.0%} of bills fall in their 95% interval and "
        f"{metrics['coverage_50']:.0%} in their 50% interval. R² is {metrics['r2']:z.2f} and CV(RMSE) "
        f"{metrics['cv_rmse']:.0%}."
    )
    coverage_errors = [
        EffectEstimate(
            metrics[f"coverage_{100 * level:.0f}"] - level,
            np.sqrt(level * (1 - level) / len(observed)),
            tolerance,
            2,
        )
        for level, tolerance in COVERAGE_TOLERANCES.items()
    ]
    if not any(error.is_detected for error in coverage_errors):
        return CheckResult(CheckStatus.PASSED, finding, "loo_pit")
    status = CheckStatus.FAILED if metrics["coverage_95"] < FAILING_COVERAGE else CheckStatus.WARNING
    return CheckResult(
        status, finding, "loo_pit", suggest_primary_model(context, _APPROXIMATE_INTERVALS_ADVICE)
    )


def check_replicated_surveys(context: TableContext) -> CheckResult:
    tests = run_predictive_tests(context.fit, progress=context.progress).overall

    def format_quantities(is_selected: BoolArray) -> str:
        return join_with_and(f"the {DISCREPANCIES[k].label.lower()}" for k in np.flatnonzero(is_selected))

    if not tests.is_failed.any():
        finding = f"Replicates reproduce all {len(DISCREPANCIES)} test quantities."
        if tests.is_extreme.any():
            finding = f"Replicates miss {format_quantities(tests.is_extreme)}, but by too little to matter."
        return CheckResult(CheckStatus.PASSED, finding, "predictive_tests")
    missed = format_quantities(tests.is_failed)
    return CheckResult(
        CheckStatus.WARNING,
        f"Replicates do not reproduce {missed}.",
        "predictive_tests",
        suggest_primary_model(context, _APPROXIMATE_INTERVALS_ADVICE),
    )


def check_cell_fit(context: TableContext) -> CheckResult:
    results = run_predictive_tests(context.fit, progress=context.progress)
    sentences = []
    if not len(results.cell_indices):
        return CheckResult(CheckStatus.NOT_TESTED, f"No cell has {MIN_GROUP_SIZE} homes.", "cell_tests")
    misfits = {
        "Bills are predicted too low in": (results.cell_means, 1),
        "Bills are predicted too high in": (results.cell_means, -1),
        "Errors are larger than predicted in": (results.cell_log_sds, 1),
        "Errors are smaller than predicted in": (results.cell_log_sds, -1),
    }
    for prefix, (tests, sign) in misfits.items():
        order = np.argsort(-sign * tests.z)
        if len(worst := order[(tests.is_failed & (sign * tests.mean_difference > 0))[order]]):
            sentences.append(f"{prefix} {format_cell_labels(context.dataset, results.cell_indices[worst])}.")
    if not sentences:
        finding = (
            f"No misfit of mean or variance in the cells large enough to test ({len(results.cell_indices)})."
        )
        return CheckResult(CheckStatus.PASSED, finding, "cell_tests")
    advice = suggest_primary_model(context, "Check the estimates' inputs in those cells.")
    return CheckResult(
        CheckStatus.WARNING,
        " ".join(sentences),
        "cell_tests",
        f"Take care with breakdowns of those cells. {advice}",
    )


def _compute_patterns(context: TableContext, fit: Fit) -> ResidualPatterns:
    residuals = compute_residuals(fit, progress=context.progress)
    return measure_residual_patterns(residuals.quantile, residuals.predicted)


def _describe_shape_departures(patterns: ResidualPatterns) -> list[str]:
    """Return phrases that complete the sentence "The residuals …"."""
    direction = "grow" if patterns.log_sd_ratio.value > 0 else "shrink"
    departures = {
        "are skewed": patterns.skewness.is_detected,
        "have heavy tails": patterns.excess_kurtosis.is_detected and not patterns.skewness.is_detected,
        f"{direction} with the bill": patterns.log_sd_ratio.is_detected,
    }
    return [phrase for phrase, is_detected in departures.items() if is_detected]


def check_residual_shape(context: TableContext) -> CheckResult:
    if len(context.dataset.fitted_homes) < MIN_PATTERN_HOMES:
        return CheckResult(
            CheckStatus.NOT_TESTED, f"This step needs {MIN_PATTERN_HOMES} homes.", "residual_qq"
        )
    patterns = _compute_patterns(context, context.fit)
    title = context.fit.model.title
    statistics = (
        f"skewness is {patterns.skewness.value:z.1f}, and the third of homes with the highest "
        f"predictions has {np.exp(patterns.log_sd_ratio.value):.1f} times the standard deviation of the "
        "lowest third."
    )
    if not (departures := _describe_shape_departures(patterns)):
        return CheckResult(
            CheckStatus.PASSED, f"{title}'s residuals have the shape it assumes: {statistics}", "residual_qq"
        )
    return CheckResult(
        CheckStatus.FAILED
        if patterns.log_sd_ratio.is_detected and abs(patterns.log_sd_ratio.value) > FAILING_LOG_SD_RATIO
        else CheckStatus.WARNING,
        f"{title}'s residuals {join_with_and(departures)}: {statistics}",
        "residuals" if patterns.log_sd_ratio.is_detected else "residual_qq",
        "Its intervals for β may be too narrow. "
        f"{suggest_primary_model(context, _APPROXIMATE_INTERVALS_ADVICE)}",
    )


def check_residual_trend(context: TableContext) -> CheckResult:
    if len(context.dataset.fitted_homes) < MIN_PATTERN_HOMES:
        return CheckResult(
            CheckStatus.NOT_TESTED, f"This step needs {MIN_PATTERN_HOMES} homes.", "residual_groups"
        )
    patterns = _compute_patterns(context, context.fit)
    if patterns.trend.is_detected:
        return CheckResult(
            CheckStatus.WARNING,
            f"Bills are predicted too {'low' if patterns.trend.value > 0 else 'high'}, by "
            f"{abs(patterns.trend.value):.2f} standard deviations, in band {patterns.trend_band + 1} of the "
            "predictions, counted from the lowest.",
            "residual_groups",
            suggest_primary_model(
                context, "Look for an end use that is missing, or is not proportional to its estimate."
            ),
        )
    if patterns.serial_correlation.is_detected:
        finding = (
            "The residuals of consecutive rows in the file have an autocorrelation of "
            f"{patterns.serial_correlation.value:.2f}."
        )
        advice = (
            "See what the file is sorted by. If it is a location or a housing type, add that to the cells."
        )
        return CheckResult(CheckStatus.WARNING, finding, "residual_order", advice)
    finding = "The residuals show no trend with the prediction, and none along the file."
    return CheckResult(CheckStatus.PASSED, finding, "residual_groups")


def check_outliers(context: TableContext) -> CheckResult:
    dataset = context.dataset
    home_indices = sample_checked_homes(dataset)[find_outliers(context.fit, context.progress)]
    if not len(home_indices):
        return CheckResult(
            CheckStatus.PASSED, "No bill is an outlier, and no single home is influential.", "outliers"
        )
    counts = np.bincount(dataset.cells.index[home_indices])
    cell_indices = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    location = f", in {format_cell_labels(dataset, cell_indices)}" if len(dataset.cells.codes) > 1 else ""
    return CheckResult(
        CheckStatus.WARNING,
        "The bill is far from the prediction, or is influential, for "
        f"{format_home_count(len(home_indices))}{location}.",
        "outliers",
        "Click each in the plot, and check its bill and estimates. Correct what is wrong; if all is right, "
        "see whether the totals change without them.",
    )


def _format_elpd_differences(ranks: list[RankedFit]) -> str:
    return join_with_and(
        f"Model {rank.name} (by {abs(rank.difference):,.0f} ± {rank.se_difference:,.0f})" for rank in ranks
    )


def check_model_comparison(context: TableContext) -> CheckResult:
    """Rank the models by LOO. The finding also reports the other models' residual departures."""
    name = context.fit.model.name
    fits = context.fits
    sentences = []
    if len(fits) == 1:
        finding = f"Model {name} is the only model in this run."
        return CheckResult(
            CheckStatus.NOT_TESTED, finding, "comparison", "Fit another model to compare it with."
        )
    best, *others = rank_by_loo(fits, context.progress)
    if worse := [rank for rank in others if rank.is_clearly_worse]:
        sentences.append(
            f"Model {best.name} predicts better than {_format_elpd_differences(worse)}, in elpd ± SE."
        )
    if tied := [rank for rank in others if not rank.is_clearly_worse]:
        sentences.append(f"Model {best.name} is not clearly ahead of {_format_elpd_differences(tied)}.")
    for rank in (best, *others):
        if rank.name != name and (
            departures := _describe_shape_departures(_compute_patterns(context, fits[rank.name]))
        ):
            sentences.append(f"Model {rank.name}'s residuals {join_with_and(departures)}.")
    if name in [rank.name for rank in worse]:
        return CheckResult(
            CheckStatus.WARNING, " ".join(sentences), "comparison", f"Prefer Model {best.name}."
        )
    if tied and (unreliable_count := int(compute_loo(context.fit).is_unreliable.sum())):
        sentences.append(
            f"Pareto k is too high in {format_home_count(unreliable_count)}, which favours Model {name}."
        )
        advice = "Confirm the order by ten-fold cross-validation, refitting every model."
        return CheckResult(CheckStatus.WARNING, " ".join(sentences), "pareto_homes", advice)
    return CheckResult(CheckStatus.PASSED, " ".join(sentences), "comparison")
