"""Separating the data rows of a hand-edited sheet from footnotes, totals, subtotals and repeated headers.

Throughout, `rows` are the indices of the rows that are still considered data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.numerals import match_pattern, parse_numbers
from recs_desktop.io.readers.sheet import FOOTNOTE_PATTERN, ColumnValues, Sheet, is_blank, is_number
from recs_desktop.schema.issues import MAX_LISTED_ROWS

SUMMARY_WORD_PATTERN = (
    "(?:grand |sub-? ?)?(?:totals?|sum|average|mean|count)|gesamt(?:ergebnis)?|(?:zwischen)?summe|ergebnis"
)
SUMMARY_LABEL_PATTERN = rf"(?i)^(?:{SUMMARY_WORD_PATTERN})\b|\b(?:{SUMMARY_WORD_PATTERN}):?$"
UNAMBIGUOUS_SUMMARY_PATTERN = r"\b(?:grand |sub-? ?)totals?\b"
MAX_SUMMED_COLUMNS = 40
MAX_NOTE_ROWS = 200


def find_data_rows(sheet: Sheet) -> BoolArray:
    """Return a mask of the data rows. Other rows, unless empty, are reported in `sheet.messages`."""
    filled_counts = np.zeros(len(sheet.row_numbers), dtype=np.intp)
    for column in sheet.columns:
        filled_counts += ~is_blank(column)
    keep_mask = filled_counts > 0
    if sheet.is_typed or keep_mask.sum() < 2:
        return keep_mask
    for description, find_rows in (
        ("the column names again", _find_repeated_headers),
        ("a note", lambda sheet, rows: _find_footnotes(sheet, rows, filled_counts)),
        ("totals", _find_labeled_summaries),
        ("totals", _find_unlabeled_subtotals),
        ("totals", _find_unlabeled_total),
    ):
        if keep_mask.sum() > 1 and len(skipped_rows := np.sort(find_rows(sheet, np.flatnonzero(keep_mask)))):
            keep_mask[skipped_rows] = False
            sheet.messages.append(_format_skipped_rows(sheet.row_numbers[skipped_rows], description))
    return keep_mask


def _format_skipped_rows(row_numbers: IndexArray, description: str) -> str:
    if len(row_numbers) == 1:
        return f"Row {row_numbers[0]:,} holds {description}, and was skipped."
    suffix = f" and {len(row_numbers) - MAX_LISTED_ROWS:,} more" if len(row_numbers) > MAX_LISTED_ROWS else ""
    row_list = ", ".join(map(str, row_numbers[:MAX_LISTED_ROWS]))
    return f"Rows {row_list}{suffix} hold {description}, and were skipped."


def _get_text_columns(sheet: Sheet) -> list[pa.Array]:
    return [column for column in sheet.columns if isinstance(column, pa.Array)]


def _to_numbers(column: ColumnValues, decimal_mark: str) -> FloatArray:
    return column if isinstance(column, np.ndarray) else parse_numbers(column, decimal_mark).numbers


def _find_repeated_headers(sheet: Sheet, rows: IndexArray) -> IndexArray:
    named_columns = [
        (name.strip(), column) for name, column in zip(sheet.column_names, sheet.columns, strict=True) if name
    ]
    if len(named_columns) < 2 or not all(isinstance(column, pa.Array) for _, column in named_columns):
        return rows[:0]
    for name, column in named_columns:
        rows = rows[pc.equal(column.take(rows), name).fill_null(False).to_numpy(zero_copy_only=False)]
    return rows


def _find_footnotes(sheet: Sheet, rows: IndexArray, filled_counts: IndexArray) -> IndexArray:
    """Return the trailing rows that match `FOOTNOTE_PATTERN`, or that hold a few words and no number."""
    sample_rows = rows[: min(len(rows) // 2, 50)]
    max_filled_count = filled_counts.max()
    footnote_rows = []
    for row in rows[:0:-1][:MAX_NOTE_ROWS].tolist():
        filled_columns = [column for column in sheet.columns if not is_blank(column[row : row + 1])[0]]
        text_columns = [
            column
            for column in filled_columns
            if isinstance(column, pa.Array) and not is_number(column[row].as_py())
        ]
        has_text_among_numbers = any(
            np.isfinite(_to_numbers(column.take(sample_rows), sheet.decimal_mark)).any()
            for column in text_columns
        )
        filled_count = len(filled_columns)
        starts_with_text = bool(text_columns) and text_columns[0] is filled_columns[0]
        has_marker = starts_with_text and bool(FOOTNOTE_PATTERN.match(text_columns[0][row].as_py()))
        is_marked_note = has_marker and (has_text_among_numbers or filled_count < max_filled_count)
        is_sparse = (filled_count == 1 and max_filled_count > 2) or (
            has_text_among_numbers and 2 * filled_count <= max_filled_count
        )
        if not (is_marked_note or (len(text_columns) == filled_count and is_sparse)):
            break
        footnote_rows.append(row)
    return np.array(footnote_rows, dtype=np.intp)


@dataclass(frozen=True, eq=False)
class _AggregateMatches:
    """For each candidate row, the counts of its non-zero numbers: sums of other rows, means, and all."""

    sum_counts: IndexArray
    mean_counts: IndexArray
    value_counts: IndexArray


def _count_aggregate_matches(sheet: Sheet, rows: IndexArray, is_candidate: BoolArray) -> _AggregateMatches:
    """Compare the numbers of each candidate row with the sums and means of the other rows."""
    positions = np.flatnonzero(is_candidate)
    match_counts = np.zeros((3, len(positions)), dtype=np.intp)
    sample_rows = rows[positions[:MAX_NOTE_ROWS]]
    numeric_columns = (
        column
        for column in sheet.columns
        if np.isfinite(_to_numbers(column.take(sample_rows), sheet.decimal_mark)).any()
    )
    for column in islice(numeric_columns, MAX_SUMMED_COLUMNS):
        numbers = _to_numbers(column, sheet.decimal_mark)[rows]
        values = numbers[positions]
        is_summed = ~is_candidate & ~np.isnan(numbers)
        totals = _iter_segment_totals(np.cumsum(np.where(is_summed, numbers, 0.0)), positions)
        row_counts = _iter_segment_totals(np.cumsum(is_summed), positions)
        is_sum, is_mean = np.zeros((2, len(positions)), dtype=bool)
        for total, row_count in zip(totals, row_counts, strict=True):
            is_sum |= (row_count > 1) & np.isclose(values, total, rtol=1e-4, atol=0)
            is_mean |= (row_count > 1) & np.isclose(values * row_count, total, rtol=1e-3, atol=0)
        has_value = ~np.isnan(values) & (values != 0)
        match_counts += np.array([is_sum, is_mean, has_value]) & has_value
    return _AggregateMatches(*match_counts)


def _iter_segment_totals(cumulative: np.ndarray, positions: IndexArray) -> Iterator[np.ndarray]:
    """Yield, for each of `positions`, the totals since the previous one, up to the next, and overall."""
    yield np.diff(cumulative[positions], prepend=0)
    yield np.diff(cumulative[positions], append=cumulative[-1])
    yield np.full(len(positions), cumulative[-1])


def _find_first_column(sheet: Sheet, rows: IndexArray) -> ColumnValues:
    return next(column for column in sheet.columns if not is_blank(column)[rows].all())


def _find_labeled_summaries(sheet: Sheet, rows: IndexArray) -> IndexArray:
    """Return the rows that are labeled as totals or averages.

    Such a label may be a response, as "Total electric" is, so most rows with it must show other evidence too.
    """
    is_summary = np.zeros(len(rows), dtype=bool)
    first_column = _find_first_column(sheet, rows)
    for column in _get_text_columns(sheet):
        if not match_pattern(column.unique(), SUMMARY_LABEL_PATTERN).any():
            continue
        has_label = match_pattern(column, SUMMARY_LABEL_PATTERN)[rows]
        if not has_label.any() or has_label.all():
            continue
        texts = pd.Series(column.take(rows).to_pandas()).str.lower()
        labels = texts[has_label]
        matches = _count_aggregate_matches(sheet, rows, has_label)
        are_means = (matches.mean_counts == matches.value_counts) & (matches.value_counts > 0)
        has_evidence = (
            labels.str.contains(UNAMBIGUOUS_SUMMARY_PATTERN)
            | _is_group_footer(texts, has_label)
            | _is_id_missing(first_column.take(rows), has_label, labels, first_column is column)
            | np.where(
                labels.str.contains("average|mean"),
                are_means,
                2 * matches.sum_counts > matches.value_counts,
            )
        )
        is_summary[has_label] |= (has_evidence.groupby(labels).transform("mean") > 0.5).to_numpy()
    return rows[is_summary]


def _is_group_footer(texts: pd.Series, has_label: BoolArray) -> pd.Series:
    """Return whether each label names the group that ends above it, as "North Total" does for "North"."""
    unlabeled_texts = texts.mask(has_label)
    group = texts[has_label].str.replace(
        rf"[ ,:-]+(?:{SUMMARY_WORD_PATTERN}):?$|^(?:{SUMMARY_WORD_PATTERN}) (?:for|of) ", "", regex=True
    )
    return (group == unlabeled_texts.ffill()[has_label]) & (group != unlabeled_texts.bfill()[has_label])


def _is_id_missing(
    first_column: ColumnValues, has_label: BoolArray, labels: pd.Series, has_labels_in_first_column: bool
) -> BoolArray:
    """Return whether each labeled row lacks an ID.

    That is so if its first column is blank where no other row's is, or holds just "Total", at the end or
    among IDs.
    """
    if not has_labels_in_first_column:
        return is_blank(first_column)[has_label] & ~is_blank(first_column)[~has_label].any()
    other_values = pa.array(first_column).filter(~has_label)
    is_summary_word = labels.str.fullmatch(f"(?:{SUMMARY_WORD_PATTERN}):?").to_numpy(dtype=bool)
    # Several trailing rows of "Average" are homes that were sorted by that response.
    is_trailing = (np.flatnonzero(has_label) >= len(other_values)) & ~labels.duplicated(keep=False).to_numpy()
    return match_pattern(other_values, r"^\d+$").all() | (
        is_summary_word & (is_trailing | (len(other_values.unique()) == len(other_values)))
    )


def _find_unlabeled_subtotals(sheet: Sheet, rows: IndexArray) -> IndexArray:
    """Return the rows with a blank first column, if there are several and each sums its neighbors."""
    is_candidate = is_blank(_find_first_column(sheet, rows))[rows]
    if not 2 <= is_candidate.sum() <= len(rows) / 2:
        return rows[:0]
    matches = _count_aggregate_matches(sheet, rows, is_candidate)
    return (
        rows[is_candidate]
        if ((matches.sum_counts == matches.value_counts) & (matches.value_counts > 0)).all()
        else rows[:0]
    )


def _find_unlabeled_total(sheet: Sheet, rows: IndexArray) -> IndexArray:
    """Return the last row if each of its positive numbers sums its column.

    It must have two such numbers, or one and the only blank in the first column.
    """
    sum_count = 0
    for column in sheet.columns:
        if (last_value := _to_numbers(column[rows[-1] : rows[-1] + 1], sheet.decimal_mark)[0]) > 0:
            other_values = _to_numbers(column, sheet.decimal_mark)[rows[:-1]]
            if not np.isclose(np.nansum(other_values), last_value, rtol=1e-4, atol=0):
                return rows[:0]
            sum_count += int((other_values > 0).sum() > 2)
    is_id_missing = is_blank(sheet.columns[0])[rows]
    return (
        rows[-1:]
        if sum_count >= 2 or (sum_count and is_id_missing[-1] and is_id_missing.sum() == 1)
        else rows[:0]
    )
