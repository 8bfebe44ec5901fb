"""A scenario as the editor's rows: each a subject, an operator and a value in the user's unit system."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast, get_args

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.assumptions import list_assumptions, load_characteristic_definitions
from recs_desktop.engineering.questionnaire.input_columns import INPUT_PREFIX
from recs_desktop.engineering.scenario_settings import get_characteristic_label
from recs_desktop.io.levels import get_column_label
from recs_desktop.schema.data_schema import Filter, FilterOperator, UnitSystem
from recs_desktop.schema.quantities import TEMPERATURE, DisplayUnit, get_difference_unit, get_display_unit
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.scenario import Scenario
from recs_desktop.ui.data.controls import split_values
from recs_desktop.ui.priors.columns import parse_number

SubjectType = Literal["characteristic", "column", "assumption", "warming"]
_NUMBER_BY_ANSWER = {"yes": 1.0, "no": 0.0}
_NUMERIC_CONDITIONS = {"is": "is", "min": "is at least", "max": "is at most"}
_NUMERIC_CHANGES = {"set": "becomes", "add": "changes by", "multiply": "is multiplied by"}


@dataclass(frozen=True)
class Subject:
    type: SubjectType
    key: str
    label: str
    operators: dict[str, str]
    """The label of each operator, by key."""
    unit: str = ""
    choices: tuple[str, ...] = ()
    is_categorical: bool = False

    def get_unit(self, operator: str, system: UnitSystem) -> DisplayUnit:
        units = {"add": get_difference_unit(self.unit), "multiply": ""}
        return get_display_unit(units.get(operator, self.unit), system)


class Clause(NamedTuple):
    subject: Subject
    operator: str
    text: str


def _iter_characteristics(
    system: UnitSystem, categorical_operators: dict[str, str], numeric_operators: dict[str, str]
) -> Iterator[Subject]:
    definitions = load_characteristic_definitions()
    for name, categorical in definitions.categorical.items():
        label = get_characteristic_label(name, system)
        choices = tuple(category.replace("_", " ") for category in categorical.categories)
        yield Subject("characteristic", name, label, categorical_operators, "", choices, is_categorical=True)
    for name, numeric in definitions.numeric.items():
        label = get_characteristic_label(name, system)
        choices = tuple(_NUMBER_BY_ANSWER) if numeric.unit == "share" else ()
        yield Subject("characteristic", name, label, numeric_operators, numeric.unit, choices)


def list_condition_subjects(raw_table: RawTable, system: UnitSystem) -> list[Subject]:
    subjects = list(_iter_characteristics(system, {"is": "is"}, _NUMERIC_CONDITIONS))
    operators = {operator: operator for operator in get_args(FilterOperator)}
    for name in (name for name in raw_table.frame.columns if not name.startswith(INPUT_PREFIX)):
        label = get_column_label(raw_table, name)
        choices = tuple(raw_table.value_labels.get(name, {}).values())
        label = f"Column {name}" if label == name else f"Column {name}: {label}"
        subjects.append(Subject("column", name, label, operators, "", choices))
    return subjects


def list_change_subjects(system: UnitSystem) -> list[Subject]:
    becomes = {"set": _NUMERIC_CHANGES["set"]}
    return [
        *_iter_characteristics(system, becomes, _NUMERIC_CHANGES),
        Subject("warming", "", "Outdoor temperature", {"add": _NUMERIC_CHANGES["add"]}, TEMPERATURE),
        *(
            Subject("assumption", entry.key, f"Assumption: {entry.format_label(system)}", becomes, entry.unit)
            for entry in list_assumptions()
        ),
    ]


def find_subject(subjects: Sequence[Subject], subject_type: SubjectType, key: str) -> Subject:
    matches = (subject for subject in subjects if subject.type == subject_type)
    return next(subject for subject in matches if subject.key.casefold() == key.casefold())


def _build_clause(subject: Subject, operator: str, value: str | float, system: UnitSystem) -> Clause:
    if isinstance(value, str):
        return Clause(subject, operator, value.replace("_", " "))
    if subject.choices and operator in ("is", "set") and value in (0, 1):
        return Clause(subject, operator, "yes" if value else "no")
    return Clause(subject, operator, f"{subject.get_unit(operator, system).convert(value):.10g}")


def iter_conditions(scenario: Scenario, subjects: Sequence[Subject], system: UnitSystem) -> Iterator[Clause]:
    """Yield a clause for each bound, category and filter. A characteristic's categories are alternatives."""
    for name, condition in scenario.homes.items():
        subject = find_subject(subjects, "characteristic", name)
        if isinstance(condition, dict):
            yield from (_build_clause(subject, bound, value, system) for bound, value in condition.items())
        else:
            values = condition if isinstance(condition, tuple) else (condition,)
            yield from (_build_clause(subject, "is", value, system) for value in values)
    for rule in scenario.filters:
        yield Clause(find_subject(subjects, "column", rule.column), rule.test, "; ".join(rule.values))


def iter_changes(scenario: Scenario, subjects: Sequence[Subject], system: UnitSystem) -> Iterator[Clause]:
    for operator in _NUMERIC_CHANGES:
        for name, value in getattr(scenario, operator).items():
            yield _build_clause(find_subject(subjects, "characteristic", name), operator, value, system)
    for key, value in scenario.assumptions.items():
        yield _build_clause(find_subject(subjects, "assumption", key), "set", value, system)
    if scenario.warming:
        yield _build_clause(find_subject(subjects, "warming", ""), "add", scenario.warming, system)


def _parse_value(clause: Clause, system: UnitSystem) -> Any:
    subject, operator, text = clause
    if subject.is_categorical:
        return text.replace(" ", "_")
    if subject.choices and text.casefold() in _NUMBER_BY_ANSWER:
        return _NUMBER_BY_ANSWER[text.casefold()]
    return round(subject.get_unit(operator, system).revert(parse_number(text, subject.label)), 6)


def parse_conditions(clauses: Iterable[Clause], system: UnitSystem) -> dict[str, Any]:
    """Return the fields `homes` and `filters` of a scenario."""
    homes: dict[str, Any] = {}
    filters = []
    for clause in clauses:
        subject, operator, text = clause
        if subject.type == "column":
            values = () if operator in ("is blank", "is not blank") else split_values(text)
            filters.append(Filter(subject.key, cast(FilterOperator, operator), values))
            continue
        value = _parse_value(clause, system)
        previous = homes.get(subject.key)
        if previous is None:
            homes[subject.key] = value if operator == "is" else {operator: value}
        elif subject.is_categorical:
            homes[subject.key] = (*(previous if isinstance(previous, tuple) else (previous,)), value)
        elif isinstance(previous, dict) and operator not in ("is", *previous):
            previous[operator] = value
        else:
            raise UserError(f"“{subject.label}” has conflicting conditions. Give one value, or two bounds.")
    return {"homes": homes, "filters": tuple(filters)}


def parse_changes(clauses: Sequence[Clause], system: UnitSystem) -> dict[str, Any]:
    """Return the fields `set`, `add`, `multiply`, `assumptions` and `warming` of a scenario."""
    subjects = [clause.subject for clause in clauses]
    fields: dict[str, Any] = {}
    for clause in clauses:
        subject, operator, _ = clause
        if subjects.count(subject) > 1:
            raise UserError(f"“{subject.label}” is changed twice. Remove one of its rows.")
        value = _parse_value(clause, system)
        if subject.type == "warming":
            fields["warming"] = value
        else:
            fields.setdefault("assumptions" if subject.type == "assumption" else operator, {})[
                subject.key
            ] = value
    return fields
