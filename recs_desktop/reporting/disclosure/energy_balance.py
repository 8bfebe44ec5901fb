"""The cells of the energy balance that must be suppressed."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, iter_chunks
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.reporting.disclosure.suppression import ALL_HOMES_LEVEL, is_small_count
from recs_desktop.reporting.disclosure.suppression_plan import SuppressionPlan, build_suppression_plans
from recs_desktop.reporting.results.energy_balance.estimates import (
    ALL_FUELS_LABEL,
    COLUMN_KEYS,
    TOTAL_KEY,
    BalanceFuel,
    list_balance_fuels,
)
from recs_desktop.run import Run


def _find_calibrated_cells(row: BalanceFuel, plan: SuppressionPlan) -> set[str]:
    """Return the keys of the sums that cannot be derived from those that the fuel's other tables release."""
    levels = np.array([ALL_HOMES_LEVEL])
    return {
        key
        for key, end_uses in row.groups.items()
        if end_uses
        and plan.is_suppressed("energy", frozenset(end_uses), levels, plan.context.primary_model)[0]
    }


def _find_unbilled_cells(row: BalanceFuel, is_counted: BoolArray) -> set[str]:
    """Return the keys of the sums over one or two homes. With any of them, the fuel's total goes too."""
    values = row.allocation.sum_groups(list(row.groups.values())).home_values
    chunks = iter_chunks(len(values), len(COLUMN_KEYS))
    home_counts = np.sum([(values[chunk][is_counted[chunk]] != 0).sum(axis=0) for chunk in chunks], axis=0)
    keys = {key for key, is_small in zip(row.groups, is_small_count(home_counts), strict=True) if is_small}
    return keys | {TOTAL_KEY} if keys else keys


@memoize_on_instance
def find_suppressed_balance_cells(run: Run) -> set[tuple[str, str]]:
    """Return the fuel and the column key of each suppressed cell. A sum over fuels follows its terms."""
    plans = build_suppression_plans(run)
    is_counted = next(iter(plans.values())).contributors.weights > 0
    cells = set()
    for row in list_balance_fuels(run):
        name = row.fuel.name
        keys = (
            _find_calibrated_cells(row, plans[name])
            if name in plans
            else _find_unbilled_cells(row, is_counted)
        )
        if TOTAL_KEY in keys and name in run.specification.reporting.balance.control_totals:
            # The control total is public, so the scaled categories would give the survey's total.
            keys = {key for key, end_uses in row.groups.items() if end_uses}
        cells |= {(fuel, key) for key in keys for fuel in (name, ALL_FUELS_LABEL)}
    return cells


def compute_balance_mask(run: Run, data: pd.DataFrame, column_key: str) -> BoolArray:
    """Return the (rows,) mask of `column_key` in a table of the balance.

    A row's category is in its `end_use` column, or else is the column's key, or else is the total.
    """
    if not run.calibrations:
        # Without household data the contributors to a category cannot be counted, so no cell is released.
        return np.ones(len(data), dtype=bool)
    cells = find_suppressed_balance_cells(run)
    category = column_key if column_key in COLUMN_KEYS else TOTAL_KEY
    categories = data["end_use"] if "end_use" in data else [category] * len(data)
    return np.array([cell in cells for cell in zip(data["fuel"], categories, strict=True)], dtype=bool)
