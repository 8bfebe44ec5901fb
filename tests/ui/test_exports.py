import pandas as pd
import pytest
from PySide6.QtCore import Qt

from recs_desktop.ui.exports import ReportDialog
from tests.studies import simulate_small_frame


@pytest.fixture
def fitted(user, tmp_path):
    """A window with a fitted survey in which only one home has the first end use."""
    frame = simulate_small_frame(120).filter(regex="^(?!official)").assign(x1=[900.0, *[0.0] * 119])
    frame.to_csv(tmp_path / "homes.csv", index=False)
    user.import_file(tmp_path / "homes.csv")
    user.fit_models("II")
    return user


def test_the_report_takes_its_title_author_and_sections_from_the_dialog(fitted, qtbot, tmp_path):
    fitted.set_dialog_path(tmp_path / "report.html")
    fitted.trigger_action(fitted.window.menus.export_menu, "Report")
    dialog = fitted.window.findChild(ReportDialog)
    qtbot.keyClicks(dialog.title_edit, "Load study")
    qtbot.keyClicks(dialog.author_edit, "Rates office")
    for section in ("data", "method"):
        qtbot.keyClick(dialog.section_boxes[section], Qt.Key.Key_Space)
    fitted.click(next(button for button in dialog.buttons.buttons() if button.isDefault()))
    fitted.wait_until_idle()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("Load study", "Rates office", "Appendix B"))
    assert "Diagnostics" not in page
    assert fitted.workspace.specification.reporting.title == "Load study"


def test_small_groups_are_exported_only_when_disclosure_is_enabled(fitted, tmp_path):
    def export_and_count_suppressed():
        fitted.trigger_action(fitted.window.menus.export_menu, "Tables and figures")
        return pd.read_csv(tmp_path / "out" / "national.csv").query("method == 'II'")["estimate"].isna().sum()

    fitted.set_dialog_path(tmp_path / "out")
    assert export_and_count_suppressed() == 2
    fitted.trigger_action(fitted.window.menus.export_menu, "Disclose small groups")
    assert export_and_count_suppressed() == 0
