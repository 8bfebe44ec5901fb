"""Helpers that the seasonal tables share."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.estimation.allocation import build_membership_matrix
from recs_desktop.estimation.seasonal.load_profiles import find_load_profiles
from recs_desktop.estimation.seasonal.periods import PeriodTotals
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.models.seasonal.reads.aggregation import find_interval_reads
from recs_desktop.reporting.results.methods import (
    METHOD_COLUMN,
    EndUseAggregate,
    build_aggregate_frame,
    get_reconciliation_rule,
)
from recs_desktop.reporting.results.table_spec import TableContext

HIDDEN_METHOD_COLUMN = replace(METHOD_COLUMN, shown=False)
READ_DRAW_BUDGET = 10_000_000
"""The limit on reads × draws."""
MIN_READ_DRAWS = 8


def select_fit(context: TableContext, is_eligible: Callable[[Fit], bool]) -> Fit | None:
    """Return the fit of the primary model if it is eligible, or else the highest-ranked that is."""
    return max(
        filter(is_eligible, context.fits.values()),
        key=lambda fit: (fit.model.name == context.primary_model, fit.model.primary_rank),
        default=None,
    )


def _is_seasonal(fit: Fit) -> bool:
    return isinstance(fit.model, ModelV)


def has_seasonal_fit(context: TableContext) -> bool:
    return any(map(_is_seasonal, context.fits.values()))


def get_seasonal_fit(context: TableContext) -> Fit:
    """Return the fit to the homes' dated bills: Model V, or a model that extends it."""
    fit = select_fit(context, _is_seasonal)
    assert fit is not None
    return fit


def thin_draws_for_bills(fit: Fit, max_draw_count: int) -> ParameterDraws:
    """Return at most `max_draw_count` draws, and fewer for many interval reads, whose means vary little."""
    bills = fit.model.dataset.bills
    assert bills is not None
    if not find_interval_reads(bills).any():
        return fit.thin_draws(max_draw_count)
    return fit.thin_draws(min(max(READ_DRAW_BUDGET // len(bills), MIN_READ_DRAWS), max_draw_count))


def find_profiled_fit(context: TableContext) -> Fit | None:
    return select_fit(context, lambda fit: find_load_profiles(fit) is not None)


def get_profiled_fit(context: TableContext) -> Fit:
    fit = find_profiled_fit(context)
    assert fit is not None
    return fit


def compute_period_estimates(
    context: TableContext, compute_totals: Callable[..., PeriodTotals], aggregates: list[EndUseAggregate]
) -> pd.DataFrame:
    """Return a row for each aggregate and period, with the period varying fastest."""
    fit = get_profiled_fit(context)
    rule = get_reconciliation_rule(context, fit.model.name)
    totals = compute_totals(fit, rule, progress=context.progress)
    _, end_use_count, period_count = totals.draws.shape
    membership = build_membership_matrix([aggregate.end_uses for aggregate in aggregates], end_use_count)
    can_be_negative = None if rule == "residual" else False
    estimates = totals.summarize_aggregates(
        membership, context.dataset.design, can_be_negative, context.progress
    )
    rows = np.arange(len(aggregates)).repeat(period_count)
    return build_aggregate_frame(fit.model.name, aggregates).iloc[rows].assign(**estimates)
