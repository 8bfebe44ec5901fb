"""Checklist steps for the data warnings and for the size of the residual end use."""

from dataclasses import replace

from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.shape_inference.resolution import get_shapes
from recs_desktop.models.weather_response.shapes import WEATHER_DRIVEN_SHAPES
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.results.inputs.data_overview import list_warning_quotations
from recs_desktop.reporting.results.methods import compute_end_use_totals
from recs_desktop.reporting.results.table_spec import TableContext

WARNING_RESIDUAL_SHARE = 0.25
FAILING_RESIDUAL_SHARE = 0.5
MIN_RESIDUAL_SHARE = -0.02
MAX_QUOTED_WARNINGS = 3


def check_data_warnings(context: TableContext) -> CheckResult:
    """Count only the warnings that affect the totals, and not those about the file's format."""
    messages = [warning.cause for warning in context.dataset.data_warnings if warning.casts_doubt]
    if not messages:
        return CheckResult(CheckStatus.PASSED, "No data warning casts doubt on the totals.", "data_summary")
    overflow_note = (
        f" There are {len(messages) - MAX_QUOTED_WARNINGS} more."
        if len(messages) > MAX_QUOTED_WARNINGS
        else ""
    )
    advice = "Correct the data if you can. If it is already correct, say so where you publish the totals."
    return CheckResult(
        CheckStatus.WARNING,
        " ".join(messages[:MAX_QUOTED_WARNINGS]) + overflow_note,
        "data_remarks",
        advice,
        quotations=list_warning_quotations(context.dataset),
    )


def check_residual_end_use(context: TableContext) -> CheckResult:
    """Check the residual end use's share of the energy, which the finding quotes."""
    result = _check_residual_share(context)
    fuel = context.dataset.fuel
    if result.status == CheckStatus.NOT_TESTED:
        return result
    return replace(result, quoted_labels=(fuel.labels[fuel.unknown_index],))


def _check_residual_share(context: TableContext) -> CheckResult:
    totals = compute_end_use_totals(context)
    link = "national_table"
    if len(totals) == 1:
        return CheckResult(
            CheckStatus.NOT_TESTED, "There is only one end use, which takes the whole bill.", link
        )
    share = totals[context.dataset.fuel.unknown_index] / totals.sum()
    finding = f"The residual end use is {share:z.0%} of the energy."
    if share < MIN_RESIDUAL_SHARE:
        finding = f"The named end uses are {1 - share:.0%} of the energy, so the residual is negative."
        alternative = "" if context.fit.model.has_measurement_error else ", or use Model IV"
        return CheckResult(
            CheckStatus.WARNING, finding, link, f"Reconcile by ratio or minimum variance{alternative}."
        )
    if share <= WARNING_RESIDUAL_SHARE:
        return CheckResult(CheckStatus.PASSED, finding, link)
    if is_residual_base_load(context):
        finding = f"The base load, which is all use but heating and cooling, is {share:.0%} of the energy."
        return CheckResult(CheckStatus.PASSED, finding, link)
    advice = "Add the end uses that are missing, and check the estimates of the largest."
    return CheckResult(
        CheckStatus.FAILED if share > FAILING_RESIDUAL_SHARE else CheckStatus.WARNING,
        f"{finding} The named end uses are probably too low, or a large one is missing.",
        link,
        f"{advice} {_suggest_data(context)}".strip(),
    )


def is_residual_base_load(context: TableContext) -> bool:
    """Return whether every named end use is weather-driven, so that the residual end use is the base load."""
    shapes = list(get_shapes(context.dataset, context.priors))
    del shapes[context.dataset.fuel.unknown_index]
    return bool(shapes) and WEATHER_DRIVEN_SHAPES.issuperset(shapes)


def _suggest_data(context: TableContext) -> str:
    """Return advice on the next missing requirement for a seasonal fit, if there is one."""
    if context.dataset.bills is None:
        return "Monthly bills help."
    if context.dataset.weather is None:
        return "With weather, Model V can separate heating and cooling from the base load."
    if ModelV.name not in context.fits and not ModelV.get_unmet_requirement(context.dataset):
        return "Fit Model V, which separates heating and cooling from the base load."
    return ""
