"""The cells of a scenario's results, which are each fuel's end uses, and how a change is calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.engineering.assumptions import EngineeringParameters
from recs_desktop.engineering.characteristics import HomeCharacteristics
from recs_desktop.engineering.estimates import estimate_end_uses
from recs_desktop.engineering.fuels import load_built_in_fuels
from recs_desktop.inference.fit import Fit
from recs_desktop.models.model import ReconciliationRule
from recs_desktop.schema.data_schema import Fuel

ROUNDING_TOLERANCE = 1e-10
"""The relative difference below which two engineering estimates of a home are equal."""


@dataclass(frozen=True)
class ScenarioFuel:
    """A fuel with its primary fit. `fit` is None for a fuel of the engineering model that has no bills."""

    fuel: Fuel
    fit: Fit | None = None
    rule: ReconciliationRule = "none"


def add_unbilled_fuels(fitted_fuels: Sequence[ScenarioFuel]) -> list[ScenarioFuel]:
    """Return `fitted_fuels`, then each built-in fuel of which they have no end use, less its residual."""
    columns = {end_use.column for entry in fitted_fuels for end_use in entry.fuel.end_uses}
    built_in_fuels = (built_in.build_fuel() for built_in in load_built_in_fuels().values())
    unbilled = [
        ScenarioFuel(replace(fuel, name=f"{fuel.name} (not calibrated)", end_uses=fuel.end_uses[:-1]))
        for fuel in built_in_fuels
        if columns.isdisjoint(end_use.column for end_use in fuel.end_uses)
    ]
    return [*fitted_fuels, *unbilled]


class CellLayout:
    """The end uses of all `fuels` in one sequence. Every value of a cell is in its fuel's unit."""

    def __init__(self, fuels: Sequence[ScenarioFuel]) -> None:
        self.fuels = fuels
        sizes = [len(entry.fuel.end_uses) for entry in fuels]
        self.fuel_indices: IndexArray = np.repeat(np.arange(len(fuels)), sizes)
        self.slices = [slice(end - size, end) for end, size in zip(np.cumsum(sizes), sizes, strict=True)]
        self.btu_per_unit = np.array([entry.fuel.btu_per_unit for entry in fuels])[self.fuel_indices]
        outputs = {
            built_in.get_column_name(end_use): (fuel_type, end_use, built_in.btu_per_unit)
            for fuel_type, built_in in load_built_in_fuels().items()
            for end_use in built_in.end_uses
        }
        columns = [end_use.column for entry in fuels for end_use in entry.fuel.end_uses]
        self._outputs = {cell: outputs[column] for cell, column in enumerate(columns) if column in outputs}
        """For each cell with built-in estimates: its fuel type, service and Btu per unit of the model."""

    @property
    def cell_count(self) -> int:
        return len(self.fuel_indices)

    @cached_property
    def _is_same_service(self) -> FloatArray:
        """(cells, cells): 1 where both are one service, such as heating, whatever their fuels."""
        services = pd.factorize(pd.Series({cell: output[1] for cell, output in self._outputs.items()}))[0]
        matrix = np.zeros((self.cell_count, self.cell_count))
        matrix[np.ix_(list(self._outputs), list(self._outputs))] = services[:, None] == services
        return matrix

    def compute_estimates(self, homes: HomeCharacteristics, parameters: EngineeringParameters) -> FloatArray:
        """Return the engineering estimates (homes, cells). A cell of the user's own estimates is 0."""
        energy = estimate_end_uses(homes, parameters)
        estimates = np.zeros((self.cell_count, len(homes["year"])))
        for cell, (fuel_type, end_use, model_btu) in self._outputs.items():
            estimates[cell] = energy[fuel_type][end_use] * (model_btu / self.btu_per_unit[cell])
        return estimates.T

    def calibrate_changes(self, before: FloatArray, after: FloatArray, factors: FloatArray) -> FloatArray:
        """Return the calibrated change from the engineering estimates `before` to `after`.

        All arrays are (homes, cells). `factors` holds each home's calibrated value over its estimate. Where a
        service moves from some fuels to others, the increase takes the mean factor of the energy that it
        replaces, so that the home's calibrated load carries over.
        """
        differences = after - before
        differences[np.abs(differences) <= ROUNDING_TOLERANCE * before] = 0.0
        replaced_btu = np.maximum(-differences, 0.0) * self.btu_per_unit
        replaced_totals = replaced_btu @ self._is_same_service
        is_replacement = (differences > 0) & (replaced_totals > 0)
        weighted_factors = (replaced_btu * factors) @ self._is_same_service
        return differences * np.divide(
            weighted_factors, replaced_totals, out=factors.copy(), where=is_replacement
        )
