"""The table specifications of all the model checks, in the order of the workflow."""

from recs_desktop.reporting.checks import (
    chain_tables,
    checklist,
    comparison_tables,
    fit_tables,
    home_plots,
    prior_influence_tables,
    prior_tables,
    residual_tables,
    selection_tables,
    sensitivity_tables,
    single_chain_tables,
)

TABLE_SPECS = (
    *checklist.TABLE_SPECS,
    *prior_tables.TABLE_SPECS,
    *prior_influence_tables.TABLE_SPECS,
    *sensitivity_tables.TABLE_SPECS,
    *chain_tables.TABLE_SPECS,
    *single_chain_tables.TABLE_SPECS,
    *fit_tables.TABLE_SPECS,
    *home_plots.RESIDUAL_TABLE_SPECS,
    *residual_tables.TABLE_SPECS,
    *comparison_tables.TABLE_SPECS,
    home_plots.PARETO_TABLE_SPEC,
    *selection_tables.TABLE_SPECS,
)
