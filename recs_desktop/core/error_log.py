"""Conversion of exceptions to messages for the user, and the log of internal errors."""

import traceback
from contextlib import suppress
from datetime import datetime

import platformdirs

from recs_desktop.core.errors import UserError
from recs_desktop.core.version import __version__


def report_error(error: BaseException) -> str:
    """Return the message to show for `error`. An internal error is also appended to the log file."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this. Close other programs, or use fewer homes or draws."
    log_path = platformdirs.user_log_path("recs-desktop", appauthor=False) / "faults.log"
    # An exception's message may quote survey values, so only its type and traceback are logged.
    entry = f"{datetime.now():%Y-%m-%d %H:%M:%S} version {__version__}: {type(error).__name__}\n"
    with suppress(OSError):
        log_path.parent.mkdir(parents=True, exist_ok=True)
        with log_path.open("a", encoding="utf-8") as file:
            file.writelines([entry, *traceback.format_tb(error.__traceback__)])
    return (
        f"RECS Desktop encountered an internal error ({type(error).__name__}). Your work is unchanged. "
        f"The details, which hold no survey values, are in {log_path}."
    )
