"""Left joins of other files to the main table, on the home ID."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.schema.generic_schema import load_generic_schema
from recs_desktop.schema.issues import MAX_LISTED_ROWS, ValidationIssue, raise_if_invalid
from recs_desktop.schema.raw_table import JoinSummary, RawTable, format_code


def find_id_issues(raw_table: RawTable, column: str, ids: pd.Series | None = None) -> list[ValidationIssue]:
    """Return issues for blank and duplicate IDs. `ids` replaces the values of `column` if it is given."""
    ids = raw_table.get_column(column) if ids is None else ids
    is_blank = ids.isna().to_numpy()
    issues = raw_table.build_issues(is_blank, column, "the ID is blank.")
    is_duplicate = ids.duplicated().to_numpy() & ~is_blank
    for issue, position in zip(
        raw_table.build_issues(is_duplicate, column, "duplicate ID {}"),
        np.flatnonzero(is_duplicate),
        strict=False,
    ):
        first_row = ids.index[(ids == ids.iloc[position]).to_numpy().argmax()]
        issues.append(replace(issue, cause=f"{issue.cause}, which row {first_row} has too."))
    return issues


def normalize_id_columns(left_ids: pd.Series, right_ids: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Make two ID columns comparable. If only one is numeric, 007 in the other matches 7."""
    if (left_ids.dtype == "str") == (right_ids.dtype == "str"):
        return left_ids, right_ids

    def strip_leading_zeros(ids: pd.Series) -> pd.Series:
        return (
            ids.map(format_code, na_action="ignore")
            .astype("str")
            .str.replace(r"^0+(\d+)$", r"\1", regex=True)
        )

    return strip_leading_zeros(left_ids), strip_leading_zeros(right_ids)


def join_tables(left: RawTable, id_column: str, right: RawTable, right_id_column: str = "") -> RawTable:
    """Add the columns of `right` to every row of `left`, with blanks where `right` lacks the ID.

    A column that is in both tables is added under a new name if its values differ.
    """
    id_column = id_column or left.find_column(right_id_column) or left.find_column(load_generic_schema().id)
    if not id_column:
        raise UserError(f"Choose the ID column of {left.name} before joining {right.name} to it.")
    right_id_column = right_id_column or id_column
    left_ids, right_ids = normalize_id_columns(left.get_column(id_column), right.get_column(right_id_column))
    raise_if_invalid(
        find_id_issues(left, id_column, left_ids) + find_id_issues(right, right_id_column, right_ids)
    )
    positions = pd.Index(right_ids).get_indexer(left_ids)
    is_matched = positions >= 0
    if not is_matched.any():
        raise UserError(f"No {right_id_column} in {right.name} matches a home's {id_column} in {left.name}.")
    # No row is numbered 0, so reindexing by 0 gives a row of blanks.
    right_rows = np.where(is_matched, right.frame.index.to_numpy()[positions], 0)
    added = right.frame.drop(columns=right.find_column(right_id_column))
    added = added.reindex(right_rows).set_axis(left.frame.index)

    new_names = {}
    messages = [f"{right.name}: {message}" for message in right.history.remarks]
    for name in added.columns:
        if not left.find_column(name):
            new_names[name] = name
        elif not (left.frame[left.find_column(name)].eq(added[name]) | added[name].isna()).all():
            new_names[name] = f"{name} ({right.name})"
            messages.append(f"{name} differs between the files. That of {right.name} is “{new_names[name]}”.")
    unused_rows = right.frame.index.difference(right_rows)
    summary = JoinSummary(
        right.name,
        tuple(new_names.values()),
        matched=int(is_matched.sum()),
        unmatched=int((~is_matched).sum()),
        unused=len(unused_rows),
        unmatched_rows=tuple(left.frame.index[~is_matched][:MAX_LISTED_ROWS].tolist()),
        unused_rows=tuple(unused_rows[:MAX_LISTED_ROWS].tolist()),
    )
    if left.find_column(summary.row_column):
        sheet_name = "".join(right.history.sheets[:1])
        if not sheet_name or right.name.endswith(f"[{sheet_name}]"):
            raise UserError(f"A file named {right.name} is joined twice.")
        right = dataclasses.replace(right, name=f"{right.name} [{sheet_name}]")
        return join_tables(left, id_column, right, right_id_column)

    def rename_columns(names: Iterable[str]) -> list[str]:
        return [new_names[name] for name in names if name in new_names]

    def rename_keys[T](by_column: Mapping[str, T]) -> dict[str, T]:
        return {new_names[name]: value for name, value in by_column.items() if name in new_names}

    added = added[list(new_names)].rename(columns=new_names)
    row_column = pd.Series(
        np.where(is_matched, right_rows, np.nan), left.frame.index, name=summary.row_column
    )
    history = left.history
    return dataclasses.replace(
        left,
        frame=pd.concat([left.frame, added, row_column], axis=1),
        column_labels={**rename_keys(right.column_labels), **left.column_labels},
        value_labels={**rename_keys(right.value_labels), **left.value_labels},
        history=replace(
            history,
            # Numbers that are still text must not be parsed with the other file's decimal mark.
            decimal=history.decimal if history.decimal == right.history.decimal else "",
            remarks=(*history.remarks, *messages),
            repeated=(*history.repeated, *rename_columns(right.history.repeated)),
            single_precision=(*history.single_precision, *rename_columns(right.history.single_precision)),
            joins=(*history.joins, summary),
        ),
    )
