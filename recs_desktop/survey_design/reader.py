"""Building a `SurveyDesign` from the design columns of a raw table."""

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.progress import Progress
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.design import SurveyDesign
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.numeric_columns import read_amounts, read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.survey_design.replicates import are_multipliers
from recs_desktop.survey_design.schemes import resolve_scheme
from recs_desktop.survey_design.strata import read_clusters
from recs_desktop.survey_design.weight_columns import find_replicates


def read_design(
    raw_table: RawTable, schema: DataSchema, issues: list[ValidationIssue], progress: Progress
) -> SurveyDesign:
    """Return the design of the homes of `raw_table`. Invalid weights are appended to `issues`."""
    columns = []
    weight_issues = []
    for name in filter(None, (schema.weight, *schema.replicates)):
        progress.raise_if_cancelled()
        values, column_issues = read_amounts(
            raw_table, name, "weight", blank_message="the weight is blank or missing."
        )
        weight_issues += column_issues
        columns.append(values)
        if not values.any() and (name == schema.weight or not raw_table.unfiltered):
            weight_issues.append(ValidationIssue(f"{raw_table.name}: every weight in {name} is 0."))
    weights, *replicates = columns or [np.ones(len(raw_table.frame))]
    issues += weight_issues
    if replicates and not weight_issues:
        return _build_replicate_design(raw_table, schema, weights, replicates)
    if schema.strata or schema.clusters or schema.population:
        clusters, description = read_clusters(raw_table, schema)
        return SurveyDesign(weights, description=description, clusters=clusters)
    if find_replicates(raw_table, schema.weight):
        reason = "the file's replicate weights are not a complete set, or were not chosen"
        return SurveyDesign(weights, description=f"with-replacement formula (approximate: {reason})")
    return SurveyDesign(weights)


def _read_unfiltered_weights(raw_table: RawTable, schema: DataSchema) -> list[FloatArray]:
    """Return the weight and each replicate, for the homes in which all are valid."""
    columns = [read_numbers(raw_table, name)[0] for name in (schema.weight, *schema.replicates)]
    is_valid = np.all([column >= 0 for column in columns], axis=0)
    return columns if is_valid.all() else [column[is_valid] for column in columns]


def _build_replicate_design(
    raw_table: RawTable, schema: DataSchema, weights: FloatArray, replicates: list[FloatArray]
) -> SurveyDesign:
    # A filter can leave too few homes to show the scheme, so it is inferred from the whole sample.
    all_weights, *all_replicates = (
        _read_unfiltered_weights(raw_table.unfiltered, schema)
        if raw_table.unfiltered
        else [weights, *replicates]
    )
    replicate_type = "weights"
    if are_multipliers(raw_table, schema, all_weights, all_replicates):
        replicate_type = "multipliers of the weight"
        replicates = [weights * multipliers for multipliers in replicates]
        all_replicates = (
            [all_weights * multipliers for multipliers in all_replicates]
            if raw_table.unfiltered
            else replicates
        )
    scheme = resolve_scheme(raw_table, schema, all_weights, all_replicates)
    return SurveyDesign(
        weights,
        tuple(replicates),
        scheme.factor,
        f"{len(replicates)} replicate {replicate_type} ({scheme.description})",
        replicate_factors=scheme.replicate_factors,
    )
