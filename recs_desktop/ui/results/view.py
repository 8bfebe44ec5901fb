"""The view of one result table of the displayed run. The table is built in the background when shown."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QProgressBar, QWidget

from recs_desktop.reporting import registry
from recs_desktop.reporting.disclosure.release import get_released_table
from recs_desktop.reporting.results.table_spec import TableContext, TableSpec
from recs_desktop.run import Run, TableKey
from recs_desktop.tables.table import Table
from recs_desktop.ui.results.links import open_link
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.widgets import Banner, ValueComboBox, build_button, build_column, build_label, build_row
from recs_desktop.ui.workspace import FIT_CHANNEL, PREVIEW_CHANNEL, Workspace

MAX_OPTIONS = 4


def _format_model_names(names: list[str]) -> str:
    return " and ".join(f"Model {name}" for name in names)


class ResultView(QWidget):
    selections_resolved = Signal(object)
    """Emitted with the displayed table's selections, including the defaults."""

    def __init__(
        self,
        workspace: Workspace,
        get_empty_message: Callable[[], str],
        is_compact: bool = False,
        panel: TablePanel | None = None,
    ) -> None:
        super().__init__()
        self.workspace = workspace
        self.get_empty_message = get_empty_message
        self.spec: TableSpec | None = None
        self.selections: dict[str, str] = {}
        """The user's selections. They are reused for other tables and runs where they are valid."""
        self._requested: tuple[Run, TableKey] | None = None
        self._displayed: tuple[Run, TableKey] | None = None
        self._channel = f"result {id(self)}"

        self.status_banner = Banner()
        self.fit_button = build_button("Fit again", workspace.start_fit)
        self.status_banner.row_layout.addWidget(self.fit_button)
        self.panel = panel or TablePanel(workspace, is_compact)
        self.option_controls = [
            (build_label(role="secondary"), ValueComboBox("")) for _ in range(MAX_OPTIONS)
        ]
        for caption, combo in self.option_controls:
            self.panel.controls_layout.addLayout(pair := build_row(caption, combo))
            pair.setContentsMargins(0, 0, 10, 0)
            combo.activated.connect(self._handle_option_selected)
        self.panel.controls_layout.addStretch()
        self.panel.set_tab_order(*(combo for _, combo in self.option_controls))
        self.progress_bar = QProgressBar(textVisible=False, maximum=100)
        self.progress_bar.setAccessibleName("Progress")
        self.cancel_button = build_button("Cancel", self._cancel_computation)
        self.compute_button = build_button("Compute", self.refresh)
        layout = build_column(
            self.status_banner,
            self.panel,
            build_row(self.progress_bar, self.cancel_button, self.compute_button),
        )
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretchFactor(self.panel, 1)
        self.setLayout(layout)

        self.panel.cell_activated.connect(self._open_link)
        workspace.displayed_run_changed.connect(self.refresh)
        workspace.tasks.changed.connect(self._show_status)
        workspace.tasks.polled.connect(self._show_progress)
        self._show_status()

    def prepend_control(self, caption: QWidget, control: QWidget) -> None:
        self.panel.controls_layout.insertLayout(0, pair := build_row(caption, control))
        pair.setContentsMargins(0, 0, 10, 0)
        self.panel.set_tab_order(control, *(combo for _, combo in self.option_controls))

    def show_result(self, spec: TableSpec | None, selections: Mapping[str, str] | None = None) -> None:
        self.spec = spec
        self.selections.update(selections or {})
        self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh()

    def refresh(self) -> None:
        context = self.workspace.table_context
        spec = self.spec
        self.compute_button.hide()
        if not (context and spec and self.isVisible() and registry.is_table_available(spec, context)):
            self._clear_table(self.get_empty_message())
            self._update_option_controls(None)
            return
        context = registry.resolve_selections(spec, replace(context, selections=self.selections))
        self._update_option_controls(context)
        self.selections_resolved.emit(context.selections)
        requested = (context.run, spec.get_table_key(context))
        if not registry.is_table_available(spec, context):
            self._clear_table("This result does not exist for that choice.", spec.title)
        elif table := registry.get_cached_table(spec, context):
            self.workspace.tasks.cancel(self._channel)
            self._requested = requested
            self._handle_table_built(table)
        elif requested != self._requested or self._channel not in self.workspace.tasks.active:
            # An earlier run's version of the table stays, marked out of date, to avoid flicker on edits.
            if not self._shows_earlier_version(spec, context):
                self._clear_table("Computing…", spec.title)
            self._requested = requested
            self.workspace.tasks.start(
                self._channel,
                lambda progress: registry.get_rated_table(spec, replace(context, progress=progress)),
                self._handle_table_built,
                on_error=lambda message: self._clear_table(message, spec.title),
            )

    def _shows_earlier_version(self, spec: TableSpec, context: TableContext) -> bool:
        """Return whether the displayed table is `spec` for the same fuel, but from another run."""
        if not self._displayed:
            return False
        run, (fuel_name, key, _) = self._displayed
        return (fuel_name, key) == (context.fuel, spec.key) and run is not context.run

    def _clear_table(self, message: str, title: str = "") -> None:
        self.workspace.tasks.cancel(self._channel)
        self._requested = self._displayed = self.panel.build_suppressed_table = None
        self.panel.show_message(message, title)
        self._show_status()

    def _handle_table_built(self, table: Table) -> None:
        self._displayed = self._requested
        if self._displayed:
            run, (fuel_name, key, selections) = self._displayed
            self.panel.build_suppressed_table = lambda progress: get_released_table(
                registry.TABLE_REGISTRY[key], TableContext(run, fuel_name, dict(selections), progress)
            )
        self.panel.show_table(table)
        self._show_status()

    def _cancel_computation(self) -> None:
        self._clear_table("Cancelled.", self.spec.title if self.spec else "")
        self.compute_button.show()

    def _update_option_controls(self, context: TableContext | None) -> None:
        table_options = self.spec.options if self.spec and context else ()
        for index, (caption, combo) in enumerate(self.option_controls):
            if index < len(table_options) and self.spec and context:
                option = table_options[index]
                earlier_selections = {
                    earlier.key: context.selections[earlier.key] for earlier in table_options[:index]
                }
                choices = registry.get_option_choices(
                    self.spec, option, replace(context, selections=earlier_selections)
                )
                combo.set_options(choices, context.selections[option.key])
                combo.setAccessibleName(option.label)
                combo.setProperty("option_key", option.key)
                caption.setText(option.label)
            caption.setVisible(index < len(table_options))
            combo.setVisible(index < len(table_options))

    def _handle_option_selected(self) -> None:
        combo = self.sender()
        if isinstance(combo, ValueComboBox):
            self.show_result(self.spec, {combo.property("option_key"): combo.value})

    def _open_link(self, row: int, column_key: str) -> None:
        if self._displayed and self.panel.table:
            run, (fuel_name, result_key, selections) = self._displayed
            open_link(
                self,
                self.workspace,
                TableContext(run, fuel_name, dict(selections)),
                result_key,
                self.panel.table,
                row,
                column_key,
            )

    def _show_progress(self) -> None:
        if (task := self.workspace.tasks.active.get(self._channel)) and not self.panel.table:
            self.progress_bar.setValue(int(100 * task.latest_update.fraction))
            self.panel.message_label.setText(f"{task.latest_update.stage or 'Computing'}…")

    def _show_status(self) -> None:
        is_busy = self._channel in self.workspace.tasks.active and not self.panel.table
        self.progress_bar.setVisible(is_busy)
        self.cancel_button.setVisible(is_busy)
        text, button_text = self._describe_status(self._displayed[0]) if self._displayed else ("", "")
        self.status_banner.show_text(text)
        self.fit_button.setText(button_text)
        self.fit_button.setVisible(bool(button_text))

    def _describe_status(self, run: Run) -> tuple[str, str]:
        """Return the status message for `run` and the label of the fit button. Either can be empty."""
        workspace = self.workspace
        active_tasks = self.workspace.tasks.active
        changes = workspace.list_changes_since(run)
        if run is not workspace.displayed_run or (changes and PREVIEW_CHANNEL in active_tasks):
            return "Out of date: updating…", ""
        if changes:
            return f"Out of date: the {' and '.join(changes)} changed after this fit.", "Fit again"
        if run is workspace.preview and workspace.run:
            omitted_models = [
                name for name in workspace.run.specification.models if name not in run.specification.models
            ]
            omission_note = (
                f" It leaves out {_format_model_names(omitted_models)} until you keep it."
                if omitted_models
                else ""
            )
            return f"A preview with your edits.{omission_note}", "Keep as a run"
        if FIT_CHANNEL in active_tasks:
            return "Still fitting. These results will be updated when the fit is done.", ""
        if unfitted_models := workspace.unfitted_models:
            return (
                f"This run lacks {_format_model_names(unfitted_models)}, chosen on the Fit page.",
                "Fit again",
            )
        return "", ""
