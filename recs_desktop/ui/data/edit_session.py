"""The state of the Data page: a loaded survey with uncommitted schema edits, and their undo history."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace
from PySide6.QtCore import QObject, Signal

from recs_desktop.core.progress import Progress
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.preprocessing.setup.input_files import (
    FileLocation,
)
from recs_desktop.project.loading import (
    LoadResult,
    try_load_survey,
)
from recs_desktop.project.staleness import adapt_specification
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.specification import Specification
from recs_desktop.ui.data.history import EditHistory, Snapshot
from recs_desktop.ui.workspace import LOAD_CHANNEL, Workspace

SETUP_TASK_TITLE = "Working out the setup"


class SchemaEditSession(QObject):
    """Validates each schema edit on a worker, and commits it to the workspace only if the datasets build."""

    changed = Signal()
    replaced = Signal()
    """Emitted when the session switches to other data."""
    section_requested = Signal(object)
    """Carries the class of the section of the Data page to show, or None for the review."""
    encoding_requested = Signal(str, object)
    """Carries the name of a file that could not be decoded, and a callback that takes its encoding."""

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self.workspace = workspace
        self.load_result: LoadResult | None = None
        self._last_workspace_data: LoadedSurvey | None = None
        self._fuel_index = 0
        self.is_validating = False
        self.history = EditHistory()
        self.queued_locations: list[FileLocation] = []
        """Bills, weather or sales that were provided before any file of homes."""
        self._last_specification = workspace.specification
        """The workspace's specification when last seen here, for detecting changes by other pages."""
        workspace.data_changed.connect(self._sync_with_workspace)
        workspace.tasks.changed.connect(self._handle_tasks_changed)
        self._sync_with_workspace()

    @property
    def data(self) -> LoadedSurvey:
        assert self.load_result
        return self.load_result.data

    @property
    def schema(self) -> DataSchema:
        return self.data.layout

    @property
    def fuel_index(self) -> int:
        """The index of the fuel that is being edited."""
        return max(0, min(self._fuel_index, len(self.schema.fuels) - 1))

    @property
    def fuel(self) -> Fuel:
        return self.schema.fuels[self.fuel_index] if self.schema.fuels else Fuel(unit_assumed=True)

    @property
    def dataset(self) -> FuelDataset | None:
        datasets = self.data.datasets
        return next(
            (dataset for dataset in datasets if dataset.fuel.name == self.fuel.name),
            next(iter(datasets), None),
        )

    @property
    def raw_table(self) -> RawTable:
        assert self.load_result
        return self.load_result.table

    @property
    def unfiltered_table(self) -> RawTable:
        assert self.load_result
        return self.load_result.unfiltered_table

    @property
    def is_pending(self) -> bool:
        """Whether the session holds edits that could not be committed to the workspace."""
        return bool(self.load_result) and not self.is_validating and self.data is not self.workspace.data

    def replace_data(self, load_result: LoadResult) -> None:
        """Start again with newly opened data, which is committed if it is valid."""
        self._fuel_index = 0
        self.history = EditHistory()
        self.queued_locations = []
        self.load_result = load_result
        self.replaced.emit()
        self._handle_load_result(load_result, is_new=True)

    def start_file_change(self, change: Callable[[LoadResult, Progress], LoadResult]) -> None:
        """Call `change` on a worker, and record its result as one undo step."""
        if not (current := self.load_result):
            return

        def handle_changed(load_result: LoadResult) -> None:
            self.history.record(self._take_snapshot())
            self._handle_load_result(load_result)

        self.workspace.tasks.start(
            LOAD_CHANNEL,
            partial(change, current),
            handle_changed,
            SETUP_TASK_TITLE,
            self._report_failed_edit,
        )

    def _report_failed_edit(self, message: str) -> None:
        """Show `message`, and make the sections display the unchanged settings again."""
        self.load_result = self.load_result and dataclasses.replace(self.load_result)
        self.workspace.failed.emit(message)
        self.changed.emit()

    def compute_edit(self, name: str, edit: Callable[[DataSchema], DataSchema]) -> None:
        """Call `edit` on a worker, and apply the fields that it changes. `name` identifies what it edits."""
        before = self.schema
        source = self.data.source

        def apply_changes(after: DataSchema) -> None:
            if self.load_result and self.data.source is source:
                fields = asdict(after).items()
                self.edit_schema(**{key: value for key, value in fields if value != getattr(before, key)})

        self.workspace.tasks.start(
            f"edit {name}", lambda _: edit(before), apply_changes, "Applying", self._report_failed_edit
        )

    def edit_schema(self, **fields: Any) -> None:
        """Set `fields` of the schema, record an undo step, and start validation."""
        if self.load_result and (schema := replace(self.schema, **fields)) != self.schema:
            self.history.record(self._take_snapshot())
            data = dataclasses.replace(self.data, layout=schema)
            self._start_validation(dataclasses.replace(self.load_result, data=data))

    def undo(self) -> None:
        self._restore_snapshot(self.history.undo_stack, self.history.redo_stack)

    def redo(self) -> None:
        self._restore_snapshot(self.history.redo_stack, self.history.undo_stack)

    def _take_snapshot(self) -> Snapshot:
        if self.workspace.specification != self._last_specification:
            self.history.drop_specifications()
            self._last_specification = self.workspace.specification
        assert self.load_result
        data = dataclasses.replace(self.data, datasets=())
        inputs = LoadResult(data, self.load_result.read_schema, unused_files=self.load_result.unused_files)
        return Snapshot(inputs, self.fuel_index, self.workspace.specification)

    def _restore_snapshot(self, source_stack: list[Snapshot], target_stack: list[Snapshot]) -> None:
        if self.load_result and source_stack:
            target_stack.append(self._take_snapshot())
            snapshot = source_stack.pop()
            self._fuel_index = snapshot.fuel_index
            self._start_validation(snapshot.inputs, snapshot.specification)

    def _start_validation(self, inputs: LoadResult, specification: Specification | None = None) -> None:
        """Rebuild the datasets of `inputs`. On success, `specification` replaces the workspace's."""
        self.load_result = inputs

        def handle_loaded(load_result: LoadResult) -> None:
            load_result = dataclasses.replace(load_result, unused_files=inputs.unused_files)
            self._handle_load_result(load_result, specification=specification)

        self.workspace.tasks.start(
            LOAD_CHANNEL, partial(try_load_survey, inputs.data, inputs.read_schema), handle_loaded, "Applying"
        )
        self.is_validating = True
        self.changed.emit()

    def set_fuel(self, fuel: Fuel, **fields: Any) -> None:
        """Replace the current fuel, and set any other `fields` of the schema in the same undo step."""
        fuels = self.schema.fuels
        index = self.fuel_index
        if fuel != self.fuel or fields:
            self.edit_schema(fuels=(*fuels[:index], fuel, *fuels[index + 1 :]), **fields)

    def edit_fuel(self, **fields: Any) -> None:
        self.set_fuel(replace(self.fuel, **fields))

    def select_fuel(self, fuel_index: int) -> None:
        self._fuel_index = fuel_index
        if self.load_result and self.data is self.workspace.data and self.data.datasets:
            self.workspace.select_fuel(self.fuel.name)
        else:
            self.changed.emit()

    def discard(self) -> None:
        """Discard uncommitted edits and revert to the workspace's data."""
        if self.is_validating:
            self.workspace.tasks.cancel(LOAD_CHANNEL)
        data = self.workspace.data
        if self.load_result and data and data is self._last_workspace_data and data.path == self.data.path:
            self.history.record(self._take_snapshot())
        else:
            self.history = EditHistory()
        self.queued_locations = []
        self._last_workspace_data = data
        self.load_result = LoadResult(data, data.layout) if data else None
        self.changed.emit()

    def _handle_load_result(
        self, load_result: LoadResult, is_new: bool = False, specification: Specification | None = None
    ) -> None:
        self.load_result = load_result
        self.is_validating = False
        workspace_data = self.workspace.data
        # Data with unassigned roles may replace the open data only when the user has just opened it.
        if not load_result.error and (
            load_result.data.datasets or is_new or not (workspace_data and workspace_data.datasets)
        ):
            is_unchanged = self.workspace.specification == self._last_specification
            fuels_before = workspace_data.layout.fuels if workspace_data and not is_new else ()
            self._commit_data(load_result.data, fuels_before, specification if is_unchanged else None)
            if is_unchanged:
                self._last_specification = self.workspace.specification
        self.changed.emit()

    def _commit_data(
        self, data: LoadedSurvey, fuels_before: tuple[Fuel, ...], specification: Specification | None
    ) -> None:
        self._last_workspace_data = data
        self.workspace.fuel_name = self.fuel.name
        if specification:
            self.workspace.set_state(data, adapt_specification(specification, data))
            return
        priors = self.workspace.specification.priors
        renamed = {
            new.name: priors[old.name]
            for old, new in zip(fuels_before, data.layout.fuels, strict=False)
            if old.name != new.name and old.name in priors and old.end_uses == new.end_uses
        }
        self.workspace.set_data(data)
        if renamed:
            self.workspace.update_specification(priors=renamed | self.workspace.specification.priors)

    def _handle_tasks_changed(self) -> None:
        """Leave an edit uncommitted if its validation was canceled or ended in an internal error."""
        if self.is_validating and LOAD_CHANNEL not in self.workspace.tasks.active:
            self.is_validating = False
            self.changed.emit()

    def _sync_with_workspace(self) -> None:
        data = self.workspace.data
        dataset = self.workspace.dataset
        if data and dataset:
            self._fuel_index = [fuel.name for fuel in data.layout.fuels].index(dataset.fuel.name)
        if data is self._last_workspace_data:
            self.changed.emit()
        else:
            self.discard()
            self.replaced.emit()
