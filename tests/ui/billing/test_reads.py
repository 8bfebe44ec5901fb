"""Smart-meter reads in the window."""

import pandas as pd
import pytest
from PySide6.QtCore import Qt

from recs_desktop.preprocessing.setup import meter_reads
from recs_desktop.ui.billing.tab import BillsTab
from tests.billing.simulated_reads import DAILY, HOMES, LOCAL, READS, ZONE, assert_same_days, write_home_files


@pytest.fixture
def homes_path(tmp_path):
    (tmp_path / "study").mkdir()
    HOMES.assign(state="CO").to_csv(path := tmp_path / "study" / "survey.csv", index=False)
    return path


def open_bills_tab(user):
    user.wait_until_idle()
    user.close_message_boxes()
    return user.open_page("Data").show_tab(BillsTab)


def get_loaded_survey(tab):
    assert not tab.session.load_result.error
    return tab.session.data


def test_a_directory_is_chosen(user, homes_path, tmp_path):
    user.import_file(homes_path)
    tab = open_bills_tab(user)
    user.set_dialog_path(write_home_files(tmp_path / "reads"))
    user.click(tab.bills.directory_button)
    user.wait_until_idle()
    assert_same_days(get_loaded_survey(tab))
    assert "reads in 3 files, as 285 days" in tab.bills.file_label.text()
    assert tab.bills.columns["amount"].value == "USAGE (kWh)"


@pytest.mark.parametrize("layout", ["subdirectory", "beside the homes", "two files", "by home", "by day"])
def test_dropped_reads_are_recognized(user, homes_path, layout):
    directory = homes_path.parent
    reads = READS.assign(time=LOCAL)
    if layout == "two files":
        for name, part in reads.groupby(LOCAL.dt.month > 10):
            part.to_csv(directory / f"{'late' if name else 'early'}.csv", index=False)
    elif layout.startswith("by"):
        DAILY.unstack("id" if layout == "by home" else "date").to_csv(directory / "export.csv")
    else:
        (target := directory / ("meters" if layout == "subdirectory" else "")).mkdir(exist_ok=True)
        for home_id, part in reads.groupby("id"):
            part.drop(columns="id").to_csv(target / f"{home_id}.csv", index=False)
    user.drop_files(directory)
    assert_same_days(get_loaded_survey(open_bills_tab(user)))


def test_annual_totals_serve_the_homes_without_reads(user, homes_path):
    homes = pd.concat([HOMES[["id"]], pd.DataFrame({"id": ["H-2001"], "annual_kwh": 9100})])
    homes.assign(state="CO", sqft=[1500, 1700, 1900, 1600]).to_csv(homes_path, index=False)
    READS.assign(time=LOCAL).to_csv(homes_path.with_name("reads.csv"), index=False)
    user.drop_files(homes_path.parent)
    (dataset,) = get_loaded_survey(open_bills_tab(user)).datasets
    assert (dataset.bills.bill_counts.tolist(), dataset.annual_bills[3]) == ([95, 95, 95, 1], 9100)


def test_a_large_file_is_imported_again_in_another_time_zone(user, qtbot, homes_path, monkeypatch):
    monkeypatch.setattr(meter_reads, "MIN_STREAMED_BYTES", 1000)
    READS.assign(time=READS.time.dt.tz_convert("UTC")).to_csv(homes_path.with_name("reads.csv"), index=False)
    user.drop_files(homes_path.parent)
    tab = open_bills_tab(user)
    user.click(tab.bills.more_button)
    qtbot.keyClicks(tab.bills.time_zone, ZONE)
    qtbot.keyClick(tab.bills.time_zone, Qt.Key.Key_Return)
    user.wait_until_idle()
    assert_same_days(get_loaded_survey(tab))
