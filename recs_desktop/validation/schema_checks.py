"""Validating a schema, and its consistency with a table's columns, before any value is read."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from recs_desktop.billing.column_names import FROM_BILLS_SUFFIX
from recs_desktop.core.errors import UserError
from recs_desktop.derived_columns.derivation import add_derived_placeholders, list_input_columns
from recs_desktop.emulation.homes import list_survey_columns
from recs_desktop.engineering.questionnaire.columns import list_response_columns
from recs_desktop.io.public.identification import validate_public_replicates
from recs_desktop.schema.data_schema import DataSchema, Fuel, format_end_use_key
from recs_desktop.schema.limits import validate_limit
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.survey_design.replicates import validate_replicate_numbering

MAX_CELL_COLUMNS = 2


def _find_duplicate(names: Iterable[str]) -> str:
    return next((name for name, count in Counter(names).items() if count > 1), "")


def list_required_columns(schema: DataSchema) -> list[str]:
    """Return the columns that `schema` requires in the file, which excludes its derived columns."""
    names = [schema.id, schema.weight, *schema.cells, schema.strata, schema.clusters, schema.population]
    for fuel in schema.fuels:
        names += [fuel.bill, *(end_use.column for end_use in fuel.end_uses), fuel.imputed]
        names += [fuel.cost, fuel.solar.generation, fuel.solar.size]
        names += [end_use.metered for end_use in fuel.end_uses]
        names += [column for official in fuel.officials for column in official.columns]
    names += [*schema.replicates, *schema.missing_columns, *(rule.column for rule in schema.filters)]
    names = [name for name in names if not name.endswith(FROM_BILLS_SUFFIX)]
    names += [*list_response_columns(schema), *list_survey_columns(schema.simulator)]
    input_columns = list(schema.codes)
    derived_names = set[str]()
    for name, definition in schema.derived.items():
        input_columns += [
            column
            for column in list_input_columns(name, definition)
            if column.casefold() not in derived_names
        ]
        derived_names.add(name.casefold())
    return [name for name in names if name and name.casefold() not in derived_names] + input_columns


def _iter_weight_errors(schema: DataSchema) -> Iterator[str]:
    if schema.replicates and not schema.weight:
        yield "Replicate weights need a weight column too."
    if schema.replicates and (schema.strata or schema.clusters or schema.population):
        yield "Replicate weights already hold the strata, clusters and correction. Choose one or the other."
    if schema.population and not schema.weight:
        yield "A finite-population correction needs a weight column too."
    if len(schema.replicates) == 1:
        yield "One replicate weight gives no variance. Choose them all, or none."
    if schema.replicates and schema.scheme in ("", "fay") and not 0 <= schema.fay < 1:
        yield "Fay's coefficient must be at least 0 and below 1."
    if schema.replicates and schema.scheme == "other" and not 0 < schema.replicate_factor < math.inf:
        yield "The replicates' variance factor must be above 0."
    if duplicate := _find_duplicate(name.casefold() for name in (schema.weight, *schema.replicates)):
        yield f"The column {duplicate} is among the weights twice."


def validate_weight_settings(raw_table: RawTable, schema: DataSchema) -> None:
    validate_limit("replicate weights", len(schema.replicates), raw_table.name)
    if error := next(_iter_weight_errors(schema), ""):
        raise UserError(error)
    raw_table.require_columns(filter(None, (schema.weight, *schema.replicates)))
    validate_public_replicates(raw_table, schema)
    validate_replicate_numbering(raw_table, schema.replicates)


def _format_keys(keys: list[str]) -> str:
    return (
        f"x1 to x{len(keys)}" if keys == list(map(format_end_use_key, range(len(keys)))) else ", ".join(keys)
    )


def _iter_fuel_errors(raw_table: RawTable, schema: DataSchema, fuel: Fuel) -> Iterator[str]:
    if not fuel.bill:
        yield "choose the column of the bill."
    if not fuel.end_uses:
        yield "choose the columns of the end uses' estimates."
    roles = [
        schema.id,
        schema.weight,
        *schema.replicates,
        fuel.bill,
        *(end_use.column for end_use in fuel.end_uses),
    ]
    roles += [end_use.metered for end_use in fuel.end_uses]
    if duplicate := _find_duplicate(raw_table.find_column(name) for name in roles if name):
        yield f"the column {duplicate} has two roles."
    if not all(label.strip() for label in fuel.labels):
        yield "every end use needs a label."
    if not (math.isfinite(fuel.btu_per_unit) and fuel.btu_per_unit >= 0):
        yield "the heat content of its unit must be a positive number."
    if _find_duplicate(fuel.keys) or not all(re.fullmatch(r"x[1-9]\d{0,8}", key) for key in fuel.keys):
        yield "each end use needs a key of its own, such as x4."
    keys = _format_keys(fuel.keys)
    if fuel.unknown and fuel.unknown not in fuel.keys:
        yield f"the residual end use (unknown) is {fuel.unknown}, but its end uses are {keys}."
    for category, labels in (
        ("end uses", fuel.labels),
        ("groups", [group.label for group in fuel.groups]),
        ("official figures", [official.label for official in fuel.officials]),
    ):
        if duplicate := _find_duplicate(labels):
            yield f"two {category} have the label “{duplicate}”."
    for group in (*fuel.groups, *fuel.officials):
        if not group.end_uses or _find_duplicate(group.end_uses) or not set(group.end_uses) <= set(fuel.keys):
            yield f"“{group.label}” must cover some of the end uses {keys}, each once."
    for official in fuel.officials:
        if not all(math.isfinite(value) and value >= 0 for value in (official.total, official.se)):
            yield f"the official total of “{official.label}” and its standard error cannot be negative."


def validate_schema(raw_table: RawTable, schema: DataSchema) -> None:
    for fuel in schema.fuels:
        validate_limit("end uses", len(fuel.end_uses), raw_table.name)
    raw_table.require_columns(list_required_columns(schema))
    raw_table = add_derived_placeholders(raw_table, schema)
    validate_weight_settings(raw_table, schema)
    if len(schema.cells) > MAX_CELL_COLUMNS or _find_duplicate(map(raw_table.find_column, schema.cells)):
        raise UserError("Cells are made from at most two columns, and those must differ.")
    names = [fuel.name.strip() for fuel in schema.fuels]
    if not all(names) or _find_duplicate(names):
        raise UserError("Each fuel needs a name of its own.")
    for fuel in schema.fuels:
        if error := next(_iter_fuel_errors(raw_table, schema, fuel), ""):
            raise UserError(f"{fuel.name}: {error}")
