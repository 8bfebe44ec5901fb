"""The editor of one end use that is estimated from ownership and unit energy consumption (UEC)."""

from collections.abc import Callable
from typing import get_args

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from recs_desktop.core.errors import UserError
from recs_desktop.engineering.questionnaire.suggestions import suggest_ownership_question
from recs_desktop.engineering.questionnaire.uec import build_uec_end_use, get_default_appliances, resolve_uec
from recs_desktop.schema.data_schema import EndUse, Fuel
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping, ScalingVariable, UecSettings
from recs_desktop.ui.data.controls import ColumnComboBox, build_form
from recs_desktop.ui.data.dialogs import Dialog
from recs_desktop.ui.data.end_uses.response_codes import ResponseCodeTable
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import ValueComboBox, build_column, build_label, build_row

SCALING_LABELS: dict[ScalingVariable, str] = {
    variable: variable.replace("_", " ") for variable in get_args(ScalingVariable)
}
OWNERSHIP_HELP = "Type how many each answer stands for, or “unknown”. With no column, every home has one."


class ApplianceDialog(Dialog):
    def __init__(
        self,
        parent: QWidget,
        raw_table: RawTable,
        fuel: Fuel,
        end_use: EndUse | None,
        on_accepted: Callable[[EndUse], object],
    ) -> None:
        self._default_appliances = get_default_appliances(fuel)
        self.kind = ValueComboBox(
            "Appliance",
            {"": "Another appliance"}
            | {kind: appliance.label for kind, appliance in self._default_appliances.items()},
        )
        self.name = QLineEdit()
        self.amount = QLineEdit()
        self.name.setAccessibleName("Label")
        self.amount.setAccessibleName("Unit energy consumption")
        self.scaling_boxes = {
            scaling_name: QCheckBox(text.capitalize()) for scaling_name, text in SCALING_LABELS.items()
        }
        self.ownership_column = ColumnComboBox("Ownership column")
        self.response_codes = ResponseCodeTable()
        self.citation_label = build_label(role="secondary", wrap=True)
        uec_form = build_form(
            ("Appliance", self.kind),
            ("Label", self.name),
            (f"{fuel.unit} a year", self.amount),
            ("Scales with", build_column(*self.scaling_boxes.values())),
        )
        body = build_row(
            build_column(
                build_label("Unit energy consumption", "heading"), uec_form, self.citation_label, None
            ),
            build_column(
                build_label("Ownership", "heading"),
                self.ownership_column,
                self.response_codes,
                build_label(OWNERSHIP_HELP, "secondary", True),
            ),
        )
        body.setSpacing(24)
        for column_index in (0, 1):
            body.setStretch(column_index, 1)
            body.itemAt(column_index).layout().setSpacing(8)  # type: ignore[union-attr]
        super().__init__(parent, "End use", body, lambda: on_accepted(self._read_end_use()), (760, 420))
        self._raw_table = raw_table
        self._fuel = fuel
        self._original_end_use = end_use
        settings = end_use.typical if end_use and end_use.typical else UecSettings()
        self.kind.select_value(settings.kind)
        self.ownership_column.set_columns(raw_table, settings.owned.column)
        self.response_codes.show_question(raw_table, settings.owned)
        self._show_end_use(end_use.label if end_use else "", settings)
        self.kind.activated.connect(self._apply_defaults)
        self.ownership_column.column_selected.connect(self._suggest_response_codes)

    def _show_end_use(self, name: str, settings: UecSettings) -> None:
        try:
            amount, scaling_names = resolve_uec(self._fuel, settings, name)
        except UserError:
            amount = 0.0
            scaling_names = settings.scales_with or ()
        self.name.setText(name)
        self.amount.setText(f"{amount:.10g}" if amount else "")
        for scaling_name, box in self.scaling_boxes.items():
            box.setChecked(scaling_name in scaling_names)
        appliance = self._default_appliances.get(settings.kind)
        self.citation_label.setText(
            f"The default is {appliance.amount:,g} {self._fuel.unit}. {appliance.source}" if appliance else ""
        )

    def _apply_defaults(self) -> None:
        kind = self.kind.value
        self._show_end_use(self._default_appliances[kind].label if kind else "", UecSettings(kind))
        self._suggest_response_codes()

    def _suggest_response_codes(self) -> None:
        name = self.ownership_column.value
        question = (
            suggest_ownership_question(self._raw_table, self._fuel, self.kind.value, name)
            if name
            else ResponseMapping()
        )
        self.response_codes.show_question(self._raw_table, question)

    def _read_end_use(self) -> EndUse:
        if not (name := self.name.text().strip()):
            raise UserError("Give the end use a label.")
        if name in self._fuel.labels and not (
            self._original_end_use and name == self._original_end_use.label
        ):
            raise UserError(f"There is already an end use labelled “{name}”.")
        scaling_names = tuple(
            scaling_name for scaling_name, box in self.scaling_boxes.items() if box.isChecked()
        )
        amount = parse_number(self.amount.text() or "0", "The unit energy consumption")
        settings = UecSettings(self.kind.value, self.response_codes.question, amount, scaling_names)
        resolve_uec(self._fuel, settings, name)
        return replace(
            self._original_end_use or build_uec_end_use(self._fuel, "", label=name),
            label=name,
            typical=settings,
        )
