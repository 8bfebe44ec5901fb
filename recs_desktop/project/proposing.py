"""The proposed setup of a user's files, as the commands and the API return it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from recs_desktop.billing.attachments import get_file_settings
from recs_desktop.core.progress import Progress
from recs_desktop.preprocessing.setup.assembly import assemble_setup
from recs_desktop.preprocessing.setup.file_roles import FileRole
from recs_desktop.preprocessing.setup.input_files import FileLocation, iter_input_files, list_locations
from recs_desktop.project.loading import LoadResult, load_setup
from recs_desktop.schema.data_schema import DataSchema


def propose_setup(
    paths: Sequence[Path], paths_by_role: Mapping[FileRole, Path], progress: Progress
) -> LoadResult:
    """Load the setup that the window proposes for `paths`, and for files whose roles are specified."""
    roles = {FileLocation(path.absolute()): role for role, path in paths_by_role.items()}
    locations = list(dict.fromkeys([*list_locations(paths), *roles]))
    return load_setup(assemble_setup(list(iter_input_files(locations, progress)), roles, progress), progress)


def make_paths_relative(schema: DataSchema, homes_path: Path) -> DataSchema:
    """Return `schema` with the files in the directory of `homes_path` named relative to it."""

    def shorten_path(path: str) -> str:
        is_beside_homes = Path(path).is_relative_to(homes_path.parent)
        return Path(path).relative_to(homes_path.parent).as_posix() if is_beside_homes else path

    files = {
        role: replace(file, path=shorten_path(file.path)) for role, file in get_file_settings(schema).items()
    }
    files["bills"] = replace(files["bills"], more_paths=tuple(map(shorten_path, schema.bills.more_paths)))
    joins = tuple(replace(join, path=shorten_path(join.path)) for join in schema.joins)
    return replace(schema, joins=joins, **files)
