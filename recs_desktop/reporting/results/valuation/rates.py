"""Each home's price per unit of a fuel, and the fuel's emission factor."""

from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np

from recs_desktop.billing.solar import read_generation
from recs_desktop.core.arrays import BoolArray, FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record
from recs_desktop.engineering.questionnaire.patterns import normalize_words
from recs_desktop.engineering.regions import DEFAULT_REGION, get_constant_region
from recs_desktop.estimation.home_selection import is_fuel_user
from recs_desktop.preprocessing.costs import find_creditable_homes
from recs_desktop.schema.data_schema import DataSchema, Fuel
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.numeric_columns import read_valid_numbers
from recs_desktop.specification import EmissionFactor, Reporting, Specification


class _DefaultFactor(Record, frozen=True):
    words: tuple[str, ...]
    kg_per_million_btu: float
    source: str
    us_only: bool = False


@cache
def _load_default_factors() -> tuple[_DefaultFactor, ...]:
    text = (get_resource_path("resources") / "emission_factors.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, tuple[_DefaultFactor, ...]])["factors"]


def _is_us_survey(schema: DataSchema) -> bool:
    """Return whether the homes are in the U.S. With no region in `schema`, a metric survey is not."""
    if "region" in schema.questions:
        return get_constant_region(schema) == DEFAULT_REGION
    return bool(schema.recognised) or schema.unit_system != "metric"


def find_default_emission_factor(fuel: Fuel, schema: DataSchema) -> EmissionFactor | None:
    """Return the bundled factor whose keyword is in the fuel's name, if it applies and its unit is known."""
    name = f" {normalize_words(fuel.name)} "
    matches = (
        factor for factor in _load_default_factors() if any(f" {word} " in name for word in factor.words)
    )
    if not (fuel.btu_per_unit and (match := next(matches, None))):
        return None
    if match.us_only and not _is_us_survey(schema):
        return None
    return EmissionFactor(match.kg_per_million_btu * fuel.btu_per_unit / 1e6, match.source)


def get_emission_factor(fuel: Fuel, specification: Specification) -> EmissionFactor | None:
    custom_factor = specification.reporting.emission_factors.get(fuel.name)
    return custom_factor or find_default_emission_factor(fuel, specification.layout)


def compute_purchased_shares(dataset: FuelDataset) -> FloatArray:
    """Return (homes,): the share of each home's consumption that it did not generate."""
    generation = read_generation(dataset.raw_table, dataset.fuel)
    consumption = dataset.annual_bills
    if generation is None:
        return np.ones(len(consumption))
    consumption = np.where(np.isnan(consumption), dataset.estimates.sum(axis=1), consumption)
    return np.divide(
        consumption - generation, consumption, out=np.ones(len(consumption)), where=consumption > 0
    ).clip(0)


@dataclass(frozen=True)
class HomePrices:
    per_unit: FloatArray
    """(homes,): the cost per unit of consumption."""
    fixed_charges: FloatArray
    """(homes,): the cost of a home with no consumption, and 0 for the others."""
    imputed_count: int
    """The number of users of the fuel with no reported cost."""
    is_reported: BoolArray
    """(homes,): whether `per_unit` is computed from the home's own cost."""
    default_price: float
    """The price for a home with no cost of its own."""


def has_prices(dataset: FuelDataset, reporting: Reporting) -> bool:
    return bool(dataset.fuel.cost) or dataset.fuel.name in reporting.prices


def compute_home_prices(dataset: FuelDataset, reporting: Reporting) -> HomePrices:
    """A home with no cost takes the price in `reporting`, or else the other homes' weighted average price."""
    consumption = dataset.annual_bills
    weights = dataset.design.weights
    # Reading dated bills puts their costs in this column too.
    costs = (
        read_valid_numbers(dataset.raw_table, dataset.fuel.cost)
        if dataset.fuel.cost
        else np.full(len(consumption), np.nan)
    )
    purchased_shares = compute_purchased_shares(dataset)
    # A cost of 0 for purchased energy is unreported. Invalid negative costs come only from older projects.
    is_unreported = (costs < 0) | ((costs == 0) & (consumption > 0))
    costs = np.where(is_unreported & ~find_creditable_homes(dataset.raw_table, dataset.fuel), np.nan, costs)
    is_reported = np.isfinite(costs) & (consumption > 0)
    is_imputed = is_fuel_user(dataset.home_statuses) & ~is_reported
    default_price = reporting.prices.get(dataset.fuel.name, 0.0)
    purchased_total = weights[is_reported] @ (consumption * purchased_shares)[is_reported]
    if purchased_total and not default_price:
        default_price = float(weights[is_reported] @ costs[is_reported] / purchased_total)
    elif is_imputed.any() and not default_price:
        raise UserError(
            f"No home has a cost for {dataset.fuel.name}. Give a price, or remove the cost column."
        )
    per_unit = np.divide(costs, consumption, out=default_price * purchased_shares, where=is_reported)
    return HomePrices(
        per_unit,
        np.where(consumption == 0, np.nan_to_num(costs), 0.0),
        int(is_imputed.sum()),
        is_reported,
        default_price,
    )
