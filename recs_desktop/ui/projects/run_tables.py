"""The tables of the Runs page: a run's details, comparisons of two runs, and verification."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QTabBar, QWidget

from recs_desktop import study
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.project.comparison import (
    build_change_table,
    build_input_differences_table,
    build_run_details_table,
)
from recs_desktop.project.project import SavedRun
from recs_desktop.project.verification import Verification, verify_run
from recs_desktop.reporting.checks.comparison_tables import build_comparison_table
from recs_desktop.reporting.disclosure.release import get_released_table, suppress_comparison
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_rated_table, is_table_available
from recs_desktop.reporting.results.table_spec import Section, TableContext
from recs_desktop.tables.table import Table
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.widgets import ValueComboBox, build_column, build_label, build_row
from recs_desktop.ui.workspace import Workspace

TABS = ("Data and settings", "What differed", "What moved", "Which predicts better", "Verification")
DETAILS_TAB, INPUTS_TAB, TOTALS_TAB, PREDICTION_TAB, VERIFICATION_TAB = TABS
COMPARE_CHANNEL = "compare runs"
VERIFY_CHANNEL = "verify"


def _build_predictive_comparison(runs: tuple[SavedRun, ...], fuel_name: str, progress: Progress) -> Table:
    for saved_run in runs:
        if fuel_name not in saved_run.run.calibrations:
            raise UserError(
                f"“{saved_run.name}” has no household data for {fuel_name}, which this comparison needs."
            )
    fits = {
        f"{saved_run.name}: {name}": fit
        for saved_run in runs
        for name, fit in saved_run.run.calibrations[fuel_name].fits.items()
    }
    return build_comparison_table(fits, progress)


class RunTables(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        # Runs are referenced by ID, so that this widget does not keep a deleted run in memory.
        self._selected_id = self._verifying_id = self._comparison_id = ""
        self._verifications: dict[str, Table] = {}
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.panel = TablePanel(workspace)
        self.tabs.setAccessibleName("About the run")
        for title in TABS:
            self.tabs.addTab(title)
        self.comparison_combo = ValueComboBox("Compare with")
        self.model_combo = ValueComboBox("Model")
        self._comparison_caption = build_label("Compare with", "secondary")
        self._model_caption = build_label("Model", "secondary")
        self.record_combo = ValueComboBox("Result")
        self._record_caption = build_label("Show", "secondary")
        self.panel.controls_layout.addLayout(
            build_row(
                self._record_caption,
                self.record_combo,
                self._comparison_caption,
                self.comparison_combo,
                self._model_caption,
                self.model_combo,
                None,
            )
        )
        self.setLayout(layout := build_column(self.tabs, self.panel))
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretchFactor(self.panel, 1)
        self.tabs.currentChanged.connect(self.refresh)
        self.comparison_combo.activated.connect(self._handle_comparison_selected)
        self.model_combo.activated.connect(self.refresh)
        self.record_combo.activated.connect(self.refresh)
        workspace.data_changed.connect(self.refresh)
        workspace.tasks.changed.connect(self._handle_tasks_changed)

    def show_run(self, run_id: str) -> None:
        self._selected_id = run_id
        self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def _handle_comparison_selected(self) -> None:
        self._comparison_id = self.comparison_combo.value
        self.refresh()

    def refresh(self) -> None:
        self.workspace.tasks.cancel(COMPARE_CHANNEL)
        project = self.workspace.project
        tab = TABS[self.tabs.currentIndex()]
        if self._verifying_id and not project.find_run(self._verifying_id):
            self.workspace.tasks.cancel(VERIFY_CHANNEL)
        saved_run = project.find_run(self._selected_id) if self.isVisible() else None
        comparison_run = self._update_comparison_options(saved_run) if saved_run else None
        for widget in (self._comparison_caption, self.comparison_combo):
            widget.setVisible(comparison_run is not None and tab in (INPUTS_TAB, TOTALS_TAB, PREDICTION_TAB))
        for widget in (self._model_caption, self.model_combo):
            widget.setVisible(comparison_run is not None and tab == TOTALS_TAB)
        for widget in (self._record_caption, self.record_combo):
            widget.setVisible(tab == DETAILS_TAB)
        self.panel.build_suppressed_table = None
        if saved_run is None:
            self.panel.show_message("")
        elif tab == DETAILS_TAB:
            self._show_record(saved_run)
        elif tab == VERIFICATION_TAB:
            self._show_verification(saved_run)
        elif comparison_run is None:
            self.panel.show_message("Change a prior or a setting and fit again, to have two runs to compare.")
        elif tab == INPUTS_TAB:
            self.panel.show_table(build_input_differences_table(comparison_run, saved_run))
        elif tab == PREDICTION_TAB:
            runs = (comparison_run, saved_run)
            self._compute_table(partial(_build_predictive_comparison, runs, self._get_fuel_name(saved_run)))
        else:
            self._compute_table(self._prepare_totals_comparison(comparison_run, saved_run))

    def show_record_table(self, key: str) -> None:
        """Show the table `key`, which records part of the run's data or settings."""
        self.record_combo.set_options({key: key})
        self.tabs.setCurrentIndex(TABS.index(DETAILS_TAB))
        self.refresh()

    def _show_record(self, saved_run: SavedRun) -> None:
        context = TableContext(saved_run.run, self._get_fuel_name(saved_run))
        specs = [
            spec
            for spec in TABLE_REGISTRY.values()
            if spec.section is Section.RECORD and is_table_available(spec, context)
        ]
        self.record_combo.set_options({"": "Overview", **{spec.key: spec.title for spec in specs}})
        if spec := TABLE_REGISTRY.get(self.record_combo.value):
            self.panel.build_suppressed_table = lambda progress: get_released_table(
                spec, replace(context, progress=progress)
            )
            self._compute_table(lambda progress: get_rated_table(spec, replace(context, progress=progress)))
        else:
            self.panel.show_table(build_run_details_table(saved_run))

    def _update_comparison_options(self, saved_run: SavedRun) -> SavedRun | None:
        """List the other runs, and return the selected one. The default is the run before `saved_run`."""
        ids = [candidate.id for candidate in self.workspace.saved_runs]
        names = {
            candidate.id: candidate.name
            for candidate in self.workspace.saved_runs
            if candidate.id != saved_run.id
        }
        previous_id = ids[max(ids.index(saved_run.id) - 1, 0)]
        self.comparison_combo.set_options(
            names, self._comparison_id if self._comparison_id in names else previous_id
        )
        return self.workspace.project.find_run(self.comparison_combo.value)

    def _get_fuel_name(self, saved_run: SavedRun) -> str:
        fuels = saved_run.run.provenance.fuels
        return self.workspace.fuel_name if self.workspace.fuel_name in fuels else next(iter(fuels))

    def _prepare_totals_comparison(self, first: SavedRun, second: SavedRun) -> Callable[[Progress], Table]:
        common_models = [
            name for name in second.run.specification.models if name in first.run.specification.models
        ]
        self.model_combo.set_options(
            {"": "Each run's primary model", **{name: f"Model {name}" for name in common_models}}
        )
        fuel_name = self._get_fuel_name(second)
        runs = (first.run, second.run)
        build_table = partial(build_change_table, first, second, fuel_name, self.model_combo.value)
        self.panel.build_suppressed_table = lambda progress: suppress_comparison(
            build_table(progress), runs, fuel_name
        )
        return build_table

    def _compute_table(self, build_table: Callable[[Progress], Table]) -> None:
        self.panel.show_message("Computing…")
        self.workspace.tasks.start(
            COMPARE_CHANNEL, build_table, self.panel.show_table, on_error=self.panel.show_message
        )

    def _show_verification(self, saved_run: SavedRun) -> None:
        if saved_run.id == self._verifying_id:
            self.panel.show_message("Fitting again…")
        elif table := self._verifications.get(saved_run.id):
            self.panel.show_table(table)
        else:
            self.panel.show_message(
                "Verify fits this run again from its own data, and says whether it agrees."
            )

    def verify_run(self, saved_run: SavedRun) -> None:
        run_id = saved_run.id
        name = saved_run.name

        def handle_verified(verification: Verification) -> None:
            self._verifications[run_id] = verification.table
            self.workspace.status_posted.emit(f"{name}: {verification.table.title}.")

        work = partial(verify_run, saved_run.run, study.run_study)
        self.workspace.tasks.start(VERIFY_CHANNEL, work, handle_verified, f"Verifying {name}")
        self._verifying_id = run_id
        self.tabs.setCurrentIndex(TABS.index(VERIFICATION_TAB))
        self.refresh()

    def _handle_tasks_changed(self) -> None:
        if self._verifying_id and VERIFY_CHANNEL not in self.workspace.tasks.active:
            self._verifying_id = ""
            self.refresh()
