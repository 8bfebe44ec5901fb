"""Assembly of a survey and its proposed schema from files that are provided in any order."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from recs_desktop.billing.attachments import get_file_settings
from recs_desktop.billing.column_names import find_default_column
from recs_desktop.billing.columns import BILL_COLUMN_ROLES, find_amount_columns, resolve_bill_columns
from recs_desktop.billing.detection import get_label_columns
from recs_desktop.billing.reads.home_ids import HomeIds
from recs_desktop.billing.reads.importer import read_bills
from recs_desktop.billing.reads.layout import ReadLayout, infer_layout
from recs_desktop.billing.reads.wide_tables import find_day_columns
from recs_desktop.billing.sales.reader import resolve_sales_columns
from recs_desktop.billing.weather.columns import find_statistic_column, resolve_weather_columns
from recs_desktop.billing.weather.matching import resolve_home_columns
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.io.chunks import is_green_button
from recs_desktop.io.joins import join_tables
from recs_desktop.io.reading import mark_public_file
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.preprocessing.setup.billed_fuels import list_amount_columns, list_billed_fuels
from recs_desktop.preprocessing.setup.editing import adapt_schema
from recs_desktop.preprocessing.setup.estimate_sources import get_estimate_source
from recs_desktop.preprocessing.setup.file_roles import (
    CALENDAR_ROLES,
    FileRole,
    find_home_link,
    find_seasonal_column,
    find_time_column,
    has_energy_amounts,
    infer_file_role,
    list_monthly_amount_columns,
    select_homes_file,
)
from recs_desktop.preprocessing.setup.fuel_setup import propose_annual_fuels, propose_dated_fuels
from recs_desktop.preprocessing.setup.input_files import (
    FileLocation,
    InputFile,
    UnusedFile,
)
from recs_desktop.preprocessing.setup.links import find_link, infer_id_columns, list_code_columns
from recs_desktop.preprocessing.setup.presentation import propose_survey_unit, propose_unit_system
from recs_desktop.preprocessing.setup.proposal import propose_schema, resolve_schema
from recs_desktop.preprocessing.setup.sample_design import propose_sample_design
from recs_desktop.schema.data_schema import BillsFile, DataSchema, Join, SalesFile, SimulatorFile, WeatherFile
from recs_desktop.schema.limits import validate_limit
from recs_desktop.schema.raw_table import RawTable

ROLE_ORDER: tuple[FileRole, ...] = ("joined", "bills", "weather", "sales", "homes", "unused")
"""Files are attached in this order, since a joined file may hold the column that links the others."""
MIN_MONOTONIC_SHARE = 0.95
RETAINED_BILL_SETTINGS = ("fuel_names", "btu_per_unit", "delivered", "change", "time_zone")


@dataclass(frozen=True, eq=False)
class Setup:
    data: LoadedSurvey
    """The homes with their other files, and the proposed schema. The datasets are not built."""
    unused_files: tuple[UnusedFile, ...] = ()


def locate_file(
    data: LoadedSurvey, settings: Join | BillsFile | WeatherFile | SalesFile | SimulatorFile
) -> FileLocation | None:
    """Return the location of the file that `settings` name, or None if its table came from no file."""
    directory = data.path.parent if data.path else Path()
    return FileLocation(directory / settings.path, settings.reading) if settings.path else None


def locate_more_bills(data: LoadedSurvey) -> list[FileLocation]:
    directory = data.path.parent if data.path else Path()
    return [FileLocation(directory / path) for path in data.layout.bills.more_paths]


def list_file_locations(data: LoadedSurvey) -> list[FileLocation]:
    """Return the location of the homes, and of every file that their schema names."""
    schema = data.layout
    other_locations = (
        locate_file(data, file) for file in (*schema.joins, *get_file_settings(schema).values())
    )
    homes_location = FileLocation(data.path, schema.reading) if data.path else None
    return list(filter(None, [homes_location, *other_locations, *locate_more_bills(data)]))


def detach_file(data: LoadedSurvey, location: FileLocation) -> DataSchema:
    """Return the schema of `data` without the joined or attached file at `location`, if it has that file."""
    schema = data.layout
    defaults = {
        role: type(settings)()
        for role, settings in get_file_settings(schema).items()
        if locate_file(data, settings) == location
    }
    if schema.bills.more_paths:
        paths = [schema.bills.path, *schema.bills.more_paths]
        locations = [locate_file(data, schema.bills), *locate_more_bills(data)]
        first_path, *more_paths = compress(paths, (other != location for other in locations))
        defaults["bills"] = replace(schema.bills, path=first_path, more_paths=tuple(more_paths))
    is_retained = [locate_file(data, join) != location for join in schema.joins]
    row_columns = [
        join.row_column
        for join, keep in zip(data.source.history.joins, is_retained, strict=False)
        if not keep
    ]
    return replace(
        schema,
        joins=tuple(compress(schema.joins, is_retained)),
        filters=tuple(rule for rule in schema.filters if rule.column not in row_columns),
        **defaults,
    )


def _attach_table(raw_table: RawTable, role: str, table: RawTable) -> RawTable:
    return dataclasses.replace(raw_table, attached={**raw_table.attached, role: table})


def _attach_join(raw_table: RawTable, schema: DataSchema, file: InputFile) -> tuple[RawTable, DataSchema]:
    home_id, file_id = infer_id_columns(raw_table, schema.id, file.table, "")
    join = Join(str(file.location.path), file_id, file.location.reading)
    joined = join_tables(raw_table, home_id, file.table, file_id)
    return joined, adapt_schema(replace(schema, id=home_id, joins=(*schema.joins, join)), joined)


def list_amount_candidates(file: RawTable, settings: BillsFile) -> list[str]:
    """Return the columns of the bills `file` that hold quantities and have no role other than the amount."""
    assigned = {getattr(settings, role) for role in BILL_COLUMN_ROLES if role != "amount"}
    assigned |= {find_default_column(file, role) for role in CALENDAR_ROLES}
    return [name for name in list_amount_columns(file) if name not in assigned]


def _guess_amount_column(file: RawTable, id_column: str, candidates: list[str]) -> str:
    """Return the candidate with the largest numbers, apart from meter readings and invoice numbers.

    Among quantities such as days, energy and money, that is usually the energy.
    """
    values = file.frame[candidates].select_dtypes("number")
    steps = values.groupby(file.get_column(id_column) if id_column else np.zeros(len(values))).diff().dropna()
    is_cumulative = ((steps >= 0).mean() > MIN_MONOTONIC_SHARE) | ((steps <= 0).mean() > MIN_MONOTONIC_SHARE)
    means = values.mean().mask(is_cumulative, 0)
    return str(means.idxmax()) if len(means) else candidates[0]


def _infer_read_layout(raw_table: RawTable, schema: DataSchema, table: RawTable) -> ReadLayout:
    return infer_layout(table, DataSchema(id=schema.id), HomeIds.select_column(raw_table, schema.id))


def _has_unlinked_reads(raw_table: RawTable, schema: DataSchema, file: InputFile) -> bool:
    """Return whether `file` holds reads whose homes are named by headings or files, and not by a column."""
    if file.is_reads_sample:
        return True
    if not (find_time_column(file.table) or find_day_columns(file.table)):
        return False
    try:
        layout = _infer_read_layout(raw_table, schema, file.table)
    except UserError:
        return False  # Attaching the file reports this error.
    is_home_file = HomeIds.select_column(raw_table, schema.id).is_home_file(file.table)
    return bool(layout.amounts and ((layout.wide and layout.settings.id) or is_home_file))


def _attach_bills(
    raw_table: RawTable,
    schema: DataSchema,
    file: InputFile,
    other_files: Sequence[InputFile],
    progress: Progress,
) -> tuple[RawTable, DataSchema]:
    """Attach the bills of all the files. Settings that do not depend on a file are retained."""
    table = file.table
    previous = schema.bills
    settings = BillsFile(
        path=str(file.location.path),
        reading=file.location.reading,
        more_paths=tuple(str(other.location.path) for other in other_files),
        **{name: getattr(previous, name) for name in RETAINED_BILL_SETTINGS},
    )
    layout = _infer_read_layout(raw_table, schema, table)
    is_collection = file.location.path.is_dir() or is_green_button(file.location.path)
    is_linked = not (
        layout.wide or is_collection or HomeIds.select_column(raw_table, schema.id).is_home_file(table)
    )
    if is_linked and (link := find_home_link(raw_table, schema.id, table)):
        schema = replace(schema, id=link.home_column)
        if link.file_column != resolve_bill_columns(table, replace(schema, bills=settings)).id:
            settings = replace(settings, id=link.file_column)
    resolved = resolve_bill_columns(table, replace(schema, bills=settings))
    try:
        find_amount_columns(table, resolved)
    except UserError:
        if not layout.amounts and is_linked and (candidates := list_amount_candidates(table, resolved)):
            amount = _guess_amount_column(table, resolved.id, candidates)
            # An explicit amount with no explicit exports would mean that only imports count.
            settings = replace(settings, amount=amount, exported=resolved.exported)
    schema = replace(schema, bills=settings)
    if file.is_reads_sample or other_files or layout.needs_import or not is_linked:
        table = read_bills(Path(), raw_table, schema, progress)
        if table.history.reads:
            schema = replace(schema, id=table.frame.columns[0])
    return _attach_table(raw_table, "bills", table), schema


def _attach_weather(raw_table: RawTable, schema: DataSchema, file: InputFile) -> tuple[RawTable, DataSchema]:
    table = file.table
    raw_table = _attach_table(raw_table, "weather", table)
    location = file.location
    settings = WeatherFile(str(location.path), location.reading, home_state=schema.weather.home_state)
    if not resolve_weather_columns(table, settings, raw_table).date:
        settings = replace(settings, date=find_time_column(table))
    resolved = resolve_weather_columns(table, settings, raw_table)
    if not (resolved.temperature or find_statistic_column(table, "max")):
        settings = replace(settings, temperature=find_seasonal_column(table))
    if resolved.station and not resolve_home_columns(raw_table, settings).home_station:
        link = find_link(raw_table, list_code_columns(raw_table), table, [resolved.station])
        settings = replace(settings, home_station=link.home_column if link else "")
    return raw_table, replace(schema, weather=settings)


def _attach_sales(raw_table: RawTable, schema: DataSchema, file: InputFile) -> tuple[RawTable, DataSchema]:
    table = file.table
    settings = SalesFile(path=str(file.location.path), reading=file.location.reading)
    resolved = resolve_sales_columns(table, settings)
    if not resolved.month:
        settings = replace(settings, month=find_time_column(table))
    assigned = (resolved.year, resolved.month, resolved.customers)
    quantities = [name for name in list_amount_columns(table) if name not in assigned]
    if not resolved.amount and len(quantities) == 1:
        settings = replace(settings, amount=quantities[0])
    if not (find_default_column(table, "station") or find_default_column(table, "state")):
        labels = [name for name in get_label_columns(table) if name not in (resolved.fuel, resolved.unit)]
        areas = [resolved.area] if resolved.area else labels
        if link := find_link(raw_table, list_code_columns(raw_table), table, areas):
            settings = replace(settings, area=link.file_column, home_area=link.home_column)
    return _attach_table(raw_table, "sales", table), replace(schema, sales=settings)


_ATTACH_FUNCTIONS: dict[str, Callable[[RawTable, DataSchema, InputFile], tuple[RawTable, DataSchema]]] = {
    "sales": _attach_sales,
    "joined": _attach_join,
    "weather": _attach_weather,
}
_UNUSED_REASONS: dict[FileRole, str] = {
    "homes": "It looks like another survey, or another version of the homes.",
    "unused": "None of its columns matches the homes' IDs, and it is not weather or sales.",
}


def _propose_fuels(raw_table: RawTable, schema: DataSchema, has_new_bills: bool) -> DataSchema:
    """Add the fuels that the bills show, unless the file's own layout or columns of estimates define them."""
    schema = resolve_schema(raw_table, schema)
    has_own_estimates = any(fuel.end_uses and get_estimate_source(fuel) == "columns" for fuel in schema.fuels)
    if schema.recognised or has_own_estimates:
        return schema
    has_bills = "bills" in raw_table.attached
    if not has_bills:
        schema = replace(schema, fuels=tuple(fuel for fuel in schema.fuels if fuel.bill))
    had_fuels = bool(schema.fuels)
    if has_new_bills or (has_bills and not had_fuels):
        schema = propose_dated_fuels(raw_table, schema)
    return schema if had_fuels else propose_annual_fuels(raw_table, schema)


def _infer_role(file: InputFile, raw_table: RawTable, schema: DataSchema) -> FileRole:
    is_reads = _has_unlinked_reads(raw_table, schema, file)
    return "bills" if is_reads else infer_file_role(file.table, raw_table, schema.id)


def _names_energy(file: InputFile) -> bool:
    return file.is_reads_sample or has_energy_amounts(file.table)


def _list_retained_bills(data: LoadedSurvey, new_bills: InputFile) -> list[InputFile]:
    """Return the bills that `data` has, if `new_bills` are of other fuels and so do not replace them."""
    location = locate_file(data, data.layout.bills)
    if not (location and location.path.exists() and (table := data.source.attached.get("bills"))):
        return []
    old_names = {fuel.name for fuel in list_billed_fuels(data.source, data.layout)}
    new_fuels = list_billed_fuels(_attach_table(data.source, "bills", new_bills.table), DataSchema())
    if not new_fuels or any(fuel.name in old_names for fuel in new_fuels):
        return []
    return [InputFile(other, table) for other in (location, *locate_more_bills(data))]


def _select_combined_bills(files: Sequence[InputFile]) -> Sequence[InputFile]:
    """Return those of `files`, after the first, that are read with it. Monthly columns and sheets are not."""
    combined = [
        file
        for file in files
        if not (file.location.reading.sheet or list_monthly_amount_columns(file.table))
        and (_names_energy(file) or not _names_energy(files[0]))
    ]
    return combined[1:] if combined[:1] == files[:1] else []


def add_files(
    setup: Setup,
    files: Sequence[InputFile | UnusedFile],
    roles: Mapping[FileLocation, FileRole],
    progress: Progress = SILENT,
) -> Setup:
    """Return `setup` with `files` attached, each in its role from `roles` or else in its inferred role."""
    raw_table = setup.data.source
    schema = setup.data.layout
    locations = {file.location for file in files}
    unused_files = [file for file in setup.unused_files if file.location not in locations]
    unused_files += [file for file in files if isinstance(file, UnusedFile)]
    role_by_file = {
        file: roles.get(file.location) or _infer_role(file, raw_table, schema)
        for file in files
        if isinstance(file, InputFile)
    }

    def rank_file(file: InputFile) -> tuple[int, bool, bool, int]:
        role = role_by_file[file]
        lacks_energy = role == "bills" and not _names_energy(file)
        return ROLE_ORDER.index(role), file.location not in roles, lacks_energy, -len(file.table.frame)

    filled_roles: dict[FileRole, str] = {}
    ranked_files = sorted(role_by_file, key=rank_file)
    bills = [file for file in ranked_files if role_by_file[file] == "bills"]
    retained_bills = _list_retained_bills(setup.data, bills[0]) if bills else []
    more_bills = _select_combined_bills([*bills, *retained_bills])
    attach_functions = _ATTACH_FUNCTIONS | {
        "bills": partial(_attach_bills, other_files=more_bills, progress=progress)
    }
    for file in ranked_files:
        role = role_by_file[file]
        if file in more_bills:
            continue
        if role in _UNUSED_REASONS:
            unused_files.append(UnusedFile(file.location, _UNUSED_REASONS[role]))
        elif role in filled_roles and role != "joined":
            reason = f"It holds {role} too, and a study takes one such file: {filled_roles[role]}."
            unused_files.append(UnusedFile(file.location, reason))
        else:
            try:
                raw_table, schema = attach_functions[role](raw_table, schema, file)
                filled_roles[role] = file.location.name
            except UserError as error:
                unused_files.append(UnusedFile(file.location, str(error)))
    attached_locations = list_file_locations(LoadedSurvey(raw_table, schema, (), setup.data.path))
    unused_files += [
        UnusedFile(location, "A file that you added later took its place.")
        for location in list_file_locations(setup.data)
        if location not in attached_locations
    ]
    if not (schema.fuels or schema.recognised):
        schema = resolve_schema(raw_table, schema)
    if not (schema.fuels or schema.recognised):
        schema = propose_survey_unit(raw_table, propose_sample_design(raw_table, schema))
    # The questions, which come with the fuels, may show a unit that no column's name does.
    schema = propose_unit_system(raw_table, _propose_fuels(raw_table, schema, "bills" in filled_roles))
    return Setup(LoadedSurvey(raw_table, schema, (), setup.data.path), tuple(unused_files))


def assemble_setup(
    files: Sequence[InputFile | UnusedFile],
    roles: Mapping[FileLocation, FileRole],
    progress: Progress = SILENT,
) -> Setup:
    """Return the setup that `files` imply. `roles` has the roles that the user has specified."""
    readable = [file for file in files if isinstance(file, InputFile)]
    homes = next((file for file in readable if roles.get(file.location) == "homes"), None)
    homes = homes or select_homes_file([file for file in readable if file.location not in roles])
    if not homes:
        if not readable:
            raise UserError(" ".join(file.reason for file in files if isinstance(file, UnusedFile)))
        names = ", ".join(file.location.name for file in readable)
        raise UserError(f"{names}: no table has a row for each home. Add the file of homes.")
    validate_limit("homes", len(homes.table.frame), homes.table.name)
    raw_table = mark_public_file(homes.table)
    schema = propose_schema(raw_table, DataSchema(reading=homes.location.reading))
    other_files = [file for file in files if file is not homes]
    setup = add_files(
        Setup(LoadedSurvey(raw_table, schema, (), homes.location.path)), other_files, roles, progress
    )
    is_settled = schema.fuels or schema.recognised or "bills" in setup.data.source.attached
    # The homes' own file may have a column of bills for each month.
    if not is_settled and list_monthly_amount_columns(raw_table):
        return add_files(setup, [homes], {homes.location: "bills"}, progress)
    return setup


def is_other_survey(files: Sequence[InputFile | UnusedFile], data: LoadedSurvey) -> bool:
    """Return whether `files` have homes of their own, as opposed to more information on those of `data`."""
    readable = [file for file in files if isinstance(file, InputFile)]
    if not (homes := select_homes_file(readable)):
        return False
    if not data.path or homes.location.path == data.path or propose_schema(homes.table).fuels:
        return True
    roles = {file: _infer_role(file, data.source, data.layout) for file in readable}
    is_complete = len(readable) > 1 and "bills" in roles.values() and roles[homes] != "bills"
    return roles[homes] in ("homes", "unused") or (is_complete and bool(data.datasets))
