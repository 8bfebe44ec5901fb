"""Selection of the covariate against which residuals are plotted or grouped."""

import numpy as np
import pandas as pd

from recs_desktop.diagnostics.common import sample_checked_homes
from recs_desktop.diagnostics.residuals.quantile_residuals import compute_residuals
from recs_desktop.io.levels import get_column_label
from recs_desktop.reporting.results.table_spec import TableContext, TableOption
from recs_desktop.tables.table import Column

# The data file's columns have a prefix, so that their names cannot collide with the built-in covariates.
PREDICTED = "predicted"
FILE_ORDER = "order"
COLUMN_PREFIX = "column:"
_BUILT_IN_COVARIATES = {PREDICTED: "Predicted bill", FILE_ORDER: "Row in the file"}


def _list_covariates(context: TableContext, default_key: str, numbers_only: bool) -> dict[str, str]:
    raw_table = context.dataset.raw_table
    fuel = context.dataset.fuel
    replicates = set(context.run.specification.layout.replicates)
    end_uses = {end_use.column: end_use.label for end_use in fuel.end_uses}
    options = {default_key: _BUILT_IN_COVARIATES[default_key], **_BUILT_IN_COVARIATES}
    for name, dtype in raw_table.frame.dtypes.items():
        if name not in replicates and (dtype.kind in "fiub" or not numbers_only):
            label = end_uses.get(name) or get_column_label(raw_table, name)
            options[COLUMN_PREFIX + name] = name if label == name else f"{name}: {label}"
    return options


AGAINST = TableOption(
    "against", "Against", lambda context: _list_covariates(context, PREDICTED, numbers_only=True)
)
GROUPED_BY = TableOption(
    "against", "By", lambda context: _list_covariates(context, PREDICTED, numbers_only=False)
)
ALONG = TableOption(
    "along", "Along", lambda context: _list_covariates(context, FILE_ORDER, numbers_only=False)
)


def get_selected_covariate(context: TableContext, option: TableOption) -> tuple[pd.Series, Column]:
    """Return the covariate's value for each checked home, indexed from 0, and a column for it."""
    selected = context.selections[option.key]
    dataset = context.dataset
    home_indices = sample_checked_homes(dataset)
    label = option.get_choices(context)[selected]
    if selected == PREDICTED:
        values = pd.Series(compute_residuals(context.fit, progress=context.progress).predicted)
    elif selected == FILE_ORDER:
        values = pd.Series(dataset.raw_table.frame.index[home_indices])
    else:
        values = (
            dataset.raw_table.get_column(selected.removeprefix(COLUMN_PREFIX))
            .iloc[home_indices]
            .reset_index(drop=True)
        )
    if values.dtype.kind not in "fiub":
        return values, Column("against", label)
    values = values.astype(float).replace([np.inf, -np.inf], np.nan)
    is_coarse = values.abs().max() > 500 or (values.dropna() % 1 == 0).all()
    unit = dataset.fuel.unit if selected == PREDICTED else ""
    return values, Column("against", label, 0 if is_coarse else 3, unit)
