"""The undo and redo stacks of the Data page."""

from dataclasses import dataclass, field, replace

from recs_desktop.project.loading import LoadResult
from recs_desktop.specification import Specification


@dataclass(frozen=True)
class Snapshot:
    """The state that an undo or a redo restores."""

    inputs: LoadResult
    """The tables and their schema, with no datasets."""
    fuel_index: int
    specification: Specification | None
    """Restores the priors and breakdowns that an edit dropped. None once another page has changed it."""


@dataclass
class EditHistory:
    undo_stack: list[Snapshot] = field(default_factory=list)
    redo_stack: list[Snapshot] = field(default_factory=list)

    def record(self, before_edit: Snapshot) -> None:
        self.undo_stack.append(before_edit)
        self.redo_stack.clear()

    def drop_specifications(self) -> None:
        for stack in (self.undo_stack, self.redo_stack):
            stack[:] = [replace(snapshot, specification=None) for snapshot in stack]
