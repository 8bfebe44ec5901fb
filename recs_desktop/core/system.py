"""Operating system services: shared library checks, signals and the memory allocator."""

import ctypes
import os
import platform
import signal
import sys

from recs_desktop.core.errors import UserError

WORKER_COMMAND = "fit-worker"
"""The internal command that starts a process of `inference.workers`."""
RENDERING_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
}
"""The Debian package of each library without which Qt aborts or reports a misleading error."""
X11_LIBRARIES = {
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
}


def _can_load_library(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def require_libraries(purpose: str, libraries: dict[str, str] = RENDERING_LIBRARIES) -> None:
    """On Linux, raise UserError if any of `libraries` (Debian packages by soname) cannot be loaded."""
    if sys.platform == "linux" and (
        missing := [libraries[name] for name in libraries if not _can_load_library(name)]
    ):
        raise UserError(
            f"{purpose} needs system libraries that are missing. On Debian or Ubuntu: "
            f"sudo apt install {' '.join(missing)}"
        )


def require_display() -> None:
    """Raise UserError if the libraries or the display that the window needs are missing."""
    qt_platform = os.environ.get("QT_QPA_PLATFORM") or (
        "wayland" if "WAYLAND_DISPLAY" in os.environ else "xcb"
    )
    require_libraries(
        "The window", RENDERING_LIBRARIES | X11_LIBRARIES if qt_platform == "xcb" else RENDERING_LIBRARIES
    )
    if sys.platform == "linux" and qt_platform == "xcb" and not os.environ.get("DISPLAY"):
        raise UserError("There is no display for the window. “recs-desktop run --out DIR” works without one.")


def list_catchable_signals(*names: str) -> list[signal.Signals]:
    """Return the signals among `names` that exist and are not ignored.

    Windows has no SIGHUP, and nohup sets it to be ignored.
    """
    signals = (getattr(signal, name) for name in names if hasattr(signal, name))
    return [number for number in signals if signal.getsignal(number) != signal.SIG_IGN]


def release_freed_memory() -> None:
    """Return freed heap memory to the operating system.

    glibc retains what each worker thread frees, so deleting runs would not otherwise shrink the process.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
