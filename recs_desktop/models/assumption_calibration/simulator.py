"""The interface through which Model VI runs a simulator, and the choice of that simulator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.core.errors import UserError
from recs_desktop.datasets.public.model_inputs import read_model_inputs
from recs_desktop.emulation.homes import (
    build_input_space,
    has_calibrated_inputs,
    read_attached_runs,
    read_emulated_homes,
    uses_emulated_estimates,
)
from recs_desktop.engineering.assumption_priors import build_assumption_space
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.estimates import estimate_end_uses
from recs_desktop.engineering.fuels import load_built_in_fuels, uses_built_in_estimates
from recs_desktop.schema.data_schema import DataSchema
from recs_desktop.schema.fuel_dataset import FuelDataset
from recs_desktop.schema.parameter_space import ParameterSpace, PriorOverrides
from recs_desktop.schema.raw_table import RawTable

MIN_ESTIMATE_RATIO = 1e-3
"""The floor of an estimate relative to its default, so that no assumption changes who has an end use."""


class Simulator(Protocol):
    """Each home's estimates as a function of a parameter vector."""

    @property
    def space(self) -> ParameterSpace: ...

    def select_homes(self, home_indices: IndexArray) -> Simulator:
        """Return the simulator of only the homes `home_indices`."""
        ...

    def simulate(self, values: FloatArray) -> Mapping[str, FloatArray]:
        """Return the estimates (homes,) at `values` (parameters,), by end-use column and in any unit."""
        ...


@dataclass(frozen=True)
class EngineeringSimulator:
    """The built-in engineering model. The homes' characteristics do not change with the assumptions."""

    space: ParameterSpace
    raw_table: RawTable
    schema: DataSchema

    @cached_property
    def homes(self) -> HomeCharacteristics:
        parameters = EngineeringParameters(self.space.to_mapping(self.space.defaults))
        return read_model_inputs(self.raw_table, self.schema, parameters)

    def select_homes(self, home_indices: IndexArray) -> EngineeringSimulator:
        return replace(self, raw_table=replace(self.raw_table, frame=self.raw_table.frame.iloc[home_indices]))

    def simulate(self, values: FloatArray) -> dict[str, FloatArray]:
        energy = estimate_end_uses(self.homes, EngineeringParameters(self.space.to_mapping(values)))
        return {
            fuel.get_column_name(end_use): energy[fuel_type][end_use]
            for fuel_type, fuel in load_built_in_fuels().items()
            for end_use in fuel.end_uses
        }


def has_simulator(dataset: FuelDataset) -> bool:
    """Return whether some of the estimates of `dataset` come from a simulator that Model VI can run."""
    return uses_built_in_estimates(dataset.fuel) or uses_emulated_estimates(dataset)


def build_parameter_space(
    schema: DataSchema, overrides: PriorOverrides, raw_table: RawTable | None
) -> ParameterSpace:
    """Return the priors of the simulator that `schema` uses. Raises `UserError` for an invalid override.

    That is the user's own, whose runs are attached to `raw_table`, if some of its inputs are calibrated.
    """
    if raw_table and has_calibrated_inputs(schema.simulator):
        return build_input_space(read_attached_runs(raw_table, schema.simulator), schema.simulator, overrides)
    return build_assumption_space(schema.assumptions, overrides, schema.unit_system)


def build_simulator(
    datasets: Sequence[FuelDataset], schema: DataSchema, overrides: PriorOverrides
) -> Simulator:
    """Return the simulator behind `datasets`, which must all pass `has_simulator`."""
    raw_table = datasets[0].raw_table
    if has_calibrated_inputs(schema.simulator):
        return read_emulated_homes(raw_table, schema.simulator, overrides)
    if not any(uses_built_in_estimates(dataset.fuel) for dataset in datasets):
        raise UserError("Model VI has nothing to learn. Mark an input of the simulator as calibrated.")
    return EngineeringSimulator(build_parameter_space(schema, overrides, raw_table), raw_table, schema)


class SurveySimulator:
    """A simulator's output for some homes of each of `datasets`.

    It is scaled to equal each dataset's estimates at the defaults, which accounts for units and corrections.
    """

    def __init__(
        self, simulator: Simulator, datasets: Sequence[FuelDataset], home_indices: IndexArray
    ) -> None:
        self.space = simulator.space
        self.datasets = datasets
        self.home_indices = home_indices
        self.default_estimates = [np.asfortranarray(dataset.estimates[home_indices]) for dataset in datasets]
        self._simulator = simulator.select_homes(home_indices)
        self._default_outputs = self._compute_outputs(self.space.defaults)
        self._scales = [
            np.divide(estimates, outputs, out=np.zeros_like(estimates), where=outputs > 0)
            for estimates, outputs in zip(self.default_estimates, self._default_outputs, strict=True)
        ]

    def compute_estimates(self, values: FloatArray) -> list[FloatArray]:
        """Return each dataset's estimates (homes, end uses) at `values` (parameters,)."""
        outputs = self._compute_outputs(values)
        parts = zip(self.default_estimates, self._scales, outputs, self._default_outputs, strict=True)
        return [
            np.maximum(default + scale * (output - baseline), MIN_ESTIMATE_RATIO * default)
            for default, scale, output, baseline in parts
        ]

    def _compute_outputs(self, values: FloatArray) -> list[FloatArray]:
        """An end use that the simulator lacks has an output of 0, and so keeps its estimates."""
        outputs = self._simulator.simulate(values)
        zeros = np.zeros(len(self.home_indices))
        return [
            np.array([outputs.get(end_use.column, zeros) for end_use in dataset.fuel.end_uses]).T
            for dataset in self.datasets
        ]
