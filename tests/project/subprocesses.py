"""Functions that the tests of interrupted saves run in a child process."""

import dataclasses
import os
import signal
import sys
import tempfile
from pathlib import Path

import filelock  # noqa: F401  # Preloaded, so that each child need not import it.

from recs_desktop.core.errors import UserError
from recs_desktop.project.file.archive import open_project, save_project, write_project

NOBODY_UID = 65534


def _replace_note(project, note):
    return project.replace_run(dataclasses.replace(project.runs[0], note=note))


def _save_counting_calls(project, path, fatal_call_index=None):
    """Save, and return the number of built-in function calls. Kill the process at `fatal_call_index`."""
    call_count = 0

    def count_call(frame, event, argument):
        nonlocal call_count
        call_count += event == "c_call"
        if call_count == fatal_call_index:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count_call)
    try:
        write_project(project, path)
    finally:
        sys.setprofile(None)
    return call_count


def save_until_killed(path, note, save_fraction, pipe):
    """Kill this process after `save_fraction` of a save's calls, or after the save if that exceeds 1."""
    project = _replace_note(open_project(path), note)
    with tempfile.TemporaryDirectory() as directory:
        trial_path = Path(directory, path.name)
        # The first save also imports modules and fills caches.
        write_project(project, trial_path)
        call_count = _save_counting_calls(project, trial_path)
    pipe.send("saving")
    _save_counting_calls(project, path, int(save_fraction * call_count))
    os.kill(os.getpid(), signal.SIGKILL)


def _report_save(project, path, pipe):
    try:
        save_project(_replace_note(project, "changed"), path)
        pipe.send("saved")
    except UserError as error:
        pipe.send(str(error))


def save_with_size_limit(path, size, pipe):
    """Save with a file size limit of `size` bytes, which simulates a full disk."""
    import resource

    project = open_project(path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    _report_save(project, path, pipe)


def save_as_unprivileged_user(path, pipe):
    """Save without root's privileges, which would override a read-only directory."""
    project = open_project(path)
    if os.getuid() == 0:
        os.setuid(NOBODY_UID)
    _report_save(project, path, pipe)
