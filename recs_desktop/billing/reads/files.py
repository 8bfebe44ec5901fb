"""Listing the files of reads in a directory or a zip archive."""

import re
import shutil
import zipfile
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from recs_desktop.core.errors import UserError
from recs_desktop.core.temporary_directories import create_temporary_directory
from recs_desktop.io.chunks import GREEN_BUTTON_SUFFIX
from recs_desktop.io.reading import SUFFIXES, translate_read_errors
from recs_desktop.schema.limits import validate_limit

BILLS_SUFFIXES = (*SUFFIXES, GREEN_BUTTON_SUFFIX)


class ListedFile(NamedTuple):
    path: Path
    member: str
    """Its name within the zip archive `path`, or ""."""
    label: str
    """Its name relative to the directory or archive that the user chose."""


def _is_data_file(name: str) -> bool:
    """Hidden files, and those that macOS and Excel create beside others, are not data."""
    path = PurePosixPath(name)
    return path.suffix.lower() in BILLS_SUFFIXES and not any(
        part.startswith((".", "~$", "__MACOSX")) for part in path.parts
    )


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def list_archive_members(path: Path) -> list[str]:
    with translate_read_errors(path, "a zip archive"), zipfile.ZipFile(path) as archive:
        members = [entry for entry in archive.infolist() if _is_data_file(entry.filename)]
    validate_limit("bytes of text once unzipped", sum(entry.file_size for entry in members), path.name)
    return sorted(entry.filename for entry in members)


def list_files(paths: Sequence[Path]) -> list[ListedFile]:
    """Return each data file within `paths`, which are files, directories or zip archives."""
    files = []
    for path in paths:
        names = [path.name]
        if path.is_dir():
            names = sorted(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file())
            if not (names := list(filter(_is_data_file, names))):
                raise UserError(f"The directory {path.name} has no CSV, XML or other data file.")
        for name in names:
            file = path / name if path.is_dir() else path
            if is_archive(file):
                prefix = f"{PurePosixPath(name).with_suffix('')}/"
                files += [ListedFile(file, member, prefix + member) for member in list_archive_members(file)]
            else:
                files.append(ListedFile(file, "", name))
    return files


def iter_local_paths(files: Sequence[ListedFile]) -> Generator[tuple[Path, str]]:
    """Yield a readable path and the label of each of `files`. An extracted member lasts until the next."""
    with ExitStack() as cleanup, ExitStack() as open_archive:
        directory = archive = None
        for path, member, label in files:
            if not member:
                yield path, label
                continue
            directory = directory or cleanup.enter_context(create_temporary_directory(".reads.", ".part"))
            with translate_read_errors(path, "a zip archive"):
                if not archive or archive.filename != str(path):
                    open_archive.close()
                    archive = open_archive.enter_context(zipfile.ZipFile(path))
                target = directory / re.sub(r'[<>:"\\|?*]', "_", PurePosixPath(member).name)
                with archive.open(member) as source, target.open("wb") as destination:
                    shutil.copyfileobj(source, destination)
            yield target, label
            target.unlink()
