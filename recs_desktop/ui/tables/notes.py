"""The collapsible notes below a table or figure."""

import math

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTextEdit, QWidget

from recs_desktop.ui.widgets import build_button, build_row

COLLAPSED_LINE_COUNT = 3
EXPANDED_LINE_COUNT = 12


class NotesView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.text_edit = QTextEdit(readOnly=True, tabChangesFocus=True)
        self.text_edit.setProperty("role", "notes")
        self.text_edit.setAccessibleName("Notes")
        self.text_edit.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text_edit.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.text_edit.document().setDocumentMargin(0)
        self.text_edit.setFixedHeight(self.fontMetrics().height() + 3)
        self.more_button = build_button("More", self._update_height, "link")
        self.more_button.setCheckable(True)
        self.setLayout(layout := build_row(self.text_edit, self.more_button))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setAlignment(self.more_button, Qt.AlignmentFlag.AlignBottom)
        self.text_edit.document().documentLayout().documentSizeChanged.connect(self._update_height)

    def show_text(self, text: str) -> None:
        if text != self.text_edit.toPlainText():
            self.more_button.hide()
            self.text_edit.setPlainText(text)
        self.setVisible(bool(text))

    def _update_height(self) -> None:
        document = self.text_edit.document()
        is_expanded = self.more_button.isChecked()
        height = document.size().height()
        line_count = max(document.firstBlock().layout().lineCount(), 1)
        visible_count = min(line_count, EXPANDED_LINE_COUNT if is_expanded else COLLAPSED_LINE_COUNT)
        self.text_edit.setFixedHeight(
            math.ceil(height * visible_count / line_count) + 2 * self.text_edit.frameWidth()
        )
        self.more_button.setText("Less" if is_expanded else "More")
        self.more_button.setVisible(line_count > COLLAPSED_LINE_COUNT)
