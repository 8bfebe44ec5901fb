"""Widgets and helpers that the sections of the Data page share."""

import re
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase
from typing import Any

from PySide6.QtCore import QSignalBlocker, QStringListModel, Qt, Signal
from PySide6.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QCompleter,
    QFormLayout,
    QLayout,
    QLineEdit,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from recs_desktop.core.errors import UserError
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.widgets import PAGE_MARGINS

NO_COLUMN_LABEL = "(none)"
DECIMAL_MARK_LABELS = {"": "From the file", ".": "Point: 1,234.5", ",": "Comma: 1.234,5"}
ENCODING_LABELS = {
    "": "From the file",
    "cp1252": "Western (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese (GB 18030)",
    "cp949": "Korean (Windows-949)",
    "utf-8": "UTF-8",
}
CHECKED = Qt.CheckState.Checked
UNCHECKED = Qt.CheckState.Unchecked


class DataSection(QWidget):
    """The base class of a section. `refresh` is called only while it is visible and data is loaded."""

    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__()
        self.session = session

    @staticmethod
    def is_applicable(session: SchemaEditSession) -> bool:
        """Return whether the section is listed for the data in `session`."""
        return True

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        """Return a few words on the section's current settings, for its heading."""
        return ""

    def set_page_layout(self, layout: QLayout) -> None:
        layout.setContentsMargins(*PAGE_MARGINS)
        self.setLayout(layout)

    def refresh(self) -> None:
        raise NotImplementedError

    def try_edit(self, edit: Callable[[], object]) -> None:
        """Call `edit`. If it raises `UserError`, report the message and restore the controls' values."""
        try:
            edit()
        except UserError as error:
            self.session.workspace.failed.emit(str(error))
            self.refresh()


class TextField(QLineEdit):
    """A line edit that a refresh does not overwrite during typing. It emits `entered` if it was modified."""

    entered = Signal(str)

    def __init__(self, name: str, placeholder: str = "") -> None:
        super().__init__(placeholderText=placeholder)
        self.setAccessibleName(name)
        self.editingFinished.connect(self._commit_text)

    def show_text(self, text: str) -> None:
        if not self.isModified():
            self.setText(text)

    def _commit_text(self) -> None:
        if self.isModified():
            self.setModified(False)
            self.entered.emit(self.text().strip())


class ColumnComboBox(QComboBox):
    """Selects a column of a table. Typing any part of a name filters the list."""

    column_selected = Signal(str)

    def __init__(self, name: str) -> None:
        super().__init__(editable=True, maxVisibleItems=18, minimumContentsLength=12)
        self.setAccessibleName(name)
        self.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._names = QStringListModel(self)
        self.value = ""
        self.setModel(self._names)
        completer = self.completer()
        line_edit = self.lineEdit()
        assert completer and line_edit
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        completer.setCompletionMode(QCompleter.CompletionMode.PopupCompletion)
        self._line_edit = line_edit
        self.activated.connect(self._commit_text)
        line_edit.editingFinished.connect(self._commit_text)

    def set_columns(self, raw_table: RawTable, value: str) -> None:
        names = [NO_COLUMN_LABEL, *raw_table.frame.columns.tolist()]
        if self._names.stringList() != names:
            self._names.setStringList(names)
        self.value = raw_table.find_column(value) or value
        if not self._line_edit.isModified():
            self._show_value()

    def _show_value(self) -> None:
        self.setCurrentIndex(self.findText(self.value or NO_COLUMN_LABEL))
        self.setEditText(self.value or NO_COLUMN_LABEL)

    def _commit_text(self) -> None:
        index = self.findText(self.currentText().strip() or NO_COLUMN_LABEL)
        if index < 0:
            index = self.findText(self.currentText().strip(), Qt.MatchFlag.MatchFixedString)
        previous_value = self.value
        if index >= 0:
            self.value = self.itemText(index) if index else ""
        self._line_edit.setModified(False)
        self._show_value()
        if self.value != previous_value:
            self.column_selected.emit(self.value)


def is_search_match(text: str, pattern: str) -> bool:
    """Return whether `text` contains `pattern` or, if that has * or ?, matches it as a glob. Ignores case."""
    text = text.casefold()
    pattern = pattern.strip().casefold()
    return fnmatchcase(text, pattern) if set(pattern) & set("*?") else pattern in text


class EditableTable(QTableWidget):
    """A small table of strings, with optional editable columns. A bool is shown as a check box."""

    edited = Signal(int, int, object)
    rows_replaced = Signal()

    def __init__(self, name: str, headings: Sequence[str], editable: Collection[int] = ()) -> None:
        super().__init__(0, len(headings))
        self._editable_columns = editable
        self._displayed_rows = list[Sequence[str | bool]]([()])
        self.setAccessibleName(name)
        self.setHorizontalHeaderLabels(list(headings))
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setHighlightSections(False)
        header.setStretchLastSection(True)
        header.setDefaultSectionSize(60)
        header.setMaximumSectionSize(self.fontMetrics().horizontalAdvance("n" * 60))
        # Queued, since the handler of an edit may replace the item that is still being edited.
        self.cellChanged.connect(self._emit_edited, Qt.ConnectionType.QueuedConnection)

    @property
    def texts(self) -> list[list[str]]:
        """The cells' current texts by row, including the user's edits."""
        rows = (
            [self.item(row, column_index) for column_index in range(self.columnCount())]
            for row in range(self.rowCount())
        )
        return [[item.text().strip() if item else "" for item in row] for row in rows]

    def set_headings(self, headings: Sequence[str], editable: Collection[int] = ()) -> None:
        self._editable_columns = editable
        self.setColumnCount(len(headings))
        self.setHorizontalHeaderLabels(list(headings))

    def show_rows(self, rows: Sequence[Sequence[str | bool]]) -> None:
        if list(rows) == self._displayed_rows:
            return
        self._displayed_rows = list(rows)
        with QSignalBlocker(self):
            self.setRowCount(len(rows))
            for row_index, cells in enumerate(rows):
                for column_index, cell in enumerate(cells):
                    self._set_cell(row_index, column_index, cell)
        for column_index in range(self.columnCount() - 1):
            self.resizeColumnToContents(column_index)
            self.setColumnWidth(column_index, self.columnWidth(column_index) + 8)
        self.rows_replaced.emit()

    def enable_on_selection(self, *buttons: QWidget) -> None:
        """Keep `buttons` enabled only while the table has a current row."""

        def update_buttons() -> None:
            for button in buttons:
                button.setEnabled(self.currentRow() >= 0)

        self.currentCellChanged.connect(update_buttons)
        self.rows_replaced.connect(update_buttons)
        update_buttons()

    def _set_cell(self, row_index: int, column_index: int, cell: str | bool) -> None:
        if not (item := self.item(row_index, column_index)):
            self.setItem(row_index, column_index, item := QTableWidgetItem())
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        if isinstance(cell, bool):
            item.setFlags(flags | Qt.ItemFlag.ItemIsUserCheckable)
            item.setCheckState(CHECKED if cell else UNCHECKED)
        else:
            item.setFlags(
                flags | Qt.ItemFlag.ItemIsEditable if column_index in self._editable_columns else flags
            )
            item.setData(Qt.ItemDataRole.CheckStateRole, None)
            item.setText(cell)

    def _emit_edited(self, row_index: int, column_index: int) -> None:
        if item := self.item(row_index, column_index):
            is_checkable = Qt.ItemFlag.ItemIsUserCheckable in item.flags()
            self._displayed_rows = [()]
            self.edited.emit(
                row_index, column_index, item.checkState() == CHECKED if is_checkable else item.text().strip()
            )


def build_form(*rows: tuple[Any, Any] | QWidget) -> QFormLayout:
    """Return a form in which each row is a (label, field) pair, or one widget that spans both columns."""
    layout = QFormLayout()
    layout.setSpacing(8)
    for row in rows:
        layout.addRow(*(row if isinstance(row, tuple) else (row,)))
    return layout


def wrap_fixed_width(layout: QLayout, character_count: int) -> QWidget:
    """Return a widget that holds `layout` and is `character_count` characters wide."""
    widget = QWidget()
    widget.setLayout(layout)
    layout.setContentsMargins(0, 0, 18, 0)
    widget.setFixedWidth(widget.fontMetrics().horizontalAdvance("n" * character_count))
    return widget


def remove_item[T](items: tuple[T, ...], index: int) -> tuple[T, ...]:
    return tuple(item for item_index, item in enumerate(items) if item_index != index)


def replace_item[T](items: tuple[T, ...], index: int, item: T) -> tuple[T, ...]:
    """Return `items` with `item` at `index`. An `index` equal to their length appends it."""
    return (*items[:index], item, *items[index + 1 :])


def split_values(text: str) -> tuple[str, ...]:
    """Split `text` at semicolons. Commas also separate if it holds only integers, and so no label."""
    separator = "[;,]" if re.fullmatch(r"[\d\s;,-]*", text) else ";"
    return tuple(filter(None, map(str.strip, re.split(separator, text))))
