"""Building the .deb and the portable archive from the one-directory application."""

import re
import shutil
import subprocess
from pathlib import Path

from toolchain import run_command

LINUX = Path(__file__).resolve().parent / "linux"
NOTICES = "_internal/THIRD-PARTY-NOTICES.txt"


def build_portable_archive(application_directory: Path, stem: str) -> Path:
    archive = application_directory.with_name(f"{stem}.tar.xz")
    options = [
        "--use-compress-program=xz -T0",
        "--owner=0",
        "--group=0",
        "--mode=u+w,go-w,a+rX",
        "--sort=name",
    ]
    subprocess.run(
        ["tar", *options, "-cf", archive, "-C", application_directory.parent, application_directory.name],
        check=True,
    )
    return archive


def build_deb(application_directory: Path, work_directory: Path, version: str) -> Path:
    root = work_directory / "debian/recs-desktop"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(application_directory, root / "opt/recs-desktop", symlinks=True)
    for source, target in {
        LINUX / "recs-desktop.desktop": "applications/recs-desktop.desktop",
        LINUX / "recs-desktop.xml": "mime/packages/recs-desktop.xml",
        LINUX.parents[1] / "resources/icon.svg": "icons/hicolor/scalable/apps/recs-desktop.svg",
        application_directory / NOTICES: "doc/recs-desktop/copyright",
    }.items():
        (root / "usr/share" / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / "usr/share" / target)
    (root / "usr/bin").mkdir()
    (root / "usr/bin/recs-desktop").symlink_to("/opt/recs-desktop/recs-desktop")

    files = [file for file in root.rglob("*") if file.is_file() and not file.is_symlink()]
    architecture = run_command(["dpkg", "--print-architecture"]).strip()
    (root / "DEBIAN").mkdir()
    control = (
        (LINUX / "control")
        .read_text(encoding="utf-8")
        .format(
            version=version,
            architecture=architecture,
            kilobytes=sum(file.stat().st_size for file in files) // 1024,
            libraries=_find_package_dependencies(files, work_directory),
        )
    )
    (root / "DEBIAN/control").write_text(control, encoding="utf-8")
    subprocess.run(["chmod", "-R", "u+w,go-w,a+rX", root], check=True)
    package = application_directory.with_name(f"recs-desktop_{version}_{architecture}.deb")
    run_command(["dpkg-deb", "--root-owner-group", "-Zxz", "--build", str(root), str(package)])
    return package


def _find_package_dependencies(files: list[Path], work_directory: Path) -> str:
    """Return the Debian packages, with versions, that provide the linked libraries that are not bundled."""
    binaries = [file for file in files if _is_elf(file)]
    library_options = sorted({f"-l{file.parent}" for file in binaries if file.name.startswith("lib")})
    (work_directory / "debian/control").write_text(
        "Source: recs-desktop\n\nPackage: recs-desktop\nArchitecture: any\n"
    )
    # An empty entry for each bundled library: an offline computer could not fetch its package.
    library_names = [file.name for file in binaries if file.parent.name == "_internal"]
    matches = [match for name in library_names if (match := re.fullmatch(r"(lib.+)\.so\.([\d.]+)", name))]
    (work_directory / "debian/shlibs.local").write_text(
        "".join(f"{match[1]} {match[2]}\n" for match in matches)
    )
    options = ["-O", "--ignore-missing-info", "--warnings=0", *library_options]
    output = run_command(["dpkg-shlibdeps", *options, *map(str, binaries)], directory=work_directory)
    return output.partition("=")[2].strip()


def _is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"
