"""The defaults and the validation of the energy balance's settings."""

from collections.abc import Sequence

from msgspec.structs import replace

from recs_desktop.core.errors import UserError
from recs_desktop.schema import units
from recs_desktop.schema.data_schema import Fuel, UnitSystem
from recs_desktop.specification import BalanceSettings, Reporting

BALANCE_UNIT = "TJ"
"""The default unit of the energy balance in both unit systems."""

_NET_TO_GROSS_RATIOS = {
    units.GAS: 0.9,
    units.PROPANE: 0.92,
    units.OIL: 0.95,
    units.COAL: 0.95,
    units.WOOD: 0.9,
    units.PELLETS: 0.92,
}


def get_default_net_ratio(fuel_name: str) -> float:
    """Return the typical ratio of the fuel's net to its gross calorific value: 1 if it is not burned."""
    return _NET_TO_GROSS_RATIOS.get(units.infer_fuel_from_name(fuel_name), 1.0)


def get_calorific_factor(fuel_name: str, settings: BalanceSettings) -> float:
    """Return the factor from the fuel's energy as billed to the calorific value that `settings` selects."""
    if settings.calorific_value == "gross":
        return 1.0
    return settings.net_ratios.get(fuel_name, get_default_net_ratio(fuel_name))


def get_combined_unit(reporting: Reporting, system: UnitSystem, default: str) -> str:
    """Return the unit of a table that combines fuels: the selected one if `system` has it, or `default`."""
    unit = units.find_energy_unit(reporting.unit)
    return unit if unit in units.list_energy_units(system) else default


def validate_balance_settings(reporting: Reporting, fuels: Sequence[Fuel], system: UnitSystem) -> None:
    """Raise `UserError` for an unknown unit, or for an end use that the fuels do not have."""
    settings = reporting.balance
    choices = units.list_energy_units(system)
    for unit in filter(None, (reporting.unit, settings.control_unit)):
        if units.find_energy_unit(unit) not in choices:
            article = "a metric" if system == "metric" else "an"
            raise UserError(f"“{unit}” is not {article} energy unit. Choose from {', '.join(choices)}.")
    labels_by_fuel = {fuel.name: fuel.labels for fuel in fuels}
    for name, categories in settings.end_uses.items():
        if unknown_labels := [label for label in categories if label not in labels_by_fuel.get(name, ())]:
            raise UserError(
                f"The energy balance gives a category to “{unknown_labels[0]}” of {name}, but there is no "
                "such fuel or end use."
            )


def adapt_balance_settings(reporting: Reporting, fuels: Sequence[Fuel], system: UnitSystem) -> Reporting:
    """Return `reporting` with only those units and categories that are valid for `fuels` and `system`."""
    settings = reporting.balance
    end_uses = {
        fuel.name: {label: code for label, code in categories.items() if label in fuel.labels}
        for fuel in fuels
        if (categories := settings.end_uses.get(fuel.name))
    }
    settings = replace(settings, end_uses=end_uses)
    if units.find_energy_unit(settings.control_unit) not in units.list_energy_units(system):
        settings = convert_control_totals(settings, BALANCE_UNIT)
    unit = reporting.unit if get_combined_unit(reporting, system, "") else ""
    return replace(reporting, unit=unit, balance=settings)


def convert_control_totals(settings: BalanceSettings, unit: str) -> BalanceSettings:
    factor = units.compute_energy_factor(units.fill_btu_per_unit(Fuel(unit=settings.control_unit)), unit)
    totals = {name: total * factor for name, total in settings.control_totals.items()}
    return replace(settings, control_totals=totals, control_unit=unit)
