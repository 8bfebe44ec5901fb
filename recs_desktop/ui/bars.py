"""The top bar, which describes the open data, and the status bar, which shows the progress of tasks."""

from PySide6.QtWidgets import QFrame, QMenu, QProgressBar, QSizePolicy, QStatusBar

from recs_desktop.ui.widgets import (
    ValueComboBox,
    build_button,
    build_column,
    build_label,
    build_row,
    elide_text,
)
from recs_desktop.ui.workspace import FIT_CHANNEL, Workspace

MESSAGE_TIMEOUT_MS = 8000
MAX_NOTE_LENGTH = 64


class TopBar(QFrame):
    def __init__(self, workspace: Workspace, export_menu: QMenu) -> None:
        super().__init__()
        self.workspace = workspace
        self.setProperty("role", "bar")
        self.name_label = build_label(role="heading")
        self.details_label = build_label(role="secondary", wrap=True)
        self.fuel_combo = ValueComboBox("Fuel")
        self.notes_button = build_button("", self._refresh, "link")
        self.notes_button.setCheckable(True)
        self.name_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.export_button = build_button("Export  ")
        self.fit_button = build_button("Fit", workspace.start_fit, "primary")
        self.export_button.setMenu(export_menu)
        self.fit_button.setMinimumWidth(84)
        self.setLayout(
            layout := build_row(
                texts := build_column(self.name_label, self.details_label),
                self.notes_button,
                self.fuel_combo,
                self.export_button,
                self.fit_button,
            )
        )
        layout.setContentsMargins(18, 6, 18, 6)
        layout.setStretch(0, 1)
        texts.setSpacing(1)
        self.fuel_combo.activated.connect(lambda: workspace.select_fuel(self.fuel_combo.value))
        for signal in (workspace.data_changed, workspace.displayed_run_changed, workspace.tasks.changed):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        workspace = self.workspace
        data = workspace.data
        dataset = workspace.dataset
        run = workspace.displayed_run
        if workspace.shows_applied_run and (context := workspace.table_context):
            data = None
            dataset = context.dataset if context.run.calibrations else None
        if data:
            self.name_label.setText(data.source.name)
        else:
            self.name_label.setText(run.provenance.source if run else "No data is ready to fit")
        details = []
        if dataset:
            end_use_count = len(dataset.fuel.end_uses)
            noun = "end use" if end_use_count == 1 else "end uses"
            details.append(f"{len(dataset.annual_bills):,} homes, {end_use_count} {noun}.")
        elif run and not run.calibrations:
            details.append("A copy without household data: it has saved tables only.")
        if (context := workspace.table_context) and FIT_CHANNEL not in workspace.tasks.active:
            details.append(f"Primary model: {context.primary_model}.")
        notes = workspace.dataset_notes
        collapsed_notes = [elide_text(note, MAX_NOTE_LENGTH) for note in notes[:1]]
        details += notes if self.notes_button.isChecked() else collapsed_notes
        self.details_label.setText(" ".join(details))
        self.notes_button.setVisible(list(notes) != collapsed_notes)
        self.notes_button.setText("Less" if self.notes_button.isChecked() else "More notes")
        if data:
            fuel_names = [fuel_dataset.fuel.name for fuel_dataset in data.datasets]
        else:
            fuel_names = list(run.provenance.fuels) if run else []
        self.fuel_combo.set_options({name: name for name in fuel_names}, workspace.fuel_name)
        self.fuel_combo.setVisible(len(fuel_names) > 1)
        self.fit_button.setEnabled(workspace.can_fit)
        self.export_button.setEnabled(workspace.run is not None)


class StatusBar(QStatusBar):
    """Shows the most recent task that has a title, with a button to cancel it."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(sizeGripEnabled=False)
        self.tasks = workspace.tasks
        self.task_label = build_label(role="secondary")
        self.progress_bar = QProgressBar(textVisible=False, maximum=100)
        self.progress_bar.setAccessibleName("Progress")
        self.progress_bar.setFixedWidth(160)
        self.cancel_button = build_button("Cancel", lambda: self.tasks.cancel(self._channel))
        for widget in (self.task_label, self.progress_bar, self.cancel_button):
            self.addPermanentWidget(widget)
        self.setMinimumHeight(self.fontMetrics().height() + 12)
        workspace.status_posted.connect(lambda text: self.showMessage(text, MESSAGE_TIMEOUT_MS))
        self.tasks.changed.connect(self._refresh)
        self.tasks.polled.connect(self._refresh)
        self._refresh()

    @property
    def _channel(self) -> str:
        return next((channel for channel, task in reversed(self.tasks.active.items()) if task.title), "")

    def _refresh(self) -> None:
        task = self.tasks.active.get(self._channel)
        for widget in (self.task_label, self.progress_bar, self.cancel_button):
            widget.setVisible(task is not None)
        if task:
            stage = task.latest_update.stage
            self.task_label.setText(task.title if stage in ("", task.title) else f"{task.title} · {stage}")
            self.progress_bar.setValue(int(100 * task.latest_update.fraction))
