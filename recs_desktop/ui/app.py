"""Application startup: the QApplication, the main window and the handlers of operating system signals."""

import gc
import signal
import sys
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import QApplication

from recs_desktop.core.error_log import report_error
from recs_desktop.core.progress import Progress
from recs_desktop.core.system import list_catchable_signals
from recs_desktop.ui.projects.recovery import AutosaveManager
from recs_desktop.ui.window import MainWindow


def _collect_garbage_if_due() -> None:
    is_young_due, is_middle_due, is_old_due = (
        count > limit for count, limit in zip(gc.get_count(), gc.get_threshold(), strict=True)
    )
    if is_young_due:
        gc.collect(is_middle_due + (is_middle_due and is_old_due))


@cache
def get_application() -> QApplication:
    """Return the QApplication, configured so that worker threads neither block it nor destroy its objects."""
    app = QApplication.instance() or QApplication(["recs-desktop"])
    assert isinstance(app, QApplication)
    app.setApplicationName("RECS Desktop")
    app.setDesktopFileName("recs-desktop")
    sys.setswitchinterval(0.001)
    # A collection that starts on a worker thread would delete Qt objects there, so a timer collects instead.
    gc.disable()
    timer = QTimer(app, interval=1000)
    timer.timeout.connect(_collect_garbage_if_due)
    timer.start()
    return app


class _FileOpenFilter(QObject):
    """Handles the QFileOpenEvent by which macOS passes a double-clicked file to the running application."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self.window = window

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent) and event.file():
            self.window.open_files([Path(event.file())])
            return True
        return False


def open_window(path: Path | None = None) -> MainWindow:
    window = MainWindow()
    sys.excepthook = lambda error_type, error, traceback: window.show_error(report_error(error))
    if sys.platform == "darwin":
        # Installed only on macOS, because an application-wide filter slows every event.
        get_application().installEventFilter(_FileOpenFilter(window))
    window.show()
    AutosaveManager(window, window.document).prompt_for_recovery()

    def import_slow_modules(progress: Progress) -> None:
        for name in ("recs_desktop.ui.pages", "arviz_stats.base"):
            progress.raise_if_cancelled()
            import_module(name)

    def handle_imported(_: None) -> None:
        gc.freeze()
        window.preload_pages()

    def finish_startup() -> None:
        # Freezing excludes the libraries' objects from all later garbage collections.
        gc.freeze()
        window.workspace.tasks.start("prepare", import_slow_modules, handle_imported)
        if path:
            window.open_files([path])

    QTimer.singleShot(50, window, finish_startup)
    return window


def install_signal_handlers(window: MainWindow) -> None:
    """On a termination signal, cancel all tasks first, which ends Stan's processes and removes their files.

    The user is not prompted, and the autosave is kept. Python handles the signal when the garbage collection
    timer next fires.
    """

    def terminate(signal_number: int) -> None:
        window.workspace.tasks.shut_down()
        signal.signal(signal_number, signal.SIG_DFL)
        signal.raise_signal(signal_number)

    for signal_number in list_catchable_signals("SIGINT", "SIGTERM", "SIGHUP"):
        signal.signal(
            signal_number, lambda signal_number, _: QTimer.singleShot(0, partial(terminate, signal_number))
        )


def launch_application(path: Path | None) -> int:
    app = get_application()
    window = open_window(path)
    install_signal_handlers(window)
    exit_code = app.exec()
    window.deleteLater()
    return exit_code
