"""The end-use totals of all fuels combined."""

from dataclasses import replace

from msgspec import structs

from recs_desktop.core.text_formatting import join_with_and, to_mid_sentence_case
from recs_desktop.engineering.fuels import load_built_in_fuels
from recs_desktop.estimation.combination import add_allocations, scale_allocation, summarize_allocation
from recs_desktop.io.public.identification import get_recognized_survey
from recs_desktop.reporting.results.energy_balance.settings import get_combined_unit
from recs_desktop.reporting.results.methods import (
    TOTAL_LABEL,
    build_estimate_columns,
    compute_method_allocation,
)
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.run import Run
from recs_desktop.schema.units import compute_energy_factor
from recs_desktop.tables.disclosure_scope import LevelSums
from recs_desktop.tables.table import Column, Table, build_energy_column, choose_decimals, create_table

COMBINED_GROUP = "Energy balance"


def get_all_fuels_unit(run: Run) -> str:
    system = run.specification.layout.unit_system
    return get_combined_unit(run.specification.reporting, system, "GJ" if system == "metric" else "Btu")


def build_combined_column(run: Run, max_value: float) -> Column:
    """Return a column in the unit that the user selected, or else in the default unit with a prefix."""
    unit = get_all_fuels_unit(run)
    if run.specification.reporting.unit and unit != "Btu":
        return Column("estimate", "All fuels", choose_decimals(max_value), unit)
    return build_energy_column("estimate", "All fuels", unit, max_value)


def build_all_fuels_table(context: TableContext) -> Table:
    fuels = [calibration.survey.fuel for calibration in context.run.calibrations.values()]
    labels = list(dict.fromkeys(label for fuel in fuels for label in fuel.labels))
    unit = get_all_fuels_unit(context.run)
    allocations = {}
    for number, fuel in enumerate(fuels, 1):
        fuel_context = replace(context, fuel=fuel.name)
        groups = [
            tuple(index for index, other in enumerate(fuel.labels) if other == label) for label in labels
        ]
        allocation = compute_method_allocation(fuel_context, fuel_context.primary_model)
        allocations[f"fuel_{number}"] = scale_allocation(
            allocation.sum_groups([*groups, tuple(range(len(fuel.labels)))]),
            compute_energy_factor(fuel, unit),
        )
    data = summarize_allocation(add_allocations(list(allocations.values())), context.dataset.design).assign(
        label=[*labels, TOTAL_LABEL],
        **{key: allocation.draws[:, 0].mean(axis=0) for key, allocation in allocations.items()},
    )
    estimate = build_combined_column(context.run, data["estimate"].max() / 4)
    fuel_columns = (
        structs.replace(estimate, key=key, label=fuel.name)
        for key, fuel in zip(allocations, fuels, strict=True)
    )
    return create_table(
        "All fuels by end use",
        data,
        (Column("label", "End use"), *fuel_columns, *build_estimate_columns(estimate)),
        f"Site energy, from Model {context.primary_model}. End uses of the same name are added across fuels.",
        _describe_fuel_coverage(context),
    )


def _describe_fuel_coverage(context: TableContext) -> str:
    """Return a note on which fuels the combined total includes and omits."""
    names = list(context.run.calibrations)
    covered = f"“All fuels” is {join_with_and(map(to_mid_sentence_case, names), len(names))}."
    public_survey = get_recognized_survey(context.run.specification.layout)
    if public_survey is None or not public_survey.fuels:
        return f"{covered} Any other fuel that the homes use is left out."
    bill_columns = {calibration.survey.fuel.bill.upper() for calibration in context.run.calibrations.values()}
    public_fuels = [(load_built_in_fuels()[key].name, fuel.bill) for key, fuel in public_survey.fuels.items()]
    absent = [
        to_mid_sentence_case(name)
        for name, bill in public_fuels
        if name not in names and bill not in bill_columns
    ]
    uncalibrated = f" It also leaves out what was not calibrated: {'; '.join(absent)}." if absent else ""
    return (
        f"{covered} It leaves out {join_with_and(public_survey.unbilled)}, which have no bills.{uncalibrated}"
    )


def _can_combine_fuels(context: TableContext) -> bool:
    fuels = [calibration.survey.fuel for calibration in context.run.calibrations.values()]
    return len(fuels) > 1 and context.fuel == fuels[0].name and all(fuel.btu_per_unit for fuel in fuels)


TABLE_SPECS = (
    TableSpec(
        "all_fuels",
        "All fuels by end use",
        Section.NATIONAL,
        build_all_fuels_table,
        group=COMBINED_GROUP,
        combines_fuels=True,
        depends_on=("unit",),
        is_applicable=_can_combine_fuels,
        disclosure_scope=(LevelSums(is_across_fuels=True),),
    ),
)
