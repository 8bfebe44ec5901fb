import errno
import multiprocessing
import os
import random
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.project.file.archive import open_project, save_project
from tests.processes import TIMEOUT_SECONDS
from tests.project import subprocesses
from tests.project.projects import assert_deep_equal

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, file size limits and user ids")


def start_child(target, *arguments):
    """Start `target` in a child process, and return the process and its first message."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([subprocesses.__name__])
    parent_pipe, child_pipe = context.Pipe()
    child = context.Process(target=target, args=(*arguments, child_pipe), daemon=True)
    child.start()
    child_pipe.close()
    assert parent_pipe.poll(TIMEOUT_SECONDS)
    return child, parent_pipe.recv()


def run_child(target, *arguments):
    child, message = start_child(target, *arguments)
    child.join(TIMEOUT_SECONDS)
    return message


def test_fifty_kills_never_leave_an_unreadable_project(project_path):
    original = open_project(project_path)
    rng = random.Random(7)
    note = ""
    completed_count = 0
    temporary_files = set()
    for attempt in range(50):
        child, _ = start_child(
            subprocesses.save_until_killed, project_path, f"save {attempt}", rng.uniform(0, 1.3)
        )
        child.join(TIMEOUT_SECONDS)
        assert child.exitcode == -signal.SIGKILL
        temporary_files |= set(project_path.parent.glob(".*.part.recs"))
        (saved_run,) = open_project(project_path).runs
        assert saved_run.note in (note, f"save {attempt}")
        completed_count += saved_run.note != note
        note = saved_run.note
    assert_deep_equal(original.latest_run, saved_run.run)
    interrupted_count = len(temporary_files)
    print(f"{interrupted_count} kills fell within a save; {completed_count} children had completed one")
    assert interrupted_count >= 10
    assert completed_count >= 5


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_full_disk_gives_a_message_and_loses_nothing(project_path, share):
    before = project_path.read_bytes()
    message = run_child(subprocesses.save_with_size_limit, project_path, int(share * len(before)))
    assert "study.recs could not be written" in message
    assert project_path.read_bytes() == before
    assert list(project_path.parent.iterdir()) == [project_path]


def test_a_disk_that_reports_being_full_only_at_the_end(project, project_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = project_path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(UserError, match="No space left"):
        save_project(project, project_path)
    assert project_path.read_bytes() == before


def test_a_read_only_directory_gives_a_message_and_loses_nothing(project_path):
    # An unprivileged user cannot traverse the parents of pytest's temporary directories.
    with tempfile.TemporaryDirectory() as directory:
        path = Path(shutil.copy(project_path, directory))
        path.chmod(0o666)
        path.parent.chmod(0o555)
        try:
            message = run_child(subprocesses.save_as_unprivileged_user, path)
            assert "could not be written: Permission denied" in message
            assert path.read_bytes() == project_path.read_bytes()
        finally:
            path.parent.chmod(0o777)
        assert run_child(subprocesses.save_as_unprivileged_user, path) == "saved"
