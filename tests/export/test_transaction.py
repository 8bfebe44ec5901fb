"""An export that is killed at any step leaves the old files or the new ones."""

import os
import shutil
from itertools import count

import pytest

from recs_desktop.core.progress import SILENT
from recs_desktop.export import transaction
from recs_desktop.export.staging import (
    commit_staged_files,
    compute_file_digest,
    create_staging_directory,
    lock_export,
)

OLD_FILES = {"national.csv": "old", "run.json": "old", "stale.csv": "old", "gas/national.csv": "old"}
NEW_FILES = {"national.csv": "new", "run.json": "new", "added.csv": "new", "figures/beta.svg": "new"}
USER_FILES = {"notes.txt": "user", "figures/logo.svg": "user"}


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    names = (name for name in transaction.list_files(directory) if not name.startswith("."))
    return {name: (directory / name).read_text() for name in names}


def collect_step_snapshots(directory, snapshot_root, monkeypatch):
    """Export, and return copies of `directory` as a kill before each file system call would leave it."""
    snapshots = []
    numbers = count()
    is_copying = False

    def wrap(function):
        def call(*arguments, **options):
            nonlocal is_copying
            if not is_copying:
                is_copying = True
                snapshots.append(
                    shutil.copytree(directory, snapshot_root / str(next(numbers)), symlinks=True)
                )
                is_copying = False
            return function(*arguments, **options)

        return call

    with create_staging_directory(directory) as staged, monkeypatch.context() as patch:
        write_files(staged, NEW_FILES)
        for name in ("rename", "replace", "link", "symlink", "unlink", "rmdir"):
            patch.setattr(os, name, wrap(getattr(os, name)))
        commit_staged_files(
            staged, directory, {name: compute_file_digest(directory / name) for name in OLD_FILES}
        )
    return snapshots


@pytest.mark.parametrize("use_links", [False, True] if transaction.USE_LINKS else [False])
def test_a_kill_never_mixes_two_exports_and_the_next_export_recovers(tmp_path, monkeypatch, use_links):
    monkeypatch.setattr(transaction, "USE_LINKS", use_links)
    write_files(directory := tmp_path / "out", OLD_FILES | USER_FILES)
    complete_states = [OLD_FILES | USER_FILES, NEW_FILES | USER_FILES]
    recovered_states = set()
    for snapshot in collect_step_snapshots(directory, tmp_path / "snapshots", monkeypatch):
        actual = read_files(snapshot)
        assert USER_FILES.items() <= actual.items()
        assert not {"old", "new"} <= set(actual.values())
        assert actual in complete_states or not use_links
        with create_staging_directory(snapshot) as staged, lock_export(snapshot / "run.json", staged, SILENT):
            recovered_states.add(complete_states.index(read_files(snapshot)))
        assert not any(path.is_symlink() for path in snapshot.glob("[!.]*"))
        assert not (snapshot / transaction.TRANSACTION_NAME).exists()
    assert recovered_states == {0, 1}
    assert read_files(directory) == complete_states[1]
    assert not list(directory.glob(".*")) and not (directory / "gas").exists()
