"""The subsets of homes that costs and emissions disclose beside the energy totals.

A valued total is the sum of each home's energy times its rate. Less a common rate times the energy total, it
is a sum over only the homes whose rate differs.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recs_desktop.core.arrays import BoolArray
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.reporting.results.valuation.rates import compute_home_prices, compute_purchased_shares
from recs_desktop.schema.fuel_dataset import FuelDataset, HomeStatus
from recs_desktop.specification import Reporting
from recs_desktop.tables.disclosure_scope import LevelSums, ScopePart, SubsetSums

_TARIFF_TOLERANCE = 1e-3
"""The relative difference within which prices computed from rounded costs are the same tariff."""


def _select_generating(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    yield compute_purchased_shares(dataset) < 1


def _select_purchasing(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    yield compute_purchased_shares(dataset) > 0


def _select_solar_residual(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    """Net exporters and unbilled solar homes: use less purchases differs from generation only for these."""
    shares = compute_purchased_shares(dataset)
    yield (shares == 0) | ((shares < 1) & (dataset.home_statuses == HomeStatus.NO_BILL))


def _select_price_sources(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    """The homes whose average price the homes with no cost take."""
    home_prices = compute_home_prices(dataset, reporting)
    if home_prices.imputed_count and dataset.fuel.name not in reporting.prices:
        yield home_prices.is_reported


def _select_price_groups(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    home_prices = compute_home_prices(dataset, reporting)
    users = is_fuel_user(dataset.home_statuses)
    tariff = np.median(home_prices.per_unit[users])
    off_tariff = ~np.isclose(home_prices.per_unit, tariff, rtol=_TARIFF_TOLERANCE, atol=0)
    groups = [
        home_prices.is_reported,
        home_prices.is_reported | (compute_purchased_shares(dataset) < 1),
        home_prices.per_unit != 0,
    ]
    if off_tariff[users].mean() < 0.5:
        groups.append(off_tariff)
    yield from groups


def _select_generating_at_default_price(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    if not compute_home_prices(dataset, reporting).is_reported.any():
        yield from _select_generating(dataset, reporting)


def _select_cost_residuals(dataset: FuelDataset, reporting: Reporting) -> Iterator[BoolArray]:
    """The homes that the total cost isolates, where some end use shows the price of all the others."""
    home_prices = compute_home_prices(dataset, reporting)
    has_end_use = dataset.estimates != 0
    priced_end_uses = has_end_use[home_prices.is_reported].any(axis=0)
    is_average = home_prices.imputed_count and dataset.fuel.name not in reporting.prices
    shows_average = is_average and (has_end_use.any(axis=0) & ~priced_end_uses).any()
    price_range = np.ptp(home_prices.per_unit[is_fuel_user(dataset.home_statuses)])
    is_flat = price_range <= _TARIFF_TOLERANCE * home_prices.per_unit.max()
    if shows_average or is_flat or not priced_end_uses.any():
        yield home_prices.fixed_charges != 0
        yield from _select_solar_residual(dataset, reporting)


EMISSIONS_SCOPE = (
    LevelSums(),
    SubsetSums(_select_generating, "energy"),
    SubsetSums(_select_purchasing, "value"),
    SubsetSums(_select_solar_residual, "residual"),
)
COSTS_SCOPE = (
    LevelSums(),
    SubsetSums(_select_price_sources, "homes"),
    SubsetSums(_select_price_groups, "value"),
    SubsetSums(_select_generating_at_default_price, "energy"),
    SubsetSums(_select_cost_residuals, "residual"),
)


def _restrict_to_columns(scope: tuple[ScopePart, ...], prefix: str) -> list[ScopePart]:
    columns = tuple(f"{prefix}_{key}" for key in ("estimate", "se", "lower_95", "upper_95"))
    return [replace(part, columns=columns) for part in scope if isinstance(part, SubsetSums)]


TOTALS_SCOPE = (
    LevelSums(),
    *_restrict_to_columns(COSTS_SCOPE, "costs"),
    *_restrict_to_columns(EMISSIONS_SCOPE, "emissions"),
)
"""A total is suppressed if the cost, or the emissions, of any end use would expose a subset."""
