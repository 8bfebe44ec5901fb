"""The table that maps each response to a question to a number or a category."""

from msgspec.structs import replace
from PySide6.QtCore import Signal

from recs_desktop.engineering.questionnaire.decoding import (
    UNKNOWN_RESPONSE,
    list_distinct_responses,
    normalize_response,
)
from recs_desktop.io.readers.sheet import is_number
from recs_desktop.schema.raw_table import RawTable, format_code
from recs_desktop.schema.responses import ResponseMapping
from recs_desktop.ui.data.controls import EditableTable
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import ValueComboBox

MEANING_COLUMN = 1
SAMPLE_ROW_COUNT = 20_000
MAX_RESPONSE_COUNT = 30
"""A column with more distinct values than this in its first `SAMPLE_ROW_COUNT` rows is continuous."""


def build_category_labels(categories: tuple[str, ...]) -> dict[str, str]:
    return {category: category.replace("_", " ").capitalize() for category in categories}


def parse_code_value(text: str, field_name: str) -> float | str:
    """Return `text` as a number, or else in lower case. `field_name` is used in error messages."""
    return parse_number(text, field_name) if text and is_number(text) else text.casefold()


class ResponseCodeTable(EditableTable):
    """Has a text cell for a number, or a combo box for a category. An unmapped response is read as it is."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__("Answers", ("Answer", "Stands for"), (MEANING_COLUMN,))
        self._question = ResponseMapping()
        self._responses = list[str]()
        self._combo_boxes = list[ValueComboBox]()
        self._cache_key: object = None
        self.edited.connect(self.changed)

    def show_question(
        self, raw_table: RawTable, question: ResponseMapping, categories: tuple[str, ...] = ()
    ) -> None:
        if (question, categories) == self._cache_key:
            return
        self._cache_key = (question, categories)
        self._question = question
        name = raw_table.find_column(question.column)
        has_codes = (
            name and raw_table.get_column(name).iloc[:SAMPLE_ROW_COUNT].nunique() <= MAX_RESPONSE_COUNT
        )
        responses = list_distinct_responses(raw_table, name)[:MAX_RESPONSE_COUNT] if has_codes else []
        self._responses = list(
            {normalize_response(response): response for response in (*responses, *question.codes)}.values()
        )
        labels = raw_table.value_labels.get(name, {})
        value_by_response = {normalize_response(code): value for code, value in question.codes.items()}
        meanings = [
            format_code(value_by_response.get(normalize_response(response), ""))
            for response in self._responses
        ]
        titles = [
            f"{code}: {labels[code]}" if code in labels else code or "(blank)" for code in self._responses
        ]
        for row_index in range(len(self._combo_boxes)):
            self.removeCellWidget(row_index, MEANING_COLUMN)
        self._combo_boxes = []
        self.show_rows(
            [(title, "" if categories else text) for title, text in zip(titles, meanings, strict=True)]
        )
        for row_index, meaning in enumerate(meanings if categories else ()):
            combo_box = ValueComboBox(
                f"What {titles[row_index]} stands for",
                {"": "", **build_category_labels((*categories, UNKNOWN_RESPONSE))},
            )
            combo_box.select_value(meaning.casefold().replace(" ", "_"))
            combo_box.activated.connect(lambda: self.changed.emit())
            self.setCellWidget(row_index, MEANING_COLUMN, combo_box)
            self._combo_boxes.append(combo_box)

    @property
    def question(self) -> ResponseMapping:
        """The question with the codes that the table now shows."""
        texts = [combo_box.value for combo_box in self._combo_boxes] or [meaning for _, meaning in self.texts]
        meanings = zip(self._responses, texts, strict=True)
        return replace(
            self._question,
            codes={response: parse_code_value(text, f"“{response}”") for response, text in meanings if text},
        )
