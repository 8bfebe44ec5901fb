"""Each home's reconciled end uses."""

import numpy as np
import pandas as pd

from recs_desktop.estimation.reconciler import HOME_DRAWS, Reconciler, compute_home_sds
from recs_desktop.reporting.results.home_columns import build_id_column, get_home_ids
from recs_desktop.reporting.results.methods import (
    TOTAL_LABEL,
    compute_method_allocation,
    get_reconciliation_rule,
)
from recs_desktop.reporting.results.table_spec import MODEL, Section, TableContext, TableSpec
from recs_desktop.schema.raw_table import format_code
from recs_desktop.tables.disclosure_scope import PER_HOME
from recs_desktop.tables.table import Column, Table, create_table


def build_homes_table(context: TableContext) -> Table:
    dataset = context.dataset
    model = context.fit.model
    unit = dataset.fuel.unit
    means = compute_method_allocation(context, model.name).home_values[:]
    sds = compute_home_sds(
        context.fit, get_reconciliation_rule(context, model.name), progress=context.progress
    )
    data = {
        "id": get_home_ids(dataset).to_numpy(),
        "y": dataset.annual_bills,
    }
    columns = [build_id_column(dataset), Column("y", "Bill", 0, unit)]
    for index, (key, label) in enumerate(zip(dataset.fuel.keys, dataset.fuel.labels, strict=True)):
        data |= {key: means[:, index], f"{key}_sd": sds[:, index]}
        columns += [Column(key, label, 0, unit), Column(f"{key}_sd", "sd", 0, unit, minor=True)]
    return create_table(
        f"Each home's end uses, {model.title}",
        pd.DataFrame(data),
        columns,
        "Posterior means and standard deviations. A model that takes the estimates as exact has only its "
        "parameters' uncertainty here, which understates one home's.",
    )


def build_home_table(context: TableContext, home_index: int) -> Table:
    """Return the end uses of the home that was clicked in a plot. This table is never exported."""
    dataset = context.dataset
    fit = context.fit
    home_indices = np.array([home_index])
    frame = dataset.raw_table.frame
    unit = dataset.fuel.unit
    draws = context.fit.thin_draws(HOME_DRAWS)
    reconciler = Reconciler(dataset, fit.model.priors, get_reconciliation_rule(context, fit.model.name))
    stages = {
        "Engineering": dataset.estimates[home_index],
        "Calibrated": fit.model.compute_calibrated(draws, home_indices).mean(axis=(0, 1)),
        "Reconciled": reconciler.reconcile_draws(fit.model, draws, home_indices).mean(axis=(0, 1)),
    }
    data = pd.DataFrame({name: np.append(values, values.sum()) for name, values in stages.items()})
    id_text = (
        f"{dataset.id_column} {format_code(frame[dataset.id_column].iloc[home_index])}, "
        if dataset.id_column
        else ""
    )
    return create_table(
        f"{id_text}row {frame.index[home_index]}, {fit.model.title}",
        data.assign(label=[*dataset.fuel.labels, TOTAL_LABEL]),
        (Column("label", "End use"), *(Column(name, name, 0, unit) for name in stages)),
        f"Bill: {dataset.annual_bills[home_index]:,.0f} {unit}. "
        f"Weight: {dataset.design.weights[home_index]:,.1f}. "
        f"Cell: {dataset.cells.labels[dataset.cells.index[home_index]]}.",
    )


TABLE_SPECS = (
    TableSpec(
        "homes", "Home by home", Section.NATIONAL, build_homes_table, (MODEL,), disclosure_scope=PER_HOME
    ),
)
