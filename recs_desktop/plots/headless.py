"""Qt support for rendering to files, with or without a window."""

from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from PySide6.QtCore import QThread, QTimer
from PySide6.QtGui import QFont, QFontDatabase
from PySide6.QtWidgets import QApplication

from recs_desktop.core.errors import UserError
from recs_desktop.core.windows import configure_font_directory

_FONT_FAMILIES = (
    "Segoe UI",
    "Helvetica Neue",
    "Inter",
    "Noto Sans",
    "Liberation Sans",
    "Arial",
    "DejaVu Sans",
)
_TIMEOUT_SECONDS = 120
_pending_calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()


def _ensure_application() -> QApplication:
    """Return the QApplication, creating one on the offscreen platform if none exists."""
    configure_font_directory()
    application = QApplication.instance() or QApplication(["recs-desktop", "-platform", "offscreen"])
    assert isinstance(application, QApplication)
    return application


def call_on_main_thread[T](function: Callable[[], T]) -> T:
    """Call `function` on the main thread and wait for its result.

    pyqtgraph's plots own widgets, so a worker thread must pass such calls to the main event loop.
    """
    application = _ensure_application()
    if QThread.currentThread() == application.thread():
        return function()
    future: Future[T] = Future()
    _pending_calls.put((function, future))
    QTimer.singleShot(0, application, process_pending_call)
    return future.result(_TIMEOUT_SECONDS)


def process_pending_call() -> None:
    """Execute one queued call, if there is one.

    The main thread must also call this while it waits for a worker without running its event loop.
    """
    if not _pending_calls.empty():
        function, future = _pending_calls.get()
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)


def find_document_font() -> QFont:
    """Return the font for figure files and reports."""
    application = _ensure_application()
    installed_families = QFontDatabase.families()
    if not installed_families:
        raise UserError(
            "This computer has no font to draw text with. On Debian or Ubuntu: "
            "sudo apt install fonts-dejavu-core",
            "With --no-figures, the tables need none.",
        )
    candidates = (family for family in _FONT_FAMILIES if family in installed_families)
    font = QFont(next(candidates, application.font().family()))
    font.setStyleHint(QFont.StyleHint.SansSerif)
    # Ligatures and alternate glyphs would be lost when text is copied or searched in a PDF.
    for feature in ("calt", "liga"):
        font.setFeature(QFont.Tag(feature), 0)
    return font
