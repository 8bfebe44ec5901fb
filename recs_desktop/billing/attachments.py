"""Attaching the bills, weather and sales files to the table of homes, and adapting its schema to them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import FROM_BILLS_SUFFIX, strip_unit_gloss
from recs_desktop.billing.columns import find_amount_columns, resolve_bill_columns
from recs_desktop.billing.detection import encode_labels
from recs_desktop.billing.reads.importer import read_bills, read_bills_frame
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.io.reading import DEFAULT_SCHEMA, read_file, read_frame
from recs_desktop.schema.data_schema import BillsFile, DataSchema, Fuel, SalesFile, SimulatorFile, WeatherFile
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_name, infer_fuel_from_unit


def get_file_settings(schema: DataSchema) -> dict[str, BillsFile | WeatherFile | SalesFile | SimulatorFile]:
    return {
        "bills": schema.bills,
        "weather": schema.weather,
        "sales": schema.sales,
        "simulator": schema.simulator,
    }


def attach_files(
    raw_table: RawTable,
    schema: DataSchema,
    path: Path | None,
    progress: Progress = SILENT,
    previous_schema: DataSchema = DEFAULT_SCHEMA,
) -> RawTable:
    """Return `raw_table` with the bills, weather and sales files that `schema` names attached.

    Relative paths are resolved against the directory of `path`, the file of homes. A file that was read with
    the same settings under `previous_schema` is not read again, so a saved project does not need its files.
    """
    attached = dict(raw_table.attached)
    directory = path.parent if path else Path()
    for role, settings in get_file_settings(schema).items():
        previous = get_file_settings(previous_schema)[role]
        if not settings.path:
            if previous.path:
                attached.pop(role, None)
            elif role == "bills" and role in attached and previous_schema is not DEFAULT_SCHEMA:
                _validate_frame_settings(attached[role], schema, previous_schema)
        elif role == "bills":
            if _needs_reading(attached.get(role), schema, previous_schema):
                attached[role] = read_bills(directory, raw_table, schema, progress)
        elif role not in attached or (settings.path, settings.reading) != (previous.path, previous.reading):
            attached[role] = read_file(directory / settings.path, settings.reading, progress, "rows")
    return raw_table if attached == raw_table.attached else dataclasses.replace(raw_table, attached=attached)


def _get_import_settings(schema: DataSchema) -> tuple[object, ...]:
    """Return the settings that apply before reads are summed to days."""
    settings = replace(
        schema.bills, fuel_names={}, btu_per_unit={}, delivered={}, period="", year=0, change=""
    )
    return replace(settings, confirmed=()), "codes" in settings.confirmed, schema.missing


def _needs_reading(bills: RawTable | None, schema: DataSchema, previous_schema: DataSchema) -> bool:
    """Return whether `bills`, which were read under `previous_schema`, would differ under `schema`."""
    if bills is None:
        return True
    if bills.history.reads or bills.history.is_excerpt:
        # Setting the ID column to the one that the import found changes nothing.
        has_other_id = schema.id not in ("", previous_schema.id, bills.frame.columns[0])
        return has_other_id or _get_import_settings(schema) != _get_import_settings(previous_schema)
    current, previous = (
        (file.path, file.more_paths, file.reading) for file in (schema.bills, previous_schema.bills)
    )
    return current != previous


def _validate_frame_settings(bills: RawTable, schema: DataSchema, previous_schema: DataSchema) -> None:
    """Raise UserError if `schema` changes how reads that came from no file were summed to days."""
    if bills.history.reads and _get_import_settings(schema) != _get_import_settings(previous_schema):
        raise UserError(
            f"{bills.name} holds reads that were summed to days. Choose their file to change how."
        )


def attach_frames(
    raw_table: RawTable, frames: Mapping[str, pd.DataFrame], schema: DataSchema, progress: Progress = SILENT
) -> RawTable:
    """Return `raw_table` with `frames` attached. Their keys are those of `get_file_settings`."""
    tables = {
        role: read_bills_frame(frame, raw_table, schema, progress)
        if role == "bills"
        else read_frame(frame, f"The table of {role}", row_limit_name="rows")
        for role, frame in frames.items()
    }
    return dataclasses.replace(raw_table, attached={**raw_table.attached, **tables}) if tables else raw_table


def merge_file_settings(template: DataSchema, current: DataSchema) -> DataSchema:
    """Return `template` with the bills, weather and sales files of `current`, unless it names other files."""
    merged: dict[str, Any] = {}
    for (role, template_settings), current_settings in zip(
        get_file_settings(template).items(), get_file_settings(current).values(), strict=True
    ):
        if template_settings == type(template_settings)():
            merged[role] = current_settings
        elif template_settings.path in ("", PureWindowsPath(current_settings.path).name):
            merged[role] = replace(
                template_settings, path=current_settings.path, reading=current_settings.reading
            )
            if role == "bills":
                merged[role] = replace(merged[role], more_paths=current.bills.more_paths)
    return replace(template, **merged)


def add_annual_columns(raw_table: RawTable, schema: DataSchema) -> tuple[RawTable, DataSchema]:
    """Add a blank annual bill column for each fuel that has none, if dated bills are attached.

    Calendarisation fills those columns later, so the homes need no annual total.
    """
    for role, settings in get_file_settings(schema).items():
        if settings.path and role not in raw_table.attached:
            raise UserError(f"{Path(settings.path).name} was not read as the {role} file. Choose it again.")
    if "bills" not in raw_table.attached:
        if "weather" in raw_table.attached and not ("sales" in raw_table.attached or schema.questions):
            raise UserError(
                "Weather is used only with dated bills, monthly sales or estimates from answers. Add one of "
                "those, or remove the weather."
            )
        return raw_table, schema
    fuels = tuple(replace(fuel, bill=fuel.bill or fuel.name + FROM_BILLS_SUFFIX) for fuel in schema.fuels)
    names = [name for fuel in fuels for name in (fuel.bill, fuel.cost) if name.endswith(FROM_BILLS_SUFFIX)]
    frame = raw_table.frame.assign(**dict.fromkeys(names, np.nan))
    id_column = schema.id or raw_table.find_column(
        resolve_bill_columns(raw_table.attached["bills"], schema).id
    )
    return dataclasses.replace(raw_table, frame=frame), replace(schema, id=id_column, fuels=fuels)


def infer_fuel_from_bills(fuel: Fuel, raw_table: RawTable, schema: DataSchema) -> Fuel:
    """Return the single `fuel` of a generic schema, with the name and unit that its bills indicate.

    It remains electricity unless all the bills are of one other fuel.
    """
    if not (file := raw_table.attached.get("bills")):
        return fuel
    settings = resolve_bill_columns(file, schema)
    try:
        columns = find_amount_columns(file, settings)
        units = set(map(strip_unit_gloss, encode_labels(file, settings.unit)[1]))
        units = (units | {column.unit for column in columns}) - {""}
        names = {*encode_labels(file, settings.fuel)[1], *(column.fuel for column in columns)} - {""}
    except UserError:
        return fuel  # Building the dataset reports this error, at a stage where the user can correct it.
    fuel_types = {infer_fuel_from_name(name) or name for name in names}
    if not fuel_types:
        fuel_types = set(map(infer_fuel_from_unit, units)) - {""}
    if len(fuel_types) != 1 or ELECTRICITY in fuel_types:
        return fuel
    unit = min(units) if len(units) == 1 else "therms"
    return replace(fuel, name=min(fuel_types), unit=unit, unit_assumed=len(units) != 1)
