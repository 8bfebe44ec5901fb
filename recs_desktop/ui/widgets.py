"""Shared widgets, layout builders and file dialogs. They display text literally, never as markup."""

import textwrap
from collections.abc import Callable, Mapping
from html import escape
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFileDialog,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QStyledItemDelegate,
    QVBoxLayout,
    QWidget,
)

from recs_desktop.core.windows import normalize_user_path
from recs_desktop.ui.theme import open_settings

PAGE_MARGINS = (18, 12, 18, 10)
MAX_TABS = 6
MAX_VISIBLE_ITEMS = 12
"""The number of combo box items that are visible at once."""


def build_label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Build a plain-text label. `role` is display, title, heading, secondary or warning."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setProperty("role", role)
    widget.setWordWrap(wrap)
    return widget


def set_style_property(widget: QWidget, name: str, value: str) -> None:
    """Set a property that the style sheet selects on, and apply the style again."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def elide_text(text: str, max_length: int) -> str:
    """Return `text`, cut after a whole word and ended with an ellipsis if it exceeds `max_length`."""
    return textwrap.shorten(text, max_length, placeholder="…")


def format_tooltip(text: str) -> str:
    return f"<p>{escape(text)}</p>" if text else ""


def build_button(text: str, on_click: Callable[[], object] | None = None, role: str = "") -> QPushButton:
    """Build a push button. `role` is primary, link or empty."""
    widget = QPushButton(text)
    widget.setProperty("role", role)
    if on_click:
        widget.clicked.connect(lambda: on_click())
    return widget


def _populate_layout(layout: QBoxLayout, items: tuple[QWidget | QLayout | None, ...]) -> None:
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)


def build_row(*items: QWidget | QLayout | None) -> QHBoxLayout:
    """Build a horizontal layout of `items`. None adds a stretch."""
    _populate_layout(layout := QHBoxLayout(), items)
    return layout


def build_column(*items: QWidget | QLayout | None) -> QVBoxLayout:
    """Build a vertical layout of `items`. None adds a stretch."""
    _populate_layout(layout := QVBoxLayout(), items)
    return layout


class ValueComboBox(QComboBox):
    """A combo box of values with labels. `activated` is emitted only for the user's selections."""

    def __init__(self, name: str, options: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setMaxVisibleItems(MAX_VISIBLE_ITEMS)
        self.setItemDelegate(QStyledItemDelegate(self))
        self.setMaximumWidth(280)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self._options: list[tuple[str, str]] = []
        self.set_options(options or {})

    def set_options(self, options: Mapping[str, str], value: str | None = None) -> None:
        """Set the labels by value, and select `value`. By default, the current value stays selected."""
        selected_value = self.value if value is None else value
        with QSignalBlocker(self):
            if self._options != list(options.items()):
                self._options = list(options.items())
                self.clear()
                for key, text in self._options:
                    self.addItem(text, key)
            self.select_value(selected_value)

    def select_value(self, value: str) -> None:
        self.setCurrentIndex(max(self.findData(value), 0))

    @property
    def value(self) -> str:
        return self.currentData() or ""


class Banner(QFrame):
    """A strip of text with optional buttons. It is hidden while its text is empty."""

    def __init__(self, tone: str = "notice") -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self.setProperty("tone", tone)
        self.label = build_label(wrap=True)
        self.row_layout = QHBoxLayout(self)
        self.row_layout.setContentsMargins(10, 5, 6, 5)
        self.row_layout.addWidget(self.label, 1)
        self.hide()

    def show_text(self, text: str) -> None:
        self.label.setText(text)
        self.setVisible(bool(text))


class NavigationList(QListWidget):
    """A list of entries, identified by key and grouped under headings."""

    def __init__(self, name: str, width_in_characters: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setProperty("role", "navigation")
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._row_height = self.fontMetrics().height() + 12
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("n" * width_in_characters) + 36)

    def add_heading(self, text: str) -> None:
        item = QListWidgetItem(text.upper(), self)
        font = self.font()
        font.setPointSizeF(font.pointSizeF() * 0.82)
        font.setBold(True)
        item.setFont(font)
        item.setSizeHint(QSize(0, self._row_height + 8))
        item.setFlags(Qt.ItemFlag.NoItemFlags)
        item.setTextAlignment(Qt.AlignmentFlag.AlignBottom)

    def add_entry(self, key: str, text: str) -> None:
        item = QListWidgetItem(text, self)
        item.setData(Qt.ItemDataRole.UserRole, key)
        item.setSizeHint(QSize(0, self._row_height))

    @property
    def current_key(self) -> str:
        return self.currentItem().data(Qt.ItemDataRole.UserRole) if self.currentItem() else ""

    def _find_rows(self, key: str) -> list[int]:
        return [row for row in range(self.count()) if self.item(row).data(Qt.ItemDataRole.UserRole) == key]

    def select_entry(self, key: str) -> None:
        for row in self._find_rows(key):
            self.setCurrentRow(row)

    def set_entry_visible(self, key: str, is_visible: bool) -> None:
        for row in self._find_rows(key):
            self.setRowHidden(row, not is_visible)


def _record_selected_path(selection: str) -> Path | None:
    if selection:
        open_settings().setValue("folder", str(Path(selection).parent))
    return normalize_user_path(selection) if selection else None


def _get_last_directory() -> Path:
    return Path(str(open_settings().value("folder", Path.home())))


def prompt_for_open_path(parent: QWidget, title: str, name_filter: str) -> Path | None:
    return _record_selected_path(
        QFileDialog.getOpenFileName(parent, title, str(_get_last_directory()), name_filter)[0]
    )


def prompt_for_open_paths(parent: QWidget, title: str, name_filter: str) -> list[Path]:
    selections = QFileDialog.getOpenFileNames(parent, title, str(_get_last_directory()), name_filter)[0]
    return list(filter(None, map(_record_selected_path, selections)))


def prompt_for_directory(parent: QWidget, title: str) -> Path | None:
    return _record_selected_path(QFileDialog.getExistingDirectory(parent, title, str(_get_last_directory())))


def prompt_for_save_path(
    parent: QWidget, title: str, name: str, file_types: Mapping[str, str]
) -> Path | None:
    """Prompt for a path that ends in one of the suffixes of `file_types`, which maps them to descriptions."""
    filters = {f"{text} (*{suffix})": suffix for suffix, text in file_types.items()}
    dialog = QFileDialog(parent, title, str(_get_last_directory() / name), ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    # The dialog adds the suffix itself, so that it asks before replacing the file that will be written.
    dialog.setDefaultSuffix(next(iter(file_types)))
    dialog.filterSelected.connect(lambda selection: dialog.setDefaultSuffix(filters[selection]))
    path = _record_selected_path(dialog.selectedFiles()[0] if dialog.exec() else "")
    suffix = filters.get(dialog.selectedNameFilter(), next(iter(file_types)))
    dialog.deleteLater()
    if path is None or path.suffix.lower() in file_types:
        return path
    path = path.with_name(path.name + suffix)
    return prompt_for_save_path(parent, title, path.name, file_types) if path.exists() else path
