"""Energy signatures: daily consumption against temperature, for the survey and for one home."""

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import IndexArray, iter_chunks
from recs_desktop.core.calendar import format_dates
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.estimation.seasonal.load_profiles import get_seasonal_model
from recs_desktop.estimation.seasonal.prediction import predict_use_by_basis
from recs_desktop.models.seasonal.homes.allocation import HOME_BATCH_SIZE
from recs_desktop.models.seasonal.inputs import select_seasonal_bills, select_short_occupied_bills
from recs_desktop.reporting.results.seasonal.common import (
    get_seasonal_fit,
    has_seasonal_fit,
    thin_draws_for_bills,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.quantities import TEMPERATURE, TEMPERATURE_DIFFERENCE, Quantity
from recs_desktop.schema.raw_table import format_code
from recs_desktop.tables.disclosure_scope import PER_HOME, CountedRows
from recs_desktop.tables.table import (
    Column,
    LinePlotSpec,
    ReferenceLine,
    Table,
    build_energy_column,
    create_table,
)

TEMPERATURE_BIN_WIDTH = 5.0
SIGNATURE_DRAWS = 16
MAX_LISTED_HOMES = 2000
MAX_JOINED_BILLS = 100
"""With more, a home's fitted lines join the means of temperature bands, as single days lag the weather."""
_SERIES = ("billed", "fitted", "base")
_TEMPERATURE = Column("temperature", "Mean temperature", 1, TEMPERATURE)


def _find_billed_homes(dataset: FuelDataset) -> IndexArray:
    return np.flatnonzero(
        (select_seasonal_bills(dataset).bill_counts > 0) & is_fuel_user(dataset.home_statuses)
    )


def _predict_bills(context: TableContext, home_indices: IndexArray) -> pd.DataFrame:
    """Return a row for each bill or read of `home_indices`, with its billed, fitted and base amounts."""
    fit = get_seasonal_fit(context)
    seasonal_data = get_seasonal_model(fit).seasonal_data
    bills = seasonal_data.pad_bills(home_indices, select_short_occupied_bills(context.dataset))
    draws = thin_draws_for_bills(fit, SIGNATURE_DRAWS)
    parts = predict_use_by_basis(seasonal_data, draws, home_indices, bills.start, bills.end).mean(axis=1)
    base_load, heating, cooling, temperature_term, daylight_term, summer = parts[:, bills.is_valid]
    home_by_bill = home_indices[np.nonzero(bills.is_valid)[0]]
    start = bills.start[bills.is_valid]
    end = bills.end[bills.is_valid]
    base = base_load + temperature_term + daylight_term + summer
    columns = {
        "home": home_by_bill,
        "start": start,
        "end": end,
        "days": end - start,
        "billed": bills.amount[bills.is_valid],
    }
    temperature = seasonal_data.basis.weather.compute_mean_temperatures(home_by_bill, start, end)
    return pd.DataFrame(
        {**columns, "temperature": temperature, "fitted": base + heating + cooling, "base": base}
    )


def _format_signature_table(
    context: TableContext, title: str, wide: pd.DataFrame, extra_columns: list[Column], note: str
) -> Table:
    """`wide` has a column of daily consumption for each series, which is NaN where a row has no point."""
    data = (
        wide.sort_values("temperature")
        .melt(["temperature", *(column.key for column in extra_columns)], list(_SERIES), "series", "use")
        .dropna(subset="use")
    )
    use = build_energy_column("use", "Use a day", context.dataset.fuel.unit, data["use"].max())
    fit = get_seasonal_fit(context)
    labels = {"billed": "Bills", "fitted": fit.model.title, "base": "Without heating and cooling"}
    heating, cooling = fit.pooled_draws["balance_point"].mean(axis=0)
    design = get_seasonal_model(fit).seasonal_data.design
    has_load = [side[design.present_end_uses].any() for side in design.is_single_mode | design.is_dual_mode]
    balances = (
        ReferenceLine(float(heating), "Heating balance"),
        ReferenceLine(float(cooling), "Cooling balance"),
    )
    figure = LinePlotSpec(
        "temperature",
        "use",
        "series",
        points=(labels["billed"],),
        muted=(labels["base"],),
        horizontal=(ReferenceLine(0.0),),
        vertical=tuple(line for line, is_shown in zip(balances, has_load, strict=True) if is_shown),
    )
    columns = (Column("series", "Series"), _TEMPERATURE, use, *extra_columns)
    return create_table(title, data.assign(series=data["series"].map(labels)), columns, note, figure=figure)


def build_signature_table(context: TableContext) -> Table:
    dataset = context.dataset
    home_indices = _find_billed_homes(context.dataset)
    bin_width = Quantity(TEMPERATURE_BIN_WIDTH, TEMPERATURE_DIFFERENCE).format(context.unit_system)
    parts = []
    home_indices = home_indices[dataset.design.weights[home_indices] > 0]
    for chunk in iter_chunks(len(home_indices), 1, HOME_BATCH_SIZE):
        context.progress.report("Energy signature", chunk.start / len(home_indices))
        bills = _predict_bills(context, home_indices[chunk])
        sums = bills[["days", *_SERIES]].assign(temperature=bills["temperature"] * bills["days"])
        bands = bills["temperature"] // TEMPERATURE_BIN_WIDTH
        sums = sums.mul(dataset.design.weights[bills["home"]], axis=0).groupby(bands).sum()
        parts.append(sums.assign(homes=bills["home"].groupby(bands).nunique()))
    sums = pd.concat(parts).groupby(level=0).sum()
    wide = sums[["temperature", *_SERIES]].div(sums["days"], axis=0).assign(homes=sums["homes"].astype(int))
    return _format_signature_table(
        context,
        f"{context.fuel} a day in an average home, against temperature",
        wide.reset_index(drop=True),
        [Column("homes", "Homes", 0)],
        f"Weighted means of the bills or reads in each band of {bin_width}, beside the homes' "
        "own load profiles before each bill is reconciled. "
        "The coldest and warmest bands hold other homes than the middle ones.",
    )


def format_home_name(dataset: FuelDataset, home_index: int) -> str:
    frame = dataset.raw_table.frame
    if dataset.id_column:
        return f"{dataset.id_column} {format_code(frame[dataset.id_column].iloc[home_index])}"
    return f"Row {frame.index[home_index]}"


def _get_home_choices(context: TableContext) -> dict[str, str]:
    dataset = context.dataset
    return {
        str(home_index): format_home_name(dataset, home_index)
        for home_index in _find_billed_homes(dataset)[:MAX_LISTED_HOMES]
    }


HOME = TableOption("home", "Home", _get_home_choices)


def build_home_signature_table(context: TableContext) -> Table:
    home_index = int(context.selections[HOME.key])
    bills = _predict_bills(context, np.array([home_index]))
    bills[list(_SERIES)] = bills[list(_SERIES)].div(bills["days"], axis=0)
    bills = bills.assign(
        start=format_dates(bills["start"].to_numpy()), end=format_dates(bills["end"].to_numpy())
    )
    if len(bills) > MAX_JOINED_BILLS:
        lines = bills.groupby(bills["temperature"] // TEMPERATURE_BIN_WIDTH)[
            ["temperature", "fitted", "base"]
        ].mean()
        bills = pd.concat([bills.drop(columns=["fitted", "base"]), lines.assign(start="", end="")])
    return _format_signature_table(
        context,
        f"{context.fuel} a day against temperature, {format_home_name(context.dataset, home_index)}",
        bills,
        [Column("start", "From"), Column("end", "Up to")],
        "A point for each bill or read. The home's profile uses its own bills and the survey's. The vertical "
        "lines mark the survey's balance points.",
    )


TABLE_SPECS = (
    TableSpec(
        "signature",
        "Energy signature",
        Section.SEASONS,
        build_signature_table,
        is_applicable=has_seasonal_fit,
        disclosure_scope=(CountedRows("homes"),),
    ),
    TableSpec(
        "home_signature",
        "One home",
        Section.SEASONS,
        build_home_signature_table,
        (HOME,),
        group="Energy signature",
        is_applicable=has_seasonal_fit,
        disclosure_scope=PER_HOME,
    ),
)
