"""Estimates as ownership × unit energy consumption (UEC), scaled to each home's size and weather.

An end use's settings for this method are in `EndUse.typical`. The defaults, by appliance kind, are in
resources/engineering/typical.toml.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record
from recs_desktop.engineering.assumptions import load_characteristic_definitions
from recs_desktop.engineering.questionnaire.decoding import ValueDomain, read_responses
from recs_desktop.engineering.questionnaire.fuel_types import compute_unit_factor, infer_fuel_type
from recs_desktop.engineering.questionnaire.imputation import OWNERSHIP_PREFIX, Response
from recs_desktop.engineering.questionnaire.patterns import normalize_words
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel, format_end_use_key, parse_end_use_key
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping, ScalingVariable, UecSettings

RESIDUAL_KIND = "unknown"
MAX_APPLIANCE_COUNT = 20
UNIVERSAL_OWNERSHIP = ResponseMapping()
"""An ownership question with no column and no value: every home that uses the fuel has one."""


class Appliance(Record, frozen=True):
    """The defaults of one appliance kind: its annual UEC `amount`, and the citation `source`."""

    label: str
    amount: float
    source: str
    scales_with: tuple[ScalingVariable, ...] = ()
    owners: Literal["some", "counted", "all"] = "some"
    """A home has at most one if "some", and may have several if "counted". Nearly all have one if "all"."""
    typical_count: float = 1.0
    """The mean number in a home, where `owners` is "all"."""


class ApplianceCatalog(Record, frozen=True):
    powers: dict[ScalingVariable, float]
    """The exponent of each scaling variable."""
    electric: dict[str, Appliance]
    gas: dict[str, Appliance]


@cache
def _load_catalog() -> ApplianceCatalog:
    text = (get_resource_path("resources") / "engineering" / "typical.toml").read_bytes()
    return msgspec.toml.decode(text, type=ApplianceCatalog)


def _get_catalog_entries(fuel: Fuel) -> dict[str, Appliance]:
    return _load_catalog().electric if infer_fuel_type(fuel) == "electricity" else _load_catalog().gas


def get_default_appliances(fuel: Fuel) -> dict[str, Appliance]:
    """Return the default appliances by kind, with their amounts in the unit of `fuel`."""
    factor = compute_unit_factor(fuel)
    return {
        kind: replace(appliance, amount=float(f"{appliance.amount * factor:.3g}"))
        for kind, appliance in _get_catalog_entries(fuel).items()
    }


def resolve_uec(fuel: Fuel, settings: UecSettings, label: str) -> tuple[float, tuple[ScalingVariable, ...]]:
    """Return an end use's UEC and scaling variables: those in `settings`, or else its kind's defaults.

    Raises `UserError`, naming `label`, for an unknown kind or a UEC that is not positive.
    """
    if settings.kind and settings.kind not in _get_catalog_entries(fuel):
        kinds = ", ".join(_get_catalog_entries(fuel))
        raise UserError(f"{fuel.name} has no appliance of the kind “{settings.kind}”. Its kinds are {kinds}.")
    amount = settings.amount
    scaling_names = settings.scales_with
    if amount is UNSET:
        amount = get_default_appliances(fuel)[settings.kind].amount if settings.kind else math.nan
    if not 0 < amount < math.inf:
        raise UserError(
            f"{fuel.name}: give “{label}” a unit energy consumption above 0, in {fuel.unit} a year."
        )
    if scaling_names is UNSET:
        scaling_names = _get_catalog_entries(fuel)[settings.kind].scales_with if settings.kind else ()
    return amount, scaling_names


def build_uec_end_use(
    fuel: Fuel, kind: str, owned: ResponseMapping = UNIVERSAL_OWNERSHIP, label: str = ""
) -> EndUse:
    """Return an end use with the defaults of `kind` filled in.

    With no `kind`, `label` is required, and the caller must set the amount.
    """
    settings = UecSettings(kind, owned)
    if kind:
        settings = UecSettings(kind, owned, *resolve_uec(fuel, settings, label))
    label = label or _get_catalog_entries(fuel)[kind].label
    return EndUse(normalize_words(f"typical {fuel.name} {label}").replace(" ", "_"), label, typical=settings)


def replace_uec_end_uses(fuel: Fuel, end_uses: Sequence[EndUse]) -> Fuel:
    """Return `fuel` with `end_uses`, followed by a residual end use."""
    residuals = [end_use for end_use in end_uses if end_use.typical and end_use.typical.kind == RESIDUAL_KIND]
    named = [end_use for end_use in end_uses if end_use not in residuals]
    ordered = (*named, residuals[0] if residuals else build_uec_end_use(fuel, RESIDUAL_KIND))
    renumbered = tuple(replace(end_use, key="") for end_use in ordered)
    return replace(fuel, end_uses=renumbered, unknown=format_end_use_key(len(named)), groups=(), officials=())


def ensure_uec_residual(fuel: Fuel) -> Fuel:
    """Give a fuel with UEC estimates a residual end use, so that its last appliance is not used as one."""
    if fuel.unknown in fuel.keys or not any(end_use.typical for end_use in fuel.end_uses):
        return fuel
    for key, end_use in zip(fuel.keys, fuel.end_uses, strict=True):
        if end_use.label.casefold() == RESIDUAL_KIND or (
            end_use.typical and end_use.typical.kind == RESIDUAL_KIND
        ):
            return replace(fuel, unknown=key)
    key = format_end_use_key(max(map(parse_end_use_key, fuel.keys)) + 1)
    added = replace(build_uec_end_use(fuel, RESIDUAL_KIND), key=key)
    return replace(fuel, end_uses=(*fuel.end_uses, added), unknown=key)


def get_ownership_domain(fuel: Fuel, kind: str, label: str) -> ValueDomain:
    """Return the valid counts. Where a home has at most one, 2 is invalid, as it may be a code for no."""
    appliance = _get_catalog_entries(fuel).get(kind)
    return ValueDomain(label, high=1 if appliance and appliance.owners == "some" else MAX_APPLIANCE_COUNT)


def read_ownership(raw_table: RawTable, schema: DataSchema, fuel: Fuel, end_use: EndUse) -> Response:
    """Return each home's reported count of `end_use`, whose ownership must not be `UNIVERSAL_OWNERSHIP`."""
    assert end_use.typical
    owned = end_use.typical.owned
    domain = get_ownership_domain(fuel, end_use.typical.kind, end_use.label)
    counts = read_responses(raw_table, schema, owned, domain)
    if np.isnan(counts).all():
        raise UserError(
            f"{raw_table.name}: no home's answer in {owned.column} says whether it has “{end_use.label}”."
        )
    is_blank = raw_table.get_column(owned.column).isna().to_numpy() if owned.column else False
    return Response(
        OWNERSHIP_PREFIX + end_use.typical.kind, domain, counts, owned.column, is_blank, infer_fuel_type(fuel)
    )


def compute_uec_estimates(
    fuel: Fuel, end_use: EndUse, counts: FloatArray, characteristics: Mapping[str, FloatArray]
) -> FloatArray:
    """Return `counts` × UEC × Π (variable / its typical value) ** power, for each home.

    The product is over the end use's scaling variables that are in `characteristics`.
    """
    assert end_use.typical
    amount, scaling_names = resolve_uec(fuel, end_use.typical, end_use.label)
    values = counts
    for name in scaling_names:
        if name in characteristics:
            # The floor of 1 is for a home that reports no occupants, whose appliances still run.
            reference = np.asarray(load_characteristic_definitions().numeric[name].default)
            relative_size = np.maximum(characteristics[name], 1) / reference
            values = values * relative_size ** _load_catalog().powers[name]
    return amount * values
