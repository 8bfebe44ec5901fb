"""The light and dark themes, derived from the figure palettes, and the window's stored settings."""

from collections.abc import Callable

import platformdirs
from PySide6.QtCore import QEvent, QObject, QSettings, Qt, QTimer
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from recs_desktop.core.files import get_resource_path
from recs_desktop.plots.palette import DARK, LIGHT, Palette

THEME_NAMES = ("System", "Light", "Dark")

_STYLE_SHEET = """
QLabel[role="title"] {{ font-size: {title}pt; font-weight: 600; }}
QLabel[role="display"] {{ font-size: {display}pt; font-weight: 600; }}
QLabel[role="total"] {{ font-size: {total}pt; font-weight: 600; }}
QLabel[role="heading"] {{ font-weight: 600; }}
QLabel[role="secondary"] {{ color: {p.secondary_text}; }}
QLabel[role="warning"] {{ color: {p.warning}; }}
QFrame[role="banner"] {{ background: {notice}; border-radius: 5px; }}
QFrame[role="banner"][tone="warning"] {{ background: {caution}; }}
QFrame[role="card"] {{ background: {p.band}; border: 1px solid {p.grid}; border-radius: 6px; }}
QFrame[role="dropzone"] {{ background: {notice}; border: 1px dashed {accent}; border-radius: 6px; }}
QFrame[role="decision"] {{ border-top: 1px solid {p.grid}; }}
QFrame[role="decision"][tone="warning"] {{ background: {caution}; border-top-color: {p.background}; }}
QFrame[role="bar"] {{ background: {p.background}; border-bottom: 1px solid {p.grid}; }}
QTextEdit[role="notes"] {{
    background: transparent; color: {p.secondary_text}; border: 1px solid transparent;
}}
QTextEdit[role="notes"]:focus {{ border-bottom-color: {accent}; }}
QPushButton {{ padding: 5px 14px; border: 1px solid {edge}; border-radius: 5px; background: {p.background}; }}
QPushButton:hover {{ background: {p.band}; }}
QPushButton:checked, QPushButton:pressed {{ background: {selection}; }}
QPushButton:disabled {{ color: {p.muted}; border-color: {p.grid}; }}
QPushButton[role="primary"]:enabled {{
    background: {accent}; border-color: {accent}; color: {p.background}; font-weight: 600;
}}
QPushButton:focus, QPushButton[role="primary"]:focus {{ border: 2px solid {p.text}; padding: 4px 13px; }}
QPushButton[role="link"], QPushButton[role="link"]:checked {{
    border: none; padding: 0 4px; color: {accent}; background: transparent;
}}
QPushButton[role="link"]:focus {{ background: {selection}; color: {p.text}; }}
QPushButton[role="section"], QPushButton[role="section"]:checked, QPushButton[role="section"]:focus {{
    text-align: left; font-weight: 600; padding: 5px 18px; background: {p.band};
    border: none; border-top: 1px solid {p.grid}; border-radius: 0;
}}
QPushButton[role="section"]:hover, QPushButton[role="section"]:focus {{ background: {selection}; }}
QFrame[role="rating"] {{ border-radius: 6px; }}
QPushButton[role="rating"] {{ border-color: transparent; border-radius: 12px; }}
QPushButton[role="rating"]:checked, QPushButton[role="rating"]:focus {{ border-color: {p.text}; }}
*[role="rating"][tone="sound"] {{ background: {sound}; }}
*[role="rating"][tone="caution"] {{ background: {caution}; }}
*[role="rating"][tone="unsound"] {{ background: {unsound}; }}
QComboBox {{ combobox-popup: 0; }}
QComboBox QListView {{ border: 1px solid {edge}; }}
QComboBox QListView::item {{ padding: 3px 4px; }}
QComboBox QListView::item:selected {{ background: {selection}; color: {p.text}; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QDialogButtonBox QPushButton {{ min-width: 48px; }}
QPushButton::menu-indicator {{ subcontrol-position: right center; right: 3px; }}
QListWidget[role="navigation"] {{
    background: {p.band}; border: none; border-right: 1px solid {p.grid}; padding: 4px 6px; outline: none;
}}
QListWidget[role="navigation"]::item {{
    padding: 2px 8px; border: 1px solid transparent; border-radius: 5px;
}}
QListWidget[role="navigation"]::item:disabled {{ color: {p.secondary_text}; }}
QListWidget[role="navigation"]::item:selected {{ background: {selection}; color: {p.text}; }}
QListWidget[role="navigation"]::item:selected:focus {{ border-color: {accent}; }}
QTabWidget::pane {{ border: none; border-top: 1px solid {p.grid}; }}
QTabBar::tab {{
    padding: 7px 11px; color: {p.secondary_text}; background: transparent;
    border-bottom: 2px solid transparent;
}}
QTabBar::tab:selected {{ color: {p.text}; border-bottom-color: {accent}; }}
QTabBar::tab:selected:focus {{ background: {selection}; }}
QLineEdit {{ border: 1px solid {edge}; border-radius: 3px; padding: 2px; }}
QLineEdit:focus {{ border-color: {accent}; }}
QAbstractSpinBox QLineEdit, QComboBox QLineEdit {{ border: none; padding: 0; background: {field}; }}
QComboBox:editable, QAbstractSpinBox {{ background: {field}; }}
QCheckBox::indicator, QAbstractItemView::indicator {{
    border: 1px solid {p.muted}; border-radius: 2px; background: {p.background}; width: 12px; height: 12px;
}}
QCheckBox::indicator:checked, QAbstractItemView::indicator:checked {{
    background: #2a6fd0; border-color: #2a6fd0; image: url("{check_mark}");
}}
QCheckBox::indicator:disabled {{ background: {p.grid}; border-color: {p.grid}; }}
QCheckBox:focus {{ background: {selection}; }}
QListView, QTreeView, QTableView {{ border: 1px solid {p.grid}; gridline-color: {p.grid}; }}
QTableView:focus {{ border-color: {accent}; }}
QTableView[role="pinned"] {{ border: none; border-right: 1px solid {edge}; }}
QTableView::item {{ padding: 0 3px; }}
QTableView::item:selected {{ background: {selection}; color: {p.text}; }}
QAbstractScrollArea::corner {{ border: none; }}
QScrollBar {{ background: transparent; }}
QScrollBar:vertical {{ width: 12px; }}
QScrollBar:horizontal {{ height: 12px; }}
QScrollBar::handle {{ background: {edge}; border-radius: 3px; margin: 3px; }}
QScrollBar::handle:hover {{ background: {p.muted}; }}
QScrollBar::handle:vertical {{ min-height: 28px; }}
QScrollBar::handle:horizontal {{ min-width: 28px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QHeaderView::section {{
    background: {p.background}; border: none; border-bottom: 1px solid {edge}; padding: 4px 6px;
}}
QProgressBar {{ border: none; border-radius: 3px; background: {p.grid}; max-height: 6px; }}
QProgressBar::chunk {{ border-radius: 3px; background: {accent}; }}
QStatusBar {{ border-top: 1px solid {p.grid}; }}
QStatusBar::item {{ border: none; }}
QStatusBar QPushButton, QStatusBar QPushButton:focus {{ padding: 1px 10px; }}
"""


def open_settings() -> QSettings:
    return QSettings(
        str(platformdirs.user_config_path("recs-desktop", appauthor=False) / "window.ini"),
        QSettings.Format.IniFormat,
    )


def get_figure_palette() -> Palette:
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


class PaletteWatcher(QObject):
    """Calls `redraw` once after `widget`'s palette has changed, when control is back in the event loop.

    Qt delivers the change while it iterates over raw pointers to every widget. A redraw deletes plots,
    which own widgets, so redrawing inside the event would leave Qt with dangling pointers.
    """

    def __init__(self, widget: QWidget, redraw: Callable[[], object]) -> None:
        super().__init__(widget)
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(redraw)
        widget.installEventFilter(self)

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.PaletteChange:
            self._timer.start()
        return False


class Theme(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.name = str(open_settings().value("theme", THEME_NAMES[0]))
        QApplication.styleHints().colorSchemeChanged.connect(self.apply)

    def select_theme(self, name: str) -> None:
        self.name = name
        open_settings().setValue("theme", name)
        self.apply()

    def apply(self) -> None:
        system_is_dark = QApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        is_dark = self.name == "Dark" or (self.name == "System" and system_is_dark)
        colors = DARK if is_dark else LIGHT
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        selection = "#2c4468" if is_dark else "#d8e6fa"
        size = application.font().pointSizeF()
        style_sheet = _STYLE_SHEET.format(
            p=colors,
            accent=colors.series[0],
            selection=selection,
            edge="#5c6675" if is_dark else "#b4bcc8",
            notice="#24334a" if is_dark else "#e9f1fc",
            caution="#4a3517" if is_dark else "#fdf0d9",
            field="#2f3540" if is_dark else colors.background,
            sound="#1f3d31" if is_dark else "#e3f4ea",
            unsound="#572629" if is_dark else "#fbe0de",
            total=size * 1.55,
            check_mark=(get_resource_path("resources") / "tick.svg").as_posix(),
            title=size * 1.3,
            display=size * 2.4,
        )
        if application.styleSheet() != style_sheet:
            if not application.styleSheet():
                application.setStyle("Fusion")
            application.setPalette(_build_qt_palette(colors, selection))
            application.setStyleSheet(style_sheet)


def _build_qt_palette(colors: Palette, selection: str) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colors.band), QColor(colors.background))
    text_roles = (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText)
    for roles, color in (
        ((role.Base, role.ToolTipBase), colors.background),
        ((role.AlternateBase,), colors.band),
        (text_roles, colors.text),
        ((role.PlaceholderText,), colors.secondary_text),
        ((role.Highlight,), selection),
        ((role.Link, role.LinkVisited, role.Accent), colors.series[0]),
    ):
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    for color_role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(colors.muted))
    return palette
