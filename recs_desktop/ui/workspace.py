"""The application state that all pages share: the data, the specification and the runs."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.core.system import release_freed_memory
from recs_desktop.models.priors import Priors
from recs_desktop.preprocessing.loaded_survey import LoadedSurvey
from recs_desktop.project import staleness
from recs_desktop.project.project import Lock, Project, SavedRun
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.reporting.terminology import build_run_terminology, build_survey_terminology
from recs_desktop.run import Run
from recs_desktop.schema.data_schema import DataSchema, Fuel, UnitSystem
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.specification import Reporting, Specification
from recs_desktop.tables.terminology import Terminology
from recs_desktop.ui.tasks import TaskManager

SUMMARY_KEY = "summary"
LOAD_CHANNEL = "load"
FIT_CHANNEL = "fit"
PREVIEW_CHANNEL = "preview"


class Workspace(QObject):
    data_changed = Signal()
    """Emitted when the data or the selected fuel changes."""
    specification_changed = Signal()
    runs_changed = Signal()
    displayed_run_changed = Signal()
    """Emitted when the displayed run, or its status, changes."""
    failed = Signal(str)
    """Emitted with each error message, which the window shows in a message box."""
    status_posted = Signal(str)
    """Emitted with a message for the status bar."""
    page_requested = Signal(str)
    help_requested = Signal(str)
    result_requested = Signal(str, object)
    """Emitted with a table's key and the selections for its options."""
    first_stage_fitted = Signal()
    """Emitted when a fit delivers its first stage, which has the fast models."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.tasks = TaskManager(self)
        self.tasks.failed.connect(self.failed)
        self.data: LoadedSurvey | None = None
        self.specification = Specification()
        self.saved_runs: tuple[SavedRun, ...] = ()
        self.lock: Lock | None = None
        self.run: Run | None = None
        """The selected element of `runs`."""
        self.preview: Run | None = None
        """An unsaved run with the edited priors, displayed instead of `run`."""
        self.fuel_name = ""

    @property
    def project(self) -> Project:
        return Project(self.data, self.specification, self.saved_runs, self.lock)

    @property
    def runs(self) -> tuple[Run, ...]:
        return tuple(saved_run.run for saved_run in self.saved_runs)

    @property
    def dataset(self) -> FuelDataset | None:
        datasets = self.data.datasets if self.data else ()
        return next(
            (dataset for dataset in datasets if dataset.fuel.name == self.fuel_name),
            next(iter(datasets), None),
        )

    @property
    def priors(self) -> Priors:
        return self.specification.priors.get(self.dataset.fuel.name if self.dataset else "", Priors())

    @property
    def displayed_run(self) -> Run | None:
        return self.preview or self.run

    @property
    def shows_applied_run(self) -> bool:
        """Whether the shown results are for the homes of another file than the open one."""
        return bool(self.displayed_run and self.displayed_run.provenance.applied_from)

    @property
    def reporting(self) -> Reporting:
        return (self.displayed_run or self).specification.reporting

    @property
    def unit_system(self) -> UnitSystem:
        """The unit system of the displayed run or, if there is none, of the data."""
        return (self.displayed_run or self).specification.layout.unit_system

    @property
    def terminology(self) -> Terminology:
        """The terminology of the open data or, if there is none, of the displayed run."""
        if self.data:
            return build_survey_terminology(self.data)
        return build_run_terminology(self.displayed_run) if self.displayed_run else Terminology()

    @property
    def fuels(self) -> tuple[Fuel, ...]:
        """The fuels of the displayed run or, if there is none, of the data."""
        if self.displayed_run:
            return self.displayed_run.specification.layout.fuels
        return tuple(dataset.fuel for dataset in self.data.datasets) if self.data else ()

    @property
    def table_context(self) -> TableContext | None:
        if not self.displayed_run:
            return None
        fuels = self.displayed_run.provenance.fuels
        return TableContext(
            self.displayed_run, self.fuel_name if self.fuel_name in fuels else next(iter(fuels))
        )

    @property
    def can_fit(self) -> bool:
        """Whether data is open and neither a fit nor a load is in progress."""
        return self.dataset is not None and not self.tasks.active.keys() & {FIT_CHANNEL, LOAD_CHANNEL}

    @property
    def dataset_notes(self) -> tuple[str, ...]:
        """The notes that apply to the whole data set, such as that it is simulated."""
        if self.dataset and not self.shows_applied_run:
            return self.dataset.notes
        context = self.table_context
        return context.run.provenance.fuels[context.fuel].notes if context else ()

    @property
    def unfitted_models(self) -> list[str]:
        """The selected models that the run lacks, for example after a cancelled fit."""
        return staleness.list_unfitted_models(self.project, self.run) if self.run and self.can_fit else []

    @property
    def is_primary_model_pending(self) -> bool:
        """Whether an active fit has yet to deliver a model of the selected fuel."""
        context = self.table_context
        return bool(
            FIT_CHANNEL in self.tasks.active
            and self.run
            and context
            and staleness.list_unfitted_models(self.project, self.run, context.fuel)
        )

    def write_in_background(self, path: Path, work: Callable[[Progress], Sequence[str] | None]) -> None:
        """Call `work` on a worker thread to write `path`, and show any messages that it returns."""

        def handle_written(notices: Sequence[str] | None) -> None:
            self.status_posted.emit(f"Wrote {path}")
            if notices:
                self.failed.emit("\n".join(notices))

        self.tasks.start(f"write {path}", work, handle_written, f"Writing {path.name}")

    def select_fuel(self, name: str) -> None:
        self.fuel_name = name
        self.data_changed.emit()
        self.displayed_run_changed.emit()

    def open_data(self, path: Path | None, schema: DataSchema | None = None) -> None:
        """Load `path`, or the example if it is None, in the background. If that fails, nothing changes."""

        def handle_loaded(data: LoadedSurvey) -> None:
            self.set_data(data)
            self.page_requested.emit("Data")

        title = "Opening the data" if path else "Opening the example"
        self.tasks.start(
            LOAD_CHANNEL, lambda progress: study.load(path, schema, progress), handle_loaded, title
        )

    def set_data(self, data: LoadedSurvey) -> None:
        self.set_state(data, staleness.adapt_specification(self.specification, data))

    def restore_project(self, project: Project) -> None:
        """Replace the whole state with that of `project`."""
        self.tasks.cancel(FIT_CHANNEL)
        self.tasks.cancel(LOAD_CHANNEL)
        self.saved_runs = project.runs
        self.lock = project.lock
        self.run = project.latest_run if project.runs else None
        self.set_state(project.data, project.specification)
        self.runs_changed.emit()

    def update_runs_and_lock(self, project: Project) -> None:
        """Copy the saved runs, with their names and notes, and the lock from `project`."""
        self.saved_runs = project.runs
        self.lock = project.lock
        self.runs_changed.emit()

    def set_state(self, data: LoadedSurvey | None, specification: Specification) -> None:
        self.data = data
        self.specification = specification
        self._drop_preview()
        if self.run and (run := self._apply_presentation(self.run)) is not self.run:
            self._store_run(run)
        self.data_changed.emit()
        self.specification_changed.emit()
        self.displayed_run_changed.emit()

    def _apply_presentation(self, run: Run) -> Run:
        """Give `run` the current unit system and survey unit, if it is a fit of the open data."""
        presented_run = run.replace_presentation(self.specification.layout)
        is_applicable = presented_run is not run and self.data and "data" not in self.list_changes_since(run)
        return presented_run if is_applicable else run

    def update_specification(self, **settings: Any) -> None:
        """Set fields of the specification."""
        previous = self.specification
        self.specification = replace(self.specification, **settings)
        if self.specification == previous:
            return
        self.specification_changed.emit()
        if settings.keys() & {"priors", "assumption_priors", "reconciliation"}:
            self._start_preview()
            self.displayed_run_changed.emit()

    def set_reporting(self, reporting: Reporting) -> None:
        """Set `reporting` in the specification, the selected run and the preview. This needs no refit."""
        self.update_specification(reporting=reporting)
        self.preview = self.preview and self.preview.with_reporting(reporting)
        if self.run:
            self._store_run(self.run.with_reporting(reporting))

    def start_fit(self) -> None:
        """Fit the specification in the background. Each completed stage replaces the previous one."""
        if self.data and self.data.datasets:
            self._start_study(self.data.datasets, self.specification)

    def add_model(self, name: str) -> None:
        """Start a new run that has the selected run's data and fits, and the model `name` as well."""
        if not (run := self.run):
            return
        models = (*run.specification.models, name)
        reporting = replace(run.specification.reporting, headlines={})
        if not self.list_changes_since(run):
            self.update_specification(models=models, reporting=reporting)
        specification = replace(
            run.specification,
            models=models,
            reporting=reporting,
            assumption_priors=self.specification.assumption_priors,
        )
        self._start_study([fuel.survey for fuel in run.calibrations.values()], specification, run)

    def _start_study(
        self, datasets: Sequence[FuelDataset], specification: Specification, earlier_run: Run | None = None
    ) -> None:
        is_first_stage = True

        def iter_stages(progress: Progress) -> Iterator[Run]:
            requested_models = study.resolve_defaults(specification, datasets).models
            for run in study.iter_study_stages(datasets, specification, progress, earlier_run):
                if set(run.specification.models) == set(requested_models):
                    # Built on this thread, so that the summary is cached when the run is delivered.
                    get_rated_table(
                        TABLE_REGISTRY[SUMMARY_KEY], TableContext(run, datasets[0].fuel.name, {}, progress)
                    )
                yield run

        def handle_run(run: Run) -> None:
            nonlocal is_first_stage
            if not is_first_stage and not self.project.find_run(run.provenance.id):
                return  # The run was deleted before its later stages finished.
            reporting = self.specification.reporting
            if reporting != specification.reporting and self.data and self.data.datasets is datasets:
                run = run.with_reporting(reporting)
            run = self._apply_presentation(run)
            if is_first_stage:
                self._drop_preview()
                self.run = run
            self._store_run(run)
            if is_first_stage:
                is_first_stage = False
                self._start_preview()
                self.first_stage_fitted.emit()

        self.tasks.cancel(PREVIEW_CHANNEL)
        self.tasks.start(FIT_CHANNEL, iter_stages, handle_run, "Fitting")

    def load_priors_from_run(self, saved_run: SavedRun) -> None:
        try:
            self.update_specification(priors=staleness.derive_priors_from_run(self.project, saved_run.run))
        except UserError as error:
            self.failed.emit(str(error))
        else:
            self.page_requested.emit("Priors")

    def show_run(self, run: Run | None) -> None:
        self.run = run
        self._drop_preview()
        self.displayed_run_changed.emit()

    def delete_run(self, run_id: str) -> None:
        self.saved_runs = self.project.remove_run(run_id).runs
        if self.run and self.run.provenance.id == run_id:
            self.show_run(self.runs[-1] if self.runs else None)
        self.runs_changed.emit()
        self.tasks.start("release", lambda _: release_freed_memory(), lambda _: None)

    def _store_run(self, run: Run) -> None:
        """Add `run` to the saved runs, or replace the saved run that has its ID."""
        self.saved_runs = self.project.add_run(run).runs
        if self.run and self.run.provenance.id == run.provenance.id:
            self.run = run
        self.runs_changed.emit()
        self.displayed_run_changed.emit()

    def list_changes_since(self, run: Run) -> list[str]:
        return staleness.list_changes_since(self.project, run)

    def _drop_preview(self) -> None:
        self.tasks.cancel(PREVIEW_CHANNEL)
        self.preview = None

    def _start_preview(self) -> None:
        specification = self.run and staleness.build_preview_specification(self.project, self.run)
        if not (specification and self.data):
            self._drop_preview()
            return
        datasets = self.data.datasets

        def handle_run(run: Run) -> None:
            self.preview = run
            self.displayed_run_changed.emit()

        self.tasks.start(
            PREVIEW_CHANNEL, lambda progress: study.run_study(datasets, specification, progress), handle_run
        )
