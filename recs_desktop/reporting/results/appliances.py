"""The appliance tables: the owners of each end use, its saturation, and its consumption per owner."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.engineering.questionnaire.questions import find_unidentified_ownership
from recs_desktop.estimation.domains import assign_publication_flags, estimate_by_level
from recs_desktop.estimation.home_selection import split_homes_by_level
from recs_desktop.estimation.ownership import build_ownership_allocation
from recs_desktop.reporting.results.breakdowns import (
    BREAKDOWN_SETTINGS,
    BY,
    build_level_identifiers,
    get_breakdown_labels,
    get_breakdown_methods,
    get_breakdowns,
    has_breakdowns,
)
from recs_desktop.reporting.results.methods import (
    AGGREGATE_COLUMNS,
    BOUNDS_95,
    END_USE_COLUMNS,
    METHOD_COLUMN,
    OFFICIAL,
    EndUseAggregate,
    build_error_columns,
    compute_aggregate_allocation,
    get_method_label,
    list_single_end_uses,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableOption, TableSpec
from recs_desktop.schema.design import UNDEFINED_STANDARD_ERROR_NOTE
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import LevelSums
from recs_desktop.tables.table import Column, Table, build_energy_column, build_percent_column, create_table

_PER_OWNER_COLUMNS = ("per_owner", "per_owner_se", "per_owner_lower_95", "per_owner_upper_95")
APPLIANCE_SCOPE = (
    LevelSums(("owners",), ("owners", "owners_se")),
    LevelSums(("owners", "homes"), ("saturation", "saturation_se")),
    LevelSums(("energy", "owners"), _PER_OWNER_COLUMNS),
)


def compute_appliance_estimates(
    context: TableContext, columns: tuple[str, ...], method: str, aggregates: list[EndUseAggregate]
) -> pd.DataFrame:
    """Return a row for each aggregate in each level of the breakdown by `columns`, which may be empty."""
    dataset = context.dataset
    reporting = context.run.specification.reporting
    aggregates, allocation = compute_aggregate_allocation(context, method, aggregates, columns)
    level_homes = split_homes_by_level(dataset, columns)
    owners = build_ownership_allocation(
        dataset, allocation, [aggregate.end_uses for aggregate in aggregates], columns
    )
    owner_totals = estimate_by_level(owners, None, dataset.design, level_homes, "total", context.progress)
    saturation = estimate_by_level(owners, None, dataset.design, level_homes, "average", context.progress)
    per_owner = estimate_by_level(
        allocation, owners, dataset.design, level_homes, "user_average", context.progress
    )
    values = {
        "owners": owner_totals["estimate"],
        "owners_se": owner_totals["se"],
        "saturation": saturation["estimate"],
        "saturation_se": saturation["se"],
        "per_owner": per_owner["estimate"],
        **{f"per_owner_{key}": per_owner[key] for key in ("se", *BOUNDS_95)},
        "cases": owner_totals["cases"],
        "flag": assign_publication_flags(per_owner, reporting.max_rse, reporting.min_cases),
    }
    frame = build_level_identifiers(dataset, columns, method, aggregates).assign(**values)
    unidentified_keys = [dataset.fuel.keys[index] for index in _list_unidentified_end_uses(context)]
    frame.loc[frame["end_use"].isin(unidentified_keys), frame.select_dtypes("float").columns] = np.nan
    return frame


def _list_unidentified_end_uses(context: TableContext) -> list[int]:
    return find_unidentified_ownership(context.run.specification.layout, context.dataset.fuel)


def build_appliance_columns(dataset: FuelDataset, data: pd.DataFrame) -> tuple[Column, ...]:
    owners = Column("owners", "Owners", 0)
    saturation = build_percent_column("saturation", "Saturation")
    max_value = float(np.nanmax(data["per_owner"].to_numpy(), initial=0.0))
    per_owner = build_energy_column("per_owner", "Per owner", dataset.fuel.unit, max_value)
    return (
        owners,
        saturation,
        replace(saturation, key="saturation_se", label="SE", minor=True),
        per_owner,
        *build_error_columns(per_owner, "per_owner_"),
        replace(owners, key="owners_se", label="SE of owners", shown=False),
        Column("cases", "Cases", 0),
        Column("flag", "Flag"),
    )


def _format_table(
    context: TableContext, title: str, data: pd.DataFrame, identifier_columns: tuple[Column, ...]
) -> Table:
    reporting = context.run.specification.reporting
    return create_table(
        title,
        data,
        (*identifier_columns, *build_appliance_columns(context.dataset, data)),
        "Owners are the weighted homes that have the end use, saturation is their share of all homes, and "
        "cases are the sampled ones. Use per owner is for a year. Its errors cover calibration and "
        "sampling.",
        f"Q: the RSE of use per owner is above {reporting.max_rse:g}% or there are fewer than "
        f"{reporting.min_cases} cases. N: no cases."
        if (data["flag"] != "").any()
        else "",
        "An end use is blank where the survey did not ask who has it."
        if _list_unidentified_end_uses(context)
        else "",
        UNDEFINED_STANDARD_ERROR_NOTE
        if (data["per_owner_se"].isna() & data["per_owner"].notna()).any()
        else "",
    )


def _get_method_choices(context: TableContext) -> dict[str, str]:
    """Official figures are omitted, because they do not identify the owners."""
    return {method: label for method, label in get_breakdown_methods(context).items() if method != OFFICIAL}


METHOD = TableOption("method", "Method", _get_method_choices)


def build_appliance_table(context: TableContext) -> Table:
    aggregates = list_single_end_uses(context.dataset)
    data = pd.concat(
        compute_appliance_estimates(context, (), method, aggregates)
        for method in _get_method_choices(context)
    )
    return _format_table(
        context, f"{context.fuel}: owners, saturation and use per owner", data, AGGREGATE_COLUMNS
    )


def build_appliance_breakdown(context: TableContext) -> Table:
    by = context.selections[BY.key]
    method = context.selections[METHOD.key]
    data = compute_appliance_estimates(
        context, get_breakdowns(context)[by], method, list_single_end_uses(context.dataset)
    )
    identifier_columns = (
        replace(METHOD_COLUMN, shown=False),
        Column("by", "By", shown=False),
        Column("level", "Code", shown=False),
        Column("level_label", "Level"),
        *END_USE_COLUMNS,
    )
    title = f"{context.fuel}: appliances by {get_breakdown_labels(context)[by]}, {get_method_label(method)}"
    return _format_table(context, title, data, identifier_columns)


TABLE_SPECS = (
    TableSpec(
        "appliances",
        "Appliances",
        Section.NATIONAL,
        build_appliance_table,
        depends_on=BREAKDOWN_SETTINGS,
        disclosure_scope=APPLIANCE_SCOPE,
    ),
    TableSpec(
        "breakdown_appliances",
        "Appliances by level",
        Section.BREAKDOWNS,
        build_appliance_breakdown,
        (BY, METHOD),
        is_applicable=has_breakdowns,
        depends_on=BREAKDOWN_SETTINGS,
        disclosure_scope=APPLIANCE_SCOPE,
    ),
)
