"""The CmdStan toolchain: an installed one, or conda-forge's, which includes a C++ compiler."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

MIN_CMDSTAN_VERSION = (2, 36)
CONDA_PACKAGES = ["cmdstan 2.39.*", *(["patchelf"] if sys.platform == "linux" else [])]
EXE = ".exe" if sys.platform == "win32" else ""

# No -march and no -ffast-math: the programs must run, and agree, on any processor of the platform.
CPP_OPTIONS = {
    "CXXFLAGS": "-DNDEBUG -fno-math-errno -ffunction-sections -fdata-sections",
    "LDFLAGS": {
        "linux": r"-pthread -s -Wl,--gc-sections,--disable-new-dtags,-rpath,\$$ORIGIN",
        "darwin": "-Wl,-dead_strip,-rpath,@loader_path",
    }.get(sys.platform, ""),
    "LDFLAGS_TBB_RPATH": "",
}
# cmdstanpy takes its compiler from the environment, so it gets a process with the toolchain's.
COMPILE_SCRIPT = (
    "import cmdstanpy, sys; sys.tracebacklimit = 0; cmdstanpy.disable_logging(); "
    f"cmdstanpy.compile_stan_file(sys.argv[1], stanc_options={{'O1': True}}, cpp_options={CPP_OPTIONS!r})"
)

RUNTIME_LIBRARY = re.compile(
    r"lib(tbb|stdc\+\+|gcc_s)\.so\.\d+"
    r"|lib(tbb|tbbmalloc|tbbmalloc_proxy|c\+\+)(\.\d+)?\.dylib"
    r"|(tbb\d*|libstdc\+\+-6|libgcc_s_seh-1|libwinpthread-1)\.dll"
)

LICENSE_PATTERNS = (
    "LICENSE",
    "stan/LICENSE.md",
    "stan/lib/stan_math/LICENSE.md",
    "stan/lib/stan_math/lib/boost*/LICENSE*",
    "stan/lib/stan_math/lib/eigen*/COPYING.[BM]*",
    "stan/lib/stan_math/lib/sundials*/LICENSE",
    "stan/lib/stan_math/lib/tbb*/LICENSE",
    "lib/CLI11*/CLI11/CLI11.hpp",
    "stan/lib/rapidjson*/rapidjson/rapidjson.h",
    "../../share/licenses/libstdc++/*",
)


class BuildError(Exception):
    """A failure to compile or package the application, with its cause as the message."""


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    environment: dict[str, str]

    def compile_program(self, program: Path) -> Path:
        """Compile `program` to an executable in the same directory, which is also its library path."""
        target = program.with_suffix(EXE)
        run_command(
            [sys.executable, "-c", COMPILE_SCRIPT, str(program)],
            self.environment | {"CMDSTAN": str(self.cmdstan)},
        )
        if patchelf := sys.platform == "linux" and self._find_tool("patchelf"):
            # conda's compiler adds its own directory to the run path, whatever the flags say.
            run_command([patchelf, "--force-rpath", "--set-rpath", "$ORIGIN", str(target)])
        return target

    def copy_libraries(self, target: Path) -> None:
        """Copy to `target` the runtime libraries that the operating system may not provide."""
        directories = [self.cmdstan / "stan/lib/stan_math/lib/tbb"]
        if self.cmdstan.parent.name == "bin":  # conda's directory layout.
            directories += [self.cmdstan.parent, self.cmdstan.parent.with_name("lib")]
        for file in (file for directory in directories for file in directory.glob("*")):
            if RUNTIME_LIBRARY.fullmatch(file.name):
                copy = shutil.copy(file, target)
                if strip := sys.platform == "linux" and self._find_tool(
                    self.environment.get("STRIP", "strip")
                ):
                    run_command([strip, "--strip-unneeded", str(copy)])

    def read_license_texts(self) -> str:
        """Return the license texts of everything that is linked into or bundled with the executables."""
        files = [file for pattern in LICENSE_PATTERNS for file in sorted(self.cmdstan.glob(pattern))]
        # A header's licence is the comment above its code.
        texts = [re.split(r"\n#i[fn]", file.read_text("utf-8", "replace"))[0] for file in files]
        return "\n".join(
            f"--- {file.parent.name}/{file.name} ---\n\n{text}"
            for file, text in zip(files, texts, strict=True)
        )

    def _find_tool(self, tool: str) -> str | None:
        return shutil.which(tool, path=self.environment.get("PATH"))


def run_command(
    command: list[str], environment: dict[str, str] | None = None, directory: Path | None = None
) -> str:
    try:
        process = subprocess.run(
            command, env=environment, cwd=directory, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise BuildError(f"{command[0]} could not be run: {error.strerror}") from error
    if process.returncode:
        raise BuildError(
            f"{Path(command[0]).name} failed:\n{(process.stderr or process.stdout)[-2000:].strip()}"
        )
    return process.stdout


def find_installed_toolchain() -> Toolchain | None:
    """Return the CmdStan that the variable CMDSTAN names, or else the newest in ~/.cmdstan."""
    configured = [Path(os.environ["CMDSTAN"])] if os.environ.get("CMDSTAN") else []
    for directory in [
        *configured,
        *sorted(Path.home().glob(".cmdstan/cmdstan-*"), key=_read_version, reverse=True),
    ]:
        if _read_version(directory) >= MIN_CMDSTAN_VERSION:
            return Toolchain(directory, dict(os.environ))
    return None


def fetch_toolchain(cache: Path, install_directory: Path | None = None) -> Toolchain:
    """Download the toolchain into `cache`, and install it there or in `install_directory`."""
    prefix = (install_directory or cache) / "toolchain"
    complete = prefix / "complete"
    try:
        if not complete.exists() or complete.read_text() != str(CONDA_PACKAGES):
            print(f"Fetching {CONDA_PACKAGES[0]} and its compiler from conda-forge", flush=True)
            asyncio.run(_install_packages(prefix, cache / "downloads"))
            complete.write_text(str(CONDA_PACKAGES))
        environment = _read_activated_environment(prefix)
    except Exception as error:  # rattler's errors share no base class.
        raise BuildError(f"CmdStan could not be fetched from conda-forge: {error}") from error
    return Toolchain(Path(environment["CMDSTAN"]), environment)


def _read_version(cmdstan: Path) -> tuple[int, ...]:
    makefile = cmdstan / "makefile"
    version_match = makefile.is_file() and re.search(
        r"CMDSTAN_VERSION := (\d+)\.(\d+)", makefile.read_text("utf-8")
    )
    return tuple(map(int, version_match.groups())) if version_match else ()


async def _install_packages(prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        CONDA_PACKAGES,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)


def _read_activated_environment(prefix: Path) -> dict[str, str]:
    """Return the environment variables that the packages' activation scripts set."""
    from rattler.shell import ActivationVariables, Shell, activate

    is_windows = sys.platform == "win32"
    variables = ActivationVariables(None, os.environ["PATH"].split(os.pathsep))
    activation = activate(prefix, variables, Shell.cmd_exe if is_windows else Shell.bash).script
    dump = f'"{sys.executable}" -I -c "import json, os; print(json.dumps(dict(os.environ)))"'
    script = prefix / ("environment.bat" if is_windows else "environment.sh")
    script.write_text(f"{activation}\n{dump}\n", encoding="utf-8")
    output = run_command(["cmd", "/q", "/c", str(script)] if is_windows else ["bash", str(script)])
    return json.loads(output.splitlines()[-1])
