"""Mapping of a survey's questions to the characteristics of the built-in engineering model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.engineering.assumptions import (
    EngineeringParameters,
    load_characteristic_definitions,
    resolve_assumptions,
)
from recs_desktop.engineering.degree_days import convert_to_standard_base
from recs_desktop.engineering.estimates import build_estimate_frame
from recs_desktop.engineering.fuels import load_built_in_fuels
from recs_desktop.engineering.questionnaire.conversions import FAHRENHEIT_BASES, infer_conversion
from recs_desktop.engineering.questionnaire.decoding import (
    ValueDomain,
    find_nonrespondents,
    read_responses,
)
from recs_desktop.engineering.questionnaire.fuel_types import compute_unit_factor, infer_fuel_type
from recs_desktop.engineering.questionnaire.fuel_use import FuelUse, fill_with_user_share
from recs_desktop.engineering.questionnaire.imputation import FUEL_INDICATORS, IMPLICATIONS, Response
from recs_desktop.engineering.questionnaire.input_columns import (
    DEGREE_DAY_NAMES,
    build_input_columns,
    read_input_columns,
)
from recs_desktop.engineering.questionnaire.patterns import load_patterns
from recs_desktop.engineering.questionnaire.states import read_state_climates
from recs_desktop.engineering.saturation import COMMON_OWNERSHIP
from recs_desktop.engineering.units import DEGREE_DAY_BASE
from recs_desktop.schema.data_schema import DataSchema, Fuel, UnitSystem
from recs_desktop.schema.quantities import TEMPERATURE, format_text, get_display_unit, parse_label
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping

STATE = "state"
MAIN_FUEL_NAMES = ("heating_fuel", "water_fuel")


@dataclass(frozen=True)
class QuestionSpec(ValueDomain):
    """A characteristic that a question can supply: its domain, unit and default."""

    unit: str = ""
    default_description: str = ""
    """The value that is used when the survey does not ask, as display text."""


@cache
def get_question_specs(system: UnitSystem = "") -> dict[str, QuestionSpec]:
    """Return the specification of every valid key of `DataSchema.questions`, the most useful first.

    `system` sets the units of the texts. Bounds and `unit` are always the model's.
    """
    definitions = load_characteristic_definitions()
    specs = {STATE: QuestionSpec("State, for its normal weather", default_description="the nation's weather")}
    for name, numeric in definitions.numeric.items():
        assert isinstance(numeric.default, float)
        unit = get_display_unit(numeric.unit, system)
        default = f"{numeric.default:g}" if unit.is_identity else unit.format_number(numeric.default)
        specs[name] = QuestionSpec(
            format_text(parse_label(numeric.label_template), system),
            numeric.low,
            numeric.high,
            is_discrete=numeric.unit in ("share", "count"),
            display_unit=unit,
            unit=numeric.unit,
            default_description="computed" if math.isnan(numeric.default) else default,
        )
    for name, categorical in definitions.categorical.items():
        specs[name] = QuestionSpec(
            categorical.label,
            categories=categorical.categories,
            default_description=categorical.categories[0].replace("_", " "),
        )
    return {name: specs[name] for name in (*load_patterns().characteristics, *specs)}


def use_engineering_end_uses(fuel: Fuel) -> Fuel:
    """Return `fuel` with the engineering model's end uses, of which the last is the residual end use."""
    built_in = load_built_in_fuels()[infer_fuel_type(fuel)].build_fuel()
    return replace(fuel, end_uses=built_in.end_uses, groups=built_in.groups, unknown="", officials=())


def find_unidentified_ownership(schema: DataSchema, fuel: Fuel) -> list[int]:
    """Return the indices of the end uses of `fuel` whose owners the survey does not identify."""
    # Runs from project format 2 have no `saturation_assumed`, so their schema is consulted too.
    unasked = [
        end_use
        for end_use, names in COMMON_OWNERSHIP.items()
        if schema.questions and schema.questions.keys().isdisjoint(names)
    ]
    columns = {
        built_in.get_column_name(end_use)
        for built_in in load_built_in_fuels().values()
        for end_use in unasked
    }
    return [
        index
        for index, end_use in enumerate(fuel.end_uses)
        if end_use.saturation_assumed or end_use.column in columns
    ]


def _convert_degree_days(
    values: dict[str, FloatArray], questions: Mapping[str, ResponseMapping], schema: DataSchema
) -> None:
    """Convert the degree days in `values` to base 65 °F in place, where `questions` give another base."""
    bases = np.array(
        [
            questions.get(name, ResponseMapping()).base_temperature or DEGREE_DAY_BASE
            for name in DEGREE_DAY_NAMES
        ]
    )
    if (bases == DEGREE_DAY_BASE).all():
        return
    low, high = FAHRENHEIT_BASES
    if invalid := [base for base in bases if not low <= base <= high]:
        unit = get_display_unit(TEMPERATURE, schema.unit_system)
        raise UserError(
            f"The base temperature of degree days must be from {unit.format_number(low)} to "
            f"{unit.format_number(high)} {unit.symbol}, not {unit.format_number(invalid[0])}."
        )
    parameters = EngineeringParameters(resolve_assumptions(schema.assumptions))
    pair = (
        np.nan_to_num(values.get(name, np.nan), nan=parameters[f"typical_{name}"])
        for name in DEGREE_DAY_NAMES
    )
    converted = convert_to_standard_base(np.column_stack(np.broadcast_arrays(*pair)), bases, parameters)
    for name, base, column in zip(DEGREE_DAY_NAMES, bases, converted.T, strict=True):
        if base != DEGREE_DAY_BASE:
            values[name] = np.where(np.isnan(values[name]), np.nan, column)


def _merge_values(
    preferred: Mapping[str, FloatArray], fallbacks: Mapping[str, FloatArray]
) -> dict[str, FloatArray]:
    """Return the characteristics of both mappings, with the value in `fallbacks` in place of each NaN."""
    merged = dict(preferred)
    for name, fallback in fallbacks.items():
        values = preferred.get(name, fallback)
        merged[name] = np.where(np.isnan(values), fallback, values)
    return merged


def _read_question_values(
    raw_table: RawTable, schema: DataSchema, questions: Mapping[str, ResponseMapping]
) -> dict[str, FloatArray]:
    """Return the responses by characteristic. The code of a blank does not apply to a nonrespondent."""
    is_nonrespondent = find_nonrespondents(raw_table, questions.values())
    values = {}
    for name, question in questions.items():
        values[name] = read_responses(
            raw_table, schema, question, get_question_specs(schema.unit_system)[name]
        )
        if "" in question.codes and question.column:
            values[name][is_nonrespondent & raw_table.get_column(question.column).isna().to_numpy()] = np.nan
    return values


def read_questions(
    raw_table: RawTable, schema: DataSchema, billing_values: Mapping[str, FloatArray] | None = None
) -> list[Response]:
    """Return the characteristics that the survey gives, in the model's units, and those that they may imply.

    What a home's responses do not give comes from `billing_values`, or else from its state.
    """
    specs = get_question_specs()
    if unknown_names := sorted(schema.questions.keys() - specs.keys()):
        raise UserError(f"There is no characteristic of a home called “{unknown_names[0]}”.")
    questions = {
        name: infer_conversion(raw_table, question, specs[name].unit)
        for name, question in schema.questions.items()
        if name != STATE
    }
    by_state = read_state_climates(raw_table, schema.questions[STATE]) if STATE in schema.questions else {}
    fallbacks = _merge_values(billing_values or {}, by_state)
    values = fallbacks | _read_question_values(raw_table, schema, questions)
    _convert_degree_days(values, questions, schema)
    values = _merge_values(values, fallbacks)
    responses = []
    for name, response_values in values.items():
        source = questions.get(name, schema.questions[STATE] if name in by_state else ResponseMapping())
        column = "" if np.isnan(response_values).all() else source.column
        is_blank = raw_table.get_column(column).isna().to_numpy() if column else False
        fuel_type = FUEL_INDICATORS.get(name, "")
        responses.append(Response(name, specs[name], response_values, column, is_blank, fuel_type))
    implied = dict.fromkeys(rule.conclusion for rule in IMPLICATIONS if rule.conclusion in specs)
    return responses + [
        Response(name, specs[name], np.full(len(raw_table.frame), np.nan))
        for name in implied
        if name not in values
    ]


def _resolve_fuel_use(inputs: Mapping[str, FloatArray], fuel_use: FuelUse, schema: DataSchema) -> FuelUse:
    """Return `fuel_use` with fewer undetermined homes.

    A home that reports a main fuel is a non-user of each fuel whose use is undetermined. For a fuel of
    `schema`, any other such home counts as the average home.
    """
    has_main_fuel = np.any([~np.isnan(inputs[name]) for name in MAIN_FUEL_NAMES if name in inputs], axis=0)
    resolved = {
        fuel: np.where(np.isnan(values) & has_main_fuel, 0, values) for fuel, values in fuel_use.items()
    }
    for fuel_type in resolved.keys() & set(map(infer_fuel_type, schema.fuels)):
        if not np.isnan(resolved[fuel_type]).all():
            resolved[fuel_type] = fill_with_user_share(resolved[fuel_type])
    return resolved


def compute_engineering_columns(
    row_index: pd.Index,
    schema: DataSchema,
    inputs: Mapping[str, FloatArray],
    fuel_use: FuelUse,
    progress: Progress,
) -> pd.DataFrame:
    """Return the model's input columns, and the estimates that the fuels of `schema` use, in their units.

    `inputs` holds the characteristics after imputation, by name.
    """
    parameters = EngineeringParameters(resolve_assumptions(schema.assumptions))
    input_columns = build_input_columns(inputs, _resolve_fuel_use(inputs, fuel_use, schema))
    input_frame = pd.DataFrame(input_columns, row_index)
    estimates = build_estimate_frame(
        lambda batch: read_input_columns(input_frame.iloc[batch], schema.questions.keys(), parameters),
        row_index,
        parameters,
        progress,
        [key for key, fuel in load_built_in_fuels().items() if fuel.is_used_by(schema.fuels)],
    )
    converted = {
        end_use.column: estimates[end_use.column] * compute_unit_factor(fuel)
        for fuel in schema.fuels
        for end_use in fuel.end_uses
        if end_use.column in estimates
    }
    return input_frame.assign(**converted)
