"""Detection of the fuels that a survey has bills for, in a file of dated bills or in annual columns."""

import dataclasses
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from recs_desktop.billing.column_names import (
    find_month_headings,
    is_cost_name,
    is_known_unit,
    strip_unit_gloss,
)
from recs_desktop.billing.columns import find_amount_columns, get_column_unit, resolve_bill_columns
from recs_desktop.billing.detection import (
    EXPORT,
    NOT_ENERGY_UNIT,
    OTHER_COMMODITY,
    PRODUCTION,
    encode_labels,
)
from recs_desktop.billing.ids import match_ids
from recs_desktop.core.arrays import IndexArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.io.dates import VALID_YEARS
from recs_desktop.preprocessing.setup.estimate_sources import get_standard_spelling
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import ELECTRICITY, infer_fuel_from_name, infer_fuel_from_unit

SAMPLE_ROW_COUNT = 2_000
MIN_DISTINCT_AMOUNTS = 8
"""A numeric column with fewer distinct values holds codes or counts."""

_CONSUMPTION_NAME = re.compile(r"(?i)bill|consum|usage|verbrauch|verbruik|conso|forbruk|förbrukning")
_TOTAL_NAME = re.compile(r"(?i)total|annual|year|bill")
_NOT_ANNUAL_NAME = re.compile(
    r"(?i)/(?!\s*(y|a\b))|month|daily|(?<![a-z])(per(?!\W*(year|annum))|rate|peak|max)(?![a-z])"
)
_GENERIC_WORDS = re.compile(r"(?i)natural|fuel|heat(ing)?|used?|[\W\d_]")
SOLAR_NAME = re.compile(r"(?i)(?<![a-z])pv(?![a-z])|solar|generat|photovolt")
END_USE_NAME = re.compile(
    r"(?i)heat|cool|(?<![a-z])(ac|dhw|tv|ev)(?![a-z])|water|light|fridge|refrig|freez|cook|dry|wash|pool|fan"
    r"|applian|plug|other|misc"
)


@dataclass
class BilledFuel:
    """The rows of a file of bills that are of one fuel."""

    name: str
    is_named: bool
    """Whether the file names the fuel. If not, `name` follows from the unit or is the default."""
    labels: set[str] = field(default_factory=set)
    """The texts in the file's column of fuels that these rows have."""
    bill_counts_by_unit: Counter[str] = field(default_factory=Counter)
    home_indices: set[int] = field(default_factory=set)

    @property
    def unit(self) -> str:
        """The unit of most bills, or "" if the file states none."""
        return next((unit for unit, _ in self.bill_counts_by_unit.most_common() if unit), "")


def _name_fuel(label: str, unit: str, schema: DataSchema) -> str:
    """Return the fuel of the bills with `label` and `unit`, or "" for rows that are not consumption."""
    if label in schema.bills.fuel_names:
        return schema.bills.fuel_names[label]
    if name := infer_fuel_from_name(label):
        return name
    is_other = OTHER_COMMODITY.search(label) or EXPORT.search(label) or PRODUCTION.search(label)
    if is_other or NOT_ENERGY_UNIT.fullmatch(unit):
        return ""
    return label or infer_fuel_from_unit(unit) or ELECTRICITY


@memoize_on_instance
def _match_homes(homes: RawTable, home_id: str, bill_id: str) -> IndexArray:
    """Return the index of each attached bill's home, or −1 for a bill of no home.

    If the IDs cannot be matched, which building the datasets reports, each ID of the bills counts as a home.
    """
    file = homes.attached["bills"]
    try:
        matches = match_ids(file, bill_id, homes, home_id or bill_id)
    except UserError:
        return encode_labels(file, bill_id)[0]
    return np.where(matches.is_selected, matches.home, -1)


def list_billed_fuels(raw_table: RawTable, schema: DataSchema) -> list[BilledFuel]:
    """Return the fuels in the bills attached to `raw_table`, electricity first and then by number of homes.

    The list is empty if the columns of amounts are not settled, which building the datasets reports.
    """
    if not (file := raw_table.attached.get("bills")):
        return []
    fuels: dict[str, BilledFuel] = {}
    try:
        settings = resolve_bill_columns(file, schema)
        label_indices, labels = encode_labels(file, settings.fuel)
        unit_indices, units = encode_labels(file, settings.unit)
        bill_homes = _match_homes(raw_table, schema.id, settings.id)
        columns = [
            (column, file.get_column(column.name).notna()) for column in find_amount_columns(file, settings)
        ]
    except UserError:
        return []
    rows = pd.DataFrame({"home": bill_homes, "label": label_indices, "unit": unit_indices})
    for column, has_amount in columns:
        groups = rows[has_amount.to_numpy() & (bill_homes >= 0)].groupby(["label", "unit"]).home
        for (label_index, unit_index), home_indices in groups:
            label = column.fuel or labels[label_index]
            unit = strip_unit_gloss(units[unit_index]) or column.unit
            if name := _name_fuel(label, unit, schema):
                fuel = fuels.setdefault(name, BilledFuel(name, is_named=False))
                fuel.is_named |= bool(label)
                fuel.labels |= {labels[label_index]} - {""}
                fuel.bill_counts_by_unit[get_standard_spelling(unit, name)] += len(home_indices)
                fuel.home_indices.update(home_indices.unique().tolist())
    return sorted(fuels.values(), key=lambda fuel: (fuel.name != ELECTRICITY, -len(fuel.home_indices)))


def list_amount_columns(table: RawTable) -> list[str]:
    """Return the columns of `table` that hold quantities other than money, as opposed to codes or text."""
    names = []
    table = dataclasses.replace(table, frame=table.frame.head(SAMPLE_ROW_COUNT))
    for name, column in table.frame.items():
        if name not in table.history.repeated and not is_cost_name(name):
            is_numeric = column.dtype.kind in "fiu" or not read_numbers(table, name)[1]
            if is_numeric and column.nunique() >= min(MIN_DISTINCT_AMOUNTS, column.count()) > 0:
                names.append(str(name))
    return names


def _infer_column_fuel(raw_table: RawTable, column: str) -> str:
    """Return the fuel whose annual consumption `column` is named as, or ""."""
    title = f"{column} {raw_table.column_labels.get(column, '')}"
    unit = get_column_unit(raw_table, column)
    is_total = _CONSUMPTION_NAME.search(title) or _TOTAL_NAME.search(title)
    name = infer_fuel_from_name(title)
    if SOLAR_NAME.search(title) or EXPORT.search(title) or _NOT_ANNUAL_NAME.search(column):
        return ""
    if name:
        values = raw_table.frame[column].dropna()
        holds_years = values.dtype.kind in "fiu" and values.isin(VALID_YEARS).all()
        is_bare_name = len(_GENERIC_WORDS.sub(" ", column).split()) <= 1
        return name if is_known_unit(unit) or ((is_total or is_bare_name) and not holds_years) else ""
    return infer_fuel_from_unit(unit) or (ELECTRICITY if _CONSUMPTION_NAME.search(title) else "")


def find_annual_bill_columns(raw_table: RawTable, schema: DataSchema) -> dict[str, list[str]]:
    """Return, by fuel, the columns of `raw_table` that may hold its annual bill, the likeliest first.

    A fuel's total is at least as large as any end use, so the candidates are ranked by their sums.
    """
    excluded = {schema.id, schema.weight, *schema.replicates, *find_month_headings(raw_table)}
    excluded |= {join.row_column for join in raw_table.history.joins}
    columns_by_fuel: dict[str, list[str]] = {}
    for name in list_amount_columns(raw_table):
        if name not in excluded and (fuel_name := _infer_column_fuel(raw_table, name)):
            columns_by_fuel.setdefault(fuel_name, []).append(name)

    def rank_column(name: str) -> tuple[bool, bool, float]:
        has_unit = is_known_unit(get_column_unit(raw_table, name))
        return not END_USE_NAME.search(name), has_unit, float(np.nansum(read_numbers(raw_table, name)[0]))

    fuel_names = sorted(columns_by_fuel, key=lambda name: name != ELECTRICITY)
    return {name: sorted(columns_by_fuel[name], key=rank_column, reverse=True) for name in fuel_names}
