"""Collection of all the text that the window shows."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QComboBox,
    QLabel,
    QLineEdit,
    QTabBar,
    QTableView,
    QTextEdit,
    QWidget,
)

from recs_desktop.reporting.registry import RESULT_SECTIONS, TABLE_REGISTRY, is_table_available
from recs_desktop.ui.tables.panel import TablePanel
from tests.visible_text import iter_table_texts

MAX_ROWS = 500


def iter_view_texts(view):
    model = view.model()
    if isinstance(view, QTableView) and model:
        for column in range(model.columnCount()):
            yield str(model.headerData(column, Qt.Orientation.Horizontal))
            yield from (
                str(model.index(row, column).data()) for row in range(min(model.rowCount(), MAX_ROWS))
            )


def iter_widget_texts(parent):
    """Yield the text of the visible widgets in `parent`."""
    for widget in filter(QWidget.isVisible, parent.findChildren(QWidget)):
        if isinstance(widget, QLabel | QAbstractButton):
            yield widget.text()
        elif isinstance(widget, QLineEdit):
            yield from (widget.text(), widget.placeholderText())
        elif isinstance(widget, QTextEdit):
            yield widget.toPlainText()
        elif isinstance(widget, QComboBox):
            yield widget.currentText()
        elif isinstance(widget, QTabBar):
            yield from map(widget.tabText, range(widget.count()))
        elif isinstance(widget, TablePanel) and widget.table:
            yield from iter_table_texts(widget.table)
        elif isinstance(widget, QAbstractItemView) and not isinstance(widget.parent().parent(), TablePanel):
            yield from iter_view_texts(widget)


def iter_tab_texts(user, page, outer_tab_bars=()):
    """Yield the text of `page` under each of its tabs, and under the tabs within those."""
    user.wait_until_idle()
    user.window.caption_translator.translate_captions()
    yield from iter_widget_texts(user.window)
    tab_bars = [bar for bar in page.findChildren(QTabBar) if bar.isVisible() and bar not in outer_tab_bars]
    for tab_bar in tab_bars[:1]:
        for index in filter(tab_bar.isTabVisible, range(tab_bar.count())):
            tab_bar.setCurrentIndex(index)
            yield from iter_tab_texts(user, page, (*outer_tab_bars, tab_bar))


def iter_window_texts(user):
    """Visit the setup pages and every main result of the first fuel, and yield their text."""
    for name in ("Data", "Priors", "Fit", "Runs"):
        user.window.show_page(name)
        yield from iter_tab_texts(user, user.window.get_page(name))
    for key, spec in TABLE_REGISTRY.items():
        if spec.section in RESULT_SECTIONS and is_table_available(spec, user.workspace.table_context):
            user.window.show_result(key)
            user.wait_until_idle()
            user.window.caption_translator.translate_captions()
            yield from iter_widget_texts(user.window)
