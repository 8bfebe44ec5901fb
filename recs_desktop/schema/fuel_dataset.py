"""The validated data of one fuel, which is the input of the models and of the population estimates."""

import hashlib
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray
from recs_desktop.schema.bills import Bills
from recs_desktop.schema.data_schema import Fuel
from recs_desktop.schema.design import SurveyDesign
from recs_desktop.schema.issues import ValidationIssue
from recs_desktop.schema.linearization import Linearization
from recs_desktop.schema.meters import MeterReadings, read_meters
from recs_desktop.schema.raw_table import RawTable
from recs_desktop.schema.sales import Sales
from recs_desktop.schema.weather import Weather


class HomeStatus(IntEnum):
    """Whether a home is included in the fit and, if not, why."""

    FITTED = 0
    NON_USER = 1
    ZERO_BILL = 2
    NO_BILL = 3
    IMPUTED_BILL = 4
    NO_ESTIMATE = 5


@dataclass(frozen=True, eq=False)
class Levels:
    """A partition of the homes by the combinations of values that occur in some columns."""

    index: IndexArray
    """(homes,): each home's position in `codes` and `labels`. With no columns there is one level."""
    codes: tuple[str, ...]
    """As in the file, joined by commas: "2,10"."""
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class OfficialEstimate:
    label: str
    end_uses: tuple[int, ...]
    """The indices of the end uses that it covers."""
    values: FloatArray | None = None
    """(homes,): each home's value; None for a published total."""
    total: float = 0.0
    se: float = 0.0


@dataclass(frozen=True, eq=False)
class FuelDataset:
    raw_table: RawTable
    """Has the same rows as the arrays here, in the same order."""
    fuel: Fuel
    annual_bills: FloatArray
    """(homes,): NaN only for NO_BILL homes; 0 for non-users."""
    estimates: FloatArray
    """(homes, end uses): finite, not negative, and all 0 for non-users."""
    home_statuses: IndexArray
    """(homes,): values of `HomeStatus`."""
    design: SurveyDesign
    cells: Levels
    officials: tuple[OfficialEstimate, ...] = ()
    id_column: str = ""
    notes: tuple[str, ...] = ()
    """Statements that every export must carry, such as that the data is simulated or whose estimates it has.
    """
    data_warnings: tuple[ValidationIssue, ...] = ()
    """Findings that do not stop a fit. They quote no household value."""
    bills: Bills | None = None
    """The dated bills, if a file of them was provided. `annual_bills` then holds their calendar-year totals.
    """
    weather: Weather | None = None
    """Only with `bills`, and only where the homes have a station or a state."""
    calibrated_on: FuelDataset | None = None
    """If a calibration is applied to these homes, the dataset that it was fitted to. Its cells come first."""
    linearization: Linearization | None = None
    """Only in the dataset of a Model VI."""
    sales: Sales | None = None

    @cached_property
    def fitted_homes(self) -> IndexArray:
        return np.flatnonzero(self.home_statuses == HomeStatus.FITTED)

    @cached_property
    def meters(self) -> MeterReadings:
        return read_meters(self.raw_table, self.fuel, self.annual_bills)[0]

    @cached_property
    def mean_bill(self) -> float:
        """The weighted mean bill of the fitted homes, the scale that makes a fit independent of the unit."""
        if self.calibrated_on:
            return self.calibrated_on.mean_bill
        home_indices = self.fitted_homes
        return float(np.average(self.annual_bills[home_indices], weights=self.design.weights[home_indices]))

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the numbers that the results depend on."""
        digest = hashlib.sha256()
        officials = [official.values for official in self.officials if official.values is not None]
        arrays = (
            self.annual_bills,
            self.estimates,
            self.home_statuses,
            self.cells.index,
            self.design.weights,
        )
        dated_arrays = [
            array
            for part in (self.bills, self.weather, self.sales)
            if part is not None
            for array in part.fingerprint_arrays
        ]
        clusters = self.design.clusters.fingerprint_arrays if self.design.clusters else ()
        for array in (
            *arrays,
            *self.design.replicates,
            *clusters,
            *officials,
            *dated_arrays,
            self.meters.home_indices,
            self.meters.readings,
        ):
            digest.update(np.ascontiguousarray(array, dtype=np.float64).data)
        return digest.hexdigest()
