"""Charts with two numeric axes: line charts and scatter plots."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyqtgraph as pg
from PySide6.QtCore import QRectF
from PySide6.QtGui import QPen

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.plots.axes import DateAxis, ValueAxis, compute_axis_range
from recs_desktop.plots.chart import Chart, DataPoint, build_line_sample, build_swatch
from recs_desktop.plots.items import Line, PlotStyle, Points, build_pen, make_translucent
from recs_desktop.plots.palette import SeriesStyle
from recs_desktop.tables.table import LinePlotSpec, ScatterPlotSpec, Table

MAX_POINTS = 6000
MAX_SPARSE_POINTS = 300
_POINTS_PER_ITEM = 1500
"""Limits the size of an item, because the main thread is blocked while one is recorded for a file."""
_FILL_OPACITY = 0.18


class XYChart(Chart):
    zoomable_axes = (True, True)

    def __init__(self, table: Table, figure: LinePlotSpec | ScatterPlotSpec, plot_style: PlotStyle) -> None:
        super().__init__(table, plot_style)
        self.figure = figure
        self.value_key = figure.y
        self.has_date_axis = isinstance(figure, LinePlotSpec) and figure.dates
        self.xs = self.get_x_values(figure.x)
        self.ys = self.get_scaled_values(figure.y)
        self.drawn_rows = np.flatnonzero(np.isfinite(self.xs) & np.isfinite(self.ys))
        self.series_codes, self.series_names = self.factorize_column(figure.series)

    def get_x_values(self, key: str) -> FloatArray:
        if not self.has_date_axis:
            return self.get_scaled_values(key, self.figure.x)
        return (pd.to_datetime(self.table.data[key]) - pd.Timestamp(0)).dt.total_seconds().to_numpy()

    def create_plot(
        self, extra_xs: FloatArray | tuple[()] = (), extra_ys: FloatArray | tuple[()] = ()
    ) -> None:
        """Create the plot and its reference lines. Its ranges cover the points, `extra_xs` and `extra_ys`."""
        figure = self.figure
        get_column = self.table.get_column
        vertical = [line.value / get_column(figure.x).scale for line in figure.vertical]
        horizontal = [line.value / get_column(figure.y).scale for line in figure.horizontal]
        self.x_range = compute_axis_range(self.xs[self.drawn_rows], vertical, extra_xs, margin=0.025)
        self.y_range = compute_axis_range(self.ys[self.drawn_rows], horizontal, extra_ys)
        bottom_axis = (DateAxis if self.has_date_axis else ValueAxis)("bottom", self.plot_style)
        self.plot = self.add_plot(left=ValueAxis("left", self.plot_style), bottom=bottom_axis)
        endpoints = [
            *(([x, x], self.y_range) for x in vertical),
            *((self.x_range, [y, y]) for y in horizontal),
        ]
        pens = self.build_reference_pens((*figure.vertical, *figure.horizontal))
        for (xs, ys), pen in zip(endpoints, pens, strict=True):
            self.add_item(Line(xs, ys, pen), z_value=1)

    def add_item(self, item: pg.GraphicsObject, z_value: int = 0) -> None:
        self.plot.addItem(item, ignoreBounds=True)
        item.setZValue(z_value)

    def _arrange_plots(self, area: QRectF, scroll_offset: tuple[int, int]) -> None:
        area = area.adjusted(0, 4, -14, 0)
        get_column = self.table.get_column
        x_title = get_column(self.figure.x).heading
        if self.has_date_axis and len(self.drawn_rows):
            years = pd.to_datetime(self.xs[self.drawn_rows].round(), unit="s").year
            x_title += f", {years[0]}" if years.min() == years.max() else ""
        bottom_height = self.plot.getAxis("bottom").configure_layout(x_title, self.x_range, area.width())
        self.plot.getAxis("left").configure_layout(
            get_column(self.figure.y).heading, self.y_range, area.height() - bottom_height
        )
        self.set_plot_geometry(self.plot, area, self.x_range, self.y_range)

    def describe_point(self, data_point: DataPoint) -> list[str]:
        figure = self.figure
        text_keys = [
            column.key
            for column in self.table.shown_columns
            if column.decimals is None and column.key != figure.series
        ]
        heading = self.series_names[self.series_codes[data_point.row]] or self.table.title
        band = figure.band if isinstance(figure, LinePlotSpec) else None
        return [
            heading,
            *self.format_tooltip_lines(data_point.row, [*text_keys[:3], figure.x, figure.y], band),
        ]


class CurveChart(XYChart):
    figure: LinePlotSpec

    def __init__(self, table: Table, figure: LinePlotSpec, plot_style: PlotStyle) -> None:
        super().__init__(table, figure, plot_style)
        styles = plot_style.palette.assign_styles(self.series_names, figure.muted)
        line_styles = [
            style for name, style in zip(self.series_names, styles, strict=True) if name not in figure.points
        ]
        if sum(not style.is_muted for style in line_styles) == 1:
            styles = [style if style.is_muted else replace(style, dash=()) for style in styles]
        for name, style in zip(self.series_names, styles, strict=True):
            if name in figure.points:
                self.legend_entries.append((name, Points([], [], style, 7, plot_style)))
            elif name:
                self.legend_entries.append((name, build_line_sample(build_pen(style.color, 2, style.dash))))
        self.starts = self.xs
        self.ends = self.get_x_values(figure.until or figure.x)
        self.xs = (self.starts + self.ends) / 2
        self.band_bounds = np.array([self.get_scaled_values(key, figure.y) for key in figure.band or ()])
        if figure.band and (band_series := self.series_codes[np.isfinite(self.band_bounds).all(axis=0)]).size:
            fill_color = make_translucent(styles[band_series[0]].color, _FILL_OPACITY)
            self.legend_entries.append(
                (self.format_interval_label(figure.band), build_swatch(fill_color, width=22))
            )
        self.create_plot(
            np.append(self.starts, self.ends), np.append(self.band_bounds, [0.0] * (figure.style == "filled"))
        )
        line_codes = self.factorize_column(figure.line)[0]
        for series, (name, style) in enumerate(zip(self.series_names, styles, strict=True)):
            rows = np.flatnonzero(self.series_codes == series)
            rows = rows[np.argsort(line_codes[rows], kind="stable")]
            rows_by_line = np.split(rows, np.flatnonzero(np.diff(line_codes[rows])) + 1)
            if figure.band:
                for line_rows in rows_by_line:
                    self._add_band(line_rows, style)
            self._add_lines(rows_by_line, style, as_points=name in figure.points)

    def _iter_contiguous_rows(self, rows: IndexArray, is_finite: np.ndarray) -> Iterator[IndexArray]:
        """Split `rows` at missing values and between periods that are not adjacent."""
        indices = np.flatnonzero((is_finite & np.isfinite(self.xs))[rows])
        is_break = np.diff(indices) > 1
        if self.figure.until:
            is_break |= self.starts[rows[indices[1:]]] > self.ends[rows[indices[:-1]]]
        return filter(len, np.split(rows[indices], np.flatnonzero(is_break) + 1))

    def _compute_vertices(self, rows: IndexArray, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        xs, ys = self.starts[rows], values[rows]
        if self.figure.until:
            return np.column_stack([xs, self.ends[rows]]).ravel(), np.repeat(ys, 2)
        xs, ys = _downsample_line(xs, ys)
        return (np.repeat(xs, 2)[1:], np.repeat(ys, 2)[:-1]) if self.figure.style == "steps" else (xs, ys)

    def _add_band(self, rows: IndexArray, style: SeriesStyle) -> None:
        for segment in self._iter_contiguous_rows(rows, np.isfinite(self.band_bounds).all(axis=0)):
            lower, upper = (np.array(self._compute_vertices(segment, bound)) for bound in self.band_bounds)
            xs, ys = np.hstack([lower, upper[:, ::-1]])
            self.add_item(Line(xs, ys, None, make_translucent(style.color, _FILL_OPACITY)), z_value=-2)

    def _add_lines(self, rows_by_line: list[IndexArray], style: SeriesStyle, as_points: bool) -> None:
        is_finite = np.isfinite(self.ys)
        z_value = -style.is_muted
        point_rows = []
        vertices = []
        for segment in (
            segment for rows in rows_by_line for segment in self._iter_contiguous_rows(rows, is_finite)
        ):
            if as_points or (len(segment) == 1 and not self.figure.until):
                point_rows += segment.tolist()
                continue
            xs, ys = self._compute_vertices(segment, self.ys)
            vertices.append(np.array([[*xs, np.nan], [*ys, np.nan]]))
            if self.figure.style == "filled":
                fill_color = make_translucent(style.color, _FILL_OPACITY)
                self.add_item(Line([xs[0], *xs, xs[-1]], [0, *ys, 0], None, fill_color), z_value)
        pen = self._build_line_pen(style, len(rows_by_line) > 3, max(map(len, rows_by_line)) > 600)
        for start in range(0, len(vertices), 10):
            xs, ys = np.hstack(vertices[start : start + 10])
            self.add_item(Line(xs, ys, pen), z_value)
        if point_rows:
            is_dense = len(point_rows) > MAX_SPARSE_POINTS
            self.add_item(
                Points(self.xs[point_rows], self.ys[point_rows], style, 7, self.plot_style, is_dense), z_value
            )

    def _build_line_pen(self, style: SeriesStyle, has_many_lines: bool, has_long_lines: bool) -> QPen:
        if not (has_many_lines or has_long_lines):
            return build_pen(style.color, 1.4 if style.is_muted else 2, style.dash)
        if self.plot_style.medium == "vector":
            # Qt writes a translucent or cosmetic line to a PDF as a very large outline.
            return build_pen(style.color, 0.35 if has_many_lines else 0.6, style.dash)
        # Qt draws a line of one device pixel many times faster than a wider one.
        hairline = build_pen(make_translucent(style.color, 0.6 if has_many_lines else 0.9), 1, style.dash)
        hairline.setCosmetic(True)
        return hairline


def _downsample_line(xs: FloatArray, ys: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Reduce a long line to its end points and the minimum and maximum of each of about 1,000 bins."""
    bin_size = len(xs) // 1000
    if bin_size < 3:
        return xs, ys
    bins = ys[: len(ys) // bin_size * bin_size].reshape(-1, bin_size)
    starts = np.arange(len(bins)) * bin_size
    indices = np.unique([0, *(starts + bins.argmin(1)), *(starts + bins.argmax(1)), len(xs) - 1])
    return xs[indices], ys[indices]


class ScatterChart(XYChart):
    def __init__(self, table: Table, figure: ScatterPlotSpec, plot_style: PlotStyle) -> None:
        super().__init__(table, figure, plot_style)
        point_count = len(self.drawn_rows)
        self.drawn_rows = self._sample_rows(self.drawn_rows)
        styles = plot_style.palette.assign_styles(self.series_names)
        named_styles = zip(self.series_names, styles, strict=True)
        self.legend_entries += [
            (name, Points([], [], style, 9, plot_style)) for name, style in named_styles if name
        ]
        self.create_plot()
        for series, style in enumerate(styles):
            rows = self.drawn_rows[self.series_codes[self.drawn_rows] == series]
            is_dense = len(rows) > MAX_SPARSE_POINTS
            for batch in np.array_split(rows, len(rows) // _POINTS_PER_ITEM + 1):
                self.add_item(
                    Points(
                        self.xs[batch], self.ys[batch], style, 4.6 if is_dense else 8, plot_style, is_dense
                    )
                )
        if figure.diagonal:
            ends = np.array(self.x_range)
            pen = build_pen(plot_style.palette.text, 1.2)
            self.add_item(
                Line(ends, ends * table.get_column(figure.x).scale / table.get_column(figure.y).scale, pen)
            )
            self.legend_entries.append(("Equal values", build_line_sample(pen)))
        if len(self.drawn_rows) < point_count:
            note = f"A sample of {len(self.drawn_rows):,} of the {point_count:,} points, with the extremes"
            self.legend_entries.append((note, None))

    def _sample_rows(self, rows: IndexArray) -> IndexArray:
        """Return `rows` sorted by x and sampled to about MAX_POINTS, including the extremes of x and y."""
        if len(rows) > MAX_POINTS:
            coordinates = (self.xs, self.ys) if len(rows) == len(self.xs) else (self.xs[rows], self.ys[rows])
            extremes = [
                find_extreme(values) for values in coordinates for find_extreme in (np.argmin, np.argmax)
            ]
            sample = np.random.default_rng(0).choice(len(rows), MAX_POINTS - len(extremes), replace=False)
            # A small series usually marks special cases, such as outliers, so all of its points are drawn.
            small_series_rows = np.flatnonzero(
                np.bincount(series := self.series_codes[rows])[series] <= MAX_SPARSE_POINTS
            )
            rows = rows[np.union1d(sample, [*extremes, *small_series_rows])]
        return rows[np.argsort(self.xs[rows], kind="stable")]
