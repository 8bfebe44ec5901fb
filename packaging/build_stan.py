"""Compile the programs in stan/ that changed, into recs_desktop/_stan/.

python packaging/build_stan.py [PROGRAM...]
"""

import hashlib
import os
import platform
import runpy
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import toolchain
from filelock import FileLock
from platformdirs import user_cache_path
from toolchain import EXE, BuildError, Toolchain

ROOT = Path(__file__).resolve().parents[1]
COMPILED_DIRECTORY = ROOT / "recs_desktop" / "_stan"
FAILURE_REASON_PATH = COMPILED_DIRECTORY / "why-off.txt"
MIN_MACOS_VERSION = "11.0"
"""The deployment target of the executables and the wheel's tag. Clang defaults to the host's version."""

# Importing the package would need its dependencies, which a build environment lacks.
expand_includes = runpy.run_path(str(ROOT / "recs_desktop/inference/stan/source.py"))["expand_includes"]


def get_cache_directory() -> Path:
    return Path(os.environ.get("RECS_BUILD_CACHE") or user_cache_path("recs-desktop-build", False)).resolve()


def build_programs(names: list[str] | None = None) -> None:
    """Compile the programs in `names`, or all programs, if they are out of date. Raises BuildError."""
    programs = {file.stem: file for file in sorted((ROOT / "stan").glob("*.stan"))}
    if unknown_names := set(names or ()) - programs.keys():
        raise BuildError(f"stan/ has no program named {unknown_names.pop()}")
    COMPILED_DIRECTORY.mkdir(exist_ok=True)
    for compiled_source in COMPILED_DIRECTORY.glob("*.stan"):
        if compiled_source.stem not in programs:
            compiled_source.with_suffix(EXE).unlink(missing_ok=True)
            compiled_source.unlink(missing_ok=True)
    # A compiler takes about 2 GB, so two at a time.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(_update_program, [programs[name] for name in names or programs]))
    FAILURE_REASON_PATH.unlink(missing_ok=True)


def _update_program(program: Path) -> None:
    source_code = expand_includes(program)
    cache_key = (source_code, Path(toolchain.__file__).read_bytes(), sys.platform, platform.machine())
    digest = hashlib.sha256(repr(cache_key).encode()).hexdigest()[:16]
    cache_entry = get_cache_directory() / "programs" / f"{program.stem}-{digest}"
    cache_entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_entry.with_suffix(".lock")):
        if not cache_entry.is_dir():
            _compile_with_available_toolchain(program.name, source_code, cache_entry)
    with FileLock(get_cache_directory() / "copying.lock"):
        # The source is copied last, because the application uses it to verify the executable's version.
        for file in sorted(cache_entry.iterdir(), key=lambda file: file.suffix == ".stan"):
            _replace_file(file, COMPILED_DIRECTORY / file.name)


def _compile_with_available_toolchain(name: str, source_code: str, cache_entry: Path) -> None:
    earlier_failure = ""
    if installed := toolchain.find_installed_toolchain():
        try:
            return _compile_program(installed, name, source_code, cache_entry)
        except BuildError as error:
            earlier_failure = f"With the CmdStan in {installed.cmdstan}, {error}\n"
    cache = get_cache_directory()
    with tempfile.TemporaryDirectory() as temporary_directory:
        # conda's scripts and make both fail on a path with a space, which a home directory may have.
        install_directory = Path(temporary_directory) if " " in str(cache) else None
        try:
            with FileLock(cache / "toolchain.lock"):
                fetched = toolchain.fetch_toolchain(cache, install_directory)
            return _compile_program(fetched, name, source_code, cache_entry)
        except BuildError as error:
            raise BuildError(f"{earlier_failure}{error}") from error


def _compile_program(tools: Toolchain, name: str, source_code: str, cache_entry: Path) -> None:
    """Fill `cache_entry` with the executable, its source, its libraries and their licenses."""
    print(f"Compiling {name} with {tools.cmdstan}", flush=True)
    tools = Toolchain(tools.cmdstan, tools.environment | {"MACOSX_DEPLOYMENT_TARGET": MIN_MACOS_VERSION})
    with (
        tempfile.TemporaryDirectory() as work_directory,
        tempfile.TemporaryDirectory(dir=cache_entry.parent) as staging_directory,
    ):
        program = Path(work_directory, name)
        program.write_text(source_code, encoding="utf-8")
        executable = tools.compile_program(program)
        output_directory = Path(staging_directory, "made")
        output_directory.mkdir()
        shutil.copy(program, output_directory)
        shutil.copy(executable, output_directory)
        tools.copy_libraries(output_directory)
        (output_directory / "LICENCES.txt").write_text(tools.read_license_texts(), encoding="utf-8")
        toolchain.run_command([str(output_directory / executable.name), "info"])
        output_directory.rename(cache_entry)


def _replace_file(source: Path, target: Path) -> None:
    """Replace `target` by renaming, so that a running chain keeps its executable."""
    if not target.exists() or target.read_bytes() != source.read_bytes():
        Path(shutil.copy(source, target.with_name(f".{target.name}.part"))).replace(target)


if __name__ == "__main__":
    try:
        build_programs(sys.argv[1:])
    except BuildError as error:
        sys.exit(str(error))
    print(f"The programs in {COMPILED_DIRECTORY} are up to date.")
