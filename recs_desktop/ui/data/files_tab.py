"""The editor of the options for reading the file, and of the files that are joined to it."""

from pathlib import Path

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from recs_desktop.billing.reads.files import BILLS_SUFFIXES
from recs_desktop.core.text_formatting import format_count
from recs_desktop.schema.data_schema import Filter, Join
from recs_desktop.schema.raw_table import JoinSummary
from recs_desktop.ui.data.controls import (
    DECIMAL_MARK_LABELS,
    ENCODING_LABELS,
    DataSection,
    EditableTable,
    build_form,
    remove_item,
)
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.file_opening import open_files
from recs_desktop.ui.data.join_dialog import open_join_dialog
from recs_desktop.ui.widgets import (
    ValueComboBox,
    build_button,
    build_column,
    build_label,
    build_row,
    prompt_for_open_path,
    prompt_for_open_paths,
)

DATA_FILE_FILTER = f"Data files ({' '.join(f'*{suffix}' for suffix in BILLS_SUFFIXES)});;All files (*)"
HEADINGS = (
    "File",
    "Matched on",
    "Homes matched",
    "Homes it lacks",
    "Its unused rows",
    "Leave out homes it lacks",
)
EXCLUDE_UNMATCHED_COLUMN = 5
JOIN_HELP = (
    "A joined file has one row for each home, and adds its columns: a year's bills, estimates or replicate "
    "weights. Dated bills, several for each home, go under Bills and weather."
)


def prompt_for_data_files(parent: QWidget, title: str) -> list[Path]:
    return prompt_for_open_paths(parent, title, DATA_FILE_FILTER)


def _build_matched_filter(report: JoinSummary) -> Filter:
    return Filter(report.row_column, "is not blank")


class FilesTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.path = build_label(wrap=True)
        self.reload_button = build_button("Read it again", self._reload_file)
        self.reload_button.setToolTip("With all its columns as they now are, keeping the roles and joins")
        self.sheet = ValueComboBox("Sheet")
        self.decimal = ValueComboBox("Decimal mark", DECIMAL_MARK_LABELS)
        self.encoding = ValueComboBox("Text encoding", ENCODING_LABELS)
        self.joins = EditableTable("Joined files", HEADINGS)
        self.add_button = build_button("Join a file…", self._add_join)
        self.edit_button = build_button("Change…", lambda: self._edit_join(self.joins.currentRow()))
        self.remove_button = build_button("Remove", self._remove_selected)
        self.form = build_form(
            ("File", self.path),
            ("Sheet", self.sheet),
            ("Decimal mark", self.decimal),
            ("Text encoding", self.encoding),
        )
        heading = build_row(build_label("The file of homes", "heading"), None, self.reload_button)
        tools = build_row(
            build_label("Joined files", "heading"),
            None,
            self.add_button,
            self.edit_button,
            self.remove_button,
        )
        self.set_page_layout(
            build_column(
                heading,
                self.form,
                build_label(),
                tools,
                self.joins,
                build_label(JOIN_HELP, "secondary", wrap=True),
            )
        )
        self.sheet.activated.connect(lambda: self._set_read_options(sheet=self.sheet.value))
        self.decimal.activated.connect(lambda: self._set_read_options(decimal=self.decimal.value))
        self.encoding.activated.connect(lambda: self._set_read_options(encoding=self.encoding.value))
        self.joins.edited.connect(
            lambda join_index, _, is_checked: self._exclude_unmatched(join_index, is_checked)
        )
        self.joins.cellActivated.connect(lambda join_index, _: self._edit_join(join_index))
        self.joins.enable_on_selection(self.edit_button, self.remove_button)

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        joins = session.schema.joins
        return session.data.source.name + (f" and {format_count(len(joins), 'joined file')}" if joins else "")

    def refresh(self) -> None:
        data = self.session.data
        read_options = self.session.schema.reading
        self.path.setText(
            str(data.path or f"{data.source.name} has no file to read again or to join others to.")
        )
        sheets = data.source.history.sheets
        self.sheet.set_options({name: name for name in sheets}, read_options.sheet)
        self.form.setRowVisible(self.sheet, len(sheets) > 1)
        self.decimal.select_value(read_options.decimal)
        self.encoding.set_options(
            {read_options.encoding: read_options.encoding} | ENCODING_LABELS, read_options.encoding
        )
        for control in (self.sheet, self.decimal, self.encoding, self.add_button, self.reload_button):
            control.setEnabled(data.path is not None)
        self.joins.show_rows(
            [self._build_join_row(join_index, join) for join_index, join in enumerate(data.layout.joins)]
        )

    def _find_join_report(self, join_index: int) -> JoinSummary | None:
        """Return the summary of the join at `join_index`, or None if that file has not been joined yet."""
        name = Path(self.session.schema.joins[join_index].path).name
        reports = self.session.data.source.history.joins[join_index : join_index + 1]
        return next((report for report in reports if report.file.startswith(name)), None)

    def _build_join_row(self, join_index: int, join: Join) -> tuple[str | bool, ...]:
        schema = self.session.schema
        report = self._find_join_report(join_index)
        counts = (
            [f"{count:,}" for count in (report.matched, report.unmatched, report.unused)]
            if report
            else [""] * 3
        )
        name = Path(join.path).name + (f" [{join.reading.sheet}]" if join.reading.sheet else "")
        return (
            name,
            join.id or schema.id,
            *counts,
            bool(report and _build_matched_filter(report) in schema.filters),
        )

    def _set_read_options(self, **options: str) -> None:
        self.session.edit_schema(reading=replace(self.session.schema.reading, **options))

    def _reload_file(self) -> None:
        if path := self.session.data.path:
            open_files(self.session, [path])

    def _add_join(self) -> None:
        if path := prompt_for_open_path(self, "Join a file", DATA_FILE_FILTER):
            open_join_dialog(self, self.session, len(self.session.schema.joins), Join(str(path)))

    def _edit_join(self, join_index: int) -> None:
        open_join_dialog(self, self.session, join_index, self.session.schema.joins[join_index])

    def _get_other_filters(self, join_index: int) -> tuple[Filter, ...]:
        report = self._find_join_report(join_index)
        return tuple(
            rule
            for rule in self.session.schema.filters
            if not (report and rule == _build_matched_filter(report))
        )

    def _exclude_unmatched(self, join_index: int, is_checked: bool) -> None:
        report = self._find_join_report(join_index)
        added = (_build_matched_filter(report),) if report and is_checked else ()
        self.session.edit_schema(filters=(*self._get_other_filters(join_index), *added))
        self.refresh()

    def _remove_selected(self) -> None:
        join_index = self.joins.currentRow()
        self.session.edit_schema(
            joins=remove_item(self.session.schema.joins, join_index),
            filters=self._get_other_filters(join_index),
        )
