"""Paths of bundled resources, and atomic writing of output files."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recs_desktop.core.errors import UserError
from recs_desktop.core.temporary_directories import (
    create_temporary_directory,
    is_in_temporary_directory,
    prepare_for_move,
)

PACKAGE_DIRECTORY = Path(__file__).parents[1]
_RESERVED_ON_WINDOWS = re.compile(r"^(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(?= *(\.|$))", re.IGNORECASE)


def get_resource_path(directory_name: str) -> Path:
    """Return the path of the bundled directory `resources`, `stan` or `docs`.

    It is inside the package in a built distribution, and beside the package in a checkout.
    """
    packaged_path = PACKAGE_DIRECTORY / directory_name
    return packaged_path if packaged_path.is_dir() else PACKAGE_DIRECTORY.parent / directory_name


def sanitize_filename(name: str) -> str:
    """Append "_" to a device name that Windows reserves with any extension, such as `con`."""
    return _RESERVED_ON_WINDOWS.sub(r"\1_", name)


def resolve_writable_path(path: Path) -> Path:
    """Return `path`, or its target if it is a symbolic link.

    Raises UserError if the result exists and is read-only or not a regular file.
    """
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    if target.exists() and not target.is_file():
        raise UserError(f"{path} could not be written: it is not a file.")
    if target.exists() and is_read_only(target):
        raise UserError(f"{path} is read-only, and has been left as it is. Choose another name.")
    return target


def is_read_only(path: Path) -> bool:
    # os.access is always true for an administrator, so the permission bits are checked too.
    return not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222)


def finalize_temporary_file(temporary_path: Path, target: Path) -> Path:
    """Flush `temporary_path` to disk, give it the permissions of `target`, and return the path to move."""
    temporary_path = prepare_for_move(temporary_path)
    with temporary_path.open("rb+") as file:
        os.fsync(file.fileno())
    if target.is_file():
        shutil.copymode(target, temporary_path)
    return temporary_path


def build_replace_error(name: object, error: OSError) -> UserError:
    return UserError(
        f"{name} could not be replaced: {error.strerror or error}. "
        "Close it if it is open in Excel or another program, and try again. Nothing has changed."
    )


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a private temporary path, which replaces `path` once it is complete and flushed to disk.

    A `path` that is already in a temporary directory is yielded unchanged.
    """
    try:
        if is_in_temporary_directory(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield path
            return
        target = resolve_writable_path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(
            f".{target.stem[:40]}.", f".part{target.suffix[:10]}", target.parent
        ) as directory:
            yield (temporary_path := directory / f"output{path.suffix}")
            temporary_path = finalize_temporary_file(temporary_path, target)
            try:
                temporary_path.replace(target)
            except PermissionError as error:
                raise build_replace_error(path, error) from error
    except OSError as error:
        raise UserError(f"{path} could not be written: {error.strerror or error}.") from error
