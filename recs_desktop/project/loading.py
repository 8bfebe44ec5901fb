"""Loading a data file for the window. The table is kept after an error, so its schema can be corrected."""

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from recs_desktop.billing.attachments import attach_files, get_file_settings
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.derived_columns.derivation import add_derived_columns
from recs_desktop.engineering.fuels import uses_built_in_estimates
from recs_desktop.io.reading import EncodingError, read_raw_table
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey, warm_caches
from recs_desktop.preprocessing.setup.assembly import (
    Setup,
    add_files,
    assemble_setup,
    detach_file,
    list_file_locations,
)
from recs_desktop.preprocessing.setup.editing import adapt_schema, extract_user_settings, match_schema
from recs_desktop.preprocessing.setup.file_roles import FileRole
from recs_desktop.preprocessing.setup.input_files import (
    FileLocation,
    InputFile,
    UnusedFile,
    iter_input_files,
    read_input_file,
)
from recs_desktop.preprocessing.setup.proposal import resolve_schema
from recs_desktop.preprocessing.setup.residual_end_use import add_residual_end_uses
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.issues import DataValidationError, ValidationIssue
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.study import build_loaded_survey


@dataclass(frozen=True, eq=False)
class LoadResult:
    """The result of applying a schema to a data file, whether or not it succeeded."""

    data: LoadedSurvey
    read_schema: DataSchema
    """The schema with which the raw table, its bills and its weather were read."""
    failure: UserError | None = None
    derived_table: RawTable | None = None
    """If no dataset was built: the raw table with its derived columns, if those could be computed."""
    notice: str = ""
    """A message for the user about a file that has just been opened."""
    unused_files: tuple[UnusedFile, ...] = ()

    @property
    def error(self) -> str:
        return str(self.failure or "")

    @property
    def table(self) -> RawTable:
        """The table with built-in estimates and without filtered homes, once the datasets build."""
        return (
            self.data.datasets[0].raw_table if self.data.datasets else self.derived_table or self.data.source
        )

    @property
    def unfiltered_table(self) -> RawTable:
        """`table` including the homes that the filters exclude."""
        return self.table.unfiltered or self.table

    @property
    def issues(self) -> tuple[ValidationIssue, ...]:
        return self.failure.issues if isinstance(self.failure, DataValidationError) else ()


def _get_read_settings(schema: DataSchema) -> tuple[object, ...]:
    """Return the fields of `schema` that determine how the data file is read and joined."""
    return schema.reading, schema.joins, schema.id if schema.joins else ""


def has_unassigned_roles(fuel: Fuel, loaded_survey: LoadedSurvey) -> bool:
    """Return whether `fuel` has no end uses, no bills, or no questions for its built-in estimates."""
    schema = loaded_survey.layout
    needs_questions = uses_built_in_estimates(fuel) and not (schema.recognised or schema.questions)
    return needs_questions or not (fuel.end_uses and (fuel.bill or "bills" in loaded_survey.source.attached))


def _strip_traceback(error: UserError) -> UserError:
    """Drop the traceback and chained exceptions, which keep the arrays of every stack frame alive."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


def _reread_homes(
    loaded: LoadedSurvey, read_schema: DataSchema, progress: Progress
) -> tuple[LoadedSurvey, DataSchema]:
    """Return `loaded` and `read_schema` after reading the homes again, if their read settings differ."""
    if not loaded.path or _get_read_settings(read_schema) == _get_read_settings(loaded.layout):
        return loaded, read_schema
    raw_table = read_raw_table(loaded.path, loaded.layout, progress)
    raw_table = dataclasses.replace(raw_table, attached=loaded.source.attached)
    schema = adapt_schema(loaded.layout, raw_table)
    return LoadedSurvey(raw_table, schema, (), loaded.path), replace(schema, **get_file_settings(read_schema))


def try_load_survey(loaded: LoadedSurvey, read_schema: DataSchema, progress: Progress) -> LoadResult:
    """Build the datasets of `loaded` under its schema, and return any `UserError` in the result.

    A file is read again only if its read settings differ from those in `read_schema`.
    """
    loaded = dataclasses.replace(loaded, datasets=())
    failure = None
    derived_table = None
    try:
        loaded, read_schema = _reread_homes(loaded, read_schema, progress)
        raw_table = attach_files(loaded.source, loaded.layout, loaded.path, progress, read_schema)
        # Dated bills may complete the schema of a file with the generic column names.
        has_new_files = raw_table.attached != loaded.source.attached
        schema = (resolve_schema if has_new_files else add_residual_end_uses)(raw_table, loaded.layout)
        loaded = LoadedSurvey(raw_table, schema, (), loaded.path)
        read_schema = schema
        if schema.fuels and not any(has_unassigned_roles(fuel, loaded) for fuel in schema.fuels):
            loaded = build_loaded_survey(raw_table, schema, progress, loaded.path)
        else:
            derived_table = add_derived_columns(raw_table, schema, progress)
    except UserError as error:
        failure = _strip_traceback(error)
        with suppress(UserError):
            derived_table = add_derived_columns(loaded.source, loaded.layout, progress)
    warm_caches(loaded)
    return LoadResult(loaded, read_schema, failure, derived_table)


def _read_with_previous_schema(previous: LoadedSurvey, path: Path, progress: Progress) -> LoadedSurvey | None:
    """Read `path` with the schema of `previous`. Return None if that schema does not fit the file."""
    is_same_file = previous.source.name == path.name
    user_schema = extract_user_settings(previous.layout, previous.source, is_same_file)
    if user_schema == DataSchema() or not (is_same_file or user_schema.fuels):
        return None
    try:
        raw_table = attach_files(read_raw_table(path, user_schema, progress), user_schema, path, progress)
    except EncodingError:
        return None
    except UserError:
        # A joined file may have moved. Its entry is kept, so that the user can correct the path.
        if not (is_same_file and (user_schema.joins or user_schema.bills.path)):
            return None
        raw_table = read_raw_table(path, DataSchema(reading=user_schema.reading), progress)
        return LoadedSurvey(raw_table, previous.layout, (), path)
    schema = match_schema(user_schema, raw_table, is_same_file)
    return LoadedSurvey(raw_table, schema, (), path) if schema else None


def _format_schema_reuse_notice(previous: LoadedSurvey, loaded_survey: LoadedSurvey) -> str:
    """Say that a schema was reused, so that one year's survey is not silently joined to another's bills."""
    if loaded_survey.source.name == previous.source.name:
        return ""
    joined_names = [Path(join.path).name for join in loaded_survey.layout.joins]
    join_clause = (
        f", and is joined to {join_with_and(joined_names)}. If that is wrong, change it under Review"
        if joined_names
        else ""
    )
    return f"{loaded_survey.source.name} has the roles that you gave {previous.source.name}{join_clause}."


def reopen_data_file(path: Path, previous: LoadedSurvey, progress: Progress) -> LoadResult | None:
    """Load `path` with the roles and joins of `previous`. Return None if those do not fit the file."""
    if not (loaded := _read_with_previous_schema(previous, path, progress)):
        return None
    is_joined = len(loaded.source.history.joins) == len(loaded.layout.joins)
    read_schema = loaded.layout if is_joined else DataSchema(reading=loaded.layout.reading)
    notice = _format_schema_reuse_notice(previous, loaded)
    return dataclasses.replace(try_load_survey(loaded, read_schema, progress), notice=notice)


def load_setup(setup: Setup, progress: Progress) -> LoadResult:
    load_result = try_load_survey(setup.data, setup.data.layout, progress)
    return dataclasses.replace(load_result, unused_files=setup.unused_files)


def _get_current_setup(load_result: LoadResult, schema: DataSchema, progress: Progress) -> Setup:
    """Return the setup of `load_result` under `schema`, with exactly the files that `schema` names."""
    loaded = dataclasses.replace(load_result.data, layout=schema, datasets=())
    loaded, read_schema = _reread_homes(loaded, load_result.read_schema, progress)
    raw_table = attach_files(loaded.source, loaded.layout, loaded.path, progress, read_schema)
    return Setup(dataclasses.replace(loaded, source=raw_table), load_result.unused_files)


def add_data_files(
    load_result: LoadResult,
    files: Sequence[InputFile | UnusedFile],
    roles: Mapping[FileLocation, FileRole],
    progress: Progress,
) -> LoadResult:
    """Return `load_result` with `files` added. A file that it already has is replaced by its new contents."""
    schema = load_result.data.layout
    for file in files:
        schema = detach_file(dataclasses.replace(load_result.data, layout=schema), file.location)
    return load_setup(
        add_files(_get_current_setup(load_result, schema, progress), files, roles, progress), progress
    )


def change_file_role(
    load_result: LoadResult, location: FileLocation, role: FileRole, progress: Progress
) -> LoadResult:
    """Return `load_result` with the file at `location` in `role`. New homes get a new proposal."""
    if role == "homes":
        locations = [
            *list_file_locations(load_result.data),
            *(file.location for file in load_result.unused_files),
        ]
        files = list(iter_input_files(list(dict.fromkeys(locations)), progress))
        return load_setup(assemble_setup(files, {location: role}, progress), progress)
    if role == "unused":
        file: InputFile | UnusedFile = UnusedFile(location, "You chose not to use it.", is_doubtful=False)
    else:
        file = read_input_file(location, progress)
    return add_data_files(load_result, [file], {location: role}, progress)
