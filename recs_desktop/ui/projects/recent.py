"""The list of recently opened or saved projects, as a menu and as a panel."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QMenu, QWidget

from recs_desktop.ui.theme import open_settings
from recs_desktop.ui.widgets import build_button, build_column, build_label, build_row

MAX_RECENT_PROJECTS = 8
MAX_START_PAGE_ROWS = 5


def read_recent_projects() -> list[Path]:
    """Return the stored paths unchecked, because checking an offline network drive would block startup."""
    return [Path(name) for name in open_settings().value("recent", [], list)]  # type: ignore[attr-defined]


def _write_recent_projects(paths: list[Path]) -> None:
    open_settings().setValue("recent", [str(path) for path in paths[:MAX_RECENT_PROJECTS]])


def add_recent_project(path: Path) -> None:
    _write_recent_projects(list(dict.fromkeys([path, *read_recent_projects()])))


def _format_entry(path: Path) -> str:
    return f"{path.stem}  —  {path.parent}"


class RecentMenu(QMenu):
    def __init__(self, parent: QWidget, open_project: Callable[[Path], object]) -> None:
        super().__init__("Open &recent", parent)
        self._open_project = open_project
        self.aboutToShow.connect(self._populate_actions)

    def _populate_actions(self) -> None:
        self.clear()
        for number, path in enumerate(paths := read_recent_projects(), 1):
            self.addAction(
                f"&{number}  {_format_entry(path).replace('&', '&&')}", partial(self._open_project, path)
            )
        self.addSeparator()
        self.addAction("&Clear this list", lambda: _write_recent_projects([])).setEnabled(bool(paths))


class RecentPanel(QWidget):
    """The list of recent projects on the start page."""

    def __init__(
        self, open_project: Callable[[Path], object], prompt_for_project: Callable[[], object]
    ) -> None:
        super().__init__()
        self.project_list = QListWidget()
        self.empty_label = build_label("Projects that you save will be listed here.", "secondary")
        self.project_list.setAccessibleName("Recent projects")
        self.project_list.setProperty("role", "navigation")
        self.project_list.setStyleSheet("QListWidget { border: none; border-radius: 6px }")
        self.project_list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.project_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.project_list.itemActivated.connect(
            lambda item: open_project(Path(item.data(Qt.ItemDataRole.UserRole)))
        )
        self.open_button = build_button("Open a project…", prompt_for_project)
        heading = build_row(build_label("Recent projects", "title"), None, self.open_button)
        self.setLayout(layout := build_column(heading, self.project_list, self.empty_label))
        layout.setContentsMargins(0, 0, 0, 0)

    def showEvent(self, event: QShowEvent) -> None:
        self.project_list.clear()
        for path in (paths := read_recent_projects()[:MAX_START_PAGE_ROWS]):
            QListWidgetItem(_format_entry(path), self.project_list).setData(
                Qt.ItemDataRole.UserRole, str(path)
            )
        self.project_list.setFixedHeight(max(0, self.project_list.sizeHintForRow(0)) * len(paths) + 10)
        self.project_list.setVisible(bool(paths))
        self.empty_label.setVisible(not paths)
