import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox

from recs_desktop.ui.app import get_application
from recs_desktop.ui.scripted.automation import drop_files
from recs_desktop.ui.window import MainWindow
from tests.studies import simulate_small_frame

TIMEOUT_MS = 120_000


class WindowDriver:
    """Operates a MainWindow through simulated mouse and keyboard input."""

    def __init__(self, qtbot, monkeypatch):
        self.qtbot = qtbot
        self.monkeypatch = monkeypatch
        self.window = MainWindow()
        self.workspace = self.window.workspace
        # The offscreen platform's screen is smaller than any that the window is made for.
        self.window.setWindowState(Qt.WindowState.WindowNoState)
        self.window.resize(1280, 720)
        self.window.show()
        self.window.activateWindow()

    def wait_until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=TIMEOUT_MS)

    def wait_until_idle(self):
        self.wait_until(lambda: self.workspace.tasks.is_idle)

    def click(self, button):
        assert button.isVisible()
        assert button.isEnabled()
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)

    def set_dialog_path(self, path):
        """Make all later file dialogs return `path`."""
        patch = self.monkeypatch.setattr
        patch(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        patch(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))
        patch(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        patch(QFileDialog, "exec", lambda _: 1)
        patch(QFileDialog, "selectedFiles", lambda _: [str(path)])

    def trigger_action(self, menu, label):
        next(action for action in menu.actions() if label in action.text().replace("&", "")).trigger()
        self.wait_until_idle()

    def import_file(self, path):
        self.set_dialog_path(path)
        self.trigger_action(self.window.menus.file_menu, "Import data")

    def drop_files(self, *paths):
        drop_files(self.window, paths)
        self.wait_until_idle()

    def open_page(self, name):
        navigation = self.window.navigation
        position = navigation.visualItemRect(
            navigation.findItems(name, Qt.MatchFlag.MatchExactly)[0]
        ).center()
        self.qtbot.mouseClick(navigation.viewport(), Qt.MouseButton.LeftButton, pos=position)
        return self.window.stack.currentWidget()

    def fit_models(self, *models, wait=True):
        """Check exactly `models` on the Fit page, click Fit, and return the page."""
        page = self.open_page("Fit")
        for name in [*models, *(name for name in page.model_boxes if name not in models)]:
            if page.model_boxes[name].isChecked() != (name in models):
                self.qtbot.keyClick(page.model_boxes[name], Qt.Key.Key_Space)
        self.click(page.monitor.fit_button)
        if wait:
            self.wait_until_idle()
        return page

    def select_option(self, combo, value):
        index = combo.findData(value)
        assert index >= 0
        combo.setCurrentIndex(index)
        combo.activated.emit(index)
        self.wait_until_idle()

    def show_result(self, key):
        self.window.show_result(key)
        self.wait_until_idle()
        return self.window.stack.currentWidget().view

    def close_without_saving(self):
        if not self.window.close():
            self.answer_question("Don't save")
        assert not self.window.isVisible()

    def answer_question(self, label):
        """Click the button `label` of the only open message box, and return the box's text."""
        (box,) = [box for box in self.window.findChildren(QMessageBox) if box.isVisible()]
        question = box.text()
        self.click(next(button for button in box.buttons() if button.text().replace("&", "") == label))
        return question

    def close_message_boxes(self):
        """Close all open message boxes, and return their texts."""
        self.qtbot.wait(10)
        boxes = [box for box in self.window.findChildren(QMessageBox) if box.isVisible()]
        texts = [box.text() for box in boxes]
        for box in boxes:
            box.close()
        return texts


@pytest.fixture
def user(qtbot, monkeypatch):
    get_application()
    driver = WindowDriver(qtbot, monkeypatch)
    yield driver
    unexpected_messages = driver.close_message_boxes()
    driver.workspace.tasks.shut_down()
    driver.window.hide()
    driver.wait_until_idle()
    driver.window.deleteLater()
    # The offscreen platform frees its clipboard after the interpreter has shut down, which crashes.
    get_application().clipboard().clear()
    qtbot.wait(1)
    assert not unexpected_messages


@pytest.fixture
def survey_file(tmp_path):
    simulate_small_frame().to_csv(path := tmp_path / "homes.csv", index=False)
    return path
