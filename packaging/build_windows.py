"""Test, build and check the Windows installer and portable zip on Debian, under Wine.

python packaging/build_windows.py [--skip-tests] [--skip-checks] [--jobs N]
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import check_windows
import mingw
import windows_installers
import wine
from build_stan import ROOT
from sizes import check_sizes
from toolchain import BuildError

from recs_desktop.core.version import __version__

CHECKOUT_COPY = ROOT / "build/windows"
"""A separate copy, so that the Windows executables never mix with those for Linux."""
APPLICATION_DIRECTORY = CHECKOUT_COPY / "dist/recs-desktop"
COPIED_DIRECTORIES = ("recs_desktop", "resources", "stan", "docs", "packaging", "tests")
SHARED = Path(os.environ.get("RECS_SHARED", ROOT.parent / "shared"))


def copy_checkout() -> None:
    shutil.rmtree(CHECKOUT_COPY, ignore_errors=True)
    for directory in COPIED_DIRECTORIES:
        shutil.copytree(
            ROOT / directory, CHECKOUT_COPY / directory, ignore=shutil.ignore_patterns("__pycache__", "_stan")
        )
    for file in ("pyproject.toml", "README.md", "CHANGELOG.md"):
        shutil.copy(ROOT / file, CHECKOUT_COPY)


def run_python(prefix: wine.Prefix, python: Path, *arguments: str) -> None:
    prefix.run(
        python / "python.exe",
        *arguments,
        working_directory=CHECKOUT_COPY,
        WINEPATH=wine.to_windows_path(python / "Library/bin"),
        PYTHONPATH=wine.to_windows_path(CHECKOUT_COPY),
        PYTHONIOENCODING="utf-8",
        RECS_SHARED=wine.to_windows_path(SHARED),
    )


def check_no_wine_libraries(directory: Path) -> None:
    """Raise BuildError if PyInstaller copied a DLL of the Wine prefix into `directory`."""
    for file in directory.rglob("*.dll", case_sensitive=False):
        with file.open("rb") as library:
            header = library.read(128)
        if b"Wine " in header or wine.ADDED_LIBRARIES.fullmatch(file.name):
            raise BuildError(f"{file} is only for Wine, and must not be shipped")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--skip-tests", action="store_true", help="do not run pytest under Windows Python")
    parser.add_argument("--skip-checks", action="store_true", help="do not install and try what is built")
    parser.add_argument("--jobs", type=int, default=2, metavar="N", help="compilers at once, 2 GB each")
    arguments = parser.parse_args()

    wine.install_debian_packages()
    python = wine.install_windows_python()
    copy_checkout()
    mingw.build_programs(CHECKOUT_COPY / "recs_desktop/_stan", arguments.jobs)
    with wine.create_prefix(python) as prefix:
        if not arguments.skip_tests:
            run_python(prefix, python, "-m", "pytest")
        run_python(prefix, python, "packaging/build.py", "--folder-only", "--stan-as-is")
    check_no_wine_libraries(APPLICATION_DIRECTORY)
    installer, archive = windows_installers.build_installers(
        APPLICATION_DIRECTORY, CHECKOUT_COPY / "build", ROOT / "dist", __version__
    )
    check_sizes([installer, archive])
    if not arguments.skip_checks:
        with wine.create_prefix(python) as prefix:
            check_windows.check_installers(prefix, installer, archive, SHARED)


if __name__ == "__main__":
    try:
        main()
    except (BuildError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
