"""Generation of the third-party license notices of the frozen application."""

import json
import platform
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import distribution, packages_distributions
from pathlib import Path

from contents import Entry

FILE_NAME = "THIRD-PARTY-NOTICES.txt"
LICENSE_FILE_PATTERN = re.compile(r"(^|/)(licen[cs]es?/|(licen[cs]e|copying|notice)[^/]*$)", re.IGNORECASE)

PREFACE = """\
RECS Desktop includes the software below, each under its own licence.

Qt and PySide6 are used, unchanged, under the GNU LGPL version 3. They are separate shared libraries in
the directory PySide6, which you may replace. Their source is at https://download.qt.io/official_releases/.
What Qt itself includes is listed, with each part's copyright and licence, in the .spdx file in that directory
or, where there is none, at https://doc.qt.io/qt-6/licenses-used-in-qt.html.
The GNU C++ runtime is under the GNU GPL version 3 with the GCC Runtime Library Exception; its source is
at https://gcc.gnu.org/. Eigen's source is at https://eigen.tuxfamily.org/.
"""


def write_notices(entries: list[Entry], target: Path) -> None:
    root = Path(__file__).parents[1]
    sections = [
        (f"Python {platform.python_version()}", _read_python_license()),
        (
            "Stan, and the libraries that it is built from",
            _read_text(root / "recs_desktop/_stan/LICENCES.txt"),
        ),
        *_iter_package_licenses(entries),
        *_iter_debian_licenses(entries),
        *_iter_conda_licenses(entries),
        *((file.stem, _read_text(file)) for file in sorted((root / "packaging/licences").iterdir())),
    ]
    rule = "=" * 100
    text = PREFACE + "".join(f"\n{rule}\n{title}\n{rule}\n\n{body.strip()}\n" for title, body in sections)
    target.write_text(text, encoding="utf-8")
    if names := find_libraries_without_notice(entries, Path(sys.base_prefix)):
        print(
            f"WARNING: {FILE_NAME} lacks the licences of the interpreter's {', '.join(names)}",
            file=sys.stderr,
        )


def find_libraries_without_notice(entries: list[Entry], python_prefix: Path) -> list[str]:
    """Return the names of the libraries from `python_prefix`/lib, unless conda records their licences."""
    if (python_prefix / "conda-meta").is_dir():
        return []
    return sorted(
        name
        for name, source, _ in entries
        if Path(source).parent == python_prefix / "lib" and not name.startswith("libpython")
    )


def _read_text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")


def _read_python_license() -> str:
    directories = (Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix), Path("/usr/share/doc/python3"))
    files = (
        directory / name
        for directory in directories
        for name in ("LICENSE.txt", "LICENSE_PYTHON.txt", "copyright")
    )
    return _read_text(next(file for file in files if file.exists()))


def _iter_package_licenses(entries: list[Entry]) -> Iterator[tuple[str, str]]:
    providers = packages_distributions()
    modules = {re.split(r"[./\\]", name)[0] for name, _, _ in entries} - {"recs_desktop"}
    # PyInstaller's own part is the launcher.
    bundled = {"pyinstaller", *(name for module in modules for name in providers.get(module, ()))}
    for package in map(distribution, sorted(bundled, key=str.lower)):
        metadata = package.metadata.json
        declared = str(metadata.get("license_expression") or metadata.get("license") or "")
        files = [
            Path(file.locate())
            for file in package.files or ()
            if LICENSE_FILE_PATTERN.search(file.as_posix()) and file.suffix not in (".py", ".pyc")
        ]
        texts = dict.fromkeys([declared.strip(), *(_read_text(file).strip() for file in files)])
        yield f"{package.name} {package.version}", "\n\n".join(texts)


def _iter_debian_licenses(entries: list[Entry]) -> Iterator[tuple[str, str]]:
    libraries = [
        Path(source) for _, source, _ in entries if re.match(r"(/usr)?/lib(64|/[^/]+)/lib[^/]+$", source)
    ]
    if libraries:
        patterns = [f"*/{library.parent.name}/{library.name}" for library in libraries]
        owners = subprocess.run(
            ["dpkg-query", "--search", *patterns], capture_output=True, text=True, check=True
        )
        for package in sorted(set(re.findall(r"^([\w.+-]+):", owners.stdout, re.MULTILINE))):
            yield package, _read_text(Path("/usr/share/doc", package, "copyright"))


def _iter_conda_licenses(entries: list[Entry]) -> Iterator[tuple[str, str]]:
    """Yield the licenses of bundled conda packages, such as OpenSSL and zlib with a conda-forge Python."""
    sources = {Path(source) for _, source, _ in entries}
    for record in sorted(Path(sys.base_prefix).glob("conda-meta/*.json")):
        package = json.loads(record.read_bytes())
        is_bundled = not sources.isdisjoint(Path(sys.base_prefix, file) for file in package["files"])
        if is_bundled and package["name"] != "python":
            files = sorted(Path(package["extracted_package_dir"]).glob("info/licenses/**/*"))
            texts = [_read_text(file) for file in files if file.is_file() and file.suffix.lower() != ".rtf"]
            yield f"{package['name']} {package['version']}", "\n\n".join([package["license"], *texts])
