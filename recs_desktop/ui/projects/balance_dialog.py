"""A dialog for the energy balance's unit, calorific value, control totals and categories."""

from collections.abc import Sequence

from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QDialogButtonBox,
    QGridLayout,
    QLineEdit,
    QTreeWidget,
    QTreeWidgetItem,
    QWidget,
)

from recs_desktop.core.errors import UserError
from recs_desktop.reporting.registry import TABLE_REGISTRY, get_cached_table
from recs_desktop.reporting.results.energy_balance.categories import (
    CATEGORY_LABELS,
    EXCLUDED,
    list_categories,
    list_default_categories,
)
from recs_desktop.reporting.results.energy_balance.estimates import ALL_FUELS_LABEL
from recs_desktop.reporting.results.energy_balance.settings import get_default_net_ratio
from recs_desktop.reporting.results.table_spec import TableContext
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.units import find_energy_unit, list_energy_units
from recs_desktop.specification import MAX_CONTROL_TOTAL, BalanceCategory, BalanceSettings, Reporting
from recs_desktop.ui.priors.columns import parse_number
from recs_desktop.ui.screens import resize_within_screen
from recs_desktop.ui.widgets import Banner, ValueComboBox, build_column, build_label, build_row
from recs_desktop.ui.workspace import Workspace

_CATEGORY_OPTIONS = {**CATEGORY_LABELS, EXCLUDED: "Not in the balance"}


def _list_fuel_names(workspace: Workspace) -> list[str]:
    """Return the calibrated fuels, those that only the computed balance has, and any with a setting."""
    settings = workspace.reporting.balance
    names = [fuel.name for fuel in workspace.fuels]
    if run := workspace.displayed_run:
        for key in ("energy_balance_grid", "energy_balance"):
            table = get_cached_table(TABLE_REGISTRY[key], TableContext(run, names[0]))
            names += table.data["fuel"].tolist() if table else []
    names += [*settings.control_totals, *settings.net_ratios]
    return [name for name in dict.fromkeys(names) if name != ALL_FUELS_LABEL]


def _build_number_edit(name: str, value: float | None, placeholder: str) -> QLineEdit:
    edit = QLineEdit("" if value is None else f"{value:.15g}", placeholderText=placeholder)
    edit.setAccessibleName(name)
    edit.setAlignment(Qt.AlignmentFlag.AlignRight)
    return edit


def _read_numbers(edits: dict[str, QLineEdit], max_value: float) -> dict[str, float]:
    """Return the number in each of `edits` that is not blank, which must be in (0, `max_value`]."""
    numbers = {}
    for fuel_name, edit in edits.items():
        if text := edit.text().strip():
            numbers[fuel_name] = parse_number(text, edit.accessibleName())
            if not 0 < numbers[fuel_name] <= max_value:
                raise UserError(f"{edit.accessibleName()} must be above 0 and at most {max_value:g}.")
    return numbers


class CategoryTree(QTreeWidget):
    """Lists each fuel's end uses, with a combo box of categories for each."""

    def __init__(self, fuels: Sequence[Fuel], settings: BalanceSettings) -> None:
        super().__init__()
        self._fuels = fuels
        self.combos: dict[tuple[str, str], ValueComboBox] = {}
        self.setAccessibleName("Categories of the end uses")
        self.setHeaderLabels(["End use", "Category"])
        for fuel in fuels:
            fuel_item = QTreeWidgetItem(self, [fuel.name])
            for label, category in zip(fuel.labels, list_categories(fuel, settings), strict=True):
                combo = ValueComboBox(f"Category of {label}, {fuel.name}")
                combo.set_options({str(code): text for code, text in _CATEGORY_OPTIONS.items()}, category)
                self.combos[fuel.name, label] = combo
                self.setItemWidget(QTreeWidgetItem(fuel_item, [label]), 1, combo)
        self.expandAll()
        self.setColumnWidth(0, 260)

    def get_overrides(self) -> dict[str, dict[str, BalanceCategory]]:
        """Return the categories that differ from their defaults, by fuel and label."""
        overrides: dict[str, dict[str, BalanceCategory]] = {}
        for fuel in self._fuels:
            for label, default in zip(fuel.labels, list_default_categories(fuel), strict=True):
                if (category := self.combos[fuel.name, label].currentData()) != default:
                    overrides.setdefault(fuel.name, {})[label] = category
        return overrides


class BalanceDialog(QDialog):
    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        super().__init__(parent)
        self.setWindowTitle("Energy balance settings")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.workspace = workspace
        settings = workspace.reporting.balance
        units = {unit: unit for unit in list_energy_units(workspace.unit_system)}
        self.unit_combo = ValueComboBox("Unit of the tables that combine fuels", {"": "Default", **units})
        self.unit_combo.select_value(find_energy_unit(workspace.reporting.unit))
        self.control_unit_combo = ValueComboBox("Unit of the control totals", units)
        self.control_unit_combo.select_value(find_energy_unit(settings.control_unit))
        self.calorific_combo = ValueComboBox("Calorific value", {"gross": "Gross, as billed", "net": "Net"})
        self.calorific_combo.select_value(settings.calorific_value)
        self.category_tree = CategoryTree(workspace.fuels, settings)
        self.control_edits: dict[str, QLineEdit] = {}
        self.ratio_edits: dict[str, QLineEdit] = {}
        self.error_banner = Banner("warning")
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        help_text = (
            "A control total is the fuel's total in the national statistics, on the calorific value chosen "
            "above. The fuel's end uses are scaled to add up to it."
        )
        options = build_column(
            build_row(build_label("Unit"), self.unit_combo, None),
            build_row(build_label("Calorific value"), self.calorific_combo, None),
            self._build_fuel_grid(settings),
            build_row(build_label("Control totals are in"), self.control_unit_combo, None),
            build_label(help_text, "secondary", wrap=True),
            None,
        )
        columns = build_row(self.category_tree, options)
        columns.setSpacing(16)
        columns.setStretch(0, 6)
        columns.setStretch(1, 5)
        self.setLayout(build_column(columns, self.error_banner, buttons))
        self.calorific_combo.currentIndexChanged.connect(self._enable_ratios)
        self._enable_ratios()
        resize_within_screen(self, 980, 560)

    def _build_fuel_grid(self, settings: BalanceSettings) -> QGridLayout:
        grid = QGridLayout()
        for column, heading in enumerate(("Fuel", "Net ÷ gross", "Control total")):
            grid.addWidget(build_label(heading, "secondary"), 0, column)
        for row, name in enumerate(_list_fuel_names(self.workspace), 1):
            self.ratio_edits[name] = _build_number_edit(
                f"The net ratio of {name}", settings.net_ratios.get(name), f"{get_default_net_ratio(name):g}"
            )
            self.control_edits[name] = _build_number_edit(
                f"The control total of {name}", settings.control_totals.get(name), "none"
            )
            for column, widget in enumerate(
                (build_label(name), self.ratio_edits[name], self.control_edits[name])
            ):
                grid.addWidget(widget, row, column)
        return grid

    def _enable_ratios(self) -> None:
        for edit in self.ratio_edits.values():
            edit.setEnabled(self.calorific_combo.value == "net")

    def _build_reporting(self) -> Reporting:
        settings = BalanceSettings(
            end_uses=self.category_tree.get_overrides(),
            calorific_value=self.calorific_combo.currentData(),
            net_ratios=_read_numbers(self.ratio_edits, 1),
            control_totals=_read_numbers(self.control_edits, MAX_CONTROL_TOTAL),
            control_unit=self.control_unit_combo.value,
        )
        return replace(self.workspace.reporting, unit=self.unit_combo.value, balance=settings)

    def accept(self) -> None:
        try:
            self.workspace.set_reporting(self._build_reporting())
        except UserError as error:
            self.error_banner.show_text(str(error))
        else:
            super().accept()
