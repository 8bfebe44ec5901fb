"""Reading of a user's table of monthly sales."""

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.billing.column_names import parse_heading_unit, resolve_column, strip_unit_gloss
from recs_desktop.billing.detection import encode_labels
from recs_desktop.billing.weather.columns import normalize_station_name
from recs_desktop.billing.weather.states import parse_state_code
from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import to_month_number
from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.io.codes import match_codes
from recs_desktop.io.dates import parse_days, read_dates, read_split_dates
from recs_desktop.schema.data_schema import DataSchema, DateOrder, Fuel, SalesFile
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.numeric_columns import check_no_currency, read_valid_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import (
    ELECTRICITY,
    get_heat_content,
    infer_fuel_from_name,
    infer_fuel_from_unit,
)

# EIA and other agencies write these for a value that is withheld or not available.
MISSING_CODES = ("NA", "N/A", "W", "-", "--", ":", "..")


def normalize_area_name(name: str) -> str:
    """Return a key under which two spellings of a state or a station are equal."""
    return parse_state_code(name) or normalize_station_name(name)


def resolve_sales_columns(file: RawTable, settings: SalesFile) -> SalesFile:
    """Return `settings` with each unset column inferred from the names in `file`."""
    amount = resolve_column(file, settings.amount, "sales", "amount")
    if not amount:
        with_unit = [name for name in file.frame.columns if parse_heading_unit(name)]
        amount = with_unit[0] if len(with_unit) == 1 else ""
    return replace(
        settings,
        area=resolve_column(file, settings.area, "station", "state", "area"),
        year=resolve_column(file, settings.year, "year"),
        month=resolve_column(file, settings.month, "month", "date"),
        amount=amount,
        fuel=resolve_column(file, settings.fuel, "fuel"),
        unit=resolve_column(file, settings.unit, "unit"),
        customers=resolve_column(file, settings.customers, "customers"),
    )


def read_sales(file: RawTable, schema: DataSchema) -> dict[str, pd.DataFrame]:
    """Return the sales of each fuel of `schema` that `file` has, by fuel name.

    A frame has a row for each month since January 1970, and a column for each `normalize_area_name`. If the
    file names no areas, its one column is "".
    """
    settings = resolve_sales_columns(file, schema.sales)
    for column, description in ((settings.month, "months"), (settings.amount, "amounts")):
        if not column:
            raise UserError(
                f"{file.name} has no column of {description}. Monthly sales need the columns year, month and "
                "amount, and state or station if they are for several areas."
            )
    amounts = _read_positive_numbers(file, settings.amount, schema)
    file = file.select_rows(~np.isnan(amounts))
    amounts = amounts[~np.isnan(amounts)]
    if not len(amounts):
        raise UserError(f"{file.name}, column {settings.amount}: every amount is blank.")
    rows = pd.DataFrame({"month": _read_months(file, settings), "area": _read_areas(file, settings)})
    rows["amount"] = amounts
    rows["customers"] = (
        _read_positive_numbers(file, settings.customers, schema) if settings.customers else 1.0
    )
    unit_indices, units = _read_units(file, settings)
    frames = {}
    for fuel, is_selected in _select_fuel_rows(file, settings, schema.fuels, units):
        fuel_rows = rows[is_selected]
        is_repeated = np.zeros(len(rows), dtype=bool)
        is_repeated[is_selected] = fuel_rows.duplicated(["month", "area"])
        message = (
            "an earlier row has the same month, area and fuel. Keep one row of residential sales for each."
        )
        raise_if_invalid(file.build_issues(is_repeated, settings.month, message))
        values = fuel_rows["amount"] * _get_unit_factors(file, fuel, unit_indices[is_selected], units)
        frames[fuel.name] = fuel_rows.assign(value=values * _compute_customer_factors(fuel_rows)).pivot(
            index="month", columns="area", values="value"
        )
    return frames


def _read_positive_numbers(file: RawTable, column: str, schema: DataSchema) -> FloatArray:
    """Return the values of `column`, with NaN for a blank or a missing-value code."""
    is_missing = match_codes(file.get_column(column), (*MISSING_CODES, *schema.missing))
    present = file.select_rows(~is_missing)
    raise_if_invalid(check_no_currency(present, column))
    values = np.full(len(is_missing), np.nan)
    values[~is_missing] = read_valid_numbers(present, column)
    message = "“{}” is not above 0. Leave it blank if the month's value is unknown."
    raise_if_invalid(file.build_issues(values <= 0, column, message))
    return values


def _read_months(file: RawTable, settings: SalesFile) -> IndexArray:
    """Return each row's month since January 1970, from a year and a month or from a date."""
    column = file.get_column(settings.month)
    raise_if_invalid(file.build_issues(column.isna().to_numpy(), settings.month, "the month is blank."))
    if settings.year and np.isnan(parse_days(column, "")).all():
        return to_month_number(read_split_dates(file, [settings.year, settings.month]).days)
    # Under the wrong order, the first days of twelve months are twelve days of January.
    orders: tuple[DateOrder, ...] = ("day-first", "month-first")
    order = max(
        orders,
        key=lambda order: len(np.unique(to_month_number(np.nan_to_num(parse_days(column, order))))),
    )
    return to_month_number(read_dates(file, settings.month, order).days)


def _read_areas(file: RawTable, settings: SalesFile) -> np.ndarray:
    indices, labels = encode_labels(file, settings.area)
    areas = np.array([normalize_area_name(label) for label in labels])[indices]
    if settings.area:
        raise_if_invalid(file.build_issues(areas == "", settings.area, "the area is blank."))
    return areas


def _read_units(file: RawTable, settings: SalesFile) -> tuple[IndexArray, list[str]]:
    """Return each row's index in a list of units, from the unit column or else the amount's heading."""
    indices, labels = encode_labels(file, settings.unit)
    return indices, [strip_unit_gloss(label) or parse_heading_unit(settings.amount) for label in labels]


def _select_fuel_rows(
    file: RawTable, settings: SalesFile, fuels: tuple[Fuel, ...], units: list[str]
) -> list[tuple[Fuel, BoolArray]]:
    """Return each of `fuels` that the file has, with a mask of its rows.

    A row's fuel is the one that it names, or else the one that its unit implies, or else the main fuel.
    """
    indices, labels = encode_labels(file, settings.fuel)
    if settings.fuel:
        raise_if_invalid(
            file.build_issues(np.array(labels)[indices] == "", settings.fuel, "the fuel is blank.")
        )
    else:
        indices = _read_units(file, settings)[0]
        labels = [_infer_fuel(unit, settings.amount, fuels) for unit in units]
    row_types = np.array([_get_fuel_type(label) for label in labels])[indices]
    selections = [(fuel, row_types == _get_fuel_type(fuel.name)) for fuel in fuels]
    if not any(is_selected.any() for _, is_selected in selections):
        raise UserError(
            f"{file.name}, column {settings.fuel or settings.unit or settings.amount}: it has sales of "
            f"{join_with_and(sorted({labels[index] for index in np.unique(indices)}))}, but the survey has "
            f"{join_with_and(fuel.name for fuel in fuels)}. Give the sales of the survey's fuels."
        )
    return [(fuel, is_selected) for fuel, is_selected in selections if is_selected.any()]


def _get_fuel_type(name: str) -> str:
    return infer_fuel_from_name(name) or name.strip().casefold()


def _infer_fuel(unit: str, heading: str, fuels: tuple[Fuel, ...]) -> str:
    fuel_type = infer_fuel_from_name(heading) or infer_fuel_from_unit(unit)
    has_electricity = any(_get_fuel_type(fuel.name) == ELECTRICITY for fuel in fuels)
    # Gas and district heat are also sold by the kWh.
    is_shared_unit = not has_electricity and infer_fuel_from_unit(fuels[0].unit) == fuel_type == ELECTRICITY
    return fuels[0].name if is_shared_unit or not fuel_type else fuel_type


def _get_unit_factors(file: RawTable, fuel: Fuel, unit_indices: IndexArray, units: list[str]) -> FloatArray:
    """Return the factors that put a fuel's rows in one unit. Only the sales' proportions are used."""
    used_units = sorted({units[index] for index in np.unique(unit_indices)})
    if len(used_units) == 1:
        return np.ones(len(unit_indices))
    factors = np.array([get_heat_content(unit, fuel.name, {}) for unit in units])[unit_indices]
    if not factors.all():
        unit_list = join_with_and(unit or "(blank)" for unit in used_units)
        raise UserError(
            f"{file.name}: the sales of {fuel.name} are in {unit_list}, "
            "which cannot be converted to one unit. Give them all in the same unit."
        )
    return factors


def _compute_customer_factors(rows: pd.DataFrame) -> pd.Series:
    """Return the factors that hold each area's number of customers at its mean, if every row has one."""
    customers = rows["customers"].groupby(rows["area"])
    return (customers.transform("mean", skipna=False) / rows["customers"]).fillna(1.0)
