"""Inference of the ID, weight and sample design from the values of a survey with unfamiliar column names."""

import re
from collections import defaultdict

import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import find_default_column
from recs_desktop.preprocessing.setup.links import is_id_name, list_key_columns
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable

MIN_REPLICATE_COUNT = 16
"""More than the months of a year, whose mean also reproduces a column."""
MIN_MEDIAN_WEIGHT = 10
"""Numbered answers on one scale have smaller values, and also average to another answer."""
MAX_REPLICATE_DEVIATION = 0.15
"""The median relative difference between a home's weight and the mean of its replicate weights."""
MIN_HOMES_PER_STRATUM = 2
SAMPLE_ROW_COUNT = 2_000

_WEIGHT_NAME = re.compile(
    r"(?i)weight|wgh?t|(?<![a-z])wt(?![a-z])|expansi[oó]n|grossing|raking|raising|represent"
    r"|gewicht|hochrech|poids|pond[eé]r|peso|vikt|vægt"
)
_STRATUM_NAME = re.compile(r"(?i)strat(um|a|o|e)?(?![a-z])|schicht")
_CLUSTER_NAME = re.compile(r"(?i)(?<![a-z])psu(?![a-z])|cluster|grappe|conglomerado")


def _is_weight_like(values: pd.Series) -> bool:
    return values.dtype.kind in "fiu" and bool((values > 0).mean() > 0.9 and values.median() >= 0.5)


def _find_replicated_weight(raw_table: RawTable) -> tuple[str, tuple[str, ...]]:
    """Return a column and a numbered set of columns whose mean reproduces it, or ("", ())."""
    sample = raw_table.frame.head(SAMPLE_ROW_COUNT).select_dtypes("number")
    names_by_prefix = defaultdict(list)
    for name in sample.columns:
        if match := re.fullmatch(r"(.*\D)\d+", name):
            names_by_prefix[match[1]].append(name)
    for names in (names for names in names_by_prefix.values() if len(names) >= MIN_REPLICATE_COUNT):
        means = sample[names].mean(axis=1)
        for name in sample.columns.difference(names, sort=False):
            values = sample[name]
            is_candidate = _is_weight_like(values) and values.median() > MIN_MEDIAN_WEIGHT
            if is_candidate and (means / values - 1).abs().median() < MAX_REPLICATE_DEVIATION:
                return name, tuple(names)
    return "", ()


def find_weight_strata(raw_table: RawTable, weight: str) -> str:
    """Return the column with the fewest levels within each of which `weight` is constant, or ""."""
    frame = raw_table.frame.head(20 * SAMPLE_ROW_COUNT)
    weights = frame[raw_table.find_column(weight)]
    if not 1 < weights.nunique() <= len(frame) / (2 * MIN_HOMES_PER_STRATUM):
        return ""
    candidates = {}
    for name, values in frame.drop(columns=weights.name).items():
        counts = values.value_counts(dropna=False)
        is_partition = values.notna().all() and counts.min() >= MIN_HOMES_PER_STRATUM
        if is_partition and (weights.groupby(values).nunique() == 1).all():
            candidates[str(name)] = (len(counts), values.dtype != "str")
    return min(candidates, key=candidates.__getitem__, default="")


def _find_named_column(raw_table: RawTable, pattern: re.Pattern[str]) -> str:
    columns = raw_table.frame.items()
    return next((str(name) for name, values in columns if pattern.search(name) and values.notna().all()), "")


def has_stratum_name(column: str) -> bool:
    return bool(_STRATUM_NAME.search(column))


def propose_id(raw_table: RawTable) -> str:
    """Return a column that is named as an ID and identifies every home, or ""."""
    named_keys = (
        name
        for name in list_key_columns(raw_table)
        if is_id_name(name) or name == find_default_column(raw_table, "id")
    )
    return next((name for name in named_keys if raw_table.frame[name].nunique() == len(raw_table.frame)), "")


def propose_sample_design(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Return `schema` with the ID, weight and sample design that it lacks and that the data shows."""
    schema = replace(schema, id=schema.id or propose_id(raw_table))
    if not schema.weight:
        named_weights = (
            str(name)
            for name, values in raw_table.frame.items()
            if _WEIGHT_NAME.search(name) and _is_weight_like(values)
        )
        weight, replicates = _find_replicated_weight(raw_table)
        schema = replace(schema, weight=weight or next(named_weights, ""), replicates=replicates)
    if schema.replicates or not schema.weight:
        return schema
    strata = schema.strata or _find_named_column(raw_table, _STRATUM_NAME)
    return replace(
        schema,
        strata=strata or find_weight_strata(raw_table, schema.weight),
        clusters=schema.clusters or _find_named_column(raw_table, _CLUSTER_NAME),
    )
