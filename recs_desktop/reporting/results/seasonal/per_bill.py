"""Each bill's end uses."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import iter_chunks
from recs_desktop.core.calendar import format_dates
from recs_desktop.estimation.reconciler import HOME_DRAWS
from recs_desktop.estimation.seasonal.load_profiles import get_seasonal_model
from recs_desktop.models.seasonal.homes.allocation import HOME_BATCH_SIZE, compute_bill_splits
from recs_desktop.reporting.results.home_columns import build_id_column, get_home_ids
from recs_desktop.reporting.results.seasonal.common import (
    get_seasonal_fit,
    has_seasonal_fit,
    thin_draws_for_bills,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.tables.disclosure_scope import PER_HOME
from recs_desktop.tables.table import Column, Table, create_table


def build_bill_end_uses_table(context: TableContext) -> Table:
    dataset = context.dataset
    fit = get_seasonal_fit(context)
    bills = dataset.bills
    seasonal_data = get_seasonal_model(fit).seasonal_data
    draws = thin_draws_for_bills(fit, HOME_DRAWS)
    assert bills is not None
    home_indices = np.flatnonzero(bills.bill_counts)
    parts = []
    for chunk in iter_chunks(len(home_indices), 1, HOME_BATCH_SIZE):
        context.progress.report("Bills' end uses", chunk.start / len(home_indices))
        parts.append(compute_bill_splits(seasonal_data, draws, home_indices[chunk]))
    fuel = dataset.fuel
    data = pd.DataFrame(np.concatenate(parts), columns=fuel.keys).assign(
        id=get_home_ids(dataset).to_numpy()[bills.home_index],
        start=format_dates(bills.start),
        end=format_dates(bills.end),
        amount=bills.amount,
    )
    decimals = 0 if np.median(bills.amount) >= 100 else 2
    columns = (
        build_id_column(dataset),
        Column("start", "From"),
        Column("end", "Up to"),
        Column("amount", "Bill", decimals, fuel.unit),
        *(Column(key, label, decimals, fuel.unit) for key, label in zip(fuel.keys, fuel.labels, strict=True)),
    )
    return create_table(
        f"Each bill's end uses, {fit.model.title}", data, columns, "Posterior means. They add up to the bill."
    )


TABLE_SPECS = (
    TableSpec(
        "bill_end_uses",
        "Bill by bill",
        Section.NATIONAL,
        build_bill_end_uses_table,
        group="Home by home",
        is_applicable=has_seasonal_fit,
        disclosure_scope=PER_HOME,
    ),
)
