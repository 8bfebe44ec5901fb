"""The implications of the priors, updated on each edit: prior predictive checks and previews of results."""

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget, QWidget

from recs_desktop import study
from recs_desktop.core.progress import Progress
from recs_desktop.models.registry import MODELS
from recs_desktop.reporting.checks.prior_tables import (
    build_identifiability_table,
    build_prior_predictive_plot,
)
from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.conversion import convert_table
from recs_desktop.tables.table import Table
from recs_desktop.ui.results.view import ResultView
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.widgets import PAGE_MARGINS, ValueComboBox, build_column, build_label, build_row
from recs_desktop.ui.workspace import Workspace

_PRIOR_VIEWS = {
    "predictive": "Prior predictive bills",
    "identifiability": "Identifiability",
}
_PREVIEW_VIEWS = {"beta": "The correction factors β", "end_uses": "The totals"}


class ImplicationsPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.view_combo = ValueComboBox("What the priors imply", _PRIOR_VIEWS | _PREVIEW_VIEWS)
        self.prior_panel = TablePanel(workspace, is_compact=True)
        self.preview_view = ResultView(
            workspace, lambda: "After one fit, this preview updates as you edit.", is_compact=True
        )
        self.model_combo = ValueComboBox("Model")
        self._model_caption = build_label("Model", "secondary")
        self.views = QStackedWidget()
        self.views.addWidget(self.prior_panel)
        self.views.addWidget(self.preview_view)
        self.setLayout(
            layout := build_column(
                build_row(
                    build_label("Show", "secondary"),
                    self.view_combo,
                    self._model_caption,
                    self.model_combo,
                    None,
                ),
                self.views,
            )
        )
        layout.setContentsMargins(8, *PAGE_MARGINS[1:])
        for signal in (self.view_combo.currentIndexChanged, self.model_combo.activated):
            signal.connect(self._refresh)
        workspace.specification_changed.connect(self._refresh)
        workspace.data_changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _update_model_options(self, dataset: FuelDataset) -> None:
        options = {
            name: f"Model {name}"
            for name, model in MODELS.items()
            if not (model.learns_assumptions or model.get_unmet_requirement(dataset))
        }
        selected_model = (
            self.model_combo.value
            if self.model_combo.count() == len(options)
            else study.list_default_models([dataset])[-1]
        )
        self.model_combo.set_options(options, selected_model)

    def _refresh(self) -> None:
        key = self.view_combo.value
        is_predictive = key == "predictive"
        dataset = self.workspace.dataset
        priors = self.workspace.priors
        if dataset is not None:
            self._update_model_options(dataset)
        self.views.setCurrentWidget(self.preview_view if key in _PREVIEW_VIEWS else self.prior_panel)
        self.model_combo.setVisible(is_predictive)
        self._model_caption.setVisible(is_predictive)
        if key in _PREVIEW_VIEWS:
            self.preview_view.show_result(TABLE_REGISTRY[key])
        elif dataset is None:
            self.prior_panel.show_message(
                "Open some data to see the prior predictive distribution of the bills."
            )
        elif self.isVisible():
            model = MODELS[self.model_combo.value]
            system = self.workspace.specification.layout.unit_system

            def compute_table(progress: Progress) -> Table:
                return (
                    convert_table(build_prior_predictive_plot(model(dataset, priors), system), system)
                    if is_predictive
                    else build_identifiability_table(dataset)
                )

            panel = self.prior_panel
            self.workspace.tasks.start(
                "implications", compute_table, panel.show_table, on_error=panel.show_message
            )
