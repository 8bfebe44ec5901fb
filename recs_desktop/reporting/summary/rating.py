"""The quality rating of a fit, computed from some steps of the checklist.

Those steps are fast and are evaluated for every run, so the rating does not depend on which tables were
viewed.
"""

from dataclasses import replace

from recs_desktop.reporting.checks.check_result import CheckResult, CheckStatus
from recs_desktop.reporting.checks.checklist import CHECKLIST, STEPS, build_steps_table
from recs_desktop.reporting.checks.fit_steps import build_convergence_result
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableSpec
from recs_desktop.tables.disclosure_scope import END_USE_SUMS
from recs_desktop.tables.quality_rating import RATING_LEVELS, QualityRating, RatingLevel, RatingReason
from recs_desktop.tables.table import Table

RATING_STEPS = (
    "Convergence",
    "Priors against data",
    "Prior predictive",
    "Monthly sales",
    "Size of the unknown",
    "Remarks on the data",
    "Measurement error",
    "Precision",
)
"""Saved tables store these keys and `compute_rating` reads them back, so a change needs a migration."""


def _check_recorded_convergence(context: TableContext) -> CheckResult:
    """Use the run's record, because a copy for sharing has no draws to compute R-hat from."""
    record = context.run.provenance.fuels[context.fuel].models[context.selections[MODEL.key]]
    return build_convergence_result(record.converged, record.verdict)


def _build_rating_table(context: TableContext) -> Table:
    steps = {step: STEPS[step] for step in RATING_STEPS} | {"Convergence": _check_recorded_convergence}
    note = "The worst of these steps decides the quality rating."
    return build_steps_table("Checks behind the quality rating", steps, context, note)


RATING_TABLE = TableSpec(
    "trust", "Quality rating", Section.SUMMARY, _build_rating_table, (MODEL,), disclosure_scope=END_USE_SUMS
)
TABLE_SPECS = (RATING_TABLE,)


def _get_level(status: str) -> RatingLevel:
    if status == CheckStatus.FAILED:
        return "unsound"
    return "caution" if status == CheckStatus.WARNING else "sound"


def _select_single_model(context: TableContext) -> TableContext:
    return replace(
        context, selections={MODEL.key: context.selections.get(MODEL.key) or context.primary_model}
    )


def is_rating_cached(context: TableContext) -> bool:
    """Whether `compute_rating` would return without evaluating any check."""
    return (
        not context.run.calibrations
        or RATING_TABLE.get_table_key(_select_single_model(context)) in context.run.tables
    )


def _list_unrated_reasons(context: TableContext) -> list[RatingReason]:
    """Return the reasons for a copy for sharing that was saved before ratings existed."""
    check_result = _check_recorded_convergence(context)
    text = "This copy was saved without a quality rating, and lacks the household data to compute one."
    return [
        RatingReason(
            _get_level(check_result.status), "Convergence", check_result.finding, check_result.advice
        ),
        RatingReason("caution", "Not assessed", text, "Open the full project, or ask for a new copy of it."),
    ]


def compute_rating(context: TableContext) -> QualityRating:
    """Return the rating of the selected model, or of the primary model. The worst step decides it."""
    context = _select_single_model(replace(context, progress=context.progress.to_silent()))
    if context.run.calibrations:
        RATING_TABLE.get_table(context)
    table = context.run.tables.get(RATING_TABLE.get_table_key(context))
    reason_by_step = {}
    if table is None:
        # A copy for sharing in format 1 has these steps only if it was saved with its checklist.
        table = context.run.tables.get(CHECKLIST.get_table_key(context))
        reason_by_step = {reason.step: reason for reason in _list_unrated_reasons(context)}
    for row in table.data.itertuples() if table else ():
        if row.step in RATING_STEPS:
            reason_by_step[row.step] = RatingReason(
                _get_level(row.status), row.step, row.finding, row.advice, row.link
            )
    reasons = [reason for reason in reason_by_step.values() if reason.level != "sound"]
    reasons.sort(key=lambda reason: (-RATING_LEVELS.index(reason.level), reason.step != "Convergence"))
    return QualityRating(reasons[0].level if reasons else "sound", tuple(reasons))
