"""Daily temperatures at each home's weather station."""

from dataclasses import dataclass

import numpy as np

from recs_desktop.core.arrays import FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Weather:
    stations: tuple[str, ...]
    station_by_home: IndexArray
    """(homes,): each home's index in `stations`."""
    first_day: int
    """The day of the first column of `temperatures`, counted from 1970-01-01."""
    temperatures: FloatArray
    """(stations, days): daily means in °F, all finite. They span every bill and the whole study year."""
    daily_sd: FloatArray
    """(stations,): the standard deviation in °F of actual daily means about `temperatures`. It is 0 for daily
    records, and positive where the days are interpolated from monthly means.
    """
    normal_temperatures: FloatArray | None = None
    """(stations, 365): a climatological normal year from 1 January, with the same `daily_sd`, or None."""
    normal_description: str = ""
    """The source of the normal year, as a phrase: "NOAA's state means for 1991 to 2020"."""

    @property
    def days(self) -> IndexArray:
        """The day of each column of `temperatures`."""
        return self.first_day + np.arange(self.temperatures.shape[1])

    def sum_over_periods(
        self,
        daily_values: FloatArray,
        home_indices: IndexArray,
        start: IndexArray | int,
        end: IndexArray | int,
    ) -> FloatArray:
        """Sum `daily_values` (stations, days, …) at each home's station over the days in [start, end).

        `home_indices`, `start` and `end` broadcast together, and give the result its leading axes.
        """
        cumulative = np.zeros((daily_values.shape[0], daily_values.shape[1] + 1, *daily_values.shape[2:]))
        np.cumsum(daily_values, axis=1, out=cumulative[:, 1:])
        stations = self.station_by_home[home_indices]
        return cumulative[stations, end - self.first_day] - cumulative[stations, start - self.first_day]

    def compute_mean_temperatures(
        self, home_indices: IndexArray, start: IndexArray, end: IndexArray
    ) -> FloatArray:
        """Return the mean temperature at each home's station over the days in [start, end)."""
        return self.sum_over_periods(self.temperatures, home_indices, start, end) / (end - start)

    @property
    def fingerprint_arrays(self) -> tuple[np.ndarray, ...]:
        """The arrays on which results depend, for `FuelDataset.fingerprint`."""
        normal = () if self.normal_temperatures is None else (self.normal_temperatures,)
        return (self.station_by_home, np.array([self.first_day]), self.temperatures, self.daily_sd, *normal)
