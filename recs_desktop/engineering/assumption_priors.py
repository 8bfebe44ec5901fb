"""The priors of the engineering assumptions. Each default follows by rule from a unit, value and bounds."""

from collections.abc import Mapping

from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.assumptions import Assumption, list_assumptions, resolve_assumptions
from recs_desktop.schema.data_schema import UnitSystem
from recs_desktop.schema.parameter_space import ParameterPrior, ParameterSpace, PriorOverrides
from recs_desktop.schema.quantities import TEMPERATURE, TEMPERATURE_DIFFERENCE

RELATIVE_SD = 0.2
MAX_SD_BY_UNIT = {TEMPERATURE: 3.0, TEMPERATURE_DIFFERENCE: 3.0, "year": 10.0}
"""For scales whose zero is arbitrary, on which a relative sd would be far too wide."""
DEFAULT_LOGIT_SD = 0.7
"""The sd in log odds of a share, and the largest default of any assumption."""
ORDINAL_FAMILIES = ("insulation", "draft_leakage", "cabinet_climate")
"""Tables whose order is known. An entry's sd is at most half the gap to the nearest other entry."""


def _compute_smallest_gap(assumption: Assumption) -> float:
    return min(
        abs(other.default - assumption.default)
        for other in list_assumptions()
        if other.family == assumption.family and other.key != assumption.key
    )


def build_default_prior(assumption: Assumption, value: float) -> ParameterPrior:
    """Return the prior of `assumption` around `value`.

    A value on a bound is fixed, and so is the reference of a table of factors. Both are definitions.
    """
    prior = ParameterPrior(
        assumption.key,
        assumption.label_template,
        assumption.unit,
        value,
        0.0,
        assumption.low,
        assumption.high,
        assumption.family,
        assumption.family_label,
    )
    sd = DEFAULT_LOGIT_SD * prior.sd_per_logit
    if assumption.unit != "share":
        sd = min(sd, RELATIVE_SD * abs(value), MAX_SD_BY_UNIT.get(assumption.unit, sd))
    if assumption.family in ORDINAL_FAMILIES:
        sd = min(sd, _compute_smallest_gap(assumption) / 2)
    is_reference = assumption.family and assumption.default == 1 and assumption.unit != "count"
    return prior if is_reference else replace(prior, sd=float(f"{sd:.2g}"))


def build_assumption_space(
    values: Mapping[str, float], overrides: PriorOverrides, system: UnitSystem = "us"
) -> ParameterSpace:
    """Return the priors of all assumptions, centered on the user's `values` or else on the defaults.

    Raises `UserError`, in the units of `system`, if `overrides` has an unknown key or an invalid value.
    """
    resolved = resolve_assumptions(values)
    if unknown_keys := sorted(overrides.keys() - resolved.keys()):
        raise UserError(f"There is a prior for “{unknown_keys[0]}”, which is not an engineering assumption.")
    priors = (build_default_prior(assumption, resolved[assumption.key]) for assumption in list_assumptions())
    return ParameterSpace(
        tuple(
            prior.apply_overrides(overrides[prior.key], system) if prior.key in overrides else prior
            for prior in priors
        )
    )
