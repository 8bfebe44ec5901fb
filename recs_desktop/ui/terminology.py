"""Translation of the window's captions to the survey's own name for its units."""

from collections.abc import Callable, Iterator
from functools import partial

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QAbstractButton, QLabel, QMenu, QTabBar, QTableWidget, QWidget

from recs_desktop.ui.widgets import ValueComboBox
from recs_desktop.ui.workspace import Workspace

_TRIGGER_EVENTS = (QEvent.Type.LayoutRequest, QEvent.Type.ChildPolished, QEvent.Type.UpdateRequest)
_DELAY_MILLISECONDS = 30


def _iter_captions(owner: QObject) -> Iterator[tuple[str, Callable[[str], None]]]:
    """Yield each caption of `owner` with the function that sets it."""
    if isinstance(owner, QLabel | QAbstractButton | QAction):
        yield owner.text(), owner.setText
    elif isinstance(owner, QTabBar):
        yield from (
            (owner.tabText(index), partial(owner.setTabText, index)) for index in range(owner.count())
        )
    elif isinstance(owner, ValueComboBox):
        for index in range(owner.count()):
            # An item that shows its own value is a name, such as a column's, and not a caption.
            if owner.itemText(index).casefold() != str(owner.itemData(index)).casefold():
                yield owner.itemText(index), partial(owner.setItemText, index)
    elif isinstance(owner, QTableWidget):
        items = map(owner.horizontalHeaderItem, range(owner.columnCount()))
        yield from ((item.text(), item.setText) for item in items if item)


def _iter_visible_objects(parent: QObject) -> Iterator[QObject]:
    """Yield the descendants of `parent`, except those in hidden widgets. Menus count as visible."""
    for child in parent.children():
        if isinstance(child, QAction | QMenu) or (isinstance(child, QWidget) and child.isVisible()):
            yield child
            yield from _iter_visible_objects(child)


class CaptionTranslator(QObject):
    """Keeps the captions in `window` translated. It does no work while the survey's units are homes."""

    def __init__(self, window: QWidget, workspace: Workspace) -> None:
        super().__init__(window)
        self._window = window
        self._workspace = workspace
        self._source_by_translation: dict[str, str] = {}
        self._timer = QTimer(self, singleShot=True, interval=_DELAY_MILLISECONDS)
        self._timer.timeout.connect(self.translate_captions)
        workspace.displayed_run_changed.connect(self._update_event_filter)

    def _update_event_filter(self) -> None:
        if self._workspace.terminology.is_default:
            self._window.removeEventFilter(self)
        else:
            self._window.installEventFilter(self)
        if self._source_by_translation or not self._workspace.terminology.is_default:
            self._timer.start()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in _TRIGGER_EVENTS and not self._timer.isActive():
            self._timer.start()
        return False

    def translate_captions(self) -> None:
        terminology = self._workspace.terminology
        for owner in _iter_visible_objects(self._window):
            for text, set_text in _iter_captions(owner):
                source = self._source_by_translation.get(text, text)
                if (translation := terminology.translate(source)) != text:
                    self._source_by_translation[translation] = source
                    set_text(translation)
