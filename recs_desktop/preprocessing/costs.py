"""Validation of the column that holds each home's annual cost."""

import numpy as np

from recs_desktop.billing.solar import read_generation
from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.io.public.definitions import load_public_surveys
from recs_desktop.io.sentinels import find_sentinels, is_sentinel_candidate
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable

_MAX_PRICE_RATIO = 5.0
"""A single value of 9,997 or more is a code if its price is above this multiple of the median price."""


def find_creditable_homes(raw_table: RawTable, fuel: Fuel) -> BoolArray:
    """Return a mask of the homes that may sell energy, and so have a cost of 0 or a credit.

    In a public file that includes generation in the consumption, that is every home.
    """
    if (generation := read_generation(raw_table, fuel)) is not None:
        return generation > 0
    columns = fuel.bill.upper(), fuel.cost.upper()
    public_fuels = (billed for survey in load_public_surveys().values() for billed in survey.fuels.values())
    is_public = any(
        billed.includes_generation and (billed.bill, billed.cost) == columns for billed in public_fuels
    )
    return np.full(len(raw_table.frame), is_public)


def _find_missing_codes(costs: FloatArray, annual_use: FloatArray) -> BoolArray:
    prices = np.divide(costs, annual_use, out=np.full(len(costs), np.nan), where=annual_use > 0)
    is_candidate = is_sentinel_candidate(costs)
    ordinary_prices = prices[~is_candidate & (prices > 0)]
    max_price = _MAX_PRICE_RATIO * np.median(ordinary_prices) if len(ordinary_prices) else np.inf
    is_code = is_candidate & (np.abs(costs) >= 9997) & (np.abs(prices) > max_price)
    return is_code | np.isin(costs, find_sentinels(costs))


def validate_costs(raw_table: RawTable, fuel: Fuel, annual_use: FloatArray) -> list[ValidationIssue]:
    """Return the issues in the column `fuel.cost`: text, negative costs and missing-value codes."""
    costs, issues = read_numbers(raw_table, fuel.cost)
    is_negative = (costs < 0) & ~find_creditable_homes(raw_table, fuel)
    suggestion = "Correct it, leave it blank, or list it among the missing-value codes."
    return [
        *issues,
        *raw_table.build_issues(
            is_negative,
            fuel.cost,
            f"the cost is negative ({{}}), but the home has no generation. {suggestion}",
        ),
        *raw_table.build_issues(
            _find_missing_codes(costs, annual_use) & ~is_negative,
            fuel.cost,
            f"the cost ({{}}) looks like a code for a missing value. {suggestion}",
        ),
    ]
