"""The dialog that sets how a joined file is read, and the ID columns that match its rows to the homes."""

from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import Progress
from recs_desktop.io.reading import read_file
from recs_desktop.preprocessing.setup.links import infer_id_columns
from recs_desktop.schema.data_schema import Join, ReadOptions
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.ui.data.controls import (
    DECIMAL_MARK_LABELS,
    ENCODING_LABELS,
    ColumnComboBox,
    build_form,
    replace_item,
)
from recs_desktop.ui.data.dialogs import Dialog
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.widgets import ValueComboBox, build_column

READ_CHANNEL = "read a file to join"


class JoinDialog(Dialog):
    def __init__(self, parent: QWidget, session: SchemaEditSession, join_index: int, join: Join) -> None:
        self.left_id = ColumnComboBox("ID in the file of homes")
        self.right_id = ColumnComboBox("ID in the joined file")
        self.sheet = ValueComboBox("Sheet")
        self.decimal = ValueComboBox("Decimal mark", DECIMAL_MARK_LABELS)
        self.encoding = ValueComboBox(
            "Text encoding", {join.reading.encoding: join.reading.encoding} | ENCODING_LABELS
        )
        name = Path(join.path).name
        self._form = build_form(
            (f"ID in {session.data.source.name}", self.left_id),
            (f"ID in {name}", self.right_id),
            ("Sheet", self.sheet),
            ("Decimal mark", self.decimal),
            ("Text encoding", self.encoding),
        )
        super().__init__(parent, f"Join {name}", build_column(self._form, None), self._save_join, (520, 230))
        self._session = session
        self._join_index = join_index
        self._original_join = join
        self.left_id.set_columns(session.data.source, session.schema.id)
        self.sheet.set_options({join.reading.sheet: join.reading.sheet})
        self._form.setRowVisible(self.sheet, False)
        self.decimal.select_value(join.reading.decimal)
        self.encoding.select_value(join.reading.encoding)
        for combo_box in (self.sheet, self.decimal, self.encoding):
            combo_box.activated.connect(self._read_file)
        self.finished.connect(lambda: session.workspace.tasks.cancel(READ_CHANNEL))
        self._read_file()

    @property
    def _read_options(self) -> ReadOptions:
        options = {"sheet": self.sheet.value, "decimal": self.decimal.value, "encoding": self.encoding.value}
        return replace(self._original_join.reading, **options)

    def _read_file(self) -> None:
        data = self._session.data
        read_options = self._read_options
        left_id = self.left_id.value
        assert data.path
        path = data.path.parent / self._original_join.path
        right_id = self.right_id.value or self._original_join.id

        def read_table(progress: Progress) -> tuple[RawTable, tuple[str, str]]:
            right_table = read_file(path, read_options, progress)
            return right_table, infer_id_columns(data.source, left_id, right_table, right_id)

        self.right_id.setEnabled(False)
        self._session.workspace.tasks.start(
            READ_CHANNEL, read_table, self._show_columns, f"Reading {path.name}", self.show_error
        )

    def _show_columns(self, result: tuple[RawTable, tuple[str, str]]) -> None:
        right_table, (left_id, right_id) = result
        self.show_error("")
        self.left_id.set_columns(self._session.data.source, left_id)
        self.right_id.set_columns(right_table, right_id)
        self.right_id.setEnabled(True)
        if len(sheets := right_table.history.sheets) > 1:
            self.sheet.set_options({name: name for name in sheets}, sheets[0])
            self._form.setRowVisible(self.sheet, True)

    def _save_join(self) -> None:
        if not self.right_id.isEnabled():
            raise UserError(self.error_label.text() or "The file is still being read.")
        if not (self.left_id.value and self.right_id.value):
            raise UserError("Choose the column that identifies a home in each file.")
        join = Join(self._original_join.path, self.right_id.value, self._read_options)
        self._session.edit_schema(
            id=self.left_id.value, joins=replace_item(self._session.schema.joins, self._join_index, join)
        )


def open_join_dialog(parent: QWidget, session: SchemaEditSession, join_index: int, join: Join) -> None:
    JoinDialog(parent, session, join_index, join).open()
