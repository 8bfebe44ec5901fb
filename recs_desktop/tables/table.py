"""The `Table` type: a result's values, the formats of its columns, and the specification of its figure."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.record import Record
from recs_desktop.tables.quality_rating import QualityRating, get_check_label
from recs_desktop.tables.quotation import Quotation

ColumnRole = Literal["", "lower", "upper", "home", "link"]
"""The function of a column, independent of its key: an interval's bound, the index of the home that a click
opens, or the key of the table that a click opens.
"""


class Column(Record, frozen=True):
    key: str
    """The column's name in `Table.data` and in CSV files."""
    label: str
    decimals: int | None = None
    """None for text."""
    unit: str = ""
    """The displayed unit, after scaling, such as "billion kWh"."""
    scale: float = 1.0
    """The displayed value is the stored value divided by `scale`. It is 0.01 for a percentage."""
    shown: bool = True
    """False for keys that only CSV files and figures need."""
    minor: bool = False
    """Whether it qualifies the previous column, as a bound does, and is displayed with less emphasis."""
    role: ColumnRole = ""
    level: int = 95
    """For a bound, the probability of its interval in percent."""

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


class AmountColumn(Column, frozen=True):
    """A column with a display prefix, until `convert_table` has chosen one for the user's unit system."""

    base_unit: str = ""
    """The unit of the unscaled values."""
    max_value: float = 0.0


class DensityColumn(Column, frozen=True):
    """A column of densities per `base_unit`, until `convert_table` has converted it."""

    base_unit: str = ""


def build_percent_column(key: str, label: str, decimals: int = 1) -> Column:
    """Return a column that displays fractions as percentages."""
    return Column(key, label, decimals, "%", 0.01)


BOUND_FIELDS: dict[str, dict[str, Any]] = {
    "lower_50": {"role": "lower", "level": 50},
    "upper_50": {"role": "upper", "level": 50},
    "lower_95": {"role": "lower", "level": 95},
    "upper_95": {"role": "upper", "level": 95},
    "q25": {"role": "lower", "level": 50},
    "q75": {"role": "upper", "level": 50},
    "q2.5": {"role": "lower", "level": 95},
    "q97.5": {"role": "upper", "level": 95},
}
"""The fields of `Column` that declare an interval's bound, by the standard key of that bound."""


def are_interval_bounds(lower: Column, upper: Column) -> bool:
    return (lower.role, upper.role, lower.level) == ("lower", "upper", upper.level)


def format_interval_label(lower: Column, upper: Column) -> str:
    """Return "95% interval" for an interval's bounds, or else the labels of both columns."""
    if are_interval_bounds(lower, upper):
        return f"{lower.level}% interval"
    return f"{lower.label} to {upper.label}"


class ReferenceLine(Record, frozen=True):
    """A line across a figure, at `value` in the data's unit."""

    value: float
    label: str = ""


class IntervalPlotSpec(Record, frozen=True, tag="Intervals"):
    """A row for each category, with a point and two intervals for each series. Fields hold column keys."""

    category: str
    point: str
    axis: str
    """The value axis's title; the point column's unit is added to it."""
    series: str = ""
    inner: tuple[str, str] | None = None
    outer: tuple[str, str] | None = None
    references: tuple[ReferenceLine, ...] = ()
    muted: tuple[str, ...] = ()
    """Series that are drawn with less emphasis, such as the prior."""
    joined: bool = False
    """Whether a line joins each category's points in order."""


class HeatmapSpec(Record, frozen=True, tag="Matrix"):
    """An annotated heat map, with a row for each value of `rows` and a column for each of `columns`."""

    rows: str
    columns: tuple[str, ...]
    mark_at_or_below: float | None = None


class LinePlotSpec(Record, frozen=True, tag="Curves"):
    """A line for each value of `line`, or of `series`. A series has one style and one legend entry."""

    x: str
    y: str
    series: str = ""
    line: str = ""
    style: Literal["line", "steps", "filled"] = "line"
    muted: tuple[str, ...] = ()
    vertical: tuple[ReferenceLine, ...] = ()
    horizontal: tuple[ReferenceLine, ...] = ()
    band: tuple[str, str] | None = None
    """The bounds of a shaded interval around each line. A series whose bounds are missing has none."""
    dates: bool = False
    """`x` holds dates, as timestamps or as text such as 2020-01-31, and gets a date axis."""
    until: str = ""
    """If set, each value is constant from its `x` to the value of this column, like a bill's daily use."""
    points: tuple[str, ...] = ()
    """Series that are drawn as symbols with no line, such as observations."""


class ScatterPlotSpec(Record, frozen=True, tag="Scatter"):
    x: str
    y: str
    series: str = ""
    diagonal: bool = False
    vertical: tuple[ReferenceLine, ...] = ()
    horizontal: tuple[ReferenceLine, ...] = ()


class BarChartSpec(Record, frozen=True, tag="Bars"):
    """A bar for each row, from the top down in the table's order: sort the table by `value`."""

    category: str
    value: str
    axis: str
    """The value axis's title; the value column's unit is added to it."""
    interval: tuple[str, str] | None = None
    share: str = ""
    """The column of percentages that is written beside each bar."""
    truth: str = ""
    """The column of true values that is marked on each bar, for simulated data."""
    basis: str = ""
    """The column of main information sources, which is written beside the share."""
    muted: tuple[str, ...] = ()
    """Categories that are drawn with less emphasis, such as the sum of the small end uses."""
    start: str = ""
    """In a waterfall chart, the column of the total that a step's `value` and `interval` are added to."""
    share_label: str = "its share"
    """The legend's name for the percentages in `share`."""


class StackedBarChartSpec(Record, frozen=True, tag="Stacks"):
    """A column for each category, such as a month, in the table's order, stacked by series.

    The largest series are lowest. Where there are too many to tell apart, the smallest are drawn as one.
    """

    category: str
    value: str
    series: str
    axis: str
    """The value axis's title; the value column's unit is added to it."""
    omitted: tuple[str, ...] = ()
    """Categories or series that are sums of the others, such as a total, and so are not drawn."""


FigureSpec = (
    IntervalPlotSpec | HeatmapSpec | LinePlotSpec | ScatterPlotSpec | BarChartSpec | StackedBarChartSpec
)


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    data: pd.DataFrame
    """Unrounded and unscaled, with one column for each of `columns`. Missing is NaN."""
    columns: tuple[Column, ...]
    notes: tuple[str, ...] = ()
    figure: FigureSpec | None = None
    warnings: tuple[str, ...] = ()
    """Shown with both the table and the figure: for example, that the data is simulated or a fit did not
    converge.
    """
    rating: QualityRating | None = None
    """The quality rating of the fit. `get_rated_table` sets it."""
    depends_on: tuple[str, ...] = ()
    """The fields of `Reporting` whose change invalidates the table. `TableSpec.get_table` sets it."""
    suppression_note: str = ""
    """Set if disclosure control has blanked some cells, to say why."""
    quotations: tuple[Quotation, ...] = ()
    """The sentences in `notes`, `warnings` and `data` that quote an end use's values."""
    row_subjects: tuple[tuple[str, ...], ...] = ()
    """For each row, the labels of the end uses or cells that it concerns. Empty if key columns say so."""

    @property
    def all_notes(self) -> tuple[str, ...]:
        """The notes that a reader sees: `notes`, then any `suppression_note`."""
        return (*self.notes, self.suppression_note) if self.suppression_note else self.notes

    def drop_note(self, index: int) -> Table:
        return dataclasses.replace(self, notes=(*self.notes[:index], *self.notes[index + 1 :]))

    def get_column(self, key: str) -> Column:
        return next(column for column in self.columns if column.key == key)

    def get_values_by_role(self, role: ColumnRole) -> pd.Series | None:
        """Return the values of the first column that has `role`, or None."""
        return next((self.data[column.key] for column in self.columns if column.role == role), None)

    @property
    def shown_columns(self) -> list[Column]:
        return [column for column in self.columns if column.shown]


def create_table(
    title: str,
    data: pd.DataFrame,
    columns: Iterable[Column],
    *notes: str,
    figure: FigureSpec | None = None,
    quotations: Iterable[Quotation] = (),
    row_subjects: Iterable[tuple[str, ...]] = (),
) -> Table:
    """Return a table of the `columns` of `data`, in that order. Empty `notes` are dropped."""
    columns = tuple(columns)
    selected = data[[column.key for column in columns]].reset_index(drop=True)
    return Table(
        title,
        selected,
        columns,
        tuple(note for note in notes if note),
        figure,
        quotations=tuple(quotations),
        row_subjects=tuple(row_subjects),
    )


def format_value(value: object, column: Column, exact: bool = False) -> str:
    """Return `value` as displayed in `column`, or with ten significant digits if `exact`."""
    if pd.isna(value):
        return ""
    if column.decimals is None or isinstance(value, str):
        return get_check_label(str(value)) if column.key in ("status", "step") else str(value)
    scaled = float(value) / column.scale  # type: ignore[arg-type]
    return f"{scaled:,.10g}" if exact else f"{scaled:z,.{column.decimals}f}"


_BTU_MULTIPLES = {"kBtu": 1e3, "thousand Btu": 1e3, "MMBtu": 1e6, "million Btu": 1e6}


def build_energy_column(key: str, label: str, unit: str, max_value: float) -> Column:
    """Return a column whose scale, unit prefix and decimals suit values up to `max_value`."""
    prefixes = ((1e15, "quadrillion "), (1e12, "trillion "), (1e9, "billion "), (1e6, "million "))
    scale, prefix = next((pair for pair in prefixes if max_value >= 5 * pair[0]), (1.0, ""))
    if prefix and (btu_per_unit := _BTU_MULTIPLES.get(unit)):
        # Convert to Btu, to avoid two prefixes as in "billion kBtu".
        btu_column = build_energy_column(key, label, "Btu", max_value * btu_per_unit)
        scale = btu_column.scale / btu_per_unit
        return replace(btu_column, scale=scale, base_unit=unit, max_value=max_value)
    decimals = choose_decimals(max_value / scale)
    return AmountColumn(key, label, decimals, prefix + unit, scale, base_unit=unit, max_value=max_value)


def choose_decimals(max_value: float) -> int:
    """Return the decimals that show `max_value` with at least three significant digits."""
    if 0 < max_value < 1:
        return 2 - math.floor(math.log10(max_value))
    return 0 if max_value >= 2000 else 1 if max_value >= 100 else 2


def format_density_unit(bin_width: float, unit: str) -> str:
    amount = unit if bin_width == 1 else f"{bin_width:,.10g} {unit}".strip()
    return f"per {amount}" if amount else ""


def build_density_column(grid: FloatArray, unit: str) -> Column:
    """Return the column of a density on the increasing `grid`, displayed per a power of ten of `unit`."""
    bin_width = 10.0 ** math.floor(math.log10(grid[-1] - grid[0] or 1.0))
    density_unit = format_density_unit(bin_width, unit)
    return DensityColumn("density", "Density", 4, density_unit, 1 / bin_width, base_unit=unit)
