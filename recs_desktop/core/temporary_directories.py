"""Private temporary directories for incomplete output, which may hold household values.

Each directory is locked while its process runs. A killed process leaves it unlocked, and the next process
removes it.
"""

import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

# On Windows, a moved file keeps the access control list (ACL) of the directory in which it was created.
MOVE_PRESERVES_ACL = sys.platform == "win32"
STALE_AFTER_SECONDS = 600
"""The age at which a directory that was never locked, as on a drive without locks, is removed."""

_DIRECTORY_NAME_PATTERN = re.compile(r"\.export-\w{8}|recs-stan-\w{8}|\..*\.[0-9a-f]{8}\.part(\.[^.]*)?")
_LOCK_FILE = "lock"
_LOCK_MARKER_FILE = "was-locked"
_WORK_DIRECTORY = "work"
_POINTER_PREFIX = "recs-unfinished-"
_active_directories: set[Path] = set()


@contextmanager
def create_temporary_directory(prefix: str, suffix: str = "", parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty directory that only the current user can open, and remove it on exit.

    It is created in `parent`, or else in the system's temporary directory.
    """
    remove_stale_directories(parent)
    root_directory = (parent or Path(tempfile.gettempdir())) / f"{prefix}{secrets.token_hex(4)}{suffix}"
    with ExitStack() as cleanup:
        _active_directories.add(root_directory.absolute())
        cleanup.callback(_active_directories.discard, root_directory.absolute())
        if parent:
            cleanup.enter_context(_create_pointer_file(root_directory))
        cleanup.callback(shutil.rmtree, root_directory, ignore_errors=True)
        root_directory.mkdir(0o777 if MOVE_PRESERVES_ACL else 0o700)
        with suppress(OSError, NotImplementedError):
            cleanup.enter_context(_lock_directory(root_directory))
            (root_directory / _LOCK_MARKER_FILE).touch()
        (root_directory / _WORK_DIRECTORY).mkdir(0o700)
        yield root_directory / _WORK_DIRECTORY


def is_in_temporary_directory(path: Path) -> bool:
    return not _active_directories.isdisjoint(path.absolute().parents)


def prepare_for_move(path: Path) -> Path:
    """Return `path`, a file in a temporary directory, or a copy of it with ordinary permissions.

    The copy is needed where a move would preserve the private directory's ACL.
    """
    if not MOVE_PRESERVES_ACL:
        return path
    root_directory = next(
        directory for directory in path.absolute().parents if directory in _active_directories
    )
    return shutil.copyfile(path, root_directory / secrets.token_hex(8))


def remove_stale_directories(directory: Path | None = None) -> None:
    """Remove the temporary directories of killed processes.

    They are searched for in `directory`, in the system's temporary directory, and where pointer files there
    point.
    """
    system_directory = Path(tempfile.gettempdir())
    for path in (
        *_list_temporary_entries(system_directory),
        *(_list_temporary_entries(directory) if directory else ()),
    ):
        with suppress(OSError, ValueError, NotImplementedError):
            if path.parent == system_directory and path.name.startswith(_POINTER_PREFIX):
                target = Path(os.fsdecode(path.read_bytes()))
                if _DIRECTORY_NAME_PATTERN.fullmatch(target.name) and _is_owned_by_user(target):
                    _remove_if_stale(target)
                    if not target.exists():
                        path.unlink()
                elif _is_expired(path):
                    path.unlink()
            elif _DIRECTORY_NAME_PATTERN.fullmatch(path.name):
                _remove_if_stale(path)


@contextmanager
def _create_pointer_file(root_directory: Path) -> Iterator[None]:
    """Record `root_directory` in the system's temporary directory, where any later process can find it."""
    with ExitStack() as cleanup:
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix=_POINTER_PREFIX, delete=False) as pointer:
            cleanup.callback(Path(pointer.name).unlink, missing_ok=True)
            pointer.write(os.fsencode(root_directory.absolute()))
        yield


@contextmanager
def _lock_directory(root_directory: Path) -> Iterator[None]:
    """Hold the lock of `root_directory`. Raises OSError immediately if it is held elsewhere."""
    from filelock import FileLock

    with FileLock(root_directory / _LOCK_FILE, timeout=0, thread_local=False):
        yield


def _list_temporary_entries(directory: Path) -> list[Path]:
    try:
        entries = [
            path
            for path in directory.iterdir()
            if _DIRECTORY_NAME_PATTERN.fullmatch(path.name) or path.name.startswith(_POINTER_PREFIX)
        ]
    except OSError:
        return []
    return list(filter(_is_owned_by_user, entries))


def _is_owned_by_user(path: Path) -> bool:
    try:
        return not path.is_symlink() and (sys.platform == "win32" or path.stat().st_uid == os.getuid())
    except OSError:
        return False


def _is_expired(path: Path) -> bool:
    modified_time = max(entry.lstat().st_mtime for entry in (path, *path.rglob("*")))
    return time.time() - modified_time > STALE_AFTER_SECONDS


def _remove_if_stale(path: Path) -> None:
    if path.absolute() in _active_directories:
        return
    if (path / _LOCK_MARKER_FILE).exists():
        with _lock_directory(path):
            shutil.rmtree(path / _WORK_DIRECTORY, ignore_errors=True)
    elif not _is_expired(path):
        return
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
