"""Decisions on the ID, the weight and the sample design."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from recs_desktop.core.text_formatting import format_count
from recs_desktop.preprocessing.setup.review.decision import Decision, SetupState, Topic
from recs_desktop.preprocessing.setup.sample_design import has_stratum_name
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.survey_design.weight_columns import find_weights


def _set_weight(schema: DataSchema, name: str) -> DataSchema:
    return replace(schema, weight=name, replicates=schema.replicates if name else ())


def _describe_weight(state: SetupState) -> Decision:
    schema = state.schema
    table = state.table
    if column := table.find_column(schema.weight):
        evidence = f"The weights add up to {np.nansum(read_numbers(table, column)[0]):,.0f} homes."
        is_doubtful = not (schema.recognised or schema.replicates or column in find_weights(table))
    else:
        evidence = f"With no weight, totals are those of the {len(table.frame):,} homes in the file."
        is_doubtful = True
    options = state.build_column_options(column, "No weight")
    return Decision("weight", Topic.SAMPLE, "Weight", column, options, evidence, is_doubtful, _set_weight)


def _describe_design_column(state: SetupState, field: str, title: str, none_label: str) -> Decision:
    column = state.table.find_column(getattr(state.schema, field))
    is_doubtful = False
    if not column:
        evidence = f"No column is named as {field}."
    else:
        values = state.table.frame[column]
        evidence = f"It has {format_count(values.nunique(), 'value')}."
        weight = state.table.find_column(state.schema.weight)
        if field == "strata" and weight and (state.table.frame[weight].groupby(values).nunique() <= 1).all():
            evidence += " The weight is constant within each."
            is_doubtful = not has_stratum_name(column)
    return Decision(
        field,
        Topic.SAMPLE,
        title,
        column,
        state.build_column_options(column, none_label),
        evidence,
        is_doubtful,
        lambda schema, name: replace(schema, **{field: name}),
    )


def _describe_replicates(state: SetupState) -> Decision:
    replicates = state.schema.replicates
    evidence = f"They are {replicates[0]} to {replicates[-1]}."
    if state.data.datasets:
        evidence += f" Variances use {state.data.datasets[0].design.description}."
    return Decision(
        "replicates",
        Topic.SAMPLE,
        "Sampling error",
        "replicates",
        {"replicates": format_count(len(replicates), "replicate weight"), "": "No replicate weights"},
        evidence,
        edit=lambda schema, value: schema if value else replace(schema, replicates=()),
    )


def iter_sample_decisions(state: SetupState) -> Iterator[Decision]:
    schema = state.schema
    yield _describe_weight(state)
    if schema.replicates:
        yield _describe_replicates(state)
    elif schema.weight or schema.strata or schema.clusters:
        yield _describe_design_column(state, "strata", "Strata", "No strata")
        yield _describe_design_column(state, "clusters", "Clusters", "No clusters")
