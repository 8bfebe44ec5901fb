"""`LoadProfiles`, the interface through which a fit distributes each home's annual use over time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recs_desktop.core.arrays import IndexArray
from recs_desktop.estimation.seasonal.period_use import PeriodUse
from recs_desktop.estimation.seasonal.sales_profiles import SalesProfiles
from recs_desktop.inference.fit import Fit
from recs_desktop.models.measurement_error.model import ModelIV
from recs_desktop.models.model import ParameterDraws
from recs_desktop.models.seasonal.homes.allocation import iter_reconciled_profiles
from recs_desktop.models.seasonal.homes.home_profiles import iter_home_profiles
from recs_desktop.models.seasonal.model import ModelV

MAX_HOMES_PER_CALL = 256


class LoadProfiles(Protocol):
    """The variation of each home's end uses through the study year.

    The methods receive at most `MAX_HOMES_PER_CALL` users of the fuel, and yield items that cover all of
    `draws`. Only the proportions between an end use's periods are used, so its sum need not be reconciled.
    """

    @property
    def year(self) -> int: ...

    @property
    def has_normal_year(self) -> bool: ...

    @property
    def normal_year_description(self) -> str:
        """The source of the normal weather, as a phrase."""

    @property
    def description(self) -> str:
        """A sentence on how the use is distributed over the year, for the notes of a table."""

    def iter_period_use(
        self, draws: ParameterDraws, home_indices: IndexArray, boundaries: IndexArray
    ) -> Iterator[PeriodUse]:
        """Yield the use between `boundaries`: day numbers from 1 January of `year` to that of the next."""

    def iter_normal_year_use(self, draws: ParameterDraws, home_indices: IndexArray) -> Iterator[PeriodUse]:
        """Yield the use in two periods: a year of normal weather, and the study year."""


@dataclass(frozen=True)
class BilledProfiles:
    """Model V's profiles, which are conditional on each home's dated bills."""

    model: ModelV

    @property
    def year(self) -> int:
        bills = self.model.dataset.bills
        assert bills is not None
        return bills.year

    @property
    def has_normal_year(self) -> bool:
        weather = self.model.dataset.weather
        return weather is not None and weather.normal_temperatures is not None

    @property
    def normal_year_description(self) -> str:
        return self.model.seasonal_data.basis.weather.normal_description

    @property
    def description(self) -> str:
        return (
            f"{self.model.title} splits every bill between the end uses, and spreads each part over the "
            "bill's days by the weather."
        )

    def iter_period_use(
        self, draws: ParameterDraws, home_indices: IndexArray, boundaries: IndexArray
    ) -> Iterator[PeriodUse]:
        totals = self.model.compute_annual_totals(draws, home_indices).astype(np.float32)
        for draw_slice, _, loadings, basis_sums in iter_reconciled_profiles(
            self.model.seasonal_data, draws, home_indices, boundaries
        ):
            yield PeriodUse(draw_slice, loadings * totals[draw_slice, :, None], basis_sums)

    def iter_normal_year_use(self, draws: ParameterDraws, home_indices: IndexArray) -> Iterator[PeriodUse]:
        seasonal_data = self.model.seasonal_data
        totals = self.model.compute_annual_totals(draws, home_indices)
        basis = seasonal_data.basis
        first_day, end_day = np.array(seasonal_data.year_boundaries)
        assert basis.normal_year_sums is not None
        normal_sums = basis.normal_year_sums[basis.weather.station_by_home[home_indices]]
        sums = np.stack([normal_sums, basis.sum_between(home_indices, first_day, end_day)], axis=1)
        for draw_slice, profiles in iter_home_profiles(seasonal_data, draws, home_indices):
            loadings = profiles.loadings * totals[draw_slice, :, None]
            yield PeriodUse(draw_slice, loadings, profiles.evaluate_basis(sums))


def find_load_profiles(fit: Fit) -> LoadProfiles | None:
    """Return the profiles of `fit`, or None if it has no information on the seasons. It must be fast."""
    if isinstance(fit.model, ModelV):
        return BilledProfiles(fit.model)
    return SalesProfiles(fit.model) if isinstance(fit.model, ModelIV) and fit.model.dataset.sales else None


def get_load_profiles(fit: Fit) -> LoadProfiles:
    profiles = find_load_profiles(fit)
    assert profiles is not None
    return profiles


def get_seasonal_model(fit: Fit) -> ModelV:
    assert isinstance(fit.model, ModelV)
    return fit.model
