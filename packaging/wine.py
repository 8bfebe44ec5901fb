"""A Wine prefix on Debian, and a Windows Python with the project's dependencies."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from build_stan import ROOT, get_cache_directory
from toolchain import BuildError, run_command

WINDOWS = ROOT / "packaging/windows"
FONTS = Path("/usr/share/fonts/truetype/dejavu")
ADDED_LIBRARIES = re.compile(r"(ucrtbase|bcryptprimitives|icu(uc|dt)\d*)\.dll", re.IGNORECASE)
"""The DLLs that `Prefix.set_up` adds to system32. Windows has its own, so none is shipped."""
DLL_OVERRIDES = (
    "ucrtbase=n,b",  # Prefer Microsoft's C runtime.
    "mscoree,mshtml=",  # Do not download Mono or Gecko.
    "winemenubuilder.exe=",  # Do not write Linux menu entries.
    "_wmi.pyd=",  # It calls a WMI method that Wine 8 lacks. `platform` has a fallback for ImportError.
)

PYTHON_VERSION = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
WINDOWS_ONLY_REQUIREMENTS = ["colorama", "pefile", "pywin32-ctypes", "tzdata"]
"""pip reads environment markers for the system that it runs on, even when it installs for another."""


def install_debian_packages() -> None:
    packages = (WINDOWS / "build-packages.txt").read_text(encoding="utf-8").split()
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages]
    if subprocess.run(query, capture_output=True, text=True).stdout.split() != ["installed"] * len(packages):
        apt = [*(["sudo"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--no-install-recommends", *packages], check=True)


def install_windows_python() -> Path:
    """Install conda-forge's Windows Python and the project's wheels in the cache. Return its directory."""
    host_version = sysconfig.get_python_version()
    if host_version != PYTHON_VERSION:
        raise BuildError(
            f"Run this with Python {PYTHON_VERSION}, not {host_version}: pip selects wheels for the "
            "interpreter that runs it."
        )
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *extras["test"], *extras["package"], *WINDOWS_ONLY_REQUIREMENTS]
    constraints = ROOT / "packaging/constraints.txt"

    directory = get_cache_directory() / "windows-python"
    marker = directory / "complete"
    cache_key = repr((PYTHON_VERSION, requirements, constraints.read_text(encoding="utf-8")))
    if not marker.exists() or marker.read_text(encoding="utf-8") != cache_key:
        print(f"Fetching Python {PYTHON_VERSION} for Windows, and the libraries", flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        asyncio.run(_install_conda_package(f"python {PYTHON_VERSION}.*", directory))
        options = ["--platform=win_amd64", "--only-binary=:all:", f"--target={directory}/Lib/site-packages"]
        run_command(
            [sys.executable, "-m", "pip", "install", "--no-compile", *options, *requirements],
            os.environ | {"PIP_CONSTRAINT": constraints.as_uri()},
        )
        marker.write_text(cache_key, encoding="utf-8")
    return directory


async def _install_conda_package(match_spec: str, directory: Path) -> None:
    """Install the win-64 build of `match_spec` and its dependencies into `directory`."""
    import rattler

    downloads = get_cache_directory() / "downloads"
    gateway = rattler.Gateway(cache_dir=downloads / "repodata")
    platforms = ["win-64", "noarch"]
    records = await rattler.solve(["conda-forge"], [match_spec], gateway=gateway, platforms=platforms)
    await rattler.install(
        records, directory, cache_dir=downloads, platform=rattler.Subdir("win-64"), show_progress=False
    )


def _install_icu(system_directory: Path) -> None:
    """Write an icuuc.dll that forwards to conda-forge's ICU into `system_directory`.

    Qt imports ICU's C API from Windows by unversioned name (ucnv_open). Other ICU builds append their major
    version to each export (ucnv_open_78).
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        environment = Path(temporary_directory)
        asyncio.run(_install_conda_package("icu", environment))
        (library,) = environment.glob("Library/bin/icuuc[0-9]*.dll")
        major_version = library.stem.removeprefix("icuuc")
        for dll in (library, library.with_name(f"icudt{major_version}.dll")):
            shutil.copy(dll, system_directory)
        headers = run_command(["x86_64-w64-mingw32-objdump", "-p", str(library)])
        symbols = re.findall(rf"\] (\w+)_{major_version}$", headers, re.MULTILINE)
        forwarders = [f"{symbol} = {library.stem}.{symbol}_{major_version}" for symbol in symbols]
        definition_file = environment / "icuuc.def"
        definition_file.write_text("\n".join(["EXPORTS", *forwarders, ""]), encoding="utf-8")
        _link_dll(system_directory / "icuuc.dll", str(definition_file))


def _link_dll(output_path: Path, *inputs: str) -> None:
    run_command(["x86_64-w64-mingw32-gcc-posix", "-shared", "-o", str(output_path), *inputs])


def to_windows_path(path: Path) -> str:
    """Return `path` on drive Z, to which Wine maps the Linux root."""
    return str(PureWindowsPath("Z:", path.absolute()))


@dataclass(frozen=True)
class Prefix:
    """A Wine prefix: an isolated Windows installation with its own drive C and registry."""

    directory: Path

    @property
    def drive_c(self) -> Path:
        return self.directory / "drive_c"

    @property
    def environment(self) -> dict[str, str]:
        inherited = ("HOME", "PATH", "USER", "DISPLAY", "XAUTHORITY")
        return {name: os.environ[name] for name in inherited if name in os.environ} | {
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(self.directory),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": ";".join(DLL_OVERRIDES),
            # Qt's platform for Windows makes a WinRT call that Wine 8 lacks.
            "QT_QPA_PLATFORM": "offscreen",
        }

    def run(self, *command: str | Path, working_directory: Path = ROOT, **variables: str) -> str:
        """Run a Windows program, echo its output and return it. Raises CalledProcessError on failure."""
        arguments = [
            self._translate_path(argument) if isinstance(argument, Path) else argument for argument in command
        ]
        output_lines = []
        # Always pipes, since Windows Python cannot start under Wine on some other kinds of stream.
        with subprocess.Popen(
            ["wine", *arguments],
            cwd=working_directory,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            for line in process.stdout:
                print(line, end="", flush=True)
                output_lines.append(line)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments, "".join(output_lines))
        return "".join(output_lines)

    def _translate_path(self, path: Path) -> str:
        if path.is_relative_to(self.drive_c):
            return str(PureWindowsPath("C:/", path.relative_to(self.drive_c)))
        return to_windows_path(path)

    def wait(self) -> None:
        """Wait until every program of the prefix has exited and the registry is on disk."""
        run_command(["wineserver", "--wait"], self.environment)

    def set_up(self, python: Path) -> None:
        """Select Windows 10, and add the system DLLs and fonts that Wine 8 lacks."""
        self.run("winecfg", "-v", "win10")
        self.wait()
        system_directory = self.drive_c / "windows/system32"
        shutil.copy(python / "ucrtbase.dll", system_directory)
        _link_dll(system_directory / "bcryptprimitives.dll", str(WINDOWS / "wine_random.c"), "-ladvapi32")
        _install_icu(system_directory)
        for font in FONTS.glob("DejaVuSans*.ttf"):
            shutil.copy(font, self.drive_c / "windows/Fonts")


@contextmanager
def create_prefix(python: Path) -> Iterator[Prefix]:
    """Yield a temporary prefix that has the C runtime of the directory `python`, but no Python."""
    with tempfile.TemporaryDirectory(prefix="recs-wine-") as directory:
        prefix = Prefix(Path(directory))
        try:
            prefix.set_up(python)
            yield prefix
        finally:
            # This prefix's programs only.
            subprocess.run(["wineserver", "--kill"], env=prefix.environment)
            prefix.wait()
