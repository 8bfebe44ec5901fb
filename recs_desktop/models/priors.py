"""The prior settings of a fit. Each model declares its fields, and the prior editor lists them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.record import Record
from recs_desktop.models.weather_response.shapes import LoadShape, ResolvedShape, validate_shape_keys
from recs_desktop.schema.data_schema import Fuel, UnitSystem
from recs_desktop.schema.quantities import get_display_unit


@dataclass(frozen=True)
class PriorField:
    """A numeric prior setting, with its default and its exclusive bounds."""

    key: str
    label: str
    help: str
    default: float
    residual_default: float | None = None
    """The default for the residual end use. It is set only if the field has a value for each end use."""
    lower_bound: float = 0.0
    upper_bound: float = 1e6
    uec_default: float | None = None
    """The default for an end use estimated from a unit energy consumption or from assumed inputs."""
    unit: str = ""
    """The model unit of the value and its bounds: see `schema.quantities`."""

    def format_label(self, system: UnitSystem) -> str:
        return f"{self.label}, {get_display_unit(self.unit, system).symbol}" if self.unit else self.label

    @property
    def is_per_end_use(self) -> bool:
        return self.residual_default is not None

    def validate_value(self, value: float, end_use_label: str = "", system: UnitSystem = "") -> float:
        """Return `value`, or raise a `UserError` in the units of `system` if it is outside the bounds."""
        if not (math.isfinite(value) and self.lower_bound < value < self.upper_bound):
            unit = get_display_unit(self.unit, system)
            lower, upper = map(unit.format_number, (self.lower_bound, self.upper_bound))
            raise UserError(
                f"{self.label}{end_use_label and f' of {end_use_label}'} is {unit.convert(value):g}: "
                f"it must be above {lower} and below {f'{upper} {unit.symbol}'.strip()}."
            )
        return value


BETA_MEAN = PriorField(
    "mean", "Prior mean", "The factor β that you expect to correct this estimate.", 1.0, 1.0, lower_bound=-1e6
)
BETA_SD = PriorField("sd", "Prior sd", "How far β may be from its prior mean.", 0.25, 1.0, uec_default=0.5)
UNCERTAINTY = PriorField(
    "uncertainty",
    "Relative uncertainty",
    "The relative error of one home's estimate. Minimum variance adjusts uncertain estimates the most.",
    0.3,
    1.0,
    uec_default=0.5,
)


class Correlation(Record, frozen=True):
    first: str
    second: str
    value: float


class Priors(Record, frozen=True):
    """One fuel's prior settings by field key. An omitted setting takes its field's default."""

    end_uses: dict[str, dict[str, float]] = {}
    shared: dict[str, float] = {}
    beta_correlations: tuple[Correlation, ...] = ()
    """Together with the prior sds, these define Model I's prior covariance of β."""
    error_correlations: tuple[Correlation, ...] = ()
    """The correlations between the errors of the estimates, for minimum variance reconciliation."""
    shapes: dict[str, LoadShape] = {}
    """The specified load shapes by end use key. The others are resolved from the names and the bills."""
    resolved_shapes: dict[str, ResolvedShape] = {}
    """In a run: the shape that each end use was fitted with, by key. A new fit resolves them again."""

    def get_value(self, field: PriorField) -> float:
        return field.validate_value(self.shared.get(field.key, field.default))

    def get_end_use_values(self, field: PriorField, fuel: Fuel) -> FloatArray:
        """Return the validated value of `field` for each of the end uses of `fuel`."""
        values = np.full(len(fuel.end_uses), field.default)
        if field.uec_default is not None:
            is_uec_based = [
                bool(end_use.typical) or end_use.saturation_assumed or end_use.size_assumed
                for end_use in fuel.end_uses
            ]
            values[is_uec_based] = field.uec_default
        values[fuel.unknown_index] = field.residual_default
        for index, (key, label) in enumerate(zip(fuel.keys, fuel.labels, strict=True)):
            values[index] = field.validate_value(
                self.end_uses.get(key, {}).get(field.key, values[index]), label
            )
        return values

    def replace_value(self, field: PriorField, value: float, end_use_key: str = "") -> Priors:
        if not field.is_per_end_use:
            return msgspec.structs.replace(self, shared={**self.shared, field.key: value})
        row = {**self.end_uses.get(end_use_key, {}), field.key: value}
        return msgspec.structs.replace(self, end_uses={**self.end_uses, end_use_key: row})

    def remap_to_fuel(self, old_fuel: Fuel, new_fuel: Fuel) -> Priors:
        """Return the priors for `new_fuel`, matching end uses by column and dropping the rest."""
        new_key_by_column = {
            end_use.column: key for key, end_use in zip(new_fuel.keys, new_fuel.end_uses, strict=True)
        }
        pairs = zip(old_fuel.keys, old_fuel.end_uses, strict=True)
        new_keys = {
            key: new_key_by_column[end_use.column]
            for key, end_use in pairs
            if end_use.column in new_key_by_column
        }

        def remap_correlations(correlations: tuple[Correlation, ...]) -> tuple[Correlation, ...]:
            retained = [pair for pair in correlations if pair.first in new_keys and pair.second in new_keys]
            return tuple(
                Correlation(new_keys[pair.first], new_keys[pair.second], pair.value) for pair in retained
            )

        rows = {new_keys[key]: row for key, row in self.end_uses.items() if key in new_keys}
        shapes = {new_keys[key]: shape for key, shape in self.shapes.items() if key in new_keys}
        return Priors(
            rows,
            self.shared,
            remap_correlations(self.beta_correlations),
            remap_correlations(self.error_correlations),
            shapes,
        )

    def resolve_defaults(self, fields: Iterable[PriorField], fuel: Fuel) -> Priors:
        """Return validated priors with every default made explicit, so that no later release alters them."""
        fields = list(fields)
        columns = {
            field.key: self.get_end_use_values(field, fuel).tolist()
            for field in fields
            if field.is_per_end_use
        }
        rows = {key: {name: columns[name][index] for name in columns} for index, key in enumerate(fuel.keys)}
        shared = {field.key: self.get_value(field) for field in fields if not field.is_per_end_use}
        unknown_keys = [*self.end_uses.keys() - rows.keys(), *self.shared.keys() - shared.keys()]
        unknown_keys += [name for row in self.end_uses.values() for name in row if name not in columns]
        if unknown_keys:
            raise UserError(
                f"The priors of {fuel.name} name “{unknown_keys[0]}”, which is not an end use or a prior."
            )
        build_correlation_matrix(self.beta_correlations, fuel)
        build_correlation_matrix(self.error_correlations, fuel)
        validate_shape_keys(self.shapes, fuel)
        return msgspec.structs.replace(self, end_uses=rows, shared=shared, resolved_shapes={})


def build_correlation_matrix(pairs: Iterable[Correlation], fuel: Fuel) -> FloatArray:
    """Return the (end uses, end uses) matrix of `pairs`, which must be positive definite."""
    keys = fuel.keys
    matrix = np.eye(len(keys))
    for pair in pairs:
        if pair.first == pair.second or not {pair.first, pair.second} <= set(keys):
            raise UserError(
                f"The correlation of {pair.first} with {pair.second} needs two different end uses."
            )
        if not -1 < pair.value < 1:
            raise UserError(f"The correlation of {pair.first} with {pair.second} must lie between −1 and 1.")
        first, second = keys.index(pair.first), keys.index(pair.second)
        matrix[first, second] = matrix[second, first] = pair.value
    if np.linalg.eigvalsh(matrix)[0] < 1e-8:
        raise UserError(
            "These correlations cannot all hold at once: their matrix is not positive definite. "
            "Reduce some, or add the missing pairs."
        )
    return matrix


def _build_wide_residual_priors(fuel: Fuel) -> Priors:
    return Priors(end_uses={fuel.keys[fuel.unknown_index]: {BETA_MEAN.key: 5.0, BETA_SD.key: 5.0}})


PRESETS = {
    "The paper's priors": lambda fuel: Priors(),
    "Wide unknown: Normal(5, 5)": _build_wide_residual_priors,
}
