import os
import shutil
import subprocess
import sys
from itertools import cycle, islice

import pytest
from PySide6.QtGui import QAction

from recs_desktop.plots.palette import DARK, LIGHT
from recs_desktop.plots.view import FigureView
from recs_desktop.ui.data.end_uses.fuel_tab import FuelTab
from recs_desktop.ui.theme import get_figure_palette
from tests.processes import TIMEOUT_SECONDS

SWITCH_COUNT = 20


def get_figure_palettes(window):
    charts = [view.canvas.chart for view in window.findChildren(FigureView)]
    return {chart.plot_style.palette for chart in charts if chart}


def test_the_theme_switches_twenty_times_after_a_fit_on_every_page(user, survey_file):
    user.import_file(survey_file)
    user.fit_models("I", "II")
    window = user.window
    actions = {action.text(): action for action in window.menuBar().findChildren(QAction)}
    themes = cycle([("Dark", DARK), ("Light", LIGHT)])
    assert len(window.page_names) <= SWITCH_COUNT
    for page_name, (theme, palette) in islice(zip(cycle(window.page_names), themes), SWITCH_COUNT):
        window.show_page(page_name)
        user.wait_until_idle()
        actions[theme].trigger()
        assert get_figure_palette() == palette
        user.wait_until(lambda palette=palette: get_figure_palettes(window) == {palette})
        assert not window.grab().isNull()


def test_editable_combo_boxes_follow_a_switch_back_to_the_light_theme(user, survey_file):
    user.import_file(survey_file)
    section = user.window.get_page("Data").show_tab(FuelTab)
    for theme in ("Dark", "Light"):
        user.window.theme.select_theme(theme)
        user.wait_until_idle()
        image = section.unit.grab().toImage()
        is_light = image.pixelColor(image.width() * 2 // 3, image.height() // 2).lightness() > 128
        assert is_light == (theme == "Light")


@pytest.mark.skipif(sys.platform != "linux", reason="xcb is a platform of Linux")
def test_the_theme_switches_on_the_xcb_platform():
    """Qt's platform is fixed at startup, so the test above is repeated in a process under Xvfb."""
    if not shutil.which("xvfb-run"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs xvfb-run")
    test_id = f"{__file__}::{test_the_theme_switches_twenty_times_after_a_fit_on_every_page.__name__}"
    result = subprocess.run(
        ["xvfb-run", "--auto-servernum", sys.executable, "-m", "pytest", "--numprocesses=0", test_id],
        env=os.environ | {"QT_QPA_PLATFORM": "xcb"},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert result.returncode == 0, result.stdout + result.stderr
