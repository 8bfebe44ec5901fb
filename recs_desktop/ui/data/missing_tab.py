"""The editor of missing-value codes, and of the amounts that top codes and range codes stand for."""

from PySide6.QtWidgets import QCheckBox, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import format_count
from recs_desktop.datasets.public.recognition import add_estimates
from recs_desktop.io.codes import LEAVE_OUT, find_special_codes
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.numeric_columns import read_numbers
from recs_desktop.schema.raw_table import format_code
from recs_desktop.ui.data.controls import (
    ColumnComboBox,
    DataSection,
    EditableTable,
    TextField,
    build_form,
    split_values,
)
from recs_desktop.ui.data.dialogs import Dialog, ask_for_columns
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import build_button, build_column, build_label, build_row

CODE_COLUMN = 0
AMOUNT_COLUMN = 2
EMPTY_ROW_COUNT = 3
CODES_HELP = (
    "A top code, such as 995 for “more than 25 floors”, is not a number until you say what it stands for."
)
DIALOG_HELP = (
    f"Type the amount that each code stands for, or “{LEAVE_OUT}”. Other codes can go in the empty rows."
)


class MissingTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.codes = TextField("Missing-value codes", "such as -8; -9; refused")
        self.codes.setMaximumWidth(320)
        self.scope_label = build_label()
        self.scope_button = build_button("Choose columns…", self._choose_columns)
        self.blanks = QCheckBox("Read a blank estimate or official value as 0: the home lacks that end use")
        self.amounts = EditableTable("Codes that stand for amounts", ("Column", "Its codes stand for"))
        self.add_button = build_button("Add…", lambda: ask_for_code_amounts(self, session, ""))
        self.edit_button = build_button(
            "Change…", lambda: ask_for_code_amounts(self, session, self._selected_name)
        )
        self.remove_button = build_button("Remove", self._remove_selected)
        heading = build_label("Codes that stand for amounts", "heading")
        self.set_page_layout(
            build_column(
                build_label("Codes for a missing value", "heading"),
                build_row(self.codes, self.scope_label, self.scope_button, None),
                self.blanks,
                build_label(),
                build_row(heading, None, self.add_button, self.edit_button, self.remove_button),
                self.amounts,
                build_label(CODES_HELP, "secondary", wrap=True),
            )
        )
        self.codes.entered.connect(lambda text: session.edit_schema(missing=split_values(text)))
        self.blanks.clicked.connect(lambda is_checked: session.edit_schema(blank_is_zero=is_checked))
        self.amounts.cellActivated.connect(self.edit_button.click)
        self.amounts.enable_on_selection(self.edit_button, self.remove_button)

    @property
    def _selected_name(self) -> str:
        return list(self.session.schema.codes)[self.amounts.currentRow()]

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        code_count = len(session.schema.missing) + sum(map(len, session.schema.codes.values()))
        return format_count(code_count, "code") if code_count else "No codes"

    def refresh(self) -> None:
        schema = self.session.schema
        self.codes.show_text("; ".join(schema.missing))
        column_count = len(schema.missing_columns)
        scope = schema.missing_columns[0] if column_count == 1 else f"{column_count:,} columns"
        self.scope_label.setText(
            f"in {scope}" if column_count else "in every column but the ID and the weights"
        )
        self.blanks.setChecked(schema.blank_is_zero)
        self.amounts.show_rows(
            [
                (name, ";  ".join(f"{code}: {format_code(amount)}" for code, amount in meanings.items()))
                for name, meanings in schema.codes.items()
            ]
        )

    def _choose_columns(self) -> None:
        session = self.session
        ask_for_columns(
            self,
            "Columns with missing-value codes",
            session.raw_table,
            session.schema.missing_columns,
            lambda names: session.edit_schema(missing_columns=names),
        )

    def _remove_selected(self) -> None:
        codes = self.session.schema.codes
        self.session.edit_schema(codes={name: codes[name] for name in codes if name != self._selected_name})


def ask_for_code_amounts(parent: QWidget, session: SchemaEditSession, name: str) -> None:
    """Open a dialog that lists the known codes of the column `name`, and those that have an amount."""
    raw_table = add_estimates(session.data.source, DataSchema(recognised=session.schema.recognised))
    column_box = ColumnComboBox("Column")
    table = EditableTable("Codes", ("Code", "Meaning", "Stands for"), (CODE_COLUMN, AMOUNT_COLUMN))

    def show_codes(name: str) -> None:
        known_codes = find_special_codes(raw_table, name, read_numbers(raw_table, name)[0]) if name else ()
        meanings = {format_code(float(code.value)): code.meaning for code in known_codes}
        user_amounts = session.schema.codes.get(name, {})
        rows = [
            (code, meanings.get(code, ""), format_code(user_amounts.get(code, "")))
            for code in meanings | user_amounts
        ]
        table.show_rows([*rows, *[("", "", "")] * EMPTY_ROW_COUNT])

    def save_amounts() -> None:
        amounts = {
            code: LEAVE_OUT if text.casefold() == LEAVE_OUT else parse_number(text, f"The code {code}")
            for code, _, text in table.texts
            if code and text
        }
        if not (column_box.value and amounts):
            raise UserError("Choose a column, and say what at least one of its codes stands for.")
        session.edit_schema(codes={**session.schema.codes, column_box.value: amounts})

    column_box.set_columns(raw_table, name)
    column_box.column_selected.connect(show_codes)
    show_codes(column_box.value)
    body = build_column(
        build_form(("Column", column_box)), table, build_label(DIALOG_HELP, "secondary", wrap=True)
    )
    Dialog(parent, "Codes that stand for amounts", body, save_amounts, (560, 360)).open()
