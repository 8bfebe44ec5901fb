"""One fuel's monthly sales by area, matched to the homes and to the weather."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recs_desktop.core.arrays import BoolArray, FloatArray, IndexArray
from recs_desktop.core.calendar import get_month_start
from recs_desktop.schema.weather import Weather


@dataclass(frozen=True, eq=False)
class Sales:
    """An area has one series of sales and one of temperatures. A region is the set of homes in some areas.

    The two coincide unless the survey locates its homes less precisely than the sales do, as RECS 2015
    names Census divisions and the sales are by state.
    """

    source: str
    """The name of the file or publication, for notes and messages."""
    is_shipped: bool
    year: int
    """The calendar year of the homes' annual bills."""
    first_month: int
    """The month of the first column of `amounts`, counted from January 1970."""
    amounts: FloatArray
    """(areas, months): positive, in any unit, and NaN where a month has no sales or no weather."""
    weather: Weather
    """Its stations and its homes are the areas. It spans the study year, `amounts` and the month before."""
    area_weights: FloatArray
    """(areas,): each area's share of its region."""
    region_by_area: IndexArray
    region_by_home: IndexArray
    regions: tuple[str, ...]

    @cached_property
    def month_boundaries(self) -> IndexArray:
        """(months + 2,): the first days, from the month before `amounts` to the month after."""
        return get_month_start(self.first_month + np.arange(-1, self.amounts.shape[1] + 1))

    @cached_property
    def aggregation(self) -> FloatArray:
        """(regions, areas): the matrix that averages the areas of each region."""
        return (self.region_by_area == np.arange(len(self.regions))[:, None]) * self.area_weights

    @cached_property
    def has_sales(self) -> BoolArray:
        """(regions,). Either all of a region's areas have sales, or none has."""
        return self.aggregation @ np.isfinite(self.amounts).any(axis=1) > 0

    @property
    def fingerprint_arrays(self) -> tuple[np.ndarray, ...]:
        """The arrays on which results depend, for `FuelDataset.fingerprint`."""
        return (
            np.array([self.year, self.first_month]),
            np.nan_to_num(self.amounts),
            self.region_by_area,
            self.region_by_home,
            *self.weather.fingerprint_arrays,
        )
