"""Cross-compilation of the Stan programs for Windows, with Debian's MinGW and the toolchain's CmdStan.

CmdStan's makefiles cannot cross-compile. The programs are linked statically, so they need no bundled DLL.
"""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import toolchain
from build_stan import ROOT, expand_includes, get_cache_directory
from filelock import FileLock
from toolchain import run_command

COMPILER = "x86_64-w64-mingw32-g++-posix"
RUNTIME_PACKAGES = ("mingw-w64-common", "gcc-mingw-w64-base")
MATH = "stan/lib/stan_math"
HEADERS = (
    *("src", "stan/src", "stan/lib/rapidjson_*", "lib/CLI11-*", MATH, f"{MATH}/lib/eigen_*"),
    *(f"{MATH}/lib/{name}" for name in ("boost_*", "sundials_*/include", "sundials_*/src/sundials")),
    f"{MATH}/lib/tbb_*/include",
)
# The flags of CmdStan's and TBB's own makefiles for Windows.
STAN_FLAGS = [
    *("-std=c++17", "-w", "-Wa,-mbig-obj", "-D_REENTRANT", "-D_USE_MATH_DEFINES", "-DBOOST_DISABLE_ASSERTS"),
    *("-DNDEBUG", "-fno-math-errno"),
]
TBB_FLAGS = [
    *("-std=c++17", "-w", "-O2", "-mrtm", "-mthreads", "-flifetime-dse=1", "-DUSE_WINTHREAD"),
    *("-D__TBB_BUILD=1", "-D__TBB_DYNAMIC_LOAD_ENABLED=0", "-D__TBB_SOURCE_DIRECTLY_INCLUDED=1"),
]


def build_programs(target: Path, jobs: int) -> None:
    """Fill `target` as build_stan fills recs_desktop/_stan. A compiler takes about 2 GB."""
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    with FileLock(get_cache_directory() / "toolchain.lock"):
        tools = toolchain.fetch_toolchain(get_cache_directory())
    cmdstan = tools.cmdstan
    common_directory = _get_or_build_cache_entry(
        "common", "", lambda directory: _compile_common(cmdstan, directory)
    )

    def compile_cached(program: Path) -> Path:
        source_code = expand_includes(program)
        return _get_or_build_cache_entry(
            program.stem,
            source_code,
            lambda directory: _compile_program(
                cmdstan, common_directory, source_code, directory / program.name
            ),
        )

    shutil.rmtree(target, ignore_errors=True)
    with ThreadPoolExecutor(jobs) as pool:
        for entry in pool.map(compile_cached, sorted((ROOT / "stan").glob("*.stan"))):
            shutil.copytree(entry, target, dirs_exist_ok=True)
    runtime_licenses = [
        f"--- {package} ---\n\n{Path('/usr/share/doc', package, 'copyright').read_text(encoding='utf-8')}"
        for package in RUNTIME_PACKAGES
    ]
    (target / "LICENCES.txt").write_text(
        "\n".join([tools.read_license_texts(), *runtime_licenses]), encoding="utf-8"
    )


def _get_or_build_cache_entry(name: str, source_code: str, fill_directory: Callable[[Path], None]) -> Path:
    cache_key = (
        source_code,
        toolchain.CONDA_PACKAGES,
        STAN_FLAGS,
        TBB_FLAGS,
        run_command([COMPILER, "--version"]),
    )
    digest = hashlib.sha256(repr(cache_key).encode()).hexdigest()[:16]
    entry = get_cache_directory() / "mingw" / f"{name}-{digest}"
    entry.parent.mkdir(exist_ok=True)
    if not entry.is_dir():
        print(f"Compiling {name} for Windows", flush=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as staging_directory:
            (output_directory := Path(staging_directory, "made")).mkdir()
            fill_directory(output_directory)
            output_directory.rename(entry)
    return entry


def _build_compiler_command(cmdstan: Path) -> list[str]:
    return [
        COMPILER,
        *STAN_FLAGS,
        *(f"-I{directory}" for name in HEADERS for directory in cmdstan.glob(name)),
    ]


def _compile_common(cmdstan: Path, directory: Path) -> None:
    """Compile the objects that every program links: TBB, and CmdStan's main with its samplers."""
    (tbb,) = cmdstan.glob(f"{MATH}/lib/tbb_*")
    sources = [file for file in sorted(tbb.glob("src/tbb/*.cpp")) if file.stem != "tbb_bind"]
    sources.append(tbb / "src/rml/client/rml_tbb.cpp")
    (directory / "version_string.ver").write_text('#define __TBB_VERSION_STRINGS(N) ""\n', encoding="utf-8")
    headers = [f"-I{path}" for path in (directory, tbb / "include", tbb / "src", tbb / "src/rml/include")]
    run_command([COMPILER, *TBB_FLAGS, *headers, "-c", *map(str, sources)], directory=directory)
    run_command(
        [*_build_compiler_command(cmdstan), "-O2", "-c", str(cmdstan / "src/cmdstan/main.cpp")],
        directory=directory,
    )


def _compile_program(cmdstan: Path, common_directory: Path, source_code: str, program: Path) -> None:
    program.write_text(source_code, encoding="utf-8")
    source = program.with_suffix(".cpp")
    run_command(
        [str(cmdstan / "bin/stanc"), "--O1", f"--o={source.name}", program.name], directory=program.parent
    )
    inputs = [source.name, *map(str, sorted(common_directory.glob("*.o")))]
    options = ["-O3", "-static", "-s", "-lpsapi", "-o", f"{program.stem}.exe"]
    run_command([*_build_compiler_command(cmdstan), *inputs, *options], directory=program.parent)
    source.unlink()
