"""Standard output and standard error, in UTF-8 regardless of the system's encoding."""

import io
import os
import sys
from contextlib import suppress

from recs_desktop.core.errors import UserError


def use_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def print_stderr(text: str) -> None:
    """Print `text` to standard error. A closed or broken stream is ignored."""
    if sys.stderr:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


def write_stdout(text: str) -> None:
    if sys.stdout is None:
        raise UserError("Standard output is closed, so the results could not be written.")
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except OSError as error:
        # Python would otherwise flush the buffer again at exit, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise UserError(f"Standard output could not be written: {error.strerror}.") from error
