"""End-use totals for each day of the study year, and for its coldest, hottest and peak days."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from recs_desktop.core.calendar import format_dates, get_year_boundaries
from recs_desktop.estimation.seasonal.day_coverage import compute_day_coverage
from recs_desktop.estimation.seasonal.days import (
    compute_daily_totals,
    compute_mean_temperatures,
    has_daily_weather,
)
from recs_desktop.estimation.seasonal.load_profiles import get_load_profiles
from recs_desktop.models.seasonal.model import ModelV
from recs_desktop.reporting.results.methods import (
    BOUNDS_95,
    END_USE_COLUMNS,
    TOTAL_LABEL,
    build_error_columns,
    build_interval_columns,
    build_total_aggregate,
    list_single_end_uses,
)
from recs_desktop.reporting.results.seasonal.common import (
    HIDDEN_METHOD_COLUMN,
    compute_period_estimates,
    find_profiled_fit,
    get_profiled_fit,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import LevelSums, PeriodSums
from recs_desktop.tables.table import (
    Column,
    IntervalPlotSpec,
    LinePlotSpec,
    ReferenceLine,
    Table,
    build_energy_column,
    build_percent_column,
    create_table,
)

GROUP = "By day"
MAX_CHARTED_END_USES = 3
MIN_CHARTED_VARIATION = 0.05
"""An end use is charted only if its range over the year is at least this fraction of the largest range."""
MIN_DATED_PEAK_READS = 10
"""With fewer daily reads, one home's could decide the peak, so the notes omit its date."""
_DATE_COLUMN = Column("date", "Date")


def _get_year(context: TableContext) -> int:
    return get_load_profiles(get_profiled_fit(context)).year


def describe_day_coverage(dataset: FuelDataset) -> str:
    """Return sentences on whether the days' totals come from daily reads, longer bills or neither."""
    coverage = compute_day_coverage(dataset)
    read_share = coverage.read_shares.mean()
    billed_share = coverage.billed_shares.mean()
    if round(read_share, 2) == 0:
        text = (
            "These days rest on longer bills, not on daily reads: each bill is spread over its days by the "
            "weather alone, so weekends and holidays do not show, and the true peak may be higher."
        )
    else:
        text = (
            f"Daily reads give the use on {read_share:.0%} of the homes' days. "
            "Its split into end uses is modelled."
        )
        if round(billed_share - read_share, 2) > 0:
            text += (
                f" On {billed_share - read_share:.0%}, a longer bill is spread over its days by the weather."
            )
    if round(1 - billed_share, 2) > 0:
        text += f" On {1 - billed_share:.0%} of the homes' days there is no bill, and the use is predicted."
    return text


def build_daily_table(context: TableContext) -> Table:
    dataset = context.dataset
    year = _get_year(context)
    end_uses = list_single_end_uses(dataset)
    aggregates = [build_total_aggregate(dataset), *end_uses] if len(end_uses) > 1 else end_uses
    days = pd.DataFrame(
        {
            "date": format_dates(np.arange(*get_year_boundaries(year))),
            "temperature": compute_mean_temperatures(dataset, year),
            "homes_read": compute_day_coverage(dataset).read_counts,
        }
    )
    data = compute_period_estimates(context, compute_daily_totals, aggregates).reset_index(drop=True)
    data = data.join(pd.concat([days] * len(aggregates), ignore_index=True))
    estimate = build_energy_column(
        "estimate", "Use in the day", dataset.fuel.unit, data["estimate"].max() / 4
    )
    return create_table(
        f"{context.fuel} by end use and day, {year}, with intervals",
        data,
        (
            HIDDEN_METHOD_COLUMN,
            *END_USE_COLUMNS,
            _DATE_COLUMN,
            estimate,
            *build_error_columns(estimate),
            Column("temperature", "Mean temperature", 1, "°F"),
            Column("homes_read", "Homes with a daily read", 0),
        ),
        describe_day_coverage(dataset),
        f"By {get_profiled_fit(context).model.title}. The days add up to the months and to the year's "
        "totals. The errors are from calibration and sampling.",
    )


def _get_total_rows(daily: pd.DataFrame) -> pd.DataFrame:
    return daily[daily["end_use"] == daily["end_use"].iloc[0]]


def build_daily_chart(context: TableContext) -> Table:
    """Chart the total, and the end uses that vary most through the year."""
    table = DAILY.get_table(context)
    totals = _get_total_rows(table.data)
    estimates = table.data.drop(totals.index).groupby("end_use", sort=False)["estimate"]
    ranges = (estimates.max() - estimates.min()).nlargest(MAX_CHARTED_END_USES)
    charted_keys = ranges.index[ranges > MIN_CHARTED_VARIATION * ranges.max()]
    data = pd.concat([totals, *(table.data[table.data["end_use"] == key] for key in charted_keys)])
    estimate = table.get_column("estimate")
    return create_table(
        f"{context.fuel} by day, {_get_year(context)}: the total and the end uses that vary most",
        data,
        (HIDDEN_METHOD_COLUMN, *END_USE_COLUMNS, _DATE_COLUMN, estimate, *build_interval_columns(estimate)),
        describe_day_coverage(context.dataset),
        figure=LinePlotSpec(
            "date",
            "estimate",
            "label",
            muted=(TOTAL_LABEL,),
            horizontal=(ReferenceLine(0.0),),
            band=BOUNDS_95,
            dates=True,
        ),
    )


def _describe_extreme_days(days: pd.DataFrame) -> str:
    """`days` has the rows of the coldest, the hottest and the peak day."""
    coldest, hottest, peak = (f"{date.day} {date:%B %Y}" for date in pd.to_datetime(days["date"]))
    if 0 < days["homes_read"].iloc[-1] < MIN_DATED_PEAK_READS:
        peak = "the peak day"
    return (
        f"The homes' weighted mean temperature was lowest on {coldest} and highest on {hottest}. "
        f"The total was highest on {peak}."
    )


def build_extreme_days_table(context: TableContext) -> Table:
    table = DAILY.get_table(context)
    totals = _get_total_rows(table.data)
    row_by_day = {
        "Coldest day": totals["temperature"].idxmin(),
        "Hottest day": totals["temperature"].idxmax(),
        "Peak day": totals["estimate"].idxmax(),
    }
    days = totals.loc[list(row_by_day.values())].assign(day=list(row_by_day), day_total=totals["estimate"])
    data = days[["day", "date", "day_total"]].merge(table.data, on="date")
    data["share"] = data["estimate"] / data["day_total"]
    data["max_estimate"] = data.groupby("end_use")["estimate"].transform("max")
    data = data[data["max_estimate"] != 0].sort_values("max_estimate", ascending=False, kind="stable")
    estimate = table.get_column("estimate")
    return create_table(
        f"{context.fuel} on the coldest, hottest and peak days",
        data,
        (
            HIDDEN_METHOD_COLUMN,
            *END_USE_COLUMNS,
            Column("day", "Day"),
            estimate,
            *build_error_columns(estimate),
            build_percent_column("share", "Share of the day"),
            # After the values, so that the peak's date is suppressed with them.
            _DATE_COLUMN,
            table.get_column("temperature"),
            table.get_column("homes_read"),
        ),
        _describe_extreme_days(days),
        describe_day_coverage(context.dataset),
        figure=IntervalPlotSpec("label", "estimate", "Use in the day", "day", outer=BOUNDS_95),
    )


def _has_days(context: TableContext) -> bool:
    fit = find_profiled_fit(context)
    return fit is not None and isinstance(fit.model, ModelV) and has_daily_weather(context.dataset)


def _create_spec(key: str, title: str, build: Callable[[TableContext], Table]) -> TableSpec:
    scope = (LevelSums(("energy", "fuel")), PeriodSums("day"))
    return TableSpec(key, title, Section.SEASONS, build, (), GROUP, _has_days, disclosure_scope=scope)


DAILY = _create_spec("daily", "Days, with intervals", build_daily_table)
TABLE_SPECS = (
    _create_spec("daily_chart", "By day", build_daily_chart),
    _create_spec("extreme_days", "Coldest, hottest, peak", build_extreme_days_table),
    DAILY,
)
