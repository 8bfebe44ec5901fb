"""The Fit page: model selection, the reconciliation rule and the sampler's settings."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QSignalBlocker, QSize
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QFormLayout, QGridLayout, QSpinBox, QWidget

from recs_desktop import study
from recs_desktop.estimation.reconciliation import RULE_LABELS
from recs_desktop.inference.engines import ENGINE_LABELS, get_cheapest_sampler
from recs_desktop.inference.fit import SamplingSettings
from recs_desktop.inference.stan.programs import get_unavailable_reason
from recs_desktop.models.registry import MODELS
from recs_desktop.ui.fit.monitor import FitMonitor
from recs_desktop.ui.fit.stan_dialog import StanDialog
from recs_desktop.ui.widgets import (
    PAGE_MARGINS,
    ValueComboBox,
    build_button,
    build_column,
    build_label,
    build_row,
)
from recs_desktop.ui.workspace import Workspace

_SAMPLER_LABELS = {"chains": "Chains", "draws": "Draws per chain", "seed": "Seed"}
_TUNING_LABELS = {"warmup": "Warm-up", "adapt_delta": "Target acceptance", "max_depth": "Tree depth"}


def _build_spin_box(name: str, title: str) -> QSpinBox | QDoubleSpinBox:
    """Build a spin box with the limits declared by the field `name` of SamplingSettings."""
    limits = SamplingSettings.__annotations__[name].__metadata__[0]
    box: QSpinBox | QDoubleSpinBox
    if limits.ge is None:
        box = QDoubleSpinBox(minimum=0.05, maximum=0.999, decimals=3, singleStep=0.01)
    else:
        box = QSpinBox(minimum=limits.ge, maximum=limits.le, singleStep=100 if limits.ge >= 20 else 1)
    box.setAccessibleName(title)
    box.setFixedWidth(110)
    return box


class FitPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        stan_unavailable_reason = get_unavailable_reason()
        self.model_boxes = {name: QCheckBox(f"Model {name}") for name in MODELS}
        self._summary_labels = {
            name: build_label(MODELS[name].summary, "secondary", wrap=True) for name in MODELS
        }
        model_grid = QGridLayout()
        model_grid.setColumnStretch(1, 1)
        for row, (name, box) in enumerate(self.model_boxes.items()):
            box.setAccessibleDescription(MODELS[name].summary)
            box.clicked.connect(self._update_models)
            model_grid.addWidget(box, row, 0)
            model_grid.addWidget(self._summary_labels[name], row, 1)

        self.engine_combo = ValueComboBox(
            "Engine",
            {
                key: text
                for key, text in ENGINE_LABELS.items()
                if key == "builtin" or not stan_unavailable_reason
            },
        )
        self.rule_combo = ValueComboBox("Reconciliation", {"default": "Each model's default", **RULE_LABELS})  # type: ignore[dict-item]
        self.spin_boxes = {
            name: _build_spin_box(name, title) for name, title in (_SAMPLER_LABELS | _TUNING_LABELS).items()
        }
        self.program_button = build_button(
            "Stan program and data…", lambda: StanDialog(self, workspace).open()
        )
        sampler_form = QFormLayout()
        tuning_form = QFormLayout()
        sampler_form.addRow("Engine", self.engine_combo)
        for form, titles in ((sampler_form, _SAMPLER_LABELS), (tuning_form, _TUNING_LABELS)):
            for name, title in titles.items():
                form.addRow(title, self.spin_boxes[name])
                self.spin_boxes[name].valueChanged.connect(partial(self._update_sampling, name))
        self.engine_combo.activated.connect(lambda: self._update_sampling("engine", self.engine_combo.value))
        self.rule_combo.activated.connect(
            lambda: workspace.update_specification(reconciliation=self.rule_combo.value)
        )

        self._settings_layout = settings_layout = build_column(
            build_label("Models", "title"),
            model_grid,
            build_label("Reconciling each home to its bill", "heading"),
            build_row(self.rule_combo, None),
            build_label(),
            build_row(
                build_column(build_label("Sampler", "heading"), sampler_form, None),
                None,
                build_column(
                    build_label("Hamiltonian tuning", "heading"),
                    tuning_form,
                    build_row(self.program_button, None),
                    None,
                ),
            ),
            build_label(stan_unavailable_reason, "secondary", wrap=True),
            None,
        )
        self.monitor = FitMonitor(workspace)
        layout = build_row(settings_layout, self.monitor)
        layout.setContentsMargins(*PAGE_MARGINS)
        layout.setSpacing(24)
        settings_layout.setSpacing(8)
        settings_layout.insertSpacing(2, 10)
        layout.setStretch(0, 1)
        layout.setStretch(1, 1)
        self.setLayout(layout)
        workspace.specification_changed.connect(self._refresh)
        workspace.data_changed.connect(self._refresh)
        self._refresh()

    def minimumSizeHint(self) -> QSize:
        """Include the height of the model descriptions when they wrap at the minimum width."""
        settings_height = self._settings_layout.heightForWidth(self._settings_layout.minimumSize().width())
        return super().minimumSizeHint().expandedTo(QSize(0, settings_height + 22))

    def _refresh(self) -> None:
        specification = self.workspace.specification
        datasets = self.workspace.data.datasets if self.workspace.data else ()
        for name, box in self.model_boxes.items():
            model = MODELS[name]
            is_selected = name in (specification.models or study.list_default_models(datasets))
            unmet_requirements = [model.get_unmet_requirement(dataset) for dataset in datasets]
            unavailable_reason = (
                unmet_requirements[0]
                if unmet_requirements and all(unmet_requirements)
                else get_cheapest_sampler(model).get_unavailable_reason()
            )
            box.setChecked(is_selected)
            # A model that was selected for other data stays enabled, so that it can be unchecked.
            box.setEnabled(is_selected or not unavailable_reason)
            self._summary_labels[name].setText(unavailable_reason or model.summary)
        self.engine_combo.select_value(specification.sampling.engine)
        self.rule_combo.select_value(specification.reconciliation)
        for name, spin_box in self.spin_boxes.items():
            if spin_box.value() != getattr(specification.sampling, name):
                with QSignalBlocker(spin_box):
                    spin_box.setValue(getattr(specification.sampling, name))
        self.program_button.setEnabled(self.workspace.dataset is not None)

    def _update_sampling(self, name: str, value: object) -> None:
        self.workspace.update_specification(
            sampling=replace(self.workspace.specification.sampling, **{name: value})
        )

    def _update_models(self) -> None:
        if selected_models := tuple(name for name, box in self.model_boxes.items() if box.isChecked()):
            self.workspace.update_specification(models=selected_models)
        else:
            self.workspace.status_posted.emit("A study needs at least one model.")
            self._refresh()
