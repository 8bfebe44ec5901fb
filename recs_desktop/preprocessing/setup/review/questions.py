"""Decisions on which column answers each question of the built-in estimates."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from recs_desktop.engineering.questionnaire.evidence import assess_question
from recs_desktop.engineering.questionnaire.questions import get_question_specs
from recs_desktop.engineering.questionnaire.suggestions import suggest_question
from recs_desktop.engineering.regions import REGION_LABELS
from recs_desktop.preprocessing.setup.estimate_sources import get_estimate_source
from recs_desktop.preprocessing.setup.review.decision import Decision, SetupState, Topic
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.raw_table import RawTable, format_code


def _set_column(table: RawTable, name: str, schema: DataSchema, column: str) -> DataSchema:
    if column:
        return replace(schema, questions=schema.questions | {name: suggest_question(table, name, column)})
    return replace(schema, questions={key: value for key, value in schema.questions.items() if key != name})


def _set_constant(name: str, schema: DataSchema, value: str) -> DataSchema:
    return replace(schema, questions=schema.questions | {name: replace(schema.questions[name], value=value)})


def iter_question_decisions(state: SetupState) -> Iterator[Decision]:
    schema = state.schema
    if all(get_estimate_source(fuel) == "columns" for fuel in schema.fuels):
        return
    for name, spec in get_question_specs(schema.unit_system).items():
        if not (question := schema.questions.get(name)):
            continue
        if question.column:
            value = state.table.find_column(question.column) or question.column
            options = state.build_column_options(value, "Not asked")
            edit = partial(_set_column, state.table, name)
        else:
            value = format_code(question.value)
            values = dict.fromkeys((*spec.categories, value))
            options = {text: f"{text.replace('_', ' ').capitalize()}, in every home" for text in values}
            if name == "region":
                options |= {region: label[0].upper() + label[1:] for region, label in REGION_LABELS.items()}
            edit = partial(_set_constant, name)
        evidence = assess_question(state.table, name, question)
        yield Decision(
            f"question {name}",
            Topic.QUESTION,
            spec.label,
            value,
            options,
            evidence.text,
            evidence.is_doubtful,
            edit,
            subject=name,
        )
