"""The measures in which a scenario's changes are added across fuels: energy, cost and CO₂."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.estimation.scenarios.cells import ScenarioFuel
from recs_desktop.reporting.results.all_fuels import get_all_fuels_unit
from recs_desktop.reporting.results.valuation.rates import (
    compute_home_prices,
    compute_purchased_shares,
    get_emission_factor,
    has_prices,
)
from recs_desktop.run import Run
from recs_desktop.schema.units import compute_energy_factor
from recs_desktop.specification import Specification

Measure = Literal["energy", "cost", "co2"]
MEASURE_LABELS: dict[Measure, str] = {"energy": "Energy", "cost": "Cost", "co2": "CO₂"}


@dataclass(frozen=True, eq=False)
class FuelRates:
    """The value of one unit of a fuel in a measure. The arrays are (homes,)."""

    baseline: FloatArray
    """For the present consumption, of which a home may generate a part."""
    purchased: FloatArray
    """For energy that the home buys."""
    average: float
    consumption: FloatArray
    fixed_charges: FloatArray

    def compute_change_rates(self, home_indices: IndexArray, net_changes: FloatArray) -> FloatArray:
        """Return the rates of the changes `net_changes` in the consumption of `home_indices`.

        A small bill is mostly fixed charges, so the part of an increase beyond the bill takes `average`.
        """
        consumption = self.consumption[home_indices]
        own_shares = np.divide(
            consumption, net_changes, out=np.ones(len(home_indices)), where=net_changes > consumption
        )
        return self.average + own_shares * (self.purchased[home_indices] - self.average)


def _build_flat_rates(rate: float, purchased_shares: FloatArray) -> FuelRates:
    zeros = np.zeros(len(purchased_shares))
    return FuelRates(rate * purchased_shares, zeros + rate, rate, zeros, zeros)


def has_rates(entry: ScenarioFuel, measure: Measure, specification: Specification) -> bool:
    if measure == "cost":
        return entry.fit is not None and has_prices(entry.fit.model.dataset, specification.reporting)
    return bool(
        entry.fuel.btu_per_unit if measure == "energy" else get_emission_factor(entry.fuel, specification)
    )


def compute_rates(entry: ScenarioFuel, measure: Measure, run: Run, home_count: int) -> FuelRates:
    """Return the rates in the run's energy unit, currency or kilograms. `entry` must pass `has_rates`."""
    reporting = run.specification.reporting
    dataset = entry.fit.model.dataset if entry.fit else None
    if measure == "energy":
        return _build_flat_rates(
            compute_energy_factor(entry.fuel, get_all_fuels_unit(run)), np.ones(home_count)
        )
    purchased_shares = compute_purchased_shares(dataset) if dataset else np.ones(home_count)
    if measure == "co2":
        factor = get_emission_factor(entry.fuel, run.specification)
        assert factor
        return _build_flat_rates(factor.kg_per_unit, purchased_shares)
    assert dataset
    prices = compute_home_prices(dataset, reporting)
    average = prices.default_price
    has_own_price = (purchased_shares > 0) & (prices.per_unit > 0)
    purchased = np.divide(
        prices.per_unit, purchased_shares, out=np.full(home_count, average), where=has_own_price
    )
    return FuelRates(
        prices.per_unit, purchased, average, np.nan_to_num(dataset.annual_bills), prices.fixed_charges
    )
