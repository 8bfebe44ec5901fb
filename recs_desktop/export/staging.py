"""Staging of an export, so that it replaces the previous one atomically and preserves the user's files."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import finalize_temporary_file, is_read_only, resolve_writable_path
from recs_desktop.core.progress import Progress
from recs_desktop.core.temporary_directories import create_temporary_directory
from recs_desktop.core.write_lock import lock_for_writing
from recs_desktop.export.transaction import (
    explain_failure,
    finish_transaction,
    list_files,
    move_file,
    replace_files,
)

BACKUP_DIRECTORY = "set-aside"


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield an empty private directory inside `output_directory`, so that renames are atomic."""
    new_directories = [path for path in (output_directory, *output_directory.parents) if not path.exists()]
    staging_directory = output_directory
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(".export-", parent=output_directory) as temporary_directory:
            (staging_directory := temporary_directory / "new").mkdir()
            yield staging_directory
    except OSError as error:
        raise UserError(f"{output_directory} could not be written: {error.strerror or error}.") from error
    except UserError as error:
        raise UserError(str(error).replace(str(staging_directory), str(output_directory))) from error
    finally:
        for path in new_directories:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def lock_export(manifest_path: Path, staging_directory: Path, progress: Progress) -> Iterator[None]:
    """Exclude other exports to the directory of `manifest_path`, and finish any that was killed there."""
    with lock_for_writing(manifest_path, progress):
        finish_transaction(manifest_path.parent.resolve(), staging_directory.parent)
        yield


def commit_staged_files(
    staging_directory: Path, output_directory: Path, previous_digests: Mapping[str, str]
) -> list[Path]:
    """Move the staged files into `output_directory`, and delete the files of the previous export.

    `previous_digests` has the SHA-256 of each previous file, by relative name. An existing file that does not
    match its digest is moved to a backup directory instead. Returns the paths of those backups.
    """
    root = output_directory.resolve()
    targets = {name: _resolve_target(root / name) for name in list_files(staging_directory)}
    # The previous names come from an editable file, so those outside the directory are ignored.
    safe_names = [
        name for name in previous_digests if not Path(name).anchor and (root / name).resolve() == root / name
    ]
    stale_paths = {
        name: path for name in safe_names if (path := root / name).is_file() and not is_read_only(path)
    }
    backup_directory = next(
        path
        for number in count(1)
        if not (path := output_directory / BACKUP_DIRECTORY / str(number)).exists()
    )
    new_files = {
        name: finalize_temporary_file(staging_directory / name, path) for name, path in targets.items()
    }
    backup_paths = []
    with ExitStack() as rollback:
        for name, path in (stale_paths | targets).items():
            if path.exists() and not (
                path.is_file()
                and name in previous_digests
                and compute_file_digest(path) == previous_digests[name]
            ):
                with explain_failure(name):
                    move_file(path, backup_directory / name)
                rollback.callback(_restore_file, backup_directory / name, path)
                backup_paths.append(backup_directory / name)
        replace_files(root, new_files, stale_paths, staging_directory.parent)
        rollback.pop_all()
    return backup_paths


def _restore_file(backup_path: Path, path: Path) -> None:
    """Move a backup back to `path`, unless the export was committed and has written `path`."""
    if not path.exists(follow_symlinks=False):
        move_file(backup_path, path)


def _resolve_target(path: Path) -> Path:
    """Return the path that a new file replaces. A directory at `path` is accepted, since it is backed up."""
    return path if path.is_dir() else resolve_writable_path(path)
