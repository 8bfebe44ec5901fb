import os
import stat
import subprocess
import sys
import threading

import pandas as pd
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox

from recs_desktop.project.file import archive
from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.ui.projects import recovery
from recs_desktop.ui.projects.autosave import find_abandoned_autosaves, get_autosave_root
from recs_desktop.ui.projects.recent import RecentMenu, RecentPanel, read_recent_projects
from recs_desktop.ui.projects.recovery import AutosaveManager
from tests.processes import TIMEOUT_SECONDS, start_python
from tests.project.projects import build_project
from tests.studies import build_result_table, simulate_small_frame

WINDOW_SCRIPT = """
import sys
from pathlib import Path
from recs_desktop.ui import app
from recs_desktop.ui.scripted.automation import wait_until
from recs_desktop.ui.projects import recovery

recovery.AUTOSAVE_DELAY_MS = 10
application, window = app.get_application(), app.open_window(Path(sys.argv[1]))
wait_until(lambda: window.workspace.runs)
window.workspace.update_specification(reconciliation="minvar")
application.exec()
"""


@pytest.fixture(scope="module")
def _project_bytes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    save_project(build_project(simulate_small_frame(), directory), directory / "study.recs")
    (directory / "homes.csv").unlink()
    return (directory / "study.recs").read_bytes()


@pytest.fixture
def saved(_project_bytes, tmp_path):
    (path := tmp_path / "study.recs").write_bytes(_project_bytes)
    return path


@pytest.fixture
def autosave(user, monkeypatch):
    monkeypatch.setattr(recovery, "AUTOSAVE_DELAY_MS", 10)
    monkeypatch.setattr(recovery, "AUTOSAVE_BACKOFF_FACTOR", 0)
    return AutosaveManager(user.window, user.window.document)


def trigger_file_action(user, label, path=None):
    if path:
        user.set_dialog_path(path)
    user.trigger_action(user.window.menus.file_menu, label)


def set_seed(user, seed):
    user.open_page("Fit").spin_boxes["seed"].setValue(seed)


def read_seed(path):
    return open_project(path).specification.sampling.seed


def test_a_project_is_marked_modified_saved_and_reopened_from_the_start_page(user, survey_file, tmp_path):
    user.import_file(survey_file)
    assert not user.window.isWindowModified()
    user.fit_models("II")
    assert user.window.isWindowModified()
    before = user.show_result("national_table").panel.table.data
    user.set_dialog_path(path := tmp_path / "My study.recs")
    user.qtbot.keyClick(user.window, Qt.Key.Key_S, Qt.KeyboardModifier.ControlModifier)
    user.wait_until_idle()
    assert user.window.windowTitle().startswith("My study")
    assert not user.window.isWindowModified()

    survey_file.unlink()
    trigger_file_action(user, "New project")
    assert user.window.start_page.isVisible()
    assert user.workspace.project.is_empty
    recent = user.window.findChild(RecentPanel).project_list
    recent.setCurrentRow(0)
    user.qtbot.keyClick(recent, Qt.Key.Key_Return)
    user.wait_until_idle()
    assert user.window.navigation.current_key == "Summary"
    view = user.show_result("national_table")
    pd.testing.assert_frame_equal(view.panel.table.data, before, check_exact=True)
    assert not view.status_banner.isVisible()
    for name in user.window.page_names:
        user.open_page(name)
        user.wait_until_idle()
    assert not user.window.isWindowModified()
    user.fit_models("II")
    pd.testing.assert_frame_equal(user.show_result("national_table").panel.table.data, before)

    menu = user.window.findChild(RecentMenu)
    menu.aboutToShow.emit()
    assert read_recent_projects() == [path]
    user.trigger_action(menu, "Clear")
    assert not read_recent_projects()


@pytest.mark.parametrize(
    ("answer", "closes", "seed"), [("Cancel", False, 2018), ("Don't save", True, 2018), ("Save", True, 7)]
)
def test_closing_asks_about_unsaved_changes(user, saved, answer, closes, seed):
    trigger_file_action(user, "Open a project", saved)
    set_seed(user, 7)
    assert not user.window.close()
    assert "“study” has unsaved changes" in user.answer_question(answer)
    user.wait_until_idle()
    assert user.window.isVisible() != closes
    assert read_seed(saved) == seed


@pytest.mark.parametrize("command", ["New project", "Open a project", "Open the example"])
def test_unsaved_work_is_not_replaced_without_a_prompt(user, saved, command):
    trigger_file_action(user, "Open a project", saved)
    set_seed(user, 7)
    before = user.workspace.project
    trigger_file_action(user, command, saved)
    user.answer_question("Cancel")
    assert user.workspace.project == before
    trigger_file_action(user, command, saved)
    user.answer_question("Don't save")
    user.wait_until_idle()
    assert user.workspace.specification.sampling.seed == 2018
    assert not user.window.isWindowModified()


def test_importing_asks_about_settings_that_no_run_holds(user, survey_file):
    user.import_file(survey_file)
    set_seed(user, 7)
    user.import_file(survey_file)
    assert "before other data is imported" in user.answer_question("Cancel")


def test_a_failed_save_keeps_the_window_and_the_work(user, survey_file):
    user.import_file(survey_file)
    set_seed(user, 7)
    user.set_dialog_path(survey_file / "under a file.recs")
    user.window.close()
    user.answer_question("Save")
    user.wait_until_idle()
    assert "could not be written" in user.close_message_boxes()[0]
    assert user.window.isVisible()
    assert user.window.isWindowModified()


def test_an_edit_during_a_save_stays_marked_and_closing_waits(user, saved, monkeypatch):
    def save_when_released(*arguments):
        assert release_event.wait(TIMEOUT_SECONDS)
        save_project(*arguments)

    release_event = threading.Event()
    trigger_file_action(user, "Open a project", saved)
    monkeypatch.setattr(archive, "save_project", save_when_released)
    set_seed(user, 7)
    user.qtbot.keyClick(user.window, Qt.Key.Key_S, Qt.KeyboardModifier.ControlModifier)
    set_seed(user, 8)
    try:
        assert not user.window.close()
        assert "Saving study.recs is not finished" in user.answer_question("Wait")
    finally:
        release_event.set()
    user.wait_until_idle()
    assert read_seed(saved) == 7
    assert user.window.isWindowModified()


def test_another_windows_save_is_not_overwritten_without_a_prompt(user, saved):
    trigger_file_action(user, "Open a project", saved)
    set_seed(user, 7)
    os.utime(saved, (1, 1))
    trigger_file_action(user, "Save")
    assert "has changed on disk" in user.answer_question("Cancel")
    assert read_seed(saved) == 2018
    trigger_file_action(user, "Save")
    user.answer_question("Replace it")
    user.wait_until_idle()
    assert read_seed(saved) == 7


def test_a_damaged_project_leaves_the_open_one(user, saved, tmp_path):
    trigger_file_action(user, "Open a project", saved)
    before = user.workspace.project
    (bad := tmp_path / "bad.recs").write_bytes(saved.read_bytes()[:5000])
    trigger_file_action(user, "Open a project", bad)
    assert "bad.recs is not a RECS Desktop project" in user.close_message_boxes()[0]
    assert user.workspace.project == before
    assert read_recent_projects() == [saved]


def test_a_copy_for_sharing_never_replaces_the_project_and_shows_its_results(user, saved, tmp_path):
    trigger_file_action(user, "Open a project", saved)
    trigger_file_action(user, "without household data", saved)
    assert "this project's own file" in user.close_message_boxes()[0]
    trigger_file_action(user, "without household data", copy := tmp_path / "copy.recs")
    assert open_project(saved).data
    trigger_file_action(user, "Open a project", copy)
    assert user.workspace.data is None
    for name in user.window.page_names:
        page = user.open_page(name)
        user.wait_until_idle()
    assert not page.verify_button.isEnabled()
    assert user.show_result("beta").panel.table


def test_a_template_gives_the_windows_numbers_on_the_command_line(user, survey_file, tmp_path):
    user.import_file(survey_file)
    priors = user.open_page("Priors").table.prior_model
    assert priors.setData(priors.index(1, 1), "0.7")
    set_seed(user, 7)
    user.select_option(user.open_page("Fit").rule_combo, "minvar")
    user.fit_models("I", "III")
    trigger_file_action(user, "Save a template", template := tmp_path / "mine.toml")
    command = ["run", survey_file, "--spec", template, "--out", tmp_path / "out", "--no-figures"]
    subprocess.run([sys.executable, "-m", "recs_desktop", *command], timeout=TIMEOUT_SECONDS, check=True)
    assert user.workspace.run.specification.priors["Electricity"].end_uses["x2"]["mean"] == 0.7
    for key in ("national", "parameters"):
        written = pd.read_csv(tmp_path / "out" / f"{key}.csv").select_dtypes(float)
        pd.testing.assert_frame_equal(
            written, build_result_table(user.workspace.run, key).data[written.columns], check_exact=True
        )


def test_a_template_is_applied_atomically_or_names_what_is_missing(user, survey_file, tmp_path):
    user.import_file(survey_file)
    set_seed(user, 7)
    trigger_file_action(user, "Save a template", template := tmp_path / "mine.toml")
    set_seed(user, 8)
    before = user.workspace.project
    text = template.read_text("utf-8")
    (other := tmp_path / "other.toml").write_text(
        text.replace('"y"', '"KWH"').replace('"NWEIGHT"', '"W"'), "utf-8"
    )
    trigger_file_action(user, "Apply a template", other)
    assert "homes.csv has no columns W, KWH" in user.close_message_boxes()[0]
    assert user.workspace.project == before
    trigger_file_action(user, "Apply a template", template)
    assert user.open_page("Fit").spin_boxes["seed"].value() == 7

    other.write_text('[[layout.filters]]\ncolumn = "DIVISION"\nvalues = ["1"]', "utf-8")
    trigger_file_action(user, "Apply a template", other)
    assert len(user.workspace.dataset.annual_bills) == (simulate_small_frame()["DIVISION"] == 1).sum()


def test_autosave_is_private_and_deleted_once_the_work_is_saved(user, autosave, saved):
    trigger_file_action(user, "Open a project", saved)
    set_seed(user, 7)
    user.wait_until(autosave.directory.project_path.exists)
    assert read_seed(autosave.directory.project_path) == 7
    assert os.name != "posix" or stat.S_IMODE(get_autosave_root().stat().st_mode) == 0o700
    assert not find_abandoned_autosaves()
    assert autosave.directory.project_path.exists()
    trigger_file_action(user, "Save")
    assert not list(get_autosave_root().iterdir())


def test_a_failing_autosave_is_reported(user, autosave, saved):
    get_autosave_root().parent.mkdir(parents=True, exist_ok=True)
    get_autosave_root().write_text("in the way")
    trigger_file_action(user, "Open a project", saved)
    set_seed(user, 7)
    user.wait_until(lambda: user.window.findChildren(QMessageBox))
    assert "Autosave is not working" in user.close_message_boxes()[0]


def test_after_a_kill_the_next_start_offers_the_unsaved_work(user, autosave, saved):
    with start_python(WINDOW_SCRIPT, saved) as other:
        user.wait_until(lambda: other.poll() or list(get_autosave_root().glob("*/unsaved.recs")))
        autosave.prompt_for_recovery()
        assert not user.close_message_boxes()
    autosave.prompt_for_recovery()
    assert "your work on “study”" in user.answer_question("Not now")
    autosave.prompt_for_recovery()
    user.answer_question("Recover")
    user.wait_until_idle()
    assert user.workspace.specification.reconciliation == "minvar"
    assert len(user.workspace.runs) == 1
    assert user.window.isWindowModified()
    assert autosave.directory.project_path.exists()
    assert not find_abandoned_autosaves()
    trigger_file_action(user, "Save")
    assert open_project(saved).specification.reconciliation == "minvar"
    assert not list(get_autosave_root().iterdir())
