"""Imputation of missing responses, consistent with each home's other responses and with its billed fuels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.engineering.fuels import (
    COMBUSTION_FUELS,
    NON_ELECTRIC_FUELS,
    SECONDARY_HEATING_FUELS,
    SOLID_FUELS,
)
from recs_desktop.engineering.questionnaire.decoding import ValueDomain
from recs_desktop.engineering.questionnaire.fuel_use import FuelUse

DONOR_SEED = 1
MIN_DONOR_COUNT = 3
"""A stratum with fewer donors is merged with others, by dropping its last predictor."""
OWNERSHIP_PREFIX = "owns "
"""Prefixes an appliance kind of typical.toml, to distinguish its subject from a characteristic's."""
FUEL_INDICATORS = {
    "uses_gas": "gas",
    "gas_grill": "gas",
    "gas_lights": "gas",
    **{f"secondary_{fuel}": fuel for fuel in SECONDARY_HEATING_FUELS},
}
"""The characteristics for which a value above 0 means that the home uses a fuel."""
PREDICTOR_SUBJECTS = ("heating_fuel", OWNERSHIP_PREFIX + "heat_pump", OWNERSHIP_PREFIX + "heating", "housing")
"""These stratify the donors, in order of importance, and are imputed first."""


@dataclass(frozen=True)
class Implication:
    """A home whose response on `premise` is in `categories`, or is above 0, has `value` on `conclusion`."""

    premise: str
    categories: tuple[str, ...]
    conclusion: str
    value: float | str
    holds_in_europe: bool = True
    """False for the rules of air-to-air heat pumps. Most of Europe's heat water, and do not cool."""


_FUEL_CATEGORIES = ("electric", *COMBUSTION_FUELS)
IMPLICATIONS = (
    Implication("ground_source", (), "heating_equipment", "heat_pump"),
    Implication("heating_equipment", ("heat_pump", "ductless"), "heating_fuel", "electric"),
    Implication("heating_equipment", ("heat_pump",), "central_cooling", 1, holds_in_europe=False),
    Implication("heating_fuel", ("district",), "heating_equipment", "boiler"),
    Implication("heating_fuel", SOLID_FUELS, "heating_equipment", "built_in"),
    Implication("water_heat_pump", (), "water_fuel", "electric"),
    Implication("heating_equipment", ("ductless",), "room_coolers", 1),
    Implication("cooling_heat_pump", (), "heating_fuel", "electric"),
    Implication("cooling_heat_pump", (), "central_cooling", 1),
    Implication("dryer_fuel", _FUEL_CATEGORIES, "dryer", 1),
    Implication("pool_fuel", _FUEL_CATEGORIES, "pool", 1),
    Implication("hot_tub_fuel", _FUEL_CATEGORIES, "hot_tub", 1),
    *(Implication("cooktop_fuel", (fuel,), "oven_fuel", fuel) for fuel in (*_FUEL_CATEGORIES, "other")),
    *(Implication("oven_fuel", (fuel,), "cooktop_fuel", fuel) for fuel in (*_FUEL_CATEGORIES, "other")),
    Implication(OWNERSHIP_PREFIX + "heat_pump", (), OWNERSHIP_PREFIX + "cooling", 1),
    Implication(OWNERSHIP_PREFIX + "heat_pump", (), OWNERSHIP_PREFIX + "heating", 0),
    Implication(OWNERSHIP_PREFIX + "heat_pump", (), OWNERSHIP_PREFIX + "furnace_fan", 0),
)


@dataclass(eq=False)
class Response:
    """Every home's response on one subject. Imputation changes `values` in place."""

    subject: str
    """The name of a characteristic, or `OWNERSHIP_PREFIX` followed by an appliance kind."""
    domain: ValueDomain
    values: FloatArray
    """A number or a category index for each home, and NaN where the response is missing."""
    column: str = ""
    """Empty for a constant, and for a subject that the survey does not ask about. Neither has donors."""
    is_blank: BoolArray | bool = False
    """Where the cell is empty, even if the question's codes give a blank a value."""
    fuel_type: str = ""
    """The fuel that a value above 0 shows the home to use."""

    def matches(self, categories: Iterable[str]) -> BoolArray:
        """Return a mask of the homes whose response is in `categories` or, for a number, is above 0."""
        if not self.domain.categories:
            return self.values > 0
        return np.isin(self.values, [self.domain.categories.index(category) for category in categories])

    def has_fuel(self, fuel_type: str) -> BoolArray:
        """Return a mask of the homes whose response shows that they use `fuel_type`."""
        if fuel_type in self.domain.categories or fuel_type == self.fuel_type:
            return self.matches([fuel_type])
        return np.zeros(len(self.values), dtype=bool)


def infer_fuel_use(
    responses: Sequence[Response], billed_use: FuelUse, home_count: int
) -> dict[str, FloatArray]:
    """Return the use of each non-electric fuel: `billed_use`, but 1 where a home reports the fuel."""
    fuel_use = {fuel: billed_use.get(fuel, np.full(home_count, np.nan)).copy() for fuel in NON_ELECTRIC_FUELS}
    for response in responses:
        if response.subject == "uses_gas":
            fuel_use["gas"][(response.values == 0) & np.isnan(fuel_use["gas"])] = 0
    for response in responses:
        for fuel in NON_ELECTRIC_FUELS:
            fuel_use[fuel][response.has_fuel(fuel)] = 1
    return fuel_use


def _apply_implications(responses: Sequence[Response], overrides_blanks: bool) -> None:
    """Fill in the missing responses that `IMPLICATIONS` determine. A reported response is never changed."""
    regions = (response.matches(["europe"]) for response in responses if response.subject == "region")
    is_european = next(regions, np.False_)
    for rule in IMPLICATIONS:
        for premise in (response for response in responses if response.subject == rule.premise):
            for target in (response for response in responses if response.subject == rule.conclusion):
                is_fillable = np.isnan(target.values) | (overrides_blanks & target.is_blank)
                is_implied = premise.matches(rule.categories) & is_fillable
                is_implied &= rule.holds_in_europe | ~is_european
                target.values[is_implied] = target.domain.encode_value(rule.value)


def _resolve_negations(response: Response, fuel_use: FuelUse) -> None:
    """Replace each "not electric" and "not gas" in `response` with the likeliest fuel that the home has."""
    index = response.domain.categories.index
    is_heating = response.subject in ("heating_fuel", "water_fuel")
    alternatives = ("district", "oil", "propane", *SOLID_FUELS) if is_heating else ("propane",)
    alternative = np.select(
        [fuel_use[fuel] == 1 for fuel in alternatives], list(map(index, alternatives)), -1
    )
    has_alternative = alternative >= 0
    not_electric = np.select(
        [fuel_use["gas"] == 1, has_alternative, fuel_use["gas"] == 0],
        [index("gas"), alternative, index("other")],
        index("gas"),
    )
    np.copyto(response.values, not_electric, where=response.values == ~index("electric"))
    not_gas = np.where(has_alternative, alternative, index("electric"))
    np.copyto(response.values, not_gas, where=response.values == ~index("gas"))


def _draw_donors(
    recipients: IndexArray,
    donors: IndexArray,
    strata_by_level: Sequence[IndexArray],
    rng: np.random.Generator,
) -> IndexArray:
    """Return one of `donors` for each of `recipients`, from the finest stratum that has `MIN_DONOR_COUNT`."""
    selected = rng.choice(donors, len(recipients))
    pending = np.arange(len(recipients))
    for strata in reversed(strata_by_level):
        if not len(pending):
            break
        counts = np.bincount(strata[donors], minlength=strata.max() + 1)
        has_donors = counts[strata[recipients[pending]]] >= MIN_DONOR_COUNT
        matched = pending[has_donors]
        pending = pending[~has_donors]
        stratum = strata[recipients[matched]]
        sorted_donors = donors[np.argsort(strata[donors], kind="stable")]
        stratum_starts = counts.cumsum() - counts
        selected[matched] = sorted_donors[stratum_starts[stratum] + rng.integers(counts[stratum])]
    return selected


def _build_strata(predictors: Iterable[FloatArray]) -> list[IndexArray]:
    """Return each home's stratum by the first predictor, by the first two, and so on. NaN is a category."""
    strata_by_level: list[IndexArray] = []
    for values in predictors:
        codes, categories = pd.factorize(values, use_na_sentinel=False)
        if len(categories) > 1:
            coarser = strata_by_level[-1] if strata_by_level else 0
            strata_by_level.append(pd.factorize(coarser * len(categories) + codes)[0])
    return strata_by_level


def _impute_from_donors(
    group: Sequence[Response], others: Sequence[Response], billed_use: FuelUse, order: IndexArray
) -> None:
    """Impute `group` by hot deck. Its responses share a column, so each home takes one donor for all."""
    is_missing = np.isnan(group[0].values)
    fuel_use = infer_fuel_use(others, billed_use, len(order))
    predictors = [
        other.values for subject in PREDICTOR_SUBJECTS for other in others if other.subject == subject
    ]
    strata_by_level = _build_strata(
        [*(fuel_use[fuel] for fuel in NON_ELECTRIC_FUELS if fuel in billed_use), *predictors]
    )
    # Bit masks over NON_ELECTRIC_FUELS: the fuels that a home cannot have, and those that it reports.
    excluded, reported = np.zeros((2, len(order)), dtype=np.uint8)
    for bit, fuel in enumerate(NON_ELECTRIC_FUELS):
        excluded[fuel_use[fuel] == 0] |= 1 << bit
        reported[np.any([response.has_fuel(fuel) for response in group], axis=0)] |= 1 << bit
    rng = np.random.default_rng([DONOR_SEED, *group[0].column.casefold().encode()])
    respondents = order[~is_missing[order]]
    nonrespondents = order[is_missing[order]]
    for mask in np.unique(excluded[nonrespondents]):
        recipients = nonrespondents[excluded[nonrespondents] == mask]
        eligible = respondents[reported[respondents] & mask == 0]
        donors = _draw_donors(recipients, eligible if len(eligible) else respondents, strata_by_level, rng)
        for response in group:
            response.values[recipients] = response.values[donors]
    # Where no respondent was eligible, the donor's fuel is replaced.
    for response in group:
        for fuel in NON_ELECTRIC_FUELS:
            if (is_excluded := is_missing & (fuel_use[fuel] == 0) & response.has_fuel(fuel)).any():
                replacement = "electric" if response.domain.categories else 0
                response.values[is_excluded] = response.domain.encode_value(replacement)


def impute_responses(responses: Sequence[Response], billed_use: FuelUse, order: IndexArray) -> None:
    """Fill in missing responses in place: by implication, else from a donor or, if continuous, by the mean.

    Donors are drawn in `order`, a permutation of the homes. A subject with no respondent stays NaN.
    """
    _apply_implications(responses, overrides_blanks=True)
    fuel_use = infer_fuel_use(responses, billed_use, len(order))
    for response in responses:
        if response.domain.negated_categories:
            _resolve_negations(response, fuel_use)
    _apply_implications(responses, overrides_blanks=False)
    groups: dict[tuple[str, bytes], list[Response]] = defaultdict(list)
    for response in sorted(responses, key=lambda response: response.subject not in PREDICTOR_SUBJECTS):
        is_missing = np.isnan(response.values)
        if not response.column or is_missing.all() or not is_missing.any():
            continue
        if response.domain.is_discrete:
            groups[response.column.casefold(), np.packbits(is_missing).tobytes()].append(response)
        else:
            response.values[is_missing] = response.values[~is_missing].mean()
    for group in groups.values():
        # An implication of an earlier group may have filled in only some of this group's responses.
        previous = [response.values.copy() for response in group]
        is_missing = np.isnan(np.stack(previous)).any(axis=0)
        for response in group:
            response.values[is_missing] = np.nan
        _impute_from_donors(group, [other for other in responses if other not in group], billed_use, order)
        for response, values in zip(group, previous, strict=True):
            np.copyto(response.values, values, where=~np.isnan(values))
        _apply_implications(responses, overrides_blanks=False)
