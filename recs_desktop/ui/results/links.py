"""Navigation from a cell of a result to a check's plot, a pair plot or one home's details."""

import pandas as pd
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from recs_desktop.reporting.results.per_home import build_home_table
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.tables.conversion import convert_table
from recs_desktop.tables.table import Table
from recs_desktop.ui.screens import resize_within_screen
from recs_desktop.ui.tables.panel import TablePanel
from recs_desktop.ui.widgets import build_column
from recs_desktop.ui.workspace import Workspace


def open_link(
    parent: QWidget,
    workspace: Workspace,
    context: TableContext,
    result_key: str,
    table: Table,
    row: int,
    column_key: str,
) -> None:
    """Open the target, if there is one, of the cell at `row` and `column_key` of `table`."""
    links = table.get_values_by_role("link")
    home_indices = table.get_values_by_role("home")
    if links is not None and pd.notna(link := links.iloc[row]) and link:
        workspace.result_requested.emit(link, context.selections)
    elif (
        result_key == "correlations"
        and context.run.calibrations
        and column_key in (end_use_keys := context.dataset.fuel.keys)
    ):
        parameter_names = context.fit.model.beta_group.parameter_names
        pair = {"first": parameter_names[end_use_keys.index(column_key)], "second": parameter_names[row]}
        workspace.result_requested.emit("pair", {**context.selections, **pair})
    elif home_indices is not None and context.run.calibrations:
        dialog = QDialog(parent)
        panel = TablePanel(workspace)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("One home")
        dialog.setLayout(build_column(panel))
        resize_within_screen(dialog, 680, 600)
        home_table = build_home_table(context, int(home_indices.iloc[row]))
        panel.show_table(convert_table(home_table, context.unit_system))
        dialog.show()
