"""Bayesian calibration of energy end-use estimates to billed totals. docs/python.md describes the API."""

from typing import TYPE_CHECKING, Any

from recs_desktop.core.version import __version__

if TYPE_CHECKING:
    from recs_desktop.api import FittedRun, Proposal, SavedProject, UserError, fit, open_project, propose

__all__ = [
    "FittedRun",
    "Proposal",
    "SavedProject",
    "UserError",
    "__version__",
    "fit",
    "open_project",
    "propose",
]


def __getattr__(name: str) -> Any:
    """NumPy and pandas are loaded on first use, so that the import and each command start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from recs_desktop import api

    return getattr(api, name)
