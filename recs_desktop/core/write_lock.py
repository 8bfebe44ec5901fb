"""An advisory lock that serialises the writers of one file, across threads and processes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress

TIMEOUT_SECONDS = 600.0
POLL_SECONDS = 0.05


@contextmanager
def lock_for_writing(path: Path, progress: Progress = SILENT) -> Iterator[None]:
    """Wait for other writers of `path`. Reentrant in a thread; the system releases it if the process dies."""
    from filelock import FileLock, Timeout

    target = path.resolve()
    lock_path = target.with_name(f".{target.name[:60]}.lock")
    lock = FileLock(lock_path, is_singleton=True)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with ExitStack() as cleanup:
        while True:
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                cleanup.enter_context(lock.acquire(timeout=POLL_SECONDS))
                break
            except Timeout as error:
                if time.monotonic() > deadline:
                    raise UserError(
                        f"{path} could not be written: another program has been writing it for "
                        f"{TIMEOUT_SECONDS:g} seconds. Try again when that program has finished."
                    ) from error
                progress.report(f"Waiting for another program to finish writing {path.name}")
            except OSError as error:
                raise UserError(f"{path} could not be written: {error.strerror or error}.") from error
        try:
            yield
        finally:
            # filelock retries if it acquires an unlinked file. On Windows it removes the file itself.
            if lock.lock_counter == 1:
                with suppress(OSError):
                    lock_path.unlink()
