"""Finding the columns of weights and replicate weights by their names."""

import re

from recs_desktop.schema.generic_schema import load_generic_schema
from recs_desktop.schema.raw_table import RawTable

MIN_REPLICATES_NAMED_AS_WEIGHT = 4
"""Fewer columns such as weight1 and weight2 are more likely the weights of a panel's waves."""


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def find_weights(raw_table: RawTable) -> list[str]:
    """Return the columns that are named as survey weights are, the likeliest first."""
    columns = {_normalize_name(name): name for name in reversed(raw_table.frame.columns)}
    return [columns[name] for name in map(_normalize_name, load_generic_schema().weights) if name in columns]


def find_replicates(raw_table: RawTable, weight: str, is_public: bool = False) -> tuple[str, ...]:
    """Return the columns that are named as replicates of the column `weight`, in their numbers' order."""
    columns_by_prefix: dict[str, list[tuple[int, str]]] = {}
    for name in raw_table.frame.columns:
        if (match := re.fullmatch(r"(.*\D)0*([1-9]\d{0,8})", name)) and name != weight:
            columns_by_prefix.setdefault(_normalize_name(match[1]), []).append((int(match[2]), name))
    for prefix in (*load_generic_schema().replicate_prefixes, weight):
        min_count = MIN_REPLICATES_NAMED_AS_WEIGHT if prefix == weight and not is_public else 2
        if len(columns := columns_by_prefix.get(_normalize_name(prefix), [])) >= min_count:
            return tuple(name for _, name in sorted(columns))
    return ()
