"""The editor of the built-in engineering model's assumptions."""

from PySide6.QtWidgets import QLineEdit

from recs_desktop.engineering.assumptions import Assumption, list_assumptions, resolve_assumptions
from recs_desktop.engineering.fuels import uses_built_in_estimates
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.ui.data.controls import DataSection, EditableTable, is_search_match
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_column, build_label, build_row

CHANGED_GROUP = "Changed from the default"
VALUE_COLUMN = 1
HELP = (
    "These are RECS Desktop's assumptions, not EIA's. Type over a value to recompute the estimates; "
    "clear it to restore the default."
)


class AssumptionsTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        groups = [*dict.fromkeys(assumption.group for assumption in list_assumptions()), CHANGED_GROUP]
        self.group = ValueComboBox("Group of assumptions", {group: group for group in groups})
        self.search = QLineEdit(placeholderText="Search all the assumptions", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the assumptions")
        self.search.setMaximumWidth(280)
        self.reset_button = build_button("Reset all", lambda: session.edit_schema(assumptions={}))
        self.table = EditableTable(
            "Engineering assumptions", ("Assumption", "Value", "Unit", "Default", "Allowed"), (VALUE_COLUMN,)
        )
        self.visible_assumptions: list[Assumption] = []
        tools = build_row(self.group, self.search, None, self.reset_button)
        self.set_page_layout(build_column(tools, self.table, build_label(HELP, "secondary", wrap=True)))
        self.group.activated.connect(self._show_group)
        self.search.textChanged.connect(self.refresh)
        self.table.edited.connect(
            lambda row_index, _, text: self.try_edit(lambda: self._set_assumption(row_index, text))
        )

    @staticmethod
    def is_applicable(session: SchemaEditSession) -> bool:
        return any(map(uses_built_in_estimates, session.schema.fuels))

    def _show_group(self) -> None:
        self.search.clear()
        self.refresh()

    def _is_listed(self, assumption: Assumption) -> bool:
        if pattern := self.search.text().strip():
            return is_search_match(assumption.format_label(self.session.schema.unit_system), pattern)
        if self.group.value == CHANGED_GROUP:
            return assumption.key in self.session.schema.assumptions
        return assumption.group == self.group.value

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        return f"{len(session.schema.assumptions)} changed" if session.schema.assumptions else "The defaults"

    def refresh(self) -> None:
        overrides = self.session.schema.assumptions
        self.visible_assumptions = list(filter(self._is_listed, list_assumptions()))
        self.table.show_rows(list(map(self._build_row, self.visible_assumptions)))
        self.reset_button.setEnabled(bool(overrides))

    def _build_row(self, assumption: Assumption) -> tuple[str, ...]:
        schema = self.session.schema
        unit = get_display_unit(assumption.unit, schema.unit_system)
        value = schema.assumptions.get(assumption.key)
        default = unit.format_number(assumption.default)
        return (
            assumption.format_label(schema.unit_system) + ("" if value is None else "  (changed)"),
            default.replace(",", "") if value is None else f"{unit.convert_reversibly(value):.10g}",
            unit.symbol,
            default,
            f"{unit.format_number(assumption.low)} to {unit.format_number(assumption.high)}",
        )

    def _set_assumption(self, row_index: int, text: str) -> None:
        assumption = self.visible_assumptions[row_index]
        system = self.session.schema.unit_system
        unit = get_display_unit(assumption.unit, system)
        value = (
            unit.revert(parse_number(text, assumption.format_label(system))) if text else assumption.default
        )
        overrides = {**self.session.schema.assumptions, assumption.key: value}
        resolve_assumptions(overrides)
        if value == assumption.default:
            del overrides[assumption.key]
        self.session.edit_schema(assumptions=overrides)
        self.refresh()
