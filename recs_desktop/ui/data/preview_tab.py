"""A read-only view of the data, with each column's role in its header."""

from typing import Any

import pandas as pd
from PySide6.QtCore import QAbstractTableModel, Qt
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from recs_desktop.core.text_formatting import format_count
from recs_desktop.engineering.questionnaire.questions import get_question_specs
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.ui.data.controls import ColumnComboBox, DataSection
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.tables.view import ALIGN_LEFT, ALIGN_RIGHT, ROOT_INDEX, ModelIndex, Role
from recs_desktop.ui.widgets import build_column, build_label, build_row, format_tooltip


def build_role_labels(raw_table: RawTable, schema: DataSchema) -> dict[str, str]:
    specs = get_question_specs(schema.unit_system)
    roles = {
        schema.questions[name].column: specs[name].label
        for name in reversed(specs)
        if name in schema.questions
    }
    roles |= dict.fromkeys(schema.replicates, "Replicate weight") | dict.fromkeys(schema.cells, "Cell")
    for fuel in schema.fuels:
        roles |= {name: "Official figure" for figure in fuel.officials for name in figure.columns}
        roles |= {end_use.column: end_use.label for end_use in fuel.end_uses}
        roles |= {fuel.bill: "Bill", fuel.imputed: "Imputed-bill flag"}
        roles |= {fuel.solar.generation: "Generation", fuel.solar.size: "Solar size", fuel.cost: "Cost"}
    roles |= {schema.strata: "Stratum", schema.clusters: "Cluster", schema.population: "Population"}
    roles |= {schema.id: "ID", schema.weight: "Weight"}
    return {raw_table.find_column(name): role for name, role in roles.items() if name}


class PreviewModel(QAbstractTableModel):
    """Reads cells from the frame on demand, so its cost does not depend on the frame's size."""

    def __init__(self, raw_table: RawTable, roles: dict[str, str]) -> None:
        super().__init__()
        self.raw_table = raw_table
        self.roles = roles
        self.names = list(raw_table.frame.columns)
        self._column_cache: dict[int, Any] = {}

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.raw_table.frame.index)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.names)

    def _get_column_values(self, column_index: int) -> Any:
        if column_index not in self._column_cache:
            series = self.raw_table.frame[self.names[column_index]]
            self._column_cache[column_index] = series.array if series.dtype == "str" else series.to_numpy()
        return self._column_cache[column_index]

    def _get_alignment(self, column_index: int) -> Qt.AlignmentFlag:
        return ALIGN_RIGHT if self._get_column_values(column_index).dtype.kind in "fiu" else ALIGN_LEFT

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return self._get_alignment(index.column())
        if role not in (Role.DisplayRole, Role.ToolTipRole):
            return None
        value = self._get_column_values(index.column())[index.row()]
        if pd.isna(value):
            return ""
        code = format_code(value)
        if role == Role.DisplayRole:
            return f"{value:.10g}" if isinstance(value, float) and not value.is_integer() else code
        meaning = self.raw_table.value_labels.get(self.names[index.column()], {}).get(code)
        return format_tooltip(f"{code}: {meaning}" if meaning else code)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation is Qt.Orientation.Vertical:
            return str(self.raw_table.frame.index[section]) if role == Role.DisplayRole else None
        name = self.names[section]
        if role == Role.DisplayRole:
            return f"{name}\n{self.roles.get(name, '–')}"
        if role == Role.ToolTipRole:
            return format_tooltip(" · ".join(filter(None, (name, self.raw_table.column_labels.get(name)))))
        return self._get_alignment(section) if role == Role.TextAlignmentRole else None


class _PreviewView(QTableView):
    def paintEvent(self, event: QPaintEvent) -> None:
        # As in TableView: painting from Python keeps a worker thread from taking the GIL between cells.
        super().paintEvent(event)


class PreviewTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.model: PreviewModel | None = None
        hint = build_label("Rows are numbered as in the file. Each heading shows its role.", "secondary")
        self.column_box = ColumnComboBox("Go to column")
        self.table_view = _PreviewView()
        self.column_box.setMinimumWidth(220)
        self.table_view.setAccessibleName("Preview of the data")
        self.table_view.setAlternatingRowColors(True)
        self.table_view.setTabKeyNavigation(False)
        self.table_view.setWordWrap(False)
        self.table_view.setCornerButtonEnabled(False)
        self.table_view.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        row_header = self.table_view.verticalHeader()
        column_header = self.table_view.horizontalHeader()
        row_header.setDefaultSectionSize(self.fontMetrics().height() + 8)
        row_header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        row_header.setDefaultAlignment(ALIGN_RIGHT)
        column_header.setDefaultSectionSize(self.fontMetrics().horizontalAdvance("n" * 17))
        column_header.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.set_page_layout(
            build_column(
                build_row(hint, None, build_label("Go to column"), self.column_box),
                self.table_view,
            )
        )
        self.column_box.column_selected.connect(
            lambda name: self._select_cell(max(self.table_view.rowAt(0), 0), name)
        )

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        home_count, column_count = session.raw_table.frame.shape
        return f"{format_count(home_count, 'home')}, {format_count(column_count, 'column')}"

    def refresh(self) -> None:
        raw_table = self.session.raw_table
        roles = build_role_labels(raw_table, self.session.schema)
        if self.model and self.model.raw_table is raw_table and self.model.roles == roles:
            return
        model = PreviewModel(raw_table, roles)
        selection = self.table_view.selectionModel()
        self.table_view.setModel(model)
        self.model = model
        if selection:
            selection.deleteLater()
        self.column_box.set_columns(raw_table, "")

    def show_issue(self, issue: ValidationIssue) -> None:
        raw_table = self.session.raw_table
        joins = {join.file: join.row_column for join in raw_table.history.joins}
        row_numbers = raw_table.frame[joins[issue.file]] if issue.file in joins else raw_table.frame.index
        row_indices = (row_numbers.to_numpy() == issue.row).nonzero()[0]
        if len(row_indices) or not issue.row:
            self._select_cell(int(row_indices[0]) if issue.row else 0, issue.column)
            self.table_view.setFocus()

    def _select_cell(self, row_index: int, column_name: str) -> None:
        if self.model and column_name in self.model.names:
            index = self.model.index(row_index, self.model.names.index(column_name))
            self.table_view.setCurrentIndex(index)
            self.table_view.scrollTo(index, QTableView.ScrollHint.PositionAtCenter)
