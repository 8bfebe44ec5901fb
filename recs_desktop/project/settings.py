"""A specification as labelled text values, for display and for comparison with another."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import msgspec

from recs_desktop.engineering.assumptions import list_assumptions
from recs_desktop.engineering.questionnaire.metric_questions import convert_question
from recs_desktop.estimation.reconciliation import RULE_LABELS
from recs_desktop.inference.engines import ENGINE_LABELS
from recs_desktop.models.priors import Priors
from recs_desktop.models.registry import PRIOR_FIELDS
from recs_desktop.preprocessing.selection import describe_filter
from recs_desktop.schema.data_schema import PRESENTATION_FIELDS, Fuel, UnitSystem
from recs_desktop.schema.quantities import get_difference_unit, get_display_unit, get_heat_content_unit
from recs_desktop.schema.units import get_btu_per_unit
from recs_desktop.specification import Specification

Settings = dict[str, str]
"""Formatted values by label."""

_SETTING_LABELS = {
    "id": "ID column",
    "weight": "Weight column",
    "replicates": "Replicate weights",
    "scheme": "Replicate scheme",
    "fay": "Fay's coefficient",
    "cells": "Cell columns",
    "recognised": "Recognised survey",
    "missing": "Missing-value codes",
    "draws": "Draws per chain",
    "warmup": "Warm-up",
    "adapt_delta": "adapt_delta",
    "max_depth": "Tree depth",
    "officials": "Official figures",
    "unknown": "Residual end use",
    "max_rse": "Maximum RSE",
    "min_cases": "Minimum cases",
    **{field.key: field.label for field in PRIOR_FIELDS},
}


def _get_setting_label(key: str) -> str:
    return _SETTING_LABELS.get(key, key.replace("_", " ").capitalize())


def list_default_fields(record: msgspec.Struct) -> list[str]:
    """Return the names of the fields of `record` that have their default values."""
    return [
        field.name
        for field in msgspec.structs.fields(record)
        if getattr(record, field.name)
        == (field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory())
    ]


def _format_setting(value: Any) -> str:
    if isinstance(value, msgspec.Struct):
        changed = format_fields(value, *list_default_fields(value))
        return "; ".join(f"{label.lower()} {text}" for label, text in changed.items())
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_format_setting(entry)}" for key, entry in value.items())
    if isinstance(value, tuple):
        separator = " | " if any(isinstance(entry, msgspec.Struct) for entry in value) else ", "
        return separator.join(map(_format_setting, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def format_fields(record: msgspec.Struct, *excluded: str) -> Settings:
    """Format every field of `record` except `excluded`, so that a new setting is compared automatically."""
    fields = msgspec.structs.asdict(record)
    return {
        _get_setting_label(key): _format_setting(value)
        for key, value in fields.items()
        if key not in excluded
    }


def _format_quantity(value: float, model_unit: str, system: UnitSystem) -> str:
    unit = get_display_unit(model_unit, system)
    return _format_setting(value) if unit.is_identity else f"{unit.convert(value):.10g} {unit.symbol}"


def _iter_fuel_settings(fuel: Fuel, priors: Priors, system: UnitSystem) -> Iterator[tuple[str, str]]:
    yield from format_fields(
        fuel, "name", "end_uses", "btu_per_unit", *(set(list_default_fields(fuel)) - {"unit"})
    ).items()
    heat_unit = get_heat_content_unit(system)
    is_standard = fuel.btu_per_unit == get_btu_per_unit(fuel.unit)
    yield (
        "Heat content",
        "" if is_standard else f"{heat_unit.convert(fuel.btu_per_unit):.10g} {heat_unit.symbol}",
    )
    yield "End uses", str(len(fuel.end_uses))
    for key, end_use in zip(fuel.keys, fuel.end_uses, strict=True):
        yield f"End use {key}", f"{end_use.label} ({end_use.column})"
        for field, value in priors.end_uses.get(key, {}).items():
            yield f"{_get_setting_label(field)} of {end_use.label}", _format_setting(value)
        if key in priors.shapes or key in priors.resolved_shapes:
            shape = priors.shapes.get(key) or priors.resolved_shapes[key].shape
            yield f"Load shape of {end_use.label}", shape.label
    units = {field.key: field.unit for field in PRIOR_FIELDS}
    for key, value in priors.shared.items():
        yield _get_setting_label(key), _format_quantity(value, units.get(key, ""), system)
    yield from format_fields(priors, "end_uses", "shared", "shapes", "resolved_shapes").items()


def format_fit_settings(
    specification: Specification, system: UnitSystem = "", excluded: Collection[str] = ()
) -> Settings:
    """Format every setting that affects the fits, except the sampler's and the schema's fields `excluded`.

    The defaults of `specification` must be resolved.
    """
    schema = specification.layout
    questions = {
        name: convert_question(name, question, system) for name, question in schema.questions.items()
    }
    schema = msgspec.structs.replace(schema, questions=questions)
    units = {assumption.key: assumption.unit for assumption in list_assumptions()}
    rule = specification.reconciliation
    settings = {
        "Models": _format_setting(specification.models),
        "Reconciliation": "Each model's default" if rule == "default" else RULE_LABELS[rule],
        **format_fields(specification.sampling, *excluded),
        "Engine": ENGINE_LABELS[specification.sampling.engine],
        **format_fields(schema, "fuels", "filters", "assumptions", *PRESENTATION_FIELDS, *excluded),
        "Filters": " and ".join(map(describe_filter, schema.filters)),
        **{
            f"Assumption {key}": _format_quantity(value, units.get(key, ""), system)
            for key, value in schema.assumptions.items()
        },
        **{
            f"Prior {name} of {key}": _format_quantity(
                value, get_difference_unit(units.get(key, "")) if name == "sd" else units.get(key, ""), system
            )
            for key, overrides in specification.assumption_priors.items()
            for name, value in overrides.items()
        },
        "Fuels": ", ".join(fuel.name for fuel in schema.fuels),
    }
    for fuel in schema.fuels:
        fuel_settings = _iter_fuel_settings(fuel, specification.priors.get(fuel.name, Priors()), system)
        settings |= {f"{name} ({fuel.name})": value for name, value in fuel_settings}
    return settings


def list_differences(first: Mapping[str, str], second: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """Return (label, first value, second value) for each setting that differs."""
    rows = ((name, first.get(name, ""), second.get(name, "")) for name in {**first, **second})
    return [row for row in rows if row[1] != row[2]]
