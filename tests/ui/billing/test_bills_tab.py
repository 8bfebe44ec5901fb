import pandas as pd
import pytest
from PySide6.QtCore import Qt

from recs_desktop.core.calendar import format_date
from recs_desktop.ui.billing.tab import BILLS_FILE_VIEW, COVERAGE_VIEW, BillsTab
from recs_desktop.ui.data.checks_tab import ChecksTab
from tests.billing.helpers import build_daily_weather, build_homes, build_monthly_bills

BILLS = build_monthly_bills().drop(index=3)


@pytest.fixture
def tab(user, tmp_path):
    build_homes(state="MN").to_csv(tmp_path / "homes.csv", index=False)
    user.import_file(tmp_path / "homes.csv")
    user.close_message_boxes()
    return user.open_page("Data").show_tab(BillsTab)


def choose_file(user, form, frame, path):
    frame.to_csv(path, index=False)
    user.set_dialog_path(path)
    user.click(form.choose_button)
    user.wait_until_idle()


def select_column(user, combo_box, name):
    combo_box.setCurrentIndex(combo_box.findText(name))
    combo_box.activated.emit(combo_box.currentIndex())
    user.wait_until_idle()


def test_choosing_bills_and_weather_shows_their_tables(user, tab, tmp_path):
    choose_file(user, tab.bills, BILLS, tmp_path / "bills.csv")
    assert user.workspace.dataset.weather.stations == ("MN",)
    counts = tab.panel.table.data.set_index("found")["count"]
    assert (counts["Bills"], counts["Homes billed for part of the year"]) == (len(BILLS), 1)
    user.select_option(tab.views, COVERAGE_VIEW)
    least_covered = tab.panel.table.data.iloc[0]
    assert (least_covered["id"], least_covered["bills"], least_covered["covered"]) == (1, 11, 336 / 366)

    choose_file(user, tab.weather, build_daily_weather(), tmp_path / "weather.csv")
    assert user.workspace.dataset.weather.stations == ("A",)
    user.click(tab.weather.remove_button)
    user.wait_until_idle()
    assert user.workspace.dataset.weather.stations == ("MN",)


def test_ambiguous_dates_prompt_for_their_order(user, tab, tmp_path):
    annual = BILLS.groupby("DOEID", as_index=False).amount.sum().assign(start="01/02/2020", end="01/02/2021")
    choose_file(user, tab.bills, annual, tmp_path / "bills.csv")
    page = user.window.get_page("Data")
    user.click(page.quick_fix_buttons["3 April"])
    user.wait_until_idle()
    assert not page.banner.isVisible()
    assert format_date(user.workspace.dataset.bills.start[0]) == "2020-02-01"


def test_an_error_in_the_bills_leads_to_their_tab_from_any_other(user, tab, tmp_path):
    choose_file(user, tab.bills, BILLS.assign(amount="many"), tmp_path / "bills.csv")
    page = user.open_page("Data")
    page.show_tab(ChecksTab)
    user.click(page.quick_fix_buttons["Show"])
    assert tab.isVisible()


def test_overlaps_and_codes_are_resolved_by_buttons(user, tab, tmp_path):
    second_rows = BILLS[BILLS.start.between("2020-06", "2020-09")].assign(amount=200.0)
    bills = pd.concat([BILLS.assign(amount=BILLS.amount.mask(BILLS.index % 30 == 1, 9999)), second_rows])
    choose_file(user, tab.bills, bills, tmp_path / "bills.csv")
    page = user.window.get_page("Data")
    for label in ("Missing", "Add them up"):
        user.click(page.quick_fix_buttons[label])
        user.wait_until_idle()
    assert not page.banner.isVisible()
    assert (tab.bills.settings.missing, tab.bills.settings.overlaps) == (("9999",), "add")
    energy = tab.panel.table.data.set_index("line").energy
    assert energy["billed"] == bills.amount[bills.amount != 9999].sum()


def test_columns_are_mapped_and_the_year_is_set(user, tab, tmp_path):
    two_years = pd.concat([BILLS, build_monthly_bills(year=2019).head(40)])
    choose_file(
        user, tab.bills, two_years.set_axis(["Kunde", "Von", "Bis", "Menge"], axis=1), tmp_path / "bills.csv"
    )
    assert [tab.bills.columns[field].value for field in ("id", "start", "end")] == ["Kunde", "Von", "Bis"]
    select_column(user, tab.bills.columns["id"], "Menge")
    assert "No Menge in bills.csv matches" in tab.session.load_result.error
    select_column(user, tab.bills.columns["id"], "Kunde")
    assert user.workspace.dataset.bills.year == 2020
    user.select_option(tab.views, BILLS_FILE_VIEW)
    assert tab.preview.model().roles["Von"] == "Start"
    user.qtbot.keyClicks(tab.bills.year, "2019")
    user.qtbot.keyClick(tab.bills.year, Qt.Key.Key_Return)
    user.wait_until_idle()
    assert user.workspace.dataset.bills.year == 2019


def test_the_start_page_opens_the_example_with_bills(user):
    user.click(user.window.start_page.bills_button)
    user.wait_until_idle()
    dataset = user.workspace.dataset
    assert dataset.raw_table.simulated
    assert all(name.startswith("Simulated") for name in dataset.weather.stations)
    tab = user.open_page("Data").show_tab(BillsTab)
    assert tab.panel.table.title.endswith("2023")
