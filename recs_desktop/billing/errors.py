"""Errors in a file of bills that a change of settings resolves."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from recs_desktop.schema.data_schema import BillCheck, BillsFile
from recs_desktop.schema.issues import DataValidationError, ValidationIssue

type SettingChanges = Mapping[str, Any]
"""New values for fields of `BillsFile`."""


class BillsError(DataValidationError):
    """An error for which the window shows `summary`, with a button for each label in `resolutions`."""

    def __init__(
        self, issues: Sequence[ValidationIssue], summary: str, resolutions: Mapping[str, SettingChanges]
    ) -> None:
        settings = (f"# {label}\n{tomli_w.dumps(changes)}" for label, changes in resolutions.items())
        hint = "In a specification, put one of these under [layout.bills]:\n\n" + "\n".join(settings)
        super().__init__(issues, hint.rstrip())
        self.summary, self.resolutions = summary, resolutions


def confirm_check(settings: BillsFile, check: BillCheck) -> SettingChanges:
    return {"confirmed": (*settings.confirmed, check)}
