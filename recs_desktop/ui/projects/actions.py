"""Menu actions for opening, saving and locking a project."""

from functools import partial

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from recs_desktop.ui.projects.document import Document
from recs_desktop.ui.projects.lock_bar import prompt_to_lock
from recs_desktop.ui.projects.recent import RecentMenu
from recs_desktop.ui.projects.templates import apply_template, save_template
from recs_desktop.ui.workspace import Workspace

Key = QKeySequence.StandardKey


def add_open_actions(menu: QMenu, window: QWidget, document: Document) -> None:
    menu.addAction("&New project", QKeySequence(Key.New), lambda: document.create_project())
    menu.addAction("&Open a project…", QKeySequence(Key.Open), document.prompt_and_open_project)
    menu.addMenu(RecentMenu(window, document.open_project))
    menu.addSeparator()


def add_save_actions(menu: QMenu, window: QWidget, document: Document) -> None:
    workspace = document.workspace
    menu.addSeparator()
    save_action = menu.addAction("&Save", QKeySequence(Key.Save), lambda: document.save())
    save_as_action = menu.addAction("Save &as…", "Ctrl+Shift+S", lambda: document.save_as())
    share_action = menu.addAction("Save a copy &without household data…", document.save_for_sharing)
    menu.addSeparator()
    template_action = menu.addAction("Save a &template…", partial(save_template, window, workspace))
    menu.addAction("A&pply a template…", partial(apply_template, window, workspace))

    def update_actions() -> None:
        for action in (save_action, save_as_action):
            action.setEnabled(not workspace.project.is_empty)
        share_action.setEnabled(bool(workspace.runs))
        template_action.setEnabled(workspace.dataset is not None)

    workspace.data_changed.connect(update_actions)
    workspace.runs_changed.connect(update_actions)
    update_actions()


def add_lock_action(menu: QMenu, window: QWidget, workspace: Workspace) -> None:
    lock_action = menu.addAction("&Lock the specification…", partial(prompt_to_lock, window, workspace))
    lock_action.setEnabled(False)
    workspace.data_changed.connect(lambda: lock_action.setEnabled(workspace.dataset is not None))
