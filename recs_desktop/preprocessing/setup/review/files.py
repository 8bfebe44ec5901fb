"""Decisions on the role of each file, and on how the bills and the weather are read."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from recs_desktop.billing.column_names import NO_COLUMN
from recs_desktop.billing.columns import resolve_bill_columns
from recs_desktop.billing.reads.importer import describe_reads
from recs_desktop.billing.sales.reader import read_sales
from recs_desktop.billing.sales.shipped import load_survey_regions
from recs_desktop.billing.weather.columns import resolve_weather_columns
from recs_desktop.billing.weather.matching import resolve_home_columns
from recs_desktop.billing.weather.units import UNIT_LABELS, parse_unit
from recs_desktop.core.calendar import to_month_number
from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import format_count, join_with_and, to_mid_sentence_case
from recs_desktop.io.public.identification import get_recognized_survey
from recs_desktop.preprocessing.setup.assembly import list_amount_candidates, locate_file, locate_more_bills
from recs_desktop.preprocessing.setup.file_roles import FileRole
from recs_desktop.preprocessing.setup.input_files import FileLocation
from recs_desktop.preprocessing.setup.links import measure_link
from recs_desktop.preprocessing.setup.review.decision import Decision, SetupState, Topic
from recs_desktop.schema.raw_table import RawTable

ROLE_LABELS: dict[str, str] = {
    "homes": "The homes",
    "joined": "More columns of the homes",
    "bills": "Dated bills or meter reads",
    "weather": "Weather",
    "sales": "Monthly sales",
    "unused": "Not used",
}
MIN_MATCHED_SHARE = 0.8
"""A file that matches a smaller share of the homes is doubtful."""
MIN_STUDY_YEAR_SHARE = 0.8
"""The study year is doubtful if a smaller share of the billed homes have a bill in it."""


def _build_file_decision(
    location: FileLocation | None, name: str, role: FileRole, evidence: str, is_doubtful: bool = False
) -> Decision:
    """`location` is None for a table that has no file, whose role is then fixed, as that of the homes is."""
    options: dict[str, str] = ROLE_LABELS if location and role != "homes" else {role: ROLE_LABELS[role]}
    title = location.name if location else name
    topic = Topic.FILE if role in ("homes", "joined", "unused") else Topic.BILLS
    return Decision(
        f"{role} {location or name}", topic, title, role, options, evidence, is_doubtful, None, location
    )


def _describe_homes(state: SetupState) -> Decision:
    data = state.data
    joined_count = sum(len(join.columns) + 1 for join in data.source.history.joins)
    home_count, column_count = data.source.frame.shape
    evidence = f"{format_count(home_count, 'row')} and {format_count(column_count - joined_count, 'column')}."
    if survey := get_recognized_survey(state.schema):
        evidence += f" Recognised as {survey.title}."
    elif state.schema.id:
        evidence += f" The column “{state.schema.id}” identifies them."
    location = FileLocation(data.path, state.schema.reading) if data.path else None
    return _build_file_decision(location, data.source.name, "homes", evidence)


def _iter_joins(state: SetupState) -> Iterator[Decision]:
    for join, summary in zip(state.schema.joins, state.data.source.history.joins, strict=False):
        home_count = summary.matched + summary.unmatched
        evidence = (
            f"Its column “{join.id or state.schema.id}” matches {summary.matched:,} of {home_count:,} homes. "
            f"It adds {join_with_and(summary.columns) if summary.columns else 'no column'}."
        )
        is_doubtful = summary.matched < MIN_MATCHED_SHARE * home_count
        yield _build_file_decision(
            locate_file(state.data, join), summary.file, "joined", evidence, is_doubtful
        )


def _describe_bills(state: SetupState, file: RawTable) -> Decision:
    schema = state.schema
    settings = resolve_bill_columns(file, schema)
    dates = [f"“{name}”" for name in (settings.start, settings.end) if name]
    evidence = format_count(len(file.frame), "row") + (
        f", dated by {join_with_and(dates)}." if dates else "."
    )
    id_source = f"Its column “{settings.id}” matches"
    if reads := file.history.reads:
        evidence = f"{describe_reads(reads, len(file.frame))}."
        id_source = "They match"
    home_id = state.table.find_column(schema.id or settings.id)
    if home_id and file.find_column(settings.id):
        link = measure_link(state.table, home_id, file, settings.id)
        evidence += f" {id_source} {link.matched_count:,} of {link.home_count:,} homes."
        is_doubtful = link.home_share < MIN_MATCHED_SHARE
    else:
        evidence += " None of its columns matches the homes' IDs."
        is_doubtful = True
    return _build_file_decision(
        locate_file(state.data, schema.bills), file.name, "bills", evidence, is_doubtful
    )


def _iter_amount_decision(state: SetupState, file: RawTable) -> Iterator[Decision]:
    """Yield the column of amounts, where its name does not identify it."""
    if not (amount := file.find_column(state.schema.bills.amount)):
        return
    names = dict.fromkeys([amount, *list_amount_candidates(file, resolve_bill_columns(file, state.schema))])
    if others := [name for name in names if name != amount]:
        evidence = f"The names do not say which column is energy. The others are {join_with_and(others)}."
    else:
        evidence = "It is the only column of quantities."
    yield Decision(
        "bill amounts",
        Topic.BILLS,
        "Energy billed",
        amount,
        {name: name for name in names},
        evidence,
        bool(others),
        lambda schema, name: replace(schema, bills=replace(schema.bills, amount=name)),
    )


def _build_year_decision(year: int, years: list[int], evidence: str, is_doubtful: bool) -> Decision:
    """`year` is 0 if it is not settled."""
    return Decision(
        "study year",
        Topic.BILLS,
        "Study year",
        str(year),
        {str(option): str(option or "Not chosen") for option in sorted({*years, year})},
        evidence,
        is_doubtful,
        lambda schema, value: replace(schema, bills=replace(schema.bills, year=int(value))),
    )


def _iter_study_year(state: SetupState) -> Iterator[Decision]:
    if not (all_bills := [dataset.bills for dataset in state.data.datasets if dataset.bills is not None]):
        return
    bills = all_bills[0]
    years = 1970 + np.unique(to_month_number(np.append(bills.start, bills.end - 1))) // 12
    billed_count = np.count_nonzero(bills.bill_counts)
    in_year_count = np.count_nonzero(bills.sum_by_home(bills.days_in_year))
    evidence = f"{in_year_count:,} of {billed_count:,} billed homes have bills in it."
    if years.min() < years.max():
        evidence += f" The bills run from {years.min()} to {years.max()}."
    if in_year_count < billed_count:
        evidence += " The others' use in that year is modelled from their own bills."
    is_doubtful = bool(in_year_count < MIN_STUDY_YEAR_SHARE * billed_count)
    yield _build_year_decision(bills.year, years.tolist(), evidence, is_doubtful)


def _iter_weather_file(state: SetupState, file: RawTable) -> Iterator[Decision]:
    schema = state.schema
    settings = resolve_weather_columns(file, schema.weather, state.table)
    home_station = state.table.find_column(resolve_home_columns(state.table, schema.weather).home_station)
    evidence = f"{format_count(len(file.frame), 'row')} of temperatures"
    evidence += f", in “{settings.temperature}”." if settings.temperature else "."
    is_doubtful = False
    if home_station and file.find_column(settings.station):
        link = measure_link(state.table, home_station, file, settings.station)
        evidence += f" It has {link.matched_count:,} of the {link.home_count:,} stations in “{home_station}”."
        is_doubtful = link.matched_count < link.home_count
    if schema.weather.temperature:
        evidence += " That column was chosen because it follows the seasons."
    yield _build_file_decision(
        locate_file(state.data, schema.weather), file.name, "weather", evidence, is_doubtful
    )
    if schema.weather.unit or (settings.temperature and not parse_unit(settings.temperature)):
        yield Decision(
            "temperature unit",
            Topic.BILLS,
            "Unit of temperature",
            schema.weather.unit,
            {"": "From the values", **{str(unit): label for unit, label in UNIT_LABELS.items()}},
            "The column's name has no unit. Values that suit more than one unit stop the fit.",
            edit=lambda schema, unit: replace(schema, weather=replace(schema.weather, unit=unit)),
        )


def _describe_state_weather(state: SetupState) -> Decision:
    column = state.table.find_column(resolve_home_columns(state.table, state.schema.weather).home_state)
    has_weather = any(dataset.weather or dataset.sales for dataset in state.data.datasets)
    if column and (has_weather or not state.data.datasets):
        evidence = (
            "There is no file of weather, so each home takes NOAA's monthly temperatures for its state."
        )
    else:
        evidence = "Add a file of temperatures, so that the seasons can separate heating and cooling."
    return Decision(
        "state weather",
        Topic.BILLS,
        "Weather by state",
        column,
        state.build_column_options(column, "No weather"),
        evidence,
        not (column and (has_weather or not state.data.datasets)),
        lambda schema, name: replace(schema, weather=replace(schema.weather, home_state=name or NO_COLUMN)),
    )


def _describe_sales_in_use(state: SetupState) -> str:
    sales_by_fuel = {dataset.fuel.name: dataset.sales for dataset in state.data.datasets if dataset.sales}
    if not sales_by_fuel:
        return ""
    sales = next(iter(sales_by_fuel.values()))
    month_count = int(np.isfinite(sales.amounts).any(axis=0).sum())
    fuels = join_with_and(map(to_mid_sentence_case, sales_by_fuel))
    regions = f", in {sales.has_sales.sum():,} of {len(sales.regions):,} regions" if sales.regions[1:] else ""
    return f"The fit uses {format_count(month_count, 'month')} of {fuels}{regions}."


def _iter_sales_file(state: SetupState, file: RawTable) -> Iterator[Decision]:
    schema = state.schema
    evidence = f"{format_count(len(file.frame), 'row')} of monthly totals. {_describe_sales_in_use(state)}"
    yield _build_file_decision(locate_file(state.data, schema.sales), file.name, "sales", evidence.strip())
    if "bills" in state.data.source.attached or schema.recognised or not schema.fuels:
        return
    try:
        months = np.concatenate([frame.index for frame in read_sales(file, schema).values()])
    except UserError:
        return  # Building the datasets reports this error.
    years = 1970 + np.unique(months // 12)
    year = next((dataset.sales.year for dataset in state.data.datasets if dataset.sales), schema.bills.year)
    evidence = f"The year of the homes' annual bills. The sales run from {years.min()} to {years.max()}."
    yield _build_year_decision(year, years.tolist(), evidence, is_doubtful=len(years) > 1)


def _describe_shipped_sales(state: SetupState) -> Decision:
    evidence = _describe_sales_in_use(state) or "Sales by month narrow the estimates of heating and cooling."
    return Decision(
        "shipped sales",
        Topic.BILLS,
        "Monthly sales",
        state.schema.sales.source or "none",
        {"eia": "EIA's sales by state", "none": "No sales"},
        evidence,
        edit=lambda schema, source: replace(schema, sales=replace(schema.sales, source=source)),
    )


def iter_file_decisions(state: SetupState) -> Iterator[Decision]:
    attached = state.data.source.attached
    yield _describe_homes(state)
    yield from _iter_joins(state)
    for file in state.unused_files:
        yield _build_file_decision(file.location, "", "unused", file.reason, file.is_doubtful)
    if bills := attached.get("bills"):
        yield _describe_bills(state, bills)
        for location in locate_more_bills(state.data):
            yield _build_file_decision(location, "", "bills", "It is read together with the other bills.")
        if not bills.history.reads:
            yield from _iter_amount_decision(state, bills)
        yield from _iter_study_year(state)
    if weather := attached.get("weather"):
        yield from _iter_weather_file(state, weather)
    elif bills or ("sales" in attached and not state.schema.recognised):
        yield _describe_state_weather(state)
    if sales := attached.get("sales"):
        yield from _iter_sales_file(state, sales)
    elif not load_survey_regions(state.schema.recognised).empty:
        yield _describe_shipped_sales(state)
