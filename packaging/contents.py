"""The modules and files that PyInstaller must add to the frozen application, and those to omit."""

import re
import subprocess
import sys
from pathlib import Path, PurePath

Entry = tuple[str, str, str]
"""A PyInstaller table-of-contents entry: the name in the application, the source path and the type."""

DYNAMIC_IMPORTS = ["recs_desktop", "arviz_stats.base", "h5netcdf"]
METADATA_PACKAGES = ["numpy", "scipy", "pandas", "arviz-base", "arviz-stats", "xarray", "h5netcdf"]

UNUSED_MODULES = [
    *("IPython", "PIL", "_pytest", "hypothesis", "matplotlib", "mypy", "numba", "openpyxl", "psutil"),
    *("pygments", "pytest", "readline", "rich", "setuptools", "sqlite3", "tkinter"),
    *("arviz_plots", "mpl_toolkits", "pyqtgraph.examples", "pyqtgraph.opengl", "pyarrow.tests"),
    *(f"pyarrow.{name}" for name in ("flight", "_flight", "_s3fs", "_gcsfs", "_azurefs", "_hdfs")),
    *(f"PySide6.Qt{name}" for name in ("Network", "Qml", "Quick", "Test", "UiTools", "DBus", "Designer")),
]

UNUSED_FILES = re.compile(
    r"pyarrow/(include|includes|src|tests)/"
    r"|pyarrow/.*(flight|s3|gcs|azure|hdfs|cuda|cpp_tests)"
    r"|pyqtgraph/(examples|icons/peegee)/"
    r"|sklearn/(datasets/(data|descr|images)|.*tests)/"
    r"|PySide6/(Qt/)?translations/"
    r"|PySide6/(Qt/)?plugins/(egl|generic|network|tls|xcbgl|wayland-graphics)"
    r"|PySide6/(Qt/)?plugins/.*(eglfs|linuxfb|minimal|vkkhr|vnc|gtk3|virtualkeyboard|qpdf|tiff|webp)"
    r"|.*\.(pyi|pyx|pxd|pxi|h|lib|a)$"
    r"|.*\.dist-info/(direct_url\.json|RECORD)$"
)

# Every Linux desktop has these, and they must match its own drivers, settings and fonts.
DESKTOP_LIBRARIES = re.compile(
    r"lib(stdc\+\+|gcc_s|fontconfig|freetype|glib-2\.0|gthread-2\.0|dbus-1|X11|X11-xcb|z)\.so[.\d]*"
)

# Windows 10 has the C runtime itself, and nothing is drawn with OpenGL.
WINDOWS_LIBRARIES = re.compile(r"ucrtbase\.dll|api-ms-win-.*|opengl32sw\.dll", re.IGNORECASE)


def prune_entries(entries: list[Entry]) -> list[Entry]:
    retained = [entry for entry in entries if not UNUSED_FILES.match(PurePath(entry[0]).as_posix())]
    retained = [entry for entry in retained if not WINDOWS_LIBRARIES.fullmatch(PurePath(entry[0]).name)]
    if sys.platform == "linux":
        retained = _drop_unreferenced_libraries(
            [entry for entry in retained if not DESKTOP_LIBRARIES.fullmatch(entry[0])]
        )
    names = {name for name, _, _ in retained}
    return [
        (name, source, entry_type)
        for name, source, entry_type in retained
        if entry_type != "SYMLINK" or PurePath(name).parent != PurePath() or source in names
    ]


def prefer_interpreter_libraries(entries: list[Entry], library_directory: Path) -> list[Entry]:
    """Take each top-level shared library from the interpreter's `library_directory` if it exists there.

    PyInstaller keeps one file for each soname. If Qt's dependencies load the system's libexpat and the
    interpreter has a newer one, it can keep the system's, and `pyexpat` then fails with an undefined symbol.
    """
    return [
        (name, str(library_directory / name), entry_type)
        if entry_type == "BINARY" and (library_directory / name).is_file()
        else (name, source, entry_type)
        for name, source, entry_type in entries
    ]


def _drop_unreferenced_libraries(entries: list[Entry]) -> list[Entry]:
    """Drop the system's and Qt's libraries that no retained binary links to."""
    unreferenced = {
        Path(name).name: source
        for name, source, entry_type in entries
        if entry_type == "BINARY" and re.match(r"(PySide6/Qt/lib/)?lib(?!python)[^/]*$", name)
    }
    pending = [
        source_path
        for name, source_path, entry_type in entries
        if entry_type in ("BINARY", "EXTENSION") and Path(name).name not in unreferenced
    ]
    while pending:
        pending += [
            unreferenced.pop(library)
            for library in _list_linked_libraries(pending.pop())
            if library in unreferenced
        ]
    return [entry for entry in entries if Path(entry[0]).name not in unreferenced]


def _list_linked_libraries(binary: str) -> list[str]:
    headers = subprocess.run(["objdump", "-p", binary], capture_output=True, text=True, check=True).stdout
    return re.findall(r"NEEDED +(\S+)", headers)
