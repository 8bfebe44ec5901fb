"""Tests of every page's size, number of controls and accessible names."""

import subprocess
import sys

import pytest
from PySide6.QtCore import QSize, Qt, QUrl
from PySide6.QtGui import QFileOpenEvent, QScreen
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QScrollArea,
    QTabBar,
    QWidget,
)

from recs_desktop.reporting.registry import TABLE_REGISTRY
from recs_desktop.reporting.results.table_spec import Section
from recs_desktop.ui.app import _FileOpenFilter
from recs_desktop.ui.data.page import TABS
from recs_desktop.ui.fit.stan_dialog import StanDialog
from recs_desktop.ui.help import HelpWindow
from recs_desktop.ui.projects.rates_dialog import RatesDialog
from recs_desktop.ui.results.page import group_by_tab
from recs_desktop.ui.widgets import NavigationList
from recs_desktop.ui.window import MainWindow
from tests.processes import TIMEOUT_SECONDS

CONTROLS = (QAbstractItemView, QAbstractSpinBox, QComboBox, QLineEdit, QPlainTextEdit, QAbstractButton)


def find_visible(user, widget_type):
    return [widget for widget in user.window.findChildren(widget_type) if widget.isVisible()]


def find_page_area(user):
    return next(area for area in find_visible(user, QScrollArea) if area.widget() is user.window.stack)


def visit_pages_and_data_tabs(user):
    for name in user.window.page_names:
        user.window.show_page(name)
        yield name
    page = user.open_page("Data")
    for tab_types in TABS.values():
        for name, widget_type in tab_types.items():
            if widget_type.is_applicable(page.session):
                page.show_tab(widget_type)
                yield name


def test_every_page_has_few_tabs_fits_the_window_and_names_its_controls(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    for name in visit_pages_and_data_tabs(user):
        user.wait_until_idle()
        user.qtbot.wait(1)
        tabs = [
            bar.isTabVisible(index) for bar in find_visible(user, QTabBar) for index in range(bar.count())
        ]
        assert sum(tabs) <= 6, name
        entries = [
            navigation.item(index)
            for navigation in find_visible(user, NavigationList)
            for index in range(navigation.count())
        ]
        assert sum(bool(entry.flags()) and not entry.isHidden() for entry in entries) <= 12, name
        assert not find_page_area(user).horizontalScrollBar().maximum(), name
        assert not find_page_area(user).verticalScrollBar().maximum(), name
        for widget in find_visible(user, QWidget):
            is_nested = isinstance(widget, QHeaderView) or isinstance(widget.parent(), CONTROLS)
            if isinstance(widget, CONTROLS) and not is_nested and widget.focusPolicy():
                text = isinstance(widget, QAbstractButton) and widget.text()
                assert widget.accessibleName() or text, (name, widget)


@pytest.mark.parametrize("section", [section for section in Section if section is not Section.RECORD])
def test_a_run_with_every_result_would_need_no_overflow_tab_and_no_long_list(section):
    tabs = group_by_tab([result for result in TABLE_REGISTRY.values() if result.section is section])
    assert "More" not in tabs
    assert all(len(results) <= 12 for results in tabs.values())


def test_checks_open_on_the_checklist_and_others_are_reached_by_tab_and_combo_box(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("II")
    page = user.open_page("Model checks")
    assert page.view.spec.key == "checklist"
    assert not page.result_combo.isVisible()
    tab = [page.tabs.tabText(index) for index in range(page.tabs.count())].index("Convergence")
    user.qtbot.mouseClick(page.tabs, Qt.MouseButton.LeftButton, pos=page.tabs.tabRect(tab).center())
    user.select_option(page.result_combo, "geweke")
    assert "Geweke" in page.view.panel.table.title


def test_seasons_and_their_model_are_available_only_with_bills(user, survey_file):
    user.import_file(survey_file)
    assert not any(box.isEnabled() for name, box in user.fit_models("II").model_boxes.items() if name == "V")
    assert user.window.navigation.findItems("Seasons", Qt.MatchFlag.MatchExactly)[0].isHidden()


@pytest.mark.parametrize("screen", [QSize(1024, 600), QSize(853, 450)])
def test_no_window_opens_larger_than_a_small_screen(user, survey_file, monkeypatch, screen):
    monkeypatch.setattr(QScreen, "availableSize", lambda _: screen)
    user.import_file(survey_file)
    user.fit_models("II")
    second_window = MainWindow()
    dialogs = [widget_type(user.window, user.workspace) for widget_type in (StanDialog, RatesDialog)]
    for window in (second_window, HelpWindow(user.window), *dialogs):
        assert window.size().expandedTo(window.minimumSizeHint()).boundedTo(screen) == window.size(), window
    second_window.deleteLater()
    user.window.resize(screen)
    for name in user.window.page_names:
        user.window.show_page(name)
        user.wait_until_idle()
        user.qtbot.wait(10)
        assert user.window.size() == screen, name
        assert user.window.stack.currentWidget().width() >= user.window.stack.minimumSizeHint().width()


def test_the_manual_shows_one_part_at_a_time_and_a_link_crosses_parts(user):
    user.trigger_action(
        next(menu for menu in user.window.findChildren(QMenu) if menu.title() == "&Help"), "Manual"
    )
    manual = user.window.findChild(HelpWindow)
    manual.browser.anchorClicked.emit(QUrl("method.md#totals"))
    assert manual.part_tabs.tabText(manual.part_tabs.currentIndex()) == "Methods"
    for part in range(manual.part_tabs.count()):
        manual.part_tabs.setCurrentIndex(part)
        visible_rows = [
            index for index in range(manual.page_list.count()) if not manual.page_list.isRowHidden(index)
        ]
        assert manual.page_list.currentRow() in visible_rows
        assert len(visible_rows) <= 12
        assert manual.browser.toPlainText().startswith(manual.page_list.currentItem().text())


def test_a_file_open_event_opens_the_file(user, survey_file):
    (receiver := QWidget(user.window)).installEventFilter(_FileOpenFilter(user.window))
    QApplication.sendEvent(receiver, QFileOpenEvent(QUrl.fromLocalFile(str(survey_file))))
    user.wait_until_idle()
    assert user.workspace.data.source.name == survey_file.name


def test_the_window_opens_without_the_slow_libraries():
    script = (
        "import sys; from recs_desktop.ui.app import get_application, MainWindow;"
        "get_application(); MainWindow();"
        "print(*{'pyqtgraph', 'arviz_stats', 'scipy.stats', 'xarray'} & sys.modules.keys())"
    )
    assert not subprocess.check_output([sys.executable, "-c", script], timeout=TIMEOUT_SECONDS).split()
