import sys

import platformdirs
import psutil
import pytest

from recs_desktop.cli import main
from recs_desktop.core.errors import UserError
from recs_desktop.core.files import write_atomically
from recs_desktop.core.windows import normalize_user_path, to_extended_length_path
from tests.processes import TIMEOUT_SECONDS, read_line, start_python

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"C:\Surveys\homes.csv", r"\\?\C:\Surveys\homes.csv"),
        (r"\\server\share\homes.csv", r"\\?\UNC\server\share\homes.csv"),
        (r"\\?\C:\Surveys\homes.csv", r"\\?\C:\Surveys\homes.csv"),
    ],
)
def test_drive_and_unc_paths_get_the_extended_length_prefix(path, expected):
    assert to_extended_length_path(path) == expected


@windows_only
def test_only_a_long_path_is_prefixed():
    assert str(normalize_user_path(r"C:\Surveys\homes.csv")) == r"C:\Surveys\homes.csv"
    name = "n" * 150
    assert str(normalize_user_path(f"C:/{name}/old/../homes.csv")) == rf"\\?\C:\{name}\homes.csv"


def test_a_project_and_its_exports_may_lie_past_260_characters(tmp_path):
    # The directory itself stays under 260, past which Wine 8 cannot resolve a path.
    long_directory = tmp_path / "Enquête sur l'énergie ".ljust(245 - len(str(tmp_path)), "x")
    project = str(long_directory / "A study whose name takes it past the limit.recs")
    fast_options = ["--models", "I", "--draws", "400", "--no-figures"]
    assert main(["run", "--save", project, "--out", str(long_directory / "run"), *fast_options]) == 0
    assert main(["export", project, "--out", str(long_directory / "export"), "--no-figures"]) == 0
    first, second = (
        normalize_user_path(long_directory / name / "national.csv").read_bytes() for name in ("run", "export")
    )
    assert first == second


@windows_only
def test_a_workbook_that_is_open_elsewhere_is_named_and_nothing_is_lost(tmp_path):
    (workbook := tmp_path / "results.xlsx").write_text("earlier")
    # As Excel does, Python opens a file without letting others replace it.
    with (
        workbook.open("rb"),
        pytest.raises(UserError, match=r"results\.xlsx.*open in Excel"),
        write_atomically(workbook) as temporary_path,
    ):
        temporary_path.write_text("later")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("results.xlsx", "earlier")]


@windows_only
def test_a_child_ends_when_its_program_is_killed():
    script = (
        "import subprocess, sys, time; from recs_desktop.core.windows import bind_child_process;"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)']);"
        "bind_child_process(child.pid); print(child.pid, flush=True); time.sleep(600)"
    )
    with start_python(script) as parent:
        child = psutil.Process(int(read_line(parent)))
        assert child.is_running()
    child.wait(timeout=TIMEOUT_SECONDS)


@pytest.mark.parametrize("kind", ["config", "data", "log"])
def test_the_users_directories_are_isolated_from_tests(kind, tmp_path_factory):
    directory = getattr(platformdirs, f"user_{kind}_path")("recs-desktop", appauthor=False)
    assert directory.is_relative_to(tmp_path_factory.getbasetemp())
