"""The tables of the energy balance: a grid with totals, and a list of its cells with their intervals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.reporting.results.all_fuels import COMBINED_GROUP
from recs_desktop.reporting.results.energy_balance.categories import (
    CATEGORY_LABELS,
    list_unrecognized_labels,
)
from recs_desktop.reporting.results.energy_balance.estimates import (
    ALL_FUELS_LABEL,
    COLUMN_KEYS,
    TOTAL_KEY,
    BalanceFuel,
    compute_balance,
    get_balance_unit,
    list_balance_fuels,
)
from recs_desktop.reporting.results.energy_balance.settings import get_calorific_factor
from recs_desktop.reporting.results.methods import BOUNDS_95, build_interval_columns
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.specification import BalanceSettings
from recs_desktop.tables.disclosure_scope import BalanceCells
from recs_desktop.tables.table import Column, StackedBarChartSpec, Table, choose_decimals, create_table

COLUMN_LABELS: dict[str, str] = {
    TOTAL_KEY: "Total",
    **{str(code): text for code, text in CATEGORY_LABELS.items()},
}
SCALE_FACTOR_KEY = "scale_factor"


def build_estimate_column(context: TableContext) -> Column:
    max_value = compute_balance(context.run, progress=context.progress)["estimate"].max()
    return Column("estimate", "Estimate", choose_decimals(max_value / 4), get_balance_unit(context.run))


def _describe_calorific_value(rows: list[BalanceFuel], settings: BalanceSettings) -> str:
    if settings.calorific_value == "gross":
        return "Fuels are as billed, which for those that are burned is the gross calorific value."
    factors = {row.fuel.name: get_calorific_factor(row.fuel.name, settings) for row in rows}
    phrases = [
        f"{to_mid_sentence_case(name)} × {factor:g}" for name, factor in factors.items() if factor != 1
    ]
    return f"On the net calorific value: {join_with_and(phrases, len(phrases))}." if phrases else ""


def _iter_exception_notes(context: TableContext, rows: list[BalanceFuel]) -> Iterator[str]:
    """Yield a note on each fuel or end use that is scaled, omitted or placed by default."""
    settings = context.run.specification.reporting.balance
    names = [row.fuel.name for row in rows]
    if scaled := [name for name in names if name in settings.control_totals]:
        yield f"Scaled to control totals, which are taken as exact: {join_with_and(scaled, len(scaled))}."
    if unused := sorted({*settings.control_totals, *settings.net_ratios} - {*names}):
        yield f"The settings for {join_with_and(unused)} are not used, since there is no such fuel here."
    if omitted := [name for name in context.run.calibrations if name not in names]:
        yield f"Left out for lack of a heat content: {join_with_and(omitted)}."
    for row in rows:
        fuel = row.fuel
        if excluded := [
            label for index, label in enumerate(fuel.labels) if index not in row.groups[TOTAL_KEY]
        ]:
            yield f"Excluded from {to_mid_sentence_case(fuel.name)}: {join_with_and(excluded)}."
        if unrecognized := list_unrecognized_labels(fuel, settings):
            yield (
                f"Check the categories of {to_mid_sentence_case(fuel.name)}. These names imply none, so they "
                f"are counted as unspecified energy is: {join_with_and(unrecognized)}."
            )
        yield row.note


def list_balance_notes(context: TableContext) -> list[str]:
    rows = list_balance_fuels(context.run, progress=context.progress)
    notes = (
        "Final energy in Eurostat's six end uses, from each fuel's primary model. By default, unspecified "
        "electricity is in lighting and appliances, and unspecified use of other fuels is in other end uses.",
        _describe_calorific_value(rows, context.run.specification.reporting.balance),
        *_iter_exception_notes(context, rows),
    )
    return list(dict.fromkeys(filter(None, notes)))


def pivot_balance(balance: pd.DataFrame, values: pd.Series, fill_value: object = np.nan) -> pd.DataFrame:
    """Arrange `values`, one for each row of `balance`, with fuels as rows and `COLUMN_KEYS` as columns."""
    value_by_cell = dict(zip(zip(balance["fuel"], balance["end_use"], strict=True), values, strict=True))
    fuels = pd.Index(balance["fuel"].unique(), name="fuel")
    rows = [[value_by_cell.get((fuel, key), fill_value) for key in COLUMN_KEYS] for fuel in fuels]
    return pd.DataFrame(rows, fuels, list(COLUMN_KEYS))


def build_balance_grid(context: TableContext) -> Table:
    balance = compute_balance(context.run, progress=context.progress)
    totals = balance[balance["end_use"] == TOTAL_KEY].set_index("fuel")[[*BOUNDS_95, SCALE_FACTOR_KEY]]
    estimate = build_estimate_column(context)
    total, *categories = (replace(estimate, key=key, label=label) for key, label in COLUMN_LABELS.items())
    is_scaled = totals[SCALE_FACTOR_KEY].notna().any()
    scale_columns = [Column(SCALE_FACTOR_KEY, "Scaled by", 3)] if is_scaled else []
    return create_table(
        "Energy balance",
        pivot_balance(balance, balance["estimate"]).join(totals).reset_index(),
        (Column("fuel", "Fuel"), *categories, total, *build_interval_columns(estimate), *scale_columns),
        *list_balance_notes(context),
        "A cell is blank if the fuel has no end use in that category.",
    )


def build_balance_table(context: TableContext) -> Table:
    balance = compute_balance(context.run, progress=context.progress)
    cells = balance[(balance["end_use"] != TOTAL_KEY) & (balance["fuel"] != ALL_FUELS_LABEL)]
    estimate = build_estimate_column(context)
    return create_table(
        "Energy balance, with intervals",
        cells.assign(label=cells["end_use"].map(COLUMN_LABELS), unit=estimate.unit),
        (
            Column("fuel", "Fuel"),
            Column("end_use", "Code", shown=False),
            Column("label", "End use"),
            estimate,
            replace(estimate, key="se", label="SE", minor=True),
            *build_interval_columns(estimate),
            Column("unit", "Unit", shown=False),
        ),
        *list_balance_notes(context),
        figure=StackedBarChartSpec("fuel", "estimate", "label", "Final energy"),
    )


def _has_balance(context: TableContext) -> bool:
    fuels = [calibration.survey.fuel for calibration in context.run.calibrations.values()]
    return context.fuel == fuels[0].name and any(fuel.btu_per_unit for fuel in fuels)


TABLE_SPECS = tuple(
    TableSpec(
        key,
        title,
        Section.NATIONAL,
        build,
        group=COMBINED_GROUP,
        combines_fuels=True,
        is_applicable=_has_balance,
        depends_on=("unit", "balance"),
        disclosure_scope=(BalanceCells(),),
    )
    for key, title, build in (
        ("energy_balance_grid", "Energy balance", build_balance_grid),
        ("energy_balance", "Balance with intervals", build_balance_table),
    )
)
