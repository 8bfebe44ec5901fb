"""Replacing several files of a directory in one atomic step.

The transaction directory holds `old/` and `new/`. Each affected path first becomes a symbolic link through
`current`, which points to `old/`. One rename then points `current` to `new/`, and finally the real files
replace the links. So if the process is killed, all paths read as the old files or all as the new ones.

Without links, as on Windows, all old files are moved out before any new one is moved in. A kill can then
leave part of one set, but never files of both. In either case `finish_transaction` completes the work.
"""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from recs_desktop.core.files import build_replace_error

TRANSACTION_NAME = ".recs-export"
USE_LINKS = os.name == "posix"
MAX_LINK_DEPTH = 40


def list_files(directory: Path) -> list[str]:
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


def move_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # A symbolic link leads to another file system.
        shutil.move(source, target)


@contextmanager
def explain_failure(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise build_replace_error(name, error) from error


def replace_files(
    directory: Path, new_files: Mapping[str, Path], stale_names: Iterable[str], temporary_directory: Path
) -> None:
    """Install `new_files`, by relative name, in the resolved `directory`, and delete `stale_names`."""
    pending_transaction = temporary_directory / "transaction"
    transaction = directory / TRANSACTION_NAME
    pending_transaction.mkdir()
    for name, path in new_files.items():
        with explain_failure(name):
            move_file(path, pending_transaction / "new" / name)
    use_links = USE_LINKS
    if use_links:
        try:
            (pending_transaction / "current").symlink_to("old")
            (pending_transaction / "next").symlink_to("new")
        except OSError:
            use_links = False
    if not use_links:
        (pending_transaction / "next").touch()
    pending_transaction.rename(transaction)
    try:
        for name in sorted({*stale_names, *new_files}):
            with explain_failure(name):
                _detach_file(directory, name, use_links)
        (transaction / "next").replace(transaction / "current")
    finally:
        finish_transaction(directory, temporary_directory)


def finish_transaction(directory: Path, temporary_directory: Path) -> None:
    """Complete a committed transaction in the resolved `directory`, or roll back an uncommitted one."""
    transaction = directory / TRANSACTION_NAME
    if not transaction.is_dir():
        return
    is_committed = not (transaction / "next").exists(follow_symlinks=False)
    for name in sorted({*list_files(transaction / "old"), *list_files(transaction / "new")}):
        source = transaction / ("new" if is_committed else "old") / name
        target = _resolve_links(directory / name)
        if target.exists() and not target.is_symlink():
            continue
        if source.exists():
            move_file(source, target)
        elif target.is_symlink():
            target.unlink()
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):
                (directory / parent).rmdir()
    # Renamed first, because a partly deleted transaction could be mistaken for a committed one.
    shutil.rmtree(transaction.rename(temporary_directory / "finished"), ignore_errors=True)


def _resolve_links(path: Path) -> Path:
    """Follow the user's symbolic links, but not those of a transaction."""
    for _ in range(MAX_LINK_DEPTH):
        if not path.is_symlink() or TRANSACTION_NAME in path.readlink().parts:
            break
        path = path.parent / path.readlink()
    return path


def _detach_file(directory: Path, name: str, use_links: bool) -> None:
    """Put the file `name`, if it exists, in `old/`, and leave a link through `current` where possible."""
    transaction = directory / TRANSACTION_NAME
    target = _resolve_links(directory / name)
    backup = transaction / "old" / name
    link = transaction / "link"
    for path in (backup, target):
        path.parent.mkdir(parents=True, exist_ok=True)
    if use_links:
        with suppress(OSError):
            if target.exists():
                backup.hardlink_to(target)
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(transaction / "current" / name, target.parent.resolve()))
            link.replace(target)
            return
        backup.unlink(missing_ok=True)
    if target.exists():
        move_file(target, backup)
