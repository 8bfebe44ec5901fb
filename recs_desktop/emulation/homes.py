"""The emulated estimates of a survey's homes, and the homes that lie outside the simulator's runs."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.core.progress import SILENT, Progress
from recs_desktop.core.text_formatting import join_with_and
from recs_desktop.emulation.inputs import NumericInput
from recs_desktop.emulation.runs import SimulatorRuns, read_runs
from recs_desktop.schema.data_schema import DataSchema, Fuel, SimulatorFile
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.parameter_space import ParameterPrior, ParameterSpace, PriorOverrides
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.units import fill_btu_per_unit, get_btu_per_unit

RUNS_ROLE = "simulator"
"""The key of the runs in `RawTable.attached`."""
ESTIMATE_PREFIX = "emulated_"
OUTSIDE_COLUMN = "outside_simulator_range"
MAX_OUTSIDE_SHARE = 0.5
"""An input that is outside the runs' range in more of the homes must have another unit or coding."""
DOUBTFUL_OUTSIDE_SHARE = 0.2
MIN_R_SQUARED = 0.5


def list_emulated_columns(settings: SimulatorFile) -> list[str]:
    return (
        [*(ESTIMATE_PREFIX + output for output in settings.outputs), OUTSIDE_COLUMN]
        if settings.outputs
        else []
    )


def list_survey_columns(settings: SimulatorFile) -> list[str]:
    """Return the survey's columns that hold the simulator's inputs."""
    names = (name for name in settings.inputs if name not in settings.calibrated)
    return [settings.columns.get(name, name) for name in names] if settings.outputs else []


def has_calibrated_inputs(settings: SimulatorFile) -> bool:
    return bool(settings.outputs and settings.calibrated)


def uses_emulated_estimates(dataset: FuelDataset) -> bool:
    columns = (end_use.column.casefold() for end_use in dataset.fuel.end_uses)
    return RUNS_ROLE in dataset.raw_table.attached and any(
        name.startswith(ESTIMATE_PREFIX) for name in columns
    )


def find_fuel_outputs(fuel: Fuel, settings: SimulatorFile) -> dict[str, str]:
    """Return the label of each end use of `fuel` that is emulated, by the simulator's output."""
    outputs = {(ESTIMATE_PREFIX + output).casefold(): output for output in settings.outputs}
    columns = (end_use.column.casefold() for end_use in fuel.end_uses)
    return {
        outputs[column]: label
        for column, label in zip(columns, fuel.labels, strict=True)
        if column in outputs
    }


@dataclass(frozen=True, eq=False)
class EmulatedHomes:
    """The simulator's inputs for some homes. This is the simulator that Model VI calibrates."""

    runs: SimulatorRuns
    settings: SimulatorFile
    values: FloatArray
    """(homes, inputs), with each calibrated input at the mean of the runs."""
    space: ParameterSpace
    """The priors of the calibrated inputs."""

    @property
    def is_outside(self) -> BoolArray:
        """(homes, inputs): whether a value is blank, beyond the runs' range, or a category that none has."""
        pairs = zip(self.runs.inputs, self.values.T, strict=True)
        return np.column_stack([entry.find_outside(column) for entry, column in pairs])

    def select_homes(self, home_indices: IndexArray) -> EmulatedHomes:
        return dataclasses.replace(self, values=self.values[home_indices])

    def simulate(self, values: FloatArray, progress: Progress = SILENT) -> dict[str, FloatArray]:
        """Return the estimates by column, in the runs' unit, with the calibrated inputs at `values`."""
        inputs = self.values.copy()
        inputs[:, [self.settings.inputs.index(key) for key in self.space.keys]] = values
        estimates = {}
        for index, output in enumerate(self.settings.outputs):
            progress.report("Emulating the simulator", index / len(self.settings.outputs))
            emulator = self.runs.get_emulator(output, progress=progress).emulator
            estimates[ESTIMATE_PREFIX + output] = emulator.predict_outputs(inputs, progress)
        return estimates


def _build_prior(entry: NumericInput, overrides: PriorOverrides) -> ParameterPrior:
    """Return a prior with the mean, sd and range of the input among the runs."""
    label = entry.name.replace("_", " ").capitalize()
    prior = ParameterPrior(entry.name, label, "", entry.mean, entry.sd, entry.low, entry.high)
    return prior.apply_overrides(overrides.get(entry.name, {}))


def build_input_space(
    runs: SimulatorRuns, settings: SimulatorFile, overrides: PriorOverrides
) -> ParameterSpace:
    """Return the priors of the calibrated inputs. Raises `UserError` for an invalid override."""
    if unknown_keys := sorted(overrides.keys() - set(settings.calibrated)):
        raise UserError(f"There is a prior for “{unknown_keys[0]}”, which is not a calibrated input.")
    return ParameterSpace(
        tuple(
            _build_prior(entry, overrides)
            for entry in runs.inputs
            if isinstance(entry, NumericInput) and entry.name in settings.calibrated
        )
    )


def read_attached_runs(raw_table: RawTable, settings: SimulatorFile) -> SimulatorRuns:
    if RUNS_ROLE not in raw_table.attached:
        raise UserError("The simulator has outputs, but no table of runs. Choose its file.")
    return read_runs(raw_table.attached[RUNS_ROLE], settings)


def read_emulated_homes(
    raw_table: RawTable, settings: SimulatorFile, overrides: PriorOverrides | None = None
) -> EmulatedHomes:
    runs = read_attached_runs(raw_table, settings)
    columns = []
    for entry in runs.inputs:
        if isinstance(entry, NumericInput) and entry.name in settings.calibrated:
            columns.append(np.full(len(raw_table.frame), entry.mean))
        else:
            columns.append(entry.read_values(raw_table, settings.columns.get(entry.name, entry.name)))
    return EmulatedHomes(
        runs, settings, np.column_stack(columns), build_input_space(runs, settings, overrides or {})
    )


def _validate_ranges(raw_table: RawTable, homes: EmulatedHomes) -> None:
    """Raise `UserError` for an input whose answers are mostly outside the runs' range."""
    for entry, is_outside in zip(homes.runs.inputs, homes.is_outside.T, strict=True):
        if entry.name in homes.settings.calibrated:
            continue
        column = homes.settings.columns.get(entry.name, entry.name)
        is_answered = raw_table.get_column(column).notna().to_numpy()
        if (count := np.sum(is_outside & is_answered)) > MAX_OUTSIDE_SHARE * is_answered.sum():
            if isinstance(entry, NumericInput):
                expected = f"are from {entry.low:g} to {entry.high:g}"
            else:
                expected = (
                    f"have categories such as {', '.join(f'“{name}”' for name in entry.categories[:4])}"
                )
            raise UserError(
                f"{raw_table.name}, column {column}: {count:,} of the {is_answered.sum():,} values are "
                f"outside the runs in {homes.runs.table.name}, which {expected}. Convert or recode it in a "
                "derived column."
            )


def _compute_unit_factors(schema: DataSchema) -> dict[str, float]:
    """Return the factor from the unit of the runs to that of each output's fuel, by estimate column."""
    unit = schema.simulator.unit
    if not unit:
        return {}
    if not get_btu_per_unit(unit):
        raise UserError(
            f"The unit of the simulator's outputs, “{unit}”, is not a unit of energy such as kWh or GJ."
        )
    factors = {}
    for fuel in map(fill_btu_per_unit, schema.fuels):
        for output in find_fuel_outputs(fuel, schema.simulator):
            if not fuel.btu_per_unit:
                raise UserError(
                    f"{fuel.name} needs a heat content, to convert the simulator's {unit} to {fuel.unit}."
                )
            factors[ESTIMATE_PREFIX + output] = get_btu_per_unit(unit) / fuel.btu_per_unit
    return factors


def add_emulated_estimates(
    raw_table: RawTable,
    schema: DataSchema,
    select_homes: Callable[[RawTable, DataSchema], RawTable],
    progress: Progress = SILENT,
) -> RawTable:
    """Return `raw_table` with an estimate for each output, and a flag for the homes outside the runs.

    `select_homes` applies codes, derived columns and filters. The homes that it drops get blanks.
    """
    if not (names := list_emulated_columns(schema.simulator)):
        return raw_table
    placeholders = raw_table.add_columns(pd.DataFrame(np.nan, raw_table.frame.index, names))
    emulated_names = set(map(str.casefold, names))
    filters = tuple(rule for rule in schema.filters if rule.column.casefold() not in emulated_names)
    selected = select_homes(placeholders, replace(schema, filters=filters))
    homes = read_emulated_homes(selected, schema.simulator)
    _validate_ranges(selected, homes)
    factors = _compute_unit_factors(schema)
    estimates = homes.simulate(homes.space.defaults, progress)
    columns = {name: values * factors.get(name, 1.0) for name, values in estimates.items()}
    columns[OUTSIDE_COLUMN] = homes.is_outside.any(axis=1).astype(float)
    return raw_table.add_columns(pd.DataFrame(columns, selected.frame.index).reindex(raw_table.frame.index))


def iter_emulation_notes(raw_table: RawTable, schema: DataSchema, fuel: Fuel) -> Iterator[str]:
    if find_fuel_outputs(fuel, schema.simulator):
        runs = raw_table.attached[RUNS_ROLE]
        yield f"The estimates come from an emulator of the {len(runs.frame):,} simulator runs in {runs.name}."
        if calibrated := schema.simulator.calibrated:
            yield f"Only Model VI calibrates {join_with_and(calibrated)}. Other models use the runs' mean."


def iter_emulation_warnings(raw_table: RawTable, schema: DataSchema, fuel: Fuel) -> Iterator[ValidationIssue]:
    """Yield warnings about homes outside the runs' range, and about outputs that are poorly emulated."""
    if not (labels := find_fuel_outputs(fuel, schema.simulator)):
        return
    homes = read_emulated_homes(raw_table, schema.simulator)
    is_outside = homes.is_outside
    if (is_flagged := is_outside.any(axis=1)).any():
        counts = zip(schema.simulator.inputs, is_outside.sum(axis=0), strict=True)
        details = ", ".join(f"{name}: {count:,}" for name, count in counts if count)
        yield ValidationIssue(
            f"{is_flagged.sum():,} of the {len(is_flagged):,} homes have an input that is blank or outside "
            f"the simulator's runs ({details}), so their estimates are less certain. The column "
            f"{OUTSIDE_COLUMN} flags them.",
            raw_table.name,
            int(raw_table.frame.index[is_flagged.argmax()]),
            OUTSIDE_COLUMN,
            casts_doubt=bool(is_flagged.mean() > DOUBTFUL_OUTSIDE_SHARE),
        )
    for output, label in labels.items():
        if (r_squared := homes.runs.get_emulator(output).errors.r_squared) < MIN_R_SQUARED:
            yield ValidationIssue(
                f"The emulator of {label} has an R² of only {r_squared:.2f} on held-out runs. Add the inputs "
                "that it depends on, or more runs."
            )
