"""End-use totals by month, and weather-normalised totals."""

import calendar

import numpy as np
from msgspec.structs import replace

from recs_desktop.estimation.seasonal.load_profiles import LoadProfiles, get_load_profiles
from recs_desktop.estimation.seasonal.periods import (
    compute_monthly_totals,
    compute_normal_year_totals,
)
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.reporting.results.methods import (
    AGGREGATE_COLUMNS,
    END_USE_COLUMNS,
    build_error_columns,
    build_total_column,
    compute_national_estimates,
    list_aggregates,
    list_single_end_uses,
)
from recs_desktop.reporting.results.seasonal.common import (
    HIDDEN_METHOD_COLUMN,
    compute_period_estimates,
    find_profiled_fit,
    get_profiled_fit,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.tables.disclosure_scope import LevelSums, PeriodSums
from recs_desktop.tables.table import (
    Column,
    StackedBarChartSpec,
    Table,
    build_energy_column,
    build_percent_column,
    create_table,
)

MONTH_GROUP = "By month"
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def _get_profiles(context: TableContext) -> LoadProfiles:
    return get_load_profiles(get_profiled_fit(context))


def build_monthly_table(context: TableContext) -> Table:
    data = compute_period_estimates(context, compute_monthly_totals, list_single_end_uses(context.dataset))
    data["month"] = np.arange(len(data)) % 12 + 1
    estimate = build_energy_column("estimate", "Estimate", context.dataset.fuel.unit, data["estimate"].max())
    return create_table(
        f"{context.fuel} by end use and month, {_get_profiles(context).year}",
        data,
        (*AGGREGATE_COLUMNS, Column("month", "Month", 0), estimate, *build_error_columns(estimate)),
        f"{_get_profiles(context).description} The months add up to the year's totals. The errors are from "
        "calibration and sampling.",
    )


def build_monthly_chart(context: TableContext) -> Table:
    table = MONTHLY.get_table(context)
    return create_table(
        f"{context.fuel} by month, {_get_profiles(context).year}",
        table.data.assign(month=np.take(_MONTHS, table.data["month"] - 1)),
        (*END_USE_COLUMNS, Column("month", "Month"), table.get_column("estimate"), HIDDEN_METHOD_COLUMN),
        f"By {get_profiled_fit(context).model.title}. Shorter months have less for that reason alone.",
        figure=StackedBarChartSpec("month", "estimate", "label", "Energy"),
    )


def build_normal_year_table(context: TableContext) -> Table:
    dataset = context.dataset
    year = _get_profiles(context).year
    model = get_profiled_fit(context).model
    data = compute_period_estimates(context, compute_normal_year_totals, list_aggregates(dataset))
    data["actual"] = compute_national_estimates(context, model.name)["estimate"].to_numpy()
    data["change"] = data["estimate"] / data["actual"].where(data["actual"] > 0) - 1
    leap_note = f" It has one day fewer than {year}." if calendar.isleap(year) else ""
    total = build_total_column(dataset, label="In a normal year")
    return create_table(
        f"{context.fuel}, weather-normalised",
        data,
        (
            *END_USE_COLUMNS,
            replace(total, key="actual", label=f"In {year}"),
            total,
            *build_error_columns(total),
            build_percent_column("change", "Difference"),
            HIDDEN_METHOD_COLUMN,
        ),
        f"The same homes and habits, by {model.title}. The normal year is "
        f"{_get_profiles(context).normal_year_description}.{leap_note}",
    )


def _has_months(context: TableContext) -> bool:
    return find_profiled_fit(context) is not None


def _has_normal_year(context: TableContext) -> bool:
    return _has_months(context) and _get_profiles(context).has_normal_year


# Tables saved by version 0.2 have no `method` column, and are Model V's.
_YEAR_SCOPE = (LevelSums(method=ModelV.name),)
_MONTH_SCOPE = (*_YEAR_SCOPE, PeriodSums("month"))
MONTHLY = TableSpec(
    "monthly",
    "Months, with intervals",
    Section.SEASONS,
    build_monthly_table,
    (),
    MONTH_GROUP,
    _has_months,
    disclosure_scope=_MONTH_SCOPE,
)
MONTHLY_CHART = TableSpec(
    "monthly_chart",
    "By month",
    Section.SEASONS,
    build_monthly_chart,
    (),
    MONTH_GROUP,
    _has_months,
    disclosure_scope=_MONTH_SCOPE,
)
NORMAL_YEAR = TableSpec(
    "normal_year",
    "Weather-normalised",
    Section.SEASONS,
    build_normal_year_table,
    is_applicable=_has_normal_year,
    disclosure_scope=_YEAR_SCOPE,
)
