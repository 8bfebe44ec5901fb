"""The summary view: the total, the chart of end uses, the main findings and the quality rating."""

from collections.abc import Callable
from dataclasses import replace
from html import escape

from msgspec import structs
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QFrame, QScrollArea, QWidget

from recs_desktop.core.progress import Progress
from recs_desktop.reporting.results.table_spec import MODEL
from recs_desktop.reporting.summary.rating import RATING_TABLE
from recs_desktop.tables.table import BarChartSpec, Table
from recs_desktop.ui.results.assumption_buttons import CalibrateButton
from recs_desktop.ui.results.view import ResultView
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.tables.quality_rating import RatingCard
from recs_desktop.ui.widgets import ValueComboBox, build_column, build_label, build_row, set_style_property
from recs_desktop.ui.workspace import FIT_CHANNEL, Workspace


def _drop_truth(table: Table) -> Table:
    if not (isinstance(table.figure, BarChartSpec) and (truth := table.figure.truth)):
        return table
    return replace(
        table,
        data=table.data.drop(columns=truth),
        columns=tuple(column for column in table.columns if column.key != truth),
        figure=structs.replace(table.figure, truth=""),
    )


class SummaryPanel(TablePanel):
    def __init__(self, workspace: Workspace) -> None:
        self._full_table: Table | None = None
        self.rating_card = RatingCard(RATING_TABLE.key)
        self.findings_label = build_label(wrap=True)
        self.findings_label.setTextFormat(Qt.TextFormat.RichText)
        self.findings_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.findings_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        findings_area = QScrollArea(widgetResizable=True)
        findings_area.setFrameShape(QFrame.Shape.NoFrame)
        findings_area.setAccessibleName("Findings")
        findings_area.setWidget(self.findings_label)
        self.findings_label.setAutoFillBackground(False)
        findings_area.viewport().setAutoFillBackground(False)
        self.truth_box = QCheckBox("Show the simulated truth")
        self._side_panel = QWidget(minimumWidth=220, maximumWidth=460)
        super().__init__(workspace)
        set_style_property(self.title_label, "role", "total")
        self._side_panel.setLayout(side_layout := build_column(self.rating_card, findings_area))
        side_layout.setContentsMargins(0, 0, 0, 0)
        side_layout.setSpacing(12)
        side_layout.setStretch(0, 2)
        side_layout.setStretch(1, 3)
        self.content_layout.addWidget(self._side_panel, 2)
        self.content_layout.setStretchFactor(self.views, 3)
        self.content_layout.setSpacing(14)
        self.rating_card.result_requested.connect(
            lambda key: workspace.result_requested.emit(key, self._get_selections())
        )
        self.truth_box.toggled.connect(self._update_table)

    def _get_selections(self) -> dict[str, str]:
        return {MODEL.key: context.primary_model} if (context := self.workspace.table_context) else {}

    def show_table(self, table: Table) -> None:
        if table is not self._full_table or not self.table:
            self._full_table = table
            self._update_table()

    def _update_table(self) -> None:
        if self._full_table:
            super().show_table(
                self._full_table if self.truth_box.isChecked() else _drop_truth(self._full_table)
            )

    def _prepare_export(self, table: Table) -> Callable[[Progress], Table]:
        build_table = super()._prepare_export(table)
        shows_truth = self.truth_box.isChecked()
        return build_table if shows_truth else lambda progress: _drop_truth(build_table(progress))

    def _update_annotations(self) -> None:
        self.notes_view.hide()
        self.rating_badge.hide()
        self.details_button.hide()
        context = self.workspace.table_context if self.table else None
        notes = context.run.provenance.fuels[context.fuel].notes if context else ()
        self.warning_banner.show_text(
            " ".join(note for note in notes if note not in self.workspace.dataset_notes)
        )
        self._side_panel.setVisible(self.table is not None)
        self.findings_label.setText(
            "".join(f"<p>{escape(note)}</p>" for note in self.table.all_notes) if self.table else ""
        )
        self.rating_card.show_rating(self.table.rating if self.table else None)
        figure = self._full_table.figure if self._full_table and self.table else None
        self.truth_box.setVisible(isinstance(figure, BarChartSpec) and bool(figure.truth))


class SummaryView(ResultView):
    """Waits until the primary model is fitted, so that the summary does not change while it is being read."""

    panel: SummaryPanel

    def __init__(self, workspace: Workspace, get_empty_message: Callable[[], str]) -> None:
        self._is_waiting = False
        self.primary_model_combo = ValueComboBox("Primary model")
        self._caption = build_label("Primary model", "secondary")
        super().__init__(workspace, get_empty_message, panel=SummaryPanel(workspace))
        self.primary_model_combo.setToolTip(
            "The model that this fuel's summary, tables and exports report first"
        )
        self.calibrate_button = CalibrateButton(workspace, self)
        controls = build_row(
            self._caption, self.primary_model_combo, self.calibrate_button, self.panel.truth_box
        )
        self.panel.controls_layout.insertLayout(0, controls)
        controls.insertSpacing(2, 14)
        self.panel.set_tab_order(self.primary_model_combo, self.calibrate_button, self.panel.truth_box)
        self.primary_model_combo.activated.connect(self._set_primary_model)
        workspace.tasks.changed.connect(self._update_fit_progress)
        workspace.tasks.polled.connect(self._update_fit_progress)

    def refresh(self) -> None:
        context = self.workspace.table_context
        self._is_waiting = self.workspace.is_primary_model_pending
        can_select = bool(
            context and context.run.calibrations and len(context.fits) > 1 and not self._is_waiting
        )
        for widget in (self._caption, self.primary_model_combo):
            widget.setVisible(can_select)
        if context and can_select:
            self.primary_model_combo.set_options(
                {name: fit.model.title for name, fit in context.fits.items()}, context.primary_model
            )
        if self._is_waiting:
            self._clear_table("Fitting…")
        else:
            super().refresh()

    def _update_fit_progress(self) -> None:
        if self._is_waiting and (task := self.workspace.tasks.active.get(FIT_CHANNEL)):
            self.panel.message_label.setText(
                f"{task.latest_update.stage or 'Fitting'}… {task.latest_update.fraction:.0%}\n\n"
                "The summary waits for the primary model. The other pages show the models fitted so far."
            )
        elif self._is_waiting:
            self.refresh()

    def _set_primary_model(self) -> None:
        if context := self.workspace.table_context:
            reporting = context.run.specification.reporting
            primary_models = {**reporting.headlines, context.fuel: self.primary_model_combo.value}
            self.workspace.set_reporting(structs.replace(reporting, headlines=primary_models))
