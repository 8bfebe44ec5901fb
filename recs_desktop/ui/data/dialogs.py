"""The base class of the Data page's dialogs, and a dialog for selecting several columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QLayout,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QWidget,
)

from recs_desktop.core.errors import UserError
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.ui.data.controls import CHECKED, UNCHECKED, is_search_match
from recs_desktop.ui.screens import resize_within_screen
from recs_desktop.ui.widgets import build_button, build_column, build_label, build_row


def build_column_options(raw_table: RawTable) -> dict[str, str]:
    labels = raw_table.column_labels
    return {
        name: f"{name}  ·  {labels[name]}" if name in labels else name for name in raw_table.frame.columns
    }


class CheckList(QWidget):
    """A list of check boxes with a search filter, and buttons that check or clear the visible items."""

    def __init__(self, name: str, options: Mapping[str, str], checked_keys: Sequence[str]) -> None:
        super().__init__()
        self._keys = list(options)
        self._initial_keys = list(checked_keys)
        self.search = QLineEdit(placeholderText="Narrow the list: part of a name, or a pattern with *")
        self.search.setAccessibleName(f"Narrow the list of {name.lower()}")
        self.list = QListWidget()
        self.count_label = build_label(role="secondary")
        self.list.setUniformItemSizes(True)
        self.list.setAccessibleName(name)
        checked = set(checked_keys)
        for key, text in options.items():
            QListWidgetItem(text, self.list).setCheckState(CHECKED if key in checked else UNCHECKED)
        self.all_button = build_button("Tick all shown", lambda: self._set_visible_check_state(CHECKED))
        self.none_button = build_button("Untick all shown", lambda: self._set_visible_check_state(UNCHECKED))
        for button in (self.all_button, self.none_button):
            button.setAutoDefault(False)
        tools = build_row(self.all_button, self.none_button, None, self.count_label)
        self.setLayout(layout := build_column(build_label(name, "heading"), self.search, self.list, tools))
        layout.setContentsMargins(0, 0, 0, 0)
        self.search.textChanged.connect(self._filter_items)
        self.list.itemChanged.connect(self._update_count)
        self._update_count()

    @property
    def checked_keys(self) -> tuple[str, ...]:
        """The checked keys. Those that were checked initially come first, in their original order."""
        checked = [
            key
            for row_index, key in enumerate(self._keys)
            if self.list.item(row_index).checkState() == CHECKED
        ]
        return tuple(dict.fromkeys([*(key for key in self._initial_keys if key in checked), *checked]))

    def _filter_items(self, pattern: str) -> None:
        for row_index, key in enumerate(self._keys):
            texts = (key, self.list.item(row_index).text())
            self.list.setRowHidden(row_index, not any(is_search_match(text, pattern) for text in texts))

    def _set_visible_check_state(self, state: Qt.CheckState) -> None:
        with QSignalBlocker(self.list):
            for row_index in range(self.list.count()):
                if not self.list.isRowHidden(row_index):
                    self.list.item(row_index).setCheckState(state)
        self._update_count()

    def _update_count(self) -> None:
        self.count_label.setText(f"{len(self.checked_keys):,} ticked")


class Dialog(QDialog):
    """An OK/Cancel dialog. OK calls `apply`; a `UserError` from it is shown, and the dialog stays open."""

    def __init__(
        self,
        parent: QWidget,
        title: str,
        body: QWidget | QLayout,
        apply: Callable[[], object],
        size: tuple[int, int] = (560, 520),
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._apply = apply
        self.error_label = build_label(role="warning", wrap=True)
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        self.setLayout(build_column(body, self.error_label, buttons))
        self.error_label.hide()
        resize_within_screen(self, *size)

    def accept(self) -> None:
        try:
            self._apply()
        except UserError as error:
            self.show_error(str(error))
        else:
            super().accept()

    def show_error(self, message: str) -> None:
        self.error_label.setText(message)
        self.error_label.setVisible(bool(message))


def ask_for_columns(
    parent: QWidget,
    title: str,
    raw_table: RawTable,
    checked_keys: Iterable[str],
    apply: Callable[[tuple[str, ...]], object],
) -> None:
    names = [raw_table.find_column(name) or name for name in checked_keys]
    options = build_column_options(raw_table)
    check_list = CheckList(title, options | {name: name for name in names if name not in options}, names)
    Dialog(parent, title, check_list, lambda: apply(check_list.checked_keys)).open()
