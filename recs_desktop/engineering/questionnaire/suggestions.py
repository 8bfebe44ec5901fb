"""Heuristics that suggest which column answers each question, and the value of each response code."""

import re
from collections.abc import Callable, Iterable

import numpy as np
from msgspec.structs import replace

from recs_desktop.engineering.fuels import (
    COMBUSTION_FUELS,
    NON_ELECTRIC_FUELS,
    SECONDARY_HEATING_FUELS,
    SOLID_FUELS,
)
from recs_desktop.engineering.questionnaire.conversions import (
    DEGREE_DAY_UNIT,
    assume_celsius_degree_days,
    infer_conversion,
)
from recs_desktop.engineering.questionnaire.decoding import (
    BOOLEAN_RESPONSES,
    NEGATION_PREFIX,
    UNKNOWN_RESPONSE,
    ValueDomain,
    find_nonrespondents,
    list_distinct_responses,
    normalize_response,
)
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.engineering.questionnaire.patterns import (
    SubjectPattern,
    find_first_category,
    get_column_title,
    get_subject_pattern,
    iter_matching_columns,
    load_patterns,
    normalize_words,
)
from recs_desktop.engineering.questionnaire.questions import STATE, QuestionSpec, get_question_specs
from recs_desktop.engineering.questionnaire.region_inference import has_metric_columns, infer_region
from recs_desktop.engineering.questionnaire.states import is_state_column
from recs_desktop.engineering.questionnaire.uec import (
    build_uec_end_use,
    get_default_appliances,
    get_ownership_domain,
)
from recs_desktop.engineering.regions import DEFAULT_REGION
from recs_desktop.io.codes import match_codes
from recs_desktop.schema.data_schema import EndUse, Fuel
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping

CodeValue = float | str
FUEL_CATEGORIES = ("electric", *NON_ELECTRIC_FUELS)
MULTI_FUEL_APPLIANCES = ("heating", "water_heating", "cooking", "dryers")
"""The appliances that can run on any fuel."""
NOT_ELECTRIC = f"{NEGATION_PREFIX}electric"
EQUIPMENT_BY_FUEL = dict.fromkeys(COMBUSTION_FUELS, "furnace") | dict.fromkeys(
    ("electric", *SOLID_FUELS), "built_in"
)
MAX_CODE_COUNT = 30
NONRESPONSE_PATTERN = re.compile(r"don ?t know|not sure|unsure|unknown|refused|prefer not|no answer|^dk$")
NOT_OWNED_PATTERN = re.compile(r"^(no|none|not|n a|do not|don t)\b")
MIN_VALID_SHARE = 0.5
"""A column of amounts with a smaller share of possible values is about something else, or holds codes."""
MIN_MEANINGFUL_BLANK_SHARE = 0.02
"""Fewer blanks than this among the respondents are missing answers, and do not mean no."""


def _get_response_labels(raw_table: RawTable, column: str) -> dict[str, str]:
    """Return each response's label, or the response itself. Empty above `MAX_CODE_COUNT` responses."""
    if raw_table.get_column(column).nunique() > MAX_CODE_COUNT:
        return {}
    labels = raw_table.value_labels.get(raw_table.find_column(column), {})
    responses = list_distinct_responses(raw_table, column)
    return {response: labels.get(response, response) for response in responses}


def _parse_number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else None


def _suggest_numeric_codes(labels: dict[str, str], is_count: bool) -> dict[str, CodeValue]:
    """Return the values of a column of check marks, yes/no flags or counts, and {} for any other column.

    Unless `is_count`, a column of 1 and 2 is read as yes and no.
    """
    parsed = {
        response: BOOLEAN_RESPONSES.get(normalize_response(text), _parse_number(text))
        for response, text in labels.items()
        if response
    }
    nonresponses = {
        response for response in parsed if NONRESPONSE_PATTERN.search(normalize_words(labels[response]))
    }
    numbers = {response: number for response, number in parsed.items() if number is not None}
    if not numbers or parsed.keys() - numbers.keys() - nonresponses:
        return {}
    # Numbers outside 0 to 8, such as -9 or 99, are nonresponse codes.
    numbers = {response: number for response, number in numbers.items() if 0 <= number < 9}
    if set(numbers.values()) == {1, 2} and not is_count:
        numbers = {response: 2 - number for response, number in numbers.items()}
    codes: dict[str, CodeValue] = {response: numbers.get(response, UNKNOWN_RESPONSE) for response in parsed}
    return codes | ({"": 0.0} if "" in labels and 0 not in numbers.values() else {})


def _suggest_text_codes(
    labels: dict[str, str], parse_label: Callable[[str], CodeValue]
) -> dict[str, CodeValue]:
    """Apply `parse_label` to each non-blank response. A numeric or nonresponse label gives "unknown"."""

    def suggest_value(text: str) -> CodeValue:
        if _parse_number(text) is not None or NONRESPONSE_PATTERN.search(normalize_words(text)):
            return UNKNOWN_RESPONSE
        return parse_label(text)

    return {response: suggest_value(text) for response, text in labels.items() if response}


def _parse_band_midpoint(text: str) -> CodeValue:
    """Return the midpoint of a band such as "1,000 to 1,499". An open band, "4 or more", gives its bound."""
    bounds = [float(bound) for bound in re.findall(r"\d+(?:\.\d+)?", text.replace(",", ""))]
    decade_offset = 5 if re.search(r"\d0s\b", text) else 0
    return float(np.mean(bounds[:2])) + decade_offset if bounds else UNKNOWN_RESPONSE


def _is_fuel(text: str) -> bool:
    names_heat_pump = find_first_category(text, ("heat_pump", "ductless"))
    return bool(find_first_category(text, FUEL_CATEGORIES)) and not names_heat_pump


def _suggest_count_question(
    raw_table: RawTable, column: str, subject: SubjectPattern, max_count: float, is_count: bool
) -> ResponseMapping:
    """Suggest the number of appliances, up to `max_count`, that each response in `column` stands for.

    `is_count` is true where nearly every home has one, so that 1 and 2 are counts rather than yes and no.
    """
    labels = _get_response_labels(raw_table, column)
    is_named_in_title = not subject.having or bool(
        re.search(subject.having, get_column_title(raw_table, column))
    )

    def parse_label(text: str) -> CodeValue:
        if NOT_OWNED_PATTERN.search(normalize_words(text)):
            return 0.0
        if subject.having and not is_named_in_title:
            return float(bool(re.search(subject.having, normalize_words(text))))
        midpoint = _parse_band_midpoint(text)
        return 1.0 if max_count == 1 or midpoint == UNKNOWN_RESPONSE else midpoint

    codes = _suggest_numeric_codes(labels, is_count)
    if not codes:
        codes = _suggest_text_codes(labels, parse_label)
        # If every response names equipment, a blank means none. A blank among fuels is a missing value.
        if "" in labels and not any(
            NOT_OWNED_PATTERN.search(normalize_words(text)) or _is_fuel(text) for text in labels.values()
        ):
            codes[""] = 0.0
    elif not (is_named_in_title or subject.implied):
        codes = dict.fromkeys(codes, UNKNOWN_RESPONSE)
    return ResponseMapping(
        column,
        {
            response: count if isinstance(count, str) else min(count, max_count)
            for response, count in codes.items()
        },
    )


def _suggest_categorical_question(raw_table: RawTable, column: str, domain: ValueDomain) -> ResponseMapping:
    categories = domain.categories
    labels = _get_response_labels(raw_table, column)
    fallback = "other" if "other" in categories else UNKNOWN_RESPONSE

    def get_complement(named_category: CodeValue) -> str:
        """Return the negation of a fuel, for the bills to resolve, or else the most common other category."""
        if (negated := f"{NEGATION_PREFIX}{named_category}") in domain.negated_categories:
            return negated
        if named_category == UNKNOWN_RESPONSE:
            return UNKNOWN_RESPONSE
        return next(category for category in categories if category != named_category)

    if flags := _suggest_numeric_codes(labels, is_count=False):
        named_category = (
            find_first_category(get_column_title(raw_table, column), categories) or UNKNOWN_RESPONSE
        )
        value_by_flag: dict[CodeValue, CodeValue] = {1.0: named_category, 0.0: get_complement(named_category)}
        return ResponseMapping(
            column, {response: value_by_flag.get(flag, UNKNOWN_RESPONSE) for response, flag in flags.items()}
        )
    codes = _suggest_text_codes(labels, lambda text: find_first_category(text, categories) or fallback)
    if "heat_pump" in categories and set(codes.values()) != {UNKNOWN_RESPONSE}:
        # Otherwise "Gas" and "Electric" would be imputed from the answers that name equipment: "Heat pump".
        for response in (response for response, value in codes.items() if value == UNKNOWN_RESPONSE):
            fuel = find_first_category(labels[response], FUEL_CATEGORIES)
            codes[response] = EQUIPMENT_BY_FUEL.get(fuel, UNKNOWN_RESPONSE)
    # A column such as "heat pump type" is blank for the homes that have other equipment.
    named_categories = set(codes.values())
    if (
        "" in labels
        and len(named_categories) == 1
        and (domain.negated_categories or "heat_pump" in categories)
    ):
        codes[""] = get_complement(named_categories.pop())
    return ResponseMapping(column, codes)


def _suggest_continuous_question(raw_table: RawTable, column: str, spec: QuestionSpec) -> ResponseMapping:
    question = infer_conversion(raw_table, ResponseMapping(column), spec.unit)
    if spec.unit == DEGREE_DAY_UNIT and not question.base_temperature and has_metric_columns(raw_table):
        question = assume_celsius_degree_days(question)
    codes: dict[str, CodeValue] = {}
    for response, text in _get_response_labels(raw_table, column).items():
        if response and _parse_number(text) is None:
            midpoint = _parse_band_midpoint(text)
            is_valid = spec.encode_value(midpoint, question.factor, question.offset) is not None
            codes[response] = midpoint if is_valid else UNKNOWN_RESPONSE
    return replace(question, codes=codes)


def _suggest_listed_fuels(raw_table: RawTable, column: str) -> dict[str, ResponseMapping]:
    """Suggest secondary heating from a `column` of heating fuels that may list several: "oil, electric"."""
    secondary_fuels = {}
    for response, text in _get_response_labels(raw_table, column).items():
        fuels = (find_first_category(part, FUEL_CATEGORIES) for part in re.split(r"[|;,/+&]| and ", text))
        secondary_fuels[response] = list(dict.fromkeys(filter(None, fuels)))[1:]
    return {
        f"secondary_{fuel}": ResponseMapping(
            column,
            {response: float(fuel in named_fuels) for response, named_fuels in secondary_fuels.items()},
        )
        for fuel in ("electric", *SECONDARY_HEATING_FUELS)
        if any(fuel in named_fuels for named_fuels in secondary_fuels.values())
    }


def suggest_question(raw_table: RawTable, name: str, column: str) -> ResponseMapping:
    """Return a question that reads the characteristic `name` from `column`, with suggested codes.

    A response that cannot be interpreted is coded "unknown".
    """
    spec = get_question_specs()[name]
    if name == STATE:
        return ResponseMapping(column)
    if spec.categories:
        return _suggest_categorical_question(raw_table, column, spec)
    if not spec.is_discrete:
        return _suggest_continuous_question(raw_table, column, spec)
    is_count = name in ("refrigerators", "televisions")
    return _suggest_count_question(raw_table, column, get_subject_pattern(name), spec.high, is_count)


def _select_best(
    raw_table: RawTable, subject: SubjectPattern, questions: Iterable[ResponseMapping]
) -> ResponseMapping | None:
    """Return the question with a clear name, then few "unknown" codes, then the most responses."""

    def compute_rank(question: ResponseMapping) -> tuple[bool, bool, int]:
        series = raw_table.get_column(question.column)
        codes = [code for code, value in question.codes.items() if value == UNKNOWN_RESPONSE]
        unknown_count = int(match_codes(series, codes).sum()) if codes else 0
        is_weak = subject.is_weak_match(get_column_title(raw_table, question.column))
        return is_weak, unknown_count > series.count() / 2, unknown_count - int(series.count())

    return min(questions, key=compute_rank, default=None)


def _select_most_informative(
    raw_table: RawTable, subject: SubjectPattern, questions: Iterable[ResponseMapping]
) -> ResponseMapping | None:
    """Return the best question among those that identify an owner or a category."""
    informative = (
        question for question in questions if set(question.codes.values()) - {0.0, UNKNOWN_RESPONSE}
    )
    return _select_best(raw_table, subject, informative)


def _has_valid_amounts(raw_table: RawTable, question: ResponseMapping, spec: QuestionSpec) -> bool:
    if set(question.codes.values()) - {UNKNOWN_RESPONSE}:
        return True
    amounts = read_numbers(raw_table, question.column)[0] * question.factor + question.offset
    valid_count = np.sum((spec.low <= amounts) & (amounts <= spec.high))
    return bool(valid_count > MIN_VALID_SHARE * raw_table.get_column(question.column).count())


def _suggest_best_question(
    raw_table: RawTable, name: str, excluded_column: str = ""
) -> ResponseMapping | None:
    spec = get_question_specs()[name]
    subject = get_subject_pattern(name)
    questions = [
        suggest_question(raw_table, name, column)
        for column in iter_matching_columns(raw_table, subject)
        if column != excluded_column
    ]
    if name == STATE:
        return next((question for question in questions if is_state_column(raw_table, question.column)), None)
    if spec.is_discrete:
        return _select_most_informative(raw_table, subject, questions)
    valid = (question for question in questions if _has_valid_amounts(raw_table, question, spec))
    return _select_best(raw_table, subject, valid)


def _suggest_secondary_heating(raw_table: RawTable) -> dict[str, ResponseMapping]:
    """Suggest secondary heating by each fuel that a column on it names, in its title or its responses."""
    suggested = {}
    for fuel in ("electric", *SECONDARY_HEATING_FUELS):
        subject = replace(load_patterns().subjects["secondary_heating"], having=load_patterns().words[fuel])
        questions = (
            _suggest_count_question(raw_table, column, subject, 1, is_count=False)
            for column in iter_matching_columns(raw_table, subject)
        )
        if best := _select_most_informative(raw_table, subject, questions):
            suggested[f"secondary_{fuel}"] = replace(best, codes={"": 0.0} | best.codes)
    return suggested


def _suggest_water_fuel(
    raw_table: RawTable, water_fuel: ResponseMapping, heat_pump_column: str
) -> ResponseMapping:
    """Revise `water_fuel` for a survey that has a column on heat pump water heaters.

    If both are check boxes, a home without a tick on one may have it on the other, and need not use gas.
    """
    if NOT_ELECTRIC not in water_fuel.codes.values():
        return water_fuel
    other_question = _suggest_best_question(raw_table, "water_fuel", heat_pump_column)
    replacement = "other" if other_question else UNKNOWN_RESPONSE
    question = other_question or water_fuel
    codes = {code: replacement if value == NOT_ELECTRIC else value for code, value in question.codes.items()}
    return replace(question, codes=codes)


def _drop_nonresponse_blanks(
    raw_table: RawTable, questions: dict[str, ResponseMapping]
) -> dict[str, ResponseMapping]:
    """Remove the code of a blank from each question that hardly anyone but nonrespondents left blank."""
    is_respondent = ~find_nonrespondents(raw_table, questions.values())
    if is_respondent.all() or not is_respondent.any():
        return questions
    updated = dict(questions)
    for name, question in questions.items():
        if "" in question.codes:
            blank_share = raw_table.get_column(question.column)[is_respondent].isna().mean()
            if blank_share < MIN_MEANINGFUL_BLANK_SHARE:
                updated[name] = replace(
                    question, codes={code: value for code, value in question.codes.items() if code}
                )
    return updated


def suggest_questions(raw_table: RawTable) -> dict[str, ResponseMapping]:
    """Return `DataSchema.questions` for the columns that can be identified by their names and responses.

    The result always has the region, as a constant unless a column gives each home's country.
    """
    candidates = {name: _suggest_best_question(raw_table, name) for name in load_patterns().characteristics}
    if not candidates["region"]:
        region = infer_region(raw_table).region
        candidates["region"] = ResponseMapping(value=region)
        if region != DEFAULT_REGION:
            candidates[STATE] = None  # WA is also Western Australia.
    suggested = {name: question for name, question in candidates.items() if question}
    if "heating_fuel" in suggested:
        suggested |= _suggest_listed_fuels(raw_table, suggested["heating_fuel"].column)
    suggested |= _suggest_secondary_heating(raw_table)
    if {"water_heat_pump", "water_fuel"} <= suggested.keys():
        heat_pump_column = suggested["water_heat_pump"].column
        suggested["water_fuel"] = _suggest_water_fuel(raw_table, suggested["water_fuel"], heat_pump_column)
    return _drop_nonresponse_blanks(raw_table, suggested)


def _build_ownership_pattern(fuel: Fuel, kind: str) -> SubjectPattern | None:
    """Return the pattern for the appliance `kind`. A multi-fuel one counts only where `fuel` is named."""
    fuel_type = infer_fuel_type(fuel).replace("electricity", "electric")
    is_combustion = fuel_type != "electric"
    subject = load_patterns().subjects.get("pool_heating" if is_combustion and kind == "pools" else kind)
    if subject is None or not (is_combustion or kind in MULTI_FUEL_APPLIANCES):
        return subject
    # Heat pumps are a separate end use.
    exclude_heat_pumps = (
        f"^(?!.*({load_patterns().words['heat_pump']})).*" if kind == "heating" and not is_combustion else ""
    )
    other_fuels = "|".join(load_patterns().words[other] for other in FUEL_CATEGORIES if other != fuel_type)
    return SubjectPattern(
        subject.about,
        "|".join(filter(None, (subject.never, other_fuels))),
        f"{exclude_heat_pumps}({load_patterns().words[fuel_type]})",
        subject.implied and not is_combustion,
    )


def suggest_ownership_question(raw_table: RawTable, fuel: Fuel, kind: str, column: str) -> ResponseMapping:
    """Suggest the count of the appliance `kind` for each response in a `column` that the user selected."""
    subject = _build_ownership_pattern(fuel, kind) or SubjectPattern("")
    appliance = get_default_appliances(fuel).get(kind)
    pattern = SubjectPattern(subject.about, having=subject.having, implied=True)
    is_count = appliance is not None and appliance.owners == "all"
    return _suggest_count_question(
        raw_table, column, pattern, get_ownership_domain(fuel, kind, "").high, is_count
    )


def _apply_typical_counts(raw_table: RawTable, fuel: Fuel, end_use: EndUse) -> EndUse:
    """Multiply the amount of `end_use` by its typical count, unless a column counts it or a second one."""
    assert end_use.typical
    kind = end_use.typical.kind
    second_subject = load_patterns().subjects.get(f"second_{kind.removesuffix('s')}")
    if end_use.typical.owned.column or (
        second_subject and any(iter_matching_columns(raw_table, second_subject))
    ):
        return end_use
    appliance = get_default_appliances(fuel)[kind]
    return replace(
        end_use, typical=replace(end_use.typical, amount=appliance.amount * appliance.typical_count)
    )


def suggest_end_uses(raw_table: RawTable, fuel: Fuel) -> tuple[EndUse, ...]:
    """Return the UEC end uses that the columns identify, and those that every home has.

    The result is the input of `replace_uec_end_uses`.
    """
    end_uses = []
    for kind, appliance in get_default_appliances(fuel).items():
        ownership_question = None
        is_universal = appliance.owners == "all"
        if subject := _build_ownership_pattern(fuel, kind):
            max_count = get_ownership_domain(fuel, kind, "").high
            columns = iter_matching_columns(raw_table, subject)
            ownership_question = _select_most_informative(
                raw_table,
                subject,
                (
                    _suggest_count_question(raw_table, column, subject, max_count, is_universal)
                    for column in columns
                ),
            )
        # Without these two, a combustion fuel's estimates would explain almost none of its bills.
        is_main_use = infer_fuel_type(fuel) in NON_ELECTRIC_FUELS and kind in ("heating", "water_heating")
        if (
            ownership_question
            or is_universal
            or (is_main_use and not any(iter_matching_columns(raw_table, load_patterns().subjects[kind])))
        ):
            end_uses.append(build_uec_end_use(fuel, kind, ownership_question or ResponseMapping()))
    return tuple(_apply_typical_counts(raw_table, fuel, end_use) for end_use in end_uses)
