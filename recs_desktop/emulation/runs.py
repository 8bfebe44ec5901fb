"""A table of simulator runs, with the emulator of each of its outputs."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray
from recs_desktop.core.cache import memoize_on_instance
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.emulation.gaussian_process import ValidatedEmulator, fit_and_validate
from recs_desktop.emulation.inputs import NumericInput, SimulatorInput, describe_input
from recs_desktop.schema.data_schema import SimulatorFile
from recs_desktop.schema.issues import raise_if_invalid
from recs_desktop.schema.numeric_columns import read_amounts
from recs_desktop.schema.raw_table import RawTable

MIN_RUNS = 30
MAX_INPUTS = 100
MAX_CATEGORY_COUNT = 1500
"""The limit for all inputs together."""


@dataclass(frozen=True, eq=False)
class SimulatorRuns:
    table: RawTable
    inputs: tuple[SimulatorInput, ...]
    values: FloatArray
    """(runs, inputs): numbers or category indices."""

    def read_outputs(self, column: str) -> FloatArray:
        outputs, issues = read_amounts(
            self.table, column, "output", "the output is blank. Remove a run that failed."
        )
        raise_if_invalid(issues)
        return outputs

    @memoize_on_instance
    def get_emulator(self, output: str, *, progress: Progress = SILENT) -> ValidatedEmulator:
        """Return the emulator of the column `output`. It is fitted once, and depends on no random seed."""
        return fit_and_validate(self.inputs, self.values, self.read_outputs(output))


@memoize_on_instance
def _read_inputs(table: RawTable, names: tuple[str, ...], categorical: tuple[str, ...]) -> SimulatorRuns:
    inputs = tuple(describe_input(table, name, name in categorical) for name in names)
    category_count = sum(len(entry.categories) for entry in inputs if not isinstance(entry, NumericInput))
    if category_count > MAX_CATEGORY_COUNT:
        raise UserError(
            f"The inputs in {table.name} have {category_count:,} categories in all, and the limit is "
            f"{MAX_CATEGORY_COUNT:,}. Choose fewer inputs."
        )
    return SimulatorRuns(
        table, inputs, np.column_stack([entry.read_values(table, entry.name) for entry in inputs])
    )


def read_runs(table: RawTable, settings: SimulatorFile) -> SimulatorRuns:
    """Return the runs in `table`. Raises `UserError` unless they can be emulated as `settings` ask."""
    if len(table.frame) < MIN_RUNS:
        raise UserError(
            f"{table.name} has {len(table.frame)} runs, and an emulator needs at least {MIN_RUNS}."
        )
    if not 0 < len(settings.inputs) <= MAX_INPUTS:
        raise UserError(f"Choose from 1 to {MAX_INPUTS} columns of {table.name} as the simulator's inputs.")
    table.require_columns((*settings.inputs, *settings.outputs))
    columns = list(map(table.find_column, (*settings.inputs, *settings.outputs)))
    if repeated := [column for column in columns if columns.count(column) > 1]:
        raise UserError(f"{table.name}, column {repeated[0]}: it is among the inputs and outputs twice.")
    for name in (*settings.categorical, *settings.calibrated, *settings.columns):
        if name not in settings.inputs:
            raise UserError(f"{name} is not among the simulator's inputs: {', '.join(settings.inputs)}.")
    runs = _read_inputs(table, settings.inputs, settings.categorical)
    for entry in runs.inputs:
        if entry.name in settings.calibrated and not (isinstance(entry, NumericInput) and entry.sd):
            raise UserError(
                f"{table.name}, column {entry.name}: only a numeric input that varies among the runs can be "
                "calibrated. Leave it out of the inputs to average over it."
            )
    for output in settings.outputs:
        runs.read_outputs(output)
    return runs
