"""Wide tables of reads, with a column for each home, for each day, or for each period of the day."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.billing.column_names import find_month_headings, is_cost_name, parse_heading_unit
from recs_desktop.billing.missing_values import read_masked_numbers
from recs_desktop.billing.reads.home_ids import HomeIds, list_name_candidates
from recs_desktop.billing.reads.timestamps import find_period_count
from recs_desktop.core.calendar import SECONDS_PER_DAY
from recs_desktop.io.dates import parse_days
from recs_desktop.schema.data_schema import BillsFile
from recs_desktop.schema.raw_table import RawTable

AMOUNT_COLUMN = "Amount read"
MIN_DAY_COLUMNS = 7
MAX_STEP_DAYS = 14


@dataclass(frozen=True, eq=False)
class WideLayout:
    headings: list[str]
    """The columns of amounts."""
    labels: dict[str, list[str]]
    """For each column that melting adds, its text for each of `headings`."""
    roles: dict[str, str]
    """The added columns, by their role in `BillsFile`."""

    def melt_table(self, table: RawTable, missing_codes: Sequence[str]) -> RawTable:
        """Return `table` with a row for each of its rows and `headings`."""
        frame = table.frame[self.headings]
        text_columns = frame.select_dtypes(exclude="number").columns
        frame = frame.assign(
            **{name: read_masked_numbers(table, name, missing_codes) for name in text_columns}
        )
        row_indices, heading_indices = np.divmod(np.arange(frame.size), len(self.headings))
        columns = {
            name: pd.array(texts, dtype="str").take(heading_indices) for name, texts in self.labels.items()
        }
        melted = table.frame.drop(columns=self.headings).take(row_indices)
        melted = melted.assign(**columns, **{AMOUNT_COLUMN: frame.to_numpy(float).ravel()})
        return dataclasses.replace(table, frame=melted)


def _build_layout(headings: list[str], role: str, column: str, texts: list[str]) -> WideLayout:
    labels = {column: texts}
    roles = {role: column, "amount": AMOUNT_COLUMN}
    if any(units := [parse_heading_unit(re.sub(r"(?i)(?<!m)\d+", " ", heading)) for heading in headings]):
        roles["unit"] = "Unit of the heading"
        labels[roles["unit"]] = units
    return WideLayout(headings, labels, roles)


def _select_energy_headings(groups: dict[str, list[str]]) -> list[list[str]]:
    """Return the groups of headings, by their shared words, that name a unit, or else the largest group."""
    groups = {words: names for words, names in groups.items() if not is_cost_name(words)}
    with_units = [names for words, names in groups.items() if parse_heading_unit(words)]
    return with_units or sorted(groups.values(), key=len)[-1:]


def find_day_columns(table: RawTable) -> WideLayout | None:
    """Find headings that are dates or timestamps, such as 2023-01-31 or kwh_20230131."""
    if len(table.frame.columns) < MIN_DAY_COLUMNS:
        return None
    names = pd.Series(table.frame.columns, dtype="str")
    is_date = ~np.isnan(np.fmax(parse_days(names, "day-first"), parse_days(names, "month-first")))
    texts = names.where(is_date, names.str.replace(r"^\D*", "", regex=True))
    days = [parse_days(texts, order) for order in ("day-first", "month-first")]
    is_date = ~np.isnan(np.fmax(*days))
    steps = [np.diff(np.unique(values[is_date])) for values in days if not np.isnan(values[is_date]).any()]
    is_frequent = any(len(step) >= MIN_DAY_COLUMNS - 1 and np.median(step) <= MAX_STEP_DAYS for step in steps)
    # Monthly headings such as 01/02/2023 are also consecutive days with the month first.
    is_monthly = any(len(step) and 28 <= np.median(step) <= 31 for step in steps)
    if not is_frequent or is_monthly:
        return None
    dates = dict(zip(names[is_date], texts[is_date], strict=True))
    groups = defaultdict(list)
    for name, text in dates.items():
        groups[name.removesuffix(text)].append(name)
    headings = [name for group in _select_energy_headings(groups) for name in group]
    return (
        _build_layout(headings, "end", "Date of the heading", [dates[name] for name in headings])
        if headings
        else None
    )


def find_period_columns(table: RawTable) -> WideLayout | None:
    """Find a heading for each period of a day, such as 00:30, 1 AM, HE01 or hh_47.

    Only their order matters, since they are summed to the row's date.
    """
    groups = defaultdict(list)
    for name in table.frame.columns:
        if re.search(r"\d", name):
            groups[re.sub(r"(?i)[\d\W_]+|(?<![a-z])[ap]m\b", " ", name).strip()].append(name)
    day_groups = {words: names for words, names in groups.items() if find_period_count(len(names))}
    if not (selected := _select_energy_headings(day_groups)):
        return None
    headings = selected[0]
    if 2 * sum(heading.year > 0 for heading in find_month_headings(table).values()) > len(headings):
        return None
    step = SECONDS_PER_DAY // find_period_count(len(headings))
    seconds = [min(index * step, SECONDS_PER_DAY - len(headings) + index) for index in range(len(headings))]
    times = [f"{second // 3600}:{second // 60 % 60:02}:{second % 60:02}" for second in seconds]
    return _build_layout(headings, "time", "Start time of the heading", times)


def find_home_columns(table: RawTable, settings: BillsFile, home_ids: HomeIds) -> WideLayout | None:
    """Find headings that are, or contain, the IDs of the homes."""
    assigned = set(map(table.find_column, (settings.start, settings.end, settings.time, settings.unit)))
    names = [name for name in table.frame.columns if name not in assigned]
    ids = home_ids.assign_ids(list(map(list_name_candidates, names)))
    match_count = len(set(ids) - {""})
    if match_count < max(2, min(len(names), len(home_ids.home_table.frame)) / 2):
        return None
    # Other numeric columns are melted too, so that the reconciliation reports them as unmatched.
    texts = {
        name: home_id or name
        for name, home_id in zip(names, ids, strict=True)
        if home_id or (re.search(r"\d", name) and table.frame[name].dtype.kind in "fi")
    }
    return _build_layout(list(texts), "id", "ID of the heading", list(texts.values()))
