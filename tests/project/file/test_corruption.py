import io
import pickle
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recs_desktop.core.errors import UserError
from recs_desktop.project.file import members as members_module
from recs_desktop.project.file.archive import open_project
from recs_desktop.project.file.records import VERSION
from tests.project.projects import assert_deep_equal, edit_json, find_member, read_members, write_members


def get_open_error(path):
    before = path.read_bytes()
    with pytest.raises(UserError) as raised:
        open_project(path)
    assert path.read_bytes() == before
    assert path.name in str(raised.value)
    return str(raised.value)


def encode_npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def encode_parquet(values):
    pq.write_table(pa.table({"value": values}), buffer := io.BytesIO())
    return buffer.getvalue()


def test_other_files_and_truncated_files_are_rejected(project_path):
    original_bytes = project_path.read_bytes()
    for content in (
        b"",
        b"y,x1\n1,2\n",
        pickle.dumps([1]),
        original_bytes[: len(original_bytes) // 2],
        original_bytes[:-30],
    ):
        project_path.write_bytes(content)
        assert "not a RECS Desktop project, or it is damaged" in get_open_error(project_path)
    with pytest.raises(UserError, match=r"gone\.recs could not be opened"):
        open_project(project_path.with_name("gone.recs"))


def test_a_changed_byte_is_rejected_or_harmless(project_path):
    original_bytes = project_path.read_bytes()
    original = open_project(project_path)
    rng = random.Random(1)
    rejected_count = 0
    for _ in range(60):
        damaged = bytearray(original_bytes)
        damaged[rng.randrange(len(original_bytes))] ^= 1 << rng.randrange(8)
        project_path.write_bytes(damaged)
        try:
            assert_deep_equal(original, open_project(project_path))
        except UserError:
            rejected_count += 1
    assert rejected_count > 45


def test_a_newer_file_asks_for_the_newer_version(project_path):
    members = read_members(project_path)
    edit_json(
        members, "format", lambda header: header.update(version=VERSION + 1, written_by="9.0.0", more=1)
    )
    write_members(project_path, members)
    assert "newer RECS Desktop (9.0.0)" in get_open_error(project_path)
    edit_json(members, "format", lambda header: header.update(version=VERSION))
    write_members(project_path, members)
    assert open_project(project_path).runs
    edit_json(members, "project", lambda project: project["specification"].update(new_setting=1))
    write_members(project_path, members)
    assert "newer RECS Desktop (9.0.0)" in get_open_error(project_path)


@pytest.mark.parametrize("directory", ["arrays/", "columns/", "runs/"])
def test_a_member_that_was_edited_and_zipped_again_is_rejected(project_path, directory):
    members = read_members(project_path)
    name = find_member(members, directory)
    if directory == "arrays/":
        members[name] = encode_npy(2 * np.load(io.BytesIO(members[name])))
    elif directory == "columns/":
        members[name] = encode_parquet(pq.read_table(io.BytesIO(members[name]))["value"][::-1])
    else:
        edit_json(members, directory, lambda run: run.update(note="Edited"))
    write_members(project_path, members)
    assert f"{name} was changed after it was saved" in get_open_error(project_path)


@pytest.fixture
def _skip_digest_checks(monkeypatch):
    """Simulate an edit that also updated the digests in the members' names."""
    monkeypatch.setattr(members_module, "_verify_digest", lambda member, digest: None)


def get_stored_fit(run):
    return run["calibrations"]["Electricity"]["fits"]["II"]


@pytest.mark.parametrize(
    ("member", "change", "expected_message"),
    [
        ("project", lambda p: p.update(runs=p["runs"] * 2), "a run twice"),
        ("project", lambda p: p.update(runs=["runs/gone.json"]), "runs/gone.json is missing"),
        ("project", lambda p: p.pop("lock"), "not as expected"),
        ("surveys/", lambda s: s.update(cell_codes=["a"], cell_labels=["A"]), "out of range"),
        ("surveys/", lambda s: s["officials"][0].update(end_uses=[99]), "end use that is not there"),
        ("surveys/", lambda s: s["fuel"]["end_uses"].pop() and s.update(officials=[]), "wrong shape"),
        ("runs/", lambda r: get_stored_fit(r)["settings"].update(draws=300), "wrong shape"),
        ("runs/", lambda r: get_stored_fit(r).update(revision=99), "revision of Model II"),
        ("runs/", lambda r: get_stored_fit(r)["draws"].pop("sigma"), "not of its parameters"),
        ("runs/", lambda r: r["provenance"]["fuels"]["Electricity"].update(headline="V"), "do not match"),
        ("runs/", lambda r: r["provenance"].update(created="yesterday"), "is damaged"),
        ("runs/", lambda r: r["tables"][0].update(parts=[]), "lacks a column"),
    ],
)
@pytest.mark.usefixtures("_skip_digest_checks")
def test_inconsistent_records_are_named(project_path, member, change, expected_message):
    members = read_members(project_path)
    edit_json(members, member, change)
    write_members(project_path, members)
    assert expected_message in get_open_error(project_path)


@pytest.mark.parametrize(
    ("member", "content", "expected_message"),
    [
        ("arrays/", lambda: encode_npy(np.array([{}], dtype=object)), "not a numeric array"),
        (
            "arrays/",
            lambda: encode_npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(9999999999999,), }"),
            "not a numeric array",
        ),
        ("columns/", lambda: encode_parquet([1.0, 2.0]), "wrong number of rows"),
        ("columns/", lambda: encode_parquet(np.zeros(3_000_000)), "far larger"),
        ("tables/", lambda: b"PAR1", "cannot be read"),
        ("project", lambda: b" " * 2_000_000, "is over 1 MB"),
        ("project", lambda: b"[" * 100_000, "cannot be read"),
    ],
)
@pytest.mark.usefixtures("_skip_digest_checks")
def test_bad_and_oversized_members_are_rejected(project_path, monkeypatch, member, content, expected_message):
    for name, value in (("MAX_JSON_BYTES", 10**6), ("BASE_BUDGET_BYTES", 10**7), ("MAX_EXPANSION_RATIO", 5)):
        monkeypatch.setattr(members_module, name, value)
    members = read_members(project_path)
    write_members(project_path, members | {find_member(members, member): content()})
    assert expected_message in get_open_error(project_path)
