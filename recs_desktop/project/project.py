"""The project: the open data, the current specification, the saved runs and the lock."""

from dataclasses import dataclass, field, replace

import msgspec

from recs_desktop.core.errors import UserError
from recs_desktop.core.record import Record
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.run import Run
from recs_desktop.specification import Specification

PROJECT_SUFFIX = ".recs"


class Lock(Record, frozen=True):
    """A specification that was pre-registered, with its SHA-256 hash."""

    date: str
    """ISO 8601, with the time zone."""
    hash: str
    specification: Specification
    earlier_runs: tuple[str, ...] = ()
    """The ids of the runs that the project held when it was locked."""


@dataclass(frozen=True)
class SavedRun:
    """A run with the name and note that the user gave it."""

    run: Run
    name: str
    note: str = ""

    @property
    def id(self) -> str:
        return self.run.provenance.id


@dataclass(frozen=True)
class Project:
    data: LoadedSurvey | None = None
    """None until a data file is opened, and in a copy for sharing."""
    specification: Specification = field(default_factory=Specification)
    runs: tuple[SavedRun, ...] = ()
    """In chronological order."""
    lock: Lock | None = None

    @classmethod
    def from_run(cls, loaded_survey: LoadedSurvey, run: Run) -> Project:
        specification = msgspec.structs.replace(run.specification, layout=loaded_survey.layout)
        return cls(loaded_survey, specification).add_run(run)

    @property
    def is_empty(self) -> bool:
        return self.data is None and not self.runs

    @property
    def specifications(self) -> list[Specification]:
        """The current specification, that of each run, and the locked one."""
        locked_specifications = [self.lock.specification] if self.lock else []
        return [
            self.specification,
            *(saved_run.run.specification for saved_run in self.runs),
            *locked_specifications,
        ]

    def find_run(self, run_id: str) -> SavedRun | None:
        return next((saved_run for saved_run in self.runs if saved_run.id == run_id), None)

    @property
    def latest_run(self) -> Run:
        if not self.runs:
            raise UserError("This project has no results yet. Open it in the window and fit a model.")
        return self.runs[-1].run

    def add_run(self, run: Run) -> Project:
        """Return a copy with `run` added. A run with the same id is replaced, keeping its name and note."""
        if existing := self.find_run(run.provenance.id):
            return self.replace_run(replace(existing, run=run))
        names = {saved_run.name for saved_run in self.runs}
        number = len(self.runs) + 1
        while f"Run {number}" in names:
            number += 1
        return replace(self, runs=(*self.runs, SavedRun(run, f"Run {number}")))

    def replace_run(self, replacement: SavedRun) -> Project:
        runs = (replacement if saved_run.id == replacement.id else saved_run for saved_run in self.runs)
        return replace(self, runs=tuple(runs))

    def remove_run(self, run_id: str) -> Project:
        return replace(self, runs=tuple(saved_run for saved_run in self.runs if saved_run.id != run_id))
