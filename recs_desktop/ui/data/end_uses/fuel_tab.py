"""The editor of a fuel's name, bill, unit and solar generation, beside the editor of its estimates."""

from itertools import count
from typing import Any

from msgspec.structs import replace
from PySide6.QtWidgets import QComboBox

from recs_desktop.core.text_formatting import format_count
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.preprocessing.setup.estimate_sources import update_fuel
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.quantities import get_heat_content_unit
from recs_desktop.schema.units import get_btu_per_unit, get_heat_content, list_fuel_units
from recs_desktop.ui.data.controls import (
    ColumnComboBox,
    DataSection,
    TextField,
    build_form,
    remove_item,
    split_values,
    wrap_fixed_width,
)
from recs_desktop.ui.data.edit_session import SchemaEditSession
from recs_desktop.ui.data.end_uses.estimates_editor import EstimatesEditor
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.widgets import ValueComboBox, build_button, build_label, build_row, format_tooltip

SOLAR_HELP = (
    "A home with solar panels is billed for its use less its generation, so its bill may be negative. Give "
    "either column, or both: the size is used where the generation is blank."
)


class FuelTab(DataSection):
    def __init__(self, session: SchemaEditSession) -> None:
        super().__init__(session)
        self.fuels = ValueComboBox("Fuel to edit")
        self.add_button = build_button("Add a fuel", self._add_fuel)
        self.remove_button = build_button("Remove this one", self._remove_fuel)
        self.name = TextField("Fuel's name")
        self.bill = ColumnComboBox("Bill")
        self.unit = QComboBox(editable=True)
        self.heat_content = TextField("Heat content")
        self.heat_content_label = build_label()
        self.unit.setAccessibleName("Unit")
        self.unit.setInsertPolicy(QComboBox.InsertPolicy.NoInsert)
        self.unit.setLineEdit(unit_line := TextField("Unit"))
        self._unit_line = unit_line
        self.unit_label = build_label("Unit")
        self.cost = ColumnComboBox("Cost in the year")
        self.imputed = ColumnComboBox("Imputed-bill flag")
        self.imputed_codes = TextField("Values of the flag that mean imputed", "any but 0 or no")
        self.generation = ColumnComboBox("Solar generation in the year")
        self.solar_size = ColumnComboBox("Solar size in kW")
        self.kwh_per_kw = TextField("kWh a year for each kW")
        for control in (self.generation, self.solar_size):
            control.setToolTip(format_tooltip(SOLAR_HELP))
        self.estimates = EstimatesEditor(session)
        self.form = build_form(
            ("Fuel", self.fuels),
            ("Name", self.name),
            ("Year's bill", self.bill),
            (self.unit_label, self.unit),
            (self.heat_content_label, self.heat_content),
            ("Year's cost", self.cost),
            ("Imputed flag", self.imputed),
            ("Imputed when", self.imputed_codes),
            ("Solar generation", self.generation),
            ("Solar size, kW", self.solar_size),
            ("kWh for each kW", self.kwh_per_kw),
        )
        self.form.setVerticalSpacing(5)
        self.form.addRow(buttons := build_row(self.add_button, self.remove_button, None))
        buttons.setSpacing(8)
        buttons.setContentsMargins(0, 8, 0, 0)
        self.set_page_layout(build_row(wrap_fixed_width(self.form, 44), self.estimates))
        self._connect_signals()

    def _connect_signals(self) -> None:
        session = self.session
        self.fuels.activated.connect(session.select_fuel)
        self.name.entered.connect(lambda name: self._update_fuel(name=name))
        self.bill.column_selected.connect(lambda name: self._update_fuel(bill=name))
        self.unit.textActivated.connect(self._set_unit)
        self._unit_line.entered.connect(self._set_unit)
        self.heat_content.entered.connect(lambda text: self.try_edit(lambda: self._set_heat_content(text)))
        self.cost.column_selected.connect(lambda name: session.edit_fuel(cost=name))
        self.imputed.column_selected.connect(lambda name: session.edit_fuel(imputed=name))
        self.imputed_codes.entered.connect(lambda text: session.edit_fuel(imputed_codes=split_values(text)))
        self.generation.column_selected.connect(lambda name: self._edit_solar(generation=name))
        self.solar_size.column_selected.connect(lambda name: self._edit_solar(size=name))
        self.kwh_per_kw.entered.connect(
            lambda text: self.try_edit(
                lambda: self._edit_solar(kwh_per_kw=parse_number(text, "kWh for each kW"))
            )
        )

    @staticmethod
    def summarize(session: SchemaEditSession) -> str:
        return f"{session.fuel.name}: {format_count(len(session.fuel.end_uses), 'end use')}"

    def refresh(self) -> None:
        raw_table = self.session.raw_table
        schema = self.session.schema
        fuel = self.session.fuel
        self.bill.set_columns(raw_table, fuel.bill)
        self.cost.set_columns(raw_table, fuel.cost)
        self.imputed.set_columns(raw_table, fuel.imputed)
        fuels = {str(index): option.name for index, option in enumerate(schema.fuels or (fuel,))}
        self.fuels.set_options(fuels, str(self.session.fuel_index))
        self.add_button.setEnabled(bool(schema.fuels))
        self.remove_button.setVisible(len(fuels) > 1)
        self.name.show_text(fuel.name)
        if not self._unit_line.isModified():
            self.unit.clear()
            self.unit.addItems(list_fuel_units(fuel.name, schema.unit_system))
        self._unit_line.show_text(fuel.unit)
        self.unit_label.setText("Unit (assumed)" if fuel.unit_assumed else "Unit")
        self._show_heat_content()
        self.imputed_codes.show_text("; ".join(fuel.imputed_codes))
        self.form.setRowVisible(self.fuels, len(fuels) > 1)
        self.form.setRowVisible(self.imputed_codes, bool(fuel.imputed))
        self.generation.set_columns(raw_table, fuel.solar.generation)
        self.solar_size.set_columns(raw_table, fuel.solar.size)
        self.kwh_per_kw.show_text(f"{fuel.solar.kwh_per_kw:.10g}")
        for control in (self.generation, self.solar_size):
            self.form.setRowVisible(control, infer_fuel_type(fuel) == "electricity" or bool(control.value))
        self.form.setRowVisible(self.kwh_per_kw, bool(fuel.solar.size))
        self.estimates.refresh()

    def _edit_solar(self, **fields: object) -> None:
        self.session.edit_fuel(solar=replace(self.session.fuel.solar, **fields))

    def _update_fuel(self, **fields: Any) -> None:
        session = self.session
        edited = replace(session.fuel, **fields)
        self.try_edit(
            lambda: session.set_fuel(
                update_fuel(session.unfiltered_table, session.schema, session.fuel, edited)
            )
        )

    def _set_unit(self, unit: str) -> None:
        fuel = self.session.fuel
        btu = fuel.btu_per_unit if unit == fuel.unit else 0.0
        self._update_fuel(unit=unit, btu_per_unit=btu, unit_assumed=False)

    def _show_heat_content(self) -> None:
        """Show the heat content of a volume or a mass. A unit of energy needs none."""
        fuel = self.session.fuel
        unit = get_heat_content_unit(self.session.schema.unit_system)
        default = get_heat_content(fuel.unit, fuel.name, {})
        is_default = fuel.btu_per_unit in (0, default)
        self.heat_content_label.setText(f"Heat content, {unit.symbol}")
        self.heat_content.setPlaceholderText(
            f"{unit.format_number(default, 4)} by default" if default else "not known"
        )
        self.heat_content.show_text(
            "" if is_default else f"{unit.convert_reversibly(fuel.btu_per_unit):.10g}"
        )
        self.form.setRowVisible(self.heat_content, not (is_default and get_btu_per_unit(fuel.unit)))

    def _set_heat_content(self, text: str) -> None:
        unit = get_heat_content_unit(self.session.schema.unit_system)
        self.session.edit_fuel(btu_per_unit=unit.revert(parse_number(text or "0", "The heat content")))

    def _add_fuel(self) -> None:
        fuels = self.session.schema.fuels
        names = (f"Fuel {number}" for number in count(len(fuels) + 1))
        name = next(name for name in names if all(fuel.name != name for fuel in fuels))
        self.session.edit_schema(fuels=(*fuels, Fuel(name, unit_assumed=True)))
        self.session.select_fuel(len(fuels))
        self.name.setFocus()
        self.name.selectAll()

    def _remove_fuel(self) -> None:
        self.session.edit_schema(fuels=remove_item(self.session.schema.fuels, self.session.fuel_index))
