"""A test driver that operates the Data page through its controls."""

import pandas as pd
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QComboBox, QDialogButtonBox, QLineEdit

from recs_desktop.ui.data.dialogs import CheckList, Dialog
from recs_desktop.ui.data.file_opening import open_files
from recs_desktop.ui.data.files_tab import FilesTab

Key = Qt.Key


class Analyst:
    def __init__(self, user, directory):
        self.user = user
        self.directory = directory
        self.qtbot = user.qtbot
        self.workspace = user.workspace
        user.window.show_page("Data")
        self.page = user.window.get_page("Data")

    def wait(self):
        # An edit in a table reaches its worker by way of several queued calls.
        for _ in range(4):
            QApplication.processEvents()
        self.user.wait_until_idle()

    def click(self, button):
        self.user.click(button)
        self.wait()

    def stage_file(self, data, name):
        """Make the next file dialog return `data`: a path, or a frame that is first saved as `name`."""
        path = data
        if isinstance(data, pd.DataFrame):
            data.to_csv(path := self.directory / name, index=False)
        self.user.set_dialog_path(path)
        return path

    def open_file(self, data, name="homes.csv"):
        open_files(self.page.session, [self.stage_file(data, name)])
        self.wait()

    def type_text(self, box, text):
        line = box.lineEdit() if isinstance(box, QComboBox) else box
        box.setFocus()
        line.selectAll()
        self.qtbot.keyClicks(box, text)
        if popup := QApplication.activePopupWidget():
            popup.hide()
        self.qtbot.keyClick(box, Key.Key_Return)
        self.wait()

    def type_in_cell(self, table, row, column, text):
        table.setCurrentCell(row, column)
        self.qtbot.keyClick(table, Key.Key_F2)
        self.type_text(next(line for line in table.findChildren(QLineEdit) if line.isVisible()), text)

    def toggle_cell(self, table, row, column):
        table.setCurrentCell(row, column)
        self.qtbot.keyClick(table, Key.Key_Space)
        self.wait()

    @property
    def dialog(self):
        return next(dialog for dialog in self.user.window.findChildren(Dialog) if dialog.isVisible())

    def confirm(self):
        self.click(self.dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok))

    def check_items(self, button, *patterns, should_clear=False):
        self.click(button)
        for check_list, pattern in zip(self.dialog.findChildren(CheckList), patterns, strict=True):
            self.qtbot.keyClicks(check_list.search, pattern)
            self.click(check_list.none_button if should_clear else check_list.all_button)
        self.confirm()

    def join_file(self, data, name="bills.csv"):
        """Open the join dialog for `data` and return it. `confirm` then accepts it."""
        self.stage_file(data, name)
        self.click(self.page.show_tab(FilesTab).add_button)
        return self.dialog
