"""The Priors page: the prior editor and the panel of implications."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent, QUndoCommand, QUndoStack
from PySide6.QtWidgets import QFormLayout, QLineEdit, QMenu, QSplitter, QTabBar, QWidget

from recs_desktop.models.assumption_calibration.model import ModelVI
from recs_desktop.models.priors import BETA_MEAN, PRESETS, UNCERTAINTY, PriorField, Priors
from recs_desktop.models.registry import MODELS
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.parameter_space import PriorOverrides
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.ui.priors.assumptions import AssumptionPriorEditor
from recs_desktop.ui.priors.columns import (
    NumberColumn,
    PriorColumn,
    ShapeColumn,
    ShapeSourceColumn,
    parse_number,
)
from recs_desktop.ui.priors.correlations import CorrelationDialog
from recs_desktop.ui.priors.implications import ImplicationsPanel
from recs_desktop.ui.priors.table import PriorTable
from recs_desktop.ui.widgets import (
    PAGE_MARGINS,
    build_button,
    build_column,
    build_label,
    build_row,
    format_tooltip,
)
from recs_desktop.ui.workspace import Workspace

_CORRELATIONS = {
    BETA_MEAN: ("beta_correlations", "Prior correlations of β, for Model I"),
    UNCERTAINTY: ("error_correlations", "Correlations of the estimates' errors"),
}


def group_prior_fields() -> dict[str, list[PriorField]]:
    """Return the prior fields by tab title. A field that several models share is on the first model's tab."""
    fields_by_tab: dict[str, list[PriorField]] = {}
    for model in MODELS.values():
        name = model.prior_tab
        for field in model.prior_fields:
            if not any(field in fields for fields in fields_by_tab.values()):
                fields_by_tab.setdefault(name, []).append(field)
    return {**fields_by_tab, "Minimum variance": [UNCERTAINTY]}


class _PriorEditCommand(QUndoCommand):
    """Sets the field `name` of the specification."""

    def __init__(self, workspace: Workspace, name: str, after: object) -> None:
        super().__init__("edit of the priors")
        self.workspace = workspace
        self.before = {name: getattr(workspace.specification, name)}
        self.after = {name: after}

    def redo(self) -> None:
        self.workspace.update_specification(**self.after)

    def undo(self) -> None:
        self.workspace.update_specification(**self.before)


class PriorsPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.fields_by_tab = group_prior_fields()
        self.undo_stack = QUndoStack(self)
        self._edited_fuels = workspace.specification.layout.fuels
        self.tabs = QTabBar(expanding=False, drawBase=False)
        self.tabs.setAccessibleName("Groups of priors")
        for name in self.fields_by_tab:
            self.tabs.addTab(name)
        self.table = PriorTable()
        self.assumption_editor = AssumptionPriorEditor(workspace)
        self.help_label = build_label(role="secondary", wrap=True)
        self.form = QFormLayout()
        self.form.setVerticalSpacing(3)
        self.line_edits = {
            field: QLineEdit()
            for fields in self.fields_by_tab.values()
            for field in fields
            if not field.is_per_end_use
        }
        self.captions = {field: build_label(field.label) for field in self.line_edits}
        for field, line_edit in self.line_edits.items():
            line_edit.setAccessibleName(field.label)
            line_edit.setToolTip(format_tooltip(field.help))
            line_edit.setMaximumWidth(90)
            line_edit.setAlignment(Qt.AlignmentFlag.AlignRight)
            line_edit.editingFinished.connect(partial(self._commit_field, field))
            self.captions[field].setToolTip(format_tooltip(field.help))
            self.form.addRow(self.captions[field], line_edit)

        self.undo_button = build_button("Undo", self.undo_stack.undo)
        self.redo_button = build_button("Redo", self.undo_stack.redo)
        self.reset_button = build_button("Reset", self._reset_priors)
        self.correlations_button = build_button("Correlations…", self._edit_correlations)
        presets_button = build_button("Presets  ")
        self.presets_menu = QMenu(self)
        presets_button.setMenu(self.presets_menu)
        for name in PRESETS:
            self.presets_menu.addAction(name, partial(self._apply_preset, name))
        QShortcut(QKeySequence.StandardKey.Undo, self, self.undo_stack.undo)
        QShortcut(QKeySequence.StandardKey.Redo, self, self.undo_stack.redo)

        self.editor = QWidget()
        self.implications = ImplicationsPanel(workspace)
        toolbar = build_row(
            presets_button,
            self.correlations_button,
            None,
            self.undo_button,
            self.redo_button,
            self.reset_button,
        )
        layout = build_column(
            self.tabs, toolbar, self.table, self.assumption_editor, self.help_label, self.form, None
        )
        layout.setContentsMargins(*PAGE_MARGINS[:2], 8, PAGE_MARGINS[3])
        layout.setStretchFactor(self.table, 1)
        layout.setStretchFactor(self.assumption_editor, 1)
        self.editor.setLayout(layout)
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(self.editor)
        splitter.addWidget(self.implications)
        splitter.setSizes([500, 600])
        splitter.setStretchFactor(1, 1)
        self.setLayout(page_layout := build_row(splitter))
        page_layout.setContentsMargins(0, 0, 0, 0)

        self.table.prior_model.edited.connect(self.set_priors)
        self.table.prior_model.edit_rejected.connect(workspace.failed, Qt.ConnectionType.QueuedConnection)
        self.assumption_editor.edited.connect(self._set_assumption_priors)
        self.tabs.currentChanged.connect(self._refresh)
        self.undo_stack.indexChanged.connect(self._refresh)
        workspace.specification_changed.connect(self._refresh)
        workspace.data_changed.connect(self._refresh)

    @property
    def _fields(self) -> list[PriorField]:
        return list(self.fields_by_tab.values())[self.tabs.currentIndex()]

    def set_priors(self, priors: Priors) -> None:
        if (dataset := self.workspace.dataset) and priors != self.workspace.priors:
            priors_by_fuel = {**self.workspace.specification.priors, dataset.fuel.name: priors}
            self.undo_stack.push(_PriorEditCommand(self.workspace, "priors", priors_by_fuel))

    def _set_assumption_priors(self, overrides: PriorOverrides) -> None:
        if overrides != self.workspace.specification.assumption_priors:
            self.undo_stack.push(_PriorEditCommand(self.workspace, "assumption_priors", overrides))

    def _reset_priors(self) -> None:
        if self.assumption_editor.isHidden():
            self.set_priors(Priors())
        else:
            self._set_assumption_priors({})

    def undo(self) -> None:
        self.undo_stack.undo()

    def redo(self) -> None:
        self.undo_stack.redo()

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if self._edited_fuels != self.workspace.specification.layout.fuels:
            self._edited_fuels = self.workspace.specification.layout.fuels
            self.undo_stack.clear()
        dataset = self.workspace.dataset
        priors = self.workspace.priors
        for model in (ModelV, ModelVI):
            tab_index = list(self.fields_by_tab).index(model.prior_tab)
            is_applicable = dataset is not None and (
                not model.get_unmet_requirement(dataset) or (model is ModelV and bool(dataset.sales))
            )
            # If setTabVisible is called with the current value, Qt leaves a gap for the hidden tab.
            if self.tabs.isTabVisible(tab_index) != is_applicable:
                self.tabs.setTabVisible(tab_index, is_applicable)
        fields = self._fields
        shows_assumptions = self.tabs.tabText(self.tabs.currentIndex()) == ModelVI.prior_tab
        self.assumption_editor.setVisible(shows_assumptions)
        self.implications.setVisible(not shows_assumptions)
        if shows_assumptions:
            self.assumption_editor.refresh()
        self.editor.setEnabled(dataset is not None)
        columns: list[PriorColumn] = [NumberColumn(field) for field in fields if field.is_per_end_use]
        if dataset and self.tabs.tabText(self.tabs.currentIndex()) == ModelV.prior_tab:
            columns += [ShapeColumn(dataset), ShapeSourceColumn(dataset)]
        self.table.prior_model.set_contents(
            dataset.fuel if dataset and columns else Fuel(), priors, columns if dataset else []
        )
        self.table.setVisible(bool(columns))
        self.help_label.setText("\n".join(f"{item.label}: {item.help}" for item in columns or fields))
        for field, line_edit in self.line_edits.items():
            self.form.setRowVisible(line_edit, field in fields)
            line_edit.setText(self._format_prior(field))
            self.captions[field].setText(field.format_label(self.workspace.specification.layout.unit_system))
        self.undo_button.setEnabled(self.undo_stack.canUndo())
        self.redo_button.setEnabled(self.undo_stack.canRedo())
        self.correlations_button.setVisible(any(field in fields for field in _CORRELATIONS))

    def _format_prior(self, field: PriorField) -> str:
        unit = get_display_unit(field.unit, self.workspace.specification.layout.unit_system)
        value = self.workspace.priors.get_value(field)
        return f"{value:.10g}" if unit.is_identity else f"{unit.convert(value):.4g}"

    def _commit_field(self, field: PriorField) -> None:
        text = self.line_edits[field].text()
        system = self.workspace.specification.layout.unit_system

        def build_priors() -> Priors:
            value = get_display_unit(field.unit, system).revert(parse_number(text, field.label))
            return self.workspace.priors.replace_value(field, field.validate_value(value, system=system))

        if text != self._format_prior(field):
            self.table.prior_model.apply_edit(build_priors)
            self._refresh()

    def _apply_preset(self, name: str) -> None:
        if dataset := self.workspace.dataset:
            self.set_priors(replace(PRESETS[name](dataset.fuel), shapes=self.workspace.priors.shapes))

    def _edit_correlations(self) -> None:
        if dataset := self.workspace.dataset:
            name, title = next(_CORRELATIONS[field] for field in self._fields if field in _CORRELATIONS)
            dialog = CorrelationDialog(self, title, dataset.fuel, getattr(self.workspace.priors, name))
            dialog.accepted.connect(
                lambda: self.set_priors(replace(self.workspace.priors, **{name: dialog.pairs}))
            )
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.open()
