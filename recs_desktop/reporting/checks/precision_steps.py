"""Checklist steps for the intervals of the large end uses: whether they are useful, and can be believed."""

import numpy as np

from recs_desktop.core.arrays import sample_indices
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.diagnostics.common import MIN_GROUP_SIZE, compute_posterior_means
from recs_desktop.diagnostics.residuals.patterns import measure_residual_patterns
from recs_desktop.diagnostics.residuals.quantile_residuals import compute_quantile_residuals
from recs_desktop.inference.fit import Fit
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.results.methods import compute_national_estimates
from recs_desktop.reporting.results.precision import (
    LARGE_SHARE,
    MAX_MARGIN,
    select_imprecise_end_uses,
    select_large_end_uses,
)
from recs_desktop.reporting.results.table_spec import TableContext

MAX_TESTED_HOMES = 20_000


def check_precision(context: TableContext) -> CheckResult:
    labels = tuple(select_imprecise_end_uses(context)["label"])
    if not labels:
        finding = f"Every end use with {LARGE_SHARE:.0%} of the energy is known to within ±{MAX_MARGIN:.0%}."
        return CheckResult(CheckStatus.PASSED, finding, "precision")
    return CheckResult(
        CheckStatus.WARNING,
        f"Large totals that are not known to within ±{MAX_MARGIN:.0%}: {join_with_and(labels)}.",
        "precision",
        "Publish them with their intervals or within a group, or add the evidence that the summary names.",
        labels,
    )


def _compute_residual_sd_ratio(fit: Fit) -> tuple[float, float]:
    """Return the ratio of the residual sd in the top third of predictions to the bottom's, and its limit."""
    home_indices = sample_indices(fit.model.dataset.fitted_homes, MAX_TESTED_HOMES)
    means = compute_posterior_means(fit)
    predicted = fit.model.build_bill_distribution(means, home_indices).mean[0]
    residuals = compute_quantile_residuals(fit.model, means, home_indices)
    log_ratio = measure_residual_patterns(residuals, predicted).log_sd_ratio
    return float(np.exp(log_ratio.value)), float(np.exp(log_ratio.tolerance))


def _list_contradicted_labels(context: TableContext, reference: Fit) -> tuple[str, ...]:
    """Return the large end uses whose estimates lie outside the 95% intervals of `reference`."""
    large = select_large_end_uses(context)
    intervals = compute_national_estimates(context, reference.model.name).loc[large.index]
    return tuple(large["label"][~large["estimate"].between(intervals["lower_95"], intervals["upper_95"])])


def check_measurement_error(context: TableContext) -> CheckResult:
    """Warn if a model that takes the estimates as exact is used although the bills show errors in them.

    Such errors bias β, and the model's intervals leave that bias out. They make the residuals grow with the
    estimates, and make the totals differ from those of a model that allows for them.
    """
    model = context.fit.model
    if model.has_measurement_error:
        return CheckResult(
            CheckStatus.PASSED, f"{model.title} allows for errors in the estimates.", "reliability"
        )
    if len(context.dataset.fitted_homes) < 3 * MIN_GROUP_SIZE:
        finding = f"{model.title} takes the estimates as exact, and there are too few homes to test that."
        return CheckResult(CheckStatus.WARNING, finding, "residuals", "Use Model IV.")
    reference = max(
        (fit for fit in context.fits.values() if fit.model.has_measurement_error),
        key=lambda fit: fit.model.primary_rank,
        default=None,
    )
    labels = _list_contradicted_labels(context, reference) if reference else ()
    sd_ratio, max_sd_ratio = _compute_residual_sd_ratio(context.fit)
    if sd_ratio <= max_sd_ratio and not labels:
        finding = f"{model.title} takes the estimates as exact, and the bills show no errors in them."
        return CheckResult(CheckStatus.PASSED, finding, "residuals")
    finding = (
        f"{model.title} takes the estimates as exact, but the bills show errors in them, so its totals may "
        "be biased and its intervals too narrow."
    )
    if reference is None:
        return CheckResult(
            CheckStatus.WARNING, finding, "residuals", "Fit Model IV, which allows for such errors."
        )
    if labels:
        finding += f" It lies outside {reference.model.title}'s interval for {join_with_and(labels)}."
    advice = f"Make {reference.model.title}, which allows for such errors, the primary model."
    return CheckResult(CheckStatus.WARNING, finding, "national_chart", advice, labels)
