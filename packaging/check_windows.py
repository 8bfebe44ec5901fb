"""End-to-end checks of the Windows installer and zip, in a Wine prefix that has no Python."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd
from build_stan import ROOT
from toolchain import BuildError
from wine import Prefix

INSTALL_SUBDIRECTORY = "Mes programmes/Enquête énergie"
REAL_SURVEY = "data/recs2009_public.csv.gz"
MAX_MONTE_CARLO_ERRORS = 5
"""Among hundreds of parameters, chance alone gives about 3."""
MAX_CALIBRATION_ERRORS = 0.3


def check_installers(prefix: Prefix, installer: Path, archive: Path, shared_directory: Path) -> None:
    install_directory = prefix.drive_c / INSTALL_SUBDIRECTORY
    program = install_directory / "recs-desktop.exe"
    _check_install(prefix, installer, install_directory)
    prefix.run(program, "self-test")
    _check_against_linux(prefix, program, shared_directory / REAL_SURVEY)
    _check_network_share(prefix, program)
    notes = install_directory / "My notes.txt"
    notes.write_text("Kept beside the program", encoding="utf-8")
    user_files = _read_files(install_directory / "Études") | {notes: notes.read_bytes()}
    _check_upgrade(prefix, installer, install_directory)
    _check_uninstall(prefix, install_directory, user_files)

    with zipfile.ZipFile(archive) as zip_file:
        zip_file.extractall(portable := prefix.drive_c / "Clé USB")
    prefix.run(portable / "recs-desktop/recs-desktop.exe", "self-test")
    print("Passed: the installer and the zip.")


def _require(condition: object, description: str) -> None:
    if not condition:
        raise BuildError(f"Failed: {description}.")
    print(f"Passed: {description}.", flush=True)


def _read_files(directory: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def _find_shortcuts(prefix: Prefix) -> list[Path]:
    return list(prefix.drive_c.glob("users/*/AppData/Roaming/**/RECS Desktop.lnk"))


def _read_registry(prefix: Prefix, hive: str) -> str:
    """Return the registry `hive`, which Wine stores as text."""
    prefix.wait()
    return (prefix.directory / f"{hive}.reg").read_text(encoding="utf-8")


def _install(prefix: Prefix, installer: Path, subdirectory: str) -> None:
    option = "/D=" + str(PureWindowsPath("C:/", subdirectory))
    # NSIS requires this option last and unquoted, and Wine would quote an argument that has a space.
    prefix.run(installer, "/S", *option.split())


def _check_install(prefix: Prefix, installer: Path, install_directory: Path) -> None:
    (foreign := prefix.drive_c / "Other/_internal/library.dll").parent.mkdir(parents=True)
    foreign.touch()
    try:
        _install(prefix, installer, "Other")
    except subprocess.CalledProcessError as error:
        _require(error.returncode == 4 and foreign.exists(), "another program's directory is refused")
    else:
        raise BuildError("Failed: the installer wrote into another program's directory.")

    _install(prefix, installer, INSTALL_SUBDIRECTORY)
    _require(
        (install_directory / "recs-desktop-window.exe").is_file(),
        "it installs silently, with spaces and accents",
    )
    _require(_find_shortcuts(prefix), "it is in the user's Start menu")
    open_command = r"recs-desktop-window.exe\" \"%1\""
    _require(open_command in _read_registry(prefix, "user"), "it opens .recs files")
    _require(
        "recs-desktop" not in _read_registry(prefix, "system"), "nothing is registered for the whole machine"
    )


def _run_on_linux(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "recs_desktop", *arguments], cwd=ROOT, check=True)


def _check_against_linux(prefix: Prefix, program: Path, survey: Path) -> None:
    (work_directory := program.with_name("Études")).mkdir()
    data = [Path(shutil.copy(survey, work_directory))] if survey.exists() else []
    print(f"Running {survey.name}" if data else f"{survey} is absent, so the simulated example is run")
    windows = work_directory / "Windows"
    linux = work_directory / "Linux"
    prefix.run(program, "run", *data, "--report", "--out", windows, "--save", windows.with_suffix(".recs"))
    _run_on_linux("run", *data, "--no-figures", "--out", linux, "--save", linux.with_suffix(".recs"))
    _require(b"/FontFile" in (windows / "report.pdf").read_bytes(), "the report is written, with its fonts")
    _compare_exports(windows, linux)

    exports = {windows: work_directory / "Windows on Linux", linux: work_directory / "Linux on Windows"}
    _run_on_linux("export", windows.with_suffix(".recs"), "--no-figures", "--out", exports[windows])
    prefix.run(program, "export", linux.with_suffix(".recs"), "--no-figures", "--out", exports[linux])
    for run, export in exports.items():
        first, second = (
            _read_table(directory, "national.csv").select_dtypes("number") for directory in (run, export)
        )
        is_equal = first.shape == second.shape and np.allclose(first, second, rtol=1e-9, equal_nan=True)
        _require(is_equal, f"the project of {export.name} has the same totals")


def _read_table(export: Path, name: str) -> pd.DataFrame:
    """Return the CSV files called `name` of all fuels, concatenated."""
    files = sorted(export.rglob(name))
    return pd.concat({str(file.relative_to(export)): pd.read_csv(file) for file in files})


def _compare_exports(*exports: Path) -> None:
    """Compare two runs' posterior means, in Monte Carlo errors, and totals, in calibration errors."""
    first, second = (_read_table(export, "parameters.csv") for export in exports)
    error = np.sqrt(first["sd"] ** 2 / first["ess_bulk"] + second["sd"] ** 2 / second["ess_bulk"])
    max_difference = ((first["mean"] - second["mean"]).abs() / error).max()
    _require(
        first["parameter"].equals(second["parameter"]) and max_difference < MAX_MONTE_CARLO_ERRORS,
        f"{len(first)} parameters differ from Linux's by at most {max_difference:.2f} Monte Carlo errors",
    )
    first, second = (_read_table(export, "national.csv") for export in exports)
    rounding = 1e-9 * first["estimate"].abs()
    max_difference = (
        (first["estimate"] - second["estimate"]).abs() / (first["se_calibration"] + rounding)
    ).max()
    _require(
        first["end_use"].equals(second["end_use"]) and max_difference < MAX_CALIBRATION_ERRORS,
        f"{len(first)} totals differ from Linux's by at most {max_difference:.2f} of their calibration error",
    )


def _check_network_share(prefix: Prefix, program: Path) -> None:
    """Check writing to a long UNC path. Wine exposes dosdevices/unc as network shares."""
    (share := prefix.directory / "dosdevices/unc/server/surveys").mkdir(parents=True)
    long_path = Path(*["A folder with a long name, as an agency's server has them"] * 3)
    output_directory = str(PureWindowsPath("//server/surveys/", long_path))
    prefix.run(
        program, "run", "--models", "I", "--out", output_directory, "--save", f"{output_directory}.recs"
    )
    written = (share / long_path / "results.xlsx", share / f"{long_path}.recs")
    _require(
        all(file.is_file() for file in written),
        f"a network path of {len(output_directory)} characters is written",
    )


def _check_upgrade(prefix: Prefix, installer: Path, install_directory: Path) -> None:
    (outdated := install_directory / "_internal/outdated.dll").touch()
    prefix.run(installer, "/S")
    _require(not outdated.exists(), "an upgrade finds the directory, and leaves no old library")
    _require(
        "RECS Desktop" in prefix.run(install_directory / "recs-desktop.exe", "--version"),
        "the upgrade starts",
    )


def _check_uninstall(prefix: Prefix, install_directory: Path, user_files: dict[Path, bytes]) -> None:
    prefix.run(install_directory / "uninstall.exe", "/S")
    # The uninstaller starts a copy of itself; reading the registry waits for that copy to exit.
    registry = _read_registry(prefix, "user")
    _require(not any(key in registry for key in ("recs-desktop", "RECSDesktop")), "no registry key is left")
    _require(
        not _find_shortcuts(prefix) and not (install_directory / "_internal").exists(),
        "no shortcut or library is left",
    )
    _require(
        _read_files(install_directory) == user_files,
        "the directory holds the user's work, unchanged, and nothing else",
    )
