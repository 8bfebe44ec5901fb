"""Cell suppression for the weighted totals of a file's own columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.io.codes import read_decoded_amounts
from recs_desktop.io.levels import build_levels, compute_max_level_count
from recs_desktop.reporting.disclosure.cell_mask import list_value_columns
from recs_desktop.reporting.disclosure.release import WITHHELD_NOTE, suppress_cells
from recs_desktop.reporting.disclosure.suppression import (
    HomeClasses,
    compute_suppression_costs,
    is_small_count,
    suppress_set_sums,
    suppress_sums,
)
from recs_desktop.reporting.disclosure.suppression_plan import build_home_classes
from recs_desktop.reporting.disclosure.weights import are_weights_identifying
from recs_desktop.reporting.results.column_totals import build_column_totals
from recs_desktop.schema.design import SurveyDesign
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.tables.table import Table

_HOW_TO_DISCLOSE = "To have them, add --disclose-small-groups."
_PARTS_TOLERANCE = 0.005
"""The relative error within which rounded parts are taken to add up to their total."""


def build_released_totals(
    raw_table: RawTable,
    design: SurveyDesign,
    columns: Sequence[str],
    by: Sequence[tuple[str, ...]] = (),
    per: str = "",
) -> Table:
    """Return the table of `build_column_totals` with disclosure control applied."""
    table = build_column_totals(raw_table, design, columns, by, per)
    breakdowns = [build_levels(raw_table, columns) for columns in by]
    classes = build_home_classes(len(design.weights), breakdowns)
    values = np.column_stack(
        [read_decoded_amounts(raw_table, raw_table.find_column(column)) for column in columns]
    )
    values[design.weights <= 0] = np.nan
    if per:
        denominators = read_decoded_amounts(raw_table, raw_table.find_column(per))[:, None]
        values = np.where(np.isnan(denominators), np.nan, values)
    suppressed = _compute_suppression_mask(classes, values, design.weights)
    if per:
        suppressed |= _compute_suppression_mask(
            classes, np.where(np.isnan(values), np.nan, denominators), design.weights
        )
    # The table runs through the levels for each column in turn.
    rows = suppressed.T.ravel()
    if not rows.any():
        return table
    table = suppress_cells(table, dict.fromkeys(list_value_columns(table), rows))
    # Where most levels are single homes, a level's name is itself an ID or a home's value.
    home_counts = classes.sum_by_level(classes.count_homes(np.ones((len(values), 1), bool)))[:, 0]
    is_identifying = [
        False,
        *(len(levels.codes) > compute_max_level_count(len(values)) for levels in breakdowns),
    ]
    keep_mask = ~(is_small_count(home_counts) & np.repeat(is_identifying, np.diff(classes.level_offsets)))
    note = f"{WITHHELD_NOTE} {_HOW_TO_DISCLOSE}"
    return replace(table, data=table.data[np.tile(keep_mask, len(columns))], suppression_note=note)


def _compute_suppression_mask(classes: HomeClasses, values: FloatArray, weights: FloatArray) -> BoolArray:
    """Return a (levels, columns) mask. `values` is (homes, columns), and NaN where a home is excluded."""
    is_present = ~np.isnan(values)
    amounts = np.nan_to_num(values)
    # The total of a column of yes and no is a count, which discloses only the homes' weights.
    is_count = np.isin(amounts, (0, 1)).all(axis=0) & (not are_weights_identifying(weights))
    contributors = np.where(is_count, is_present, amounts != 0)
    suppressed = np.zeros((classes.level_count, values.shape[1]), bool)
    for total_index, parts in _iter_additive_columns(amounts):
        aggregates = np.vstack([np.eye(len(parts), dtype=bool), np.ones(len(parts), bool)])
        costs = compute_suppression_costs(classes, contributors[:, parts], aggregates)
        column_indices = [*parts, total_index]
        suppressed[:, column_indices] = suppress_sums(
            classes, contributors[:, parts], aggregates, costs, suppressed[:, column_indices]
        )
    for column in range(values.shape[1]):
        suppressed[:, column] = suppress_set_sums(classes, contributors[:, column], suppressed[:, column])
    for first, second in combinations(np.flatnonzero(~is_count), 2):
        # Such as a column before and after an edit, or a total and its largest part.
        differs = amounts[:, first] != amounts[:, second]
        if differs.sum() < (contributors[:, first] | contributors[:, second]).sum():
            suppressed[:, second] = suppress_set_sums(classes, differs, suppressed[:, second])
    return suppressed


def _iter_additive_columns(amounts: FloatArray) -> Iterator[tuple[int, list[int]]]:
    """Yield the index of each column that is a sum of others, with the indices of those others."""
    gram = amounts.T @ amounts
    for total_index in range(amounts.shape[1]) if amounts.shape[1] > 2 else ():
        others = np.delete(np.arange(amounts.shape[1]), total_index)
        coefficients = np.linalg.lstsq(gram[np.ix_(others, others)], gram[others, total_index])[0]
        parts = others[np.rint(coefficients) == 1].tolist()
        residual_norm = np.linalg.norm(amounts[:, total_index] - amounts[:, parts].sum(axis=1))
        if len(parts) > 1 and residual_norm <= _PARTS_TOLERANCE * np.sqrt(gram[total_index, total_index]):
            yield total_index, parts
