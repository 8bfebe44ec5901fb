"""The evidence for reading a characteristic from a column, and the confidence that the reading is right.

Confidences are ranks from 0 to 1 that follow from rules. They are not calibrated probabilities.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.engineering.questionnaire.conversions import (
    DEGREE_DAY_UNIT,
    describe_source_unit,
    has_named_unit,
    infer_conversion,
)
from recs_desktop.engineering.questionnaire.decoding import UNKNOWN_RESPONSE, normalize_response
from recs_desktop.engineering.questionnaire.patterns import get_column_title, get_subject_pattern
from recs_desktop.engineering.questionnaire.questions import STATE, QuestionSpec, get_question_specs
from recs_desktop.engineering.questionnaire.region_inference import infer_region
from recs_desktop.engineering.regions import REGION_LABELS
from recs_desktop.io.levels import MIN_HOMES_PER_LEVEL
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.schema.responses import ResponseMapping

MAX_CONFIDENCE = 0.95
DOUBTFUL_CONFIDENCE = 0.7
"""A question below this confidence needs the user's review."""
MAX_LISTED_CODES = 4
MAX_UNINTERPRETED_SHARE = 0.1


@dataclass(frozen=True)
class QuestionEvidence:
    text: str
    """One or more short sentences. They quote no response that fewer than three homes gave."""
    confidence: float

    @property
    def is_doubtful(self) -> bool:
        return self.confidence < DOUBTFUL_CONFIDENCE


def _assess_constant(raw_table: RawTable, name: str, question: ResponseMapping) -> QuestionEvidence:
    if name == "region" and (inferred := infer_region(raw_table)).region == question.value:
        text = f"Typical homes are those of {REGION_LABELS[inferred.region]}, because {inferred.reason}."
        return QuestionEvidence(text, inferred.confidence)
    return QuestionEvidence(f"Set to {format_code(question.value)} for every home.", 1.0)


def _iter_unit_evidence(
    raw_table: RawTable, question: ResponseMapping, spec: QuestionSpec
) -> Iterator[QuestionEvidence]:
    if not (unit := describe_source_unit(question, spec.unit)):
        return
    if has_named_unit(get_column_title(raw_table, question.column), spec.unit):
        yield QuestionEvidence(f"Its name gives the unit, {unit}.", 1.0)
    elif spec.unit == DEGREE_DAY_UNIT:
        yield QuestionEvidence(f"It names no unit, and is read as {unit}.", 0.6)
    else:
        yield QuestionEvidence(f"It names no unit, and its values suggest {unit}.", 0.65)


def _iter_code_evidence(
    raw_table: RawTable, question: ResponseMapping, spec: QuestionSpec
) -> Iterator[QuestionEvidence]:
    series = raw_table.get_column(question.column)
    counts = series.value_counts().groupby(normalize_response).sum().to_dict() | {
        "": int(series.isna().sum())
    }
    labels = raw_table.value_labels.get(raw_table.find_column(question.column), {})
    coded = [(code, value, counts.get(normalize_response(code), 0)) for code, value in question.codes.items()]
    pairs = [
        f"{labels.get(code, code) or 'blank'} → {_format_value(value, spec)}"
        for code, value, count in sorted(coded, key=lambda entry: -entry[2])
        if count >= MIN_HOMES_PER_LEVEL
        and normalize_response(code) not in (normalize_response(value), _format_value(value, spec))
    ]
    if pairs:
        yield QuestionEvidence(f"Read as {join_with_and(pairs, MAX_LISTED_CODES)}.", 1.0)
    if "" in question.codes and counts[""] > len(series) / 2:
        yield QuestionEvidence("A home that skipped nearly every question is imputed instead.", 1.0)
    unknown_count = sum(
        count for code, value, count in coded if code and value in (UNKNOWN_RESPONSE, "other")
    )
    if unknown_count > MAX_UNINTERPRETED_SHARE * series.count():
        yield QuestionEvidence(f"{unknown_count:,} answers were not understood, or name something else.", 0.4)
    is_recoded_number = (
        code.isdecimal() and code not in labels and not isinstance(value, str) and float(code) != value
        for code, value, _ in coded
    )
    if any(is_recoded_number):
        yield QuestionEvidence("Its numeric codes have no labels, so their meaning is assumed.", 0.6)


def _format_value(value: float | str, spec: QuestionSpec) -> str:
    if spec.unit == "share" and value in (0, 1):
        return "yes" if value else "no"
    return format_code(value).replace("_", " ")


def assess_question(raw_table: RawTable, name: str, question: ResponseMapping) -> QuestionEvidence:
    """Return the evidence for reading the characteristic `name` as `question` does.

    The confidence is the lowest of those for the column's name, its unit, its codes and its response rate.
    A low response rate lowers it but is never doubtful, because the user cannot correct it.
    """
    if not question.column:
        return _assess_constant(raw_table, name, question)
    if not raw_table.find_column(question.column):
        return QuestionEvidence(f"It is read from {question.column}.", MAX_CONFIDENCE)
    spec = get_question_specs()[name]
    series = raw_table.get_column(question.column)
    response_count = len(series) if "" in question.codes else int(series.count())
    response_confidence = float(
        np.interp(response_count / len(series), [0, 0.8], [DOUBTFUL_CONFIDENCE, MAX_CONFIDENCE])
    )
    parts = [QuestionEvidence(f"{series.count():,} of {len(series):,} homes answered.", response_confidence)]
    subject = get_subject_pattern(name)
    if subject.about and subject.is_weak_match(get_column_title(raw_table, question.column)):
        parts.append(QuestionEvidence("The column's name is only a loose match.", 0.6))
    if name != STATE:
        question = infer_conversion(raw_table, question, spec.unit)
        parts += [
            *_iter_unit_evidence(raw_table, question, spec),
            *_iter_code_evidence(raw_table, question, spec),
        ]
    return QuestionEvidence(" ".join(part.text for part in parts), min(part.confidence for part in parts))
