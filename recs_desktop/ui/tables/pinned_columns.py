"""Row-label columns that stay visible while a table scrolls horizontally."""

from PySide6.QtCore import QItemSelectionModel, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QHeaderView, QTableView

MAX_WIDTH_FRACTION = 0.45


class PinnedColumns(QTableView):
    """A second view of the table's model, which overlays its left edge."""

    def __init__(self, table: QTableView) -> None:
        super().__init__(table)
        self._table = table
        self._label_column_count = 0
        self.setProperty("role", "pinned")
        self.setAccessibleName("Names of the rows")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAlternatingRowColors(True)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setAutoScroll(False)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(table.verticalHeader().defaultSectionSize())
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.horizontalHeader().setHighlightSections(False)
        self.activated.connect(table.activated)
        for scroll_bar in (table.horizontalScrollBar(), table.verticalScrollBar()):
            scroll_bar.valueChanged.connect(self.sync_geometry)
            scroll_bar.rangeChanged.connect(self.sync_geometry)
        self.hide()

    def pin_columns(self, label_column_count: int) -> None:
        """Pin the first `label_column_count` columns, or as many as fit in MAX_WIDTH_FRACTION of the view."""
        self._label_column_count = label_column_count
        self.setModel(self._table.model())
        if self.model():
            self.setSelectionModel(self._table.selectionModel())
        for selection_model in self.findChildren(QItemSelectionModel):
            if selection_model is not self.selectionModel():
                selection_model.deleteLater()
        self.sync_geometry()

    def sync_geometry(self) -> None:
        table = self._table
        width = 0
        area = table.viewport().geometry()
        for column in range(self._label_column_count):
            if width + table.columnWidth(column) > area.width() * MAX_WIDTH_FRACTION:
                break
            self.setColumnWidth(column, table.columnWidth(column))
            width += table.columnWidth(column)
        self.setVisible(width > 0 and table.horizontalScrollBar().value() > 0)
        self.horizontalHeader().setFixedHeight(table.horizontalHeader().height())
        self.setGeometry(area.left(), table.frameWidth(), width, area.bottom() + 1 - table.frameWidth())
        self.verticalScrollBar().setValue(table.verticalScrollBar().value())

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._table.wheelEvent(event)

    def scroll_to_column(self, column: int) -> None:
        """Scroll the table so that the pinned columns do not cover `column`."""
        overlap = self.width() - self._table.columnViewportPosition(column)
        if self.isVisible() and overlap > 0:
            scroll_bar = self._table.horizontalScrollBar()
            scroll_bar.setValue(scroll_bar.value() - overlap)
