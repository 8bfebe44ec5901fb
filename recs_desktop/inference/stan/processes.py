"""Stan's child processes and their temporary directory, all of which are removed when a fit ends."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.core.temporary_directories import create_temporary_directory
from recs_desktop.core.windows import bind_child_process
from recs_desktop.inference.stan.output import StanCsvReader
from recs_desktop.inference.stan.programs import convert_to_arrays

POLL_SECONDS = 0.04

# Stan repeats its settings, times a gradient and counts its iterations.
_ROUTINE_MESSAGE = re.compile(r"\s*$|  |\w+( = |$)|Gradient eval|1000 transitions|Adjust your|Iteration:")

_KILL_TIMEOUT_SECONDS = 30
# There are often more chains than cores, and the window has priority.
_NICENESS = 5
if sys.platform == "win32":
    _CREATION_FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.BELOW_NORMAL_PRIORITY_CLASS
else:
    _CREATION_FLAGS = 0


class StanProcess:
    """A running Stan executable.

    It ends if the application is killed: at once on Windows, and elsewhere by SIGPIPE at its next message.
    """

    def __init__(self, title: str, command: list[str], output: StanCsvReader) -> None:
        self.title = title
        self.output = output
        self._messages: deque[str] = deque(maxlen=4)
        self._child = subprocess.Popen(
            command,
            cwd=output.path.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            creationflags=_CREATION_FLAGS,
        )
        if sys.platform == "win32":
            bind_child_process(self._child.pid)
        else:
            with suppress(OSError):
                os.setpriority(
                    os.PRIO_PROCESS, self._child.pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS
                )
        self._reader_thread = threading.Thread(target=self._read_messages, name="stan", daemon=True)
        self._reader_thread.start()

    def _read_messages(self) -> None:
        with self._child as child:
            for line in child.stdout or ():
                if not _ROUTINE_MESSAGE.match(line):
                    self._messages.append(line.strip())

    def has_ended(self, timeout: float = 0.0) -> bool:
        self._reader_thread.join(timeout)
        return not self._reader_thread.is_alive()

    def kill(self) -> None:
        self._child.kill()
        self._reader_thread.join(_KILL_TIMEOUT_SECONDS)

    def raise_if_failed(self) -> None:
        """Raise a `UserError` if the process has exited with a non-zero status."""
        if not self.has_ended() or not (status := self._child.returncode):
            return
        messages = " ".join(self._messages)
        if "iostream error" in messages:
            raise UserError(f"{self.title} could not write its results. Is {tempfile.gettempdir()} full?")
        if status > 0:
            raise UserError(f"{self.title} stopped with status {status}. Stan's output: {messages}")
        hint = " The computer may have run out of memory: try fewer chains." if status == -9 else ""
        raise UserError(f"{self.title} was ended by signal {-status} ({signal.strsignal(-status)}).{hint}")


@dataclass(frozen=True)
class StanWorkspace:
    """The executable and the temporary directory of one fit."""

    executable: Path
    directory: Path
    title: str
    progress: Progress
    _cleanup: ExitStack

    def write_json(self, name: str, variables: dict[str, Any]) -> str:
        """Write `variables` to the file `name` in `directory`, and return `name`."""
        from cmdstanpy import write_stan_json

        self.progress.raise_if_cancelled()
        write_stan_json(str(self.directory / name), convert_to_arrays(variables))
        return name

    def start_process(self, task: str, arguments: str, output_options: str) -> StanProcess:
        """Start the executable. File names are relative, so no space or accent in the path reaches Stan."""
        name = task.replace(" ", "-") + ".csv"
        command_arguments = f"{arguments} data file=data.json output file={name} {output_options}".split()
        title = f"Stan's {task} of {self.title}"
        process = StanProcess(
            title, [str(self.executable), *command_arguments], StanCsvReader(self.directory / name)
        )
        self._cleanup.callback(process.kill)
        return process


@contextmanager
def open_stan_workspace(
    executable: Path, title: str, data: dict[str, Any], progress: Progress
) -> Iterator[StanWorkspace]:
    try:
        with ExitStack() as cleanup:
            directory = cleanup.enter_context(create_temporary_directory("recs-stan-"))
            workspace = StanWorkspace(executable, directory, title, progress, cleanup)
            workspace.write_json("data.json", data)
            yield workspace
    except OSError as error:
        path = error.filename or tempfile.gettempdir()
        raise UserError(f"Stan could not run {title}: {error.strerror} ({path}).") from error


def wait_for_processes(processes: Sequence[StanProcess], report_progress: Callable[[], None]) -> None:
    """Read the output of `processes` until all have ended, calling `report_progress` after each poll."""
    running = list(processes)
    while running:
        running[0].has_ended(POLL_SECONDS)
        still_running = [process for process in running if not process.has_ended()]
        for process in running:
            process.output.read_new_rows()
        running = still_running
        report_progress()
