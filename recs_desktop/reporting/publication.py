"""The estimates of the publication tables, with a flag in place of each unreliable or confidential value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from recs_desktop.estimation.allocation import build_fixed_allocation
from recs_desktop.estimation.domains import Measure, estimate_by_level
from recs_desktop.estimation.home_selection import split_homes_by_level
from recs_desktop.io.levels import build_levels
from recs_desktop.reporting.disclosure.release import WITHHELD_FLAG, compute_suppressed_cells
from recs_desktop.reporting.results.appliances import APPLIANCE_SCOPE, compute_appliance_estimates
from recs_desktop.reporting.results.breakdowns import (
    MEASURE_QUANTITIES,
    compute_breakdown,
    format_breakdown_name,
)
from recs_desktop.reporting.results.methods import (
    build_total_aggregate,
    list_aggregates,
    list_single_end_uses,
)
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.disclosure_scope import LevelSums, ScopePart
from recs_desktop.tables.table import Column, Table

ESTIMATE_KEYS = ("estimate", "rse")
APPLIANCE_KEYS = ("owners", "saturation", "saturation_se", "per_owner", "per_owner_se")

Breakdown = tuple[str, ...]
"""The columns that define the levels. The empty breakdown has one level, all homes."""


@dataclass(frozen=True)
class FlaggedEstimates:
    frame: pd.DataFrame
    """The row labels and the unflagged estimates. Its values must not be published."""
    cells: pd.DataFrame
    """The publishable columns of `frame`, in which each cell is a number or a flag."""


class PublicationEstimates:
    """Computes the publication estimates of one fuel under its primary model.

    `aggregates` lists the end uses and their groups, with the total first. `breakdowns` starts with the
    empty breakdown.
    """

    def __init__(self, context: TableContext) -> None:
        self._context = context
        total = build_total_aggregate(context.dataset)
        self.aggregates = sorted(list_aggregates(context.dataset), key=lambda aggregate: aggregate != total)
        breakdowns = context.run.specification.reporting.breakdowns
        self.breakdowns: list[Breakdown] = list(dict.fromkeys([(), *breakdowns]))
        self._totals = {by: self._compute_breakdown(by, "total") for by in self.breakdowns}

    def estimate_households(self, by: Breakdown) -> FlaggedEstimates:
        """Estimate the number of households and its RSE, with a row for each level of `by`."""
        dataset = self._context.dataset
        allocation = build_fixed_allocation(dataset, np.ones((len(dataset.annual_bills), 1)), by)
        counts = estimate_by_level(
            allocation, None, dataset.design, split_homes_by_level(dataset, by), "total"
        )
        frame = counts[list(ESTIMATE_KEYS)].assign(
            by=format_breakdown_name(by), level=build_levels(dataset.raw_table, by).codes, flag=""
        )
        return self._apply_flags(frame, ESTIMATE_KEYS, (LevelSums(("homes",)),))

    def estimate_measure(self, by: Breakdown, measure: str) -> FlaggedEstimates:
        """Estimate `measure` and its RSE, with a row for each level of `by` and each aggregate."""
        frame = self._totals[by] if measure == "total" else self._compute_breakdown(by, measure)
        scope = (LevelSums(MEASURE_QUANTITIES[measure]),)
        return self._apply_flags(self._copy_total_flags(frame, by), ESTIMATE_KEYS, scope)

    def estimate_appliances(self, by: Breakdown) -> FlaggedEstimates:
        """Estimate `APPLIANCE_KEYS`, with a row for each level of `by` and each end use."""
        context = self._context
        end_uses = list_single_end_uses(context.dataset)
        frame = compute_appliance_estimates(context, by, context.primary_model, end_uses)
        return self._apply_flags(self._copy_total_flags(frame, by), APPLIANCE_KEYS, APPLIANCE_SCOPE)

    def _compute_breakdown(self, by: Breakdown, measure: str) -> pd.DataFrame:
        context = self._context
        return compute_breakdown(context, by, context.primary_model, cast(Measure, measure), self.aggregates)

    def _copy_total_flags(self, frame: pd.DataFrame, by: Breakdown) -> pd.DataFrame:
        """Flag each row whose total is flagged, since an average or a share would disclose that total."""
        totals = self._totals[by]
        total_flags = totals.loc[totals["end_use"].isin(frame["end_use"]), "flag"].to_numpy()
        return frame.assign(flag=frame["flag"].where(frame["flag"] != "", total_flags))

    def _apply_flags(
        self, frame: pd.DataFrame, keys: Sequence[str], scope: tuple[ScopePart, ...]
    ) -> FlaggedEstimates:
        table = Table("", frame, tuple(Column(key, key, 0) for key in keys))
        is_suppressed = compute_suppressed_cells(table, self._context, scope)
        cells = frame[list(keys)].astype(object).mask(is_suppressed, WITHHELD_FLAG)
        return FlaggedEstimates(frame, cells.mask(frame["flag"] != "", frame["flag"], axis=0))
