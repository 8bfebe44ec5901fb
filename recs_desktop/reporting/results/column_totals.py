"""Weighted totals of any columns of a file, with no model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, split_by_group
from recs_desktop.estimation.intervals import BOUND_PROBABILITIES, summarize_draws
from recs_desktop.io.codes import read_decoded_amounts
from recs_desktop.io.levels import build_levels
from recs_desktop.io.public.codes import validate_summable_column
from recs_desktop.reporting.results.breakdowns import format_breakdown_name
from recs_desktop.schema.design import UNDEFINED_STANDARD_ERROR_NOTE, SurveyDesign
from recs_desktop.schema.numeric_columns import read_valid_numbers
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.tables.table import Column, Table, create_table


def _read_amounts(raw_table: RawTable, name: str) -> tuple[FloatArray, list[str]]:
    """Return the column, with NaN for blanks and missing-value codes, and notes on how it was read."""
    values = read_valid_numbers(raw_table, name)
    notes = []
    validate_summable_column(raw_table, name, values)
    amounts = read_decoded_amounts(raw_table, name)
    is_blank = np.isnan(values)
    is_coded = np.isnan(amounts) & ~is_blank

    def format_row_count(mask: BoolArray) -> str:
        return f"in {mask.sum():,} of the {len(values):,} rows"

    if is_blank.any():
        notes.append(f"{name} is blank {format_row_count(is_blank)}, which are left out.")
    if is_coded.any():
        codes = ", ".join(map(format_code, np.unique(values[is_coded])))
        notes.append(
            f"{name} has a code ({codes}) for its amount {format_row_count(is_coded)}, which are left out."
        )
    elif (is_negative := values < 0).any():
        notes.append(
            f"{name} is negative {format_row_count(is_negative)}, which are counted. If those are codes, "
            "list them among the missing-value codes of a specification."
        )
    return amounts, notes


def build_column_totals(
    raw_table: RawTable,
    design: SurveyDesign,
    columns: Sequence[str],
    by: Sequence[tuple[str, ...]] = (),
    per: str = "",
) -> Table:
    """Return the weighted total of each of `columns`, for all homes and each level of the breakdowns `by`.

    If `per` names a column, each total is divided by that column's total, over the rows that have both.
    """
    raw_table.require_columns([*columns, per] if per else columns)
    names = [raw_table.find_column(column) for column in columns]
    per = raw_table.find_column(per)
    amounts_and_notes = {name: _read_amounts(raw_table, name) for name in filter(None, [*names, per])}
    values = np.column_stack([amounts_and_notes[name][0] for name in names])
    denominators = amounts_and_notes[per][0][:, None] if per else np.ones((len(values), 1))
    is_blank = np.isnan(values) | np.isnan(denominators)
    values = np.where(is_blank, 0.0, values)
    denominators = np.where(is_blank, 0.0, denominators)
    has_negatives = np.minimum(values, denominators).min(axis=0) < 0
    all_homes = np.arange(len(values))
    frames = []
    for breakdown in ((), *by):
        levels = build_levels(raw_table, breakdown)
        for code, home_indices in zip(
            levels.codes, split_by_group(all_homes, levels.index, len(levels.codes)), strict=True
        ):
            total = np.where(
                is_blank[home_indices].all(axis=0),
                np.nan,
                design.compute_total(values[home_indices], home_indices),
            )
            if per:
                variance = design.compute_ratio_variance(
                    values[home_indices], denominators[home_indices], home_indices
                )
                divisor = design.compute_total(denominators[home_indices], home_indices)
                total /= np.where(divisor == 0, np.nan, divisor)
            else:
                variance = design.compute_total_variance(values[home_indices], home_indices)
            variance = np.where(np.isnan(total), np.nan, variance)
            estimates = summarize_draws(
                total[None], variance, "both", has_negatives, design.count_degrees_of_freedom(home_indices)
            )
            identifiers = {"column": names, "level": code, "by": format_breakdown_name(breakdown)}
            frames.append(pd.DataFrame({**identifiers, "total": total, **estimates}))
    data = pd.concat(frames).sort_index(kind="stable")
    return create_table(
        "Weighted totals",
        data,
        (
            Column("column", ""),
            Column("level", ""),
            *(Column(key, "", 0) for key in ("total", "se", *BOUND_PROBABILITIES)),
            # Two breakdowns can have the same codes.
            *([Column("by", "")] if len(by) > 1 else []),
        ),
        f"Sampling error: {design.description}.",
        *(note for _, notes in amounts_and_notes.values() for note in notes),
        "A total is blank where no row has a value, or its divisor is 0." if data["total"].hasnans else "",
        UNDEFINED_STANDARD_ERROR_NOTE if (data["se"].isna() & data["total"].notna()).any() else "",
    )
