"""Routing of the Undo and Redo keys between a text field and the page around it."""

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QAbstractSpinBox, QApplication, QComboBox, QLineEdit, QWidget

KEYS = {"undo": QKeySequence.StandardKey.Undo, "redo": QKeySequence.StandardKey.Redo}


def is_idle_text_field(widget: QObject, action: str) -> bool:
    """Whether `widget` is a one-line editor with no typing for `action`, "undo" or "redo", to act on."""
    line = widget.findChild(QLineEdit) if isinstance(widget, QComboBox | QAbstractSpinBox) else widget
    if not isinstance(line, QLineEdit):
        return False
    return not (line.isRedoAvailable() if action == "redo" else line.isModified() and line.isUndoAvailable())


class UndoKeyFilter(QObject):
    """Lets the shortcuts of `page` have the keys, which a focused text field would otherwise always take."""

    def __init__(self, page: QWidget) -> None:
        super().__init__(page)
        self._page = page
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._handle_focus_changed)

    def _handle_focus_changed(self, previous: QWidget | None, current: QWidget | None) -> None:
        if current and self._page.isAncestorOf(current):
            current.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() != QEvent.Type.ShortcutOverride or not isinstance(event, QKeyEvent):
            return False
        return any(event.matches(key) and is_idle_text_field(watched, action) for action, key in KEYS.items())
