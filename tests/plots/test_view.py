import numpy as np
import pyqtgraph as pg
import pytest
import shiboken6
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QTextDocumentFragment, QWheelEvent
from PySide6.QtWidgets import QApplication, QToolTip

from recs_desktop.plots.chart import DataPoint
from recs_desktop.plots.palette import DARK, LIGHT
from recs_desktop.plots.view import FigureView
from recs_desktop.tables.table import ScatterPlotSpec
from tests.plots.figures import (
    build_bar_table,
    build_bill_table,
    build_interval_table,
    build_matrix_table,
    build_stacked_table,
    build_xy_table,
    iter_edge_case_tables,
)


@pytest.fixture
def view(qtbot):
    view = FigureView()
    qtbot.addWidget(view)
    view.resize(1000, 520)
    view.show()
    qtbot.waitExposed(view)
    yield view
    QToolTip.hideText()


def locate_point(view, data_point):
    canvas = view.canvas
    return canvas.chart.compute_outline(canvas.plots[0], data_point).center().toPoint()


def get_view_ranges(view, panel=0):
    return view.canvas.plots[panel].vb.viewRange()


def send_wheel_event(view, modifier=Qt.KeyboardModifier.NoModifier, angle_delta=120):
    position = QPointF(600, 200)
    buttons = Qt.MouseButton.NoButton
    phase = Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(
        position,
        view.mapToGlobal(position),
        QPoint(),
        QPoint(0, angle_delta),
        buttons,
        modifier,
        phase,
        False,
    )
    QApplication.sendEvent(view.canvas.viewport(), event)


def test_hovering_gives_exact_values_and_markup_stays_text(qtbot, view):
    view.show_table(build_interval_table([5, 12.345678], labels=["a", "<b>x</b>"]), LIGHT)
    qtbot.mouseMove(view.canvas.viewport(), locate_point(view, DataPoint(1, "estimate")))
    tooltip_text = QTextDocumentFragment.fromHtml(QToolTip.text()).toPlainText()
    assert "<b>x</b> · Model II" in tooltip_text
    assert "12.345678 billion kWh" in tooltip_text


@pytest.mark.parametrize(
    ("table", "data_point"),
    [
        (build_interval_table([5, 9], series=("Official", "Model II")), DataPoint(3, "estimate")),
        (build_bar_table([5, 3, 1]), DataPoint(1, "estimate")),
        (build_stacked_table([[1, 2], [3, 4]]), DataPoint(1, "estimate")),
        (build_matrix_table(np.eye(4)), DataPoint(1, "x3")),
        (build_xy_table(ScatterPlotSpec, [3, 1, 2], [1, np.nan, 5]), DataPoint(2, "y")),
    ],
)
def test_a_click_activates_the_point_under_the_cursor(qtbot, view, table, data_point):
    view.show_table(table, DARK)
    with qtbot.waitSignal(view.cell_activated) as signal:
        qtbot.mouseClick(
            view.canvas.viewport(), Qt.MouseButton.LeftButton, pos=locate_point(view, data_point)
        )
    assert signal.args == list(data_point)


@pytest.mark.parametrize(
    "table", [build_interval_table(np.arange(25), list("ABCDEFG")), build_matrix_table(np.eye(25) - 0.1)]
)
def test_the_papers_25_end_uses_need_no_scrolling(view, table):
    view.show_table(table, LIGHT)
    view.grab()
    assert not any(bar.maximum() for bar in view.canvas.scroll_bars)


def test_wheel_and_keyboard_reach_rows_out_of_view(qtbot, view):
    view.show_table(build_interval_table(np.arange(500)), LIGHT)
    qtbot.waitUntil(view.canvas.scroll_bars[1].isVisible)
    send_wheel_event(view, angle_delta=-120)
    assert get_view_ranges(view)[1][0] > 0
    for _ in range(61):
        qtbot.keyClick(view.canvas, Qt.Key.Key_Down)
    assert view.canvas.compute_current_outline() is not None
    with qtbot.waitSignal(view.cell_activated) as signal:
        qtbot.keyClick(view.canvas, Qt.Key.Key_Return)
    assert signal.args == [60, "estimate"]
    qtbot.keyClick(view.canvas, Qt.Key.Key_End)
    assert get_view_ranges(view)[1][1] == 500


def test_zooming_by_key_or_wheel_is_undone(qtbot, view):
    view.show_table(build_interval_table(np.arange(5)), LIGHT)
    full_range = get_view_ranges(view)[0]
    for zoom in (
        lambda: qtbot.keyClick(view.canvas, Qt.Key.Key_Plus),
        lambda: send_wheel_event(view, Qt.KeyboardModifier.ControlModifier),
    ):
        zoom()
        assert np.ptp(get_view_ranges(view)[0]) < np.ptp(full_range)
        qtbot.keyClick(view.canvas, Qt.Key.Key_0)
        assert get_view_ranges(view)[0] == full_range


@pytest.mark.parametrize(
    ("small", "title"), [(150, "Total (billion kWh)"), (9, "Total (billion kWh), enlarged")]
)
def test_a_second_panel_shares_the_scale_or_is_labeled_as_enlarged(view, small, title):
    view.show_table(build_interval_table([200] * 13 + [small] * 11 + [0], list("ABCD")), LIGHT)
    assert (get_view_ranges(view, 0)[0] == get_view_ranges(view, 1)[0]) == ("enlarged" not in title)
    assert view.canvas.plots[1].getAxis("bottom").labelText == title


def test_a_click_finds_its_value_after_zooming(qtbot, view):
    view.show_table(build_xy_table(ScatterPlotSpec, [0, 4, 6, 10], [0, 4, 6, 10]), LIGHT)
    before = locate_point(view, DataPoint(2, "y"))
    qtbot.keyClick(view.canvas, Qt.Key.Key_Plus)
    after = locate_point(view, DataPoint(2, "y"))
    assert after.x() > before.x() + 20
    with qtbot.waitSignal(view.cell_activated) as signal:
        qtbot.mouseClick(view.canvas.viewport(), Qt.MouseButton.LeftButton, pos=after)
    assert signal.args == [2, "y"]


def test_months_stack_from_the_largest_end_use_and_leave_the_total_out(view):
    view.show_table(build_stacked_table([[1, 2], [10, 20], [-3, 4]]), LIGHT)
    chart = view.canvas.chart
    np.testing.assert_array_equal(chart.bottoms, [10, 20, 0, 0, 0, 22, np.nan, np.nan])
    np.testing.assert_array_equal(chart.tops, [11, 22, 10, 20, -3, 26, np.nan, np.nan])
    assert [label.text for _, label in chart.legend.items] == ["Use 2", "Use 0", "Use 1"]


def test_a_bill_is_read_with_its_dates_and_interval(qtbot, view):
    view.show_table(build_bill_table([10, 20]), LIGHT)
    assert isinstance(view.canvas.plots[0].getAxis("bottom"), pg.DateAxisItem)
    qtbot.mouseMove(view.canvas.viewport(), locate_point(view, DataPoint(3, "daily")))
    tooltip_text = QTextDocumentFragment.fromHtml(QToolTip.text()).toPlainText()
    assert "2020-02-01" in tooltip_text
    assert "95% interval: 20 to 26 kWh" in tooltip_text


def test_one_view_shows_edge_case_tables_in_turn(qtbot, view):
    for table in iter_edge_case_tables():
        view.show_table(table, DARK)
        qtbot.keyClick(view.canvas, Qt.Key.Key_Right)
        qtbot.mouseClick(view.canvas.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(500, 100))
        assert view.grab().toImage().pixelColor(1, 1).name() == DARK.background


def test_a_figure_that_is_replaced_before_it_is_painted_is_deleted_immediately(qtbot, view):
    for table in (
        build_xy_table(ScatterPlotSpec, [1, 2], [3, 4]),
        build_matrix_table(np.eye(3)),
        build_bar_table([1, 2]),
    ) * 3:
        view.show_table(table, LIGHT)
        replaced = view.canvas.chart.plots[0]
        view.show_table(build_interval_table([1]), LIGHT)
        assert not shiboken6.isValid(replaced)
        qtbot.wait(5)
        qtbot.mouseMove(view.canvas.viewport(), QPoint(400 + len(table.data), 50))
