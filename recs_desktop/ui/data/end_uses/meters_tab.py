"""The editor of the columns of meter readings, for end uses that are metered in some homes."""

from msgspec.structs import replace

from recs_desktop.core.text_formatting import format_count
from recs_desktop.ui.data.controls import ColumnComboBox, DataSection, EditableTable, replace_item
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.widgets import build_column, build_label, build_row

HELP = (
    "A column holds an end use's metered total for the year of the bills, in their unit, and is blank where "
    "a home has no meter. A few dozen metered homes make the estimate more precise for all."
)


class MetersTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.heading = build_label(role="heading")
        self.prompt = build_label()
        self.table = EditableTable("Meters", ("End use", "Column of readings", "Homes metered"))
        self.table.setSelectionBehavior(EditableTable.SelectionBehavior.SelectRows)
        self.column = ColumnComboBox("Column of readings")
        self.column.setMinimumWidth(220)
        tools = build_row(self.heading, None, self.prompt, self.column)
        self.set_page_layout(build_column(tools, self.table, build_label(HELP, "secondary", wrap=True)))
        self.table.currentCellChanged.connect(self._show_meter_column)
        self.column.column_selected.connect(self._set_meter_column)

    @staticmethod
    def is_applicable(session: SchemaEditSession) -> bool:
        return bool(session.fuel.end_uses)

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        metered_count = sum(bool(end_use.metered) for end_use in session.fuel.end_uses)
        return format_count(metered_count, "metered end use") if metered_count else "None"

    def refresh(self) -> None:
        fuel = self.session.fuel
        raw_table = self.session.raw_table

        def format_metered_count(name: str) -> str:
            column = raw_table.find_column(name)
            return f"{raw_table.frame[column].count():,}" if column else ""

        self.heading.setText(f"{fuel.name}: meters")
        self.table.show_rows(
            [
                (end_use.label, end_use.metered, format_metered_count(end_use.metered))
                for end_use in fuel.end_uses
            ]
        )
        if self.table.currentRow() < 0:
            self.table.setCurrentCell(0, 0)
        self._show_meter_column()

    def _show_meter_column(self) -> None:
        end_uses = self.session.fuel.end_uses
        if (row_index := max(self.table.currentRow(), 0)) < len(end_uses):
            end_use = end_uses[row_index]
            self.prompt.setText(f"{end_use.label} is metered in")
            self.column.set_columns(self.session.raw_table, end_use.metered)

    def _set_meter_column(self, name: str) -> None:
        end_uses = self.session.fuel.end_uses
        row_index = self.table.currentRow()
        self.session.edit_fuel(
            end_uses=replace_item(end_uses, row_index, replace(end_uses[row_index], metered=name))
        )
