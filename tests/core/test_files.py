import os
import signal
import stat
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from recs_desktop.core import temporary_directories
from recs_desktop.core.errors import UserError
from recs_desktop.core.files import sanitize_filename, write_atomically
from recs_desktop.export.staging import commit_staged_files, compute_file_digest, create_staging_directory
from tests.processes import TIMEOUT_SECONDS, read_line, start_python

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and signals")
WRITER = """
import signal, sys, time
from pathlib import Path
from recs_desktop.core.files import write_atomically
from recs_desktop.core.temporary_directories import create_temporary_directory
from recs_desktop.export.staging import create_staging_directory

signal.signal(signal.SIGHUP, signal.default_int_handler)
directory = Path(sys.argv[1])
with (
    write_atomically(directory / "a.recs") as output,
    create_staging_directory(directory) as new,
    create_temporary_directory("recs-stan-") as stan,
):
    for path in (output, new / "homes.csv", stan / "data.json"):
        path.write_text("a home's bill")
    print(flush=True)
    # Python runs a signal handler between bytecodes, so one blocking call could miss an early signal.
    for _ in range(6000):
        time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def isolated_temporary_directory(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))


@contextmanager
def start_writer(directory):
    with start_python(WRITER, directory, stderr=subprocess.DEVNULL) as child:
        read_line(child)
        yield child


def find_confidential_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and path.read_text() == "a home's bill"]


def write_file(path, text="new"):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


def export_files(directory, previous_names=()):
    with create_staging_directory(directory) as staged:
        write_file(staged / "a.csv")
        write_file(staged / "b.csv")
        return commit_staged_files(
            staged, directory, {name: compute_file_digest(directory / name) for name in previous_names}
        )


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix_only
def test_temporary_files_are_private_retained_while_in_use_and_removed_after_a_kill(tmp_path):
    with start_writer(tmp_path / "out") as child:
        write_file(tmp_path / "out" / "b.csv")
        temporary_files = find_confidential_files(tmp_path)
        assert len(temporary_files) == 3
        for path in temporary_files:
            assert get_mode(tmp_path.joinpath(*path.relative_to(tmp_path).parts[:2])) == 0o700
        child.kill()
    write_file(tmp_path / "elsewhere" / "c.csv")
    assert {path.name for path in tmp_path.rglob("*")} == {"temp", "out", "b.csv", "elsewhere", "c.csv"}


@posix_only
def test_sighup_leaves_no_files(tmp_path):
    with start_writer(tmp_path / "out") as child:
        assert find_confidential_files(tmp_path)
        child.send_signal(signal.SIGHUP)
        child.wait(TIMEOUT_SECONDS)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_only_expired_unlocked_temporary_entries_are_removed(tmp_path):
    old = [
        tmp_path / name for name in (".a.0123abcd.part.recs", ".export-ab_12xyz", "temp/recs-stan-ab_12xyz")
    ]
    others = [tmp_path / name for name in (".export-notes", ".a.part.recs", "a.0123abcd.part.recs")]
    for path in (*old, *others):
        path.touch() if path.suffix else path.mkdir()
        os.utime(path, (1, 1))
    (recent := tmp_path / ".export-12345678").mkdir()
    temporary_directories.remove_stale_directories(tmp_path)
    assert not any(path.exists() for path in old)
    assert all(path.exists() for path in (*others, recent))


@posix_only
@pytest.mark.parametrize("move_preserves_acl", [False, True])
def test_finished_files_have_ordinary_permissions_or_those_they_replace(
    tmp_path, monkeypatch, move_preserves_acl
):
    monkeypatch.setattr(temporary_directories, "MOVE_PRESERVES_ACL", move_preserves_acl)
    (ordinary := tmp_path / "ordinary").touch()
    with write_atomically(tmp_path / "one.csv") as temporary_path:
        temporary_path.write_text("new")
        temporary_inode = temporary_path.stat().st_ino
        assert get_mode(temporary_path.parent) == 0o700
    assert ((tmp_path / "one.csv").stat().st_ino != temporary_inode) == move_preserves_acl
    export_files(tmp_path / "out")
    assert get_mode(tmp_path / "one.csv") == get_mode(tmp_path / "out" / "a.csv") == get_mode(ordinary)
    ordinary.chmod(0o600)
    write_file(ordinary)
    assert get_mode(ordinary) == 0o600


def test_a_read_only_file_is_never_replaced(tmp_path):
    write_file(read_only_path := tmp_path / "out" / "b.csv", "old")
    read_only_path.chmod(0o444)
    for replace in (
        lambda: write_file(read_only_path),
        lambda: export_files(read_only_path.parent),
        lambda: export_files(read_only_path.parent, ["b.csv"]),
    ):
        with pytest.raises(UserError, match=r"b\.csv is read-only"):
            replace()
        assert [(path, path.read_text()) for path in read_only_path.parent.iterdir()] == [
            (read_only_path, "old")
        ]


@posix_only
def test_a_link_is_written_through(tmp_path):
    write_file(target_path := tmp_path / "real.csv", "old")
    (tmp_path / "out").mkdir()
    (link := tmp_path / "out" / "a.csv").symlink_to(target_path)
    write_file(link, "edited")
    assert target_path.read_text() == "edited"
    (backup_path,) = export_files(link.parent)
    assert (link.is_symlink(), target_path.read_text(), backup_path.read_text()) == (True, "new", "edited")


def test_a_file_that_is_open_in_excel_gives_a_user_error_and_loses_nothing(tmp_path, monkeypatch):
    for name in ("a.csv", "b.csv"):
        write_file(tmp_path / "out" / name, "old")

    def wrap_with_sharing_violation(move):
        def move_unless_open(source, target):
            if "b.csv" in (source.name, target.name):
                raise PermissionError(13, "The file is being used by another process")
            return move(source, target)

        return move_unless_open

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, wrap_with_sharing_violation(getattr(Path, name)))
    out = tmp_path / "out"
    for replace in (lambda: write_file(out / "b.csv"), lambda: export_files(out, ["a.csv", "b.csv"])):
        with pytest.raises(UserError, match=r"b\.csv could not be replaced.*open in Excel"):
            replace()
        assert [path.read_text() for path in out.iterdir()] == ["old", "old"]


def test_names_that_windows_reserves_are_avoided():
    names = ("con", "NUL.csv", "com1", "Aux .png", "console", "gas")
    assert list(map(sanitize_filename, names)) == ["con_", "NUL_.csv", "com1_", "Aux_ .png", "console", "gas"]
