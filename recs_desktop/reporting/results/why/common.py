"""Helpers that the tables of Model VI share."""

from collections.abc import Sequence

from recs_desktop.estimation.assumption_posterior import AssumptionPosterior, compute_assumption_posterior
from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.quantities import format_text, parse_label


def has_model_vi(context: TableContext) -> bool:
    return ModelVI.name in context.fits


def get_assumption_posterior(context: TableContext) -> AssumptionPosterior:
    return compute_assumption_posterior(context.run.get_fits(ModelVI.name))


def format_label(context: TableContext, template: str) -> str:
    return format_text(parse_label(template), context.unit_system)


def list_family_labels(context: TableContext, families: Sequence[int]) -> list[str]:
    space = get_assumption_posterior(context).space
    return [format_label(context, space.get_factor_label(family)) for family in families]


def format_group_label(context: TableContext, families: Sequence[int]) -> str:
    """Name a group of `AssumptionPosterior.groups` after its first family."""
    (label,) = list_family_labels(context, families[:1])
    return f"{label}, and {len(families) - 1} like it" if len(families) > 1 else label
