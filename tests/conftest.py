import os
import re
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.core.system import require_libraries
from recs_desktop.core.windows import configure_font_directory

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("PYSIDE6_OPTION_LAZY", "0")
configure_font_directory()

pytest_plugins = ["tests.data_fixtures", "tests.public_file_fixtures"]

# pytest-qt would stop every test on a system that cannot load Qt, so it is enabled here.
try:
    require_libraries("Testing the window and the figures")
except UserError as error:
    if os.environ.get("CI"):
        raise
    QT_UNAVAILABLE_REASON = str(error)
else:
    QT_UNAVAILABLE_REASON = ""
    pytest_plugins.append("pytestqt.plugin")

QT_TEST_DIRECTORIES = [Path(__file__).with_name(name) for name in ("plots", "ui")]


class SkippedWithoutQt(pytest.Item):
    def runtest(self):
        pytest.skip(QT_UNAVAILABLE_REASON)


class DirectoryWithoutQt(pytest.Directory):
    """A test directory whose modules cannot be imported, so its tests are found by searching the source."""

    def collect(self):
        for module in sorted(self.path.rglob("test_*.py")):
            for name in re.findall(r"^def (test_\w+)", module.read_text("utf-8"), re.MULTILINE):
                yield SkippedWithoutQt.from_parent(self, name=f"{module.name}::{name}")


def pytest_collect_directory(path, parent):
    return (
        DirectoryWithoutQt.from_parent(parent, path=path)
        if QT_UNAVAILABLE_REASON and path in QT_TEST_DIRECTORIES
        else None
    )


@pytest.fixture(autouse=True)
def _isolate_user_directories(tmp_path_factory, monkeypatch):
    """Redirect settings, logs and autosaves away from the real user's directories."""
    home = tmp_path_factory.mktemp("home")
    for kind in ("CONFIG", "DATA", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    if sys.platform == "darwin":
        monkeypatch.setenv("HOME", str(home))
    for name in ("APPDATA", "LOCAL_APPDATA"):
        monkeypatch.setenv(f"WIN_PD_OVERRIDE_{name}", str(home / name.lower()))


@pytest.fixture(scope="session")
def shared():
    """The directory of real survey files and reference answers."""
    directory = Path(os.environ.get("RECS_SHARED", Path(__file__).parents[2] / "shared"))
    if not directory.is_dir():
        reason = f"{directory} is absent: set RECS_SHARED to the directory of real data"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return directory


@pytest.fixture(scope="session")
def stan():
    """The Stan engine."""
    from recs_desktop.inference import stan

    if reason := stan.get_unavailable_reason():
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return stan


class LeakDetector:
    def __init__(self, directory):
        self.directory = directory
        self._initial_processes = set(psutil.Process().children())

    def list_processes(self):
        return [child for child in psutil.Process().children() if child not in self._initial_processes]

    def __call__(self):
        return [*self.list_processes(), *self.directory.iterdir()]


@pytest.fixture
def leak_detector(tmp_path, monkeypatch):
    """A callable that lists the child processes and temporary files created since the test began."""
    # Importing it makes an empty directory, which it removes at exit.
    import cmdstanpy  # noqa: F401

    directory = tmp_path / "temporary fïles"
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return LeakDetector(directory)
