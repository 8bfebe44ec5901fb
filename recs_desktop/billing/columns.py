"""Assigning roles to the columns of a bills file, and a fuel to each column of amounts."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import (
    DEFAULT_COLUMN_NAMES,
    find_default_column,
    find_month_headings,
    is_cost_name,
    is_known_unit,
    normalize_label,
    parse_heading_unit,
    resolve_column,
)
from recs_desktop.billing.detection import (
    EXPORT,
    detect_label_roles,
    find_date_columns,
    has_repeated_levels_within_homes,
    rank_date_pairs,
)
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import BillsFile, DataSchema
from recs_desktop.schema.numeric_columns import find_currency_rows
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import infer_fuel_from_name, infer_fuel_from_unit

BILL_COLUMN_ROLES = (
    *("id", "start", "end", "days", "amount", "register", "fuel", "unit", "cost", "status"),
    *("time", "delivery", "meter", "tariff", "direction", "exported"),
)
_TARIFF = re.compile(r"(?i)peak|shoulder|night|tier|block|(?<![a-z])(ht|nt)(?![a-z])")
_NOT_AN_AMOUNT = re.compile(r"(?i)/|(?<![a-z])(per|avg|average|demand|green|electronics?)(?![a-z])")
_AMOUNT_WORDS = re.compile(
    r"total|billed|used|usage|use|consumption|consumed|energy|quantity|amount|value|net|import(ed)?|delivered"
)


@dataclass(frozen=True)
class AmountColumn:
    name: str
    fuel: str = ""
    """The fuel in the heading or the settings. If empty, the file's fuel column gives it row by row."""
    unit: str = ""
    cost: str = ""
    """The name of the corresponding cost column."""
    month: int = 0
    """The month, 1 to 12, if the file has a column for each month; otherwise 0."""
    year: int = 0


@memoize_on_instance
def _find_cost_columns(file: RawTable) -> list[str]:
    """Return the columns with a currency in their name or in their first 1,000 values."""
    head = dataclasses.replace(file, frame=file.frame.head(1000))
    return [
        name
        for name in file.frame.columns
        if is_cost_name(name) or (name not in file.history.repeated and find_currency_rows(head, name).any())
    ]


def get_column_unit(file: RawTable, column: str) -> str:
    """Return the unit in the name of `column`, or else the one in the file's row of units."""
    unit_text = file.history.units.get(file.find_column(column), "")
    return parse_heading_unit(column) or parse_heading_unit(f"({unit_text})")


def _find_amount_column(file: RawTable, excluded: set[str]) -> str:
    """Return the single amount column, or "" if there is none or one for each fuel or tariff."""
    names = [name for name in file.frame.columns if name not in excluded]
    stems = {name: normalize_label(re.sub(r"[(\[].*", "", name)) for name in names}
    with_units = [
        name
        for name in names
        if is_known_unit(unit := get_column_unit(file, name))
        and not _AMOUNT_WORDS.sub("", normalize_label(name).replace(normalize_label(unit), ""))
    ]
    by_name = (
        [name for name in names if stems[name] == stem] for stem in DEFAULT_COLUMN_NAMES["amount"].split()
    )
    # An energy unit in the name outranks a bare "Amount", which is often money.
    candidates = with_units or next(filter(None, by_name), [])
    if len(candidates) > 1 and (totals := [name for name in candidates if "total" in name.casefold()]):
        candidates = totals
    return candidates[0] if len(candidates) == 1 else ""


def _is_fuel_amount(name: str) -> bool:
    has_fuel = infer_fuel_from_name(name) or is_known_unit(parse_heading_unit(name))
    return bool(has_fuel) and not _NOT_AN_AMOUNT.search(name)


def _find_meter_total(file: RawTable, columns: dict[str, str]) -> str:
    """Return the column "total" of reads with one date and no other amount. On a bill, it may be money."""
    has_other_amount = (
        columns["amount"] or columns["register"] or any(map(_is_fuel_amount, file.frame.columns))
    )
    is_bill = bool(columns["start"] and columns["end"]) or "bill" in columns["end"].casefold()
    total = file.find_column("total")
    return "" if has_other_amount or is_bill or total in _find_cost_columns(file) else total


def _find_export_column(file: RawTable, quantities: list[str]) -> str:
    """Return the column of exports. Beside a column of net amounts, utilities call it the generation."""
    names = [*filter(EXPORT.search, quantities), *map(file.find_column, ("export", "exported"))]
    if file.find_column("delivered"):
        names.append(file.find_column("received"))
    if file.find_column("net") and file.find_column("consumption"):
        names.append(file.find_column("generation"))
    return next(filter(None, names), "")


def _has_month_periods(file: RawTable) -> bool:
    """Return whether `file` names calendar months. Month numbers also need a column of years."""
    if not (month := find_default_column(file, "month")):
        return bool(find_month_headings(file))
    return file.get_column(month).dtype.kind not in "fiu" or bool(find_default_column(file, "year"))


def _choose_date_columns(
    file: RawTable, columns: dict[str, str], explicit: dict[str, str]
) -> tuple[str, str]:
    """Return the start and end columns.

    They are the ones found by name, unless another pair gives more bills that start where another ends.
    `columns` has the roles found so far, and `explicit` those that the user set.
    """
    start, end = columns["start"], columns["end"]
    if explicit.keys() >= {"start", "end"} or columns["days"]:
        return start, end
    shares = {
        pair: share
        for pair, share in rank_date_pairs(file, columns["id"], (start, end)).items()
        if all(
            role not in explicit or file.find_column(columns[role]) == name
            for role, name in zip(("start", "end"), pair, strict=True)
        )
    }
    if shares:
        return max(shares, key=lambda pair: shares[pair] + 0.05 * ((pair[0] == start) + (pair[1] == end)))
    if (
        not (start or end or explicit.keys() & {"start", "end"})
        and len(dates := find_date_columns(file)) == 1
    ):
        return "", "" if _has_month_periods(file) else dates[0]
    return start, end


def resolve_bill_columns(file: RawTable, schema: DataSchema) -> BillsFile:
    """Return `schema.bills` with its unset column roles inferred from the names and values in `file`."""
    settings = schema.bills
    if file.history.reads:
        # The columns of imported reads are named after their roles, apart from the first.
        roles = {role: role if role in file.frame else "" for role in BILL_COLUMN_ROLES}
        return replace(settings, **roles | {"id": file.frame.columns[0]}, amounts={})
    explicit = {role: getattr(settings, role) for role in BILL_COLUMN_ROLES if getattr(settings, role)}
    assigned = set(map(file.find_column, [*explicit.values(), *settings.amounts.values()]))
    columns = {
        role: find_default_column(file, role) if role in DEFAULT_COLUMN_NAMES else ""
        for role in BILL_COLUMN_ROLES
    }
    columns["id"] = resolve_column(file, settings.id) or file.find_column(schema.id) or columns["id"]
    detected = detect_label_roles(file, columns["id"])
    columns |= {role: columns[role] or names[0] for role, names in detected.items() if names}
    if detected["fuel"] and columns["fuel"] not in detected["fuel"]:
        columns["fuel"] = detected["fuel"][0]
    columns["status"] = columns["status"] or find_default_column(file, "vacant")
    columns["time"] = columns["time"] or find_default_column(file, "hour")
    costs = _find_cost_columns(file)
    quantities = [name for name in file.frame.columns if name not in costs and parse_heading_unit(name)]
    totals = [name for name in costs if not re.search(r"(?i)/|per\b|price|rate|tax|fixed|standing", name)]
    columns["cost"] = columns["cost"] or (
        totals[0] if len(totals) == 1 and not find_month_headings(file) else ""
    )
    columns["exported"] = _find_export_column(file, quantities)
    columns["amount"] = _find_amount_column(file, {*costs, *assigned, columns["exported"]})
    for role in ("meter", "tariff"):
        is_identity = columns[role] and has_repeated_levels_within_homes(file, columns["id"], columns[role])
        is_price = role == "tariff" and is_identity and file.get_column(columns[role]).dtype.kind == "f"
        if not is_identity or is_price or columns[role] in (columns["fuel"], columns["direction"]):
            columns[role] = ""
    columns = {
        role: "" if name in assigned and role != "direction" else name for role, name in columns.items()
    }
    columns |= {role: resolve_column(file, name) for role, name in explicit.items()}
    columns["start"], columns["end"] = _choose_date_columns(file, columns, explicit)
    if "amount" not in explicit:
        columns["amount"] = columns["amount"] or _find_meter_total(file, columns)
    if not (columns["end"] or columns["start"] or settings.start):
        columns["start"] = find_default_column(file, "month")
    if file.find_column(columns["delivery"]) == file.find_column(columns["end"]):
        columns["delivery"] = ""
    if settings.amounts or ("register" in explicit and columns["register"]):
        columns["amount"] = ""
    if columns["amount"] or settings.amounts or set(quantities) - {columns["register"]}:
        columns["register"] = resolve_column(file, settings.register)
    return replace(settings, **columns)


def resolve_source_columns(file: RawTable, schema: DataSchema) -> tuple[RawTable, BillsFile]:
    """Return a table with the column names of the user's file, and their roles, also for imported reads."""
    if not (reads := file.history.reads):
        return file, resolve_bill_columns(file, schema)
    roles: dict[str, Any] = dict.fromkeys(BILL_COLUMN_ROLES, "") | reads.roles
    return RawTable(file.name, pd.DataFrame(columns=list(reads.columns))), replace(schema.bills, **roles)


def find_identity_candidates(file: RawTable, settings: BillsFile) -> list[str]:
    """Return the columns with no role that might distinguish a home's meters or tariffs."""
    if file.history.reads:
        return []
    assigned = {file.find_column(getattr(settings, role)) for role in BILL_COLUMN_ROLES}
    assigned |= {
        *find_date_columns(file),
        *map(file.find_column, settings.amounts.values()),
        *_find_cost_columns(file),
        *find_month_headings(file),
    }
    return [
        name
        for name, values in file.frame.items()
        if isinstance(name, str)
        and name not in assigned
        and not (values.dtype.kind == "f" and (parse_heading_unit(name) or (values % 1 > 0).any()))
        and has_repeated_levels_within_homes(file, settings.id, name)
    ]


def list_used_columns(file: RawTable, schema: DataSchema) -> list[str]:
    """Return the columns that a project must store to read `file` again, including inferred ones."""
    settings = resolve_bill_columns(file, schema)
    return [
        *(getattr(settings, role) for role in BILL_COLUMN_ROLES),
        *detect_label_roles(file, settings.id)["status"],
        *find_identity_candidates(file, settings),
    ]


def _find_month_columns(file: RawTable) -> list[AmountColumn]:
    headings = find_month_headings(file)
    costs = {
        (month, year, infer_fuel_from_name(label)): name
        for name, (month, year, label) in headings.items()
        if is_cost_name(label)
    }
    columns = [
        AmountColumn(
            name,
            infer_fuel_from_name(label),
            parse_heading_unit(label),
            costs.get((month, year, infer_fuel_from_name(label)), ""),
            month,
            year,
        )
        for name, (month, year, label) in headings.items()
        if not is_cost_name(label)
    ]
    # If there is a column such as kwh_jan, then days_jan or temp_jan is not an amount.
    energy_columns = [column for column in columns if column.fuel or column.unit]
    labels = {headings[column.name].label for column in columns}
    if not energy_columns and len(labels) > 1:
        raise UserError(
            f"{file.name} has several sets of monthly columns. Name those of the amounts by their "
            "fuel or unit, as in kwh_2020_01."
        )
    return energy_columns or columns


def find_amount_columns(file: RawTable, settings: BillsFile) -> list[AmountColumn]:
    """Return the amount columns: one if a row is a bill, or one for each fuel, tariff or month."""
    if settings.amounts:
        return [
            AmountColumn(name, fuel, get_column_unit(file, name)) for fuel, name in settings.amounts.items()
        ]
    if not (settings.start or settings.end) and (months := _find_month_columns(file)):
        return months
    if name := settings.amount or settings.register:
        if is_cost_name(name) and not parse_heading_unit(name):
            raise UserError(
                f"{file.name}, column {name}: its name indicates money, so it is a cost. Choose a column of "
                "energy as the amount."
            )
        return [AmountColumn(name, "", get_column_unit(file, name), settings.cost)]
    cost_names = _find_cost_columns(file)
    costs = {infer_fuel_from_name(name): name for name in cost_names}
    assigned = {*cost_names, *(file.find_column(getattr(settings, role)) for role in BILL_COLUMN_ROLES)}
    columns = [
        AmountColumn(
            name,
            infer_fuel_from_name(name),
            parse_heading_unit(name),
            costs.get(infer_fuel_from_name(name) or "-", ""),
        )
        for name in file.frame.columns
        if _is_fuel_amount(name) and name not in assigned
    ]
    if not columns:
        hint = f" A column with a currency, such as {cost_names[0]}, is a cost." if cost_names else ""
        raise UserError(
            f"{file.name} has no column of energy amounts, and none for each month.{hint} Choose the column "
            "of its amounts."
        )
    fuel_types = [column.fuel or infer_fuel_from_unit(column.unit) for column in columns]
    repeated = [
        column.name
        for column, fuel_type in zip(columns, fuel_types, strict=True)
        if fuel_types.count(fuel_type) > 1
    ]
    if not all(map(_TARIFF.search, repeated)):
        raise UserError(
            f"{file.name} may have its amounts in {' and '.join(repeated)}. Choose the column of each fuel."
        )
    if len(columns) > 1:
        return columns
    return [dataclasses.replace(columns[0], cost=settings.cost or columns[0].cost)]


def match_fuel_name(text: str, fuels: Sequence[str], settings: BillsFile) -> str:
    """Return the name in `fuels` that the bill's fuel label `text` refers to, or "" if there is none."""
    if text in settings.fuel_names:
        return settings.fuel_names[text]
    name_matches = [name for name in fuels if name.casefold() == text.casefold()]
    type_matches = [
        name
        for name in fuels
        if infer_fuel_from_name(text) and infer_fuel_from_name(name) == infer_fuel_from_name(text)
    ]
    return next(iter(name_matches + type_matches), "")
