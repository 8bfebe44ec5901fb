"""Tests of saved figures, which compare the positions of rendered pixels with the printed axis labels."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import current_thread, main_thread
from xml.etree import ElementTree

import numpy as np
import pytest
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtSvg import QSvgRenderer
from scipy import ndimage

from recs_desktop.core.errors import UserError
from recs_desktop.plots import files
from recs_desktop.plots.factory import build_chart
from recs_desktop.plots.files import save_figure
from recs_desktop.plots.palette import LIGHT
from recs_desktop.tables.quality_rating import QualityRating, RatingReason
from recs_desktop.tables.table import LinePlotSpec, ScatterPlotSpec
from recs_desktop.ui.tasks import TaskManager
from tests.plots.figures import (
    build_bar_table,
    build_bill_table,
    build_interval_table,
    build_matrix_table,
    build_xy_table,
    iter_edge_case_tables,
)
from tests.processes import TIMEOUT_SECONDS

FORMATS = ("png", "svg", "pdf")


def read_pixels(path):
    """Return an array of shape (rows, columns, RGB), rendered at twice the figure's size."""
    if path.suffix == ".svg":
        renderer = QSvgRenderer(str(path))
        image = QImage(renderer.defaultSize() * 2, QImage.Format.Format_RGB32)
        with QPainter(image) as painter:
            renderer.render(painter)
    elif path.suffix == ".pdf":
        if not shutil.which("pdftoppm"):
            pytest.skip("pdftoppm is not installed")
        image = QImage.fromData(
            subprocess.check_output(["pdftoppm", "-r", "192", path], timeout=TIMEOUT_SECONDS)
        )
    else:
        image = QImage(str(path))
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)


def match_color(image, color, tolerance=40):
    return np.abs(image - QColor(color).getRgb()[:3]).max(axis=-1) < tolerance


def render_texts(table, directory):
    save_figure(table, directory / "texts.svg")
    nodes = ElementTree.parse(directory / "texts.svg").iter("{http://www.w3.org/2000/svg}text")
    return [node.text.strip() for node in nodes]


def find_centroids(mask):
    components, component_count = ndimage.label(mask)
    return np.array(ndimage.center_of_mass(mask, components, range(1, component_count + 1)))


def fit_axis_mapping(image, printed_labels, is_x_axis):
    """Fit the linear mapping from pixels to values, using the image's grid lines and `printed_labels`."""
    image = image if is_x_axis else image.transpose(1, 0, 2)
    lines = find_centroids(match_color(image, LIGHT.grid, 12).mean(axis=0) > 0.3)[: len(printed_labels), 0]
    assert len(lines) == len(printed_labels)
    _, columns = np.nonzero(match_color(image, LIGHT.secondary_text, 30))
    assert all((np.abs(columns - line) < 16).any() for line in lines), "a grid line has no label"
    return np.poly1d(np.polyfit(lines, printed_labels if is_x_axis else printed_labels[::-1], 1))


def parse_numbers(texts):
    return [float(text) for text in texts if text.isdigit()]


@pytest.mark.parametrize("suffix", FORMATS)
def test_interval_ends_match_the_axis(tmp_path, suffix):
    table = build_interval_table([20, np.nan, 170, 95])
    save_figure(table, tmp_path / f"figure.{suffix}")
    image = read_pixels(tmp_path / f"figure.{suffix}")
    value = fit_axis_mapping(image, parse_numbers(render_texts(table, tmp_path)), is_x_axis=True)
    bars = ndimage.binary_dilation(
        match_color(image, LIGHT.series[0], 70) & (np.ptp(image, axis=-1) > 80), iterations=3
    )
    _legend, *marks = ndimage.find_objects(ndimage.label(bars)[0])
    ends = [(value(columns.start + 3), value(columns.stop - 4)) for _, columns in marks]
    np.testing.assert_allclose(ends, [(18, 22), (153, 187), (85.5, 104.5)], atol=0.4)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("figure_type", [ScatterPlotSpec, LinePlotSpec])
def test_point_positions_match_both_axes(tmp_path, suffix, figure_type):
    # Missing values isolate the points of a curve, so they are drawn as markers.
    table = build_xy_table(figure_type, [13, 20, 47, 60, 88], [930, np.nan, 615, np.nan, 240])
    save_figure(table, tmp_path / f"figure.{suffix}")
    image = read_pixels(tmp_path / f"figure.{suffix}")
    printed_labels = parse_numbers(render_texts(table, tmp_path))
    x_mapping = fit_axis_mapping(
        image, [number for number in printed_labels if number <= 100], is_x_axis=True
    )
    y_mapping = fit_axis_mapping(
        image, [number for number in printed_labels if number > 100], is_x_axis=False
    )
    centroids = find_centroids(ndimage.binary_erosion(match_color(image, LIGHT.series[0])))
    np.testing.assert_allclose(x_mapping(centroids[:, 1]), [13, 47, 88], atol=0.15)
    np.testing.assert_allclose(y_mapping(centroids[:, 0]), [930, 615, 240], atol=2)


def test_title_units_and_warnings_are_printed_and_labels_stay_text(tmp_path):
    table = build_interval_table([1, 2], labels=["<b>x</b>", "=1+1 & 2"], warnings=("Simulated data.",))
    expected = {"Totals", "Total (billion kWh)", "Simulated data.", "<b>x</b>", "=1+1 & 2", "95% interval"}
    assert expected <= set(render_texts(table, tmp_path))


def test_a_saved_figure_includes_its_quality_rating(tmp_path):
    rating = QualityRating(
        "unsound", (RatingReason("unsound", "Convergence", "The chains disagree.", "Draw more."),)
    )
    assert rating.summary_line in render_texts(build_interval_table([1], rating=rating), tmp_path)


def test_a_matrix_prints_each_finite_number(tmp_path):
    printed_labels = render_texts(build_matrix_table([[1, -0.25], [np.nan, 0.5]]), tmp_path)
    assert {"Row x1", "Row x2", "Column x2"} <= set(printed_labels)
    assert printed_labels[printed_labels.index("1.00") :][:3] == ["1.00", "−.25", ".50"]


def test_a_file_contains_every_category(tmp_path):
    assert {f"Use {index}" for index in range(500)} <= set(
        render_texts(build_interval_table(np.arange(500)), tmp_path)
    )


def test_a_sampled_scatter_plot_is_labeled_as_a_sample(tmp_path):
    table = build_xy_table(ScatterPlotSpec, *np.random.default_rng(1).normal(size=(2, 20_000)))
    assert any("sample" in text and "20,000" in text for text in render_texts(table, tmp_path))


@pytest.mark.parametrize("table", list(iter_edge_case_tables()))
def test_empty_and_flat_data_are_drawn(tmp_path, table):
    assert table.title in render_texts(table, tmp_path)


def test_a_worker_thread_saves_the_same_image_and_builds_widgets_on_the_main_thread(
    qtbot, tmp_path, monkeypatch
):
    table = build_interval_table([3, 4])
    threads = set()
    save_figure(table, tmp_path / "main.png")
    monkeypatch.setattr(
        files, "build_chart", lambda *arguments: threads.add(current_thread()) or build_chart(*arguments)
    )
    with ThreadPoolExecutor(1) as worker:
        qtbot.waitUntil(worker.submit(save_figure, table, tmp_path / "worker.png").done)
    assert (tmp_path / "main.png").read_bytes() == (tmp_path / "worker.png").read_bytes()
    assert threads == {main_thread()}


def test_closing_the_window_while_a_figure_is_saved_does_not_hang(tmp_path):
    tasks = TaskManager()
    tasks.start(
        "save", lambda _: save_figure(build_interval_table([3]), tmp_path / "figure.svg"), lambda _: None
    )
    tasks.shut_down()
    assert (tmp_path / "figure.svg").exists()


@pytest.mark.parametrize("suffix", FORMATS)
def test_bars_and_truth_markers_match_the_axis(tmp_path, suffix):
    table = build_bar_table([170, 95], truth=True)
    save_figure(table, tmp_path / f"figure.{suffix}")
    image = read_pixels(tmp_path / f"figure.{suffix}")
    filled = match_color(image, LIGHT.positive, 12)
    rows = ndimage.find_objects(ndimage.label(ndimage.binary_opening(filled, iterations=2))[0])
    zero = rows[0][1].start
    units_per_pixel = 170 / (rows[0][1].stop - rows[0][1].start)
    assert (rows[1][1].stop - zero) * units_per_pixel == pytest.approx(95, abs=0.4)
    truths = find_centroids(ndimage.binary_erosion(match_color(image, LIGHT.series[1]), iterations=2))[1:, 1]
    np.testing.assert_allclose((truths - zero) * units_per_pixel, [204, 114], atol=0.6)
    last_line = np.flatnonzero(match_color(image, LIGHT.grid, 12).mean(axis=0) > 0.15)[-1]
    assert (last_line - zero) * units_per_pixel == pytest.approx(
        max(parse_numbers(render_texts(table, tmp_path))), abs=0.6
    )


def test_dates_are_named_by_month(tmp_path):
    assert {"Mar", "Oct", "Date, 2020", "95% interval"} <= set(
        render_texts(build_bill_table(np.arange(12.0)), tmp_path)
    )


def test_an_unknown_format_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"\.svg"):
        save_figure(build_interval_table([1]), tmp_path / "figure.bmp")
    assert not list(tmp_path.iterdir())


def test_a_figure_is_saved_with_no_display(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "QT_QPA_PLATFORM")}
    script = (
        "import pathlib, sys; from recs_desktop.plots.files import save_figure;"
        "from tests.plots.figures import build_bar_table;"
        "save_figure(build_bar_table([2, 1]), pathlib.Path(sys.argv[1]))"
    )
    subprocess.run(
        [sys.executable, "-c", script, tmp_path / "figure.svg"],
        timeout=TIMEOUT_SECONDS,
        env=environment,
        check=True,
    )
    assert "Total (billion kWh)" in (tmp_path / "figure.svg").read_text("utf-8")
