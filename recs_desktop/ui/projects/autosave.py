"""Storage of unsaved work in a directory private to the user, until it is saved or discarded."""

import secrets
import shutil
import threading
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec
import platformdirs
from PySide6.QtCore import QLockFile

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import write_atomically
from recs_desktop.core.progress import Progress
from recs_desktop.core.record import Record
from recs_desktop.project.project import PROJECT_SUFFIX, Project


class FileOrigin(Record, frozen=True):
    """The path and modification time of the file that a project was opened from or last saved to."""

    path: str = ""
    changed_ns: int = 0

    @classmethod
    def from_path(cls, path: Path) -> FileOrigin:
        try:
            return cls(str(path), path.stat().st_mtime_ns)
        except OSError:
            return cls(str(path))

    @property
    def name(self) -> str:
        return Path(self.path).stem or "Untitled"


def get_autosave_root() -> Path:
    return platformdirs.user_data_path("recs-desktop", appauthor=False) / "autosave"


class AutosaveDirectory:
    """One window's autosave directory. Its lock file shows other processes that the window is still open."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or get_autosave_root() / secrets.token_hex(8)
        self.project_path = self.path / f"unsaved{PROJECT_SUFFIX}"
        self._origin_path = self.path / "origin.json"
        self._lock_file = QLockFile(f"{self.path}.lock")
        self._lock_file.setStaleLockTime(0)
        self._write_lock = threading.Lock()

    def acquire_lock(self) -> bool:
        return self._lock_file.isLocked() or self._lock_file.tryLock(0)

    def release_lock(self) -> None:
        self._lock_file.unlock()

    def write_project(self, project: Project, origin: FileOrigin, progress: Progress) -> None:
        from recs_desktop.project.file.archive import write_project

        with self._write_lock:
            progress.raise_if_cancelled()
            self._create_directory()
            with write_atomically(self._origin_path) as temporary_path:
                temporary_path.write_bytes(msgspec.json.encode(origin))
            write_project(project, self.project_path, progress)

    def _create_directory(self) -> None:
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            if not self.acquire_lock():
                raise UserError(f"{self.path.parent} could not be written.")
            self.path.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise UserError(f"{self.path.parent} could not be written: {error.strerror}.") from error

    def discard(self) -> None:
        """Delete the directory. This waits for a write in progress, so cancel that first."""
        with self._write_lock:
            shutil.rmtree(self.path, ignore_errors=True)
            self.release_lock()

    @property
    def origin(self) -> FileOrigin:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._origin_path.read_bytes(), type=FileOrigin)
        return FileOrigin()

    @property
    def modified_time(self) -> datetime:
        return datetime.fromtimestamp(self.project_path.stat().st_mtime)


def find_abandoned_autosaves() -> list[AutosaveDirectory]:
    """Return the autosaves of windows that did not close normally, newest first and unlocked."""
    abandoned = []
    for directory in map(AutosaveDirectory, get_autosave_root().glob("*/")):
        if directory.acquire_lock():
            if directory.project_path.exists():
                abandoned.append((directory.modified_time, directory))
                directory.release_lock()
            else:
                directory.discard()
    return [directory for _, directory in sorted(abandoned, key=lambda pair: pair[0], reverse=True)]
