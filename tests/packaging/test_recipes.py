"""The constraints file, and the selection of shared libraries for the frozen application."""

import importlib
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


@pytest.fixture
def import_packaging_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "packaging")
    return importlib.import_module


def test_constraints_pin_every_requirement_to_an_allowed_version():
    lines = (ROOT / "packaging/constraints.txt").read_text(encoding="utf-8").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [text for name in ("test", "package", "lint") for text in project["optional-dependencies"][name]]
    for requirement in map(Requirement, [*project["dependencies"], *extras]):
        name = canonicalize_name(requirement.name)
        assert name in pins, f"packaging/constraints.txt does not pin {name}"
        assert pins[name] in requirement.specifier, f"{name}=={pins[name]} does not satisfy {requirement}"


def test_the_interpreters_library_replaces_the_systems(import_packaging_module, tmp_path):
    (tmp_path / "libexpat.so.1").touch()
    entries = [(name, f"/usr/lib/{name}", "BINARY") for name in ("libexpat.so.1", "libxkbcommon.so.0")]
    assert import_packaging_module("contents").prefer_interpreter_libraries(entries, tmp_path) == [
        ("libexpat.so.1", str(tmp_path / "libexpat.so.1"), "BINARY"),
        entries[1],
    ]


def test_interpreter_libraries_without_package_records_are_reported(import_packaging_module, tmp_path):
    notices = import_packaging_module("notices")
    entries = [(name, str(tmp_path / "lib" / name), "BINARY") for name in ("libssl.so.3", "libpython3.so")]
    entries.append(("libxkbcommon.so.0", "/usr/lib/libxkbcommon.so.0", "BINARY"))
    assert notices.find_libraries_without_notice(entries, tmp_path) == ["libssl.so.3"]
    (tmp_path / "conda-meta").mkdir()
    assert notices.find_libraries_without_notice(entries, tmp_path) == []


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("icuuc.dll", b"MZ"),
        ("ICUUC78.DLL", b"MZ"),
        ("icudt78.dll", b"MZ"),
        ("bcryptprimitives.dll", b"MZ"),
        ("ucrtbase.dll", b"MZ"),
        ("msvcp140.dll", b"MZ".ljust(64, b"\0") + b"Wine builtin DLL"),
    ],
)
def test_a_dll_of_the_wine_prefix_fails_the_windows_build(
    import_packaging_module, tmp_path, filename, content
):
    build_windows = import_packaging_module("build_windows")
    library_directory = tmp_path / "_internal"
    library_directory.mkdir()
    (library_directory / "Qt6Core.dll").write_bytes(b"MZ")
    build_windows.check_no_wine_libraries(tmp_path)

    (library_directory / filename).write_bytes(content)
    with pytest.raises(build_windows.BuildError, match=filename):
        build_windows.check_no_wine_libraries(tmp_path)
