"""Inferring from the first rows of a table whether it holds reads, and the roles of its columns."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import NO_COLUMN, find_default_column, is_known_unit
from recs_desktop.billing.columns import (
    BILL_COLUMN_ROLES,
    AmountColumn,
    find_amount_columns,
    resolve_bill_columns,
)
from recs_desktop.billing.detection import EXPORT, find_date_columns, get_label_columns
from recs_desktop.billing.reads.home_ids import MIN_DISTINCTIVE_LENGTH, HomeIds
from recs_desktop.billing.reads.time_columns import (
    END_NAME,
    START_NAME,
    has_several_times,
    is_time_of_day,
    join_date_parts,
    resolve_time_columns,
)
from recs_desktop.billing.reads.timestamps import has_utc_times, split_timestamps
from recs_desktop.billing.reads.wide_tables import (
    WideLayout,
    find_day_columns,
    find_home_columns,
    find_period_columns,
)
from recs_desktop.core.errors import UserError
from recs_desktop.io.dates import parse_days
from recs_desktop.schema.data_schema import BillsFile, DataSchema
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.schema.units import infer_fuel_from_name

MIN_TIMES_PER_DATE = 2.5
MAX_SAMPLE_ROWS = 50_000
MAX_CANDIDATE_COUNT = 6
MIN_REGISTER_STEPS = 30
POWER_UNIT = re.compile(r"(?i)(?<![a-z/])(k?w)(?:atts?)?(?![a-z/])")
_DEFAULTS_KEY = re.compile(r"(?i)uom|unit|resource|^service( type)?$|fuel")


@dataclass(frozen=True, eq=False)
class ReadLayout:
    """How the tables with one set of column names are read."""

    settings: BillsFile
    """The roles of the columns, after `prepare_table`."""
    wide: WideLayout | None
    amounts: list[AmountColumn]
    """Empty if no column of amounts was found."""
    candidates: dict[str, str]
    """The columns with no role that may distinguish meters or tariffs, by their fields in a `ReadStore`."""
    needs_import: bool
    """The table is wide, sub-daily, cumulative or in UTC, so the cleaning of bills cannot read it."""

    @property
    def date_column(self) -> str:
        return self.settings.start or self.settings.end

    @property
    def time_label(self) -> str:
        """The end of its interval that a read's time denotes, or "" if no setting or name says which."""
        name = self.settings.time or self.date_column
        if self.settings.time_label:
            return self.settings.time_label
        if START_NAME.search(name) or (self.settings.start and self.settings.end):
            return "start"
        return "end" if END_NAME.search(name) else ""

    def prepare_table(self, table: RawTable) -> RawTable:
        """Return `table` in long format, with its dates in one column."""
        table = join_date_parts(table)
        return self.wide.melt_table(table, self.settings.missing) if self.wide else table


def _select_head(table: RawTable, row_count: int) -> RawTable:
    return dataclasses.replace(table, frame=table.frame.head(row_count))


def _find_id_column(table: RawTable, settings: BillsFile, home_ids: HomeIds) -> str:
    """Return the column, if any, with the homes' IDs. One that counts a home's rows is not among them."""
    timestamps = list(filter(None, map(table.find_column, (settings.start, settings.end, settings.time))))
    has_distinct_times = (
        bool(timestamps) and len(table.frame) > 1 and not table.frame.duplicated(timestamps).any()
    )
    other_roles = {
        table.find_column(getattr(settings, role))
        for role in BILL_COLUMN_ROLES
        if role not in ("id", "meter")
    }
    for name in dict.fromkeys(filter(None, [table.find_column(settings.id), *table.frame.columns[:50]])):
        values = table.frame[name].dropna().unique()
        texts = list(map(format_code, values[:1000].tolist()))
        is_named = name == table.find_column(settings.id) or name.casefold() == home_ids.column.casefold()
        is_distinctive = name not in other_roles and min(map(len, texts), default=0) >= MIN_DISTINCTIVE_LENGTH
        is_counter = has_distinct_times and len(values) == len(table.frame)
        if (is_named or is_distinctive) and not is_counter and any(map(home_ids.find_id, texts)):
            return name
    is_shared = settings.id and not has_distinct_times and table.get_column(settings.id).nunique() > 1
    return settings.id if is_shared else ""


def get_preamble_defaults(table: RawTable) -> tuple[str, str]:
    """Return the fuel and the unit that the lines above the column names give. Either may be empty."""
    texts = [text for key, text in table.preamble.items() if _DEFAULTS_KEY.search(key)]
    return next(filter(None, map(infer_fuel_from_name, texts)), ""), next(filter(is_known_unit, texts), "")


def _find_amounts(table: RawTable, settings: BillsFile) -> list[AmountColumn]:
    """Return the columns of energy or, failing that, one of power. The preamble may give fuel and unit."""
    try:
        amounts = find_amount_columns(table, settings)
    except UserError:
        names = [name for name in table.frame.columns if POWER_UNIT.search(name)]
        amounts = [AmountColumn(name) for name in names if len(names) == 1]
    fuel, unit = get_preamble_defaults(table)
    return [
        dataclasses.replace(
            column,
            fuel=column.fuel or fuel,
            unit=column.unit or "".join(POWER_UNIT.findall(column.name)[:1]) or unit,
        )
        for column in amounts
        if not column.month
    ]


def _complete_label_roles(table: RawTable, settings: BillsFile, explicit: BillsFile) -> BillsFile:
    """Assign the label roles by name or by value, since later rows may differ where the first do not."""
    roles = {role: find_default_column(table, role) for role in ("meter", "tariff", "direction")}
    directions = (
        name
        for name, labels in get_label_columns(table).items()
        if any(EXPORT.search(label) or re.match("(?i)import|delivered", label) for label in labels)
    )
    roles["direction"] = roles["direction"] or next(directions, "")
    changes: dict[str, Any] = {
        role: name
        for role, name in roles.items()
        if name not in ("", settings.id)
        and not (getattr(settings, role) or getattr(explicit, role))
        and (role != "tariff" or table.frame[name].dtype.kind != "f")
    }
    return replace(settings, **changes)


def _find_candidates(table: RawTable, settings: BillsFile, amounts: list[AmountColumn]) -> dict[str, str]:
    assigned = {table.find_column(getattr(settings, role)) for role in BILL_COLUMN_ROLES}
    assigned |= {*find_date_columns(table), *table.history.repeated, *(column.name for column in amounts)}
    names = [
        str(name)
        for name, values in table.frame.items()
        if name not in assigned
        and values.dtype.kind != "f"
        and values.nunique() <= len(values) / 10
        and not is_time_of_day(values)
    ]
    names.sort(key=lambda name: table.frame[name].dtype != "str")
    return {f"candidate {index}": name for index, name in enumerate(names[:MAX_CANDIDATE_COUNT])}


def _build_read_keys(table: RawTable, settings: BillsFile) -> pd.DataFrame:
    """Return each row's "home", and the texts of its "date" and "time"."""
    indices, dates, times = split_timestamps(table.get_column(settings.start or settings.end))
    keys = pd.DataFrame({"home": 0, "date": dates.take(indices), "time": times.take(indices)})
    if settings.id:
        keys["home"] = table.get_column(settings.id).array
    if settings.time:
        keys["time"] = table.get_column(settings.time).astype("str").fillna("").array
    return keys


def _is_cumulative(table: RawTable, column: str, keys: pd.DataFrame) -> bool:
    """Return whether the amounts in `column` rise from each day to the next, as a register's readings do."""
    values = table.get_column(column)
    if values.dtype.kind not in "fi":
        return False
    for order in ("day-first", "month-first"):
        reads = keys.assign(value=values.to_numpy(), day=parse_days(keys["date"], order))
        daily = reads.groupby(["home", "day"])["value"].agg(["min", "max"]).reset_index()
        previous = daily.groupby("home").shift()
        steps = (daily["min"] - previous["max"])[daily["day"] - previous["day"] == 1].dropna()
        rises = (daily["max"] > previous["max"])[steps.index]
        if len(steps) >= MIN_REGISTER_STEPS and (steps >= 0).mean() > 0.97 and rises.mean() > 0.5:
            return True
    return False


def _has_interval_times(keys: pd.DataFrame, times: list[str], is_partial: bool) -> bool:
    if len(times) < MIN_TIMES_PER_DATE:
        return False
    dates = keys.drop_duplicates().groupby("home")["date"]
    # The first rows of a large, shuffled file may have one read for each date, but share a few times.
    is_regular = is_partial and len(times) < min(len(keys) / 100, 1441)
    return is_regular or bool((dates.size() > MIN_TIMES_PER_DATE * dates.nunique()).any())


def _find_wide_layout(
    table: RawTable, settings: BillsFile, home_ids: HomeIds, is_one_home: bool
) -> WideLayout | None:
    date_column = settings.start or settings.end
    periods = None
    if date_column and not (settings.time or has_several_times(table.get_column(date_column))):
        periods = find_period_columns(table)
    if settings.id or (periods and is_one_home):
        return periods
    # Headings from 1 to 24 may be IDs too, but then the survey has as many homes.
    if periods and len(periods.headings) != len(home_ids.home_table.frame):
        return periods
    return find_home_columns(table, settings, home_ids) or periods


def _resolve_roles(table: RawTable, schema: DataSchema, home_ids: HomeIds) -> BillsFile:
    settings = resolve_time_columns(table, resolve_bill_columns(table, schema), schema.bills)
    return settings if schema.bills.id else replace(settings, id=_find_id_column(table, settings, home_ids))


def infer_layout(
    table: RawTable,
    schema: DataSchema,
    home_ids: HomeIds,
    is_partial: bool = False,
    is_one_home: bool = False,
) -> ReadLayout:
    """Infer the layout of `table`, which `is_partial` if more rows follow.

    `is_one_home` says that its file is one of several, and so has no column for each home.
    """
    explicit = schema.bills
    missing = (*schema.missing, *explicit.missing)
    table = join_date_parts(table)
    if not (wide := find_day_columns(table)):
        settings = _resolve_roles(
            _select_head(table, 10 * MAX_SAMPLE_ROWS // len(table.frame.columns)), schema, home_ids
        )
        wide = _find_wide_layout(table, settings, home_ids, is_one_home)
    if wide:
        table = wide.melt_table(_select_head(table, MAX_SAMPLE_ROWS // len(wide.headings) + 2), missing)
        roles: dict[str, Any] = ({"start": NO_COLUMN} if "end" in wide.roles else {}) | wide.roles
        explicit = replace(explicit, **roles)
        settings = _resolve_roles(table, replace(schema, bills=explicit), home_ids)
    settings = replace(settings, missing=missing)
    if not (settings.start or settings.end):
        return ReadLayout(settings, None, [], {}, needs_import=False)

    sample = _select_head(table, MAX_SAMPLE_ROWS)
    settings = _complete_label_roles(sample, settings, explicit)
    amounts = _find_amounts(sample, settings)
    keys = _build_read_keys(table, settings)
    times = keys["time"].unique().tolist()
    is_cumulative = (
        len(amounts) == 1
        and not (settings.register or explicit.register)
        and _is_cumulative(sample, amounts[0].name, keys.head(MAX_SAMPLE_ROWS))
    )
    if is_cumulative:
        settings = replace(settings, amount="", register=amounts[0].name)
    is_utc = has_utc_times(settings.start or settings.end, times) and not all(
        time.startswith("00:00") for time in times if time
    )
    needs_import = bool(wide) or is_cumulative or is_utc or _has_interval_times(keys, times, is_partial)
    return ReadLayout(settings, wide, amounts, _find_candidates(sample, settings, amounts), needs_import)
