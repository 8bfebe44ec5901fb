"""A sortable view of a Table, with unrounded values in tooltips and copying to Excel and Word."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from PySide6.QtCore import (
    QAbstractTableModel,
    QLocale,
    QMimeData,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QKeyEvent, QKeySequence, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QApplication, QHeaderView, QTableView

from recs_desktop.export.text import build_clipboard_data
from recs_desktop.models.registry import MODELS
from recs_desktop.reporting.checks.check_result import CheckStatus
from recs_desktop.reporting.results.methods import BASELINES, OFFICIAL, get_method_label
from recs_desktop.tables.table import Column, Table, format_value
from recs_desktop.ui.tables.pinned_columns import PinnedColumns
from recs_desktop.ui.theme import get_figure_palette
from recs_desktop.ui.widgets import format_tooltip

ModelIndex = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROOT_INDEX = QModelIndex()
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter

MAX_MEASURED_ROWS = 40
MAX_SCANNED_ROWS = 20_000
MAX_WRAPPED_ROWS = 300
MAX_COPIED_CELLS = 200_000
MAX_COLUMN_CHARACTERS = 52
MAX_HEADING_LENGTH = 15
METHOD_KEYS = {*BASELINES, OFFICIAL, *MODELS}
"""The method keys that CSV files contain. The view displays their labels instead."""
STATUS_MARKS = {
    CheckStatus.PASSED: "✓",
    CheckStatus.WARNING: "!",
    CheckStatus.FAILED: "✗",
    CheckStatus.NOT_TESTED: "–",
}


def find_common_unit(table: Table) -> str:
    """Return the unit that all numeric columns share, if there are more than two, or else an empty string."""
    units = [column.unit for column in table.shown_columns if column.decimals is not None]
    return units[0] if len(units) > 2 and len(set(units)) == 1 else ""


def _wrap_heading(text: str) -> str:
    """Break a long heading at the space nearest its middle, so that it does not widen a numeric column."""
    space_indices = [index for index, character in enumerate(text) if character == " "]
    if len(text) <= MAX_HEADING_LENGTH or not space_indices:
        return text
    index = min(space_indices, key=lambda index: abs(2 * index - len(text)))
    return f"{text[:index]}\n{text[index + 1 :]}"


class TableModel(QAbstractTableModel):
    def __init__(self, table: Table) -> None:
        super().__init__()
        self.table = table
        self.columns = table.shown_columns
        self.row_order = np.arange(len(table.data))
        self._values = [table.data[column.key].array for column in self.columns]
        self._common_unit = find_common_unit(table)
        self._secondary_color = QColor(get_figure_palette().secondary_text)
        self._bold_font = QFont(QApplication.font())
        self._bold_font.setWeight(QFont.Weight.DemiBold)
        minor_indices = {index for index, column in enumerate(self.columns) if column.minor}
        self.emphasized_columns = {index - 1 for index in minor_indices} - minor_indices
        """The indices of columns that precede minor ones, such as an estimate before its bounds."""
        self.link_column = -1 if table.get_values_by_role("link") is None else 0
        self._link_font = QFont(QApplication.font())
        self._link_font.setUnderline(True)
        self._getters_by_role = {
            Role.DisplayRole.value: self.format_cell,
            Role.ToolTipRole.value: lambda row, column_index: format_tooltip(
                self.format_cell(row, column_index, exact=True)
            ),
            Role.TextAlignmentRole.value: lambda row, column_index: _get_alignment(
                self.columns[column_index]
            ),
            Role.ForegroundRole.value: self._get_text_color,
            Role.FontRole.value: self._get_font,
        }

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.row_order)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.columns)

    def format_cell(self, row: int, column_index: int, exact: bool = False) -> str:
        column = self.columns[column_index]
        value = self._get_value(row, column_index)
        if column.key == "method" and value in METHOD_KEYS:
            return get_method_label(value)
        text = format_value(value, column, exact)
        return f"{STATUS_MARKS[value]} {text}" if column.key == "status" and value in STATUS_MARKS else text

    def _get_value(self, row: int, column_index: int) -> Any:
        return self._values[column_index][self.row_order[row]]

    def find_extreme_rows(self, column_index: int) -> list[int]:
        """Return the rows of the column's minimum and maximum, among the first MAX_SCANNED_ROWS."""
        values = np.asarray(self._values[column_index][self.row_order[:MAX_SCANNED_ROWS]])
        if values.dtype.kind not in "fi" or not len(values):
            return []
        values = np.nan_to_num(values)
        return [int(values.argmin()), int(values.argmax())]

    def _get_font(self, row: int, column_index: int) -> QFont | None:
        if column_index == self.link_column:
            return self._link_font
        return self._bold_font if column_index in self.emphasized_columns else None

    def _get_text_color(self, row: int, column_index: int) -> QColor | None:
        if column_index == self.link_column:
            return QColor(get_figure_palette().series[0])
        is_status = self.columns[column_index].key == "status"
        if is_status and self._get_value(row, column_index) in (CheckStatus.WARNING, CheckStatus.FAILED):
            return QColor(get_figure_palette().warning)
        return self._secondary_color if self.columns[column_index].minor else None

    def format_heading(self, column_index: int) -> str:
        column = self.columns[column_index]
        name = column.label if column.decimals is None else _wrap_heading(column.label)
        return f"{name}\n{column.unit}" if column.unit and not self._common_unit else name

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        getter = self._getters_by_role.get(role)
        return getter(index.row(), index.column()) if getter else None

    def headerData(self, column_index: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation is Qt.Orientation.Vertical:
            return None
        if role == Role.DisplayRole:
            return self.format_heading(column_index)
        if role == Role.FontRole:
            return None if self.columns[column_index].minor else self._bold_font
        if role == Role.ForegroundRole and self.columns[column_index].minor:
            return self._secondary_color
        return _get_alignment(self.columns[column_index]) if role == Role.TextAlignmentRole else None

    def sort(self, column_index: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        self.row_order = np.arange(len(self.row_order))
        if column_index >= 0:
            values = self.table.data[self.columns[column_index].key].reset_index(drop=True)
            values = values.astype(str) if values.dtype == object else values
            ascending = order is Qt.SortOrder.AscendingOrder
            self.row_order = values.sort_values(ascending=ascending, kind="stable").index.to_numpy()
        self.endResetModel()


def _get_alignment(column: Column) -> Qt.AlignmentFlag:
    return ALIGN_LEFT if column.decimals is None else ALIGN_RIGHT


def _copy_to_clipboard(rows: list[int], column_keys: list[str], table: Table) -> None:
    contents = build_clipboard_data(table, rows, column_keys, QLocale().decimalPoint())
    mime_data = QMimeData()
    mime_data.setText(contents.text)
    mime_data.setHtml(contents.html)
    QApplication.clipboard().setMimeData(mime_data)


class TableView(QTableView):
    cell_activated = Signal(int, str)
    """Emitted with the row index and column key on a double click or Enter."""
    copy_rejected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.table_model: TableModel | None = None
        self._wrapped_column_weights: dict[int, int] = {}
        self.prepare_copy: Callable[[Table, Callable[[Table], None]], None] = lambda table, copy: copy(table)
        """Calls its second argument, possibly asynchronously, with the exportable version of the table."""
        self.setAccessibleName("Table")
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.pinned_columns = PinnedColumns(self)
        self.setHorizontalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSortIndicatorClearable(True)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(True)
        self.horizontalHeader().sortIndicatorChanged.connect(self._fit_rows)
        self.activated.connect(self._activate_cell)
        self.clicked.connect(
            lambda index: (
                self.table_model
                and index.column() == self.table_model.link_column
                and self._activate_cell(index)
            )
        )

    def show_table(self, table: Table | None) -> None:
        has_same_columns = table and self.table_model and table.columns == self.table_model.table.columns
        scroll_offset = self.verticalScrollBar().value()
        selection = self.selectionModel()
        if not has_same_columns:
            self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        model = TableModel(table) if table else None
        # The header would otherwise keep the row heights of the previous table.
        for row in range(self.verticalHeader().count() if self._wrapped_column_weights else 0):
            self.setRowHeight(row, self.verticalHeader().defaultSectionSize())
        self._wrapped_column_weights = {}
        self.setModel(model)
        self.table_model = model
        if selection and selection is not self.selectionModel():
            selection.deleteLater()
        if table and model:
            self.setAccessibleName(f"Table: {table.title}")
            model.sort(
                self.horizontalHeader().sortIndicatorSection(), self.horizontalHeader().sortIndicatorOrder()
            )
            self._fit_columns(model)
            self.updateGeometries()
            self.verticalScrollBar().setValue(scroll_offset if has_same_columns else 0)
        numeric_indices = (
            column_index
            for column_index, column in enumerate(model.columns if model else ())
            if column.decimals is not None
        )
        self.pinned_columns.pin_columns(0 if self._wrapped_column_weights else next(numeric_indices, 0))

    def _fit_columns(self, model: TableModel) -> None:
        metrics = self.fontMetrics()
        header = self.horizontalHeader()
        max_width = metrics.horizontalAdvance("n" * MAX_COLUMN_CHARACTERS)
        measured_count = min(model.rowCount(), MAX_MEASURED_ROWS, 1 + 1500 // model.columnCount())
        rows = np.linspace(0, model.rowCount() - 1, measured_count).astype(int)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        for column_index in range(model.columnCount()):
            longest_text = max(
                (
                    model.format_cell(row, column_index)
                    for row in (*rows, *model.find_extreme_rows(column_index))
                ),
                key=len,
                default="",
            )
            width = max(
                metrics.horizontalAdvance(text)
                for text in (longest_text, *model.format_heading(column_index).split("\n"))
            )
            if column_index in model.emphasized_columns:
                padding = 28
            else:
                padding = 14 if model.columns[column_index].minor else 20
            header.resizeSection(column_index, min(int(width * 1.08), max_width) + padding)
            if width > max_width and model.rowCount() <= MAX_WRAPPED_ROWS:
                # Weight by the square root, so that one long sentence does not take all the width.
                self._wrapped_column_weights[column_index] = math.isqrt(width)
        self._fit_rows()

    def _fit_rows(self) -> None:
        """Divide the remaining width among the wrapped columns, and set the row heights to fit their text."""
        self.setWordWrap(bool(self._wrapped_column_weights))
        if not self._wrapped_column_weights:
            return
        header = self.horizontalHeader()
        available_width = (
            self.viewport().width()
            - header.length()
            + sum(map(header.sectionSize, self._wrapped_column_weights))
        )
        for column_index, weight in self._wrapped_column_weights.items():
            header.resizeSection(
                column_index, max(170, available_width * weight // sum(self._wrapped_column_weights.values()))
            )
        for row in range(self.model().rowCount()):
            heights = [self._compute_text_height(row, index) for index in self._wrapped_column_weights]
            self.setRowHeight(row, max(heights) + 8)

    def _compute_text_height(self, row: int, column_index: int) -> int:
        """Measure the wrapped text. Qt's size hint ignores the style sheet's padding, and can clip a word."""
        text = self.model().index(row, column_index).data()
        width = self.columnWidth(column_index) - 13
        return (
            self.fontMetrics()
            .boundingRect(0, 0, width, 10_000, Qt.TextFlag.TextWordWrap, text or " ")
            .height()
        )

    def copy(self) -> None:
        """Copy the selection, or the whole table if at most one cell is selected."""
        if not (model := self.table_model):
            return
        spans = self.selectionModel().selection().toList()
        rows = sorted({row for span in spans for row in range(span.top(), span.bottom() + 1)})
        columns = sorted(
            {column_index for span in spans for column_index in range(span.left(), span.right() + 1)}
        )
        if len(rows) * len(columns) <= 1:
            rows = list(range(model.rowCount()))
            columns = list(range(model.columnCount()))
        if len(rows) * len(columns) > MAX_COPIED_CELLS:
            self.copy_rejected.emit(
                f"Over {MAX_COPIED_CELLS:,} cells cannot be copied. Save the table instead."
            )
            return
        keys = [model.columns[column_index].key for column_index in columns]
        self.prepare_copy(model.table, partial(_copy_to_clipboard, model.row_order[rows].tolist(), keys))

    def _activate_cell(self, index: QModelIndex) -> None:
        if self.table_model:
            self.cell_activated.emit(
                int(self.table_model.row_order[index.row()]), self.table_model.columns[index.column()].key
            )

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.key() == Qt.Key.Key_Space and self.currentIndex().isValid():
            header = self.horizontalHeader()
            column_index = self.currentIndex().column()
            is_ascending = (
                header.sortIndicatorSection() == column_index
                and header.sortIndicatorOrder() is Qt.SortOrder.AscendingOrder
            )
            self.sortByColumn(
                column_index, Qt.SortOrder.DescendingOrder if is_ascending else Qt.SortOrder.AscendingOrder
            )
            self.setCurrentIndex(self.model().index(0, column_index))
        else:
            super().keyPressEvent(event)

    def scrollTo(
        self, index: ModelIndex, hint: QTableView.ScrollHint = QTableView.ScrollHint.EnsureVisible
    ) -> None:
        super().scrollTo(index, hint)
        self.pinned_columns.scroll_to_column(index.column())

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_rows()
        self.pinned_columns.sync_geometry()

    def paintEvent(self, event: QPaintEvent) -> None:
        # This override holds the GIL for the whole paint. Without it, each cell waits for a worker thread.
        super().paintEvent(event)
