"""Annual solar generation. A home's gross use is its net bill plus its generation."""

import math

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.issues import ValidationIssue, raise_if_invalid
from recs_desktop.schema.numeric_columns import read_amounts
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import BTU_PER_UNIT, fill_btu_per_unit

MAX_MEDIAN_YIELD_KWH = 500_000
"""A larger median annual yield indicates that system sizes are in watts, not kW."""


def has_solar(fuel: Fuel) -> bool:
    return bool(fuel.solar.generation or fuel.solar.size)


def _read_optional_amounts(raw_table: RawTable, column: str, quantity: str) -> FloatArray:
    if not column:
        return np.full(len(raw_table.frame), np.nan)
    values, issues = read_amounts(raw_table, column, quantity)
    raise_if_invalid(issues)
    return values


def _estimate_generation_from_size(raw_table: RawTable, fuel: Fuel) -> FloatArray:
    solar = fuel.solar
    btu = fill_btu_per_unit(fuel).btu_per_unit
    kwh = np.nan_to_num(_read_optional_amounts(raw_table, solar.size, "system's size")) * solar.kwh_per_kw
    if not solar.size:
        return kwh
    if not (math.isfinite(solar.kwh_per_kw) and solar.kwh_per_kw > 0):
        raise UserError(f"{fuel.name}: the kWh that each kW of solar yields must be above 0.")
    if not btu:
        raise UserError(
            f"{fuel.name}: give the heat content of one {fuel.unit}, to convert generation to that unit."
        )
    if kwh.any() and np.median(kwh[kwh > 0]) > MAX_MEDIAN_YIELD_KWH:
        raise UserError(
            f"{raw_table.name}: the sizes in {solar.size} look like watts, not kW. Divide them, or the "
            "kWh that each kW yields, by 1,000."
        )
    return kwh * BTU_PER_UNIT["kWh"] / btu


def _read_or_estimate_generation(raw_table: RawTable, fuel: Fuel) -> tuple[FloatArray, BoolArray]:
    """Return each home's generation, and whether it is estimated from the system's size."""
    reported = _read_optional_amounts(raw_table, fuel.solar.generation, "generation")
    estimated = _estimate_generation_from_size(raw_table, fuel)
    if (reported == 1).sum() > 1 and np.isin(np.nan_to_num(reported), (0, 1)).all():
        raise UserError(
            f"{raw_table.name}: {fuel.solar.generation} holds only 0 and 1. It must give each home's "
            f"generation in {fuel.unit}; for a flag, derive a column of sizes from it."
        )
    is_reported = reported > 0
    return np.where(is_reported, reported, estimated), ~is_reported & (estimated > 0)


def read_generation(raw_table: RawTable, fuel: Fuel) -> FloatArray | None:
    """Return annual generation in the unit of `fuel`, shape (homes,), with 0 for a home that has none.

    Returns None if `fuel` has no generation or size column.
    """
    return _read_or_estimate_generation(raw_table, fuel)[0] if has_solar(fuel) else None


def compute_gross_use(
    net_bills: FloatArray, raw_table: RawTable, fuel: Fuel
) -> tuple[FloatArray, list[ValidationIssue], list[ValidationIssue]]:
    """Return `net_bills` plus generation, shape (homes,), the validation errors and the data warnings.

    The use is NaN for a home whose net exports are at least its estimated generation.
    """
    generation, is_estimated = _read_or_estimate_generation(raw_table, fuel)
    use = net_bills + generation
    data_warnings = []
    issues = raw_table.build_issues(
        (net_bills < 0) & (generation == 0),
        fuel.bill,
        "the bill is negative ({}), but the home has no generation. Give its generation or its system's "
        "size or, if that is a code, list it among the missing-value codes.",
    )
    issues += raw_table.build_issues(
        (use < 0) & (generation > 0) & ~is_estimated,
        fuel.bill,
        "the bill ({}) credits the home with more than it generated. Check both, and their units.",
    )
    if is_estimated.any():
        message = (
            f"is estimated from {fuel.solar.size}, at {fuel.solar.kwh_per_kw:,g} kWh a year for each kW."
        )
        data_warnings.append(
            ValidationIssue(f"The generation of {is_estimated.sum():,} of the homes {message}")
        )
    if (is_underestimated := (use <= 0) & is_estimated).any():
        message = (
            "exported more than that estimate, so their use is unknown. They count as users with no bill."
        )
        data_warnings.append(
            ValidationIssue(f"{is_underestimated.sum():,} of the homes with solar {message}")
        )
    return np.where(is_underestimated, np.nan, use), issues, data_warnings
