"""The editor that maps a survey's questions and response codes to the characteristics of a home."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtWidgets import QLineEdit

from recs_desktop.core.text_formatting import format_count
from recs_desktop.engineering.questionnaire.conversions import DEGREE_DAY_UNIT, infer_conversion
from recs_desktop.engineering.questionnaire.defaults import describe_values_in_use
from recs_desktop.engineering.questionnaire.metric_questions import convert_question, revert_question
from recs_desktop.engineering.questionnaire.questions import STATE, QuestionSpec, get_question_specs
from recs_desktop.engineering.questionnaire.states import STATE_CHARACTERISTICS
from recs_desktop.engineering.questionnaire.suggestions import suggest_question
from recs_desktop.engineering.units import DEGREE_DAY_BASE
from recs_desktop.preprocessing.setup.estimate_sources import SCALING_QUESTIONS, get_estimate_source
from recs_desktop.schema.quantities import TEMPERATURE, get_display_unit
from recs_desktop.schema.raw_table import format_code
from recs_desktop.schema.responses import ResponseMapping
from recs_desktop.ui.data.controls import (
    ColumnComboBox,
    DataSection,
    EditableTable,
    TextField,
    build_form,
    is_search_match,
    wrap_fixed_width,
)
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.end_uses.response_codes import ResponseCodeTable, parse_code_value
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import build_column, build_label, build_row


class QuestionsTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.names: list[str] = []
        self.table = EditableTable("Characteristics of a home", ("Characteristic", "From"))
        self.table.setSelectionBehavior(EditableTable.SelectionBehavior.SelectRows)
        self.table.horizontalHeader().setMaximumSectionSize(self.fontMetrics().horizontalAdvance("n" * 38))
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the characteristics")
        self.heading = build_label(role="heading", wrap=True)
        self.hint = build_label(role="secondary", wrap=True)
        self.column = ColumnComboBox("Column of the question")
        self.response_codes = ResponseCodeTable()
        self.factor = TextField("Factor for its numbers")
        self.value = TextField("Every home's answer")
        self.offset = TextField("Offset for its numbers")
        self.base = TextField("Base of its degree days")
        self._descriptions: dict[str, str] = {}
        self._descriptions_key: object = None
        self.base_label = build_label()
        self.form = build_form(
            ("Column", self.column),
            ("Multiplied by", self.factor),
            ("Plus", self.offset),
            (self.base_label, self.base),
            ("Or, in every home", self.value),
        )
        self.detail = wrap_fixed_width(
            build_column(self.heading, self.form, self.hint, self.response_codes, None), 50
        )
        self.detail.layout().setStretchFactor(self.response_codes, 100)  # type: ignore[union-attr]
        self.detail.setContentsMargins(12, 0, 0, 0)
        self.count_label = build_label(role="secondary", wrap=True)
        self.set_page_layout(build_row(build_column(self.search, self.table, self.count_label), self.detail))
        self.table.currentCellChanged.connect(self._show_question)
        self.search.textChanged.connect(self._filter_rows)
        self.column.column_selected.connect(self._choose_column)
        self.response_codes.changed.connect(
            lambda: self.try_edit(lambda: self._set_question(self.response_codes.question))
        )
        self.factor.entered.connect(partial(self._set_conversion, "factor", 1.0))
        self.offset.entered.connect(partial(self._set_conversion, "offset", 0.0))
        self.base.entered.connect(partial(self._set_conversion, "base_temperature", 0.0))
        self.value.entered.connect(
            lambda text: self.try_edit(
                lambda: self._set_displayed_question(
                    ResponseMapping(value=parse_code_value(text, "The answer"))
                )
            )
        )

    @staticmethod
    def is_applicable(session: SchemaEditSession) -> bool:
        schema = session.schema
        estimate_source = get_estimate_source(session.fuel)
        return estimate_source != "columns" and bool(schema.questions or not schema.recognised)

    @property
    def _specs(self) -> dict[str, QuestionSpec]:
        return get_question_specs(self.session.schema.unit_system)

    @property
    def _displayed_question(self) -> ResponseMapping:
        """The selected question, with its conversion to the unit that the user sees."""
        return convert_question(self._selected_name, self._selected_question, self.session.schema.unit_system)

    @property
    def _selected_name(self) -> str:
        return self.names[min(max(self.table.currentRow(), 0), len(self.names) - 1)]

    @property
    def _selected_question(self) -> ResponseMapping:
        question = self.session.schema.questions.get(self._selected_name, ResponseMapping())
        return infer_conversion(
            self.session.unfiltered_table, question, self._specs[self._selected_name].unit
        )

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        columns = {question.column for question in session.schema.questions.values()} - {""}
        return f"Read from {format_count(len(columns), 'column')}"

    def refresh(self) -> None:
        questions = self.session.schema.questions
        uses_engineering_model = get_estimate_source(self.session.fuel) == "engineering"
        self.names = [name for name in self._specs if uses_engineering_model or name in SCALING_QUESTIONS]
        key = (self.session.unfiltered_table, self.session.schema)
        if key != self._descriptions_key:
            self._descriptions_key = key
            self._descriptions = describe_values_in_use(*key)
        self.table.show_rows([(self._specs[name].label, self._descriptions[name]) for name in self.names])
        supplied_names = {*questions, *(STATE_CHARACTERISTICS if STATE in questions else ())}.intersection(
            self.names
        )
        self.count_label.setText(
            f"Your survey gives {len(supplied_names)} of these {len(self.names)}. "
            "The rest are taken as typical."
        )
        if self.table.currentRow() < 0:
            self.table.setCurrentCell(0, 0)
        self._filter_rows()
        self._show_question()

    def _filter_rows(self) -> None:
        for row_index, name in enumerate(self.names):
            self.table.setRowHidden(
                row_index, not is_search_match(self._specs[name].label, self.search.text())
            )

    def _show_question(self) -> None:
        spec = self._specs[self._selected_name]
        question = self._selected_question
        raw_table = self.session.unfiltered_table
        self.heading.setText(spec.label)
        self.column.set_columns(raw_table, question.column)
        displayed = self._displayed_question
        temperature_unit = get_display_unit(TEMPERATURE, self.session.schema.unit_system)
        self.factor.show_text(f"{displayed.factor:.10g}")
        self.offset.show_text(f"{displayed.offset:.10g}")
        self.base.show_text(temperature_unit.format_number(question.base_temperature or DEGREE_DAY_BASE))
        self.base_label.setText(f"Its base, in {temperature_unit.symbol}")
        self.form.setRowVisible(self.offset, bool(question.column) and spec.unit == TEMPERATURE)
        self.form.setRowVisible(self.base, bool(question.column) and spec.unit == DEGREE_DAY_UNIT)
        self.value.show_text(format_code(displayed.value))
        is_state = self._selected_name == STATE
        self.form.setRowVisible(self.factor, bool(question.column) and not (spec.is_discrete or is_state))
        self.form.setRowVisible(self.value, not question.column)
        unit = f", in {spec.display_unit.symbol}" if spec.unit and not spec.is_discrete else ""
        allowed = f"It must be {spec.description.replace('_', ' ')}{unit}."
        self.hint.setText("A state's name or its two letters." if is_state else allowed)
        self.hint.setVisible(not (spec.categories and question.column))
        self.response_codes.show_question(
            raw_table,
            ResponseMapping() if is_state else question,
            (*spec.categories, *spec.negated_categories),
        )
        self.response_codes.setVisible(self.response_codes.rowCount() > 0)

    def _set_question(self, question: ResponseMapping) -> None:
        questions = {**self.session.schema.questions, self._selected_name: question}
        self.session.edit_schema(
            questions={name: mapping for name, mapping in questions.items() if mapping != ResponseMapping()}
        )

    def _set_displayed_question(self, question: ResponseMapping) -> None:
        self._set_question(revert_question(self._selected_name, question, self.session.schema.unit_system))

    def _choose_column(self, name: str) -> None:
        self._set_question(
            suggest_question(self.session.unfiltered_table, self._selected_name, name)
            if name
            else ResponseMapping()
        )

    def _set_conversion(self, field: str, default: float, text: str) -> None:
        name = f"The {field.replace('_', ' ')}"
        self.try_edit(
            lambda: self._set_displayed_question(
                replace(self._displayed_question, **{field: parse_number(text, name) if text else default})
            )
        )
