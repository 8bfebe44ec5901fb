"""The result of one checklist step."""

from dataclasses import dataclass
from enum import StrEnum

from recs_desktop.models.registry import MODELS
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.quotation import Quotation


class CheckStatus(StrEnum):
    """Saved tables store these values and the quality rating reads them, so a change needs a migration."""

    PASSED = "Passed"
    WARNING = "Needs a look"
    FAILED = "Failed"
    NOT_TESTED = "Not tested"


@dataclass(frozen=True)
class CheckResult:
    """`status`, `finding`, `link` and `advice` are also the column keys of the checklist table."""

    status: CheckStatus
    finding: str
    link: str
    """The key of the table that shows the evidence."""
    advice: str = "Nothing to do."
    quoted_labels: tuple[str, ...] = ()
    """The labels of the end uses whose values `finding` quotes."""
    quotations: tuple[Quotation, ...] = ()
    """In place of `quoted_labels`, where only some sentences of `finding` quote values."""


def suggest_primary_model(context: TableContext, fallback_advice: str) -> str:
    """Advise the highest-ranked applicable model, or return `fallback_advice` if that is the checked one."""
    applicable_models = (
        model for model in MODELS.values() if not model.get_unmet_requirement(context.dataset)
    )
    primary_model = max(applicable_models, key=lambda model: model.primary_rank)
    if primary_model.name == context.fit.model.name:
        return fallback_advice
    if primary_model.name in context.fits:
        return f"See whether Model {primary_model.name} does better on this step."
    return f"Fit Model {primary_model.name} too, and see whether it does better."
