"""A window that receives a termination signal cancels its tasks before it exits."""

import signal
import sys

import pytest

from tests.processes import TIMEOUT_SECONDS, read_line, start_python

SCRIPT = """
import sys, tempfile, time
from recs_desktop.ui import app

def work(progress):
    with tempfile.TemporaryDirectory(dir=sys.argv[1]):
        print("working", flush=True)
        while True:
            progress.raise_if_cancelled()
            time.sleep(0.01)

def open_window(file):
    window = app.MainWindow()
    app.QTimer.singleShot(0, lambda: window.workspace.tasks.start("fit", work, print))
    return window

app.open_window = open_window
app.launch_application(None)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows terminates a process without a signal")
def test_a_terminated_window_removes_its_temporary_files_and_exits(tmp_path):
    (work_directory := tmp_path / "work_directory").mkdir()
    with start_python(SCRIPT, work_directory) as window:
        read_line(window)
        assert list(work_directory.iterdir())
        window.terminate()
        assert window.wait(TIMEOUT_SECONDS) == -signal.SIGTERM
    assert not list(work_directory.iterdir())
