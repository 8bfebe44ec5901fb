"""Tests of editing load shapes and balance points on the Priors page."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from recs_desktop.models.weather_response.priors import HEATING_BALANCE
from tests.models.seasonal.surveys import build_frames, load_frames


def list_tab_names(page):
    return [page.tabs.tabText(index) for index in range(page.tabs.count()) if page.tabs.isTabVisible(index)]


@pytest.fixture
def seasons(user):
    user.workspace.set_state(
        data := load_frames(*build_frames(30)), type(user.workspace.specification)(layout=data.layout)
    )
    page = user.open_page("Priors")
    position = page.tabs.tabRect(list(page.fields_by_tab).index("Seasons")).center()
    user.qtbot.mouseClick(page.tabs, Qt.MouseButton.LeftButton, pos=position)
    user.wait_until_idle()
    return page


def test_seasons_and_model_v_are_available_only_where_there_are_bills(user, seasons, survey_file):
    assert "Seasons" in list_tab_names(seasons) and len(list_tab_names(seasons)) <= 6
    assert seasons.implications.model_combo.value == "V"
    user.import_file(survey_file)
    page = user.open_page("Priors")
    assert "Seasons" not in list_tab_names(page) and page.implications.model_combo.findData("V") < 0
    assert not page.line_edits[HEATING_BALANCE].isVisible()


def test_a_shape_is_selected_from_a_list_and_can_be_undone(user, seasons):
    table = seasons.table
    cell = seasons.table.prior_model.index(4, 1)
    assert [table.prior_model.index(row, 1).data() for row in (0, 1, 4)] == ["Heating", "Cooling", "Steady"]
    user.qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualRect(cell).center())
    choices = table.indexWidget(cell).view()
    for key in (Qt.Key.Key_Down, Qt.Key.Key_Return):
        user.qtbot.keyClick(choices, key)
    assert user.workspace.priors.shapes == {"x5": "heating"} and cell.data() == "Heating"
    user.click(seasons.undo_button)
    assert not user.workspace.priors.shapes


def test_shapes_are_pasted_by_name_and_balance_points_typed(user, seasons):
    for text in ("End use\tLoad shape\nCooking\twater heating\nx6\tSummer", "Cooking\twinter"):
        QApplication.clipboard().setText(text)
        user.qtbot.keyClick(seasons.table, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)
    assert "“winter” is not a load shape" in user.close_message_boxes()[0]
    assert user.workspace.priors.shapes == {"x5": "water_heating", "x6": "summer"}
    box = seasons.line_edits[HEATING_BALANCE]
    box.selectAll()
    user.qtbot.keyClicks(box, "61,5")
    user.qtbot.keyClick(box, Qt.Key.Key_Return)
    assert user.workspace.priors.get_value(HEATING_BALANCE) == 61.5


def test_each_shape_is_shown_with_its_read_only_source(user, seasons):
    model = seasons.table.prior_model
    assert model.index(4, 2).data() == "Name"
    assert not model.flags(model.index(4, 2)) & Qt.ItemFlag.ItemIsEditable
    model.setData(model.index(4, 1), "Lighting")
    assert model.index(4, 2).data() == "Specified"
