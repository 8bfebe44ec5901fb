"""Suspected data errors, their suggested corrections, and the inference of a likely unit error."""

import math
import re
from collections.abc import Sequence

import tomli_w
from msgspec.structs import replace

from recs_desktop.schema.data_schema import Correction, CorrectionAction, Fuel, UnitSystem
from recs_desktop.schema.issues import DataValidationError, ValidationIssue
from recs_desktop.schema.units import get_btu_per_unit

CANDIDATE_UNITS = ("kWh", "thousand Btu", "therms", "million Btu", "Btu", "MWh", "Wh", "MJ", "GJ")
METRIC_CANDIDATE_UNITS = ("kWh", "MJ", "GJ", "MWh", "Wh")
"""In descending order of likelihood."""
DEFAULT_END_USE_SHARE = 0.1
"""The share of its owners' bills that an end use is assumed to have if the bills do not identify it."""
UNIT_TOLERANCE = 1.45
THOUSANDS_TOLERANCE = 2.2
"""The largest ratio between a measured factor and a unit's factor, or a power of 1,000, that matches."""


class SuspectedError(ValidationIssue, frozen=True, kw_only=True):
    """A likely gross error that stops a fit. It may quote a household's value, so it is never exported."""

    suggested_correction: Correction
    """The most likely correction. Its factor is the best estimate, whatever its action."""
    actions: tuple[CorrectionAction, ...]
    is_indicator_column: bool = False

    def build_correction(self, action: CorrectionAction, factor: float = 0.0) -> Correction:
        """Return the suggested correction with another `action` and, if it is nonzero, another `factor`."""
        factor = (factor or self.suggested_correction.factor) if action == "rescale" else 1.0
        return replace(self.suggested_correction, action=action, factor=factor)


class SuspectedErrorsDetected(DataValidationError):
    """Its hint has the corrections as TOML for a specification. The window shows buttons."""

    def __init__(self, errors: Sequence[SuspectedError]) -> None:
        super().__init__(errors)
        # The first error about indicator columns names them all, and their corrections are similar.
        indicator_errors = [error for error in errors if error.is_indicator_column]
        reported = [error for error in errors if error not in indicator_errors[1:]]
        messages = "\n".join(error.message for error in reported)
        entries = "\n\n".join(map(_format_correction_toml, reported))
        if len(indicator_errors) > 1:
            entries += "\n# Each other column of flags needs the same."
        advice = "Correct the file, or put this in a specification, given with --spec:"
        self.args = (messages,)
        self.add_note(f"\n{advice}\n\n{entries}")


def list_rescaling_actions(can_be_missing: bool) -> tuple[CorrectionAction, ...]:
    """Return the actions for a value of the wrong size. Only a bill can be treated as missing."""
    if can_be_missing:
        return ("rescale", "missing", "leave out", "confirm")
    return ("rescale", "leave out", "confirm")


def _format_toml_line(key: str, value: object) -> str:
    """Return a TOML assignment on one line. tomli_w would write a list on several."""
    return (
        re.sub(r",?\n\s*(?=])|(?<=\[)\n\s*", "", tomli_w.dumps({key: value})).replace("\n    ", " ").strip()
    )


def _format_correction_toml(error: SuspectedError) -> str:
    correction = error.suggested_correction
    scope_keys = (key for key in ("columns", "rows", "by", "level") if getattr(correction, key))
    lines = [
        "[[layout.corrections]]",
        *(_format_toml_line(key, getattr(correction, key)) for key in scope_keys),
    ]
    alternatives = ", or ".join(f'"{action}"' for action in error.actions if action != correction.action)
    lines.append(f"{_format_toml_line('action', correction.action)}  # or {alternatives}")
    if "rescale" in error.actions:
        lines.append(
            f'{_format_toml_line("factor", correction.factor)}  # for "rescale"; a guess, so check it'
        )
    return "\n".join(lines)


def round_significant(value: float, digits: int = 2) -> float:
    return float(f"{value:.{digits}g}")


def round_to_power_of_ten(ratio: float) -> float:
    """Return the power of ten nearest to `ratio` on a logarithmic scale; at least 10."""
    return 10.0 ** max(1, round(math.log10(ratio)))


def infer_unit_error(observed_ratio: float, fuel: Fuel, system: UnitSystem) -> tuple[float, str]:
    """Return the correction factor and likely cause for values `observed_ratio` times too large.

    Common units are tried first, then powers of 1,000, and then every known cause.
    """
    fuel_btu = fuel.btu_per_unit
    is_metric = system == "metric"
    candidate_units = METRIC_CANDIDATE_UNITS if is_metric else CANDIDATE_UNITS
    unit_causes = {
        fuel_btu / get_btu_per_unit(unit): f"they are in {unit}, not {fuel.unit}"
        for unit in (candidate_units if fuel_btu else ())
        if get_btu_per_unit(unit) != fuel_btu
    }
    common_causes = dict(list(unit_causes.items())[:4])
    decimal_causes = {10.0**power: "a decimal point has moved" for power in (-6, -3, -2, -1, 1, 2, 3, 6)}
    similar_unit, per_kwh = ("MJ", 3.6) if is_metric else ("thousand Btu", 3.412)
    other_causes = dict.fromkeys((per_kwh, 1 / per_kwh), f"kWh and {similar_unit} are mixed")
    other_causes |= {1 / 12: "they are for a month, not a year", 1 / 365: "they are for a day, not a year"}
    all_causes = decimal_causes | other_causes | unit_causes
    thousands_causes = {ratio: all_causes[ratio] for ratio in (1e-6, 1e-3, 1e3, 1e6)}
    for causes, tolerance in (
        (common_causes, UNIT_TOLERANCE),
        (thousands_causes, THOUSANDS_TOLERANCE),
        (all_causes, UNIT_TOLERANCE),
    ):
        distances = {ratio: abs(math.log(ratio / observed_ratio)) for ratio in causes}
        if matches := [ratio for ratio in causes if distances[ratio] < math.log(tolerance)]:
            ratio = min(matches, key=distances.__getitem__)
            return round_significant(1 / ratio, 6), f"Most likely {causes[ratio]}."
    return round_significant(1 / observed_ratio), "Most likely they are in another unit."


def format_ratio(ratio: float) -> str:
    """Return a phrase such as "3.4 times", "29% of" or "1/290 of"."""
    if 0.02 <= ratio < 1:
        return f"{ratio:.0%} of"
    return (
        f"{round_significant(ratio):,.10g} times"
        if ratio >= 1
        else f"1/{round_significant(1 / ratio):,.10g} of"
    )
