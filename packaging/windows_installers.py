"""Building the per-user Windows installer and the portable zip, on any system that has NSIS."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolchain import run_command

NSIS_SCRIPT = Path(__file__).resolve().parent / "windows/recs-desktop.nsi"


def format_file_stem(version: str) -> str:
    return f"recs-desktop-{version}-windows-amd64"


def build_installers(
    application_directory: Path, work_directory: Path, output_directory: Path, version: str
) -> list[Path]:
    output_directory.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        archive = pool.submit(
            shutil.make_archive,
            output_directory / format_file_stem(version),
            "zip",
            application_directory.parent,
            application_directory.name,
        )
        setup = build_setup_program(
            application_directory,
            work_directory / "icon.ico",
            output_directory / f"{format_file_stem(version)}-setup.exe",
            version,
        )
        return [setup, Path(archive.result())]


def build_setup_program(application_directory: Path, icon: Path, target: Path, version: str) -> Path:
    definitions = {
        "VERSION": version,
        "FILES": application_directory / "*",
        "ICON": icon,
        "KILOBYTES": sum(file.stat().st_size for file in application_directory.rglob("*")) // 1024,
        "OUTPUT": target,
    }
    compiler = shutil.which("makensis") or r"C:\Program Files (x86)\NSIS\makensis.exe"
    run_command(
        [
            compiler,
            "-V2",
            "-WX",
            *(f"-D{name}={value}" for name, value in definitions.items()),
            str(NSIS_SCRIPT),
        ]
    )
    return target
