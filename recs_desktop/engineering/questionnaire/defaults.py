"""Descriptions of the value in use for each characteristic of a home."""

import numpy as np

from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.engineering.questionnaire.conversions import infer_conversion
from recs_desktop.engineering.questionnaire.fuel_use import DEFAULT_APPLIANCE_FUELS
from recs_desktop.engineering.questionnaire.input_columns import DEGREE_DAY_NAMES, LATEST_YEAR
from recs_desktop.engineering.questionnaire.metric_questions import convert_question
from recs_desktop.engineering.questionnaire.questions import (
    STATE,
    get_question_specs,
)
from recs_desktop.engineering.questionnaire.states import STATE_CHARACTERISTICS, read_state_climates
from recs_desktop.engineering.saturation import list_unasked_characteristics
from recs_desktop.engineering.typical_values import list_varying_characteristics
from recs_desktop.engineering.units import DEGREE_DAY_BASE
from recs_desktop.schema.data_schema import DataSchema, UnitSystem
from recs_desktop.schema.quantities import TEMPERATURE, Quantity
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.schema.responses import ResponseMapping


def _describe_state_values(
    raw_table: RawTable, question: ResponseMapping, system: UnitSystem
) -> dict[str, str]:
    try:
        values = {
            name: state_values[~np.isnan(state_values)]
            for name, state_values in read_state_climates(raw_table, question).items()
        }
    except UserError:
        values = {}  # The invalid state is reported when the datasets are built.
    if not len(values.get("climate", ())):
        return dict.fromkeys(STATE_CHARACTERISTICS, "From the state")
    unit = get_question_specs(system)[DEGREE_DAY_NAMES[0]].display_unit
    summaries = {
        name: " to ".join(
            dict.fromkeys(f"{unit.convert(bound):,.0f}" for bound in (values[name].min(), values[name].max()))
        )
        for name in DEGREE_DAY_NAMES
    }
    summaries["climate"] = join_with_and(
        get_question_specs()["climate"].categories[int(index)] for index in np.unique(values["climate"])
    )
    return {name: f"From the state: {summary}" for name, summary in summaries.items()}


def _describe_question(name: str, question: ResponseMapping, system: UnitSystem) -> str:
    displayed = convert_question(name, question, system)
    if not question.column:
        return f"{format_code(displayed.value)} in every home"
    factor = f" × {displayed.factor:g}" if displayed.factor != 1 else ""
    offset = f" + {displayed.offset:g}" if displayed.offset else ""
    has_other_base = question.base_temperature not in (0, DEGREE_DAY_BASE)
    base_temperature = Quantity(question.base_temperature, TEMPERATURE).format(system)
    base = f", from base {base_temperature}" if has_other_base else ""
    return f"{question.column}{factor}{offset}{base}"


def _describe_default(name: str, schema: DataSchema) -> str:
    spec = get_question_specs(schema.unit_system)[name]
    if (key := f"typical_{name}") in schema.assumptions and name != "ground_water":
        return f"taken as {spec.display_unit.convert(schema.assumptions[key]):g}"
    if name in list_unasked_characteristics(schema.questions.keys()):
        return "a typical saturation"
    if name in DEFAULT_APPLIANCE_FUELS:
        return "typical shares of the home's fuels"
    if name == "dryer" and "dryer_fuel" in schema.questions:
        return "from the dryer's fuel"
    if name == "ground_water":
        return "from the weather"
    if name in list_varying_characteristics():
        return "typical of such a home"
    if name == STATE and not schema.questions.keys().isdisjoint(DEGREE_DAY_NAMES):
        return "degree days are given"
    return f"taken as {LATEST_YEAR if name == 'year' else spec.default_description}"


def describe_values_in_use(raw_table: RawTable, schema: DataSchema) -> dict[str, str]:
    """Return, for each characteristic, its column and conversion, or the default that replaces it."""
    descriptions = {name: f"–  ({_describe_default(name, schema)})" for name in get_question_specs()}
    if STATE in schema.questions:
        descriptions |= _describe_state_values(raw_table, schema.questions[STATE], schema.unit_system)
    if "bills" in raw_table.attached:
        descriptions["year"] = "From the bills"
    if "weather" in raw_table.attached:
        descriptions |= dict.fromkeys(DEGREE_DAY_NAMES, "From the file of weather")
    for name in schema.questions.keys() & descriptions.keys():
        question = infer_conversion(raw_table, schema.questions[name], get_question_specs()[name].unit)
        descriptions[name] = _describe_question(name, question, schema.unit_system)
    return descriptions
