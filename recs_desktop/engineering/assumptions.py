"""The parameters of the engineering model and the definitions of home characteristics.

Both are read from resources/engineering/. Specifications and the window call the parameters assumptions.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.files import get_resource_path
from recs_desktop.core.record import Record
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.quantities import format_text, parse_label

TYPICAL_VALUES_GROUP = "Typical values, where an answer is missing"


class NumericDefinition(Record, frozen=True, array_like=True):
    """The definition of an assumption or a numeric characteristic, with its bounds `low` and `high`."""

    label_template: str
    """A quantity stands in brackets, and {} stands for each key of `default`."""
    unit: str
    default: float | dict[str, float]
    """A scalar, or a value for each category or for each point of a piecewise-linear curve."""
    low: float
    high: float


class CategoricalDefinition(Record, frozen=True, array_like=True):
    """The definition of a categorical characteristic."""

    label: str
    categories: tuple[str, ...]
    """The first is the default."""


class CharacteristicDefinitions(Record, frozen=True):
    """The contents of characteristics.toml, by the name of each characteristic."""

    numeric: dict[str, NumericDefinition] = msgspec.field(name="numbers")
    categorical: dict[str, CategoricalDefinition] = msgspec.field(name="kinds")


class Assumption(Record, frozen=True):
    """One scalar parameter that the user can set, from `low` to `high`."""

    key: str
    group: str
    label_template: str
    unit: str
    default: float
    low: float
    high: float
    family: str = ""
    """The key of the curve or table of categories that it is an entry of, if any."""
    family_label: str = ""
    """Like `label_template`, it may have a quantity in brackets, which `parse_label` reads."""

    @property
    def label(self) -> str:
        return self.format_label("us")

    def format_label(self, system: UnitSystem) -> str:
        return format_text(parse_label(self.label_template), system)


@dataclass(frozen=True, eq=False)
class CategoricalValues:
    """The value of one categorical characteristic for each home."""

    categories: tuple[str, ...]
    codes: IndexArray
    """Each home's index into `categories`."""
    shares: Mapping[str, FloatArray] | None = None
    """Each home's probability of each category. None if every home's category is known."""

    def get_share(self, category: str) -> FloatArray:
        """Return each home's probability of `category`."""
        if self.shares is not None:
            return self.shares[category]
        return np.equal(self.codes, self.categories.index(category)).astype(float)

    def select_homes(self, home_indices: IndexArray) -> CategoricalValues:
        shares = self.shares and {category: values[home_indices] for category, values in self.shares.items()}
        return CategoricalValues(self.categories, self.codes[home_indices], shares)

    def is_in(self, *categories: str) -> BoolArray:
        """Return a mask of the homes whose code is one of `categories`. `shares` is ignored."""
        is_selected = np.zeros(len(self.categories), dtype=bool)
        is_selected[[self.categories.index(category) for category in categories]] = True
        return is_selected[self.codes]


def _read_resource(file_name: str) -> bytes:
    return (get_resource_path("resources") / "engineering" / file_name).read_bytes()


@cache
def load_characteristic_definitions() -> CharacteristicDefinitions:
    return msgspec.toml.decode(_read_resource("characteristics.toml"), type=CharacteristicDefinitions)


@cache
def _load_assumption_groups() -> dict[str, dict[str, NumericDefinition]]:
    """Return the definitions by group and key, with a `typical_<name>` for each numeric characteristic."""
    text = _read_resource("assumptions.toml")
    groups = msgspec.toml.decode(text, type=dict[str, dict[str, NumericDefinition]])
    numeric = load_characteristic_definitions().numeric
    return groups | {TYPICAL_VALUES_GROUP: {f"typical_{name}": numeric[name] for name in numeric}}


def _build_family_label(template: str) -> str:
    """Drop the phrase that names one entry: "Wall U-factor, built in {}" gives "Wall U-factor"."""
    phrase = re.search(r"(?:[,:] [^,]*| (?:at|in|for|after|with|where .* is)(?: a)? )\[?\{\}", template)
    if not phrase:
        return template.format("…")
    subject = template[: phrase.start()]
    depends_on_climate = re.search("degree days|climate", template[phrase.end() :])
    return f"{subject}, by climate" if depends_on_climate and "climate" not in subject else subject


def _expand_definition(group: str, key: str, definition: NumericDefinition) -> Iterator[Assumption]:
    """Yield an `Assumption` for each scalar in `definition.default`. A default of NaN yields none."""
    if isinstance(definition.default, dict):
        family_label = _build_family_label(definition.label_template)
        bounds = definition.low, definition.high
        for suffix, default in definition.default.items():
            label = definition.label_template.format(suffix.replace("_", " "))
            yield Assumption(
                f"{key}_{suffix}", group, label, definition.unit, default, *bounds, key, family_label
            )
    elif not math.isnan(definition.default):
        yield Assumption(
            key,
            group,
            definition.label_template,
            definition.unit,
            definition.default,
            definition.low,
            definition.high,
        )


@cache
def list_assumptions() -> tuple[Assumption, ...]:
    """Return every assumption that a schema can override, in display order."""
    entries = (
        (group, *item)
        for group, definitions in _load_assumption_groups().items()
        for item in definitions.items()
    )
    return tuple(assumption for entry in entries for assumption in _expand_definition(*entry))


def resolve_assumptions(overrides: Mapping[str, float]) -> dict[str, float]:
    """Return every assumption's value by key: the one in `overrides`, or else the default.

    Raises `UserError` for an override that has an unknown key or is out of bounds.
    """
    assumptions = {assumption.key: assumption for assumption in list_assumptions()}
    for key, value in overrides.items():
        if key not in assumptions:
            raise UserError(f"There is no engineering assumption called “{key}”.")
        assumption = assumptions[key]
        if not assumption.low <= value <= assumption.high:
            raise UserError(
                f"The engineering assumption “{assumption.label}” ({key}) must be from {assumption.low:g} "
                f"to {assumption.high:g}, not {value:g}."
            )
    return {key: overrides.get(key, assumption.default) for key, assumption in assumptions.items()}


@cache
def _get_knots(key: str) -> tuple[FloatArray, list[str]]:
    """Return the positions of the knots of the curve `key`, and the key of the assumption at each."""
    knots = next(group[key].default for group in _load_assumption_groups().values() if key in group)
    assert isinstance(knots, dict)
    return np.array([float(knot) for knot in knots]), [f"{key}_{knot}" for knot in knots]


class EngineeringParameters(dict[str, float]):
    """The value of every assumption by key, as returned by `resolve_assumptions`."""

    def get_by_category(self, key: str, values: CategoricalValues) -> FloatArray:
        """Return, for each home, the parameter `<key>_<category>`, averaged over any shares in `values`."""
        by_category = np.array([self[f"{key}_{category}"] for category in values.categories])
        if values.shares is None:
            return by_category[values.codes]
        return by_category @ np.array([values.shares[category] for category in values.categories])

    def interpolate(self, key: str, x: FloatArray) -> FloatArray:
        """Evaluate the piecewise-linear curve `key` at `x`. The curve is constant beyond its end knots."""
        knots, knot_keys = _get_knots(key)
        return np.interp(x, knots, [self[knot_key] for knot_key in knot_keys])
