"""Inference of a `DataSchema` from a file's column names."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict, replace

from recs_desktop.billing.attachments import infer_fuel_from_bills
from recs_desktop.billing.sales.shipped import load_survey_regions
from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public import recognition
from recs_desktop.derived_columns.derivation import add_derived_placeholders
from recs_desktop.preprocessing.setup.presentation import propose_unit_system
from recs_desktop.preprocessing.setup.residual_end_use import add_residual_end_uses
from recs_desktop.schema.data_schema import (
    DataSchema,
    EndUse,
    Fuel,
    OfficialEstimateSpec,
    SalesFile,
    SolarColumns,
    format_end_use_key,
)
from recs_desktop.schema.generic_schema import load_generic_schema
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.survey_design.weight_columns import find_replicates, find_weights

EMPTY_SCHEMA = DataSchema()


def find_numbered_columns(raw_table: RawTable, prefix: str) -> list[tuple[int, str]]:
    """Return (number, column) for each column named `prefix` and a number, sorted by number."""
    pattern = re.compile(re.escape(prefix) + r"(\d{1,9})", re.IGNORECASE)
    matches = filter(None, map(pattern.fullmatch, raw_table.frame.columns))
    return sorted((int(match[1]), match[0]) for match in matches)


def _propose_weights(raw_table: RawTable, schema: DataSchema) -> DataSchema:
    """Add the weight and replicates. An incomplete replicate set is included, for validation to reject."""
    weights = [schema.weight] if schema.weight else find_weights(raw_table)
    for weight in weights:
        if replicates := find_replicates(raw_table, weight, is_public=bool(schema.recognised)):
            return replace(schema, weight=weight, replicates=replicates, scheme="")
    return replace(schema, weight=weights[0]) if weights else schema


def _propose_generic_fuels(raw_table: RawTable, user_schema: DataSchema) -> tuple[Fuel, ...]:
    """Return the one fuel of the generic schema (bill `y`, estimates `x1`…), or () if it has no columns."""
    estimates = find_numbered_columns(raw_table, "x")
    official = dict(find_numbered_columns(raw_table, "official_x"))
    bill = raw_table.find_column(load_generic_schema().bill)
    if not (estimates and (bill or "bills" in raw_table.attached)):
        return ()
    numbers, columns = zip(*estimates, strict=True)
    if duplicates := [column for number, column in estimates if numbers.count(number) > 1]:
        raise UserError(
            f"{raw_table.name} has more than one column for the estimate {duplicates[0]}. Rename all but one."
        )
    labels = get_end_use_labels(raw_table, columns)
    if numbers == tuple(range(1, len(load_generic_schema().end_uses) + 1)):
        labels = list(load_generic_schema().end_uses)
    # A column's key is its own number, even if the numbering has gaps.
    keys = [format_end_use_key(number - 1 if numbers[0] else index) for index, number in enumerate(numbers)]
    officials = tuple(
        OfficialEstimateSpec(label, (key,), (official[number],))
        for label, key, number in zip(labels, keys, numbers, strict=True)
        if number in official
    )
    metered = dict(find_numbered_columns(raw_table, "metered_x"))
    end_uses = tuple(
        EndUse(
            column,
            label,
            key="" if key == format_end_use_key(index) else key,
            metered=metered.get(numbers[index], ""),
        )
        for index, (column, label, key) in enumerate(zip(columns, labels, keys, strict=True))
    )
    fuel = Fuel(
        bill=bill,
        end_uses=end_uses,
        officials=officials,
        unit_assumed=not raw_table.simulated,
        cost=raw_table.find_column(load_generic_schema().cost),
        solar=SolarColumns(generation=raw_table.find_column(load_generic_schema().generation)),
    )
    return (infer_fuel_from_bills(fuel, raw_table, user_schema),)


def get_end_use_labels(raw_table: RawTable, columns: Sequence[str]) -> list[str]:
    """Return the file's labels for `columns` if they are distinct, and otherwise the column names."""
    labels = [raw_table.column_labels.get(column, "").strip() or column for column in columns]
    return labels if len(set(labels)) == len(labels) else list(columns)


def get_explicit_fields(schema: DataSchema) -> dict[str, Any]:
    """Return the fields of `schema` that differ from their defaults or that a specification sets."""
    defaults = asdict(EMPTY_SCHEMA)
    fields = asdict(replace(schema, stated=())).items()
    return {name: value for name, value in fields if value != defaults[name] or name in schema.stated}


def propose_schema(raw_table: RawTable, user_schema: DataSchema = EMPTY_SCHEMA) -> DataSchema:
    """Infer a schema from the column names. The explicit fields of `user_schema` take precedence.

    The result has no fuels if the bill and estimates cannot be identified.
    """
    extended_table = add_derived_placeholders(raw_table, user_schema)
    explicit_fields = get_explicit_fields(user_schema)
    is_public = explicit_fields.get("recognised") != ""
    proposal = recognition.build_public_schema(extended_table) if is_public else None
    if proposal is None:
        cells = tuple(filter(None, map(extended_table.find_column, load_generic_schema().cells)))
        proposal = DataSchema(
            id=extended_table.find_column(load_generic_schema().id),
            cells=cells,
            fuels=user_schema.fuels or _propose_generic_fuels(extended_table, user_schema),
        )
    if not proposal.replicates:
        proposal = _propose_weights(extended_table, proposal)
    has_other_weight = (
        "weight" in explicit_fields and extended_table.find_column(user_schema.weight) != proposal.weight
    )
    if has_other_weight or user_schema.strata or user_schema.clusters or user_schema.population:
        proposal = replace(proposal, replicates=())
    if not explicit_fields.get("replicates", proposal.replicates):
        proposal = replace(
            proposal,
            strata=extended_table.find_column(load_generic_schema().strata),
            clusters=extended_table.find_column(load_generic_schema().clusters),
        )
    if explicit_fields.get("replicates", proposal.replicates) != proposal.replicates:
        # A public survey's scheme describes its own replicates only.
        proposal = replace(proposal, scheme="")
    if not load_survey_regions(proposal.recognised).empty:
        proposal = replace(proposal, sales=SalesFile("eia"))
    schema = replace(proposal, **explicit_fields)
    return add_residual_end_uses(
        raw_table, schema if user_schema.fuels else propose_unit_system(raw_table, schema)
    )


def resolve_schema(raw_table: RawTable, user_schema: DataSchema) -> DataSchema:
    """Return the schema that commands use for a specification. One that has fuels is taken as complete."""
    if user_schema.fuels:
        if user_schema.survey_unit == EMPTY_SCHEMA.survey_unit and (
            survey := recognition.recognize_survey(raw_table)
        ):
            user_schema = replace(user_schema, survey_unit=survey.survey_unit)
        return add_residual_end_uses(raw_table, user_schema)
    return propose_schema(raw_table, user_schema)


def describe_missing_roles(raw_table: RawTable) -> str:
    """Return the error message for a file whose bill and estimates are not assigned."""
    bill = load_generic_schema().bill
    missing = [f"{bill} (the bill)"] if not (raw_table.find_column(bill) or raw_table.attached) else []
    missing += ["x1, x2 and so on (the estimates)"] if not find_numbered_columns(raw_table, "x") else []
    reason = f"has no column {' and no '.join(missing)}" if missing else "has no bill and estimates assigned"
    return recognition.get_unmet_requirement(raw_table) or f"{raw_table.name} {reason}."
