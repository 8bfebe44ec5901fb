"""The editor of a fuel's end uses and of the source of their estimates."""

from collections.abc import Callable, Sequence
from typing import cast

from msgspec.structs import replace
from PySide6.QtWidgets import QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.engineering.questionnaire.uec import RESIDUAL_KIND, resolve_uec
from recs_desktop.preprocessing.setup.editing import assign_estimate_columns, rename_end_use, replace_end_uses
from recs_desktop.preprocessing.setup.estimate_sources import (
    ESTIMATE_SOURCE_LABELS,
    EstimateSource,
    get_estimate_source,
    initialize_end_uses,
    list_estimate_sources,
    select_ownership_columns,
)
from recs_desktop.schema.data_schema import EndUse, Fuel
from recs_desktop.ui.data.controls import EditableTable, remove_item, replace_item
from recs_desktop.ui.data.dialogs import ask_for_columns
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.end_uses.appliance_dialog import SCALING_LABELS, ApplianceDialog
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_column, build_label, build_row

HELP = {
    "columns": "Estimates are in the bill's unit. A survey that has none can start from its answers.",
    "ownership": "Check each suggestion. People, floor area and weather are set under Estimates.",
    "engineering": "These are computed from each home's characteristics and weather.",
}
LABEL_COLUMN = 0
AMOUNT_COLUMN = 2
RESIDUAL_COLUMN = 2
SUGGESTION_CHANNEL = "suggest end uses"


def _build_uec_row(fuel: Fuel, end_use: EndUse) -> tuple[str, ...]:
    if not end_use.typical:
        return end_use.label, "", "", f"(the column {end_use.column})"
    try:
        amount, scaling_names = resolve_uec(fuel, end_use.typical, end_use.label)
    except UserError:
        amount = 0.0
        scaling_names = ()
    scaling = ", ".join(SCALING_LABELS[name] for name in scaling_names)
    return (
        end_use.label,
        end_use.typical.owned.column or "(every home)",
        f"{amount:.10g}" if amount else "",
        scaling,
    )


class EstimatesEditor(QWidget):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__()
        self.session = session
        self._previous_fuels: dict[tuple[int, EstimateSource], Fuel] = {}
        """By fuel index and estimate source, the fuel to restore when the user switches back."""
        self.estimate_source = ValueComboBox("Where the estimates come from")
        self.estimate_source.setMaximumWidth(340)
        self.table = EditableTable("End uses", ())
        self.hint = build_label(role="secondary", wrap=True)
        self.columns_button = build_button("Choose columns…", self._choose_columns)
        self.add_button = build_button("Add…", lambda: self._edit_appliance(len(session.fuel.end_uses)))
        self.edit_button = build_button("Change…", lambda: self._edit_appliance(self.table.currentRow()))
        self.remove_button = build_button(
            "Remove", lambda: self._set_end_uses(remove_item(session.fuel.end_uses, self.table.currentRow()))
        )
        heading = build_row(build_label("Estimates come from", "heading"), self.estimate_source, None)
        tools = build_row(
            self.columns_button,
            None,
            self.add_button,
            self.edit_button,
            self.remove_button,
        )
        self.setLayout(layout := build_column(heading, self.table, tools, self.hint))
        layout.setContentsMargins(0, 0, 0, 0)
        self.estimate_source.activated.connect(
            lambda: self._switch_estimate_source(cast(EstimateSource, self.estimate_source.value))
        )
        self.table.edited.connect(self._handle_cell_edited)
        self.table.enable_on_selection(self.edit_button, self.remove_button)

    def refresh(self) -> None:
        fuel = self.session.fuel
        estimate_source = get_estimate_source(self.session.fuel)
        sources = list_estimate_sources(self.session.schema)
        self.estimate_source.set_options(
            sources | {estimate_source: ESTIMATE_SOURCE_LABELS[estimate_source]}, estimate_source
        )
        self.hint.setText(HELP[estimate_source])
        self.columns_button.setText(
            "Tick ownership columns…" if estimate_source == "ownership" else "Choose columns…"
        )
        for button in (self.add_button, self.edit_button, self.remove_button):
            button.setVisible(estimate_source == "ownership")
        if estimate_source == "ownership":
            self.table.set_headings(
                ("End use", "Owners from", f"{fuel.unit} a year", "Scales with"),
                (LABEL_COLUMN, AMOUNT_COLUMN),
            )
            self.table.show_rows([_build_uec_row(fuel, end_use) for end_use in fuel.end_uses])
        else:
            residual_key = fuel.unknown or "".join(fuel.keys[-1:])
            self.table.set_headings(("End use (type over)", "Column", "Is the residual"), (LABEL_COLUMN,))
            keyed_end_uses = zip(fuel.keys, fuel.end_uses, strict=True)
            self.table.show_rows(
                [
                    (row_end_use.label, row_end_use.column, key == residual_key)
                    for key, row_end_use in keyed_end_uses
                ]
            )

    def _start_suggestion_task(
        self, compute: Callable[[], object], on_finished: Callable[..., object]
    ) -> None:
        def handle_failure(message: str) -> None:
            self.session.workspace.failed.emit(message)
            self.session.changed.emit()

        self.session.workspace.tasks.start(
            SUGGESTION_CHANNEL, lambda _: compute(), on_finished, "Reading the answers", handle_failure
        )

    def _switch_estimate_source(self, estimate_source: EstimateSource) -> None:
        session = self.session
        fuel = session.fuel
        schema = session.schema
        raw_table = session.unfiltered_table
        if estimate_source == get_estimate_source(fuel):
            return
        self._previous_fuels[session.fuel_index, get_estimate_source(fuel)] = fuel
        previous_fuel = self._previous_fuels.get((session.fuel_index, estimate_source))
        if (
            previous_fuel
            and previous_fuel.unit == fuel.unit
            and infer_fuel_type(previous_fuel) == infer_fuel_type(fuel)
        ):
            restored_fields = ("end_uses", "unknown", "groups", "officials")
            session.edit_fuel(**{name: getattr(previous_fuel, name) for name in restored_fields})
        else:
            self._start_suggestion_task(
                lambda: initialize_end_uses(estimate_source, raw_table, schema, fuel),
                lambda result: session.set_fuel(result[0], questions=result[1]),
            )

    def _set_end_uses(self, end_uses: Sequence[EndUse]) -> None:
        """Set the fuel's end uses, with the residual end use last."""
        ordered = sorted(
            end_uses, key=lambda end_use: bool(end_use.typical and end_use.typical.kind == RESIDUAL_KIND)
        )
        self.session.set_fuel(replace_end_uses(self.session.fuel, ordered))

    def _choose_columns(self) -> None:
        session = self.session
        fuel = self.session.fuel
        raw_table = self.session.unfiltered_table
        if get_estimate_source(fuel) == "ownership":
            ownership_columns = [
                appliance.typical.owned.column
                for appliance in fuel.end_uses
                if appliance.typical and appliance.typical.owned.column
            ]
            ask_for_columns(
                self,
                "Columns that say what a home owns",
                raw_table,
                ownership_columns,
                lambda names: self._start_suggestion_task(
                    lambda: select_ownership_columns(raw_table, fuel, names), self._set_end_uses
                ),
            )
        else:
            ask_for_columns(
                self,
                "Estimates of the end uses",
                session.raw_table,
                [end_use.column for end_use in fuel.end_uses],
                lambda names: session.set_fuel(assign_estimate_columns(fuel, names, session.raw_table)),
            )

    def _edit_appliance(self, row_index: int) -> None:
        fuel = self.session.fuel
        ApplianceDialog(
            self,
            self.session.unfiltered_table,
            fuel,
            (*fuel.end_uses, None)[row_index],
            lambda end_use: self._set_end_uses(replace_item(fuel.end_uses, row_index, end_use)),
        ).open()

    def _handle_cell_edited(self, row_index: int, column_index: int, value: str | bool) -> None:
        fuel = self.session.fuel
        end_use = fuel.end_uses[row_index]
        try:
            if value is True:
                self.session.edit_fuel(unknown=fuel.keys[row_index])
            elif column_index == LABEL_COLUMN:
                self.session.set_fuel(rename_end_use(fuel, row_index, str(value)))
            elif isinstance(value, str) and end_use.typical:
                settings = replace(end_use.typical, amount=parse_number(value, end_use.label))
                self._set_end_uses(replace_item(fuel.end_uses, row_index, replace(end_use, typical=settings)))
        except UserError as error:
            self.session.workspace.failed.emit(str(error))
        self.refresh()
