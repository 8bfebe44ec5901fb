"""A dialog for each fuel's price and emission factor. Changing them needs no refit."""

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QDoubleSpinBox, QGridLayout, QLineEdit, QWidget

from recs_desktop.reporting.results.valuation.rates import find_default_emission_factor, get_emission_factor
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.specification import EmissionFactor, Reporting, Specification
from recs_desktop.ui.screens import resize_within_screen
from recs_desktop.ui.widgets import build_column, build_label, build_row
from recs_desktop.ui.workspace import Workspace

DECIMALS = 6


def _build_rate_box(name: str, value: float, suffix: str) -> QDoubleSpinBox:
    box = QDoubleSpinBox(decimals=DECIMALS, maximum=1e6, suffix=suffix)
    box.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
    box.setAccessibleName(name)
    box.setValue(value)
    return box


class FuelRatesRow:
    """The input widgets for one fuel."""

    def __init__(self, fuel: Fuel, specification: Specification) -> None:
        self.fuel = fuel
        schema = specification.layout
        self._rate_unit = unit = get_display_unit(f"per {fuel.unit}", schema.unit_system)
        self._initial_price = specification.reporting.prices.get(fuel.name, 0.0)
        self._initial_factor = get_emission_factor(fuel, specification) or EmissionFactor(0.0)
        self._default_factor = find_default_emission_factor(fuel, schema) or EmissionFactor(0.0)
        self.price_box = _build_rate_box(
            f"Price of {fuel.name}", unit.convert(self._initial_price), f" {unit.symbol}"
        )
        self.price_box.setSpecialValueText("Each home's own cost" if fuel.cost else "None")
        self.factor_box = _build_rate_box(
            f"CO₂ of {fuel.name}", unit.convert(self._initial_factor.kg_per_unit), f" kg {unit.symbol}"
        )
        self.source_edit = QLineEdit(
            self._initial_factor.source, placeholderText="Where the factor comes from"
        )
        self.source_edit.setAccessibleName(f"Source of {fuel.name}'s emission factor")
        self.source_edit.setCursorPosition(0)
        self._initial_box_value = self.factor_box.value()
        self._initial_price_box_value = self.price_box.value()
        self.factor_box.valueChanged.connect(self._clear_stale_source)

    def _clear_stale_source(self) -> None:
        """Clear the source when the factor is edited, since it does not apply to the new value."""
        if self.source_edit.text() == self._initial_factor.source:
            self.source_edit.clear()

    @property
    def price(self) -> float:
        """The price per unit of the fuel, unrounded if it has not been edited, or 0 if there is none."""
        is_edited = self.price_box.value() != self._initial_price_box_value
        return self._rate_unit.revert(self.price_box.value()) if is_edited else self._initial_price

    @property
    def custom_factor(self) -> EmissionFactor | None:
        """The entered factor, or None if it equals the default or no factor is set."""
        kg_per_unit = (
            self._initial_factor.kg_per_unit
            if self.factor_box.value() == self._initial_box_value
            else self._rate_unit.revert(self.factor_box.value())
        )
        factor = EmissionFactor(kg_per_unit, self.source_edit.text().strip())
        return None if factor == self._default_factor else factor


class RatesDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self.setWindowTitle("Prices and emission factors")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.workspace = workspace
        specification = (workspace.displayed_run or workspace).specification
        self.rows = [FuelRatesRow(fuel, specification) for fuel in workspace.fuels]
        self.currency_edit = QLineEdit(specification.reporting.currency, maxLength=30)
        self.currency_edit.setAccessibleName("Currency")
        grid = QGridLayout()
        for column, heading in enumerate(("Fuel", "Price", "CO₂", "Source of the CO₂ factor")):
            grid.addWidget(build_label(heading, "secondary"), 0, column)
        for row, rates in enumerate(self.rows, 1):
            for column, widget in enumerate(
                (build_label(rates.fuel.name), rates.price_box, rates.factor_box, rates.source_edit)
            ):
                grid.addWidget(widget, row, column)
        grid.setColumnStretch(3, 1)
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        help_label = build_label(
            "A price is used for the homes that have no cost of their own in the data.", "secondary"
        )
        self.setLayout(
            build_column(
                grid, build_row(build_label("Currency"), self.currency_edit, None), help_label, buttons
            )
        )
        resize_within_screen(self, 1000, self.sizeHint().height())

    def accept(self) -> None:
        reporting = replace(
            self.workspace.reporting,
            prices={row.fuel.name: row.price for row in self.rows if row.price},
            currency=self.currency_edit.text().strip() or Reporting().currency,
            emission_factors={row.fuel.name: factor for row in self.rows if (factor := row.custom_factor)},
        )
        self.workspace.set_reporting(reporting)
        super().accept()
