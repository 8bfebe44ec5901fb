# PyInstaller's recipe for the one-directory application. packaging/build.py runs it.
import sys
from importlib import metadata
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

sys.path[:0] = [SPECPATH, str(Path(SPECPATH).parent)]
import contents
import notices

from recs_desktop import __version__

ROOT, WORK = Path(SPECPATH).parent, Path(workpath).parent
ICON = {"win32": str(WORK / "icon.ico"), "darwin": str(WORK / "icon.png")}.get(sys.platform)

datas = [(ROOT / directory, f"recs_desktop/{directory}") for directory in ("resources", "stan", "docs")]
datas += collect_data_files("recs_desktop", excludes=["_stan"])
datas += collect_data_files("arviz_base", excludes=["**/*.nc", "**/code"])
datas += [entry for name in contents.METADATA_PACKAGES for entry in copy_metadata(name)]
datas += [(file.locate(), "PySide6") for file in metadata.files("PySide6-Essentials") if file.suffix == ".spdx"]

analysis = Analysis(
    [str(ROOT / "packaging/launcher.py")],
    pathex=[str(ROOT)],
    datas=[(str(source), target) for source, target in datas],
    hiddenimports=[name for package in contents.DYNAMIC_IMPORTS for name in collect_submodules(package)],
    excludes=contents.UNUSED_MODULES,
    # Loose modules are shared by both launchers, and compress better in the installer.
    noarchive=True,
)
binaries = contents.prefer_interpreter_libraries(analysis.binaries, Path(sys.base_prefix, "lib"))
files = contents.prune_entries(binaries + analysis.datas)
# Added last and as plain files, so that PyInstaller does not move or relink Stan's own libraries.
files += [(f"recs_desktop/_stan/{file.name}", str(file), "DATA") for file in (ROOT / "recs_desktop/_stan").iterdir()]

notices.write_notices(files, WORK / notices.FILE_NAME)
files += [(notices.FILE_NAME, str(WORK / notices.FILE_NAME), "DATA")]

modules = PYZ(analysis.pure)
window, console = (
    EXE(
        modules,
        analysis.scripts,
        exclude_binaries=True,
        name=name,
        console=has_console,
        argv_emulation=not has_console,
        icon=ICON,
        upx=False,
    )
    for name, has_console in (("recs-desktop-window", False), ("recs-desktop", True))
)
directory = COLLECT(window, console, files, name="recs-desktop", upx=False)

if sys.platform == "darwin":
    BUNDLE(
        directory,
        name="RECS Desktop.app",
        icon=ICON,
        version=__version__,
        bundle_identifier="recs-desktop",
        info_plist={
            "CFBundleExecutable": "recs-desktop-window",
            "LSBackgroundOnly": False,
            "NSHighResolutionCapable": True,
            "CFBundleDocumentTypes": [
                {
                    "CFBundleTypeName": "RECS Desktop project",
                    "CFBundleTypeExtensions": ["recs"],
                    "CFBundleTypeRole": "Editor",
                    "LSHandlerRank": "Owner",
                }
            ],
        },
    )
