"""From dropped files through the Review tab to the summary."""

import re

import numpy as np
import pandas as pd
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication, QLabel

from recs_desktop.project.file.archive import open_project, save_project
from recs_desktop.ui.billing.tab import BillsTab
from recs_desktop.ui.data.end_uses.questions_tab import QuestionsTab
from recs_desktop.ui.data.review_tab import ReviewTab
from tests.preprocessing.utility_files import simulate_tables, write_tables

TABLES = simulate_tables()


@pytest.fixture
def paths(tmp_path):
    """The files of homes, bills, weather and sales."""
    return write_tables(tmp_path, TABLES.homes, TABLES.bills, TABLES.weather, TABLES.sales)


def get_review(user):
    review = user.window.findChild(ReviewTab)
    assert review.isVisible()
    return review


def find_row(user, title):
    return next(row for row in get_review(user).rows.values() if row.decision.title == title)


def click_and_wait(user, button):
    user.click(button)
    user.wait_until_idle()


def get_state(user):
    data = user.window.get_page("Data").session.data
    return data.path, data.layout, [dataset.fingerprint for dataset in data.datasets]


def test_doubtful_decisions_come_first_and_stay_in_place_once_settled(user, paths):
    user.drop_files(*paths[:3])
    rows = list(get_review(user).rows.values())
    flags = [row.decision.is_doubtful for row in rows]
    assert any(flags) and flags == sorted(flags, reverse=True)
    assert all(row.evidence_label.text() for row in rows)
    assert [row.y() for row in rows] == sorted({row.y() for row in rows})

    strata = find_row(user, "Strata")
    assert strata.status_label.text() == "?"
    user.select_option(strata.options, "")
    assert not user.workspace.data.layout.strata
    assert list(get_review(user).rows.values()) == rows
    assert strata.status_label.text() == "✓"


def test_each_decision_is_changed_in_place_undone_and_redone(user, paths):
    user.drop_files(*paths)
    page = user.window.get_page("Data")
    edits = [
        ("Weight", ""),
        ("Natural gas", "ownership"),
        ("Natural gas", ""),
        ("Unit system", "us"),
        ("The rows are", "dwellings"),
        ("People in the home", ""),
        (paths[3].name, "unused"),
        (paths[1].name, "unused"),
    ]
    before = get_state(user)
    for title, value in edits:
        user.select_option(find_row(user, title).options, value)
        after = get_state(user)
        assert after[1] != before[1], title
        click_and_wait(user, page.undo_button)
        assert get_state(user) == before, title
        click_and_wait(user, page.redo_button)
        assert get_state(user) == after, title
        click_and_wait(user, page.undo_button)
        assert find_row(user, title).options.value != value


def test_a_fuel_and_a_file_that_were_left_out_can_be_included_again(user, paths):
    user.drop_files(*paths)
    before = get_state(user)
    for title, values in (("Natural gas", ("", "engineering")), (paths[3].name, ("unused", "sales"))):
        for value in values:
            user.select_option(find_row(user, title).options, value)
    assert get_state(user) == before


def test_files_dropped_one_at_a_time_give_the_same_setup_as_together(user, paths):
    user.drop_files(*paths)
    together = get_state(user)
    user.window.document.mark_clean()
    user.trigger_action(user.window.menus.file_menu, "New project")
    homes, bills, weather, sales = paths
    user.drop_files(bills)
    assert bills.name in user.window.get_page("Data").placeholder.text()
    for path in (homes, sales, weather):
        user.drop_files(path)
    assert get_state(user)[2] == together[2]


def test_later_bills_are_added_if_they_are_of_another_fuel_and_otherwise_replace(user, tmp_path):
    electricity, gas = (bills for _, bills in TABLES.bills.groupby("fuel"))
    revised = TABLES.bills.assign(amount=TABLES.bills["amount"] * 1.1)
    homes, *paths = write_tables(tmp_path, TABLES.homes, electricity, gas, revised)
    expected = np.array([TABLES.compute_annual_totals(fuel) for fuel in ("electricity", "natural gas")])
    user.drop_files(homes, paths[0])
    for path, factor in ((paths[1], 1), (paths[2], 1.1)):
        user.drop_files(path)
        bills = [dataset.annual_bills for dataset in user.workspace.data.datasets]
        np.testing.assert_allclose(bills, factor * expected)
    assert find_row(user, paths[0].name).options.value == "unused"


def test_another_file_is_made_the_homes_and_that_is_undone(user, tmp_path):
    paths = write_tables(tmp_path, TABLES.homes, TABLES.homes[:30], TABLES.bills)
    user.drop_files(tmp_path)
    assert user.workspace.data.path == paths[0]
    user.select_option(find_row(user, paths[1].name).options, "homes")
    assert len(user.workspace.dataset.annual_bills) == 30
    click_and_wait(user, user.window.get_page("Data").undo_button)
    assert user.workspace.data.path == paths[0]


def test_fuel_codes_in_one_unit_are_assigned_on_the_review(user, tmp_path):
    bills = TABLES.bills.replace({"electricity": "T1", "natural gas": "T7", "m3": "kWh"})
    bills["amount"] *= np.where(bills["fuel"] == "T7", 10, 1)
    user.drop_files(*write_tables(tmp_path, TABLES.homes, bills))
    assert not get_review(user).accept_button.isEnabled()
    for label, name in (("T1", "Electricity"), ("T7", "Natural gas")):
        user.select_option(find_row(user, f"Bills of “{label}”").options, name)
    gas = user.workspace.data.datasets[1]
    assert (gas.fuel.name, gas.fuel.unit) == ("Natural gas", "kWh")
    np.testing.assert_allclose(gas.annual_bills, 10 * TABLES.compute_annual_totals("natural gas"))


def test_the_year_of_annual_bills_is_asked_for_where_the_sales_span_several(user, tmp_path):
    homes = TABLES.homes.assign(kwh=TABLES.compute_annual_totals("electricity"))
    sales = pd.concat([TABLES.sales.assign(year=2020), TABLES.sales])
    user.drop_files(*write_tables(tmp_path, homes, TABLES.weather, sales))
    assert not get_review(user).accept_button.isEnabled()
    user.select_option(find_row(user, "Study year").options, "2021")
    assert user.workspace.dataset.sales.year == 2021
    tab = user.window.get_page("Data").show_tab(BillsTab)
    assert tab.weather.isVisible() and tab.sales.year.text() == "2021"
    click_and_wait(user, tab.sales.remove_button)
    assert user.workspace.dataset.sales is None


def test_the_shipped_sales_of_a_public_file_are_turned_off_and_on(user, shared):
    user.import_file(shared / "data" / "recs2015_mountain.csv.gz")
    assert user.workspace.dataset.sales.is_shipped
    user.select_option(find_row(user, "Monthly sales").options, "none")
    assert user.workspace.dataset.sales is None
    user.qtbot.keyClick(user.window.get_page("Data").show_tab(BillsTab).sales.shipped_box, Qt.Key.Key_Space)
    user.wait_until_idle()
    assert user.workspace.dataset.sales.is_shipped


def test_the_wheel_changes_no_decision_and_the_link_opens_its_settings(user, paths):
    user.drop_files(*paths[:2])
    row = find_row(user, "Year built")
    buttons = Qt.MouseButton.NoButton
    modifiers = Qt.KeyboardModifier.NoModifier
    phase = Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(QPointF(), QPointF(), QPoint(), QPoint(0, -120), buttons, modifiers, phase, False)
    QApplication.sendEvent(row.options, event)
    assert row.options.value == "year built"
    click_and_wait(user, row.settings_button)
    assert user.window.findChild(QuestionsTab).column.value == "year built"


def test_a_reopened_project_is_reviewed_without_its_files(user, paths, tmp_path):
    user.drop_files(*paths)
    labels = {key: row.decision.label for key, row in get_review(user).rows.items()}
    save_project(user.workspace.project, tmp_path / "study.recs")
    for path in paths:
        path.unlink()
    user.workspace.restore_project(open_project(tmp_path / "study.recs"))
    user.wait_until_idle()
    assert {key: row.decision.label for key, row in get_review(user).rows.items()} == labels
    user.select_option(find_row(user, "Weight").options, "")
    assert user.workspace.dataset.design.weights.sum() == len(TABLES.homes)


@pytest.mark.parametrize(
    "changes",
    [
        {"amount": TABLES.bills["amount"].mask(TABLES.bills.index % 20 == 1, 9999)},
        {"amount": TABLES.bills["amount"].mask(TABLES.bills["id"] == 3, TABLES.bills["amount"] * 1000)},
    ],
)
def test_no_error_speaks_of_a_specification_or_an_option(user, tmp_path, changes):
    user.drop_files(*write_tables(tmp_path, TABLES.homes, TABLES.bills.assign(**changes)))
    assert user.window.get_page("Data").banner.isVisible()
    text = " ".join(label.text() for label in user.window.findChildren(QLabel) if label.isVisible())
    assert not re.search(r"TOML|--[a-z]|\[layout|specification|\w = ", text)
