"""The priors of a simulator's parameters, as a function of independent standard normal factors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import scipy
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.record import Record
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.quantities import format_text, get_difference_unit, get_display_unit, parse_label

FAMILY_CORRELATION = 0.5
"""The prior correlation, in log odds, between two parameters of one family."""
MAX_LOGIT_SD = 1.4
"""Above this sd in log odds, a logit-normal density has a mode near each bound."""

PriorSetting = Literal["sd", "low", "high"]
PriorOverrides = dict[str, dict[PriorSetting, float]]
"""The user's changes to the priors, by parameter key."""


class ParameterPrior(Record, frozen=True):
    """A logit-normal prior between `low` and `high`, whose median is `default`."""

    key: str
    label: str
    """Like `family_label`, it may have a quantity in brackets, which `parse_label` reads."""
    unit: str
    default: float
    sd: float
    """To first order, in `unit`. A parameter with an sd of 0 is fixed at `default`."""
    low: float
    high: float
    family: str = ""
    """Shared by parameters that err together, such as the points of one curve. Empty if it has no others."""
    family_label: str = ""

    @property
    def sd_per_logit(self) -> float:
        """The derivative of the value with respect to its log odds, at `default`."""
        return (self.default - self.low) * (self.high - self.default) / (self.high - self.low)

    def apply_overrides(
        self, overrides: dict[PriorSetting, float], system: UnitSystem = "us"
    ) -> ParameterPrior:
        """Return the prior with `overrides`, whose bounds may only be narrower.

        Raises `UserError`, in the units of `system`, for an invalid value.
        """
        subject = f"The prior of “{format_text(parse_label(self.label), system)}”"
        format_value = get_display_unit(self.unit, system).format_number
        format_sd = get_display_unit(get_difference_unit(self.unit), system).format_number
        prior = replace(self, low=overrides.get("low", self.low), high=overrides.get("high", self.high))
        bounds = f"{format_value(prior.low)} and {format_value(prior.high)}"
        if not self.low <= prior.low < prior.high <= self.high:
            raise UserError(
                f"{subject} has the bounds {bounds}. They must increase, and be from "
                f"{format_value(self.low)} to {format_value(self.high)}."
            )
        if not prior.low <= self.default <= prior.high:
            raise UserError(f"{subject} has the bounds {bounds}, which exclude {format_value(self.default)}.")
        max_sd = MAX_LOGIT_SD * prior.sd_per_logit
        sd = overrides.get("sd", min(self.sd, max_sd))
        if sd and not max_sd:
            raise UserError(f"{subject} must have an sd of 0, because its value is a bound.")
        if not 0 <= sd <= max_sd:
            raise UserError(
                f"{subject} has an sd of {format_sd(sd)}. With a value of {format_value(self.default)} "
                f"between {bounds}, the sd must be from 0 to {format_sd(float(f'{max_sd:.3g}'))}."
            )
        return replace(prior, sd=sd)


@dataclass(frozen=True, eq=False)
class ParameterSpace:
    """Maps factors to parameter values. Each uncertain parameter has a factor, and so has each family."""

    priors: tuple[ParameterPrior, ...]

    @cached_property
    def keys(self) -> list[str]:
        return [prior.key for prior in self.priors]

    @cached_property
    def defaults(self) -> FloatArray:
        return np.array([prior.default for prior in self.priors])

    @cached_property
    def family_members(self) -> list[list[int]]:
        """The indices of each family's uncertain parameters. A parameter without a family is its own."""
        members: dict[str, list[int]] = {}
        for index, prior in enumerate(self.priors):
            if prior.sd:
                members.setdefault(prior.family or prior.key, []).append(index)
        return list(members.values())

    @cached_property
    def factor_members(self) -> list[list[int]]:
        """The indices of the parameters that each factor moves. The families' factors come first."""
        specific = [[index] for members in self.family_members if len(members) > 1 for index in members]
        return self.family_members + specific

    @cached_property
    def loadings(self) -> FloatArray:
        """(factors, parameters): the change in each parameter's log odds for a unit change in a factor."""
        loadings = np.zeros((len(self.factor_members), len(self.priors)))
        for factor, members in enumerate(self.factor_members):
            is_family = factor < len(self.family_members)
            loadings[factor, members] = np.sqrt(FAMILY_CORRELATION if is_family else 1 - FAMILY_CORRELATION)
        logit_sds = np.array([prior.sd and prior.sd / prior.sd_per_logit for prior in self.priors])
        norms = np.linalg.norm(loadings, axis=0)
        return loadings * logit_sds / np.where(norms > 0, norms, 1.0)

    @cached_property
    def _bounds(self) -> FloatArray:
        return np.array([(prior.low, prior.high) for prior in self.priors]).T

    def get_factor_label(self, factor: int) -> str:
        members = self.factor_members[factor]
        prior = self.priors[members[0]]
        return (len(members) > 1 and prior.family_label) or prior.label

    def compute_values(self, factors: FloatArray) -> FloatArray:
        """Return the values (…, parameters) at `factors` (…, factors). Factors of 0 give `defaults`."""
        return self.shift_defaults(factors @ self.loadings)

    def shift_defaults(self, shifts: FloatArray) -> FloatArray:
        """Return the values whose log odds exceed those of `defaults` by `shifts` (…, parameters)."""
        low, high = self._bounds
        centers = scipy.special.logit((self.defaults - low) / (high - low))
        return np.where(
            shifts == 0, self.defaults, low + (high - low) * scipy.special.expit(centers + shifts)
        )

    def sample(self, rng: np.random.Generator, draw_count: int) -> FloatArray:
        """Return (`draw_count`, parameters) values from the prior."""
        return self.compute_values(rng.standard_normal((draw_count, len(self.factor_members))))

    def to_mapping(self, values: FloatArray) -> dict[str, float]:
        return dict(zip(self.keys, values.tolist(), strict=True))
