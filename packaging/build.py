"""Build this platform's installers into dist/.

python packaging/build.py [--folder-only] [--stan-as-is]
"""

import argparse
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import build_stan
import linux_installers
import windows_installers
from sizes import check_sizes
from toolchain import BuildError

from recs_desktop.core.version import __version__

PACKAGING = Path(__file__).resolve().parent
ROOT = PACKAGING.parent
WORK = ROOT / "build"
DIST = ROOT / "dist"
APPLICATION_DIRECTORY = DIST / "recs-desktop"


def freeze_application() -> None:
    WORK.mkdir(exist_ok=True)
    _draw_icons()
    options = ["--noconfirm", "--clean", "--log-level=WARN", f"--workpath={WORK}", f"--distpath={DIST}"]
    subprocess.run(
        [sys.executable, "-m", "PyInstaller", *options, PACKAGING / "recs-desktop.spec"], check=True
    )
    if sys.platform == "linux":
        _strip_python()


def _strip_python() -> None:
    """Strip the interpreter's debugging symbols. Wheels' libraries are skipped: stripping can break them."""
    python_libraries = [
        *APPLICATION_DIRECTORY.glob("_internal/libpython*"),
        *APPLICATION_DIRECTORY.glob("_internal/python*/lib-dynload/*.so"),
    ]
    subprocess.run(["strip", "--strip-debug", *python_libraries], check=True)


def _draw_icons() -> None:
    from PIL import Image
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(ROOT / "resources/icon.svg"))
    reader.setScaledSize(QSize(1024, 1024))
    if not reader.read().save(str(WORK / "icon.png")):
        raise BuildError(f"The icon could not be drawn: {reader.errorString()}")
    Image.open(WORK / "icon.png").save(WORK / "icon.ico")


def build_macos_image(stem: str) -> Path:
    volume = WORK / "volume"
    image = DIST / f"{stem}.dmg"
    shutil.rmtree(volume, ignore_errors=True)
    shutil.copytree(DIST / "RECS Desktop.app", volume / "RECS Desktop.app", symlinks=True)
    shutil.copy(WORK / "THIRD-PARTY-NOTICES.txt", volume)
    (volume / "Applications").symlink_to("/Applications")
    options = ["-volname", "RECS Desktop", "-format", "ULMO", "-ov", "-srcfolder", str(volume)]
    subprocess.run(["hdiutil", "create", *options, image], check=True)
    return image


def build_installers() -> list[Path]:
    stem = f"recs-desktop-{__version__}-{platform.system()}-{platform.machine()}".lower()
    if sys.platform == "win32":
        return windows_installers.build_installers(APPLICATION_DIRECTORY, WORK, DIST, __version__)
    if sys.platform == "darwin":
        return [build_macos_image(stem.replace("darwin", "macos"))]
    return [
        linux_installers.build_deb(APPLICATION_DIRECTORY, WORK, __version__),
        linux_installers.build_portable_archive(APPLICATION_DIRECTORY, stem),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Build this platform's installers into dist/.")
    parser.add_argument("--folder-only", action="store_true", help="stop at the one-directory application")
    parser.add_argument("--stan-as-is", action="store_true", help="Stan's programs were compiled elsewhere")
    arguments = parser.parse_args()
    if not arguments.stan_as_is:
        build_stan.build_programs()
    freeze_application()
    print(APPLICATION_DIRECTORY)
    if not arguments.folder_only:
        check_sizes(build_installers())


if __name__ == "__main__":
    try:
        main()
    except (BuildError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
