"""Edits of a `DataSchema` that keep its keys, groups and official figures consistent."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import asdict, replace

from recs_desktop.billing.column_names import FROM_BILLS_SUFFIX
from recs_desktop.core.errors import UserError
from recs_desktop.core.numerals import detect_decimal_marks, parse_numbers
from recs_desktop.datasets.public.recognition import list_generated_columns
from recs_desktop.engineering.questionnaire.columns import list_response_columns
from recs_desktop.io.readers.sheet import is_number
from recs_desktop.preprocessing.setup.proposal import get_end_use_labels, propose_schema
from recs_desktop.preprocessing.setup.residual_end_use import find_residual_key
from recs_desktop.schema.data_schema import (
    DataSchema,
    EndUse,
    Fuel,
    OfficialEstimateSpec,
    ReadOptions,
    format_end_use_key,
)
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.validation.schema_checks import list_required_columns


def _assign_keys(columns: Sequence[str]) -> list[str]:
    """Return the end-use keys: the column names if all are like x1 and x2, and otherwise keys by index."""
    keys = [column.lower() for column in columns]
    are_distinct = len(set(keys)) == len(keys)
    has_generic_names = are_distinct and all(re.fullmatch(r"x[1-9]\d{0,8}", key) for key in keys)
    return keys if has_generic_names else [format_end_use_key(index) for index in range(len(columns))]


def assign_estimate_columns(fuel: Fuel, columns: Sequence[str], raw_table: RawTable) -> Fuel:
    """Return `fuel` with `columns` as its estimates. A column that it already had keeps its label."""
    existing = {end_use.column.casefold(): end_use for end_use in fuel.end_uses}
    labeled = zip(columns, get_end_use_labels(raw_table, columns), strict=True)
    return replace_end_uses(
        fuel, [existing.get(name.casefold(), EndUse(name, label)) for name, label in labeled]
    )


def replace_end_uses(fuel: Fuel, end_uses: Sequence[EndUse]) -> Fuel:
    """Return `fuel` with `end_uses`, remapping its groups, official figures and residual by column name."""
    columns = [end_use.column for end_use in end_uses]
    keys = dict(zip(map(str.casefold, columns), _assign_keys(columns), strict=True))
    new_key_by_old = {
        key: keys.get(old_end_use.column.casefold())
        for key, old_end_use in zip(fuel.keys, fuel.end_uses, strict=True)
    }

    def remap_keys(old_keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(filter(None, map(new_key_by_old.get, old_keys)))

    updated = replace(
        fuel,
        end_uses=tuple(
            replace(end_use, key="" if key == format_end_use_key(index) else key)
            for index, (end_use, key) in enumerate(zip(end_uses, keys.values(), strict=True))
        ),
        groups=tuple(
            replace(group, end_uses=remap_keys(group.end_uses))
            for group in fuel.groups
            if remap_keys(group.end_uses)
        ),
        # An official figure that loses an end use is dropped, since it is no longer comparable.
        officials=tuple(
            replace(figure, end_uses=remap_keys(figure.end_uses))
            for figure in fuel.officials
            if len(remap_keys(figure.end_uses)) == len(figure.end_uses)
        ),
    )
    residual_key = new_key_by_old.get(fuel.unknown or "".join(fuel.keys[-1:]))
    return replace(updated, unknown=residual_key or find_residual_key(updated))


def rename_end_use(fuel: Fuel, index: int, label: str) -> Fuel:
    """Relabel the end use at `index`, and any official figure that has its label and covers only it."""
    previous = ((fuel.keys[index],), fuel.labels[index])
    officials = (
        replace(figure, label=label) if (figure.end_uses, figure.label) == previous else figure
        for figure in fuel.officials
    )
    end_uses = (
        replace(end_use, label=label) if other_index == index else end_use
        for other_index, end_use in enumerate(fuel.end_uses)
    )
    return replace(fuel, end_uses=tuple(end_uses), officials=tuple(officials))


def _find_missing_columns(schema: DataSchema, raw_table: RawTable) -> list[str]:
    """Return the columns that `schema` requires and `raw_table` does not have."""
    generated = list_generated_columns(schema)
    required = (
        *list_required_columns(schema),
        *(name for name in list_response_columns(schema) if name not in schema.derived),
    )
    return [
        name
        for name in required
        if not (raw_table.find_column(name) or name in generated or name.endswith(FROM_BILLS_SUFFIX))
    ]


def adapt_schema(schema: DataSchema, raw_table: RawTable) -> DataSchema:
    """Adapt `schema` to a file that was reread with another sheet or other joins, keeping valid roles."""
    if not all(map(raw_table.find_column, schema.replicates)):
        schema = replace(schema, replicates=())
    if _find_missing_columns(schema, raw_table):
        retained_fields = {
            name: getattr(schema, name)
            for name in ("reading", "joins", "missing", "bills", "weather", "sales", "simulator")
        }
        schema = DataSchema(id=schema.id if schema.joins else "", **retained_fields)
    if not any(fuel.end_uses or fuel.bill for fuel in schema.fuels):
        return propose_schema(raw_table, replace(schema, fuels=()))
    proposal = propose_schema(raw_table, DataSchema(weight=schema.weight, fuels=schema.fuels))
    if schema.weight and proposal.replicates and not schema.replicates and schema.joins:
        return replace(schema, replicates=proposal.replicates, scheme=proposal.scheme, fay=proposal.fay)
    return schema


def extract_user_settings(schema: DataSchema, raw_table: RawTable, is_same_file: bool) -> DataSchema:
    """Return the fields of `schema` that differ from those that `propose_schema` infers for `raw_table`.

    Unless `is_same_file`, filters, corrections, dated bills and weather are dropped, as they are specific to
    a file.
    """
    proposed = asdict(propose_schema(raw_table))
    user_fields = {name: value for name, value in asdict(schema).items() if value != proposed[name]}
    if schema.joins:
        user_fields["id"] = schema.id
    if not is_same_file:
        user_fields["reading"] = ReadOptions(sheet=schema.reading.sheet)
        for name in ("filters", "corrections", "bills", "weather", "sales"):
            user_fields.pop(name, None)
    user_fields.pop("stated", None)
    return DataSchema(**user_fields, stated=tuple(user_fields))


def match_schema(user_schema: DataSchema, raw_table: RawTable, is_same_file: bool) -> DataSchema | None:
    """Return `user_schema` completed for `raw_table`, or None if it was made for other data.

    The same file may lack up to half of the columns, which are reported later. Another file must have them
    all, and no roles that can be inferred from its own column names.
    """
    schema = replace(propose_schema(raw_table, user_schema), stated=())
    missing_columns = _find_missing_columns(schema, raw_table)
    if is_same_file:
        return schema if 2 * len(missing_columns) <= len(list_required_columns(schema)) else None
    return None if missing_columns or propose_schema(raw_table).fuels else schema


def _resolve_end_use_keys(fuel: Fuel, name: str) -> tuple[str, ...]:
    """Return the keys that `name` refers to: an end use, a group, or several joined by +; else ()."""
    keys_by_name = {group.label.casefold(): group.end_uses for group in fuel.groups}
    for key, end_use in zip(fuel.keys, fuel.end_uses, strict=True):
        keys_by_name |= {end_use.column.casefold(): (key,), end_use.label.casefold(): (key,)}
    keys_by_name = {key: (key,) for key in fuel.keys} | keys_by_name
    parts = [name] if name.casefold() in keys_by_name else name.split("+")
    matches = [keys_by_name.get(part.strip().casefold(), ()) for part in parts]
    return tuple(dict.fromkeys(key for keys in matches for key in keys)) if all(matches) else ()


def add_pasted_officials(fuel: Fuel, text: str, scale: float, default_decimal: str = ".") -> Fuel:
    """Return `fuel` with the official figures in `text`, which replace those of the same end uses.

    Each line has a name, a total and optionally a standard error. The numbers are multiplied by `scale`.
    `default_decimal` is the decimal mark where the numbers do not determine it.
    """
    lines = [
        (line_number, line) for line_number, line in enumerate(text.splitlines(), 1) if line.strip(" \t;")
    ]
    rows = {
        line_number: [cell.strip() for cell in re.split("[\t;]", line.rstrip("\t; "))]
        for line_number, line in lines
    }
    cells = pa.array([cell for row in rows.values() for cell in row[1:] if is_number(cell)], pa.string())
    decimal_marks = detect_decimal_marks([cells])
    decimal = decimal_marks.pop() if len(decimal_marks) == 1 else default_decimal
    figures: dict[frozenset[str], OfficialEstimateSpec] = {}
    for line_number, (name, *values) in rows.items():
        end_use_keys = _resolve_end_use_keys(fuel, name)
        if line_number == lines[0][0] and values and not end_use_keys and not any(map(is_number, values)):
            continue  # A header row.
        numbers = parse_numbers(pa.array(values, pa.string()), decimal).numbers * scale
        if not 1 <= len(values) <= 2 or not np.all(numbers >= 0):
            raise UserError(
                f"Line {line_number} needs a name, a total and perhaps a standard error, with tabs or "
                "semicolons between them. The numbers cannot be negative."
            )
        if not end_use_keys:
            raise UserError(f"Line {line_number}: “{name}” is not an end use or a group of {fuel.name}.")
        if frozenset(end_use_keys) in figures:
            raise UserError(f"Line {line_number}: “{name}” is given twice.")
        labels = dict(zip(fuel.keys, fuel.labels, strict=True))
        is_group = any(group.label.casefold() == name.casefold() for group in fuel.groups)
        label = name if is_group else " + ".join(labels[key] for key in end_use_keys)
        figures[frozenset(end_use_keys)] = OfficialEstimateSpec(label, end_use_keys, (), *numbers.tolist())
    if not figures:
        raise UserError("Paste at least one row with a name and a total.")
    retained = (figure for figure in fuel.officials if frozenset(figure.end_uses) not in figures)
    return replace(fuel, officials=(*retained, *figures.values()))
