"""Helpers that wait for and inspect the main window from a script."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEventLoop, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDropEvent

from recs_desktop.reporting.registry import TABLE_REGISTRY, is_table_available
from recs_desktop.ui.window import MainWindow

if TYPE_CHECKING:
    from recs_desktop.ui.tables.panel import TablePanel


def wait_until(condition: Callable[[], object]) -> None:
    loop = QEventLoop()
    timer = QTimer(interval=2)
    timer.timeout.connect(lambda: loop.quit() if condition() else None)
    timer.start()
    loop.exec()
    timer.timeout.disconnect()


def wait_until_idle(window: MainWindow) -> None:
    wait_until(lambda: window.workspace.tasks.is_idle)


def drop_files(window: MainWindow, paths: Sequence[Path]) -> None:
    """Send `window` the event by which a file manager drops `paths` on it."""
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    buttons = Qt.MouseButton.LeftButton
    modifiers = Qt.KeyboardModifier.NoModifier
    window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, mime_data, buttons, modifiers))


def list_result_keys(window: MainWindow) -> list[str]:
    """Return the key of each table that is available for the displayed run."""
    context = window.workspace.table_context
    return [key for key, spec in TABLE_REGISTRY.items() if context and is_table_available(spec, context)]


def get_current_panel(window: MainWindow) -> TablePanel:
    """Return the table panel of the current page."""
    return window.get_page(window.navigation.current_key).view.panel
