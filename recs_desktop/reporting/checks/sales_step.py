"""The checklist step that compares the monthly sales with the homes."""

import numpy as np

from recs_desktop.models.sales.agreement import WEATHER_NAMES, compare_overall, describe_shares
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.results.seasonal.sales import PREDICTION_DRAW_COUNT, get_sales_likelihood
from recs_desktop.reporting.results.table_spec import TableContext

# Mahalanobis distances of the two shares, which chance exceeds with probabilities of 1% and 0.0004%.
WARNING_DISTANCE, FAILING_DISTANCE = 3.0, 5.0
# The regions are compared only for weather that at least this share of the use follows.
MAX_REGION_SD, MIN_COMPARED_SHARE = 0.6, 0.05


def check_sales(context: TableContext) -> CheckResult | None:
    """Return None if the fit used no sales."""
    likelihood = get_sales_likelihood(context.fit)
    if likelihood is None:
        return None
    comparison = compare_overall(likelihood, context.fit.thin_draws(PREDICTION_DRAW_COUNT))
    finding = describe_shares(comparison, "the homes")
    advice = (
        "Check that the sales cover these homes' population, and check the estimates of heating and cooling."
    )
    differences = comparison.observed - comparison.predicted
    distance = np.sqrt(differences @ np.linalg.pinv(comparison.covariance) @ differences)
    if distance > WARNING_DISTANCE:
        status = CheckStatus.FAILED if distance > FAILING_DISTANCE else CheckStatus.WARNING
        return CheckResult(status, f"The sales disagree with the homes. {finding}", "sales", advice)
    region_sds = likelihood.errors.region_sds * (comparison.observed > MIN_COMPARED_SHARE)
    if region_sds.max() > MAX_REGION_SD:
        finding = (
            f"The regions' sales do not vary as their homes do: the shares that follow "
            f"{WEATHER_NAMES[region_sds.argmax()]} weather are typically {region_sds.max():.0%} off."
        )
        return CheckResult(
            CheckStatus.WARNING, finding, "sales_regions", "Check the names of the sales' areas."
        )
    return CheckResult(CheckStatus.PASSED, f"The sales agree with the homes. {finding}", "sales")
