"""Categorical columns: their codes, their labels, and the partition of the homes by their values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import IndexArray
from recs_desktop.schema.fuel_dataset import Levels
from recs_desktop.schema.generic_schema import load_generic_schema
from recs_desktop.schema.raw_table import RawTable, format_code

MISSING_CODE = "missing"
MAX_LEVELS = 1000
MIN_HOMES_PER_LEVEL = 3


def compute_max_level_count(home_count: int) -> float:
    """Return the number of distinct values above which a column is not treated as categorical."""
    return min(MAX_LEVELS, home_count / MIN_HOMES_PER_LEVEL)


def is_categorical(values: pd.Series) -> bool:
    max_level_count = compute_max_level_count(len(values))
    return values.iloc[: 2 * MAX_LEVELS].nunique() <= max_level_count and values.nunique() <= max_level_count


def build_natural_sort_key(text: str) -> list[tuple[str, int]]:
    """Return a sort key that puts "Zone 2" before "Zone 10"."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d{0,30})", text.casefold())]


def get_column_label(raw_table: RawTable, column: str) -> str:
    name = raw_table.find_column(column)
    return raw_table.column_labels.get(name) or load_generic_schema().column_labels.get(name.upper(), name)


def normalize_text(text: str) -> str:
    """Remove differences of letter case, Unicode form, surrounding spaces and a final full stop."""
    return unicodedata.normalize("NFKC", text).strip().casefold().removesuffix(".") or text


def _merge_spelling_variants(indices: IndexArray, texts: list[str]) -> tuple[IndexArray, list[str]]:
    normalized_indices, normalized_texts = pd.factorize(
        np.array([normalize_text(str(text)) for text in texts], dtype=object)
    )
    if len(normalized_texts) == len(texts):
        return indices, texts
    row_counts = np.bincount(indices[indices >= 0])
    by_increasing_count = reversed(np.argsort(-row_counts, kind="stable").tolist())
    spellings = {normalized_indices[index]: texts[index] for index in by_increasing_count}
    merged_texts = [spellings[index] for index in range(len(normalized_texts))]
    return np.append(normalized_indices, -1)[indices], merged_texts


def encode_categories(series: pd.Series) -> tuple[IndexArray, list[str]]:
    """Return each row's index among the codes of `series`, and the codes in natural order, blank last.

    Texts that are equal after `normalize_text` are one code, with the most frequent spelling.
    """
    indices, values = pd.factorize(series)
    categories = values.tolist()
    if series.dtype.kind not in "fiub":
        indices, categories = _merge_spelling_variants(indices, categories)
    keys = (
        categories
        if series.dtype.kind in "fiub"
        else [build_natural_sort_key(str(value)) for value in categories]
    )
    order = sorted(range(len(categories)), key=keys.__getitem__)
    ranks = np.append(np.argsort(order), len(categories)).astype(np.intp)
    codes = [format_code(categories[position]) for position in order]
    if (indices < 0).any():
        codes.append(f"({MISSING_CODE})" if MISSING_CODE in codes else MISSING_CODE)
    return ranks[indices], codes


def get_code_labels(raw_table: RawTable, column: str, codes: list[str]) -> list[str]:
    """Return a unique label for each of the `codes` of `column`."""
    name = raw_table.find_column(column)
    label_by_code = raw_table.value_labels.get(name)
    if label_by_code is None:
        # The generic layout's labels apply only to a column that has the codes of RECS.
        default_labels = load_generic_schema().value_labels.get(name.upper(), {})
        label_by_code = (
            default_labels
            if {code.lstrip("0") for code in codes} - {MISSING_CODE} <= set(default_labels)
            else {}
        )
    label_by_code = {MISSING_CODE: "Missing", **label_by_code}
    labels = [label_by_code.get(code) or label_by_code.get(code.lstrip("0")) or code for code in codes]
    label_counts = Counter(labels)
    return [
        label if label_counts[label] == 1 else f"{label} ({code})"
        for code, label in zip(codes, labels, strict=True)
    ]


def build_levels(raw_table: RawTable, columns: Sequence[str]) -> Levels:
    """Return the combinations of values that occur in `columns`, in natural order. A blank is a value."""
    level_indices = np.zeros(len(raw_table.frame), dtype=np.intp)
    if not columns:
        return Levels(level_indices, ("all",), ("All homes",))
    raw_table.require_columns(columns)
    level_codes: list[tuple[str, ...]] = [()]
    level_labels: list[tuple[str, ...]] = [()]
    for column in columns:
        code_indices, codes = encode_categories(raw_table.get_column(column))
        labels = get_code_labels(raw_table, column, codes)
        level_indices, combinations = pd.factorize(level_indices * len(codes) + code_indices, sort=True)
        pairs = [divmod(int(combination), len(codes)) for combination in combinations]
        level_codes = [(*level_codes[parent], codes[index]) for parent, index in pairs]
        level_labels = [(*level_labels[parent], labels[index]) for parent, index in pairs]
    return Levels(level_indices, tuple(map(",".join, level_codes)), tuple(map(" · ".join, level_labels)))
