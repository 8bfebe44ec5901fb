"""The checklist: one table with the status of every step of the model checks."""

from collections.abc import Callable, Mapping

import pandas as pd

from recs_desktop.reporting.checks import (
    data_steps,
    emulator_step,
    fit_steps,
    precision_steps,
    prior_steps,
    sales_step,
)
from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.checks.common import CheckGroup, format_sample_note
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.disclosure_scope import END_USE_SUMS
from recs_desktop.tables.quality_rating import get_check_label
from recs_desktop.tables.quotation import Quotation
from recs_desktop.tables.table import Column, Table, create_table

Steps = Mapping[str, Callable[[TableContext], CheckResult | None]]
"""Functions by the key of their step. A step that does not apply returns None, and has no row."""

STEPS: Steps = {
    "Remarks on the data": data_steps.check_data_warnings,
    "Prior predictive": prior_steps.check_prior_predictive,
    "Identifiability": prior_steps.check_identifiability,
    "Convergence": fit_steps.check_convergence,
    "Interval coverage": fit_steps.check_coverage,
    "Replicated surveys": fit_steps.check_replicated_surveys,
    "Fit by cell": fit_steps.check_cell_fit,
    "Shape of residuals": fit_steps.check_residual_shape,
    "Trends in residuals": fit_steps.check_residual_trend,
    "Outliers": fit_steps.check_outliers,
    "Priors against data": prior_steps.check_prior_conflict,
    "Monthly sales": sales_step.check_sales,
    "Size of the unknown": data_steps.check_residual_end_use,
    "Reliance on priors": prior_steps.check_prior_reliance,
    "Measurement error": precision_steps.check_measurement_error,
    "Precision": precision_steps.check_precision,
    "Model comparison": fit_steps.check_model_comparison,
}


def build_steps_table(title: str, steps: Steps, context: TableContext, *notes: str) -> Table:
    """Run `steps`, and return a table with one row for each."""
    rows: list[dict[str, str]] = []
    quotations: list[Quotation] = []
    for step, run_check in steps.items():
        context.progress.report(get_check_label(step), len(rows) / len(steps))
        if (result := run_check(context)) is None:
            continue
        rows.append({**vars(result), "step": step, "status": str(result.status)})
        quotations += result.quotations
        if result.quoted_labels:
            quotations.append(Quotation(result.finding, result.quoted_labels))
    steps_by_status = {
        status: [row["step"] for row in rows if row["status"] == status] for status in CheckStatus
    }
    status_sentences = [
        f"{get_check_label(status)}: {', '.join(map(get_check_label, steps_by_status[status]))}."
        for status in (CheckStatus.FAILED, CheckStatus.WARNING, CheckStatus.NOT_TESTED)
        if steps_by_status[status]
    ]
    return create_table(
        f"{title}, {context.fit.model.title}",
        pd.DataFrame(rows),
        (
            Column("step", "Step"),
            Column("status", "Status"),
            Column("finding", "Finding"),
            Column("advice", "What to try"),
            Column("link", "Result", shown=False, role="link"),
        ),
        " ".join(
            [f"{len(steps_by_status[CheckStatus.PASSED])} of {len(rows)} steps passed.", *status_sentences]
        ),
        *notes,
        quotations=quotations,
    )


def build_checklist_table(context: TableContext) -> Table:
    steps = dict(STEPS)
    if context.fit.model.learns_assumptions:
        steps["Emulator"] = emulator_step.check_emulator
    return build_steps_table(
        "Checklist", steps, context, *context.fit.model.notes, format_sample_note(context.dataset)
    )


CHECKLIST = CheckGroup("").create_spec(
    "checklist", "Checklist", build_checklist_table, disclosure_scope=END_USE_SUMS
)
TABLE_SPECS = (CHECKLIST,)
