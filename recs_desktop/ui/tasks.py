"""Background tasks on worker threads. A task's function takes a Progress and must not access widgets."""

from collections.abc import Callable, Generator
from typing import Any

from PySide6.QtCore import QObject, QThread, QTimer, Signal

from recs_desktop.core.error_log import report_error
from recs_desktop.core.progress import Cancelled, Progress, ProgressUpdate
from recs_desktop.plots.headless import process_pending_call

POLL_INTERVAL_MS = 60


class Task(QThread):
    _result_produced = Signal(object, object)

    def __init__(
        self,
        title: str,
        work: Callable[[Progress], Any],
        on_result: Callable[[Any], object],
        on_error: Callable[[str], object],
    ) -> None:
        super().__init__()
        self.title = title
        self.latest_update = ProgressUpdate("", 0.0)
        self.progress = Progress(lambda update: setattr(self, "latest_update", update))
        self._callbacks: tuple[Callable[..., Any], ...] = (work, on_result, on_error)
        self._result_produced.connect(self._dispatch_result)

    def run(self) -> None:
        work, on_result, on_error = self._callbacks
        try:
            result = work(self.progress)
            for value in result if isinstance(result, Generator) else [result]:
                self._result_produced.emit(on_result, [value])
        except Cancelled:
            pass
        except Exception as error:
            self._result_produced.emit(on_error, [report_error(error)])

    def _dispatch_result(self, callback: Callable[[Any], object], arguments: list[Any]) -> None:
        if not self.progress.cancelled.is_set():
            callback(arguments[0])

    def release_references(self) -> None:
        """Wait for the thread and drop its callbacks, so that a deleted run's memory is freed immediately."""
        self.wait()
        self._callbacks = ()
        self.progress = Progress(None, self.progress.cancelled)


class TaskManager(QObject):
    """Runs at most one task per channel: a new task cancels the previous one, whose result is discarded."""

    changed = Signal()
    """Emitted when a task starts, finishes or is cancelled."""
    polled = Signal()
    """Emitted periodically while tasks run, so that widgets can read each task's `latest_update`."""
    failed = Signal(str)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.active: dict[str, Task] = {}
        self._threads: list[Task] = []
        self._timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._timer.timeout.connect(self.polled)

    def start(
        self,
        channel: str,
        work: Callable[[Progress], Any],
        on_result: Callable[[Any], object],
        title: str = "",
        on_error: Callable[[str], object] | None = None,
    ) -> None:
        """Run `work` on a worker thread. A task with a `title` is shown in the status bar.

        On the main thread, `on_result` receives the return value, or each value of a generator, and
        `on_error` receives the message of an exception. By default, errors emit `failed`.
        """
        self.cancel(channel)
        task = self.active[channel] = Task(title, work, on_result, on_error or self.failed.emit)
        self._threads.append(task)
        task.finished.connect(self._handle_finished)
        task.start()
        self._timer.start()
        self.changed.emit()

    def cancel(self, channel: str) -> None:
        if task := self.active.pop(channel, None):
            task.progress.cancelled.set()
            self.changed.emit()

    @property
    def is_idle(self) -> bool:
        return not self._threads

    def shut_down(self) -> None:
        for channel in list(self.active):
            self.cancel(channel)
        for task in self._threads:
            while not task.wait(1):
                process_pending_call()

    def _handle_finished(self) -> None:
        task = self.sender()
        if isinstance(task, Task) and task in self._threads:
            task.release_references()
            self._threads.remove(task)
            self.active = {channel: other for channel, other in self.active.items() if other is not task}
            task.deleteLater()
        if self.is_idle:
            self._timer.stop()
        self.changed.emit()
