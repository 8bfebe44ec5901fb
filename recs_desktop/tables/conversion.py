"""Conversion of a table from model units to the user's unit system, which is the last step of its build."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
import pandas as pd
from msgspec import structs

from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.quantities import adjust_decimals, get_difference_unit, get_display_unit
from recs_desktop.schema.units import list_si_multiples
from recs_desktop.tables.table import (
    AmountColumn,
    Column,
    DensityColumn,
    FigureSpec,
    IntervalPlotSpec,
    LinePlotSpec,
    ReferenceLine,
    ScatterPlotSpec,
    Table,
    build_energy_column,
    choose_decimals,
    format_density_unit,
)

_MIN_PREFIXED_VALUE = 200_000
"""A metric amount keeps its fuel's unit up to this value, so that one home's energy is never prefixed."""


def _get_model_unit(column: Column) -> str:
    """Return the unit of the values that a builder gives `column`, before its display scale."""
    if isinstance(column, DensityColumn):
        return f"per {get_difference_unit(column.base_unit)}"
    return column.base_unit if isinstance(column, AmountColumn) else column.unit


def _choose_metric_format(base_unit: str, max_value: float) -> Column:
    """Return a column with the unit, scale and decimals for amounts: with an SI prefix, if there is one."""
    multiples = list_si_multiples(base_unit)
    if not multiples or not max_value >= _MIN_PREFIXED_VALUE:
        return build_energy_column("", "", base_unit, max_value)
    unit, scale = [(unit, scale) for unit, scale in multiples if max_value >= 5 * scale][-1]
    return Column("", "", choose_decimals(max_value / scale), unit, scale)


def _convert_column(column: Column, system: UnitSystem) -> Column:
    """Return the plain `Column` that displays the values of `column` once they are converted to `system`."""
    plain = Column(**{name: getattr(column, name) for name in Column.__struct_fields__})
    unit = get_display_unit(_get_model_unit(column), system)
    if column.decimals is None:
        return plain
    if isinstance(column, DensityColumn):
        base_unit = get_display_unit(column.base_unit, system)
        bin_width = 10.0 ** round(math.log10(base_unit.factor)) / column.scale
        return structs.replace(
            plain, unit=format_density_unit(bin_width, base_unit.symbol), scale=1 / bin_width
        )
    if not isinstance(column, AmountColumn):
        return structs.replace(plain, unit=unit.symbol, decimals=adjust_decimals(column.decimals, unit))
    if system != "metric" or (unit.is_identity and not list_si_multiples(unit.symbol)):
        return plain
    metric = _choose_metric_format(unit.symbol, column.max_value * unit.factor)
    return structs.replace(plain, unit=metric.unit, scale=metric.scale, decimals=metric.decimals)


def get_display_column(column: Column, system: UnitSystem) -> Column:
    """Return a column with which `format_value` gives an unconverted amount as its table will display it.

    It is for sentences that quote a value. A temperature needs a `Quantity` instead.
    """
    converted = _convert_column(column, system)
    factor = get_display_unit(_get_model_unit(column), system).factor
    return structs.replace(converted, scale=converted.scale / factor)


def convert_table(table: Table, system: UnitSystem) -> Table:
    """Return `table` with its values, units and reference lines in `system`. Converting twice is harmless."""
    units = {column.key: get_display_unit(_get_model_unit(column), system) for column in table.columns}
    converted = {
        column.key: units[column.key].convert(table.data[column.key])
        for column in table.columns
        if column.decimals is not None and not units[column.key].is_identity
    }

    def convert_lines(lines: tuple[ReferenceLine, ...], key: str) -> tuple[ReferenceLine, ...]:
        return tuple(structs.replace(line, value=units[key].convert(line.value)) for line in lines)

    figure: FigureSpec | None = table.figure
    if isinstance(figure, IntervalPlotSpec):
        figure = structs.replace(figure, references=convert_lines(figure.references, figure.point))
    elif isinstance(figure, LinePlotSpec | ScatterPlotSpec):
        figure = structs.replace(
            figure,
            vertical=convert_lines(figure.vertical, figure.x),
            horizontal=convert_lines(figure.horizontal, figure.y),
        )
    return dataclasses.replace(
        table,
        data=table.data.assign(**converted) if converted else table.data,
        columns=tuple(_convert_column(column, system) for column in table.columns),
        figure=figure,
    )


def convert_rows(
    data: pd.DataFrame, system: UnitSystem, value_keys: Iterable[str], difference_keys: Iterable[str] = ()
) -> pd.DataFrame:
    """Convert rows that each have their own model unit, in the column "unit", which becomes the symbol.

    `value_keys` are the columns to convert. `difference_keys` are those of differences or standard
    deviations, to which the offset of a temperature does not apply.
    """
    units = [get_display_unit(unit, system) for unit in data["unit"]]
    factors = np.array([unit.factor for unit in units])
    offsets = np.array([unit.offset for unit in units])
    return data.assign(
        **{key: data[key] * factors + offsets for key in value_keys},
        **{key: data[key] * factors for key in difference_keys},
        unit=[unit.symbol for unit in units],
    )
