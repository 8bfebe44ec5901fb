"""Access to the compiled Stan programs, their source and their data."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from recs_desktop.core.errors import UserError
from recs_desktop.core.files import PACKAGE_DIRECTORY, get_resource_path
from recs_desktop.inference.stan.source import expand_includes
from recs_desktop.models.model import Model

COMPILED_DIRECTORY = PACKAGE_DIRECTORY / "_stan"

_INSTALL_ADVICE = (
    "To get Stan, use the RECS Desktop installer, or install the package again on a computer that has "
    "CmdStan or can reach conda-forge. The built-in engine needs neither."
)


def get_unavailable_reason() -> str:
    """Return a message on why Stan is unavailable and how to install it, or "" if it is available."""
    build_log = COMPILED_DIRECTORY / "why-off.txt"
    if build_log.exists():
        cause = build_log.read_text(encoding="utf-8")
        return (
            "Stan is off: it could not be compiled when this copy was installed. "
            f"{_INSTALL_ADVICE}\n\n{cause}"
        )
    programs = [_get_executable_path(source_path.stem) for source_path in COMPILED_DIRECTORY.glob("*.stan")]
    if not programs:
        return f"Stan is off: this copy has no compiled programs. {_INSTALL_ADVICE}"
    if not all(os.access(program, os.X_OK) for program in programs):
        return (
            f"Stan is off: the programs in {COMPILED_DIRECTORY} are missing or may not be run from there. "
            "Install RECS Desktop again, in a directory where programs may run."
        )
    return ""


def find_executable(program: str) -> Path:
    """Return the executable of `program`. Raise a `UserError` if it is missing or out of date."""
    if reason := get_unavailable_reason():
        raise UserError(reason)
    compiled_source = COMPILED_DIRECTORY / f"{program}.stan"
    if not compiled_source.exists() or compiled_source.read_text(encoding="utf-8") != _read_program(program):
        raise UserError(
            f"stan/{program}.stan has changed since it was compiled. Run: python packaging/build_stan.py"
        )
    return _get_executable_path(program)


def export_program_and_data(model: Model) -> tuple[str, str]:
    """Return the program and its JSON data, which any CmdStan can run. The data may hold household values."""
    from stanio import dump_stan_json

    stan_input = model.build_stan_input()
    # One variable per line is more readable, and lets the window's thread run between the calls.
    lines = (
        dump_stan_json({name: values})[1:-1] for name, values in convert_to_arrays(stan_input.data).items()
    )
    return _read_program(stan_input.program), "{\n" + ",\n".join(lines) + "\n}\n"


def convert_to_arrays(variables: dict[str, Any]) -> dict[str, Any]:
    """Convert every value, because cmdstanpy would write a Python tuple as a Stan tuple."""
    return {name: np.asarray(value) for name, value in variables.items()}


def _read_program(program: str) -> str:
    return expand_includes(get_resource_path("stan") / f"{program}.stan")


def _get_executable_path(program: str) -> Path:
    return COMPILED_DIRECTORY / (f"{program}.exe" if sys.platform == "win32" else program)
