"""The editable table of priors, with one row for each end use."""

import csv
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPointF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QKeyEvent, QKeySequence, QPainter, QPaintEvent, QPolygonF
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QHeaderView,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from recs_desktop.core.errors import UserError
from recs_desktop.export.text import escape_formula
from recs_desktop.models.priors import BETA_MEAN, BETA_SD, Priors
from recs_desktop.models.weather_response.shapes import SHAPE_DESCRIPTIONS
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.ui.priors.columns import NumberColumn, PriorColumn, ShapeColumn, ShapeSourceColumn
from recs_desktop.ui.tables.view import ALIGN_LEFT, ALIGN_RIGHT, ROOT_INDEX, ModelIndex, Role
from recs_desktop.ui.theme import get_figure_palette
from recs_desktop.ui.widgets import format_tooltip


class PriorTableModel(QAbstractTableModel):
    edited = Signal(object)
    edit_rejected = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.fuel = Fuel()
        self.priors = Priors()
        self.columns: list[PriorColumn] = []
        self.texts: list[list[str]] = []
        self.default_texts: list[list[str]] = []

    def set_contents(self, fuel: Fuel, priors: Priors, columns: list[PriorColumn]) -> None:
        needs_reset = (fuel, columns) != (self.fuel, self.columns)
        if needs_reset:
            self.beginResetModel()
        self.fuel = fuel
        self.priors = priors
        self.columns = columns
        self.texts = [column.format_values(priors, fuel) for column in columns]
        self.default_texts = [column.format_values(Priors(), fuel) for column in columns]
        if needs_reset:
            self.endResetModel()
        elif self.rowCount():
            self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))

    @property
    def has_density_column(self) -> bool:
        return NumberColumn(BETA_MEAN) in self.columns

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return len(self.fuel.end_uses)

    def columnCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 1 + len(self.columns) + self.has_density_column

    def get_column(self, column_index: int) -> PriorColumn | None:
        return self.columns[column_index - 1] if 1 <= column_index <= len(self.columns) else None

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        is_editable = isinstance(self.get_column(index.column()), NumberColumn | ShapeColumn)
        return super().flags(index) | (Qt.ItemFlag.ItemIsEditable if is_editable else Qt.ItemFlag.NoItemFlags)

    def headerData(self, column_index: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        column = self.get_column(column_index)
        if role == Role.DisplayRole:
            return column.label if column else "Prior of β" if column_index else "End use"
        if role == Role.TextAlignmentRole and column_index <= len(self.columns):
            return ALIGN_RIGHT if isinstance(column, NumberColumn) else ALIGN_LEFT
        return format_tooltip(column.help) if column and role == Role.ToolTipRole else None

    def data(self, index: ModelIndex, role: int = Role.DisplayRole) -> Any:
        row, column_index = index.row(), index.column()
        if (column := self.get_column(column_index)) is None:
            return self.fuel.end_uses[row].label if role == Role.DisplayRole and not column_index else None
        text = self.texts[column_index - 1][row]
        if role in (Role.DisplayRole, Role.EditRole):
            return text
        if isinstance(column, ShapeSourceColumn):
            return format_tooltip(text) if role == Role.ToolTipRole else None
        if role == Role.FontRole and text != self.default_texts[column_index - 1][row]:
            bold_font = QFont(QApplication.font())
            bold_font.setBold(True)
            return bold_font
        if isinstance(column, ShapeColumn):
            return (
                format_tooltip(column.describe_shape(self.priors, row)) if role == Role.ToolTipRole else None
            )
        return ALIGN_RIGHT if role == Role.TextAlignmentRole else None

    def setData(self, index: ModelIndex, value: Any, role: int = Role.EditRole) -> bool:
        return self.apply_edit(
            lambda: self._apply_cell_text(self.priors, index.row(), index.column(), str(value))
        )

    def apply_edit(self, build_priors: Callable[[], Priors]) -> bool:
        """Emit `edited` with the result of `build_priors`, or `edit_rejected` if it raises a UserError."""
        try:
            self.edited.emit(build_priors())
        except UserError as error:
            self.edit_rejected.emit(str(error))
            return False
        return True

    def _apply_cell_text(self, priors: Priors, row: int, column_index: int, text: str) -> Priors:
        column = self.get_column(column_index)
        if column is None or row >= self.rowCount():
            raise UserError("The pasted block reaches past the table. Start it higher up or further left.")
        return column.apply_text(priors, self.fuel, row, text)

    def apply_pasted_text(self, text: str, cells: list[tuple[int, int]]) -> Priors:
        """Return the priors with the tab-separated `text` pasted into `cells`, which are (row, column) pairs.

        A single value fills all of `cells`. A range starts at the first cell, except that a line which begins
        with an end use's name is applied to that end use's row.
        """
        lines = [line for line in csv.reader(text.splitlines(), "excel-tab") if "".join(line).strip()]
        if len(lines) > 1 and self.columns[-1].is_heading(lines[0][-1]):
            lines = lines[1:]
        priors = self.priors
        top, left = min(cells)
        if len(lines) == 1 and len(lines[0]) == 1:
            for row, column_index in cells:
                if self.get_column(column_index):
                    priors = self._apply_cell_text(priors, row, column_index, lines[0][0])
            return priors
        rows_by_name = {escape_formula(name).casefold(): row for row, name in enumerate(self.fuel.labels)}
        rows_by_name |= {
            name.casefold(): row
            for names in (self.fuel.keys, self.fuel.labels)
            for row, name in enumerate(names)
        }
        for row_offset, line in enumerate(lines):
            named_row = rows_by_name.get(line[0].strip().casefold()) if len(line) > 1 else None
            for column_offset, cell in enumerate(line if named_row is None else line[1:]):
                priors = self._apply_cell_text(
                    priors,
                    top + row_offset if named_row is None else named_row,
                    max(left, 1) + column_offset,
                    cell,
                )
        return priors


class _DensityDelegate(QStyledItemDelegate):
    """Draws each prior's density on an axis that all rows share, with a reference line at 1."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        super().paint(painter, option, index)
        model = index.model()
        assert isinstance(model, PriorTableModel)
        means = model.priors.get_end_use_values(BETA_MEAN, model.fuel)
        sds = model.priors.get_end_use_values(BETA_SD, model.fuel)
        rect = option.rect.adjusted(10, 3, -6, -2)
        axis_max = float(np.clip((means + 2 * sds).max(), 2.0, 6.0))
        mean, sd = means[index.row()], sds[index.row()]
        grid = np.clip(mean + sd * np.linspace(-3.5, 3.5, 29), 0.0, axis_max)
        xs = rect.left() + rect.width() * grid / axis_max
        ys = np.exp(-0.5 * ((grid - mean) / sd) ** 2) * rect.height()
        outline = zip((xs[0], *xs, xs[-1]), rect.bottom() - np.pad(ys, 1), strict=True)
        color = QColor(get_figure_palette().series[0])
        reference_x = int(rect.left() + rect.width() / axis_max)
        painter.save()
        painter.setPen(QColor(get_figure_palette().muted))
        painter.drawLine(reference_x, option.rect.top(), reference_x, option.rect.bottom())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(color)
        color.setAlpha(60)
        painter.setBrush(color)
        painter.drawPolygon(QPolygonF([QPointF(x, y) for x, y in outline]))
        painter.restore()


class _ShapeDelegate(QStyledItemDelegate):
    """A combo box editor that commits the selected label immediately."""

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: ModelIndex) -> QWidget:
        box = QComboBox(parent)
        box.setAccessibleName(f"Load shape of {index.sibling(index.row(), 0).data()}")
        for row, (shape, description) in enumerate(SHAPE_DESCRIPTIONS.items()):
            box.addItem(shape.label)
            box.setItemData(row, format_tooltip(description), Role.ToolTipRole)
        box.activated.connect(lambda: self.commitData.emit(box))
        return box


class PriorTable(QTableView):
    def __init__(self) -> None:
        super().__init__()
        self.prior_model = PriorTableModel()
        self._density_delegate = _DensityDelegate(self)
        self._shape_delegate = _ShapeDelegate(self)
        self.setModel(self.prior_model)
        self.setAccessibleName("Priors by end use")
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setHighlightSections(False)
        self.prior_model.modelReset.connect(self._configure_columns)
        self.prior_model.dataChanged.connect(self._configure_columns)
        self.clicked.connect(self._open_shape_editor)

    def _configure_columns(self) -> None:
        header = self.horizontalHeader()
        metrics = self.fontMetrics()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column_index in range(1, self.prior_model.columnCount()):
            column = self.prior_model.get_column(column_index)
            delegate: QStyledItemDelegate | None
            if isinstance(column, NumberColumn):
                delegate = None
                longest_text = column.label
            elif isinstance(column, ShapeSourceColumn):
                delegate = None
                longest_text = max(column.label, *self.prior_model.texts[column_index - 1], key=len)
            elif column:
                delegate = self._shape_delegate
                longest_text = "Heating and cooling nn"
            else:
                delegate = self._density_delegate
                longest_text = "n" * 12
            self.setItemDelegateForColumn(column_index, delegate)  # type: ignore[arg-type]
            header.resizeSection(column_index, metrics.horizontalAdvance(longest_text) + 20)

    def _open_shape_editor(self, index: QModelIndex) -> None:
        if (
            isinstance(self.prior_model.get_column(index.column()), ShapeColumn)
            and len(self.selectedIndexes()) == 1
        ):
            self.edit(index)
            if isinstance(box := self.indexWidget(index), QComboBox):
                box.showPopup()

    def paste(self) -> None:
        cells = [(index.row(), index.column()) for index in self.selectedIndexes()] or [(0, 1)]
        self.prior_model.apply_edit(
            lambda: self.prior_model.apply_pasted_text(QApplication.clipboard().text(), cells)
        )

    def copy(self) -> None:
        lines: dict[int, list[str]] = {}
        for index in sorted(self.selectedIndexes(), key=lambda index: (index.row(), index.column())):
            if index.data() is not None:
                lines.setdefault(index.row(), []).append(escape_formula(re.sub(r"\s", " ", index.data())))
        QApplication.clipboard().setText("\n".join("\t".join(line) for line in lines.values()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Paste):
            self.paste()
        elif event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        # This override holds the GIL for the whole paint. Without it, each cell waits for a worker thread.
        super().paintEvent(event)
