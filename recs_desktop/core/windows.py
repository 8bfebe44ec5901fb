"""Support for Microsoft Windows: fonts, long paths and the lifetime of child processes."""

import ctypes
import ntpath
import os
import struct
import sys
from functools import cache
from pathlib import Path

MAX_UNPREFIXED_PATH_LENGTH = 120
"""Windows allows 259 characters, and temporary or exported files add up to about 130 to a path."""
_EXTENDED_PATH_PREFIX = "\\\\?\\"

_EXTENDED_LIMITS = 9
_KILL_ON_JOB_CLOSE = 0x2000
_EXTENDED_LIMITS_LAYOUT = "16x I 124x"
"""JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64-bit Windows, of which only the flags are set."""
_SET_QUOTA_AND_TERMINATE = 0x0101


def configure_font_directory() -> None:
    """Set QT_QPA_FONTDIR, without which offscreen Qt finds no fonts on Windows. Call before Qt starts."""
    if sys.platform == "win32":
        os.environ.setdefault("QT_QPA_FONTDIR", str(Path(os.environ["SYSTEMROOT"], "Fonts")))


def normalize_user_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` in a form that Windows can open even where long paths are not enabled."""
    if sys.platform == "win32" and len(absolute_path := ntpath.abspath(path)) > MAX_UNPREFIXED_PATH_LENGTH:
        return Path(to_extended_length_path(absolute_path))
    return Path(path)


def to_extended_length_path(absolute_path: str) -> str:
    if absolute_path.startswith(_EXTENDED_PATH_PREFIX):
        return absolute_path
    return _EXTENDED_PATH_PREFIX + (
        f"UNC{absolute_path[1:]}" if absolute_path.startswith("\\\\") else absolute_path
    )


if sys.platform == "win32":
    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p

    @cache
    def _get_job_object() -> ctypes.c_void_p:
        """Return a job whose processes are killed when its only handle closes, as it does on any exit."""
        job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        limits = struct.pack(_EXTENDED_LIMITS_LAYOUT, _KILL_ON_JOB_CLOSE)
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        return job


def bind_child_process(process_id: int) -> None:
    """On Windows, make the child `process_id` terminate when this process does, by means of a job object.

    A failure, as for a child that has already exited, is ignored.
    """
    if sys.platform == "win32":
        process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, process_id))
        _kernel.AssignProcessToJobObject(_get_job_object(), process)
        _kernel.CloseHandle(process)
