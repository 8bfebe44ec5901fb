"""Saves the manual's screenshots of the simulated examples, and of RECS 2015 from the directory RECS_SHARED.

QT_SCALE_FACTOR=1.5 python -m tests.screenshots
"""

import os
import tempfile
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from recs_desktop.models.priors import BETA_MEAN
from recs_desktop.plots.headless import find_document_font
from recs_desktop.specification import Reporting
from recs_desktop.study import load_billed_example
from recs_desktop.ui.app import get_application
from recs_desktop.ui.scripted.automation import drop_files, wait_until_idle
from recs_desktop.ui.window import MainWindow
from tests.southern_survey import simulate_southern_survey

IMAGE_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"


def main():
    app = get_application()
    font = find_document_font()
    font.setPointSizeF(9.5)
    app.setFont(font)
    window = MainWindow()
    workspace = window.workspace
    window.setWindowState(Qt.WindowState.WindowNoState)
    window.resize(1280, 720)
    window.show()

    def save_screenshot(name, key=""):
        wait_until_idle(window)
        if key:
            window.show_result(key)
            wait_until_idle(window)
        QTest.qWait(100)
        wait_until_idle(window)
        window.grab().save(str(IMAGE_DIRECTORY / f"{name}.png"), quality=0)

    with tempfile.TemporaryDirectory() as directory:
        drop_files(window, simulate_southern_survey().write_files(Path(directory)))
        save_screenshot("review")
    window.document.mark_clean()
    window.open_example()
    save_screenshot("data")
    workspace.set_reporting(Reporting((("REGIONC",),)))
    workspace.start_fit()
    wait_until_idle(window)
    window.get_page("Summary").view.panel.truth_box.setChecked(True)
    save_screenshot("summary")
    for name, key in {"totals": "end_uses", "checks": "checklist", "breakdown": "breakdown_chart"}.items():
        save_screenshot(name, key)
    window.show_page("Priors")
    window.get_page("Priors").implications.view_combo.setCurrentIndex(2)
    window.get_page("Priors").set_priors(workspace.priors.replace_value(BETA_MEAN, 0.6, "x4"))
    save_screenshot("priors")

    window.get_page("Priors").undo()
    workspace.set_data(load_billed_example())
    workspace.start_fit()
    save_screenshot("months", "monthly_chart")

    workspace.open_data(Path(os.environ["RECS_SHARED"], "data", "recs2015_public_v4.csv.gz"))
    wait_until_idle(window)
    workspace.start_fit()
    wait_until_idle(window)
    save_screenshot("recs-2015-summary", "summary")
    window.show_result("national_table", {"interval": "50"})
    save_screenshot("recs-2015-totals")
    workspace.tasks.shut_down()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.environ.update({f"XDG_{kind}_HOME": temporary_directory for kind in ("CONFIG", "DATA", "STATE")})
        main()
