"""The validation of the emulator of a user's simulator, on held-out runs."""

import pandas as pd

from recs_desktop.emulation.homes import RUNS_ROLE, find_fuel_outputs
from recs_desktop.emulation.runs import read_runs
from recs_desktop.reporting.results.table_spec import Section, TableContext, TableSpec
from recs_desktop.schema.data_schema import SimulatorFile
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.tables.disclosure_scope import NO_HOUSEHOLD_DATA
from recs_desktop.tables.table import Column, Table, build_percent_column, create_table

COLUMNS = (
    Column("label", "End use"),
    Column("output", "Output"),
    Column("r_squared", "R²", 3),
    Column("linear_r_squared", "R², linear", 3, minor=True),
    build_percent_column("absolute_error", "Mean absolute error"),
    build_percent_column("linear_absolute_error", "Mean absolute error, linear"),
    build_percent_column("bias", "Error of the total"),
    Column("held_out", "Held-out runs", 0),
)


def build_validation_table(dataset: FuelDataset, settings: SimulatorFile) -> Table:
    runs = read_runs(dataset.raw_table.attached[RUNS_ROLE], settings)
    rows = []
    for output, label in find_fuel_outputs(dataset.fuel, settings).items():
        result = runs.get_emulator(output)
        errors = result.errors
        linear = result.linear_errors
        measures = (
            errors.r_squared,
            linear.r_squared,
            errors.absolute_error,
            linear.absolute_error,
            errors.bias,
        )
        rows.append((label, output, *measures, result.held_out_count))
    return create_table(
        f"{dataset.fuel.name}: the emulator on held-out runs",
        pd.DataFrame(rows, columns=[column.key for column in COLUMNS]),
        COLUMNS,
        f"The emulator and a linear regression on the same inputs were fitted to the other runs of "
        f"{runs.table.name}. The homes' estimates come from an emulator of all the runs.",
        f"The inputs are {', '.join(settings.inputs)}.",
    )


def _get_settings(context: TableContext) -> SimulatorFile:
    return context.run.specification.layout.simulator


TABLE_SPECS = (
    TableSpec(
        "emulator_validation",
        "Emulator validation",
        Section.RECORD,
        lambda context: build_validation_table(context.dataset, _get_settings(context)),
        is_applicable=lambda context: bool(find_fuel_outputs(context.dataset.fuel, _get_settings(context))),
        disclosure_scope=NO_HOUSEHOLD_DATA,
    ),
)
