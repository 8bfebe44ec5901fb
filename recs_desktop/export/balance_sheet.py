"""The energy balance as a sheet of the publication workbook, with fuels in rows and end uses in columns."""

import pandas as pd

from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.export.metadata import format_primary_model, get_quality_ratings, list_run_warnings
from recs_desktop.export.sheets import Workbook, Worksheet
from recs_desktop.reporting.disclosure.release import WITHHELD_FLAG, compute_suppressed_cells
from recs_desktop.reporting.results.energy_balance.estimates import ALL_FUELS_LABEL, compute_balance
from recs_desktop.reporting.results.energy_balance.tables import (
    COLUMN_LABELS,
    build_estimate_column,
    list_balance_notes,
    pivot_balance,
)
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.disclosure_scope import BalanceCells
from recs_desktop.tables.quality_rating import RATING_LEVELS
from recs_desktop.tables.table import Column, Table

_PANEL_TITLES = {"estimate": "", "lower_95": "95% interval: from", "upper_95": "95% interval: to"}
_EMPTY_CELL = "–"


def write_balance_sheet(workbook: Workbook, context: TableContext) -> None:
    run = context.run
    balance = compute_balance(run, progress=context.progress)
    column = build_estimate_column(context)
    table = Table("", balance, (column,))
    is_suppressed = compute_suppressed_cells(table, context, (BalanceCells(),))[column.key]
    max_rse = run.specification.reporting.max_rse
    has_high_rse = ~is_suppressed & (100 * balance["se"] > max_rse * balance["estimate"].abs())
    styles = pivot_balance(balance, has_high_rse.map({True: "italic", False: ""}), "")

    models = dict.fromkeys(format_primary_model(run, fuel) for fuel in run.provenance.fuels)
    sheet = workbook.add_sheet("Energy balance")
    sheet.set_widths([30, *[15] * len(COLUMN_LABELS)], frozen_count=1)
    sheet.write_heading(
        f"Final energy consumption by fuel and end use ({column.unit})",
        f"Estimates from {join_with_and(models)}, the primary model of each fuel · {run.provenance.source}",
        list_run_warnings(run),
        max(get_quality_ratings(run).values(), key=lambda rating: RATING_LEVELS.index(rating.level)),
    )
    sheet.write_frozen_header(["", *COLUMN_LABELS.values()], [False] + [True] * len(COLUMN_LABELS))
    for key, title in _PANEL_TITLES.items():
        if title:
            sheet.write_band(title)
        cells = balance[key].astype(object).mask(is_suppressed, WITHHELD_FLAG)
        _write_panel(sheet, pivot_balance(balance, cells, _EMPTY_CELL), styles, column)
    legend = (
        f"{_EMPTY_CELL}: the fuel has no end use in that category. {WITHHELD_FLAG}: withheld for "
        f"confidentiality. Italics: the relative standard error is above {max_rse:g}%. Intervals cover "
        "calibration and sampling error."
    )
    sheet.write_notes([*list_balance_notes(context), legend])


def _write_panel(sheet: Worksheet, cells: pd.DataFrame, styles: pd.DataFrame, column: Column) -> None:
    get_format = sheet.workbook.get_format
    for fuel, values, row_styles in zip(cells.index, cells.to_numpy(), styles.to_numpy(), strict=True):
        weight = "bold" if fuel == ALL_FUELS_LABEL else ""
        sheet.write_text(0, fuel, get_format("cell", weight or "indent"))
        for index, (value, style) in enumerate(zip(values, row_styles, strict=True), 1):
            cell_format = get_format("cell", "right", weight, style, decimals=column.decimals)
            sheet.write_value(index, value, column, cell_format)
        sheet.row += 1
