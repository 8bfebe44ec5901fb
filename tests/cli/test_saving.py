"""`run --save` adds a run, and otherwise leaves the project exactly as it was."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import recs_desktop as recs
from recs_desktop.cli import commands, main
from recs_desktop.core import write_lock
from recs_desktop.core.progress import Progress
from recs_desktop.models.priors import Priors
from recs_desktop.project.file import merging
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.project.project import Project
from recs_desktop.specification import Specification
from tests.processes import TIMEOUT_SECONDS
from tests.project.projects import load_frame
from tests.studies import simulate_small_frame


@pytest.fixture
def save(tmp_path):
    simulate_small_frame().to_csv(data := tmp_path / "homes.csv", index=False)

    def run(project):
        argv = ["run", data, "--models", "I", "--no-figures", "--out", tmp_path / "out", "--save", project]
        return main(list(map(str, argv)))

    return run


@pytest.fixture
def project(save, tmp_path):
    path = tmp_path / "study.recs"
    assert save(path) == 0
    return path


def test_each_run_is_added(save, project):
    first = recs.open_project(project).runs[0].run.provenance.id
    assert (save(project), save(project)) == (0, 0)
    runs = recs.open_project(project).runs
    assert [fitted_run.name for fitted_run in runs] == ["Run 1", "Run 2", "Run 3"]
    assert runs[0].run.provenance.id == first


@pytest.mark.skipif(sys.platform == "win32", reason="Making a symbolic link needs a privilege on Windows")
def test_a_link_is_followed(save, project):
    (link := project.with_name("link.recs")).symlink_to(project)
    assert save(link) == 0
    assert link.is_symlink() and len(recs.open_project(project).runs) == 2


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (recs.UserError, 2)])
def test_a_failed_or_interrupted_export_changes_nothing(save, project, monkeypatch, error, status):
    def fail(*_, **__):
        raise error("Stopped")

    before = project.read_bytes()
    monkeypatch.setattr(commands, "write_results", fail)
    assert save(project) == status
    assert project.read_bytes() == before


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda path: path.chmod(0o444), "read-only"),
        (lambda path: path.write_bytes(b"my notes"), "not a RECS Desktop project"),
        (lambda path: save_project(open_project(path), path, household_data=False), "copy for sharing"),
    ],
)
def test_a_file_that_cannot_take_a_run_is_rejected_before_the_fit(
    save, project, capsys, corrupt, expected_message
):
    corrupt(project)
    before = project.read_bytes()
    capsys.readouterr()
    assert save(project) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert expected_message in message and project.read_bytes() == before


def test_existing_data_and_priors_are_kept(save, tmp_path):
    (tmp_path / "prepared").mkdir()
    data = load_frame(simulate_small_frame(home_count=120, seed=2), tmp_path / "prepared")
    priors = {"Electricity": Priors({"x1": {"mean": 0.77}})}
    save_project(Project(data, Specification(layout=data.layout, priors=priors)), tmp_path / "study.recs")
    assert save(tmp_path / "study.recs") == 0
    actual = open_project(tmp_path / "study.recs")
    assert actual.specification.priors == priors
    assert actual.data.datasets[0].fingerprint == data.datasets[0].fingerprint
    assert len(actual.latest_run.calibrations["Electricity"].survey.home_statuses) == 300


def test_a_shared_run_does_not_replace_its_original(project):
    save_project(open_project(project), copy := project.with_name("copy.recs"), household_data=False)
    recs.open_project(copy).runs[0].save(project)
    assert open_project(project).latest_run.calibrations


def test_a_second_save_waits_for_the_first_and_both_runs_are_kept(project, monkeypatch):
    first, second = (recs.fit(simulate_small_frame(), models="I", seed=seed) for seed in (1, 2))
    is_waiting = threading.Event()
    futures = []
    progress = Progress(lambda update: update.stage.startswith("Waiting") and is_waiting.set())

    def start_second_save_then_write(*arguments):
        if not futures:
            futures.append(executor.submit(second.save, project, progress))
            assert is_waiting.wait(TIMEOUT_SECONDS)
        save_project(*arguments)

    monkeypatch.setattr(merging, "save_project", start_second_save_then_write)
    with ThreadPoolExecutor(1) as executor:
        first.save(project)
        futures[0].result(TIMEOUT_SECONDS)
    seeds = [saved_run.run.specification.sampling.seed for saved_run in open_project(project).runs]
    assert seeds == [2018, 1, 2]
    assert not list(project.parent.glob(".*"))


def test_a_lock_that_is_never_released_gives_a_message(project, monkeypatch):
    monkeypatch.setattr(write_lock, "TIMEOUT_SECONDS", 0)
    with write_lock.lock_for_writing(project), ThreadPoolExecutor(1) as executor:
        error = executor.submit(save_project, Project(), project).exception(TIMEOUT_SECONDS)
    assert "another program has been writing it" in str(error)
    assert len(open_project(project).runs) == 1


def run_totals_by_town(tmp_path, **streams):
    (path := tmp_path / "towns.csv").write_text("town,kwh\n" + "Łódź,1\nGdańsk,2\n" * 5, "utf-8")
    argv = [sys.executable, "-m", "recs_desktop", "totals", path, "kwh", "--by", "town"]
    return subprocess.run(
        argv,
        timeout=TIMEOUT_SECONDS,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        stderr=subprocess.PIPE,
        **streams,
    )


def test_standard_output_is_utf8_whatever_the_system_uses(tmp_path):
    assert "kwh,Łódź,5" in run_totals_by_town(tmp_path, stdout=subprocess.PIPE).stdout.decode("utf-8")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has /dev/full")
@pytest.mark.parametrize("stream_state", ["full", "closed"])
def test_unwritable_standard_output_gets_a_message_and_no_traceback(tmp_path, stream_state):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        process = run_totals_by_town(
            tmp_path, stdout=full, preexec_fn=(lambda: os.close(1)) if stream_state == "closed" else None
        )
    assert process.returncode == 2
    assert process.stderr.decode().splitlines()[-1].startswith("recs-desktop: Standard output")
