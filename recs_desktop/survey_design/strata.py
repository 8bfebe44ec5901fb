"""Reading strata, clusters and the finite-population correction."""

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.io.levels import build_levels, encode_categories
from recs_desktop.schema.clusters import Clusters
from recs_desktop.schema.data_schema import DataSchema, SingletonPolicy
from recs_desktop.schema.issues import MAX_LISTED_ROWS, raise_if_invalid
from recs_desktop.schema.numeric_columns import read_amounts
from recs_desktop.schema.raw_table import RawTable

SINGLETON_POLICY_LABELS: dict[SingletonPolicy, str] = {
    "stop": "Stop and ask",
    "certainty": "Was sampled with certainty: adds no variance",
    "centre": "Varies about the mean of all clusters",
    "average": "Adds the other strata's average variance",
}


class SingletonStratumError(UserError):
    """A stratum has only one cluster. Resolved by setting `DataSchema.lone_cluster`."""


def read_clusters(raw_table: RawTable, schema: DataSchema) -> tuple[Clusters, str]:
    """Return the clusters of the homes of `raw_table`, and a description of the design.

    Homes that a filter dropped still count towards the clusters, because the rest are a domain of the sample.
    """
    sample = _get_unfiltered_sample(
        raw_table, [name for name in (schema.strata, schema.clusters, schema.population) if name]
    )
    home_count = len(sample.frame)
    stratum_by_home = (
        encode_categories(sample.get_column(schema.strata))[0]
        if schema.strata
        else np.zeros(home_count, dtype=np.intp)
    )
    cluster_codes = (
        encode_categories(sample.get_column(schema.clusters))[0] if schema.clusters else np.arange(home_count)
    )
    # Cluster codes often restart in each stratum.
    _, first_homes, cluster_by_home = np.unique(
        stratum_by_home * home_count + cluster_codes, return_index=True, return_inverse=True
    )
    cluster_counts = np.bincount(stratum_by_home[first_homes])
    unsampled_fractions = 1 - _read_sampling_fractions(sample, schema, stratum_by_home, cluster_counts)
    factors = unsampled_fractions * cluster_counts / np.maximum(cluster_counts - 1, 1)
    is_singleton = (cluster_counts == 1) & (unsampled_fractions > 0)
    if is_singleton.any():
        _validate_singleton_strata(
            sample, schema, np.flatnonzero(is_singleton), has_others=bool((cluster_counts > 1).any())
        )
        if schema.lone_cluster != "centre":
            factors[is_singleton] = 0
        if schema.lone_cluster == "average":
            factors *= len(is_singleton) / (~is_singleton).sum()
    retained_indices = sample.frame.index.get_indexer(raw_table.frame.index)
    averaged_strata = np.flatnonzero(is_singleton).tolist() if schema.lone_cluster == "average" else ()
    clusters = Clusters(
        cluster_by_home[retained_indices], stratum_by_home[first_homes], factors, tuple(averaged_strata)
    )
    return clusters, _describe_design(clusters, schema, int(is_singleton.sum()))


def _get_unfiltered_sample(raw_table: RawTable, columns: list[str]) -> RawTable:
    """Return the sample before filtering, without the excluded homes that have a blank in `columns`."""
    message = "this design variable is blank or missing."
    raise_if_invalid(
        [
            issue
            for name in columns
            for issue in raw_table.build_issues(raw_table.get_column(name).isna().to_numpy(), name, message)
        ]
    )
    sample = raw_table.unfiltered or raw_table
    has_design_values = np.all([sample.get_column(name).notna() for name in columns], axis=0)
    return sample if has_design_values.all() else sample.select_rows(has_design_values)


def _read_sampling_fractions(
    sample: RawTable, schema: DataSchema, stratum_by_home: IndexArray, cluster_counts: IndexArray
) -> FloatArray:
    """Return the (strata,) sampling fractions. The population column holds fractions if none exceeds 1."""
    if not schema.population:
        return np.zeros(len(cluster_counts))
    column = schema.population
    values, issues = read_amounts(sample, column, "population", blank_message="the population is blank.")
    raise_if_invalid(issues)
    stratum_values = values[np.unique(stratum_by_home, return_index=True)[1]]
    message = (
        "{} differs from an earlier home of its stratum. A stratum has one population or sampling fraction."
    )
    raise_if_invalid(
        sample.build_issues(~np.isclose(values, stratum_values[stratum_by_home]), column, message)
    )
    if stratum_values.max() <= 1:
        return stratum_values
    units = "clusters" if schema.clusters else "homes"
    message = f"a population of {{}} is less than the number of {units} that were sampled from the stratum."
    raise_if_invalid(sample.build_issues((stratum_values < cluster_counts)[stratum_by_home], column, message))
    return cluster_counts / stratum_values


def _validate_singleton_strata(
    sample: RawTable, schema: DataSchema, singleton_strata: IndexArray, has_others: bool
) -> None:
    unit = "cluster" if schema.clusters else "home"
    if not has_others:
        raise UserError(
            f"{sample.name}: no stratum has more than one {unit}, so sampling error cannot be estimated. "
            "Check the columns of the strata and the clusters."
        )
    if schema.lone_cluster == "stop":
        codes = build_levels(sample, [schema.strata]).codes
        listed_codes = ", ".join(codes[index] for index in singleton_strata[:MAX_LISTED_ROWS]) + (
            " and others" if len(singleton_strata) > MAX_LISTED_ROWS else ""
        )
        verb = "have" if len(singleton_strata) > 1 else "has"
        raise SingletonStratumError(
            f"{sample.name}: {schema.strata} {listed_codes} {verb} only one {unit}, which gives no "
            "variance. Merge such a stratum with a similar one, or choose what it adds: nothing, its "
            "distance from the mean of all (the conservative choice), or the average of the other strata.",
            'In a specification, those are lone_cluster = "certainty", "centre" and "average".',
        )


def _describe_design(clusters: Clusters, schema: DataSchema, singleton_count: int) -> str:
    stratum_count = len(clusters.factors)
    units = f"{len(clusters.stratum_by_cluster):,} {'clusters' if schema.clusters else 'homes'}"
    parts = [
        f"linearisation over {units}" + (f" in {stratum_count:,} strata" if stratum_count > 1 else ""),
        "with a finite-population correction" if schema.population else "drawn with replacement",
        f"{clusters.count_degrees_of_freedom():,} degrees of freedom",
    ]
    policy_label = SINGLETON_POLICY_LABELS[schema.lone_cluster].lower()
    return ", ".join(parts) + (
        f" ({singleton_count:,} alone in a stratum; each {policy_label})" if singleton_count else ""
    )
