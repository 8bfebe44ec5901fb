"""The list and editor of derived columns, which are defined by a formula, a recoding or bands."""

import pandas as pd
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QLineEdit, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.core.text_formatting import format_count
from recs_desktop.datasets.public.recognition import add_estimates
from recs_desktop.derived_columns.derivation import (
    ColumnDefinition,
    list_input_columns,
    preview_derived_column,
)
from recs_desktop.io.levels import encode_categories, get_code_labels
from recs_desktop.io.readers.sheet import is_number
from recs_desktop.schema.data_schema import DataSchema, Regrouping
from recs_desktop.schema.raw_table import format_code
from recs_desktop.ui.data.controls import ColumnComboBox, DataSection, EditableTable, build_form, split_values
from recs_desktop.ui.data.dialogs import Dialog
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_column, build_label, build_row

DEFINITION_TYPES = {
    "formula": "A formula",
    "recode": "Recoded or merged values",
    "bands": "Bands of a number",
}
HELP = "A derived column can take any role, and can be a breakdown. Each may use those above it."
FORMULA_HELP = (
    'Arithmetic and conditions, such as  700 + 650 * people  or  where(fuel == "Gas", 0, area / 2).  '
    "Put a name with spaces in `backticks`."
)
PREVIEW_CHANNEL = "preview a derived column"
PREVIEW_ROW_COUNT = 50
MAX_RECODED_VALUES = 200
DEBOUNCE_MS = 250
NEW_VALUE_COLUMN = 1


def _describe_definition(definition: ColumnDefinition) -> str:
    if isinstance(definition, str):
        return definition
    if definition.bands:
        return f"{definition.column}, cut at {'; '.join(map(format_code, definition.bands))}"
    changes = (f"{old or 'blank'} → {format_code(new) or 'blank'}" for old, new in definition.recode.items())
    return f"{definition.column}, with {'; '.join(changes)}"


def _format_cell(value: object) -> str:
    return "" if pd.isna(value) else f"{value:,.6g}" if isinstance(value, float) else str(value)


def _summarize_values(values: pd.Series) -> str:
    present = values.dropna()
    counts = present.value_counts()
    blank_summary = f"{len(values) - len(present):,} of {len(values):,} homes are blank."
    if len(counts) <= 8:
        return " ".join(
            [*(f"{_format_cell(value)}: {count:,}." for value, count in counts.items()), blank_summary]
        )
    if values.dtype.kind != "f":
        return f"{len(counts):,} values. {blank_summary}"
    low, high, mean = map(_format_cell, (present.min(), present.max(), present.mean()))
    return f"From {low} to {high}, with a mean of {mean}. {blank_summary}"


class DerivedTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.table = EditableTable("Derived columns", ("Column", "Definition"))
        self.add_button = build_button("Add…", lambda: DerivedDialog(self, session, "").open())
        self.edit_button = build_button(
            "Change…", lambda: DerivedDialog(self, session, self._selected_name).open()
        )
        self.remove_button = build_button("Remove", self._remove_selected)
        tools = build_row(
            build_label("Derived columns", "heading"),
            None,
            self.add_button,
            self.edit_button,
            self.remove_button,
        )
        self.set_page_layout(build_column(tools, self.table, build_label(HELP, "secondary", wrap=True)))
        self.table.cellActivated.connect(self.edit_button.click)
        self.table.enable_on_selection(self.edit_button, self.remove_button)

    @property
    def _selected_name(self) -> str:
        return list(self.session.schema.derived)[self.table.currentRow()]

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        return format_count(len(session.schema.derived), "column") if session.schema.derived else "None"

    def refresh(self) -> None:
        self.table.show_rows(
            [
                (name, _describe_definition(definition))
                for name, definition in self.session.schema.derived.items()
            ]
        )

    def _remove_selected(self) -> None:
        derived = self.session.schema.derived
        self.session.edit_schema(
            derived={name: derived[name] for name in derived if name != self._selected_name}
        )


class DerivedDialog(Dialog):
    """Edits the derived column `name`, or a new one if it is empty, with a preview computed on a worker."""

    def __init__(self, parent: QWidget, session: SchemaEditSession, name: str) -> None:
        self.name = QLineEdit(name)
        self.definition_type = ValueComboBox("Kind of derived column", DEFINITION_TYPES)
        self.formula = QLineEdit()
        self.column = ColumnComboBox("Column to regroup")
        self.cut_points = QLineEdit(placeholderText="such as 1000; 1500; 2500")
        self.labels = QLineEdit(placeholderText="optional: one for each band, with ; between")
        self.recodes = EditableTable(
            "Values to recode", ("Value", "Becomes (type over)"), (NEW_VALUE_COLUMN,)
        )
        self.preview = EditableTable("Preview", ())
        self.summary = build_label(role="secondary", wrap=True)
        self._hint = build_label(FORMULA_HELP, "secondary", wrap=True)
        line_edits = {
            "Name": self.name,
            "Formula": self.formula,
            "Cut at": self.cut_points,
            "Labels": self.labels,
        }
        self._form = build_form(
            ("Name", self.name),
            ("Made from", self.definition_type),
            ("Formula", self.formula),
            ("", self._hint),
            ("Column", self.column),
            ("Cut at", self.cut_points),
            ("Labels", self.labels),
        )
        tables = build_row(self.recodes, build_column(build_label("Preview", "heading"), self.preview))
        super().__init__(
            parent,
            "Derived column",
            build_column(self._form, tables, self.summary),
            self._save_column,
            (720, 540),
        )
        self._session = session
        self._original_name = name
        self._raw_table = session.unfiltered_table
        self._codes: list[str] = []
        self._timer = QTimer(self, singleShot=True, interval=DEBOUNCE_MS)
        self._show_definition(session.schema.derived.get(name, ""))
        for title, line_edit in line_edits.items():
            line_edit.setAccessibleName(title)
            line_edit.textChanged.connect(lambda: self._timer.start())
        self.recodes.edited.connect(lambda: self._timer.start())
        self.definition_type.activated.connect(self._update_visibility)
        self.column.column_selected.connect(lambda: self._list_values({}))
        self._timer.timeout.connect(self._start_preview)
        self.finished.connect(self._stop_preview)

    def _show_definition(self, definition: ColumnDefinition) -> None:
        rule = definition if isinstance(definition, Regrouping) else Regrouping("")
        self.definition_type.select_value("bands" if rule.bands else "recode" if rule.recode else "formula")
        self.formula.setText(definition if isinstance(definition, str) else "")
        self.column.set_columns(self._raw_table, rule.column)
        self.cut_points.setText("; ".join(map(format_code, rule.bands)))
        self.labels.setText("; ".join(rule.labels))
        self._list_values(rule.recode)
        self._update_visibility()

    def _update_visibility(self) -> None:
        definition_type = self.definition_type.value
        visibility = dict.fromkeys((self.formula, self._hint), definition_type == "formula")
        visibility |= dict.fromkeys((self.cut_points, self.labels), definition_type == "bands")
        for control, is_visible in (*visibility.items(), (self.column, definition_type != "formula")):
            self._form.setRowVisible(control, is_visible)
        self.recodes.setVisible(definition_type == "recode")
        self._timer.start()

    def _list_values(self, recode: dict[str, str | float]) -> None:
        name = self._raw_table.find_column(self.column.value)
        labels = {}
        if name and (values := self._raw_table.get_column(name).dropna()).nunique() <= MAX_RECODED_VALUES:
            codes = encode_categories(values)[1]
            labels = dict(zip(codes, get_code_labels(self._raw_table, name, codes), strict=True))
        self._codes = list(dict.fromkeys([*labels, *recode]))
        self.recodes.show_rows(
            [(labels.get(code, code) or "(blank)", format_code(recode.get(code, ""))) for code in self._codes]
        )
        self._blanked_codes = {code for code, new in recode.items() if new == ""}
        self._timer.start()

    def _read_definition(self) -> ColumnDefinition:
        if self.definition_type.value == "formula":
            return self.formula.text().strip()
        if not self.column.value:
            raise UserError("Choose a column.")
        if self.definition_type.value == "bands":
            cuts = tuple(
                parse_number(cut, "A cut point") for cut in self.cut_points.text().split(";") if cut.strip()
            )
            return Regrouping(self.column.value, bands=cuts, labels=split_values(self.labels.text()))
        entries = zip(self._codes, (new for _, new in self.recodes.texts), strict=True)
        recode = {
            code: parse_number(new, code) if new and is_number(new) else new
            for code, new in entries
            if new or code in self._blanked_codes
        }
        return Regrouping(self.column.value, recode)

    def _start_preview(self) -> None:
        data = self._session.data
        name = self._original_name or self.name.text().strip() or "New column"
        self._show_preview((pd.DataFrame(), ""))
        try:
            definition = self._read_definition()
        except UserError as error:
            self.summary.setText(str(error))
            return

        def compute_preview(_: object) -> tuple[pd.DataFrame, str]:
            raw_table = add_estimates(data.source, DataSchema(recognised=data.layout.recognised))
            frame = preview_derived_column(raw_table, data.layout, name, definition)
            return frame[:PREVIEW_ROW_COUNT], _summarize_values(frame.iloc[:, -1])

        if definition:
            self._session.workspace.tasks.start(
                PREVIEW_CHANNEL, compute_preview, self._show_preview, on_error=self.summary.setText
            )

    def _show_preview(self, result: tuple[pd.DataFrame, str]) -> None:
        frame, summary = result
        self.preview.set_headings(["Row", *frame.columns] if len(frame) else [])
        self.preview.show_rows([tuple(map(_format_cell, values)) for values in frame.itertuples()])
        self.summary.setText(summary)

    def _stop_preview(self) -> None:
        self._timer.stop()
        self._session.workspace.tasks.cancel(PREVIEW_CHANNEL)

    def _save_column(self) -> None:
        name = self.name.text().strip()
        definition = self._read_definition()
        derived = self._session.schema.derived
        if not name:
            raise UserError("Give the column a name.")
        if name != self._original_name and self._raw_table.find_column(name):
            raise UserError(f"There is already a column named {name}.")
        list_input_columns(name, definition)
        entries = {**derived, self._original_name: definition}.items()
        self._session.edit_schema(
            derived={name if old == self._original_name else old: entry for old, entry in entries}
        )
