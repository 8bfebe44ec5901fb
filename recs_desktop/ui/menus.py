"""The menu bar and its keyboard shortcuts."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QActionGroup, QKeySequence
from PySide6.QtWidgets import QApplication, QMainWindow, QMessageBox

from recs_desktop.core.version import __version__
from recs_desktop.ui.data.undo_keys import KEYS, is_idle_text_field
from recs_desktop.ui.exports import ExportMenu
from recs_desktop.ui.help import HelpWindow
from recs_desktop.ui.projects.actions import add_lock_action, add_open_actions, add_save_actions
from recs_desktop.ui.projects.document import Document
from recs_desktop.ui.projects.rates_dialog import RatesDialog
from recs_desktop.ui.theme import THEME_NAMES, Theme
from recs_desktop.ui.workspace import FIT_CHANNEL

Key = QKeySequence.StandardKey

_PAGE_SHORTCUT_LETTERS = {"Seasons": "M", "Why": "Y", "Scenarios": "W", "Runs": "R"}
"""Ctrl+Shift shortcuts. The other pages use Ctrl with a digit."""

ABOUT_TEXT = (
    f"RECS Desktop {__version__}\n\nBayesian calibration of energy end-use estimates, after Hiroaki Minato "
    "(2018). It is not a product of the U.S. Energy Information Administration."
)


class Menus:
    def __init__(
        self,
        window: QMainWindow,
        document: Document,
        theme: Theme,
        page_names: list[str],
        import_data: Callable[[], object],
        open_example: Callable[[bool], object],
    ) -> None:
        self.window = window
        self.workspace = document.workspace
        menu_bar = window.menuBar()
        workspace = self.workspace
        self.help_window: HelpWindow | None = None

        self.file_menu = menu_bar.addMenu("&File")
        add_open_actions(self.file_menu, window, document)
        self.file_menu.addAction("&Import data…", "Ctrl+I", import_data)
        self.file_menu.addAction("Open the e&xample", partial(open_example, False))
        self.file_menu.addAction("Open the example with &bills", partial(open_example, True))
        add_save_actions(self.file_menu, window, document)
        self.file_menu.addSeparator()
        self.export_menu = ExportMenu(window, workspace)
        self.file_menu.addMenu(self.export_menu)
        self.file_menu.addSeparator()
        self.file_menu.addAction("&Quit", "Ctrl+Q", window.close)

        edit_menu = menu_bar.addMenu("&Edit")
        # The focused widget handles these shortcuts itself, so they are displayed here but not bound.
        for title, method_name, key in (
            ("&Undo", "undo", Key.Undo),
            ("&Redo", "redo", Key.Redo),
            ("&Copy", "copy", Key.Copy),
            ("&Paste", "paste", Key.Paste),
            ("Select &all", "selectAll", Key.SelectAll),
        ):
            shortcut = QKeySequence(key).toString(QKeySequence.SequenceFormat.NativeText)
            edit_menu.addAction(f"{title}\t{shortcut}", partial(_call_on_focused_widget, method_name))

        self.study_menu = menu_bar.addMenu("&Study")
        self.fit_action = self.study_menu.addAction("&Fit", workspace.start_fit)
        self.fit_action.setShortcuts([QKeySequence("F5"), QKeySequence("Ctrl+R")])
        self.cancel_action = self.study_menu.addAction(
            "&Cancel the fit", "Ctrl+.", lambda: workspace.tasks.cancel(FIT_CHANNEL)
        )
        self.rates_action = self.study_menu.addAction(
            "&Prices and emission factors…", lambda: RatesDialog(window, workspace).open()
        )
        add_lock_action(self.study_menu, window, workspace)

        view_menu = menu_bar.addMenu("&View")
        digits = iter("1234567890")
        for name in page_names:
            shortcut = (
                f"Ctrl+Shift+{_PAGE_SHORTCUT_LETTERS[name]}"
                if name in _PAGE_SHORTCUT_LETTERS
                else f"Ctrl+{next(digits)}"
            )
            view_menu.addAction(name, shortcut, partial(workspace.page_requested.emit, name))
        view_menu.addSeparator()
        theme_menu = view_menu.addMenu("&Theme")
        group = QActionGroup(window)
        for theme_name in THEME_NAMES:
            action = group.addAction(
                theme_menu.addAction(theme_name, partial(theme.select_theme, theme_name))
            )
            action.setCheckable(True)
            action.setChecked(theme_name == theme.name)

        help_menu = menu_bar.addMenu("&Help")
        help_menu.addAction("&Manual", QKeySequence(Key.HelpContents), partial(self.show_help, "tutorial"))
        help_menu.addAction("&Glossary", partial(self.show_help, "glossary"))
        help_menu.addAction("&About", lambda: QMessageBox.about(window, "RECS Desktop", ABOUT_TEXT))

        workspace.help_requested.connect(self.show_help)
        for signal in (workspace.data_changed, workspace.displayed_run_changed, workspace.tasks.changed):
            signal.connect(self._update_actions)
        self._update_actions()

    def _update_actions(self) -> None:
        workspace = self.workspace
        is_fitting = FIT_CHANNEL in workspace.tasks.active
        self.fit_action.setEnabled(workspace.can_fit)
        self.rates_action.setEnabled(bool(workspace.fuels))
        self.cancel_action.setEnabled(is_fitting)

    def show_help(self, page: str) -> None:
        self.help_window = self.help_window or HelpWindow(self.window)
        self.help_window.show_page(page)


def _call_on_focused_widget(method_name: str) -> None:
    """Call `method_name` on the focused widget, or on its nearest ancestor that has such a method."""
    widget = QApplication.focusWidget() or QApplication.activeWindow()
    while widget and (
        not hasattr(widget, method_name) or (method_name in KEYS and is_idle_text_field(widget, method_name))
    ):
        widget = widget.parentWidget()
    if widget:
        getattr(widget, method_name)()
