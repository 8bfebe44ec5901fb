"""The source of a fuel's estimates, and initialization of its end uses when that source changes."""

from collections.abc import Sequence
from typing import Literal, get_args

from msgspec import UNSET
from msgspec.structs import replace

from recs_desktop.billing.column_names import FROM_BILLS_SUFFIX, parse_heading_unit
from recs_desktop.billing.columns import resolve_bill_columns
from recs_desktop.datasets.public.recognition import get_unmet_requirement
from recs_desktop.engineering.fuels import uses_built_in_estimates
from recs_desktop.engineering.questionnaire.columns import uses_uec_estimates
from recs_desktop.engineering.questionnaire.fuel_types import infer_fuel_type
from recs_desktop.engineering.questionnaire.questions import STATE, use_engineering_end_uses
from recs_desktop.engineering.questionnaire.suggestions import (
    suggest_end_uses,
    suggest_ownership_question,
    suggest_questions,
)
from recs_desktop.engineering.questionnaire.uec import build_uec_end_use, replace_uec_end_uses
from recs_desktop.schema.data_schema import DataSchema, EndUse, Fuel, is_household_survey
from recs_desktop.schema.quantities import get_display_unit
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.responses import ResponseMapping, ScalingVariable
from recs_desktop.schema.units import (
    BTU_PER_UNIT,
    fill_btu_per_unit,
    get_btu_per_unit,
    get_heat_content,
    infer_fuel_from_name,
    list_fuel_units,
    normalize_unit,
)

EstimateSource = Literal["columns", "ownership", "engineering"]
"""Columns of the file, ownership × unit energy consumption, or the built-in engineering model."""

ESTIMATE_SOURCE_LABELS: dict[str, str] = {
    "engineering": "The built-in engineering model",
    "ownership": "Appliances owned",
    "columns": "Columns of the file",
}
SCALING_QUESTIONS = (*get_args(ScalingVariable), STATE)
"""The only questions that the "ownership" source reads."""
DEFAULT_UNITS = {
    "electricity": "kWh",
    "gas": "therms",
    "propane": "gallons",
    "oil": "gallons",
    "district": "MWh",
    "wood": "cords",
    "pellets": "kg",
    "coal": "kg",
}


def list_estimate_sources(schema: DataSchema) -> dict[str, str]:
    """Return the label of each source that suits the survey. The built-in estimates describe only homes."""
    return {
        source: label
        for source, label in ESTIMATE_SOURCE_LABELS.items()
        if is_household_survey(schema) or source not in ("engineering", "ownership")
    }


def get_estimate_source(fuel: Fuel) -> EstimateSource:
    if uses_uec_estimates(fuel):
        return "ownership"
    return "engineering" if uses_built_in_estimates(fuel) else "columns"


def initialize_end_uses(
    estimate_source: EstimateSource, raw_table: RawTable, schema: DataSchema, fuel: Fuel
) -> tuple[Fuel, dict[str, ResponseMapping]]:
    """Return `fuel` with the end uses suggested for `estimate_source`, and the questions that they need."""
    if estimate_source == "columns":
        return replace(fuel, end_uses=(), unknown="", groups=(), officials=()), schema.questions
    # Any question in the schema would replace the public survey's own mapping, for every fuel.
    is_public = bool(schema.recognised) and not get_unmet_requirement(raw_table)
    suggested = {} if is_public else suggest_questions(raw_table)
    if estimate_source == "engineering":
        return use_engineering_end_uses(fuel), suggested | schema.questions
    scaling = {name: question for name, question in suggested.items() if name in SCALING_QUESTIONS}
    return replace_uec_end_uses(fuel, suggest_end_uses(raw_table, fuel)), scaling | schema.questions


def get_standard_spelling(unit: str, fuel_name: str) -> str:
    """Return the spelling under which the window lists `unit`: "kwh" gives "kWh", and "gal" "gallons"."""
    spellings = (*BTU_PER_UNIT, *list_fuel_units(fuel_name, "us"), *list_fuel_units(fuel_name, "metric"))
    return next((known for known in spellings if normalize_unit(known) == normalize_unit(unit)), unit)


def set_fuel_unit(fuel: Fuel, unit: str, schema: DataSchema) -> Fuel:
    """Return `fuel` in `unit`, with its heat content. If `unit` is "", the fuel type's default is assumed."""
    name = unit or get_display_unit(DEFAULT_UNITS[infer_fuel_type(fuel)], schema.unit_system).symbol
    name = get_standard_spelling(name, fuel.name)
    btu = 0.0 if get_btu_per_unit(name) else get_heat_content(name, fuel.name, schema.bills.btu_per_unit)
    return replace(fuel, unit=name, btu_per_unit=btu, unit_assumed=not unit)


def _infer_unit(raw_table: RawTable, schema: DataSchema, fuel: Fuel) -> Fuel:
    """Return `fuel` in the unit that its bill column names, or else in the default unit of its fuel type."""
    named_unit = parse_heading_unit(fuel.bill.removesuffix(FROM_BILLS_SUFFIX))
    bills = raw_table.attached.get("bills")
    is_explicit = bool(named_unit or (bills and resolve_bill_columns(bills, schema).unit))
    return replace(set_fuel_unit(fuel, named_unit, schema), unit_assumed=not is_explicit)


def update_fuel(raw_table: RawTable, schema: DataSchema, before: Fuel, after: Fuel) -> Fuel:
    """Adapt `after`, which is `before` with another name, bill or unit, to its new fuel type.

    An assumed unit follows the name and the bill. End uses made from responses follow the fuel type, and
    their unit energy consumptions follow the unit.
    """
    estimate_source = get_estimate_source(after)
    if estimate_source == "columns" and after.end_uses:
        return after  # The user's own estimates are in the unit that the fuel has.
    if after.unit_assumed and (
        infer_fuel_type(after) != infer_fuel_type(before) or parse_heading_unit(after.bill)
    ):
        after = _infer_unit(raw_table, schema, after)
    # A name that suggests no fuel type, such as "Main supply", is only a label.
    is_label = (
        after.name != before.name and not infer_fuel_from_name(after.name) and after.unit == before.unit
    )
    if estimate_source != "columns" and infer_fuel_type(after) != infer_fuel_type(before) and not is_label:
        return initialize_end_uses(estimate_source, raw_table, schema, after)[0]
    old_btu = fill_btu_per_unit(before).btu_per_unit
    new_btu = fill_btu_per_unit(after).btu_per_unit
    if not (before.unit != after.unit and old_btu and new_btu):
        return after

    def rescale_uec(end_use: EndUse) -> EndUse:
        if not end_use.typical or end_use.typical.amount is UNSET:
            return end_use
        amount = float(f"{end_use.typical.amount * old_btu / new_btu:.6g}")
        return replace(end_use, typical=replace(end_use.typical, amount=amount))

    return replace(after, end_uses=tuple(map(rescale_uec, after.end_uses)))


def select_ownership_columns(raw_table: RawTable, fuel: Fuel, columns: Sequence[str]) -> list[EndUse]:
    """Return the end uses of `fuel` after the user selects `columns` as its ownership columns.

    End uses with no ownership column are kept. A new column that matches no known appliance gives an end use
    with no unit energy consumption yet.
    """

    def get_ownership_column(end_use: EndUse) -> str:
        return raw_table.find_column(end_use.typical.owned.column) if end_use.typical else ""

    end_uses = [end_use for end_use in fuel.end_uses if get_ownership_column(end_use) in ("", *columns)]
    suggested = suggest_end_uses(raw_table, fuel)
    for name in (name for name in columns if name not in map(get_ownership_column, fuel.end_uses)):
        additions = [end_use for end_use in suggested if get_ownership_column(end_use) == name]
        additions = additions or [
            build_uec_end_use(fuel, "", suggest_ownership_question(raw_table, fuel, "", name), name)
        ]
        labels = {end_use.label for end_use in additions}
        end_uses = [*(end_use for end_use in end_uses if end_use.label not in labels), *additions]
    return end_uses
