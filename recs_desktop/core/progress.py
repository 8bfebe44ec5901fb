"""Progress reporting and cancellation for long-running operations."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from recs_desktop.core.arrays import FloatArray


class Cancelled(Exception):
    """Raised inside an operation after its `Progress` has been cancelled."""


@dataclass(frozen=True)
class ChainProgress:
    fraction: float
    trace: Sequence[float] | FloatArray = ()
    """The first parameter's draws so far."""


@dataclass(frozen=True)
class ProgressUpdate:
    stage: str
    fraction: float
    chains: tuple[ChainProgress, ...] = ()


@dataclass(frozen=True)
class Progress:
    listener: Callable[[ProgressUpdate], None] | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)

    def report(self, stage: str, fraction: float = 0.0, chains: tuple[ChainProgress, ...] = ()) -> None:
        """Send the completed `fraction` of `stage` to the listener, or raise Cancelled.

        Call it about every 50 ms, so that cancellation is prompt.
        """
        self.raise_if_cancelled()
        if self.listener:
            self.listener(ProgressUpdate(stage, fraction, chains))

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled

    def to_silent(self) -> Progress:
        """Return a handle for nested steps, which shares this one's cancellation and reports nothing."""
        return Progress(None, self.cancelled)


SILENT = Progress()
